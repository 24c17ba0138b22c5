"""The model that users hold. Each method hands its work to the module for that job."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike

from polywise.array_types import FloatArray, make_read_only
from polywise.data.batch import UnseenPolicy
from polywise.data.input_types import ColumnLike, PredictorsLike, TableLike
from polywise.data.model_arguments import create_model_source
from polywise.data.schema import Schema
from polywise.data.source import BatchSource
from polywise.data.weights import NO_WEIGHTS, Weights, create_weights
from polywise.design.model_rows import open_model_rows
from polywise.errors import InputError, emit_warning
from polywise.results import coefficients, goodness_of_fit, inference
from polywise.results.anova import compute_anova, compute_coefficient_table, compute_joint_test
from polywise.results.derivative import compute_gradient_errors
from polywise.results.fit_result import FitResult
from polywise.results.inference import CoefficientInference, FTest
from polywise.results.notes import describe_dropped_rows
from polywise.results.prediction import Predictor, collect_batches, list_unread_columns
from polywise.results.scoring import Scores, score_rows
from polywise.results.selection import tabulate_penalty_path, tabulate_selection
from polywise.results.time_units import get_date_origins
from polywise.table import Table

if TYPE_CHECKING:
    from polywise.export.summary import Summary
    from polywise.results.calibration import Root
    from polywise.results.optimum import Optimum

Values: TypeAlias = FloatArray | float  # a number for one row given as scalars


class Model:
    """A fitted model: frozen, small, and holding no rows. `fit` and `load` make one.

    With a transformed response, predictions are in the units of y, and the coefficients and R² are on the
    transformed scale. Every method raises `InputError` for rows or arguments that it cannot use.
    """

    _result: FitResult

    def __init__(self, result: FitResult) -> None:
        self.__dict__["_result"] = result

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A model is frozen, so its {name} cannot be set. Fit a new one.")

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._result,)

    @property
    def degree(self) -> int:
        """The highest total power of the numeric variables in any term."""
        return self._result.degree

    @property
    def terms(self) -> list[str]:
        """The name of each coefficient's term."""
        return coefficients.list_coefficient_names(self._result)

    @cached_property
    def coef(self) -> FloatArray:
        """The coefficients in the user's units, in the order of `terms`."""
        return make_read_only(coefficients.compute_coefficients(self._result))

    @property
    def params(self) -> dict[str, float]:
        """The coefficient of each term, by its name."""
        return dict(zip(self.terms, self.coef.tolist(), strict=True))

    @property
    def aliased(self) -> list[str]:
        """The terms that are linearly dependent on earlier ones. Their coefficients are 0."""
        return coefficients.list_aliased_names(self._result)

    @property
    def skipped(self) -> dict[str, str]:
        """For each column of `data` that did not become a predictor by default, the reason."""
        return dict(self._result.schema.skipped)

    @property
    def origins(self) -> dict[str, np.datetime64]:
        """For each date column, the moment from which it counts days."""
        return get_date_origins(self._result)

    @property
    def selection(self) -> Table | None:
        """The steps of the search over terms, or None if there was no search.

        The columns are `step`, `action` (start, add or remove), `terms`, `coefficients` (their number after the step),
        `score` (relative to the latest start; lower is better, and -inf is an exact fit) and `rows` (those scored).
        For a selected penalty it is the path: `degree`, `penalty`, `coefficients` (effective number) and `cv_rmse`.
        """
        if self._result.penalty_path:
            return tabulate_penalty_path(self._result.penalty_path)
        return tabulate_selection(self._result.selection) if self._result.selection else None

    @property
    def ridge(self) -> float | None:
        """The ridge penalty that was given or selected."""
        penalty = self._result.method.penalty
        return penalty.alpha if penalty and penalty.name == "ridge" else None

    @property
    def lasso(self) -> float | None:
        """The lasso penalty that was given or selected."""
        penalty = self._result.method.penalty
        return penalty.alpha if penalty and penalty.name == "lasso" else None

    @property
    def n(self) -> int | float:
        """The number of rows used. It is an integer unless `counts` were not."""
        return self._result.observation_count

    @property
    def dropped(self) -> int:
        """The number of rows dropped for a missing value."""
        return self._result.dropped_count

    @property
    def df_residual(self) -> int | float:
        """The residual degrees of freedom."""
        return self._result.df_residual

    @property
    def r2(self) -> float:
        """The fraction of the variation of y about its mean that the fit explains."""
        return goodness_of_fit.compute_r_squared(self._result)

    @property
    def adj_r2(self) -> float:
        """`r2` adjusted for the degrees of freedom."""
        return goodness_of_fit.compute_adjusted_r_squared(self._result)

    @property
    def r2_uncentered(self) -> float:
        """As `r2`, but about 0, which is what R reports for a fit with no intercept."""
        return goodness_of_fit.compute_uncentered_r_squared(self._result)

    @property
    def rmse(self) -> float:
        """The root mean squared residual, with weights scaled to mean 1."""
        return self._result.rmse

    @property
    def residual_sd(self) -> float:
        """The estimated standard deviation of a row of weight 1."""
        return self._result.residual_sd

    @property
    def aic(self) -> float:
        """Akaike's information criterion. As in R, the variance counts as a parameter."""
        return goodness_of_fit.compute_aic(self._result)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return goodness_of_fit.compute_bic(self._result)

    @property
    def stderr(self) -> FloatArray:
        """The standard error of each coefficient; NaN for an aliased term."""
        return self._inference.standard_errors

    @cached_property
    def cov(self) -> FloatArray:
        """The covariance matrix of `coef`."""
        factor = inference.compute_covariance_factor(self._result)
        with np.errstate(over="ignore", invalid="ignore"):
            return make_read_only(factor.T @ factor)

    @property
    def tvalues(self) -> FloatArray:
        """`coef` over `stderr`; NaN for a coefficient that was not free to vary."""
        return self._inference.t_values

    @property
    def pvalues(self) -> FloatArray:
        """The two-sided p-value of each coefficient."""
        return self._inference.p_values

    @property
    def f_test(self) -> FTest:
        """The test against the simplest curve that the model allows: the mean, 0, or that through its points."""
        return inference.compute_overall_f_test(self._result)

    @property
    def fvalue(self) -> float:
        """The statistic of `f_test`."""
        return self.f_test.f

    @property
    def f_pvalue(self) -> float:
        """The p-value of `f_test`."""
        return self.f_test.p

    def conf_int(self, level: float = 0.95) -> FloatArray:
        """A row (lower, upper) for each coefficient, with the coverage `level`."""
        return self._inference.compute_intervals(level)

    def coef_table(self, level: float = 0.95) -> Table:
        """A row for each coefficient: `term`, `coef`, `stderr`, `t`, `p`, and `lower` and `upper` at `level`."""
        return compute_coefficient_table(self._result, level)

    def anova(self) -> Table:
        """Test each term given all those that do not contain it (type II, where `x^2` contains `x`).

        The tests do not depend on the origin of any column. A categorical term is one row.

        Returns:
            A table with `term`, `df`, `sum_sq`, `f` and `p`. A term that cannot be tested has NaN.
        """
        return compute_anova(self._result)

    def test(self, terms: str | Iterable[str]) -> FTest:
        """Test that the coefficients of `terms` are all 0. A categorical term stands for all its levels."""
        return compute_joint_test(self._result, terms)

    def predict(
        self, x: PredictorsLike | None = None, *, data: TableLike | None = None, unseen: UnseenPolicy = "error"
    ) -> Values:
        """Predict y.

        Args:
            x, data: rows in any form that `fit` takes. Frames are matched by column name. A column that is in no
                term is not read, so a frame may lack it.
            unseen: for a level that the fit did not have: `"error"` (default), `"nan"`, or `"mean"` for the
                average over the levels by frequency.

        Returns:
            A value for each row, NaN where one is missing; a number for a single row of scalars.

        Warns:
            ExtrapolationWarning: at most once, if the fitted rows do not support a prediction.
        """
        result = self._result
        source = open_new_rows(result.schema, result.unused_columns, x, data, unseen)
        predictor = Predictor(result, unseen=unseen)
        return self._reshape(source, collect_batches(source.iter_batches(), predictor.predict_values, 1)[0])

    @overload
    def derivative(
        self, x: PredictorsLike | None = ..., *, data: TableLike | None = ..., stderr: Literal[False] = ...
    ) -> Values: ...

    @overload
    def derivative(
        self, x: PredictorsLike | None = ..., *, data: TableLike | None = ..., stderr: Literal[True]
    ) -> tuple[Values, Values]: ...

    def derivative(
        self, x: PredictorsLike | None = None, *, data: TableLike | None = None, stderr: bool = False
    ) -> Values | tuple[Values, Values]:
        """The slope at rows as in `predict`; for several numeric columns, a slope by each. Dates count in days.

        With `stderr=True` it returns the pair (slopes, their standard errors).
        """
        result, predictor = self._result, Predictor(self._result)
        source = open_new_rows(result.schema, result.unused_columns, x, data)
        column_count = len(result.design.numeric_columns)
        if not stderr:
            gradient = collect_batches(source.iter_batches(), predictor.predict_gradient, column_count)
            return self._reshape_gradient(source, gradient)
        both = collect_batches(
            source.iter_batches(),
            lambda batch: np.vstack([predictor.predict_gradient(batch), compute_gradient_errors(result, batch)]),
            2 * column_count,
        )
        return self._reshape_gradient(source, both[:column_count]), self._reshape_gradient(source, both[column_count:])

    def interval(
        self,
        x: PredictorsLike | None = None,
        kind: Literal["prediction", "confidence"] = "prediction",
        level: float = 0.95,
        *,
        data: TableLike | None = None,
        weights: ColumnLike | None = None,
        sigma: ColumnLike | None = None,
    ) -> tuple[Values, Values]:
        """Compute an interval at each row.

        Args:
            x, data: rows as in `predict`.
            kind: `"prediction"` (default) for a new observation, or `"confidence"` for the curve itself.
            level: the coverage. Default: 0.95.
            weights, sigma: those of the new observations. A prediction interval needs them if the fit had them,
                unless that was as an expression.

        Returns:
            (lower, upper), infinite where the data do not determine the prediction.
        """
        result, row_weights = self._result, create_weights(weights, sigma)
        source = open_new_rows(result.schema, list_unread_columns(result, kind), x, data, weights=row_weights)
        predictor = Predictor(result)
        ends = collect_batches(source.iter_batches(), lambda batch: predictor.predict_interval(batch, kind, level), 3)
        return self._reshape(source, ends[0]), self._reshape(source, ends[1])

    def evaluate(
        self,
        x: PredictorsLike | None = None,
        y: ColumnLike | None = None,
        *,
        data: TableLike | None = None,
        weights: ColumnLike | None = None,
        sigma: ColumnLike | None = None,
        counts: ColumnLike | None = None,
    ) -> Scores:
        """Score the predictions on rows given as in `fit`. Rows with a missing value are dropped, with a warning."""
        result, row_weights = self._result, create_weights(weights, sigma, counts)
        rows = open_model_rows(
            result.design, x, y, data, row_weights, is_encoded=False, unused_columns=result.unused_columns
        )
        scores, dropped_count = score_rows(self._result, rows)
        if dropped_count:
            emit_warning(describe_dropped_rows(dropped_count))
        return scores

    @overload
    def solve(
        self,
        y: float,
        level: float = ...,
        readings: int = ...,
        at: Mapping[Any, object] | None = ...,
        *,
        weights: float | None = ...,
        sigma: float | None = ...,
        extrapolate: bool = ...,
    ) -> list[Root]: ...

    @overload
    def solve(
        self,
        y: ArrayLike,
        level: float = ...,
        readings: int = ...,
        at: Mapping[Any, object] | None = ...,
        *,
        weights: ArrayLike | None = ...,
        sigma: ArrayLike | None = ...,
        extrapolate: bool = ...,
    ) -> list[Root] | Table: ...

    def solve(
        self,
        y: ArrayLike,
        level: float = 0.95,
        readings: int = 1,
        at: Mapping[Any, object] | None = None,
        *,
        weights: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
        extrapolate: bool = False,
    ) -> list[Root] | Table:
        """Find the x that gives `y`, with its inversion interval.

        Args:
            y: an observed value, or an array of them.
            level: the coverage of the intervals. Default: 0.95.
            readings: how many observations each value is the mean of. Default: 1.
            at: values for all the other columns.
            weights, sigma: as in `interval`.
            extrapolate: whether to follow the curve past the fitted range. Default: False.

        Returns:
            For a number, every `Root` in ascending order. For an array, a table with `y`, `x`, `lower`, `upper`,
            `in_range` and `root_count`, in which `x` is NaN unless there is exactly one root.
        """
        from polywise.results.calibration import InversionOptions, solve_value, solve_values

        options = InversionOptions(level, readings, at, create_weights(weights, sigma), bool(extrapolate))
        return solve_values(self._result, y, options) if np.ndim(y) else solve_value(self._result, y, options)

    def optimum(
        self, goal: Literal["max", "min"] = "max", at: Mapping[Any, object] | None = None, level: float = 0.95
    ) -> Optimum:
        """Find the best point that the data support: in the fitted range, with leverage at most 1.

        Args:
            goal: `"max"` (default) or `"min"`.
            at: values for columns to hold fixed.
            level: the coverage of the confidence interval at that point. Default: 0.95.
        """
        from polywise.results.optimum import find_optimum

        return find_optimum(self._result, goal, at, level)

    def equation(
        self,
        style: Literal["text", "latex", "python", "c", "sql", "excel"] = "text",
        dtype: Literal["float64", "float32"] = "float64",
    ) -> str:
        """Write the model out, with as many digits as it takes to be the same curve.

        Args:
            style: the language. Default: `"text"`.
            dtype: `"float32"` gives C in single precision, with its measured worst error in a comment.
        """
        from polywise.export.equation import render_equation

        return render_equation(self._result, style, dtype)

    def summary(self) -> Summary:
        """A readable account of the fit: a string that a notebook shows as a table."""
        from polywise.export.summary import create_summary

        return create_summary(self._result)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write versioned JSON that `load` reads back to an identical model. A failure leaves any old file whole."""
        from polywise.serialization import save_result

        save_result(self._result, path)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @cached_property
    def _inference(self) -> CoefficientInference:
        return CoefficientInference(
            self._result, self.coef, make_read_only(inference.compute_standard_errors(self._result))
        )

    def _reshape_gradient(self, source: BatchSource, gradient: FloatArray) -> Values:
        if len(gradient) == 1:
            return self._reshape(source, gradient[0])
        return gradient[:, 0] if source.is_one_row else gradient.T

    def _reshape(self, source: BatchSource, values: FloatArray) -> Values:
        """A scalar for a scalar, and a column if y was one."""
        if source.is_one_row:
            return values[0]  # type: ignore[no-any-return]
        return values[:, None] if self._result.schema.y_is_column else values


def get_fit_result(model: object, caller: str = "This function") -> FitResult:
    """For the entry points that take a model."""
    if not isinstance(model, Model):
        fix = " Select one of its models by key." if isinstance(model, Mapping) else ""
        raise InputError(f"{caller} takes a model from fit as its first argument, got {type(model).__name__}.{fix}")
    return model._result


def open_new_rows(
    schema: Schema,
    unused_columns: Collection[str],
    x: Any,
    data: Any,
    unseen: UnseenPolicy = "error",
    weights: Weights = NO_WEIGHTS,
    keys: Any = None,
) -> BatchSource:
    source = create_model_source(schema, x, None, data, weights, keys=keys, unused_columns=unused_columns)
    if unseen not in ("error", "nan", "mean"):
        raise InputError(f'unseen must be "error", "nan" or "mean", got {unseen!r}.')
    return source if unseen == "error" else replace(source, unseen=unseen)
