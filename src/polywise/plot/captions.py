"""Titles and notes of the plots of a fit."""

import re
import textwrap
from collections.abc import Iterable

from polywise.errors import InputError
from polywise.export.equation import render_equation
from polywise.plot.axes import truncate_label
from polywise.plot.models import describe_fit
from polywise.plot.plot_data import PlotData
from polywise.results.conditional import decode_value
from polywise.results.fit_result import FitResult
from polywise.results.messages import format_values

_MAX_TITLE_TERMS = 10
_MAX_DEFAULT_LINES, _MAX_LINES, _LINE_WIDTH = 3, 8, 68


def format_title(result: FitResult, equation: bool | None) -> str:
    """The equation if `equation` is True, or if it is None and the equation is short."""
    if equation is False:
        return ""
    term_count = len(result.coding.reported)
    if equation or term_count <= _MAX_TITLE_TERMS:
        try:
            lines = [part for line in render_equation(result).splitlines() for part in _wrap_equation(line)]
        except InputError:
            if equation:
                raise
        else:
            if equation or len(lines) <= _MAX_DEFAULT_LINES:
                return "\n".join(lines[:_MAX_LINES]) + " …" * (len(lines) > _MAX_LINES)
    name = truncate_label(result.design.response_name, 40, max_lines=1)
    has_degree = describe_fit(result).startswith("degree")
    return f"{name} at degree {result.degree}" if has_degree else f"{name}: {term_count} coefficients"


def describe_held_values(data: PlotData, columns: Iterable[int]) -> str:
    """Such as "at Temp = 175, Block = B1"; empty for no columns."""
    values = {
        data.columns[column].name: decode_value(data.columns[column], data.held_values[column]) for column in columns
    }
    parts = [f"{truncate_label(name, 24, max_lines=1)} = {format_values(value)[0]}" for name, value in values.items()]
    return "at " + ", ".join(parts) if parts else ""


def describe_slices(data: PlotData, panel_count: int) -> str:
    note = "Each panel varies one column and holds the others at typical values."
    if data.sample:
        note += " Points are moved there too, and keep their residuals."
    note += " Where columns are correlated, a curve can extend far from any row."
    if panel_count < len(data.free_columns):
        note += f" Shown are the {panel_count} of {len(data.free_columns):,} columns along which the fit changes most."
    return note


def _wrap_equation(line: str) -> list[str]:
    """Lines that break before a sign, and not after it."""
    joined = re.sub(r" ([-+]) ", " \\1\N{NO-BREAK SPACE}", line)
    parts = textwrap.wrap(joined, _LINE_WIDTH, break_on_hyphens=False)
    return [part.replace("\N{NO-BREAK SPACE}", " ") for part in parts]
