"""Ridge is scikit-learn's StandardScaler, PolynomialFeatures and Ridge in a row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import polywise as pw


def generate_data(row_count, column_count):
    rng = np.random.default_rng(row_count)
    x = rng.normal(size=(row_count, column_count))
    return x * 7 + 100, np.sin(x.sum(axis=1)) + rng.normal(0, 0.3, row_count), rng.integers(1, 5, row_count)


def fit_pipeline(x, y, degree, alpha):
    return make_pipeline(StandardScaler(), PolynomialFeatures(degree), Ridge(alpha, solver="svd")).fit(x, y)


@pytest.mark.parametrize("alpha", [1e-3, 1, 300])
@pytest.mark.parametrize(
    ("row_count", "column_count", "degree"), [(30, 1, 6), (4, 1, 6), (50, 3, 3), (12, 3, 3), (3000, 2, 4)]
)
def test_it_equals_the_pipeline_even_with_more_terms_than_rows(row_count, column_count, degree, alpha):
    x, y, _ = generate_data(row_count, column_count)
    model, expected = pw.fit(x, y, degree, ridge=alpha), fit_pipeline(x, y, degree, alpha).predict(x)
    assert_allclose(model.predict(x), expected, atol=1e-10)
    assert model.rmse == pytest.approx(np.sqrt(np.mean((expected - y) ** 2)), rel=1e-8)
    assert model.aliased == []
    accumulator = pw.Accumulator(degree, ridge=alpha).update(x[:2], y[:2]).update(x[2:], y[2:])
    assert_allclose(accumulator.fit().predict(x), expected, atol=1e-10)


def test_constant_and_repeated_columns_alias_nothing():
    x, y, _ = generate_data(40, 1)
    x = np.column_stack([x, x, np.full(40, 0.1), x > 100])
    assert_allclose(pw.fit(x, y, 3, ridge=2).predict(x), fit_pipeline(x, y, 3, 2).predict(x), atol=1e-10)


def test_counts_are_repeated_rows_and_weights_are_relative():
    x, y, counts = generate_data(30, 2)
    expected = fit_pipeline(x.repeat(counts, axis=0), y.repeat(counts), 3, 5).predict(x)
    assert_allclose(pw.fit(x, y, 3, ridge=5, counts=counts).predict(x), expected, atol=1e-10)
    light, heavy = (pw.fit(x, y, 3, ridge=5, weights=counts * scale) for scale in (1e-6, 1e6))
    assert_allclose(light.predict(x), heavy.predict(x), atol=1e-12)


def test_indicators_are_standardized_like_any_column():
    x, y, level = generate_data(40, 1)
    design = np.column_stack([x, level[:, None] == [2, 3, 4]])
    model = pw.fit({"a": x, "level": level}, y, 1, ridge=9, categorical="level")
    assert_allclose(model.predict({"a": x, "level": level}), fit_pipeline(design, y, 1, 9).predict(design), atol=1e-10)


def test_it_does_not_depend_on_units():
    x, y, _ = generate_data(40, 2)
    rescaled = np.round(x) * [2.0**-40, 1] + [0, 1e12]
    expected = pw.fit(np.round(x), y, 4, ridge=1).predict(np.round(x))
    assert_allclose(pw.fit(rescaled, y, 4, ridge=1).predict(rescaled), expected, atol=1e-9)


@pytest.mark.parametrize(("column_count", "degree"), [(2, 4), (1, 14), (20, 1)])
def test_auto_takes_the_penalty_with_the_least_generalized_cross_validation_error(column_count, degree):
    x, y, _ = generate_data(40, column_count)
    design = PolynomialFeatures(degree, include_bias=False).fit_transform(StandardScaler().fit_transform(x))
    left, singular, _ = np.linalg.svd(design - design.mean(axis=0), full_matrices=False)

    def compute_error(alpha):
        shrink = singular**2 / (singular**2 + alpha)
        return np.linalg.norm(y - y.mean() - left @ (shrink * (y @ left))) / (len(y) - 1 - shrink.sum())

    assert compute_error(pw.fit(x, y, degree, ridge="auto").ridge) <= 1.0001 * min(
        map(compute_error, np.logspace(-6, 5, 500))
    )


def test_standard_errors_and_intervals_are_refused_with_the_reason():
    x, y, _ = generate_data(30, 1)
    model = pw.fit(x, y, 3, ridge=1)
    for request in (lambda: model.stderr, lambda: model.pvalues, model.conf_int, lambda: model.interval(x)):
        with pytest.raises(pw.InputError, match="biases"):
            request()
    assert "ridge penalty of 1" in model.summary()


def test_a_slope_for_each_level_is_penalized_as_a_product_of_standardized_columns():
    x, y, level = generate_data(60, 1)
    data = {"a": x[:, 0], "g": level, "y": y}
    column, indicators = StandardScaler().fit_transform(x), level[:, None] == [2, 3, 4]
    indicators = indicators / indicators.std(axis=0)
    design = np.column_stack([column, indicators, column * indicators])
    model = pw.fit("y ~ a * g", data=data, categorical="g", ridge=9)
    assert_allclose(model.predict(data), Ridge(9).fit(design, y).predict(design), atol=1e-10)
