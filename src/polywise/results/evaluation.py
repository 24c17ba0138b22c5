"""A fit at stored values, on the scale of the fitted response: encode, evaluate, continue linearly."""

from collections.abc import Sequence

import numpy as np

from polywise.array_types import Array, BoolArray, FloatArray
from polywise.numerics.evaluation.prediction import Evaluation, Evaluator
from polywise.numerics.kernels.row_blocks import RowView
from polywise.results.fit_result import FitResult


def encode_variables(result: FitResult, columns: Sequence[Array]) -> RowView:
    """The variables at the user's columns; NaN outside the domain of an expression that some term uses."""
    return RowView(result.design.encode_columns(columns, None, result.unused_variables))


def evaluate_variables(result: FitResult, variables: Sequence[Array], with_leverage: bool = False) -> Evaluation:
    """The polynomial itself, at the variables of encoded rows."""
    return result.evaluator.evaluate(RowView(variables), with_leverage)


def evaluate_columns(
    result: FitResult, columns: Sequence[Array], with_leverage: bool = False, first_row: int | None = None
) -> Evaluation:
    """The model at the user's columns. `first_row` is as in `DesignSpec.encode_columns`."""
    return _evaluate_continued(result, result.evaluator, columns, with_leverage, first_row)


def evaluate_variance(result: FitResult, columns: Sequence[Array], first_row: int | None = None) -> Evaluation:
    """As `evaluate_columns`, with the variance of each fitted value, relative to a row of weight 1, as its leverage.

    The two are equal under the classical covariance only. Every band and interval takes its variance from here.
    """
    return _evaluate_continued(result, result.variance_evaluator, columns, True, first_row)


def _evaluate_continued(
    result: FitResult, evaluator: Evaluator, columns: Sequence[Array], with_leverage: bool, first_row: int | None
) -> Evaluation:
    unused = result.unused_variables
    if result.continuation is None or not (is_outside := find_outside_rows(result, columns)).any():
        return evaluator.evaluate(RowView(result.design.encode_columns(columns, first_row, unused)), with_leverage)
    nearest = clip_columns(result, columns)
    fitted, leverage, _ = evaluator.evaluate(
        RowView(result.design.encode_columns(nearest, first_row, unused)), with_leverage
    )
    excess = np.array(
        [values[is_outside] - clipped[is_outside] for values, clipped in zip(columns, nearest, strict=True)]
    )
    fitted[is_outside] += result.continuation.slopes @ excess
    if with_leverage:
        leverage[is_outside] += result.continuation.slope_variances @ excess**2
    return Evaluation(fitted, leverage, is_outside=True)


def compute_gradient(result: FitResult, columns: Sequence[Array], column_indices: list[int]) -> FloatArray:
    """[column, row]: the derivative with respect to each of these numeric columns, in the user's units."""
    design, units = result.design, result.scaling.scale[column_indices, None]
    nearest = clip_columns(result, columns)
    derived = sorted({*range(len(columns), len(design.variables))} - result.unused_variables)
    partials = result.evaluator.evaluate_gradient(encode_variables(result, nearest), [*column_indices, *derived])
    gradient = partials[: len(column_indices)] * units
    for variable, partial in zip(derived, partials[len(column_indices) :], strict=True):
        for column in set(design.list_source_columns(variable)).intersection(column_indices):
            gradient[column_indices.index(column)] += partial * design.differentiate_variable(variable, column, nearest)
    if result.continuation is not None:
        is_outside = np.array([columns[column] != nearest[column] for column in column_indices]) & ~np.isnan(gradient)
        gradient = np.where(is_outside, result.continuation.slopes[column_indices, None] * units, gradient)
    return gradient


def clip_columns(result: FitResult, columns: Sequence[Array]) -> Sequence[Array]:
    """Where the polynomial is evaluated: under a continuation, at the nearest point of the fitted range.

    Infinities stay, for the kernel to refuse.
    """
    if result.continuation is None:
        return columns
    return [
        np.where(np.isinf(values), values, np.clip(values, low, high)) if np.isfinite(low) else values
        for values, low, high in zip(columns, *result.fitted_range, strict=False)
    ]


def find_outside_rows(result: FitResult, columns: Sequence[Array], margin: float = 0.0) -> BoolArray:
    """The rows outside the fitted range by more than `margin` times its width."""
    is_outside = np.zeros(len(columns[0]), bool)
    for values, low, high in zip(columns, *result.fitted_range, strict=False):
        if np.isfinite(low):
            padding = margin * (high - low)
            is_outside |= (values < low - padding) | (values > high + padding)
    return is_outside


def find_undetermined_rows(result: FitResult, columns: Sequence[Array]) -> BoolArray:
    """The rows at which a rank-deficient fit depends on which of its aliased terms were set to 0."""
    if (polynomial := result.solution.null_polynomial) is None:
        return np.zeros(len(columns[0]), bool)
    return np.abs(result.evaluator.evaluate_polynomial(encode_variables(result, columns), polynomial)) > 1
