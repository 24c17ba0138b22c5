"""The lasso is scikit-learn's StandardScaler, PolynomialFeatures, StandardScaler and Lasso in a row."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import polywise as pw
from polywise.numerics.solvers.active_set import solve_lasso_path


def generate_data(row_count, column_count):
    rng = np.random.default_rng(row_count)
    x = rng.normal(size=(row_count, column_count))
    return x * 7 + 100, np.sin(x.sum(axis=1)) + rng.normal(0, 0.3, row_count), rng.integers(1, 5, row_count)


def create_transformer(degree):
    return make_pipeline(StandardScaler(), PolynomialFeatures(degree, include_bias=False), StandardScaler())


def fit_pipeline(x, y, degree, alpha):
    return make_pipeline(create_transformer(degree), Lasso(alpha, tol=1e-14, max_iter=10**6)).fit(x, y)


def assert_optimal(model, x, y, tolerance=1e-7):
    """A duality gap of 0, from the rows: it needs no coefficients, which collinear terms leave undetermined."""
    design, predicted = create_transformer(model.degree).fit_transform(x), model.predict(x)
    gradient = np.abs(design.T @ (y - predicted)) / (len(y) * model.lasso)
    assert gradient.max() <= 1 + tolerance
    assert np.mean(y - predicted) == pytest.approx(0, abs=1e-10)
    active = design[:, gradient > 1 - tolerance]
    coefficients = np.linalg.lstsq(active, predicted - y.mean(), rcond=1e-12)[0]
    assert_allclose(active @ coefficients, predicted - y.mean(), atol=1e-7)
    assert np.abs(coefficients).sum() * model.lasso == pytest.approx(np.mean(predicted * (y - predicted)), rel=1e-5)


@pytest.mark.parametrize("alpha", [3e-3, 0.05, 5])
@pytest.mark.parametrize(
    ("row_count", "column_count", "degree"), [(30, 1, 6), (50, 3, 3), (12, 3, 3), (3000, 2, 4), (40, 60, 1)]
)
def test_it_equals_the_pipeline_even_with_more_terms_than_rows(row_count, column_count, degree, alpha):
    x, y, _ = generate_data(row_count, column_count)
    model, expected = pw.fit(x, y, degree, lasso=alpha), fit_pipeline(x, y, degree, alpha)
    assert (model.lasso, model.ridge, model.aliased) == (alpha, None, [])
    assert_allclose(model.predict(x), expected.predict(x), atol=1e-8)
    assert model.rmse == pytest.approx(np.sqrt(np.mean((expected.predict(x) - y) ** 2)), rel=1e-7)
    is_top_degree = expected[0][1].powers_.sum(axis=1) == degree
    assert ((model.coef[1:] == 0) == (expected[1].coef_ == 0))[is_top_degree].all()
    accumulator = pw.Accumulator(degree, lasso=alpha).update(x[:2], y[:2]).update(x[2:], y[2:])
    assert_allclose(accumulator.fit().predict(x), model.predict(x), atol=1e-10)


def test_orthogonal_columns_are_soft_thresholded_to_the_last_bit():
    x = np.array([[a, b, c] for a in (-1, 1) for b in (-1, 1) for c in (-1, 1)])
    y, alpha = np.array([3, -1, 4, 1, -5, 9, 2, 6]) / 7, 0.1
    slopes = [sum(int(sign) * Fraction(value) for sign, value in zip(column, y, strict=True)) / 8 for column in x.T]
    expected = [float(max(abs(slope) - Fraction(alpha), 0) * (1 if slope > 0 else -1)) for slope in slopes]
    assert_allclose(pw.fit(x, y, 1, lasso=alpha).coef[1:], expected, rtol=2e-15, atol=0)


@pytest.mark.parametrize("seed", range(12))
def test_it_is_optimal_on_skewed_and_collinear_terms(seed):
    rng = np.random.default_rng(seed)
    row_count, column_count, degree = rng.choice([8, 30, 200]), *[(1, 12), (2, 6), (4, 3)][seed % 3]
    x = np.exp(rng.normal(size=(row_count, 1)) + rng.normal(0, 0.05, (row_count, column_count)))
    y = np.log(x[:, 0]) + rng.normal(0, 0.2, row_count)
    assert_optimal(pw.fit(x, y, degree, lasso=10 ** rng.uniform(-5, -1)), x, y, 1e-6)


def test_a_vanishing_penalty_gives_least_squares_where_float64_is_singular():
    rng = np.random.default_rng(0)
    x, y = rng.lognormal(0, 0.7, 200), rng.normal(size=200)
    assert_allclose(pw.fit(x, y, 11, lasso=1e-22).predict(x), pw.fit(x, y, 11).predict(x), atol=1e-6)


def test_of_equal_terms_the_first_takes_the_coefficient():
    x, y, _ = generate_data(40, 1)
    x = np.column_stack([x, 1.8 * x + 32, np.full(40, 0.1), x > 100, np.arange(40) % 2])
    assert_allclose(
        pw.fit(x, y, 3, lasso=0.01).predict(x),
        fit_pipeline(x[:, [0, 3, 4]], y, 3, 0.01).predict(x[:, [0, 3, 4]]),
        atol=1e-8,
    )
    assert pw.fit(x, y, 1, lasso=0.01).coef[2:4].tolist() == [0, 0]


def test_it_does_not_depend_on_units_or_origins():
    x, y, _ = generate_data(40, 2)
    rescaled = np.round(x) * [2.0**-40, 1] + [0, 1.7e9]
    expected = pw.fit(np.round(x), y, 4, lasso=0.01).predict(np.round(x))
    assert_allclose(pw.fit(rescaled, y * 1e100, 4, lasso=1e98).predict(rescaled) / 1e100, expected, atol=1e-7)


def test_counts_are_repeated_rows_and_weights_are_relative():
    x, y, counts = generate_data(30, 2)
    expected = fit_pipeline(x.repeat(counts, axis=0), y.repeat(counts), 3, 0.02).predict(x)
    for keywords in ({"counts": counts}, {"weights": counts * 1e-6}, {"sigma": counts**-0.5}):
        assert_allclose(pw.fit(x, y, 3, lasso=0.02, **keywords).predict(x), expected, atol=1e-8)


def test_indicators_and_their_products_are_standardized_terms():
    x, y, level = generate_data(60, 1)
    data, indicators = {"a": x[:, 0], "g": level, "y": y}, level[:, None] == [2, 3, 4]
    design = np.column_stack([x, indicators, (x - x.mean()) * indicators])
    model = pw.fit("y ~ a * g", data=data, categorical="g", lasso=0.01)
    assert_allclose(model.predict(data), fit_pipeline(design, y, 1, 0.01).predict(design), atol=1e-8)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_the_path_satisfies_the_optimality_conditions_on_a_singular_matrix(dtype):
    x, y, _ = generate_data(15, 3)
    columns = np.column_stack([create_transformer(4).fit_transform(x), y - y.mean()])
    matrix, alphas = columns.T @ columns / 15, np.logspace(0, -6, 30)
    path = solve_lasso_path(matrix.astype(dtype), alphas).real
    gradient = (matrix[-1, :-1] - path @ matrix[:-1, :-1]) / alphas[:, None]
    assert np.abs(gradient).max() <= 1 + 1e-7
    assert_allclose(gradient[path != 0], np.sign(path[path != 0]), atol=1e-7)
    assert np.count_nonzero(path[-1]) == 14


def test_standard_errors_and_intervals_are_refused_with_the_reason():
    x, y, _ = generate_data(30, 1)
    model = pw.fit(x, y, 3, lasso=0.1)
    for request in (lambda: model.stderr, model.conf_int, model.anova, lambda: model.interval(x)):
        with pytest.raises(pw.InputError, match="lasso penalty biases"):
            request()
    assert "lasso penalty of 0.1" in model.summary()
