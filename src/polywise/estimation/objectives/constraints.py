"""`shape` and `bounds` as linear inequalities on a step from a solution.

A shape is infinitely many inequalities, one at each x. They are imposed on a grid, which is then refined around
each local minimum that still violates them (a cutting-plane method).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from polywise.array_types import FloatArray
from polywise.errors import InputError
from polywise.estimation.objectives.bounds import compute_bound_slacks, create_infeasibility_error
from polywise.estimation.objectives.rows import apply_step
from polywise.numerics.basis.derivatives import differentiate_terms
from polywise.numerics.solvers.programs import Inequalities, InfeasibleProgramError, solve_least_distance
from polywise.numerics.solvers.solution import Solution
from polywise.results.fit_result import FitResult
from polywise.results.objective import Shape

_DERIVATIVES = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}  # order, sign
_MAX_REFINEMENTS = 40
_GAP_FRACTIONS = (0, 1 / 16, 1 / 4, 1 / 2)  # of the way from a violation to the points on either side
_MAX_CELLS = 200
_ROUNDING = 2.0**-48
_ACCEPTED_VIOLATION = 1e-9  # relative; beyond it, a fit has not converged


class _ShapeCondition(NamedTuple):
    """`sign` times the derivative of this `order` is nonnegative, at these levels of categorical variables."""

    order: int
    sign: float
    levels: dict[int, int]


class Constraints:
    """The inequalities of `result.method.objective`, on steps from `result.solution`."""

    def __init__(self, result: FitResult) -> None:
        self._result, self._solution = result, result.solution
        self._directions = result.solution.orthonormal.real
        self._coefficients = result.solution.coefficients.real / result.solution.basis.response_scale
        self._variable, self._conditions = _list_shape_conditions(result)
        self._range = result.ranges.get_bounds(self._variable)
        self._points = [self._create_grid() for _ in self._conditions]

    def minimize(self, solve: Callable[[Inequalities], FloatArray]) -> FloatArray:
        """The step that `solve` gives, once its inequalities imply the shape on the whole range."""
        for _ in range(_MAX_REFINEMENTS):
            inequalities = self._bound_inequalities
            for condition, points in zip(self._conditions, self._points, strict=True):
                inequalities = inequalities.concatenate(self._create_shape_inequalities(condition, points))
            try:
                step = solve(inequalities)
            except InfeasibleProgramError:
                raise create_infeasibility_error(self._result) from None
            if not self._refine_points(step):
                break
        return step

    def project_solution(self) -> Solution:
        """The nearest feasible fit: if the solution is that of least squares, the constrained one."""
        step = self.minimize(solve_least_distance)
        solution = apply_step(self._solution, step)
        solution.residual_norm = math.hypot(solution.residual_norm, *step)
        return solution

    def has_shape(self) -> bool:
        step = np.zeros(len(self._directions))
        for condition in self._conditions:
            extrema = self._find_extrema(condition, step)
            # The coefficients of a flat fit are rounding errors, so they are no measure on their own.
            if self._compute_violations(condition, step, extrema, self._result.response_sd).max() > _ACCEPTED_VIOLATION:
                return False
        return True

    @cached_property
    def _bound_inequalities(self) -> Inequalities:
        bounds = compute_bound_slacks(self._result)
        return self._normalize_rows(bounds.gradients, -bounds.slacks, bounds.tolerances)

    def _normalize_rows(self, matrix: FloatArray, limits: FloatArray, tolerances: FloatArray) -> Inequalities:
        norms = np.hypot.reduce(matrix, axis=1, initial=0)
        if (limits > tolerances)[norms == 0].any():
            raise create_infeasibility_error(self._result)
        is_free = norms > 0
        return Inequalities(matrix[is_free] / norms[is_free, None], limits[is_free] / norms[is_free])

    def _create_shape_inequalities(self, condition: _ShapeCondition, points: FloatArray) -> Inequalities:
        derivatives = self._differentiate_terms(condition, points)
        matrix = (self._directions @ derivatives).T
        # Where the terms force a derivative to 0, as x^2 alone does at 0, only its rounding error remains.
        matrix[np.abs(matrix) <= _ROUNDING * (np.abs(self._directions) @ np.abs(derivatives)).T] = 0
        rounding = _ROUNDING * np.abs(self._coefficients) @ np.abs(derivatives)
        return self._normalize_rows(matrix, -self._coefficients @ derivatives - rounding / 4, rounding)

    def _differentiate_terms(self, condition: _ShapeCondition, x: FloatArray, extra_order: int = 0) -> FloatArray:
        order, width = condition.order + extra_order, self._range[1] - self._range[0]
        terms, basis = self._solution.terms, self._solution.basis
        return condition.sign * differentiate_terms(terms, basis, x, order, condition.levels, width or 1.0)

    def _create_grid(self) -> FloatArray:
        (low, high), degree = self._range, self._solution.terms.degree
        interior = low + (high - low) * (chebyshev.chebpts1(4 * degree) + 1) / 2
        return np.unique(np.concatenate([self._breakpoints, interior]))

    @cached_property
    def _breakpoints(self) -> FloatArray:
        """The nodes of the basis follow skewed data."""
        nodes = self._solution.basis.nodes[self._variable, : self._solution.terms.degree + 1]
        return np.unique(np.clip([*self._range, *nodes], *self._range))

    def _find_extrema(self, condition: _ShapeCondition, step: FloatArray) -> FloatArray:
        """The ends of the range and the stationary points of the derivative, from a series for each interval."""
        degree, ends = self._solution.terms.degree - condition.order - 1, self._breakpoints
        if degree < 1 or len(ends) < 2:
            return ends
        nodes, centers, radii = chebyshev.chebpts1(degree + 1), ends[:-1] / 2 + ends[1:] / 2, np.diff(ends) / 2
        derivatives = self._differentiate_terms(condition, (centers + np.outer(nodes, radii)).ravel(), 1)
        values = ((self._coefficients + step @ self._directions) @ derivatives).reshape(len(nodes), -1)
        extrema = [ends[[0, -1]]]
        for series, center, radius in zip(chebyshev.chebfit(nodes, values, degree).T, centers, radii, strict=True):
            if abs(series[0]) < 1.01 * (variation := np.abs(series[1:]).sum()):
                roots = chebyshev.chebroots(chebyshev.chebtrim(series / variation, 1e-14))
                extrema.append(center + radius * roots.real[(np.abs(roots.real) < 1.001) & (np.abs(roots.imag) < 1e-3)])
        return np.clip(np.concatenate(extrema), *self._range)

    def _compute_violations(
        self, condition: _ShapeCondition, step: FloatArray, x: FloatArray, unit: float = 0
    ) -> FloatArray:
        """The derivative of the wrong sign, relative to its summands, with `unit` added to each coefficient."""
        derivatives = self._differentiate_terms(condition, x)
        magnitudes = (np.abs(self._coefficients) + np.abs(step) @ np.abs(self._directions) + unit) @ np.abs(derivatives)
        return -(self._coefficients + step @ self._directions) @ derivatives / np.maximum(magnitudes, 1e-300)  # type: ignore[no-any-return]

    def _refine_points(self, step: FloatArray) -> bool:
        """Add points around each violation of the shape, and return whether there was one to add."""
        is_refined = False
        for index, (condition, points) in enumerate(zip(self._conditions, self._points, strict=True)):
            # What the solver left at the points that it was given, more points cannot remove.
            tolerance = max(_ROUNDING, 2 * self._compute_violations(condition, step, points).max())
            extrema = self._find_extrema(condition, step)
            x = extrema[self._compute_violations(condition, step, extrema) > tolerance]
            right = np.clip(points.searchsorted(x), 1, len(points) - 1)
            added = [x + (points[side] - x) * fraction for side in (right - 1, right) for fraction in _GAP_FRACTIONS]
            self._points[index] = np.union1d(points, added)
            is_refined |= len(self._points[index]) > len(points)
        return is_refined


def _list_shape_conditions(result: FitResult) -> tuple[int, list[_ShapeCondition]]:
    """The numeric variable, and the conditions on the derivatives with respect to it."""
    shapes, terms = result.method.objective.shape, result.solution.terms
    variables = sorted({variable for term in terms.members for variable in term.numeric}) if shapes else []
    if not variables:
        return 0, []
    if len(variables) > 1:
        names = ", ".join(result.design.variables[variable].name for variable in variables)
        raise InputError(f"shape needs a polynomial in one numeric column, got {names}. Name one in x, or use bounds.")
    interacting = sorted({variable for term in terms.members if term.numeric for variable, _ in term.cell})
    level_counts = [terms.level_counts[variable] for variable in interacting]
    if math.prod(level_counts) > _MAX_CELLS:
        raise InputError(f"shape applies to at most {_MAX_CELLS} curves, one for each level. Use fit_groups.")
    direction = _find_direction(result, variables[0], shapes)
    return variables[0], [
        _ShapeCondition(order, sign * direction, dict(zip(interacting, levels, strict=True)))
        for order, sign in map(_DERIVATIVES.__getitem__, shapes)
        for levels in product(*map(range, level_counts))
        if order <= terms.degree
    ]


def _find_direction(result: FitResult, variable: int, shapes: tuple[Shape, ...]) -> float:
    """1 if y rises with x where the fitted response rises with `variable`, and -1 if it falls."""
    design, slopes = result.design, []
    if variable >= len(design.schema.columns):
        column, *others = design.list_source_columns(variable)
        x = np.linspace(*result.ranges.get_bounds(column), 1025)
        stored = [x] * len(design.schema.columns)
        slopes.append(np.array([1.0, -1.0]) if others else design.differentiate_variable(variable, column, stored))
        values = design.encode_columns(stored)[variable]
        slopes[-1] = np.append(slopes[-1], np.diff(values))  # a pole reverses the order without changing the slope
    if (transform := design.encoding.response) and transform.inverse:
        slopes.append(transform.differentiate_inverse(np.array(result.ranges.get_bounds(-1))))
    if slopes and {"convex", "concave"}.intersection(shapes):
        raise InputError(
            'shape "convex" or "concave" does not carry over through an expression in x or y. '
            "Compute the expression as a column, and fit that."
        )
    if any((values > 0).any() and (values < 0).any() for values in slopes):
        raise InputError(
            f"shape needs an expression that is monotone in one column, got {design.variables[variable].name}. "
            "Compute it as a column, and fit that."
        )
    return math.prod(-1.0 if (values < 0).any() else 1.0 for values in slopes)
