"""The tables of a designed experiment: the ANOVA with lack of fit, and the effects in coded units."""

import math

import numpy as np

from polywise.array_types import FloatArray
from polywise.diagnostics.diagnosis import Diagnosis, collect_used_rows, get_lack_of_fit
from polywise.export.aliases import shorten_names
from polywise.export.coefficient_grid import has_standard_errors, is_hierarchical, list_estimate_rows, rescale_result
from polywise.export.representation import get_printed_scaling
from polywise.export.sections import Section, format_pvalue
from polywise.formatting import format_number
from polywise.results.anova import compute_anova
from polywise.results.coefficients import list_coefficient_names
from polywise.results.fit_result import FitResult
from polywise.results.inference import infer_coefficients

_MAX_RUNS, _MAX_FACTOR_LEVELS = 500, 7


def is_designed_experiment(result: FitResult, diagnosis: Diagnosis) -> bool:
    """Whether there are two factors or more, each set to a few values."""
    factors = [column for column in result.design.numeric_columns if result.schema.columns[column].kind != "date"]
    if len(result.schema.columns) < 2 or not factors or result.totals.row_count > _MAX_RUNS:
        return False
    x = collect_used_rows(diagnosis).x
    return all(
        len(np.unique(x[column])) <= min(_MAX_FACTOR_LEVELS, len(x[column]) / 2)
        for column in result.design.numeric_columns
    )


def list_experiment_sections(result: FitResult, diagnosis: Diagnosis) -> list[Section]:
    """The ANOVA if the fit has tests, and the coded coefficients if it is a designed experiment."""
    aliased = shorten_names(result)[0]
    sections = [_create_anova_section(aliased, diagnosis)] if has_standard_errors(result) else []
    if is_designed_experiment(result, diagnosis) and is_hierarchical(result):
        sections.append(_create_coded_section(aliased, diagnosis))
    return sections


def code_factors(result: FitResult, diagnosis: Diagnosis) -> tuple[FitResult, dict[int, tuple[float, float]]]:
    """The fit in coded units, as `rescale_result` gives it; and the center and the step of each numeric variable."""
    x = get_printed_scaling(result).to_user_units(np.array(collect_used_rows(diagnosis).x, np.float64))
    centers, steps = np.zeros(len(x)), np.ones(len(x))
    variables = np.flatnonzero(result.solution.terms.max_powers[:-1]).tolist()
    for variable in variables:
        centers[variable], steps[variable] = _find_coding(x[variable])
    return rescale_result(result, centers, 1 / steps), {v: (centers.item(v), steps.item(v)) for v in variables}


def _find_coding(values: FloatArray) -> tuple[float, float]:
    """-1 and +1 are the most frequent pair of settings about the center, so axial points lie beyond them."""
    center, half_range = values.min() / 2 + values.max() / 2, float(np.ptp(values)) / 2 or 1.0
    distances, counts = np.unique(np.round(np.abs(values - center) / half_range, 2), return_counts=True)
    counts[distances < 0.05] = 0
    distance = distances[::-1][counts[::-1].argmax()]
    chosen = values[np.round(np.abs(values - center) / half_range, 2) == distance]
    if not chosen.min() < center < chosen.max():
        return float(center), half_range
    return float(chosen.min() / 2 + chosen.max() / 2), float(np.ptp(chosen)) / 2


def _create_anova_section(result: FitResult, diagnosis: Diagnosis) -> Section:
    def format_row(name: str, df: float, sum_of_squares: float, f: float = math.nan, p: float = math.nan) -> list[str]:
        return [
            name,
            f"{df:g}",
            format_number(sum_of_squares),
            "" if math.isnan(f) else format_number(f, 4),
            format_pvalue(p),
        ]

    table = compute_anova(result)
    grid = [["source", "df", "sum of squares", "F", "p"]]
    grid += map(format_row, *(table[name].tolist() for name in ("term", "df", "sum_sq", "f", "p")))
    grid.append(format_row("residual", result.df_residual, result.solution.residual_norm**2))
    if lack_of_fit := get_lack_of_fit(diagnosis):
        test, (lack, pure) = lack_of_fit
        grid += [
            format_row("  lack of fit", test.df[0], lack, test.f, test.p),
            format_row("  pure error", test.df[1], pure),
        ]
    predicted_r2 = "undefined" if math.isnan(diagnosis.predicted_r2) else format_number(diagnosis.predicted_r2)
    return Section("Analysis of variance (type II)", grid, f"Predicted R² {predicted_r2}")


def _create_coded_section(result: FitResult, diagnosis: Diagnosis) -> Section:
    coded, codings = code_factors(result, diagnosis)
    p_values = infer_coefficients(coded).p_values.tolist() if has_standard_errors(coded) else []
    variables = result.design.variables
    formulas = [
        f"({variables[v].name} {'-' if center >= 0 else '+'} {abs(center):.6g})/{step:.6g}"
        for v, (center, step) in codings.items()
    ]
    note = f"Coded as {', '.join(formulas)}. The effect from -1 to +1 is twice the coefficient."
    return Section(
        "Coefficients in coded units", list_estimate_rows(coded, list_coefficient_names(result), p_values), note
    )
