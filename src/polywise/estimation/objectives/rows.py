"""The rows of an iterative fit, and a solution's residuals and orthonormal polynomials at them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple, TypeVar

import numpy as np

from polywise.array_types import FloatArray, WeightKind
from polywise.data.batch import Batch, concatenate_batches
from polywise.data.pipeline import BatchPipeline
from polywise.data.schema import Schema
from polywise.estimation.passes import map_reduce_batches
from polywise.estimation.statistics import SufficientStatistics
from polywise.numerics.evaluation.prediction import Evaluator
from polywise.numerics.kernels import matrix_ops
from polywise.numerics.kernels.row_blocks import RowView
from polywise.numerics.records import Range
from polywise.numerics.solvers.solution import Solution

Result = TypeVar("Result")

MAX_CACHED_VALUES = 1 << 23  # smaller files and partitions are read once, not at each iteration
_SLICE_VALUE_COUNT = 1 << 18  # rows times terms


def prepare_rows(rows: BatchPipeline, statistics: SufficientStatistics) -> BatchPipeline:
    """Only the rows that the fit uses, aligned with `statistics`. A batch may be empty."""
    schema, used_count = statistics.schema, statistics.gram.totals.row_count
    rows = rows.add_step(partial(_select_used_rows, schema, used_count < statistics.input_row_count))
    if rows.is_in_memory or used_count * (len(schema.columns) + 2) <= MAX_CACHED_VALUES:
        return BatchPipeline(concatenate_batches(map_reduce_batches(rows, lambda batch: [batch], operator.add)))
    return rows


def _select_used_rows(schema: Schema, has_unused_rows: bool, batch: Batch) -> Batch:
    if has_unused_rows:
        batch = batch.take_rows(batch.compute_weights() > 0)
    batch = batch.align_schema(schema)
    weight = None if batch.weight is None else batch.compute_weights()
    schema = schema._replace(weight_kind=WeightKind.WEIGHTS) if schema.weight_kind == WeightKind.SIGMA else schema
    return Batch(schema, batch.x, np.asarray(batch.y, np.float64), weight, (), batch.first_row)


def map_reduce_slices(
    rows: BatchPipeline, width: int, compute: Callable[[Batch], Result], merge: Callable[[Result, Result], Result]
) -> Result:
    """As `map_reduce_batches`, on slices so short that `width` values for each row stay in cache."""
    size = max(_SLICE_VALUE_COUNT // (width + 4), 1024)

    def reduce_batch(batch: Batch) -> Result:
        starts = range(0, max(batch.size, 1), size)
        return reduce(merge, (compute(batch.take_rows(slice(start, start + size))) for start in starts))

    return map_reduce_batches(rows, reduce_batch, merge)


def sample_rows(rows: BatchPipeline, row_count: float, size: int) -> Batch:
    """About `size` of the `row_count` rows, or all if there are no more. The same rows give the same sample."""

    def sample_batch(batch: Batch) -> list[Batch]:
        if row_count <= size:
            return [batch]
        rng = np.random.default_rng([batch.first_row, batch.size])
        count = min(int(np.ceil(batch.size * size / row_count)), batch.size)
        return [batch.take_rows(np.sort(rng.choice(batch.size, count, replace=False)))]

    return concatenate_batches(map_reduce_batches(rows, sample_batch, operator.add))


def get_counts(batch: Batch) -> FloatArray | None:
    return batch.weight if batch.schema.weight_kind == WeightKind.COUNTS else None


def apply_precisions(batch: Batch, values: FloatArray) -> FloatArray:
    """Values in the units of y, as those of rows of weight 1. A count does not make a row more precise."""
    return values if batch.weight is None or get_counts(batch) is not None else values * np.sqrt(batch.weight)


class Curve(NamedTuple):
    """A solution at prepared rows."""

    solution: Solution
    evaluator: Evaluator

    @classmethod
    def from_solution(cls, solution: Solution) -> Curve:
        limits = np.full(len(solution.terms.level_counts), np.inf)
        return cls(solution, Evaluator(solution, Range(-limits, limits)))

    def compute_fitted(self, batch: Batch) -> FloatArray:
        return self.evaluator.evaluate(RowView(batch.x)).fitted if batch.size else np.empty(0)

    def compute_residuals(self, batch: Batch) -> FloatArray:
        """As those of rows of weight 1."""
        fitted = self.compute_fitted(batch)
        return apply_precisions(batch, np.subtract(batch.y, fitted, out=fitted))  # type: ignore[arg-type]

    def compute_design(self, batch: Batch) -> FloatArray:
        """[orthonormal polynomial, row]: a step lowers the residuals by `step @ design`."""
        return apply_precisions(batch, self.evaluator.evaluate_orthonormal(RowView(batch.x)))


def apply_step(solution: Solution, step: FloatArray) -> Solution:
    """The solution plus `step` times its orthonormal polynomials, in the units of y. Its norms are not updated."""
    coefficients = solution.coefficients.copy()
    if step.any():
        change = matrix_ops.multiply_matrices(step[None] * solution.basis.response_scale, solution.orthonormal)
        matrix_ops.add_in_place(coefficients, change[0])
    return replace(solution, coefficients=coefficients)
