"""Robust scales of the residuals of all the rows, in bounded memory."""

import operator
from typing import NamedTuple

import numpy as np

from polywise.array_types import FloatArray
from polywise.data.batch import Batch
from polywise.data.pipeline import BatchPipeline
from polywise.estimation.objectives.rows import Curve, get_counts
from polywise.estimation.passes import map_reduce_batches
from polywise.numerics.losses import compute_median, find_median_indices

_MAX_UNBINNED_ROWS = 20_000
_BIN_SHIFT = 42  # a bin has the exponent and 10 more bits of a float: its relative width is under 0.1%


class Magnitudes(NamedTuple):
    """Absolute residuals, or the means of narrow bins of them."""

    values: FloatArray
    counts: FloatArray | None


def collect_magnitudes(rows: BatchPipeline, curve: Curve) -> Magnitudes:
    """Many rows are binned, which leaves smooth functions of them right to about seven digits."""
    if isinstance(rows.source, Batch) and rows.source.size <= _MAX_UNBINNED_ROWS:
        return _compute_magnitudes(rows.source, curve)
    return map_reduce_batches(rows, lambda batch: _bin_magnitudes(*_compute_magnitudes(batch, curve)), _merge_bins)


def compute_median_magnitude(rows: BatchPipeline, curve: Curve) -> float:
    """The exact median. Unless the rows are in memory, a second pass collects the bins that hold it."""
    if isinstance(rows.source, Batch):
        return compute_median(*_compute_magnitudes(rows.source, curve))
    values, counts = collect_magnitudes(rows, curve)
    assert counts is not None
    first, last = find_median_indices(counts)
    low, high = values[first] * (1 - 2.0**-9), values[last] * (1 + 2.0**-9)

    def collect_central_values(batch: Batch) -> list[Magnitudes]:
        values, counts = _compute_magnitudes(batch, curve)
        distinct, indices = np.unique(np.clip(values, low, high), return_inverse=True)
        return [Magnitudes(distinct, np.bincount(indices, counts).astype(np.float64))]

    parts = map_reduce_batches(rows, collect_central_values, operator.add)
    return compute_median(*map(np.concatenate, zip(*parts, strict=True)))


def _compute_magnitudes(batch: Batch, curve: Curve) -> Magnitudes:
    residuals = curve.compute_residuals(batch)
    return Magnitudes(np.abs(residuals, out=residuals), get_counts(batch))


def _merge_bins(first: Magnitudes, second: Magnitudes) -> Magnitudes:
    assert first.counts is not None
    assert second.counts is not None
    return _bin_magnitudes(np.append(first.values, second.values), np.append(first.counts, second.counts))


def _bin_magnitudes(values: FloatArray, counts: FloatArray | None) -> Magnitudes:
    indices = values.view(np.int64) >> _BIN_SHIFT
    indices -= indices.min(initial=1 << 62)
    bin_counts = np.bincount(indices, counts).astype(np.float64)
    is_occupied = bin_counts > 0
    return Magnitudes(
        np.bincount(indices, values if counts is None else counts * values)[is_occupied] / bin_counts[is_occupied],
        bin_counts[is_occupied],
    )
