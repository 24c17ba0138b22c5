"""Dictionary encoding of a column: its distinct values, and an integer code for each row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from polywise.array_types import Array

if TYPE_CHECKING:
    import polars as pl

_SAMPLE_ROW_COUNT = 10_000


class Categorical(NamedTuple):
    """Each code is an index into `values`, or -1 for a missing value."""

    values: list[Any]
    codes: Array


class OrderedCategorical(Categorical):
    """A `Categorical` whose `values` are in the order that the user declared."""


def encode_categorical(column: Array | Categorical) -> Categorical:
    """Encode an array by its sorted distinct values."""
    if isinstance(column, Categorical):
        return column
    is_integer = column.dtype.kind in "iu"
    if is_integer and len(column) and int(column.max()) - int(minimum := column.min()) < 4 * len(column):
        return _encode_dense_integers(column, minimum)
    if column.dtype.kind == "O":  # large integers, with NaN for a missing value
        return encode_objects([value if value == value else None for value in column.tolist()])
    values, codes = np.unique(column, return_inverse=True)
    if len(values) and values[-1] != values[-1]:  # NaN and NaT sort last
        values, codes = values[:-1], np.where(codes == len(values) - 1, -1, codes)
    return Categorical(values.tolist() if is_integer else list(values), codes)


def encode_objects(cells: Sequence[Any], declared_values: list[Any] | None = None) -> Categorical:
    """Encode hashable, sortable `cells`, with None for a missing value."""
    values = sorted({*cells} - {None}) if declared_values is None else declared_values
    code_by_value = {value: code for code, value in enumerate(values)}
    codes = np.array([code_by_value.get(cell, -1) for cell in cells], np.intp)
    return (Categorical if declared_values is None else OrderedCategorical)(values, codes)


def encode_strings(strings: pl.Series) -> Categorical:
    """Encode a Polars series of type String or Categorical."""
    import polars as pl

    # A sample usually contains every level, which saves a pass.
    for sample in (strings.gather_every(len(strings) // _SAMPLE_ROW_COUNT + 1), strings):
        values = sample.unique().drop_nulls().cast(pl.String).to_list()
        codes = strings.cast(pl.Enum(values), strict=False).to_physical()
        if codes.null_count() == strings.null_count():
            break
    return Categorical(values, codes.cast(pl.Int32).fill_null(-1).to_numpy())


def remap_codes(codes: Array, new_codes: Sequence[float], dtype: type[np.floating] = np.float32) -> Array:
    """Replace each code by its entry in `new_codes`. NaN stays NaN."""
    return np.array([*new_codes, np.nan], dtype)[np.nan_to_num(codes, nan=-1).astype(np.intp)]


def _encode_dense_integers(integers: Array, minimum: np.integer) -> Categorical:
    """Encode integers of a narrow range without sorting them."""
    offsets = np.subtract(integers, minimum, dtype=np.intp, casting="unsafe")
    is_present = np.zeros(offsets.max() + 1, bool)
    is_present[offsets] = True
    values = (np.flatnonzero(is_present).astype(integers.dtype) + minimum).tolist()
    return Categorical(values, offsets if len(values) == len(is_present) else (np.cumsum(is_present) - 1)[offsets])
