"""The fits of several responses to the same predictors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from polywise.array_types import FloatArray
from polywise.data.batch import Batch, UnseenPolicy
from polywise.data.schema import Column, Schema, merge_columns
from polywise.design.response_list import ResponseKey
from polywise.formatting import format_names
from polywise.results.fit_result import FitResult
from polywise.results.group_statistics import GroupStatistics
from polywise.results.notes import describe_dropped_rows, list_fit_warnings
from polywise.results.prediction import Predictor, find_unread_columns, list_unread_columns

_MAX_LISTED_RESPONSES = 8
_MAX_DISTINCT_WARNINGS = 4


class ResponsesResult(NamedTuple):
    keys: Sequence[ResponseKey]
    statistics: GroupStatistics  # a value for each response
    get_result: Callable[[int], FitResult]  # may create it on demand
    # The indices of responses with the same rows, terms and method, which therefore have the same warnings.
    partitions: Sequence[Sequence[int]]

    @classmethod
    def from_results(cls, keys: Sequence[ResponseKey], results: list[FitResult]) -> ResponsesResult:
        statistics = GroupStatistics.concatenate_parts(list(map(GroupStatistics.from_result, results)))
        return cls(keys, statistics, results.__getitem__, [[index] for index in range(len(keys))])

    def list_results(self) -> list[FitResult]:
        return list(map(self.get_result, range(len(self.keys))))

    def iter_representatives(self) -> Iterator[tuple[FitResult, Sequence[int]]]:
        return ((self.get_result(indices[0]), indices) for indices in self.partitions)


class ResponsesPredictor:
    """Predicts every response from one read of the rows, and warns of extrapolation at most once."""

    def __init__(self, results: Sequence[FitResult], unseen: UnseenPolicy = "error") -> None:
        self._results, self._unseen, self._should_warn = results, unseen, True
        self.schema = merge_schemas([result.schema for result in results])
        self.unused_columns = find_unread_columns(self.schema, results)

    def predict_values(self, batch: Batch) -> FloatArray:
        """[response, row]"""
        values = np.empty((len(self._results), batch.size))
        for index, result in enumerate(self._results):
            predictor = Predictor(result, self._should_warn, self._unseen)
            values[index] = predictor.predict_values(select_model_columns(batch, result, self._unseen))[0]
            self._should_warn &= not predictor.has_warned
        return values


def merge_schemas(schemas: Sequence[Schema]) -> Schema:
    """Every column and level that some model has. They differ after a search, or where responses lack rows."""
    by_name: dict[str, list[Column]] = {}
    for schema in schemas:
        for column in schema.columns:
            by_name.setdefault(column.name, []).append(column)
    return schemas[0]._replace(columns=tuple(reduce(merge_columns, columns) for columns in by_name.values()))


def select_model_columns(
    batch: Batch, result: FitResult, unseen: UnseenPolicy, interval_kind: str | None = None
) -> Batch:
    """One model's columns, from a batch with the merged schema."""
    schema = result.schema
    if batch.schema.columns != schema.columns:
        indices = list(map(batch.schema.names.index, schema.names))
        columns = tuple(batch.schema.columns[index] for index in indices)
        batch = batch._replace(schema=batch.schema._replace(columns=columns), x=[batch.x[index] for index in indices])
    return batch.align_columns(schema.columns, unseen, list_unread_columns(result, interval_kind))


def list_response_warnings(responses: ResponsesResult) -> list[str]:
    """The warnings of all the fits, each kind once."""
    indices_by_message: dict[str, list[int]] = {}
    dropped_messages = set()
    for result, indices in responses.iter_representatives():
        dropped_messages.add(dropped := describe_dropped_rows(result.dropped_count, result.missing_counts))
        for message in list_fit_warnings(result):
            if message != dropped:
                indices_by_message.setdefault(message, []).extend(indices)
    messages = [label_message(responses.keys, indices, message) for message, indices in indices_by_message.items()]
    if (extra_count := len(messages) - _MAX_DISTINCT_WARNINGS) > 0:
        messages[_MAX_DISTINCT_WARNINGS:] = [f"{extra_count:,} more warnings are in the summaries of the models."]
    dropped = dropped_messages.pop() if len(dropped_messages) == 1 else _describe_dropped_counts(responses)
    return [dropped] * bool(dropped) + messages


def label_message(keys: Sequence[ResponseKey], indices: Sequence[int], message: str) -> str:
    """Name the responses that a message is about, unless it is about all of them."""
    if len(indices) == len(keys):
        return message
    names = format_names([keys[index] for index in sorted(indices)], _MAX_LISTED_RESPONSES)
    return f"Response{'s' * (len(indices) > 1)} {names}: {message}"


def _describe_dropped_counts(responses: ResponsesResult) -> str:
    counts = responses.statistics.dropped_count
    indices = np.flatnonzero(counts).tolist()
    listed = ", ".join(f"{counts[i]:,.0f} for {responses.keys[i]!r}" for i in indices[:_MAX_LISTED_RESPONSES])
    extra_count = len(indices) - _MAX_LISTED_RESPONSES
    more = f", and others for {extra_count:,} more responses" if extra_count > 0 else ""
    return f"Rows were dropped for a missing value, separately for each response: {listed}{more}."
