"""What a fit minimizes and under which inequalities, and what it reached."""

import math
from typing import Literal, NamedTuple, TypeAlias

from polywise.numerics.losses import ROBUST_LOSSES

Loss: TypeAlias = Literal["squared", "huber", "bisquare", "minimax"]
Shape: TypeAlias = Literal["increasing", "decreasing", "convex", "concave"]


class CoefficientBound(NamedTuple):
    term: str
    lower: float | None
    upper: float | None


class Objective(NamedTuple):
    """Its fields are those arguments of `fit`."""

    loss: Loss = "squared"
    quantile: float | None = None
    shape: tuple[Shape, ...] = ()
    bounds: tuple[CoefficientBound, ...] = ()

    @property
    def is_squared(self) -> bool:
        return self.loss == "squared" and self.quantile is None

    @property
    def is_robust(self) -> bool:
        """Whether the rows are reweighted by their residuals."""
        return self.loss in ROBUST_LOSSES

    @property
    def constraint_names(self) -> list[str]:
        return ["shape"] * bool(self.shape) + ["bounds"] * bool(self.bounds)

    def format_loss(self) -> str:
        """As the argument that selects it."""
        return f'loss="{self.loss}"' if self.quantile is None else f"quantile={self.quantile}"

    def explain_invalid_inference(self) -> str:
        if self.constraint_names:
            return f"a fit restricted by {' and '.join(self.constraint_names)} has no normal sampling distribution"
        if self.quantile is not None:
            return "the error of a quantile fit depends on the unknown density of y at that quantile"
        return "a minimax fit depends on a few extreme rows alone" if self.loss == "minimax" else ""


LEAST_SQUARES = Objective()


class LossStatistics(NamedTuple):
    """On the scale of the fitted response, for a row of weight 1. NaN where the loss has no such figure."""

    is_converged: bool = True
    value: float = math.nan  # the largest absolute residual, or the mean check loss
    scale: float = math.nan  # the robust scale that standardizes residuals
    error_sd: float = math.nan  # the standard error of the coefficient of each orthonormal polynomial
    explained_norm: float = math.nan  # the norm of the coefficients that the overall Wald test is about
    discounted_count: float = 0.0  # the observations whose robustness weight is under `DISCOUNTED_WEIGHT`
    active_bounds: tuple[tuple[int, float], ...] = ()  # the index and value of each coefficient at a bound


NO_LOSS_STATISTICS = LossStatistics()
DISCOUNTED_WEIGHT = 0.45  # three scales from the curve for the Huber loss, and 2.7 for the bisquare
