"""A fit to each group of rows."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, IntArray
from polywise.data.batch import Batch, concatenate_batches
from polywise.data.group_keys import read_group_keys
from polywise.data.pipeline import BatchPipeline
from polywise.errors import InputError
from polywise.estimation.batched import GroupBatchFit, fit_group_batch, supports_batched_fit
from polywise.estimation.clusters import read_cluster_codes
from polywise.estimation.estimator import estimate_model
from polywise.estimation.passes import create_no_rows_error
from polywise.estimation.spec import FitSpec
from polywise.estimation.statistics import apply_reference, check_dropped_rows, compute_statistics, count_missing_values
from polywise.numerics.batched import sort_into_segments
from polywise.numerics.gram.accumulation import estimate_row_nanoseconds
from polywise.numerics.gram.precision_policy import MAX_DOUBLE_DOUBLE_ROWS
from polywise.numerics.kernels import thread_pool
from polywise.numerics.kernels.row_blocks import InvalidRowError
from polywise.results.fit_result import FitResult
from polywise.results.group_stack import GroupStack
from polywise.results.group_statistics import GroupStatistics
from polywise.results.grouped_result import GroupedResult

_MIN_BATCH_GROUPS = 1000  # each batch has a fixed cost in Python


def estimate_groups(rows: BatchPipeline, spec: FitSpec) -> tuple[GroupedResult, int, tuple[tuple[str, int], ...]]:
    """The fits, the number of rows with a missing value or key, and those counts by column."""
    source, encoding = rows.source, spec.request.encoding
    assert not isinstance(source, Batch)
    if not (batches := list(rows.iter_batches())):
        raise create_no_rows_error()
    key_count = len(source.keys) - bool(spec.options.cluster)
    keys = [batch.keys[:key_count] for batch in batches]
    key_columns, codes = read_group_keys(source.keys[:key_count], keys, source.reads_files)
    batch = concatenate_batches(batches)
    if spec.options.cluster:
        batch = batch._replace(keys=(read_cluster_codes(source, batches),))
    del batches, keys
    if not key_columns[0]:
        raise InputError("No row has a group: every key is missing. Check by.")
    if encoding.dropped_rows:
        check_dropped_rows(encoding, batch.size)
        codes = np.where(np.isin(np.arange(1, batch.size + 1), encoding.dropped_rows), -1, codes)
    batch = batch.align_columns(apply_reference(batch.schema.columns, spec.options.reference))
    request = spec.request.clear_dropped_rows()
    spec = FitSpec(spec.options._replace(reference=(), drop_rows=()), request)

    order, segment_offsets = sort_into_segments(codes, len(key_columns[0]))
    try:
        fits = _GroupFits(batch, order, segment_offsets, spec)
    except (InvalidRowError, InputError):
        batch.check_values()  # which numbers the row in the whole table
        raise
    if not fits.statistics.n.any():
        raise InputError("There are no rows to fit: each has a missing value. Check the columns that you chose.")
    by = tuple(field.name for field in source.keys[:key_count])
    schema = spec.create_design(batch.schema).schema
    result = GroupedResult(schema, by, key_columns, fits.statistics, fits.get_result, fits.list_stacks())
    keyless_count = int(segment_offsets[0]) - len(encoding.dropped_rows)
    dropped_count = int(fits.statistics.dropped_count.sum())
    missing_counts = count_missing_values(batch, encoding) if dropped_count else ()
    return (
        result,
        dropped_count + keyless_count,
        missing_counts + ((", ".join(by), keyless_count),) * bool(keyless_count),
    )


class _GroupFits:
    """Short groups are fitted in batches by compiled code, and get a `FitResult` only on request."""

    def __init__(self, batch: Batch, order: IntArray | None, segment_offsets: IntArray, spec: FitSpec) -> None:
        rows = _GroupRows(batch, order, segment_offsets, spec)
        max_batched_size = MAX_DOUBLE_DOUBLE_ROWS if supports_batched_fit(spec, batch.schema) else -1
        is_separate = np.diff(segment_offsets) > max_batched_size
        batched_ranges = np.flatnonzero(np.diff(is_separate, prepend=True, append=True)).reshape(-1, 2).tolist()
        self._batches = [fit for first, last in batched_ranges for fit in rows.fit_batches(first, last)]
        self._results: dict[int, FitResult | None] = {}
        positions, parts, part_size = np.empty(len(is_separate), np.int64), [], 0
        for fit in self._batches:
            groups = fit.stack.groups
            is_separate[groups], positions[groups] = ~fit.is_solved, part_size + np.arange(len(groups))
            if fit.is_solved.any():
                parts.append(fit.statistics)
                part_size += len(groups)
        for position, group in enumerate(np.flatnonzero(is_separate).tolist(), part_size):
            self._results[group], statistics = rows.fit_group(group)
            positions[group] = position
            parts.append(statistics)
        self.statistics = GroupStatistics.concatenate_parts(parts).take_groups(positions)

    def list_stacks(self) -> list[GroupStack]:
        fits = [fit for fit in self._batches if fit.is_stacked.any()]
        return [
            fit.stack if fit.is_stacked.all() else fit.stack.take_fits(np.flatnonzero(fit.is_stacked)) for fit in fits
        ]

    def get_result(self, group: int) -> FitResult | None:
        if group in self._results or not self.statistics.n[group]:
            return self._results.get(group)
        fit = self._batches[bisect_right(self._batches, group, key=lambda fit: fit.stack.groups[0]) - 1]
        return fit.create_result(group - fit.stack.groups.item(0))


class _GroupRows(NamedTuple):
    batch: Batch
    order: IntArray | None  # sorts the rows by group; None if they are sorted
    segment_offsets: IntArray
    spec: FitSpec

    def fit_batches(self, first: int, last: int) -> Iterable[GroupBatchFit]:
        """Of the groups from `first` up to `last`."""

        def fit_chunk(start: int, stop: int) -> GroupBatchFit:
            offsets = self.segment_offsets[first + start : first + stop + 1]
            rows = self._take_rows(offsets[0], offsets[-1])
            return fit_group_batch(rows, offsets - offsets[0], self.spec, first + start)

        terms = self.spec.create_term_set(self.batch.schema)
        mean_size = (self.segment_offsets[last] - self.segment_offsets[first]) / (last - first)
        nanoseconds = 500 + mean_size * estimate_row_nanoseconds(terms, DOUBLE_DOUBLE) + terms.size**3 / 6
        return thread_pool.map_chunks(fit_chunk, last - first, nanoseconds, _MIN_BATCH_GROUPS)

    def fit_group(self, group: int) -> tuple[FitResult | None, GroupStatistics]:
        rows, spec = self._take_rows(*self.segment_offsets[group : group + 2]), self.spec
        is_searched = spec.selects_terms(len(rows.x))  # a search reads the rows itself, so only their totals count
        statistics = compute_statistics(
            rows, spec._replace(request=spec.request._replace(monomials=())) if is_searched else spec
        )
        totals = statistics.gram.totals
        result = estimate_model(BatchPipeline(rows), spec, statistics) if totals.row_count else None
        return result, GroupStatistics.from_result(result, totals.dropped_count)

    def _take_rows(self, start: int, stop: int) -> Batch:
        indices = slice(start, stop) if self.order is None else self.order[start:stop]
        rows = self.batch.take_rows(indices)
        return rows._replace(keys=(self.batch.keys[-1][indices],)) if self.spec.options.cluster else rows
