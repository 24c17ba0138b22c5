"""Parsing of text cells as numbers."""

import polars as pl

from polywise.data.column_format import ColumnFormat, DecimalEvidence, normalize_unit
from polywise.data.file_options import format_setting
from polywise.data.parsing.patterns import (
    ASCII_REPLACEMENTS,
    CODE_SUFFIX_PATTERN,
    CURRENCY_PATTERN,
    DIGITS_PATTERNS,
    NUMBER_PATTERN,
    UNIT_PATTERN,
    UNIT_WORD_PATTERN,
    AmbiguousCellError,
    build_number_pattern,
)

MAX_EXACT_INTEGER = 2**53  # in float64

_ANY_UNIT_NUMBER_PATTERN = build_number_pattern(f"(?:{UNIT_PATTERN}|{UNIT_WORD_PATTERN})")
# Suffixes that make a label: 5A, 4WD, 2nd, 1st class, 9 am.
_LABEL_SUFFIX_PATTERN = r"^(?:\p{L}[0-9]?|[A-Z]+[0-9]?)$|^ ?(?i:st|nd|rd|th|er|e|[ap]\.?m\.?|or|and|to)(?: |$)"
# A point that cannot separate thousands: 1.5, 0.125, 1234.567.
_DECIMAL_POINT_PATTERN = r"\.(?:\d{0,2}|\d{4,})(?:\D|$)|(?:^|\D)(?:0?|\d{4,})\.\d"
_MIN_UNIT_FRACTION = 0.8


class NumberParser:
    """Parses the numeric cells of one column, with one decimal mark and one unit."""

    def __init__(self, decimal: str | None, is_point_ambiguous: bool, expected: ColumnFormat) -> None:
        self.set_decimal_convention(decimal, is_point_ambiguous)
        self.unit: str | None = None
        self.currency: str | None = None
        self.accepts_unit_words = bool(expected.unit)
        self._expected_decimal = None if expected.decimal_evidence == "assumed" else expected.decimal

    def set_decimal_convention(self, decimal: str | None, is_point_ambiguous: bool) -> None:
        """Continue in another file, which may have its own decimal mark."""
        self.decimal, self._is_point_ambiguous = decimal, is_point_ambiguous
        self.decimal_evidence: DecimalEvidence | None = "file" if decimal else None

    @property
    def is_float_syntax(self) -> bool:
        """Whether a cell that Python's `float` accepts has that value in this column."""
        assumes_point = not (self.decimal or self._is_point_ambiguous or self._expected_decimal == ",")
        return not self.unit and (self.decimal == "." or assumes_point)

    def parse_unformatted(self, cells: pl.Series) -> pl.Series:
        """Parse by a cast, with null for every cell that needs more."""
        if self.unit:
            return cells.clear(len(cells)).cast(pl.Float64)
        if self.decimal == ",":
            cells = cells.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
        values = cells.cast(pl.Float64, strict=False)
        if self.unit is None and values.is_finite().any():
            self.unit = ""
        return values

    def record_parsed_values(self, values: pl.Series) -> None:
        """Update the format from unformatted cells that a file reader has already parsed."""
        if self.unit is None and values.count():
            self.unit = ""
        if not self.decimal and (values != values.floor()).any():
            self.decimal, self.decimal_evidence = ".", "file"

    def infer_decimal_mark(self, cells: pl.Series) -> None:
        """Set the decimal mark if `cells` hold a point or a comma."""
        has_separators = cells.str.contains(r",|\.\d{3}\.").any()
        if not has_separators and not cells.str.contains(r"\d\.|\.\d").any():
            return
        if not has_separators and not self._is_point_ambiguous and self._expected_decimal != ",":
            is_proven = any(sample.str.contains(_DECIMAL_POINT_PATTERN).any() for sample in (cells.head(1000), cells))
            self.decimal, self.decimal_evidence = ".", "cells" if is_proven else "assumed"
            return
        for sample in (cells.head(1000), cells):
            digits = self._extract_parts(sample)["digits"]
            allows_point, allows_comma = (digits.str.contains(DIGITS_PATTERNS[mark]) for mark in ".,")
            point_count, comma_count = (allows_point & ~allows_comma).sum(), (allows_comma & ~allows_point).sum()
            if point_count or comma_count:
                self.decimal, self.decimal_evidence = "." if point_count >= comma_count else ",", "cells"
                return
        ambiguous_indices = (allows_point & digits.str.contains("[.,]")).arg_true()
        if len(ambiguous_indices) and self._expected_decimal:
            self.decimal, self.decimal_evidence = self._expected_decimal, "assumed"
        elif len(ambiguous_indices):
            setting = format_setting("--decimal . or --decimal ,", 'decimal="." or ","')
            explanation = f"which could have decimals or thousands. Specify the decimal mark with {setting}"
            raise AmbiguousCellError(ambiguous_indices[0], explanation)

    def parse_formatted(self, cells: pl.Series) -> pl.Series:
        """Parse cells such as "-$1,200.50" and "5 %", with null for an invalid cell or another unit."""
        decimal, digits = self.decimal or ".", pl.col("digits")
        signs = pl.concat_str("open", "sign", "inner_sign", "trailing_sign", "close")
        sign = signs.replace_strict({"": 1.0, "+": 1.0, "-": -1.0, "()": -1.0}, default=None)
        ungrouped = digits.str.replace_many([" ", "'", "," if decimal == "." else "."], [""])
        magnitude = ungrouped.str.replace_many([",", "d", "D"], [".", "e", "e"]).cast(pl.Float64, strict=False)
        is_valid = digits.str.contains(DIGITS_PATTERNS[decimal]) & ~pl.col("unit").str.contains(CODE_SUFFIX_PATTERN)
        parsed = self._extract_parts(cells).select(
            value=pl.when(is_valid).then(sign * magnitude), unit=pl.col("currency") + pl.col("unit").str.strip_chars()
        )
        units = parsed.drop_nulls()["unit"].unique(maintain_order=True)
        currencies = units.filter(units.str.contains(f"^{CURRENCY_PATTERN}$"))
        if self.unit is None and len(units):
            self.unit = "" if len(currencies) else units[0]
        if not self.currency and len(currencies):
            self.currency = currencies[0]
        # A currency is often written on some rows only. Any other unit must be on all.
        allowed = ["", self.currency or ""]
        if self.unit:
            allowed = [unit for unit in units if normalize_unit(unit) == normalize_unit(self.unit)]
        return parsed.select(pl.when(pl.col("unit").is_in(allowed)).then("value")).to_series()

    def _extract_parts(self, cells: pl.Series) -> pl.DataFrame:
        return _extract_parts(cells, _ANY_UNIT_NUMBER_PATTERN if self.accepts_unit_words else NUMBER_PATTERN)


def find_unit_word(distinct: pl.Series) -> str | None:
    """Return the word that follows a number in nearly all `distinct` cells, such as sqft."""
    if len(distinct) < 2 or not distinct.str.contains(r"\d ?\p{L}").any():
        return None
    parts = _extract_parts(distinct, _ANY_UNIT_NUMBER_PATTERN)
    is_number = parts["digits"].str.contains("|".join(DIGITS_PATTERNS.values())) & (parts["currency"] == "")
    words = parts["unit"].filter(is_number & ~parts["unit"].str.contains(_LABEL_SUFFIX_PATTERN)).str.strip_chars()
    for word in words.unique(maintain_order=True).head(5):
        count = sum(normalize_unit(other) == normalize_unit(word) for other in words)
        if word and count >= _MIN_UNIT_FRACTION * len(distinct):
            return str(word)
    return None


def restore_large_integers(values: pl.Series, cells: pl.Series) -> pl.Series:
    """Return Int64 or UInt64 values if every cell is an integer and float64 would round some."""
    if not (values.abs() >= MAX_EXACT_INTEGER).any():
        return values
    cells = cells.str.strip_chars().str.replace(r"\.0+$", "").set(values.is_null(), None)
    for dtype in (pl.Int64, pl.UInt64):
        integers = cells.cast(dtype, strict=False)
        # The comparison rejects a cell such as 1.000 in which the point separates thousands.
        if integers.cast(pl.Float64).equals(values):
            return integers
    return values


def _extract_parts(cells: pl.Series, pattern: str) -> pl.DataFrame:
    return cells.str.replace_many(ASCII_REPLACEMENTS).str.strip_chars().str.extract_groups(pattern).struct.unnest()
