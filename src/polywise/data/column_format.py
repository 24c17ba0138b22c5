"""How the cells of a column were read, so that other partitions and new rows are read the same way."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Literal, NamedTuple, TypeAlias

from polywise.errors import InputError

# "assumed": every cell, such as 1.250, is valid with either mark. "cells": some cell is valid with only one.
# "file": the mark belongs to one file, so another file may use the other mark.
DecimalEvidence: TypeAlias = Literal["assumed", "cells", "file"]

# Notations that a single cell cannot reveal: 20240131 and Jan-24 as dates, 12:30:00 as a duration or a time of day.
Notation: TypeAlias = Literal["yyyymmdd", "month_year", "minutes_seconds", "duration", "time_of_day"]


class ColumnFormat(NamedTuple):
    """The conventions of a column's cells. None means that no cell has determined the field.

    `_asdict()` is valid JSON. To restore it, convert `missing_markers` back to a tuple.
    """

    unit: str | None = None  # "" for numbers without a unit
    currency: str | None = None  # unlike a unit, it may be written on some rows only
    decimal: str | None = None
    decimal_evidence: DecimalEvidence | None = None
    dayfirst: bool | None = None
    notation: Notation | None = None
    missing_markers: tuple[str, ...] = ()  # the user's own: lowercase and sorted

    @property
    def missing_numbers(self) -> list[float]:
        """The values of the markers that are numbers."""
        numbers = []
        for marker in self.missing_markers:
            with suppress(ValueError):
                numbers.append(float(marker.replace(",", ".")))
        return numbers


class AssumedFormatError(InputError):
    """One partition disproves the decimal mark that another assumed.

    A repeatable source recovers by parsing every partition again with `proven_format` as `expected_format`.
    """

    def __init__(self, message: str, proven_format: ColumnFormat | None = None) -> None:
        super().__init__(message)
        self.proven_format = proven_format


def normalize_unit(unit: str) -> str:
    """Return a key that is equal for the singular and the plural of a unit: inch and inches."""
    return re.sub(r"(?<=[a-z]{2})(es|s|e)$", "", unit)


def merge_formats(name: str, first: ColumnFormat, second: ColumnFormat) -> ColumnFormat:
    """Return the format of column `name` over the rows of two partitions, or raise if they conflict."""
    if first == second:
        return first
    for field in ("unit", "currency", "dayfirst", "notation"):
        values = getattr(first, field), getattr(second, field)
        if None not in values and normalize_unit(str(values[0])) != normalize_unit(str(values[1])):
            raise InputError(_format_conflict(name, field, *values))
    strongest = max(first, second, key=lambda candidate: _EVIDENCE_RANK[candidate.decimal_evidence])
    merged = ColumnFormat(
        unit=second.unit if first.unit is None else first.unit,
        currency=first.currency or second.currency,
        decimal=strongest.decimal,
        decimal_evidence=strongest.decimal_evidence,
        dayfirst=second.dayfirst if first.dayfirst is None else first.dayfirst,
        notation=first.notation or second.notation,
        missing_markers=tuple(sorted({*first.missing_markers, *second.missing_markers})),
    )
    if first.decimal and second.decimal and first.decimal != second.decimal:
        message = _format_conflict(name, "decimal", first.decimal, second.decimal)
        evidence = {first.decimal_evidence, second.decimal_evidence}
        if "assumed" in evidence:
            raise AssumedFormatError(message, merged)
        if "file" not in evidence:
            raise InputError(message)
    return merged


_EVIDENCE_RANK = {None: 0, "assumed": 1, "file": 2, "cells": 3}


def _format_conflict(name: str, field: str, first: str | bool, second: str | bool) -> str:
    def describe_value(value: str | bool) -> str:
        if field == "dayfirst":
            return f"dates with the {'day' if value else 'month'} first"
        label = "decimal mark" if field == "decimal" else field
        return f"the {label} {value!r}" if value else f"no {label}"

    return (
        f"Column {name!r} has {describe_value(first)} in some rows and {describe_value(second)} in others. "
        "Convert the column to one format."
    )
