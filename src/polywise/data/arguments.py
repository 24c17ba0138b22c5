"""From the arguments x, y, data and weights to the `BatchSource` of a new fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from polywise.data.categorical import Categorical
from polywise.data.column_names import resolve_column_name
from polywise.data.columns import ColumnReader
from polywise.data.data_source import DataSource
from polywise.data.fields import (
    check_indexes,
    resolve_field,
    resolve_keys,
    resolve_predictors,
    resolve_weights,
)
from polywise.data.roles import assign_roles, is_label_name
from polywise.data.schema import Schema
from polywise.data.source import BatchSource, Field
from polywise.data.weights import NO_WEIGHTS, Weights
from polywise.errors import InputError
from polywise.formatting import format_names


class ColumnSelection(NamedTuple):
    """The arguments `categorical` and `exclude`: columns by name or position."""

    categorical: tuple[Any, ...] = ()
    exclude: tuple[Any, ...] = ()


_ALL_COLUMNS = ColumnSelection()


def create_fit_source(
    x: Any,
    y: Any,
    table: DataSource | None,
    weights: Weights = NO_WEIGHTS,
    selection: ColumnSelection = _ALL_COLUMNS,
    keys: Any = None,
) -> BatchSource:
    """The rows of a new fit. `keys` label each row's group or fold."""
    weight = resolve_weights(weights, table)
    key_fields = () if keys is None else resolve_keys(keys, table)
    if y is None:
        excluded = _resolve_names(selection.exclude, table.names) if table else []
        y = _find_default_response(x, table, [*excluded, *(field.name for field in (weight, *key_fields) if field)])
    y_field = resolve_field(y, "y", table)
    skipped: tuple[tuple[str, str], ...] = ()
    if x is not None:
        fields, has_names = resolve_predictors(x, table)
        if selection.exclude:
            fields = _exclude_fields(fields, selection.exclude, is_named_in_table=table is not None)
    elif table is not None:
        reserved = [field.name for field in (y_field, weight, *key_fields) if field and field.values is None]
        names, skipped = list_default_predictors(
            table, y_field.name if y_field.values is None else None, reserved, selection
        )
        fields, has_names = [Field(name) for name in names], True
    else:
        raise InputError("There is no x. Pass x and y, or a table as data.")
    if not fields:
        reasons = ", ".join(f"{name!r} ({reason})" for name, reason in skipped[:20])
        raise InputError(f"x has no columns{f' once {reasons} are skipped' if skipped else ''}. Name them in x.")
    if type(x) is not np.ndarray or type(y) is not np.ndarray or weight or key_fields:
        check_indexes(x, y, weights.values, *(field.values for field in key_fields), table and table.backend)
    categorical = (
        _resolve_names(selection.categorical, [field.name for field in fields]) if selection.categorical else ()
    )
    y_is_column = len(np.shape(y[:1]) if isinstance(y, list | tuple) else getattr(y, "shape", ())) == 2
    return BatchSource(
        table, fields, y_field, weight, weights.kind, categorical, has_names, y_is_column, skipped, key_fields
    )


def list_default_predictors(
    table: DataSource, response_name: str | None, reserved: Sequence[str], selection: ColumnSelection
) -> tuple[list[str], tuple[tuple[str, str], ...]]:
    """The default predictors, and each skipped column with the reason. `reserved` columns have other roles."""
    omitted = {*reserved, *_resolve_names(selection.exclude, table.names)}
    candidates = [name for name in table.names if name not in omitted]
    names, reasons = assign_roles(table, candidates, _resolve_names(selection.categorical, table.names), response_name)
    return names, tuple(reasons.items())


def _exclude_fields(fields: list[Field], exclude: Sequence[Any], is_named_in_table: bool) -> list[Field]:
    if is_named_in_table:
        raise InputError("exclude applies when x is omitted, but x names its columns. Omit one of the two.")
    excluded = _resolve_names(exclude, [field.name for field in fields])
    return [field for field in fields if field.name not in excluded]


def append_cluster_key(keys: Any, cluster: Any, table: DataSource | None) -> tuple[Field, ...]:
    """The fields of `keys`, and last that of the cluster labels."""
    fields = resolve_keys(cluster, table, "cluster")
    if len(fields) > 1:
        raise InputError(f"cluster takes one column, got {len(fields)}. Combine them into one column of labels.")
    return (*(() if keys is None else resolve_keys(keys, table)), *fields)


def _find_default_response(x: Any, table: DataSource | None, reserved: Sequence[str]) -> str:
    if table is None:
        raise InputError("There is no y. Pass x and y, or a table as data.")
    names = [name for name in table.names if not is_label_name(name) and name not in reserved]
    others = [name for name in names if x is None or name not in [f.name for f in resolve_predictors(x, table)[0]]]
    if x is None and len(names) > 2:  # row labels and counters do not count toward the two columns
        others = names = assign_roles(table, names, (), None)[0]
    if len(names) != 2 or not others:
        raise InputError(f"Say which column is y (--y). The columns are {format_names(table.names)}.")
    return others[-1]


def list_later_predictors(earlier: Schema, table: DataSource) -> list[str]:
    """The default x of a later part: that of earlier ones, and any column skipped there that now has numbers."""

    def has_numbers(name: str) -> bool:
        typed = ColumnReader(name).parse_cells(table.sample_column(name))
        return not isinstance(typed, Categorical) and bool((typed == typed).any())

    skipped = [name for name, _ in earlier.skipped if name in table.names and not is_label_name(name)]
    return [*earlier.names, *filter(has_numbers, skipped)]


def _resolve_names(keys: Sequence[Any], names: list[str]) -> list[str]:
    return [resolve_column_name(key, names) for key in keys]
