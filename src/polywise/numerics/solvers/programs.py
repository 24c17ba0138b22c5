"""Small linear and quadratic programs for a step from a fit, in the coordinates of its orthonormal polynomials.

Solvers have absolute tolerances, so each program is scaled until its decisive values are near 1.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from polywise.array_types import Array, FloatArray
from polywise.errors import InputError

_HIGHS_OPTIONS = {"presolve": False, "primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
_INEQUALITY_WEIGHT = 2.0**10  # tightens the tolerance of HiGHS on the user's constraints
_ROUNDING = 2.0**-49
_INFEASIBLE, _UNBOUNDED, _NUMERICAL_FAILURE = 2, 3, 4  # statuses of `linprog`


class InfeasibleProgramError(InputError):
    """No step satisfies the inequalities."""


class Inequalities(NamedTuple):
    """`matrix @ step >= limits`. Each row of `matrix` has norm 1."""

    matrix: FloatArray
    limits: FloatArray

    def concatenate(self, other: "Inequalities") -> "Inequalities":
        return Inequalities(np.vstack([self.matrix, other.matrix]), np.append(self.limits, other.limits))


def solve_least_distance(inequalities: Inequalities) -> FloatArray:
    """The shortest feasible step, by the dual active-set method of Goldfarb and Idnani.

    A shape gives nearly parallel inequalities. On those, SciPy's `nnls` pivots on rounding errors and returns
    infeasible steps, and HiGHS offers no quadratic programs through SciPy.
    """
    matrix, limits = inequalities
    step, multipliers = np.zeros(matrix.shape[1]), np.empty(0)
    active: list[int] = []
    for _ in range(10 * len(limits)):
        violations, length = limits - matrix @ step, math.hypot(*step)
        violations[active] = 0
        if violations[entering := int(violations.argmax())] <= _ROUNDING * length:
            break
        normal, multipliers = matrix[entering], np.append(multipliers, 0.0)
        while True:  # drop active inequalities until the entering one can be reached
            orthogonal, triangle = np.linalg.qr(matrix[active].T, "complete")
            coordinates, count = normal @ orthogonal, len(active)
            rates = np.linalg.solve(triangle[:count], coordinates[:count])
            free_square, violation = coordinates[count:] @ coordinates[count:], limits[entering] - normal @ step
            full_length = violation / free_square if free_square > _ROUNDING**2 else math.inf
            ratios = np.divide(multipliers[:-1], rates, out=np.full(count, math.inf), where=rates > _ROUNDING)
            if (increment := min(full_length, ratios.min(initial=math.inf))) == math.inf:
                if violation <= 1e-11 * length:
                    return step
                raise InfeasibleProgramError
            if full_length < math.inf:
                step = step + increment * (orthogonal[:, count:] @ coordinates[count:])
            multipliers = np.maximum(multipliers + increment * np.append(-rates, 1), 0)
            if increment == full_length:
                break
            del active[leaving := int(ratios.argmin())]
            multipliers = np.delete(multipliers, leaving)
        active.append(entering)
    return step


def solve_quadratic_program(hessian: FloatArray, descent: FloatArray, inequalities: Inequalities) -> FloatArray:
    """The feasible step that minimizes `step @ hessian @ step / 2 - descent @ step`."""
    step: Array = np.linalg.solve(hessian, descent)
    if not len(inequalities.limits):
        return step
    whitening = np.linalg.inv(np.linalg.cholesky(hessian)).T
    matrix, limits = inequalities.matrix @ whitening, inequalities.limits - inequalities.matrix @ step
    norms = np.linalg.norm(matrix, axis=1)
    return step + whitening @ solve_least_distance(Inequalities(matrix / norms[:, None], limits / norms))


def solve_minimax_program(design: FloatArray, residuals: FloatArray, inequalities: Inequalities) -> FloatArray:
    """The feasible step that minimizes the largest absolute residual, for a `design` of [term, row]."""
    scale = max(np.abs(residuals).max(), inequalities.limits.max(initial=0)) or 1.0
    design_scale = np.abs(design).max(initial=0) or 1.0
    rows = np.vstack([design.T / design_scale, -design.T / design_scale, _INEQUALITY_WEIGHT * inequalities.matrix])
    limits = np.concatenate([residuals, -residuals, _INEQUALITY_WEIGHT * design_scale * inequalities.limits]) / scale
    matrix = np.vstack([rows.T, np.arange(len(rows)) < 2 * len(residuals)])
    multipliers = _run_highs(limits, matrix, np.eye(len(matrix))[-1])[1]  # of the dual program
    return multipliers[:-1] * (scale / design_scale)


class QuantileProgram(NamedTuple):
    """The check loss of some rows, minus `descent @ step` for the other rows, whose residuals keep their signs."""

    quantile: float
    design: FloatArray  # [term, row]
    residuals: FloatArray
    descent: FloatArray

    def solve(self, inequalities: Inequalities, radius: float, scale: float) -> tuple[FloatArray, bool]:
        """The best feasible step with no coordinate beyond `radius`, and whether a longer one would be better.

        `scale` is the expected size of a coordinate. The dual program has one equation for each term.
        """
        term_count, row_count = self.design.shape
        norms = np.linalg.norm(self.design, axis=0)
        norms[norms == 0] = 1
        sizes = norms / (typical_norm := np.median(norms) if row_count else 1.0)
        identity = np.eye(term_count)
        matrix = np.hstack([self.design / norms, identity, -identity, _INEQUALITY_WEIGHT * inequalities.matrix.T])
        max_score = 2 * radius * np.sqrt(term_count)  # no step changes the sign of a larger residual
        scores = np.clip(self.residuals / norms, -max_score, max_score)
        gains = np.concatenate([scores, np.full(2 * term_count, -radius), _INEQUALITY_WEIGHT * inequalities.limits])
        bounds = np.tile([0, np.inf], (len(gains), 1))
        bounds[:row_count] = sizes[:, None] * [self.quantile - 1, self.quantile]
        duals, multipliers = _run_highs(gains / scale, matrix, -self.descent / typical_norm, bounds)
        is_limited = duals[row_count : row_count + 2 * term_count].max() > 1e-9
        return multipliers * scale, bool(is_limited)


def _run_highs(
    gains: FloatArray, matrix: FloatArray, targets: FloatArray, bounds: FloatArray | None = None
) -> tuple[FloatArray, FloatArray]:
    """Maximize `gains @ x` subject to `matrix @ x = targets`. Return x, and the multipliers of those equations."""
    from scipy.optimize import linprog

    solve = partial(linprog, -gains, bounds=bounds, method="highs-ds", options=_HIGHS_OPTIONS)
    outcome, transform = solve(A_eq=matrix, b_eq=targets), np.eye(len(matrix))
    if outcome.status == _NUMERICAL_FAILURE:  # a shape on skewed x makes the equations nearly dependent
        transform = np.linalg.pinv(np.linalg.qr(matrix.T).R.T)
        outcome = solve(A_eq=transform @ matrix, b_eq=transform @ targets)
    if outcome.status in (_INFEASIBLE, _UNBOUNDED):  # an unbounded dual program has an infeasible primal one
        raise InfeasibleProgramError
    if outcome.status:
        raise InputError("The linear program of this fit is too ill-conditioned to solve. Lower the degree.")
    return outcome.x, -outcome.eqlin.marginals @ transform
