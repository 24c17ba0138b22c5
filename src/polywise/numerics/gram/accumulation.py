"""The pass over the rows: sums of products of terms, a cached block of rows at a time."""

from typing import Any, NamedTuple

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, Array, DoubleDoubleArray, FloatArray, IntArray
from polywise.numerics.basis.newton import combine_terms, fill_terms
from polywise.numerics.basis.term_set import TILE_SIZE, AccumulationPlan
from polywise.numerics.kernels import matrix_ops, thread_pool
from polywise.numerics.kernels.double_double import accumulate_tile_row, multiply_add
from polywise.numerics.kernels.jit import kernel, subroutine
from polywise.numerics.kernels.row_blocks import (
    BLOCK_SIZE,
    INVALID_COUNT,
    TOTALS_FIELD_COUNT,
    InvalidRowError,
    RowView,
    load_block,
    update_range,
)
from polywise.numerics.kernels.simd import (
    LANE_COUNT,
    UNROLLED_WIDTH,
    allocate_workspace,
    create_zero_vector,
    load_vector,
    prefetch,
    store_vector,
)

# The 32 registers of AVX-512 hold a tile's sixteen sums. Spilling them from 16 registers nearly triples the time.
_TILE_ROWS_PER_PASS = TILE_SIZE if LANE_COUNT == 8 else TILE_SIZE // 2
_MIN_WIDE_SIZE = 200  # with so many terms, a few thousand rows are worth two threads
_NO_SUBSTITUTION = np.empty((0, 0))


class SegmentSums(NamedTuple):
    """The result of a pass, for each segment of rows."""

    matrix: DoubleDoubleArray  # [segment, term, term], the response last, padded with zeros to whole tiles
    totals: FloatArray  # [segment, field]
    ranges: FloatArray  # [segment, minimum or maximum, column]

    @classmethod
    def allocate(cls, segment_count: int, terms: AccumulationPlan) -> "SegmentSums":
        side = terms.size // TILE_SIZE * TILE_SIZE + TILE_SIZE
        return cls(
            np.zeros((segment_count, side, side), DOUBLE_DOUBLE),
            np.zeros((segment_count, TOTALS_FIELD_COUNT)),
            np.empty((segment_count, 2, len(terms.level_counts) + 1)),
        )


def estimate_row_nanoseconds(terms: AccumulationPlan, precision: Any) -> float:
    arithmetic = len(terms.tiles) / 3 + terms.size / 8
    return len(terms.level_counts) / 3 + arithmetic * (10 if precision is DOUBLE_DOUBLE else 1)


def sum_rows(
    rows: RowView, terms: AccumulationPlan, basis: FloatArray, precision: Any, preconditioner: FloatArray | None = None
) -> SegmentSums:
    """Sum all the rows as one segment. Each block is summed in `precision`, and the blocks in double-double.

    With a unit lower triangular `preconditioner`, the sums are those of its inverse times the terms.
    """
    substitution = _NO_SUBSTITUTION if preconditioner is None else _create_substitution(preconditioner)
    cache_lines = rows.list_cache_lines()

    def sum_chunk(start: int, stop: int) -> SegmentSums:
        sums = SegmentSums.allocate(1, terms)
        sum_segments(rows, np.array([start, stop]), terms, basis[None], precision, sums, cache_lines, substitution)
        return sums

    min_row_count = 16 * BLOCK_SIZE
    if terms.size >= _MIN_WIDE_SIZE:
        min_row_count = min(max(rows.count // 2, 4 * BLOCK_SIZE), min_row_count)
    if rows.count <= min_row_count:
        return sum_chunk(0, rows.count)
    row_nanoseconds = estimate_row_nanoseconds(terms, precision)
    # Each chunk allocates and adds a matrix.
    min_chunk_size = min(200 * terms.size**2 / row_nanoseconds, rows.count / 4)
    chunks = thread_pool.map_chunks(
        sum_chunk, rows.count, row_nanoseconds, min_chunk_size=max(min_row_count, int(min_chunk_size))
    )
    sums = next(chunks)
    for chunk in chunks:
        matrix_ops.add_in_place(sums.matrix, chunk.matrix)
        sums = SegmentSums(sums.matrix, sums.totals + chunk.totals, merge_ranges(sums.ranges[0], chunk.ranges[0])[None])
    return sums


def _create_substitution(lower: FloatArray) -> FloatArray:
    """A product with each row in turn is forward substitution. A row of zeros marks a term that does not change."""
    identity = np.eye(len(lower))
    return np.where((lower == identity).all(axis=1)[:, None], 0, 2 * identity - lower)


def sum_segments(
    rows: RowView,
    segment_offsets: IntArray,
    terms: AccumulationPlan,
    bases: FloatArray,
    precision: Any,
    out: SegmentSums,
    cache_lines: IntArray,
    substitution: FloatArray = _NO_SUBSTITUTION,
) -> None:
    """Sum each segment of rows between consecutive `segment_offsets` on its own basis."""
    block = rows.allocate_block(rows.block_length)
    values = allocate_workspace(out.matrix.shape[1], rows.block_length, precision)
    tables = terms.recurrence_table, terms.tiles, bases, substitution
    if _accumulate_segments(rows.layout, rows.weight_kind, cache_lines, segment_offsets, *tables, block, values, *out):
        raise InvalidRowError


def merge_ranges(first: FloatArray, second: FloatArray) -> FloatArray:
    return np.array([np.minimum(first[0], second[0]), np.maximum(first[1], second[1])])


@kernel
def _accumulate_segments(
    layout: IntArray,
    weight_kind: int,
    cache_lines: IntArray,
    segment_offsets: IntArray,
    recurrence_table: IntArray,
    tiles: IntArray,
    bases: FloatArray,
    substitution: FloatArray,
    block: FloatArray,
    values: Array,
    matrices: DoubleDoubleArray,
    totals: FloatArray,
    column_ranges: FloatArray,
) -> bool:
    """Return whether a row was invalid."""
    term_count = len(recurrence_table)  # with the response
    for term in range(term_count, len(values)):
        for offset in range(0, values.shape[1], LANE_COUNT):
            store_vector(values, term, offset, create_zero_vector(values))
    lines_per_tile = len(cache_lines) // len(tiles) + 1
    for segment in range(len(segment_offsets) - 1):
        matrix, column_range = matrices[segment], column_ranges[segment]
        for column in range(column_range.shape[1]):
            column_range[0, column], column_range[1, column] = np.inf, -np.inf
        stop = segment_offsets[segment + 1]
        for start in range(segment_offsets[segment], stop, BLOCK_SIZE):
            padded_count = load_block(layout, weight_kind, start, min(BLOCK_SIZE, stop - start), block, totals[segment])
            if not padded_count:
                continue
            update_range(column_range, block, padded_count)
            fill_terms(recurrence_table, term_count, bases[segment], block, padded_count, values)
            for term in range(1, len(substitution)):  # forward substitution, in place
                for offset in range(0, padded_count if substitution[term, term] else 0, UNROLLED_WIDTH):
                    store_vector(values, term, offset, combine_terms(substitution[term], term + 1, values, offset))
            for tile in range(len(tiles)):
                # Each tile prefetches part of the next block, so that memory access overlaps arithmetic.
                for line in range(tile * lines_per_tile, min((tile + 1) * lines_per_tile, len(cache_lines))):
                    prefetch(cache_lines[line, 0] + (start + BLOCK_SIZE) * cache_lines[line, 1])
                top, left = tiles[tile, 0], tiles[tile, 1]
                if top == term_count - 1:  # the tile's other rows are padding
                    _accumulate_tile(values, padded_count, top, left, 1, False, matrix)
                elif top == left:
                    _accumulate_tile(values, padded_count, top, top, TILE_SIZE, True, matrix)
                else:
                    for tile_row in range(top, min(top + TILE_SIZE, term_count), _TILE_ROWS_PER_PASS):
                        _accumulate_tile(values, padded_count, tile_row, left, _TILE_ROWS_PER_PASS, False, matrix)
        for row in range(term_count):
            for column in range(row):
                matrix[column, row] = matrix[row, column]
        if totals[segment, INVALID_COUNT]:
            return True
    return False


@subroutine
def _accumulate_tile(
    values: Array, padded_count: int, top: int, left: int, row_count: int, is_triangle: bool, matrix: DoubleDoubleArray
) -> None:
    """Add sums of products, all held in registers, to `row_count` rows of a tile or of its lower triangle.

    `row_count` and `is_triangle` are constants in each call, so the compiler eliminates the branches on them.
    """
    zero = create_zero_vector(values)
    first = second = third = fourth = (zero, zero, zero, zero)
    for offset in range(0, padded_count, LANE_COUNT):
        columns = _load_tile_columns(values, left, offset)
        first = _add_products(first, load_vector(values, top, offset), columns, 1 if is_triangle else TILE_SIZE)
        if row_count > 1:
            second = _add_products(
                second, load_vector(values, top + 1, offset), columns, 2 if is_triangle else TILE_SIZE
            )
        if row_count > 2:
            third = _add_products(third, load_vector(values, top + 2, offset), columns, 3 if is_triangle else TILE_SIZE)
            fourth = _add_products(fourth, load_vector(values, top + 3, offset), columns, len(columns))
    accumulate_tile_row(matrix, top, left, first)
    if row_count > 1:
        accumulate_tile_row(matrix, top + 1, left, second)
    if row_count > 2:
        accumulate_tile_row(matrix, top + 2, left, third)
        accumulate_tile_row(matrix, top + 3, left, fourth)


@subroutine
def _load_tile_columns(values: Array, term: int, offset: int) -> Any:
    return (
        load_vector(values, term, offset),
        load_vector(values, term + 1, offset),
        load_vector(values, term + 2, offset),
        load_vector(values, term + 3, offset),
    )


@subroutine
def _add_products(sums: Any, factor: Any, columns: Any, count: int) -> Any:
    return (
        multiply_add(factor, columns[0], sums[0]),
        multiply_add(factor, columns[1], sums[1]) if count > 1 else sums[1],
        multiply_add(factor, columns[2], sums[2]) if count > 2 else sums[2],
        multiply_add(factor, columns[3], sums[3]) if count > 3 else sums[3],
    )
