"""Quantile and minimax fits against `linprog` on the whole problem, and `max_error`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import polywise as pw
from support.thermocouple import read_thermocouple_table

TOLERANCES = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


def create_rows(kind, seed, row_count):
    rng = np.random.default_rng(seed)
    x, noise = rng.uniform(-1, 1, row_count), rng.normal(size=row_count)
    if kind == "discrete":
        return np.round(5 * x) / 5, np.round(2 * x + noise)
    if kind == "mostly zero":
        return x, np.maximum(noise - 0.7, 0)
    if kind == "skewed":
        return np.exp(noise) / 20, rng.lognormal(size=row_count) * np.exp(noise)
    return x, np.sin(3 * x) + (1.2 + x) * (rng.standard_cauchy(row_count) if kind == "heavy tails" else noise)


KINDS = ["normal", "heavy tails", "discrete", "mostly zero", "skewed"]


def compute_check_loss(residuals, quantile):
    return (residuals * (quantile - (residuals < 0))).sum()


def solve_quantile(design, y, quantile):
    """The optimum of the dual program."""
    zeros = np.zeros(design.shape[1])
    return -linprog(-y, A_eq=design.T, b_eq=zeros, bounds=(quantile - 1, quantile), options=TOLERANCES).fun


def solve_minimax(design, y):
    matrix = np.column_stack([np.vstack([design, -design]), -np.ones(2 * len(y))])
    return linprog(np.eye(matrix.shape[1])[-1], matrix, np.append(y, -y), bounds=(None, None), options=TOLERANCES).fun


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("row_count", [25, 3000])
@settings(max_examples=3)
@given(seed=st.integers(0, 2**32), degree=st.integers(0, 4), quantile=st.sampled_from([0.01, 0.3, 0.5, 0.9]))
def test_a_quantile_fit_reaches_the_optimum(kind, row_count, seed, degree, quantile):
    x, y = create_rows(kind, seed, row_count)
    loss = compute_check_loss(y - pw.fit(x, y, degree=degree, quantile=quantile).predict(x), quantile)
    assert loss == pytest.approx(solve_quantile(np.vander(x, degree + 1), y, quantile), rel=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("row_count", [25, 1500])
@settings(max_examples=2)
@given(seed=st.integers(0, 2**32), degree=st.integers(0, 4))
def test_a_minimax_fit_reaches_the_optimum(kind, row_count, seed, degree):
    x, y = create_rows(kind, seed, row_count)
    error = np.abs(y - pw.fit(x, y, degree=degree, loss="minimax").predict(x)).max()
    assert error == pytest.approx(solve_minimax(np.vander(x, degree + 1), y), rel=1e-9)


def test_a_quantile_fit_with_rare_levels_reaches_the_optimum():
    x, y = create_rows("normal", 0, 3000)
    levels = np.minimum(np.random.default_rng(0).geometric(0.5, 3000), 11)
    table = {"x": x, "g": levels, "y": y + 50 * levels}
    model = pw.fit(["x", "g"], "y", data=table, categorical="g", degree=1, quantile=0.75)
    expected = solve_quantile(np.column_stack([x, levels[:, None] == np.unique(levels)]), table["y"], 0.75)
    assert compute_check_loss(table["y"] - model.predict(table), 0.75) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("quantile", [0.5, 0.9])
def test_auto_selects_the_degree_of_the_quantile_curve(quantile):
    rng, degrees = np.random.default_rng(1), []
    for _ in range(10):
        x = rng.uniform(-1, 1, 400)
        y = x + (1 + 6 * x**2) * rng.normal(size=400) / 20  # only the median is a line
        degrees.append(pw.fit(x, y, quantile=quantile).degree)
    assert degrees.count(1 if quantile == 0.5 else 2) >= 8


def test_the_minimax_parabola_of_the_exponential():
    x = np.arange(9) / 8
    model = pw.fit(x, np.exp(x).round(4), degree=2, loss="minimax")
    np.testing.assert_allclose(model.coef, [1.008716666667, 0.854733333333, 0.846133333333], rtol=1e-11)


def test_the_minimax_error_of_a_power_is_that_of_the_chebyshev_polynomial():
    x = np.cos(np.linspace(0, np.pi, 12 * 5000 + 1))
    model = pw.fit(x, x**12, degree=11, loss="minimax")
    assert np.abs(x**12 - model.predict(x)).max() == pytest.approx(2.0**-11, rel=1e-9)


@pytest.mark.parametrize("loss", ["squared", "minimax"])
def test_max_error_selects_the_lowest_sufficient_degree(loss):
    x = np.linspace(0, 2, 200)
    errors = [np.abs(np.exp(x) - pw.fit(x, np.exp(x), degree=d, loss=loss).predict(x)).max() for d in range(8)]
    for degree in (0, 3, 6):
        assert pw.fit(x, np.exp(x), loss=loss, max_error=errors[degree] * 1.001).degree == degree
        assert pw.fit(x, np.exp(x), loss=loss, max_error=errors[degree] * 0.999).degree == degree + 1
    with pytest.raises(pw.InputError, match=f"best is degree 4.* {errors[4]:.4g}"):
        pw.fit(x, np.exp(x), loss=loss, max_error=1e-9, max_degree=4)


def test_max_error_is_in_the_units_of_y():
    x = np.linspace(1, 3, 50)
    table = {"x": x, "y": 1000 * np.sqrt(x)}
    model = pw.fit("x", "log(y)", data=table, max_error=0.5)
    assert np.abs(table["y"] - model.predict(x)).max() <= 0.5


@pytest.mark.parametrize("loss", ["squared", "minimax"])
def test_a_type_k_thermocouple_is_inverted_within_its_tolerance(loss, reference_data):
    temperature, voltage = read_thermocouple_table(reference_data)
    model = pw.fit(voltage, temperature, loss=loss, shape="increasing", max_error=0.05)
    assert np.abs(model.predict(voltage) - temperature).max() <= 0.05
    assert model.derivative(np.linspace(0, voltage[-1], 20_001)).min() > 0
    lower = pw.fit(voltage, temperature, model.degree - 1, loss=loss, shape="increasing")
    assert np.abs(lower.predict(voltage) - temperature).max() > 0.05
