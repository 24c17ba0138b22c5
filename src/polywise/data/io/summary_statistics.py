"""Running column statistics, and the test of whether a row reports one of them."""

from decimal import Decimal

import numpy as np

from polywise.array_types import Array
from polywise.data.io.summary_labels import Statistic

# Equality with one earlier value, or with a small count, is often a coincidence.
WEAK_STATISTICS = ("min", "max", "median", "range", "count")

_MAX_MEDIAN_ROWS = 100_000
_MAX_RELATIVE_ROUNDING = 0.01  # an integer near the mean of small integers is no evidence of a summary


class RunningStatistics:
    """Statistics of each column over the rows added so far. NaN is a missing value."""

    def __init__(self, column_count: int) -> None:
        self.row_count = 0
        self.count, self.sum, self._squared_deviations = np.zeros((3, column_count))
        self.min, self.max = np.full((2, column_count), np.nan)
        self._blocks: list[Array] = []

    def add_rows(self, values: Array) -> None:
        if not len(values):
            return
        count, total = np.isfinite(values).sum(axis=0), np.nansum(values, axis=0)
        mean = total / np.maximum(count, 1)
        mean_shift = mean - self.sum / np.maximum(self.count, 1)
        self._squared_deviations += np.nansum((values - mean) ** 2, axis=0)
        self._squared_deviations += mean_shift**2 * count * self.count / np.maximum(count + self.count, 1)
        self.count += count
        self.sum += total
        self.min, self.max = np.fmin(self.min, np.fmin.reduce(values)), np.fmax(self.max, np.fmax.reduce(values))
        self.row_count += len(values)
        if self.row_count <= _MAX_MEDIAN_ROWS:
            self._blocks.append(values.copy())

    @property
    def max_magnitude(self) -> Array:
        return np.asarray(np.fmax(self.max, -self.min))

    @property
    def root_mean_square(self) -> Array:
        return np.asarray(np.sqrt(self._squared_deviations / self.count + (self.sum / self.count) ** 2))

    def compute_statistic(self, statistic: Statistic) -> list[Array]:
        """Return the values of `statistic` under each common definition."""
        mean = self.sum / self.count
        variances = [self._squared_deviations / (self.count - ddof) for ddof in (0, 1)]
        if statistic == "median":
            if self.row_count > _MAX_MEDIAN_ROWS:
                return []
            columns = [column[np.isfinite(column)] for column in np.concatenate(self._blocks).T]
            return [np.array([np.median(column) if len(column) else np.nan for column in columns])]
        return {
            "sum": [self.sum, mean],  # a total row reports the mean of a price or a rate
            "mean": [mean],
            "min": [self.min],
            "max": [self.max],
            "range": [self.max - self.min],
            "count": [self.count],
            "std": [np.sqrt(variance) for variance in variances],
            "variance": variances,
            "stderr": [np.sqrt(variances[1] / self.count)],
        }[statistic]

    def is_reported_by(self, row: Array, statistic: Statistic, follows_summary: bool) -> bool:
        """Whether `row` reports `statistic`. A row that directly follows a summary row needs less evidence."""
        if self.row_count < (1 if statistic == "sum" or follows_summary else 2):
            return False
        is_constant = (self.min == row) & (self.max == row)  # a group key, such as the year
        is_compared = np.isfinite(row) & (self.count > 0) & ~(is_constant & (self.row_count > 1))
        is_match = np.zeros(len(row), bool)
        for expected in self.compute_statistic(statistic):
            is_match |= is_rounded_from(row, expected, is_lenient=follows_summary)
        if statistic == "sum" and self.row_count > 1:
            has_matching_sum = (is_rounded_from(row, self.sum) & (row != 0)).any()
            if has_matching_sum:
                return has_enough_matches(row[is_compared], is_match[is_compared])
        is_weak = statistic in WEAK_STATISTICS and not follows_summary
        return bool(is_compared.sum() > is_weak and is_match[is_compared].all())


def is_rounded_from(row: Array, expected: Array, is_lenient: bool = False) -> Array:
    """Whether each value of `row` equals `expected` to within one unit of its last digit."""
    exponents = [_to_decimal(value).as_tuple().exponent for value in row]
    tolerance = np.array([10.0 ** min(exponent, 0) if isinstance(exponent, int) else 0 for exponent in exponents])
    tolerance = np.minimum(tolerance, _MAX_RELATIVE_ROUNDING * np.abs(row)) if not is_lenient else tolerance / 2
    is_match: Array = np.abs(row - expected) <= tolerance + 1e-9 * np.abs(row)
    return is_match


def has_enough_matches(row: Array, is_match: Array) -> bool:
    """Whether most values match, or one with too many significant digits for a coincidence."""
    has_precise_match = any(len(_to_decimal(value).as_tuple().digits) > 3 for value in row[is_match])
    return bool(2 * is_match.sum() > len(row) or (has_precise_match and 2 * is_match.sum() >= len(row)))


def _to_decimal(value: float) -> Decimal:
    return Decimal(repr(float(value))).normalize()
