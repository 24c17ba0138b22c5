"""The minimum of ½ bᵀAb - cᵀb + alpha |b|₁ by an active-set method, in float64 or double-double.

With the signs of the nonzero coefficients fixed, the problem is quadratic. A Newton step solves it, or stops where a
coefficient reaches 0 and leaves the active set. Then the term that most violates the optimality conditions enters.
Unlike coordinate descent, this ends at the optimum however strongly the terms are correlated.
"""

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, DOUBLE_DOUBLE_ROUNDOFF, FLOAT64_ROUNDOFF, Array, FloatArray, IntArray
from polywise.numerics.kernels.double_double import divide, multiply, multiply_add, sqrt, subtract
from polywise.numerics.kernels.jit import kernel, subroutine
from polywise.numerics.kernels.matrix_ops import add_scaled

_TIE_TOLERANCE = 1e-11  # relative to alpha. Of terms that are equal up to rounding, only the first enters.
_STEPS_PER_CALL = 200  # lets Ctrl-C in


def solve_lasso_path(matrix: Array, alphas: FloatArray, start: FloatArray | None = None) -> Array:
    """[alpha, term]; NaN from the first alpha that does not converge.

    `matrix` is [[A, c], [cᵀ, variance of the response]], and the diagonal of A is near 1.
    """
    size, matrix = len(matrix) - 1, np.ascontiguousarray(matrix)
    roundoff = 16 * (DOUBLE_DOUBLE_ROUNDOFF if matrix.dtype == DOUBLE_DOUBLE else FLOAT64_ROUNDOFF)
    alphas = np.ascontiguousarray(alphas, np.float64)
    path = np.full((len(alphas), size), np.nan, matrix.dtype)
    coefficients = np.zeros(size, matrix.dtype) if start is None else start.astype(matrix.dtype)
    factor, workspace = np.zeros((size, size), matrix.dtype), np.zeros((2, size), matrix.dtype)
    active, signs = np.zeros(size, np.int64), np.zeros(size)
    index = count = stalled_call_count = 0
    while index < len(alphas) and stalled_call_count < 5 + 50 * size // _STEPS_PER_CALL:
        solved_count, count = _take_steps(
            matrix, alphas[index:], roundoff, coefficients, signs, active, count, factor, workspace, path[index:]
        )
        index, stalled_call_count = index + solved_count, 0 if solved_count else stalled_call_count + 1
    return path


@kernel
def _take_steps(
    matrix: Array,
    alphas: FloatArray,
    roundoff: float,
    coefficients: Array,
    signs: FloatArray,
    active: IntArray,
    count: int,
    factor: Array,
    workspace: Array,
    path: Array,
) -> tuple[int, int]:
    """Store the optimum at each of the leading `alphas` in `path`. Return how many those are, and the new `count`.

    `factor` has the upper Cholesky factor of the terms `active[:count]`, and below the diagonal its transpose, so that
    both triangular solves read rows. `signs` is 0 for every other term.
    """
    gradient, step = workspace[0], workspace[1]
    for term in range(len(coefficients)):
        if coefficients[term].real != 0 and signs[term] == 0:  # of a warm start
            signs[term] = 1.0 if coefficients[term].real > 0 else -1.0
            _append_term(matrix, term, roundoff, active, count, factor, step)
            count += 1
    is_stationary, index = False, 0
    for _ in range(_STEPS_PER_CALL):
        alpha, magnitude = alphas[index], _compute_gradient(matrix, coefficients, active, count, gradient)
        if is_stationary:
            term = _find_violation(gradient, signs, alpha, _TIE_TOLERANCE * alpha + roundoff * magnitude)
            if term >= 0:
                signs[term] = 1.0 if gradient[term].real > 0 else -1.0
                _append_term(matrix, term, roundoff, active, count, factor, step)
                count += 1
            else:
                for column in range(len(coefficients)):
                    path[index, column] = coefficients[column]
                index += 1
                if index == len(alphas):
                    break
                alpha = alphas[index]
        for position in range(count):
            step[position] = subtract(gradient[active[position]], alpha * signs[active[position]])
        _solve_lower(factor, count, step)
        _solve_upper(factor, count, step)
        blocking = _apply_step(step, signs, active, count, coefficients)
        is_stationary = blocking < 0
        if not is_stationary:
            signs[active[blocking]] = 0.0
            _remove_term(blocking, active, count, factor)
            count -= 1
    return index, count


@subroutine
def _compute_gradient(matrix: Array, coefficients: Array, active: IntArray, count: int, gradient: Array) -> float:
    """Store c - Ab, and return the magnitude of what cancels in it."""
    size = len(gradient)
    magnitude: float = abs(matrix[size, size].real) ** 0.5
    for term in range(size):
        gradient[term] = matrix[size, term]
    for position in range(count):
        term = active[position]
        add_scaled(gradient, -coefficients[term], matrix[term], 0, size)
        magnitude += abs(coefficients[term].real)
    return magnitude


@subroutine
def _find_violation(gradient: Array, signs: FloatArray, alpha: float, tolerance: float) -> int:
    """The inactive term whose gradient most exceeds `alpha`, or -1."""
    index, largest = -1, alpha
    for term in range(len(gradient)):
        if signs[term] == 0 and abs(gradient[term].real) > largest + tolerance:
            index, largest = term, abs(gradient[term].real)
    return index


@subroutine
def _apply_step(step: Array, signs: FloatArray, active: IntArray, count: int, coefficients: Array) -> int:
    """Move along `step` until a coefficient reaches 0. Return its position in `active`, or -1 after a full step."""
    blocking, length = -1, 1.0
    for position in range(count):
        term, change = active[position], step[position].real
        if signs[term] * change < 0 and -coefficients[term].real / change <= length:
            blocking, length = position, max(-coefficients[term].real / change, 0.0)
    for position in range(count):
        coefficients[active[position]] = multiply_add(length, step[position], coefficients[active[position]])
    if blocking >= 0:
        coefficients[active[blocking]] = 0.0
    return blocking


@subroutine
def _append_term(
    matrix: Array, term: int, roundoff: float, active: IntArray, count: int, factor: Array, column: Array
) -> None:
    for position in range(count):
        column[position] = matrix[term, active[position]]
    _solve_lower(factor, count, column)
    pivot = matrix[term, term]
    for position in range(count):
        factor[position, count] = factor[count, position] = column[position]
        pivot = multiply_add(-column[position], column[position], pivot)
    # A linearly dependent term gets a tiny pivot. The next step then follows the null space until another term leaves.
    factor[count, count] = pivot
    if not pivot.real > roundoff:
        factor[count, count] = roundoff
    factor[count, count], active[count] = sqrt(factor[count, count]), term


@subroutine
def _remove_term(position: int, active: IntArray, count: int, factor: Array) -> None:
    """Delete a column of `factor`, and make it triangular again by Givens rotations."""
    for row in range(count):
        for column in range(max(position, row - 1), count - 1):
            factor[row, column] = factor[row, column + 1]
    for row in range(position, count - 1):
        active[row] = active[row + 1]
        upper, lower = factor[row, row:], factor[row + 1, row:]
        norm = sqrt(multiply_add(upper[0], upper[0], multiply(lower[0], lower[0])))
        cosine, sine = divide(upper[0], norm), divide(lower[0], norm)
        for column in range(count - 1 - row):
            first, second = upper[column], lower[column]
            upper[column] = multiply_add(cosine, first, multiply(sine, second))
            lower[column] = multiply_add(-sine, first, multiply(cosine, second))
    for row in range(position, count - 1):
        for column in range(row):
            factor[row, column] = factor[column, row]


@subroutine
def _solve_lower(factor: Array, count: int, values: Array) -> None:
    """Solve with the lower triangle of `factor`, in place."""
    for row in range(count):
        values[row] = divide(values[row], factor[row, row])
        add_scaled(values, -values[row], factor[row], row + 1, count)


@subroutine
def _solve_upper(factor: Array, count: int, values: Array) -> None:
    """Solve with the upper triangle of `factor`, in place."""
    for row in range(count - 1, -1, -1):
        values[row] = divide(values[row], factor[row, row])
        add_scaled(values, -values[row], factor[row], 0, row)
