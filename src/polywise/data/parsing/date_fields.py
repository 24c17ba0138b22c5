"""Conversion of the groups that the date patterns capture to timestamps and durations."""

import polars as pl

from polywise.data.parsing.date_patterns import MONTH_NAMES, ZONE_OFFSET_MINUTES

_MONTH_NUMBERS = {name: str(number) for number, name in enumerate(MONTH_NAMES, 1)}
_NANOSECOND_DIGITS_PATTERN = r":?[0-9]{2}[.,][0-9]{6}([0-9]{1,3})"
_MAX_MICROSECONDS = 2**63 // 1000 - 1  # the range that nanoseconds can represent: 1678 to 2261


def build_timestamps(fields: pl.DataFrame) -> pl.Series:
    """Return UTC timestamps in microseconds, with null for an invalid date. A period gives its first day."""
    year = _get_integer(fields, "year", "1970")
    year = pl.when(year < 69).then(year + 2000).when(year < 100).then(year + 1900).otherwise(year)
    if "week" in fields.columns:
        text, date_format = pl.format("{}-{}-1", year, "week"), "%G-%V-%u"
    else:
        month = _get_text(fields, "month", "1").replace(_MONTH_NUMBERS)
        if "quarter" in fields.columns:
            month = 3 * _get_integer(fields, "quarter") - 2
        text, date_format = pl.format("{}-{}-{}", year, month, _get_text(fields, "day", "1")), "%Y-%m-%d"
    midnight = text.str.to_date(date_format, strict=False).cast(pl.Datetime("us"))
    offset = 60 * _get_integer(fields, "offset_hours") + _get_integer(fields, "offset_minutes")
    offset = offset * _get_sign(fields, "offset_sign")
    offset += _get_text(fields, "zone", "z").replace_strict(ZONE_OFFSET_MINUTES, return_dtype=pl.Int64)
    return fields.select(midnight + _build_clock(fields) - pl.duration(minutes=offset, time_unit="us")).to_series()


def build_durations(fields: pl.DataFrame) -> pl.Series:
    """Return durations in microseconds, with null where the pattern did not match."""
    days = pl.duration(days=_get_integer(fields, "days"), time_unit="us")
    duration = days + _build_clock(fields) * _get_sign(fields, "sign")
    return fields.select(pl.when(pl.col("minute").is_not_null()).then(duration)).to_series()


def restore_nanoseconds(values: pl.Series, cells: pl.Series) -> pl.Series:
    """Return `values` in nanoseconds if `cells` have nonzero digits past the microsecond, and else unchanged."""
    if not cells.str.contains(r"[.,][0-9]{6}0{0,2}[1-9]").any():
        return values
    microseconds = values.to_physical()
    if (microseconds.abs() > _MAX_MICROSECONDS).any():
        return values
    remainder = cells.str.extract(_NANOSECOND_DIGITS_PATTERN).str.pad_end(3, "0").cast(pl.Int64).fill_null(0)
    if values.dtype != pl.Duration:
        return (1000 * microseconds + remainder).cast(pl.Datetime("ns"))
    sign = 1 - 2 * cells.str.contains(r"-[0-9]+:").cast(pl.Int64)
    return (1000 * microseconds + sign * remainder).cast(pl.Duration("ns"))


def _build_clock(fields: pl.DataFrame) -> pl.Expr:
    hour, meridiem = _get_integer(fields, "hour"), _get_text(fields, "meridiem", "")
    hour = pl.when(meridiem == "").then(hour).otherwise(hour % 12 + 12 * (meridiem == "pm"))
    return pl.duration(
        minutes=60 * hour + _get_integer(fields, "minute"),
        seconds=_get_integer(fields, "second"),
        microseconds=_get_text(fields, "fraction", "").str.pad_end(6, "0").str.head(6).cast(pl.Int64),
        time_unit="us",
    )


def _get_text(fields: pl.DataFrame, name: str, default: str) -> pl.Expr:
    return pl.col(name).fill_null(default).str.to_lowercase() if name in fields.columns else pl.lit(default)


def _get_integer(fields: pl.DataFrame, name: str, default: str = "0") -> pl.Expr:
    return _get_text(fields, name, default).cast(pl.Int64)


def _get_sign(fields: pl.DataFrame, name: str) -> pl.Expr:
    return pl.when(_get_text(fields, name, "+") == "-").then(-1).otherwise(1)
