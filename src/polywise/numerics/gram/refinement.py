"""A second pass that recovers the digits which float64 sums lose when a fit is nearly exact."""

from typing import Any

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, Array, DoubleDoubleArray, FloatArray, IntArray
from polywise.numerics.basis.newton import combine_terms, fill_terms
from polywise.numerics.gram.gram import Gram
from polywise.numerics.kernels import matrix_ops, thread_pool
from polywise.numerics.kernels.double_double import add, multiply_add, reduce_sum, round_to_float64
from polywise.numerics.kernels.jit import kernel
from polywise.numerics.kernels.row_blocks import BLOCK_SIZE, TOTALS_FIELD_COUNT, RowView, load_block
from polywise.numerics.kernels.simd import (
    UNROLLED_WIDTH,
    allocate_workspace,
    create_zero_unrolled,
    load_unrolled,
    store_vector,
)


def refine_gram(rows: RowView, gram: Gram, precision: Any) -> Gram:
    """Recompute the response's row and column from the residuals r of the fit. The matrix of `gram` is overwritten.

    With y = fit.terms + r, the rounding of the terms' own sums cancels in the solve, and the remaining error
    is relative to r and not to y. The pass costs rows x terms, not rows x terms².
    """
    terms, basis, size = gram.terms, gram.basis.buffer, gram.terms.size
    fit = gram.factorization.coefficients[0, -1]
    residual_coefficients = np.append(-fit if precision is DOUBLE_DOUBLE else -fit.real, 1)

    def sum_chunk(start: int, stop: int) -> DoubleDoubleArray:
        sums = np.zeros(size + 1, DOUBLE_DOUBLE)
        block, values = rows.allocate_block(BLOCK_SIZE), allocate_workspace(size + 1, BLOCK_SIZE, precision)
        totals = np.zeros(TOTALS_FIELD_COUNT)
        _sum_residuals(
            rows.layout,
            rows.weight_kind,
            start,
            stop,
            terms.recurrence_table,
            basis,
            residual_coefficients,
            block,
            values,
            totals,
            sums,
        )
        return sums

    residual_products = np.zeros(size + 1, DOUBLE_DOUBLE)
    for chunk in thread_pool.map_chunks(
        sum_chunk, rows.count, (2.0 + size) * (1 if precision is DOUBLE_DOUBLE else 0.3)
    ):
        matrix_ops.add_in_place(residual_products, chunk)
    unpadded, response_coefficients = gram.matrix, np.append(-residual_coefficients[:-1], 1)[None]
    unpadded[size] = unpadded[:, size] = residual_products
    response_products = matrix_ops.multiply_matrices(response_coefficients, unpadded)
    unpadded[size] = unpadded[:, size] = response_products[0]
    unpadded[size, size] = matrix_ops.multiply_matrices(response_products, response_coefficients.T)[0, 0]
    return gram.refit_response()


@kernel
def _sum_residuals(
    layout: IntArray,
    weight_kind: int,
    chunk_start: int,
    chunk_stop: int,
    recurrence_table: IntArray,
    basis: FloatArray,
    residual_coefficients: Array,
    block: FloatArray,
    values: Array,
    totals: FloatArray,
    sums: DoubleDoubleArray,
) -> None:
    response = len(recurrence_table) - 1
    for start in range(chunk_start, chunk_stop, BLOCK_SIZE):
        padded_count = load_block(layout, weight_kind, start, min(BLOCK_SIZE, chunk_stop - start), block, totals)
        fill_terms(recurrence_table, response + 1, basis, block, padded_count, values)
        for offset in range(0, padded_count, UNROLLED_WIDTH):
            store_vector(values, response, offset, combine_terms(residual_coefficients, response + 1, values, offset))
        for term in range(response + 1):
            partial_sums = create_zero_unrolled(block)
            for offset in range(0, padded_count, UNROLLED_WIDTH):
                partial_sums = multiply_add(
                    round_to_float64(load_unrolled(values, term, offset)),
                    round_to_float64(load_unrolled(values, response, offset)),
                    partial_sums,
                )
            sums[term] = add(sums[term], reduce_sum(partial_sums))
