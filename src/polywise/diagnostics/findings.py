"""What is wrong with a fit, in sentences.

One fault triggers several tests: an outlier bends the curve, an omitted term correlates neighboring residuals, and
a growing variance produces outliers. So each fault is tested with the others removed or allowed for.
"""

import math

import numpy as np

from polywise.array_types import BoolArray, WeightKind
from polywise.data.pipeline import BatchPipeline
from polywise.diagnostics import messages
from polywise.diagnostics.added_terms import (
    AddedTermTest,
    accumulate_extended_gram,
    find_simpler_model,
    list_candidate_terms,
    refit_terms,
    run_added_term_tests,
)
from polywise.diagnostics.discounted import separate_discounted_rows
from polywise.diagnostics.influence import compute_residuals, is_exact_fit
from polywise.diagnostics.messages import RowNames
from polywise.diagnostics.outliers import SIGNIFICANCE_LEVEL, Outliers, find_outliers
from polywise.diagnostics.residual_tests import (
    Heteroscedasticity,
    ResidualTests,
    find_proportional_variance,
    run_residual_tests,
)
from polywise.numerics.basis.term_set import Monomial
from polywise.numerics.distributions import compute_f_test, compute_t_pvalue
from polywise.numerics.gram.gram import Gram
from polywise.results.fit_result import FitResult
from polywise.results.objective import LEAST_SQUARES

_ROUNDING_FACTOR = 1e3  # residuals within this many rounding errors of y show the arithmetic, not the data
_MAX_MASKED_ROWS = 60  # in so few rows, outliers and an omitted term can hide each other


def list_findings(
    result: FitResult, rows: BatchPipeline, gram: Gram, vif: dict[str, float], names: RowNames
) -> list[str]:
    if result.df_residual < 1:
        return [messages.describe_interpolation(result)]
    findings, rows = separate_discounted_rows(result, rows, names)
    tested = result if result.method.objective == LEAST_SQUARES else _refit_least_squares(result, rows)
    # The residuals of a minimax fit alternate by design.
    if (
        result.method.objective.loss != "minimax"
        and tested.df_residual >= 1
        and not is_exact_fit(tested, _ROUNDING_FACTOR)
    ):
        known_gram = None if result.loss_statistics.discounted_count else gram
        findings += _list_residual_findings(tested, rows, known_gram, names)
    return [finding for finding in (*findings, _check_collinearity(result, vif)) if finding]


def _refit_least_squares(result: FitResult, rows: BatchPipeline) -> FitResult:
    """The tests hold only for least-squares residuals."""
    gram = accumulate_extended_gram(result, rows, ())
    assert gram is not None
    return refit_terms(result, gram, result.degree)


def _list_residual_findings(
    result: FitResult, rows: BatchPipeline, known_gram: Gram | None, names: RowNames
) -> list[str]:
    """`known_gram` is of all the `rows`."""
    candidates = list_candidate_terms(result)
    outliers = find_outliers(result, rows)
    if not len(outliers.indices) and result.observation_count <= _MAX_MASKED_ROWS:
        outliers = _find_outliers_behind_curvature(result, rows, candidates) or outliers
    clean_rows = rows.add_step(lambda batch: outliers.mask_rows(result, batch))
    gram = accumulate_extended_gram(
        result,
        clean_rows,
        [monomial for monomials in candidates for monomial in monomials],
        None if len(outliers.indices) else known_gram,
    )
    assert gram is not None
    base = refit_terms(result, gram, result.degree)
    if is_exact_fit(base, _ROUNDING_FACTOR) or base.df_residual < 1:
        return _describe_outliers(result, names, outliers, np.ones(len(outliers.t), bool))

    level = SIGNIFICANCE_LEVEL / max(len(candidates), 1)
    significant = [test for test in run_added_term_tests(base, gram, candidates) if test.compute_pvalue() < level]
    significant.sort(key=AddedTermTest.compute_pvalue)
    added = {monomial for test in significant for monomial in test.monomials}
    extended = refit_terms(result, gram, max(result.degree, *map(len, added)), added) if added else base
    tests = (
        ResidualTests() if is_exact_fit(extended, _ROUNDING_FACTOR) else run_residual_tests(extended, base, clean_rows)
    )
    autocorrelation = tests.autocorrelation if _is_autocorrelated(extended, tests) else 0.0
    trend = (
        tests.heteroscedasticity if _is_heteroscedastic(extended, tests.heteroscedasticity, autocorrelation) else None
    )

    # Correlated or unequal errors make an added term look more significant than it is.
    drift = max(tests.autocorrelation * tests.difference_autocorrelation, 0) if autocorrelation else 0
    variance_inflation = (1 + drift) / max(1 - drift, 1 / result.observation_count) * (2 if trend else 1)
    omitted = next((test for test in significant if test.compute_pvalue(variance_inflation) < level), None)
    if omitted and drift > 0.25:  # the rows are sorted along the curvature, and more of it is left
        autocorrelation, trend = 0.0, None
    if not (omitted or trend or autocorrelation) and (column := find_proportional_variance(result, rows)) is not None:
        return [messages.describe_heteroscedasticity(result, column, is_increasing=True)]

    simpler = None if omitted or result.method.penalty else find_simpler_model(base, gram, clean_rows)
    is_confirmed = (
        _confirm_outliers(extended if omitted else base, outliers, trend) if omitted or trend else outliers.t != 0
    )
    unit_leverage = (
        [] if result.solution.terms.has_indicators else outliers.unit_leverage_indices
    )  # a level may have one row
    findings = [
        *_describe_outliers(result, names, outliers, is_confirmed),
        messages.describe_omitted_terms(result, omitted) if omitted else "",
        messages.describe_heteroscedasticity(result, trend.variable, trend.slope > 0) if trend else "",
        messages.describe_autocorrelation(result, autocorrelation) if autocorrelation else "",
        messages.describe_overfitting(result, *simpler) if simpler else "",
        messages.describe_unit_leverage(names, unit_leverage) if unit_leverage and not simpler else "",
    ]
    return findings if any(findings) else [_check_sigma(result)]


def _find_outliers_behind_curvature(
    result: FitResult, rows: BatchPipeline, candidates: list[tuple[Monomial, ...]]
) -> Outliers | None:
    """Gross outliers of the model with the next power of each variable."""
    powers = [monomial for monomial, *others in candidates if not others and len(set(monomial)) == 1]
    if not 0 < len(powers) <= (result.df_residual - 4) / 3:
        return None
    gram = accumulate_extended_gram(result, rows, powers)
    assert gram is not None
    extended = refit_terms(result, gram, gram.terms.degree, powers)
    if is_exact_fit(extended, _ROUNDING_FACTOR):
        return None
    outliers = find_outliers(extended, rows)
    return outliers if len(outliers.t) and np.abs(outliers.t).min() > 2 * outliers.critical_t else None


def _is_autocorrelated(result: FitResult, tests: ResidualTests) -> bool:
    autocorrelation, n = tests.autocorrelation, result.observation_count
    if result.schema.weight_kind == WeightKind.COUNTS or abs(autocorrelation) < 0.05:  # counted rows have no order
        return False
    # Fitting biases it down: by one term's worth at least, and by all of them if the rows are sorted.
    expected = -(result.solution.baseline_rank if autocorrelation > 0 else result.solution.rank) / n
    stderr = 1 / math.sqrt(n)
    if _is_heteroscedastic(result, tests.heteroscedasticity, 0.0):
        stderr = max(stderr, tests.autocorrelation_stderr)
    excess = (autocorrelation - expected) * math.copysign(1, autocorrelation)
    return excess > 0 and bool(compute_t_pvalue(excess / stderr, math.inf) < 2 * SIGNIFICANCE_LEVEL)


def _is_heteroscedastic(result: FitResult, trend: Heteroscedasticity | None, autocorrelation: float) -> bool:
    inflation = (
        (1 + autocorrelation**2) / (1 - autocorrelation**2) * result.observation_count / max(result.df_residual, 1)
    )
    return trend is not None and trend.compute_pvalue(result.df_residual, inflation) < SIGNIFICANCE_LEVEL


def _confirm_outliers(fit: FitResult, outliers: Outliers, trend: Heteroscedasticity | None) -> BoolArray:
    """Which outliers also lie far from a fit to the other rows, given the local variance."""
    residuals = compute_residuals(fit, outliers.rows)
    relative_sd = 1.5 * np.maximum(trend.predict_relative_sd(fit, outliers.rows), 1) if trend else 1
    variance_inflation = 1 + 10 * residuals.leverage  # a fit with curvature left in it is worst at its ends
    return (
        np.abs(residuals.normalized) * np.sqrt(fit.df_residual / variance_inflation) > outliers.critical_t * relative_sd
    )


def _describe_outliers(result: FitResult, names: RowNames, outliers: Outliers, is_confirmed: BoolArray) -> list[str]:
    is_outlier = np.abs(outliers.t) > outliers.critical_t
    is_remote = compute_residuals(result, outliers.rows).leverage > min(
        2 * result.solution.rank / result.observation_count, 0.5
    )
    is_influential = is_confirmed & (outliers.cooks > 1) & (is_remote | ~is_outlier)
    others, findings = np.flatnonzero(is_confirmed & ~is_influential), []
    if is_influential.any():
        indices, cooks = outliers.indices[is_influential], outliers.cooks[is_influential].max()
        findings.append(
            messages.describe_influential_rows(result, names, indices, cooks, bool(is_outlier[is_influential].all()))
        )
    if len(others) == 1:
        index, y, t = (np.asarray(values)[others[0]] for values in (outliers.indices, outliers.rows.y, outliers.t))
        findings.append(messages.describe_outlier(result, names, index, y, t))
    elif len(others):
        unlisted_count = outliers.unlisted_count if is_confirmed.all() else 0
        findings.append(messages.describe_outliers(result, names, outliers.indices[others], unlisted_count))
    return findings


def _check_sigma(result: FitResult) -> str:
    if result.schema.weight_kind != WeightKind.SIGMA or result.method.penalty or 0.9 < result.residual_sd < 1.1:
        return ""
    p = compute_f_test(result.solution.residual_norm, 0.0, result.df_residual, 1.0, math.inf)[1]
    return messages.describe_wrong_sigma(result.residual_sd) if min(p, 1 - p) < SIGNIFICANCE_LEVEL / 2 else ""


def _check_collinearity(result: FitResult, vif: dict[str, float]) -> str:
    def is_significant(factor: float) -> bool:  # among few rows, unrelated columns can be correlated by chance
        p = compute_f_test(math.sqrt(factor), 1.0, len(vif) - 1, 1.0, result.observation_count - len(vif))[1]
        return bool(p < SIGNIFICANCE_LEVEL / len(vif))

    design, used = result.design, {variable for monomial in result.monomials for variable in monomial}
    high = [v for v in sorted(used) if (factor := vif.get(design.variables[v].name, 0)) > 10 and is_significant(factor)]
    if result.method.penalty or len({column for v in high for column in design.list_source_columns(v)}) < 2:
        return ""
    return messages.describe_collinearity({design.variables[v].name: vif[design.variables[v].name] for v in high})
