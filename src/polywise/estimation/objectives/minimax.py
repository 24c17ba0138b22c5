"""The fit of least maximum error: a linear program on a working set, which gains the rows that exceed its optimum."""

import math
import operator
from functools import partial

import numpy as np

from polywise.array_types import FloatArray
from polywise.data.batch import Batch, concatenate_batches
from polywise.estimation.objectives.problem import LossFit, Problem
from polywise.estimation.objectives.rows import Curve, apply_step, map_reduce_slices
from polywise.numerics.solvers.programs import solve_minimax_program
from polywise.numerics.solvers.solution import Solution
from polywise.results.objective import LossStatistics

MAX_ITERATIONS = 100
_TOLERANCE = 2e-10  # relative; that of HiGHS is 1e-10
_MIN_ADDED_ROWS = 50


def fit_minimax(problem: Problem, least_squares: Solution) -> LossFit:
    curve, level, working_set = Curve.from_solution(least_squares), -1.0, []
    rounding = 2.0**-51 * max(map(abs, problem.statistics.gram.ranges.get_bounds(-1)))
    rounding *= math.sqrt(problem.statistics.gram.totals.weight_sum / problem.observation_count)
    is_converged = False
    for _ in range(MAX_ITERATIONS):
        added = _find_exceeding_rows(problem, curve, level * (1 + _TOLERANCE) + rounding * (level >= 0))
        if is_converged := not added.size:
            break
        working_set.append(added)
        batch = concatenate_batches(working_set)
        solve = partial(solve_minimax_program, curve.compute_design(batch), curve.compute_residuals(batch))
        curve = Curve.from_solution(
            apply_step(curve.solution, problem.create_constraints(curve.solution).minimize(solve))
        )
        level = float(np.abs(curve.compute_residuals(batch)).max())

    def compute_max_error(batch: Batch) -> float:
        return float(np.abs(curve.compute_residuals(batch)).max(initial=0))

    max_error = map_reduce_slices(problem.rows, 1, compute_max_error, max)
    return LossFit(curve.solution, LossStatistics(is_converged, max_error), max_error)


def _find_exceeding_rows(problem: Problem, curve: Curve, level: float) -> Batch:
    """Some of the rows whose absolute residual exceeds `level`, the worst among them."""
    count = _MIN_ADDED_ROWS + 4 * len(curve.solution.orthonormal)

    def select_rows(batch: Batch) -> Batch:
        return batch.take_rows(_select_local_maxima(np.abs(curve.compute_residuals(batch)), level, count))

    def merge_rows(first: list[Batch], second: list[Batch]) -> list[Batch]:
        batches = operator.add(first, second)
        return batches if len(batches) < 64 else [select_rows(concatenate_batches(batches))]

    batches = map_reduce_slices(problem.rows, 1, lambda batch: [select_rows(batch)], merge_rows)
    return select_rows(concatenate_batches(batches))


def _select_local_maxima(magnitudes: FloatArray, level: float, count: int) -> FloatArray:
    """The index of the worst row in each of `count` runs. In a sorted table, the worst rows overall are neighbors."""
    indices = np.flatnonzero(magnitudes > level)
    if len(indices) <= count:
        return indices  # type: ignore[return-value]
    return np.array([run[magnitudes[run].argmax()] for run in np.array_split(indices, count)])
