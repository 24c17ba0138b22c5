"""Summary rows in a table in memory. Their cells become missing, so that the other rows keep their positions."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from polywise.array_types import Array, BoolArray
from polywise.data.categorical import Categorical
from polywise.data.fork_safety import call_with_polars
from polywise.data.io.summary_labels import MAX_LABEL_COLUMNS, SCREENED_HEAD, SCREENED_TAIL, may_have_summary
from polywise.data.native_columns import (
    NativeColumn,
    NullableIntegers,
    TextCells,
    UnsupportedTypeError,
    convert_column,
    is_library_instance,
)
from polywise.errors import emit_warning

if TYPE_CHECKING:
    import polars as pl

_MAX_COLUMNS = 100
_TEXT_TYPE = re.compile(r"object|(large_)?[Ss]tr|[Cc]ategor|Enum|dictionary|[<>]U")


def find_summary_rows(table: Any, keys: Iterable[Any]) -> Array:
    """The indices of the summary rows, with a warning. A pandas index may hold their labels."""
    keys, index = list(islice(keys, _MAX_COLUMNS)), {}
    if is_library_instance(table, "pandas", "DataFrame"):
        kinds = [dtype.kind for dtype in table.dtypes.tolist()[:_MAX_COLUMNS]]
        index = {"index": table.index} if table.index.dtype.kind == "O" else {}
        text_keys = [key for key, kind in zip(keys, kinds, strict=True) if kind == "O"]
    else:
        text_keys = [key for key in keys if _is_text(table[key])]
    labels = [*index.values(), *(table[key] for key in text_keys[:MAX_LABEL_COLUMNS])]
    if not any(may_have_summary(_list_end_cells(column)) for column in labels if _is_column(column)):
        return np.empty(0, np.int64)
    columns = [column for column in (*index.values(), *(table[key] for key in keys)) if _is_column(column)]
    if len({*map(len, columns)}) > 1:  # the fit reports that, if it uses these columns
        return np.empty(0, np.int64)
    indices, messages = call_with_polars(_scan_columns, list(_convert_columns(columns)))
    for message in messages:
        emit_warning(message[0].upper() + message[1:])
    return indices


def mask_cells(column: Any, indices: Array) -> Any:
    """`column` in its own library, with missing values at `indices`."""
    is_masked: BoolArray = np.isin(np.arange(len(column)), indices)
    if isinstance(column, np.ndarray):
        return np.ma.masked_array(column, is_masked)
    if is_library_instance(column, "polars", "Series"):
        return column.clone().scatter(indices, None)
    if is_library_instance(column, "pyarrow", "Array", "ChunkedArray"):
        return column.take(sys.modules["pyarrow"].array(np.arange(len(column)), mask=is_masked))
    series = sys.modules["pandas"].Series(column)
    return (series.convert_dtypes() if series.dtype.kind in "iu" else series).mask(is_masked)


def _is_column(values: Any) -> bool:
    return isinstance(values, list | tuple) or hasattr(values, "to_pylist") or len(getattr(values, "shape", ())) == 1


def _is_text(column: Any) -> bool:
    if isinstance(column, list | tuple):
        return str in map(type, (*column[:1], *column[-SCREENED_TAIL:]))
    return bool(_TEXT_TYPE.match(str(getattr(column, "dtype", getattr(column, "type", "")))))


def _list_cells(column: Any) -> list[Any]:
    method = next((name for name in ("tolist", "to_list", "to_pylist") if hasattr(column, name)), None)
    return getattr(column, method)() if method else list(column)


def _list_end_cells(column: Any) -> list[Any]:
    cells = getattr(column, "iloc", column)
    if len(column) <= SCREENED_HEAD + SCREENED_TAIL:
        return _list_cells(column)
    return _list_cells(cells[:SCREENED_HEAD]) + _list_cells(cells[-SCREENED_TAIL:])


def _convert_columns(columns: list[Any]) -> Iterator[NativeColumn]:
    """Those of numbers or text."""
    for column in columns:
        with suppress(UnsupportedTypeError):
            converted = convert_column(column)
            if not isinstance(converted, np.ndarray) or converted.dtype.kind in "fiu":
                yield converted


def _to_series(column: NativeColumn) -> pl.Series:
    import polars as pl

    if isinstance(column, TextCells):
        return pl.Series(column.cells, dtype=pl.String)
    if isinstance(column, Categorical):  # the code of a missing value is -1
        return pl.Series([*map(str, column.values), None], dtype=pl.String).gather(column.codes)
    values = np.where(column.is_missing, np.nan, column.values) if isinstance(column, NullableIntegers) else column
    return pl.Series(values if values.dtype == np.int64 else values.astype(np.float64, copy=False), nan_to_null=True)


def _scan_columns(columns: list[NativeColumn]) -> tuple[Array, list[str]]:
    import polars as pl

    from polywise.data.io.summary_rows import scan_typed_rows

    frame = pl.DataFrame({str(index): _to_series(column) for index, column in enumerate(columns)})
    messages: list[str] = []
    return scan_typed_rows(frame.head(SCREENED_HEAD), lambda: [frame], messages), messages
