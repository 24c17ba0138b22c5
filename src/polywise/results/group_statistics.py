"""The main statistics of many fits as columns, so that a table of them needs no object for each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from polywise.array_types import Array
from polywise.data.column_names import make_unique_name
from polywise.data.schema import Schema
from polywise.numerics.records import AffineScaling
from polywise.results.coefficients import compute_coefficients, list_coefficient_names
from polywise.results.fit_result import FitResult
from polywise.results.goodness_of_fit import compute_r_squared


class GroupStatistics(NamedTuple):
    """A value for each group. One with no model has `n` 0."""

    degree: Array
    n: Array
    dropped_count: Array
    r2: Array
    rmse: Array
    has_aliased: Array
    coefficients: dict[str, Array]  # by term, NaN where a model lacks it; and the origins of date columns

    @classmethod
    def from_result(cls, result: FitResult | None, dropped_count: float = 0) -> GroupStatistics:
        if result is None:
            return cls._make([*map(np.atleast_1d, (0, 0, dropped_count, np.nan, np.nan, False)), {}])
        counts = result.degree, result.observation_count, result.dropped_count
        values = *counts, compute_r_squared(result), result.rmse, bool(result.solution.aliased)
        coefficients = dict(zip(list_coefficient_names(result), compute_coefficients(result)[:, None], strict=True))
        return cls._make(
            [*map(np.atleast_1d, values), list_origin_columns(result.schema, result.scaling) | coefficients]
        )

    @classmethod
    def concatenate_parts(cls, parts: Sequence[GroupStatistics]) -> GroupStatistics:
        longest_first = sorted(parts, key=lambda part: -len(part.coefficients))
        dtypes = {name: column.dtype for part in longest_first for name, column in part.coefficients.items()}
        coefficients = {
            name: np.concatenate([part.coefficients.get(name, np.full(len(part.n), None, dtype)) for part in parts])
            for name, dtype in dtypes.items()
        }
        return cls._make([*map(np.concatenate, zip(*(part[:-1] for part in parts), strict=True)), coefficients])

    def create_columns(self, keys: dict[str, Array], errors: Mapping[str, Array]) -> dict[str, Array]:
        """The columns of a table: `keys`, the statistics, and each coefficient followed by its entry in `errors`."""
        n = self.n.astype(np.int64) if (self.n % 1 == 0).all() else self.n
        columns = dict(keys)
        for name, values in {"degree": self.degree, "n": n, "r2": self.r2, "rmse": self.rmse}.items():
            columns[make_unique_name(name, columns)] = values
        for name, values in self.coefficients.items():
            columns[make_unique_name(name, columns)] = values
            if name in errors:
                columns[make_unique_name(f"se({name})", columns)] = errors[name]
        return columns

    def take_groups(self, indices: Array) -> GroupStatistics:
        coefficients = {name: column[indices] for name, column in self.coefficients.items()}
        return GroupStatistics._make([*(np.asarray(column)[indices] for column in self[:-1]), coefficients])


@np.errstate(invalid="ignore")
def list_origin_columns(schema: Schema, scaling: AffineScaling) -> dict[str, Array]:
    """For each date column, the moment from which each fit counts days."""
    return {
        f"{column.name} origin": (np.atleast_2d(scaling.offset)[:, index].astype(np.int64) + column.offset).astype(
            "M8[us]"
        )
        for index, column in enumerate(schema.columns)
        if column.kind == "date"
    }
