"""From the arguments x, y, data and weights to a `BatchSource` with the columns of a fitted model."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from polywise.data.adapters import is_list_of, is_series, is_table, open_data, to_array
from polywise.data.data_source import DataSource
from polywise.data.fields import (
    check_indexes,
    list_default_names,
    resolve_field,
    resolve_keys,
    resolve_predictors,
    resolve_weights,
)
from polywise.data.native_columns import is_library_instance
from polywise.data.schema import Column, Schema
from polywise.data.source import BatchSource, Field
from polywise.data.weights import NO_WEIGHTS, Weights
from polywise.errors import InputError
from polywise.formatting import format_names


def create_model_source(
    schema: Schema,
    x: Any,
    y: Any = None,
    data: Any = None,
    weights: Weights = NO_WEIGHTS,
    with_y: bool = False,
    keys: Any = None,
    unused_columns: Collection[str] = (),
) -> BatchSource:
    """Rows for a fitted model. Whatever has column names is matched to the model's by name.

    `unused_columns` are not read, and hold 0 in the batches. Only rows that are matched by position must have them.
    """
    columns, count, is_one_row = schema.columns, len(schema.columns), False
    if unused_columns:
        columns = tuple(column for column in columns if column.name not in unused_columns)
    if type(x) is not np.ndarray:
        x, data, is_one_row = separate_table(schema, x, data, unused_columns)
    table = None if data is None else open_data(data)
    key_fields = () if keys is None else resolve_keys(keys, table)
    if x is None:
        if table is None:
            raise InputError("There are no rows. Pass x, or a table as data.")
        reserved = [field.name for field in key_fields] + [y] * isinstance(y, str)
        x = _list_table_columns(schema, [column.name for column in columns], table, reserved)
    elif table is None and not is_series(x):
        x = to_array(x, "x")
        is_one_row = x.ndim == 0 or (x.ndim == 1 and count > 1)
        x = x.reshape(1, -1) if is_one_row else x
    given, has_names = resolve_predictors(x, table)
    by_name = {field.name: field for field in given} if has_names else None
    if by_name is not None and {column.name for column in columns} <= by_name.keys() <= {*schema.names}:
        fields = [by_name[column.name] for column in columns]
    elif len(given) == count:
        fields = [
            field if field.values is None else Field(column.name, field.values)
            for field, column in zip(given, schema.columns, strict=True)
            if column.name not in unused_columns
        ]
    elif table is not None and _are_other_names(given, columns, schema):
        fields = given
    else:
        raise InputError(
            f"The model has {count} column{'s' * (count > 1)} ({format_names(schema.names)}), but x has {len(given)}. "
            "Give one value for each."
        )
    if with_y and y is None and table is None:
        raise InputError("There is no y. Pass y beside x, or a table as data.")
    y_field = resolve_field(schema.response.name if y is None else y, "y", table) if with_y else None
    weight = resolve_weights(weights, table)
    if y_field or weight or table:
        check_indexes(x, y, weights.values, table and table.backend)
    if not fields and not key_fields:  # a constant model needs only the row count, and a key is not parsed
        key_fields = (Field(table.names[0]) if table and not given else given[0],)
    return BatchSource(
        table,
        fields,
        y_field,
        weight,
        weights.kind,
        [field.name for field, column in zip(fields, columns, strict=True) if column.kind == "text"],
        True,
        keys=key_fields,
        is_one_row=is_one_row,
        model_columns=columns,
        model_response=schema.response if with_y else None,
        padded_columns=schema.columns if unused_columns else None,
    )


def separate_table(schema: Schema, x: Any, data: Any, unused_columns: Collection[str]) -> tuple[Any, Any, bool]:
    """x and data, with a table that was given as x moved to data; and whether x is one row of named scalars."""
    x = _to_named_row(schema, x, {*schema.names}.difference(unused_columns) or {*schema.names})
    is_one_row = isinstance(x, Mapping) and not any(
        hasattr(value, "__len__") and not isinstance(value, str) for value in x.values()
    )
    if data is None and (is_table(x) or is_list_of(x, is_table) or _is_path(schema, x)):
        return None, x, is_one_row
    return x, data, is_one_row


def _list_table_columns(schema: Schema, required: list[str], table: DataSource, reserved: list[str]) -> list[str]:
    """The default x: the `required` names or, for a model fitted without names, the columns that are not `reserved`."""
    if not table.names:
        raise InputError(f"The table has no columns. The model's are {format_names(schema.names)}.")
    if schema.has_names or {*required} <= {*table.names}:
        return required
    names, positions = [name for name in table.names if name not in reserved], list_default_names(len(schema.names), "")
    return positions if {*names} == {*positions} else names  # a frame's default labels are positions


def _are_other_names(fields: list[Field], columns: tuple[Column, ...], schema: Schema) -> bool:
    """Whether `fields` name one column of a table for each of `columns`, and none is another column of the model."""
    return (schema.has_names and len(fields) == len(columns)) and all(
        field.values is None and (field.name == column.name or field.name not in schema.names)
        for field, column in zip(fields, columns, strict=True)
    )


def _to_named_row(schema: Schema, x: Any, required: set[str]) -> Any:
    """A row of a pandas frame, or a named tuple, as a dict if it has the `required` columns."""
    if isinstance(x, tuple) and required <= {*getattr(x, "_fields", ())}:
        return x._asdict()  # type: ignore[attr-defined]
    if is_library_instance(x, "pandas", "Series"):
        if len(schema.columns) == 1:
            return x.to_dict() if schema.has_names and schema.names[0] in x.index else x
        labels = {*map(str, x.index)}
        if labels >= required or labels == {*list_default_names(len(schema.names), "")}:
            return x.to_dict()
    return x


def _is_path(schema: Schema, x: Any) -> bool:
    """A single string is a value only for a model of one text or date column."""
    if not isinstance(x, str):
        return False
    only_column = schema.columns[0] if len(schema.columns) == 1 else None
    return only_column is None or (x not in only_column.levels and re.search(r"\.[A-Za-z]\w*$|^-$|\*", x) is not None)
