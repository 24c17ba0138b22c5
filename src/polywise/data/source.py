"""The rows of a call, from a table or from separate arrays, as batches of numbers."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from polywise.array_types import WeightKind
from polywise.data.batch import Batch, UnseenPolicy
from polywise.data.column_format import ColumnFormat
from polywise.data.columns import ColumnReader, ColumnRequest
from polywise.data.data_source import DataSource
from polywise.data.format_inference import infer_formats, is_format_error
from polywise.data.offsets import has_large_values
from polywise.data.schema import Column, Schema
from polywise.errors import InputError

SLICE_ROW_COUNT = 1 << 16


class Field(NamedTuple):
    """A column of the table if `values` is None, and otherwise those values."""

    name: str
    values: Any = None


@dataclass(slots=True)
class BatchSource:
    table: DataSource | None
    x: list[Field]
    y: Field | None
    weight: Field | None
    weight_kind: WeightKind
    categorical_names: Collection[str]  # columns that are categorical whatever they hold
    has_names: bool
    y_is_column: bool = False
    skipped: tuple[tuple[str, str], ...] = ()
    keys: tuple[Field, ...] = ()
    is_one_row: bool = False  # whether x was a scalar, or one value for each column
    model_columns: tuple[Column, ...] | None = None  # if set, batches come aligned to them
    model_response: Column | None = None  # likewise
    unseen: UnseenPolicy = "error"
    padded_columns: tuple[Column, ...] | None = None  # if set, batches have these: 0 in those not in `model_columns`
    response_count: int = 0  # the last fields of `x` that are read as responses, in a pass that serves several
    # By column name: the formats of other partitions, which decide the cells that have two readings.
    format_hints: dict[str, ColumnFormat] = dataclasses.field(default_factory=dict)
    _converted: list[Batch] | None = dataclasses.field(default=None, init=False)  # rows in memory, for later passes

    @property
    def is_repeatable(self) -> bool:
        return self.table is None or self.table.is_repeatable

    @property
    def is_in_memory(self) -> bool:
        """Whether the rows come as one batch."""
        return self.table is None or self.table.is_in_memory

    @property
    def is_distributed(self) -> bool:
        """Whether every column lies in partitions on a cluster."""
        return bool(self.table and self.table.is_distributed) and all(field.values is None for field in self._fields)

    @property
    def reads_files(self) -> bool:
        return self.table is not None and self.table.is_file

    @property
    def used_names(self) -> list[str]:
        """The columns of the table that are used."""
        return list(dict.fromkeys([field.name for field in self._fields if field.values is None]))

    @property
    def _fields(self) -> list[Field]:
        return [field for field in (*self.x, self.y, self.weight, *self.keys) if field is not None]

    def iter_batches(self) -> Iterator[Batch]:
        if not self.is_in_memory:
            return self._read_batches()
        if self._converted is None:
            self._converted = list(self._read_batches())
        return iter(self._converted)

    def _read_batches(self) -> Iterator[Batch]:
        fields = self._fields
        readers: dict[int, ColumnReader] = {}
        if self.table is None or not (requests := self._list_requests()):
            yield self._read_batch([values for _, values in fields], readers, 0)
            return
        is_array = [hasattr(field.values, "__len__") for field in fields]  # given beside the table
        can_look_ahead = (
            self.is_repeatable and not (self.is_in_memory or self.reads_files) and self.model_columns is None
        )
        start = 0
        for frame in self.table.iter_frames(requests):
            stop = start + len(frame[requests[0].name])
            cells = [frame[name] if values is None else values for name, values in fields]
            if not self.is_in_memory:
                cells = [item[start:stop] if is_array[index] else item for index, item in enumerate(cells)]
            batch = self._read_proven_batch(cells, readers, start) if can_look_ahead else None
            if can_look_ahead and batch is None:
                can_look_ahead = False
                self.infer_formats()
                readers.clear()
            yield batch or self._read_batch(cells, readers, start)
            start = stop
        for name, values in compress(fields, is_array):
            if len(values) != start:
                raise _create_length_error(requests[0].name, start, name, len(values))

    def infer_formats(self) -> bool:
        """Add to `format_hints` the decimal marks and date orders that the table proves. Return whether any is new."""
        assert self.table
        requests = [item for item in self._list_requests() if not (item.is_categorical or item.expected_format)]
        formats = infer_formats(self.table, requests)
        self.format_hints |= formats
        return bool(formats)

    def _list_requests(self) -> list[ColumnRequest]:
        """Return one request for each column of the table that is used: that of its first field."""
        requests: dict[str, ColumnRequest] = {}
        for index, field in enumerate(self._fields):
            if field.values is None and field.name not in requests:
                requests[field.name] = self._create_request(index)
        return list(requests.values())

    def _create_request(self, index: int) -> ColumnRequest:
        fields, width = self._fields, len(self.x)
        name, model_column = fields[index].name, None
        if index >= len(fields) - len(self.keys):
            return ColumnRequest(name, is_categorical=True)
        if index < width:
            model_column = self.model_columns[index] if self.model_columns else None
        elif index == width and self.y:
            model_column = self.model_response
        expected_format = model_column.format if model_column else self.format_hints.get(name)
        is_predictor = index < width - self.response_count
        return ColumnRequest(name, is_predictor and name in self.categorical_names, not is_predictor, expected_format)

    def _read_proven_batch(self, cells: list[Any], readers: dict[int, ColumnReader], first_row: int) -> Batch | None:
        """Return the batch, or None if later rows may change how its cells are read."""
        try:
            batch = self._read_batch(cells, readers, first_row)
        except InputError as error:
            if is_format_error(error):
                return None
            raise
        return None if any(reader.format.decimal_evidence == "assumed" for reader in readers.values()) else batch

    def _read_batch(self, cells: list[Any], readers: dict[int, ColumnReader], first_row: int) -> Batch:
        """Read the `cells` of each field. `readers` keeps the state of each field between batches."""
        fields, width, size = self._fields, len(self.x), len(cells[0])
        key_start = len(cells) - len(self.keys)
        if self.weight and isinstance(self.weight.values, float):  # one value for all rows
            cells[key_start - 1] = np.broadcast_to(self.weight.values, size)
        has_formats = bool(self.format_hints) or _has_formats(self.model_columns, self.model_response)
        columns, arrays = [], []
        for index, values in enumerate(cells):
            name = fields[index].name
            if len(values) != size:
                raise _create_length_error(fields[0].name, first_row + size, name, first_row + len(values))
            if index >= key_start:
                continue
            if _is_plain_array(values) and not (has_formats or name in self.categorical_names):
                column = _create_numeric_column(name)
            else:
                reader = readers.get(index) or readers.setdefault(index, ColumnReader(*self._create_request(index)))
                read = reader.read if index < width - self.response_count else reader.read_numbers
                column, values = read(values, first_row)
            columns.append(column)
            arrays.append(values)
        y, response = (arrays[width], columns[width]) if self.y else (None, _create_numeric_column("y"))
        weight = arrays[-1] if self.weight else None
        if weight is not None and columns[-1].offset:
            weight = weight + float(columns[-1].offset)
        schema = Schema(
            tuple(columns[:width]), response, self.weight_kind, self.has_names, self.y_is_column, self.skipped
        )
        batch = Batch(schema, arrays[:width], y, weight, tuple(cells[key_start:]), first_row)
        if self.model_columns is not None:
            batch = batch.align_columns(self.model_columns, self.unseen)
        if self.padded_columns is not None:
            batch = batch.pad_columns(self.padded_columns, size)
        return batch if self.model_response is None else batch.align_response(self.model_response)


_create_numeric_column = lru_cache(maxsize=1024)(Column)


def _is_plain_array(values: Any) -> bool:
    """Whether `values` can enter a batch as they are."""
    if type(values) is not np.ndarray:
        return False
    kind = values.dtype.kind
    return kind == "f" or (kind == "i" and (values.dtype.itemsize < 8 or not has_large_values(values)))


def _has_formats(columns: tuple[Column, ...] | None, response: Column | None) -> bool:
    """Whether a model's formats apply to plain numbers too."""
    if columns is None:
        return False
    formats = [column.format for column in (*columns, response) if column]
    return any(item.missing_markers or item.notation for item in formats)


def _create_length_error(first_name: str, first_length: int, second_name: str, second_length: int) -> InputError:
    return InputError(
        f"The lengths differ: {first_name!r} has {first_length:,} rows and {second_name!r} has {second_length:,}. "
        "Give one value for each row."
    )
