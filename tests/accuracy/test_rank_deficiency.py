"""Columns that depend on others up to rounding, and predictions that a rank-deficient fit does not determine."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polywise as pw
from support.oracle import ExactFit


@pytest.mark.parametrize("row_count", [20, 200, 5000])
@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize("degree", [1, 2])
def test_float32_sum_is_aliased(row_count, offset, degree):
    rng = np.random.default_rng(row_count)
    a, b = (offset + rng.uniform(0, 100, (2, row_count))).astype(np.float32)
    x, y = np.column_stack([a, b, a + b]), a - 0.5 * b + rng.normal(size=row_count)
    chunked = pw.Accumulator(degree).update(x[:9], y[:9]).update(x[9:], y[9:])
    with pytest.warns(pw.FitWarning):
        models = pw.fit(x, y, degree), chunked.fit()
    for model in models:
        assert model.aliased == [term for term in model.terms if "x2" in term]
        assert_allclose(model.predict(x), ExactFit(x[:, :2], y, degree).fitted, rtol=0, atol=1e-9 * y.std())


@pytest.mark.parametrize("row_count", [200, 5000])
def test_float32_column_that_deviates_beyond_its_rounding_is_kept(row_count):
    a, b, deviation, y = np.random.default_rng(0).uniform(0, 100, (4, row_count)).astype(np.float32)
    x = np.column_stack([a, b, a + b + np.float32(1e-4) * deviation])
    assert_allclose(pw.fit(x, y, 1).coef, ExactFit(x, y, 1).coef, rtol=1e-9)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
@pytest.mark.parametrize("offset", [0, 1.7e9])
@pytest.mark.parametrize("repeat_count", [1, 500])
def test_prediction_off_the_row_space_warns_and_has_an_unbounded_interval(order, offset, repeat_count):
    a, y = np.tile(np.arange(1.0, 7), repeat_count), np.tile([3.1, 4.9, 7.2, 8.8, 11.1, 13], repeat_count)
    with pytest.warns(pw.FitWarning):
        model = pw.fit(offset + np.column_stack([a, 2 * a + 1])[:, order], y, 1)
    determined, undetermined = offset + np.array([[[2.5, 6]], [[2, 12]]])[..., order]
    assert_allclose(model.predict(determined), ExactFit(a, y, 1).predict([2.5]), rtol=1e-12)
    assert np.isfinite(model.interval(determined)).all()
    with pytest.warns(pw.ExtrapolationWarning):
        model.predict(undetermined)
    with pytest.warns(pw.ExtrapolationWarning):
        assert np.ravel(model.interval(undetermined)).tolist() == [-np.inf, np.inf]


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_null_polynomial_separates_points_on_and_off_a_random_plane(degree):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        free, mixing = rng.normal(size=(300, 2)) * 10 ** rng.uniform(-3, 3), rng.normal(size=(2, 2))
        x, y = np.column_stack([free, free @ mixing]), rng.normal(size=300)
        with pytest.warns(pw.FitWarning):
            model = pw.fit(x, y, degree)
        assert_allclose(model.predict(x[:9] / 2), ExactFit(free, y, degree).predict(free[:9] / 2), atol=1e-9)
        with pytest.warns(pw.ExtrapolationWarning):
            assert np.isinf(model.interval(x[:9] / 2 + [0, 0, 0, 0.1 * x[:, 3].std()])).all()
