"""Calibration: the x that gives an observed y, with its inversion interval."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from polywise.array_types import Array, BoolArray, FloatArray, IntArray
from polywise.data.adapters import is_table
from polywise.data.batch import concatenate_batches
from polywise.data.model_arguments import create_model_source
from polywise.data.schema import Column
from polywise.data.weights import NO_WEIGHTS, Weights
from polywise.errors import InputError
from polywise.formatting import escape_control_characters, format_names
from polywise.results.conditional import ConditionalModel, decode_value
from polywise.results.evaluation import evaluate_variance
from polywise.results.fit_result import FitResult
from polywise.results.inference import compute_half_width, explain_missing_intervals
from polywise.results.inversion import Inverter
from polywise.results.messages import format_interval, format_values
from polywise.results.prediction import compute_observation_variance
from polywise.table import Table


@dataclass(frozen=True, repr=False)
class Root:
    """An x that gives the y, and the interval around it whose prediction intervals contain that y.

    All three are dates for a date column. An end that does not exist is -inf or inf. Where the fit has
    no intervals both are NaN, and `note` says why.
    """

    x: Any
    lower: Any
    upper: Any
    column: str
    level: float
    note: str = ""
    in_range: bool = True

    def __repr__(self) -> str:
        ends = {"below": self.lower, "above": self.upper}
        unbounded = [side for side, end in ends.items() if isinstance(end, float) and math.isinf(end)]
        x, lower, upper = format_values(self.x, self.lower, self.upper)
        remark = f": unbounded {' and '.join(unbounded)}" if unbounded else ""
        interval, location = (
            format_interval(lower, upper, self.level, self.note),
            ", outside the fitted range" * (not self.in_range),
        )
        return f"{escape_control_characters(self.column)} = {x} ({interval}{remark}){location}"


class InversionOptions(NamedTuple):
    level: float = 0.95
    readings: int = 1
    at: Mapping[Any, Any] | None = None
    weights: Weights = NO_WEIGHTS
    extrapolate: bool = False


class _Roots(NamedTuple):
    """An entry for each root, in stored values."""

    indices: IntArray  # of its y
    x: FloatArray
    ends: FloatArray  # [lower or upper, root]
    is_in_range: BoolArray


def solve_value(result: FitResult, y: Any, options: InversionOptions) -> list[Root]:
    """Every root for one value, ascending."""
    if not isinstance(value := y.item() if isinstance(y, np.ndarray) else y, Real) or not math.isfinite(value):
        raise InputError(f"y must be one finite number or an array, got {y!r}.")
    column, roots = _find_roots(result, np.array([value], np.float64), options, False)
    note = explain_missing_intervals(result)
    return [
        Root(*(decode_value(column, stored) for stored in values), column.name, options.level, note, is_in_range)  # type: ignore[call-arg]
        for *values, is_in_range in zip(roots.x, *roots.ends, roots.is_in_range.tolist(), strict=True)
    ]


def solve_values(result: FitResult, y: Any, options: InversionOptions) -> Table:
    """A row for each value. `x` and its interval are missing unless there is exactly one root."""
    values = read_responses(result, y)
    column, roots = _find_roots(result, values, options, True)
    root_counts = np.bincount(roots.indices, minlength=len(values))
    is_unique = root_counts[roots.indices] == 1
    stored = np.full((3, len(values)), np.nan)
    stored[:, roots.indices[is_unique]] = np.vstack([roots.x, roots.ends])[:, is_unique]
    is_in_range = np.bincount(roots.indices, roots.is_in_range, len(values)) > 0
    x, lower, upper = (_decode_values(column, row) for row in stored)
    note = f"No intervals: {reason}." if (reason := explain_missing_intervals(result)) else ""
    return Table(
        {"y": values, "x": x, "lower": lower, "upper": upper, "in_range": is_in_range, "root_count": root_counts}, note
    )


def read_responses(result: FitResult, y: Any) -> FloatArray:
    """A column of y in any form, read as the response was in the fit."""
    if not is_table(y) and len(shape := np.shape(y)) > 1 and shape[1:] != (1,):
        raise InputError(
            f"y must be one number or one column, but has the shape {shape}. Flatten it, or pick a column."
        )
    schema = result.schema._replace(columns=(result.schema.response,), has_names=False)
    batch = concatenate_batches(list(create_model_source(schema, y).iter_batches()))
    batch.check_values()
    return batch.x[0].astype(np.float64) + float(schema.response.offset)


def _find_roots(
    result: FitResult, y_values: FloatArray, options: InversionOptions, is_batch: bool
) -> tuple[Column, _Roots]:
    readings = options.readings
    if not isinstance(readings, Real) or not 1 <= readings < math.inf or readings % 1:
        raise InputError(f"readings must be an integer >= 1, got {readings!r}.")
    model, targets = ConditionalModel(result, options.at), _encode_targets(result, y_values)
    index = _get_unknown_column(model)
    inverter, column = Inverter(model, index), result.schema.columns[index]
    if not is_batch and inverter.is_flat_at(targets.item()):
        raise InputError(
            f"The curve is flat at that y, so every {column.name!r} gives it. Solve for a column that moves y."
        )
    indices, x = inverter.find_roots(targets, options.extrapolate)
    ends = np.full((2, len(x)), np.nan)
    if not explain_missing_intervals(result):
        half_width, weights = compute_half_width(result, options.level), _read_weights(options.weights, len(targets))

        def compute_variances(stored: FloatArray, row_weights: FloatArray | None = None) -> Any:
            batch = model.create_batch([index], stored[None])
            y = (
                result.design.decode_response(model.evaluate([index], stored[None]).fitted)
                if result.design.encoding.weights
                else stored
            )
            if row_weights is not None:
                batch = batch._replace(
                    schema=batch.schema._replace(weight_kind=options.weights.kind), weight=row_weights
                )
            return compute_observation_variance(result, batch, y) / readings

        def compute_margins(stored: FloatArray) -> FloatArray:
            variances = evaluate_variance(result, model.create_batch([index], stored[None]).x).leverage
            return half_width**2 * (variances + compute_variances(stored) if weights is None else variances)

        fixed_variances = (
            np.zeros(len(x)) if weights is None else half_width**2 * compute_variances(x, weights[indices])
        )
        ends = (
            inverter.find_intervals(targets[indices], x, fixed_variances, compute_margins)
            if half_width
            else np.array([x, x])
        )
    return column, _Roots(indices, x, ends, (inverter.low <= x) & (x <= inverter.high))


def _encode_targets(result: FitResult, y: FloatArray) -> FloatArray:
    """NaN for a y that the model never predicts, such as a negative one under the response y^2."""
    design = result.design
    targets = design.encode_response(y)
    if design.encoding.response is None:
        return targets
    y_range = design.decode_response(np.array(result.ranges.get_bounds(-1)))
    return np.where(
        np.abs(design.decode_response(targets) - y) <= 1e-6 * (abs(y) + abs(y_range).max()), targets, np.nan
    )


def _read_weights(weights: Weights, count: int) -> FloatArray | None:
    if weights.values is None:
        return None
    try:
        values = np.broadcast_to(np.asarray(weights.values, np.float64).ravel(), count)
    except (TypeError, ValueError):
        raise InputError(
            f"{weights.kind.argument} must be one number, or one for each y, got {weights.values!r}."
        ) from None
    if not ((values > 0) & (values < np.inf)).all():
        raise InputError(f"{weights.kind.argument} must be finite and above 0, got {weights.values!r}.")
    return values


def _get_unknown_column(model: ConditionalModel) -> int:
    result = model.result
    unfixed = [index for index in result.active_columns or model.free_columns if index not in model.fixed_values]
    if not {*unfixed} & {*model.free_columns}:
        raise InputError("There is no column to solve for. It takes one of numbers or dates that is not in at (--at).")
    if len(unfixed) > 1:
        raise InputError(
            f"solve requires exactly one free column, got {format_names([result.schema.names[i] for i in unfixed])}. "
            "Fix all but one column of numbers or dates with at={column: value} (--at COL=VALUE)."
        )
    return unfixed[0]


def _decode_values(column: Column, stored: FloatArray) -> Array:
    values = stored + float(column.offset)
    if column.kind != "date":
        return values
    return np.where(np.abs(values) < 2.0**62, np.round(values), np.nan).astype("datetime64[us]")
