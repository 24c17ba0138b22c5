"""The peer libraries, each used as an expert would. Each returns a function that predicts rows of x."""

from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import polars as pl
import polars_ds
import sklearnex.linear_model
import statsmodels.api as sm
from numpy.typing import NDArray
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.preprocessing import PolynomialFeatures

Array = NDArray[Any]
Predictor = Callable[[Array], Array]


def list_monomials(column_count: int, degree: int) -> list[tuple[int, ...]]:
    return [m for d in range(1, degree + 1) for m in combinations_with_replacement(range(column_count), d)]


def build_design_matrix(x: Array, degree: int) -> Array:
    """The monomials except the constant: one multiplication each, in column-major order, and no copy if linear."""
    if degree == 1:
        return x.astype(np.float64, copy=False)
    indices = {monomial: index for index, monomial in enumerate(list_monomials(x.shape[1], degree))}
    design = np.empty((len(x), len(indices)), order="F")
    design[:, : x.shape[1]] = x
    for monomial, index in list(indices.items())[x.shape[1] :]:
        np.multiply(design[:, indices[monomial[:-1]]], design[:, monomial[-1]], out=design[:, index])
    return design


def _build_predictor(constant: float, slopes: Array, degree: int) -> Predictor:
    return lambda x: constant + build_design_matrix(x, degree) @ slopes


def fit_scikit_learn(x: Array, y: Array, degree: int, weights: Array | None) -> Predictor:
    design = x if degree == 1 else PolynomialFeatures(degree, include_bias=False).fit_transform(x)
    fitted = LinearRegression().fit(design, y, weights)
    return _build_predictor(fitted.intercept_, fitted.coef_, degree)


def fit_ridge_cholesky(x: Array, y: Array, degree: int, weights: Array | None) -> Predictor:
    fitted = Ridge(alpha=0, solver="cholesky", copy_X=degree == 1).fit(build_design_matrix(x, degree), y, weights)
    return _build_predictor(fitted.intercept_, fitted.coef_, degree)


def fit_intelex(x: Array, y: Array, degree: int, weights: Array | None) -> Predictor:
    fitted = sklearnex.linear_model.LinearRegression().fit(build_design_matrix(x, degree), y, weights)
    return _build_predictor(fitted.intercept_, fitted.coef_, degree)


def fit_statsmodels(x: Array, y: Array, degree: int, weights: Array | None) -> Predictor:
    design = np.column_stack([np.ones(len(x)), build_design_matrix(x, degree)])
    coef = (sm.OLS(y, design, hasconst=True) if weights is None else sm.WLS(y, design, weights)).fit().params
    return _build_predictor(coef[0], coef[1:], degree)


def fit_normal_equations(x: Array, y: Array, degree: int, weights: Array | None) -> Predictor:
    design = build_design_matrix(x, degree)
    sqrt_weights = np.ones(len(x)) if weights is None else np.sqrt(weights)
    if weights is not None:
        design, y = design * sqrt_weights[:, None], y * sqrt_weights
    gram = np.empty((design.shape[1] + 1,) * 2)
    gram[0, 0], gram[1:, 1:] = sqrt_weights @ sqrt_weights, design.T @ design
    gram[0, 1:] = gram[1:, 0] = sqrt_weights @ design
    coef = np.linalg.solve(gram, np.append(sqrt_weights @ y, y @ design))
    return _build_predictor(coef[0], coef[1:], degree)


def fit_polyfit(x: Array, y: Array, degree: int, weights: Array | None) -> Predictor:
    coef = np.polyfit(x[:, 0], y, degree, w=None if weights is None else np.sqrt(weights))
    return lambda x: np.polyval(coef, x[:, 0])


def fit_numpy_polynomial(x: Array, y: Array, degree: int, weights: Array | None) -> Predictor:
    curve = np.polynomial.Polynomial.fit(x[:, 0], y, degree, w=None if weights is None else np.sqrt(weights))
    return lambda x: curve(x[:, 0])


def fit_polars_ds(frame: pl.DataFrame, degree: int) -> Predictor:
    """`frame` holds the columns x0, x1, ... and y, and is built before the clock starts."""
    terms: dict[tuple[int, ...], pl.Expr] = {}
    for monomial in list_monomials(len(frame.select("^x.*$").columns), degree):
        column = pl.col(f"x{monomial[-1]}")
        terms[monomial] = (terms[monomial[:-1]] * column if len(monomial) > 1 else column).alias(str(monomial))
    coef = frame.select(polars_ds.lin_reg(*terms.values(), target="y", add_bias=True, singular_x_tol=0)).item()
    return _build_predictor(coef[-1], coef.to_numpy()[:-1], degree)


ANY_COLUMNS = {
    "scikit-learn": fit_scikit_learn,
    "Ridge, Cholesky": fit_ridge_cholesky,
    "scikit-learn-intelex": fit_intelex,
    "statsmodels": fit_statsmodels,
    "normal equations": fit_normal_equations,
}
ONE_COLUMN = {"np.polyfit": fit_polyfit, "Polynomial.fit": fit_numpy_polynomial}


def compute_reference_fit(x: Array, y: Array, degree: int, weights: Array | None = None) -> Array:
    """The fitted values by another stable method: Arnoldi's, which orthogonalizes one degree at a time."""
    sqrt_weights = np.ones(len(x)) if weights is None else np.sqrt(weights)
    x = x - x.mean(axis=0, dtype=np.float64)
    indices = {monomial: index for index, monomial in enumerate([(), *list_monomials(x.shape[1], degree)])}
    basis = np.empty((len(x), len(indices)), order="F")
    basis[:, 0], filled_count = sqrt_weights / np.linalg.norm(sqrt_weights), 1
    for power in range(1, degree + 1):
        block = np.array([basis[:, indices[m[:-1]]] * x[:, m[-1]] for m in indices if len(m) == power]).T
        for _ in range(2):
            block -= basis[:, :filled_count] @ (basis[:, :filled_count].T @ block)
            block = block @ np.linalg.inv(np.linalg.cholesky(block.T @ block)).T
        basis[:, filled_count : filled_count + block.shape[1]] = block
        filled_count += block.shape[1]
    return y.mean() + basis @ (basis.T @ (sqrt_weights * (y - y.mean()))) / sqrt_weights
