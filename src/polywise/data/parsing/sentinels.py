"""Detection of numbers such as -9999 that stand for missing values but were not declared."""

import numpy as np

from polywise.array_types import Array
from polywise.errors import InputError

_NINES = [10**count - 1 for count in range(3, 11)]
_NINES_WITH_DECIMALS = [999.9, 999.99, 9999.9, 9999.99, 99999.9]
# Also the null value of well logs, the limits of int16, int32 and float32, and the fill values of netCDF and CMIP.
_SENTINELS = np.array(
    [sign * value for sign in (1, -1) for value in (*_NINES, *_NINES_WITH_DECIMALS, 32767, 2**31 - 1, 1e20, 1e30)]
    + [-99, -99.9, -99.99, -999.25, -32768, -(2**31), -3.4028235e38, 3.4028235e38, 9.96921e36]
)
_SENTINEL_KEYS = frozenset(_SENTINELS.astype(np.float32).tolist())
_FLOAT32_LIMIT = 3.40282356e38


def check_sentinels(name: str, values: Array, first_row: int = 0, stride: int = 1) -> None:
    """Raise if an extreme of `values` is a conventional missing-value code that lies far from all other values.

    With `stride` above 1, only a code in every `stride`-th row starts the full check.
    """
    sample = values[::stride]
    if len(values) < 3:
        return
    for extreme in (np.fmin.reduce(sample), np.fmax.reduce(sample)):
        if _is_conventional_code(float(extreme)) and _is_isolated(values, extreme):
            row, code = first_row + int((values == extreme).argmax()) + 1, str(extreme).removesuffix(".0")
            raise InputError(
                f"Column {name!r}, row {row:,}, holds {code}, a common code for a missing value, far from the other "
                f"values. If it is missing, use --missing {code} (in Python, pw.File(path, missing={code}), or NaN "
                """in a frame). If it is real, use --missing "" (in Python, missing="", or pass the column of """
                "a frame as a NumPy array)."
            )


def _is_conventional_code(value: float) -> bool:
    if not abs(value) < _FLOAT32_LIMIT or float(np.float32(value)) not in _SENTINEL_KEYS:
        return False
    # Large integers that round to one float32 are different values.
    return not 1e7 < abs(value) < 1e11 or value in _SENTINELS


def _is_isolated(values: Array, code: np.number) -> bool:
    is_code = values == code
    others = values[~is_code & np.isfinite(values)]
    if len(others) < 2:
        return False
    low, high, value = float(others.min()), float(others.max()), float(code)
    gap, is_repeated = max(low - value, value - high), is_code.sum() > 1
    if low == high or gap <= 0:
        return False
    if value > 0:  # 999 and 9999 are also prices and upper limits
        return gap > (5 if is_repeated else 20) * max(high - low, abs(high))
    is_only_negative = low >= 0 and high != -value
    if value <= -999:
        return is_only_negative or gap > 2 * (high - low)
    return (is_only_negative and bool(is_repeated)) or gap > 5 * (high - low)
