"""Hashes of the values of rows, which are equal for the copies of a row in any batch."""

from __future__ import annotations

import zlib
from collections.abc import Iterable

import numpy as np

from polywise.array_types import Array, FloatArray, IntArray
from polywise.data.batch import Batch
from polywise.data.categorical import remap_codes
from polywise.data.schema import Column
from polywise.design.encoding import create_row_view
from polywise.numerics.evaluation.row_scan import RowScan, scan_segments

_FOLD_COUNT = 10
_MAX_TERMS_FOR_ALL_FOLDS = 500  # with more terms, half as many folds save time and memory


def count_folds(term_count: int) -> int:
    """For the cross-validation of a penalty."""
    return _FOLD_COUNT if term_count <= _MAX_TERMS_FOR_ALL_FOLDS else _FOLD_COUNT // 2


def mix_bits(state: Array) -> Array:
    """A hash of each 64-bit unsigned integer, whose high bits are uniform."""
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        state = (state ^ (state >> np.uint64(29))) * np.uint64(multiplier)
    return state


def hash_columns(columns: Iterable[Array]) -> Array:
    """64 bits for each row. Among a million distinct rows, two collide once in 36 million fits."""
    state = np.zeros(1, np.uint64)
    for values in columns:
        state = mix_bits(state ^ np.add(values, 0.0, dtype=np.float64).view(np.uint64))  # adding 0 turns -0.0 into 0.0
    return state


def hash_rows(batch: Batch) -> IntArray:
    """31 bits for each row, from its variables and its response."""
    batch = _remove_batch_coding(batch)
    assert batch.y is not None
    return _compute_short_hashes([*batch.x, batch.y])


def scan_distinct_rows(batch: Batch) -> RowScan:
    """A scan that merges with that of any other batch. Its sample has a hash of x and one of y, not their values."""
    scan = scan_segments(create_row_view(_remove_batch_coding(batch)), np.array([0, batch.size]), 0)
    *x, y, weight = scan.sample[:, : scan.offsets[1]]
    return scan._replace(
        hashes=scan.hashes[: len(y)].copy(),
        sample=np.array([_compute_short_hashes(x), _compute_short_hashes([y]), weight]),
    )


def _compute_short_hashes(columns: Iterable[Array]) -> IntArray:
    """31 bits, which float64 holds exactly."""
    return (hash_columns(columns) >> np.uint64(33)).astype(np.int64)


def _remove_batch_coding(batch: Batch) -> Batch:
    """Level codes and offsets differ between batches, so labels and whole values take their place."""

    def decode_values(column: Column, values: Array) -> FloatArray:
        if column.is_categorical:
            return remap_codes(values, [zlib.crc32(ascii(level).encode()) for level in column.levels], np.float64)
        return values + float(column.offset) if column.offset else values

    assert batch.y is not None
    x = list(map(decode_values, batch.schema.columns, batch.x))
    return batch._replace(x=x, y=decode_values(batch.schema.response, batch.y))
