"""The fits of several responses. Each gets the result that `estimate_model` gives it alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polywise.array_types import IntArray
from polywise.data.pipeline import BatchPipeline
from polywise.design.response_list import ResponseKey
from polywise.estimation.estimator import estimate_model
from polywise.estimation.response_plans import ResponsePlans, accumulate_responses, label_errors
from polywise.estimation.shared_responses import SharedFit, fit_shared_responses, supports_shared_fit
from polywise.estimation.spec import FitSpec
from polywise.estimation.statistics import SufficientStatistics
from polywise.results.fit_result import FitResult
from polywise.results.group_statistics import GroupStatistics
from polywise.results.responses_result import ResponsesResult


class _ResultLookup(NamedTuple):
    created_results: dict[int, FitResult]
    shared_fits: list[SharedFit]
    locations: IntArray  # for each response of a shared fit: the index of the fit, and its own index in that fit

    def get_result(self, index: int) -> FitResult:
        if index in self.created_results:
            return self.created_results[index]
        fit_index, member = self.locations[index]
        return self.shared_fits[fit_index].create_result(member)  # type: ignore[no-any-return]


def estimate_responses(plans: ResponsePlans) -> ResponsesResult:
    keys = plans.responses.keys
    shared_fits = fit_shared_responses(plans) if supports_shared_fit(plans) else []
    locations = np.full((len(keys), 2), -1)
    for fit_index, fit in enumerate(shared_fits):
        locations[fit.indices, 0], locations[fit.indices, 1] = fit_index, np.arange(len(fit.indices))
    separate_results = _estimate_separately(plans, np.flatnonzero(locations[:, 0] < 0).tolist())
    partitions = [*(fit.indices.tolist() for fit in shared_fits), *([index] for index in separate_results)]
    parts = [*(fit.statistics for fit in shared_fits), *map(GroupStatistics.from_result, separate_results.values())]
    statistics = parts[0]
    if len(parts) > 1:
        statistics = GroupStatistics.concatenate_parts(parts).take_groups(np.argsort(np.concatenate(partitions)))
    representatives = {int(fit.indices[0]): fit.create_result(0) for fit in shared_fits}  # the warnings need them
    lookup = _ResultLookup(separate_results | representatives, shared_fits, locations)
    return ResponsesResult(keys, statistics, lookup.get_result, partitions)


def estimate_response(
    key: ResponseKey, rows: BatchPipeline | None, spec: FitSpec, statistics: SufficientStatistics | None
) -> FitResult:
    with label_errors(key):
        return estimate_model(rows, spec, statistics)


def _estimate_separately(plans: ResponsePlans, indices: list[int]) -> dict[int, FitResult]:
    keys, selected_plans = [plans.responses.keys[index] for index in indices], list(map(plans.create_plan, indices))
    rows, spec = plans.first
    statistics: Sequence[SufficientStatistics | None] = [None] * len(keys)
    # A search over terms or weights would not use the statistics of a first pass.
    is_search = spec.request.selects_weights or spec.selects_terms(len(plans.first.source.x))
    if not rows.is_repeatable or not (rows.is_in_memory or is_search):
        statistics = accumulate_responses(keys, selected_plans)
    return {
        index: estimate_response(key, *plan, part)
        for index, key, plan, part in zip(indices, keys, selected_plans, statistics, strict=True)
    }
