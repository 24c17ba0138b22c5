"""`polywise predict` and `solve` on a file: every input row as it was written, with the results after it."""

from __future__ import annotations

import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from polywise.api.groups import Groups, get_grouped_result
from polywise.api.model import Model, get_fit_result, open_new_rows
from polywise.api.responses import Responses
from polywise.array_types import Array
from polywise.atomic_write import write_atomically
from polywise.cli.files import create_file
from polywise.data.batch import Batch
from polywise.data.column_names import find_column_name, make_unique_name
from polywise.data.columns import ColumnRequest
from polywise.data.data_source import Frame
from polywise.data.io.reader import FileSource, open_table
from polywise.data.progress import track_progress
from polywise.data.weights import Weights, create_weights
from polywise.errors import InputError
from polywise.formatting import format_names
from polywise.results.calibration import InversionOptions, solve_values
from polywise.results.fit_result import FitResult
from polywise.results.group_prediction import GroupPredictor
from polywise.results.prediction import Predictor, find_unread_columns
from polywise.results.responses_result import merge_schemas, select_model_columns

# A spreadsheet runs a cell that starts so, unless it is a number or only signs.
_FORMULA_PATTERN = r"^(?:[\t\r]|\s*[=+\-@])"
_NUMBER_PATTERN = r"^\s*[+\-]+\s*$|^\s*[+\-]\s*[$€£]?[\d.,' ]+(?:[eEdD][+\-]?\d+)?\s*[%€]?\s*$"


class _RecordingSource(FileSource):
    """A file that also keeps the current batch as it was written."""

    unparsed: pl.DataFrame

    def iter_frames(self, requests: Sequence[ColumnRequest]) -> Iterator[Frame]:
        table = self.backend
        for batch in track_progress(table.iter_batches(requests, keeps_unparsed=True), lambda: table.progress):
            self.unparsed = batch.unparsed
            yield batch.columns


def write_predictions(fitted: Model | Groups | Responses, options: Namespace) -> None:
    table = _open_recording_source(options)
    groups = get_grouped_result(fitted) if isinstance(fitted, Groups) else None
    models = fitted.values() if isinstance(fitted, Responses) else [] if groups else [fitted]
    results = list(map(get_fit_result, models))
    schema = groups.schema if groups else merge_schemas([result.schema for result in results])
    if options.interval and options.unseen == "mean":
        raise InputError("--unseen mean has no interval. Omit --interval, or use --unseen nan.")
    unread = find_unread_columns(schema, groups.iter_results() if groups else results, options.interval)
    if not options.x:
        _check_names([name for name in schema.names if name not in unread], table.names)
    weights = create_weights(options.weights, options.sigma)
    source = open_new_rows(schema, unread, options.x, table, options.unseen, weights, groups.by if groups else None)
    names = ["prediction", *(["lower", "upper"] if options.interval else [])]

    def predict_columns(batch: Batch) -> list[Array]:
        """The flag on each row replaces the warning."""
        if groups:
            outputs = [GroupPredictor(groups, source).predict_flagged(batch, options.interval, options.level)]
        else:
            outputs = [
                Predictor(result, False, options.unseen).predict_flagged(
                    select_model_columns(batch, result, options.unseen, options.interval),
                    options.interval,
                    options.level,
                )
                for result in results
            ]
        values, flags = zip(*outputs, strict=True)
        return [*np.vstack(values), np.any(flags, axis=0)]

    header = [f"{name}({key})" for key in fitted for name in names] if isinstance(fitted, Responses) else names
    batches = map(predict_columns, source.iter_batches())
    _write_rows(table, [*header, "outside_range"], batches, options.output)


def write_roots(result: FitResult, options: Namespace) -> None:
    if options.json:
        raise InputError("With a FILE, solve writes delimited text. Omit --json.")
    table, response = _open_recording_source(options), result.schema.response
    weights = create_weights(options.weights, options.sigma)
    if weights.values is not None and weights.values not in table.names:
        with suppress(ValueError):
            weights = Weights(weights.kind, float(weights.values))
    source = open_new_rows(result.schema._replace(columns=(response,)), (), [options.y], table, weights=weights)
    names = ["x", "lower", "upper", "in_range", "root_count"]

    def solve_batch(batch: Batch) -> list[Array]:
        batch.check_values()
        is_complete = batch.find_complete_rows()
        row_weights = Weights(weights.kind, None if batch.weight is None else np.where(is_complete, batch.weight, 1))
        inversion = InversionOptions(
            options.level, options.readings, dict(options.at or ()), row_weights, options.extrapolate
        )
        roots = solve_values(result, np.where(is_complete, batch.x[0] + float(response.offset), np.nan), inversion)
        return [roots[name] for name in names]

    _write_rows(table, names, map(solve_batch, source.iter_batches()), options.output)


def _open_recording_source(options: Namespace) -> _RecordingSource:
    if (suffix := Path(options.output or "").suffix.lower()) in (".xlsx", ".xls", ".parquet", ".gz", ".json"):
        raise InputError(
            f"{options.command} writes delimited text, not {suffix}. Give --output a name that ends in .csv."
        )
    return _RecordingSource(open_table(create_file(options)))


def _check_names(required: Sequence[str], names: Sequence[str]) -> None:
    try:
        for name in required:
            find_column_name(name, names)
    except InputError as error:
        raise InputError(
            f"{error} The model needs {format_names(required)}: name each column with --x, in order."
        ) from None


def _write_rows(
    table: _RecordingSource, added_names: list[str], batches: Iterable[list[Array]], path: str | None
) -> None:
    """Cells are copied as written, so their separator and decimal mark are kept."""
    reader, names = table.backend, [*table.names, *(make_unique_name(name, table.names) for name in added_names)]
    separator = (
        "\t" if Path(path or "").suffix.lower() == ".tsv" else "," if reader.separator == " " else reader.separator
    )
    with _open_output(path) as output:
        _write_columns(output, [pl.Series([name]) for name in names], separator, reader.decimal)
        for added in batches:
            columns = [*table.unparsed, *(pl.Series(values, nan_to_null=True) for values in added)]
            _write_columns(output, columns, separator, reader.decimal)


def _write_columns(output: IO[bytes], columns: list[pl.Series], separator: str, decimal: str) -> None:
    frame = pl.DataFrame([_to_cells(column).alias(str(index)) for index, column in enumerate(columns)])
    cell = pl.col(pl.String)
    is_formula = cell.str.contains(_FORMULA_PATTERN) & ~cell.str.contains(_NUMBER_PATTERN)
    frame = frame.with_columns(pl.when(is_formula).then(cell.str.replace("^", "'")).otherwise(cell))
    frame.write_csv(output, include_header=False, separator=separator, decimal_comma=decimal == ",")


def _to_cells(column: pl.Series) -> pl.Series:
    """Parquet has types that delimited text lacks."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        return pl.Series([None if cell is None else str(cell) for cell in column.to_list()], dtype=pl.String)
    return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column


@contextmanager
def _open_output(path: str | None) -> Iterator[IO[bytes]]:
    """Nothing reaches `path` or standard output unless the whole command succeeds."""
    if path:
        with write_atomically(path) as file:
            yield file
        return
    with tempfile.SpooledTemporaryFile(32 << 20) as buffer:
        yield buffer
        buffer.seek(0)
        shutil.copyfileobj(buffer, sys.stdout.buffer)
