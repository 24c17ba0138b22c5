"""What the iterative solvers share: the rows, a sample of them, and least-squares fits with other weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from polywise.array_types import FloatArray, WeightKind
from polywise.data.batch import Batch
from polywise.data.pipeline import BatchPipeline, require_repeatable
from polywise.estimation.objectives.constraints import Constraints
from polywise.estimation.objectives.rows import apply_precisions, prepare_rows, sample_rows
from polywise.estimation.path import solve_statistics
from polywise.estimation.spec import FitSpec
from polywise.estimation.statistics import SufficientStatistics, accumulate_statistics
from polywise.numerics.losses import compute_median
from polywise.numerics.solvers.solution import Solution
from polywise.results.fit_result import FitResult
from polywise.results.objective import LossStatistics, Objective

SAMPLE_SIZE = 1000
_CLIP_DISTANCE = 30  # in median absolute deviations of y


class LossFit(NamedTuple):
    solution: Solution
    statistics: LossStatistics
    criterion: float  # compares degrees: a residual norm, or the check loss of a quantile fit


@dataclass(frozen=True)
class Problem:
    statistics: SufficientStatistics
    spec: FitSpec
    input_rows: BatchPipeline | None
    create_result: Callable[[Solution], FitResult]

    @property
    def objective(self) -> Objective:
        return self.spec.options.objective

    @property
    def row_count(self) -> int:
        return int(self.statistics.gram.totals.row_count)

    @property
    def observation_count(self) -> float:
        return self.statistics.observation_count

    @cached_property
    def rows(self) -> BatchPipeline:
        purpose = "max_error" if self.objective.is_squared else self.objective.format_loss()
        return prepare_rows(require_repeatable(self.input_rows, purpose), self.statistics)

    @cached_property
    def sample(self) -> Batch:
        return sample_rows(self.rows, self.row_count, SAMPLE_SIZE)

    @cached_property
    def min_scale(self) -> float:
        """Residuals below it are rounding errors."""
        center, deviation = self.response_location
        precision = compute_median(apply_precisions(self.sample, np.ones(self.sample.size)))
        return (2.0**-51 * abs(center) + 2.0**-43 * deviation) * precision or 1e-150

    def create_constraints(self, solution: Solution) -> Constraints:
        return Constraints(self.create_result(solution))

    def apply_constraints(self, solution: Solution) -> Solution:
        """From a least-squares fit to the constrained one."""
        return self.create_constraints(solution).project_solution() if self.objective.constraint_names else solution

    def fit_start(self, solution: Solution) -> Solution:
        """The least-squares fit to y without its extreme values, which would leave other residuals no digits."""
        center, deviation = self.response_location
        low, high = center - _CLIP_DISTANCE * deviation, center + _CLIP_DISTANCE * deviation
        minimum, maximum = self.statistics.gram.ranges.get_bounds(-1)
        if low <= minimum and maximum <= high:
            return solution
        return self.fit_working_rows(solution, lambda batch: (np.clip(batch.y, low, high), None))  # type: ignore[arg-type]

    def fit_working_rows(
        self, solution: Solution, compute: Callable[[Batch], tuple[FloatArray | None, FloatArray | None]]
    ) -> Solution:
        """Unconstrained least squares on the terms of `solution`. `compute` gives y, and factors for the weights."""

        def create_working_batch(batch: Batch) -> Batch:
            y, weight = compute(batch)
            if batch.weight is not None:
                weight = batch.weight if weight is None else weight * batch.weight
            kind = WeightKind.NONE if weight is None else WeightKind.WEIGHTS
            return batch._replace(schema=batch.schema._replace(weight_kind=kind), y=y, weight=weight)

        spec, degree = self.spec, solution.terms.degree
        if spec.selects_degree:
            spec = spec._replace(options=spec.options._replace(degree=degree))
        statistics = accumulate_statistics(self.rows.add_step(create_working_batch), spec)
        scaling = spec.create_design(statistics.schema).compute_scaling(self.statistics.gram.ranges)
        return solve_statistics(statistics, spec, [degree], scaling)[degree]

    @cached_property
    def response_location(self) -> tuple[float, float]:
        """The median of y, and the median of its nonzero absolute deviations."""
        y = self.sample.y
        assert y is not None
        deviations = np.abs(y - (center := compute_median(y)))
        if deviations.any():
            return center, compute_median(deviations[deviations > 0])
        minimum, maximum = self.statistics.gram.ranges.get_bounds(-1)
        return center, maximum - minimum
