"""The rows of a search, in a form that does not depend on their repetition or on the scale of weights."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from polywise.array_types import FloatArray, IntArray


class Sample(NamedTuple):
    """Distinct complete rows."""

    columns: FloatArray  # [column, row]; a categorical column holds level codes
    y: FloatArray
    weights: FloatArray  # of all the copies of a row together; the largest is 1
    counts: FloatArray  # the independent observations that each row stands for
    novelty: float  # the independent observations that one more row of the source would add


def create_sample(
    columns: FloatArray, y: FloatArray, weights: FloatArray | None = None, counts: FloatArray | None = None
) -> Sample:
    """Merge equal rows. `weights` are precisions and `counts` are frequencies; both must be positive."""
    counts = np.ones(len(y)) if counts is None else counts
    weights = counts if weights is None else counts * (weights / weights.max())
    if len(np.unique(y)) == len(y):
        return Sample(columns, y, weights / weights.max(), np.ones(len(y)), 1.0)
    _, points = find_distinct_rows(columns)
    first_rows, rows = find_distinct_rows(np.array([points, y]))
    weights, counts = (np.bincount(rows, values).astype(np.float64) for values in (weights, counts))
    # Equal rows arise by chance only where x is replicated and y is discrete. Elsewhere they are copies, which
    # carry weight but no evidence about the noise.
    is_replicated = np.bincount(points[first_rows])[points[first_rows]] > 1
    if counts[is_replicated].sum() > counts.sum() / 2:
        counts = counts / counts.min()
        novelty = float(counts.sum()) / len(y)
    else:
        counts, novelty = np.ones(len(counts)), np.count_nonzero(np.bincount(rows) == 1) / len(y)
    return Sample(columns[:, first_rows], y[first_rows], weights / weights.max(), counts, novelty)


def find_distinct_rows(columns: FloatArray) -> tuple[IntArray, IntArray]:
    """The first index of each distinct row, and for each row the number of its distinct row."""
    rows = np.ascontiguousarray(columns.T + 0.0)  # adding 0 turns -0.0 into 0.0
    keys = rows.view(np.dtype((np.void, rows.itemsize * rows.shape[1]))).ravel()
    return np.unique(keys, return_index=True, return_inverse=True)[1:]
