"""`bounds` at a solution: how far each coefficient is from its limits, and how a step changes that."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polywise.array_types import FloatArray, IntArray
from polywise.estimation.objectives.rows import apply_step
from polywise.numerics.solvers.programs import InfeasibleProgramError
from polywise.results.coefficients import compute_coefficients, list_coefficient_names, select_reported_coefficients
from polywise.results.fit_result import FitResult

_POLISH_STEPS = 3


class BoundSlacks(NamedTuple):
    """An entry for each finite limit. It holds where `slacks + gradients @ step >= 0`."""

    indices: IntArray  # of the coefficients
    limits: FloatArray
    slacks: FloatArray
    gradients: FloatArray  # [limit, orthonormal polynomial]
    tolerances: FloatArray  # the rounding error that a step in float64 leaves in a slack


def compute_bound_slacks(result: FitResult) -> BoundSlacks:
    solution, entries = result.solution, []
    if not result.method.objective.bounds:
        empty = np.empty(0)
        return BoundSlacks(np.empty(0, np.int64), empty, empty, np.empty((0, len(solution.orthonormal))), empty)
    names = list_coefficient_names(result)
    for term, *pair in result.method.objective.bounds:
        for sign, limit in zip((1, -1), pair, strict=True):
            if limit is not None and term in names:
                entries.append((names.index(term), sign, limit))
            elif limit is not None and sign * limit > 0:  # a lower degree has 0 for this coefficient
                raise create_infeasibility_error(result)
    indices, signs, limits = np.array(entries).reshape(-1, 3).T
    indices = indices.astype(np.int64)
    polynomials = solution.convert_polynomials(solution.orthonormal, result.scaling)
    gradients = (select_reported_coefficients(result, polynomials)[:, indices] * signs).T
    step_size = _get_response_size(result) * math.sqrt(result.totals.weight_sum)
    tolerances = 1e-12 * (np.abs(limits) + np.hypot.reduce(gradients, axis=1, initial=0) * step_size)
    return BoundSlacks(indices, limits, signs * (compute_coefficients(result)[indices] - limits), gradients, tolerances)


def settle_bounds(result: FitResult) -> FitResult:
    """Move each coefficient that is within rounding of a limit onto it, and record those.

    Far from the origin, a rounding error in one coefficient is a large error in the others, so it is removed in
    double-double. A limit that is still violated afterwards means that the fit has not converged.
    """
    for _ in range(_POLISH_STEPS):
        _, _, slacks, gradients, tolerances = compute_bound_slacks(result)
        norms = np.hypot.reduce(gradients, axis=1, initial=0)
        is_near = (np.abs(slacks) <= tolerances) & (norms > 0)
        matrix, targets = gradients[is_near] / norms[is_near, None], -slacks[is_near] / norms[is_near]
        result = replace(result, solution=apply_step(result.solution, np.linalg.lstsq(matrix, targets, rcond=1e-6)[0]))
    indices, limits, slacks, _, _ = compute_bound_slacks(result)
    # Reporting a coefficient at its limit must leave the equation's values as they are.
    max_changes = 1e-12 * np.abs(limits) + 1e-9 * _get_response_size(result) / _compute_term_sizes(result, indices)
    is_active = np.abs(slacks) <= max_changes
    statistics = result.loss_statistics._replace(
        is_converged=result.loss_statistics.is_converged and bool((slacks >= -max_changes).all()),
        active_bounds=tuple(dict(zip(indices[is_active].tolist(), limits[is_active].tolist(), strict=True)).items()),
    )
    return replace(result, loss_statistics=statistics)


def create_infeasibility_error(result: FitResult) -> InfeasibleProgramError:
    method = result.method
    names = method.objective.constraint_names + ["through"] * (method.fixed_points is not None)
    return InfeasibleProgramError(
        f"The constraints are infeasible: no curve of degree {result.degree} with these terms satisfies "
        f"{' and '.join(names)}. Relax one of them, or raise the degree."
    )


def _get_response_size(result: FitResult) -> float:
    solution = result.solution
    return math.hypot(solution.basis.response_center, *(solution.coefficients.real / solution.basis.response_scale))


@np.errstate(over="ignore")
def _compute_term_sizes(result: FitResult, indices: IntArray) -> FloatArray:
    """The largest absolute value that the term of each coefficient takes in the fitted range."""
    extremes = np.abs(result.scaling.to_user_units(np.array(result.ranges).T[:-1])).max(axis=1)
    terms = [result.solution.terms.members[result.coding.reported[index]] for index in indices]
    return np.array([extremes[list(term.numeric)].prod() or 1.0 for term in terms])
