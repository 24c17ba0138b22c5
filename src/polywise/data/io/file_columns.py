"""The column names of a file, with the information that resolves `c3` and explains a failed lookup."""

import polars as pl

from polywise.data.column_names import PositionedNames
from polywise.data.io.decoding import ENCODING_SETTING


class FileColumnNames(PositionedNames):
    def __init__(self, head: pl.DataFrame, positions: list[int]) -> None:
        super().__init__(head.columns, positions)
        first_column = head.to_series().to_list() if head.width else []
        self._row_labels = {cell.strip().casefold() for cell in first_column if isinstance(cell, str)}

    def explain_missing_name(self, name: str) -> str:
        if name.strip().casefold() in self._row_labels:
            return f" {name!r} labels a row, so the variables are in rows. Transpose the table."
        if not name.isascii() and not "".join(self).isascii():
            return f" If the names are decoded incorrectly, specify the encoding with {ENCODING_SETTING}."
        return ""
