"""The interface between a backend (frame, file, stream or cluster) and the column readers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from polywise.data.columns import ColumnRequest

Frame: TypeAlias = Mapping[str, Any]  # a batch of rows: each column in any form that `ColumnReader` accepts


class DataSource(Protocol):
    """A table with named columns. A backend subclasses this to inherit the defaults."""

    names: list[str]
    backend: Any = None  # the user's table if it is in memory, or the `FileTable`
    is_repeatable: bool = True  # whether `iter_frames` may be called again
    is_in_memory: bool = False  # whether `iter_frames` yields exactly one frame
    is_file: bool = False
    is_distributed: bool = False  # whether workers on a cluster read the partitions

    def sample_column(self, name: str) -> Any:
        """Return a whole column if it is in memory, and otherwise a sample of it."""

    def iter_frames(self, requests: Sequence[ColumnRequest]) -> Iterable[Frame]:
        """Yield the requested columns in batches of rows."""

    def mask_summary_rows(self) -> None:
        """Make totals and means missing, in a table in memory that is to be fitted. A file's reader drops them."""
        return

    def list_partitions(self, names: list[str]) -> list[Any]:
        """Return the tables, or Dask's delayed tables, that hold the columns `names`, in row order."""
        return [self]
