"""Gradient descent on a Gram matrix, compressed to a few rows with the same loss as all rows at every theta."""

import math
from typing import NamedTuple

import numpy as np

from polywise.array_types import FloatArray
from polywise.numerics.gram.gram import Gram
from polywise.numerics.kernels import matrix_ops
from polywise.numerics.records import NODE, SCALE, get_identity_scaling
from polywise.numerics.solvers.equality import EqualityConstraints
from polywise.numerics.solvers.least_squares import solve_least_squares
from polywise.numerics.solvers.solution import Solution


class DescentProblem(NamedTuple):
    """The loss at `point` is (|design @ point - target|² + floor²) / 2. As a sum of squares it cannot cancel."""

    design: FloatArray
    target: FloatArray
    floor: float
    to_theta: FloatArray | None = None  # [coordinate, column], unless a point is theta itself

    @property
    def initial_loss(self) -> float:
        norm = math.hypot(*self.target, self.floor)
        return norm * norm / 2


def compress_problem(gram: Gram) -> DescentProblem:
    """The columns of a Gram matrix of degree 1, in the coordinates of their orthonormal polynomials."""
    linear = solve_least_squares(gram, 1, EqualityConstraints(), get_identity_scaling(len(gram.terms.level_counts)))
    sqrt_row_count = math.sqrt(gram.totals.row_count)
    coordinates = _compute_coordinates(gram, linear) / sqrt_row_count
    return DescentProblem(coordinates[:, :-1].copy(), coordinates[:, -1].copy(), linear.residual_norm / sqrt_row_count)


def whiten_problem(gram: Gram) -> DescentProblem:
    """The same problem on orthonormal columns. An aliased column keeps the coefficient 0."""
    low, high = np.array(gram.ranges)[:, :-1]
    scaling, sqrt_row_count = get_identity_scaling(len(gram.terms.level_counts)), math.sqrt(gram.totals.row_count)
    constants = np.flatnonzero((low == high) & (low != 0))[:1]
    linear = solve_least_squares(gram, 1, EqualityConstraints(frozenset([] if len(constants) else [()])), scaling)
    polynomials = linear.convert_polynomials(linear.orthonormal, scaling).real * sqrt_row_count
    to_theta = polynomials[:, 1:].copy()
    to_theta[:, constants] = polynomials[:, :1] / low[constants]
    target = _compute_coordinates(gram, linear)[:, -1] / sqrt_row_count
    return DescentProblem(np.eye(len(target)), target, linear.residual_norm / sqrt_row_count, to_theta)


def compute_max_stable_rate(problem: DescentProblem) -> float:
    """2 over the largest eigenvalue of the Hessian of the loss."""
    spectral_norm = float(np.linalg.svd(problem.design, compute_uv=False).max(initial=0))
    return 2 / spectral_norm / spectral_norm if spectral_norm else math.inf


def run_descent(problem: DescentProblem, rate: float, steps: int, tol: float | None) -> tuple[FloatArray, FloatArray]:
    """Theta after the steps from 0, and the loss before each."""
    design, target, floor, to_theta = problem
    point, step_matrix = np.zeros(design.shape[1]), rate * design.T
    losses: list[float] = []
    for step in range(steps):
        residuals = design @ point - target
        losses.append((float(residuals @ residuals) + floor * floor) / 2)
        point -= step_matrix @ residuals
        if tol is not None and step and losses[-2] - losses[-1] <= tol * losses[-2]:
            break
    return point if to_theta is None else point @ to_theta, np.array(losses)


def _compute_coordinates(gram: Gram, linear: Solution) -> FloatArray:
    """[polynomial, column and y]: the inner product of each orthonormal polynomial and each unscaled column."""
    nodes, scales = gram.basis.buffer[NODE, :, 0], gram.basis.buffer[SCALE, :, 0]
    columns = np.column_stack([nodes, np.diag(1 / scales)])
    return matrix_ops.multiply_matrices(
        linear.orthonormal, matrix_ops.multiply_matrices(columns, gram.matrix[:, :-1]).T
    ).real
