"""Arithmetic for kernels, on scalars and vectors, in float64 or double-double.

A result is double-double if any operand is, and a vector if any operand is. The error of a double-double
sum is about 2^-105 of its larger operand. The formulas are those of Knuth (two-sum) and Dekker.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types

from polywise.numerics.kernels import simd
from polywise.numerics.kernels.numba_compat import cgutils
from polywise.numerics.kernels.simd import SimdVector, count_parts, intrinsic


@dataclass(frozen=True)
class _FloatValue:
    """A float or a vector of floats in the code being generated."""

    builder: Any
    value: Any

    def __add__(self, other: _FloatValue) -> _FloatValue:
        return self.wrap_value(self.builder.fadd(self.value, other.value))

    def __sub__(self, other: _FloatValue) -> _FloatValue:
        return self.wrap_value(self.builder.fsub(self.value, other.value))

    def __mul__(self, other: _FloatValue) -> _FloatValue:
        return self.wrap_value(self.builder.fmul(self.value, other.value))

    def __truediv__(self, other: _FloatValue) -> _FloatValue:
        return self.wrap_value(self.builder.fdiv(self.value, other.value))

    def __neg__(self) -> _FloatValue:
        return self.wrap_value(self.builder.fneg(self.value))

    def wrap_value(self, value: Any) -> _FloatValue:
        return _FloatValue(self.builder, value)

    def create_constant(self, number: float) -> _FloatValue:
        return self.wrap_value(ir.Constant(self.value.type, float(number)))

    def call_intrinsic(self, name: str, *others: _FloatValue) -> _FloatValue:
        value_type = self.value.type
        suffix = f"v{value_type.count}f64" if isinstance(value_type, ir.VectorType) else "f64"
        signature = ir.FunctionType(value_type, [value_type] * (1 + len(others)))
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}.{suffix}")
        return self.wrap_value(self.builder.call(function, [self.value, *(other.value for other in others)]))

    def select_where(
        self, comparison: str, other: _FloatValue, if_true: _FloatValue, if_false: _FloatValue
    ) -> _FloatValue:
        condition = self.builder.fcmp_ordered(comparison, self.value, other.value)
        return self.wrap_value(self.builder.select(condition, if_true.value, if_false.value))


_Number: TypeAlias = list[_FloatValue]  # [value] or [high, low]


def _normalize_parts(high: _FloatValue, low: _FloatValue) -> _Number:
    total = high + low
    return [total, low - (total - high)]


def _emit_sum(a: _Number, b: _Number) -> _Number:
    high = a[0] + b[0]
    if len(a) == len(b) == 1:
        return [high]
    b_virtual = high - a[0]
    rounding_error = (a[0] - (high - b_virtual)) + (b[0] - b_virtual)
    return _normalize_parts(high, sum(a[1:] + b[1:], rounding_error))


def _emit_unnormalized_product(a: _Number, b: _Number) -> _Number:
    high = a[0] * b[0]
    low = a[0].call_intrinsic("fma", b[0], -high)
    for first, second in ((a, b), (b, a)):
        if len(second) == 2:
            low = first[0].call_intrinsic("fma", second[1], low)
    return [high, low]


def _emit_product(a: _Number, b: _Number) -> _Number:
    return [a[0] * b[0]] if len(a) == len(b) == 1 else _normalize_parts(*_emit_unnormalized_product(a, b))


def _emit_multiply_add(a: _Number, b: _Number, c: _Number) -> _Number:
    if len(a) == len(b) == len(c) == 1:
        return [a[0].call_intrinsic("fmuladd", b[0], c[0])]
    return _emit_sum(_emit_unnormalized_product(a, b), c)


def _emit_quotient(a: _Number, b: _Number) -> _Number:
    estimate = a[0] / b[0]
    if len(a) == len(b) == 1:
        return [estimate]
    return _normalize_parts(estimate, _emit_multiply_add([-estimate], b, a)[0] / b[0])


def _emit_sqrt(a: _Number) -> _Number:
    estimate = a[0].call_intrinsic("sqrt")
    if len(a) == 1:
        return [estimate]
    return _normalize_parts(estimate, _emit_multiply_add([-estimate], [estimate], a)[0] / (estimate + estimate))


def _emit_minimum(a: _Number, b: _Number) -> _Number:
    return [a[0].select_where("<", b[0], a[0], b[0])]


def _emit_maximum(a: _Number, b: _Number) -> _Number:
    return [a[0].select_where(">", b[0], a[0], b[0])]


def _to_bits(a: _FloatValue) -> Any:
    value_type, integer = a.value.type, ir.IntType(64)
    return a.builder.bitcast(
        a.value, ir.VectorType(integer, value_type.count) if hasattr(value_type, "count") else integer
    )


def _emit_mantissa(a: _Number) -> _Number:
    builder, bits = a[0].builder, _to_bits(a[0])
    fraction = builder.and_(bits, ir.Constant(bits.type, 2**52 - 1))
    return [a[0].wrap_value(builder.bitcast(builder.or_(fraction, _to_bits(a[0].create_constant(1))), a[0].value.type))]


def _emit_exponent(a: _Number) -> _Number:
    builder, bits = a[0].builder, _to_bits(a[0])
    biased = builder.sitofp(builder.lshr(bits, ir.Constant(bits.type, 52)), a[0].value.type)
    return [a[0].wrap_value(biased) - a[0].create_constant(1023)]


def _lower_formula(formula: Callable[..., _Number], *operands: Any, part_count: int = 0) -> Any:
    """The signature and the code of an intrinsic that applies `formula` to its operands."""
    width = max(getattr(operand, "width", 0) for operand in operands)
    part_count = part_count or max(map(count_parts, operands))
    value_type = SimdVector(width, part_count) if width else (types.float64, types.complex128)[part_count - 1]

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        numbers = [
            [_FloatValue(builder, part) for part in simd.unpack_parts(builder, operand, argument, width)]
            for operand, argument in zip(operands, arguments, strict=True)
        ]
        return simd.pack_parts(context, builder, value_type, [part.value for part in formula(*numbers)])

    return value_type(*operands), generate_code


def _define_unary(formula: Callable[[_Number], _Number], part_count: int = 0) -> Callable[..., Any]:
    return intrinsic(lambda typing_context, a: _lower_formula(formula, a, part_count=part_count))


def _define_binary(formula: Callable[[_Number, _Number], _Number]) -> Callable[..., Any]:
    return intrinsic(lambda typing_context, a, b: _lower_formula(formula, a, b))


add = _define_binary(_emit_sum)
subtract = _define_binary(lambda a, b: _emit_sum(a, [-part for part in b]))
multiply = _define_binary(_emit_product)
multiply_add = intrinsic(lambda typing_context, a, b, c: _lower_formula(_emit_multiply_add, a, b, c))
divide = _define_binary(_emit_quotient)
sqrt = _define_unary(_emit_sqrt)
round_to_float64 = _define_unary(lambda a: a[:1], part_count=1)

# On float64 only.
absolute = _define_unary(lambda a: [a[0].call_intrinsic("fabs")])
extract_mantissa = _define_unary(_emit_mantissa)  # m in [1, 2), of a positive number m * 2^e
extract_exponent = _define_unary(_emit_exponent)  # e
minimum = _define_binary(_emit_minimum)
maximum = _define_binary(_emit_maximum)
compare_equal = _define_binary(
    lambda a, b: [a[0].select_where("==", b[0], a[0].create_constant(1), a[0].create_constant(0))]
)
compare_greater = _define_binary(
    lambda a, b: [a[0].select_where(">", b[0], a[0].create_constant(1), a[0].create_constant(0))]
)


@intrinsic
def cast_like(typing_context: Any, array: Any, number: Any) -> Any:
    """A float64 scalar or vector in the precision of `array`."""
    part_count = count_parts(array)
    # Adding -0.0 changes nothing, so the compiler can eliminate the operations on the low part.
    signature, generate_code = _lower_formula(
        lambda a: [a[0], a[0].create_constant(-0.0)][:part_count], number, part_count=part_count
    )
    return signature.return_type(array, number), lambda c, b, s, arguments: generate_code(c, b, s, arguments[1:])


def _add_adjacent_lanes(a: _Number, b: _Number, width: int) -> _Number:
    """Add adjacent pairs among the first `width` lanes of the concatenation of `a` and `b`."""
    evens, odds = (
        [
            x.wrap_value(simd.emit_shuffle(x.builder, x.value, y.value, range(first, width, 2)))
            for x, y in zip(a, b, strict=True)
        ]
        for first in (0, 1)
    )
    return _emit_sum(evens, odds)


def _define_reduction(formula: Callable[[_Number, _Number], _Number]) -> Callable[..., Any]:
    @intrinsic
    def reduce_lanes(typing_context: Any, vector: SimdVector) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value = simd.unpack_parts(builder, vector, arguments[0])[0]
            while (half := value.type.count // 2) > 0:
                a, b = (simd.emit_shuffle(builder, value, value, range(offset, offset + half)) for offset in (0, half))
                value = formula([_FloatValue(builder, a)], [_FloatValue(builder, b)])[0].value
            return builder.extract_element(value, ir.IntType(32)(0))

        return types.float64(vector), generate_code

    return reduce_lanes


# Across the lanes of a float64 vector.
reduce_sum = _define_reduction(_emit_sum)
reduce_product = _define_reduction(_emit_product)
reduce_min = _define_reduction(_emit_minimum)
reduce_max = _define_reduction(_emit_maximum)


@intrinsic
def accumulate_tile_row(typing_context: Any, array: Any, row: Any, column: Any, vectors: Any) -> Any:
    """Add the lane sums of four `vectors` to the four double-double elements starting at `array[row, column]`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, b, c, d = (
            [_FloatValue(builder, part) for part in simd.unpack_parts(builder, vectors.dtype, vector)]
            for vector in cgutils.unpack_tuple(builder, arguments[3])
        )
        combined_width = 2 * vectors.dtype.width
        totals = _add_adjacent_lanes(
            _add_adjacent_lanes(a, b, combined_width), _add_adjacent_lanes(c, d, combined_width), combined_width
        )
        while (width := totals[0].value.type.count) > 4:
            totals = _add_adjacent_lanes(totals, totals, width)
        pointer = simd.emit_pointer(context, builder, signature, arguments, 4)
        stored = [_FloatValue(builder, part) for part in simd.load_parts(builder, pointer, 2)]
        simd.store_parts(builder, pointer, [part.value for part in _emit_sum(stored, totals)])

    return types.void(array, row, column, vectors), generate_code
