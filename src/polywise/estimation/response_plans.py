"""The rows and the specification of each of several responses, and their statistics from one read of the rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from polywise.data.batch import Batch
from polywise.data.data_source import DataSource
from polywise.data.pipeline import BatchPipeline
from polywise.data.source import BatchSource
from polywise.data.weights import Weights
from polywise.design.response_list import ResponseKey, ResponseList
from polywise.errors import prefix_errors
from polywise.estimation.options import FitOptions
from polywise.estimation.passes import map_reduce_batches
from polywise.estimation.spec import FitSpec, prepare_fit
from polywise.estimation.statistics import SufficientStatistics, compute_statistics


class ResponsePlan(NamedTuple):
    """What `prepare_fit` gives for one response."""

    rows: BatchPipeline
    spec: FitSpec

    @property
    def source(self) -> BatchSource:
        assert isinstance(self.rows.source, BatchSource)
        return self.rows.source


class ResponsePlans:
    """A plan for each response, created on demand."""

    def __init__(
        self, responses: ResponseList, x: Any, table: DataSource | None, options: FitOptions, weights: Weights
    ) -> None:
        has_default_predictors = "." in responses.right_side if responses.right_side else x is None
        if table is not None and has_default_predictors and options.terms is None:
            table_names = set(table.names)
            reserved = [name for name in responses.list_input_names() if name in table_names]
            options = options._replace(exclude=(*options.exclude, *reserved))
        self.responses, self._x, self._arguments = responses, x, (table, options, weights)
        self.first = self._prepare_plan(0)
        # Whether the plans differ in nothing but the column of y. An expression for the weights may read y.
        self.shares_design = not responses.has_expressions and self.first.spec.request.encoding.weights is None

    def create_plan(self, index: int) -> ResponsePlan:
        if index == 0:
            return self.first
        if not self.shares_design:
            return self._prepare_plan(index)
        source = replace(self.first.source, y=self.responses.get_field(index))
        return self.first._replace(rows=self.first.rows._replace(source=source))

    def list_plans(self) -> list[ResponsePlan]:
        return list(map(self.create_plan, range(len(self.responses.keys))))

    def _prepare_plan(self, index: int) -> ResponsePlan:
        x, y = self.responses.create_arguments(self._x, index)
        return ResponsePlan(*prepare_fit(x, y, *self._arguments))


class _BatchSelector(NamedTuple):
    """Makes one response's encoded batch from a batch that holds the columns of all."""

    x_indices: list[int]
    y_index: int
    skipped: tuple[tuple[str, str], ...]
    steps: tuple[Callable[[Batch], Batch], ...]

    def select_batch(self, shared: Batch) -> Batch:
        columns = shared.schema.columns
        schema = shared.schema._replace(
            columns=tuple(columns[index] for index in self.x_indices),
            response=columns[self.y_index],
            skipped=self.skipped,
        )
        batch = shared._replace(schema=schema, x=[shared.x[i] for i in self.x_indices], y=shared.x[self.y_index])
        for step in self.steps:
            batch = step(batch)
        return batch


def accumulate_responses(keys: Sequence[ResponseKey], plans: Sequence[ResponsePlan]) -> list[SufficientStatistics]:
    """One pass over the rows for all the responses."""
    predictors = {field.name: field for plan in plans for field in plan.source.x}
    positions = {name: index for index, name in enumerate(predictors)}
    response_fields = [plan.source.y for plan in plans if plan.source.y]
    source = replace(plans[0].source, x=[*predictors.values(), *response_fields], y=None, response_count=len(plans))
    selectors = [
        _BatchSelector([positions[field.name] for field in plan.source.x], index, plan.source.skipped, plan.rows.steps)
        for index, plan in enumerate(plans, len(predictors))
    ]
    compute = partial(_compute_batch_statistics, keys, selectors, [plan.spec for plan in plans])
    statistics = map_reduce_batches(plans[0].rows._replace(source=source, steps=()), compute, merge_statistics)
    for plan in plans:  # later passes must read ambiguous cells as this one did
        plan.source.format_hints |= source.format_hints
    return statistics


def merge_statistics(
    first: Sequence[SufficientStatistics], second: Sequence[SufficientStatistics]
) -> list[SufficientStatistics]:
    return [earlier.merge(later) for earlier, later in zip(first, second, strict=True)]


def label_errors(key: ResponseKey) -> AbstractContextManager[None]:
    """Name the response in an `InputError`."""
    return prefix_errors(f"Response {key!r}")


def _compute_batch_statistics(
    keys: Sequence[ResponseKey], selectors: Sequence[_BatchSelector], specs: Sequence[FitSpec], batch: Batch
) -> list[SufficientStatistics]:
    statistics = []
    for key, selector, spec in zip(keys, selectors, specs, strict=True):
        with label_errors(key):
            statistics.append(compute_statistics(selector.select_batch(batch), spec))
    return statistics
