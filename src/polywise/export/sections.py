"""A titled table of text, as the terminal and the report both show it."""

import math
import re
from typing import NamedTuple, TypeAlias

from polywise.formatting import format_text_grid, get_line_width, measure_width, wrap_text

Grid: TypeAlias = list[list[str]]  # a heading, then the rows

# Dropped in this order from a table that is too wide.
_OPTIONAL_COLUMNS = (("95% from", "95% to"), ("std. error", "sum of squares"))


class Section(NamedTuple):
    title: str
    grid: Grid
    note: str = ""

    def render_text(self) -> str:
        return "\n".join(
            filter(None, [wrap_text(f"{self.title}:"), format_fitting_grid(self.grid), wrap_text(self.note)])
        )


def format_fitting_grid(grid: Grid) -> str:
    """A grid narrowed to the terminal: first without its optional columns, then with its term names wrapped."""
    for optional in _OPTIONAL_COLUMNS:
        if _measure_overflow(grid) > 0:
            grid = [
                [cell for cell, heading in zip(row, grid[0], strict=True) if heading not in optional] for row in grid
            ]
    name_width = max(measure_width(row[0]) for row in grid) - _measure_overflow(grid)
    rows = []
    for name, *cells in grid:
        *leading, last = _wrap_term_name(name, name_width)
        rows += [*([line] + [""] * len(cells) for line in leading), [last, *cells]]
    return format_text_grid(rows)


def _measure_overflow(grid: Grid) -> int:
    return max(map(measure_width, format_text_grid(grid).splitlines())) - get_line_width()


def _wrap_term_name(name: str, width: int) -> list[str]:
    first, *others = re.split(r"(?=\*)", name)
    lines = [first]
    for factor in others:
        if measure_width(lines[-1] + factor) > width:
            lines.append("  ")
        lines[-1] += factor
    return lines


def format_pvalue(p: float) -> str:
    return "" if math.isnan(p) else "<0.0001" if p < 1e-4 else f"{p:.4f}"
