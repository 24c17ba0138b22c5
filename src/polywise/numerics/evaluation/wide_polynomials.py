"""Many polynomials of many terms at many rows, as a matrix product in register tiles.

The other kernels take one polynomial at a time, which is several times slower once the terms outgrow the L1 cache.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polywise.array_types import Array, FloatArray, IntArray
from polywise.numerics.basis.newton import fill_terms
from polywise.numerics.kernels.double_double import absolute, multiply_add, reduce_max
from polywise.numerics.kernels.jit import kernel, subroutine
from polywise.numerics.kernels.row_blocks import INVALID_COUNT, TOTALS_FIELD_COUNT, InvalidRowError, RowView, load_block
from polywise.numerics.kernels.simd import (
    LANE_COUNT,
    UNROLLED_WIDTH,
    allocate_workspace,
    create_zero_unrolled,
    load_unrolled,
    store_vector,
)
from polywise.numerics.solvers.solution import Solution

CHUNK_ROW_COUNT = 512
_TILE_HEIGHT = 4 if LANE_COUNT == 8 else 2  # polynomials whose sums fit in the registers
_MIN_POLYNOMIAL_COUNT = 100
# Less work would not repay the compilation of a kernel.
_MIN_MULTIPLY_ADDS = 1e8
_MIN_ROW_COUNT = 512

# The rows of a support table: the indices of the nonzero terms, and for each term the number of those before it.
_TERM_INDEX, _EARLIER_COUNT = range(2)


class PolynomialValues(NamedTuple):
    """Each value is multiplied by the square root of its row's weight, which is 0 for a row that is not used."""

    indices: slice
    values: FloatArray  # [polynomial, row]
    sqrt_weights: FloatArray


def is_tiling_faster(polynomials: Array, row_count: int) -> bool:
    """Double-double sums are bound by arithmetic and not by the cache, so they gain nothing."""
    is_large = len(polynomials) >= _MIN_POLYNOMIAL_COUNT and polynomials.size * row_count >= _MIN_MULTIPLY_ADDS
    return is_large and polynomials.dtype == np.float64


def is_tiling_faster_than_calls(polynomials: Array, row_count: int) -> bool:
    """Against a pass over the rows for each polynomial, which computes every term again."""
    is_large = len(polynomials) >= _TILE_HEIGHT and row_count >= _MIN_ROW_COUNT and polynomials.dtype == np.float64
    return is_large or is_tiling_faster(polynomials, row_count)


def iter_polynomial_values(
    solution: Solution, polynomials: FloatArray, support_lengths: IntArray, rows: RowView, start: int, stop: int
) -> Iterator[PolynomialValues]:
    """Chunks of the rows from `start` to `stop`. The next chunk overwrites the arrays of the one before.

    `polynomials` is [polynomial, term of `solution`], and may have a last column for the response.
    """
    tables = solution.terms.recurrence_table, solution.basis.buffer, polynomials, support_lengths
    block, totals = rows.allocate_block(UNROLLED_WIDTH), np.zeros(TOTALS_FIELD_COUNT)
    term_count = polynomials.shape[1]
    # One long row is aligned to a cache line, and so is each of its parts.
    terms = allocate_workspace(1, term_count * UNROLLED_WIDTH)[0, : term_count * UNROLLED_WIDTH].reshape(term_count, -1)
    support = np.zeros((2, term_count + 1), np.int64)
    chunk_size = CHUNK_ROW_COUNT * max(_MIN_POLYNOMIAL_COUNT // len(polynomials), 1)
    output = allocate_workspace(len(polynomials) + 1, chunk_size)
    for first in range(start, stop, chunk_size):
        count = min(chunk_size, stop - first)
        _multiply_chunk(rows.layout, rows.weight_kind, first, count, *tables, block, terms, support, totals, output)
        if totals[INVALID_COUNT]:
            raise InvalidRowError
        yield PolynomialValues(slice(first, first + count), output[:-1, :count], output[-1, :count])


@kernel
def _multiply_chunk(
    layout: IntArray,
    weight_kind: int,
    start: int,
    count: int,
    recurrence_table: IntArray,
    basis: FloatArray,
    polynomials: FloatArray,
    support_lengths: IntArray,
    block: FloatArray,
    terms: FloatArray,
    support: IntArray,
    totals: FloatArray,
    output: FloatArray,
) -> None:
    """The square roots of the weights go to the last row of `output`."""
    size = len(polynomials)
    for offset in range(0, count, UNROLLED_WIDTH):
        if load_block(layout, weight_kind, start + offset, min(UNROLLED_WIDTH, count - offset), block, totals):
            fill_terms(recurrence_table, len(terms), basis, block, UNROLLED_WIDTH, terms)
            _find_support(terms, support)
            for index in range(0, size, _TILE_HEIGHT):  # the last tile may overlap the one before it
                _multiply_tile(
                    polynomials, support_lengths, min(index, size - _TILE_HEIGHT), terms, support, output, offset
                )
            store_vector(output, size, offset, load_unrolled(block, len(block) - 1, 0))
        else:
            for index in range(size + 1):
                store_vector(output, index, offset, create_zero_unrolled(output))


@subroutine
def _find_support(terms: FloatArray, support: IntArray) -> None:
    """List the terms that are not 0 in every row of a block. Of many levels, a block has few."""
    count = 0
    for term in range(len(terms)):
        support[_TERM_INDEX, count] = term
        count += reduce_max(absolute(load_unrolled(terms, term, 0))) != 0
        support[_EARLIER_COUNT, term + 1] = count


@subroutine
def _multiply_tile(
    polynomials: FloatArray,
    support_lengths: IntArray,
    top: int,
    terms: FloatArray,
    support: IntArray,
    output: FloatArray,
    offset: int,
) -> None:
    """The polynomials from `top`, each summed from the highest degree as in `combine_terms`."""
    length = 0
    for index in range(top, top + _TILE_HEIGHT):
        length = max(length, support_lengths[index])
    first = second = third = fourth = create_zero_unrolled(terms)
    for position in range(support[_EARLIER_COUNT, length] - 1, -1, -1):
        term = np.uint64(support[_TERM_INDEX, position])  # unsigned, so that indexing checks no sign
        values = load_unrolled(terms, support[_TERM_INDEX, position], 0)
        first = multiply_add(polynomials[top, term], values, first)
        second = multiply_add(polynomials[top + 1, term], values, second)
        if _TILE_HEIGHT > 2:
            third = multiply_add(polynomials[top + 2, term], values, third)
            fourth = multiply_add(polynomials[top + 3, term], values, fourth)
    store_vector(output, top, offset, first)
    store_vector(output, top + 1, offset, second)
    if _TILE_HEIGHT > 2:
        store_vector(output, top + 2, offset, third)
        store_vector(output, top + 3, offset, fourth)
