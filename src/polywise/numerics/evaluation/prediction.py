"""Evaluation of a solution at rows: fitted values, leverages and gradients."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from polywise.array_types import Array, DoubleDoubleArray, FloatArray, IntArray
from polywise.numerics.basis.newton import combine_terms, compute_newton_factor, fill_terms
from polywise.numerics.basis.term_set import NODE_INDEX, PARENT_INDEX, VARIABLE_INDEX
from polywise.numerics.evaluation.wide_polynomials import (
    CHUNK_ROW_COUNT,
    is_tiling_faster,
    is_tiling_faster_than_calls,
    iter_polynomial_values,
)
from polywise.numerics.kernels import thread_pool
from polywise.numerics.kernels.double_double import cast_like, multiply, multiply_add, round_to_float64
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
    create_zero_unrolled,
    create_zero_vector,
    load_vector,
    store_vector,
)
from polywise.numerics.records import NODE, SCALE, Range
from polywise.numerics.solvers.solution import Solution

_NO_POLYNOMIALS = np.empty(0, np.int64)


class Evaluation(NamedTuple):
    """NaN stands for a row with a missing value."""

    fitted: FloatArray
    leverage: FloatArray  # of a row of weight 1; empty unless requested
    is_outside: bool  # whether any row is outside the fitted range


class Evaluator:
    """Evaluates one solution, in the precision that its condition number requires."""

    def __init__(self, solution: Solution, fitted_range: Range) -> None:
        self._solution, self._fitted_range = solution, np.array(fitted_range)
        self._coefficients = self._to_working_precision(solution.coefficients)

    def evaluate(self, rows: RowView, with_leverage: bool = False) -> Evaluation:
        if with_leverage and is_tiling_faster(self._orthonormal, rows.count):
            leverage = np.empty(rows.count)
            self._reduce_tiled_values(rows, lambda values: np.einsum("ij,ij->j", values, values), leverage)
            return self.evaluate(rows)._replace(leverage=leverage)
        basis = self._solution.basis
        return self._evaluate_chunks(
            rows, self._coefficients, basis.response_center, 1 / basis.response_scale, with_leverage
        )

    def evaluate_polynomial(self, rows: RowView, polynomial: DoubleDoubleArray) -> FloatArray:
        """Any other linear combination of the solution's terms, such as a row of `orthonormal`."""
        return self._evaluate_chunks(rows, self._to_working_precision(polynomial), 0.0, 1.0, with_leverage=False).fitted

    def evaluate_orthonormal(self, rows: RowView) -> FloatArray:
        """[polynomial, row]: every orthonormal polynomial of the solution."""
        output = np.empty((len(self._orthonormal), rows.count))
        if is_tiling_faster_than_calls(self._orthonormal, rows.count):
            self._reduce_tiled_values(rows, lambda values: values, output)
        elif rows.count:
            for values, polynomial in zip(output, self._solution.orthonormal, strict=True):
                values[:] = self.evaluate_polynomial(rows, polynomial)
        return output

    def evaluate_gradient(self, rows: RowView, variables: list[int]) -> FloatArray:
        """[variable, row]: the derivative with respect to the stored value of each of `variables`."""
        coefficients, terms = self._coefficients, self._solution.terms
        tables = terms.recurrence_table, self._solution.basis.buffer, coefficients, np.array(variables, np.int64)
        output = np.empty((len(variables), rows.count))

        def differentiate_chunk(start: int, stop: int) -> None:
            block, totals = rows.allocate_block(rows.block_length), np.zeros(TOTALS_FIELD_COUNT)
            values, derivatives = (
                allocate_workspace(terms.size, rows.block_length, coefficients.dtype) for _ in range(2)
            )
            _differentiate_rows(
                rows.layout, rows.weight_kind, start, stop, *tables, block, values, derivatives, totals, output
            )
            if totals[INVALID_COUNT]:
                raise InvalidRowError

        thread_pool.run_chunks(differentiate_chunk, rows.count, len(variables) * terms.size / 2)
        return output

    @cached_property
    def _orthonormal(self) -> Array:
        return self._to_working_precision(self._solution.orthonormal)

    def _to_working_precision(self, values: DoubleDoubleArray) -> Array:
        return (values if self._solution.needs_extended_precision else values.real).copy()

    def _reduce_tiled_values(self, rows: RowView, reduce: Callable[[FloatArray], FloatArray], out: FloatArray) -> None:
        """Fill `out[..., row]` from the values of the orthonormal polynomials at each row."""
        tables = self._solution, self._orthonormal, self._solution.support_lengths

        def reduce_chunks(first: int, last: int) -> None:
            start, stop = first * CHUNK_ROW_COUNT, min(last * CHUNK_ROW_COUNT, rows.count)
            for indices, values, sqrt_weights in iter_polynomial_values(*tables, rows, start, stop):
                out[..., indices] = reduce(values)
                if not sqrt_weights.all():
                    out[..., indices][..., sqrt_weights == 0] = np.nan

        chunk_count = -(-rows.count // CHUNK_ROW_COUNT)
        thread_pool.run_chunks(reduce_chunks, chunk_count, CHUNK_ROW_COUNT * self._orthonormal.size / 80)

    def _evaluate_chunks(
        self, rows: RowView, coefficients: Array, center: float, inverse_scale: float, with_leverage: bool
    ) -> Evaluation:
        solution, terms, fitted_range = self._solution, self._solution.terms, self._fitted_range
        orthonormal = self._orthonormal if with_leverage else coefficients[None]
        support_lengths = solution.support_lengths if with_leverage else _NO_POLYNOMIALS
        tables = (
            terms.recurrence_table,
            solution.basis.buffer,
            center,
            inverse_scale,
            coefficients,
            orthonormal,
            support_lengths,
        )
        output = np.empty((1 + with_leverage, rows.count))
        outside_flags = []

        def evaluate_chunk(start: int, stop: int) -> None:
            block = rows.allocate_block(rows.block_length)
            values = allocate_workspace(terms.size, rows.block_length, coefficients.dtype)
            totals = np.zeros(TOTALS_FIELD_COUNT)
            workspaces = block, values, totals, fitted_range, fitted_range.copy(), output
            outside_flags.append(evaluate_rows(rows.layout, rows.weight_kind, start, stop, *tables, *workspaces))
            if totals[INVALID_COUNT]:
                raise InvalidRowError

        operations = 0.5 + rows.width / 3 + terms.size * (4 + len(support_lengths) / 2) / 30
        thread_pool.run_chunks(evaluate_chunk, rows.count, operations * coefficients.itemsize**3 / 512)
        return Evaluation(output[0], output[1] if with_leverage else output[0, :0], any(outside_flags))


@kernel
def evaluate_rows(
    layout: IntArray,
    weight_kind: int,
    chunk_start: int,
    chunk_stop: int,
    recurrence_table: IntArray,
    basis: FloatArray,
    center: float,
    inverse_scale: float,
    coefficients: Array,
    orthonormal: Array,
    support_lengths: IntArray,
    block: FloatArray,
    values: Array,
    totals: FloatArray,
    fitted_range: FloatArray,
    column_range: FloatArray,
    out: FloatArray,
) -> bool:
    size, result_row = len(values), len(block) - 2
    for start in range(chunk_start, chunk_stop, BLOCK_SIZE):
        count = min(BLOCK_SIZE, chunk_stop - start)
        padded_count = load_block(layout, weight_kind, start, count, block, totals)
        if padded_count:
            update_range(column_range, block, padded_count)
        fill_terms(recurrence_table, size, basis, block, padded_count, values)
        for output_row in range(len(out)):
            for offset in range(0, padded_count, UNROLLED_WIDTH):
                if output_row == 0:
                    store_vector(
                        block,
                        result_row,
                        offset,
                        multiply_add(combine_terms(coefficients, size, values, offset), inverse_scale, center),
                    )
                else:
                    leverage = create_zero_unrolled(block)
                    for row in range(len(support_lengths)):
                        coordinate = round_to_float64(
                            combine_terms(orthonormal[row], support_lengths[row], values, offset)
                        )
                        leverage = multiply_add(coordinate, coordinate, leverage)
                    store_vector(block, result_row, offset, leverage)
            _write_results(block, count, out[output_row, start:])
    for column in range(column_range.shape[1]):
        if column_range[0, column] < fitted_range[0, column] or column_range[1, column] > fitted_range[1, column]:
            return True
    return False


@kernel
def _differentiate_rows(
    layout: IntArray,
    weight_kind: int,
    chunk_start: int,
    chunk_stop: int,
    recurrence_table: IntArray,
    basis: FloatArray,
    coefficients: Array,
    variables: IntArray,
    block: FloatArray,
    values: Array,
    derivatives: Array,
    totals: FloatArray,
    out: FloatArray,
) -> None:
    size, inverse_scale = len(values), 1 / basis[SCALE, basis.shape[1] - 1, 0]
    for start in range(chunk_start, chunk_stop, BLOCK_SIZE):
        count = min(BLOCK_SIZE, chunk_stop - start)
        padded_count = load_block(layout, weight_kind, start, count, block, totals)
        fill_terms(recurrence_table, size, basis, block, padded_count, values)
        for output_row in range(len(variables)):
            for term in range(size):
                parent, variable = recurrence_table[term, PARENT_INDEX], recurrence_table[term, VARIABLE_INDEX]
                node_index = recurrence_table[term, NODE_INDEX]
                for offset in range(0, padded_count, LANE_COUNT):
                    derivative = create_zero_vector(values)
                    if node_index >= 0:  # the product rule, on the parent and its new factor
                        scale = basis[SCALE, variable, node_index]
                        factor = compute_newton_factor(
                            cast_like(values, load_vector(block, variable, offset)),
                            basis[NODE, variable, node_index],
                            scale,
                        )
                        derivative = multiply(
                            load_vector(values, parent, offset), scale if variable == variables[output_row] else 0.0
                        )
                        derivative = multiply_add(factor, load_vector(derivatives, parent, offset), derivative)
                    store_vector(derivatives, term, offset, derivative)
            for offset in range(0, padded_count, UNROLLED_WIDTH):
                store_vector(
                    block,
                    len(block) - 2,
                    offset,
                    multiply(combine_terms(coefficients, size, derivatives, offset), inverse_scale),
                )
            _write_results(block, count, out[output_row, start:])


@subroutine
def _write_results(block: FloatArray, count: int, out: FloatArray) -> None:
    results, sqrt_weights = block[len(block) - 2], block[len(block) - 1]
    for row in range(count):
        result = results[row]
        out[row] = result if sqrt_weights[row] > 0 else np.nan
