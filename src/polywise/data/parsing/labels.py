"""Parsing of text cells as the levels of a categorical column."""

import re

import polars as pl

from polywise.data.file_options import format_setting
from polywise.data.parsing.letter_case import fold_label_case
from polywise.data.parsing.markers import MissingMarkers
from polywise.data.parsing.notes import ColumnNotes
from polywise.data.parsing.patterns import UNIVERSAL_MARKERS
from polywise.data.schema import MAX_LEVELS
from polywise.errors import InputError


class LabelParser:
    """Normalizes the labels of one column. With `merges_case`, the first spelling of a word stands for all."""

    def __init__(self, notes: ColumnNotes, markers: MissingMarkers, merges_case: bool) -> None:
        self._notes = notes
        self._markers = markers
        self._merges_case = merges_case
        self._spellings: dict[str, str] = {}
        self._leading_markers: set[str] = set()
        self._is_na_a_level: bool | None = None

    def record_missing_cells(self, distinct: pl.Series) -> None:
        """Record cells that were returned as missing before the column's type was known."""
        distinct = distinct.str.strip_chars()
        self._leading_markers.update(distinct.filter(~self._markers.match_cells(distinct, {*UNIVERSAL_MARKERS, "na"})))

    def parse_labels(self, cells: pl.Series, distinct: pl.Series) -> pl.Series:
        """Return `cells` stripped and normalized, with null for missing values."""
        if self._leading_markers:
            raise InputError(
                f"Column {self._notes.name!r} starts with a long run of {min(self._leading_markers)!r}, read as "
                "missing values, but holds text. If that is a level, list the column in categorical "
                f"(--categorical); if not, use {format_setting('--missing', 'missing=...')}."
            )
        labels = distinct.str.normalize("NFC").str.strip_chars().str.strip_chars("\0")
        is_missing = self._markers.match_cells(labels, UNIVERSAL_MARKERS)
        if self._is_na_a_level is None and (labels == "NA").any():
            self._is_na_a_level = _are_uppercase_codes(labels.filter(~is_missing & (labels != "NA")))
        if not self._is_na_a_level:
            is_missing |= labels == "NA"
        labels = labels.set(is_missing, None)
        if self._merges_case and len(labels) <= 3 * MAX_LEVELS:
            labels = self._merge_case(labels)
        is_changed = labels.ne_missing(distinct)
        return cells.replace(distinct.filter(is_changed), labels.filter(is_changed)) if is_changed.any() else cells

    def _merge_case(self, labels: pl.Series) -> pl.Series:
        replacements = {}
        for label in labels.drop_nulls():
            if (spelling := self._spellings.setdefault(fold_label_case(label), label)) != label:
                replacements[label] = spelling
                self._notes.emit_once(
                    "case",
                    f"labels that differ only in letter case, such as {spelling!r} and {label!r}, are one level. "
                    "To keep them apart, list the column in categorical (--categorical).",
                )
        return labels.replace(replacements) if replacements else labels


def _are_uppercase_codes(labels: pl.Series) -> bool:
    """Whether NA is plausibly one more code like these: EU, APAC, ZA."""
    return len(labels) > 0 and all(
        re.fullmatch("[A-Z]{2,5}", label) and label not in ("YES", "TRUE", "FALSE") for label in labels
    )
