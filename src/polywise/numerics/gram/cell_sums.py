"""A pass for categorical variables that adds each row to its own cell, at a cost independent of the level counts.

Of the terms of one monomial, only one is nonzero in a row. So the Gram block of two monomials is one product of
numeric terms, summed within each cell (combination of levels) of their categorical variables.
"""

import math
from collections import defaultdict
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, Array, DoubleDoubleArray, FloatArray, IntArray
from polywise.numerics.basis.newton import fill_terms
from polywise.numerics.basis.term_set import Monomial, Term, TermSet, create_term_set, split_monomial
from polywise.numerics.gram.accumulation import SegmentSums, estimate_row_nanoseconds, sum_rows
from polywise.numerics.kernels import matrix_ops, thread_pool
from polywise.numerics.kernels.double_double import add, multiply
from polywise.numerics.kernels.jit import kernel
from polywise.numerics.kernels.row_blocks import BLOCK_SIZE, TOTALS_FIELD_COUNT, RowView, load_block
from polywise.numerics.kernels.simd import allocate_workspace

_NANOSECONDS_PER_PRODUCT = 2.5


class _CellTable(NamedTuple):
    """The sums [cell, product] for one set of categorical variables."""

    variables: IntArray
    level_counts: IntArray
    factors: IntArray  # [product, 2]: indices of numeric terms
    positions: IntArray  # [row or column, cell, product]: the element of the Gram matrix that each sum is


def estimate_cell_row_nanoseconds(terms: TermSet, precision: Any) -> float:
    """The counterpart of `estimate_row_nanoseconds` for `sum_rows_by_cell`."""
    numeric_terms = _select_numeric_terms(terms)
    product_count = math.comb(len(terms.monomials) + 2, 2) - math.comb(numeric_terms.size + 2, 2)
    return 2 * estimate_row_nanoseconds(numeric_terms, precision) + _NANOSECONDS_PER_PRODUCT * product_count


def sum_rows_by_cell(rows: RowView, terms: TermSet, basis: FloatArray, precision: Any) -> SegmentSums:
    """The result of `sum_rows`. Products are computed in `precision`, and summed in double-double."""
    numeric_terms, tables = _select_numeric_terms(terms), _create_cell_tables(terms)
    numeric_sums = sum_rows(rows, numeric_terms, basis, precision)
    low, high = numeric_sums.ranges[0, :, :-1]
    if any(count and (low[v] < 0 or high[v] >= count) for v, count in enumerate(terms.level_counts)):
        return sum_rows(rows, terms, basis, precision)  # a code that is no level has no cell
    matrices = SegmentSums.allocate(1, terms).matrix
    indices = [*(terms.indices[term] for term in numeric_terms.members), terms.size]
    matrices[0][np.ix_(indices, indices)] = numeric_sums.matrix[0, : len(indices), : len(indices)]
    for table in tables:
        row, column = table.positions
        matrices[0, row, column] = matrices[0, column, row] = _sum_table(rows, numeric_terms, basis, precision, table)
    return numeric_sums._replace(matrix=matrices)


def _select_numeric_terms(terms: TermSet) -> TermSet:
    monomials = tuple([m for m in terms.monomials if not any(terms.level_counts[v] for v in m)])
    return create_term_set(monomials, terms.level_counts)


@lru_cache(maxsize=4)
def _create_cell_tables(terms: TermSet) -> list[_CellTable]:
    numeric_terms = _select_numeric_terms(terms)
    # For each monomial and the response: its first term, its numeric factor and its categorical variables.
    operands: list[tuple[int, int, Monomial]] = [(terms.size, numeric_terms.size, ())]
    for monomial, indices in terms.slices.items():
        numeric, categorical = split_monomial(monomial, terms.level_counts)
        operands.append((indices.start, numeric_terms.indices[Term(numeric)], categorical))
    pairs_by_variables = defaultdict(list)
    for left, right in combinations_with_replacement(operands, 2):
        if variables := tuple(sorted({*left[2], *right[2]})):
            pairs_by_variables[variables].append((left, right))

    tables = []
    for variables, pairs in pairs_by_variables.items():
        level_counts = [terms.level_counts[v] for v in variables]
        levels = dict(zip(variables, np.indices(level_counts).reshape(len(variables), -1), strict=True))
        factors = np.empty((len(pairs), 2), np.int64)
        positions = np.empty((2, math.prod(level_counts), len(pairs)), np.int64)
        for product, pair in enumerate(pairs):
            for side, (first_term, factor, categorical) in enumerate(pair):
                shape = [terms.level_counts[v] for v in categorical]
                offsets = np.ravel_multi_index([levels[v] for v in categorical], shape) if categorical else 0
                factors[product, side], positions[side, :, product] = factor, first_term + offsets
        tables.append(_CellTable(np.array(variables, np.int64), np.array(level_counts, np.int64), factors, positions))
    return tables


def _sum_table(
    rows: RowView, numeric_terms: TermSet, basis: FloatArray, precision: Any, table: _CellTable
) -> DoubleDoubleArray:
    plan = numeric_terms.recurrence_table, basis, table.variables, table.level_counts, table.factors

    def sum_chunk(start: int, stop: int) -> DoubleDoubleArray:
        sums, totals = np.zeros(table.positions.shape[1:], DOUBLE_DOUBLE), np.zeros(TOTALS_FIELD_COUNT)
        block = rows.allocate_block(BLOCK_SIZE)
        values = allocate_workspace(numeric_terms.size + 1, BLOCK_SIZE, precision)
        _accumulate_cells(rows.layout, rows.weight_kind, start, stop, *plan, block, values, totals, sums)
        return sums

    row_nanoseconds = rows.width + _NANOSECONDS_PER_PRODUCT * len(table.factors)
    chunks = thread_pool.map_chunks(sum_chunk, rows.count, row_nanoseconds, 8 * table.positions.shape[1])
    sums = next(chunks)
    for chunk in chunks:
        matrix_ops.add_in_place(sums, chunk)
    return sums


@kernel
def _accumulate_cells(
    layout: IntArray,
    weight_kind: int,
    chunk_start: int,
    chunk_stop: int,
    recurrence_table: IntArray,
    basis: FloatArray,
    variables: IntArray,
    level_counts: IntArray,
    factors: IntArray,
    block: FloatArray,
    values: Array,
    totals: FloatArray,
    sums: DoubleDoubleArray,
) -> None:
    for start in range(chunk_start, chunk_stop, BLOCK_SIZE):
        padded_count = load_block(layout, weight_kind, start, min(BLOCK_SIZE, chunk_stop - start), block, totals)
        fill_terms(recurrence_table, len(recurrence_table), basis, block, padded_count, values)
        for row in range(padded_count):
            cell = 0
            for index in range(len(variables)):
                cell = cell * level_counts[index] + int(block[variables[index], row])
            for product in range(len(factors)):
                value = multiply(values[factors[product, 0], row], values[factors[product, 1], row])
                sums[cell, product] = add(sums[cell, product], value)
