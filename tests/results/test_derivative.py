import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import Polynomial

import polywise as pw


@settings(max_examples=30)
@given(st.lists(st.integers(-9, 9), min_size=2, max_size=9), st.sampled_from([0, 2000, 1_700_000_000]))
def test_slope_of_a_known_polynomial(coefficients, start):
    steps, curve = np.arange(-10, 11), Polynomial(coefficients)  # whole numbers, so y is exact
    model, between = pw.fit(start + steps, curve(steps), degree=len(coefficients) - 1), steps[1:] - 0.25
    expected = curve.deriv()(between)
    assert model.derivative(start + between) == pytest.approx(expected, rel=0, abs=1e-12 * np.abs(expected).max())


def test_gradient_leaves_out_text_and_counts_dates_in_days():
    a, days = np.random.default_rng(0).integers(0, 20, (2, 50))
    lot = np.resize(["p", "q"], 50)
    rows = {"a": a, "lot": lot, "day": np.datetime64("2024-01-05") + days}
    model = pw.fit(data=rows | {"y": a**2 * days - 3 * days**2 + 5 * (lot == "q")}, y="y", degree=3)
    assert model.derivative(rows) == pytest.approx(np.column_stack([2 * a * days, a**2 - 6 * days]), abs=1e-9)
    assert model.derivative({"a": 2, "lot": "q", "day": "2024-01-08"}) == pytest.approx([12, -14])
