"""Huber and bisquare fits, by iteratively reweighted least squares.

The Huber fit re-estimates its scale at each step. The bisquare fit is an MM-estimate: it starts from the
S-estimate, whose breakdown point is 50%, and keeps that estimate's scale.
"""

import math
import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from polywise.array_types import FloatArray
from polywise.data.batch import Batch
from polywise.estimation.objectives.problem import LossFit, Problem
from polywise.estimation.objectives.rows import Curve, apply_precisions, apply_step, get_counts, map_reduce_slices
from polywise.estimation.objectives.scales import collect_magnitudes, compute_median_magnitude
from polywise.numerics.losses import (
    NORMAL_MAD,
    ROBUST_LOSSES,
    SCALE_LOSS,
    RobustLoss,
    compute_m_scale,
    compute_tau_norm,
    sum_values,
)
from polywise.numerics.solvers.s_estimate import find_s_estimate
from polywise.numerics.solvers.solution import Solution
from polywise.results.objective import DISCOUNTED_WEIGHT, LossStatistics

MAX_ITERATIONS = 500
_TOLERANCE = 1e-8  # on the last change of any fitted value, relative to the scale
_CONSTRAINED_TOLERANCE = 1e-6  # the points at which a shape is active are known to about 7 digits
_START_TOLERANCE = 1e-3  # the scale is stationary at the S-estimate, so its error is about the square of this
_SAMPLE_TOLERANCE = 1e-6  # of an S-estimate whose sample has all the rows
_RESCUE_WEIGHT = 1e-8


@np.errstate(over="ignore")
def fit_robust(problem: Problem, least_squares: Solution) -> LossFit:
    loss, curve = ROBUST_LOSSES[problem.objective.loss], Curve.from_solution(problem.fit_start(least_squares))
    tolerance = _CONSTRAINED_TOLERANCE if problem.objective.shape else _TOLERANCE
    if problem.objective.loss == "huber":
        curve, scale, is_converged = _iterate_reweighting(
            problem, loss, curve, partial(_compute_mad, problem), tolerance
        )
    else:
        curve = _fit_s_estimate(problem, curve)
        start_scale = _compute_m_scale(problem, curve)
        curve, scale, is_converged = _iterate_reweighting(problem, loss, curve, lambda _: start_scale, tolerance)

    criterion_norm = math.nan
    if problem.spec.selects_degree:
        criterion_norm = compute_tau_norm(*collect_magnitudes(problem.rows, curve), _compute_m_scale(problem, curve))
        criterion_norm *= scale > problem.min_scale
    error_sd, mean_weight, discounted_count = _estimate_error(problem, loss, curve, scale)
    solution = curve.solution
    if problem.objective.loss == "bisquare":  # its covariance is that of the working weights, without rejected rows
        error_sd *= math.sqrt(mean_weight)
    elif not problem.objective.constraint_names:
        solution = _fit_pseudo_observations(problem, loss, curve, scale)
    baseline, residual = solution.baseline_norm, solution.residual_norm
    explained_norm = math.sqrt(max(baseline - residual, 0)) * math.sqrt(baseline + residual)
    statistics = LossStatistics(is_converged, math.nan, scale, error_sd, explained_norm, discounted_count)
    return LossFit(solution, statistics, criterion_norm)


def _iterate_reweighting(
    problem: Problem, loss: RobustLoss, curve: Curve, compute_scale: Callable[[Curve], float], tolerance: float
) -> tuple[Curve, float, bool]:
    """The last fit, the scale of its weights, and whether it converged."""
    for _ in range(MAX_ITERATIONS):
        previous, scale = curve, compute_scale(curve)
        curve = Curve.from_solution(problem.apply_constraints(_fit_reweighted(problem, loss, previous, scale)))
        compute_change = partial(_compute_change, previous, curve, tolerance)
        max_change = tolerance * scale + problem.min_scale
        if compute_change(problem.sample) <= max_change >= map_reduce_slices(problem.rows, 2, compute_change, max):
            return curve, scale, True
    return curve, scale, False


def _fit_reweighted(problem: Problem, loss: RobustLoss, curve: Curve, scale: float) -> Solution:
    def compute_weights(min_weight: float, batch: Batch) -> tuple[FloatArray | None, FloatArray]:
        standardized = curve.compute_residuals(batch)
        standardized /= scale
        weights = loss.compute_weights(standardized)
        return batch.y, weights + min_weight / (1 + np.abs(standardized)) if min_weight else weights

    solution = problem.fit_working_rows(curve.solution, partial(compute_weights, 0.0))
    if solution.rank < curve.solution.rank:  # all the rows that determine some term were rejected
        return problem.fit_working_rows(curve.solution, partial(compute_weights, _RESCUE_WEIGHT))
    return solution


def _compute_change(previous: Curve, curve: Curve, tolerance: float, batch: Batch) -> float:
    """The largest change of a fitted value beyond its rounding error, and beyond `tolerance` times its residual.

    A high degree magnifies every change at a far row that the loss rejects, where the change does not matter.
    """
    fitted = curve.compute_fitted(batch)
    change = np.abs(fitted - previous.compute_fitted(batch)) - 2.0**-49 * np.abs(fitted)
    change -= tolerance * np.abs(batch.y - fitted)  # type: ignore[operator]
    return float(apply_precisions(batch, change).max(initial=0))


def _compute_mad(problem: Problem, curve: Curve) -> float:
    return max(compute_median_magnitude(problem.rows, curve) / NORMAL_MAD, problem.min_scale)


def _compute_m_scale(problem: Problem, curve: Curve) -> float:
    df_residual = problem.observation_count - curve.solution.rank
    return compute_m_scale(*collect_magnitudes(problem.rows, curve), df_residual, problem.min_scale)


def _fit_s_estimate(problem: Problem, curve: Curve) -> Curve:
    """Search on the sample, and converge on all the rows."""
    sample = problem.sample
    design, residuals = curve.compute_design(sample), curve.compute_residuals(sample)
    is_final = sample.size == problem.row_count and not problem.objective.constraint_names
    tolerance = _SAMPLE_TOLERANCE if is_final else _START_TOLERANCE
    step = find_s_estimate(design, residuals, get_counts(sample), problem.min_scale, tolerance)
    curve = Curve.from_solution(apply_step(curve.solution, step))
    if is_final:
        return curve
    return _iterate_reweighting(problem, SCALE_LOSS, curve, partial(_compute_m_scale, problem), _START_TOLERANCE)[0]


def _fit_pseudo_observations(problem: Problem, loss: RobustLoss, curve: Curve, scale: float) -> Solution:
    """The same curve, with the orthonormal polynomials of the user's weights: least squares on clipped residuals."""

    def clip_residuals(batch: Batch) -> tuple[FloatArray, None]:
        fitted = curve.compute_fitted(batch)
        residuals = batch.y - fitted  # type: ignore[operator]
        return fitted + residuals * loss.compute_weights(apply_precisions(batch, residuals) / scale), None

    return problem.fit_working_rows(curve.solution, clip_residuals)


def _estimate_error(problem: Problem, loss: RobustLoss, curve: Curve, scale: float) -> tuple[float, float, float]:
    """Huber's (1981) equivalent of the residual SD, the mean weight, and the number of discounted observations."""

    def sum_influences(batch: Batch) -> FloatArray:
        standardized = np.clip(curve.compute_residuals(batch) / scale, -1e150, 1e150)
        weights, curvatures = loss.compute_weights(standardized), loss.compute_curvatures(standardized)
        terms = (
            np.square(weights * standardized),
            curvatures,
            np.square(curvatures),
            weights,
            weights < DISCOUNTED_WEIGHT,
        )
        return np.array([sum_values(values, get_counts(batch)) for values in terms], np.float64)

    n, rank = problem.observation_count, curve.solution.rank
    sums = map_reduce_slices(problem.rows, 4, sum_influences, operator.add)
    influence_square, curvature, curvature_square, mean_weight = (sums[:4] / n).tolist()
    if n <= rank or curvature <= 0:
        return math.nan, mean_weight, float(sums[4])
    correction = 1 + rank / n * (curvature_square / curvature**2 - 1)
    return scale * correction * math.sqrt(influence_square * n / (n - rank)) / curvature, mean_weight, float(sums[4])
