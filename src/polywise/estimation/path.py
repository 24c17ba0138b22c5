"""The fits of one set of statistics at a sequence of degrees, their leave-one-out errors, and the selection."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE_ROUNDOFF, FLOAT64_ROUNDOFF, FloatArray, IntArray, WeightKind
from polywise.data.batch import Batch
from polywise.data.pipeline import BatchPipeline
from polywise.design.encoding import create_row_view
from polywise.errors import InputError
from polywise.estimation.degree_selection import (
    Candidates,
    DegreeBounds,
    SelectionResult,
    bound_degrees,
    compute_exact_fit_tolerance,
    select_degrees,
)
from polywise.estimation.passes import map_reduce_batches
from polywise.estimation.row_profile import (
    convert_counts_to_weights,
    count_independent_rows,
    count_rows_with_copies,
    count_sketched_rows,
    create_serial_correlation,
    open_sample,
    profile_rows,
)
from polywise.estimation.spec import FitSpec
from polywise.estimation.statistics import SufficientStatistics, accumulate_statistics, finalize_statistics
from polywise.numerics.evaluation.leave_one_out import (
    MIN_ONE_MINUS_LEVERAGE,
    compute_leave_one_out_rmse,
    merge_leave_one_out_sums,
    sum_leave_one_out_errors,
)
from polywise.numerics.gram.cholesky import FitStatistics
from polywise.numerics.records import AffineScaling
from polywise.numerics.solvers.least_squares import solve_least_squares
from polywise.numerics.solvers.solution import Solution
from polywise.results.covariance import Covariance, create_ar1_covariance

MAX_UNCHECKED_DATE_DEGREE = 3  # errors along dates tend to be correlated, which favors high degrees


@dataclass(frozen=True)
class ModelPath:
    """A degree at which the problem has no solution is not in `solutions`."""

    statistics: SufficientStatistics
    spec: FitSpec
    rows: BatchPipeline | None  # None if they are gone
    solutions: dict[int, Solution]
    bounded_candidates: tuple[Candidates, DegreeBounds] | None = None  # if there are more of them than solutions
    _cached_errors: list[float] = field(default_factory=list)
    _cached_selection: list[SelectionResult] = field(default_factory=list)

    @property
    def max_unchecked_degree(self) -> float:
        """The limit for a selection that cannot test the errors for correlation."""
        kinds = [column.kind for column in self.statistics.schema.columns if not column.is_categorical]
        return MAX_UNCHECKED_DATE_DEGREE if kinds == ["date"] and self.spec.options.max_degree is None else np.inf

    @property
    def selection(self) -> SelectionResult:
        if not self._cached_selection:
            self._cached_selection.append(self._run_selection())
        return self._cached_selection[0]

    def cross_validate(self, count: int) -> FloatArray:
        """The leave-one-out RMSE of the first `count` solutions; NaN where a row has leverage 1."""
        if count > len(self._cached_errors):
            assert self.rows is not None
            self._cached_errors[:] = self._compute_errors(self.rows, count).tolist()
        return np.array(self._cached_errors[:count])

    def drop_unsupported_degrees(self, keep_up_to: int = 0) -> ModelPath:
        """Without the degrees for which "auto" finds the rows too few."""
        index = max(self.selection.max_indices[0], self.selection.indices[0])
        max_degree = max(list(self.solutions)[index], keep_up_to)
        return replace(self, solutions={degree: fit for degree, fit in self.solutions.items() if degree <= max_degree})

    def select_degree(self) -> tuple[int, str]:
        """The degree that "auto" selects among these, and a sentence on why."""
        degrees = self.bounded_candidates[0].degrees if self.bounded_candidates else np.array(list(self.solutions))
        return int(degrees[self.selection.indices[0]]), self.selection.describe_choice(0, degrees)

    def count_independent_observations(self) -> float:
        """Copies of a row count once. It takes a pass over the rows, if they can be read again."""
        schema, totals = self.statistics.schema, self.statistics.gram.totals
        if self.rows is None or not self.rows.is_repeatable:
            return count_sketched_rows(self.statistics)
        scan = profile_rows(self.rows, schema, list(self.solutions.values())[:1], with_errors=False).scan
        return count_independent_rows(scan, totals, schema.weight_kind).counts.item()

    def create_covariance(self, degree: int) -> Covariance | None:
        """For the solution at `degree`, if the selection found correlated errors."""
        if not (correlation := self.selection.correlations.item()):
            return None
        rank = len(list(self.solutions.values())[self.selection.indices[0]].orthonormal)
        row_count, size = self.statistics.gram.totals.row_count, len(self.solutions[degree].orthonormal)
        return create_ar1_covariance(correlation, row_count, rank, size)

    def _run_selection(self) -> SelectionResult:
        """One pass gives all that the rule can ask about the degrees up to that of the best BIC."""
        schema, totals = self.statistics.schema, self.statistics.gram.totals
        candidates, bounds = self.bounded_candidates or self._bound_solutions()
        has_rows = self.rows is not None and self.rows.is_repeatable
        if (not has_rows or self.statistics.gram.terms.has_indicators) and bounds.exact_indices[0] < 0:
            count = np.count_nonzero(candidates.degrees <= self.max_unchecked_degree) or 1
            norms, ranks = candidates.residual_norms[:, :count], candidates.ranks[:, :count]
            candidates = candidates._replace(degrees=candidates.degrees[:count], residual_norms=norms, ranks=ranks)
            bounds = bound_degrees(candidates)
        if self.rows is None or not has_rows:
            return self._select_without_rows(candidates, bounds)
        if bounds.exact_indices[0] >= 0 and candidates.degrees[bounds.exact_indices[0]] <= 2:
            return select_degrees(candidates, None, None, bounds)
        rows, solutions = self.rows, list(self.solutions.values())[: bounds.bic_indices[0] + 1]
        profile = profile_rows(rows, schema, solutions, with_errors=bounds.bic_indices[0] > bounds.min_indices[0])
        sizes = count_independent_rows(profile.scan, totals, schema.weight_kind)
        if sizes.counts[0] != candidates.observation_counts[0]:
            candidates = candidates._replace(observation_counts=sizes.counts)
            bounds = bound_degrees(candidates)

        def cross_validate(count: int) -> FloatArray:
            if sizes.is_collapsed[0]:
                return self._compute_errors(open_sample(profile.scan, schema), count, None, FLOAT64_ROUNDOFF)[None]
            if sizes.has_frequencies[0]:
                return self.cross_validate(count)[None]
            if schema.weight_kind == WeightKind.COUNTS:
                weighted_rows = rows.add_step(convert_counts_to_weights)
                return self._compute_errors(weighted_rows, len(solutions), profile.error_sums)[None, :count]
            if count > len(self._cached_errors):
                self._cached_errors[:] = self._compute_errors(rows, len(solutions), profile.error_sums).tolist()
            return self.cross_validate(count)[None]

        serial = create_serial_correlation(profile.scan, profile.lag_sums)
        return select_degrees(candidates, cross_validate, serial, bounds)

    def _select_without_rows(self, candidates: Candidates, bounds: DegreeBounds) -> SelectionResult:
        row_counts, ranks = np.array([count_sketched_rows(self.statistics)]), candidates.ranks[0]
        if candidates.is_univariate and 0 <= (exact := bounds.exact_indices[0]) < len(ranks) - 1:
            # An exact fit with a term for each distinct x shows that the other rows are copies.
            row_counts = ranks[-1:] if ranks[exact] == ranks[-1] else row_counts
        return select_degrees(candidates._replace(observation_counts=row_counts), None)

    def _bound_solutions(self) -> tuple[Candidates, DegreeBounds]:
        fits = [(fit.residual_norm if fit.estimated else np.inf, fit.rank) for fit in self.solutions.values()]
        norms, ranks = np.array(fits).T
        return _bound_candidates(self.statistics, np.array(list(self.solutions)), norms[None], ranks[None])

    def _compute_errors(
        self, rows: BatchPipeline, count: int, sums: FloatArray | None = None, weight_error: float = 0.0
    ) -> FloatArray:
        """Over `rows`, unless their `sums` are given. `weight_error` is the relative error of their weights."""
        schema, gram, solutions = self.statistics.schema, self.statistics.gram, list(self.solutions.values())[:count]

        def sum_errors(batch: Batch) -> FloatArray:
            return sum_leave_one_out_errors(solutions, create_row_view(batch.align_schema(schema)))

        sums = map_reduce_batches(rows, sum_errors, merge_leave_one_out_sums) if sums is None else sums
        error_bounds = gram.relative_error * np.array([solution.condition for solution in solutions]) ** 2
        if (
            gram.relative_error > DOUBLE_DOUBLE_ROUNDOFF
            and (error_bounds > 1e-8 * sums[:, MIN_ONE_MINUS_LEVERAGE]).any()
        ):
            # Near leverage 1 the rounding of float64 sums would show.
            precise = finalize_statistics(accumulate_statistics(rows, self.spec, extended_precision=True), self.spec)
            path = fit_path(precise, self.spec, list(self.solutions), self.rows)
            return path._compute_errors(rows, count, None, weight_error)
        rmse = compute_leave_one_out_rmse(sums, error_bounds + weight_error, gram.totals.weight_sum)
        return rmse / gram.basis.response_scale


def solve_statistics(
    statistics: SufficientStatistics, spec: FitSpec, degrees: Sequence[int], scaling: AffineScaling | None = None
) -> dict[int, Solution]:
    """The solution at each degree that has one: the only step from finalized statistics to coefficients.

    `scaling` sets the origins of dates, if these statistics cover only some of the rows.
    """
    schema, gram = statistics.schema, statistics.gram
    penalty, constraints = spec.options.penalty, spec.create_constraints(schema, gram.terms)
    scaling = scaling or spec.create_design(schema).compute_scaling(gram.ranges)
    solutions: dict[int, Solution] = {}
    for degree in degrees:
        try:
            if penalty:
                solutions[degree] = penalty.solve(gram.truncate(degree), statistics.observation_count)
            else:
                solutions[degree] = solve_least_squares(gram, degree, constraints, scaling)
        except InputError:  # a low degree cannot reach the fixed points, or a high one needs a stronger penalty
            if degree == degrees[-1] and not solutions:
                raise
    return solutions


def require_terms(solution: Solution) -> None:
    if not solution.estimated:
        raise InputError("A model of degree 0 with no intercept has no terms. Raise the degree.")


def fit_path(
    statistics: SufficientStatistics, spec: FitSpec, degrees: Sequence[int], rows: BatchPipeline | None
) -> ModelPath:
    return ModelPath(statistics, spec, rows, solve_statistics(statistics, spec, degrees))


def fit_selectable_degrees(statistics: SufficientStatistics, spec: FitSpec, rows: BatchPipeline | None) -> ModelPath:
    """The path on which "auto" selects. Where one factorization scores every degree, the hopeless are not solved."""
    gram, constraints = statistics.gram, spec.create_constraints(statistics.schema, statistics.gram.terms)
    degrees = np.arange(gram.terms.degree + 1)
    if spec.options.penalty or not constraints.is_empty or gram.terms.size > len(degrees):
        return fit_path(statistics, spec, degrees.tolist(), rows)
    fits = FitStatistics._make(gram.factorization.statistics_buffer.transpose(2, 0, 1))
    candidates, bounds = _bound_candidates(
        statistics, degrees, fits.residual_norm / gram.basis.response_scale, fits.rank
    )
    count = max(bounds.bic_indices[0], bounds.exact_indices[0], 2) + 1
    return ModelPath(
        statistics, spec, rows, solve_statistics(statistics, spec, degrees[:count].tolist()), (candidates, bounds)
    )


def _bound_candidates(
    statistics: SufficientStatistics, degrees: IntArray, norms: FloatArray, ranks: FloatArray
) -> tuple[Candidates, DegreeBounds]:
    """With the most independent observations that the rows can hold, which gives the highest bounds."""
    gram, totals = statistics.gram, statistics.gram.totals
    tolerances = np.array([compute_exact_fit_tolerance(gram.total_norm, gram.response_mean, totals.weight_sum)])
    counts = np.array([count_rows_with_copies(totals, statistics.schema.weight_kind)])
    candidates = Candidates(degrees, norms, ranks, counts, tolerances, gram.terms.numeric_count == 1, counts)
    return candidates, bound_degrees(candidates)
