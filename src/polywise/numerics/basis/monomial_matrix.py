"""The explicit matrix of monomials, for `PolynomialFeatures`. A fit never builds it."""

from functools import lru_cache
from itertools import accumulate
from typing import Literal

import numpy as np

from polywise.array_types import Array
from polywise.numerics.kernels import thread_pool
from polywise.numerics.kernels.jit import kernel

_CHUNK_ELEMENT_COUNT = 1 << 21
_MIN_ROW_WISE_WIDTH = 32  # rows shorter than this are faster to fill a column at a time, whatever their order
_MIN_DEGREE_WISE_ROWS = 10_000  # columns this long are worth one NumPy call each


def build_monomial_matrix(
    x: Array, min_degree: int, max_degree: int, interaction_only: bool, include_constant: bool, order: Literal["C", "F"]
) -> Array | None:
    """Return the monomials of the columns of `x` in scikit-learn's order, or None if `x` is not finite.

    `interaction_only` omits powers. `max_degree` must be at least 1.
    """
    index_ranges, width = _plan_products(x.shape[1], max_degree, interaction_only, include_constant)
    first_linear = int(include_constant)
    skipped_count = _plan_products(x.shape[1], min_degree - 1, interaction_only, False)[1] if min_degree > 1 else 0
    out = np.empty((len(x), width - skipped_count), x.dtype, order)
    if not skipped_count:
        return out if _fill_matrix(x, first_linear, index_ranges, out) else None
    out[:, :first_linear], chunk_size = 1, _CHUNK_ELEMENT_COUNT // width + 1
    for start in range(0, len(x), chunk_size):  # the skipped degrees are intermediate results
        rows = x[start : start + chunk_size]
        full = np.empty((len(rows), width), x.dtype, order)
        if not _fill_matrix(rows, first_linear, index_ranges, full):
            return None
        out[start : start + chunk_size, first_linear:] = full[:, first_linear + skipped_count :]
    return out


def _fill_matrix(x: Array, first_linear: int, index_ranges: Array, out: Array) -> bool:
    is_narrow, finite_flags = out.shape[1] < _MIN_ROW_WISE_WIDTH, []
    is_degree_wise = out.flags.f_contiguous and not is_narrow and len(x) >= _MIN_DEGREE_WISE_ROWS

    def fill_chunk(start: int, stop: int) -> None:
        if out.flags.f_contiguous or is_narrow:
            block_size = 2048 if out.flags.f_contiguous else 128
            finite_flags.append(
                _fill_by_columns(
                    x,
                    first_linear,
                    index_ranges[:0] if is_degree_wise else index_ranges,
                    start,
                    stop,
                    block_size,
                    out.T,
                )
            )
        else:
            finite_flags.append(_fill_by_rows(x, first_linear, index_ranges, start, stop, out))

    # Long chunks, so that threads do not fault in the same pages.
    thread_pool.run_chunks(fill_chunk, len(x), (x if is_degree_wise else out).shape[1] / 8)
    if is_degree_wise and all(finite_flags):
        _multiply_by_degree(index_ranges, first_linear + x.shape[1], out.T)
    return all(finite_flags)


def _multiply_by_degree(index_ranges: Array, filled_count: int, out_columns: Array) -> None:
    """Fill one degree at a time, with whole columns per thread, so each page is written while it is in cache."""
    operand_pairs = [(source, factor) for factor, start, stop in index_ranges.tolist() for source in range(start, stop)]
    operands = dict(enumerate(operand_pairs, filled_count))

    def multiply_columns(start: int, stop: int) -> None:
        for column in range(filled_count + start, filled_count + stop):
            source, factor = operands[column]
            with np.errstate(over="ignore", invalid="ignore"):  # the kernels do not warn either
                np.multiply(out_columns[source], out_columns[factor], out=out_columns[column])

    while ready_count := sum(column >= filled_count > source for column, (source, _) in operands.items()):
        thread_pool.run_chunks(multiply_columns, ready_count, out_columns.shape[1] / 8)
        filled_count += ready_count


@lru_cache(maxsize=16)
def _plan_products(column_count: int, degree: int, interaction_only: bool, include_constant: bool) -> tuple[Array, int]:
    """Return rows (factor, start, stop), and the total number of monomials.

    Each row appends the monomials `start:stop`, multiplied by the monomial `factor`.
    """
    index_ranges = []
    starts = list(range(include_constant, include_constant + column_count + 1))
    for _ in range(degree - 1):
        end, sources = starts[-1], starts[interaction_only:][:column_count]
        index_ranges += [(include_constant + column, start, end) for column, start in enumerate(sources) if start < end]
        starts = list(accumulate((end - start for start in sources), initial=end))
    return np.array(index_ranges, np.uint64).reshape(-1, 3), starts[-1]  # unsigned indexes need no wraparound check


@kernel
def _fill_by_rows(x: Array, first_linear: int, index_ranges: Array, start: int, stop: int, out: Array) -> bool:
    is_finite = True
    for row in range(start, stop):
        out_row, x_row = out[row], x[row]
        out_row[0] = 1
        for column in range(len(x_row)):
            out_row[np.uint64(first_linear + column)] = x_row[column]
            is_finite &= abs(x_row[column]) < np.inf
        out_index = np.uint64(first_linear + len(x_row))
        for range_index in range(len(index_ranges)):
            factor = out_row[index_ranges[range_index, 0]]
            source = index_ranges[range_index, 1]
            count = index_ranges[range_index, 2] - index_ranges[range_index, 1]
            for step in range(count):
                out_row[out_index + step] = out_row[source + step] * factor
            out_index += count
    return is_finite


@kernel
def _fill_by_columns(
    x: Array, first_linear: int, index_ranges: Array, start: int, stop: int, block_size: int, out: Array
) -> bool:
    is_finite = True
    for block_start in range(start, stop, block_size):
        rows = range(np.uint64(block_start), np.uint64(min(block_start + block_size, stop)))
        for row in rows:
            out[0, row] = 1
        for column in range(x.shape[1]):
            out_column = out[first_linear + column]
            for row in rows:
                out_column[row] = x[row, column]
                is_finite &= abs(x[row, column]) < np.inf
        out_index = first_linear + x.shape[1]
        for range_index in range(len(index_ranges)):
            factor = out[index_ranges[range_index, 0]]
            for source in range(index_ranges[range_index, 1], index_ranges[range_index, 2]):
                out_column, source_column = out[out_index], out[source]
                for row in rows:
                    out_column[row] = source_column[row] * factor[row]
                out_index += 1
    return is_finite
