"""Rows that form a time series. If their errors are correlated, powers of the time column would fit the noise."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polywise.array_types import FloatArray, IntArray
from polywise.data.schema import Schema
from polywise.estimation.degree_selection import is_noise
from polywise.estimation.row_profile import is_series
from polywise.estimation.search.design_matrix import Constraints
from polywise.estimation.search.sample import Sample, find_distinct_rows
from polywise.estimation.search.sample_matrix import SampleMatrix
from polywise.estimation.search.subset_fit import SubsetFit
from polywise.estimation.search.term_space import TermSpace
from polywise.numerics.basis.term_set import Monomial

MIN_CORRELATION = 0.2
MAX_CORRELATION = 0.995
MIN_Z_SCORE = 3.0
LAGS = (1, 3, 9)


class Autoregression(NamedTuple):
    """AR(1) errors: each of `rows` is correlated with the row at the same index of `previous_rows`."""

    correlation: float
    rows: IntArray
    previous_rows: IntArray
    # With independent noise added to the process, the correlation is `first_correlation` times decay^(lag - 1).
    first_correlation: float = 0.0
    decay: float = 0.0
    time_column: int = 0
    level_columns: tuple[int, ...] = ()  # each combination of their levels is a series

    def whiten_rows(self, block: FloatArray) -> FloatArray:
        """The Prais-Winsten transform along the last axis, which makes the errors independent."""
        whitened = block.copy()
        innovations = block[..., self.rows] - self.correlation * block[..., self.previous_rows]
        whitened[..., self.rows] = innovations / np.sqrt(1 - self.correlation**2)
        return whitened


class WhitenedMatrix(SampleMatrix):
    """A search on this matrix compares generalized least squares fits."""

    def __init__(self, sample: Sample, space: TermSpace, constraints: Constraints, errors: Autoregression) -> None:
        self._errors = errors
        super().__init__(sample, space, constraints)

    def evaluate_term(self, monomial: Monomial) -> FloatArray:
        return self._errors.whiten_rows(super().evaluate_term(monomial))

    def eliminate_points(self, point_values: FloatArray) -> None:
        self.response = self._errors.whiten_rows(self.response)
        super().eliminate_points(point_values)


def list_time_columns(columns: FloatArray, schema: Schema) -> list[int]:
    """The date columns, and the numeric ones by which the rows are ordered. `columns` is [column, row]."""
    steps = np.diff(columns)
    is_ordered = is_series((steps > 0).sum(axis=1), (steps < 0).sum(axis=1))
    is_factor = np.array([column.is_categorical for column in schema.columns])
    # A grid is ordered too, but it repeats each value of its slowest column with the same levels.
    ordered = [
        index
        for index in np.flatnonzero(is_ordered & ~is_factor).tolist()
        if 2 * _count_distinct_rows(columns[[index, *np.flatnonzero(is_factor)]]) >= _count_distinct_rows(columns)
    ]
    return [index for index, column in enumerate(schema.columns) if column.kind == "date" or index in ordered]


def exclude_new_trends(
    candidates: Sequence[Monomial], selected: Sequence[Monomial], space: TermSpace, time_columns: Sequence[int]
) -> list[Monomial]:
    """`candidates` without the nonlinear trend terms that `selected` lacks, and without their multiples."""
    trends = {term for term in candidates if len(term) > 1 and _is_trend_term(term, space, time_columns)}
    excluded = trends.difference(selected)
    return [term for term in candidates if excluded.isdisjoint(space.list_divisors(term))]


def _is_trend_term(monomial: Monomial, space: TermSpace, time_columns: Sequence[int]) -> bool:
    """Whether `monomial` is a function of time alone, for all the rows or by level."""
    numeric = {space.variables[index].column for index in monomial if not space.variables[index].is_categorical}
    return bool(numeric) and numeric.issubset(time_columns)


def estimate_autoregression(
    sample: Sample, space: TermSpace, fit: SubsetFit, time_columns: Sequence[int]
) -> Autoregression | None:
    """The strongest significant correlation of the residuals of `fit`, in one series or in one for each level."""
    row_count = len(sample.y)
    columns = list(dict.fromkeys(variable.column for variable in space.variables))
    # Rows at one time may be sorted by y, which is no correlation of their errors.
    tie_breakers = [np.random.default_rng(0).permutation(row_count), *sample.columns[columns]]
    factors = [variable.column for variable in space.variables if variable.is_categorical]
    groupings = [[], *([column] for column in factors), *([factors] if len(factors) > 1 else [])]
    best, best_gain = None, MIN_Z_SCORE**2
    for time_column in time_columns:
        for grouping in groupings:
            levels = sample.columns[grouping]
            order = np.lexsort([*tie_breakers, sample.columns[time_column], *levels])
            first, *later = (_correlate_residuals(fit.residuals, order, levels, lag) for lag in LAGS)
            if first.correlation > MIN_CORRELATION and (gain := len(first.rows) * first.correlation**2) > best_gain:
                best = _estimate_persistence(first, later)._replace(
                    time_column=time_column, level_columns=tuple(grouping)
                )
                best_gain = gain
    if best is None:
        return None
    # Each trend coefficient absorbs slow noise, which biases the correlation of the residuals toward 0.
    trend_rank = sum(rank for term, rank in fit.ranks.items() if _is_trend_term(term, space, time_columns))
    correlation, first_correlation, decay = (
        min(value + (1 + value) * (trend_rank + 2) / row_count, (1 + value) / 2, MAX_CORRELATION)
        for value in (best.correlation, best.first_correlation, best.decay)
    )
    return best._replace(correlation=correlation, first_correlation=first_correlation, decay=decay)


def has_lack_of_fit(fit: SubsetFit, flexible_fit: SubsetFit, row_count: int) -> bool:
    """Whether the residuals of `fit` are smooth because it misses a curve that `flexible_fit` follows."""
    squares = fit.residuals[:row_count] ** 2
    rss_ratio = squares.sum() / (flexible_fit.residuals @ flexible_fit.residuals)
    return not is_noise(rss_ratio, row_count * ((squares / squares.sum()) ** 2).sum())


def _estimate_persistence(first: Autoregression, later: Sequence[Autoregression]) -> Autoregression:
    """From the estimates at `LAGS`. Independent noise on top of a slow drift lowers all of them by one factor."""
    lagged = [
        (lag, item.correlation) for lag, item in zip(LAGS[1:], later, strict=True) if item.correlation > MIN_CORRELATION
    ]
    correlation = max([first.correlation, *(value ** (1 / lag) for lag, value in lagged)])
    decays = [(value / first.correlation) ** (1 / (lag - 1)) for lag, value in lagged[-1:]]
    return first._replace(
        correlation=correlation, first_correlation=first.correlation, decay=max([correlation, *decays])
    )


def _count_distinct_rows(columns: FloatArray) -> int:
    return len(find_distinct_rows(columns)[0])


def _correlate_residuals(residuals: FloatArray, order: IntArray, levels: FloatArray, lag: int) -> Autoregression:
    """Burg's estimate, over the rows that are `lag` apart in `order` and have equal `levels`."""
    is_pair = (levels[:, order[lag:]] == levels[:, order[:-lag]]).all(axis=0)
    rows, previous_rows = order[lag:][is_pair], order[:-lag][is_pair]
    current, previous = residuals[rows], residuals[previous_rows]
    correlation = 2 * (current @ previous) / (current @ current + previous @ previous or 1.0)
    return Autoregression(float(correlation), rows, previous_rows)
