"""Leave-one-out errors of nested fits in one pass: a row's residual over 1 minus its leverage."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, FLOAT64_ROUNDOFF, Array, FloatArray, IntArray
from polywise.numerics.basis.newton import combine_terms, fill_terms
from polywise.numerics.basis.term_set import TermSet
from polywise.numerics.gram.precision_policy import MAX_DOUBLE_DOUBLE_ROWS
from polywise.numerics.kernels import thread_pool
from polywise.numerics.kernels.double_double import (
    add,
    divide,
    maximum,
    minimum,
    multiply_add,
    reduce_min,
    reduce_sum,
    round_to_float64,
    subtract,
)
from polywise.numerics.kernels.jit import kernel
from polywise.numerics.kernels.row_blocks import BLOCK_SIZE, COUNTS, TOTALS_FIELD_COUNT, RowView, load_block
from polywise.numerics.kernels.simd import (
    UNROLLED_WIDTH,
    allocate_workspace,
    create_zero_unrolled,
    load_unrolled,
    store_vector,
)
from polywise.numerics.solvers.solution import Solution

# The fields of a result: the weighted sum of squared errors, in the units of the Gram matrix,
# and the minimum of 1 - leverage over the rows, which bounds the accuracy of that sum.
SQUARED_ERROR_SUM, MIN_ONE_MINUS_LEVERAGE = range(2)


class NestedFits(NamedTuple):
    """For each segment of rows, fits on nested subspaces."""

    terms: TermSet
    bases: FloatArray
    orthonormal: Array  # [segment, polynomial, term]
    support_lengths: IntArray  # [polynomial]: the number of leading terms that it uses
    coefficients: Array  # [segment, fit, term]
    ends: IntArray  # [fit, 2]: its number of polynomials, and of terms


def sum_leave_one_out_errors(solutions: Sequence[Solution], rows: RowView) -> FloatArray:
    """[fit, field] for some of the rows that these nested solutions were fitted to."""
    largest = solutions[-1]
    cancellation = largest.condition * (largest.total_norm / largest.residual_norm if largest.residual_norm else np.inf)
    if rows.count > MAX_DOUBLE_DOUBLE_ROWS and FLOAT64_ROUNDOFF * cancellation < 1e-10:
        result = _sum_in_precision(solutions, rows, np.float64)
        if FLOAT64_ROUNDOFF * largest.condition < 1e-10 * result[:, MIN_ONE_MINUS_LEVERAGE].min():
            return result
    return _sum_in_precision(solutions, rows, DOUBLE_DOUBLE)


def merge_leave_one_out_sums(first: FloatArray, second: FloatArray) -> FloatArray:
    """The result for the rows of both."""
    return np.column_stack(
        [
            first[:, SQUARED_ERROR_SUM] + second[:, SQUARED_ERROR_SUM],
            np.minimum(first[:, MIN_ONE_MINUS_LEVERAGE], second[:, MIN_ONE_MINUS_LEVERAGE]),
        ]
    )


def compute_leave_one_out_rmse(results: FloatArray, error_bounds: FloatArray, weight_sum: Any) -> FloatArray:
    """The RMSE, or NaN where a leverage is indistinguishable from 1, given the leverages' `error_bounds`."""
    with np.errstate(invalid="ignore"):
        return np.where(
            results[..., MIN_ONE_MINUS_LEVERAGE] > 1e4 * error_bounds,
            np.sqrt(results[..., SQUARED_ERROR_SUM] / weight_sum),
            np.nan,
        )


def _sum_in_precision(solutions: Sequence[Solution], rows: RowView, precision: Any) -> FloatArray:
    largest = solutions[-1]
    coefficients: Array = np.zeros((1, len(solutions), largest.terms.size), DOUBLE_DOUBLE)
    for fit, solution in zip(coefficients[0], solutions, strict=True):
        fit[: solution.terms.size] = solution.coefficients
    orthonormal, coefficients = (
        np.ascontiguousarray(array if precision is DOUBLE_DOUBLE else array.real)
        for array in (largest.orthonormal[None], coefficients)
    )
    ends = np.array([(len(solution.orthonormal), solution.terms.size) for solution in solutions])
    nested = NestedFits(
        largest.terms, largest.basis.buffer[None], orthonormal, largest.support_lengths, coefficients, ends
    )
    row_nanoseconds = (1 + largest.terms.size * (len(solutions) + largest.terms.size) / 60) * (
        10 if precision is DOUBLE_DOUBLE else 1
    )
    chunks = thread_pool.map_chunks(
        lambda start, stop: sum_segment_leave_one_out_errors(nested, rows, np.array([start, stop]))[0],
        rows.count,
        row_nanoseconds,
    )
    return reduce(merge_leave_one_out_sums, chunks)


def sum_segment_leave_one_out_errors(nested: NestedFits, rows: RowView, segment_offsets: IntArray) -> FloatArray:
    """[segment, fit, field] for each segment of rows between consecutive `segment_offsets`."""
    results = np.zeros((len(segment_offsets) - 1, len(nested.ends), 2))
    results[..., MIN_ONE_MINUS_LEVERAGE] = 1
    block = rows.allocate_block(rows.block_length)
    values = allocate_workspace(nested.terms.size + 2, rows.block_length, nested.orthonormal.dtype)
    totals = np.zeros(TOTALS_FIELD_COUNT)
    _accumulate_errors(
        rows.layout,
        rows.weight_kind,
        segment_offsets,
        nested.terms.recurrence_table,
        *nested[1:],
        block,
        values,
        totals,
        results,
    )
    return results


@kernel
def _accumulate_errors(
    layout: IntArray,
    weight_kind: int,
    segment_offsets: IntArray,
    recurrence_table: IntArray,
    bases: FloatArray,
    orthonormal: Array,
    support_lengths: IntArray,
    coefficients: Array,
    ends: IntArray,
    block: FloatArray,
    values: Array,
    totals: FloatArray,
    results: FloatArray,
) -> None:
    response, leverage_row = len(recurrence_table) - 1, len(recurrence_table)
    for segment in range(len(segment_offsets) - 1):
        for start in range(segment_offsets[segment], segment_offsets[segment + 1], BLOCK_SIZE):
            padded_count = load_block(
                layout, weight_kind, start, min(BLOCK_SIZE, segment_offsets[segment + 1] - start), block, totals
            )
            fill_terms(recurrence_table, response + 1, bases[segment], block, padded_count, values)
            for fit in range(len(ends)):
                squares = create_zero_unrolled(block)
                minima = add(squares, 1.0)
                for offset in range(0, padded_count, UNROLLED_WIDTH):
                    leverage = load_unrolled(values, leverage_row, offset) if fit else create_zero_unrolled(values)
                    for row in range(ends[fit - 1, 0] if fit else 0, ends[fit, 0]):
                        coordinate = combine_terms(orthonormal[segment, row], support_lengths[row], values, offset)
                        leverage = multiply_add(coordinate, coordinate, leverage)
                    store_vector(values, leverage_row, offset, leverage)
                    if weight_kind == COUNTS:  # only one of a row's repeats is held out
                        sqrt_count = maximum(load_unrolled(block, len(block) - 1, offset), 1.0)
                        leverage = divide(divide(leverage, sqrt_count), sqrt_count)
                    one_minus_leverage = round_to_float64(subtract(1.0, leverage))
                    fitted = combine_terms(coefficients[segment, fit], ends[fit, 1], values, offset)
                    error = divide(
                        round_to_float64(subtract(load_unrolled(values, response, offset), fitted)), one_minus_leverage
                    )
                    squares, minima = multiply_add(error, error, squares), minimum(minima, one_minus_leverage)
                results[segment, fit, SQUARED_ERROR_SUM] += reduce_sum(squares)
                results[segment, fit, MIN_ONE_MINUS_LEVERAGE] = minimum(
                    results[segment, fit, MIN_ONE_MINUS_LEVERAGE], reduce_min(minima)
                )
