"""The markers of missing values in one column: the built-in ones and the user's own."""

from collections.abc import Iterable

import polars as pl

from polywise.data.column_format import ColumnFormat
from polywise.data.parsing.patterns import CellKind, classify_cell


class MissingMarkers:
    def __init__(self, markers: Iterable[str | float]) -> None:
        self.texts = tuple(sorted({str(marker).strip().lower() for marker in markers}))
        self._numbers = ColumnFormat(missing_markers=self.texts).missing_numbers

    def classify_cell(self, cell: str) -> CellKind:
        return "empty" if cell.strip().lower() in self.texts else classify_cell(cell)

    def match_cells(self, cells: pl.Series, builtin_markers: Iterable[str]) -> pl.Series:
        """Return a mask of the text cells that are user markers or in `builtin_markers`."""
        cells = cells.str.strip_chars()
        is_marker = cells.str.to_lowercase().is_in([*builtin_markers, *self.texts])
        if self._numbers:
            values = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            is_marker |= values.is_in(self._numbers).fill_null(False)
        return is_marker

    def replace_with_null(self, values: pl.Series) -> pl.Series:
        """Return typed values with null for NaN and for the user's markers."""
        if values.dtype.is_float() and values.is_nan().any():
            values = values.fill_nan(None)
        if self._numbers and values.dtype.is_numeric():
            dtype = values.dtype if values.dtype.is_float() else pl.Float64  # -9.99 differs in float32
            is_marker = values.cast(dtype).is_in(pl.Series(self._numbers).cast(dtype).implode())
        elif self.texts and isinstance(values.dtype, pl.Categorical | pl.Enum):
            is_marker = self.match_cells(values.cast(pl.String), ())
        else:
            return values
        return pl.select(pl.when(~is_marker).then(values)).to_series()
