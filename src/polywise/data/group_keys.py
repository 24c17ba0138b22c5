"""Group keys: the group of each row, and the key of each group."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from polywise.array_types import Array
from polywise.data.categorical import Categorical, encode_categorical
from polywise.data.columns import ColumnReader
from polywise.data.native_columns import is_library_instance
from polywise.data.schema import format_level, get_level_sort_key
from polywise.data.source import Field


class GroupKeys(NamedTuple):
    """The distinct keys in sorted order, as one list for each key column, and each row's index into them or -1."""

    keys: list[list[Any]]
    codes: Array


def format_key(value: Any) -> str:
    """Return the same text for one key however it is typed: 3, 3.0 and "3"; a date, and its midnight."""
    if type(value) not in (int, str, float, bool):
        is_time = isinstance(value, dt.date | dt.timedelta) or is_library_instance(value, "pandas", "Period")
        value = _to_builtin(ColumnReader("key").parse_cells(np.array([value]))[0] if is_time else value, is_text=False)
    if isinstance(value, dt.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return format_level(value)


def read_group_keys(fields: Sequence[Field], batches: Sequence[tuple[Any, ...]], is_text: bool = False) -> GroupKeys:
    """`batches` holds each batch's raw key columns. With `is_text` they come from a file, which has no types."""
    columns = []
    for field, parts in zip(fields, zip(*batches, strict=True), strict=True):
        reader = ColumnReader(field.name, is_categorical=True)
        columns.append(_merge_key_parts([encode_categorical(reader.parse_cells(part)) for part in parts], is_text))
    group_keys = GroupKeys([columns[0].values], columns[0].codes)
    for values, codes in columns[1:]:
        pairs = np.where(
            (group_keys.codes < 0) | (codes < 0), -1, group_keys.codes.astype(np.int64) * len(values) + codes
        )
        distinct, pair_codes = encode_categorical(pairs)
        if distinct and distinct[0] < 0:
            distinct, pair_codes = distinct[1:], pair_codes - 1
        earlier = [[keys[pair // len(values)] for pair in distinct] for keys in group_keys.keys]
        group_keys = GroupKeys([*earlier, [values[pair % len(values)] for pair in distinct]], pair_codes)
    return group_keys


def _merge_key_parts(parts: list[Categorical], is_text: bool) -> Categorical:
    if len(parts) == 1 and {*map(type, parts[0].values)} == {int} and parts[0].values == sorted(parts[0].values):
        return parts[0]
    to_builtin = lru_cache(maxsize=None, typed=True)(_to_builtin)  # most keys recur in every part
    part_keys = [[to_builtin(value, is_text) for value in part.values] for part in parts]
    values = list({value for part in part_keys for value in part})
    has_one_type = len({type(value) for value in values}) == 1 and not isinstance(values[0], str)
    values = sorted(values) if has_one_type else sorted(values, key=lambda value: get_level_sort_key(format_key(value)))
    index_by_key = {value: index for index, value in enumerate(values)}
    codes = [
        np.array([*map(index_by_key.get, keys), -1])[part.codes] for keys, part in zip(part_keys, parts, strict=True)
    ]
    return Categorical(values, np.concatenate(codes))


def _to_builtin(value: Any, is_text: bool) -> Any:
    """Convert a key to a built-in type. A file's text in the canonical spelling of a number is that number."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        microseconds = value.astype(f"{value.dtype.kind}8[us]")
        return microseconds.item() if microseconds == value else str(value)  # Python's types lack nanoseconds
    if isinstance(value, np.generic):
        value = float(str(value)) if isinstance(value, np.floating) else value.item()  # 0.1 stays 0.1 from float32
    if is_text and isinstance(value, str) and get_level_sort_key(value)[0] < np.inf:
        label = format_level(value)
        number = int(label) if label.lstrip("-").isdecimal() else float(label)
        return number if str(number) == label else value
    return value if isinstance(value, str | int | float | dt.datetime | dt.timedelta) else str(value)
