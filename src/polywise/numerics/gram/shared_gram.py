"""The Gram matrices of many responses on the same rows and terms, and their fits from one factorization."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, Array, DoubleDoubleArray, FloatArray, IntArray
from polywise.numerics.basis.change_of_basis import convert_to_monomials
from polywise.numerics.gram.cholesky import FitStatistics, solve_leading_blocks
from polywise.numerics.gram.cross_products import CrossProducts
from polywise.numerics.gram.gram import Gram
from polywise.numerics.gram.term_norms import NORM
from polywise.numerics.kernels import matrix_ops, thread_pool
from polywise.numerics.kernels.jit import kernel
from polywise.numerics.records import NODE, SCALE, AffineScaling, Basis

# The responses are not rescaled. Within these limits, their double-double sums neither overflow nor underflow.
_MIN_SUM_OF_SQUARES, _MAX_SUM_OF_SQUARES = 1e-150, 1e150
_MAX_CENTER_DEVIATIONS = 16  # a center further from the mean would widen the tolerance of an exact fit


class SharedFits(NamedTuple):
    """A value for each response, in its own units."""

    coefficients: FloatArray  # [response, term], in powers of the user's variables
    statistics: FitStatistics
    is_accurate: Array  # False for a response that must be fitted alone


class SharedGram(NamedTuple):
    template: Gram  # in double-double, with a placeholder for the response
    products: CrossProducts

    def create_gram(self, response: int) -> Gram:
        template, products, size = self.template, self.products, self.template.terms.size
        matrix, ranges = template.sums.matrix.copy(), template.sums.ranges.copy()
        matrix[0, size, : size + 1] = matrix[0, : size + 1, size] = products.sums[:, response]
        ranges[0, :, -1] = products.ranges[:, response]
        basis = Basis(self._create_bases(products.centers[response : response + 1])[0])
        sums = template.sums._replace(matrix=matrix, ranges=ranges)
        return Gram(template.terms, basis, sums, template.relative_error, template.input_roundoffs)

    def solve_responses(self, scaling: AffineScaling) -> SharedFits:
        """The least-squares fit of each response on all the terms."""
        template, (centers, sums, ranges, _) = self.template, self.products
        size, orthonormal = template.terms.size, template.factorization.orthonormal[0]
        projections, block_ends = matrix_ops.multiply_matrices(orthonormal, sums[:size]), np.array([size])
        fits = np.zeros((len(centers), 1, size), DOUBLE_DOUBLE)
        buffer = np.zeros((len(centers), 1, len(FitStatistics._fields)))

        def solve_chunk(first: int, last: int) -> None:
            upper, norms = np.zeros((size + 1, size + 1), DOUBLE_DOUBLE), template.term_norms[0, NORM].copy()
            row_count = template.totals.row_count
            _solve_range(projections, sums, orthonormal, row_count, block_ends, first, last, upper, norms, fits, buffer)

        thread_pool.run_chunks(solve_chunk, len(centers), 4 * size**2)
        coefficients = convert_to_monomials(fits, template.terms, self._create_bases(centers), scaling, True)[:, 0].real
        statistics, squares = FitStatistics._make(buffer[:, 0].T), sums[size].real
        is_in_range = (squares > _MIN_SUM_OF_SQUARES) & (squares < _MAX_SUM_OF_SQUARES)
        is_centered = squares <= (_MAX_CENTER_DEVIATIONS * statistics.total_norm) ** 2
        is_constant = (ranges[0] == ranges[1]) & (squares == 0) & (np.abs(centers) < _MAX_SUM_OF_SQUARES)
        return SharedFits(coefficients, statistics, (is_in_range & is_centered) | is_constant)

    def _create_bases(self, centers: FloatArray) -> FloatArray:
        bases = np.repeat(self.template.basis.buffer[None], len(centers), axis=0)
        bases[:, NODE, -1, 0], bases[:, SCALE, -1, 0] = centers, 1
        return bases


@kernel
def _solve_range(
    projections: DoubleDoubleArray,
    sums: DoubleDoubleArray,
    orthonormal: DoubleDoubleArray,
    row_count: float,
    block_ends: IntArray,
    first: int,
    last: int,
    upper: DoubleDoubleArray,
    norms: FloatArray,
    fits: DoubleDoubleArray,
    statistics: FloatArray,
) -> None:
    """Only the last column of the Cholesky factor `upper` depends on the response, and the solve reads no other."""
    size = len(orthonormal)
    for response in range(first, last):
        for term in range(size):
            upper[term, size] = projections[term, response]
        upper[size, size], norms[size] = sums[size, response], np.sqrt(sums[size, response].real)
        solve_leading_blocks(upper, orthonormal, norms, row_count, block_ends, fits[response], statistics[response])
