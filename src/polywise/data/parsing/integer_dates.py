"""Recognition of dates stored as integers, such as 20240131, whose differences are not elapsed time."""

import re

import numpy as np

from polywise.array_types import Array
from polywise.data.parsing.notes import ColumnNotes
from polywise.errors import InputError

# By digit count: the layout, and the multiplier and addend that extend it to YYYYMMDDhhmmss.
_LAYOUTS = {
    6: ("YYYYMM", 10**8, 10**6),
    8: ("YYYYMMDD", 10**6, 0),
    12: ("YYYYMMDDhhmm", 100, 0),
    14: ("YYYYMMDDhhmmss", 1, 0),
}
_DATE_NAME = re.compile(r"(?i)date|datum|fecha|day|month|period|time|ymd|yyyy|^(dt|ym)$")
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|no|nr|number|code)$)|[a-z]I[Dd]$")
_MIN_DISTINCT_COUNT = 3  # a random number of the right size is a valid date once in 27 times
_MIN_YEAR, _MAX_YEAR = 1800, 2100


def is_integer_date_column(notes: ColumnNotes, values: Array) -> bool:
    """Whether every value is a valid date and either the name or the number of values excludes a coincidence."""
    leading = values[:64]
    if not 180_000 < np.fmax.reduce(leading, initial=0) < 3e13 or values.dtype.itemsize < 4:
        return False
    if values.dtype == np.float32 or _IDENTIFIER_NAME.search(notes.name) or not _are_dates(leading):
        return False
    first = int(leading[leading == leading][0])
    layout = _LAYOUTS[len(str(first))][0]
    has_date_name = _DATE_NAME.search(notes.name) is not None
    if (layout == "YYYYMM" and not has_date_name) or not _are_dates(values):
        return False
    if not has_date_name and len(np.unique(values[values == values])) < _MIN_DISTINCT_COUNT:
        return False
    notes.emit_once("yyyymmdd", f"integers such as {first} are read as dates in the form {layout}.")
    return True


def parse_integer_dates(name: str, values: Array, first_row: int = 0) -> Array:
    """Return `values` as datetime64 in microseconds, with NaT for NaN."""
    dates = _convert_to_dates(values)
    is_invalid = np.isnat(dates) & (values == values)
    if is_invalid.any():
        index = int(is_invalid.argmax())
        raise InputError(
            f"Column {name!r}, row {first_row + index + 1:,}, holds {str(values[index]).removesuffix('.0')} among "
            "dates in the form YYYYMMDD. Correct the value."
        )
    return dates


def _are_dates(values: Array) -> bool:
    present = values[values == values]
    return not np.isnat(_convert_to_dates(present)).any() and present.max() < 2 * float(present.min())


def _convert_to_dates(values: Array) -> Array:
    digits = np.zeros(len(values), np.int64)
    for digit_count, (_, multiplier, addend) in _LAYOUTS.items():
        has_layout = (values >= 10 ** (digit_count - 1)) & (values < 10**digit_count) & (values == np.floor(values))
        digits[has_layout] = values[has_layout].astype(np.int64) * multiplier + addend
    year = digits // 10**10
    month, day, hour, minute, second = (digits // 10**power % 100 for power in (8, 6, 4, 2, 0))
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    days = months + (day - 1).astype("timedelta64[D]")
    is_valid = (year >= _MIN_YEAR) & (year <= _MAX_YEAR) & (month >= 1) & (month <= 12)
    is_valid &= (days.astype("datetime64[M]") == months) & (hour < 24) & (minute < 60) & (second < 60)
    dates: Array = days + (10**6 * (3600 * hour + 60 * minute + second)).astype("timedelta64[us]")
    dates[~is_valid] = np.datetime64("NaT")
    return dates
