"""Selection of the `DataSource` for a `data=` argument, and conversion of other arguments to arrays."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from polywise.array_types import Array
from polywise.data.column_names import find_column_name
from polywise.data.columns import ColumnRequest
from polywise.data.data_source import DataSource, Frame
from polywise.data.file_options import File
from polywise.data.fork_safety import require_polars
from polywise.data.frame_summaries import find_summary_rows, mask_cells
from polywise.data.native_columns import is_library_instance
from polywise.data.offsets import has_large_values
from polywise.errors import InputError

_LAZY_BATCH_ROW_COUNT = 250_000


def open_data(data: Any) -> DataSource:
    if hasattr(type(data), "iter_frames"):
        return data  # type: ignore[no-any-return]
    if isinstance(data, str | os.PathLike | File) or is_list_of(data, lambda item: isinstance(item, str | os.PathLike)):
        require_polars("A file")
        from polywise.data.io.reader import FileSource, open_table

        return FileSource(open_table(data if isinstance(data, File) else File(data)))
    if is_library_instance(data, "polars", "LazyFrame"):
        return LazyFrameSource(data)
    if is_library_instance(data, "dask.dataframe", "DataFrame"):
        return DaskSource(data)
    if isinstance(data, Iterator) or is_library_instance(data, "pyarrow", "RecordBatchReader"):
        return _open_iterator(iter(data))
    if is_list_of(data, is_table):
        return ConcatenatedSource(data[0], data, is_repeatable=True)
    return MemorySource(data)


class MemorySource(DataSource):
    """A pandas, Polars or Arrow table, a structured array, or a mapping of columns."""

    is_in_memory = True

    def __init__(self, data: Any) -> None:
        self._is_polars = is_library_instance(data, "polars", "DataFrame")
        if self._is_polars:
            keys = data.columns
        elif is_library_instance(data, "pandas", "DataFrame"):
            keys = data.columns.tolist()
        elif isinstance(data, Mapping):
            keys = list(data)
        elif isinstance(data, np.ndarray) and data.dtype.names:
            keys = data.dtype.names
        elif is_library_instance(data, "pyarrow", "Table", "RecordBatch"):
            keys = data.column_names
        else:
            raise InputError(
                "data must be a data frame, a dict of columns, a path or an iterator of tables, "
                f"not {type(data).__name__}."
            )
        self.backend = data
        self.names = [str(key) for key in keys]
        self._key_by_name = dict(zip(self.names, keys, strict=True))
        self._columns: dict[str, Any] = {}  # a fit may read them in several passes
        self._summary_indices: Array | None = None  # until they are looked for

    def mask_summary_rows(self) -> None:
        if self._summary_indices is None and len(self._key_by_name) == len(self.names):
            self._summary_indices = find_summary_rows(self.backend, self._key_by_name.values())
            if len(self._summary_indices):
                self._columns.clear()

    def sample_column(self, name: str) -> Any:
        if len(self._key_by_name) < len(self.names) and self.names.count(name) > 1:
            raise InputError(f"Two columns are named {name!r}. Rename one.")
        if name not in self._columns:
            values = self.backend.get_column(name) if self._is_polars else self.backend[self._key_by_name[name]]
            column = to_column(values, f"Column {name!r}")
            masked = self._summary_indices
            self._columns[name] = mask_cells(column, masked) if masked is not None and len(masked) else column
        return self._columns[name]

    def iter_frames(self, requests: Sequence[ColumnRequest]) -> Iterable[Frame]:
        return [{request.name: self.sample_column(request.name) for request in requests}]


class LazyFrameSource(DataSource):
    """A Polars LazyFrame, collected in batches."""

    def __init__(self, lazy_frame: Any) -> None:
        require_polars("A LazyFrame")
        self._lazy_frame = lazy_frame
        self.names = lazy_frame.collect_schema().names()

    def sample_column(self, name: str) -> Any:
        return self._select_columns([name]).head(1000).collect().to_series()

    def iter_frames(self, requests: Sequence[ColumnRequest]) -> Iterable[Frame]:
        selected = self._select_columns([request.name for request in requests])
        for frame in selected.collect_batches(chunk_size=_LAZY_BATCH_ROW_COUNT):
            yield {column.name: column for column in frame}

    def _select_columns(self, names: list[str]) -> Any:
        import polars as pl

        return self._lazy_frame.select(pl.nth([self.names.index(name) for name in names]))


class DaskSource(DataSource):
    """A Dask DataFrame. `iter_frames` fetches its partitions one at a time."""

    is_distributed = True

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self.names = [str(name) for name in frame.columns]

    def sample_column(self, name: str) -> Any:
        column = self._frame[self._frame.columns[self.names.index(name)]]
        return column.map_partitions(lambda partition: partition.drop_duplicates().head(50)).compute()

    def iter_frames(self, requests: Sequence[ColumnRequest]) -> Iterable[Frame]:
        for partition in self.list_partitions([request.name for request in requests]):
            yield from MemorySource(partition.compute()).iter_frames(requests)

    def list_partitions(self, names: list[str]) -> list[Any]:
        return list(self._frame[[self._frame.columns[self.names.index(name)] for name in names]].to_delayed())


class ConcatenatedSource(DataSource):
    """Several tables in sequence, under the column names of the first."""

    def __init__(self, first_table: Any, tables: Iterable[Any], is_repeatable: bool) -> None:
        self._first_source, self._tables = open_data(first_table), tables
        self.names, self.is_repeatable = self._first_source.names, is_repeatable

    def sample_column(self, name: str) -> Any:
        return self._first_source.sample_column(name)

    def iter_frames(self, requests: Sequence[ColumnRequest]) -> Iterable[Frame]:
        for source in map(open_data, self._tables):
            local_names = {request.name: find_column_name(request.name, source.names) for request in requests}
            for frame in source.iter_frames([request._replace(name=local_names[request.name]) for request in requests]):
                yield {name: frame[local_name] for name, local_name in local_names.items()}


def _open_iterator(tables: Iterator[Any]) -> DataSource:
    first = next(tables, None)
    if first is None:
        raise InputError("The iterator in data gave no table. An iterator can be read only once.")
    if not (is_table(first) or isinstance(first, str | list | tuple)):
        raise InputError(f"An iterator must give tables, not {type(first).__name__}. For a column, pass list(...).")
    return ConcatenatedSource(first, itertools.chain([first], tables), is_repeatable=False)


def is_table(value: object) -> bool:
    """Whether `value` has named columns, or is the path of a file that has."""
    return (
        isinstance(value, Mapping | File | os.PathLike | Iterator)
        or is_library_instance(value, "polars", "DataFrame", "LazyFrame")
        or is_library_instance(value, "pandas", "DataFrame")
        or is_library_instance(value, "pyarrow", "Table", "RecordBatch", "RecordBatchReader")
        or is_library_instance(value, "dask.dataframe", "DataFrame")
        or (isinstance(value, np.ndarray) and value.dtype.names is not None)
    )


def is_series(value: object) -> bool:
    return (
        is_library_instance(value, "pandas", "Series", "Index", "Categorical")
        or is_library_instance(value, "polars", "Series")
        or is_library_instance(value, "pyarrow", "Array", "ChunkedArray")
    )


def to_column(values: Any, name: str) -> Any:
    """Return `values` as a one-dimensional array or series."""
    if is_series(values):
        return values
    array = to_array(values, name)
    if array.ndim > 1 and array.size != len(array):
        raise InputError(f"{name} must be one column, but has the shape {array.shape}. Pick one of its columns.")
    return array.reshape(-1)


def to_array(values: Any, name: str) -> Any:
    if isinstance(values, np.ndarray):
        return np.asarray(values) if isinstance(values, np.matrix) else values
    if hasattr(values, "toarray"):
        raise InputError(f"{name} is a sparse matrix. Pass {name}.toarray().")
    if isinstance(values, set | frozenset):
        raise InputError(f"{name} is a set, which has no order. Pass a list.")
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"The rows of {name} differ in length. Give each row one value for each column.") from None
    # NumPy converts numbers and dates beside a string to strings, and integers beside a float to floats.
    is_rounded = array.dtype == np.float64 and isinstance(values, list | tuple) and has_large_values(array)
    return np.asarray(values, dtype=object) if array.dtype.kind == "U" or is_rounded else array


def is_list_of(data: Any, predicate: Callable[[Any], bool]) -> bool:
    return isinstance(data, list | tuple) and len(data) > 0 and all(map(predicate, data))
