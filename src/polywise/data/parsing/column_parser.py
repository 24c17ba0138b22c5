"""The parser of one column: it infers the type and the format, and holds later batches to them."""

from collections import Counter
from collections.abc import Callable

import polars as pl

from polywise.data.column_format import ColumnFormat
from polywise.data.file_options import Markers, format_setting, to_markers
from polywise.data.parsing.date_fields import restore_nanoseconds
from polywise.data.parsing.dates import DURATION_PATTERNS, DateParser
from polywise.data.parsing.labels import LabelParser
from polywise.data.parsing.markers import MissingMarkers
from polywise.data.parsing.midnight import check_midnight
from polywise.data.parsing.notes import ColumnNotes
from polywise.data.parsing.numbers import NumberParser, restore_large_integers
from polywise.data.parsing.numeric_codes import NumericDecoder
from polywise.data.parsing.patterns import NUMERIC_MARKERS, AmbiguousCellError, CellKind, find_decimal_marks
from polywise.data.parsing.type_inference import (
    MAX_NUMERIC_LEVELS,
    SAMPLE_CELL_COUNT,
    classify_distinct_cells,
    defer_distinct_cells,
    infer_dtype_kind,
    infer_text_type,
    is_too_numeric,
)
from polywise.data.parsing.units import check_unit
from polywise.errors import InputError

_PADDING_CHARACTERS = " \t\r\n\0\xa0\x1a"  # the last ends a DOS file


class AmbiguousFormatError(InputError):
    """The cells so far have two valid readings. A later batch may exclude one."""


class ColumnParser:
    """Parses one column, batch by batch.

    Args:
        is_categorical: the column is categorical whatever it holds, and its labels keep their letter case.
        is_point_ambiguous: 1.234 alone is as ambiguous as 1,234 always is.
        expected_format: the format of a fitted model or of earlier partitions. Its markers, date order and notation
            apply, its decimal mark decides ambiguous cells, and another unit is an error.
        is_response: the column must be numeric, so 1:30:00 is a duration and 20240131 a number.
    """

    def __init__(
        self,
        name: str,
        *,
        is_categorical: bool = False,
        missing: Markers = (),
        decimal: str | None = None,
        dayfirst: bool | None = None,
        is_point_ambiguous: bool = False,
        expected_format: ColumnFormat | None = None,
        is_response: bool = False,
    ) -> None:
        self.name = name
        self.kind: CellKind = "text" if is_categorical else "empty"
        self._expected = expected = expected_format or ColumnFormat()
        self._is_declared_categorical = is_categorical
        self._is_response = is_response
        self._notes = ColumnNotes(name)
        self._markers = MissingMarkers([*to_markers(missing), *expected.missing_markers])
        self.numbers = NumberParser(decimal, is_point_ambiguous, expected)
        self.dates = DateParser(self._notes, dayfirst, expected, is_response)
        self._labels = LabelParser(self._notes, self._markers, merges_case=not is_categorical)
        self._decoder = NumericDecoder(name, expected_format, is_response, "" in self._markers.texts)
        self._cell_kinds: dict[str, CellKind] = {}
        self._has_mixed_levels = False
        self._has_large_integers = False

    @property
    def format(self) -> ColumnFormat:
        """How the cells so far were read."""
        column_format = ColumnFormat(missing_markers=self._markers.texts)
        if self.kind == "date":
            return column_format._replace(dayfirst=self.dates.dayfirst, notation=self.dates.notation)
        if self.kind != "number":
            return column_format
        if self._decoder.has_integer_dates:
            return column_format._replace(notation="yyyymmdd")
        numbers = self.numbers
        return column_format._replace(
            unit=numbers.unit,
            currency=numbers.currency,
            decimal=numbers.decimal,
            decimal_evidence=numbers.decimal_evidence,
        )

    @property
    def accepts_floats(self) -> bool:
        """Whether a file reader may parse the unformatted cells as floats itself."""
        return self.kind in ("number", "empty") and self.numbers.is_float_syntax and not self._has_large_integers

    def preview_cells(self, cells: pl.Series) -> None:
        """Check the first rows of a file for integers that a reader would round by parsing them as floats."""
        if cells.dtype == pl.String:
            self._has_large_integers |= cells.alias("").str.contains(r"^\s*[-+]?[0-9]{16,20}(?:\.0+)?\s*$").any()

    def parse_batch(self, cells: pl.Series, first_row: int = 0) -> pl.Series:
        """Return a batch as numbers, Datetime, Duration or String, or as Null while every cell so far was missing.

        `first_row` is the number of earlier rows. Cells that are not text keep their type, unless they encode dates.
        """
        cells = cells.alias("")  # Polars takes a name such as ^x$ for a pattern
        values = self._parse_text(cells, first_row) if cells.dtype == pl.String else self._check_typed(cells, first_row)
        if self.kind == "number" and values.dtype in (pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Int16):
            check_unit(self._notes, self.format, self._expected)
            numbers = values.to_numpy()
            if (decoded := self._decoder.decode_values(numbers, first_row)) is not numbers:
                values = pl.Series(decoded)
        return values.alias(self.name)

    def _parse_text(self, cells: pl.Series, first_row: int) -> pl.Series:
        list_distinct = defer_distinct_cells(cells)
        if self.kind == "empty":
            self._infer_kind(cells, list_distinct)
        if self.kind in ("number", "date"):
            return self._parse_values(cells, first_row)
        distinct = list_distinct()
        if self.kind == "empty":
            self._labels.record_missing_cells(distinct)
            return _create_nulls(len(cells))
        if not self._is_declared_categorical:
            self._check_still_categorical(cells, distinct, first_row)
        return self._labels.parse_labels(cells, distinct)

    def _infer_kind(self, cells: pl.Series, list_distinct: Callable[[], pl.Series]) -> None:
        expected = self._expected
        inferred = infer_text_type(cells, self._markers, not self._is_response and expected.unit is None, list_distinct)
        self.kind, self._has_mixed_levels = inferred.kind, inferred.has_mixed_levels
        if inferred.unit_word:
            self.numbers.unit, self.numbers.accepts_unit_words = inferred.unit_word, True
        elif self.kind == "text" and expected.unit:
            self.kind = "number"
        elif self.kind == "text" and expected.notation in DURATION_PATTERNS:
            self.kind = "date"

    def _parse_values(self, cells: pl.Series, first_row: int) -> pl.Series:
        parser = self.numbers if self.kind == "number" else self.dates
        indices = None
        try:
            if self.kind == "number" and not self.numbers.decimal:
                is_marker = self._markers.match_cells(cells, ()) if self._markers.texts else None
                self.numbers.infer_decimal_mark(cells if is_marker is None else cells.set(is_marker, None))
            values = parser.parse_unformatted(cells)
            if values.null_count() > cells.null_count():
                indices = (values.is_null() & cells.is_not_null()).arg_true()
                indices = indices.filter(~self._markers.match_cells(cells.gather(indices), NUMERIC_MARKERS))
            if indices is not None and len(indices):
                remaining = cells.gather(indices).str.strip_chars(_PADDING_CHARACTERS)
                parsed = parser.parse_unformatted(remaining)
                if parsed.has_nulls():
                    parsed = parsed.fill_null(parser.parse_formatted(remaining))
                if parsed.has_nulls():
                    raise self._build_type_error(cells, indices.filter(parsed.is_null())[0], first_row)
                values = values.scatter(indices, parsed)
        except AmbiguousCellError as error:
            index = error.index if indices is None else indices[error.index]
            raise AmbiguousFormatError(f"{self._locate_cell(cells, index, first_row)}, {error.explanation}.") from None
        if self.kind == "number":
            return restore_large_integers(self._markers.replace_with_null(values), cells)
        if self.dates.notation == "time_of_day" and self._expected.notation is None:
            check_midnight(self._notes, values.to_numpy())
        return restore_nanoseconds(values, cells)

    def _check_still_categorical(self, cells: pl.Series, distinct: pl.Series, first_row: int) -> None:
        """Raise if a column that started with words turns out to hold numbers or dates."""
        if len(self._cell_kinds) >= 10 * SAMPLE_CELL_COUNT:
            return
        is_first_batch = not self._cell_kinds
        self._cell_kinds |= classify_distinct_cells(distinct, self._markers)
        counts = Counter(self._cell_kinds.values())
        if self._has_mixed_levels and counts["number"] <= MAX_NUMERIC_LEVELS:
            if is_first_batch and counts["number"] > counts["text"]:
                word = next(cell for cell, kind in self._cell_kinds.items() if kind == "text")
                self._notes.emit_once(
                    "mixed",
                    f"{word!r} repeats among numbers, so the column is categorical. If it marks a missing value, "
                    f"use {format_setting('--missing', 'missing=...')}.",
                )
            return
        for kind in ("number", "date"):
            if is_too_numeric(counts[kind], counts["text"]):
                cell = next(cell for cell in distinct if self._markers.classify_cell(cell) == kind)
                raise self._build_type_error(cells, cells.index_of(cell) or 0, first_row)

    def _check_typed(self, values: pl.Series, first_row: int) -> pl.Series:
        values = self._markers.replace_with_null(values)
        if self._is_declared_categorical and not values.dtype.is_nested() and values.dtype != pl.Binary:
            labels = values.cast(pl.String)
            return labels.str.strip_suffix(".0") if values.dtype.is_float() else labels
        kind = infer_dtype_kind(values)
        if self.kind == "empty":
            self.kind = kind
        elif kind not in (self.kind, "empty"):
            raise self._build_type_error(values, values.is_not_null().arg_true()[0], first_row)
        if values.dtype.is_float():
            self.numbers.record_parsed_values(values)
        elif values.dtype == pl.Time and self._expected.notation is None:
            self.dates.notation = "time_of_day"
            check_midnight(self._notes, values.to_physical().cast(pl.Datetime("ns")).to_numpy())
        return values if self.kind != "empty" else _create_nulls(len(values))

    def _locate_cell(self, cells: pl.Series, index: int, first_row: int) -> str:
        cell = str(cells[index])
        return f"Column {self.name!r}, row {first_row + index + 1:,}, holds {cell[:60] + '…' * (len(cell) > 60)!r}"

    def _build_type_error(self, cells: pl.Series, index: int, first_row: int) -> InputError:
        cell = str(cells[index])
        expected = {"number": "numbers", "date": "dates"}.get(self.kind, "text")
        fix = f"declare it as a missing value with {format_setting('--missing', 'missing=...')}"
        marks = find_decimal_marks(cell)
        if self.kind == "number" and marks and (self.numbers.decimal or ".") not in marks:
            expected += f" with the decimal mark {self.numbers.decimal!r}"
            fix = f"specify the mark with {format_setting('--decimal', 'decimal=...')}"
        elif self.kind == "number" and (marks or self.numbers.unit):
            expected += f" in {self.numbers.unit}" if self.numbers.unit else " without that unit"
        elif self.kind == "date" and self.dates.notation in (*DURATION_PATTERNS, "time_of_day"):
            expected = "durations" if self.dates.notation in DURATION_PATTERNS else "times of day"
        elif self.kind == "date" and self.dates.dayfirst is not None and self._markers.classify_cell(cell) == "date":
            expected += f" with the {'day' if self.dates.dayfirst else 'month'} first"
            fix = f"specify the order with {format_setting('--dayfirst or --monthfirst', 'dayfirst=...')}"
        return InputError(
            f"{self._locate_cell(cells, index, first_row)} among {expected}. Correct the cell, {fix}, "
            "or list the column in categorical (--categorical) if it holds labels."
        )


def _create_nulls(length: int) -> pl.Series:
    return pl.Series(dtype=pl.Null).clear(length)
