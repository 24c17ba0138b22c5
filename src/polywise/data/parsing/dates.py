"""Parsing of text cells as dates, times of day and durations."""

import polars as pl

from polywise.data.column_format import ColumnFormat, Notation
from polywise.data.file_options import format_setting
from polywise.data.parsing.date_fields import build_durations, build_timestamps
from polywise.data.parsing.date_patterns import (
    AMBIGUOUS_ZONES,
    DATE_PATTERNS,
    DAY_MONTH_PATTERN,
    DURATION_PATTERN,
    LAP_TIME_PATTERN,
    MINUTES_SECONDS_PATTERN,
    MONTH_SHORT_YEAR_PATTERN,
    TIME_OF_DAY_PATTERN,
)
from polywise.data.parsing.notes import ColumnNotes
from polywise.data.parsing.patterns import AmbiguousCellError

_SLICE_CELL_COUNT = 50_000  # the captured groups take far more memory than the cells
DURATION_PATTERNS = {"duration": DURATION_PATTERN, "minutes_seconds": MINUTES_SECONDS_PATTERN}  # by notation
_ORDER_SETTING = format_setting("--dayfirst or --monthfirst", "dayfirst=True or False")


class DateParser:
    """Parses the temporal cells of one column, with one notation and one order of day and month."""

    def __init__(self, notes: ColumnNotes, dayfirst: bool | None, expected: ColumnFormat, is_response: bool) -> None:
        self.dayfirst = expected.dayfirst if dayfirst is None else dayfirst
        self.notation: Notation | None = expected.notation
        self._notes = notes
        self._is_response = is_response
        self._has_calendar_dates = False

    def parse_unformatted(self, cells: pl.Series) -> pl.Series:
        """Parse the most common ISO forms quickly, with null for every other cell."""
        if self.notation is None and not self._has_calendar_dates:
            self._infer_notation(cells)
        if self.notation in (*DURATION_PATTERNS, "time_of_day"):
            dtype = pl.Duration("us") if self.notation in DURATION_PATTERNS else pl.Datetime("us")
            return cells.clear(len(cells)).cast(pl.Int64).cast(dtype)
        has_time = cells.head(100).str.contains(":", literal=True).any()
        iso_format = "%Y-%m-%d %H:%M:%S%.f" if has_time else "%Y-%m-%d"
        values = cells.str.replace("T", " ", literal=True).str.to_datetime(iso_format, time_unit="us", strict=False)
        # Polars would take the 24 of 24-01-02 for a year.
        return pl.select(pl.when(values.dt.year() >= 1000).then(values)).to_series()

    def parse_formatted(self, cells: pl.Series) -> pl.Series:
        """Parse every supported form and convert it to UTC, with null for an invalid cell."""
        distinct = cells.unique(maintain_order=True)
        if self.dayfirst is None:
            self._infer_date_order(distinct.filter(distinct.str.contains(DAY_MONTH_PATTERN)), cells)
        if self.notation is None:
            self._check_short_years(distinct.filter(distinct.str.contains(MONTH_SHORT_YEAR_PATTERN)), cells)
        for zone in distinct.str.extract(rf"(?i)[^a-z]({'|'.join(AMBIGUOUS_ZONES)})\b").drop_nulls().unique().sort():
            self._notes.emit_once(zone, f"the time zone {zone} is read as {AMBIGUOUS_ZONES[zone.lower()]} Time.")
        starts = range(0, len(distinct), _SLICE_CELL_COUNT)
        values = pl.concat(self._parse_slice(distinct.slice(start, _SLICE_CELL_COUNT)) for start in starts)
        return values if len(distinct) == len(cells) else cells.replace_strict(distinct, values)

    def _infer_notation(self, cells: pl.Series) -> None:
        """Decide between calendar dates, times of day and durations, which do not mix."""
        sample = cells.filter(cells.str.contains("[0-9]"))
        is_clock = sample.head(1000).str.contains(r"^\s*(?:-?[0-9]+ days?,? )?[-+]?[0-9]{1,6}:[0-9]")
        if 2 * is_clock.sum() <= len(is_clock):
            self._has_calendar_dates = len(sample) > 0
            return
        sample = sample.str.strip_chars()
        if sample.str.contains(LAP_TIME_PATTERN).any():
            self.notation = "minutes_seconds"
            return
        is_duration, is_time = sample.str.contains(DURATION_PATTERN), sample.str.contains(TIME_OF_DAY_PATTERN)
        beyond_clock = sample.filter(is_duration & ~is_time)
        self.notation = "duration" if len(beyond_clock) or (self._is_response and is_duration.all()) else "time_of_day"
        if self.notation == "duration" and (sample.str.count_matches(":") == 1).all():
            self._notes.emit_once("duration", f"values such as {sample[0]!r} are read as hours and minutes.")

    def _infer_date_order(self, dates: pl.Series, cells: pl.Series) -> None:
        """Infer `dayfirst` from dates such as 31/01/2020."""
        if not len(dates):
            return
        dates = dates.str.extract(r"^(\d+[-/.]\d+[-/.]\d+)").unique(maintain_order=True)
        fields = dates.str.extract_groups(DAY_MONTH_PATTERN).struct.unnest()
        first, second = fields["day"].cast(pl.Int8), fields["month"].cast(pl.Int8)
        day_first_count, month_first_count = int((first > 12).sum()), int((second > 12).sum())
        ambiguous = dates if _is_sorted_year_first(dates) else dates.filter(dates.str.contains(r"-([0-2]\d|3[01])$"))
        if len(ambiguous):
            explanation = f"the year could come first or last. Write it in full or, if it is last, use {_ORDER_SETTING}"
        elif day_first_count or month_first_count or (fields["separator"] == ".").any():  # no locale has month.day.year
            self.dayfirst = day_first_count >= month_first_count
        else:
            ambiguous = dates.filter(first != second)
            explanation = f"the day or the month could come first. Specify the order with {_ORDER_SETTING}"
        if len(ambiguous):
            raise AmbiguousCellError(cells.str.starts_with(ambiguous[0]).arg_true()[0], f"where {explanation}")

    def _check_short_years(self, dates: pl.Series, cells: pl.Series) -> None:
        """Accept Jan-24 as a month and a year, unless the column looks like days of one year."""
        if not len(dates):
            return
        fields = dates.str.extract_groups(MONTH_SHORT_YEAR_PATTERN).struct.unnest()
        numbers = fields["year"].cast(pl.Int8)
        if numbers.is_between(1, 31).all() and not dates.str.contains("'").any():
            month_count, number_count = fields["month"].str.to_lowercase().n_unique(), numbers.n_unique()
            # Jan-30, Jan-31, Feb-01 are sorted only as days. Unsorted rows are months if they span few numbers.
            is_chronological = month_count > 1 and _is_sorted(build_timestamps(fields))
            if number_count > 1 and not is_chronological and (month_count < 4 or number_count >= 28):
                explanation = "where the number could be a day or a year. Write the year with four digits"
                raise AmbiguousCellError(cells.index_of(dates[0]) or 0, explanation)
            self._notes.emit_once("month_year", f"values such as {dates[0]!r} are read as a month and a year.")
        self.notation = "month_year"

    def _parse_slice(self, cells: pl.Series) -> pl.Series:
        if self.notation in DURATION_PATTERNS:
            return build_durations(_extract_fields(cells, DURATION_PATTERNS[self.notation]))
        values = cells.clear(len(cells)).cast(pl.Datetime("us"))
        if self.notation == "time_of_day":
            # Elapsed time may pass 24 hours only in a later batch. It then continues on the next day.
            values = build_durations(_extract_fields(cells, DURATION_PATTERN)).to_physical().cast(pl.Datetime("us"))
        for pattern in [TIME_OF_DAY_PATTERN] if self.notation == "time_of_day" else DATE_PATTERNS:
            if not values.has_nulls():
                break
            indices = (cells.str.contains(pattern) & values.is_null()).arg_true()
            if len(indices):
                fields = _extract_fields(cells.gather(indices), pattern)
                if pattern == DAY_MONTH_PATTERN and not self.dayfirst:
                    fields = fields.with_columns(day="month", month="day")
                values = values.scatter(indices, build_timestamps(fields))
        return values


def _extract_fields(cells: pl.Series, pattern: str) -> pl.DataFrame:
    return cells.str.extract_groups(pattern).struct.unnest()


def _is_sorted(values: pl.Series) -> bool:
    return values.is_sorted() or values.is_sorted(descending=True)


def _is_sorted_year_first(dates: pl.Series) -> bool:
    """Whether dates such as 24/01/31 and 24/02/01 are sorted only if the year comes first."""
    if not dates.str.contains(r"^\d\d\D(0\d|1[0-2])\D([0-2]\d|3[01])$").all():
        return False
    swapped = dates.str.replace(r"(..)(....)(..)", "${3}${2}${1}")
    has_fewer_years = dates.str.head(2).n_unique() < dates.str.tail(2).n_unique()
    return _is_sorted(dates) and not _is_sorted(swapped) and has_fewer_years
