"""The distinct rows of each segment, and whether the rows are in the order of one variable.

Distinct rows are sampled adaptively: a row is kept if its hash starts with `level` zero bits, and the level rises
whenever the sample outgrows its capacity. The sample is thus the same in any row order, and samples merge exactly.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from polywise.array_types import Array, FloatArray, IntArray
from polywise.numerics.kernels.jit import kernel, subroutine
from polywise.numerics.kernels.row_blocks import BLOCK_SIZE, TOTALS_FIELD_COUNT, RowView, load_block

SAMPLE_CAPACITY = 1024
_MAX_HASH = np.uint64(2**64 - 1)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio

# The fields of a segment's summary. A step leads from a row to the next row that is used.
LEVEL, RISING_STEPS, FALLING_STEPS, FIRST_VALUE, LAST_VALUE = range(5)


class RowScan(NamedTuple):
    hashes: Array  # of the sampled rows, segment after segment
    sample: FloatArray  # [variables, response, weight summed over the row's copies; sampled row]
    offsets: IntArray  # of each segment's rows in the sample
    summaries: FloatArray  # [segment, field]

    def merge(self, other: RowScan) -> RowScan:
        """The scan of one segment whose rows are these, and then those of `other`."""
        if not self.is_used or not other.is_used:
            return self if self.is_used else other
        first, second = self.summaries[0], other.summaries[0]
        both = np.hstack([scan.sample[:, : scan.offsets[1]] for scan in (self, other)])
        hashes, indices, codes = np.unique(
            np.concatenate([scan.hashes[: scan.offsets[1]] for scan in (self, other)]), True, True
        )
        sample = both[:, indices]
        sample[-1] = np.bincount(codes, both[-1], len(hashes))
        level = int(max(first[LEVEL], second[LEVEL]))
        while (size := int(hashes.searchsorted(_MAX_HASH >> np.uint64(level), "right"))) > SAMPLE_CAPACITY:
            level += 1
        summary = first + second
        summary[RISING_STEPS] += second[FIRST_VALUE] > first[LAST_VALUE]
        summary[FALLING_STEPS] += second[FIRST_VALUE] < first[LAST_VALUE]
        summary[[LEVEL, FIRST_VALUE, LAST_VALUE]] = level, first[FIRST_VALUE], second[LAST_VALUE]
        return RowScan(hashes[:size], sample[:, :size], np.array([0, size]), summary[None])

    @property
    def is_used(self) -> bool:
        """Whether the first segment has a row that the fit uses."""
        return not np.isnan(self.summaries[0, FIRST_VALUE])


def scan_segments(rows: RowView, segment_offsets: IntArray, variable: int) -> RowScan:
    """Scan the rows between neighboring `segment_offsets`, counting the steps of `variable`."""
    segment_count = len(segment_offsets) - 1
    capacity = min(rows.count, segment_count * SAMPLE_CAPACITY) + 1
    scan = RowScan(
        np.empty(capacity, np.uint64),
        np.empty((rows.width + 1, capacity)),
        np.zeros(segment_count + 1, np.int64),
        np.empty((segment_count, 5)),
    )
    block, table = rows.allocate_block(rows.block_length), np.empty(4 * SAMPLE_CAPACITY, np.int32)
    workspaces = block, block.view(np.uint64), np.empty(BLOCK_SIZE, np.uint64), table, np.zeros(TOTALS_FIELD_COUNT)
    _scan_rows(rows.layout, rows.weight_kind, segment_offsets, variable, *workspaces, *scan)
    return scan


@kernel
def _scan_rows(
    layout: IntArray,
    weight_kind: int,
    segment_offsets: IntArray,
    variable: int,
    block: FloatArray,
    block_bits: Array,
    block_hashes: Array,
    table: Array,
    totals: FloatArray,
    hashes: Array,
    sample: FloatArray,
    offsets: IntArray,
    summaries: FloatArray,
) -> None:
    width, sqrt_weights = len(block) - 2, block[len(block) - 1]
    for segment in range(len(summaries)):
        first_row, last_row = segment_offsets[segment], segment_offsets[segment + 1]
        slot_count = 4
        while slot_count < min(4 * (last_row - first_row), len(table)):
            slot_count *= 2
        first = end = offsets[segment]
        _clear_table(table, slot_count)
        level, max_hash, rising_count, falling_count, first_value, previous = 0, _MAX_HASH, 0, 0, np.nan, np.nan
        for start in range(first_row, last_row, BLOCK_SIZE):
            count = min(BLOCK_SIZE, last_row - start)
            if not load_block(layout, weight_kind, start, count, block, totals):
                continue
            _hash_rows(block, block_bits, count, block_hashes)
            for row in range(count):
                if sqrt_weights[row] == 0:
                    continue
                value = block[variable, row]
                rising_count, falling_count = rising_count + (value > previous), falling_count + (value < previous)
                previous = value
                if block_hashes[row] > max_hash:
                    continue
                if level == 0 and end == first:
                    first_value = value
                slot = _find_slot(table, slot_count, hashes, block_hashes[row])
                if table[slot] < 0:
                    table[slot], hashes[end], sample[width, end] = end, block_hashes[row], 0.0
                    for column in range(width):
                        sample[column, end] = block[column, row]
                    end += 1
                sample[width, table[slot]] += sqrt_weights[row] * sqrt_weights[row]
                while end - first > SAMPLE_CAPACITY:
                    level, max_hash = level + 1, max_hash >> np.uint64(1)
                    end = _thin_sample(table, slot_count, hashes, sample, first, end, max_hash)
        offsets[segment + 1] = end
        summary = summaries[segment]
        summary[LEVEL], summary[RISING_STEPS], summary[FALLING_STEPS] = level, rising_count, falling_count
        summary[FIRST_VALUE], summary[LAST_VALUE] = first_value, previous


@subroutine
def _hash_rows(block: FloatArray, block_bits: Array, count: int, hashes: Array) -> None:
    for row in range(count):
        hashes[row] = _MULTIPLIER
    for column in range(len(block) - 2):
        for row in range(count):
            block[column, row] += 0.0  # -0.0 becomes 0.0
        for row in range(count):
            mixed = hashes[row] ^ block_bits[column, row]
            mixed = (mixed ^ (mixed >> np.uint64(32))) * _MULTIPLIER
            hashes[row] = (mixed ^ (mixed >> np.uint64(29))) * _MULTIPLIER


@subroutine
def _clear_table(table: Array, slot_count: int) -> None:
    for slot in range(slot_count):
        table[slot] = -1


@subroutine
def _find_slot(table: Array, slot_count: int, hashes: Array, row_hash: np.uint64) -> int:
    """Linear probing: the slot that holds the index of `row_hash`, or else a free one."""
    slot = np.int64(row_hash >> np.uint64(20)) & (slot_count - 1)
    while table[slot] >= 0 and hashes[table[slot]] != row_hash:
        slot = (slot + 1) & (slot_count - 1)
    return int(slot)


@subroutine
def _thin_sample(
    table: Array, slot_count: int, hashes: Array, sample: FloatArray, first: int, end: int, max_hash: np.uint64
) -> int:
    """Keep the sampled rows from `first` to `end` whose hash is at most `max_hash`. Return their new end."""
    _clear_table(table, slot_count)
    new_end = first
    for index in range(first, end):
        if hashes[index] <= max_hash:
            hashes[new_end] = hashes[index]
            for field in range(len(sample)):
                sample[field, new_end] = sample[field, index]
            table[_find_slot(table, slot_count, hashes, hashes[new_end])] = new_end
            new_end += 1
    return new_end
