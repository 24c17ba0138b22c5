"""The steps of a fit, in order. Every entry point fits through this module, or through its compiled batch forms."""

import math
from dataclasses import replace
from functools import partial

from polywise.data.batch import Batch
from polywise.data.pipeline import BatchPipeline, require_repeatable
from polywise.design.expression import format_expression
from polywise.errors import InputError
from polywise.estimation.continuation import fit_continuation
from polywise.estimation.objectives.problem import Problem
from polywise.estimation.objectives.selection import estimate_objective
from polywise.estimation.path import fit_selectable_degrees, require_terms, solve_statistics
from polywise.estimation.penalties.selection import select_penalty
from polywise.estimation.sandwich import estimate_sandwich, requests_sandwich
from polywise.estimation.search.selection import select_terms
from polywise.estimation.search.serial_covariance import estimate_serial_covariance
from polywise.estimation.spec import FitSpec
from polywise.estimation.statistics import SufficientStatistics, accumulate_statistics, finalize_statistics
from polywise.estimation.weight_selection import iter_weighted_problems
from polywise.numerics.solvers.solution import Solution
from polywise.results.fit_result import FitResult
from polywise.results.goodness_of_fit import compute_bic


def estimate_model(
    rows: BatchPipeline | None, spec: FitSpec, statistics: SufficientStatistics | None = None
) -> FitResult:
    """Fit `spec` to `rows`. Given their `statistics`, the rows serve only for further passes, and may be None."""
    if spec.request.selects_weights:
        return _select_weights(rows, spec)
    options, selection, covariance = spec.options, None, None
    if requests_sandwich(options):
        require_repeatable(rows, "cov_type or cluster")
    if spec.selects_terms(_count_variables(rows, spec, statistics)):
        selection = select_terms(rows, spec, statistics)
        rows, spec, statistics = selection.rows, selection.spec, selection.statistics
    if statistics is None:
        assert rows is not None
        statistics = accumulate_statistics(rows, spec)
    statistics = finalize_statistics(statistics, spec)
    if options.penalty:
        return _estimate_penalized(statistics, spec, rows)
    max_degree, selection_reason = statistics.gram.terms.degree, ""
    if spec.options.objective_option_names:
        result = estimate_objective(Problem(statistics, spec, rows, partial(create_fit_result, statistics, spec)))
        return _add_continuation(result, statistics, spec, rows)
    if spec.selects_degree:
        path = fit_selectable_degrees(statistics, spec, rows)
        degree, selection_reason = path.select_degree()
        solution, covariance = path.solutions[degree], None if options.cov_type else path.create_covariance(degree)
    else:
        solution = solve_statistics(statistics, spec, [max_degree])[max_degree]
    require_terms(solution)
    result = _add_continuation(create_fit_result(statistics, spec, solution, selection_reason), statistics, spec, rows)
    if requests_sandwich(options):
        assert rows is not None
        covariance = estimate_sandwich(result, statistics.schema, rows, options)
    elif selection and selection.errors and rows and not options.cov_type:
        covariance = estimate_serial_covariance(result, statistics.schema, rows, selection.errors)
    result = replace(result, covariance=covariance) if covariance else result
    return replace(result, selection_reason=selection.reason, selection=selection.steps) if selection else result


def create_fit_result(
    statistics: SufficientStatistics,
    spec: FitSpec,
    solution: Solution,
    selection_reason: str = "",
) -> FitResult:
    schema, gram = statistics.schema, statistics.gram
    magnitude = max(map(abs, gram.sums.ranges.ravel().tolist()))
    if not (math.isfinite(solution.total_norm + solution.baseline_norm + solution.condition) and magnitude <= 1e300):
        raise InputError("The values are too large to compute with. Rescale them below 1e300.")
    level_weights = [
        tuple(statistics.get_level_weights(v).tolist()) for v, count in enumerate(schema.level_counts) if count
    ]
    return FitResult(
        design=spec.create_design(schema),
        method=spec.create_method(schema, gram.terms),
        solution=solution,
        totals=gram.totals,
        ranges=gram.ranges,
        response_mean=gram.response_mean,
        selection_reason=selection_reason,
        missing_counts=statistics.missing_counts,
        level_weights=tuple(level_weights),
        log_jacobian=statistics.log_jacobian,
    )


def _estimate_penalized(statistics: SufficientStatistics, spec: FitSpec, rows: BatchPipeline | None) -> FitResult:
    spec, statistics, reason, path = select_penalty(statistics, spec, rows)
    (solution,) = solve_statistics(statistics, spec, [statistics.gram.terms.degree]).values()
    result = replace(create_fit_result(statistics, spec, solution, reason), penalty_path=path)
    return _add_continuation(result, statistics, spec, rows)


def _count_variables(rows: BatchPipeline | None, spec: FitSpec, statistics: SufficientStatistics | None) -> int:
    if statistics is not None:
        return len(statistics.schema.columns)
    assert rows is not None
    encoding = spec.request.encoding
    # An unread source has the auxiliary columns, and lacks the derived variables.
    added_count = 0 if isinstance(rows.source, Batch) else len(encoding.derived) - len(encoding.auxiliary)
    return len(rows.source.x) + added_count


def _add_continuation(
    result: FitResult, statistics: SufficientStatistics, spec: FitSpec, rows: BatchPipeline | None
) -> FitResult:
    if spec.options.extrapolate != "linear":
        return result
    return replace(result, continuation=fit_continuation(statistics, spec, result.solution, rows))


def _select_weights(rows: BatchPipeline | None, spec: FitSpec) -> FitResult:
    """Each candidate selects its own degree, so they are compared by BIC: the likelihood, where degrees are equal."""
    if not (objective := spec.options.objective).is_squared:
        raise InputError(
            f'weights="auto" compares least-squares likelihoods, so it excludes {objective.format_loss()}. '
            'Give the weights as an expression, such as "1/x^2".'
        )
    rows = require_repeatable(rows, 'weights="auto"')
    spec = spec._replace(request=spec.request._replace(selects_weights=False))
    unweighted = estimate_model(rows, spec)
    weighted = [estimate_model(*problem) for problem in iter_weighted_problems(rows, spec, unweighted)]
    best = min([unweighted, *weighted], key=compute_bic)
    weights = best.design.encoding.weights
    reason = f"Of the weights 1, 1/x and 1/x², {format_expression(weights) if weights else '1'} is the most likely."
    return replace(best, selection_reason=f"{best.selection_reason} {reason}".strip())
