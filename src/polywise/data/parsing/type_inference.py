"""Inference of a text column's type from its cells."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import polars as pl

from polywise.data.parsing.markers import MissingMarkers
from polywise.data.parsing.numbers import find_unit_word
from polywise.data.parsing.patterns import NUMERIC_MARKERS, CellKind

SAMPLE_CELL_COUNT = 200
MAX_NUMERIC_LEVELS = 20  # distinct numbers that can be levels beside words
_MIN_CODE_COUNT = 3
_MIN_WORD_FRACTION = 0.02  # rarer words among numbers are typing errors


class InferredType(NamedTuple):
    kind: CellKind
    unit_word: str | None = None
    has_mixed_levels: bool = False  # a categorical column with levels such as 4, f and r


def defer_distinct_cells(cells: pl.Series) -> Callable[[], pl.Series]:
    """Return a function that lists the distinct cells, in one pass at most. Numbers seldom need them."""
    return cache(lambda: cells.unique(maintain_order=True).drop_nulls())


def infer_text_type(
    cells: pl.Series,
    markers: MissingMarkers,
    allows_mixed_levels: bool = True,
    list_distinct: Callable[[], pl.Series] | None = None,
) -> InferredType:
    """Return the type that `cells` suggest. A few words do not make a numeric column categorical."""
    list_distinct = list_distinct or defer_distinct_cells(cells)
    row_sample = _take_sample(cells)
    numbers = row_sample.cast(pl.Float64, strict=False)
    is_mostly_numeric = numbers.is_finite().sum() > len(row_sample) / 2 and not markers.texts
    if is_mostly_numeric and numbers.n_unique() > MAX_NUMERIC_LEVELS + 1:
        return InferredType("number")
    kinds = classify_distinct_cells(list_distinct(), markers)
    counts = Counter(kinds.values())
    if counts["text"] and (unit_word := find_unit_word(pl.Series(list(kinds)))):
        return InferredType("number", unit_word)
    row_counts = Counter(kinds.get(cell) or markers.classify_cell(cell) for cell in row_sample.drop_nulls())
    kind: CellKind = "date" if counts["date"] > counts["number"] else "number"
    if not counts[kind] or not (is_too_numeric(counts[kind], counts["text"]) or row_counts[kind] > row_counts["text"]):
        return InferredType("text" if kinds else "empty")
    if allows_mixed_levels and kind == "number" and _has_mixed_levels(cells, kinds):
        return InferredType("text", has_mixed_levels=True)
    return InferredType(kind)


def infer_dtype_kind(values: pl.Series) -> CellKind:
    """Return the type of a column that is not text."""
    if not values.count():
        return "empty"
    return "number" if values.dtype.is_numeric() else "date" if values.dtype.is_temporal() else "text"


def classify_distinct_cells(distinct: pl.Series, markers: MissingMarkers) -> dict[str, CellKind]:
    """Return the type of each cell in a sample of those that are not missing."""
    present = distinct.filter(~markers.match_cells(distinct, NUMERIC_MARKERS))
    return {cell: markers.classify_cell(cell) for cell in _take_sample(present)}


def is_mixed_code_column(cells: pl.Series) -> bool:
    """Whether `cells` mix numbers or dates with too many distinct words to be typing errors: 7, 41B, C170."""
    markers = MissingMarkers(())
    inferred = infer_text_type(cells, markers)
    if inferred.kind not in ("number", "date") or inferred.unit_word:
        return False
    kinds = {cell: markers.classify_cell(cell) for cell in cells.unique().drop_nulls()}
    word_count = sum(
        kind not in (inferred.kind, "empty") and not _is_censored_value(cell) for cell, kind in kinds.items()
    )
    return word_count >= max(_MIN_CODE_COUNT, _MIN_WORD_FRACTION * len(kinds))


def is_too_numeric(value_count: int, word_count: int) -> bool:
    """Whether `value_count` distinct numbers or dates are too many for a column of `word_count` distinct words."""
    return 3 * value_count > word_count


def _has_mixed_levels(cells: pl.Series, kinds: dict[str, CellKind]) -> bool:
    """Whether a few numbers and some words all repeat as levels do."""
    words = [cell for cell, kind in kinds.items() if kind == "text"]
    numbers = [cell for cell, kind in kinds.items() if kind == "number"]
    if not words or len(numbers) > MAX_NUMERIC_LEVELS:
        return False
    word_rows, number_rows = (int(cells.is_in(levels).sum()) for levels in (words, numbers))
    is_top_coded = all(re.fullmatch(r"\d+\+|[>≥]=? ?\d+", word.strip()) for word in words)  # 1, 2, 3, 4+
    if is_top_coded and number_rows >= 2 * len(numbers):
        return True
    if word_rows < _MIN_WORD_FRACTION * len(cells) or all(_is_censored_value(word) for word in words):
        return False
    return word_rows >= 2 * len(words) and (number_rows >= 2 * len(numbers) or len(words) > len(numbers))


def _is_censored_value(word: str) -> bool:
    """Whether a word stands for a measurement outside the instrument's range, and so is not a level."""
    word = word.strip().lower()
    return word.startswith(("<", "≤")) or word in ("nd", "n.d.", "bdl", "lod", "loq", "blq", "err", "error", "ovf")


def _take_sample(cells: pl.Series) -> pl.Series:
    return cells.gather_every(len(cells) // SAMPLE_CELL_COUNT + 1)
