"""Conversion of a column of any library to a NumPy array, a `Categorical`, or text that is still to be parsed."""

from __future__ import annotations

import datetime as dt
import numbers
import sys
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from polywise.array_types import Array
from polywise.data.categorical import Categorical, OrderedCategorical, encode_objects, encode_strings
from polywise.data.fork_safety import is_polars_usable
from polywise.data.offsets import has_large_values
from polywise.errors import InputError

if TYPE_CHECKING:
    import polars as pl


class TextCells(NamedTuple):
    cells: Any  # a list, a Polars series or an Arrow array of strings and nulls


class NullableIntegers(NamedTuple):
    values: Array  # 0 where missing; of dtype object for Python integers
    is_missing: Array


NativeColumn: TypeAlias = Array | Categorical | NullableIntegers | TextCells


class UnsupportedTypeError(InputError):
    """A column holds values that are neither real numbers, dates nor text."""


def is_library_instance(value: object, library: str, *class_names: str) -> bool:
    """`isinstance` that does not import `library`."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, _get_classes(module, class_names))


@cache
def _get_classes(module: object, class_names: tuple[str, ...]) -> tuple[type, ...]:
    return tuple(getattr(module, name) for name in class_names)


def convert_column(column: Any) -> NativeColumn:
    """Convert `column` without rounding any value. The result is float32 only if `column` is.

    Raises:
        UnsupportedTypeError: with the name of the type as its message.
    """
    if isinstance(column, np.ndarray):
        return _convert_numpy(column)
    if is_library_instance(column, "polars", "Series"):
        return _convert_polars(column) if is_polars_usable() else _convert_polars_serially(column)
    if is_library_instance(column, "pandas", "Series", "Index"):
        return _convert_pandas(column)
    if is_library_instance(column, "pandas", "Categorical"):
        return OrderedCategorical(column.categories.tolist(), column.codes)
    if is_library_instance(column, "pyarrow", "Array", "ChunkedArray"):
        return _convert_arrow(column)
    return _convert_objects(list(column))


def _convert_numpy(array: Array) -> NativeColumn:
    kind = array.dtype.kind
    if type(array) is not np.ndarray and np.ma.is_masked(array):
        if kind in "iu":
            return NullableIntegers(np.ma.filled(array, 0), np.ma.getmaskarray(array))
        missing_value: Any = np.nan if kind == "f" else np.array("NaT", array.dtype) if kind in "Mm" else None
        array = np.where(np.ma.getmaskarray(array), missing_value, np.ma.getdata(array))
    array, kind = np.asarray(array), array.dtype.kind
    if kind in "fiuMm":
        return array
    if kind == "b":
        return Categorical([False, True], array.astype(np.int8))
    if kind in "OSUT":
        return _convert_objects(array.tolist())
    raise UnsupportedTypeError(array.dtype)


def _convert_pandas(series: Any) -> NativeColumn:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return _convert_numpy(series.to_numpy())
    if dtype.name == "category":
        return convert_column(series.array)
    if is_library_instance(series.array, "pandas.arrays", "ArrowExtensionArray"):
        return _convert_arrow(series.array.__arrow_array__())
    if is_library_instance(dtype, "pandas", "SparseDtype"):
        return _convert_numpy(np.asarray(series))
    if dtype.kind == "f":
        return _convert_numpy(series.to_numpy(f"f{dtype.itemsize}", na_value=np.nan))
    if dtype.kind in "iu":
        return NullableIntegers(series.to_numpy(f"{dtype.kind}8", na_value=0), np.asarray(series.isna()))
    if is_library_instance(dtype, "pandas", "DatetimeTZDtype"):
        return _convert_numpy(series.array.tz_convert(None).to_numpy())
    if is_library_instance(dtype, "pandas", "PeriodDtype"):
        return _convert_numpy(series.array.to_timestamp().to_numpy())
    return _convert_objects(series.tolist())


def _convert_polars(series: pl.Series) -> NativeColumn:
    import polars as pl

    dtype = series.dtype
    if dtype.is_float():
        return series.to_numpy()
    if dtype == pl.String:
        return TextCells(series)
    if dtype == pl.Categorical:
        return encode_strings(series)
    if isinstance(dtype, pl.Enum):
        codes = series.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        return OrderedCategorical(dtype.categories.to_list(), codes)
    if dtype == pl.Boolean:
        return Categorical([False, True], series.cast(pl.Int8).fill_null(-1).to_numpy())
    if dtype in (pl.Null, pl.Decimal, pl.Int128, pl.UInt128):
        floats = series.cast(pl.Float64).to_numpy()
        return _convert_objects(series.to_list()) if has_large_values(floats) else floats
    if dtype == pl.Time:
        return series.cast(pl.Int64).cast(pl.Datetime("ns")).to_numpy()
    if dtype.is_integer() and series.has_nulls():
        return NullableIntegers(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    if dtype.is_integer() or dtype.is_temporal():
        return series.to_numpy()
    if dtype == pl.Object:
        return _convert_objects(series.to_list())
    raise UnsupportedTypeError(dtype)


def _convert_polars_serially(series: pl.Series) -> NativeColumn:
    """Convert with only those methods of `series` that do not use the thread pool."""
    import polars as pl

    dtype = series.dtype
    if isinstance(dtype, pl.Categorical | pl.Enum):
        return encode_objects(series.to_list(), dtype.categories.to_list() if isinstance(dtype, pl.Enum) else None)
    if dtype.is_float() or dtype in (pl.Date, pl.Datetime, pl.Duration):
        return series.to_numpy()
    return _convert_objects(series.to_list())


def _convert_arrow(array: Any) -> NativeColumn:
    """Convert without Polars, which rejects fixed-offset time zones, run-end encoding and decimal256."""
    import pyarrow as pa
    import pyarrow.compute as pc

    dtype, types = array.type, pa.types
    if types.is_run_end_encoded(dtype):
        return _convert_arrow(pc.run_end_decode(array))
    if types.is_dictionary(dtype):
        array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        codes = pc.if_else(array.is_null(), -1, array.indices.cast(pa.int64())).to_numpy()
        return (OrderedCategorical if dtype.ordered else Categorical)(array.dictionary.to_pylist(), codes)
    if types.is_string(dtype) or types.is_large_string(dtype) or types.is_string_view(dtype):
        return TextCells(array)
    if types.is_boolean(dtype):
        return Categorical([False, True], np.asarray(array.cast(pa.int8()).fill_null(-1)))
    if types.is_integer(dtype) and array.null_count:
        return NullableIntegers(np.asarray(array.fill_null(0)), np.asarray(array.is_null()))
    if types.is_time(dtype):
        array = array.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.timestamp("ns"))
    if types.is_decimal(dtype):
        floats = np.asarray(array.cast(pa.string()).cast(pa.float64()))  # a direct cast is not correctly rounded
        return _convert_objects(array.to_pylist()) if has_large_values(floats) else floats
    is_temporal = types.is_temporal(dtype) and not types.is_interval(dtype)
    if is_temporal or types.is_integer(dtype) or types.is_floating(dtype):
        return np.asarray(array)
    return _convert_objects(array.to_pylist())


def _convert_objects(cells: list[Any]) -> NativeColumn:
    types = {type(cell) for cell in cells}
    if types == {str}:
        return TextCells(cells)
    cells = [None if _is_missing(cell) else cell for cell in cells]
    if any(cell_type.__name__ == "Period" for cell_type in types):
        cells = [cell.to_timestamp() if is_library_instance(cell, "pandas", "Period") else cell for cell in cells]
    types = {type(cell) for cell in cells if cell is not None}

    def has_only_types(*base_types: type) -> bool:
        return all(issubclass(cell_type, base_types) for cell_type in types)

    if types and has_only_types(bool, np.bool_):
        return Categorical([False, True], np.array([-1 if cell is None else int(cell) for cell in cells]))
    if types and has_only_types(dt.timedelta, np.timedelta64):  # before numbers: timedelta64 is an integer type
        return _convert_times(cells, "timedelta64")
    if has_only_types(numbers.Number):
        return _convert_numbers(cells, types)
    if has_only_types(dt.date, np.datetime64):
        return _convert_times(cells, "datetime64")
    if any(issubclass(cell_type, list | tuple | dict | set | np.ndarray) for cell_type in types):
        raise UnsupportedTypeError("list")
    return TextCells([None if cell is None else _format_cell(cell) for cell in cells])


def _convert_numbers(cells: list[Any], types: set[type]) -> Array | NullableIntegers:
    try:
        floats = np.array(cells, np.float32 if types == {np.float32} else np.float64)
    except (TypeError, OverflowError):
        raise UnsupportedTypeError("complex or too large") from None
    if all(issubclass(cell_type, float | np.floating) for cell_type in types):
        return floats
    is_integer = all(issubclass(cell_type, numbers.Integral) for cell_type in types)
    if not (is_integer or (has_large_values(floats) and all(cell is None or cell == int(cell) for cell in cells))):
        return floats
    integers = np.array([0 if cell is None else int(cell) for cell in cells], object)
    with suppress(OverflowError):
        integers = integers.astype(np.int64)
    return NullableIntegers(integers, np.isnan(floats))


def _convert_times(cells: list[Any], dtype: str) -> Array:
    """Convert to UTC in microseconds, or in nanoseconds if a cell has them."""
    cells = [
        cell.to_numpy()
        if is_library_instance(cell, "pandas", "Timestamp", "Timedelta")
        else cell.astimezone(dt.UTC).replace(tzinfo=None)
        if getattr(cell, "tzinfo", None)
        else cell
        for cell in cells
    ]
    has_nanoseconds = any(isinstance(cell, np.generic) and cell != cell.astype(f"{dtype}[us]") for cell in cells)
    return np.array(cells, f"{dtype}[{'ns' if has_nanoseconds else 'us'}]")


def _format_cell(cell: object) -> str:
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def _is_missing(cell: Any) -> bool:
    if cell is None or cell is np.ma.masked or type(cell).__name__ in ("NAType", "NaTType"):
        return True
    return isinstance(cell, numbers.Number | np.datetime64) and bool(cell != cell)
