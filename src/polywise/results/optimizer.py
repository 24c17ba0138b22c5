"""The search for a model's lowest point among those in the fitted range with leverage at most 1.

Along a curve the candidates can all be listed. On a surface the region is seldom convex, and is thin
where columns are correlated. So a population spreads over it by differential evolution, and its best
members in different regions then descend by SLSQP, along whitened axes.
"""

from __future__ import annotations

import math
from functools import cached_property, lru_cache

import numpy as np

from polywise.array_types import Array, FloatArray, IntArray
from polywise.numerics.root_finding import find_sign_changes
from polywise.numerics.solvers.ellipsoid import minimize_on_ellipsoid
from polywise.results.conditional import ConditionalModel
from polywise.results.extrapolation import is_curved

_LEVERAGE_TOLERANCE = 1e-9  # of leverage: a row that the fit must pass through has exactly 1, up to rounding
_POPULATION_SIZE, _GENERATION_COUNT, _START_COUNT = 600, 60, 24
# Past these the search is scaled down: a leverage costs the square of the terms, and a descent the cube of the columns.
_FULL_EFFORT_TERMS, _FULL_EFFORT_COLUMNS = 500, 10


class BoundedOptimizer:
    """Minimizes `sign` times the model over some columns. Points are stored values: [column] or [column, point]."""

    def __init__(self, model: ConditionalModel, columns: list[int], sign: int) -> None:
        self.model, self.columns, result = model, columns, model.result
        self.low, self.high = np.array(result.ranges)[:, columns]
        self.span, self.unit = self.high - self.low, sign * (result.response_sd or 1.0)

    def find_minimum(self) -> FloatArray | None:
        """None if no point has leverage at most 1."""
        is_wide_plane = len(self.columns) > _FULL_EFFORT_COLUMNS and not is_curved(self.model.result)
        if is_wide_plane and (best := self._minimize_plane()) is not None:
            return best
        if len(self.columns) > 1:
            points = np.column_stack(
                [end for start in self._list_starts().T for end in (start, self._minimize_locally(start))]
            )
        else:
            points = self._list_curve_candidates() if self.columns else np.empty((0, 1))
        best = points[:, self._rank_points(points)[0]]
        if self._compute_objective_and_leverage(best[:, None])[1] > 1 + _LEVERAGE_TOLERANCE:
            return None
        return self._refine_stationary_point(best) if len(self.columns) > 1 else best

    def is_on_boundary(self, point: FloatArray) -> bool:
        return bool(
            self._is_at_bound(point).any() or self._compute_objective_and_leverage(point[:, None])[1] > 1 - 1e-6
        )

    def _compute_objective_and_leverage(self, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        fitted, leverage, _ = self.model.evaluate(self.columns, points, with_leverage=True)
        return (fitted - self.model.result.response_mean) / self.unit, leverage * self.model.result.mean_weight

    def _compute_objective_and_violation(self, points: FloatArray) -> FloatArray:
        """[objective or constraint violation, point]: the violation ranks first."""
        objective, leverage = self._compute_objective_and_leverage(points)
        return np.array([objective, np.maximum(leverage, 1 + _LEVERAGE_TOLERANCE)])

    def _rank_points(self, points: FloatArray) -> IntArray:
        return np.lexsort(self._compute_objective_and_violation(points))

    def _is_at_bound(self, point: FloatArray) -> Array:
        return (point == self.low) | (point == self.high)  # type: ignore[no-any-return]

    def _list_curve_candidates(self) -> FloatArray:
        (column,), model = self.columns, self.model
        breakpoints = model.list_breakpoints(column)
        edges = find_sign_changes(
            lambda x: self._compute_objective_and_leverage(x[None])[1] - 1, 2 * model.get_degree(column), breakpoints
        )
        # An edge itself may round to just outside the region.
        neighbors = np.clip(np.nextafter(edges, [[-np.inf], [np.inf]]), self.low, self.high)
        return np.concatenate([model.find_turning_points(column), breakpoints, edges, *neighbors])[None]

    @cached_property
    def _linear_terms(self) -> FloatArray:
        """[term up to degree 1, point]: with each column in turn at its minimum, then at its maximum; then at none."""
        result, point, count = self.model.result, self.model.point, len(self.columns)
        terms, basis = result.solution.terms, result.solution.basis
        points = np.repeat(point[self.columns, None], 2 * count + 1, axis=1)
        points[range(count), range(count)], points[range(count), range(count, 2 * count)] = self.low, self.high
        variables = np.array(result.design.encode_columns(self.model.create_batch(self.columns, points).x))
        factors = np.nan_to_num((variables - basis.nodes[:, :1]) * basis.scales[:, :1])
        return np.array(
            [
                factors[list(numeric)].prod(axis=0) * all(point[variable] == level for variable, level in cell)
                for numeric, cell in terms.members[: terms.block_ends[1]]
            ]
        )

    def _get_linear_polynomials(self) -> FloatArray:
        solution = self.model.result.solution
        end = solution.terms.block_ends[1]
        return solution.orthonormal.real[solution.support_lengths <= end, :end]

    def _minimize_plane(self) -> FloatArray | None:
        """On a plane the leverage is quadratic, so the optimum needs no search. None if that method fails."""
        result, count = self.model.result, len(self.columns)
        at_low, at_high, at_point = np.split(self._linear_terms, [count, 2 * count], axis=1)
        slopes, origin = at_high - at_low, at_point[:, 0] + (at_low - at_point).sum(axis=1)
        polynomials = self._get_linear_polynomials() * math.sqrt(result.mean_weight * (1 + _LEVERAGE_TOLERANCE))
        cost = result.solution.coefficients.real @ slopes * np.sign(self.unit)
        fractions = minimize_on_ellipsoid(cost, polynomials @ slopes, polynomials @ origin)
        if fractions is None:
            return None
        best = np.where(fractions == 1, self.high, self.low + fractions * self.span)
        return best if self._compute_objective_and_leverage(best[:, None])[1] <= 1 + _LEVERAGE_TOLERANCE else None

    @cached_property
    def _principal_axes(self) -> tuple[FloatArray, FloatArray]:
        """The center of the data and their principal axes [column, axis], each a standard deviation long.

        The fit's orthonormal polynomials of degree 1 are the variables, whitened. The range itself stands
        in for any that a constrained fit lacks.
        """
        point, count = self.model.point, len(self.columns)
        linear = self._get_linear_polynomials() * np.sqrt(self.model.result.totals.weight_sum)
        at_low, at_high, at_point = np.split(linear @ self._linear_terms, [count, 2 * count], axis=1)
        left, singular_values, right = np.linalg.svd(np.vstack([at_high - at_low, np.eye(count)]), full_matrices=False)
        axes = self.span[:, None] * right.T / singular_values
        return point[self.columns] - axes @ (at_point[:, 0] @ left[: len(linear)]), axes

    def _list_starts(self) -> FloatArray:
        """Good points that are far apart, from early and from late generations."""
        terms = self.model.result.solution.terms
        effort = min(1.0, _FULL_EFFORT_TERMS / terms.size, _FULL_EFFORT_COLUMNS / len(self.columns))
        rng, count = np.random.default_rng(0), math.ceil(_POPULATION_SIZE * effort)
        points = np.array([self._sample_column(column, count, rng) for column in self.columns])
        center, axes = self._principal_axes
        typical = center[:, None] + axes @ rng.normal(size=points.shape) * rng.uniform(0, 1.5, count)
        points[:, ::2] = np.clip(typical, self.low[:, None], self.high[:, None])[:, ::2]
        scores, starts = self._compute_objective_and_violation(points), []
        for generation in range(_GENERATION_COUNT + 1):
            if generation % (_GENERATION_COUNT // 3) == 0:
                starts += self._select_distinct_points(
                    points[:, np.lexsort(scores)], math.ceil(_START_COUNT * effort / 4)
                )
            first, second, third = (points[:, rng.permutation(count)] for _ in range(3))
            origin = np.where(scores[1] > 1 + _LEVERAGE_TOLERANCE, third, points)  # a point outside the region jumps
            trials = origin + (first - second) * rng.random(count) ** 2
            trials = np.clip(trials, self.low[:, None], self.high[:, None])
            new = self._compute_objective_and_violation(trials)
            is_better = (new[1] < scores[1]) | ((new[1] == scores[1]) & (new[0] < scores[0]))
            points, scores = np.where(is_better, trials, points), np.where(is_better, new, scores)
        return np.column_stack(starts if is_curved(self.model.result) else starts[-1:])  # a plane has no local optima

    def _sample_column(self, column: int, count: int, rng: np.random.Generator) -> FloatArray:
        """Equally many values between each pair of breakpoints, which follows skewed data, and some at each end."""
        breakpoints = self.model.list_breakpoints(column)
        return np.interp(rng.uniform(-0.1, 1.1, count), np.linspace(0, 1, len(breakpoints)), breakpoints)

    def _select_distinct_points(self, ranked: FloatArray, count: int) -> list[FloatArray]:
        """The best point, then the best that is not near it, and so on."""
        selected: list[FloatArray] = []
        tolerance = 0.5 * ranked.std(axis=1, keepdims=True)
        while ranked.size and len(selected) < count:
            selected.append(ranked[:, 0])
            ranked = ranked[:, (np.abs(ranked - ranked[:, :1]) > tolerance).any(axis=0)]
        return selected

    def _minimize_locally(self, start: FloatArray) -> FloatArray:
        """The local optimum below a point."""
        from scipy.optimize import LinearConstraint, minimize

        axes = self._principal_axes[1]
        relative_axes = axes / self.span[:, None]

        def differentiate_slack(move: FloatArray) -> FloatArray:
            above, below, steps = self._list_neighbors(start + axes @ move)
            slacks = _compute_constraint_slack(
                self._compute_objective_and_leverage(np.hstack([above, below]))[1]
            ).reshape(2, -1)
            return (slacks[0] - slacks[1]) / steps @ axes  # type: ignore[no-any-return]

        @lru_cache(maxsize=1)
        def evaluate_move(*move: float) -> tuple[float, float]:
            objective, leverage = self._compute_objective_and_leverage((start + axes @ move)[:, None])
            return objective.item(), _compute_constraint_slack(leverage).item()

        outcome = minimize(
            lambda move: evaluate_move(*move)[0],
            np.zeros(len(start)),
            jac=lambda move: self._compute_gradient((start + axes @ move)[:, None])[:, 0] @ relative_axes,
            method="SLSQP",
            constraints=[
                LinearConstraint(relative_axes, (self.low - start) / self.span, (self.high - start) / self.span),
                {"type": "ineq", "fun": lambda move: evaluate_move(*move)[1], "jac": differentiate_slack},
            ],
            options={"ftol": 1e-11, "maxiter": 100},
        )
        end, tolerance = start + axes @ np.nan_to_num(outcome.x), 1e-11 * self.span
        end = np.where(end < self.low + tolerance, self.low, np.where(end > self.high - tolerance, self.high, end))
        return self._restore_feasibility(start, end)

    def _restore_feasibility(self, start: FloatArray, end: FloatArray) -> FloatArray:
        """A descent may stop just outside the region. Then the best point on the segment back replaces it."""
        if self._compute_objective_and_leverage(end[:, None])[1] <= 1:
            return end
        segment = end[:, None] + (start - end)[:, None] * 0.5 ** np.arange(40)
        return np.clip(segment[:, self._rank_points(segment)[0]], self.low, self.high)

    def _refine_stationary_point(self, point: FloatArray) -> FloatArray:
        """Newton's method on the slopes, since near an optimum the values determine only half of the digits."""
        inner, moved = ~self._is_at_bound(point), point.copy()
        for _ in range(4 if inner.any() else 0):
            above, below, steps = self._list_neighbors(moved)
            hessian = (self._compute_gradient(above) - self._compute_gradient(below)) / steps * self.span
            slopes = self._compute_gradient(moved[:, None])[inner, 0]
            moved[inner] -= np.linalg.lstsq(hessian[np.ix_(inner, inner)], slopes, rcond=None)[0] * self.span[inner]
            moved = np.clip(moved, self.low, self.high)
        (old, new), (_, leverage) = self._compute_objective_and_leverage(np.column_stack([point, moved]))
        rounding = 1e-12 * (1 + abs(old)) + 4 * np.spacing(abs(self.model.result.response_mean)) / abs(self.unit)
        return moved if leverage <= 1 and new <= old + rounding else point

    def _compute_gradient(self, points: FloatArray) -> FloatArray:
        return self.model.compute_gradient(self.columns, points) * self.span[:, None] / self.unit  # type: ignore[no-any-return]

    def _list_neighbors(self, point: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """For central differences: a step up each column, a step down, and their distance after rounding."""
        step = np.diag(np.maximum(1e-7 * self.span, np.spacing(np.abs(point))))
        above, below = point[:, None] + step, point[:, None] - step
        return above, below, np.diag(above - below)


def _compute_constraint_slack(leverage: FloatArray) -> FloatArray:
    """Above 0 inside the region. The logarithm linearizes a leverage that grows as a high power."""
    return -np.log(leverage + 1e-300) - _LEVERAGE_TOLERANCE
