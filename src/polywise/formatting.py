"""Numbers, names and grids as text."""

import html
import math
import re
import shutil
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

_MAX_LINE_WIDTH = 100


def format_names(names: Sequence[object], max_count: int = 20) -> str:
    """Names for a message."""
    more = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(map(repr, names[:max_count])) + more


def format_number(value: Any, digits: int = 6) -> str:
    """A number to `digits` significant digits, with trailing zeros."""
    if isinstance(value, float | np.floating):
        return "0" if value == 0 else f"{value:#.{digits}g}".removesuffix(".").replace("nan", "NaN")
    return str(value)


def escape_control_characters(text: str) -> str:
    """Users' text with its control characters escaped, so that it cannot control a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def get_terminal_width() -> float:
    """Infinite if the output is not a terminal, and `COLUMNS` is not set."""
    return shutil.get_terminal_size((0, 0)).columns or math.inf


def get_line_width() -> int:
    """That of the terminal, within limits that keep text readable."""
    return min(max(shutil.get_terminal_size((_MAX_LINE_WIDTH, 0)).columns, 40), _MAX_LINE_WIDTH)


def measure_width(text: str) -> int:
    """In terminal cells, of which a CJK character takes two."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def wrap_text(text: str, indent: str = "") -> str:
    """A paragraph in lines that fit the terminal. `indent` starts every line but the first."""
    return wrap_words(re.split(r"(?<![=<]) (?![=<])", text), indent)  # "p = 0.02" stays on one line


def wrap_words(words: Iterable[str], indent: str = "", separator: str = " ") -> str:
    """As `wrap_text`, for pieces that may contain spaces."""
    lines, width = [""], get_line_width()
    for word in map(escape_control_characters, words):
        if lines[-1].strip() and measure_width(lines[-1] + word) > width:
            lines.append(indent)
        lines[-1] += word + separator
    return "\n".join(line.rstrip() for line in lines)


def format_text_grid(rows: Sequence[Sequence[str]]) -> str:
    """Rows of cells in columns: the first aligned left, the others right."""
    rows = [[escape_control_characters(cell) for cell in row] for row in rows]
    widths = [max(map(measure_width, column)) for column in zip(*rows, strict=True)]
    paddings = [[" " * (width - measure_width(cell)) for cell, width in zip(row, widths, strict=True)] for row in rows]
    return "\n".join(
        "  ".join([row[0] + padding[0], *map(str.__add__, padding[1:], row[1:])]).rstrip()
        for row, padding in zip(rows, paddings, strict=True)
    )


def split_grid(rows: Sequence[Sequence[str]], max_width: float, key_count: int) -> list[list[list[str]]]:
    """Grids whose text fits `max_width`. Each has the first `key_count` columns, and at least one other."""
    widths = [
        2 + max(measure_width(escape_control_characters(cell)) for cell in column) for column in zip(*rows, strict=True)
    ]
    starts = [key_count]
    for index in range(key_count + 1, len(widths)):
        if sum(widths[:key_count]) + sum(widths[starts[-1] : index + 1]) - 2 > max_width:
            starts.append(index)
    return [[[*row[:key_count], *row[start:stop]] for row in rows] for start, stop in pairwise([*starts, len(widths)])]


def format_html_grid(rows: Sequence[Sequence[str]]) -> str:
    """Rows of cells as an HTML table, the first as its heading."""

    def format_row(row: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"

    body = "".join(format_row(row, "td") for row in rows[1:])
    return f"<table><thead>{format_row(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"


def format_counts(counts: Sequence[tuple[str, int]], max_count: int = 8) -> str:
    """Counts by column for a message, largest first."""
    ranked = sorted(counts, key=lambda pair: -pair[1])
    more = f", and others in {len(ranked) - max_count:,} more columns" if len(ranked) > max_count else ""
    return ", ".join(f"{count:,} in {name!r}" for name, count in ranked[:max_count]) + more
