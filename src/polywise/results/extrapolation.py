"""Finding a row at which the data do not support a prediction."""

from collections.abc import Sequence

import numpy as np

from polywise.array_types import Array, BoolArray, FloatArray, IntArray
from polywise.data.batch import Batch
from polywise.data.schema import to_datetime
from polywise.formatting import format_names
from polywise.numerics.evaluation.prediction import Evaluation
from polywise.numerics.records import RowTotals
from polywise.results.coefficients import list_aliased_names
from polywise.results.evaluation import clip_columns, evaluate_columns, find_outside_rows, find_undetermined_rows
from polywise.results.fit_result import FitResult
from polywise.results.group_stack import GroupStack

_RANGE_MARGIN = 0.1
_MAX_INTERIOR_LEVERAGE = 2.0  # an interpolating fit exceeds 1 between its own rows


def describe_extrapolation(result: FitResult, batch: Batch, evaluation: Evaluation) -> str:
    """A warning about the first unsupported row; empty if there is none."""
    has_null_space = result.solution.null_polynomial is not None
    if has_null_space and (is_undetermined := find_undetermined_rows(result, clip_columns(result, batch.x))).any():
        return (
            f"The data do not determine the prediction at row {batch.first_row + is_undetermined.argmax() + 1:,}: it "
            f"breaks the linear dependence that made {format_names(list_aliased_names(result), 8)} aliased in the fit."
        )
    if evaluation.is_outside and is_curved(result) and (message := _describe_outside_row(result, batch.x)):
        return message
    shows_leverage = len(evaluation.leverage) > 0  # as the width of an interval does
    if not shows_leverage and result.max_leverage_bound > _MAX_INTERIOR_LEVERAGE:
        return _describe_high_leverage_row(result, batch)
    return ""


def widen_stacked_ranges(stack: GroupStack) -> FloatArray:
    """[fit, minimum or maximum, variable]: the fitted range of each column, with the margin that is tolerated."""
    ranges = stack.ranges[:, :, :-1]
    margins = _RANGE_MARGIN * (ranges[:, 1:] - ranges[:, :1])
    margins[:, :, len(stack.design.schema.columns) :] = np.inf
    return np.ascontiguousarray(ranges + margins * np.array([[-1.0], [1.0]]))


def find_outside_stacked_rows(stack: GroupStack, row_fits: IntArray, columns: Sequence[Array]) -> BoolArray:
    """`find_outside_rows` for rows that each have their own fit."""
    degrees, is_outside = stack.solutions.degrees, np.zeros(len(row_fits), bool)
    for column in stack.create_highest_degree_result().active_columns:
        lows, highs = stack.ranges[row_fits, :, column].T
        is_outside |= (columns[column] < lows) | (columns[column] > highs)
    return np.asarray(is_outside & (degrees[row_fits] > 0))


def screen_segments(stack: GroupStack, fits: IntArray, is_far: BoolArray, max_leverages: FloatArray) -> BoolArray:
    """True for at least each segment of rows of which `describe_extrapolation` would warn."""
    mean_weights = RowTotals._make(stack.totals.T).weight_sum / stack.observation_counts
    leverages = max_leverages * mean_weights[fits]
    is_nonlinear = (stack.solutions.degrees[fits] > 1) | stack.design.encoding.has_transforms
    # Between its end rows, a straight line has no leverage above theirs.
    has_interior = stack.solutions.terms.numeric_count > 1 or bool(stack.design.schema.weight_kind)
    return np.asarray(is_nonlinear & (is_far | (leverages > 1)) | has_interior & (leverages > _MAX_INTERIOR_LEVERAGE))


def is_curved(result: FitResult) -> bool:
    return result.degree > 1 or result.design.encoding.has_transforms


def _describe_outside_row(result: FitResult, columns: Sequence[Array]) -> str:
    rows = np.flatnonzero(find_outside_rows(result, columns))
    x = [values[rows] for values in columns]
    leverage = evaluate_columns(result, x, with_leverage=True).leverage * result.mean_weight
    is_far: BoolArray = (find_outside_rows(result, x, _RANGE_MARGIN) | (leverage > 1)) & ~np.isnan(leverage)
    if not is_far.any():
        return ""
    row, (lows, highs) = int(is_far.argmax()), result.fitted_range
    index = next(index for index, values in enumerate(x) if not lows[index] <= values[row] <= highs[index])
    column = result.schema.columns[index]
    value, low, high = (
        to_datetime(float(stored) + column.offset) if column.kind == "date" else f"{float(stored) + column.offset:.10g}"
        for stored in (x[index][row], lows[index], highs[index])
    )
    consequence = (
        "The model continues linearly there." if result.continuation else "A curved model can be far off there."
    )
    return f"{column.name} = {value} lies outside the fitted range, {low} to {high}. {consequence}"


def _describe_high_leverage_row(result: FitResult, batch: Batch) -> str:
    variance = evaluate_columns(result, batch.x, with_leverage=True).leverage
    is_high = variance * result.mean_weight > _MAX_INTERIOR_LEVERAGE
    if is_high.any() and result.schema.weight_kind:
        # Beside imprecise rows the variance is high at the mean weight, so it must also matter against y's range.
        low, high = result.ranges.get_bounds(-1)
        is_high &= np.sqrt(variance) * result.residual_sd > (high - low) / 2
    if not is_high.any() or not (is_high := is_high & ~find_outside_rows(result, batch.x)).any():
        return ""
    row = int(is_high.argmax())
    # With weights it may be a fitted row itself, whose own weight is too low to constrain the curve.
    cause = (
        "far from the rows that carry the weight of the fit" if result.schema.weight_kind else "unlike the fitted rows"
    )
    return (
        f"Row {batch.first_row + row + 1:,} is inside the range of each column, but {cause} (leverage "
        f"{variance[row] * result.mean_weight:.3g}), so its prediction is an extrapolation."
    )
