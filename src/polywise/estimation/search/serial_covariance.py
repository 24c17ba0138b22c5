"""The covariance of a least-squares fit under the serially correlated errors that the search found.

In the fit's orthonormal coordinates Q it is QᵀRQ, for the errors' correlation matrix R. A trend thus gets a larger
variance, and a column that varies from row to row does not. Each row takes the position in its series of the
nearest earlier row of the search's sample, so one pass in any row order gives the sums.
"""

from __future__ import annotations

import operator
from typing import NamedTuple

import numpy as np

from polywise.array_types import Array, FloatArray, IntArray, WeightKind
from polywise.data.batch import Batch
from polywise.data.pipeline import BatchPipeline
from polywise.data.schema import Schema
from polywise.design.encoding import create_row_view
from polywise.estimation.passes import map_reduce_batches
from polywise.estimation.search.series import Autoregression
from polywise.numerics.evaluation.whitening import add_by_code, create_whitening_polynomials, iter_whitened_rows
from polywise.results.covariance import Covariance
from polywise.results.fit_result import FitResult

_MIN_DF = 3


class SerialErrors(NamedTuple):
    autoregression: Autoregression
    sample: Batch  # the rows in which its lags are counted


class _Timeline:
    """The distinct pairs of a series and a time in a sample, in ascending order: one bin for each."""

    def __init__(self, sample: Batch, time_column: int, level_columns: tuple[int, ...]) -> None:
        self._time_column, self._level_columns = time_column, level_columns
        self._times, self._series = np.unique(sample.x[time_column]), np.unique(self._hash_levels(sample))
        self._keys, self.row_counts = np.unique(self._compute_keys(sample), return_counts=True)
        self.series_indices = self._keys // len(self._times)

    def find_bins(self, batch: Batch) -> IntArray:
        return np.maximum(self._keys.searchsorted(self._compute_keys(batch), "right") - 1, 0)

    def _compute_keys(self, batch: Batch) -> IntArray:
        ranks = np.maximum(self._times.searchsorted(batch.x[self._time_column], "right") - 1, 0)
        return self._series.searchsorted(self._hash_levels(batch)) * len(self._times) + ranks

    def _hash_levels(self, batch: Batch) -> Array:
        hashes = np.zeros(batch.size, np.uint64)
        for column in self._level_columns:
            hashes = hashes * np.uint64(1_000_003) + np.nan_to_num(batch.x[column]).astype(np.uint64)
        return hashes


def estimate_serial_covariance(
    result: FitResult, schema: Schema, rows: BatchPipeline, errors: SerialErrors
) -> Covariance:
    """`schema` is that of the statistics that `result` was solved from."""
    (model, sample), solution, size = errors, result.solution, len(result.solution.orthonormal)
    timeline = _Timeline(sample.align_columns(schema.columns[: len(sample.x)]), model.time_column, model.level_columns)

    def sum_coordinates(batch: Batch) -> FloatArray:
        batch = batch.align_schema(schema)
        bins, sums = timeline.find_bins(batch), np.zeros((len(timeline.row_counts), size + 1))
        for chunk in iter_whitened_rows(
            solution, create_whitening_polynomials(solution), create_row_view(batch), 0, batch.size
        ):
            # The copies that a count stands for share one error, whose variance does not fall with their number.
            chunk.residuals[:] = chunk.sqrt_weights if schema.weight_kind == WeightKind.COUNTS else 1
            add_by_code(chunk, bins[chunk.indices], sums)
        return sums[:, :-1]

    sums = map_reduce_batches(rows, sum_coordinates, operator.add)
    decays = np.append(0, model.decay ** timeline.row_counts[:-1] * (np.diff(timeline.series_indices) == 0))
    products = sums.T @ _accumulate_with_decay(sums, decays)
    # The errors are an AR(1) process with this share of their variance, plus independent noise.
    share = min(model.first_correlation / model.decay, 1.0)
    inflations, directions = np.linalg.eigh(
        share * (products + products.T - sums.T @ sums) + (1 - share) * np.eye(size)
    )

    # The fit absorbs the trace of that matrix, not its rank, from the residual sum of squares.
    count = result.observation_count
    inflations = np.clip(inflations, 0, count / (size + 1))
    variances = inflations * (count - size) / (count - inflations.sum())
    df = max(round((count - inflations.sum()) / max(inflations[-1], 1) / 2), _MIN_DF)
    return Covariance("AR1", np.sqrt(variances)[:, None] * directions.T, df, model.first_correlation)


def _accumulate_with_decay(values: FloatArray, decays: FloatArray) -> FloatArray:
    """out[i] = values[i] + decays[i] * out[i - 1], by doubling the span of each sum."""
    values, decays, span = values.copy(), decays.copy(), 1
    while span < len(values):
        values[span:] += decays[span:, None] * values[:-span]
        decays[span:] *= decays[:-span]
        span *= 2
    return values
