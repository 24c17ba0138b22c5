"""A batch of rows as numeric arrays, with the schema that names its columns in error messages."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import reduce
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from polywise.array_types import Array, FloatArray, WeightKind
from polywise.data.categorical import remap_codes
from polywise.data.columns import convert_booleans
from polywise.data.schema import Column, Schema, match_levels, merge_columns
from polywise.errors import InputError
from polywise.formatting import format_names

UnseenPolicy: TypeAlias = Literal["error", "nan", "mean"]

MEAN_LEVEL_CODE = -1.0  # stands for the levels of a column averaged by frequency


class Batch(NamedTuple):
    """NaN marks a missing value. Level codes and offsets are the batch's own until it is aligned."""

    schema: Schema
    x: list[Array]
    y: Array | None
    weight: Array | None  # as given: weights, sigma or counts
    keys: tuple[Any, ...]  # raw columns of group or fold labels
    first_row: int  # the number of earlier rows

    @property
    def size(self) -> int:
        return len(self.x[0])

    def compute_weights(self) -> FloatArray:
        """Return each row's weight in a sum of squares: 0 if the row is dropped."""
        with np.errstate(divide="ignore"):
            weights = np.ones(self.size) if self.weight is None else self.weight.astype(np.float64)
            weights = weights**-2.0 if self.schema.weight_kind == WeightKind.SIGMA else weights
        return np.where(self.find_complete_rows(), weights, 0.0)

    def find_complete_rows(self) -> Array:
        """Return the mask of rows without a missing value."""
        complete = np.ones(self.size, bool)
        for _, values in self._list_named_arrays():
            if values.dtype.kind == "f":
                complete &= values == values
        return complete

    def take_rows(self, rows: slice | Array) -> Batch:
        y, weight = (None if values is None else values[rows] for values in (self.y, self.weight))
        return Batch(self.schema, [values[rows] for values in self.x], y, weight, (), self.first_row)

    def align_columns(
        self, columns: tuple[Column, ...], unseen: UnseenPolicy = "error", unused_columns: Collection[str] = ()
    ) -> Batch:
        """Convert x to the level codes and offsets of `columns`.

        `unseen` decides on a level that `columns` lack. The values of `unused_columns` become 0.
        """
        if self.schema.columns == columns and not unused_columns:
            return self
        unseen_code = {"error": None, "nan": np.nan, "mean": MEAN_LEVEL_CODE}[unseen]
        x = [
            np.zeros(self.size)
            if expected.name in unused_columns
            else self._align_values(values, actual, expected, unseen_code)
            for values, actual, expected in zip(self.x, self.schema.columns, columns, strict=True)
        ]
        return self._replace(schema=self.schema._replace(columns=columns), x=x)

    def pad_columns(self, columns: tuple[Column, ...], row_count: int) -> Batch:
        """Extend x to `columns`, with 0 in each one that it lacks."""
        by_name, zeros = dict(zip(self.schema.names, self.x, strict=True)), np.zeros(row_count)
        x = [by_name.get(column.name, zeros) for column in columns]
        return self._replace(schema=self.schema._replace(columns=columns), x=x)

    def align_response(self, response: Column) -> Batch:
        """Convert y to the offset of `response`."""
        if self.y is None or self.schema.response == response:
            return self
        y = self._align_values(self.y, self.schema.response, response)
        return self._replace(
            schema=self.schema._replace(response=response._replace(name=self.schema.response.name)), y=y
        )

    def align_schema(self, schema: Schema) -> Batch:
        """Convert x and y to the level codes and offsets of `schema`."""
        return self.align_columns(schema.columns).align_response(schema.response)

    def check_values(self) -> None:
        """Raise for the first infinity or impossible weight."""
        for name, values in self._list_named_arrays():
            self._reject_rows(np.isinf(values), name, values, "Correct it, or make it NaN to drop the row.")
        if self.weight is not None:
            argument = self.schema.weight_kind.argument
            if self.schema.weight_kind == WeightKind.SIGMA:
                self._reject_rows(self.weight <= 0, argument, self.weight, "A standard deviation must be above 0.")
            self._reject_rows(self.weight < 0, argument, self.weight, "It must not be negative.")

    def _reject_rows(self, is_invalid: Array, name: str, values: Array, fix: str) -> None:
        if is_invalid.any():
            row = int(is_invalid.argmax())
            raise InputError(f"Column {name!r}, row {self.first_row + row + 1:,}, holds {values[row]}. {fix}") from None

    def _list_named_arrays(self) -> list[tuple[str, Array]]:
        others = [
            (self.schema.response.name, self.y),
            (self.schema.weight_kind.argument, self.weight),
        ]
        return [*zip(self.schema.names, self.x, strict=True), *((n, v) for n, v in others if v is not None)]

    def _align_values(self, values: Array, actual: Column, expected: Column, unseen_code: float | None = None) -> Array:
        if actual.is_boolean and expected.kind == "number":
            values = convert_booleans(actual, values)
        elif actual.kind != expected.kind and (actual.kind, expected.kind) != ("number", "duration"):
            if not np.isnan(values).all():
                raise InputError(
                    f"Column {actual.name!r} holds {actual.kind} values, but the model was fitted on {expected.kind} "
                    f"values. Give {expected.name!r} as it was in the fit."
                )
        elif actual.levels != expected.levels:
            return self._align_levels(values, actual, expected, unseen_code)
        if actual.offset == expected.offset:
            return values
        return values.astype(np.float64, copy=False) + float(actual.offset - expected.offset)

    def _align_levels(self, values: Array, actual: Column, expected: Column, unseen_code: float | None) -> Array:
        indices = match_levels(actual.levels, expected.levels)
        default_code = np.nan if unseen_code is None else unseen_code
        aligned = remap_codes(values, [default_code if index is None else index for index in indices])
        if unseen_code is None and None in indices:
            is_unseen = np.isnan(aligned) & (self.compute_weights() > 0)
            if is_unseen.any():
                row = int(is_unseen.argmax())
                raise InputError(
                    f"Column {actual.name!r}, row {self.first_row + row + 1:,}: unseen level "
                    f"{actual.levels[int(values[row])]!r}. The model's levels are {format_names(expected.levels)}. "
                    'Correct the value, or call predict with unseen="nan" or "mean" (--unseen).'
                )
        return aligned


def concatenate_batches(batches: Sequence[Batch]) -> Batch:
    """Return all the rows in one batch, without their keys."""
    if len(batches) == 1:
        return batches[0]
    # A column of only missing values has no kind, so a batch without complete rows does not count.
    schemas = [batch.schema for batch in batches if batch.find_complete_rows().any()] or [batches[0].schema]
    columns = tuple(reduce(merge_columns, column) for column in zip(*(item.columns for item in schemas), strict=True))
    response = reduce(merge_columns, [schema.response for schema in schemas])
    batches = [batch.align_columns(columns).align_response(response) for batch in batches]
    first = batches[0]
    return Batch(
        first.schema,
        [np.concatenate(parts) for parts in zip(*(batch.x for batch in batches), strict=True)],
        None if first.y is None else np.concatenate([b.y for b in batches if b.y is not None]),
        None if first.weight is None else np.concatenate([b.weight for b in batches if b.weight is not None]),
        (),
        first.first_row,
    )
