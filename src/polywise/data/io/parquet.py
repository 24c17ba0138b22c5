"""The reader of Parquet files, which streams a file in slices."""

import os
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl

from polywise.array_types import Array
from polywise.data.io.byte_stream import ByteStream
from polywise.data.io.layout import HEAD_ROW_COUNT, Layout, drop_blank_rows, select_columns
from polywise.data.io.summary_labels import MAX_LABEL_COLUMNS, SCREENED_HEAD, SCREENED_TAIL, may_have_summary
from polywise.data.io.summary_rows import scan_typed_rows
from polywise.errors import InputError

_SLICE_CELLS = 4_000_000
_MAX_DECIMAL_PRECISION = 38  # the limit of Polars
_TIME_ZONE_VARIABLE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
_environment_lock = threading.Lock()


class ParquetReader:
    """One Parquet file."""

    separator = ","

    def __init__(self, stream: ByteStream) -> None:
        self._stream = stream
        self.parse_warnings: list[str] = []
        self.progress = 0.0
        with _guard_polars():
            scan = pl.scan_parquet(stream.get_seekable_source(), glob=False, hive_partitioning=False)
            schema = scan.collect_schema()
            self._row_count: int = scan.select(pl.len()).collect().item()
            scan = scan.select(_build_column_expression(index, dtype) for index, dtype in enumerate(schema.dtypes()))
            head = scan.head(HEAD_ROW_COUNT).collect()
        names = Layout(head.width, [], header=schema.names()).assign_names(head)
        self._scan = scan.select(pl.col(key).alias(name) for key, name in names.items())
        self.head = select_columns(head, names)
        self.positions = [int(key) + 1 for key in names]
        dtypes = schema.dtypes()
        self._unsupported = {name: dtypes[int(key)] for key, name in names.items() if _is_unsupported(dtypes[int(key)])}
        self._summary_indices = self._find_summary_rows()
        self.head = self._drop_summary_rows(self.head, 0)

    def iter_batches(
        self, columns: Collection[str], float_columns: Collection[str], keep_blank_rows: bool = False
    ) -> Iterator[pl.DataFrame]:
        """Yield `columns` in their stored types."""
        if name := next((name for name in columns if name in self._unsupported), None):
            raise InputError(
                f"column {name!r} has the type {self._unsupported[name]}, and the maximum precision is "
                f"{_MAX_DECIMAL_PRECISION}. Store it as float64."
            )
        scan = self._scan.select(pl.nth([self.head.columns.index(name) for name in columns]))
        for rows in self._list_slices(len(columns)):
            frame = self._drop_summary_rows(self._collect_frame(scan[rows]), rows.start)
            if not keep_blank_rows and len(drop_blank_rows(frame)) < len(frame):
                # A row is blank only if the other columns are blank too.
                frame = drop_blank_rows(self._drop_summary_rows(self._collect_frame(self._scan[rows]), rows.start))
            self.progress = min(rows.stop / self._row_count, 1.0)
            yield frame

    def _list_slices(self, column_count: int) -> list[slice]:
        length = min(max(_SLICE_CELLS // max(column_count, 1), 1000), 1 << 20)
        return [slice(start, start + length) for start in range(0, self._row_count, length)]

    def _find_summary_rows(self) -> Array:
        names = [column.name for column in self.head if column.dtype in (pl.String, pl.Categorical, pl.Enum)]
        labels = self._scan.select(pl.nth([self.head.columns.index(name) for name in names[:MAX_LABEL_COLUMNS]]))
        tail = self._collect_frame(labels.slice(max(self._row_count - SCREENED_TAIL, SCREENED_HEAD))) if names else ()
        if not any(may_have_summary([*self.head[column.name][:SCREENED_HEAD], *column]) for column in tail):
            return np.empty(0, np.int64)
        batches = (self._collect_frame(self._scan[rows]) for rows in self._list_slices(self.head.width))
        return scan_typed_rows(self.head, lambda: batches, self.parse_warnings)

    def _drop_summary_rows(self, frame: pl.DataFrame, first_row: int) -> pl.DataFrame:
        if not len(self._summary_indices):
            return frame
        return frame.filter(~np.isin(first_row + np.arange(len(frame)), self._summary_indices))

    def _collect_frame(self, scan: pl.LazyFrame) -> pl.DataFrame:
        try:
            with _guard_polars():
                return scan.collect()
        finally:
            self._stream.check_unmodified()


def _build_column_expression(index: int, dtype: pl.DataType) -> pl.Expr:
    column = pl.nth(index)
    if _is_unsupported(dtype):
        column = pl.lit(None)
    elif isinstance(dtype, pl.Datetime) and (dtype.time_zone or "").startswith(("+", "-")):
        column = column.cast(pl.Int64).cast(pl.Datetime(dtype.time_unit, "UTC"))
    return column.alias(str(index))


def _is_unsupported(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Decimal) and (dtype.precision or 0) > _MAX_DECIMAL_PRECISION


@contextmanager
def _guard_polars() -> Iterator[None]:
    """Convert errors to InputError, and accept time zones such as +05:30.

    Polars panics on such a zone, even in an unselected column, and only an environment variable prevents that.
    """
    with _environment_lock:
        was_set = _TIME_ZONE_VARIABLE in os.environ
        os.environ.setdefault(_TIME_ZONE_VARIABLE, "1")
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"this is not a Parquet file that can be read ({cause}).") from None
        finally:
            if not was_set:
                del os.environ[_TIME_ZONE_VARIABLE]
