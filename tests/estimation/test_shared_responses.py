"""Many responses share one pass and one factorization, and lose no digits by it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polywise as pw
from polywise.estimation import responses as response_estimation
from support.models import assert_models_equal, record_behavior
from support.oracle import ExactFit

pytestmark = pytest.mark.filterwarnings("ignore::polywise.FitWarning", "ignore::polywise.ExtrapolationWarning")


@pytest.fixture
def separate_keys(monkeypatch):
    """The responses that were fitted alone."""
    keys, estimate_response = [], response_estimation.estimate_response

    def record_key(key, *arguments):
        keys.append(key)
        return estimate_response(key, *arguments)

    monkeypatch.setattr(response_estimation, "estimate_response", record_key)
    return keys


def generate_rows(row_count, response_count=13, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(1, 4, row_count)
    return x, np.vander(x, 3) @ rng.normal(size=(3, response_count)) + rng.normal(size=(row_count, response_count))


def assert_fits_equal(responses, fit_alone, rtol=1e-9):
    table = responses.table()
    for index, key in enumerate(responses):
        expected = fit_alone(key)
        assert_models_equal(responses[key], expected, rtol=rtol)
        assert_allclose([table[term][index] for term in expected.terms], expected.coef, rtol=rtol)
        for name in ("degree", "n", "r2", "rmse"):
            assert_allclose(table[name][index], getattr(expected, name), rtol=rtol, err_msg=name)


@pytest.mark.parametrize("row_count", [4, 31, 200, 257, 9000])
@pytest.mark.parametrize("convert", [np.array, np.asfortranarray, np.float32, np.int16, pd.DataFrame])
def test_coefficients_equal_polyfit(separate_keys, row_count, convert):
    x, y = generate_rows(row_count)
    y = convert(100 * y)
    responses = pw.fit(x, y, 3)
    assert_allclose(responses.coef, np.polyfit(x, np.asarray(y, float), 3)[::-1], rtol=1e-7)
    assert_fits_equal(responses, lambda index: pw.fit(x, np.asarray(y)[:, index], 3))
    assert separate_keys == []


def test_threads_divide_many_responses(separate_keys):
    x, y = generate_rows(100, 3001)
    assert_allclose(pw.fit(x, y[:, ::-1], 2).coef, np.polyfit(x, y[:, ::-1], 2)[::-1], rtol=0, atol=1e-11)
    assert separate_keys == []


@pytest.mark.parametrize("kind", ["weights", "sigma", "counts"])
@pytest.mark.parametrize("row_count", [90, 5000])
def test_weights_and_missing_predictors(separate_keys, kind, row_count):
    x, y = generate_rows(row_count)
    weights = np.random.default_rng(1).integers(kind == "sigma", 5, row_count).astype(float)
    x[[0, 7]] = weights[11] = x[256:800] = np.nan
    y[0] = 1e9  # in a dropped row, so outside the fitted range
    assert_fits_equal(pw.fit(x, y, 2, **{kind: weights}), lambda i: pw.fit(x, y[:, i], 2, **{kind: weights}))
    assert separate_keys == []


@pytest.mark.parametrize(
    ("x", "options", "is_shared"),
    [
        (["x", "g"], {"degree": 2, "reference": {"g": "c"}}, True),
        (["log(x)", "day"], {"degree": 2}, True),
        (None, {"terms": ["x", "g", "x*g"]}, True),
        (None, {"terms": ["x^2", "x*g"]}, False),
        (["x", "twice"], {"degree": 1}, False),
    ],
)
def test_a_shared_model_behaves_as_a_separate_one(separate_keys, tmp_path, x, options, is_shared):
    values, y = generate_rows(80)
    frame = pd.DataFrame(y).add_prefix("y")
    names, days = list(frame), pd.date_range("2020-01-01", periods=80)
    frame = frame.assign(x=values, twice=2 * values, g=["only dropped", *"abc" * 26, "a"], day=days)
    frame.loc[0, "x"] = np.nan
    responses = pw.fit(x, names, data=frame, **options)
    assert separate_keys == ([] if is_shared else names)
    assert_fits_equal(responses, lambda name: pw.fit(x, name, data=frame, **options), rtol=1e-13)
    expected = pw.fit(x, "y3", data=frame, **options)
    assert responses["y3"].summary() == expected.summary()
    assert_allclose(responses["y3"].interval(frame[1:]), expected.interval(frame[1:]), rtol=1e-12)
    responses.save(tmp_path / "models.json")
    for restored in (pw.load(tmp_path / "models.json"), pickle.loads(pickle.dumps(responses))):
        assert record_behavior(restored["y3"], frame[1:], 1.0) == record_behavior(responses["y3"], frame[1:], 1.0)


def test_responses_with_the_same_missing_rows_share_a_fit(separate_keys):
    x, y = generate_rows(60, 36)
    x[2] = y[[2, 30], 0:33:3] = y[5, 1:33:3] = y[2, 34] = y[6, 35] = np.nan
    responses = pw.fit(x, y, 2)
    assert separate_keys == [34, 35]
    assert_fits_equal(responses, lambda index: pw.fit(x, y[:, index], 2))
    assert [model.summary() for model in responses.values()] == [pw.fit(x, column, 2).summary() for column in y.T]


def test_exact_and_extreme_responses():
    x, noise = np.arange(41.0), generate_rows(41)[1].T
    columns = [0 * x, 0 * x + 0.1, 2 * x, 0.1 + 0.3 * x, 1 + x**2, x**3, 1e15 + x, 1e12 * (x == 20) + noise[0]]
    y = np.column_stack([*columns, *(scale * noise[1] for scale in (1e-250, 1e-70, 1e70, 1e250))])
    assert_fits_equal(pw.fit(x, y, 3), lambda index: pw.fit(x, y[:, index], 3), rtol=1e-13)
    large = 2**60 + np.arange(41)[:, None] * np.arange(12)
    assert_array_equal(pw.fit(x, large, 1).coef[1], np.arange(12))


@pytest.mark.parametrize("row", [0, 9])
def test_an_infinite_value_is_an_error_even_in_a_dropped_row(row):
    x, y = generate_rows(30)
    x[0], y[row, 11] = np.nan, np.inf
    with pytest.raises(pw.InputError, match=f"Response 11: .*row {row + 1}, holds inf"):
        pw.fit(x, y, 1)


@pytest.mark.parametrize("noise_sd", [1e-12, 1e-6, 1])
@pytest.mark.parametrize(("origin", "row_count"), [(0, 50), (1.7e9, 50), (1.7e9, 4500)])
def test_no_digit_is_lost_far_from_the_origin_or_near_an_exact_fit(separate_keys, origin, row_count, noise_sd):
    rng = np.random.default_rng(0)
    x = origin + rng.uniform(0, 100, row_count)
    y = np.vander((x - origin) / 100, 4) @ rng.normal(size=(4, 10)) + rng.normal(0, noise_sd, (row_count, 10))
    responses, expected = pw.fit(x, y, 3), ExactFit(x, y[:, 9], 3)
    assert separate_keys == []
    assert_allclose(responses.coef[:, 9], expected.coef, rtol=1e-14)
    assert_allclose(responses.predict(x)[:, 9], expected.fitted, rtol=0, atol=1e-14)
    assert_allclose(responses[9].stderr, expected.stderr, rtol=1e-30 / noise_sd**2 + 1e-13)
    assert_allclose(responses.table()["rmse"][9], responses[9].rmse, rtol=1e-30 / noise_sd**2 + 1e-13)
