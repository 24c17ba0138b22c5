"""What selecting a degree must know about the rows beyond their Gram matrix: repeats, order and correlation.

Arrays have a value for each segment of rows, so the functions serve one fit or many groups at once.
"""

from __future__ import annotations

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, Array, BoolArray, FloatArray, IntArray, WeightKind
from polywise.data.batch import Batch
from polywise.data.pipeline import BatchPipeline
from polywise.data.schema import Schema
from polywise.design.encoding import create_row_view
from polywise.estimation.degree_selection import SerialCorrelation
from polywise.estimation.passes import map_reduce_batches
from polywise.estimation.statistics import SufficientStatistics
from polywise.numerics.basis.term_set import TermSet
from polywise.numerics.evaluation.lag_sums import (
    compute_autocorrelations,
    compute_kurtoses,
    merge_lag_sums,
    sum_lagged_residuals,
)
from polywise.numerics.evaluation.leave_one_out import merge_leave_one_out_sums, sum_leave_one_out_errors
from polywise.numerics.evaluation.row_scan import (
    FALLING_STEPS,
    FIRST_VALUE,
    LAST_VALUE,
    LEVEL,
    RISING_STEPS,
    RowScan,
    scan_segments,
)
from polywise.numerics.evaluation.whitening import has_float64_residuals
from polywise.numerics.kernels import thread_pool
from polywise.numerics.kernels.row_blocks import RowView
from polywise.numerics.records import RowTotals
from polywise.numerics.solvers.solution import Solution

_MIN_SERIES_STEPS = 19
_MAX_REVERSED_FRACTION = 0.1  # a few series may follow each other
_MIN_ESTIMATED_FRACTION = 0.8  # an estimated number of distinct rows has a standard error of about 4%
_MAX_TABLE_FRACTION = 0.75  # of distinct values of x, and of y, among the distinct rows of a frequency table
_MIN_TABLE_OCCUPANCY = 0.1  # of the combinations of those values, the fraction that occurs
_MIN_CHUNK_ROWS = 1 << 17  # each chunk fills a sample of its own


class RowProfile(NamedTuple):
    """Of one segment, under nested solutions."""

    scan: RowScan
    lag_sums: FloatArray | None
    error_sums: FloatArray | None  # of leave-one-out, which leaves out a row with its whole count

    def merge(self, other: RowProfile) -> RowProfile:
        if not self.scan.is_used or not other.scan.is_used:
            return self if self.scan.is_used else other
        lag_sums = error_sums = None
        if self.lag_sums is not None and other.lag_sums is not None:
            is_pair = self.scan.summaries[0, LAST_VALUE] != other.scan.summaries[0, FIRST_VALUE]
            lag_sums = merge_lag_sums(self.lag_sums, other.lag_sums, is_pair)
        if self.error_sums is not None and other.error_sums is not None:
            error_sums = merge_leave_one_out_sums(self.error_sums, other.error_sums)
        return RowProfile(self.scan.merge(other.scan), lag_sums, error_sums)


class SampleSizes(NamedTuple):
    counts: FloatArray  # of independent observations
    is_collapsed: BoolArray  # whether the scan's sample has every distinct row, and replaces the rows
    has_frequencies: BoolArray  # whether `counts` are those of independent observations in a frequency table


def profile_rows(rows: BatchPipeline, schema: Schema, solutions: list[Solution], with_errors: bool) -> RowProfile:
    """One pass over the rows that `solutions` were fitted to."""
    variable, is_whole = find_series_variable(solutions[-1].terms), rows.is_in_memory

    def profile_batch(batch: Batch) -> RowProfile:
        batch = batch.align_schema(schema)
        view = create_row_view(batch)

        def scan_range(start: int, stop: int) -> RowScan:
            return scan_segments(view, np.array([start, stop]), variable or 0)

        scan = reduce(RowScan.merge, thread_pool.map_chunks(scan_range, batch.size, 3 + view.width, _MIN_CHUNK_ROWS))
        lag_sums = error_sums = None
        if variable is not None and (not is_whole or count_series_steps(scan)[0]):
            lag_sums = _sum_lags(solutions, view, variable)
        if with_errors:
            has_counts = schema.weight_kind == WeightKind.COUNTS
            view = create_row_view(convert_counts_to_weights(batch)) if has_counts else view
            error_sums = sum_leave_one_out_errors(solutions, view)
        return RowProfile(scan, lag_sums, error_sums)

    return map_reduce_batches(rows, profile_batch, RowProfile.merge)


def count_rows_with_copies(totals: RowTotals, weight_kind: WeightKind) -> Any:
    """An upper bound on the independent observations. Counts that are all equal, or fractions, are only a scale."""
    if weight_kind != WeightKind.COUNTS:
        return totals.row_count
    with np.errstate(all="ignore"):
        row_count = np.asarray(totals.row_count)
        is_unequal = np.log(totals.weight_sum / row_count) - totals.log_weight_sum / row_count > 1e-10
    return np.where(is_unequal, np.maximum(totals.weight_sum, row_count), row_count)


def count_distinct_rows(scan: RowScan, row_counts: Any) -> FloatArray:
    """Exact if the scan's sample has them all. An estimate near `row_counts` is replaced by it."""
    levels = scan.summaries[:, LEVEL]
    counts = (scan.offsets[1:] - scan.offsets[:-1]) * 2.0**levels
    return np.where((levels == 0) | (counts < _MIN_ESTIMATED_FRACTION * row_counts), counts, row_counts)


def count_independent_rows(scan: RowScan, totals: RowTotals, weight_kind: WeightKind) -> SampleSizes:
    """Copies of a row add no information about the noise, so they count once, whatever the scale of `counts`.

    The exception is a frequency table: where x and y both take few values, equal rows arise by chance.
    """
    sizes, levels = scan.offsets[1:] - scan.offsets[:-1], scan.summaries[:, LEVEL]
    counts, is_complete = count_distinct_rows(scan, totals.row_count), levels == 0
    repeat_counts = count_rows_with_copies(totals, weight_kind)
    if not (has_copies := is_complete & (counts < repeat_counts)).any():
        return SampleSizes(counts, has_copies, has_copies)
    segments = np.repeat(np.arange(len(sizes)), sizes)
    indices = np.flatnonzero(has_copies[segments])
    sample, segments = scan.sample[:, indices], segments[indices]
    x_counts, y_counts = (_count_distinct(values, segments, len(sizes)) for values in (sample[:-2], sample[-2:-1]))
    is_table = has_copies & (np.maximum(x_counts, y_counts) <= _MAX_TABLE_FRACTION * sizes)
    is_table &= sizes >= _MIN_TABLE_OCCUPANCY * x_counts * y_counts
    counts = np.where(is_table, repeat_counts, counts)
    return SampleSizes(counts, has_copies & ~is_table, counts > totals.row_count)


def count_sketched_rows(statistics: SufficientStatistics) -> float:
    """The independent observations among rows that were read once."""
    totals = statistics.gram.totals
    if statistics.scan is None:
        return float(totals.row_count)
    return count_independent_rows(statistics.scan, totals, statistics.schema.weight_kind).counts.item()


def open_sample(scan: RowScan, schema: Schema) -> BatchPipeline:
    """The distinct rows, each with the summed weight of its copies."""
    *x, y, weight = scan.sample[:, : scan.offsets[-1]]
    return BatchPipeline(Batch(schema._replace(weight_kind=WeightKind.WEIGHTS), x, y, weight, (), 0))


def convert_counts_to_weights(batch: Batch) -> Batch:
    return batch._replace(schema=batch.schema._replace(weight_kind=WeightKind.WEIGHTS))


def count_series_steps(scan: RowScan) -> FloatArray:
    """The steps between rows that differ in the variable; 0 unless the rows are a series in its order.

    In any other order, such as that of y, neighboring residuals are alike without any correlation of the errors.
    """
    rising, falling = scan.summaries[:, RISING_STEPS], scan.summaries[:, FALLING_STEPS]
    return (rising + falling) * is_series(rising, falling)


def is_series(rising_counts: FloatArray, falling_counts: FloatArray) -> BoolArray:
    """Whether rows with so many rising and falling steps in a variable are in its order."""
    steps = rising_counts + falling_counts
    return (steps >= _MIN_SERIES_STEPS) & (np.minimum(rising_counts, falling_counts) <= _MAX_REVERSED_FRACTION * steps)


def create_serial_correlation(scan: RowScan, lag_sums: FloatArray | None) -> SerialCorrelation | None:
    if lag_sums is None:
        return None
    step_counts = count_series_steps(scan)
    return SerialCorrelation(step_counts, compute_autocorrelations(lag_sums), compute_kurtoses(lag_sums, step_counts))


def find_series_variable(terms: TermSet) -> int | None:
    """The only variable of a polynomial in one numeric variable."""
    return terms.monomials[1][0] if terms.numeric_count == 1 and not terms.has_indicators else None


def _sum_lags(solutions: list[Solution], rows: RowView, variable: int) -> FloatArray:
    highest = solutions[-1]
    coefficients: Array = np.zeros((1, len(solutions), highest.terms.size), DOUBLE_DOUBLE)
    for fit, solution in zip(coefficients[0], solutions, strict=True):
        fit[: solution.terms.size] = solution.coefficients
    if has_float64_residuals(highest):
        coefficients = coefficients.real.copy()
    offsets = np.array([0, rows.count])
    return sum_lagged_residuals(highest.terms, highest.basis.buffer[None], coefficients, rows, offsets, variable)


def _count_distinct(values: FloatArray, segments: IntArray, segment_count: int) -> Array:
    """For each segment, the distinct columns of `values`. `segments` is ascending."""
    keys = np.vstack([values, segments])
    keys = keys[:, np.lexsort(keys)]
    is_new = np.append(True, (keys[:, 1:] != keys[:, :-1]).any(axis=0))
    return np.bincount(segments, is_new, segment_count)
