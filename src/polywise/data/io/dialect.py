"""Tokenization of lines into cells, and separator detection."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from polywise.data.parsing.patterns import classify_cell
from polywise.errors import InputError

Row = list[str]
T = TypeVar("T")

WHITESPACE_SEPARATORS = (" ", "  ")  # any run of whitespace; or runs of two or more, so that a cell can contain a space
NO_SEPARATOR = "\x1f"  # for a single column: a character that no line contains
_MULTIPLE_NUMBERS_PATTERN = r"[-+.,\d]*\d\.?(?:[ \t;|]+[-+.,\deE?]+)+"


class Record(NamedTuple):
    """The cells of the lines `start_line` to `end_line`, exclusive."""

    start_line: int
    end_line: int
    cells: Row


def iter_records(lines: Sequence[str], separator: str) -> Iterator[Record]:
    start = 0
    while start < len(lines):
        line, end = lines[start], start + 1
        if separator == " ":
            cells = [quoted or unquoted for quoted, unquoted in re.findall(r'"([^"]*)"|([^ \t]+)', line)]
        elif separator == "  ":
            cells = [cell.strip('"') for cell in re.split(r"[ \t]{2,}|\t", line.strip())]
        elif '"' not in line:
            cells = line.split(separator)
        elif line.startswith("#"):  # a quote in a comment does not extend to the next line
            cells = _parse_quoted_record([line], 0, separator)[0]
        else:
            cells, end = _parse_quoted_record(lines, start, separator)
        yield Record(start, end, cells)
        start = end


def _parse_quoted_record(lines: Sequence[str], start: int, separator: str) -> tuple[Row, int]:
    """Return the cells and the end line. An unterminated quote ends with its line, so it consumes no rows."""
    remaining_lines = (lines[index] + "\n" for index in range(start, len(lines)))
    reader = csv.reader(remaining_lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return next(reader), start + reader.line_num
    except csv.Error:
        try:
            return next(csv.reader([lines[start]], delimiter=separator, skipinitialspace=True)), start + 1
        except csv.Error as error:
            raise InputError(f"the line that starts {lines[start][:40]!r} cannot be read: {error}.") from None


def sample_data_rows(rows: Sequence[T]) -> Sequence[T]:
    """Select rows that are likely to be data: far from the header and, if possible, from a footer."""
    return rows[-140:-100] if len(rows) > 300 else rows[-40:]


def detect_separator(lines: Sequence[str]) -> str:
    """Return the separator that splits `lines` into the most rows of equal width."""
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines
    lines = [*lines[: min(3, max(len(lines) - 40, 0))], *sample_data_rows(lines)]
    text = "".join(lines)
    candidates = [character for character in "\t;|," if character in text] + [" "] * (" " in text or "\t" in text)
    candidates += ["  "] * ("  " in text)
    scores = {separator: _score_separator(lines, separator) for separator in candidates}
    scores[NO_SEPARATOR] = _score_single_column(lines)
    return max(scores, key=scores.__getitem__)


def _score_separator(lines: Sequence[str], separator: str) -> float:
    """Score 4 for a line with values, 1 for any other line, and 1 for a header of the same width."""
    score_by_width: Counter[int] = Counter()
    header: Row = []
    for start, end, cells in iter_records(lines, separator):
        kinds = [classify_cell(cell) for cell in cells[:30]]
        text_cells = [cell.strip() for cell, kind in zip(cells, kinds, strict=False) if kind == "text"]
        has_values = any(kind not in ("text", "empty") for kind in kinds)
        if len(cells) > 1 and not any(_has_other_separator(cell, separator) for cell in text_cells):
            score_by_width[len(cells)] += 4 * (end - start) + (len(header) == len(cells)) if has_values else end - start
        header = [] if has_values else cells
    return max(score_by_width.values(), default=0)


def _score_single_column(lines: Sequence[str]) -> float:
    """`1,5` is one number under the header `x`, but two under `x,y` or without a header."""
    indices = [index for index, line in enumerate(lines) if is_value(line.strip('"'))]
    if not indices:
        return 0.5
    if not indices[0]:
        return 4 * len(indices)
    return 0.5 if re.search("[\t;|,]", re.sub('"[^"]*"', "", lines[indices[0] - 1])) else 4 * len(indices) + 0.5


def is_value(cell: str) -> bool:
    """Whether `cell` is a number, a date or a duration."""
    return classify_cell(cell) not in ("text", "empty")


def _has_other_separator(cell: str, separator: str) -> bool:
    if separator in WHITESPACE_SEPARATORS and " " not in cell and re.search("[,;|]", cell):
        return True
    return len(cell) < 200 and bool(re.fullmatch(_MULTIPLE_NUMBERS_PATTERN, cell))
