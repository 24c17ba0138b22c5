"""A fit's objective and what it reached as a record, and back."""

import math

from polywise.results.fit_result import FitResult
from polywise.results.objective import LEAST_SQUARES, NO_LOSS_STATISTICS, CoefficientBound, LossStatistics, Objective
from polywise.serialization.container import require_valid
from polywise.serialization.version2 import ModelRecord, ObjectiveRecord

_OPTIONAL_FIELDS = ("value", "scale", "error_sd", "explained_norm")  # NaN is written as null


def to_objective_record(result: FitResult) -> ObjectiveRecord | None:
    objective, statistics = result.method.objective, result.loss_statistics
    if objective == LEAST_SQUARES:
        return None
    figures = [value if math.isfinite(value := getattr(statistics, name)) else None for name in _OPTIONAL_FIELDS]
    return ObjectiveRecord(
        *objective, statistics.is_converged, statistics.discounted_count, statistics.active_bounds, *figures
    )


def restore_objective(model: ModelRecord) -> Objective:
    if (record := model.objective) is None:
        return LEAST_SQUARES
    objective = Objective(record.loss, record.quantile, record.shape, tuple(map(CoefficientBound._make, record.bounds)))
    require_valid(record.quantile is None or record.loss == "squared", "a quantile fit has another loss")
    require_valid(not objective.is_robust or record.scale is not None, "a robust fit has no scale")
    return objective


def restore_loss_statistics(model: ModelRecord) -> LossStatistics:
    if (record := model.objective) is None:
        return NO_LOSS_STATISTICS
    require_valid(all(index < len(model.estimated) for index, _ in record.active_bounds), "a bound has no coefficient")
    figures = {name: value for name in _OPTIONAL_FIELDS if (value := getattr(record, name)) is not None}
    return LossStatistics(
        record.converged, **figures, discounted_count=record.discounted, active_bounds=record.active_bounds
    )
