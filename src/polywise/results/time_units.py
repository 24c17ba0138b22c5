"""What a column of dates or durations counts."""

import numpy as np

from polywise.data.schema import MICROSECONDS_PER_DAY, to_datetime
from polywise.results.fit_result import FitResult


def get_date_origins(result: FitResult) -> dict[str, np.datetime64]:
    """For each date column, the moment from which it counts days."""
    columns = enumerate(result.schema.columns)
    return {c.name: to_datetime(result.scaling.offset.item(i) + c.offset) for i, c in columns if c.kind == "date"}


def is_time_of_day(result: FitResult, column_index: int) -> bool:
    """Times without a date are stored on the first day of 1970."""
    column, (low, high) = result.schema.columns[column_index], result.ranges.get_bounds(column_index)
    return (
        column.kind == "date" and low < high and 0 <= low + column.offset <= high + column.offset < MICROSECONDS_PER_DAY
    )


def describe_time_unit(result: FitResult, column_index: int) -> str:
    """Empty for a column of neither dates nor durations."""
    column = result.schema.columns[column_index]
    if column.kind != "date":
        return "days" if column.kind == "duration" else ""
    origin = str(get_date_origins(result)[column.name]).replace("T", " ")
    return f"days since {origin[11:] or 'midnight' if is_time_of_day(result, column_index) else origin}"
