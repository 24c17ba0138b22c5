"""SIMD vectors for kernels: a Numba type, and intrinsics that load and store it.

A kernel works in the precision of the arrays that it is given. A float64 array loads as float64
vectors. A `DOUBLE_DOUBLE` array loads as double-double vectors. So each kernel is written once and
compiled for both.
"""

import ctypes
from collections.abc import Callable
from typing import Any, cast

import llvmlite.binding
import numpy as np
from llvmlite import ir
from numba import config, types
from numba.extending import intrinsic as numba_intrinsic
from numba.extending import models, register_model

from polywise.array_types import Array
from polywise.numerics.kernels.numba_compat import cgutils


def _has_avx512_target() -> bool:
    """Whether Numba generates AVX-512 code. `NUMBA_CPU_NAME=generic` and similar settings override the host CPU."""
    if config.CPU_FEATURES is not None:
        return "+avx512f" in config.CPU_FEATURES.split(",")
    try:
        return bool(config.ENABLE_AVX and llvmlite.binding.get_host_cpu_features().get("avx512f"))
    except RuntimeError:  # LLVM cannot detect features on this platform
        return False


LANE_COUNT = 8 if _has_avx512_target() else 4
UNROLLED_WIDTH = 4 * LANE_COUNT  # four vectors at once hide the latency of a chain of sums

_INT32 = ir.IntType(32)


class SimdVector(types.Type):  # type: ignore[misc]
    """`width` lanes, each of `part_count` floats: 1 for float64, 2 for double-double."""

    def __init__(self, width: int, part_count: int) -> None:
        self.width, self.part_count = width, part_count
        super().__init__(f"SimdVector({width}, {part_count})")


@register_model(SimdVector)
class _SimdVectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: SimdVector) -> None:
        vector = ir.VectorType(ir.DoubleType(), vector_type.width)
        super().__init__(manager, vector_type, ir.ArrayType(vector, vector_type.part_count))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Define a function for kernels by the LLVM IR that it generates."""
    return cast(Callable[..., Any], numba_intrinsic(definition))


def count_parts(value_type: Any) -> int:
    """1 for a float64 scalar, vector or array; 2 for a double-double one."""
    if isinstance(value_type, SimdVector):
        return value_type.part_count
    return 2 if getattr(value_type, "dtype", value_type) == types.complex128 else 1


def emit_shuffle(builder: Any, first: Any, second: Any, lane_indices: range | list[int]) -> Any:
    """Select `lane_indices` from the concatenation of two vectors."""
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(_INT32, len(lane_indices)), list(lane_indices))
    )


def unpack_parts(builder: Any, value_type: Any, value: Any, width: int = 0) -> list[Any]:
    """Split a number into its parts. With a `width`, a scalar is broadcast to that many lanes."""
    parts = [value] if value_type == types.float64 else cgutils.unpack_tuple(builder, value, count_parts(value_type))
    if isinstance(value_type, SimdVector) or not width:
        return parts
    undefined = ir.Constant(ir.VectorType(ir.DoubleType(), 1), ir.Undefined)
    return [
        emit_shuffle(builder, builder.insert_element(undefined, p, _INT32(0)), undefined, [0] * width) for p in parts
    ]


def pack_parts(context: Any, builder: Any, value_type: Any, parts: list[Any]) -> Any:
    """The inverse of `unpack_parts`."""
    if value_type == types.float64:
        return parts[0]
    value = ir.Constant(context.get_value_type(value_type), ir.Undefined)
    for index, part in enumerate(parts):
        value = builder.insert_value(value, part, index)
    return value


def emit_pointer(context: Any, builder: Any, signature: Any, arguments: Any, width: int) -> Any:
    """A pointer to `width` numbers at `array[row, column]`, which are the first three arguments.

    A one-dimensional array is treated as a single row.
    """
    value_type = signature.args[0]
    array = context.make_array(value_type)(context, builder, arguments[0])
    indices = [context.cast(builder, arguments[i], signature.args[i], types.intp) for i in (1, 2)[-value_type.ndim :]]
    pointer = cgutils.get_item_pointer(context, builder, value_type, array, indices)
    return builder.bitcast(pointer, ir.VectorType(ir.DoubleType(), width * count_parts(value_type)).as_pointer())


def load_parts(builder: Any, pointer: Any, part_count: int) -> list[Any]:
    """Load interleaved parts as one vector per part."""
    stored = builder.load(pointer, align=8)
    return [
        emit_shuffle(builder, stored, stored, range(part, stored.type.count, part_count)) for part in range(part_count)
    ]


def store_parts(builder: Any, pointer: Any, parts: list[Any]) -> None:
    """The inverse of `load_parts`."""
    width = parts[0].type.count
    interleaved = [lane + part * width for lane in range(width) for part in range(len(parts))]
    builder.store(emit_shuffle(builder, parts[0], parts[-1], interleaved), pointer, align=8)


def _define_load(width: int) -> Callable[..., Any]:
    @intrinsic
    def load_vector(typing_context: Any, array: Any, row: Any, column: Any) -> Any:
        value_type = SimdVector(width, count_parts(array))

        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pointer = emit_pointer(context, builder, signature, arguments, width)
            return pack_parts(context, builder, value_type, load_parts(builder, pointer, value_type.part_count))

        return value_type(array, row, column), generate_code

    return load_vector


def _define_zero(width: int) -> Callable[..., Any]:
    @intrinsic
    def create_zero_vector(typing_context: Any, array: Any) -> Any:
        value_type = SimdVector(width, count_parts(array))
        return value_type(array), lambda context, *_: context.get_constant_null(value_type)

    return create_zero_vector


# (array, row, column) -> the consecutive elements that start at `array[row, column]`
load_vector, load_unrolled = _define_load(LANE_COUNT), _define_load(UNROLLED_WIDTH)
# (array) -> zeros in the precision of `array`
create_zero_vector, create_zero_unrolled = _define_zero(LANE_COUNT), _define_zero(UNROLLED_WIDTH)


@intrinsic
def store_vector(typing_context: Any, array: Any, row: Any, column: Any, vector_type: SimdVector) -> Any:
    """Store a vector starting at `array[row, column]`, in the precision of `array`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        parts = unpack_parts(builder, vector_type, arguments[3])
        parts.append(ir.Constant(parts[0].type, None))
        pointer = emit_pointer(context, builder, signature, arguments, vector_type.width)
        store_parts(builder, pointer, parts[: count_parts(array)])

    return types.void(array, row, column, vector_type), generate_code


@intrinsic
def load_scalar(typing_context: Any, address: Any, number_type: Any) -> Any:
    """Load a scalar of the NumPy type `number_type` from `address`."""
    value_type = number_type.instance_type

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], context.get_data_type(value_type).as_pointer()), align=1)

    return value_type(types.int64, number_type), generate_code


@intrinsic
def load_pairs(typing_context: Any, address: Any, stride: Any) -> Any:
    """Load pairs of adjacent floats, `stride` bytes apart, and deinterleave them into two vectors."""
    value_type = types.UniTuple(SimdVector(LANE_COUNT, 1), 2)

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start, step = arguments
        pair_pointer_type = ir.VectorType(ir.DoubleType(), 2).as_pointer()
        addresses = [builder.add(start, builder.mul(step, step.type(lane))) for lane in range(LANE_COUNT)]
        pairs = [builder.load(builder.inttoptr(pair_address, pair_pointer_type), align=1) for pair_address in addresses]
        while len(pairs) > 1:
            pairs = [
                emit_shuffle(builder, a, b, range(2 * a.type.count))
                for a, b in zip(pairs[::2], pairs[1::2], strict=True)
            ]
        vectors = [emit_shuffle(builder, pairs[0], pairs[0], range(first, 2 * LANE_COUNT, 2)) for first in (0, 1)]
        return context.make_tuple(
            builder, value_type, [pack_parts(context, builder, value_type.dtype, [v]) for v in vectors]
        )

    return value_type(types.int64, types.int64), generate_code


@intrinsic
def prefetch(typing_context: Any, address: Any) -> Any:
    """Prefetch `address` into the L2 cache. An invalid address is harmless."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, value_type, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(arguments[0], cgutils.voidptr_t), _INT32(0), _INT32(2), _INT32(1)])

    return types.void(types.int64), generate_code


def get_address(array: Array) -> int:
    """`array.ctypes.data` in a fifth of the time: NumPy's C ABI stores it directly after the object header."""
    return ctypes.c_ssize_t.from_address(id(array) + object.__basicsize__).value


def allocate_workspace(row_count: int, column_count: int, dtype: Any = np.float64) -> Array:
    """Allocate an uninitialized matrix with padded rows. Long rows are aligned to cache lines."""
    pitch = column_count + 8  # rows a power of two apart would compete for one cache set
    if column_count <= 4 * UNROLLED_WIDTH:
        return np.empty((row_count, pitch), dtype)
    buffer = np.empty(row_count * pitch + 8, dtype)
    offset = -get_address(buffer) % 64 // buffer.itemsize
    return buffer[offset : offset + row_count * pitch].reshape(row_count, pitch)
