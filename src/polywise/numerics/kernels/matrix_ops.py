"""Sums and products of double-double matrices, for Python code and for other kernels."""

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, Array, DoubleDoubleArray
from polywise.numerics.kernels import thread_pool
from polywise.numerics.kernels.double_double import add, multiply, multiply_add
from polywise.numerics.kernels.jit import kernel, subroutine
from polywise.numerics.kernels.simd import LANE_COUNT, load_vector, store_vector


@subroutine
def add_scaled(target: DoubleDoubleArray, factor: complex, source: DoubleDoubleArray, start: int, stop: int) -> None:
    """`target[start:stop] += factor * source[start:stop]`."""
    if stop - start < LANE_COUNT:
        for index in range(start, stop):
            target[index] = multiply_add(factor, source[index], target[index])
        return
    # The last vector may overlap the one before it, so it is computed before that one is stored.
    last = multiply_add(factor, load_vector(source, 0, stop - LANE_COUNT), load_vector(target, 0, stop - LANE_COUNT))
    for index in range(start, stop - LANE_COUNT, LANE_COUNT):
        store_vector(
            target, 0, index, multiply_add(factor, load_vector(source, 0, index), load_vector(target, 0, index))
        )
    store_vector(target, 0, stop - LANE_COUNT, last)


@subroutine
def scale_range(target: DoubleDoubleArray, factor: complex, start: int, stop: int) -> None:
    """`target[start:stop] *= factor`."""
    for index in range(max(start, 0), stop):  # an index known not to be negative lets the loop vectorize
        target[index] = multiply(factor, target[index])


@kernel
def _add_elementwise(target: DoubleDoubleArray, source: DoubleDoubleArray) -> None:
    for index in range(len(target)):
        target[index] = add(target[index], source[index])


@kernel
def _accumulate_products(left: DoubleDoubleArray, right: DoubleDoubleArray, out: DoubleDoubleArray) -> None:
    for segment in range(len(out)):
        for row in range(out.shape[1]):
            for inner in range(right.shape[1]):
                factor = left[segment, row, inner]
                if factor.real != 0:
                    add_scaled(out[segment, row], factor, right[segment, inner], 0, out.shape[2])


def add_in_place(target: DoubleDoubleArray, source: Array) -> None:
    """`target += source`, for a contiguous target."""
    _add_elementwise(target.reshape(-1), np.ascontiguousarray(source, DOUBLE_DOUBLE).reshape(-1))


def multiply_matrices(left: Array, right: Array) -> DoubleDoubleArray:
    """`left @ right`, of two matrices or two equally long stacks of them. Zero elements of `left` are skipped."""
    left, right = np.ascontiguousarray(left, DOUBLE_DOUBLE), np.ascontiguousarray(right, DOUBLE_DOUBLE)
    if left.ndim == 2:
        return multiply_matrices(left[None], right[None])[0]  # type: ignore[no-any-return]
    out = np.zeros((*left.shape[:2], right.shape[2]), DOUBLE_DOUBLE)
    if len(out) > 1:
        _accumulate_products(left, right, out)
    else:
        thread_pool.run_chunks(
            lambda start, stop: _accumulate_products(left[:, start:stop], right, out[:, start:stop]),
            out.shape[1],
            right.size / 2,
        )
    return out


def apply_congruence(change: Array, symmetric: Array) -> DoubleDoubleArray:
    """`change @ symmetric @ change.T`: a Gram matrix, or each of a stack, after a change of basis."""
    return multiply_matrices(change, multiply_matrices(change, symmetric).swapaxes(-1, -2))
