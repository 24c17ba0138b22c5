"""The lag-1 autocorrelation of the residuals of nested fits, from sums that merge in row order."""

import numpy as np

from polywise.array_types import Array, FloatArray, IntArray
from polywise.numerics.basis.newton import combine_terms, fill_terms
from polywise.numerics.basis.term_set import TermSet
from polywise.numerics.kernels.double_double import add, multiply, multiply_add, reduce_sum, round_to_float64, subtract
from polywise.numerics.kernels.jit import kernel, subroutine
from polywise.numerics.kernels.row_blocks import BLOCK_SIZE, COUNTS, TOTALS_FIELD_COUNT, RowView, load_block
from polywise.numerics.kernels.simd import (
    UNROLLED_WIDTH,
    allocate_workspace,
    create_zero_unrolled,
    load_unrolled,
    store_vector,
)

# The fields of a result. The sums are over pairs of consecutive rows that differ in the variable: replicates may
# be sorted by y, which is no correlation of the errors.
PRODUCT_SUM, SQUARE_SUM, FOURTH_POWER_SUM, FIRST_RESIDUAL, LAST_RESIDUAL = range(5)


def sum_lagged_residuals(
    terms: TermSet, bases: FloatArray, coefficients: Array, rows: RowView, segment_offsets: IntArray, variable: int
) -> FloatArray:
    """[segment, fit, field], in the precision of `coefficients`, which are [segment, fit, term]."""
    sums = np.zeros((*coefficients.shape[:2], 5))
    workspaces = (
        rows.allocate_block(rows.block_length),
        allocate_workspace(terms.size + 1, rows.block_length, coefficients.dtype),
        np.zeros((2, rows.block_length + 1)),
        np.zeros(TOTALS_FIELD_COUNT),
    )
    tables = terms.recurrence_table, bases, coefficients
    _sum_lags(rows.layout, rows.weight_kind, segment_offsets, variable, *tables, *workspaces, sums)
    return sums


@np.errstate(over="ignore", invalid="ignore")
def merge_lag_sums(first: FloatArray, second: FloatArray, is_pair: bool) -> FloatArray:
    """`is_pair` is whether the last row of `first` and the first row of `second` differ in the variable."""
    merged, before, after = first + second, first[..., LAST_RESIDUAL], second[..., FIRST_RESIDUAL]
    merged[..., PRODUCT_SUM] += is_pair * before * after
    merged[..., SQUARE_SUM] += is_pair * (before**2 + after**2)
    merged[..., FOURTH_POWER_SUM] += is_pair * (before**2 + after**2) ** 2
    merged[..., FIRST_RESIDUAL], merged[..., LAST_RESIDUAL] = first[..., FIRST_RESIDUAL], second[..., LAST_RESIDUAL]
    return merged


def compute_autocorrelations(sums: FloatArray) -> FloatArray:
    """Burg's estimate, which lies in [-1, 1]; 0 where there is no residual."""
    return 2 * sums[..., PRODUCT_SUM] / np.maximum(sums[..., SQUARE_SUM], 1e-300)


@np.errstate(all="ignore")
def compute_kurtoses(sums: FloatArray, pair_counts: FloatArray) -> FloatArray:
    """Of the pairs: 3 for normal residuals with a correlation near 1, and 2 for independent ones."""
    return pair_counts[:, None] * sums[..., FOURTH_POWER_SUM] / sums[..., SQUARE_SUM] ** 2


@kernel
def _sum_lags(
    layout: IntArray,
    weight_kind: int,
    segment_offsets: IntArray,
    variable: int,
    recurrence_table: IntArray,
    bases: FloatArray,
    coefficients: Array,
    block: FloatArray,
    values: Array,
    lagged: FloatArray,
    totals: FloatArray,
    sums: FloatArray,
) -> None:
    """`lagged[0]` has a block's residuals after the last one before them; `lagged[1]` marks the pairs."""
    response = len(recurrence_table) - 1
    for segment in range(len(sums)):
        previous = np.nan
        for start in range(segment_offsets[segment], segment_offsets[segment + 1], BLOCK_SIZE):
            count = min(BLOCK_SIZE, segment_offsets[segment + 1] - start)
            padded = load_block(layout, weight_kind, start, count, block, totals)
            if not padded:
                continue
            count, is_first_block = _compact_rows(block, count, weight_kind == COUNTS), np.isnan(previous)
            lagged[1, 0] = not is_first_block and block[variable, 0] != previous
            for row in range(1, padded):
                lagged[1, row] = (row < count) & (block[variable, row] != block[variable, row - 1])
            previous = block[variable, count - 1]
            fill_terms(recurrence_table, response + 1, bases[segment], block, padded, values)
            for fit in range(sums.shape[1]):
                fit_sums, term_count = sums[segment, fit], response
                while term_count and coefficients[segment, fit, term_count - 1] == 0:
                    term_count -= 1
                lagged[0, 0] = fit_sums[LAST_RESIDUAL]
                for offset in range(0, padded, UNROLLED_WIDTH):
                    fitted = combine_terms(coefficients[segment, fit], term_count, values, offset)
                    residuals = round_to_float64(subtract(load_unrolled(values, response, offset), fitted))
                    store_vector(lagged, 0, offset + 1, residuals)
                products = squares = fourth_powers = create_zero_unrolled(lagged)
                for offset in range(0, padded, UNROLLED_WIDTH):
                    mask = load_unrolled(lagged, 1, offset)
                    before = multiply(load_unrolled(lagged, 0, offset), mask)
                    after = multiply(load_unrolled(lagged, 0, offset + 1), mask)
                    products = multiply_add(before, after, products)
                    square = multiply_add(before, before, multiply(after, after))
                    squares, fourth_powers = add(squares, square), multiply_add(square, square, fourth_powers)
                fit_sums[PRODUCT_SUM] += reduce_sum(products)
                fit_sums[SQUARE_SUM] += reduce_sum(squares)
                fit_sums[FOURTH_POWER_SUM] += reduce_sum(fourth_powers)
                fit_sums[LAST_RESIDUAL] = lagged[0, count]
                if is_first_block:
                    fit_sums[FIRST_RESIDUAL] = lagged[0, 1]


@subroutine
def _compact_rows(block: FloatArray, count: int, ignores_weights: bool) -> int:
    """Move the rows that are used to the front of a loaded block. Return their number."""
    sqrt_weights, used_count = block[len(block) - 1], 0
    for row in range(count):
        used_count += sqrt_weights[row] > 0
    if used_count < count:
        used_count = 0
        for row in range(count):
            if sqrt_weights[row] > 0:
                for field in range(len(block)):
                    block[field, used_count] = block[field, row]
                used_count += 1
    if ignores_weights:
        for row in range(used_count):
            sqrt_weights[row] = 1.0
    return used_count
