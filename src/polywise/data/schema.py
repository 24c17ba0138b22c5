"""The description of the columns that a model was fitted on."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from polywise.array_types import WeightKind
from polywise.data.column_format import ColumnFormat, merge_formats
from polywise.data.parsing.letter_case import fold_label_case
from polywise.errors import InputError

MAX_LEVELS = 1000
NO_FORMAT = ColumnFormat()

# A date is stored as microseconds since 1970, which a float holds exactly for centuries either way.
MICROSECONDS_PER_DAY = 86_400e6

ColumnKind: TypeAlias = Literal["number", "duration", "date", "text"]  # a duration is stored in days


class Column(NamedTuple):
    """A predictor or a response. A categorical column has the kind "text" and stores indices into `levels`."""

    name: str
    kind: ColumnKind = "number"
    levels: tuple[str, ...] = ()  # the first is the reference level
    offset: int = 0  # subtracted, in the stored unit, from values that float64 cannot hold exactly
    format: ColumnFormat = NO_FORMAT
    # These two only determine how the levels of partitions merge.
    declared_levels: tuple[str, ...] = ()  # the order of a pandas Categorical or Polars Enum, unused levels included
    merges_case: bool = False  # whether Good and good are one level

    @property
    def is_categorical(self) -> bool:
        return self.kind == "text"

    @property
    def is_boolean(self) -> bool:
        return self.kind == "text" and all(level.lower() in ("false", "true") for level in self.levels)


class Schema(NamedTuple):
    columns: tuple[Column, ...]
    response: Column
    weight_kind: WeightKind
    has_names: bool  # whether the names are the user's, and not x0, x1, ...
    y_is_column: bool  # whether y had the shape (n, 1)
    skipped: tuple[tuple[str, str], ...]  # each column that is not a default predictor, with the reason

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def level_counts(self) -> tuple[int, ...]:
        return tuple([len(column.levels) for column in self.columns])


def to_datetime(stored: float) -> np.datetime64:
    """Return a stored date, to the day if it falls on midnight, and else to the second or microsecond."""
    unit = "D" if stored % MICROSECONDS_PER_DAY == 0 else "s" if stored % 1e6 == 0 else "us"
    return np.datetime64(round(stored), "us").astype(f"datetime64[{unit}]")  # type: ignore[no-any-return]


def format_level(value: object) -> str:
    """Return the level that `value` stands for. 4, 4.0 and "4.0" are one level."""
    label = str(value)
    return re.sub(r"^(-?\d+)\.0+$", r"\1", label) if "." in label else label


def get_level_sort_key(label: str) -> tuple[Decimal | float, str]:
    """Return a key that sorts numbers by value, before words."""
    number = _parse_number(label)
    return (float("inf") if number is None else number), label


def sort_levels(labels: Iterable[str], declared_levels: Sequence[str] = ()) -> tuple[str, ...]:
    """Return the distinct `labels`: those in `declared_levels` in that order, and then the others sorted."""
    distinct = set(labels)
    declared = [level for level in declared_levels if level in distinct]
    return (*declared, *sorted(distinct.difference(declared), key=get_level_sort_key))


def normalize_level(label: str) -> Decimal | str:
    """Return a key that is equal for the spellings of one level: 01234 and 1234; TRUE, True and 1; Good and good."""
    number = _parse_number({"false": "0", "true": "1"}.get(label.lower(), label))
    return fold_label_case(label) if number is None else number


def match_levels(levels: Sequence[str], expected_levels: Sequence[str]) -> list[int | None]:
    """Return the index of each level in `expected_levels`, or None. An exact match precedes another spelling."""
    exact = {level: index for index, level in enumerate(expected_levels)}
    if all(level in exact for level in levels):
        return [exact[level] for level in levels]
    normalized: dict[Decimal | str, int | None] = {}
    for level, index in exact.items():
        key = normalize_level(level)
        normalized[key] = None if key in normalized else index  # an ambiguous spelling matches neither
    return [exact[level] if level in exact else normalized.get(normalize_level(level)) for level in levels]


def merge_columns(first: Column, second: Column) -> Column:
    """Return the description of a column over the rows of two partitions, or raise if they conflict."""
    if first == second:
        return first
    if first.kind != second.kind:
        raise InputError(
            f"Column {first.name!r} holds {first.kind} values in some rows and {second.kind} values in others. "
            "Give it one type, or list it in categorical."
        )
    merges_case = first.merges_case and second.merges_case
    known_words = {fold_label_case(level) for level in first.levels} if merges_case else set()
    new_levels = [level for level in second.levels if fold_label_case(level) not in known_words]
    declared_levels = tuple(dict.fromkeys([*first.declared_levels, *second.declared_levels]))
    levels = sort_levels([*first.levels, *new_levels], declared_levels)
    check_level_count(first.name, len(levels))
    column_format = merge_formats(first.name, first.format, second.format)
    offset = first.offset or second.offset
    return Column(first.name, first.kind, levels, offset, column_format, declared_levels, merges_case)


def check_level_count(name: str, count: int) -> None:
    if count > MAX_LEVELS:
        raise InputError(
            f"Column {name!r} has {count:,} levels, over the limit of {MAX_LEVELS:,}. "
            "Omit it from x, or merge its rare levels."
        )


def _parse_number(label: str) -> Decimal | None:
    return Decimal(label) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,4})?", label) else None
