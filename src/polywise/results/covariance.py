"""A covariance of the fit that does not assume independent errors of equal variance."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from polywise.array_types import FloatArray

CovarianceType: TypeAlias = Literal["classical", "HC0", "HC1", "HC2", "HC3", "HAC"]
CovarianceKind: TypeAlias = Literal["HC0", "HC1", "HC2", "HC3", "HAC", "cluster", "AR1"]


class Covariance(NamedTuple):
    """Of the fit's coordinates on its orthonormal polynomials. The classical one is the identity, and is not stored."""

    kind: CovarianceKind
    factor: FloatArray  # F, where FᵀF times the variance of a row of weight 1 is the covariance
    df: float  # of t and F statistics
    parameter: float = 0.0  # the lags of "HAC", the number of clusters, or the correlation of "AR1"

    @property
    def is_scalar(self) -> bool:
        """Whether it is a multiple of the classical one."""
        return np.array_equal(self.factor, np.eye(len(self.factor)) * self.factor.max(initial=1.0))

    def describe(self) -> str:
        """One sentence for the summary."""
        assumption = {
            "HAC": f"allow for unequal variances and for correlation up to lag {self.parameter:,.0f} (HAC)",
            "cluster": f"allow for correlation within each of {self.parameter:,.0f} clusters",
            "AR1": f"allow for errors that are correlated from row to row (lag-1 correlation {self.parameter:.2f})",
        }.get(self.kind, f"allow for unequal variances ({self.kind})")
        return f"Standard errors, tests and confidence bands {assumption}."


def create_ar1_covariance(correlation: float, row_count: float, rank: int, size: int) -> Covariance:
    """For a polynomial trend with `size` coordinates, given the lag-1 `correlation` that a fit of `rank` leaves.

    A trend varies slowly, so its variance grows by the errors' spectral density at frequency 0, (1 + ρ) / (1 - ρ).
    The fit absorbs the slowest part of the errors, which biases the correlation and the variance of the residuals
    toward 0; both are corrected. The degrees of freedom match the sampling variance of the factor.
    """
    max_inflation = row_count / (rank + 1)
    corrected = correlation + (rank * (1 + correlation) + 2 * correlation) / row_count
    inflation = min((1 + corrected) / (1 - corrected), max_inflation) if corrected < 1 else max_inflation
    variance_ratio = inflation * (row_count - rank) / (row_count - rank * inflation)
    df = max(round((row_count / inflation - rank) / 2), 3)
    return Covariance("AR1", np.eye(size) * np.sqrt(variance_ratio), df, float(correlation))
