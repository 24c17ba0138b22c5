"""Array aliases, precisions and kinds of weights, which every layer shares. It does not import Numba."""

from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A double-double number is the unevaluated sum of two floats: 106 bits. It is stored as a complex
# number, high part real, so that NumPy can slice, copy and pickle it. Only `kernels.double_double`
# may add or multiply it; scaling by a power of two is safe anywhere.
DOUBLE_DOUBLE = np.complex128
FLOAT64_ROUNDOFF, DOUBLE_DOUBLE_ROUNDOFF = 2.0**-53, 2.0**-104

FloatArray: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.int64]
BoolArray: TypeAlias = NDArray[np.bool_]
DoubleDoubleArray: TypeAlias = NDArray[np.complex128]
Array: TypeAlias = NDArray[Any]


class WeightKind(IntEnum):
    """What a column of weights means."""

    NONE = 0
    WEIGHTS = 1  # relative precisions, 1 / variance
    SIGMA = 2  # known standard deviations
    COUNTS = 3  # frequencies

    @property
    def argument(self) -> str:
        """The name of the public argument that takes this kind."""
        return self.name.lower()


def get_unit_roundoff(precision: type) -> float:
    return DOUBLE_DOUBLE_ROUNDOFF if precision is DOUBLE_DOUBLE else FLOAT64_ROUNDOFF


def make_read_only(array: Array) -> Array:
    array.setflags(write=False)
    return array
