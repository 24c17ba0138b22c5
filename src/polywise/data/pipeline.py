"""Batches from a source, passed through a sequence of steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from polywise.data.batch import Batch
from polywise.data.source import SLICE_ROW_COUNT, BatchSource
from polywise.errors import InputError


class BatchPipeline(NamedTuple):
    """The steps are applied where the rows are read, which may be on a worker, so they hold no mutable state."""

    source: BatchSource | Batch
    steps: tuple[Callable[[Batch], Batch], ...] = ()
    needs_row_numbers: bool = False  # whether `Batch.first_row` must count the rows of earlier partitions too

    @property
    def is_repeatable(self) -> bool:
        return isinstance(self.source, Batch) or self.source.is_repeatable

    @property
    def is_in_memory(self) -> bool:
        """Whether the rows come as one batch."""
        return isinstance(self.source, Batch) or self.source.is_in_memory

    def add_step(self, step: Callable[[Batch], Batch]) -> BatchPipeline:
        return self._replace(steps=(*self.steps, step))

    def iter_batches(self) -> Iterator[Batch]:
        for batch in (self.source,) if isinstance(self.source, Batch) else self.source.iter_batches():
            for step in self.steps:
                batch = step(batch)
            yield batch

    def iter_slices(self) -> Iterator[Batch]:
        """The rows in batches that stay in cache."""
        for batch in self.iter_batches():
            for start in range(0, batch.size, SLICE_ROW_COUNT):
                yield batch.take_rows(slice(start, start + SLICE_ROW_COUNT))._replace(first_row=batch.first_row + start)


def require_repeatable(rows: BatchPipeline | None, purpose: str) -> BatchPipeline:
    """`rows` is None in an `Accumulator`, which keeps none."""
    if rows is None or not rows.is_repeatable:
        cause = "an Accumulator keeps no rows" if rows is None else "an iterator can be read only once"
        raise InputError(
            f"{purpose} needs a second pass over the rows, and {cause}. "
            "Pass a frame, a lazy frame, a file or a list of tables as data."
        )
    return rows
