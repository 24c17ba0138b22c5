"""The fits of many short groups, from one compiled pass over their rows."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polywise.array_types import BoolArray, FloatArray, IntArray
from polywise.data.batch import Batch
from polywise.data.schema import Schema
from polywise.design.encoding import Encoding, create_row_view
from polywise.estimation.batched_selection import select_group_degrees
from polywise.estimation.degree_selection import SelectionResult
from polywise.estimation.estimator import create_fit_result
from polywise.estimation.path import solve_statistics
from polywise.estimation.spec import FitSpec
from polywise.estimation.statistics import SufficientStatistics, compute_log_jacobians, finalize_statistics
from polywise.numerics.batched import BatchedGram
from polywise.numerics.batched_solvers import solve_least_squares_segments, solve_penalized_segments
from polywise.numerics.kernels.row_blocks import INVALID_COUNT
from polywise.results.covariance import create_ar1_covariance
from polywise.results.fit_result import FitResult
from polywise.results.group_stack import GroupStack
from polywise.results.group_statistics import GroupStatistics

# Any other option, present or future, sends each group through `estimate_model`.
_BATCHED_OPTIONS = frozenset(
    {"degree", "max_degree", "interactions", "categorical", "exclude", "select", "transforms"}
    | {"terms", "intercept", "through", "ridge"}
)


class GroupBatchFit(NamedTuple):
    schema: Schema
    spec: FitSpec
    grams: BatchedGram | None  # for the groups that are solved and not stacked
    stack: GroupStack  # of all the groups, though `is_stacked` says for which it is the whole fit
    is_solved: BoolArray  # False for a group that must be fitted alone
    is_stacked: BoolArray
    statistics: GroupStatistics

    def create_result(self, index: int) -> FitResult:
        stacked = self.stack.create_result(index)
        if self.is_stacked[index]:
            return stacked
        assert self.grams is not None
        statistics = SufficientStatistics(self.schema, self.grams.get_gram(index), log_jacobian=stacked.log_jacobian)
        statistics = finalize_statistics(statistics, self.spec)
        solution = solve_statistics(statistics, self.spec, [stacked.degree])[stacked.degree]
        result = create_fit_result(statistics, self.spec, solution, stacked.selection_reason)
        if correlation := self.stack.correlations.item(index):
            rank = len(solution.orthonormal)
            return replace(result, covariance=create_ar1_covariance(correlation, result.totals.row_count, rank, rank))
        return result


def supports_batched_fit(spec: FitSpec, schema: Schema) -> bool:
    options = spec.options
    if spec.selects_terms(len(schema.columns)) or spec.request.selects_weights:
        return False
    if not options.has_defaults_except(_BATCHED_OPTIONS):
        return False
    terms = spec.create_term_set(schema)
    is_free = spec.create_constraints(schema, terms).is_empty and not spec.find_implied_monomials(terms)
    if is_free and not options.ridge:
        return True
    if any(schema.level_counts):  # the levels that a group lacks change its constraints and its penalty
        return False
    if options.ridge:
        return is_free and options.ridge.alpha is not None and not spec.selects_degree
    # Each group counts days from its own first date; and with two constraints, a low degree may have no solution.
    constraint_count = len(options.through or ()) + (not options.intercept)
    return all(column.kind != "date" for column in schema.columns) and not (
        spec.selects_degree and constraint_count > 1
    )


@np.errstate(all="ignore")  # a group may have no usable row
def fit_group_batch(batch: Batch, segment_offsets: IntArray, spec: FitSpec, first_group: int) -> GroupBatchFit:
    """Fit the groups between neighboring `segment_offsets`."""
    schema, design, count = batch.schema, spec.create_design(batch.schema), len(segment_offsets) - 1
    grams = BatchedGram.accumulate(create_row_view(batch), segment_offsets, spec.create_term_set(schema))
    terms, ridge = grams.terms, spec.options.ridge
    constraints = spec.create_constraints(schema, terms)
    degrees, correlations = np.full(count, terms.degree), np.zeros(count)
    reasons, reason_indices = [""], np.zeros(count, np.int64)
    if ridge:
        assert ridge.alpha is not None
        solutions = solve_penalized_segments(
            grams, grams.totals.get_observation_counts(schema.weight_kind), ridge.alpha
        )
        is_valid = ~np.isnan(solutions.ranks)
    else:
        scaling = design.compute_scaling(grams.ranges)
        path = solve_least_squares_segments(grams, constraints, scaling)
        if spec.selects_degree:
            selection = select_group_degrees(batch, segment_offsets, grams, path.factorization)
            degrees, correlations = selection.indices, selection.correlations
            reasons, reason_indices = _describe_choices(selection, terms.degree)
        solutions = path.stack_solutions(degrees)
        is_valid = path.is_accurate[np.arange(count), degrees] & (solutions.ranks == path.full_ranks[degrees])
    stack = GroupStack(
        design,
        spec.create_method(schema, terms),
        reasons,
        solutions,
        np.arange(first_group, first_group + count),
        reason_indices,
        grams.sums.totals[:, :INVALID_COUNT],
        grams.sums.ranges,
        grams.response_means,
        _sum_log_jacobians(batch, segment_offsets, design.encoding),
        correlations,
    )

    statistics = stack.compute_statistics()
    is_finite = np.isfinite(solutions.total_norms + solutions.baseline_norms + solutions.conditions)
    is_stacked = is_valid & is_finite & (statistics.n > 0) & (not any(schema.level_counts))
    if ridge or not constraints.is_empty:
        return GroupBatchFit(schema, spec, None, stack, is_stacked, is_stacked, statistics)
    statistics.has_aliased[:] = ~is_valid & (statistics.n > 0)
    # With several variables, a missing level or an aliased term changes what the other coefficients mean.
    is_solved = ~statistics.has_aliased | (terms.numeric_count <= 1 and not terms.has_indicators)
    return GroupBatchFit(schema, spec, grams.truncate(int(degrees.max())), stack, is_solved, is_stacked, statistics)


def _sum_log_jacobians(batch: Batch, segment_offsets: IntArray, encoding: Encoding) -> FloatArray:
    count = len(segment_offsets) - 1
    if not encoding.response:
        return np.zeros(count)
    segments = np.repeat(np.arange(count), np.diff(segment_offsets))
    return np.bincount(segments, compute_log_jacobians(batch, encoding), count).astype(np.float64)


def _describe_choices(selection: SelectionResult, max_degree: int) -> tuple[list[str], IntArray]:
    """The distinct sentences, and the index of each fit's."""
    choices = (selection.reasons.astype(np.int64) * (max_degree + 1) + selection.indices) * (max_degree + 1)
    _, examples, indices = np.unique(choices + selection.max_indices, return_index=True, return_inverse=True)
    return [selection.describe_choice(fit, np.arange(max_degree + 1)) for fit in examples], indices
