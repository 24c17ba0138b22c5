"""The variables of a search: each column, and the transform that suits its distribution."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping

import numpy as np

from polywise.array_types import FloatArray
from polywise.estimation.search.sample import Sample
from polywise.estimation.search.term_space import Variable

TRANSFORMS: dict[str, Callable[[FloatArray], FloatArray]] = {"log": np.log, "sqrt": np.sqrt}
MIN_SKEWNESS = 0.3
MIN_RATIO = 2.0  # of the largest value to the smallest: a log may help from here on, even without skewness
MIN_DISTINCT_COUNT = 3


def list_variables(
    sample: Sample,
    max_powers: Mapping[int, int],
    categorical: Collection[int],
    minimums: Mapping[int, float],
    needs_skewness: bool = False,
    keeps_constants: bool = False,
) -> list[Variable]:
    """A variable for each column of `max_powers` that varies, and a transform for some of those in `minimums`.

    `minimums` are over every value that the transform will meet. The order of the variables depends on the values
    alone, so that no tie depends on the order of the columns.
    """
    keyed: list[tuple[tuple[int, float], Variable]] = []
    y = _standardize_values(sample.y)
    for column, max_power in max_powers.items():
        values = sample.columns[column]
        distinct, codes = np.unique(values, return_inverse=True)
        if len(distinct) < 2:
            if keeps_constants and column not in categorical:  # it can serve as the intercept
                keyed.append(((0, -2.0), Variable(column)))
            continue
        if column in categorical:
            explained = float((np.bincount(codes, y) ** 2 / np.bincount(codes)).sum()) / len(y)
            variable = Variable(column, width=len(distinct) - 1, is_categorical=True)
            keyed.append(((-variable.width, -round(explained, 10)), variable))
            continue
        standardized, max_power = _standardize_values(values), min(max_power, len(distinct) - 1)
        key = 0, -round(float(standardized @ y / len(y)) ** 2, 10)
        keyed.append((key, Variable(column, max_power=max_power)))
        if minimums.get(column, -1) >= 0 and len(distinct) >= MIN_DISTINCT_COUNT:
            is_skewed = standardized**2 @ standardized / len(y) > MIN_SKEWNESS
            if is_skewed or (not needs_skewness and distinct[-1] > (MIN_RATIO + 1e-9) * distinct[0] > 0):
                keyed.append((key, Variable(column, "log" if minimums[column] > 0 else "sqrt", max_power=max_power)))
    return [variable for _, variable in sorted(keyed, key=lambda pair: pair[0])]


def _standardize_values(values: FloatArray) -> FloatArray:
    centered = values - values.mean()
    centered = centered / (np.abs(centered).max() or 1.0)  # so that the squares cannot overflow
    return centered / (float(np.sqrt(centered @ centered / len(centered))) or 1.0)  # type: ignore[no-any-return]
