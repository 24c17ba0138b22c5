"""The check loss of a quantile fit, and how it compares between degrees."""

import math

import numpy as np

from polywise.array_types import FloatArray
from polywise.data.batch import Batch
from polywise.estimation.objectives.problem import LossFit, Problem
from polywise.estimation.objectives.rows import Curve, get_counts, map_reduce_slices
from polywise.numerics.losses import sum_values

_LOSS_CLIP_DISTANCE = 1e6  # in median absolute deviations of y


def convert_losses_to_norms(problem: Problem, fits: list[LossFit]) -> FloatArray:
    """Norms whose Gaussian likelihood ratios are the quantile likelihood ratios of the fits (Koenker and Machado).

    Those divide the check loss by the sparsity: the reciprocal of the residuals' density at the quantile.
    """
    quantile, losses = problem.objective.quantile, np.array([fit.criterion for fit in fits])
    assert quantile is not None
    residuals = Curve.from_solution(fits[-1].solution).compute_residuals(problem.sample)
    kept = np.argsort(np.abs(residuals))
    if problem.sample.size == problem.row_count:  # the fit passes through a row for each term
        kept = kept[min(len(fits[-1].solution.orthonormal), len(kept) - 1) :]
    variance = quantile * (1 - quantile)
    half_width = variance * 3 * len(kept) ** (-1 / 3)  # about that of Hall and Sheather
    levels = np.clip([quantile - half_width, quantile + half_width], 0, 1)
    sparsity = np.ptp(np.quantile(residuals[kept], levels)) / np.ptp(levels)
    unit = max(variance * sparsity, problem.min_scale, 1e-9 * losses.min())
    return np.exp(np.minimum((losses - losses.min()) / unit, 100))  # type: ignore[no-any-return]


def compute_clipped_loss(problem: Problem, curve: Curve) -> float:
    """The mean check loss, apart from a constant: gross outliers would round away the differences between fits."""
    center, deviation = problem.response_location
    low, high = center - _LOSS_CLIP_DISTANCE * deviation, center + _LOSS_CLIP_DISTANCE * deviation
    return compute_mean_loss(problem, curve, low, high)


def compute_mean_loss(problem: Problem, curve: Curve, low: float = -math.inf, high: float = math.inf) -> float:
    """With y clipped to the range from `low` to `high`."""
    quantile = problem.objective.quantile
    assert quantile is not None

    def sum_losses(batch: Batch) -> float:
        residuals = curve.compute_residuals(batch._replace(y=np.clip(np.asarray(batch.y), low, high)))
        return float(sum_values(residuals * (quantile - (residuals < 0)), get_counts(batch)))

    return map_reduce_slices(problem.rows, 1, sum_losses, float.__add__) / problem.observation_count
