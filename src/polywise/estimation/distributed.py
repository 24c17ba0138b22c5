"""A pass over the rows on Dask: each worker reduces its partitions, and only the results travel."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any, TypeVar

from polywise.data.adapters import open_data
from polywise.data.batch import Batch
from polywise.data.format_inference import is_format_error
from polywise.data.pipeline import BatchPipeline
from polywise.errors import InputError

Result = TypeVar("Result")


def map_reduce_partitions(
    rows: BatchPipeline, compute: Callable[[BatchPipeline], Result | None], merge: Callable[[Result, Result], Result]
) -> Result | None:
    """Apply `compute` to each partition where it lies, and `merge` the results in a tree. None stands for no rows."""
    from dask import delayed  # type: ignore[attr-defined]

    source, steps = rows.source, rows.steps
    assert not isinstance(source, Batch)
    assert source.table
    partitions, without_rows = source.table.list_partitions(source.used_names), replace(source, table=None)
    first_rows = [0] * len(partitions)
    if rows.needs_row_numbers:
        row_counts = map_reduce_partitions(BatchPipeline(source), _count_rows, operator.add) or []
        first_rows = [0, *accumulate(row_counts[:-1])]

    def compute_partition(partition: Any, number: int, first_row: int) -> Result | None:
        partition_source = replace(without_rows, table=open_data([partition]))
        try:
            return compute(BatchPipeline(partition_source, (partial(_offset_rows, first_row), *steps)))
        except InputError as error:
            error.args = (f"Partition {number}: {error}",)
            raise

    def merge_pair(first: Result | None, second: Result | None = None) -> Result | None:
        return second if first is None else first if second is None else merge(first, second)

    results = [
        delayed(compute_partition)(delayed(partition, traverse=False), number, first_row)
        for number, (partition, first_row) in enumerate(zip(partitions, first_rows, strict=True), 1)
    ]
    while len(results) > 1:
        results = [delayed(merge_pair)(*results[index : index + 2]) for index in range(0, len(results), 2)]
    try:
        return results[0].compute()  # type: ignore[no-any-return]
    except InputError as error:  # one partition's cells may be ambiguous until another proves their format
        if not (is_format_error(error) and source.infer_formats()):
            raise
    return map_reduce_partitions(rows, compute, merge)


def _count_rows(rows: BatchPipeline) -> list[int]:
    return [sum(batch.size for batch in rows.iter_batches())]


def _offset_rows(first_row: int, batch: Batch) -> Batch:
    return batch._replace(first_row=batch.first_row + first_row)
