"""Predictions, derivatives and intervals for batches of new rows, in the units of y."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from polywise.array_types import BoolArray, FloatArray, WeightKind
from polywise.data.batch import MEAN_LEVEL_CODE, Batch
from polywise.data.schema import Schema
from polywise.design.evaluation import evaluate_expression
from polywise.design.expression import list_columns
from polywise.errors import ExtrapolationWarning, InputError, emit_warning
from polywise.numerics.evaluation.prediction import Evaluation
from polywise.numerics.kernels.row_blocks import InvalidRowError
from polywise.results.evaluation import (
    compute_gradient,
    evaluate_columns,
    evaluate_variance,
    find_outside_rows,
    find_undetermined_rows,
)
from polywise.results.extrapolation import describe_extrapolation
from polywise.results.fit_result import FitResult
from polywise.results.inference import compute_half_width


class Predictor:
    """Predicts batch after batch of the user's columns, and warns of extrapolation at most once."""

    def __init__(self, result: FitResult, should_warn: bool = True, unseen: str = "error") -> None:
        self._result, self._should_warn, self._averages_levels = result, should_warn, unseen == "mean"
        self.has_warned = False

    def evaluate(self, batch: Batch, with_variance: bool = False) -> Evaluation:
        """On the scale of the fitted response."""
        try:
            evaluate_rows = evaluate_variance if with_variance else evaluate_columns
            evaluation = evaluate_rows(self._result, batch.x, first_row=batch.first_row)
        except InvalidRowError:
            batch.check_values()
            raise
        if self._should_warn and not self.has_warned:
            message = describe_extrapolation(self._result, batch, evaluation)
            if message:
                self.has_warned = True
                emit_warning(message, ExtrapolationWarning)
        return evaluation

    def predict_values(self, batch: Batch) -> FloatArray:
        """[1, row]"""
        fitted = self._average_levels(batch, 0) if self._averages_levels else self.evaluate(batch).fitted
        return self._result.design.decode_response(fitted)[None]

    def predict_gradient(self, batch: Batch) -> FloatArray:
        """[numeric column, row]"""
        design, fitted = self._result.design, self.evaluate(batch).fitted
        gradient = compute_gradient(self._result, batch.x, design.numeric_columns)
        return (
            gradient * design.encoding.response.differentiate_inverse(fitted) if design.encoding.response else gradient
        )

    def predict_interval(self, batch: Batch, kind: str, level: float) -> FloatArray:
        """[lower end, upper end or prediction, row]"""
        if kind not in ("prediction", "confidence"):
            raise InputError(f'kind must be "prediction" or "confidence", got {kind!r}.')
        result, half_width = self._result, compute_half_width(self._result, level)
        fitted, variance, _ = self.evaluate(batch, with_variance=True)
        predictions = result.design.decode_response(fitted)
        if kind == "prediction":
            variance += compute_observation_variance(result, batch, predictions)
        margin = np.sqrt(variance, out=variance)
        margin *= half_width
        if result.solution.null_polynomial is not None:
            margin[find_undetermined_rows(result, batch.x)] = np.inf
        return np.array([*result.design.decode_interval(fitted, margin), predictions])

    def predict_flagged(self, batch: Batch, kind: str | None, level: float) -> tuple[FloatArray, BoolArray]:
        """[prediction, and the ends of an interval if `kind` is given; row], and the rows outside the fitted range."""
        values = self.predict_interval(batch, kind, level)[[2, 0, 1]] if kind else self.predict_values(batch)
        return values, find_outside_rows(self._result, batch.x)

    def _average_levels(self, batch: Batch, position: int) -> FloatArray:
        """The fit, averaged over the levels at `MEAN_LEVEL_CODE`, from categorical column `position` on."""
        result = self._result
        categorical = [index for index, column in enumerate(result.schema.columns) if column.is_categorical]
        if position == len(categorical):
            return self.evaluate(batch).fitted
        column = categorical[position]
        if not (is_unseen := batch.x[column] == MEAN_LEVEL_CODE).any():
            return self._average_levels(batch, position + 1)
        if not result.level_weights:
            raise InputError('unseen="mean" needs level frequencies, which this model file lacks. Fit it again.')
        fitted, unseen = np.zeros(batch.size), batch.take_rows(is_unseen)
        fitted[~is_unseen] = self._average_levels(batch.take_rows(~is_unseen), position + 1)
        weights = result.level_weights[position] or (1.0,)  # a column without terms has none
        for level, weight in enumerate(weights):
            x = [*unseen.x[:column], np.full(unseen.size, float(level)), *unseen.x[column + 1 :]]
            fitted[is_unseen] += self._average_levels(unseen._replace(x=x), position + 1) * (weight / sum(weights))
        return fitted


def list_unread_columns(result: FitResult, interval_kind: str | None) -> frozenset[str]:
    """The unused columns, apart from those of a weights expression, which a prediction interval evaluates."""
    weights = result.design.encoding.weights if interval_kind == "prediction" else None
    return result.unused_columns.difference(list_columns(weights) if weights else ())


def find_unread_columns(schema: Schema, results: Iterable[FitResult], interval_kind: str | None = None) -> set[str]:
    """The columns of `schema` that none of `results` reads. It stops at the first result that leaves none."""
    unread = {*schema.names}
    for result in results:
        if not (unread := unread - ({*result.schema.names} - list_unread_columns(result, interval_kind))):
            break
    return unread


def compute_observation_variance(result: FitResult, batch: Batch, y: FloatArray) -> Any:
    """The variance of a new observation at each row, relative to that of a row of weight 1.

    Weights that the fit had as an expression are computed from the rows, with `y` for the response.
    """
    schema, encoding, given = result.schema, result.design.encoding, batch.schema.weight_kind
    expected = schema.weight_kind if schema.weight_kind in (WeightKind.WEIGHTS, WeightKind.SIGMA) else WeightKind.NONE
    if expected and not given and encoding.weights and not encoding.auxiliary:
        inputs = {schema.response.name: y} | encoding.read_inputs(schema.columns, batch.x)
        weights = np.broadcast_to(evaluate_expression(encoding.weights, inputs), batch.size)
        with np.errstate(divide="ignore"):
            return np.where(weights < 0, np.nan, weights**2 if expected == WeightKind.SIGMA else 1 / weights)
    if given != expected and not expected:
        raise InputError(f"The model was fitted without {given.argument}, so a new observation takes none.")
    if given != expected:
        raise InputError(
            f"The model was fitted with {expected.argument}, so an interval for a new observation needs its "
            f"{expected.argument} too. Pass {expected.argument}= (--{expected.argument})."
        )
    if not expected:
        return 1.0
    batch.check_values()
    with np.errstate(divide="ignore"):
        return np.where(batch.find_complete_rows(), 1 / batch.compute_weights(), np.nan)


def collect_batches(batches: Iterable[Batch], compute: Callable[[Batch], FloatArray], output_count: int) -> FloatArray:
    """[output, row]: what `compute` gives for each batch, concatenated."""
    parts = [compute(batch) for batch in batches]
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty((output_count, 0)), *parts], axis=1)
