"""A scan of a partitioned table for the decimal mark or date order that one partition alone leaves open."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from polywise.data.column_format import AssumedFormatError, ColumnFormat
from polywise.data.columns import ColumnReader, ColumnRequest
from polywise.data.data_source import DataSource
from polywise.data.parsing.notes import suppress_notes
from polywise.data.schema import NO_FORMAT, Column
from polywise.errors import InputError


def is_format_error(error: InputError) -> bool:
    """Whether `infer_formats` may resolve `error`."""
    from polywise.data.parsing.column_parser import AmbiguousFormatError

    return isinstance(error, AmbiguousFormatError | AssumedFormatError)


def infer_formats(table: DataSource, requests: Sequence[ColumnRequest]) -> dict[str, ColumnFormat]:
    """Return, by column name, the first decimal mark or date order that a frame of text cells proves."""
    formats, pending = {}, {request.name: request for request in requests}
    for frame in table.iter_frames(requests) if requests else ():
        for name, request in list(pending.items()):
            reader = ColumnReader(*request)
            with suppress(InputError), suppress_notes():  # the pass itself reports it, with the row number
                reader.parse_cells(frame[name])
            if reader.format.decimal_evidence == "cells" or reader.format.dayfirst is not None:
                formats[name] = _to_hint(reader.format)
                del pending[name]
        if not pending:
            break
    return formats


def create_format_hints(columns: Iterable[Column]) -> dict[str, ColumnFormat]:
    """Return, by column name, what the formats of earlier rows imply for the parsing of later rows."""
    hints = {column.name: _to_hint(column.format) for column in columns}
    return {name: hint for name, hint in hints.items() if hint != NO_FORMAT}


def _to_hint(column_format: ColumnFormat) -> ColumnFormat:
    """Omit the unit, which is compared when the partitions merge."""
    return column_format._replace(unit=None, currency=None)
