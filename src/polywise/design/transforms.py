"""The functions that an expression may call."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType

import numpy as np

from polywise.array_types import BoolArray, FloatArray
from polywise.design.expression import BinaryOperation, Call, Constant, Expression

POSITIVE_PART = "positive part"  # max(x, 0), which keeps the inverse of a root or a power monotone


@dataclass(frozen=True)
class Transform:
    """A function of one argument. `inverse` builds an expression, so that it can be exported as well as evaluated."""

    name: str
    forward: Callable[..., FloatArray]  # takes `out`, as a ufunc does
    derivative: Callable[[FloatArray], FloatArray]
    inverse: Callable[[Expression], Expression] | None
    is_in_domain: Callable[[FloatArray], BoolArray] = np.isfinite
    domain_description: str = "a finite argument"


def _create_logarithm(name: str, forward: np.ufunc, base: float) -> Transform:
    return Transform(
        name,
        forward,
        derivative=lambda x: 1 / math.log(base) / x,
        inverse=lambda y: Call("exp", y) if base == math.e else BinaryOperation("^", Constant(base), y),
        is_in_domain=lambda x: x > 0,
        domain_description="an argument > 0",
    )


_TRANSFORMS = (
    _create_logarithm("log", np.log, math.e),
    _create_logarithm("log10", np.log10, 10.0),
    _create_logarithm("log2", np.log2, 2.0),
    Transform(
        "log1p",
        np.log1p,
        derivative=lambda x: 1 / (1 + x),
        inverse=lambda y: BinaryOperation("-", Call("exp", y), Constant(1.0)),
        is_in_domain=lambda x: x > -1,
        domain_description="an argument > -1",
    ),
    Transform(
        "sqrt",
        np.sqrt,
        derivative=lambda x: 0.5 / np.sqrt(x),
        inverse=lambda y: BinaryOperation("^", Call(POSITIVE_PART, y), Constant(2.0)),
        is_in_domain=lambda x: x >= 0,
        domain_description="an argument >= 0",
    ),
    Transform("exp", np.exp, derivative=np.exp, inverse=lambda y: Call("log", y)),
    Transform("sin", np.sin, derivative=np.cos, inverse=None),
    Transform("cos", np.cos, derivative=lambda x: -np.sin(x), inverse=None),
)

TRANSFORMS: Mapping[str, Transform] = MappingProxyType({transform.name: transform for transform in _TRANSFORMS})

# Also the function that occurs only in an inverse, and that the parser therefore does not know.
FUNCTIONS: Mapping[str, Transform] = MappingProxyType(
    {
        **TRANSFORMS,
        POSITIVE_PART: Transform(POSITIVE_PART, partial(np.maximum, 0.0), lambda x: np.heaviside(x, 1.0), None),
    }
)
