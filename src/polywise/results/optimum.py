"""The best point that the data support: in the fitted range, with leverage at most 1."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from polywise.errors import InputError
from polywise.formatting import escape_control_characters
from polywise.results.conditional import ConditionalModel, decode_value
from polywise.results.fit_result import FitResult
from polywise.results.inference import explain_missing_intervals
from polywise.results.messages import format_interval, format_values
from polywise.results.optimizer import BoundedOptimizer
from polywise.results.prediction import Predictor


class Point(tuple[Any, ...]):
    """A value for each of several columns: a tuple that also takes a column's name, and that `dict` accepts."""

    _values_by_name: dict[str, Any]

    @classmethod
    def from_mapping(cls, values: dict[str, Any]) -> Point:
        point = cls(values.values())
        point._values_by_name = values
        return point

    def keys(self) -> list[str]:
        return list(self._values_by_name)

    def __getitem__(self, key: Any) -> Any:
        return self._values_by_name[key] if isinstance(key, str) else super().__getitem__(key)

    def __repr__(self) -> str:
        return f"Point({self._values_by_name})"


@dataclass(frozen=True, repr=False)
class Optimum:
    """`lower` and `upper` bound the curve at `x`. Where the fit has no intervals they are NaN, and `note` says why."""

    x: Any  # of the free column, or a `Point` of several
    y: float
    lower: float
    upper: float
    on_boundary: bool  # whether the data end here, so that a better point may lie beyond them
    row: dict[str, Any]  # every column, fixed ones too, as `predict` takes them
    goal: str
    response: str
    level: float
    note: str = ""

    def __repr__(self) -> str:
        y, lower, upper = format_values(self.y, self.lower, self.upper)
        point = ", ".join(f"{name} = {format_values(value)[0]}" for name, value in self.row.items())
        interval = format_interval(lower, upper, self.level, self.note)
        edge = ", on the edge of the data" if self.on_boundary else ""
        return escape_control_characters(f"{self.goal} {self.response} = {y} ({interval}) at {point}{edge}")


def find_optimum(result: FitResult, goal: str, at: Mapping[Any, Any] | None, level: float) -> Optimum:
    """The highest or the lowest point over the columns of numbers and dates that `at` leaves free."""
    model, columns = ConditionalModel(result, at), result.schema.columns
    point, is_on_boundary = locate_optimum(model, goal)
    batch, predictor = model.create_batch(list(range(len(point))), point[:, None]), Predictor(result, should_warn=False)
    if note := explain_missing_intervals(result):
        lower, upper, y = np.nan, np.nan, predictor.predict_values(batch).item()
    else:
        lower, upper, y = predictor.predict_interval(batch, "confidence", level)[:, 0].tolist()
    row = {column.name: decode_value(column, stored) for column, stored in zip(columns, point, strict=True)}
    x = Point.from_mapping({columns[index].name: row[columns[index].name] for index in model.free_columns})
    return Optimum(
        x if len(x) > 1 else x[0], y, lower, upper, is_on_boundary, row, goal, result.design.response_name, level, note
    )


def locate_optimum(model: ConditionalModel, goal: str) -> tuple[Any, bool]:
    """The stored value of every column, and whether the point is on the boundary of the supported region."""
    if goal not in ("max", "min"):
        raise InputError(f'goal must be "max" or "min", got {goal!r}.')
    if not model.free_columns:
        raise InputError("There is no column to vary. It takes one of numbers or dates that is not in at.")
    result, transform = model.result, model.result.design.encoding.response
    is_decreasing = transform and transform.differentiate_inverse(np.array([result.response_mean])).item() < 0
    optimizer = BoundedOptimizer(
        model, _list_varying_columns(model), 1 if (goal == "min") != bool(is_decreasing) else -1
    )
    best = optimizer.find_minimum()
    if best is None:
        raise InputError(
            "No feasible point has leverage <= 1 with these columns fixed. "
            "Fix them, with at, at values more like those of the fitted rows."
        )
    point = model.point.copy()
    point[optimizer.columns] = best
    return point, optimizer.is_on_boundary(best)


def _list_varying_columns(model: ConditionalModel) -> list[int]:
    """The free columns that can move the curve. The others stay at a central value."""
    result, solution = model.result, model.result.solution
    variables = {
        v for index in {*solution.estimated} - {*solution.aliased} for v in solution.terms.members[index].numeric
    }
    used = {column for variable in variables for column in result.design.list_source_columns(variable)}
    return [c for c in model.free_columns if c in used and result.ranges.minimum[c] < result.ranges.maximum[c]]
