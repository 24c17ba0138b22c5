"""A fit in words and tables, for a terminal and for a notebook."""

from __future__ import annotations

import html
import math
import re
from typing import NamedTuple

from polywise.array_types import WeightKind
from polywise.design.expression import format_expression
from polywise.export.aliases import shorten_names
from polywise.export.coefficient_grid import create_coefficient_grid, has_standard_errors
from polywise.export.equation import render_equation
from polywise.export.sections import Grid, format_fitting_grid, format_pvalue
from polywise.formatting import (
    format_html_grid,
    format_number,
    format_text_grid,
    get_line_width,
    measure_width,
    wrap_text,
    wrap_words,
)
from polywise.results import goodness_of_fit
from polywise.results.fit_result import FitResult
from polywise.results.importance import compute_column_importance
from polywise.results.inference import compute_overall_f_test, explain_invalid_inference
from polywise.results.notes import list_fit_warnings
from polywise.results.objective import LEAST_SQUARES
from polywise.results.objective_notes import list_objective_notes
from polywise.results.time_units import describe_time_unit

_MAX_TITLE_NAMES_WIDTH = 48
_MAX_EQUATION_TERMS, _MAX_SEARCHED_TERMS = 100, 40
_MIN_RANKED_COLUMNS, _MAX_RANKED_COLUMNS = 4, 20


class SummaryParts(NamedTuple):
    """The pieces of a summary, as plain text in which long names are replaced by aliases."""

    title: str
    assessment: list[str]  # sentences on how good the fit is, and why it was selected
    equation: list[str]  # its lines; none for a very large model
    coefficients: Grid
    statistics: list[tuple[str, str]]
    notes: list[str]  # sentences on how to read the table, and on what was not used
    legend: dict[str, str]  # the full name of each alias
    importance: Grid  # empty for few columns


class Summary(str):
    """A summary's text, which shows without quotes at a prompt and as tables in a notebook."""

    markup = ""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.markup


def create_summary(result: FitResult) -> Summary:
    parts = build_summary_parts(result)
    if result.selection and (count := len(parts.coefficients) - 1) > _MAX_SEARCHED_TERMS:
        note = f"The {count:,} terms are not listed. For them, use coef_table() and equation(), or --json and --report."
        parts = parts._replace(equation=[], coefficients=[], notes=[note, *_list_notes(result)])
    statistics = [f"{name} {value}" for name, value in parts.statistics]
    legend = [f"{alias} = {name.strip()}" for alias, name in parts.legend.items()]
    blocks = [
        "\n".join(map(wrap_text, [parts.title, *parts.assessment])),
        format_text_grid(parts.importance) if parts.importance else "",
        "\n".join(wrap_words(re.split(r"(?<![-+=<]) (?![<])", line), indent="    ") for line in parts.equation),
        format_fitting_grid(parts.coefficients) if parts.coefficients else "",
        _wrap_statistics(statistics),
        "\n".join(map(wrap_text, parts.notes)),
        "\n".join(wrap_text(line, indent="    ") for line in legend),
    ]
    summary = Summary("\n\n".join(filter(None, blocks)))
    texts = (parts.assessment, parts.equation, [" · ".join(statistics)], parts.notes, legend)
    assessment, equation, *footer = ("<br>".join(map(html.escape, lines)) for lines in texts)
    importance, coefficients = (
        format_html_grid(grid) if grid else "" for grid in (parts.importance, parts.coefficients)
    )
    summary.markup = (
        # The class keeps a notebook from reading a column name with two $ in it as mathematics.
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(parts.title)}</b><br>{assessment}</p>'
        f"{importance}<p><code>{equation}</code></p>"
        f"{coefficients}{''.join(f'<p>{text}</p>' for text in footer if text)}</div>"
    )
    return summary


def build_summary_parts(result: FitResult) -> SummaryParts:
    result, legend = shorten_names(result)
    has_short_equation = len(result.solution.estimated) <= _MAX_EQUATION_TERMS
    return SummaryParts(
        _format_title(result),
        _assess_fit(result),
        render_equation(result).splitlines() if has_short_equation else [],
        create_coefficient_grid(result),
        _list_statistics(result),
        [*filter(None, [_describe_errors(result)]), *_list_notes(result)],
        legend,
        _create_importance_grid(result),
    )


def _wrap_statistics(statistics: list[str]) -> str:
    """One line if they fit; otherwise AIC and BIC stay together."""
    if len(line := "   ".join(statistics)) <= get_line_width():
        return line
    return wrap_words(re.split(r"   (?!BIC)", line), separator="   ")


def _format_title(result: FitResult) -> str:
    names = [result.schema.columns[column].name for column in result.active_columns] or result.schema.names
    listed, n = ", ".join(names), result.observation_count
    if measure_width(listed) > _MAX_TITLE_NAMES_WIDTH:
        listed = f"{len(names):,} columns"
    size = f"{len(result.coding.reported):,} terms up to " * (bool(result.selection) and result.degree > 1)
    return f"{result.design.fitted_response_name} on {listed}: {size}degree {result.degree}, {n:,} row{'s' * (n != 1)}"


def _assess_fit(result: FitResult) -> list[str]:
    response, r2 = result.design.fitted_response_name, goodness_of_fit.compute_r_squared(result)
    error = f"; RMSE = {result.rmse:.4g}" if result.rmse else ", and passes through every row"
    if math.isnan(r2):
        sentences = [f"{response} is constant, so there is no variation to explain."]
    elif r2 < 0:
        sentences = [f"The fit is worse than the mean of {response} alone{error}."]
    else:
        fraction = "over 99.9%" if r2 > 0.999 and result.rmse else f"{r2:.1%}"
        sentences = [f"The fit explains {fraction} of the variation in {response}{error}."]
    if has_standard_errors(result) and result.rmse and not math.isnan((test := compute_overall_f_test(result)).p):
        df = f"{test.df[0]}" if math.isinf(test.df[1]) else f"{test.df[0]} and {round(test.df[1], 1):,}"
        p = "< 0.0001" if test.p < 1e-4 else f"= {format_pvalue(test.p)}"
        significance = "significant" if test.p < 0.05 else "not significant"
        f = f"{test.f:,.0f}" if 1e4 <= test.f < 1e9 else f"{test.f:.5g}"
        sentences.append(f"It is {significance} at the 0.05 level (F = {f} on {df} degrees of freedom, p {p}).")
    sentences += [
        *list_objective_notes(result),
        result.selection_reason,
        result.covariance.describe() if result.covariance else "",
    ]
    return list(filter(None, sentences))


def _list_statistics(result: FitResult) -> list[tuple[str, str]]:
    values = {
        "R²": goodness_of_fit.compute_r_squared(result),
        "adjusted R²": goodness_of_fit.compute_adjusted_r_squared(result),
    }
    if not result.method.intercept:
        values["uncentered R²"] = goodness_of_fit.compute_uncentered_r_squared(result)
    values |= {"RMSE": result.rmse, "residual SD": result.residual_sd}
    if result.method.objective.is_squared:
        values |= {"AIC": goodness_of_fit.compute_aic(result), "BIC": goodness_of_fit.compute_bic(result)}
    return [(name, _format_r2(value) if "R²" in name else format_number(value)) for name, value in values.items()]


def _format_r2(r2: float) -> str:
    """With enough digits that an inexact fit does not read as 1."""
    return format_number(r2, min(math.ceil(-math.log10(1 - r2)) + 1, 16) if 0 < 1 - r2 < 1e-5 else 6)


def _create_importance_grid(result: FitResult) -> Grid:
    if (
        len(result.active_columns) < _MIN_RANKED_COLUMNS
        or explain_invalid_inference(result)
        or not result.solution.total_norm
    ):
        return []
    ranked = sorted(compute_column_importance(result).items(), key=lambda item: -item[1])
    largest = ranked[0][1] or 1
    rows = [
        [result.schema.columns[column].name, f"{loss:.1%} {'#' * round(12 * loss / largest):<12}"]
        for column, loss in ranked[:_MAX_RANKED_COLUMNS]
    ]
    more = [[f"{len(ranked) - len(rows):,} more", ""]] if len(ranked) > len(rows) else []
    return [["column", "R² lost without it"], *rows, *more]


def _list_notes(result: FitResult) -> list[str]:
    schema, encoding, notes = result.schema, result.design.encoding, []
    if encoding.response:
        units = f" Predictions are in the units of {schema.response.name}." if encoding.response.inverse else ""
        notes.append(
            f"The coefficients, R² and RMSE are on the transformed scale, {result.design.fitted_response_name}.{units}"
        )
    weights = (
        f" The {schema.weight_kind.argument} are {format_expression(encoding.weights)}." if encoding.weights else ""
    )
    if schema.weight_kind:
        meanings = {
            WeightKind.WEIGHTS: "Rows are weighted by their relative precision.",
            WeightKind.SIGMA: "Standard errors follow from the given sigma, not from the residuals.",
            WeightKind.COUNTS: "Each row counts as often as it occurred.",
        }
        is_relative = schema.weight_kind == WeightKind.SIGMA and result.method.objective != LEAST_SQUARES
        notes.append(meanings[WeightKind.WEIGHTS if is_relative else schema.weight_kind] + weights)
    if result.method.fixed_points is not None:
        count = len(result.method.fixed_points)
        notes.append(f"The curve is constrained to {count} fixed point{'s' * (count > 1)}.")
    baselines = []
    for index in result.active_columns or range(len(schema.columns)):
        column, indices = schema.columns[index], result.solution.terms.slices.get((index,))
        if unit := describe_time_unit(result, index):
            notes.append(f"{column.name} counts {unit}.")
        elif (
            column.is_categorical
            and indices
            and indices[1:]
            and indices[1] in result.coding.reported
            and indices[0] not in result.coding.reported
        ):
            baselines.append(f"{column.name}[{column.levels[0]}]")
    if baselines:
        notes.append(
            f"Levels are measured from the reference level{'s' * (len(baselines) > 1)} {', '.join(baselines)}."
        )
    if count := len(encoding.dropped_rows):
        notes.append(f"drop_rows omitted {count:,} row{'s' * (count > 1)}.")
    return notes + list_fit_warnings(result)


def _describe_errors(result: FitResult) -> str:
    if penalty := result.method.penalty:
        return (
            f"A {penalty.name} penalty of {penalty.alpha:.4g} shrinks the coefficients, leaving "
            f"{result.solution.rank:.4g} effective terms. It biases them too, so they have no standard errors."
        )
    if reason := explain_invalid_inference(result):
        return f"There are no standard errors: {reason}."
    if has_standard_errors(result):
        if result.degree < 2 and not any(result.solution.terms.members[i].cell for i in result.coding.reported):
            return ""  # each p is then the usual t test
        return (
            "p tests each term, with all its levels, given the terms that do not contain it (type II ANOVA), "
            "so it can differ from what a coefficient's interval suggests."
        )
    if result.df_residual:
        return "The fit is exact, so its coefficients have no error to report."
    return "The fit has as many terms as rows, so no degree of freedom is left to estimate its errors."
