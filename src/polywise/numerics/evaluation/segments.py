"""Evaluation of many fits in float64, each at its own segment of rows."""

from typing import Any

import numpy as np

from polywise.array_types import BoolArray, FloatArray, IntArray
from polywise.numerics.evaluation.prediction import evaluate_rows
from polywise.numerics.kernels import thread_pool
from polywise.numerics.kernels.jit import kernel
from polywise.numerics.kernels.row_blocks import INVALID_COUNT, TOTALS_FIELD_COUNT, InvalidRowError, RowView
from polywise.numerics.kernels.simd import allocate_workspace
from polywise.numerics.records import NODE, SCALE
from polywise.numerics.solvers.stacked_solutions import StackedSolutions


def evaluate_segments(
    solutions: StackedSolutions, rows: RowView, segments: IntArray, limits: FloatArray, out: FloatArray
) -> tuple[BoolArray, FloatArray]:
    """Write the fitted values to `out[0]` and the leverages to `out[1]`. A segment is (fit, first row, end row).

    Returns for each segment whether it leaves `limits[fit]`, and its largest leverage.
    """
    terms, is_outside, max_leverages = solutions.terms, np.empty(len(segments), bool), np.empty(len(segments))
    sizes, support_lengths = terms.block_ends[solutions.degrees], np.arange(1, terms.size + 1)
    fits: tuple[Any, ...] = (
        sizes,
        solutions.bases,
        solutions.coefficients.real.copy(),
        solutions.orthonormal.real.copy(),
        limits,
    )

    def evaluate_chunk(start: int, stop: int) -> None:
        block, totals = rows.allocate_block(rows.block_length), np.zeros(TOTALS_FIELD_COUNT)
        workspaces: tuple[Any, ...] = (
            block,
            allocate_workspace(terms.size, rows.block_length, np.dtype(float)),
            totals,
            limits[0].copy(),
        )
        outputs: tuple[Any, ...] = out, is_outside[start:stop], max_leverages[start:stop]
        tables = rows.layout, rows.weight_kind, terms.recurrence_table, support_lengths, segments[start:stop]
        _evaluate_each_segment(*tables, *fits, *workspaces, *outputs)
        if totals[INVALID_COUNT]:
            raise InvalidRowError

    mean_length = float(np.mean(segments[:, 2] - segments[:, 1]))
    thread_pool.run_chunks(evaluate_chunk, len(segments), 200 + mean_length * terms.size)
    return is_outside, max_leverages


@kernel
def _evaluate_each_segment(
    layout: IntArray,
    weight_kind: int,
    recurrence_table: IntArray,
    support_lengths: IntArray,
    segments: IntArray,
    sizes: IntArray,
    bases: FloatArray,
    coefficients: FloatArray,
    orthonormal: FloatArray,
    limits: FloatArray,
    block: FloatArray,
    values: FloatArray,
    totals: FloatArray,
    column_range: FloatArray,
    out: FloatArray,
    is_outside: BoolArray,
    max_leverages: FloatArray,
) -> None:
    response = bases.shape[2] - 1
    for segment in range(len(segments)):
        fit, start, stop = segments[segment, 0], segments[segment, 1], segments[segment, 2]
        for column in range(column_range.shape[1]):
            column_range[0, column], column_range[1, column] = np.inf, -np.inf
        is_outside[segment] = evaluate_rows(
            layout,
            weight_kind,
            start,
            stop,
            recurrence_table,
            bases[fit],
            bases[fit, NODE, response, 0],
            1 / bases[fit, SCALE, response, 0],
            coefficients[fit],
            orthonormal[fit],
            support_lengths[: sizes[fit]],
            block,
            values[: sizes[fit]],
            totals,
            limits[fit],
            column_range,
            out,
        )
        max_leverage = 0.0
        for row in range(start, stop):
            max_leverage = out[1, row] if out[1, row] > max_leverage else max_leverage
        max_leverages[segment] = max_leverage
