"""The scores of a fit, summed within each cluster. Memory grows with clusters times terms."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from polywise.array_types import FloatArray
from polywise.data.batch import Batch
from polywise.data.categorical import encode_categorical
from polywise.data.columns import ColumnReader
from polywise.data.group_keys import format_key, read_group_keys
from polywise.data.source import BatchSource
from polywise.design.encoding import create_row_view
from polywise.errors import InputError
from polywise.numerics.evaluation.whitening import add_by_code, create_whitening_polynomials, iter_whitened_rows
from polywise.numerics.solvers.solution import Solution


class ClusterSums(NamedTuple):
    labels: list[Any]  # of the clusters with a row that the fit uses
    sums: FloatArray  # [coordinate, cluster]

    def merge(self, other: ClusterSums) -> ClusterSums:
        indices = {label: index for index, label in enumerate(self.labels)}
        targets = [indices.setdefault(label, len(indices)) for label in other.labels]
        sums = np.pad(self.sums, ((0, 0), (0, len(indices) - len(self.labels))))
        np.add.at(sums.T, targets, other.sums.T)
        return ClusterSums(list(indices), sums)


def read_cluster_codes(source: BatchSource, batches: list[Batch]) -> FloatArray:
    """A number for each row's cluster, which any subset of the rows can take as its labels; NaN if it has none."""
    codes = read_group_keys(source.keys[-1:], [batch.keys[-1:] for batch in batches], source.reads_files).codes
    return np.where(codes < 0, np.nan, codes)


def sum_cluster_scores(solution: Solution, will_merge: bool, batch: Batch) -> ClusterSums:
    """The batch's last key has the labels. Batches may type one label differently, so they merge by its text."""
    labels, codes = encode_categorical(
        ColumnReader("cluster", is_categorical=True).parse_cells(batch.keys[-1], batch.first_row)
    )
    sums = np.zeros((len(labels) + 1, len(solution.orthonormal) + 1))  # the last row is for the code -1
    for rows in iter_whitened_rows(
        solution, create_whitening_polynomials(solution), create_row_view(batch), 0, batch.size
    ):
        add_by_code(rows, codes[rows.indices], sums)
    if sums[-1, -1]:
        row = batch.first_row + int(((codes < 0) & (batch.compute_weights() > 0)).argmax()) + 1
        raise InputError(f"cluster has no label for row {row:,}. Give each row one, or omit the row with drop_rows.")
    used = np.flatnonzero(sums[:, -1])
    return ClusterSums([format_key(labels[code]) for code in used] if will_merge else [], sums[used, :-1].T)
