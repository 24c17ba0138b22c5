"""Numbers, dates and intervals as they appear in the text of a root or an optimum."""

from typing import Any

import numpy as np

from polywise.data.schema import to_datetime


def format_values(*values: Any) -> list[str]:
    """Dates to the second and numbers to seven digits, or finer if it takes that to distinguish them."""
    for digit_count in range(7, 16):
        if len({_format_rounded(value, digit_count - 2) for value in values}) == len({*map(str, values)}):
            return [_format_rounded(value, digit_count) for value in values]
    return [_format_rounded(value, 15) for value in values]


def format_interval(lower: str, upper: str, level: float, missing_reason: str) -> str:
    return f"no interval: {missing_reason}" if missing_reason else f"{100 * level:.10g}% interval {lower} to {upper}"


def _format_rounded(value: Any, digit_count: int) -> str:
    if isinstance(value, np.datetime64) and digit_count <= 7:
        return str(to_datetime(round(float(value.astype("datetime64[us]").astype(np.int64)), -6)))
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if 10**digit_count <= abs(value) < 1e15 else f"{value:.{digit_count}g}"
