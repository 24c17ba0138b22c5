"""Which columns are predictors when `x` is omitted, and why the others are skipped."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np

from polywise.data.column_profile import ColumnProfile, find_mixed_columns, profile_table
from polywise.data.schema import MAX_LEVELS
from polywise.errors import InputError

if TYPE_CHECKING:
    from polywise.data.data_source import DataSource

# Every kind of source is sampled on the same leading rows, so equal rows give equal roles.
SAMPLE_ROW_COUNT = 20_000
# A sorted table can start with a long run of missing values, so a larger sample confirms that a column is sparse.
CONFIRMATION_ROW_COUNT = 500_000

MAX_DROPPED_FRACTION = 0.5  # of the rows, for the missing values of all default predictors together
MIN_RECOVERED_FRACTION = 0.05  # a column is not skipped to recover fewer rows than this

_MIN_UNIQUE_COUNT = 30  # so many integers without a repeat are not a measurement that happens to be named `case`

_LABEL_NAME = re.compile(r"\s*|Unnamed: \d+(_level_\d+)?|__index_level_\d+__|__null_dask_index__|(?i:row[._ ]?names?)")
_IDENTIFIER_NAME = re.compile(r"(?i:(.*[\W_])?(id|uu?id))|.*[a-z](ID|Id)")
_COUNTER_NAME = re.compile(
    r"(?i)#|index|idx|level_0|row|obs|observation|case|record|serial|seq|nr|no\.?|num|number|\.\.\.1|s[lr]?\W*no\.?"
    r"|(row|obs|case|record|serial|sample|subject|patient)[\W_]*(id|idx|index|nr|no\.?|num|number|#)|id[\W_].*"
)


def is_label_name(name: str) -> bool:
    """Whether `name` is what pandas, Dask or R call a stored row index."""
    return _LABEL_NAME.fullmatch(name) is not None


def assign_roles(
    data_source: DataSource,
    candidate_names: Sequence[str],
    categorical_names: Collection[str],
    response_name: str | None,
) -> tuple[list[str], dict[str, str]]:
    """Return the default predictors, and the reason for skipping each other candidate, both in table order.

    Columns in `categorical_names` are always predictors. Rows in which the response is missing are not counted.
    """
    index_names = [name for name in candidate_names if is_label_name(name) and name not in categorical_names]
    reasons = dict.fromkeys(index_names, "row label")
    other_names = [name for name in candidate_names if name not in reasons and name not in categorical_names]
    has_declared_predictor = any(name in categorical_names for name in candidate_names)
    reasons |= _find_skipped_columns(data_source, other_names, response_name, has_declared_predictor)
    if len(reasons) == len(candidate_names) and len(index_names) == 1:  # a series stored with its index
        del reasons[index_names[0]]
        reasons |= _find_skipped_columns(data_source, index_names, response_name, False)
    predictor_names = [name for name in candidate_names if name not in reasons]
    return predictor_names, {name: reasons[name] for name in candidate_names if name in reasons}


def _find_skipped_columns(
    data_source: DataSource, names: list[str], response_name: str | None, has_declared_predictor: bool
) -> dict[str, str]:
    if not names:
        return {}
    try:
        profiles, is_complete = profile_table(data_source, names, response_name, SAMPLE_ROW_COUNT)
    except InputError:  # a typing error among numbers stays an error; a column of codes is skipped
        mixed = dict.fromkeys(find_mixed_columns(data_source, names, SAMPLE_ROW_COUNT), "mix of values and text")
        if not mixed:
            raise
        other_names = [name for name in names if name not in mixed]
        return mixed | _find_skipped_columns(data_source, other_names, response_name, has_declared_predictor)
    reasons = {name: reason for name in names if (reason := _find_unusable_reason(profiles[name]))}
    counters = {name: reason for name in names if (reason := _find_counter_reason(name, profiles[name]))}
    incomplete = {
        name: profile
        for name, profile in profiles.items()
        if name not in reasons and name not in counters and profile.is_missing.any()
    }
    sparse = _find_sparse_columns(incomplete)
    if sparse and not data_source.is_repeatable:  # an iterator's first table does not represent the later ones
        sparse = {}
    elif sparse and not is_complete:
        incomplete, is_complete = profile_table(data_source, list(incomplete), response_name, CONFIRMATION_ROW_COUNT)
        sparse = _find_sparse_columns(incomplete)
        if not is_complete:
            sparse = {name: f"{reason}, in the first {CONFIRMATION_ROW_COUNT:,}" for name, reason in sparse.items()}
    reasons |= {name: sparse.pop(name) for name in list(sparse) if incomplete[name].kind == "empty"}
    # A sparse column or a counter is still better than no predictor.
    for optional in (counters, sparse):
        if has_declared_predictor or any(name not in reasons and name not in optional for name in names):
            reasons |= optional
        elif optional is sparse and sparse:
            del sparse[next(iter(sparse))]
            reasons |= sparse
    return reasons


def _find_unusable_reason(profile: ColumnProfile) -> str | None:
    """Return why a column cannot be a predictor, whatever the other columns hold."""
    if profile.kind == "unsupported":
        return "unsupported type"
    # The indicator of a level with one row fits that row exactly, so the row informs no other term.
    if profile.singleton_count > max(profile.value_count / 2, 1):
        return "row label"
    return f"over {MAX_LEVELS:,} levels" if profile.level_count > MAX_LEVELS else None


def _find_counter_reason(name: str, profile: ColumnProfile) -> str | None:
    """Return a reason if a column of integers is named like a counter or an identifier, and behaves as one."""
    is_identifier = _IDENTIFIER_NAME.fullmatch(name) is not None
    if profile.numbers is None or not (is_identifier or _COUNTER_NAME.fullmatch(name)):
        return None
    values = profile.numbers[~profile.is_missing]
    if not np.isfinite(values).all() or (values != np.floor(values)).any():
        return None
    distinct = np.unique(values)
    if len(distinct) < len(values):  # two values act as one indicator, which is valid
        return "identifier" if is_identifier and len(distinct) > 2 else None
    is_mostly_consecutive = 2 * np.count_nonzero(np.diff(distinct) == 1) >= len(distinct) - 1
    if is_mostly_consecutive:
        return "row counter"
    return "identifier" if is_identifier or len(distinct) >= _MIN_UNIQUE_COUNT else None


def _find_sparse_columns(profiles: dict[str, ColumnProfile]) -> dict[str, str]:
    """Return the columns to skip so that the others leave enough complete rows, least incomplete first."""
    fractions = {name: float(profile.is_missing.mean()) for name, profile in profiles.items()}
    reasons = {}
    is_dropped = np.zeros(1, bool)
    for name in sorted(fractions, key=fractions.__getitem__):
        with_column = is_dropped | profiles[name].is_missing
        is_costly = with_column.mean() - is_dropped.mean() >= MIN_RECOVERED_FRACTION
        if fractions[name] == 1:
            reasons[name] = "empty"
        elif fractions[name] > MAX_DROPPED_FRACTION or (with_column.mean() > MAX_DROPPED_FRACTION and is_costly):
            reasons[name] = f"missing in {min(fractions[name], 0.99):.0%} of rows"
        else:
            is_dropped = with_column
    return reasons
