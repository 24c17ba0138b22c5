"""The inverse of a root or a power of the response is monotone, also where the fit is negative."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polywise as pw

pytestmark = pytest.mark.filterwarnings("ignore::polywise.ExtrapolationWarning")

X = np.linspace(1, 5, 30)
TRANSFORMED = X + np.random.default_rng(0).normal(0, 0.3, 30)
GRID = np.linspace(-4, 5, 91)
EXPONENTS = {"sqrt(y)": 0.5, "y^0.5": 0.5, "y^0.25": 0.25, "y^0.3": 0.3, "y^(1/3)": 1 / 3, "y^2": 2}


def fit_power(response):
    return pw.fit("x", response, degree=1, data={"x": X, "y": TRANSFORMED ** (1 / EXPONENTS[response])})


@pytest.mark.parametrize(("response", "exponent"), EXPONENTS.items())
def test_predictions_intervals_and_slopes_stay_at_zero(response, exponent):
    model, line = fit_power(response), pw.fit(X, TRANSFORMED, 1)
    fitted = line.predict(GRID)
    assert_allclose(model.predict(GRID), np.maximum(fitted, 0) ** (1 / exponent), rtol=1e-9)
    assert_allclose(model.interval(GRID), np.maximum(line.interval(GRID), 0) ** (1 / exponent), rtol=1e-9)
    slopes, errors = model.derivative(GRID, stderr=True)
    assert_allclose(slopes, (fitted > 0) * abs(fitted) ** (1 / exponent - 1) / exponent * line.coef[1], rtol=1e-9)
    assert np.isfinite(errors).all()
    assert np.isnan(model.predict(np.nan))


def test_a_decreasing_response_stays_at_its_limit():
    model = pw.fit("x", "sqrt(9 - y)", degree=1, data={"x": X, "y": 9 - TRANSFORMED**2})
    assert_array_equal([model.predict(-4), *model.interval(-4)], 9)


@pytest.mark.parametrize("response", ["sqrt(y)", "y^2"])
def test_solve_agrees_with_the_predictions(response):
    model = fit_power(response)
    (root,) = model.solve(2, extrapolate=True)
    assert model.predict(root.x) == pytest.approx(2)
    assert model.solve(-2, extrapolate=True) == []
    (root,) = model.solve(0, extrapolate=True)
    assert root.lower == -np.inf  # every smaller x predicts 0 too
    assert root.upper == pytest.approx(pw.fit(X, TRANSFORMED, 1).solve(0, extrapolate=True)[0].upper)


def test_solve_refuses_a_matrix():
    with pytest.raises(pw.InputError, match=r"y must be .* the shape \(2, 2\)"):
        fit_power("sqrt(y)").solve(np.ones((2, 2)))
