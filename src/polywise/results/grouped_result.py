"""The outcome of a fit to each group of rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from polywise.array_types import FloatArray, IntArray
from polywise.data.batch import Batch
from polywise.data.group_keys import format_key, read_group_keys
from polywise.data.schema import Schema
from polywise.data.source import BatchSource
from polywise.errors import InputError
from polywise.formatting import format_names
from polywise.numerics.batched import sort_into_segments
from polywise.results.coefficients import list_coefficient_names
from polywise.results.fit_result import FitResult
from polywise.results.group_stack import GroupStack
from polywise.results.group_statistics import GroupStatistics
from polywise.results.inference import compute_standard_errors, explain_invalid_inference
from polywise.results.prediction import list_unread_columns


class GroupSegments(NamedTuple):
    """The rows of each group in a batch."""

    order: IntArray | None  # sorts the rows by key; None if they are sorted
    segments: IntArray  # [segment]: the group, and its first and end positions in that order


@dataclass(frozen=True, eq=False, repr=False)
class GroupedResult:
    """Groups are indexed in the sorted order of their keys."""

    schema: Schema  # the user's columns, with the levels of all groups
    by: tuple[str, ...]
    key_columns: list[list[Any]]  # a list for each of `by`
    statistics: GroupStatistics
    get_result: Callable[[int], FitResult | None]  # None for a group with no usable row
    stacks: Sequence[GroupStack] = ()  # the same fits as arrays, for the groups that have that form

    def get_key(self, index: Any) -> Any:
        key = tuple(column[index] for column in self.key_columns)
        return key[0] if len(key) == 1 else key

    def list_keys(self, mask: Any) -> list[Any]:
        return [self.get_key(index) for index in np.flatnonzero(mask)]

    def iter_results(self) -> Iterator[FitResult]:
        return filter(None, map(self.get_result, range(len(self.statistics.n))))

    def find_index(self, key: tuple[Any, ...]) -> int | None:
        return self._indices.get(tuple(map(format_key, key)))

    def compute_standard_errors(self) -> dict[str, FloatArray]:
        """By term, for each group: NaN where its model lacks the term. Empty if the method admits none."""
        is_pending = self.statistics.n > 0
        errors: dict[str, FloatArray] = defaultdict(lambda: np.full(len(is_pending), np.nan))
        for stack in self.stacks:
            if explain_invalid_inference(stack.create_result(0)):
                return {}
            is_pending[stack.groups] = stack.correlations != 0
            for name, column in stack.compute_standard_errors().items():
                errors[name][stack.groups] = column
        for group in np.flatnonzero(is_pending).tolist():
            if (result := self.get_result(group)) and not explain_invalid_inference(result):
                for name, error in zip(list_coefficient_names(result), compute_standard_errors(result), strict=True):
                    errors[name][group] = error
        return errors

    def locate_rows(self, source: BatchSource, batch: Batch) -> GroupSegments:
        batch.check_values()
        keys, codes = read_group_keys(source.keys, [batch.keys])
        order, offsets = sort_into_segments(codes, len(keys[0]))
        groups = self._find_indices(keys)
        has_rows = offsets[:-1] < offsets[1:]
        if source.unseen != "nan" and (is_unknown := has_rows & (groups < 0)).any():
            key, known = [column[is_unknown.argmax()] for column in keys], self.list_keys(self.statistics.n)
            raise InputError(
                f"There is no model for the group {format_names(key)}. The groups are {format_names(known)}."
            )
        return GroupSegments(order, np.column_stack([groups, offsets[:-1], offsets[1:]])[has_rows & (groups >= 0)])

    def split_batch(
        self, source: BatchSource, batch: Batch, located: GroupSegments | None = None, interval_kind: str | None = None
    ) -> Iterator[tuple[FitResult, Any, Batch]]:
        """For each group among a batch's rows, or among `located`: its fit, the indices of its rows, and those rows."""
        order, segments = located or self.locate_rows(source, batch)
        for group, start, stop in segments.tolist():
            if result := self.get_result(group):
                rows = slice(start, stop) if order is None else order[start:stop]
                unread = list_unread_columns(result, interval_kind)
                yield result, rows, batch.take_rows(rows).align_columns(result.schema.columns, source.unseen, unread)

    def _find_indices(self, keys: list[list[Any]]) -> IntArray:
        """-1 for a key that the fit did not have."""
        pairs = zip(keys, self.key_columns, strict=False)
        if keys == self.key_columns and all({*map(type, new)} == {*map(type, old)} for new, old in pairs):
            return np.arange(len(keys[0]))
        labels = zip(*(map(format_key, column) for column in keys), strict=True)
        return np.array([self._indices.get(label, -1) for label in labels], np.int64)

    @cached_property
    def _indices(self) -> dict[tuple[str, ...], int]:
        labels = zip(*(map(format_key, column) for column in self.key_columns), strict=True)
        return {label: index for index, label in enumerate(labels)}
