"""Conversion of integers, timestamps and durations to an offset and values that float64 holds without loss.

Each function returns `(offset, values)`. The offset is 0 unless digits would be lost without it.
"""

import numpy as np

from polywise.array_types import Array
from polywise.data.schema import MICROSECONDS_PER_DAY

MAX_EXACT_INTEGER = 2**53

_MICROSECONDS_PER_UNIT = {"ms": 1e3, "s": 1e6, "D": MICROSECONDS_PER_DAY}
_NANOSECONDS_PER_DAY = 86_400 * 10**9
_NOT_A_TIME = np.iinfo(np.int64).min


def has_large_values(values: Array) -> bool:
    """Whether a finite value is so large that float64 cannot hold every integer near it."""
    if not values.size:
        return False
    magnitude = max(np.fmax.reduce(values, axis=None).item(), -np.fmin.reduce(values, axis=None).item())
    return bool(MAX_EXACT_INTEGER <= magnitude < np.inf)


def split_integers(integers: Array) -> tuple[int, Array]:
    """Split an integer array, or an object array of Python integers with NaN for a missing value."""
    if integers.dtype.kind == "O":
        present = integers[integers == integers]
        offset = _choose_offset(present.min(), present.max()) if len(present) else 0
        return offset, (integers - offset).astype(np.float64)
    if integers.dtype.itemsize < 8 or not has_large_values(integers):
        return 0, integers
    offset = _choose_offset(int(integers.min()), int(integers.max()))
    return offset, (integers - integers.dtype.type(offset)).astype(np.float64) if offset else integers


def split_timestamps(timestamps: Array) -> tuple[int, Array]:
    """Split datetime64 values, in microseconds since 1970."""
    unit, ticks, is_missing = _get_ticks(timestamps)
    present = ticks if is_missing is None else ticks[~is_missing]
    offset = 0
    if unit == "us":
        offset = _choose_offset(int(present.min()), int(present.max())) if has_large_values(present) else 0
        values = ticks - offset if offset else ticks
    elif unit != "ns":  # plain arithmetic takes a fifth of the time of NumPy's cast
        values = ticks * _MICROSECONDS_PER_UNIT[unit]
    else:
        values = ticks // 1000
        remainders = ticks - values * 1000
        if (remainders if is_missing is None else remainders[~is_missing]).any():
            offset = int(float(int(present.min()) // 1000))
            values = (values - offset) + remainders / 1000
    return offset, values if is_missing is None else np.where(is_missing, np.nan, values)


def split_durations(durations: Array) -> tuple[int, Array]:
    """Split timedelta64 values, in days."""
    unit, ticks, is_missing = _get_ticks(durations)
    present = ticks if is_missing is None else ticks[~is_missing]
    offset = 0
    if unit == "ns":
        if (present % 1000).any():
            offset = int(_clip_zero(int(present.min()), int(present.max())) / _NANOSECONDS_PER_DAY)
        microseconds = (ticks - offset * _NANOSECONDS_PER_DAY) / 1000
    else:
        microseconds = ticks * _MICROSECONDS_PER_UNIT.get(unit, 1)
    days = microseconds / MICROSECONDS_PER_DAY
    return offset, days if is_missing is None else np.where(is_missing, np.nan, days)


def _get_ticks(times: Array) -> tuple[str, Array, Array | None]:
    """Return the unit, the int64 count of that unit, and the mask of NaT if there is any."""
    unit, step = np.datetime_data(times.dtype)
    if unit not in ("ns", "us", *_MICROSECONDS_PER_UNIT) or step != 1 or not times.dtype.isnative:
        unit = "ns" if unit in ("ns", "ps", "fs", "as") else "us"
        times = times.astype(f"{times.dtype.kind}8[{unit}]")
    ticks = times.view(np.int64)
    return unit, ticks, np.isnat(times) if ticks.min(initial=0) == _NOT_A_TIME else None


def _clip_zero(minimum: int, maximum: int) -> int:
    """Return the value of the range that is nearest to 0. Subtracting it increases no value's magnitude."""
    return min(max(0, minimum), maximum)


def _choose_offset(minimum: int, maximum: int) -> int:
    """Return an offset that float64 holds exactly, or 0 if the range is too wide for an offset to help."""
    nearest = _clip_zero(minimum, maximum)
    if max(maximum, -minimum) <= MAX_EXACT_INTEGER or abs(nearest) < MAX_EXACT_INTEGER // 2:
        return 0
    shift = max(abs(nearest).bit_length() - 53, 0)
    magnitude = abs(nearest) >> shift << shift
    return magnitude if nearest > 0 else -magnitude
