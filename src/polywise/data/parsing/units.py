"""Comparison of the unit of new rows with the unit of a fit."""

from polywise.data.column_format import ColumnFormat, normalize_unit
from polywise.data.parsing.notes import ColumnNotes
from polywise.errors import InputError


def check_unit(notes: ColumnNotes, actual: ColumnFormat, expected: ColumnFormat) -> None:
    """Raise if `actual` has another unit or currency than `expected`. Numbers without a unit are accepted."""
    if expected.unit is None:
        return
    actual_unit, expected_unit = actual.unit or actual.currency, expected.unit or expected.currency
    if actual_unit and normalize_unit(actual_unit) != normalize_unit(expected_unit or actual.currency or ""):
        fitted = f"in {expected_unit!r}" if expected_unit else "without a unit"
        raise InputError(
            f"Column {notes.name!r} is in {actual_unit!r}, but the model was fitted on values {fitted}. "
            "Convert the column."
        )
    if expected.unit == "%" and actual.unit == "":
        notes.emit_once("percent", "the model was fitted in %, so a value without a unit is read as %: 5% is 5.")
