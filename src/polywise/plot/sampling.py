"""A few thousand rows that represent any number of them in a plot."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from polywise.array_types import Array, FloatArray
from polywise.data.batch import Batch, concatenate_batches
from polywise.data.pipeline import BatchPipeline
from polywise.data.weights import Weights
from polywise.design.design_spec import DesignSpec
from polywise.design.model_rows import open_model_rows
from polywise.errors import InputError
from polywise.results.evaluation import evaluate_columns
from polywise.results.fit_result import FitResult

SAMPLE_SIZE = 5000

_LARGEST_RESIDUAL_COUNT = 10
_CHUNK_SIZE = 100_000


class Sample(NamedTuple):
    """Complete rows of positive weight, in input order: the user's columns as stored, and y on the fitted scale."""

    rows: Batch
    total_count: int  # of such rows in the input

    @property
    def y(self) -> FloatArray:
        return np.asarray(self.rows.y, np.float64)

    @property
    def is_partial(self) -> bool:
        return self.rows.size < self.total_count


class Reservoir:
    """`size` random rows, the extremes of each column and of y, and the rows with the largest residuals.

    Each row draws a random key and the lowest keys are kept, so the sample does not depend on the batch sizes.
    """

    def __init__(self, result: FitResult, size: int = SAMPLE_SIZE) -> None:
        self._result, self._size, self._rng = result, size, np.random.default_rng(0)
        self._kept: list[Batch] = []
        self._random_keys, self._total_count = np.empty(0), 0

    def add_batch(self, batch: Batch) -> None:
        """Any derived variables of `batch` are ignored."""
        batch.check_values()
        columns = self._result.schema.columns
        batch = batch._replace(schema=batch.schema._replace(columns=columns), x=batch.x[: len(columns)])
        for start in range(0, batch.size, _CHUNK_SIZE):
            chunk = batch.take_rows(slice(start, start + _CHUNK_SIZE))
            chunk = chunk.take_rows(chunk.compute_weights() > 0)
            if chunk.size:
                self._total_count += chunk.size
                rows = concatenate_batches([*self._kept, chunk])
                random_keys = np.append(self._random_keys, self._rng.random(chunk.size))
                selected = self._select_rows(rows, random_keys)
                self._kept, self._random_keys = [rows.take_rows(selected)], random_keys[selected]

    def create_sample(self) -> Sample | None:
        """None if there was no complete row."""
        if not self._kept:
            return None
        (rows,) = self._kept
        return Sample(rows._replace(x=[values.astype(np.float64) for values in rows.x]), self._total_count)

    def _select_rows(self, rows: Batch, random_keys: FloatArray) -> Array:
        assert rows.y is not None
        if rows.size <= self._size:
            return np.arange(rows.size)
        residuals = np.abs(rows.y - evaluate_columns(self._result, rows.x).fitted) * np.sqrt(rows.compute_weights())
        largest = _find_lowest(-residuals, min(self._size, _LARGEST_RESIDUAL_COUNT))
        extremes = [index for values in (*rows.x, rows.y) for index in (values.argmin(), values.argmax())]
        return np.unique(np.concatenate([_find_lowest(random_keys, self._size), largest, extremes]))


def sample_rows(result: FitResult, rows: BatchPipeline, size: int = SAMPLE_SIZE) -> Sample:
    """One pass over encoded `rows`."""
    reservoir = Reservoir(result, size)
    for batch in rows.iter_batches():
        reservoir.add_batch(batch)
    if (sample := reservoir.create_sample()) is None:
        raise InputError("There are no complete rows to draw. Check the columns in x and y.")
    return sample


def sample_arguments(result: FitResult, x: Any, y: Any, data: Any, weights: Weights) -> Sample:
    """The rows passed to a plot function. `drop_rows` applies only if they are as many as the fit had."""
    rows = open_plot_rows(result.design, x, y, data, weights, result.design.encoding.dropped_rows)
    sample = sample_rows(result, rows)
    if rows.needs_row_numbers and rows.is_repeatable and sample.total_count != result.totals.row_count:
        return sample_rows(result, open_plot_rows(result.design, x, y, data, weights))
    return sample


def open_plot_rows(
    design: DesignSpec, x: Any, y: Any, data: Any, weights: Weights, dropped_rows: tuple[int, ...] = ()
) -> BatchPipeline:
    """With the fit's weights expression, unless that reads a column which new rows may lack."""
    encoding = design.encoding
    encoding = replace(encoding, weights=None if encoding.auxiliary else encoding.weights, dropped_rows=dropped_rows)
    return open_model_rows(replace(design, encoding=encoding), x, y, data, weights, is_training=True)


def _find_lowest(values: FloatArray, count: int) -> Array:
    """The indices of the `count` lowest values. A tie goes to the earlier row."""
    candidates = np.flatnonzero(values <= np.partition(values, count - 1)[count - 1])
    return candidates[np.argsort(values[candidates], kind="stable")[:count]]
