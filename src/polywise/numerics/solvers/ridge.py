"""Ridge regression: a penalty on the squared coefficients of plain powers of the standardized variables."""

import math
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, NamedTuple

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, DOUBLE_DOUBLE_ROUNDOFF, DoubleDoubleArray, FloatArray
from polywise.errors import InputError
from polywise.numerics.basis.term_set import Term, TermSet
from polywise.numerics.gram.gram import Gram
from polywise.numerics.kernels import matrix_ops
from polywise.numerics.solvers.penalty import CoefficientPath
from polywise.numerics.solvers.solution import Solution
from polywise.numerics.solvers.standardization import StandardizedProblem, factorize_terms

_MIN_EXPONENT = -8  # of the candidates for alpha
_MAX_RELATIVE_ERROR = 1e-6  # of a residual variance from the float64 eigendecomposition
_EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Ridge:
    """Minimizes the residual sum of squares plus `alpha` times the sum of the squared coefficients."""

    alpha: float | None
    name: ClassVar[str] = "ridge"

    def replace_alpha(self, alpha: float) -> "Ridge":
        return Ridge(alpha)

    def list_alphas(self, problem: StandardizedProblem) -> FloatArray:
        return np.array([_minimize_gcv(problem)])

    def compute_path(self, problem: StandardizedProblem, covariance: FloatArray, alphas: FloatArray) -> CoefficientPath:
        eigenvalues, directions, projections = _decompose_covariance(problem, covariance)
        shifted = eigenvalues + alphas[:, None] / problem.observation_count
        return CoefficientPath((projections / shifted) @ directions.T, 1 + (eigenvalues / shifted).sum(axis=1))

    def solve(self, gram: Gram, observation_count: float) -> Solution:
        assert self.alpha is not None
        solution = _solve_ridge(StandardizedProblem(gram, observation_count), self.alpha)
        if solution is None:
            raise InputError(
                f"ridge={self.alpha:g} is too weak: the terms of degree {gram.terms.degree} remain linearly "
                "dependent on these data. Use a lower degree, a larger ridge, or none."
            )
        return solution


class _Spectrum(NamedTuple):
    """In these directions the covariance is diagonal, and the penalty is the identity."""

    eigenvalues: FloatArray
    directions: FloatArray  # [term, eigenvalue]
    projections: FloatArray  # the covariance of each direction with the response


def _decompose_covariance(problem: StandardizedProblem, covariance: FloatArray) -> _Spectrum:
    scales = _compute_penalty_weights(problem.gram.terms, problem.means)[problem.indices] ** -0.5
    eigenvalues, eigenvectors = np.linalg.eigh(covariance[:-1, :-1] * scales * scales[:, None])
    directions = eigenvectors * scales[:, None]
    return _Spectrum(np.maximum(eigenvalues, 0), directions, covariance[-1, :-1] @ directions)


def _compute_penalty_weights(terms: TermSet, means: FloatArray) -> FloatArray:
    """For each term. Scaling an indicator to variance 1 is the same as weighting its penalty by its variance."""
    fractions = means[..., [terms.indices[Term((), term.cell)] for term in terms.members]]
    weights = np.where((fractions > 0) & (fractions < 1), fractions * (1 - fractions), 1.0)
    weights[..., 0] = 0
    return weights


def _minimize_gcv(problem: StandardizedProblem) -> float:
    """The alpha with the least generalized cross-validation error, to about 3%."""
    count, variance = problem.observation_count, problem.covariance[-1, -1]
    eigenvalues, _, projections = _decompose_covariance(problem, problem.covariance)
    eigenvalue_error = _EPSILON * eigenvalues.max(initial=0)

    def compute_fit_statistics(alpha: float) -> tuple[float, float]:
        """The residual variance and the rank: from the spectrum, unless float64 is too coarse for them."""
        shifted = eigenvalues + alpha / count
        squares = (projections / shifted) ** 2
        residual_variance = variance - squares @ (shifted + alpha / count)
        error_bound = _EPSILON * variance + eigenvalue_error * (squares.sum() + variance / shifted.min(initial=np.inf))
        if error_bound <= _MAX_RELATIVE_ERROR * residual_variance:
            return residual_variance, 1 + (eigenvalues / shifted).sum()
        if (solution := _solve_ridge(problem, alpha)) is None:
            return math.inf, math.inf
        return (solution.residual_norm * solution.basis.response_scale) ** 2 / problem.weight_sum, solution.rank

    @cache
    def compute_error(exponent: float) -> float:
        residual_variance, rank = compute_fit_statistics(10**exponent)
        # Within one degree of freedom of interpolation the criterion is 0 over 0.
        return math.inf if rank > count - 1 else residual_variance / (count - rank) ** 2

    best = float(math.ceil(math.log10(count)) + 4)
    for exponent in range(int(best), _MIN_EXPONENT - 1, -1):
        if compute_error(exponent) == math.inf:  # and so it is for every weaker penalty
            break
        best = min(best, exponent, key=compute_error)
    for halving in range(1, 7):
        best = min(best, best + 0.5**halving, best - 0.5**halving, key=compute_error)
    return float(10**best)


def _solve_ridge(problem: StandardizedProblem, alpha: float) -> Solution | None:
    gram, counts = problem.gram, np.array([problem.observation_count])
    fits = solve_ridge_segments(
        gram.terms, gram.matrix[None], np.array([problem.weight_sum]), counts, alpha, gram.relative_error
    )
    if np.isnan(rank := fits.ranks.item()):
        return None
    return problem.create_solution(fits.coefficients[0], fits.orthonormal[0], rank, fits.conditions.item())


class RidgeFits(NamedTuple):
    """Fields of `Solution`, with a leading axis of segments."""

    coefficients: DoubleDoubleArray
    orthonormal: DoubleDoubleArray
    ranks: FloatArray  # NaN if the penalized matrix is singular even in double-double
    conditions: FloatArray


def solve_ridge_segments(
    terms: TermSet,
    matrices: DoubleDoubleArray,
    weight_sums: FloatArray,
    observation_counts: FloatArray,
    alpha: float,
    relative_error: float = DOUBLE_DOUBLE_ROUNDOFF,
) -> RidgeFits:
    """`matrices` are unpadded Gram matrices on standardized bases."""
    penalties = _compute_penalty_weights(terms, matrices[:, 0].real / weight_sums[:, None])
    penalties *= (alpha * weight_sums / observation_counts)[:, None]
    matrices, diagonal, indices = matrices.copy(), np.arange(terms.size), np.array(terms.non_reference_indices)
    penalized = np.ascontiguousarray(matrices[:, diagonal, diagonal])
    matrix_ops.add_in_place(penalized, penalties)
    matrices[:, diagonal, diagonal] = penalized
    factorization, orthonormal = factorize_terms(matrices, indices, relative_error)
    statistics = factorization.get_batched_statistics()
    coefficients = np.zeros(penalties.shape, DOUBLE_DOUBLE)
    coefficients[:, indices] = factorization.coefficients[:, 0]
    shrinkages = np.einsum("sjt,sjt,st->s", orthonormal.real, orthonormal.real, penalties)
    ranks = np.where(statistics.rank[:, 0] == len(indices), len(indices) - shrinkages, np.nan)
    return RidgeFits(coefficients, orthonormal, ranks, statistics.condition[:, 0])
