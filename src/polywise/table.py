"""A small table of results that prints well."""

from __future__ import annotations

import html
import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polywise.formatting import format_html_grid, format_number, format_text_grid, split_grid

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

_MAX_DISPLAYED_ROWS = 120


class Table:
    """Columns as NumPy arrays, by name: `table["rmse"]`. `note` is printed below them."""

    def __init__(self, columns: Mapping[str, ArrayLike], note: str = "") -> None:
        self._columns = {name: np.asarray(values) for name, values in columns.items()}
        self.note = note

    @property
    def columns(self) -> list[str]:
        return list(self._columns)

    def keys(self) -> list[str]:
        return self.columns

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def to_pandas(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self._columns)

    def to_polars(self) -> pl.DataFrame:
        import polars as pl

        return pl.DataFrame({name: v.tolist() if v.dtype == object else v for name, v in self._columns.items()})

    def text(self, max_rows: float = math.inf, max_width: float = math.inf, key_count: int = 1) -> str:
        """The table as plain text; if it is longer than `max_rows`, only its ends.

        Columns beyond `max_width` characters continue in further blocks, which repeat the first `key_count` columns.
        """
        cells = self._list_cells(max_rows)
        grids = [cells] if max_width == math.inf else split_grid(cells, max_width, key_count)
        return "\n".join(filter(None, ["\n\n".join(map(format_text_grid, grids)), self.note]))

    def __repr__(self) -> str:
        return self.text(_MAX_DISPLAYED_ROWS)

    def _repr_html_(self) -> str:
        return format_html_grid(self._list_cells(_MAX_DISPLAYED_ROWS)) + (
            f"<p>{html.escape(self.note)}</p>" if self.note else ""
        )

    def _list_cells(self, max_rows: float) -> list[list[str]]:
        indices = range(len(self)) if len(self) <= max_rows else [*range(10), None, *range(-10, 0)]
        rows = [["..." if row is None else format_number(v[row]) for v in self._columns.values()] for row in indices]
        return [self.columns, *rows]
