"""A bounded sample that depends on the rows' indices alone, not on how they are divided into batches.

At level L the rows form blocks of 2^L, and a hash selects one row of each. That row is also selected at every
lower level, so samples merge by going to a common level.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from polywise.array_types import FloatArray, IntArray
from polywise.data.batch import Batch, concatenate_batches
from polywise.data.pipeline import BatchPipeline
from polywise.design.encoding import create_row_view
from polywise.estimation.passes import map_reduce_batches
from polywise.estimation.row_hashes import mix_bits
from polywise.estimation.statistics import check_compatible
from polywise.numerics.evaluation.row_scan import RowScan, scan_segments

MAX_SAMPLE_ROWS = 6000


class RowSample(NamedTuple):
    batch: Batch  # usable rows: complete, and with a weight above 0
    row_indices: IntArray
    level: int  # 0 if the sample has every usable row
    minimums: FloatArray  # of each variable over all the rows, usable or not; exact only where it is >= 0
    scan: RowScan  # of all the rows: a sample by index cannot show how many are copies

    def merge(self, other: RowSample) -> RowSample:
        check_compatible(self.batch.schema, other.batch.schema)
        indices, level = np.concatenate([self.row_indices, other.row_indices]), max(self.level, other.level)
        while len(kept := np.flatnonzero(_select_rows(indices >> level, level) == indices)) > MAX_SAMPLE_ROWS:
            level += 1
        batch = concatenate_batches([self.batch, other.batch]).take_rows(kept)
        return RowSample(
            batch, indices[kept], level, np.fmin(self.minimums, other.minimums), self.scan.merge(other.scan)
        )


def sample_rows(rows: BatchPipeline) -> RowSample:
    return map_reduce_batches(rows._replace(needs_row_numbers=True), _sample_batch, RowSample.merge)


def _sample_batch(batch: Batch) -> RowSample:
    """The sample at the lowest level that stays within `MAX_SAMPLE_ROWS`."""
    level = (max(batch.size - 1, 0) // MAX_SAMPLE_ROWS).bit_length()
    while len(indices := _find_usable_rows(batch, level)) > MAX_SAMPLE_ROWS:
        level += 1
    while level and len(lower := _find_usable_rows(batch, level - 1)) <= MAX_SAMPLE_ROWS:
        indices, level = lower, level - 1
    sample = batch.take_rows(indices)
    if not np.isfinite(np.array([*sample.x, sample.y, sample.compute_weights()], np.float64)).all():
        batch.check_values()
    minimums = [
        np.fmin.reduce(values if (sampled >= 0).all() else sampled, initial=np.inf, dtype=np.float64)
        for values, sampled in zip(batch.x, sample.x, strict=True)
    ]
    scan = scan_segments(create_row_view(batch), np.array([0, batch.size]), 0)
    return RowSample(sample, indices + batch.first_row, level, np.array(minimums), scan)


def _find_usable_rows(batch: Batch, level: int) -> IntArray:
    blocks = np.arange(batch.first_row >> level, ((batch.first_row + batch.size - 1) >> level) + 1)
    indices = _select_rows(blocks, level) - batch.first_row
    indices = indices[(indices >= 0) & (indices < batch.size)]
    return indices[batch.take_rows(indices).compute_weights() > 0]


def _select_rows(blocks: IntArray, level: int) -> IntArray:
    """The selected row of each block: at each level, the top bit of a hash picks one half."""
    for remaining in range(level, 0, -1):
        state = mix_bits((blocks * 64 + remaining).astype(np.uint64))
        blocks = 2 * blocks + (state >> np.uint64(63)).astype(np.int64)
    return blocks
