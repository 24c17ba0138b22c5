"""Quantile regression, to the exact optimum.

A row's score is its residual over the norm of its row of the design: a step must be that long to change its sign.
Newton's method on a check loss that is smoothed for scores within a bandwidth brings the fit close, while the
bandwidth shrinks. A linear program on the few rows within it then finishes. The other rows enter that program by
their signs alone, so its optimum is the true one once none of them changes sign.
"""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from polywise.array_types import FloatArray
from polywise.data.batch import Batch
from polywise.estimation.objectives.check_loss import compute_clipped_loss, compute_mean_loss
from polywise.estimation.objectives.problem import LossFit, Problem
from polywise.estimation.objectives.rows import Curve, apply_step, get_counts, map_reduce_slices
from polywise.numerics.losses import compute_median
from polywise.numerics.solvers.programs import Inequalities, QuantileProgram, solve_quadratic_program
from polywise.numerics.solvers.solution import Solution
from polywise.results.objective import LossStatistics

MAX_ITERATIONS = 300
_MIN_WORKING_SET_SIZE = 600
_LARGE_WORKING_SET_SIZE = 1500  # beyond this, more Newton steps cost less than a larger linear program
_SHRINK_FACTOR = 1 / 8
_DAMPING = 1e-3


class _BandSums(NamedTuple):
    """Sums over the rows of the design. The band has those whose score is within the bandwidth."""

    row_count: int
    gram: FloatArray  # over the band, each row divided by its norm
    moment: FloatArray  # over the band, each row times its score
    sign_sum: FloatArray  # each row times the slope of its loss, which is that at 0 for the band

    def merge(self, other: _BandSums) -> _BandSums:
        return _BandSums(*(first + second for first, second in zip(self, other, strict=True)))  # type: ignore[operator]

    def compute_descent(self, bandwidth: float) -> FloatArray:
        """The negative gradient of the smoothed loss, times twice the bandwidth."""
        return self.moment + 2 * bandwidth * self.sign_sum


class _QuantileSolver:
    def __init__(self, problem: Problem, start: Solution) -> None:
        assert problem.objective.quantile is not None
        self._problem, self._quantile, self._term_count = problem, problem.objective.quantile, len(start.orthonormal)
        self.curve = Curve.from_solution(start)
        _, _, norms, scores = _compute_scores(self.curve, problem.sample)
        self._min_bandwidth = problem.min_scale / compute_median(norms)
        self._bandwidth = max(compute_median(np.abs(scores)), self._min_bandwidth)
        self._max_size = max(
            _MIN_WORKING_SET_SIZE, min(30 * self._term_count, _LARGE_WORKING_SET_SIZE), 5 * self._term_count
        )

    def solve(self) -> bool:
        """Move `curve` to the optimum, and return whether it was reached."""
        if self._problem.row_count <= 2 * self._max_size:
            return self._solve_programs(math.inf)
        sums = self._sum_band(self.curve)
        for _ in range(MAX_ITERATIONS):
            step = self._compute_newton_step(sums, self._bandwidth)
            is_last = self._bandwidth <= self._min_bandwidth
            if math.hypot(*step) > self._bandwidth / 4 * (1 + is_last * 16):
                sums = self._search_line(sums, step)
            elif sums.row_count <= self._max_size:
                self.curve = self._move_curve(step)
                return self._solve_programs(self._bandwidth)
            elif is_last:  # the band is many rows that lie on the curve, to rounding
                self.curve = self._move_curve(self._compute_newton_step(sums, 0.0))
                return True
            else:
                factor = max(_SHRINK_FACTOR, 0.7 * self._max_size / sums.row_count)
                self._bandwidth = max(self._bandwidth * factor, self._min_bandwidth)
                self.curve = self._move_curve(self._compute_newton_step(sums, self._bandwidth))
                sums = self._sum_band(self.curve)
        return False

    def _move_curve(self, step: FloatArray) -> Curve:
        return Curve.from_solution(apply_step(self.curve.solution, step))

    def _sum_band(self, curve: Curve) -> _BandSums:
        compute = partial(_sum_band, curve, self._quantile, self._bandwidth)
        return map_reduce_slices(self._problem.rows, self._term_count, compute, _BandSums.merge)

    def _compute_newton_step(self, sums: _BandSums, bandwidth: float) -> FloatArray:
        """For the rows that are now in the band, as if they stayed in it at this `bandwidth`."""
        mean_curvature = max(sums.gram.trace(), math.sqrt(self._term_count / self._problem.observation_count))
        hessian = sums.gram + _DAMPING * mean_curvature / self._term_count * np.eye(self._term_count)
        constraints = self._problem.create_constraints(self.curve.solution)
        return constraints.minimize(partial(solve_quadratic_program, hessian, sums.compute_descent(bandwidth)))

    def _search_line(self, sums: _BandSums, step: FloatArray) -> _BandSums:
        """Move `curve` to near the minimum along `step`. Slopes decide, since outliers swamp the loss itself."""
        direction = step / math.hypot(*step)
        initial_slope, low, high, length = sums.compute_descent(self._bandwidth) @ direction, 0.0, math.inf, 1.0
        for _ in range(40):
            sums = self._sum_band(curve := self._move_curve(length * step))
            slope = sums.compute_descent(self._bandwidth) @ direction
            is_limited = length == 1 and slope > 0 and bool(self._problem.objective.constraint_names)
            if abs(slope) <= initial_slope / 2 or is_limited or initial_slope <= 0:
                break
            low, high = (length, high) if slope > 0 else (low, length)
            length = 4 * low if high == math.inf else math.sqrt(low * high) if low else high / 4
        self.curve = curve
        return sums

    def _solve_programs(self, bandwidth: float) -> bool:
        """The trust region grows while it limits the step, and the working set gains rows that change sign."""
        steps: list[FloatArray] = []
        scale, radius, is_limited = self._bandwidth, self._bandwidth * (4 if bandwidth < math.inf else 1e3), True
        program = self._collect_program(bandwidth, steps)

        def solve_program(inequalities: Inequalities) -> FloatArray:
            nonlocal is_limited
            step, is_limited = program.solve(inequalities, radius, scale)
            return step

        for _ in range(MAX_ITERATIONS):
            steps.append(self._problem.create_constraints(self.curve.solution).minimize(solve_program))
            previous, program = program, self._collect_program(bandwidth, steps)
            if len(program.residuals) > len(previous.residuals):
                continue
            if is_limited:
                radius *= 4
                continue
            self.curve = self._move_curve(steps[-1])
            if bandwidth < math.inf:
                return True
            # The tolerance of HiGHS is relative to `scale`, so a much closer fit is solved again at its own.
            magnitudes = np.abs(_compute_scores(self.curve, self._problem.sample)[3])
            scale = compute_median(np.append(magnitudes[magnitudes > self._min_bandwidth], self._min_bandwidth))
            if scale >= self._bandwidth / 16:
                return True
            self._bandwidth, radius, program = scale, 1e3 * scale, self._collect_program(bandwidth, [])
        return False

    def _collect_program(self, bandwidth: float, steps: list[FloatArray]) -> QuantileProgram:
        compute = partial(_collect_program, self.curve, self._quantile, bandwidth, steps)
        return map_reduce_slices(self._problem.rows, self._term_count, compute, _merge_programs)


def fit_quantile(problem: Problem, least_squares: Solution) -> LossFit:
    curve, is_converged = Curve.from_solution(problem.apply_constraints(problem.fit_start(least_squares))), True
    if len(curve.solution.orthonormal):
        solver = _QuantileSolver(problem, curve.solution)
        is_converged, curve = solver.solve(), solver.curve
    mean_loss = compute_mean_loss(problem, curve)
    criterion = compute_clipped_loss(problem, curve) if problem.spec.selects_degree else math.nan
    return LossFit(curve.solution, LossStatistics(is_converged, mean_loss), criterion)


def _compute_scores(curve: Curve, batch: Batch) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """The design, the residuals, the norms of the design's rows, and the scores."""
    design, residuals = curve.compute_design(batch), curve.compute_residuals(batch)
    norms = np.sqrt(np.einsum("ij,ij->j", design, design))
    norms[norms == 0] = 1e-100  # a row at a fixed point: no step changes its residual
    with np.errstate(over="ignore"):
        return design, residuals, norms, residuals / norms


def _sum_band(curve: Curve, quantile: float, bandwidth: float, batch: Batch) -> _BandSums:
    design, _, norms, scores = _compute_scores(curve, batch)
    indices, counts = np.flatnonzero(np.abs(scores) <= bandwidth), get_counts(batch)
    slopes = quantile - (scores < 0)
    slopes[indices] = quantile - 0.5
    band = design.take(indices, axis=1)
    weighted = band if counts is None else band * counts[indices]
    sign_sum = design @ (slopes if counts is None else slopes * counts)
    return _BandSums(len(indices), weighted @ (band / norms[indices]).T, weighted @ scores[indices], sign_sum)


def _collect_program(
    curve: Curve, quantile: float, bandwidth: float, steps: list[FloatArray], batch: Batch
) -> QuantileProgram:
    """The working set has the rows within `bandwidth`, and those whose sign one of the `steps` changes."""
    design, residuals, _, scores = _compute_scores(curve, batch)
    is_working, is_negative = np.abs(scores) <= bandwidth, residuals < 0
    for step in steps if bandwidth < math.inf else ():
        is_working |= (residuals < step @ design) != is_negative
    if (counts := get_counts(batch)) is not None:
        design, residuals = design * counts, residuals * counts
    indices, slopes = np.flatnonzero(is_working), quantile - is_negative
    slopes[indices] = 0
    return QuantileProgram(quantile, design.take(indices, axis=1), residuals[indices], design @ slopes)


def _merge_programs(first: QuantileProgram, second: QuantileProgram) -> QuantileProgram:
    design, residuals = np.hstack([first.design, second.design]), np.append(first.residuals, second.residuals)
    return QuantileProgram(first.quantile, design, residuals, first.descent + second.descent)
