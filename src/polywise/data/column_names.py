"""Lookup of a column by an approximate name."""

import itertools
import re
import unicodedata
from collections.abc import Container, Sequence
from numbers import Integral
from typing import TypeVar

from polywise.errors import InputError
from polywise.formatting import format_names

_Key = TypeVar("_Key")
_POSITION_PATTERN = re.compile(r"c[1-9][0-9]{0,8}")


class PositionedNames(list[str]):
    """Column names with their positions, counted from 1, in a source whose empty columns are omitted."""

    def __init__(self, names: Sequence[str], positions: Sequence[int]) -> None:
        super().__init__(names)
        self.name_by_position = dict(zip(positions, names, strict=True))

    def explain_missing_name(self, name: str) -> str:
        """Return a sentence to append to the error for an unknown `name`."""
        return ""


def find_column_name(requested_name: str, names: Sequence[str]) -> str:
    """Return the name that matches `requested_name`: exactly, ignoring case and spaces, or by position as in `c2`."""
    if requested_name in names:
        return requested_name
    key = normalize_name(requested_name)
    matches = [name for name in names if normalize_name(name) == key]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"The column {requested_name!r} could be any of {format_names(matches)}. Spell it exactly.")
    names = _to_positioned_names(names)
    if _POSITION_PATTERN.fullmatch(key) and int(key[1:]) in names.name_by_position:
        return names.name_by_position[int(key[1:])]

    from difflib import get_close_matches

    name_by_key = {normalize_name(name): name for name in names}
    suggestions = get_close_matches(key, name_by_key) or [name for name in name_by_key if key and key in name][:3]
    hint = f" Did you mean {' or '.join(repr(name_by_key[name]) for name in suggestions)}?" if suggestions else ""
    hint += names.explain_missing_name(requested_name)
    raise InputError(f"There is no column {requested_name!r}.{hint} The columns are {format_names(names)}.")


def inherit_positions(names: Sequence[str], table_names: Sequence[str]) -> PositionedNames:
    """Return `names`, among which `c2` still means the second column of the table."""
    inherited = _to_positioned_names(list(names))
    name_by_position, name_set = _to_positioned_names(table_names).name_by_position, set(names)
    inherited.name_by_position = {position: name for position, name in name_by_position.items() if name in name_set}
    return inherited


def resolve_position(key: _Key, table_names: Sequence[str]) -> _Key | str:
    """Return the table's name for a position such as `c2`, and any other key unchanged."""
    is_position = isinstance(key, str) and _POSITION_PATTERN.fullmatch(normalize_name(key))
    return find_column_name(str(key), table_names) if is_position else key


def _to_positioned_names(names: Sequence[str]) -> PositionedNames:
    return names if isinstance(names, PositionedNames) else PositionedNames(names, range(1, len(names) + 1))


def make_unique_name(name: str, existing_names: Container[str]) -> str:
    """Return `name`, or `name_2` and so on if it is in `existing_names`."""
    return next(
        new for count in itertools.count(1) if (new := f"{name}_{count}" if count > 1 else name) not in existing_names
    )


def normalize_name(name: str) -> str:
    """Return a key that is equal for names that differ only in case and spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def resolve_column_name(key: object, names: Sequence[str]) -> str:
    """Return the column that an option refers to, by its name or by its position from 0."""
    if isinstance(key, Integral) and str(key) not in names and 0 <= int(key) < len(names):
        return names[int(key)]
    return "x" if key == "x0" and list(names) == ["x"] else find_column_name(str(key), names)
