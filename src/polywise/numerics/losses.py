"""The Huber and bisquare losses, and robust scales. A standardized residual is a residual divided by the scale."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from polywise.array_types import Array, FloatArray

NORMAL_MAD = 0.6744897501960817  # the median absolute value of a standard normal variable
BREAKDOWN_POINT = 0.5
_MAX_SCALE_ITERATIONS = 200


class RobustLoss(Protocol):
    """With psi the derivative of the loss, the weight of a standardized residual u is psi(u) / u."""

    def compute_weights(self, standardized: FloatArray) -> FloatArray: ...

    def compute_curvatures(self, standardized: FloatArray) -> FloatArray:
        """The derivative of psi."""


@dataclass(frozen=True)
class Huber:
    threshold: float

    def compute_weights(self, standardized: FloatArray) -> FloatArray:
        magnitudes = np.abs(standardized)
        return np.divide(self.threshold, np.maximum(magnitudes, self.threshold, out=magnitudes), out=magnitudes)

    def compute_curvatures(self, standardized: FloatArray) -> FloatArray:
        return (np.abs(standardized) <= self.threshold).astype(np.float64)


@dataclass(frozen=True)
class Bisquare:
    threshold: float

    def compute_losses(self, standardized: FloatArray) -> FloatArray:
        """From 0 at 0 to 1 beyond the threshold."""
        squares = self._compute_squares(standardized)
        return squares * (3 + squares * (squares - 3))

    def compute_weights(self, standardized: FloatArray) -> FloatArray:
        return np.square(1 - self._compute_squares(standardized))

    def compute_curvatures(self, standardized: FloatArray) -> FloatArray:
        squares = self._compute_squares(standardized)
        return (1 - squares) * (1 - 5 * squares)

    def _compute_squares(self, standardized: FloatArray) -> FloatArray:
        return np.square(np.minimum(np.abs(standardized), self.threshold) / self.threshold)


# Each has 95% efficiency at normal errors.
ROBUST_LOSSES: dict[str, RobustLoss] = {"huber": Huber(1.345), "bisquare": Bisquare(4.685061)}
SCALE_LOSS = Bisquare(1.54764)  # its mean at normal errors is the breakdown point
_TAU_LOSS = Bisquare(6.08)  # the tau scale then has 95% efficiency at normal errors


def compute_median(values: FloatArray, counts: FloatArray | None = None) -> float:
    """The median of `values`, each repeated by its count."""
    if counts is None:
        middle = len(values) // 2
        values = np.partition(values, middle)
        return float(values[middle] if len(values) % 2 else values[:middle].max() / 2 + values[middle] / 2)
    order = np.argsort(values)
    lower, upper = values[order[find_median_indices(counts[order])]]
    return float(lower / 2 + upper / 2)


def find_median_indices(counts: FloatArray) -> list[int]:
    """The indices of the lower and the upper median, among sorted values with these positive counts."""
    cumulative = np.cumsum(counts)
    half, tolerance = cumulative[-1] / 2, 1e-13 * cumulative[-1]
    return np.searchsorted(cumulative, [half - tolerance, half + tolerance]).tolist()  # type: ignore[no-any-return]


def sum_values(values: Array, counts: FloatArray | None) -> FloatArray:
    """The sum over the last axis, with each value repeated by its count."""
    return values.sum(axis=-1) if counts is None else values @ counts


def compute_m_scale(magnitudes: FloatArray, counts: FloatArray | None, df_residual: float, min_scale: float) -> float:
    """The scale, at least `min_scale`, at which the losses of these absolute residuals sum to half of `df_residual`."""
    from scipy.optimize import brentq

    def compute_excess(log_scale: float) -> float:
        with np.errstate(over="ignore"):
            losses = SCALE_LOSS.compute_losses(magnitudes / np.exp(log_scale))
        return float(sum_values(losses, counts)) - BREAKDOWN_POINT * df_residual

    if df_residual <= 0:  # no row can be told from an outlier
        return max(float(magnitudes.max()), min_scale)
    if compute_excess(np.log(min_scale)) <= 0:
        return min_scale
    lower = upper = np.log(max(compute_median(magnitudes, counts) / NORMAL_MAD, min_scale))
    step = 0.25
    while compute_excess(lower) < 0:
        lower, upper, step = lower - step, lower, 2 * step
    while compute_excess(upper) >= 0:
        lower, upper, step = upper, upper + step, 2 * step
    return float(np.exp(brentq(compute_excess, lower, upper, xtol=1e-12, maxiter=_MAX_SCALE_ITERATIONS)))


@np.errstate(over="ignore")
def compute_tau_norm(magnitudes: FloatArray, counts: FloatArray | None, scale: float) -> float:
    """A robust residual norm (Yohai and Zamar's tau scale): a residual far beyond `scale` adds a bounded amount."""
    loss_sum = sum_values(_TAU_LOSS.compute_losses(magnitudes / scale), counts)
    return float(scale * _TAU_LOSS.threshold * np.sqrt(loss_sum / 3))
