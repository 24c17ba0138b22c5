"""The products of the terms with many responses, in one pass over the rows.

They are always summed in double-double, so they need no accuracy test and no refinement.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, Array, DoubleDoubleArray, FloatArray, IntArray
from polywise.numerics.basis.newton import fill_terms
from polywise.numerics.basis.term_set import TILE_SIZE
from polywise.numerics.gram.accumulation import merge_ranges
from polywise.numerics.gram.gram import Gram
from polywise.numerics.kernels import matrix_ops, thread_pool
from polywise.numerics.kernels.double_double import (
    accumulate_tile_row,
    cast_like,
    multiply,
    multiply_add,
    subtract,
)
from polywise.numerics.kernels.jit import kernel, subroutine
from polywise.numerics.kernels.row_blocks import (
    BLOCK_SIZE,
    ROW_COUNT,
    TOTALS_FIELD_COUNT,
    RowView,
    copy_column,
    load_block,
    update_range,
)
from polywise.numerics.kernels.simd import (
    LANE_COUNT,
    allocate_workspace,
    create_zero_vector,
    load_vector,
    prefetch,
    store_vector,
)

_MIN_CHUNK_ROW_COUNT = 16 * BLOCK_SIZE


class CrossProducts(NamedTuple):
    """The last axis of each array indexes the responses, and is padded to whole tiles."""

    centers: FloatArray  # each response's value in one used row; it is subtracted before the products
    sums: DoubleDoubleArray  # [term, and last the response itself, response]
    ranges: FloatArray  # [minimum or maximum, response], over the used rows
    missing_counts: FloatArray  # in the unused rows; NaN if one of those is infinite

    @classmethod
    def allocate(cls, centers: FloatArray, term_count: int) -> CrossProducts:
        ranges = np.array([centers, centers])
        return cls(centers, np.zeros((term_count + 1, len(centers)), DOUBLE_DOUBLE), ranges, np.zeros(len(centers)))


def sum_cross_products(rows: RowView, gram: Gram, layout: IntArray, centers: FloatArray) -> CrossProducts:
    """For the rows and the terms of `gram`, and responses with a `RowView.layout`.

    A response that is not finite in a used row gets sums that are not finite.
    """
    terms, tile_count = gram.terms, -(-len(layout) // TILE_SIZE)
    padded_indices = np.minimum(np.arange(tile_count * TILE_SIZE), len(layout) - 1)
    layout, centers = layout[padded_indices], centers[padded_indices]

    def sum_chunk(first_row: int, last_row: int, first_tile: int, last_tile: int, out: CrossProducts) -> CrossProducts:
        _sum_tiles(
            rows.layout,
            rows.weight_kind,
            (first_row, last_row),
            terms.recurrence_table,
            gram.basis.buffer,
            layout,
            (first_tile * TILE_SIZE, last_tile * TILE_SIZE),
            rows.allocate_block(rows.block_length),
            allocate_workspace(TILE_SIZE, rows.block_length),
            allocate_workspace(terms.size + TILE_SIZE, rows.block_length, DOUBLE_DOUBLE),
            np.zeros(TOTALS_FIELD_COUNT),
            *out,
        )
        return out

    products = CrossProducts.allocate(centers, terms.size)
    tile_row_nanoseconds = TILE_SIZE * (1 + terms.size / 4)
    if rows.count <= _MIN_CHUNK_ROW_COUNT:
        thread_pool.run_chunks(
            lambda first, last: sum_chunk(0, rows.count, first, last, products),
            tile_count,
            rows.count * tile_row_nanoseconds,
        )
        return products
    for chunk in thread_pool.map_chunks(
        lambda first, last: sum_chunk(first, last, 0, tile_count, CrossProducts.allocate(centers, terms.size)),
        rows.count,
        tile_count * tile_row_nanoseconds,
        min_chunk_size=_MIN_CHUNK_ROW_COUNT,
    ):
        matrix_ops.add_in_place(products.sums, chunk.sums)
        products.ranges[:] = merge_ranges(products.ranges, chunk.ranges)
        products.missing_counts[:] += chunk.missing_counts
    return products


@kernel
def _sum_tiles(
    layout: IntArray,
    weight_kind: int,
    row_range: tuple[int, int],
    recurrence_table: IntArray,
    basis: FloatArray,
    response_layout: IntArray,
    response_range: tuple[int, int],
    block: FloatArray,
    tile: FloatArray,
    values: Array,
    totals: FloatArray,
    centers: FloatArray,
    sums: DoubleDoubleArray,
    ranges: FloatArray,
    missing_counts: FloatArray,
) -> None:
    """`values` holds the terms of one block of rows, and after them one tile of responses."""
    term_count, weight_row = len(recurrence_table) - 1, len(block) - 1
    for start in range(row_range[0], row_range[1], BLOCK_SIZE):
        count, earlier_used_count = min(BLOCK_SIZE, row_range[1] - start), totals[ROW_COUNT]
        padded_count = load_block(layout, weight_kind, start, count, block, totals)
        has_unused_rows = totals[ROW_COUNT] - earlier_used_count < count
        fill_terms(recurrence_table, term_count, basis, block, padded_count, values)
        for first in range(response_range[0], response_range[1], TILE_SIZE):
            for index in range(TILE_SIZE):
                response = first + index
                stride, center = response_layout[response, 1], centers[response]
                address = response_layout[response, 0] + start * stride
                copy_column(address, stride, response_layout[response, 2], tile[index, :count])
                for row in range(count if has_unused_rows else 0):
                    if block[weight_row, row] == 0:
                        missing_counts[response] += 1.0 if np.isnan(tile[index, row]) else 0.0 * tile[index, row]
                        tile[index, row] = center
                for row in range(count, padded_count):
                    tile[index, row] = center
                for offset in range(0, padded_count, LANE_COUNT):
                    centered = subtract(cast_like(values, load_vector(tile, index, offset)), center)
                    weighted = multiply(centered, load_vector(block, weight_row, offset))
                    store_vector(values, term_count + index, offset, weighted)
            if padded_count:
                update_range(ranges[:, first : first + TILE_SIZE], tile, padded_count)
            # In a row-major matrix each row of the next tile is in a cache line of its own.
            ahead = response_layout[min(first + 2 * TILE_SIZE - 1, len(response_layout) - 1)]
            rows_per_term = count // term_count + 1 if abs(ahead[1]) > 64 else 0
            for term in range(term_count):
                for row in range(term * rows_per_term, min(term * rows_per_term + rows_per_term, count)):
                    prefetch(ahead[0] + (start + row) * ahead[1])
                accumulate_tile_row(sums, term, first, _sum_products(values, count, padded_count, term, 0))
            accumulate_tile_row(sums, term_count, first, _sum_products(values, count, padded_count, term_count, 1))


@subroutine
def _sum_products(values: Array, count: int, padded_count: int, factor_row: int, factor_step: int) -> Any:
    """For each response i of the tile, the lanes of its product with row `factor_row + i * factor_step`."""
    first = len(values) - TILE_SIZE
    a = b = c = d = create_zero_vector(values)
    for offset in range(0, min(count, padded_count), LANE_COUNT):
        a = _add_product(values, factor_row, first, offset, a)
        b = _add_product(values, factor_row + factor_step, first + 1, offset, b)
        c = _add_product(values, factor_row + 2 * factor_step, first + 2, offset, c)
        d = _add_product(values, factor_row + 3 * factor_step, first + 3, offset, d)
    return a, b, c, d


@subroutine
def _add_product(values: Array, first_row: int, second_row: int, offset: int, total: Any) -> Any:
    return multiply_add(load_vector(values, first_row, offset), load_vector(values, second_row, offset), total)
