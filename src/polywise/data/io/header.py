"""Detection of the header and the first data row among titles, comments and unit rows."""

import re
from collections import Counter
from collections.abc import Sequence

from polywise.data.file_options import format_setting
from polywise.data.io.dialect import WHITESPACE_SEPARATORS, Row, is_value, sample_data_rows
from polywise.data.io.layout import Layout, get_filled_cells
from polywise.data.io.numeric_header import is_numeric_header, warn_if_header_is_ambiguous
from polywise.data.parsing.patterns import UNIT_PATTERN, classify_cell
from polywise.errors import InputError

_MAX_COLUMNS = 20_000
_LOOKAHEAD_ROWS = 50
_UNIT_CELL_PATTERN = rf"{UNIT_PATTERN}|[(\[].*[)\]]|[-=:_ ]+|(?i:units?|\w*(second|minute|hour|gram|met(er|re)|volt)s?)"


def detect_layout(
    rows: Sequence[Row], has_header: bool | None, separator: str = "", has_quoted_labels: bool = False
) -> Layout:
    """Detect the layout from the first `rows` of a file.

    `separator` is empty for a sheet. `has_quoted_labels` states that every line starts with a quoted cell.
    """
    return _HeaderDetector(rows, separator, has_quoted_labels).detect_layout(has_header)


class _HeaderDetector:
    """Infers the column types from later rows, and searches for the header above the first row that matches them."""

    def __init__(self, rows: Sequence[Row], separator: str, has_quoted_labels: bool) -> None:
        self.rows, self.separator, self.has_quoted_labels = rows, separator, has_quoted_labels
        non_blank = [index for index, row in enumerate(rows) if "".join(row).strip()]
        if not non_blank:
            raise InputError("this is empty.")
        if max(map(len, rows)) > _MAX_COLUMNS:
            raise InputError(f"a row has more than {_MAX_COLUMNS:,} cells. Put each observation on its own row.")
        self.layout, self.filled_width = _infer_shape([rows[index] for index in non_blank])
        self.row_indices = [index for index in non_blank if not self.layout.is_comment(rows[index])] or non_blank
        self.row_indices = self.row_indices[self._count_metadata_rows() :]

    def detect_layout(self, has_header: bool | None) -> Layout:
        rows, layout = self.rows, self.layout
        if not layout.value_columns:
            full_rows = (index for index in self.row_indices if self._count_filled(index) >= self.filled_width)
            layout.data_start = next(full_rows, self.row_indices[0])
            return layout if has_header is False else self._apply_header(layout.data_start, layout.data_start + 1)

        first_complete = self._find_first_complete_row()
        preceding = [index for index in self.row_indices if index < first_complete]
        last_text = next((index for index in reversed(preceding) if self._is_text_header(index)), None)
        if last_text is None or not all(get_filled_cells(row) for row in rows[last_text:first_complete]):
            numeric = next(filter(self._is_numeric_header, [*preceding[-1:], first_complete]), None)
            if numeric is not None and (last_text is None or numeric < first_complete):
                layout.data_start = numeric
                return layout if has_header is False else self._apply_header(numeric, numeric + 1)
        if last_text is not None and has_header is not False:
            return self._select_header(last_text, preceding)
        data_rows = (index for index in preceding if (last_text is None or index > last_text) and self._is_data(index))
        layout.data_start = start = next(data_rows, first_complete)
        if has_header:
            return self._apply_header(start, start + 1)
        if has_header is None:
            layout.header = _parse_commented_header(rows[:start], layout.width)
            if not layout.header and len(rows[start]) == layout.width:
                warn_if_header_is_ambiguous(rows[start : start + _LOOKAHEAD_ROWS], layout)
        return layout

    def _count_metadata_rows(self) -> int:
        """Count the `key,value` rows before a blank row and a header. Above `name,y` they resemble data."""
        for count, index in enumerate(self.row_indices[:_LOOKAHEAD_ROWS]):
            if count > 1 and not get_filled_cells(self.rows[index - 1]) and self._is_text_header(index):
                pairs = [get_filled_cells(self.rows[previous]) for previous in self.row_indices[:count]]
                has_mixed_types = any(classify_cell(pair[-1]) not in ("number", "empty") for pair in pairs[1:])
                is_metadata = has_mixed_types or pairs[-1][0].endswith(":")
                return count if is_metadata and index != self.row_indices[-1] else 0
            if self._count_filled(index) > 2 or not self._starts_with_text(index):
                break
        return 0

    def _find_first_complete_row(self) -> int:
        """Return the index of the first row that can only be data. `Runs,5,,` above a wide table is not one."""
        for min_filled in (min(self.filled_width, max(3, self.filled_width / 2)), 1):
            for index in self.row_indices:
                value_count, text_count = self.layout.count_cell_types(self.rows[index])
                is_complete = len(self.rows[index]) >= self.layout.width and self._count_filled(index) >= min_filled
                if value_count and not text_count and is_complete:
                    return index
        return self.row_indices[-1]

    def _select_header(self, last_text: int, preceding: list[int]) -> Layout:
        """Select the names among up to three text rows that end at `last_text`. The others are groups or units."""
        rows, candidates = self.rows, [last_text]
        while len(candidates) < 3 and candidates[-1] - 1 in preceding and self._is_text_header(candidates[-1] - 1):
            candidates.append(candidates[-1] - 1)
        header_index = max(candidates, key=self._score_header)
        if (
            sum(
                self._is_data(index) and not self._starts_with_text(index)
                for index in preceding
                if index < header_index
            )
            > 2
        ):
            raise InputError("this holds several tables, or a printed grid. Keep one, with a column for each variable.")
        start = header_index + 1
        while start in preceding and not self.layout.count_values(rows[start]):
            distinct_cells = {rows[start][index] for index in self.layout.value_columns if index < len(rows[start])}
            if not _is_unit_row(rows[start]) and (start > last_text or len(distinct_cells) < 2):
                break
            start += 1
        return self._apply_header(header_index, start)

    def _apply_header(self, header_index: int, data_start: int) -> Layout:
        """Complete the layout with row `header_index` as the header, which may differ in width from the data."""
        layout, header = self.layout, self._get_names(header_index)
        body = [row for row in self.rows[data_start : data_start + _LOOKAHEAD_ROWS] if len(row) == layout.width]
        if any(get_filled_cells(row[len(header) :]) for row in body):
            if len(header) == layout.width - 1 and self._has_row_labels(body):
                header = ["", *header]  # R and pandas write no name above row labels
            elif self.separator not in WHITESPACE_SEPARATORS:
                raise InputError(
                    f"the header has {len(header)} cells but the rows have {layout.width}. Correct it, "
                    f"specify the separator with {format_setting('--separator', 'separator=...')}, or skip the header "
                    f"with {format_setting('--no-header', 'header=False')}."
                )
        layout.data_start = data_start
        layout.header_rows = [row for row in self.rows[header_index:data_start] if get_filled_cells(row)]
        is_title = self.separator in WHITESPACE_SEPARATORS and len(header) != layout.width and body
        if not is_title:
            layout.header, layout.width = header, max(layout.width, len(header))
        return layout

    def _has_row_labels(self, body: Sequence[Row]) -> bool:
        labels = {row[0].strip() for row in body}
        if len(labels) < len(body):
            return False
        if self.separator != ",":
            return 0 not in self.layout.value_columns or all(map(str.isdigit, labels))
        # The extra cell may instead come from a decimal comma, which leaves only digits on its right.
        has_decimal_comma = any(all(row[index].isdigit() for row in body) for index in range(2, self.layout.width))
        has_text_labels = 0 not in self.layout.value_columns
        return self.has_quoted_labels or (has_text_labels and not has_decimal_comma)

    def _score_header(self, index: int) -> tuple[bool, bool, int, int]:
        """Rank names above units and group titles. In a narrow table, the upper of two equal rows is a title."""
        names, width = self._get_names(index), self.layout.width
        is_delimited = self.separator not in WHITESPACE_SEPARATORS
        matches_width = len(names) == width or (len(names) > width and is_delimited)
        distinct_count = len({name.strip() for name in names[1:]} - {"", names[0]})
        tie_breaker = -index if width > 2 and is_delimited else index
        return matches_width, not _is_unit_row(names), min(distinct_count, width - 1), tie_breaker

    def _get_names(self, index: int) -> Row:
        row = self.rows[index]
        return _join_units(row) if self.separator == " " and len(row) > self.layout.width else row

    def _count_filled(self, index: int) -> int:
        return len(get_filled_cells(self.rows[index]))

    def _starts_with_text(self, index: int) -> bool:
        return classify_cell(get_filled_cells(self.rows[index])[0]) == "text"

    def _is_text_header(self, index: int) -> bool:
        row = self.rows[index]
        value_count, text_count = self.layout.count_cell_types(row)
        filled_count = self._count_filled(index) + (not row[0].strip())  # row labels often have no name
        text_count -= sum(bool(re.fullmatch(r" ?[<>≤≥~] ?[\d.,]+", cell)) for cell in row[:50])
        min_filled = max(min(self.filled_width, 2), self.filled_width / 2)
        return text_count > 0 and not value_count and filled_count >= min_filled

    def _is_numeric_header(self, index: int) -> bool:
        return is_numeric_header(self.rows[index : index + _LOOKAHEAD_ROWS], self.layout, self.filled_width)

    def _is_data(self, index: int) -> bool:
        """Whether a row above the first complete row belongs to the table, regardless of its width."""
        row = self.rows[index]
        if len(row) == self.layout.width and not self._starts_with_text(index):
            return self._count_filled(index) > 1 or self.layout.width <= 2
        value_count, text_count = self.layout.count_cell_types(row)
        return value_count > 0 and not text_count and len(row) > 1


def _infer_shape(rows: Sequence[Row]) -> tuple[Layout, int]:
    """Return a layout with the width and the value columns, and the number of non-blank columns."""
    rows = sample_data_rows([row for row in rows if not row[0].startswith("# ") and row[0] != "#"] or rows)
    rows = rows[-max(10, 4000 // len(rows[-1])) :]
    score_by_width: Counter[int] = Counter()
    for row in rows:
        score_by_width[len(row)] += 1 + 4 * sum(map(is_value, row))
    width = score_by_width.most_common(1)[0][0]
    full_rows = [row for row in rows if len(row) == width]
    value_rows = [row for row in full_rows if any(map(is_value, row))]
    value_columns = [
        index
        for index, column in enumerate(zip(*value_rows, strict=True))
        if sum(map(is_value, column)) >= max(list(map(classify_cell, column)).count("text"), 1)
    ]
    return Layout(width, value_columns), max(len(get_filled_cells(row)) for row in value_rows or full_rows)


def _parse_commented_header(preceding_rows: Sequence[Row], width: int) -> Row | None:
    """Return the names in a final comment such as `# x y`, which NumPy and gnuplot write."""
    if not preceding_rows or not preceding_rows[-1] or not preceding_rows[-1][0].startswith("#"):
        return None
    first_name, *other_names = preceding_rows[-1]
    first_name = first_name.lstrip("# ")
    names = [first_name, *other_names] if first_name or len(other_names) < width else other_names
    names = _join_units(names) if len(names) > width else names
    return names if len(names) == width and all(classify_cell(name) != "number" for name in names) else None


def _is_unit_row(row: Row) -> bool:
    cells = get_filled_cells(row)
    return 2 * sum(len(cell) < 200 and bool(re.fullmatch(_UNIT_CELL_PATTERN, cell)) for cell in cells) > len(cells)


def _join_units(row: Row) -> Row:
    """Join `Time` and `(s)` into one name where spaces separate the columns."""
    return re.split(r"\n(?![(\[])", "\n".join(row))
