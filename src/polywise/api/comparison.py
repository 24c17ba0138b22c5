"""The fit at every degree side by side, from one Gram matrix."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from polywise.api.model import Model
from polywise.array_types import FloatArray
from polywise.data.input_types import ColumnLike, PredictorsLike, TableLike
from polywise.data.pipeline import BatchPipeline, require_repeatable
from polywise.data.weights import create_weights
from polywise.errors import InputError, emit_warning
from polywise.estimation.cross_validation import compute_fold_errors
from polywise.estimation.estimator import create_fit_result
from polywise.estimation.options import FitOptions, PathKeywords, validate_degree, validate_options
from polywise.estimation.path import ModelPath, fit_path
from polywise.estimation.spec import FitSpec, prepare_fit
from polywise.estimation.statistics import accumulate_statistics, finalize_statistics
from polywise.numerics.solvers.least_squares import compute_fitted_sd
from polywise.results.fit_result import FitResult
from polywise.results.inference import compute_nested_f_tests
from polywise.results.notes import describe_dropped_rows, describe_skipped_columns
from polywise.table import Table


class DegreeTable(Table):
    """A row for each degree. `best` is the degree that "auto" takes among them; `models` has each one's fit."""

    def __init__(self, columns: dict[str, Any], best: int, reason: str, models: dict[int, Model]) -> None:
        super().__init__(columns, reason)
        self.best, self.models = best, models


def compare_degrees(
    x: PredictorsLike | None = None,
    y: ColumnLike | None = None,
    degrees: Iterable[int] | None = None,
    cv: ColumnLike | None = None,
    *,
    data: TableLike | None = None,
    weights: ColumnLike | None = None,
    sigma: ColumnLike | None = None,
    counts: ColumnLike | None = None,
    seed: int = 0,
    **keywords: Unpack[PathKeywords],
) -> DegreeTable:
    """Compute the training error, cross-validated error, information criteria and nested ANOVA at each degree.

    Args:
        degrees: those to compare. Default: those that `"auto"` tries.
        cv: None (default) for leave-one-out, a number of folds, or a fold label for each row (or their column).
        seed: for shuffling rows into folds. Default: 0.
        x, y, data, weights, sigma, counts, **keywords: as in `fit`.

    Returns:
        A table with a row for each degree. A value that is undefined is NaN.

    Raises:
        InputError: if the data or an argument cannot be used.

    >>> compare_degrees([1, 2, 3, 4, 5], [1.1, 3.9, 9.1, 15.9, 25.1]).best
    2
    """
    requested = validate_degrees(degrees)
    options = validate_path_options(requested, keywords)
    if hasattr(cv, "get_n_splits"):
        raise InputError("cv takes a number of folds or a fold label for each row, and not a scikit-learn splitter.")
    has_labels = cv is not None and not isinstance(cv, int | float | np.number)
    rows, spec = prepare_fit(x, y, data, options, create_weights(weights, sigma, counts), cv if has_labels else None)
    path = fit_candidate_degrees(require_repeatable(rows, "Cross-validation"), spec, requested)
    results = list_path_results(path)
    emit_input_warnings(next(iter(results.values())))
    errors = (
        path.cross_validate(len(results)) if cv is None else compute_fold_errors(path, None if has_labels else cv, seed)
    )
    return _create_degree_table(path, results, requested or list(results), errors)


def validate_degrees(degrees: Any) -> list[int]:
    """The argument `degrees`, ascending; empty if it was not given."""
    if degrees is None:
        return []
    if isinstance(degrees, str) or not isinstance(degrees, Iterable) or not (degrees := list(degrees)):
        raise InputError(f"degrees must be a list of degrees, such as range(6), got {degrees!r}.")
    return sorted({validate_degree("Each of degrees", degree) for degree in degrees})


def validate_path_options(degrees: list[int], keywords: PathKeywords) -> FitOptions:
    if unknown := keywords.keys() - PathKeywords.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    options = validate_options("auto", **keywords)
    return options._replace(max_degree=degrees[-1]) if degrees else options


def fit_candidate_degrees(rows: BatchPipeline, spec: FitSpec, degrees: list[int]) -> ModelPath:
    """The fits at `degrees` or, if there are none, at those that `"auto"` would consider."""
    if not spec.selects_degree:
        raise InputError("A formula fixes the terms, so there are no degrees to compare. Pass x and y.")
    statistics = finalize_statistics(accumulate_statistics(rows, spec), spec)
    path = fit_path(statistics, spec, degrees or range(statistics.gram.terms.degree + 1), rows)
    return path.drop_unsupported_degrees() if spec.options.max_degree is None else path


def list_path_results(path: ModelPath) -> dict[int, FitResult]:
    return {
        degree: replace(create_fit_result(path.statistics, path.spec, fit), covariance=path.create_covariance(degree))
        for degree, fit in path.solutions.items()
    }


def emit_input_warnings(result: FitResult) -> None:
    for message in (
        describe_skipped_columns(result.schema),
        describe_dropped_rows(result.dropped_count, result.missing_counts),
    ):
        if message:
            emit_warning(message)


def pad_degree_columns(degrees: list[int], columns: dict[str, Any]) -> dict[str, Any]:
    """A table's columns. The lowest degrees get NaN where they cannot reach the fixed points, and so have no fit."""
    padded = {name: np.append(np.full(len(degrees) - len(values), np.nan), values) for name, values in columns.items()}
    return {"degree": degrees} | padded


def _create_degree_table(
    path: ModelPath, results: dict[int, FitResult], degrees: list[int], cv_rmse: FloatArray
) -> DegreeTable:
    models, fits = {degree: Model(result) for degree, result in results.items()}, list(results.values())
    rmse = np.array([fit.rmse for fit in fits])
    with np.errstate(over="ignore"):
        mse, variance = rmse**2, np.square([compute_fitted_sd(path.statistics.gram, fit.solution) for fit in fits])
    columns = {
        "rmse": rmse,
        "mse": mse,
        "r2": [model.r2 for model in models.values()],
        "variance": variance,
        "cv_rmse": cv_rmse,
        "aic": [model.aic for model in models.values()],
        "bic": [model.bic for model in models.values()],
    }
    best, reason = path.select_degree()
    columns["f"], columns["p"] = compute_nested_f_tests(fits, results[best])
    return DegreeTable(pad_degree_columns(degrees, columns), best, reason, models)
