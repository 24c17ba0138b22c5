"""The lasso: a penalty on the absolute coefficients of the standardized terms of the standardized variables."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, DoubleDoubleArray, FloatArray
from polywise.errors import InputError
from polywise.numerics.gram.gram import Gram
from polywise.numerics.kernels import matrix_ops
from polywise.numerics.solvers.active_set import solve_lasso_path
from polywise.numerics.solvers.penalty import CoefficientPath
from polywise.numerics.solvers.solution import Solution
from polywise.numerics.solvers.standardization import StandardizedProblem, factorize_terms

_RELATIVE_ALPHAS = np.logspace(0, -6, 91)  # 1 is the weakest penalty that leaves no term


@dataclass(frozen=True)
class Lasso:
    """Minimizes half the mean squared residual plus `alpha` times the sum of the absolute coefficients."""

    alpha: float | None
    name: ClassVar[str] = "lasso"

    def replace_alpha(self, alpha: float) -> "Lasso":
        return Lasso(alpha)

    def list_alphas(self, problem: StandardizedProblem) -> FloatArray:
        max_alpha = np.abs(problem.covariance[-1, :-1] * _compute_term_scales(problem)).max(initial=0)
        return _RELATIVE_ALPHAS * (max_alpha / problem.gram.basis.response_scale) if max_alpha else np.ones(1)

    def compute_path(self, problem: StandardizedProblem, covariance: FloatArray, alphas: FloatArray) -> CoefficientPath:
        scales = np.append(_compute_term_scales(problem), 1)
        path = solve_lasso_path(covariance * scales * scales[:, None], alphas * problem.gram.basis.response_scale)
        return CoefficientPath(path * scales[:-1], 1 + np.abs(np.sign(path)).sum(axis=1))

    def solve(self, gram: Gram, observation_count: float) -> Solution:
        assert self.alpha is not None
        problem = StandardizedProblem(gram, observation_count)
        coefficients = np.zeros(gram.terms.size, DOUBLE_DOUBLE)
        coefficients[problem.indices] = _compute_slopes(problem, self.alpha)
        if not np.isfinite(coefficients).all():
            raise InputError(
                f"lasso={self.alpha:g} is too weak: the terms of degree {gram.terms.degree} remain linearly "
                "dependent on these data. Use a lower degree, a larger lasso, or none."
            )
        active = np.append(0, np.flatnonzero(coefficients))
        residual_sum = matrix_ops.multiply_matrices(problem.gram.matrix[:1], np.append(-coefficients, 1)[:, None])
        factorization, (orthonormal,) = factorize_terms(problem.gram.matrix[None], active)
        normalizer = orthonormal[:1, :1]  # 1 / sqrt(weight_sum), in double-double
        coefficients[0] = matrix_ops.apply_congruence(normalizer, residual_sum).item()
        statistics = factorization.get_statistics()
        orthonormal = orthonormal[orthonormal.any(axis=1)]
        return problem.create_solution(coefficients, orthonormal, statistics.rank, statistics.condition)


def _compute_term_scales(problem: StandardizedProblem) -> FloatArray:
    """The factors that give each term variance 1."""
    return problem.covariance.diagonal()[:-1] ** -0.5


def _compute_slopes(problem: StandardizedProblem, alpha: float) -> DoubleDoubleArray:
    """The coefficients of `problem.indices`. A path in float64 gives the start for the solve in double-double."""
    scales, root_weight = _compute_term_scales(problem), problem.weight_sum**0.5
    matrix = matrix_ops.apply_congruence(np.diag(np.append(scales, 1) / root_weight), problem.cross_products)
    candidates = Lasso(None).list_alphas(problem)[::5]
    with np.errstate(over="ignore"):
        alphas = np.append(candidates[candidates > alpha], alpha) * problem.gram.basis.response_scale
    path = solve_lasso_path(matrix.real, alphas)
    converged = path[np.isfinite(path).all(axis=1)]
    (slopes,) = solve_lasso_path(matrix, alphas[-1:], converged[-1] if len(converged) else None)
    return matrix_ops.multiply_matrices(np.diag(scales), slopes[:, None])[:, 0]
