"""The expected squared error on new observations at each degree, split into bias², variance and noise."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any, TypeAlias, Unpack

import numpy as np

from polywise.api.comparison import (
    emit_input_warnings,
    fit_candidate_degrees,
    list_path_results,
    pad_degree_columns,
    validate_degrees,
    validate_path_options,
)
from polywise.array_types import Array, BoolArray, FloatArray
from polywise.data.adapters import is_table, open_data
from polywise.data.batch import Batch
from polywise.data.input_types import ColumnLike, PredictorsLike, TableLike
from polywise.data.model_arguments import create_model_source
from polywise.data.pipeline import BatchPipeline, require_repeatable
from polywise.data.schema import Column
from polywise.data.weights import create_weights
from polywise.design.design_spec import DesignSpec
from polywise.errors import InputError
from polywise.estimation.options import PathKeywords
from polywise.estimation.passes import map_reduce_batches
from polywise.estimation.path import ModelPath, fit_path
from polywise.estimation.spec import prepare_fit
from polywise.estimation.statistics import SufficientStatistics, compute_statistics, finalize_statistics
from polywise.results.evaluation import evaluate_columns
from polywise.results.fit_result import FitResult
from polywise.table import Table

Truth: TypeAlias = Callable[[Any], Any]


def bias_variance(
    x: PredictorsLike | None = None,
    y: ColumnLike | None = None,
    degrees: Iterable[int] | None = None,
    truth: Truth | None = None,
    noise: float | None = None,
    at: PredictorsLike | None = None,
    *,
    data: TableLike | None = None,
    weights: ColumnLike | None = None,
    sigma: ColumnLike | None = None,
    counts: ColumnLike | None = None,
    **keywords: Unpack[PathKeywords],
) -> Table:
    """Compute what refitting on fresh noise at the same x would give on average.

    A fit is linear in y, so its mean is the fit to the truth, and its variance is the noise times the leverage.

    Args:
        degrees: those to compare. Default: those that `"auto"` tries.
        truth: the true curve, as a function of all the rows of x at once. Without it, bias² is an
            estimate, as in Mallows' Cp.
        noise: the standard deviation of an observation of weight 1. Without it or `sigma`, it is an estimate.
        at: the rows of the new observations. It needs `truth`. Default: the fitted rows.
        x, y, data, weights, sigma, counts, **keywords: as in `fit`.

    Returns:
        A table with `degree`, `bias2`, `variance`, `noise` and `total`.

    Raises:
        InputError: if the data or an argument cannot be used.

    >>> bias_variance([-1, 0, 1], [1, 0, 1], [1, 2], truth=lambda x: x**2, noise=3)["variance"]
    array([6., 9.])
    """
    _validate_arguments(truth, noise, at, sigma)
    requested, noise = validate_degrees(degrees), noise if sigma is None else 1.0
    rows, spec = prepare_fit(
        x, y, data, validate_path_options(requested, keywords), create_weights(weights, sigma, counts)
    )
    if truth is not None:
        require_repeatable(rows, "A comparison with truth")
    path = fit_candidate_degrees(rows, spec, requested)
    fits = list(list_path_results(path).values())
    first, note = fits[0], ""
    emit_input_warnings(first)
    weight_sum = first.totals.weight_sum
    leverages = np.array([fit.solution.rank for fit in fits]) / weight_sum

    if truth is None:
        note = "This is an estimate at the fitted rows, as in Mallows' Cp."
        if noise is None:
            reference = _select_noise_model(fits)
            noise = reference.residual_sd
            note += f" The noise is the scatter about the fit of degree {reference.degree}."
        bias2 = np.maximum([fit.rmse**2 - noise**2 * fit.df_residual / weight_sum for fit in fits], 0)
    else:
        curve = _TrueCurve(truth, x, first.design)
        mean_fits, squared_error_sum = _fit_truth(path, rows, curve, x)
        if noise is None:
            noise = math.sqrt(squared_error_sum / first.observation_count)
            note = "The noise is an estimate: the scatter of y about the truth."
        if at is None:
            bias2 = np.array([fit.rmse**2 for fit in mean_fits])
        else:
            bias2, leverages = _compute_bias_and_leverage(mean_fits, curve, at)

    parts = {
        "bias2": bias2,
        "variance": noise**2 * leverages,
        "noise": np.full(len(fits), noise**2 / first.mean_weight),
    }
    parts["total"] = sum(parts.values())
    return Table(pad_degree_columns(requested or list(path.solutions), parts), note)


class _TrueCurve:
    """The user's function. It gets a frame where the user gave one, and otherwise an array shaped like x."""

    def __init__(self, truth: Truth, x: Any, design: DesignSpec) -> None:
        self._truth, self._design = truth, design
        self._takes_frames = is_table(x)
        self._takes_matrix = not self._takes_frames and np.ndim(x) == 2

    def evaluate(self, batch: Batch, argument: Any, is_used: BoolArray) -> FloatArray:
        """On the scale of the fitted response; NaN at the rows that are not used."""
        if self._takes_frames and is_table(argument) and open_data(argument).is_in_memory:
            output = self._truth(argument)
        else:
            columns = list(map(_decode_column, batch.schema.columns[: len(self._design.schema.columns)], batch.x))
            if len({column.dtype for column in columns}) > 1:
                columns = [column.astype(object) for column in columns]
            output = self._truth(np.column_stack(columns) if self._takes_matrix or len(columns) > 1 else columns[0])
        values = np.asarray(output, np.float64)
        if values.ndim and (values.size != batch.size or len(values) != batch.size):
            raise InputError(
                f"truth must give one number for each of {batch.size:,} rows, got the shape {values.shape}."
            )
        values = np.where(is_used, self._design.encode_response(values.ravel()), np.nan)
        if (is_invalid := is_used & ~np.isfinite(values)).any():
            row = int(is_invalid.argmax())
            raise InputError(f"truth gives {values[row]} at row {batch.first_row + row + 1:,}. It must be finite.")
        return values


def _fit_truth(path: ModelPath, rows: BatchPipeline, curve: _TrueCurve, x: Any) -> tuple[list[FitResult], float]:
    """The fits to the true curve, and the weighted sum of squares of y about that curve."""

    def accumulate_truth(batch: Batch) -> tuple[SufficientStatistics, float]:
        assert batch.y is not None
        weights = batch.compute_weights()
        values = curve.evaluate(batch, x, weights > 0)
        return compute_statistics(batch._replace(y=values), path.spec), np.nansum(weights * (batch.y - values) ** 2)

    statistics, squared_error_sum = map_reduce_batches(
        rows, accumulate_truth, lambda a, b: (a[0].merge(b[0]), a[1] + b[1])
    )
    mean_path = fit_path(finalize_statistics(statistics, path.spec), path.spec, list(path.solutions), None)
    return list(list_path_results(mean_path).values()), squared_error_sum


def _decode_column(column: Column, stored: Array) -> Array:
    if column.is_categorical:
        return np.array([*column.levels, None], object)[np.nan_to_num(stored, nan=-1).astype(np.int64)]
    if column.kind == "date":
        return stored.astype("datetime64[us]") + np.timedelta64(column.offset, "us")  # type: ignore[no-any-return]
    return stored.astype(np.float64) + float(column.offset)


def _compute_bias_and_leverage(mean_fits: list[FitResult], curve: _TrueCurve, at: Any) -> tuple[FloatArray, FloatArray]:
    """The mean squared bias and the mean leverage of each fit to the truth, at new rows."""
    sums, row_count = np.zeros((len(mean_fits), 2)), 0
    for batch in create_model_source(mean_fits[0].schema, at).iter_batches():
        batch.check_values()
        is_used = batch.find_complete_rows()
        values, row_count = curve.evaluate(batch, at, is_used), row_count + is_used.sum()
        for fit_sums, fit in zip(sums, mean_fits, strict=True):
            fitted, leverage, _ = evaluate_columns(fit, batch.x, with_leverage=True, first_row=batch.first_row)
            fit_sums += ((fitted - values)[is_used] ** 2).sum(), leverage[is_used].sum()
    if not row_count:
        raise InputError("at has no complete row. Give the rows of the new observations, as for predict.")
    return sums[:, 0] / row_count, sums[:, 1] / row_count


def _select_noise_model(fits: list[FitResult]) -> FitResult:
    """The largest fit that leaves half the rows free: a few degrees of freedom would give an unstable estimate."""
    reference = next((fit for fit in reversed(fits) if 2 * fit.df_residual >= fit.observation_count), fits[0])
    if not reference.df_residual:
        raise InputError("Every degree passes through all the rows, so the noise is unknown. Pass noise=.")
    return reference


def _validate_arguments(truth: Any, noise: Any, at: Any, sigma: Any) -> None:
    if truth is not None and not callable(truth):
        raise InputError(f"truth must be a function of x, such as lambda x: 2 * x, got {type(truth).__name__}.")
    if noise is not None and not (isinstance(noise, Real) and 0 <= float(noise) < 1e150):
        raise InputError(f"noise must be a standard deviation >= 0, got {noise!r}.")
    if noise is not None and sigma is not None:
        raise InputError("sigma already gives the noise of each row. Omit noise.")
    if at is not None and truth is None:
        raise InputError("The bias away from the fitted rows is unknown without truth. Pass truth=, or omit at.")
