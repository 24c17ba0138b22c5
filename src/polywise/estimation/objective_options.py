"""Validation of `quantile`, `shape`, `bounds` and `max_error`."""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, TypeAlias, get_args

from polywise.errors import InputError
from polywise.results.objective import CoefficientBound, Shape

Shapes: TypeAlias = Shape | Iterable[Shape]
Bounds: TypeAlias = Mapping[str, tuple[float | None, float | None]]


def validate_quantile(name: str, quantile: Any) -> float:
    if not (_is_number(quantile) and 0 < quantile < 1):
        raise InputError(f"{name} must be a number above 0 and below 1, such as 0.9, got {quantile!r}.")
    return float(quantile)


def validate_max_error(name: str, max_error: Any) -> float:
    if not (_is_number(max_error) and 0 < max_error < math.inf):
        raise InputError(f"{name} must be a number above 0, in the units of y, got {max_error!r}.")
    return float(max_error)


def validate_shape(name: str, shape: Any) -> tuple[Shape, ...]:
    choices = get_args(Shape)
    given = [shape] if isinstance(shape, str) or not isinstance(shape, Iterable) else list(shape)
    if not all(isinstance(value, str) and value in choices for value in given):
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, or a list of them, got {shape!r}.")
    for first, second in (choices[:2], choices[2:]):
        if first in given and second in given:
            raise InputError(f"{name} lists both {first!r} and {second!r}, which contradict each other. Omit one.")
    return tuple(choice for choice in choices if choice in given)


def validate_bounds(name: str, bounds: Any) -> tuple[CoefficientBound, ...]:
    if not isinstance(bounds, Mapping) or not all(isinstance(term, str) for term in bounds):
        raise InputError(f'{name} must map term names to (lower, upper), such as {{"x": (0, None)}}, got {bounds!r}.')
    return tuple(_validate_limits(name, term, limits) for term, limits in bounds.items())


def _validate_limits(name: str, term: str, limits: Any) -> CoefficientBound:
    pair = list(limits) if isinstance(limits, Iterable) else []
    if len(pair) != 2 or not all(limit is None or _is_number(limit) for limit in pair):
        raise InputError(f"{name}[{term!r}] must be (lower, upper), each a number or None, got {limits!r}.")
    lower, upper = (-math.inf if pair[0] is None else float(pair[0])), math.inf if pair[1] is None else float(pair[1])
    if lower > upper or lower == math.inf or upper == -math.inf:
        raise InputError(
            f"{name}[{term!r}] is infeasible: no number is from {lower:g} to {upper:g}. Correct the limits."
        )
    return CoefficientBound(term, None if lower == -math.inf else lower, None if upper == math.inf else upper)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)
