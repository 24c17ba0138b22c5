"""Zero-copy access to numeric columns from kernels, one cache-sized block of rows at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from polywise.array_types import Array, FloatArray, IntArray, WeightKind
from polywise.numerics.kernels.double_double import (
    add,
    compare_equal,
    divide,
    extract_exponent,
    extract_mantissa,
    maximum,
    minimum,
    multiply,
    multiply_add,
    reduce_max,
    reduce_min,
    reduce_product,
    reduce_sum,
    sqrt,
    subtract,
)
from polywise.numerics.kernels.jit import subroutine
from polywise.numerics.kernels.simd import (
    LANE_COUNT,
    UNROLLED_WIDTH,
    allocate_workspace,
    create_zero_unrolled,
    get_address,
    load_pairs,
    load_scalar,
    load_unrolled,
    store_vector,
)

BLOCK_SIZE = 256

# The meaning of the column after the response, if there is one.
UNWEIGHTED, WEIGHTS, SIGMA, COUNTS = map(int, WeightKind)

# The fields of a totals buffer. The first three are sums over the used rows.
ROW_COUNT, WEIGHT_SUM, LOG_WEIGHT_SUM, DROPPED_COUNT, INVALID_COUNT = range(5)
TOTALS_FIELD_COUNT = 5

_FLOAT64, _FLOAT32, _INT64, _INT32 = range(4)
_TYPE_CODES = {np.dtype(name): type_code for type_code, name in enumerate(["float64", "float32", "int64", "int32"])}
_INPUT_ROUNDOFFS = {"f": 2.0**-24, "e": 2.0**-11}  # by type character: float32 and float16
_MAX_CACHED_VALUE_COUNT = 1 << 21
_MAX_HARDWARE_STREAMS = 2  # for so few columns, the hardware's own prefetching is faster
NO_CACHE_LINES = np.empty((0, 2), np.int64)


class InvalidRowError(Exception):
    """A row has an infinite value or an invalid weight. Callers that know the column names locate it."""


class RowView:
    """Columns of equal length: x, then y if it is needed, then weights if there are any.

    NaN marks a missing value. `layout` gives each column's address, stride and type, so that one
    compiled kernel reads every memory order and type without a copy.
    """

    __slots__ = ("block_length", "columns", "count", "input_roundoffs", "layout", "weight_kind", "width")

    def __init__(self, columns: Sequence[Array], weight_kind: int = UNWEIGHTED) -> None:
        self.columns = [c if c.dtype in _TYPE_CODES else c.astype(_get_kernel_type(c)) for c in columns]
        self.layout = np.array([(get_address(c), c.strides[0], _TYPE_CODES[c.dtype]) for c in self.columns])
        self.weight_kind = int(weight_kind)
        self._set_count(len(columns[0]))
        # The relative rounding error of each column's own type, beyond that of float64.
        self.input_roundoffs = np.array([_INPUT_ROUNDOFFS.get(c.dtype.char, 0.0) for c in columns])
        self.width = len(columns) - (weight_kind != UNWEIGHTED)

    def sample_rows(self, step: int) -> RowView:
        """Rows 0, step, 2 step, ..., for kernels only: `layout` is strided, and `columns` is not."""
        sample = object.__new__(RowView)
        sample.columns, sample.weight_kind, sample.width = self.columns, self.weight_kind, self.width
        sample.layout = self.layout.copy()
        sample._set_count(-(-self.count // step))
        sample.layout[:, 1] *= step
        sample.input_roundoffs = self.input_roundoffs
        return sample

    def _set_count(self, count: int) -> None:
        self.count, self.block_length = count, min(BLOCK_SIZE, pad_to_unrolled_width(count))  # of a workspace

    def list_cache_lines(self) -> IntArray:
        """Rows (address, stride): the cache lines of the first block, and the stride of each in bytes per row."""
        if self.count * len(self.columns) < _MAX_CACHED_VALUE_COUNT or len(self.columns) <= _MAX_HARDWARE_STREAMS:
            return NO_CACHE_LINES
        # Of adjacent columns that start in one line, the first reaches the lines of them all.
        address, stride = self.layout[np.unique(self.layout[:, 0] // 64, return_index=True)[1], :2].T
        lines = (address[:, None] + stride[:, None] * np.arange(BLOCK_SIZE)) // 64
        lines, first = np.unique(lines, return_index=True)
        return np.column_stack([lines * 64, stride[first // BLOCK_SIZE]])

    def allocate_block(self, length: int) -> FloatArray:
        """A block buffer: `length` values of each column, then of a scratch row, and last of the weights."""
        return allocate_workspace(self.width + 2, length)


def _get_kernel_type(column: Array) -> type:
    return np.int32 if column.itemsize <= 2 and column.dtype.kind != "f" else np.float64


def pad_to_unrolled_width(count: int) -> int:
    return -(-count // UNROLLED_WIDTH) * UNROLLED_WIDTH or UNROLLED_WIDTH


@subroutine
def load_block(
    layout: IntArray, weight_kind: int, start: int, count: int, block: FloatArray, totals: FloatArray
) -> int:
    """Copy `count` rows from `start` into `block`, with the square roots of their weights last.

    Dropped rows, and the padding to a multiple of UNROLLED_WIDTH, get weight 0 and the values of a
    used row. Return the padded length, or 0 if no row is used.
    """
    width, weight_row = len(block) - 2, len(block) - 1
    padded_count = (count + UNROLLED_WIDTH - 1) // UNROLLED_WIDTH * UNROLLED_WIDTH
    for offset in range(0, padded_count, UNROLLED_WIDTH):
        store_vector(block, weight_row, offset, add(create_zero_unrolled(block), 1.0))
    paired_count = 0  # the values of this column that were loaded with the previous column
    for column in range(len(layout)):
        buffer_row = column if column < width else weight_row
        stride, type_code = layout[column, 1], layout[column, 2]
        address, copied_count, paired_count = layout[column, 0] + start * stride, paired_count, 0
        if not copied_count and column + 1 < width and _are_adjacent(layout, column):
            copied_count = paired_count = count // LANE_COUNT * LANE_COUNT
            for offset in range(0, copied_count, LANE_COUNT):
                first, second = load_pairs(address + offset * stride, stride)
                store_vector(block, buffer_row, offset, first)
                store_vector(block, buffer_row + 1, offset, second)
        copy_column(address + copied_count * stride, stride, type_code, block[buffer_row, copied_count:count])
        for row in range(count, padded_count):
            block[buffer_row, row] = block[buffer_row, 0]

    mask_sum, min_weight = create_zero_unrolled(block), load_unrolled(block, weight_row, 0)
    for offset in range(0, padded_count, UNROLLED_WIDTH):
        min_weight = minimum(min_weight, load_unrolled(block, weight_row, offset))
        non_finite_mask = multiply(load_unrolled(block, weight_row, offset), 0.0)  # times 0: NaN unless finite
        for column in range(width):
            non_finite_mask = multiply_add(load_unrolled(block, column, offset), 0.0, non_finite_mask)
        store_vector(block, width, offset, non_finite_mask)
        mask_sum = add(mask_sum, non_finite_mask)
    for row in range(count, padded_count):
        block[weight_row, row] = 0.0
    used_count = count
    if not (reduce_sum(mask_sum) == 0 and reduce_min(min_weight) > 0):
        used_count = _mask_unused_rows(block, weight_kind, count, padded_count, totals)
    totals[ROW_COUNT] += used_count
    if weight_kind == UNWEIGHTED:
        totals[WEIGHT_SUM] += used_count
    else:
        _convert_to_sqrt_weights(block, weight_kind, padded_count, totals)
    return padded_count if used_count else 0


@subroutine
def _are_adjacent(layout: IntArray, column: int) -> bool:
    """Whether a column and the next are adjacent float64 values in each row, as in a C-ordered array."""
    adjacent = layout[column + 1, 0] == layout[column, 0] + 8 and layout[column + 1, 1] == layout[column, 1]
    return bool(adjacent and layout[column, 2] == layout[column + 1, 2] == _FLOAT64)


@subroutine
def copy_column(address: int, stride: int, type_code: int, out: FloatArray) -> None:
    if type_code == _FLOAT64 and stride == 8:  # a constant stride lets the loop vectorize
        for row in range(len(out)):
            out[row] = load_scalar(address + 8 * row, np.float64)
    elif type_code == _FLOAT64:
        for row in range(len(out)):
            out[row] = load_scalar(address + stride * row, np.float64)
    elif type_code == _FLOAT32:
        for row in range(len(out)):
            out[row] = load_scalar(address + stride * row, np.float32)
    elif type_code == _INT64:
        for row in range(len(out)):
            out[row] = load_scalar(address + stride * row, np.int64)
    else:
        for row in range(len(out)):
            out[row] = load_scalar(address + stride * row, np.int32)


@subroutine
def _mask_unused_rows(block: FloatArray, weight_kind: int, count: int, padded_count: int, totals: FloatArray) -> int:
    """Give weight 0 to rows with a missing or invalid value. Return the number of used rows."""
    width = len(block) - 2
    non_finite_mask, weights = block[width], block[width + 1]
    used_count = used_row = 0
    for row in range(count):
        weight = weights[row]
        if non_finite_mask[row] == 0 and weight > 0:
            used_count, used_row = used_count + 1, row
            continue
        weights[row] = 0.0
        is_invalid = weight < 0 or weight == np.inf or (weight == 0 and weight_kind == SIGMA)
        for column in range(width):
            is_invalid |= abs(block[column, row]) == np.inf
        totals[INVALID_COUNT] += is_invalid
        if weight != 0:
            totals[DROPPED_COUNT] += weight if weight_kind == COUNTS and weight > 0 else 1.0
    for row in range(padded_count):
        if weights[row] == 0:
            for column in range(width):
                block[column, row] = block[column, used_row]
    return used_count


@subroutine
def _convert_to_sqrt_weights(block: FloatArray, weight_kind: int, padded_count: int, totals: FloatArray) -> None:
    weight_row = len(block) - 1
    sums = exponents = create_zero_unrolled(block)
    mantissas = add(sums, 1.0)  # one logarithm per block, of the product of the mantissas
    for offset in range(0, padded_count, UNROLLED_WIDTH):
        weight = load_unrolled(block, weight_row, offset)
        is_unused = compare_equal(weight, 0.0)
        if weight_kind == SIGMA:
            sqrt_weight = divide(subtract(1.0, is_unused), add(weight, is_unused))
            weight = multiply(sqrt_weight, sqrt_weight)
        else:
            sqrt_weight = sqrt(weight)
        store_vector(block, weight_row, offset, sqrt_weight)
        sums = add(sums, weight)
        mantissas = multiply(mantissas, extract_mantissa(add(sqrt_weight, is_unused)))
        exponents = add(exponents, extract_exponent(add(sqrt_weight, is_unused)))
    totals[WEIGHT_SUM] += reduce_sum(sums)
    totals[LOG_WEIGHT_SUM] += 2 * (math.log(reduce_product(mantissas)) + reduce_sum(exponents) * math.log(2.0))


@subroutine
def update_range(column_range: FloatArray, block: FloatArray, padded_count: int) -> None:
    """Extend `column_range`, [minimum or maximum, column], to include a loaded block."""
    for column in range(column_range.shape[1]):
        low = high = load_unrolled(block, column, 0)
        for offset in range(UNROLLED_WIDTH, padded_count, UNROLLED_WIDTH):
            values = load_unrolled(block, column, offset)
            low, high = minimum(low, values), maximum(high, values)
        column_range[0, column] = minimum(column_range[0, column], reduce_min(low))
        column_range[1, column] = maximum(column_range[1, column], reduce_max(high))
