"""Canaries: these fail when a release of Numba or NumPy changes an internal that polywise uses."""

import numpy as np

from polywise.numerics.kernels import numba_compat
from polywise.numerics.kernels.simd import get_address


def test_numba_has_the_private_api():
    assert numba_compat.HAS_PRIVATE_API


def test_a_subroutine_is_inlined_and_has_no_machine_code_of_its_own():
    add_one = numba_compat.compile_inlined(lambda value: value + 1, no_cfunc_wrapper=True)
    assert numba_compat.numba.njit(lambda value: 2 * add_one(value))(20) == 42
    (compiled,) = add_one.overloads.values()
    assert compiled.library.get_function(compiled.fndesc.mangled_name).linkage.name == "available_externally"


def test_get_address_matches_numpy():
    matrix = np.zeros((4, 6))
    for array in (matrix, matrix[1:, 2], matrix.T[::-1]):
        assert get_address(array) == array.ctypes.data
