"""A response that is an expression, such as log(y), and the way back to the units of y."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polywise.array_types import Array, BoolArray, FloatArray
from polywise.design.evaluation import evaluate_derivative, evaluate_expression, invert_expression
from polywise.design.expression import ColumnReference, Expression, format_expression, list_columns
from polywise.errors import InputError

LINEAR_PREDICTOR = "linear predictor"  # the name of the fit's value in `ResponseTransform.inverse`

_BISECTION_COUNT = 200


@dataclass(frozen=True)
class ResponseTransform:
    """Without an inverse, as for `a/b`, the expression itself is what the model predicts."""

    forward: Expression

    @cached_property
    def inverse(self) -> Expression | None:
        return invert_expression(self.forward, ColumnReference(LINEAR_PREDICTOR), 1.0)

    def apply_forward(self, inputs: Mapping[str, Array], first_row: int | None = None) -> FloatArray:
        transformed = evaluate_expression(self.forward, inputs, first_row)
        if self.inverse and first_row is not None and len(y := inputs[list_columns(self.forward)[0]]):
            self._check_one_to_one(np.array([np.fmin.reduce(y), np.fmax.reduce(y)], np.float64))
        return transformed

    def apply_inverse(self, transformed: FloatArray) -> FloatArray:
        return evaluate_expression(self.inverse, {LINEAR_PREDICTOR: transformed}) if self.inverse else transformed

    def differentiate_inverse(self, transformed: FloatArray) -> FloatArray:
        if self.inverse is None:
            return np.ones_like(transformed)
        return evaluate_derivative(self.inverse, LINEAR_PREDICTOR, {LINEAR_PREDICTOR: transformed})

    def find_saturated_sides(self, transformed: FloatArray, step: float) -> FloatArray:
        """-1 or 1 where the inverse is constant from a value to `step` below or above it, and otherwise 0."""
        below, value, above = (self.apply_inverse(transformed + sign * step) for sign in (-1, 0, 1))
        return (above == value) * 1.0 - (below == value)  # type: ignore[no-any-return]

    @np.errstate(all="ignore")
    def invert_interval(self, center: FloatArray, margin: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The image of center ± margin. An end beyond the transform's range stops at the limit of y there."""
        first, second = (self._invert_end(center, center + sign * margin) for sign in (-1, 1))
        return np.minimum(first, second), np.maximum(first, second)

    def _invert_end(self, center: FloatArray, end: FloatArray) -> FloatArray:
        inverted = np.array(self.apply_inverse(end))
        rows = np.flatnonzero(~self._is_on_branch(center, end) & np.isfinite(center) & ~np.isnan(end))
        if self.inverse is None or not len(rows):
            return inverted
        center = inside = center[rows]
        outside = np.clip(end[rows], -1e30 * (1 + abs(center)), 1e30 * (1 + abs(center)))
        for _ in range(_BISECTION_COUNT):
            middle = inside / 2 + outside / 2
            is_inside = self._is_on_branch(center, middle)
            inside, outside = np.where(is_inside, middle, inside), np.where(is_inside, outside, middle)
        limit, magnitude = self.apply_inverse(inside), np.abs(self.apply_inverse(center))
        limit = np.where(np.abs(limit) < 1e-12 * magnitude, 0, limit)
        inverted[rows] = np.where(np.abs(limit) > 1e12 * (1 + magnitude), np.copysign(np.inf, limit), limit)
        return inverted

    def _is_on_branch(self, center: FloatArray, end: FloatArray) -> BoolArray:
        """Whether the inverse is finite and monotone from `center` to `end`."""
        # A slope is 0 where the inverse stays at the limit of y, as that of sqrt(y) does below 0.
        center_sign, end_sign = (np.sign(self.differentiate_inverse(values)) for values in (center, end))
        change = (self.apply_inverse(end) - self.apply_inverse(center)) * np.sign(end - center)
        return (center_sign * end_sign >= 0) & np.isfinite(change) & (change * (center_sign + end_sign) >= 0)  # type: ignore[no-any-return]

    def _check_one_to_one(self, extremes: FloatArray) -> None:
        (name,) = list_columns(self.forward)
        restored = self.apply_inverse(evaluate_expression(self.forward, {name: extremes}))
        if (np.abs(restored - extremes) > 1e-3 * np.abs(extremes).max()).any():
            raise InputError(
                f"The response {format_expression(self.forward)} is not one-to-one for {name!r} from {extremes[0]:g} "
                f"to {extremes[1]:g}, so predictions could not be converted back. Compute it as a column of its own."
            )
