"""Tail probabilities and quantiles. Infinite degrees of freedom mean that the error variance is known."""

from typing import Any

import numpy as np


def compute_t_quantile(level: float, degrees_of_freedom: float) -> float:
    """Return the half-width of a two-sided interval at confidence `level`, in standard errors."""
    from scipy import special

    return -float(special.stdtrit(degrees_of_freedom, (1 - level) / 2))


def compute_t_pvalue(t: Any, degrees_of_freedom: float) -> Any:
    """Return the two-sided p-value of the statistic `t`."""
    from scipy import special

    return 2 * special.stdtr(degrees_of_freedom, -np.abs(t))


def compute_f_test(
    reduced_norm: Any, full_norm: Any, added_count: Any, error_norm: Any, degrees_of_freedom: Any
) -> tuple[Any, Any]:
    """Return F and p for `added_count` terms that lower the residual norm from `reduced_norm` to `full_norm`.

    Both are NaN where `added_count` or `degrees_of_freedom` is 0.
    """
    from scipy import special

    with np.errstate(all="ignore"):
        relative_reduction = np.divide(reduced_norm - full_norm, error_norm) * np.divide(
            reduced_norm + full_norm, error_norm
        )
        is_variance_known = np.isinf(degrees_of_freedom)
        f = np.where(
            (added_count > 0) & (degrees_of_freedom > 0),
            np.maximum(relative_reduction, 0) * np.where(is_variance_known, 1, degrees_of_freedom) / added_count,
            np.nan,
        )
        return f, np.where(
            is_variance_known,
            special.chdtrc(added_count, f * added_count),
            special.fdtrc(added_count, degrees_of_freedom, f),
        )
