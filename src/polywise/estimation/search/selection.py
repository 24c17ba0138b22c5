"""The selection of a fit's terms: on a sample of the rows, and then on the Gram matrix of them all."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polywise.array_types import FloatArray, WeightKind
from polywise.data.batch import Batch
from polywise.data.pipeline import BatchPipeline
from polywise.data.schema import Schema
from polywise.estimation.row_profile import count_distinct_rows, count_sketched_rows
from polywise.estimation.search.description import describe_search, record_steps
from polywise.estimation.search.gram_matrix import GramMatrix
from polywise.estimation.search.probes import encode_probes
from polywise.estimation.search.problem import SearchProblem, create_constraints
from polywise.estimation.search.row_sampling import RowSample, sample_rows
from polywise.estimation.search.sample import Sample, create_sample
from polywise.estimation.search.sample_matrix import SampleMatrix
from polywise.estimation.search.search_path import SearchPath
from polywise.estimation.search.serial_covariance import SerialErrors
from polywise.estimation.search.series import (
    Autoregression,
    WhitenedMatrix,
    estimate_autoregression,
    exclude_new_trends,
    has_lack_of_fit,
    list_time_columns,
)
from polywise.estimation.search.stepwise import search_terms
from polywise.estimation.search.subset_fit import fit_subset
from polywise.estimation.search.term_space import TermSpace, Variable, sort_terms
from polywise.estimation.search.variables import list_variables
from polywise.estimation.search.verification import list_verified_terms
from polywise.estimation.spec import FitSpec
from polywise.estimation.statistics import SufficientStatistics, accumulate_statistics, finalize_statistics
from polywise.numerics.records import Range
from polywise.results.selection import SelectionStep

MAX_SAMPLED_LEVELS = 256  # a column with more levels is judged on the Gram matrix only
# So many rows can afford powers in place of the log of a symmetric column. With both, which are nearly collinear,
# the Gram matrix would need the slow double-double pass.
_MANY_ROWS = 200_000
_MAX_MAGNITUDE = 1e300


class TermSelection(NamedTuple):
    """The fit to make. Its `statistics` are None if they must still be accumulated."""

    rows: BatchPipeline | None
    spec: FitSpec
    statistics: SufficientStatistics | None
    steps: tuple[SelectionStep, ...] = ()
    reason: str = ""
    errors: SerialErrors | None = None  # if they are correlated


def select_terms(rows: BatchPipeline | None, spec: FitSpec, statistics: SufficientStatistics | None) -> TermSelection:
    """`statistics` are those of `spec`, if they are known. They are all there is if the rows cannot be read again."""
    if rows is None or not rows.is_repeatable:
        if statistics is None:
            assert rows is not None
            statistics = accumulate_statistics(rows, spec)
        return _select_from_statistics(finalize_statistics(statistics, spec), spec)
    if rows.is_in_memory:  # so that its text is parsed once, not in every pass
        rows = BatchPipeline(next(rows.iter_batches()))
    row_sample = sample_rows(rows)
    values = np.array([*row_sample.batch.x, row_sample.batch.y], np.float64)
    if not values.size or np.abs(values).max() > _MAX_MAGNITUDE:  # the fit of a line reports what is wrong
        return TermSelection(rows, spec._replace(options=spec.options._replace(degree=1)), None)
    return _select_from_rows(rows, spec, row_sample, values)


def _select_from_rows(rows: BatchPipeline, spec: FitSpec, row_sample: RowSample, values: FloatArray) -> TermSelection:
    schema, weights = row_sample.batch.schema, row_sample.batch.compute_weights()
    problem, has_counts = SearchProblem.from_spec(spec, schema, True), schema.weight_kind == WeightKind.COUNTS
    sample = create_sample(values[:-1], values[-1], *((None, weights) if has_counts else (weights, None)))
    categorical = {column for column, level_count in enumerate(schema.level_counts) if level_count}
    transformable = problem.list_transformable_columns(row_sample.minimums)
    needs_skewness = len(weights) << row_sample.level > _MANY_ROWS
    variables = list_variables(
        sample,
        dict.fromkeys(problem.list_columns(), problem.max_degree),
        categorical,
        transformable,
        needs_skewness,
        keeps_constants=not spec.options.intercept,
    )
    deferred = [variable for variable in variables if variable.width >= MAX_SAMPLED_LEVELS]
    space = problem.create_space([variable for variable in variables if variable not in deferred])
    ranges = Range(values.min(axis=1), values.max(axis=1))
    time_columns = list_time_columns(values[:-1], schema)
    matrix, path, autoregression = _search_sample(problem, sample, space, ranges, time_columns)
    errors = autoregression and SerialErrors(autoregression, Batch(schema, list(sample.columns), None, None, (), 0))
    steps = record_steps(problem, space, path, len(weights))
    if not row_sample.level and all(2 * variable.width > len(sample.y) for variable in deferred):
        return _create_selection(problem, rows, space, path, steps, ranges)._replace(errors=errors)

    # The rest of the rows can show terms too small for the sample, and columns that vary only outside it.
    sampled = {variable.column for variable in space.variables}
    unsampled = [Variable(column) for column in problem.list_columns() if column not in sampled]
    variables = [*space.variables, *unsampled]
    if problem.given_terms is None:
        extra = [(index,) for index in range(len(space.variables), len(variables))]
        candidates = [*list_verified_terms(matrix, path, len(weights) << row_sample.level), *extra]
    else:
        extra, candidates = [], sort_terms(problem.create_space(variables).allowed or ())
    if row_sample.level or errors:
        # The Gram matrix cannot show serial correlation, so it may add no curve in time.
        candidates = exclude_new_trends(candidates, path.monomials, problem.create_space(variables), time_columns)
    full_spec, positions = problem.extend_spec(variables, candidates)
    statistics = finalize_statistics(accumulate_statistics(problem.extend_rows(rows, full_spec), full_spec), full_spec)
    row_count = statistics.gram.totals.row_count
    count = float(sample.counts.sum()) + sample.novelty * (row_count - len(weights))
    if sample.counts.max() == 1:  # equal rows are copies, not a frequency table
        count = min(count, count_distinct_rows(row_sample.scan, row_count).item())
    space = TermSpace(_update_widths(variables, statistics), problem.max_degree, allowed=candidates)
    probes = Batch(
        spec.create_design(schema).schema,
        list(matrix.probes[: len(spec.create_design(schema).schema.columns)]),
        None,
        None,
        (),
        0,
    )
    path = search_terms(
        _create_gram_matrix(statistics, full_spec, count, space, positions, probes),
        [*path.monomials, *extra],
        problem.list_full_model(space),
    )
    steps += record_steps(problem, space, path, row_count)
    selection = _create_selection(problem, rows, space, path, steps, ranges)._replace(errors=errors)
    is_reusable = selection.spec.request.encoding == full_spec.request.encoding
    return _attach_statistics(selection, statistics) if is_reusable else selection


def _search_sample(
    problem: SearchProblem, sample: Sample, space: TermSpace, ranges: Range, time_columns: Sequence[int]
) -> tuple[SampleMatrix, SearchPath, Autoregression | None]:
    """Search under independent errors, and again under AR(1) errors if the residuals are serially correlated."""
    constraints, full_model = (
        create_constraints(problem.spec, problem.schema, ranges, space),
        problem.list_full_model(space),
    )
    matrix = SampleMatrix(sample, space, constraints)
    path = search_terms(matrix, full_model=full_model)
    if (
        time_columns
        and not path.is_exact
        and (errors := estimate_autoregression(sample, space, path.fit, time_columns))
    ):
        whitened = WhitenedMatrix(sample, space, constraints, errors)
        whitened_path = search_terms(whitened, full_model=full_model)
        fit = fit_subset(matrix, whitened_path.monomials)
        if not has_lack_of_fit(fit, path.fit, len(sample.y)):
            return whitened, whitened_path, estimate_autoregression(sample, space, fit, time_columns) or errors
    return matrix, path, None


def _select_from_statistics(statistics: SufficientStatistics, spec: FitSpec) -> TermSelection:
    problem, totals = SearchProblem.from_spec(spec, statistics.schema, False), statistics.gram.totals
    columns = problem.list_columns()
    space = problem.create_space(_update_widths([Variable(column) for column in columns], statistics))
    count = count_sketched_rows(statistics)
    matrix = _create_gram_matrix(statistics, spec, count, space, dict(enumerate(columns)))
    path = search_terms(matrix, full_model=problem.list_full_model(space))
    if not path.is_exact and (limited := problem.limit_date_powers()).given_terms != problem.given_terms:
        space = limited.create_space(space.variables)
        path = search_terms(_create_gram_matrix(statistics, spec, count, space, dict(enumerate(columns))))
    steps = record_steps(problem, space, path, totals.row_count)
    return _attach_statistics(_create_selection(problem, None, space, path, steps, statistics.gram.ranges), statistics)


def _create_gram_matrix(
    statistics: SufficientStatistics,
    spec: FitSpec,
    observation_count: float,
    space: TermSpace,
    positions: dict[int, int],
    probes: Batch | None = None,
) -> GramMatrix:
    gram = statistics.gram
    constraints = create_constraints(spec, statistics.schema, gram.ranges, space)
    encoded = (
        encode_probes(probes, spec.create_design(statistics.schema), gram.ranges)
        if probes
        else np.empty((0, len(statistics.schema.columns)))
    )
    return GramMatrix(gram, observation_count, space, positions, constraints, encoded)


def _update_widths(variables: Sequence[Variable], statistics: SufficientStatistics) -> list[Variable]:
    level_counts = statistics.schema.level_counts
    return [
        variable._replace(width=count - 1, is_categorical=True)
        if (count := level_counts[variable.column])
        else variable
        for variable in variables
    ]


def _create_selection(
    problem: SearchProblem,
    rows: BatchPipeline | None,
    space: TermSpace,
    path: SearchPath,
    steps: tuple[SelectionStep, ...],
    ranges: Range,
) -> TermSelection:
    options = problem.spec.options
    spec, _ = problem.extend_spec(space.variables, path.monomials)
    if not path.monomials and not options.intercept:  # a model needs a term
        fallback = problem.given_terms or [(column,) for column in problem.list_columns()]
        spec = spec._replace(request=spec.request._replace(monomials=tuple(sort_terms(fallback)[:1])))
    if options.extrapolate is None and steps[-1].score > -math.inf:
        points = create_constraints(problem.spec, problem.schema, ranges, space).points
        if _prefers_continuation(spec, problem.schema, points, ranges) and (rows or not spec.request.encoding.derived):
            spec = spec._replace(options=options._replace(extrapolate="linear"))
    return TermSelection(
        rows and problem.extend_rows(rows, spec), spec, None, steps, describe_search(problem, space, steps)
    )


def _prefers_continuation(spec: FitSpec, schema: Schema, points: FloatArray, ranges: Range) -> bool:
    """Not if the model is linear already, or if continuing it would miss a fixed point outside the range."""
    level_counts, column_count = schema.level_counts, len(schema.columns)
    is_linear = all(
        sum(2 if variable >= column_count else not level_counts[variable] for variable in monomial) <= 1
        for monomial in spec.request.monomials or ()
    )
    is_outside = ((points < ranges.minimum) | (points > ranges.maximum))[:, :-1]
    return not is_linear and not is_outside.any()


def _attach_statistics(selection: TermSelection, statistics: SufficientStatistics) -> TermSelection:
    """Spare a pass: the Gram matrix of the candidates holds that of the selected terms."""
    gram = statistics.gram.select_terms(selection.spec.create_term_set(statistics.schema))
    return selection._replace(statistics=statistics._replace(gram=gram))
