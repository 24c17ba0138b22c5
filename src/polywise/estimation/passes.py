"""A pass over all the rows, in this process or on a cluster."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import TypeVar

from polywise.data.batch import Batch
from polywise.data.pipeline import BatchPipeline
from polywise.errors import InputError
from polywise.estimation.distributed import map_reduce_partitions

Result = TypeVar("Result")


def map_reduce_batches(
    rows: BatchPipeline, compute: Callable[[Batch], Result], merge: Callable[[Result, Result], Result]
) -> Result:
    """Apply `compute` to each batch, and `merge` the results in row order."""

    def reduce_locally(local_rows: BatchPipeline) -> Result | None:
        results = map(compute, local_rows.iter_batches())
        first = next(results, None)
        return None if first is None else reduce(merge, results, first)

    is_distributed = not isinstance(rows.source, Batch) and rows.source.is_distributed
    result = map_reduce_partitions(rows, reduce_locally, merge) if is_distributed else reduce_locally(rows)
    if result is None:
        raise create_no_rows_error()
    return result


def create_no_rows_error() -> InputError:
    """For a source that gave no batch."""
    return InputError("There are no rows to fit. Check that the data are not empty.")
