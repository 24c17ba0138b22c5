"""R² and the information criteria."""

import math
from typing import Any

import numpy as np

from polywise.array_types import WeightKind
from polywise.results.fit_result import FitResult


def compute_explained_fraction(residual_norm: Any, total_norm: Any) -> Any:
    """R² from norms, elementwise; NaN where there is no variation to explain."""
    with np.errstate(all="ignore"):
        return np.where(total_norm > 0, 1 - np.divide(residual_norm, total_norm) ** 2, np.nan)


def compute_r_squared(result: FitResult) -> float:
    return float(compute_explained_fraction(result.solution.residual_norm, result.solution.total_norm))


def compute_adjusted_r_squared(result: FitResult) -> float:
    df = result.df_residual
    return 1 - (1 - compute_r_squared(result)) * (result.observation_count - 1) / df if df else math.nan


def compute_uncentered_r_squared(result: FitResult) -> float:
    mean = result.response_mean + result.schema.response.offset
    norm_about_zero = math.hypot(result.solution.total_norm, mean * math.sqrt(result.totals.weight_sum))
    return float(compute_explained_fraction(result.solution.residual_norm, norm_about_zero))


def compute_aic(result: FitResult) -> float:
    return _compute_deviance(result) + 2 * (result.solution.rank + 1)


def compute_bic(result: FitResult) -> float:
    return _compute_deviance(result) + math.log(result.observation_count) * (result.solution.rank + 1)


def _compute_deviance(result: FitResult) -> float:
    """-2 log-likelihood of y in its own units; NaN unless the fit maximizes that likelihood."""
    if not result.method.objective.is_squared:
        return math.nan
    n, norm = result.observation_count, result.solution.residual_norm
    if norm == 0:
        return -math.inf
    log_weight_sum = 0.0 if result.schema.weight_kind == WeightKind.COUNTS else float(result.totals.log_weight_sum)
    return n * (math.log(2 * math.pi * math.e / n) + 2 * math.log(norm)) - log_weight_sum - 2 * result.log_jacobian
