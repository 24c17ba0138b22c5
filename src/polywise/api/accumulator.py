"""Fitting rows that arrive over time, or on many machines."""

from __future__ import annotations

import threading
from dataclasses import replace
from itertools import repeat
from numbers import Real
from typing import Any, NamedTuple, Self, Unpack

from polywise.api.fit import emit_fit_warnings
from polywise.api.model import Model
from polywise.api.responses import Responses, emit_response_warnings
from polywise.data.adapters import is_table, open_data
from polywise.data.arguments import list_later_predictors
from polywise.data.format_inference import create_format_hints
from polywise.data.input_types import ColumnLike, PredictorsLike, TableLike
from polywise.data.pipeline import require_repeatable
from polywise.data.schema import Schema
from polywise.data.weights import create_weights
from polywise.design.resolution import DesignRequest
from polywise.design.response_list import ResponseKey, find_responses
from polywise.errors import InputError
from polywise.estimation.estimator import estimate_model
from polywise.estimation.options import Degree, FitKeywords, validate_options
from polywise.estimation.response_plans import ResponsePlan, ResponsePlans, accumulate_responses, merge_statistics
from polywise.estimation.responses import estimate_response
from polywise.estimation.sandwich import requests_sandwich
from polywise.estimation.spec import FitSpec, prepare_fit
from polywise.estimation.statistics import SufficientStatistics, accumulate_statistics
from polywise.formatting import format_names
from polywise.results.responses_result import ResponsesResult


class Accumulator:
    """Takes rows in any number of parts, keeps none, and gives the model of them all.

    Args:
        degree, **keywords: as in `fit`. `"auto"` selects from sums and hashes, since the rows are gone.

    Raises:
        InputError: if an argument is invalid, or needs the rows again.

    >>> Accumulator(degree=1).update([0, 1], [1, 3]).update([2], [5]).fit().coef
    array([1., 2.])
    """

    def __init__(self, degree: Degree = "auto", **keywords: Unpack[FitKeywords]) -> None:
        self._options = validate_options(degree, **keywords)
        if self._options.drop_rows:
            raise InputError(
                "An Accumulator does not number its rows, so it takes no drop_rows. Omit them from update."
            )
        if requests_sandwich(self._options):
            require_repeatable(None, "cov_type or cluster")
        self._state: _State | None = None
        self._lock = threading.Lock()

    def __getstate__(self) -> tuple[Any, ...]:
        return self._options, self._state

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._options, self._state, self._lock = *state, threading.Lock()

    def update(
        self,
        x: PredictorsLike | None = None,
        y: ColumnLike | None = None,
        *,
        data: TableLike | None = None,
        weights: ColumnLike | None = None,
        sigma: ColumnLike | None = None,
        counts: ColumnLike | None = None,
    ) -> Self:
        """Add rows, given as in `fit`, or one row if `y` is a number.

        Raises:
            InputError: if the rows cannot be used. The accumulator then stays as it was.
        """
        predictors: Any = x
        response: Any = y
        table = None if data is None else open_data(data)
        if table is None and isinstance(y, Real):
            predictors, response = x if is_table(x) else [x], [y]
        options, row_weights = self._options, create_weights(weights, sigma, counts)
        responses = find_responses(predictors, response, table)
        keys = tuple(responses.keys) if responses else ()
        earlier = self._state.list_schemas() if self._state and self._state.keys == keys else []
        first = next(filter(None, earlier), None)
        if first and x is None and table is not None and options.terms is None:
            predictors, options = list_later_predictors(first, table), options._replace(exclude=())
        if responses:
            plans = ResponsePlans(responses, predictors, table, options, row_weights).list_plans()
        else:
            plans = [ResponsePlan(*prepare_fit(predictors, response, table, options, row_weights))]
        if first:
            plans = [_match_schema(plan, schema or first) for plan, schema in zip(plans, earlier, strict=True)]
        plans = [plan._replace(spec=plan.spec._replace(is_read_once=True)) for plan in plans]
        statistics = accumulate_responses(keys, plans) if responses else [accumulate_statistics(*plans[0])]
        return self._add_state(_State(keys, [plan.spec for plan in plans], statistics))

    def merge(self, other: Accumulator) -> Self:
        """Add the rows of `other`, which is not changed.

        Raises:
            InputError: if `other` has other arguments or columns.
        """
        if not isinstance(other, Accumulator) or other._options != self._options:
            raise InputError("Only an Accumulator made with the same arguments can be merged into this one.")
        return self if other._state is None else self._add_state(other._state)

    def fit(self) -> Model | Responses:
        """The model of the rows so far, or `Responses` if `y` held several. More can be added afterwards.

        Raises:
            InputError: if there is no usable row.
        """
        if self._state is None:
            raise InputError("There are no rows to fit. Call update first.")
        keys, specs, statistics = self._state
        if keys:
            results = ResponsesResult.from_results(
                keys, list(map(estimate_response, keys, repeat(None), specs, statistics))
            )
            emit_response_warnings(results)
            return Responses(results)
        result = estimate_model(None, specs[0], statistics[0])
        emit_fit_warnings(result)
        return Model(result)

    def _add_state(self, state: _State) -> Self:
        with self._lock:
            self._state = state if self._state is None else self._state.merge(state)
        return self


class _State(NamedTuple):
    """A specification and statistics for each response."""

    keys: tuple[ResponseKey, ...]  # empty for one response
    specs: list[FitSpec]
    statistics: list[SufficientStatistics]

    def list_schemas(self) -> list[Schema | None]:
        """The user's columns; None for a response that has had no usable row."""
        return [
            spec.create_design(statistics.schema).schema if statistics.gram.totals.row_count else None
            for spec, statistics in zip(self.specs, self.statistics, strict=True)
        ]

    def merge(self, later: _State) -> _State:
        if self.keys != later.keys:
            before, now = (f"the responses {format_names(s.keys)}" if s.keys else "one response" for s in (self, later))
            raise InputError(f"Earlier rows had {before}, and these have {now}. Give the same y each time.")
        if [spec.request for spec in self.specs] != [spec.request for spec in later.specs]:
            raise InputError(
                "These rows come with other terms or expressions than earlier ones. Give the same columns in "
                "the same order, and as numbers any dates that are inside an expression."
            )
        return later._replace(statistics=merge_statistics(self.statistics, later.statistics))


def _match_schema(plan: ResponsePlan, earlier: Schema) -> ResponsePlan:
    """Read new rows with the formats of earlier ones, and their columns in the same order."""
    source = plan.source
    source.format_hints |= create_format_hints([*earlier.columns, earlier.response])
    if plan.spec.request != DesignRequest() or sorted(earlier.names) != sorted(field.name for field in source.x):
        return plan
    fields = sorted(source.x, key=lambda field: earlier.names.index(field.name))
    return plan._replace(rows=plan.rows._replace(source=replace(source, x=fields)))
