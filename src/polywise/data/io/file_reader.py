"""The interface that the reader of each file format implements."""

from collections.abc import Collection, Iterator
from typing import Protocol

import polars as pl


class FileReader(Protocol):
    """One open file."""

    head: pl.DataFrame
    positions: list[int]  # of the columns of `head` in the file, counted from 1 and including empty columns
    separator: str
    parse_warnings: list[str]  # complete once the batches are read

    @property
    def progress(self) -> float | None: ...

    def iter_batches(
        self, columns: Collection[str], float_columns: Collection[str], keep_blank_rows: bool = False
    ) -> Iterator[pl.DataFrame]:
        """Yield rows with at least `columns`.

        Columns in `float_columns`, which the caller may shrink between batches, can arrive already parsed.
        `keep_blank_rows` keeps the blank rows inside the table, so that the result is aligned with the file.
        """
