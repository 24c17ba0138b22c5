"""Wald tests that some coefficients are 0, from the solution alone.

Far from the origin, the coefficients of plain powers are nearly collinear. But a coefficient is 0 together with
those of all its multiples exactly when the same holds in the stable basis, so such a hypothesis is stated there.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, BoolArray, DoubleDoubleArray, FloatArray
from polywise.numerics.gram.cholesky import factorize_gram
from polywise.numerics.gram.term_norms import NORM, RANK_TOLERANCE, TOLERANCE
from polywise.numerics.kernels import matrix_ops
from polywise.numerics.kernels.row_blocks import ROW_COUNT, TOTALS_FIELD_COUNT
from polywise.results.coefficients import apply_coding, find_fixed_coefficients
from polywise.results.fit_result import FitResult

_NO_MULTIPLES = np.empty((0, 4), np.int64)


class Contrasts(NamedTuple):
    """Orthonormal linear functions of the fit, which are 0 under a hypothesis."""

    directions: FloatArray  # [contrast, orthonormal polynomial]
    estimates: FloatArray  # in the units of the response; their squares sum to the rise in the residual sum


class HypothesisBuilder:
    """Its matrices are [term, orthonormal polynomial and last the fit]."""

    def __init__(self, result: FitResult) -> None:
        self._result, self._solution = result, result.solution
        reported = result.coding.reported
        self._fixed = {reported[index] for index in find_fixed_coefficients(result)}
        self._transferred = [index for _, targets in result.coding.transfers for index in targets]
        self._is_estimated = np.zeros(self._solution.terms.size, bool)
        self._is_estimated[list({*self._solution.estimated} - {*self._solution.aliased})] = True

    def create_contrasts(self, indices: Sequence[int], is_coded: bool = True) -> Contrasts | None:
        """Contrast j is 0 if the coefficients of the first j + 1 of these terms are.

        `is_coded` selects the reported coefficients of levels, and not their differences from the reference level.
        Returns None if the fixed points leave those coefficients fewer degrees of freedom than their number.
        """
        terms = list(indices)
        if self._fixed.intersection(terms) or len(terms) > len(self._solution.orthonormal):
            return None
        functionals = self._stable_functionals[terms]
        is_coupled = self._find_coupled_terms(terms)
        is_coupled[self._transferred] |= is_coded
        if (needs_powers := is_coupled[terms]).any():
            functionals[needs_powers] = self._power_functionals[terms][needs_powers]
        exponents = np.frexp(np.abs(functionals[:, :-1].real).max(axis=1))[1]
        functionals *= np.ldexp(1.0, -exponents)[:, None]
        whitening = _invert_cholesky_factor(functionals[:, :-1])
        if not whitening.diagonal().all():
            return None
        contrasts = matrix_ops.multiply_matrices(whitening, functionals).real
        return Contrasts(contrasts[:, :-1], contrasts[:, -1] / self._solution.basis.response_scale)

    def _find_coupled_terms(self, tested: list[int]) -> BoolArray:
        """The terms whose coefficient in the stable basis depends on a coefficient that is not tested."""
        terms, is_coupled = self._solution.terms, self._is_estimated.copy()
        is_coupled[tested] = False
        divisors, multiples = terms.horner_table[:, :2].T
        for _ in range(terms.degree):
            is_coupled[divisors[is_coupled[multiples]]] = True
        return is_coupled

    @cached_property
    def _stable_functionals(self) -> DoubleDoubleArray:
        return self._polynomials.T.copy()

    @cached_property
    def _power_functionals(self) -> DoubleDoubleArray:
        result = self._result
        return apply_coding(result, self._solution.convert_polynomials(self._polynomials, result.scaling)).T

    @cached_property
    def _polynomials(self) -> DoubleDoubleArray:
        solution, basis = self._solution, self._solution.basis
        polynomials = np.vstack([solution.orthonormal, solution.coefficients])
        for shift in (basis.response_center, float(self._result.schema.response.offset)):
            matrix_ops.add_in_place(polynomials[-1, :1], np.array([shift * basis.response_scale]))
        return polynomials


def compute_wald_norm(result: FitResult, contrasts: Contrasts, given_count: int = 0) -> float:
    """The norm of the contrasts after the first `given_count`, once whitened by the covariance of the fit.

    It is on the scale of a residual norm, and NaN if that covariance is singular on the contrasts.
    """
    estimates = contrasts.estimates
    if result.covariance is not None:
        triangle = np.linalg.qr(result.covariance.factor @ contrasts.directions.T).R
        pivots = np.abs(triangle.diagonal())
        if len(pivots) < len(estimates) or not (pivots > 1e-7 * np.abs(result.covariance.factor).max()).all():
            return math.nan
        estimates = np.linalg.solve(triangle.T, estimates)
    return math.hypot(*estimates[given_count:])


def compute_reduction_norm(reduced_norm: Any, full_norm: Any) -> Any:
    """The square root of a fall in the residual sum of squares, without overflow."""
    return np.sqrt(np.maximum(reduced_norm - full_norm, 0)) * np.sqrt(reduced_norm + full_norm)


def compute_overall_norm(result: FitResult) -> float:
    """As `compute_wald_norm`, for the hypothesis that the simplest curve which the model allows is true."""
    solution = result.solution
    if result.method.objective.is_robust:
        return result.loss_statistics.explained_norm
    if result.covariance is None or result.covariance.is_scalar:
        scale = result.covariance.factor.max(initial=1.0) if result.covariance else 1.0
        return float(compute_reduction_norm(solution.baseline_norm, solution.residual_norm) / scale)
    # The simplest curve has the first terms: the intercept, or as many as it takes to reach the fixed points.
    estimated = [index for index in reversed(solution.estimated) if index not in solution.aliased]
    tested = estimated[: len(solution.orthonormal) - solution.baseline_rank]
    contrasts = HypothesisBuilder(result).create_contrasts(tested, is_coded=False) if tested else None
    return compute_wald_norm(result, contrasts) if contrasts else math.nan


def _invert_cholesky_factor(vectors: DoubleDoubleArray) -> DoubleDoubleArray:
    """The lower triangular matrix that makes `vectors` orthonormal, with a zero row for each dependent one."""
    count = len(vectors)
    gram, norms = np.zeros((1, count + 1, count + 1), DOUBLE_DOUBLE), np.zeros((1, 3, count + 1))
    gram[0, :-1, :-1] = matrix_ops.multiply_matrices(vectors, vectors.T)
    norms[0, NORM] = np.sqrt(gram[0].diagonal().real)
    norms[0, TOLERANCE] = RANK_TOLERANCE * norms[0, NORM]
    totals = np.zeros((1, TOTALS_FIELD_COUNT))
    totals[0, ROW_COUNT] = count
    return factorize_gram(gram, norms, totals, _NO_MULTIPLES, np.array([count])).orthonormal[0]  # type: ignore[no-any-return]
