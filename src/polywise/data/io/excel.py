"""The reader of workbooks: .xlsx, .xlsb, .xls and .ods."""

import io
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple
from xml.etree import ElementTree

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from polywise.data.file_options import File, format_setting
from polywise.data.io.compression import DECOMPRESSION_ERRORS
from polywise.data.io.dialect import Row
from polywise.data.io.header import detect_layout
from polywise.data.io.layout import FOOTER_ROW_COUNT, HEAD_ROW_COUNT, Layout, drop_blank_rows, select_columns
from polywise.data.io.sheet_cells import format_cell, format_column, is_number
from polywise.data.io.summary_rows import SummaryRowFilter
from polywise.data.io.xlsx_metadata import XlsxMetadata
from polywise.data.parsing.patterns import find_decimal_marks
from polywise.errors import InputError
from polywise.formatting import format_names

_SHEET_SETTING = format_setting("--sheet", "sheet=...")


class _Sheet(NamedTuple):
    name: str
    rows: Sequence[Sequence[object]]
    layout: Layout
    column_offset: int  # the number of empty columns to the left of `rows`
    percent_counts: Counter[int]  # percent-formatted cells by column index


class WorkbookReader:
    """The requested sheet, or else the first visible sheet with a table of numbers. It is held in memory."""

    separator = ","
    progress = 1.0

    def __init__(self, content: bytes, options: File) -> None:
        sheet = _Workbook(content).select_sheet(options)
        self.parse_warnings = sheet.layout.parse_warnings
        body = sheet.layout.drop_repeated_headers(_build_text_frame(sheet, options.decimal))
        summary_filter = SummaryRowFilter(body, lambda: [body], self.parse_warnings)
        rows = next(summary_filter.filter_batches([body]))
        names = sheet.layout.assign_names(rows, sheet.column_offset)
        self.positions = [sheet.column_offset + int(key) + 1 for key in names]
        self._rows = select_columns(rows, names)
        self.head = drop_blank_rows(self._rows).head(HEAD_ROW_COUNT)

    def iter_batches(
        self, columns: Collection[str], float_columns: Collection[str], keep_blank_rows: bool = False
    ) -> Iterator[pl.DataFrame]:
        yield self._rows if keep_blank_rows else drop_blank_rows(self._rows)


class _Workbook:
    def __init__(self, content: bytes) -> None:
        with _convert_workbook_errors():
            self._book = CalamineWorkbook.from_filelike(io.BytesIO(content))
            self._metadata = XlsxMetadata(content)

    def select_sheet(self, options: File) -> _Sheet:
        if options.sheet is not None:
            return self._select_first_table([_find_sheet_name(self._book.sheet_names, options.sheet)], options.header)
        names = [
            sheet.name
            for sheet in self._book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        ]
        sheet = self._select_first_table(names, options.header)
        if other_names := [name for name in names if name != sheet.name and self._has_cells(name)]:
            sheet.layout.parse_warnings.append(
                f"read the sheet {sheet.name!r} and not {format_names(other_names)}. Select one with {_SHEET_SETTING}."
            )
        return sheet

    def _select_first_table(self, names: list[str], has_header: bool | None) -> _Sheet:
        """Return the first sheet with a header and numbers, or else the sheet with the most values."""
        candidates = []
        for name in names:
            if sheet := self._load_sheet(name, has_header):
                layout = sheet.layout
                if (
                    layout.value_columns
                    and layout.width > 1
                    and len(sheet.rows) > layout.data_start + 1
                    and layout.header
                ):
                    return sheet
                candidates.append(sheet)
        if not candidates:
            raise InputError(f"the sheet is empty. The sheets are {format_names(self._book.sheet_names)}.")
        return max(candidates, key=lambda sheet: len(sheet.rows) * len(sheet.layout.value_columns))

    def _load_sheet(self, name: str, has_header: bool | None) -> _Sheet | None:
        with _convert_workbook_errors():
            percent_counts = self._metadata.scan_sheet(name)
            sheet = self._book.get_sheet_by_name(name, load_merged_cells=False)
            rows = sheet.to_python(empty_as_none=True)
        head = _to_text_rows(rows[:HEAD_ROW_COUNT])
        if sheet.start is None or not any(cell.strip() for row in head for cell in row):
            return None
        return _Sheet(name, rows, detect_layout(head, has_header), sheet.start[1], percent_counts)

    def _has_cells(self, name: str) -> bool:
        with _convert_workbook_errors():
            has_cells = self._metadata.has_cells(name)
            if has_cells is None:
                return self._book.get_sheet_by_name(name, load_merged_cells=False).start is not None
            return has_cells


def _build_text_frame(sheet: _Sheet, decimal_mark: str | None) -> pl.DataFrame:
    """Return the rows between the header and the footer as text that parses to exactly the stored values."""
    layout, end = sheet.layout, len(sheet.rows)
    while True:
        tail = _to_text_rows(sheet.rows[max(end - FOOTER_ROW_COUNT, layout.data_start) : end])
        footer_length = len(tail) - layout.find_footer_start(tail)
        if not footer_length:
            break
        end -= footer_length
        while end > layout.data_start and all(cell is None for cell in sheet.rows[end - 1]):
            end -= 1
    rows = sheet.rows[layout.data_start : end]
    if decimal_mark is None:  # if numbers stored as text have decimal commas, numeric cells get them too
        cells = (row[index] for row in rows[:HEAD_ROW_COUNT] for index in layout.value_columns)
        has_commas = any(isinstance(cell, str) and "," in cell and find_decimal_marks(cell) == "," for cell in cells)
        decimal_mark = "," if has_commas else "."
    columns = []
    for index in range(layout.width):
        column = [row[index] for row in rows]
        # A column has one unit, so the format of most of its numbers applies to all of them.
        percent_count = sheet.percent_counts[sheet.column_offset + index]
        is_percent = percent_count > 0 and 2 * percent_count > sum(map(is_number, column))
        columns.append(format_column(column, is_percent, decimal_mark).alias(str(index)))
    return pl.DataFrame(columns)


def _to_text_rows(rows: Sequence[Sequence[object]]) -> list[Row]:
    return [[format_cell(cell) or "" for cell in row] for row in rows]


def _find_sheet_name(names: list[str], requested: str | int) -> str:
    matches = [name for name in names if name.strip().casefold() == str(requested).strip().casefold()]
    if isinstance(requested, str) and matches:
        return requested if requested in names else matches[0]
    if str(requested).isdecimal() and 1 <= int(requested) <= len(names):
        return names[int(requested) - 1]
    if matches:
        return matches[0]
    raise InputError(
        f"there is no sheet {requested!r}. The sheets are {format_names(names)}. Give a name, or a position "
        f"counted from 1, with {_SHEET_SETTING}."
    )


@contextmanager
def _convert_workbook_errors() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except BaseException as error:
        expected = (
            CalamineError,
            ElementTree.ParseError,
            LookupError,
            ValueError,
            OverflowError,
            *DECOMPRESSION_ERRORS,
        )
        # A corrupt file can make the Rust code panic, and that exception has no importable class.
        if not isinstance(error, expected) and type(error).__name__ != "PanicException":
            raise
        cause = str(error).partition("\n")[0]
        raise InputError(f"this is not a workbook that can be read ({cause}). Save it again as .xlsx.") from None
