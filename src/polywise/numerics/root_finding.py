"""The sign changes of a polynomial, found from its values alone.

One series over the whole range would lose the small values of skewed data to rounding. So the range is split into
intervals on which the values have similar magnitudes, and each interval gets its own Chebyshev series.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.polynomial import chebyshev

from polywise.array_types import FloatArray

Curve: TypeAlias = Callable[[FloatArray], FloatArray]

_MAX_SERIES_DEGREE = 40  # enough for a short interval of any polynomial
_MAX_DYNAMIC_RANGE = 1e6  # an interval's largest magnitude, relative to that at either endpoint
_MAX_BISECTIONS, _MAX_INTERVALS = 100, 4096


def find_sign_changes(curve: Curve, degree: int, breakpoints: FloatArray) -> FloatArray:
    """Return every x at which `curve` changes sign within the range of the sorted `breakpoints`, ascending."""
    x = _find_bracketing_points(curve, min(max(degree, 1), _MAX_SERIES_DEGREE), breakpoints)
    values = curve(x)
    has_sign = np.isfinite(values) & (values != 0)
    return bisect_brackets(curve, x[has_sign], values[has_sign])


def bisect_brackets(curve: Curve, x: FloatArray, values: FloatArray) -> FloatArray:
    """Return a root between each two adjacent `x` whose `values` have opposite signs, by bisection."""
    signs = np.sign(values)
    bracket_indices = np.flatnonzero(signs[:-1] * signs[1:] < 0)
    left, right, sign = x[bracket_indices], x[bracket_indices + 1], signs[bracket_indices]
    for _ in range(_MAX_BISECTIONS):
        middle = left / 2 + right / 2
        if not ((left < middle) & (middle < right)).any():
            break
        side = curve(middle) * sign
        left, right = np.where(side >= 0, middle, left), np.where(side > 0, right, middle)
    return left / 2 + right / 2


def _find_bracketing_points(curve: Curve, degree: int, breakpoints: FloatArray) -> FloatArray:
    """Return sorted points with at most one sign change between neighbors: a grid, and the critical points."""
    grid = chebyshev.chebpts2(degree + 1)
    to_series = np.linalg.inv(chebyshev.chebvander(grid, degree)).T
    points, left, right = [breakpoints], breakpoints[:-1], breakpoints[1:]
    for _ in range(_MAX_BISECTIONS):
        if not 0 < len(left) <= _MAX_INTERVALS:
            break
        middle, half_width = left / 2 + right / 2, right / 2 - left / 2
        x = middle[:, None] + half_width[:, None] * grid
        values = curve(x.ravel()).reshape(x.shape)
        max_magnitude, end_magnitude = np.abs(values).max(axis=1), np.abs(values[:, [0, -1]]).min(axis=1)
        needs_split = (max_magnitude / _MAX_DYNAMIC_RANGE > end_magnitude) & (left < middle) & (middle < right)
        points.append(x.ravel())
        for index in np.flatnonzero(~needs_split & np.isfinite(max_magnitude) & (max_magnitude > 0)):
            points.append(
                middle[index]
                + half_width[index] * _find_critical_points(values[index] / max_magnitude[index] @ to_series)
            )
        left, middle, right = left[needs_split], middle[needs_split], right[needs_split]
        left, right = np.concatenate([left, middle]), np.concatenate([middle, right])
    return np.unique(np.clip(np.concatenate(points), breakpoints[0], breakpoints[-1]))


def _find_critical_points(series: FloatArray) -> FloatArray:
    """Return the critical points of a Chebyshev `series` in (-1, 1), or none if it cannot have a root there."""
    if abs(series[0]) > 1.01 * np.abs(series[1:]).sum():
        return np.empty(0)
    critical_points = chebyshev.chebroots(chebyshev.chebder(chebyshev.chebtrim(series, 1e-14))).real
    return critical_points[np.abs(critical_points) < 1]
