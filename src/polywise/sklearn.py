"""Estimators for scikit-learn's pipelines and searches."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from polywise.api.fit import fit
from polywise.api.model import Model, get_fit_result
from polywise.api.responses import Responses
from polywise.array_types import FloatArray
from polywise.data.batch import Batch
from polywise.data.input_types import FrameLike
from polywise.data.native_columns import is_library_instance
from polywise.data.schema import Schema
from polywise.errors import InputError
from polywise.estimation.objective_options import Bounds, Shapes
from polywise.estimation.options import ColumnKeys, Degree, Extrapolation, FitKeywords, FixedPoints, PenaltyStrength
from polywise.numerics.basis.monomial_matrix import build_monomial_matrix
from polywise.results.covariance import CovarianceType
from polywise.results.objective import Loss
from polywise.results.prediction import Predictor

try:
    from sklearn import preprocessing
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "polywise.sklearn needs scikit-learn. Install it, or polywise with its extra [sklearn]."
    ) from error

_FLOAT_TYPES = (np.float64, np.float32)


class PolynomialRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """`polywise.fit` as an estimator. The parameters mean what they do there; `weights` is an expression or "auto".

    Attributes:
        model_: the fitted `Model`, with its standard errors, intervals and equation.
        degree_: the degree that was given or selected.
        intercept_, coef_: the constant, and the coefficients of the other terms of `model_.terms`.

    If `y` has several columns, `model_` is `Responses`, and the other attributes have a row for each column.

    >>> PolynomialRegressor().fit([[1], [2], [3], [4]], [2, 5, 10, 17]).degree_
    2
    """

    def __init__(
        self,
        degree: Degree = "auto",
        *,
        max_degree: int | None = None,
        interactions: bool = True,
        terms: Sequence[str] | None = None,
        categorical: ColumnKeys | None = None,
        exclude: ColumnKeys | None = None,
        drop_rows: int | Iterable[int] | None = None,
        reference: Mapping[Any, object] | None = None,
        weights: str | None = None,
        intercept: bool = True,
        through: FixedPoints | None = None,
        select: bool | None = None,
        transforms: bool = True,
        extrapolate: Extrapolation | None = None,
        ridge: PenaltyStrength | None = None,
        lasso: PenaltyStrength | None = None,
        loss: Loss = "squared",
        quantile: float | None = None,
        shape: Shapes | None = None,
        bounds: Bounds | None = None,
        max_error: float | None = None,
        cov_type: CovarianceType | None = None,
        lags: int | None = None,
    ) -> None:
        self.degree = degree
        self.max_degree = max_degree
        self.interactions = interactions
        self.terms = terms
        self.categorical = categorical
        self.exclude = exclude
        self.drop_rows = drop_rows
        self.reference = reference
        self.weights = weights
        self.intercept = intercept
        self.through = through
        self.select = select
        self.transforms = transforms
        self.extrapolate = extrapolate
        self.ridge = ridge
        self.lasso = lasso
        self.loss = loss
        self.quantile = quantile
        self.shape = shape
        self.bounds = bounds
        self.max_error = max_error
        self.cov_type = cov_type
        self.lags = lags

    def fit(
        self,
        X: ArrayLike | FrameLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        cluster: ArrayLike | None = None,
    ) -> Self:
        """Fit to an array, a sparse matrix, or a frame that may have categorical columns and dates.

        `sample_weight` is how often each row occurred, and `cluster` has its label. Bad input raises a `ValueError`.
        """
        rows: Any = X
        if _is_plain_matrix(self, rows) and _is_finite(rows, 2) and _is_finite(y, 1):
            self.n_features_in_ = rows.shape[1]
        elif _has_non_numeric_column(rows):
            validate_data(self, rows, y, skip_check_array=True)
            y = np.asarray(y)
        else:
            rows, y = validate_data(self, rows, y, accept_sparse=True, y_numeric=True, multi_output=True)
            rows = self._to_columns(rows)
        if np.shape(y)[1:] == (1,):
            y = np.ravel(y)
        if sample_weight is not None and not (sample_weight := np.asarray(sample_weight)).any():
            raise InputError("Every sample_weight is zero. Give some rows a weight above 0.")
        options = {name: getattr(self, name) for name in FitKeywords.__annotations__ if name != "cluster"}
        self.model_: Model | Responses = fit(
            rows, y, self.degree, weights=self.weights, counts=sample_weight, cluster=cluster, **options
        )
        self.degree_ = self.model_.degree if isinstance(self.model_, Model) else self.model_.table()["degree"]
        return self

    def predict(self, X: ArrayLike | FrameLike) -> FloatArray:
        """The prediction for each row of `X`, which has the columns of the fit."""
        rows: Any = X
        if isinstance(getattr(self, "model_", None), Model) and _is_plain_matrix(self, rows) and _is_finite(rows, 2):
            result = get_fit_result(self.model_)
            if rows.shape[1] == self.n_features_in_ == len(result.schema.columns) and _needs_no_alignment(
                result.schema
            ):
                return Predictor(result).predict_values(Batch(result.schema, list(rows.T), None, None, (), 0))[0]  # type: ignore[no-any-return]
        check_is_fitted(self)
        if _has_non_numeric_column(rows):
            validate_data(self, rows, skip_check_array=True, reset=False)
        else:
            rows = self._to_columns(validate_data(self, rows, accept_sparse=True, reset=False))
        if self.exclude is not None and isinstance(rows, np.ndarray):
            rows = {f"x{index}": column for index, column in enumerate(rows.T)}
        return np.asarray(self.model_.predict(rows))

    @property
    def intercept_(self) -> float | FloatArray:
        constants = self.model_.coef[0] if self.intercept else np.zeros(self.model_.coef.shape[1:])
        return constants if constants.ndim else float(constants)

    @property
    def coef_(self) -> FloatArray:
        return self.model_.coef[int(self.intercept) :].T

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags

    def _to_columns(self, matrix: Any) -> Any:
        dense = matrix.toarray() if hasattr(matrix, "toarray") else matrix
        return dict(zip(self.feature_names_in_, dense.T, strict=True)) if hasattr(self, "feature_names_in_") else dense


class PolynomialFeatures(preprocessing.PolynomialFeatures):  # type: ignore[misc]
    """scikit-learn's transformer, with a faster `transform` for dense input and the same result to the bit."""

    def transform(self, X: ArrayLike | FrameLike) -> Any:
        check_is_fitted(self)
        min_degree, max_degree = self.degree if np.iterable(self.degree) else (0, self.degree)
        if max_degree and (isinstance(X, np.ndarray) or hasattr(X, "columns")):
            dense = validate_data(self, X, dtype=(*_FLOAT_TYPES, np.float16), ensure_all_finite=False, reset=False)
            if dense.dtype in _FLOAT_TYPES:
                options = bool(self.interaction_only), bool(self.include_bias), self.order
                if (features := build_monomial_matrix(dense, min_degree, max_degree, *options)) is not None:
                    return features
        return super().transform(X)  # sparse input, and the usual message for NaN


def _is_plain_matrix(estimator: Any, X: Any) -> bool:
    """Whether there are no feature names to compare. scikit-learn's own checks take longer than a small fit."""
    return type(X) is np.ndarray and X.ndim == 2 and not hasattr(estimator, "feature_names_in_")


def _is_finite(values: Any, ndim: int) -> bool:
    is_numeric = type(values) is np.ndarray and values.ndim == ndim and values.dtype.kind in "fi"
    return is_numeric and bool(0 < np.count_nonzero(np.isfinite(values)) == values.size)


def _needs_no_alignment(schema: Schema) -> bool:
    return not any(column.is_categorical or column.offset for column in schema.columns)


def _has_non_numeric_column(X: Any) -> bool:
    """Whether `X` is a frame that scikit-learn's conversion to one numeric array would refuse or distort."""
    if is_library_instance(X, "polars", "DataFrame"):
        return not all(dtype.is_numeric() or str(dtype) == "Boolean" for dtype in X.dtypes)
    return is_library_instance(X, "pandas", "DataFrame") and any(dtype.kind not in "biuf" for dtype in X.dtypes)
