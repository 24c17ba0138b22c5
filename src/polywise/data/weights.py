"""The arguments `weights`, `sigma` and `counts` as one record."""

from __future__ import annotations

from typing import Any, NamedTuple

from polywise.array_types import WeightKind
from polywise.errors import InputError


class Weights(NamedTuple):
    kind: WeightKind = WeightKind.NONE
    values: Any = None  # a number, an array, a column's name or an expression


NO_WEIGHTS = Weights()


def create_weights(weights: Any = None, sigma: Any = None, counts: Any = None) -> Weights:
    if weights is sigma is counts is None:
        return NO_WEIGHTS
    arguments = {WeightKind.WEIGHTS: weights, WeightKind.SIGMA: sigma, WeightKind.COUNTS: counts}
    first, *others = (Weights(kind, values) for kind, values in arguments.items() if values is not None)
    if others:
        raise InputError("Give at most one of weights, sigma and counts.")
    return first
