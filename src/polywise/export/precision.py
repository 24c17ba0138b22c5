"""The representation, and the number of digits, with which a printed equation is still the fitted curve."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from polywise.array_types import FloatArray
from polywise.export.representation import (
    PolynomialRepresentation,
    create_monomial_form,
    create_newton_form,
    create_shifted_form,
    get_printed_scaling,
)
from polywise.results.fit_result import FitResult

CODE_TOLERANCE = 1e-9  # as a fraction of the response's standard deviation

_RELATIVE_ERROR = 4 * 2.0**-52  # what float64 may lose of each term, in whatever order a language computes it
_MAX_GRID_VALUES = 2_000_000  # terms times points
_RANDOM_POINT_COUNT = 400
# A polynomial peaks at most 0.5% above its largest value on this many Chebyshev points for each degree.
_POINTS_PER_DEGREE, _GRID_MARGIN = 16, 0.98
_TRANSFORM_MARGIN = 0.05  # an inverse such as exp magnifies the error at the largest values of y


@np.errstate(all="ignore")  # a representation that overflows fails its test
def select_stable_representation(result: FitResult, tolerance: float | None) -> PolynomialRepresentation:
    """The simplest one that float64 can evaluate, with the fewest digits that keep it within `tolerance`."""
    estimator = _RoundingErrorEstimator(result)
    candidates = (create_form(result) for create_form in (create_monomial_form, create_shifted_form))
    form = next(filter(estimator.is_stable, candidates), estimator.newton_form)
    if tolerance is None:
        return form
    margin = _TRANSFORM_MARGIN if result.design.encoding.response else 1
    return estimator.minimize_digits(form, tolerance * margin * result.response_sd)


class _RoundingErrorEstimator:
    """Compares representations at points all over the fitted range.

    A categorical variable that multiplies nothing only shifts the curve, so it takes no part in the points.
    """

    def __init__(self, result: FitResult) -> None:
        self._result, self.newton_form = result, create_newton_form(result)
        terms = result.solution.terms
        in_products = {variable for monomial in terms.monomials if len(monomial) > 1 for variable in monomial}
        additive = [v for v, count in enumerate(terms.level_counts) if count and v not in in_products]
        self._level_slices = [terms.slices[v,] for v in additive if (v,) in terms.slices]
        points, self._is_grid = _list_test_points(result, additive)
        self._x = get_printed_scaling(result).to_user_units(points)

    def is_stable(self, form: PolynomialRepresentation) -> bool:
        """Whether its terms cancel little enough or, where the curve itself is huge, hardly more than they must."""
        values, newton_values = form.evaluate_terms(self._x), self.newton_form.evaluate_terms(self._x)
        error, newton_error = (_RELATIVE_ERROR * np.abs(terms[1:]).sum(axis=0) for terms in (values, newton_values))
        tolerance = np.maximum(CODE_TOLERANCE * self._result.response_sd, 4 * newton_error)
        # The difference shows a coefficient or a power that has left the range of float64.
        shift = sum(form.coefficients[s.start] - self.newton_form.coefficients[s.start] for s in self._level_slices)
        difference = np.abs((values - newton_values).sum(axis=0) + shift)
        mean = abs(self._result.response_mean + self._result.schema.response.offset)
        return bool((error <= tolerance).all() and (difference <= tolerance + _RELATIVE_ERROR * mean).all())

    def minimize_digits(self, form: PolynomialRepresentation, tolerance: float) -> PolynomialRepresentation:
        exact_values = form.evaluate_terms(self._x)
        is_negligible = np.abs(exact_values).max(axis=1) < 1e-6 * tolerance
        is_negligible[[index for index, term in enumerate(form.terms.members) if term.cell]] = False
        coefficients = np.where(is_negligible, 0, form.coefficients)

        def is_accurate(rounded: PolynomialRepresentation) -> bool:
            return self._bound_difference(rounded, form, exact_values) <= _GRID_MARGIN * tolerance

        rounded = _find_min_digits(lambda n: form._replace(coefficients=_round_digits(coefficients, n)), is_accurate)
        if form.is_newton:
            return _find_min_digits(lambda n: rounded._replace(nodes=_round_digits(form.nodes, n)), is_accurate)
        return rounded

    def _bound_difference(
        self, rounded: PolynomialRepresentation, form: PolynomialRepresentation, exact_values: FloatArray
    ) -> float:
        """The largest difference anywhere in the range: measured on a grid, and else bounded term by term."""
        differences = rounded.evaluate_terms(self._x) - exact_values
        if self._is_grid:
            differences = differences.sum(axis=0, keepdims=True)
        low, high = differences.min(axis=1).sum(), differences.max(axis=1).sum()
        for indices in self._level_slices:
            shifts = rounded.coefficients[indices] - form.coefficients[indices]
            low, high = low + shifts.min(), high + shifts.max()
        return float(max(-low, high))


def _find_min_digits(
    round_form: Callable[[int], PolynomialRepresentation], is_accurate: Callable[[PolynomialRepresentation], bool]
) -> PolynomialRepresentation:
    return next(filter(is_accurate, map(round_form, range(1, 17))), None) or round_form(17)


def _round_digits(numbers: FloatArray, digit_count: int) -> FloatArray:
    return np.reshape([float(f"{number:.{digit_count}g}") for number in numbers.flat], numbers.shape)


def _list_test_points(result: FitResult, additive: list[int]) -> tuple[FloatArray, bool]:
    """Stored values [variable, point], and whether they are a full grid."""
    terms = result.solution.terms
    axes = [
        np.array([np.nan]) if v in additive else _list_axis_values(result, v) for v in range(len(terms.level_counts))
    ]
    count = math.prod(map(len, axes))
    if count * terms.size <= _MAX_GRID_VALUES or sum(len(axis) > 1 for axis in axes) == 1:
        strides = np.cumprod([1, *map(len, axes[:-1])])
        return np.array([axis[np.arange(count) // n % len(axis)] for axis, n in zip(axes, strides, strict=True)]), True
    rng, half = np.random.default_rng(0), _RANDOM_POINT_COUNT // 2
    points = [
        [*sorted(axis[[0, -1]], key=abs), *rng.choice(axis[[0, -1]], half), *rng.choice(axis, half)] for axis in axes
    ]
    center = np.where(terms.level_counts, [axis[0] for axis in axes], result.solution.basis.nodes[:, 0])
    return np.column_stack([center, points]), False


def _list_axis_values(result: FitResult, variable: int) -> FloatArray:
    """Ascending values that follow the data: the nodes lie in every cluster and tail."""
    terms, (low, high) = result.solution.terms, result.ranges.get_bounds(variable)
    if level_count := terms.level_counts[variable]:
        return np.arange(level_count, dtype=np.float64)
    if (power := terms.max_powers[variable]) <= 1:
        return np.array([low, high][: power + 1])
    chebyshev = low + (high - low) * np.sin(np.linspace(0, np.pi / 2, _POINTS_PER_DEGREE * power + 1)) ** 2
    return np.union1d(chebyshev, result.solution.basis.nodes[variable, : power + 1])
