"""Cross-validation of penalized fits, from a float64 Gram matrix for each fold."""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

import numpy as np

from polywise.array_types import FloatArray, IntArray, WeightKind
from polywise.data.batch import Batch
from polywise.data.pipeline import BatchPipeline
from polywise.design.encoding import create_row_view
from polywise.estimation.passes import map_reduce_batches
from polywise.estimation.row_hashes import count_folds, hash_rows, mix_bits, scan_distinct_rows
from polywise.estimation.row_profile import count_distinct_rows, count_independent_rows
from polywise.estimation.statistics import SufficientStatistics
from polywise.numerics.evaluation.row_scan import RowScan
from polywise.numerics.gram.precision_policy import accumulate_gram
from polywise.numerics.kernels import thread_pool
from polywise.numerics.solvers.standardization import StandardizedProblem, compute_standardized_basis

_MIN_FOLDS = 3


class Folds(NamedTuple):
    matrices: FloatArray | None  # [fold, term, term] for the folds with rows; None if they cannot be cross-validated
    observation_count: float  # of independent observations


class Split(NamedTuple):
    """One fold against the others, on the penalized terms and last the response."""

    training_covariance: FloatArray
    held_out_products: FloatArray  # the fold's weighted sums of products about the means of the other folds

    def sum_squared_errors(self, coefficients: FloatArray) -> FloatArray:
        """For each row of `coefficients`, rounded up by its error bound, so that cancellation cannot favor it."""
        residuals = np.column_stack([-coefficients, np.ones(len(coefficients))])
        magnitudes = np.abs(residuals) @ np.sqrt(np.abs(self.held_out_products.diagonal()))
        return ((residuals @ self.held_out_products) * residuals).sum(axis=1) + 1e-15 * magnitudes**2  # type: ignore[no-any-return]


def assign_folds(row_indices: IntArray, fold_count: int) -> IntArray:
    """Each block of `fold_count` rows has one in every fold. A hash rotates the blocks, in case of periodic data."""
    state = mix_bits((row_indices // fold_count).astype(np.uint64))
    return (row_indices + (state >> np.uint64(33)).astype(np.int64)) % fold_count


def create_folds(statistics: SufficientStatistics, rows: BatchPipeline | None) -> Folds:
    """The matrices are standardized by all the rows, as in scikit-learn's pipeline.

    Copies of a row share a fold, which its values then select: in different folds they would reward interpolation.
    Only in a frequency table are equal rows independent, and it is divided by position or not at all.
    """
    schema, totals = statistics.schema, statistics.gram.totals
    if rows is None or not rows.is_repeatable:
        rows, matrices, scan = None, None, statistics.scan
    else:
        matrices, scan = _accumulate_folds(rows, statistics, is_by_value=False)
    if scan is None:
        return Folds(None, statistics.observation_count)
    count = count_independent_rows(scan, totals, schema.weight_kind).counts.item()
    if count > count_distinct_rows(scan, totals.row_count).item():
        matrices = None if schema.weight_kind == WeightKind.COUNTS else matrices
    elif rows is None:
        basis, folds = compute_standardized_basis(statistics.gram), filter(None, statistics.folds)
        grams = [fold.convert_schema(schema).gram for fold in folds if fold.gram.totals.row_count]
        matrices = np.array([gram.change_basis(basis).matrix.real for gram in grams])
    elif count < statistics.observation_count:
        matrices, _ = _accumulate_folds(rows, statistics, is_by_value=True)
    return Folds(matrices if matrices is not None and len(matrices) >= _MIN_FOLDS else None, count)


def _accumulate_folds(
    rows: BatchPipeline, statistics: SufficientStatistics, is_by_value: bool
) -> tuple[FloatArray, RowScan]:
    schema, terms, basis = statistics.schema, statistics.gram.terms, compute_standardized_basis(statistics.gram)
    fold_count = count_folds(terms.size)

    def sum_batch(batch: Batch) -> tuple[FloatArray, RowScan]:
        matrices = np.zeros((fold_count, terms.size + 1, terms.size + 1))
        batch = batch.align_schema(schema)
        folds = (
            hash_rows(batch) % fold_count
            if is_by_value
            else assign_folds(batch.first_row + np.arange(batch.size), fold_count)
        )
        for fold in range(fold_count):
            if len(indices := np.flatnonzero(folds == fold)):
                view = create_row_view(batch.take_rows(indices))
                matrices[fold] = accumulate_gram(view, terms, basis.buffer, np.float64).matrix.real
        return matrices, scan_distinct_rows(batch)

    matrices, scan = map_reduce_batches(
        rows._replace(needs_row_numbers=True),
        sum_batch,
        lambda first, second: (first[0] + second[0], first[1].merge(second[1])),
    )
    return matrices[matrices[:, 0, 0] > 0], scan


def map_splits(
    task: Callable[[Split], FloatArray], fold_matrices: FloatArray, problem: StandardizedProblem
) -> list[FloatArray]:
    """The result of `task` for each fold, on all cores."""
    selected = np.concatenate([[0], problem.indices, [-1]])
    matrices = fold_matrices
    if len(selected) < fold_matrices.shape[1]:
        matrices = fold_matrices.take(selected, axis=1).take(selected, axis=2)

    def create_split(fold: int) -> Split:
        # A sum of the others, not the whole minus a fold: one far row would leave no digits.
        training = matrices[:fold].sum(axis=0) + matrices[fold + 1 :].sum(axis=0)
        means = training[0, 1:] / training[0, 0]
        return Split(_center_products(training, means) / training[0, 0], _center_products(matrices[fold], means))

    chunks = thread_pool.map_chunks(
        lambda start, stop: [task(create_split(fold)) for fold in range(start, stop)], len(matrices), len(selected) ** 3
    )
    return list(chain.from_iterable(chunks))


def _center_products(matrix: FloatArray, means: FloatArray) -> FloatArray:
    """The sums of products about `means`, without the constant term."""
    centered_rows = matrix[1:] - np.outer(means, matrix[0])
    return centered_rows[:, 1:] - np.outer(centered_rows[:, 0], means)  # type: ignore[no-any-return]
