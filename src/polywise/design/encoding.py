"""From the user's columns to the variables that the kernels read.

Variable i is column i. The values of expressions such as log(x) follow as derived variables. A column that
occurs only inside expressions is thus a variable without terms, and the kernels still record its range.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polywise.array_types import Array, FloatArray, WeightKind
from polywise.data.batch import Batch
from polywise.data.schema import MICROSECONDS_PER_DAY, Column
from polywise.design.evaluation import evaluate_expression
from polywise.design.expression import Expression, format_expression, list_columns
from polywise.design.response import ResponseTransform
from polywise.errors import InputError
from polywise.numerics.kernels.row_blocks import RowView


@dataclass(frozen=True)
class Encoding:
    derived: tuple[Expression, ...] = ()
    response: ResponseTransform | None = None
    weights: Expression | None = None
    weight_kind: WeightKind = WeightKind.NONE  # of `weights`
    auxiliary: tuple[str, ...] = ()  # columns that only `response` or `weights` reads; in a batch they follow x
    date_origins: tuple[tuple[str, float], ...] = ()  # for each date column in an expression, in microseconds
    dropped_rows: tuple[int, ...] = ()  # numbered from 1

    @cached_property
    def derived_columns(self) -> tuple[Column, ...]:
        return tuple(Column(format_expression(expression)) for expression in self.derived)

    @property
    def has_transforms(self) -> bool:
        """Whether a variable or the response is an expression."""
        return bool(self.derived or self.response)

    @cached_property
    def input_names(self) -> frozenset[str]:
        """The columns that some expression reads."""
        expressions = [*self.derived, self.weights, self.response and self.response.forward]
        return frozenset(name for expression in expressions if expression for name in list_columns(expression))

    def encode_batch(self, batch: Batch) -> Batch:
        """A value outside the domain of an expression is an error that names its row."""
        if self.dropped_rows:
            batch = _mask_rows(batch, self.dropped_rows)
        if not self.input_names:
            return batch
        schema, first_row, y = batch.schema, batch.first_row, batch.y
        inputs = self.read_inputs(schema.columns, batch.x)
        column_count = len(schema.columns) - len(self.auxiliary)
        schema = schema._replace(columns=schema.columns[:column_count] + self.derived_columns)
        if y is not None:
            inputs = self.read_inputs([schema.response], [y]) | inputs
            if self.response:
                y = self.response.apply_forward(inputs, first_row)
                schema = schema._replace(response=schema.response._replace(offset=0))
        weight = batch.weight
        if self.weights:
            weight = np.broadcast_to(evaluate_expression(self.weights, inputs, first_row), batch.size)
            schema = schema._replace(weight_kind=self.weight_kind)
        derived = [evaluate_expression(expression, inputs, first_row) for expression in self.derived]
        return batch._replace(schema=schema, x=[*batch.x[:column_count], *derived], y=y, weight=weight)

    def read_inputs(self, columns: Sequence[Column], stored: Sequence[Array]) -> dict[str, Array]:
        """The columns that expressions read, by name and in the user's units."""
        origins = dict(self.date_origins)
        return {
            column.name: _to_user_units(column, values, origins)
            for column, values in zip(columns, stored, strict=True)
            if column.name in self.input_names
        }


IDENTITY_ENCODING = Encoding()


def create_row_view(batch: Batch) -> RowView:
    """The variables, the response and the weights of an encoded batch, as the kernels read them."""
    assert batch.y is not None
    if batch.weight is None:
        return RowView([*batch.x, batch.y])
    return RowView([*batch.x, batch.y, batch.weight], batch.schema.weight_kind)


def _to_user_units(column: Column, stored: Array, date_origins: Mapping[str, float]) -> FloatArray:
    if column.is_categorical:
        raise InputError(
            f"Column {column.name!r} is categorical, so an expression cannot compute with it. "
            "Use it as a term of its own, or as a factor of one."
        )
    if column.kind != "date":
        return stored + float(column.offset) if column.offset else stored
    if column.name not in date_origins:
        raise InputError(
            f"In an expression, the date column {column.name!r} counts days from its earliest value, which is "
            "unknown for rows that are read only once. Pass a table or a file, or convert the dates to numbers."
        )
    return (stored - (date_origins[column.name] - column.offset)) / MICROSECONDS_PER_DAY


def _mask_rows(batch: Batch, row_numbers: Sequence[int]) -> Batch:
    """Make these rows missing in every column, so that the other rows keep their numbers."""
    is_dropped = np.isin(np.arange(batch.size) + batch.first_row + 1, row_numbers)
    if not is_dropped.any():
        return batch
    x = [np.where(is_dropped, np.nan, values) for values in batch.x]
    y, weight = (None if values is None else np.where(is_dropped, np.nan, values) for values in (batch.y, batch.weight))
    return batch._replace(x=x, y=y, weight=weight)
