"""A model with some of its columns fixed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from polywise.array_types import FloatArray, WeightKind
from polywise.data.batch import Batch
from polywise.data.column_names import resolve_column_name
from polywise.data.model_arguments import create_model_source
from polywise.data.schema import Column, to_datetime
from polywise.errors import InputError
from polywise.numerics.evaluation.prediction import Evaluation
from polywise.numerics.root_finding import find_sign_changes
from polywise.results.evaluation import compute_gradient, evaluate_columns
from polywise.results.fit_result import FitResult
from polywise.results.prediction import Predictor

_MAX_DATE = 2.0**62  # microseconds; NumPy's dates end soon after
# Along a column inside an expression, the model is approximated by polynomials of this degree on this many pieces.
_PIECE_DEGREE, _PIECE_COUNT = 12, 256


class ConditionalModel:
    """The columns in `at` keep their values, and other categorical columns their reference level.

    The other numeric columns are `free_columns`. All values are stored ones, on the scale of the fitted response.
    """

    def __init__(self, result: FitResult, at: Mapping[Any, Any] | None) -> None:
        self.result, columns = result, result.schema.columns
        self.fixed_values = read_fixed_values(result, at)
        self.free_columns = [index for index in result.design.numeric_columns if index not in self.fixed_values]
        is_categorical = [column.is_categorical for column in columns]
        self.point = np.where(is_categorical, 0, result.solution.basis.nodes[: len(columns), 0])
        self.point[list(self.fixed_values)] = list(self.fixed_values.values())
        if self.fixed_values:  # warn of a value far outside the range, though not of where the free columns start
            batch = self.create_batch([], np.empty((0, 1)))
            Predictor(result, should_warn=not _is_in_range(result, self.point)).evaluate(batch)

    def create_batch(self, columns: list[int], x: FloatArray) -> Batch:
        """The rows at which `columns` take the values x[column, row]."""
        rows = np.repeat(self.point[:, None], x.shape[1], axis=1)
        rows[columns] = x
        return Batch(self.result.schema._replace(weight_kind=WeightKind.NONE), list(rows), None, None, (), 0)

    def evaluate(self, columns: list[int], x: FloatArray, with_leverage: bool = False) -> Evaluation:
        return evaluate_columns(self.result, self.create_batch(columns, x).x, with_leverage)

    def compute_gradient(self, columns: list[int], x: FloatArray) -> FloatArray:
        """[column, row]: the derivative with respect to the stored value of each of `columns`."""
        gradient = compute_gradient(self.result, self.create_batch(columns, x).x, columns)
        return gradient / self.result.scaling.scale[columns, None]

    def is_polynomial(self, column: int) -> bool:
        design = self.result.design
        return not any(column in design.list_source_columns(v) for v in range(len(self.point), len(design.variables)))

    def get_degree(self, column: int) -> int:
        """Of the model along a column, between neighboring breakpoints."""
        power = int(self.result.solution.terms.max_powers[column])
        return power if self.is_polynomial(column) else power + _PIECE_DEGREE

    def list_breakpoints(self, column: int) -> FloatArray:
        """Ascending values in the fitted range: both ends, and some from every cluster and tail."""
        solution, (low, high) = self.result.solution, self.result.ranges.get_bounds(column)
        breakpoints = np.union1d([low, high], solution.basis.nodes[column, : solution.terms.max_powers[column] + 1])
        if self.is_polynomial(column):
            return breakpoints
        logarithmic = np.geomspace(low, high, _PIECE_COUNT // 4) if low > 0 else np.empty(0)
        return np.unique(np.clip([*breakpoints, *np.linspace(low, high, _PIECE_COUNT), *logarithmic], low, high))

    def find_turning_points(self, column: int, breakpoints: FloatArray | None = None) -> FloatArray:
        """The first and last breakpoint and, between them, each point at which the slope changes sign."""
        breakpoints = self.list_breakpoints(column) if breakpoints is None else breakpoints
        degree = self.get_degree(column) - 1
        turns = find_sign_changes(lambda x: self.compute_gradient([column], x[None])[0], degree, breakpoints)
        return np.union1d(breakpoints[[0, -1]], turns)


def read_fixed_values(result: FitResult, at: Mapping[Any, Any] | None) -> dict[int, float]:
    """The argument `at`, as stored values by column index."""
    schema = result.schema
    if at is not None and not hasattr(at, "items"):
        raise InputError(f"at must map columns to values, as in at={{{schema.names[-1]!r}: ...}}, got {at!r}.")
    fixed: dict[int, float] = {}
    for key, value in () if at is None else at.items():
        index = schema.names.index(name := resolve_column_name(key, schema.names))
        if index in fixed or np.ndim(value):
            raise InputError(f"at has more than one value for {name!r}. Give it one.")
        (batch,) = create_model_source(
            schema._replace(columns=schema.columns[index : index + 1], has_names=True), {name: value}
        ).iter_batches()
        batch.check_values()
        fixed[index] = float(batch.x[0][0])
        if np.isnan(fixed[index]):
            raise InputError(f"at has no value for {name!r}. Give it one.")
    return fixed


def decode_value(column: Column, stored: float) -> Any:
    """A stored value as users know it: a number, a date or a level. No date stands for infinity or NaN."""
    if column.is_categorical:
        return column.levels[int(stored)]
    value = float(stored) + column.offset
    if column.kind == "date":
        return to_datetime(value) if abs(value) < _MAX_DATE else value * np.inf
    return value


def _is_in_range(result: FitResult, point: FloatArray) -> bool:
    low, high = (bounds[: len(point)] for bounds in result.fitted_range)
    return bool(((low <= point) & (point <= high)).all())
