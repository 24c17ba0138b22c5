"""The minimum of a linear function on the intersection of an ellipsoid and the unit box."""

import numpy as np

from polywise.array_types import FloatArray

_MAX_ITERATIONS = 30


def minimize_on_ellipsoid(cost: FloatArray, matrix: FloatArray, offset: FloatArray) -> FloatArray | None:
    """Minimize `cost @ u` subject to `norm(matrix @ u + offset) <= 1` and 0 <= u <= 1, by primal-dual active sets.

    None unless it reaches a point that satisfies the optimality conditions.
    """
    from scipy.linalg import LinAlgError, cho_factor, cho_solve

    vertex = (cost < 0).astype(float)
    if np.linalg.norm(matrix @ vertex + offset) <= 1:
        return vertex
    hessian, is_free, point = matrix.T @ matrix, np.ones(len(cost), bool), np.zeros(len(cost))
    for _ in range(_MAX_ITERATIONS):
        try:
            factor = cho_factor(hessian[np.ix_(is_free, is_free)])
        except (LinAlgError, ValueError):
            return None
        # Move to the center of the slice that the fixed coordinates leave, and from there to its surface.
        point[is_free] -= cho_solve(factor, ((matrix @ point + offset) @ matrix)[is_free])
        direction, slack = cho_solve(factor, cost[is_free]), 1 - np.sum((matrix @ point + offset) ** 2)
        if not (slack > 0 and (curvature := direction @ cost[is_free]) > 0):
            return None
        step = np.sqrt(slack / curvature)
        point[is_free] -= step * direction
        gradient = step * cost + (matrix @ point + offset) @ matrix
        is_released = ~is_free & np.where(point == 0, gradient < 0, gradient > 0)
        is_outside = (point < 0) | (point > 1)
        if not (is_released | is_outside).any():
            return point
        point, is_free = point.clip(0, 1), is_free & ~is_outside | is_released
    return None
