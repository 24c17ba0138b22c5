"""Summaries of a table's leading rows, from which `roles` assigns each column its role."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from polywise.array_types import Array
from polywise.data.categorical import Categorical
from polywise.data.columns import ColumnReader, ColumnRequest
from polywise.data.fork_safety import call_with_polars
from polywise.data.format_inference import infer_formats
from polywise.data.native_columns import UnsupportedTypeError
from polywise.data.parsing.notes import suppress_notes
from polywise.errors import InputError

if TYPE_CHECKING:
    from polywise.data.data_source import DataSource


class ColumnProfile(NamedTuple):
    """A column over the sampled rows in which the response has a value."""

    kind: Literal["numeric", "categorical", "empty", "unsupported"]
    is_missing: Array
    numbers: Array | None = None  # None for dates and durations too
    level_count: int = 0
    singleton_count: int = 0  # levels that occur in exactly one row

    @property
    def value_count(self) -> int:
        return len(self.is_missing) - int(np.count_nonzero(self.is_missing))


class TableProfile(NamedTuple):
    columns: dict[str, ColumnProfile]
    is_complete: bool  # whether the sample is the whole table


def profile_table(
    data_source: DataSource, names: Sequence[str], response_name: str | None, max_row_count: int
) -> TableProfile:
    """Profile the columns `names` on the first `max_row_count` rows, wherever the batch boundaries lie."""
    response_names = [response_name] if response_name is not None and response_name in data_source.names else []
    requests = [ColumnRequest(name, is_response=name == response_name) for name in [*names, *response_names]]
    try:
        return _profile_rows(data_source, requests, names, response_name, max_row_count)
    except InputError:  # a later partition may prove another decimal mark or date order
        is_partitioned = data_source.is_repeatable and not (data_source.is_in_memory or data_source.is_file)
        if not (formats := infer_formats(data_source, requests) if is_partitioned else {}):
            raise
    requests = [request._replace(expected_format=formats.get(request.name)) for request in requests]
    return _profile_rows(data_source, requests, names, response_name, max_row_count)


def _profile_rows(
    data_source: DataSource,
    requests: list[ColumnRequest],
    names: Sequence[str],
    response_name: str | None,
    max_row_count: int,
) -> TableProfile:
    readers = {request.name: ColumnReader(*request) for request in requests}
    chunks: dict[str, list[Array | Categorical]] = {name: [] for name in readers}
    row_count = 0
    with suppress_notes():
        for frame in _iter_frames(data_source, requests):
            for name in list(chunks):
                try:
                    chunks[name].append(readers[name].parse_cells(frame[name][: max_row_count - row_count], row_count))
                except UnsupportedTypeError:
                    del chunks[name]
            row_count += len(frame[names[0]])
            if row_count >= max_row_count:
                break
    is_used = np.ones(min(row_count, max_row_count), bool)
    if response_name in chunks and len(has_response := ~_find_missing(chunks[response_name])) == len(is_used):
        is_used = has_response if has_response.any() else is_used
    unsupported = ColumnProfile("unsupported", np.zeros(0, bool))
    columns = {name: _build_profile(chunks[name], is_used) if name in chunks else unsupported for name in names}
    return TableProfile(columns, data_source.is_repeatable and row_count < max_row_count)


def find_mixed_columns(data_source: DataSource, names: list[str], max_row_count: int) -> list[str]:
    """Return the columns whose first rows are codes that parse neither as numbers nor as labels: 7, 41B, C170."""
    frame = next(_iter_frames(data_source, [ColumnRequest(name, is_categorical=True) for name in names]), None)
    if frame is None:
        return []
    mixed_names = []
    for name in names:
        with suppress(InputError):  # an unsupported type
            chunk = ColumnReader(name, True).parse_cells(frame[name][:max_row_count])
            if isinstance(chunk, Categorical):
                arguments = [str(value) for value in chunk.values], chunk.codes[chunk.codes >= 0]
                if call_with_polars(_has_mixed_codes, *arguments):
                    mixed_names.append(name)
    return mixed_names


def _has_mixed_codes(labels: list[str], codes: Array) -> bool:
    import polars as pl

    from polywise.data.parsing.type_inference import is_mixed_code_column

    return is_mixed_code_column(pl.Series(labels, dtype=pl.String).gather(codes))


def _iter_frames(data_source: DataSource, requests: list[ColumnRequest]) -> Iterator[Mapping[str, Any]]:
    if data_source.is_repeatable:
        yield from data_source.iter_frames(requests)
    else:
        yield {request.name: data_source.sample_column(request.name) for request in requests}


def _find_missing(chunks: list[Array | Categorical]) -> Array:
    masks = [chunk.codes < 0 if isinstance(chunk, Categorical) else chunk != chunk for chunk in chunks]
    return np.concatenate([np.zeros(0, bool), *masks])


def _build_profile(chunks: list[Array | Categorical], is_used: Array) -> ColumnProfile:
    is_missing = _find_missing(chunks)
    if len(is_missing) != len(is_used):  # the fit reports the unequal lengths
        return ColumnProfile("numeric", np.zeros(np.count_nonzero(is_used), bool))
    is_missing = is_missing[is_used]
    if is_missing.all():
        return ColumnProfile("empty", is_missing)
    level_counts = Counter[object]()
    start = 0
    for chunk in chunks:
        stop = start + len(chunk.codes if isinstance(chunk, Categorical) else chunk)
        if isinstance(chunk, Categorical):
            counts = np.bincount(chunk.codes[is_used[start:stop] & (chunk.codes >= 0)])
            level_counts.update({chunk.values[code]: int(counts[code]) for code in np.flatnonzero(counts).tolist()})
        start = stop
    if level_counts:
        return ColumnProfile("categorical", is_missing, None, len(level_counts), [*level_counts.values()].count(1))
    arrays = [chunk for chunk in chunks if not isinstance(chunk, Categorical) and chunk.dtype.kind in "fiu"]
    return ColumnProfile("numeric", is_missing, np.concatenate(arrays)[is_used] if len(arrays) == len(chunks) else None)
