"""The batches of a `FileTable` as Polars frames."""

import polars as pl

from polywise.data.columns import ColumnRequest
from polywise.data.parsing.type_inference import infer_dtype_kind, infer_text_type


def iter_frames(table, columns, labels=()):
    return (parsed for _, parsed in iter_records(table, columns, labels, keeps_unparsed=False))


def iter_records(table, columns, labels=(), keeps_unparsed=True):
    """Yield each batch as written, and its `columns` parsed."""
    for batch in table.iter_batches([ColumnRequest(name, name in labels) for name in columns], keeps_unparsed):
        yield batch.unparsed, pl.DataFrame([column.values for column in batch.columns.values()])


def infer_kind(table, name):
    cells, markers = table.head[name].alias(""), ColumnRequest(name).create_parser()._markers
    return infer_text_type(cells, markers).kind if cells.dtype == pl.String else infer_dtype_kind(cells)
