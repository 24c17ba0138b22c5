"""From one argument, such as x, y or weights, to the fields of a `BatchSource`."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from polywise.data.adapters import is_list_of, is_series, is_table, open_data, to_array, to_column
from polywise.data.column_names import find_column_name
from polywise.data.data_source import DataSource
from polywise.data.native_columns import is_library_instance
from polywise.data.source import Field
from polywise.data.weights import Weights
from polywise.errors import InputError
from polywise.formatting import format_names


def resolve_predictors(x: Any, table: DataSource | None) -> tuple[list[Field], bool]:
    """The columns of x, and whether the user named them."""
    if type(x) is not np.ndarray or x.dtype.kind not in "fi":
        if table is not None and (names := _to_names(x, table)) is not None:
            resolved = [find_column_name(name, table.names) for name in names]
            if repeated := [name for name in resolved if resolved.count(name) > 1]:
                raise InputError(f"x names the column {repeated[0]!r} twice. Name it once.")
            return [Field(name) for name in resolved], True
        if isinstance(x, str):
            raise InputError(f"x is the text {x!r}, but there is no data to find that column in. Pass data=.")
        if is_table(x):
            source = open_data(x)
            if not source.is_in_memory:
                raise InputError("Pass a file, a lazy frame or an iterator as data=, and column names as x and y.")
            if source.names != list_default_names(len(source.names), ""):
                return [Field(name, source.sample_column(name)) for name in source.names], True
            return [
                Field(n, source.sample_column(c))
                for n, c in zip(list_default_names(len(source.names)), source.names, strict=True)
            ], False
        if is_series(x):
            name = getattr(x, "name", None)
            return [Field(name if isinstance(name, str) and name else "x", x)], bool(name)
        x = to_array(x, "x")
    if x.ndim == 1:
        return [Field("x", x)], False
    if x.ndim != 2:
        raise InputError(f"x must be one column or a table of rows by columns, but has the shape {x.shape}.")
    return list(map(Field, list_default_names(x.shape[1]), x.T)), False


@lru_cache(maxsize=64)
def list_default_names(count: int, prefix: str = "x") -> list[str]:
    return [prefix] if count == 1 and prefix else [f"{prefix}{index}" for index in range(count)]


def _to_names(x: Any, table: DataSource) -> list[str] | None:
    if isinstance(x, str | int):
        return [str(x)]
    is_list = isinstance(x, list | tuple) or is_library_instance(x, "pandas", "Index")
    if is_list and all(isinstance(item, str) or (isinstance(item, int) and str(item) in table.names) for item in x):
        return [str(item) for item in x]
    return None


def resolve_field(argument: Any, role: str, table: DataSource | None) -> Field:
    if type(argument) is np.ndarray and argument.ndim == 1 and not argument.dtype.names:
        return Field(role, argument)
    if table is not None and isinstance(argument, list) and len(argument) == 1 and isinstance(argument[0], str):
        argument = argument[0]
    if table is not None and (isinstance(argument, str) or (type(argument) is int and str(argument) in table.names)):
        return Field(find_column_name(str(argument), table.names))
    if isinstance(argument, str):
        raise InputError(f"{role} is the text {argument!r}, but there is no data to find that column in. Pass data=.")
    if is_table(argument):
        source = open_data(argument)
        if len(source.names) != 1 or not source.is_in_memory:
            raise InputError(f"{role} must be one column in memory, but has {format_names(source.names)}. Pick one.")
        return Field(source.names[0], source.sample_column(source.names[0]))
    name = getattr(argument, "name", None)
    return Field(name if isinstance(name, str) and name else role, to_column(argument, role))


def resolve_keys(keys: Any, table: DataSource | None, role: str = "group") -> tuple[Field, ...]:
    """One column of keys, or a few such columns, their names or their fields."""
    if is_list_of(keys, lambda key: isinstance(key, Field)):
        return tuple(keys)
    if is_list_of(keys, is_series):
        return tuple(resolve_field(key, f"{role}{index}", table) for index, key in enumerate(keys))
    is_short = table is not None and isinstance(keys, list | tuple) and 0 < len(keys) <= len(table.names)
    if is_short and all(isinstance(key, str) for key in keys) and len({*keys}) == len(keys):
        return tuple(resolve_field(key, role, table) for key in keys)
    return (resolve_field(keys, role, table),)


def resolve_weights(weights: Weights, table: DataSource | None) -> Field | None:
    kind, values = weights
    if values is None:
        return None
    if isinstance(values, int | float | np.number) or (type(values) is np.ndarray and values.shape == ()):
        return Field(kind.argument, np.float64(values))
    return resolve_field(values, kind.argument, table)


def check_indexes(*argument: Any) -> None:
    values = [part for value in argument for part in (value.values() if isinstance(value, Mapping) else [value])]
    indexes = [value.index for value in values if is_library_instance(value, "pandas", "Series", "DataFrame")]
    if any(len(index) == len(indexes[0]) and not index.equals(indexes[0]) for index in indexes[1:]):
        raise InputError(
            "The pandas indexes of the arguments differ, so their rows may not belong together. "
            "Align them, or pass .to_numpy() to match rows by position."
        )
