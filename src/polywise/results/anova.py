"""Tests of terms and of nested models, and the table of coefficients."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from polywise.errors import InputError
from polywise.formatting import format_names
from polywise.numerics.basis.term_set import Monomial, divide_monomial
from polywise.results.coefficients import list_coefficient_names
from polywise.results.fit_result import FitResult
from polywise.results.hypotheses import HypothesisBuilder, compute_reduction_norm, compute_wald_norm
from polywise.results.inference import FTest, compute_wald_test, get_error_scale, infer_coefficients
from polywise.table import Table


def compute_coefficient_table(result: FitResult, level: float) -> Table:
    inference = infer_coefficients(result)
    lower, upper = inference.compute_intervals(level).T
    estimates = {"coef": inference.coefficients, "stderr": inference.standard_errors}
    tests = {"t": inference.t_values, "p": inference.p_values, "lower": lower, "upper": upper}
    return Table({"term": list_coefficient_names(result), **estimates, **tests})


def compute_anova(result: FitResult) -> Table:
    """A row for each monomial but the intercept, tested given all those that do not contain it (type II).

    Aliased terms count as absent. A row is NaN if no curve without its monomial passes through the fixed points.
    """
    builder, indices = HypothesisBuilder(result), _group_terms(result)
    indices.pop((), None)
    multiples = _find_multiples(indices)
    norms = np.full((2, len(indices)), np.nan)
    for row, (monomial, own) in enumerate(indices.items()):
        given = [index for multiple in multiples[monomial] for index in indices[multiple]]
        if own and (contrasts := builder.create_contrasts([*given, *own])):
            classical_norm = math.hypot(*contrasts.estimates[len(given) :])
            norms[:, row] = classical_norm, compute_wald_norm(result, contrasts, len(given))
    df = np.array([len(own) for own in indices.values()], np.int64)
    f, p = compute_wald_test(result, norms[1], df)
    names = np.array([result.design.format_monomial(monomial) for monomial in indices], str)
    with np.errstate(over="ignore"):
        return Table({"term": names, "df": df, "sum_sq": norms[0] ** 2, "f": f, "p": p})


def compute_joint_test(result: FitResult, names: str | Iterable[str]) -> FTest:
    """That the coefficients with these names are all 0. The name of a monomial stands for all its coefficients."""
    df = get_error_scale(result).df
    requested = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not requested or not all(isinstance(name, str) for name in requested):
        raise InputError(f'terms must be a list of term names, such as ["x^2", "x^3"], got {names!r}.')
    tested = {index for name in requested for index in _resolve_term_name(result, name)} - {*result.solution.aliased}
    if not tested:
        raise InputError(f"The terms {format_names(requested)} are aliased, so the data cannot test them.")
    contrasts = HypothesisBuilder(result).create_contrasts(sorted(tested, reverse=True))
    if contrasts is None:
        raise InputError(
            f"The points in through constrain the terms {format_names(requested)}, so they cannot be tested together. "
            "Test fewer terms."
        )
    f, p = compute_wald_test(result, compute_wald_norm(result, contrasts), len(tested))
    return FTest(float(f), float(p), (len(tested), df))


def compare_nested_fits(results: Sequence[FitResult]) -> Table:
    """Each fit against the one before it, with the error variance and the covariance of the largest fit."""
    largest = max(results, key=lambda result: result.solution.rank)
    for result in results:
        get_error_scale(result)  # refuses a fit that has no valid tests
        _check_same_rows(result, largest)
    ranks, norms = np.array([(result.solution.rank, result.solution.residual_norm) for result in results]).T
    pairs = (sorted(pair, key=lambda result: result.solution.rank) for pair in pairwise(results))
    test_norms = [_compute_step_norm(smaller, larger, largest) for smaller, larger in pairs]
    df = np.append(np.nan, np.abs(np.diff(ranks)))
    f, p = compute_wald_test(largest, np.array([np.nan, *test_norms]), df)
    with np.errstate(over="ignore", invalid="ignore"):
        columns = {"df_residual": [result.df_residual for result in results], "rss": norms**2, "df": df}
        sum_sq = np.append(np.nan, np.abs(np.diff(norms)) * (norms[1:] + norms[:-1]))
    return Table({"model": np.arange(1, len(results) + 1), **columns, "sum_sq": sum_sq, "f": f, "p": p})


def _compute_step_norm(smaller: FitResult, larger: FitResult, largest: FitResult) -> float:
    """The norm for `compute_wald_test` of what `larger` adds to `smaller`."""
    _check_nested(smaller, larger)
    is_classical = largest.covariance is None and not largest.method.objective.is_robust
    if is_classical or smaller.solution.rank == larger.solution.rank:
        return float(compute_reduction_norm(smaller.solution.residual_norm, larger.solution.residual_norm))
    has_names = all(fit.schema.has_names for fit in (smaller, larger, largest))
    keys = zip(_list_term_keys(largest, has_names), largest.coding.reported, strict=True)
    indices = {key: index for key, index in keys if index not in largest.solution.aliased}
    given, tested = (indices.keys() - _list_term_keys(fit, has_names) for fit in (larger, smaller))
    contrasts = None
    if len(tested) == largest.solution.rank - smaller.solution.rank and given <= tested:
        ordered = [*sorted(given), *sorted(tested - given)]
        contrasts = HypothesisBuilder(largest).create_contrasts([indices[key] for key in ordered])
    if contrasts is None:
        raise InputError(
            "With a robust loss or covariance, or correlated errors, anova needs models whose terms are among those "
            'of the largest. Fit that one by least squares with cov_type="classical", or use its test method.'
        )
    return compute_wald_norm(largest, contrasts, len(given))


def _list_term_keys(result: FitResult, has_names: bool) -> list[str]:
    """Text that identifies each coefficient across models: by its columns' names, or else by their positions."""
    if has_names:
        return [_normalize_name(name) for name in list_coefficient_names(result)]
    return [repr(result.solution.terms.members[index]) for index in result.coding.reported]


def _check_same_rows(result: FitResult, other: FitResult) -> None:
    if result.observation_count != other.observation_count:
        raise InputError(
            f"anova needs models of the same rows, but one has {result.observation_count:,} and another "
            f"{other.observation_count:,}. Drop the rows with a missing value before fitting."
        )
    if result.method.objective.loss != other.method.objective.loss:
        raise InputError("anova needs models with the same loss, and these differ. Fit them with one loss.")
    first, second = ((fit.totals.weight_sum, fit.solution.total_norm) for fit in (result, other))
    has_same_mean = math.isclose(result.response_mean, other.response_mean, abs_tol=1e-8 * result.response_sd)
    if not (has_same_mean and np.allclose(first, second, rtol=1e-8, atol=0)):
        raise InputError("anova needs models of the same y and weights, and these differ. Compare their aic instead.")


def _check_nested(smaller: FitResult, larger: FitResult) -> None:
    """Terms are compared by name. An expression, or a column with other levels, can nest under another name."""
    excess = larger.solution.residual_norm - smaller.solution.residual_norm
    if larger.method.objective.is_squared and excess > 1e-8 * (
        larger.solution.total_norm + larger.solution.residual_norm
    ):
        raise InputError(
            "anova needs nested models, but one with no fewer terms fits worse. Compare their aic instead."
        )
    inner, outer = (
        {_normalize_name(fit.design.format_monomial(monomial)) for monomial in fit.solution.monomials}
        for fit in (smaller, larger)
    )
    old_levels, new_levels = _list_categorical_names(smaller), _list_categorical_names(larger)
    is_regrouped = (new_levels - old_levels) and (
        old_levels - new_levels or new_levels & {*smaller.schema.names} - old_levels
    )
    is_decidable = smaller.schema.has_names and larger.schema.has_names and not is_regrouped
    if is_decidable and (absent := inner - outer - {column.name for column in smaller.design.encoding.derived_columns}):
        raise InputError(
            f"anova needs nested models, but the larger one lacks {format_names(sorted(absent))}. "
            "Add those terms, or compare the models' aic instead."
        )


def _list_categorical_names(result: FitResult) -> set[str]:
    return {column.name for column in result.schema.columns if column.is_categorical}


def _group_terms(result: FitResult) -> dict[Monomial, list[int]]:
    """For each monomial with a coefficient, the indices of its terms that are not aliased."""
    groups: dict[Monomial, list[int]] = {}
    members, aliased = result.solution.terms.members, {*result.solution.aliased}
    for index in result.coding.reported:
        groups.setdefault(members[index].monomial, []).extend([] if index in aliased else [index])
    return groups


def _find_multiples(monomials: Iterable[Monomial]) -> dict[Monomial, list[Monomial]]:
    """For each divisor, those of `monomials` that contain it, from the last to the first."""
    multiples = defaultdict(list)
    for monomial in reversed(list(monomials)):
        divisors = {monomial}
        while divisors := {divide_monomial(divisor, variable) for divisor in divisors for variable in divisor}:
            for divisor in divisors:
                multiples[divisor].append(monomial)
    return multiples


def _resolve_term_name(result: FitResult, name: str) -> list[int]:
    reported, members, names = result.coding.reported, result.solution.terms.members, list_coefficient_names(result)
    if name in names:
        return [reported[names.index(name)]]
    matches = [
        index
        for index, own_name in zip(reported, names, strict=True)
        if _normalize_name(name)
        in map(_normalize_name, (own_name, result.design.format_monomial(members[index].monomial)))
    ]
    if not matches:
        raise InputError(f"The model has no term {name!r}. Its terms are {format_names(names)}.")
    return matches


def _normalize_name(name: str) -> str:
    """The same text for any order of the factors."""
    return "*".join(sorted(factor.strip() for factor in name.replace("**", "^").replace(":", "*").split("*")))
