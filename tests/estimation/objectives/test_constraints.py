"""`shape` and `bounds`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import chebyshev
from scipy.optimize import linprog, lsq_linear

import polywise as pw

LOSSES = [{}, {"loss": "huber"}, {"loss": "bisquare"}, {"loss": "minimax"}, {"quantile": 0.7}]
GRID = np.linspace(-1, 1, 20_001)


def create_step(seed, row_count=120):
    rng = np.random.default_rng(seed)
    x = np.append([-1, 1], rng.uniform(-1, 1, row_count - 2))
    return x, np.tanh(12 * x) + 0.1 * rng.normal(size=row_count)


def test_a_cubic_that_must_not_fall():
    y = np.array([0, 3.1, 4.2, 4.3, 4.35, 4.4, 4.5, 5.6, 9.4])
    model = pw.fit(np.arange(9), y, degree=3, shape="increasing")
    np.testing.assert_allclose(model.coef, [0.215199513, 3.136282213, -0.803075932, 0.068545166], rtol=1e-6)
    assert 9 * model.rmse**2 == pytest.approx(1.29904768, abs=1e-8)


@pytest.mark.parametrize("degree", [1, 2, 3, 6, 11, 15])
@settings(max_examples=3)
@given(seed=st.integers(0, 2**32), sign=st.sampled_from([1, -1]), shape=st.sampled_from(["increasing", "decreasing"]))
def test_a_monotone_fit_has_no_slope_of_the_wrong_sign(degree, seed, sign, shape):
    x, y = create_step(seed)
    slopes = pw.fit(x, sign * y, degree=degree, shape=shape).derivative(GRID)
    assert (slopes if shape == "increasing" else -slopes).min() > -1e-10


@pytest.mark.parametrize("keywords", LOSSES[1:])
def test_every_loss_keeps_a_shape(keywords):
    assert pw.fit(*create_step(0), degree=7, shape="increasing", **keywords).derivative(GRID).min() > -1e-10


def test_shapes_combine():
    slopes = pw.fit(*create_step(1), degree=6, shape=["increasing", "concave"]).derivative(GRID)
    assert slopes.min() > -1e-10
    assert np.diff(slopes).max() < 1e-13


@pytest.mark.parametrize("row_count", [100, 1500])
def test_a_monotone_quantile_fit_reaches_the_optimum_of_a_fine_grid(row_count):
    x, y = create_step(2, row_count)
    slopes = chebyshev.chebval(GRID[::5], chebyshev.chebder(np.eye(6)))
    matrix, bounds = np.hstack([chebyshev.chebvander(x, 5).T, slopes]), [(-0.5, 0.5)] * row_count
    costs = np.append(-y, np.zeros(slopes.shape[1]))
    relaxed = -linprog(costs, A_eq=matrix, b_eq=np.zeros(6), bounds=bounds + [(0, None)] * slopes.shape[1]).fun
    loss = np.abs(y - pw.fit(x, y, degree=5, quantile=0.5, shape="increasing").predict(x)).sum() / 2
    assert loss == pytest.approx(relaxed, rel=1e-6)


def test_a_shape_that_already_holds_changes_nothing():
    x, y = create_step(3)
    np.testing.assert_array_equal(pw.fit(x, y, degree=1, shape="increasing").coef, pw.fit(x, y, degree=1).coef)


@pytest.mark.parametrize(("column", "response"), [("log(x)", "y"), ("1/x", "y"), ("x", "1/y")])
def test_a_monotone_shape_is_about_the_original_columns(column, response):
    x, y = create_step(4)
    model = pw.fit(column, response, data={"x": x + 2, "y": y + 3}, degree=5, shape="increasing")
    assert model.derivative(GRID + 2).min() > -1e-9
    assert model.r2 > 0.8


def test_a_shape_holds_at_each_level():
    x, y = create_step(5)
    levels = np.resize(["a", "b"], len(x))
    model = pw.fit(
        "y ~ poly(x, 3) * g", data={"x": x, "g": levels, "y": np.where(levels == "a", y, -y)}, shape="increasing"
    )
    for level in "ab":
        assert np.diff(model.predict({"x": GRID, "g": np.full(len(GRID), level)})).min() > -1e-13


@settings(max_examples=15)
@given(seed=st.integers(0, 2**32))
def test_bounds_agree_with_bounded_least_squares(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.uniform(0, 2, 30), rng.normal(size=30)
    lower, upper = rng.uniform(-1, 0.2, 4), rng.uniform(0.3, 1, 4)
    bounds = dict(zip(["1", "x", "x^2", "x^3"], zip(lower, upper, strict=True), strict=True))
    coefficients = pw.fit("x", "y", data={"x": x, "y": y}, degree=3, bounds=bounds).coef
    expected = lsq_linear(np.vander(x, 4, increasing=True), y, (lower, upper), "bvls", tol=1e-14).x
    np.testing.assert_allclose(coefficients, expected, atol=1e-10)
    assert ((lower <= coefficients) & (coefficients <= upper)).all()


@pytest.mark.parametrize("keywords", LOSSES)
def test_equal_limits_fix_a_coefficient(keywords):
    x, y = create_step(6)
    model = pw.fit("x", "y", data={"x": x, "y": y}, degree=2, bounds={"x^2": (0.1, 0.1)}, **keywords)
    assert model.coef[2] == 0.1
    if keywords != {"loss": "bisquare"}:  # whose scale depends on the number of terms
        np.testing.assert_allclose(model.coef[:2], pw.fit(x, y - 0.1 * x**2, degree=1, **keywords).coef, atol=1e-7)


@pytest.mark.parametrize("keywords", LOSSES)
@pytest.mark.parametrize(
    "constraints",
    [
        {"degree": 3, "shape": "increasing", "through": [(-0.5, 1), (0.5, 0)]},
        {"degree": 1, "shape": "increasing", "through": [(-0.5, 1), (0.5, 0)]},
        {"degree": 1, "shape": "increasing", "bounds": {"x": (None, -1)}},
        {"degree": 2, "through": [(0, 0)], "bounds": {"1": (1, 2)}},
        {"max_degree": 3, "shape": "convex", "through": [(-1, 0), (0, 1), (1, 0)]},
    ],
)
def test_an_infeasible_request_is_an_error(keywords, constraints):
    x, y = create_step(7)
    with pytest.raises(pw.InputError, match="infeasible"):
        pw.fit("x", "y", data={"x": x, "y": y}, **constraints, **keywords)


def test_a_bound_far_from_the_origin_leaves_the_other_coefficients_exact():
    x = 1.7e9 + np.arange(20.0)
    table = {"x": x, "y": np.arange(20.0) ** 2}
    model = pw.fit("x", "y", data=table, degree=2, bounds={"x^2": (None, 0)})
    np.testing.assert_allclose(model.coef, [123.5 - 19 * x.mean(), 19, 0], rtol=1e-13)


def test_bounds_that_float64_cannot_separate_warn():
    x = 1.7e9 + np.arange(20.0)
    bounds = dict.fromkeys(["1", "x", "x^2"], (0, None))
    with pytest.warns(pw.ConvergenceWarning, match="far from 0"):
        pw.fit("x", "y", data={"x": x, "y": np.arange(20.0) ** 2}, degree=2, bounds=bounds)


def test_auto_skips_the_degrees_that_a_bound_excludes():
    x, y = create_step(8)
    assert pw.fit("x", "y", data={"x": x, "y": y - np.tanh(12 * x)}, bounds={"x^2": (0.01, None)}).degree == 2
