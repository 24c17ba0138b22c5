"""The text of each finding: what was seen, why it matters, and the argument that deals with it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from polywise.array_types import Array, IntArray
from polywise.diagnostics.added_terms import AddedTermTest, is_constrained
from polywise.diagnostics.finding import Argument, Finding
from polywise.diagnostics.residual_tests import FITTED_VALUE
from polywise.formatting import format_names
from polywise.results.fit_result import FitResult

_MAX_NAMED_ROWS = 5


class RowNames(NamedTuple):
    """How findings refer to rows: by number from 1 and, if pandas gave them one, by label."""

    labels: Any = None
    source_indices: IntArray | None = None  # of each row, where the rows are a sample

    def list_numbers(self, indices: Sequence[int] | Array) -> list[int]:
        return sorted(
            1 + int(index if self.source_indices is None else self.source_indices[index]) for index in indices
        )

    def format_rows(self, indices: Sequence[int] | Array, unlisted_count: int = 0) -> str:
        names = [
            f"{number:,}" + ("" if self.labels is None else f" (index {_format_label(self.labels[number - 1])})")
            for number in self.list_numbers(indices[:_MAX_NAMED_ROWS])
        ]
        if more := len(indices) - len(names) + unlisted_count:
            names.append(f"{more:,} more")
        return f"Row {names[0]}" if len(names) == 1 else f"Rows {', '.join(names[:-1])} and {names[-1]}"

    def append_remedy(self, text: str, result: FitResult, indices: Sequence[int] | Array) -> Finding:
        pronoun = "it" if len(indices) == 1 else "them"
        numbers = sorted([*result.design.encoding.dropped_rows, *self.list_numbers(indices)])
        return Finding(
            f"{text} Check {pronoun} for errors; omit {pronoun} with ",
            "drop_rows" if len(indices) > _MAX_NAMED_ROWS else Argument("drop_rows", numbers),
            f", or discount {pronoun} with ",
            Argument("loss", "bisquare"),
            ".",
        )


def describe_influential_rows(
    result: FitResult, names: RowNames, indices: Array, cooks: float, are_outliers: bool
) -> str:
    is_single = len(indices) == 1
    kind = ("an influential outlier" if is_single else "influential outliers") if are_outliers else "influential"
    text = (
        f"{names.format_rows(indices)} {'is' if is_single else 'are'} {kind} (Cook's distance "
        f"{'up to ' * (not is_single)}{_format_approximately(cooks)}): off the trend of the other rows, where few of "
        f"those constrain the curve."
    )
    return names.append_remedy(text, result, indices)


def describe_outlier(result: FitResult, names: RowNames, index: int, y: float, t: float) -> str:
    distance = f"{_format_approximately(abs(t))} standard deviations" if abs(t) < 1e3 else "far"
    text = (
        f"{names.format_rows([index])} is an outlier: its {result.design.fitted_response_name!r} of "
        f"{y + result.schema.response.offset:.6g} lies {distance} {'above' if t > 0 else 'below'} what the other rows "
        f"predict."
    )
    return names.append_remedy(text, result, [index])


def describe_outliers(result: FitResult, names: RowNames, indices: Array, unlisted_count: int) -> str:
    text = (
        f"{names.format_rows(indices, unlisted_count)} are outliers: their {result.design.fitted_response_name!r} lies "
        f"far from what the other rows predict."
    )
    return names.append_remedy(text, result, indices)


def describe_discounted_rows(result: FitResult, names: RowNames, indices: list[int], unlisted_count: int) -> str:
    predicate, pronoun = ("is an outlier", "it") if len(indices) == 1 else ("are outliers", "them")
    return Finding(
        f"{names.format_rows(indices, unlisted_count)} {predicate}, and ",
        Argument("loss", result.method.objective.loss),
        f" discounted {pronoun}. Check {pronoun} for errors.",
    )


def describe_unit_leverage(names: RowNames, indices: list[int]) -> str:
    verb, pronoun = ("is", "it") if len(indices) == 1 else ("are", "them")
    return (
        f"{names.format_rows(indices)} {verb} influential (leverage 1): no other row checks {pronoun}, so the curve "
        f"passes through {pronoun} whatever the error. Add rows nearby, or use a lower degree."
    )


def describe_omitted_terms(result: FitResult, test: AddedTermTest) -> str:
    variables = [result.design.variables[variable] for variable in dict.fromkeys(test.monomials[0])]
    names = [variable.name for variable in sorted(variables, key=lambda variable: variable.is_categorical)]
    fraction = f"{_format_approximately(min(100 * test.explained_fraction, 100))}% of their sum of squares"
    unconstrained = ("a fit without ", Argument("intercept", False), " or through.")
    if not names:
        return Finding(f"The residuals have a nonzero mean, which makes up {fraction}. Try ", *unconstrained)
    term = result.design.format_monomial(test.monomials[0])
    if any(variable.is_categorical for variable in variables):
        return (
            f"The slope of {names[0]!r} differs between the levels of {names[1]!r}: in the residuals, that makes up "
            f"{fraction}. Add {term!r} to terms or to the formula."
        )
    pattern = (
        f"still follow {names[0]!r}" if len(names) == 1 else f"follow a product of {' and '.join(map(repr, names))}"
    )
    text = (
        f"Curvature is left over: the residuals {pattern}, which makes up {fraction}. "
        f"Try a higher degree, or add {term!r} to terms"
    )
    return Finding(f"{text}, or ", *unconstrained) if is_constrained(result) else f"{text}."


def describe_heteroscedasticity(result: FitResult, variable: int, is_increasing: bool) -> str:
    name = "the fitted value" if variable == FITTED_VALUE else repr(result.design.variables[variable].name)
    can_select = is_increasing and len(result.schema.columns) == 1 and result.ranges.minimum[0] > 0
    is_allowed_for = result.covariance is not None and result.covariance.kind != "AR1"
    return Finding(
        f"Heteroscedasticity: the residual variance {'increases' if is_increasing else 'decreases'} with {name}, so "
        f"{'prediction ' * is_allowed_for}intervals are too narrow at one end and too wide at the other. Use ",
        Argument("weights", "auto") if can_select and not result.schema.weight_kind else "weights of 1 / variance",
        *(() if is_allowed_for else (", ", Argument("cov_type", "HC3"), ",")),
        f" or a transform of {result.schema.response.name!r} such as its log.",
    )


def describe_autocorrelation(result: FitResult, autocorrelation: float) -> str:
    seen = f"The residuals show serial correlation ({autocorrelation:.2f} at lag 1)"
    advice = "Look for a drift, a cycle or an omitted column"
    if result.covariance and not result.covariance.kind.startswith("HC"):
        return f"{seen}, for which the standard errors allow. {advice}."
    direction = "small" if autocorrelation > 0 else "large"
    return Finding(
        f"{seen}, so standard errors may be too {direction}. {advice}, or use ", Argument("cov_type", "HAC"), "."
    )


def describe_overfitting(result: FitResult, degree: int, ratio: float) -> str:
    comparison = f"{100 * (ratio - 1):.0f}% larger" if ratio < 2 else f"{_format_approximately(ratio)} times as large"
    return Finding(
        f"The model overfits: degree {degree} describes these rows about as well as degree {result.degree}, whose "
        f"leave-one-out error is {comparison}. Use ",
        Argument("degree", degree),
        ", or ridge.",
    )


def describe_wrong_sigma(ratio: float) -> str:
    return (
        f"The residuals are {_format_approximately(ratio)} times as large as sigma says, so the standard errors are "
        f"too {'small' if ratio > 1 else 'large'}. Check sigma, or pass 1 / sigma² as weights to rescale them."
    )


def describe_collinearity(factors: dict[str, float]) -> str:
    return (
        f"The columns {format_names(list(factors), 8)} are collinear (VIF up to "
        f"{_format_approximately(max(factors.values()))}), so their separate coefficients are imprecise. Predictions "
        "near these rows still hold. For stable coefficients, use exclude or ridge."
    )


def describe_interpolation(result: FitResult) -> str:
    return (
        f"The model overfits: it has a term for each of its {result.observation_count:,} rows, so it passes through "
        "them whatever their noise. Use a lower degree or more rows."
    )


def _format_label(label: object) -> str:
    return repr(label) if type(label) is str else str(label).removesuffix(" 00:00:00")


def _format_approximately(value: float) -> str:
    return f"{value:,.0f}" if 10 <= value < 1e6 else f"{value:.2g}".replace("inf", "infinity")
