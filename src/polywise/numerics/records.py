"""Named views of the arrays that kernels read and write. Leading axes, where present, index segments of rows."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from polywise.array_types import FloatArray, WeightKind, make_read_only

# The fields of a basis buffer.
NODE, SCALE, SQRT_WEIGHT = range(3)


class Basis(NamedTuple):
    """Newton polynomials for each variable: polynomial j + 1 is polynomial j times (x - nodes[j]) * scales[j].

    `buffer` is [field, variable, j], with the response as the last variable.
    """

    buffer: FloatArray

    @property
    def nodes(self) -> FloatArray:
        """[variable, j], without the response."""
        return self.buffer[..., NODE, :-1, :]

    @property
    def scales(self) -> FloatArray:
        return self.buffer[..., SCALE, :-1, :]

    @property
    def sqrt_weights(self) -> FloatArray:
        """Of each node's row; 0 once the variable has no more distinct values."""
        return self.buffer[..., SQRT_WEIGHT, :-1, :]

    @property
    def response_center(self) -> float:
        """The Gram matrix holds (y - `response_center`) * `response_scale`."""
        return self.buffer.item(NODE, -1, 0)

    @property
    def response_scale(self) -> float:
        return self.buffer.item(SCALE, -1, 0)


class RowTotals(NamedTuple):
    """Sums over the rows of a pass. Each is an array for batched fits."""

    row_count: Any  # rows used
    weight_sum: Any
    log_weight_sum: Any
    dropped_count: Any  # rows with a missing value, which include those that drop_rows masks

    def get_observation_counts(self, weight_kind: WeightKind) -> Any:
        """The rows used, where a row with a count stands for that many."""
        return self.weight_sum if weight_kind == WeightKind.COUNTS else self.row_count

    def count_observations(self, weight_kind: WeightKind) -> int | float:
        """Of one fit: an integer unless the counts are not."""
        count: float = self.get_observation_counts(weight_kind)
        return int(count) if count.is_integer() else count


class Range(NamedTuple):
    """The extremes of each variable, and last of the response."""

    minimum: FloatArray
    maximum: FloatArray

    def get_bounds(self, index: int) -> tuple[float, float]:
        return self.minimum.item(index), self.maximum.item(index)


class AffineScaling(NamedTuple):
    """For each variable, stored value = user's value * scale + offset."""

    offset: FloatArray
    scale: FloatArray

    def to_user_units(self, stored: FloatArray) -> FloatArray:
        """`stored` is [variable, point]."""
        return (stored - self.offset[:, None]) / self.scale[:, None]


@lru_cache(maxsize=64)
def get_identity_scaling(variable_count: int) -> AffineScaling:
    return AffineScaling(make_read_only(np.zeros(variable_count)), make_read_only(np.ones(variable_count)))
