"""The terms that a penalty applies to: plain powers and products of the standardized variables."""

from functools import cached_property

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, DOUBLE_DOUBLE_ROUNDOFF, DoubleDoubleArray, FloatArray, IntArray
from polywise.numerics.basis.term_set import VARIABLE_INDEX, TermSet
from polywise.numerics.gram.cholesky import CholeskyFactorization, factorize_gram
from polywise.numerics.gram.gram import Gram
from polywise.numerics.gram.term_norms import RANK_TOLERANCE
from polywise.numerics.kernels import matrix_ops
from polywise.numerics.kernels.row_blocks import TOTALS_FIELD_COUNT
from polywise.numerics.records import NODE, SCALE, Basis
from polywise.numerics.solvers.solution import Solution

_MIN_RELATIVE_VARIANCE = 1e-26  # below this, the variation of a term is the rounding of a mean


class StandardizedProblem:
    """A Gram matrix on the standardized basis. Its weights stand for `observation_count` rows."""

    def __init__(self, gram: Gram, observation_count: float) -> None:
        self.gram = gram.change_basis(compute_standardized_basis(gram))
        self.observation_count, self.weight_sum = observation_count, float(gram.totals.weight_sum)
        self.means: FloatArray = self.gram.matrix[0].real / self.weight_sum  # of each term, and last of the response

    @cached_property
    def indices(self) -> IntArray:
        """The terms that can have a coefficient other than 0: neither constant, nor of a reference level."""
        variances = self._centered_matrix.diagonal().real[:-1] / self.weight_sum
        tolerance = max(64 * self.gram.relative_error, _MIN_RELATIVE_VARIANCE) * np.maximum(self.means[:-1] ** 2, 1)
        return np.flatnonzero((variances > tolerance) & ~self.gram.terms.has_reference_level)

    @cached_property
    def cross_products(self) -> DoubleDoubleArray:
        """The weighted sums of products about the means: of the terms in `indices`, and last of the response."""
        selected = np.append(self.indices, -1)
        return self._centered_matrix.take(selected, axis=0).take(selected, axis=1)

    @cached_property
    def covariance(self) -> FloatArray:
        return self.cross_products.real / self.weight_sum

    @cached_property
    def _centered_matrix(self) -> DoubleDoubleArray:
        matrix = self.gram.matrix.copy()
        for _ in range(2):
            matrix = matrix.T.copy()
            matrix_ops.add_in_place(matrix, matrix_ops.multiply_matrices(-self.means[:, None], matrix[:1]))
        return matrix

    def create_solution(
        self, coefficients: DoubleDoubleArray, orthonormal: DoubleDoubleArray, rank: float, condition: float
    ) -> Solution:
        gram = self.gram
        total_norm = gram.compute_residual_norm(self.means[-1:].astype(DOUBLE_DOUBLE))
        return Solution(
            gram.terms,
            gram.basis,
            coefficients,
            orthonormal,
            gram.terms.non_reference_indices,
            aliased=(),
            rank=rank,
            condition=condition,
            residual_norm=gram.compute_residual_norm(coefficients),
            total_norm=total_norm,
            baseline_norm=total_norm,
            baseline_rank=1,
        )


def compute_standardized_basis(gram: Gram) -> Basis:
    return Basis(compute_standardized_bases(gram.terms, gram.basis.buffer[None], gram.sums.matrix)[0])


def compute_standardized_bases(terms: TermSet, bases: FloatArray, matrices: DoubleDoubleArray) -> FloatArray:
    """For each segment, the basis of plain powers of (x - mean) / sd."""
    indices = [index for index, (numeric, cell) in enumerate(terms.members) if len(numeric) == 1 and not cell]
    variables, weight_sums = terms.recurrence_table[indices, VARIABLE_INDEX], matrices[:, 0, :1].real
    means = matrices[:, 0, indices].real / weight_sums
    deviations = np.sqrt(np.maximum(matrices[:, indices, indices].real / weight_sums - means**2, 0))
    nodes, scales, standardized = bases[:, NODE, variables, 0], bases[:, SCALE, variables, 0], bases.copy()
    standardized[:, NODE, variables] = (nodes + means / scales)[..., None]
    standardized[:, SCALE, variables] = (scales / np.where(deviations > 0, deviations, 1))[..., None]
    return standardized


def factorize_terms(
    matrices: DoubleDoubleArray, indices: IntArray, relative_error: float = DOUBLE_DOUBLE_ROUNDOFF
) -> tuple[CholeskyFactorization, DoubleDoubleArray]:
    """For each matrix: the fit on the terms in `indices`, and its orthonormal polynomials in all the terms."""
    selected = np.append(indices, -1)
    blocks = matrices.take(selected, axis=1).take(selected, axis=2)
    norms = np.sqrt(np.maximum(blocks.diagonal(0, 1, 2).real, 0))
    factorization = factorize_gram(
        blocks,
        np.stack([norms, RANK_TOLERANCE * norms, np.zeros_like(norms)], axis=1),
        np.full((len(blocks), TOTALS_FIELD_COUNT), np.inf),  # a penalty lifts the row count's limit on the rank
        np.empty((0, 4), np.int64),
        np.array([len(indices)]),
        relative_error,
    )
    orthonormal = np.zeros((len(blocks), len(indices), matrices.shape[1] - 1), DOUBLE_DOUBLE)
    orthonormal[:, :, indices] = factorization.orthonormal
    return factorization, orthonormal
