import re
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import polywise as pw
from polywise.descent import error, gradient, gradient_descent, hypothesis

AREA = np.column_stack([np.ones(8), [650, 820, 1010, 1240, 1500, 1730, 2100, 2480]])
PRICE = np.array([118, 142, 171, 199, 246, 270, 331, 384])


def run_reference_descent(X, y, rate, steps):
    theta, errors = np.zeros(X.shape[1], X.dtype), []
    for _ in range(steps):
        residuals = X @ theta - y
        errors.append(residuals @ residuals / (2 * len(y)))
        theta = theta - rate * (X.T @ residuals) / len(y)
    return theta.astype(float), np.array(errors, float)


def test_the_three_formulas():
    X, y, theta = [[1, 1], [1, 2], [1, 4]], [2, 3, 9], [1, 2]
    assert hypothesis(X, theta).tolist() == [3, 5, 9]
    assert hypothesis([1, 4], theta) == 9
    assert error(X, y, theta) == 5 / 6
    assert gradient(X, y, theta).tolist() == [1, 5 / 3]


def test_columns_stay_columns_and_never_broadcast():
    X, y, theta = np.array([[1, 1], [1, 2], [1, 4]]), np.array([[2], [3], [9]]), np.array([[1], [2]])
    assert hypothesis(X, theta).shape == (3, 1)
    assert gradient(X, y, theta).shape == gradient_descent(X, y)[0].shape == (2, 1)
    assert error(X, y, theta.ravel()) == error(X, y.ravel(), theta) == 5 / 6


@settings(max_examples=60)
@given(
    st.integers(0, 999),
    st.sampled_from([1, 2, 5, 40, 3000]),
    st.integers(1, 7),
    st.sampled_from(["plain", "ones", "twin", "zeros"]),
)
def test_iterates_are_the_textbooks(seed, rows, columns, kind):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=columns)
    extra = {"plain": X[:, :0], "ones": np.ones(rows), "twin": 2 * X[:, 0], "zeros": np.zeros(rows)}[kind]
    X, y = np.column_stack([extra, X]), X.sum(axis=1) + rng.normal(size=rows)
    rate = 1.5 * rows / np.linalg.norm(X, 2) ** 2
    (theta, errors), (expected, expected_errors) = (
        gradient_descent(X, y, rate, 30),
        run_reference_descent(X, y, rate, 30),
    )
    assert_allclose(theta, expected, rtol=0, atol=1e-12 * abs(expected).max())
    assert_allclose(np.sqrt(errors), np.sqrt(expected_errors), rtol=0, atol=1e-12 * np.sqrt(errors[0]))


def test_errors_stay_accurate_near_a_perfect_fit():
    X = np.array([[1, -2], [1, -1], [1, 0], [1, 1], [1, 3]])
    exact = np.vectorize(Fraction)
    _, expected = run_reference_descent(exact(X.tolist()), exact((X @ [3, 2]).tolist()), Fraction(1, 4), 80)
    assert expected[-1] < 1e-18
    assert_allclose(gradient_descent(X, X @ [3, 2], 0.25, 80)[1], expected, rtol=1e-5)


def test_a_tiny_noise_floor_is_kept_among_many_rows():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(20_000), rng.normal(size=(20_000, 3))])
    y = X @ [1, 2, 3, 4] + 1e-9 * rng.normal(size=20_000)
    assert_allclose(gradient_descent(X, y, 0.5, 80)[1], run_reference_descent(X, y, 0.5, 80)[1], rtol=1e-5)


def test_a_diverging_rate_names_the_largest_stable_one():
    with pytest.raises(pw.InputError, match="largest stable rate") as raised:
        gradient_descent(AREA, PRICE, 0.01)
    named = float(re.search(r"rate is (\S+)\. ", str(raised.value))[1])
    limit = 2 / np.linalg.eigvalsh(AREA.T @ AREA / 8)[-1]
    assert 0.999 * limit < named <= limit
    errors = gradient_descent(AREA, PRICE, named)[1]
    assert errors[-1] < errors[0]


def test_auto_reports_coefficients_in_the_users_units():
    theta, errors = gradient_descent(AREA, PRICE, "auto")
    assert_allclose(theta, [22.4189321906255, 0.14584983022333], rtol=1e-12)
    assert_allclose(errors[[0, -1]], [error(AREA, PRICE, [0, 0]), error(AREA, PRICE, theta)], rtol=1e-12)
    assert all(later <= earlier for earlier, later in pairwise(errors))
    early, _ = gradient_descent(AREA, PRICE, "auto", 2)
    assert error(AREA, PRICE, early) == pytest.approx(errors[2], rel=1e-12)


def test_auto_on_powers_of_years():
    y = [14.2, 16.9, 18.1, 18.4, 17.7, 17.1, 16.2, 16.4, 17.5, 19.8, 23.9, 29.6]
    theta, _ = gradient_descent(np.vander(np.arange(2011, 2023), 4), y, "auto")
    assert_allclose(theta[::-1], [-535522078.714841, 797065.062296962, -395.447197247197, 0.0653975653975654], 1e-12)


@pytest.mark.parametrize("kind", ["no constant", "twin", "indicators", "constant of 5", "wide"])
def test_auto_reaches_least_squares(kind):
    rng = np.random.default_rng(1)
    a, b, y = rng.normal(size=(3, 30))
    X = np.column_stack(
        {
            "no constant": [a, b + 100],
            "twin": [a, b, a - 2 * b, np.ones(30), np.ones(30)],
            "indicators": [a > 0, a <= 0, b, np.zeros(30)],
            "constant of 5": [a, np.full(30, 5)],
            "wide": list(rng.normal(size=(40, 30))),
        }[kind]
    )
    assert_allclose(X @ gradient_descent(X, y, "auto")[0], X @ np.linalg.lstsq(X, y, rcond=None)[0], atol=1e-10)


def test_tol_stops_at_the_first_small_improvement():
    X, y = AREA / [1, 1000], PRICE
    theta, errors = gradient_descent(X, y, 0.3, 100_000, tol=1e-6)
    improvements = -np.diff(errors) / errors[:-1]
    assert improvements[-1] <= 1e-6 < improvements[:-1].min()
    assert_allclose(theta, run_reference_descent(X, y, 0.3, len(errors))[0], rtol=1e-10)


def test_frames_and_missing_rows():
    X, y = pd.DataFrame({"one": 1, "a": [1, 2, None, 4]}), pd.Series([1, 3, 5, 8])
    clean = np.array([[1.0, 1], [1, 2], [1, 4]]), np.array([1, 3, 8])
    with pytest.warns(pw.FitWarning, match="1 row"):
        assert_allclose(gradient_descent(X, y)[0], run_reference_descent(*clean, 0.1, 100)[0])
    with pytest.warns(pw.FitWarning, match="1 row"):
        assert error(X, y, [0, 2]) == 2 / 6
    with pytest.raises(pw.InputError, match="indexes"):
        gradient_descent(X, y[::-1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gradient_descent(AREA, PRICE, 0), "learning_rate"),
        (lambda: gradient_descent(AREA, PRICE, "fast"), "learning_rate"),
        (lambda: gradient_descent(AREA, PRICE, "auto", -1), "max_iters"),
        (lambda: gradient_descent(AREA, PRICE, "auto", tol=-1), "tol"),
        (lambda: gradient_descent(AREA, PRICE[1:]), "lengths differ"),
        (lambda: gradient_descent(AREA, PRICE * 1e200, "auto"), "too large"),
        (lambda: gradient_descent([["a"], ["b"]], [1, 2]), "real numbers"),
        (lambda: gradient_descent([[1], [np.inf]], [1, 2]), "row 2"),
        (lambda: gradient_descent(np.empty((0, 2)), []), "no rows"),
        (lambda: error([[1], [np.inf]], [1, 2], [0]), "row 2"),
        (lambda: gradient(AREA, PRICE, [1, 2, 3]), "2 columns"),
        (lambda: hypothesis(AREA, [1, np.nan]), "NaN"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(pw.InputError, match=message):
        call()
