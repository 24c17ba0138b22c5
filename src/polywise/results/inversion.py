"""Inverting a model along one column, for many values of the fitted response at once."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

import numpy as np

from polywise.array_types import Array, BoolArray, FloatArray, IntArray
from polywise.results.conditional import ConditionalModel

_TANGENCY_TOLERANCE = 1e-13  # as a fraction of the response's standard deviation
_MAX_BISECTIONS = 100
_GRID_SIZE = 2048  # inside the fitted range
_OCTAVE_STEP = 1 / 16  # of the distance from the range, outside it
_MAX_SCAN_VALUES = 1 << 18
_NON_POLYNOMIAL_WIDTHS = 8  # how many widths of the range are searched in short pieces, as a cycle needs


class Inverter:
    """Finds roots and their inversion intervals along `column`, in stored values."""

    def __init__(self, model: ConditionalModel, column: int) -> None:
        self._model, self._column = model, column
        self._breakpoints = model.list_breakpoints(column)
        self.low, self.high = self._breakpoints[[0, -1]]

    def is_flat_at(self, target: float) -> bool:
        turning_points = self._model.find_turning_points(self._column)
        return bool(self._is_tangent(self._evaluate(turning_points), np.float64(target)).all())

    def find_roots(self, targets: FloatArray, extrapolate: bool) -> tuple[IntArray, FloatArray]:
        """The index of the target and x for each root, ascending in both.

        With `extrapolate`, the curve is followed past each end until it turns. A target that it has not met by then
        gets the nearest crossing beyond each turn.
        """
        turning_points = self._model.find_turning_points(self._column)
        if not extrapolate:
            return self._find_roots_between(turning_points, targets)
        below, above = (self._model.find_turning_points(self._column, outer) for outer in self._outer_breakpoints)
        indices, roots = self._find_roots_between(np.unique([*below[-2:], *turning_points, *above[:2]]), targets)
        unmet = np.setdiff1d(np.flatnonzero(np.isfinite(targets)), indices)
        for points, order in ((below, -1), (above, 1)) if len(unmet) else ():
            far_indices, far_roots = self._find_roots_between(points, targets[unmet])
            far_indices, far_roots = far_indices[::order], far_roots[::order]
            nearest = np.unique(far_indices, return_index=True)[1]
            indices, roots = np.append(indices, unmet[far_indices[nearest]]), np.append(roots, far_roots[nearest])
        ascending = np.lexsort((roots, indices))
        return indices[ascending], roots[ascending]

    @np.errstate(over="ignore", invalid="ignore")  # far enough out, any polynomial overflows
    def find_intervals(
        self,
        targets: FloatArray,
        roots: FloatArray,
        variances: FloatArray,
        compute_margins: Callable[[FloatArray], FloatArray],
    ) -> FloatArray:
        """[lower or upper, root]: the nearest x on each side whose prediction interval excludes the target.

        The squared half-width of that interval is `compute_margins(x)` plus the root's entry in `variances`.
        """
        grid = self._grid
        fitted, margins = self._evaluate(grid), compute_margins(grid)
        ends, result = np.empty((2, len(roots))), self._model.result
        transform = result.design.encoding.response
        saturated_sides = transform.find_saturated_sides(targets, result.response_sd) if transform else np.empty(0)

        def square_deviations(values: FloatArray, rows: IntArray) -> FloatArray:
            """A fitted value past a target at the limit of y, as 0 is for sqrt(y), predicts that target."""
            deviations = values - targets[rows]
            return (np.where(deviations * saturated_sides[rows] > 0, 0, deviations) if transform else deviations) ** 2

        for side, step in enumerate((-1, 1)):
            positions = np.searchsorted(grid, roots, side="right" if step > 0 else "left") - (step < 0)
            pending, ends[side] = np.arange(len(roots)), step * np.inf
            while len(pending := pending[(positions[pending] >= 0) & (positions[pending] < len(grid))]):
                length = min(max(_MAX_SCAN_VALUES // len(pending), 4), len(grid))
                window = np.clip(positions[pending, None] + step * np.arange(length), 0, len(grid) - 1)
                thresholds = margins[window] + variances[pending, None]
                is_excluded = square_deviations(fitted[window], pending[:, None]) > thresholds
                is_found = is_excluded.any(axis=1)
                positions[pending] += step * np.where(is_found, is_excluded.argmax(axis=1), length)
                pending = pending[~is_found]
            bounded = np.flatnonzero((positions >= 0) & (positions < len(grid)))
            previous = grid[np.clip(positions[bounded] - step, 0, len(grid) - 1)]
            inside = np.where((previous - roots[bounded]) * step > 0, previous, roots[bounded])

            def is_included(x: FloatArray, rows: IntArray = bounded) -> BoolArray:
                return square_deviations(self._evaluate(x), rows) <= compute_margins(x) + variances[rows]

            ends[side, bounded] = bisect_intervals(is_included, inside, grid[positions[bounded]])
        return ends

    @cached_property
    def _outer_breakpoints(self) -> tuple[FloatArray, FloatArray]:
        """Ascending, below and above the range, as far as the model is finite."""
        width, degree = (self.high - self.low) or 1.0, max(self._model.get_degree(self._column), 1)
        distances = width * np.append(0, 2.0 ** np.arange(-4, min(50, 500 / degree)))
        below = self.low - distances
        if not self._model.is_polynomial(self._column):
            distances = np.union1d(distances, width * np.linspace(0, _NON_POLYNOMIAL_WIDTHS, 1024))
            toward_zero = self.low * 2.0 ** -np.arange(60) if self.low > 0 else []  # where a logarithm ends
            below = np.union1d(self.low - distances, toward_zero)[::-1]
        with np.errstate(all="ignore"):
            below, above = (
                x[np.cumprod(np.abs(self._evaluate(x)) < 1e150) > 0] for x in (below, self.high + distances)
            )
        return below[::-1], above

    @cached_property
    def _grid(self) -> FloatArray:
        """Points so close that a prediction band cannot leave a target and return between them unnoticed."""
        positions = np.linspace(0, len(self._breakpoints) - 1, _GRID_SIZE)
        inner = np.interp(positions, np.arange(len(self._breakpoints)), self._breakpoints)
        outer = [
            np.interp(np.arange(0, len(x) - 1, _OCTAVE_STEP), np.arange(len(x)), x) for x in self._outer_breakpoints
        ]
        return np.unique(np.concatenate([inner, self._model.find_turning_points(self._column), *outer]))

    def _evaluate(self, x: FloatArray) -> FloatArray:
        return self._model.evaluate([self._column], x[None]).fitted

    def _is_tangent(self, fitted: FloatArray | float, targets: FloatArray | np.float64) -> BoolArray:
        tolerance = _TANGENCY_TOLERANCE * self._model.result.response_sd + 2 * np.spacing(np.abs(targets))
        return np.abs(fitted - targets) <= tolerance  # type: ignore[no-any-return]

    def _find_roots_between(self, turning_points: FloatArray, targets: FloatArray) -> tuple[IntArray, FloatArray]:
        """Between two turning points the curve crosses a target at most once. At one, it may only touch it."""
        values = self._evaluate(turning_points)
        indices: list[Array] = []
        inside, outside, directions = [], [], []
        was_tangent = np.zeros(len(targets), bool)
        for (x, next_x), (value, next_value) in zip(
            pairwise([*turning_points, np.nan]), pairwise([*values, np.nan]), strict=True
        ):
            is_tangent = self._is_tangent(value, targets)
            is_crossing = (
                ((value < targets) == (targets < next_value)) & ~is_tangent & ~self._is_tangent(next_value, targets)
            )
            # Where rounding makes a flat stretch turn more than once, that is still one root.
            for is_root, end in (
                (is_tangent & ~was_tangent, x),
                (is_crossing & np.isfinite(targets + next_value), next_x),
            ):
                indices.append(np.flatnonzero(is_root))
                count = len(indices[-1])
                inside.append(np.full(count, x))
                outside.append(np.full(count, end))
                directions.append(np.full(count, 1.0 if next_value > value else -1.0))
            was_tangent = is_tangent
        order = np.argsort(np.concatenate(indices), kind="stable")
        rows, left, right, signs = (np.concatenate(parts)[order] for parts in (indices, inside, outside, directions))
        return rows, bisect_intervals(lambda x: (self._evaluate(x) - targets[rows]) * signs <= 0, left, right)


def bisect_intervals(
    is_inside: Callable[[FloatArray], BoolArray], inside: FloatArray, outside: FloatArray
) -> FloatArray:
    """For each pair of points, the last one from `inside` toward `outside` at which `is_inside` holds."""
    for _ in range(_MAX_BISECTIONS):
        middle = inside / 2 + outside / 2
        if ((middle == inside) | (middle == outside)).all():
            break
        is_kept = is_inside(middle)
        inside, outside = np.where(is_kept, middle, inside), np.where(is_kept, outside, middle)
    return inside
