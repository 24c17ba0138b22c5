"""The layout of a table in a text file or a sheet: its column names, blank rows and footer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from polywise.data.io.dialect import Row
from polywise.data.io.summary_labels import classify_label, format_summary_warning
from polywise.data.parsing.patterns import classify_cell

HEAD_ROW_COUNT = 1000
FOOTER_ROW_COUNT = 60


@dataclass
class Layout:
    """The position and the shape of a table."""

    width: int
    value_columns: list[int]  # indices of the columns of numbers, dates or durations
    data_start: int = 0  # index of the first data row
    header: Row | None = None
    header_rows: Sequence[Row] = ()  # the header and unit rows verbatim, to recognize repetitions
    parse_warnings: list[str] = field(default_factory=list)  # heuristic decisions that change the result

    def count_cell_types(self, row: Row) -> tuple[int, int]:
        """Count the values and the text cells that `row` has in the value columns."""
        kinds = [classify_cell(row[index]) for index in self.value_columns[:50] if index < len(row)]
        return len(kinds) - kinds.count("text") - kinds.count("empty"), kinds.count("text")

    def count_values(self, row: Row) -> int:
        return self.count_cell_types(row)[0]

    def has_text_in_value_column(self, row: Row) -> bool:
        return self.count_cell_types(row)[1] > 0

    def is_comment(self, row: Row) -> bool:
        first_cell = row[0].strip() if row else ""
        if not first_cell.startswith("#") or classify_cell(first_cell) == "empty":
            return False
        return self._is_malformed(row) or 0 in self.value_columns or first_cell[:2] == "# "

    def assign_names(self, body: pl.DataFrame, column_offset: int = 0) -> dict[str, str]:
        """Map each column of `body` that has a header or any contents to a unique name.

        `column_offset` is the number of empty columns to the left of `body`.
        """
        header = [" ".join(cell.strip().splitlines()) for cell in self.header or []] + [""] * self.width
        names: dict[str, str] = {}
        used_names, suffixes = set(header), Counter[str]()
        for index, key in enumerate(body.columns):
            name = header[index]
            if not name and _is_blank(body[key]).all():
                continue
            name = unique_name = name or (f"Unnamed: {index}" if self.header else f"c{column_offset + index + 1}")
            while suffixes[name] and unique_name in used_names:
                unique_name = f"{name}.{suffixes[name]}"
                suffixes[name] += 1
            suffixes[name] = suffixes[name] or 1
            used_names.add(unique_name)
            names[key] = unique_name
        return names

    def drop_repeated_headers(self, body: pl.DataFrame) -> pl.DataFrame:
        # Without a value column, a row equal to the header may be data.
        for header_row in self.header_rows if self.value_columns else ():
            body = _drop_matching_rows(body, header_row)
        return body

    def find_footer_start(self, rows: Sequence[Row]) -> int:
        """Return the index in `rows`, the last rows of the file, at which the footer starts."""
        end = len(rows)
        while end and self.width > 1 and self.value_columns and self._is_footer_row(rows[end - 1], rows[: end - 1]):
            end -= 1
        value_rows = [
            get_filled_cells(row) for row in rows[end:] if self.count_values(row) and not self.is_comment(row)
        ]
        if dropped := [row for row in value_rows if ": " not in row[0]]:  # not `Source: the lab, 2020`
            self.parse_warnings.append(format_summary_warning(dropped[0], len(dropped)))
        return end

    def _is_footer_row(self, row: Row, preceding_rows: Sequence[Row]) -> bool:
        """Whether `row` cannot be data. A well-formed row with a summary label is left to `SummaryRowFilter`."""
        cells = get_filled_cells(row)
        if not cells or self.is_comment(row):
            return True
        first_cell, value_count = cells[0], self.count_values(row)
        if "sum" in (classify_label(first_cell), classify_label(cells[-1])) and (self._is_malformed(row)):
            return True
        if classify_label(first_cell) and self.has_text_in_value_column(row):
            return True
        if classify_cell(first_cell) != "text":
            return False
        blank_indices = [index for index, other in enumerate(preceding_rows) if not get_filled_cells(other)]
        is_detached = bool(blank_indices) and all(map(self._is_malformed, preceding_rows[blank_indices[-1] + 1 :]))
        if not self._is_malformed(row):
            return len(cells) == 1 and (is_detached or ": " in first_cell or classify_label(first_cell) == "sum")
        if is_detached:
            return not value_count or len(cells) != self.width or first_cell.endswith(":")
        return len(cells) == 1 or first_cell.endswith(":") or (not value_count and len(row) != self.width)

    def _is_malformed(self, row: Row) -> bool:
        return len(row) != self.width or self.has_text_in_value_column(row)


def get_filled_cells(row: Row) -> Row:
    return [cell for cell in map(str.strip, row) if cell]


def select_columns(frame: pl.DataFrame, names: dict[str, str]) -> pl.DataFrame:
    """Select the columns that are keys of `names`, and rename them to its values."""
    return pl.DataFrame([frame[key].alias(name) for key, name in names.items()])


def drop_blank_rows(frame: pl.DataFrame) -> pl.DataFrame:
    return _drop_matching_rows(frame, [])


def _drop_matching_rows(frame: pl.DataFrame, pattern: Row) -> pl.DataFrame:
    """Drop the rows that equal `pattern`, a row of text that is padded with blank cells."""
    if any(column.dtype != pl.String and not column.has_nulls() for column in frame):
        return frame
    mask = None
    for index, column in enumerate(frame):
        cell = pattern[index].strip() if index < len(pattern) else ""
        is_equal = column.cast(pl.String).str.strip_chars().eq_missing(cell) if cell else _is_blank(column)
        mask = is_equal if mask is None else mask & is_equal
        if not mask.any():
            return frame
    return frame if mask is None else frame.filter(~mask)


def _is_blank(column: pl.Series) -> pl.Series:
    column = column.alias("")  # Polars interprets a name such as ^x$ as a regular expression
    return column.str.strip_chars().fill_null("") == "" if column.dtype == pl.String else column.is_null()
