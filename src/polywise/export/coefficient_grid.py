"""The table of coefficients for people: in the form of the equation, and with tests that do not depend on an origin."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from polywise.array_types import FloatArray
from polywise.export.precision import select_stable_representation
from polywise.export.representation import create_shifted_form, shift_scaling
from polywise.export.sections import Grid, format_pvalue
from polywise.formatting import format_number
from polywise.results.anova import compute_anova
from polywise.results.coefficients import compute_coefficients, list_coefficient_names
from polywise.results.fit_result import FitResult
from polywise.results.inference import explain_missing_intervals, get_error_scale, infer_coefficients

_MAX_ANOVA_TERMS = 400


def has_standard_errors(result: FitResult) -> bool:
    return not explain_missing_intervals(result) and get_error_scale(result).sd > 0


def is_hierarchical(result: FitResult) -> bool:
    """Whether every divisor of a term is a term, so that a shift of the origin adds none."""
    return result.solution.estimated == result.solution.terms.non_reference_indices


def create_coefficient_grid(result: FitResult) -> Grid:
    names, centered = list_coefficient_names(result), result
    if is_hierarchical(result) and result.degree and (form := select_stable_representation(result, None)).nodes.any():
        centers = (create_shifted_form(result) if form.is_newton else form).nodes[:, 0]
        centered = rescale_result(result, centers, np.ones_like(centers))
        names = _list_centered_names(result, centers)
    return list_estimate_rows(centered, names, _list_term_pvalues(result) if has_standard_errors(result) else [])


def rescale_result(result: FitResult, centers: FloatArray, scales: FloatArray) -> FitResult:
    """The same fit, whose coefficients are for the variables (x - center) * scale. Only those may be read from it."""
    return replace(result, coefficient_scaling=shift_scaling(result, centers, scales))


def list_estimate_rows(result: FitResult, names: list[str], p_values: list[float]) -> Grid:
    if not has_standard_errors(result):
        return [
            ["term", "coefficient"],
            *([name, format_number(c)] for name, c in zip(names, compute_coefficients(result), strict=True)),
        ]
    inference, grid = infer_coefficients(result), [["term", "coefficient", "std. error", "95% from", "95% to", "p"]]
    estimates = zip(inference.coefficients, inference.standard_errors, inference.compute_intervals(0.95), strict=True)
    for name, p, (value, error, ends) in zip(names, p_values, estimates, strict=True):
        if math.isnan(error):
            grid.append([name, format_number(value), "aliased", "", "", ""])
            continue
        ratio = abs(value) / error if error else 1
        digits = min(math.ceil(math.log10(ratio)) + 2, 17) if 1e4 < ratio < math.inf else 6  # to tell the ends apart
        lower, upper = (format_number(end, digits) for end in ends)
        grid.append([name, format_number(value, digits), format_number(error), lower, upper, format_pvalue(p)])
    return grid


def _list_term_pvalues(result: FitResult) -> list[float]:
    """The type II p-value of each monomial, at its first coefficient."""
    terms, reported = result.solution.terms, result.coding.reported
    if terms.size > _MAX_ANOVA_TERMS:  # then only for the terms that no other contains, whose t test is that test
        divisors = {*terms.horner_table[:, 0].tolist()}
        p_values = infer_coefficients(result).p_values.tolist()
        return [
            math.nan if index in divisors or terms.members[index].cell else p
            for index, p in zip(reported, p_values, strict=True)
        ]
    monomials = [terms.members[index].monomial for index in reported]
    by_monomial = dict(zip(filter(None, dict.fromkeys(monomials)), compute_anova(result)["p"].tolist(), strict=True))
    return [by_monomial.pop(monomial, math.nan) for monomial in monomials]


def _list_centered_names(result: FitResult, centers: FloatArray) -> list[str]:
    design, names = result.design, []
    for index, name in zip(result.coding.reported, list_coefficient_names(result), strict=True):
        numeric, cell = result.solution.terms.members[index]
        factors = []
        for variable, power in Counter(numeric).items():
            factor, center = design.format_monomial((variable,)), centers.item(variable)
            if shift := center + design.variables[variable].offset * (design.variables[variable].kind != "date"):
                factor = f"({factor} {'-' if shift > 0 else '+'} {repr(abs(shift)).removesuffix('.0')})"
                factors.append(factor if power == 1 else f"{factor}^{power}")
            else:
                factors.append(design.format_monomial((variable,) * power))
        levels = [f"{design.variables[v].name}[{design.variables[v].levels[level]}]" for v, level in cell]
        names.append("*".join([*factors, *levels]) if numeric else name)
    return names
