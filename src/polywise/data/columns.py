"""Reading of one column, of any type, as a `Column` and an array of numbers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from polywise.array_types import Array
from polywise.data.categorical import Categorical, OrderedCategorical, encode_categorical, encode_strings, remap_codes
from polywise.data.column_format import ColumnFormat
from polywise.data.fork_safety import call_with_polars
from polywise.data.native_columns import (
    NativeColumn,
    NullableIntegers,
    TextCells,
    UnsupportedTypeError,
    convert_column,
    is_library_instance,
)
from polywise.data.offsets import has_large_values, split_durations, split_integers, split_timestamps
from polywise.data.parsing.numeric_codes import NumericDecoder
from polywise.data.schema import MAX_LEVELS, NO_FORMAT, Column, check_level_count, format_level, sort_levels
from polywise.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from polywise.data.parsing.column_parser import ColumnParser

_SENTINEL_SAMPLE_ROW_COUNT = 20_000


class ColumnRequest(NamedTuple):
    """A column to read, and how to parse its cells."""

    name: str
    is_categorical: bool = False  # whatever the cells hold
    is_response: bool = False
    expected_format: ColumnFormat | None = None

    def create_parser(self, **file_options: Any) -> ColumnParser:
        from polywise.data.parsing.column_parser import ColumnParser

        return ColumnParser(
            self.name,
            is_categorical=self.is_categorical,
            is_response=self.is_response,
            expected_format=self.expected_format,
            **file_options,
        )


@dataclass(frozen=True, slots=True)
class ParsedColumn:
    """A batch of a column that a file reader has already parsed."""

    values: pl.Series
    format: ColumnFormat

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> ParsedColumn:
        return ParsedColumn(self.values[rows], self.format)


class ColumnReader:
    """Reads the batches of one column. The parameters are those of `ColumnRequest`."""

    def __init__(
        self,
        name: str,
        is_categorical: bool = False,
        is_response: bool = False,
        expected_format: ColumnFormat | None = None,
    ) -> None:
        self.request = ColumnRequest(name, is_categorical, is_response, expected_format)
        self.format = NO_FORMAT  # of the last batch
        self._parser: ColumnParser | None = None
        self._decoder: NumericDecoder | None = None
        self._is_parsed = False

    def read(self, cells: Any, first_row: int = 0) -> tuple[Column, Array]:
        """Return the column's description, and its values less its offset, with NaN for a missing value."""
        name, values = self.request.name, self.parse_cells(cells, first_row)
        if isinstance(values, Categorical) or self.request.is_categorical:
            return self._encode_levels(encode_categorical(values))
        if values.dtype.kind == "M":
            offset, values = split_timestamps(values)
            return Column(name, "date", (), offset, self.format), values
        if values.dtype.kind == "m":
            offset, values = split_durations(values)
            return Column(name, "duration", (), offset, self.format), values
        offset, values = (0, values) if values.dtype.kind == "f" else split_integers(values)
        return Column(name, "number", (), offset, self.format), values

    def read_numbers(self, cells: Any, first_row: int = 0) -> tuple[Column, Array]:
        """Read a response or weights. Booleans are 1 and 0."""
        column, values = self.read(cells, first_row)
        if column.kind in ("number", "duration"):
            return column, values
        if column.is_boolean:
            return Column(column.name, format=self.format), convert_booleans(column, values)
        example = f"text such as {column.levels[0]!r}" if column.levels else "dates"
        raise InputError(f"Column {column.name!r} must hold numbers, but holds {example}. Choose another column.")

    def parse_cells(self, cells: Any, first_row: int = 0) -> Array | Categorical:
        """Return labels, or an array of numbers, dates or durations in which no value is rounded.

        Large integers among missing values are Python integers in an object array, with NaN.
        """
        try:
            column = self._convert_cells(cells, first_row)
        except UnsupportedTypeError as error:
            raise UnsupportedTypeError(
                f"Column {self.request.name!r} holds {error} values. Give real numbers, dates or text."
            ) from None
        assert not isinstance(column, TextCells)
        if isinstance(column, Categorical):
            return column
        if self.request.is_categorical and isinstance(column, NullableIntegers):
            values, codes = encode_categorical(column.values[~column.is_missing])
            all_codes = np.full(len(column.values), -1)
            all_codes[~column.is_missing] = codes
            return Categorical(values, all_codes)
        column = _fill_missing_integers(column) if isinstance(column, NullableIntegers) else column
        if self._is_parsed or column.dtype.kind not in "fiu":
            return column
        return self._decode_numbers(column, first_row, is_literal=isinstance(cells, np.ndarray))

    def _convert_cells(self, cells: Any, first_row: int) -> NativeColumn:
        if isinstance(cells, ParsedColumn):
            self.format, self._is_parsed = cells.format, True
            return _convert_parsed(cells.values)
        column = convert_column(cells)
        self.format, self._is_parsed = NO_FORMAT, isinstance(column, TextCells)
        if not isinstance(column, TextCells):
            return column
        parser = self._parser or self.request
        self._parser, self.format, column = call_with_polars(_parse_text, parser, column.cells, first_row)
        return column

    def _decode_numbers(self, values: Array, first_row: int, is_literal: bool) -> Array:
        """Apply the expected format to numbers. Unless `is_literal`, also detect sentinels and integer dates."""
        name, is_categorical, is_response, expected = self.request
        if expected and (markers := expected.missing_numbers):
            is_marker = np.isin(values, np.array(markers, values.dtype if values.dtype.kind == "f" else np.float64))
            values = np.where(is_marker, np.nan, values) if is_marker.any() else values
        if is_categorical or (is_literal and not (expected and expected.notation)):
            return values
        values = values.astype(np.float64) if values.dtype == np.float16 else values
        self._decoder = self._decoder or NumericDecoder(name, expected, is_response)
        values = self._decoder.decode_values(values, first_row, len(values) // _SENTINEL_SAMPLE_ROW_COUNT + 1)
        self.format = ColumnFormat(notation="yyyymmdd") if self._decoder.has_integer_dates else NO_FORMAT
        return values

    def _encode_levels(self, categorical: Categorical) -> tuple[Column, Array]:
        name, codes = self.request.name, categorical.codes.astype(np.intp, copy=False)
        is_present = np.zeros(len(categorical.values) + 1, bool)
        is_present[codes] = True
        present_codes = np.flatnonzero(is_present[:-1]).tolist()
        check_level_count(name, len(present_codes))
        labels = [format_level(categorical.values[code]) for code in present_codes]
        declared_levels: tuple[str, ...] = ()
        if isinstance(categorical, OrderedCategorical):
            is_small = len(categorical.values) <= MAX_LEVELS
            declared_levels = tuple(dict.fromkeys(map(format_level, categorical.values) if is_small else labels))
            # Dask infers sorted categories for each partition, and those declare nothing about the others.
            declared_levels = () if declared_levels == sort_levels(declared_levels) else declared_levels
        levels = sort_levels(labels, declared_levels)
        index_by_level = {level: index for index, level in enumerate(levels)}
        indices = np.full(len(is_present), np.nan, np.float32)
        indices[present_codes] = [index_by_level[label] for label in labels]
        merges_case = self._is_parsed and not self.request.is_categorical and not declared_levels
        return Column(name, "text", levels, 0, self.format, declared_levels, merges_case), indices.take(codes)


def convert_booleans(column: Column, codes: Array) -> Array:
    """Return 1 for each true and 0 for each false of a boolean `column`."""
    return remap_codes(codes, [level.lower() == "true" for level in column.levels], np.float64)


def _parse_text(
    parser: ColumnParser | ColumnRequest, cells: Any, first_row: int
) -> tuple[ColumnParser, ColumnFormat, NativeColumn]:
    """Parse a batch. The parser is returned because this may run in another process."""
    import polars as pl

    parser = parser.create_parser() if isinstance(parser, ColumnRequest) else parser
    series = cells if is_library_instance(cells, "polars", "Series") else pl.Series(cells, dtype=pl.String)
    column = _convert_parsed(parser.parse_batch(series, first_row))
    return parser, parser.format, column


def _convert_parsed(values: pl.Series) -> NativeColumn:
    column = convert_column(values)
    return encode_strings(values) if isinstance(column, TextCells) else column


def _fill_missing_integers(integers: NullableIntegers) -> Array:
    values, is_missing = integers
    if not is_missing.any():
        return values
    is_large = values.dtype.kind == "O" or has_large_values(values)
    filled = values.astype(object if is_large else np.float64)
    filled[is_missing] = np.nan
    return filled
