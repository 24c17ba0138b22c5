"""Rows in the orthonormal coordinates of a fit, where sums of their products are well conditioned in float64."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polywise.array_types import FLOAT64_ROUNDOFF, Array, FloatArray, IntArray
from polywise.numerics.basis.newton import combine_terms, fill_terms
from polywise.numerics.evaluation.wide_polynomials import is_tiling_faster, iter_polynomial_values
from polywise.numerics.kernels.double_double import round_to_float64
from polywise.numerics.kernels.jit import kernel
from polywise.numerics.kernels.row_blocks import BLOCK_SIZE, TOTALS_FIELD_COUNT, RowView, load_block
from polywise.numerics.kernels.simd import UNROLLED_WIDTH, allocate_workspace, store_vector
from polywise.numerics.solvers.solution import Solution

_VALUES_PER_CHUNK = 1 << 16  # a chunk stays in the second-level cache


class WhitenedRows(NamedTuple):
    """Each value is multiplied by the square root of its row's weight, which is 0 for a row that is not used."""

    indices: slice
    coordinates: FloatArray  # [orthonormal polynomial, row]
    residuals: FloatArray  # in the units of the Gram matrix
    sqrt_weights: FloatArray


def has_float64_residuals(solution: Solution) -> bool:
    """Whether float64 arithmetic gives the residuals to ten digits."""
    return FLOAT64_ROUNDOFF * solution.condition * solution.total_norm < 1e-10 * solution.residual_norm


def create_whitening_polynomials(solution: Solution) -> Array:
    """[polynomial, term and last the response]: the orthonormal ones and then the residual, in the precision needed."""
    orthonormal: Array = solution.orthonormal
    coefficients: Array = solution.coefficients
    if has_float64_residuals(solution):
        orthonormal, coefficients = orthonormal.real, coefficients.real
    polynomials = np.zeros((len(orthonormal) + 1, solution.terms.size + 1), coefficients.dtype)
    polynomials[:-1, :-1], polynomials[-1] = orthonormal, np.append(-coefficients, 1)
    return polynomials


def iter_whitened_rows(
    solution: Solution, polynomials: Array, rows: RowView, start: int, stop: int
) -> Iterator[WhitenedRows]:
    """Chunks of the rows from `start` to `stop`. The next chunk overwrites the arrays of the one before.

    `polynomials` is from `create_whitening_polynomials`.
    """
    terms = solution.terms
    lengths = np.append(solution.support_lengths, terms.size + 1)
    if is_tiling_faster(polynomials, rows.count):
        for indices, chunk, sqrt_weights in iter_polynomial_values(solution, polynomials, lengths, rows, start, stop):
            yield WhitenedRows(indices, chunk[:-1], chunk[-1], sqrt_weights)
        return
    tables = terms.recurrence_table, solution.basis.buffer, polynomials
    values = allocate_workspace(terms.size + 1, rows.block_length, polynomials.dtype)
    workspaces = rows.allocate_block(rows.block_length), values, np.zeros(TOTALS_FIELD_COUNT)
    chunk_size = min(max(_VALUES_PER_CHUNK // len(polynomials), 1024), max(stop - start, 1))
    output = np.empty((len(polynomials) + 1, chunk_size + UNROLLED_WIDTH))
    for first in range(start, stop, chunk_size):
        last = min(first + chunk_size, stop)
        _whiten_rows(rows.layout, rows.weight_kind, first, last, *tables, lengths, *workspaces, output)
        chunk = output[:, : last - first]
        yield WhitenedRows(slice(first, last), chunk[:-2], chunk[-2], chunk[-1])


def add_by_code(rows: WhitenedRows, codes: Array, sums: FloatArray) -> None:
    """Add each row's coordinates times its residual, and last its square root weight, to `sums[code]`."""
    _add_scores(rows.coordinates.T, rows.residuals, rows.sqrt_weights, np.array(codes, np.int64), sums)


@kernel
def _add_scores(
    coordinates: FloatArray, residuals: FloatArray, sqrt_weights: FloatArray, codes: IntArray, sums: FloatArray
) -> None:
    size = coordinates.shape[1]
    for row in range(len(codes)):
        code, residual = codes[row], residuals[row]
        for index in range(size):
            sums[code, index] += coordinates[row, index] * residual
        sums[code, size] += sqrt_weights[row]


@kernel
def _whiten_rows(
    layout: IntArray,
    weight_kind: int,
    first: int,
    last: int,
    recurrence_table: IntArray,
    basis: FloatArray,
    polynomials: Array,
    support_lengths: IntArray,
    block: FloatArray,
    values: Array,
    totals: FloatArray,
    output: FloatArray,
) -> None:
    for start in range(first, last, BLOCK_SIZE):
        count, column = min(BLOCK_SIZE, last - start), start - first
        padded = load_block(layout, weight_kind, start, count, block, totals)
        if not padded:
            output[:, column : column + count] = 0.0
            continue
        fill_terms(recurrence_table, len(recurrence_table), basis, block, padded, values)
        for index in range(len(polynomials)):
            for offset in range(0, padded, UNROLLED_WIDTH):
                sums = combine_terms(polynomials[index], support_lengths[index], values, offset)
                store_vector(output, index, column + offset, round_to_float64(sums))
        sqrt_weights = output[len(polynomials), column:]
        for row in range(count):
            sqrt_weights[row] = block[len(block) - 1, row]
