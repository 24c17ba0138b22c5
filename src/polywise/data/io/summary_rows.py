"""Detection of summary rows: rows whose label names a statistic and whose values equal that statistic.

The label alone is insufficient, since `Max`, `Average`, `Total` and `Subtotal` are also names and levels.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl
import polars.selectors as cs

from polywise.array_types import Array
from polywise.data.io.summary_labels import (
    LABEL_PATTERN,
    MAX_LABEL_COLUMNS,
    classify_label,
    format_row,
    format_summary_warning,
    is_likely_total,
    may_be_adjective,
)
from polywise.data.io.summary_statistics import WEAK_STATISTICS, RunningStatistics, has_enough_matches, is_rounded_from
from polywise.data.parsing.patterns import classify_cell, find_decimal_marks

_MAX_NUMBER_COLUMNS = 20
_MAX_NESTED_GROUPS = 100
_MAX_MISMATCHES = 20  # a label that fails the test this often, and mostly, is a level
_MAX_DISTINCT_MISMATCHES = 2000
_MIN_TOTAL_RATIO = 1.5  # of the root mean square of totals to that of the data rows


class SummaryRowFilter:
    """Drops summary rows from batches of text or numbers.

    `read_batches` starts a new pass over the rows. It is called at most once, and only if a summary label occurs.
    Messages for the user are appended to `warnings`.
    """

    def __init__(
        self, head: pl.DataFrame, read_batches: Callable[[], Iterable[pl.DataFrame]], warnings: list[str]
    ) -> None:
        self._read_batches, self._warnings = read_batches, warnings
        self._decimal_marks: dict[str, str] = {}  # by number column
        text_columns = []
        for column in head.gather_every(len(head) // 20 + 1)[:, :100]:
            cells = [str(cell) for cell in column.drop_nulls()]
            kinds = [classify_cell(cell) for cell in cells]
            if kinds.count("number") > kinds.count("text") and len(self._decimal_marks) < _MAX_NUMBER_COLUMNS:
                self._decimal_marks[column.name] = "," if "," in map(find_decimal_marks, cells) else "."
            elif "text" in kinds:
                text_columns.append(column.name)
        # Without a text column, a label is written in the first column.
        self._label_columns = list(dict.fromkeys(text_columns[:MAX_LABEL_COLUMNS] + head.columns[:1]))
        self._text_columns = set(text_columns)

    def filter_batches(self, batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Yield `batches`, which start at the first row, without their summary rows."""
        row_offset = 0
        for batch in batches:
            start, row_offset = row_offset, row_offset + len(batch)
            if self._decimal_marks and any(len(indices) for _, indices in self._find_labels(batch)):
                batch = batch.filter(~np.isin(np.arange(start, row_offset), self.summary_indices))
            yield batch

    @cached_property
    def summary_indices(self) -> Array:
        """The indices of the summary rows."""
        if not self._decimal_marks:
            return np.empty(0, np.int64)
        scanner = _SummaryScanner(len(self._decimal_marks))
        with np.errstate(all="ignore"):
            for batch in self._read_batches():
                self._scan_batch(batch, scanner)
            labels = scanner.labels.values()
            summaries = [label for label in labels if scanner.is_summary(label)]
        indices = sorted(index for label in summaries for index in label.row_indices)
        if summaries:
            self._warnings.append(format_summary_warning(summaries[0].first_cells, len(indices)))
        self._warnings.extend(
            f"read {format_row(label.first_cells)} as data, since its values do not summarize the other rows. "
            "Remove it if it is a summary."
            for label in labels
            if scanner.is_only_last_row(label)
            and label not in summaries
            and classify_label(label.text) in ("sum", "mean")
        )
        return np.array(indices, np.int64)

    def _find_labels(self, batch: pl.DataFrame) -> Iterator[tuple[pl.Series, pl.Series]]:
        """Yield each label column, with the indices of its summary labels."""
        for name in self._label_columns:
            if batch[name].dtype == pl.String:
                yield batch[name], batch[name].alias("").str.contains(LABEL_PATTERN).arg_true()

    def _scan_batch(self, batch: pl.DataFrame, scanner: "_SummaryScanner") -> None:
        values = np.column_stack([_parse_numbers(batch[name], mark) for name, mark in self._decimal_marks.items()])
        candidates: dict[int, tuple[str, str]] = {}
        for column, indices in self._find_labels(batch):
            for index, text in zip(indices.to_list(), column.gather(indices).to_list(), strict=True):
                if not scanner.is_level(text) and (index not in candidates or classify_label(text) == "sum"):
                    candidates[index] = text, column.name
        start = 0
        for index, (text, column_name) in sorted(candidates.items()):
            if not scanner.is_level(text):
                scanner.add_data_rows(values[start:index])
                is_presumed_total = classify_label(text) == "sum" and (
                    is_likely_total(text) or column_name not in self._text_columns
                )
                if text not in scanner.labels:
                    scanner.labels[text] = _Label(text, batch.row(index), values[index].copy(), is_presumed_total)
                scanner.add_labeled_row(scanner.labels[text], values[index])
                start = index + 1
        scanner.add_data_rows(values[start:])


def scan_typed_rows(
    head: pl.DataFrame, read_batches: Callable[[], Iterable[pl.DataFrame]], warnings: list[str]
) -> Array:
    """The indices of the summary rows of a frame or a Parquet file. The arguments are those of `SummaryRowFilter`."""

    def convert_types(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.with_columns((cs.categorical() | cs.enum()).cast(pl.String)).select(cs.numeric() | cs.string())

    return SummaryRowFilter(convert_types(head), lambda: map(convert_types, read_batches()), warnings).summary_indices


@dataclass(eq=False)
class _Label:
    """The occurrences of one summary label."""

    text: str
    first_cells: tuple[object, ...]
    first_values: Array
    is_presumed_total: bool  # its values need not match: a total may be out of date, or precede its rows
    row_indices: list[int] = field(default_factory=list)
    match_count: int = 0

    @property
    def is_mostly_mismatched(self) -> bool:
        return len(self.row_indices) > _MAX_MISMATCHES + 2 * self.match_count


class _SummaryScanner:
    """Compares each labeled row with the data rows of its group, and with all data rows above it."""

    def __init__(self, column_count: int) -> None:
        self.labels: dict[str, _Label] = {}
        self._column_count = column_count
        self._table, self._group = RunningStatistics(column_count), RunningStatistics(column_count)
        self._presumed_totals = RunningStatistics(column_count)
        self._group_start_sums: deque[Array] = deque(maxlen=_MAX_NESTED_GROUPS)
        self._row_count = self._match_count = self._mismatch_count = 0
        self._last_value_index = -1
        self._follows_summary = False

    def add_data_rows(self, values: Array) -> None:
        indices = np.flatnonzero(np.isfinite(values).any(axis=1))
        if len(indices):
            if self._follows_summary:
                self._group, self._follows_summary = RunningStatistics(self._column_count), False
                self._group_start_sums.append(self._table.sum.copy())
            self._table.add_rows(values[indices])
            self._group.add_rows(values[indices])
            self._last_value_index = self._row_count + int(indices[-1])
        self._row_count += len(values)

    def add_labeled_row(self, label: _Label, row: Array) -> None:
        is_match, is_consecutive = self._is_match(label.text, row), label.row_indices[-1:] == [self._row_count - 1]
        label.row_indices.append(self._row_count)
        label.match_count += is_match
        if label.is_presumed_total:
            self._presumed_totals.add_rows(row[None])
            if not is_match and (is_consecutive or (label.is_mostly_mismatched and not self._are_totals_larger())):
                label.is_presumed_total = False  # it is a level
        if is_match or label.is_presumed_total:
            self._match_count += 1
            self._row_count += 1
            self._follows_summary = True
        else:
            self._mismatch_count += 1
            self.add_data_rows(row[None])

    def _is_match(self, text: str, row: Array) -> bool:
        statistic = classify_label(text)
        if statistic is None:
            return False
        if any(scope.is_reported_by(row, statistic, self._follows_summary) for scope in (self._group, self._table)):
            return True
        if statistic != "sum" or not self._follows_summary or not self._group_start_sums:
            return False
        # A total of several subtotals covers the rows from the start of an earlier group.
        is_filled = np.isfinite(row)
        is_match = is_rounded_from(row, self._table.sum - np.array(self._group_start_sums))[:, is_filled]
        return has_enough_matches(row[is_filled], is_match[is_match.sum(axis=1).argmax()])

    def is_level(self, text: str) -> bool:
        """Whether `text` has failed the test so often that further tests would only cost time."""
        has_many_mismatches = self._mismatch_count > _MAX_DISTINCT_MISMATCHES + self._match_count
        if (label := self.labels.get(text)) is None:
            return has_many_mismatches
        return not label.is_presumed_total and (
            label.is_mostly_mismatched or (has_many_mismatches and not label.match_count)
        )

    def _are_totals_larger(self) -> bool:
        """Whether the presumed totals exceed the data rows in some column, as sums do, or have no values."""
        totals, data = self._presumed_totals, self._table
        is_larger = (totals.max_magnitude >= data.max_magnitude) & (
            totals.root_mean_square > _MIN_TOTAL_RATIO * data.root_mean_square
        )
        return bool(is_larger.any() or not totals.count.any())

    def is_only_last_row(self, label: _Label) -> bool:
        return label.row_indices == [self._last_value_index] and self._table.row_count > 2

    def is_summary(self, label: _Label) -> bool:
        """Decide for all rows with `label`, once every row has been added."""
        if 3 * label.match_count > 2 * len(label.row_indices):
            is_isolated = self._match_count == 1 and label.row_indices[0] < self._last_value_index
            return not (is_isolated and classify_label(label.text) in WEAK_STATISTICS)
        if label.is_presumed_total:
            return (len(label.row_indices) == 1 and not may_be_adjective(label.text)) or self._are_totals_larger()
        if len(label.row_indices) > 1 or classify_label(label.text) != "sum" or self._table.row_count < 4:
            return False
        is_filled = np.isfinite(label.first_values)
        row, other_sum = label.first_values[is_filled], (self._table.sum - label.first_values)[is_filled]
        is_match = is_rounded_from(row, other_sum)  # a total above its rows
        if self.is_only_last_row(label):  # a total that is out of date, or that includes rows deleted since
            is_match |= (row > 0.9 * other_sum) & (self._table.min[is_filled] >= 0) & (other_sum > 0)
            return bool(2 * is_match.sum() > len(row))
        return has_enough_matches(row, is_match & (row != 0))


def _parse_numbers(column: pl.Series, decimal_mark: str) -> Array:
    """Parse `column` leniently, ignoring units and thousands separators. Other cells become NaN."""
    column = column.alias("")
    if column.dtype == pl.String:
        column = column.str.replace_many(["−", "("], ["-", "-"]).str.extract(
            r"(-?\p{Sc}?[.,]?\d[\d.,' ]*(?:[eE][-+]?\d+)?)"
        )
        column = column.str.replace_all(rf"[^-+\deE{decimal_mark}]", "").str.replace(",", ".", literal=True)
    return column.cast(pl.Float64, strict=False).to_numpy()
