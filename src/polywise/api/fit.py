"""`fit` and `fit_groups`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack, overload

from polywise.api.groups import Groups
from polywise.api.model import Model, get_fit_result
from polywise.api.responses import Responses, emit_response_warnings
from polywise.data.adapters import open_data
from polywise.data.input_types import ColumnLike, PredictorsLike, TableLike
from polywise.data.weights import create_weights
from polywise.design.response_list import find_responses
from polywise.errors import ConvergenceWarning, InputError, emit_warning
from polywise.estimation.estimator import estimate_model
from polywise.estimation.grouped import estimate_groups
from polywise.estimation.objective_options import Bounds, Shapes
from polywise.estimation.options import (
    ColumnKeys,
    Degree,
    Extrapolation,
    FitKeywords,
    FixedPoints,
    PenaltyStrength,
    validate_options,
)
from polywise.estimation.response_plans import ResponsePlans
from polywise.estimation.responses import estimate_responses
from polywise.estimation.spec import prepare_fit
from polywise.formatting import format_names
from polywise.results.covariance import CovarianceType
from polywise.results.fit_result import FitResult
from polywise.results.notes import describe_dropped_rows, describe_skipped_columns, list_fit_warnings
from polywise.results.objective import Loss
from polywise.results.objective_notes import describe_nonconvergence


class _FitArguments(FitKeywords, total=False):
    data: TableLike | None
    weights: ColumnLike | None
    sigma: ColumnLike | None
    counts: ColumnLike | None


# Types do not show the number of columns in an array or a frame, so only names declare several responses.
@overload
def fit(
    x: PredictorsLike | None, y: list[str], degree: Degree = ..., **keywords: Unpack[_FitArguments]
) -> Responses: ...


@overload
def fit(*, y: list[str], degree: Degree = ..., **keywords: Unpack[_FitArguments]) -> Responses: ...


@overload
def fit(
    x: PredictorsLike | None = ..., y: ColumnLike | None = ..., degree: Degree = ..., **keywords: Unpack[_FitArguments]
) -> Model: ...


def fit(
    x: PredictorsLike | None = None,
    y: ColumnLike | None = None,
    degree: Degree = "auto",
    *,
    data: TableLike | None = None,
    weights: ColumnLike | None = None,
    sigma: ColumnLike | None = None,
    counts: ColumnLike | None = None,
    max_degree: int | None = None,
    interactions: bool = True,
    terms: Sequence[str] | None = None,
    categorical: ColumnKeys | None = None,
    exclude: ColumnKeys | None = None,
    drop_rows: int | Iterable[int] | None = None,
    reference: Mapping[Any, object] | None = None,
    intercept: bool = True,
    through: FixedPoints | None = None,
    ridge: PenaltyStrength | None = None,
    lasso: PenaltyStrength | None = None,
    select: bool | None = None,
    transforms: bool = True,
    extrapolate: Extrapolation | None = None,
    loss: Loss = "squared",
    quantile: float | None = None,
    shape: Shapes | None = None,
    bounds: Bounds | None = None,
    max_error: float | None = None,
    cov_type: CovarianceType | None = None,
    lags: int | None = None,
    cluster: ColumnLike | None = None,
) -> Model | Responses:
    """Fit a polynomial or any other linear model in one or many columns.

    An expression such as `"log(dose)"` may stand wherever a column's name does. It is parsed, never evaluated.

    Args:
        x: one column or rows by columns, as lists, arrays, series or a frame; names in `data`; or a formula
            such as `"y ~ a * g"`. Default: every other column of `data` but row labels, counters and columns
            that are mostly missing.
        y: one column, or its name in `data`. Default: the second of two columns. For several responses, a list of
            names, a frame or an array of rows by responses; in a formula, `cbind(y1, y2)`.
        degree: `"auto"` (default), a total degree (1 is multiple linear regression), or a cap for each column.
        data: a table, a dict of columns, a lazy frame, a path, a `File`, an iterator of tables or a Dask frame.
        weights: relative precisions, 1 / variance: values, an expression such as `"1/x^2"` that the model remembers,
            or `"auto"` for the most likely of 1, 1/x and 1/x².
        sigma: known standard deviations of `y`.
        counts: how often each row occurred.
        max_degree: the highest degree that `"auto"` tries.
        interactions: whether to include products of different columns. Default: True.
        terms: exactly these terms beside the intercept, such as `["a", "b", "a*b"]`.
        categorical: columns whose numbers are labels.
        exclude: columns to omit when `x` is not given.
        drop_rows: rows to omit, counted from 1.
        reference: the baseline level of categorical columns, such as `{"arm": "placebo"}`. Default: the first
            in the declared order of a pandas Categorical or a Polars Enum, else in sorted order.
        intercept: False fixes the constant at 0. Default: True.
        through: points that the curve must pass through, such as `[(0, 0)]`.
        ridge: a penalty on the coefficients of the standardized columns, or `"auto"`.
        lasso: a penalty on the absolute coefficients of the standardized terms, which sets some to 0, or `"auto"`.
        select: True keeps only the terms that help, among those of `degree`, `terms` or a formula if one is given.
            False keeps every term of the degree. Default: True for `degree="auto"` on several columns.
        transforms: whether the search under `"auto"` may use a column's log or square root. Default: True.
        extrapolate: `"linear"` or `"polynomial"`: how the model continues outside the fitted range.
            Default: linear for a curved model that a search selected, unless it fits exactly.
        loss: `"squared"` (default); `"huber"` or `"bisquare"`, which discount outliers; or `"minimax"`.
        quantile: fit this conditional quantile of y; 0.5 is least absolute deviations.
        shape: `"increasing"`, `"decreasing"`, `"convex"`, `"concave"`, or a list of them, for one numeric column.
            It holds on the whole fitted range.
        bounds: limits on coefficients, such as `{"x": (0, None)}`. Equal limits fix one.
        max_error: select the lowest degree whose largest absolute residual is within this.
        cov_type: the covariance behind every standard error, test and confidence band: `"classical"`, `"HC0"` to
            `"HC3"` for unequal variances, or `"HAC"` for correlation along the rows too. Default: classical, with
            an allowance for correlated errors where `degree="auto"` finds them.
        lags: the longest lag of `"HAC"`, in rows. Default: 4 (n / 100)^(2/9), rounded down.
        cluster: a column's name, or a label for each row. Errors may be correlated among rows with one label.

    Returns:
        The fitted `Model`. For several responses, `Responses`: a mapping to the model that each gets alone.

    Raises:
        InputError: if the data or an argument cannot be used.

    Warns:
        FitWarning: if rows are dropped, columns are skipped, or terms are aliased.
        ConvergenceWarning: if an iterative fit stops before its optimum.

    >>> fit([1, 2, 3, 4], [2, 5, 10, 17], degree=2).coef
    array([1., 0., 1.])
    """
    options = validate_options(
        degree,
        max_degree=max_degree,
        interactions=interactions,
        terms=terms,
        categorical=categorical,
        exclude=exclude,
        drop_rows=drop_rows,
        reference=reference,
        intercept=intercept,
        through=through,
        ridge=ridge,
        lasso=lasso,
        select=select,
        transforms=transforms,
        extrapolate=extrapolate,
        loss=loss,
        quantile=quantile,
        shape=shape,
        bounds=bounds,
        max_error=max_error,
        cov_type=cov_type,
        lags=lags,
        cluster=cluster,
    )
    table, row_weights = None if data is None else open_data(data), create_weights(weights, sigma, counts)
    if responses := find_responses(x, y, table):
        results = estimate_responses(ResponsePlans(responses, x, table, options, row_weights))
        emit_response_warnings(results)
        return Responses(results)
    result = estimate_model(*prepare_fit(x, y, table, options, row_weights))
    emit_fit_warnings(result)
    return Model(result)


def fit_groups(
    x: PredictorsLike | None = None,
    y: ColumnLike | None = None,
    by: ColumnLike | None = None,
    degree: Degree = "auto",
    *,
    data: TableLike | None = None,
    weights: ColumnLike | None = None,
    sigma: ColumnLike | None = None,
    counts: ColumnLike | None = None,
    **keywords: Unpack[FitKeywords],
) -> Groups:
    """Fit a model to the rows of each group.

    Args:
        by: a column's name, a list of names (the keys are then tuples), or a key for each row.
        x, y, degree, data, weights, sigma, counts, **keywords: as in `fit`.

    Returns:
        `Groups`: a mapping from each key to the model that `fit` gives for its rows.

    Raises:
        InputError: if the data or an argument cannot be used.

    >>> fit_groups([0, 1, 0, 1], [0, 2, 1, 4], by=["a", "a", "b", "b"], degree=1)["b"].coef
    array([1., 3.])
    """
    if by is None:
        raise InputError("fit_groups requires by: a column's name, or a key for each row.")
    options = validate_options(degree, **keywords)
    rows, spec = prepare_fit(x, y, data, options, create_weights(weights, sigma, counts), by)
    result, dropped_count, missing_counts = estimate_groups(rows, spec)
    groups = Groups(result)
    messages = [describe_skipped_columns(result.schema), describe_dropped_rows(dropped_count, missing_counts)]
    if aliased := groups.aliased:
        messages.append(
            f"Rank-deficient design in the groups {format_names(aliased)}: aliased terms get the coefficient 0."
        )
    if empty := groups.empty:
        messages.append(f"No row is usable, so there is no model, in the groups {format_names(empty)}.")
    for message in filter(None, messages):
        emit_warning(message)
    models = groups.items() if options.objective_option_names else ()
    if keys := [key for key, model in models if not get_fit_result(model).loss_statistics.is_converged]:
        message = f"The fits of the groups {format_names(keys)} did not converge. Lower the degree."
        emit_warning(message, ConvergenceWarning)
    return groups


def emit_fit_warnings(result: FitResult) -> None:
    for message in list_fit_warnings(result):
        emit_warning(message)
    if message := describe_nonconvergence(result):
        emit_warning(message, ConvergenceWarning)
