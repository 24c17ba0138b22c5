"""A `GroupedResult` as a record of the current version, and back."""

import datetime as dt
from bisect import bisect_right
from functools import reduce
from typing import Any

import numpy as np

from polywise.data.schema import merge_columns
from polywise.results.fit_result import FitResult
from polywise.results.group_statistics import GroupStatistics
from polywise.results.grouped_result import GroupedResult
from polywise.serialization.container import require_valid
from polywise.serialization.models import restore_result, to_model_record
from polywise.serialization.stacks import restore_stack, to_stack_record
from polywise.serialization.version2 import GroupsRecord, ModelRecord, TimeKey

_MIN_STACK_SIZE = 100  # fewer groups are written one by one, which people can read


def to_groups_record(groups: GroupedResult) -> GroupsRecord:
    stacks = [stack for stack in groups.stacks if len(stack.groups) >= _MIN_STACK_SIZE]
    is_separate = groups.statistics.n > 0
    for stack in stacks:
        is_separate[stack.groups] = False
    models: list[ModelRecord | None] = [None] * len(is_separate)
    for group in np.flatnonzero(is_separate).tolist():
        models[group] = to_model_record(result) if (result := groups.get_result(group)) else None
    keys = [list(map(_to_key_record, column)) for column in groups.key_columns]
    return GroupsRecord(groups.by, keys, models, list(map(to_stack_record, stacks)))


def restore_groups(record: GroupsRecord) -> GroupedResult:
    count, stacks = len(record.models), list(map(restore_stack, record.stacks))
    require_valid([len(column) for column in record.keys] == [count] * len(record.by), "keys do not match models")
    stacked = np.concatenate([np.empty(0, np.int64), *(stack.groups for stack in stacks)])
    require_valid(bool((np.diff(stacked, prepend=-1, append=count) > 0).all()), "the stacked groups are out of order")
    separate = np.setdiff1d(np.arange(count), stacked, assume_unique=True)
    results = {group: restore_result(model) if (model := record.models[group]) else None for group in separate.tolist()}
    schemas = [*(result.schema for result in results.values() if result), *(stack.design.schema for stack in stacks)]
    require_valid(len({tuple(schema.names) for schema in schemas}) == 1, "the models have different columns")
    require_valid(all(stack.design == stacks[0].design for stack in stacks), "the stacks have different designs")

    def get_result(group: int) -> FitResult | None:
        if group in results:
            return results[group]
        stack = stacks[bisect_right(stacks, group, key=lambda stack: stack.groups[0]) - 1]
        return stack.create_result(int(stack.groups.searchsorted(group)))

    columns = tuple(reduce(merge_columns, each) for each in zip(*(schema.columns for schema in schemas), strict=True))
    keys = [[key.date or key.duration if type(key) is TimeKey else key for key in column] for column in record.keys]
    parts = [*(stack.compute_statistics() for stack in stacks), *map(GroupStatistics.from_result, results.values())]
    statistics = GroupStatistics.concatenate_parts(parts).take_groups(
        np.argsort(np.append(stacked, separate), kind="stable")
    )
    return GroupedResult(schemas[0]._replace(columns=columns), record.by, keys, statistics, get_result, stacks)


def _to_key_record(key: Any) -> Any:
    if isinstance(key, dt.datetime):
        return TimeKey(date=key)
    return TimeKey(duration=key) if isinstance(key, dt.timedelta) else key
