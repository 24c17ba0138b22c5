"""Numbers that encode something else: missing values and dates. Numeric frame columns need no Polars for this."""

from polywise.array_types import Array
from polywise.data.column_format import ColumnFormat
from polywise.data.parsing.integer_dates import is_integer_date_column, parse_integer_dates
from polywise.data.parsing.notes import ColumnNotes
from polywise.data.parsing.sentinels import check_sentinels


class NumericDecoder:
    """Checks the numeric batches of one column for undeclared sentinels, and converts integer dates.

    An empty missing marker declares that every number is real. A column that has an `expected_format` holds dates
    only if that format says so.
    """

    def __init__(
        self, name: str, expected_format: ColumnFormat | None, is_response: bool, keeps_sentinels: bool = False
    ) -> None:
        expected = expected_format or ColumnFormat()
        self.has_integer_dates = expected.notation == "yyyymmdd"
        self._notes = ColumnNotes(name)
        self._can_infer_dates = expected_format is None and not is_response
        self._keeps_sentinels = keeps_sentinels or "" in expected.missing_markers

    def decode_values(self, values: Array, first_row: int = 0, stride: int = 1) -> Array:
        """Return `values` itself, or datetime64 values for integer dates. `stride` thins the sentinel check."""
        if not self._keeps_sentinels:
            check_sentinels(self._notes.name, values, first_row, stride)
        if self._can_infer_dates and len(values):
            self._can_infer_dates = False
            self.has_integer_dates = is_integer_date_column(self._notes, values)
        return parse_integer_dates(self._notes.name, values, first_row) if self.has_integer_dates else values
