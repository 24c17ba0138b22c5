"""Gradient descent as textbooks teach it, on a design matrix as given: add the column of ones yourself.

>>> theta, errors = gradient_descent([[1, 0], [1, 1], [1, 2]], [1, 3, 5], max_iters=1000)
>>> theta.round(6)
array([1., 2.])
"""

import math
from decimal import ROUND_DOWN, Context
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from polywise.array_types import FloatArray
from polywise.data.adapters import to_array, to_column
from polywise.data.native_columns import is_library_instance
from polywise.data.pipeline import BatchPipeline
from polywise.errors import InputError, emit_warning
from polywise.estimation.options import FitOptions
from polywise.estimation.spec import FitSpec, prepare_fit
from polywise.estimation.statistics import accumulate_statistics, finalize_statistics
from polywise.numerics.solvers.gradient_descent import (
    compress_problem,
    compute_max_stable_rate,
    run_descent,
    whiten_problem,
)
from polywise.results.notes import describe_dropped_rows

_WHITENED_RATE = 0.9  # on orthonormal columns each step then gains one digit


def hypothesis(X: ArrayLike, theta: ArrayLike) -> FloatArray:
    """The predictions, `X @ theta`."""
    design, theta = _to_floats(X, "X"), _to_floats(theta, "theta")
    is_one_row = design.ndim == 1 and len(design) == theta.size > 1
    design = design if is_one_row else _to_matrix(design)
    _check_theta(theta, design)
    return design @ np.atleast_1d(theta)


def error(X: ArrayLike, y: ArrayLike, theta: ArrayLike) -> float:
    """Half the mean squared error: SSE / 2m."""
    _, residuals = _compute_residuals(X, y, theta)
    return float(residuals @ residuals) / (2 * len(residuals))


def gradient(X: ArrayLike, y: ArrayLike, theta: ArrayLike) -> FloatArray:
    """The gradient of `error`, `X.T @ (X @ theta - y) / m`, in the shape of `theta`."""
    design, residuals = _compute_residuals(X, y, theta)
    return (residuals @ design / len(residuals)).reshape(np.shape(theta))


def gradient_descent(
    X: ArrayLike,
    y: ArrayLike,
    learning_rate: float | Literal["auto"] = 0.1,
    max_iters: int = 100,
    *,
    tol: float | None = None,
) -> tuple[FloatArray, FloatArray]:
    """Step downhill from zeros. Returns `theta`, a column if `y` is one, and the error before each step.

    The rows are read once; after that a step takes the same time however many there were.

    Args:
        learning_rate: a number, or `"auto"` to descend on whitened columns and answer in those given.
        tol: stop once a step lowers the error by no more than this fraction of it.
    """
    is_auto = isinstance(learning_rate, str) and learning_rate == "auto"
    if not is_auto and not (isinstance(learning_rate, Real) and 0 < float(learning_rate) < math.inf):
        raise InputError(f'learning_rate must be a number above 0 or "auto", got {learning_rate!r}.')
    if not isinstance(max_iters, Integral) or max_iters < 0:
        raise InputError(f"max_iters must be an integer >= 0, got {max_iters!r}.")
    if tol is not None and not (isinstance(tol, Real) and tol >= 0):
        raise InputError(f"tol must be a number >= 0, got {tol!r}.")
    rows, spec = _prepare_rows(_to_matrix(_to_floats(X, "X")), X, y)
    statistics = finalize_statistics(accumulate_statistics(rows, spec), spec)
    gram = statistics.gram
    _warn_of_dropped_rows(int(gram.totals.dropped_count))
    problem = whiten_problem(gram) if is_auto else compress_problem(gram)
    if not (np.isfinite(problem.design).all() and math.isfinite(problem.initial_loss)):
        raise InputError("The values are too large to compute their squares. Rescale them below 1e150.")
    rate, limit = _WHITENED_RATE if is_auto else float(learning_rate), compute_max_stable_rate(problem)
    if rate > limit:
        raise InputError(
            f"learning_rate={rate:g} diverges on these columns: "
            f"the largest stable rate is {_format_rounded_down(limit)}. "
            'Use a smaller one, or learning_rate="auto".'
        )
    theta, errors = run_descent(problem, rate, int(max_iters), tol)
    return theta[:, None] if statistics.schema.y_is_column else theta, errors


def _compute_residuals(X: Any, y: Any, theta: Any) -> tuple[FloatArray, FloatArray]:
    """The complete rows of X, and prediction minus y at each."""
    design, theta = _to_matrix(_to_floats(X, "X")), _to_floats(theta, "theta")
    _check_theta(theta, design)
    (batch,) = _prepare_rows(design, X, y)[0].iter_batches()
    with np.errstate(invalid="ignore"):
        residuals = design @ theta.ravel() - batch.y
    if not np.isfinite(residuals).all():
        batch.check_values()
        complete = batch.find_complete_rows()
        _warn_of_dropped_rows(int(np.count_nonzero(~complete)))
        design, residuals = design[complete], residuals[complete]
    if not len(residuals):
        raise InputError("There are no complete rows. Check that X and y are not empty.")
    return design, residuals


def _warn_of_dropped_rows(dropped_count: int) -> None:
    if dropped_count:
        emit_warning(describe_dropped_rows(dropped_count))


def _prepare_rows(design: FloatArray, X: Any, y: Any) -> tuple[BatchPipeline, FitSpec]:
    """`design` is X as floats. pandas objects go on as such, to have their indexes compared."""
    if is_library_instance(X, "pandas", "DataFrame", "Series") and is_library_instance(
        y, "pandas", "DataFrame", "Series"
    ):
        return prepare_fit(X.astype(float), y, None, FitOptions(degree=1))
    return prepare_fit(design, _to_floats(y, "y"), None, FitOptions(degree=1))


def _to_floats(values: Any, name: str) -> FloatArray:
    array = to_array(values, name)
    try:
        if array.dtype.kind not in "biufO":
            raise TypeError
        return np.ma.filled(array.astype(np.float64, copy=False), np.nan)
    except (TypeError, ValueError):
        raise InputError(f"{name} must contain only real numbers. For text and dates, use fit.") from None


def _to_matrix(design: FloatArray) -> FloatArray:
    if design.ndim not in (1, 2):
        raise InputError(f"X must be a matrix of rows by columns, but has the shape {design.shape}.")
    return design[:, None] if design.ndim == 1 else design


def _check_theta(theta: FloatArray, design: FloatArray) -> None:
    if len(to_column(theta, "theta")) != design.shape[-1]:
        raise InputError(
            f"X has {design.shape[-1]} columns, but theta has {theta.size} values. Give one for each column, "
            "and X a column of ones if theta has an intercept."
        )
    if not np.isfinite(theta).all():
        raise InputError("theta contains NaN or infinity. Give finite values.")


def _format_rounded_down(rate: float) -> str:
    """So that the rate in a message is itself stable."""
    return f"{float(Context(4, ROUND_DOWN).create_decimal(rate)):.4g}"
