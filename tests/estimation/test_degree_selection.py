"""The default degree of one column: small samples, repeated rows, weights and correlated errors."""

import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import polywise as pw
from polywise.sklearn import PolynomialRegressor
from support.models import assert_models_equal
from support.problems import suppress_fit_warnings

SQUARES = [1.3, 2.0, 6.5, 9.9, 14.7, 24.2, 35.4, 45.6, 54.8, 67.8, 84.8, 103.4]


def create_series(seed, row_count=200, correlation=0.9, coefficients=(1, 2)):
    """A polynomial on -1 to 1, plus stationary AR(1) errors of variance 1."""
    innovations, x = np.random.default_rng(seed).normal(size=row_count), np.linspace(-1, 1, row_count)
    innovations[1:] *= np.sqrt(1 - correlation**2)
    return x, np.polynomial.polynomial.polyval(x, coefficients) + lfilter([1], [1, -correlation], innovations)


def has_correlated_errors(model):
    return "correlated from row to row" in " ".join(model.summary().split())


@pytest.mark.parametrize(
    ("y", "degree"),
    [([1.1, 1.9, 3.3, 3.8], 1), ([2.0, 4.9, 5.1, 8.9, 9.0], 1), ([1, -1] * 20, 1), ([2.7] * 7, 0), ([0, 0], 0)],
)
def test_only_a_constant_gets_a_constant(y, degree):
    x = np.arange(1, len(y) + 1)
    assert pw.fit(x, y).degree == pw.compare_degrees(x, y).best == pw.Accumulator().update(x, y).fit().degree == degree


def test_repeated_rows_count_once():
    x, counts = np.arange(12), np.resize([1, 2, 3], 12)
    repeated = x.repeat(counts), np.repeat(SQUARES, counts)
    accumulated = pw.Accumulator().update(*repeated).fit()
    for model in (pw.fit(x, SQUARES, counts=counts), pw.fit(*repeated), pw.fit(*repeated, loss="huber"), accumulated):
        assert model.degree == 2
        with suppress_fit_warnings():
            assert model.predict(12) == pytest.approx(120, abs=3)


@pytest.mark.parametrize(("row_count", "copy_count"), [(30, 2), (200, 50), (5000, 40)])
def test_copies_of_a_table_get_its_degree(row_count, copy_count):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-1, 1, row_count)
        y, order = 4 * x**3 + rng.normal(0, 0.3, row_count), rng.permutation(row_count * copy_count) % row_count
        assert pw.fit(x[order], y[order]).degree == pw.fit(x, y).degree


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([1 / 200, 0.5, 1000]), st.booleans())
def test_the_scale_of_weights_does_not_matter(seed, scale, is_uniform):
    rng = np.random.default_rng(seed)
    x, weights = rng.uniform(-2, 2, 200), np.ones(200) if is_uniform else rng.uniform(0.5, 2, 200)
    y = x**3 - x + rng.normal(0, 0.5, 200)
    degrees = {PolynomialRegressor().fit(x[:, None], y, weights * factor).degree_ for factor in (1, scale)}
    assert degrees == {pw.fit(x, y, weights=weights * scale).degree}


def test_a_frequency_table_keeps_its_observations():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 10, 20_000)
    rows = pd.DataFrame({"x": x, "y": (rng.random(len(x)) < 0.3 + (x - 4.5) ** 2 / 200).astype(int)})
    table = rows.value_counts().reset_index()
    assert pw.fit("x", "y", data=rows).degree == pw.fit("x", "y", data=table, counts="count").degree == 2


def test_rounded_values_are_no_frequency_table():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = np.round(rng.lognormal(0, 0.7, 130), 1)
        y = np.round(4 * np.sin(2 * x) + rng.normal(size=130), 1)
        assert pw.fit(np.tile(x, 20), np.tile(y, 20)).degree == pw.fit(x, y).degree


def test_a_frequency_table_is_cross_validated():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"x": rng.integers(0, 9, 400)})
    rows["y"] = np.round((rows.x - 4) ** 2 / 5 + rng.normal(size=400))
    for table in (
        pw.compare_degrees("x", "y", data=rows),
        pw.compare_degrees("x", "y", data=rows.value_counts().reset_index(), counts="count"),
    ):
        assert (table.best, "held-out" in table.note) == (2, True)


def test_three_points_with_copies_confirm_a_parabola():
    assert pw.fit([-1, 0, 1] * 4, [1, 0, 1] * 4).degree == 2


def test_a_reason_quotes_no_figure_but_degrees():
    table = pw.compare_degrees(range(0, 101, 20), [0.0002, 0.0012, 0.006, 0.03, 0.09, 0.27])
    assert {float(number) for number in re.findall(r"\d+(?:\.\d+)?", table.note)} <= set(table["degree"])


@pytest.mark.parametrize(
    ("row_count", "correlation", "min_fractions"),
    [(200, 0.9, (0.95, 0.9)), (1000, 0.95, (0.95, 0.98)), (200, 0.5, (0.97, 0.98)), (60, 0.7, (0.83, 0.78))],
)
def test_correlated_errors_are_not_taken_for_a_curve(row_count, correlation, min_fractions):
    for coefficients, min_fraction in zip([(1, 2), (1, 2, -3, 15)], min_fractions, strict=True):
        degrees = [pw.fit(*create_series(seed, row_count, correlation, coefficients)).degree for seed in range(200)]
        assert degrees.count(len(coefficients) - 1) >= min_fraction * 200


def test_independent_errors_get_the_same_fit_in_any_order():
    order, same_count = np.random.default_rng(0).permutation(100), 0
    for seed in range(200):
        x, y = create_series(seed, 100, 0, (1, 2, -3, 3))
        ordered, shuffled = pw.fit(x, y), pw.fit(x[order], y[order])
        same_count += ordered.degree == shuffled.degree and np.allclose(ordered.stderr, shuffled.stderr)
    assert same_count >= 196


def test_a_trendless_series_is_seldom_significant():
    models = [pw.fit(*create_series(seed, coefficients=(0,))) for seed in range(200)]
    assert np.mean([model.f_pvalue < 0.05 for model in models]) <= 0.12
    bands = np.array([model.interval(0.0, "confidence") for model in models])
    assert np.mean((bands[:, 0] < 0) & (bands[:, 1] > 0)) >= 0.9


def test_correlation_changes_the_errors_and_not_the_coefficients(tmp_path):
    x, y = create_series(1)
    model, classical = pw.fit(x, y), pw.fit(x, y, cov_type="classical")
    assert has_correlated_errors(model)
    assert_models_equal(classical, pw.fit(x, y, 1), rtol=1e-13)
    assert model.coef.tolist() == classical.coef.tolist()
    assert (model.stderr > 2 * classical.stderr).all()
    assert [model.f_pvalue, model.anova()["p"][0]] == pytest.approx([model.pvalues[1]] * 2)
    table = pw.compare_degrees(x, y)
    assert_models_equal(table.models[table.best], model)
    assert table["p"][1] == pytest.approx(model.f_pvalue)
    model.save(tmp_path / "model.json")
    assert_models_equal(pw.load(tmp_path / "model.json"), model)


def test_dates_have_no_cap_on_the_degree():
    x, y = create_series(2, 400, 0.8, (0, 0, 0, -60, 0, 70))
    assert pw.fit(np.datetime64("2024-01-01") + np.arange(len(x)), y).degree == 5


def test_dates_keep_a_cap_where_correlation_cannot_be_tested():
    days, y = np.datetime64("2024-01-01") + np.arange(200), create_series(3, correlation=0.97)[1]
    assert pw.Accumulator().update(days, y).fit().degree <= 3
    assert pw.fit({"day": days, "g": ["p", "q"] * 100}, y, select=False).degree <= 3
    assert pw.fit(days, y, loss="huber").degree <= 3


def test_a_series_can_have_no_free_coefficient():
    x, y = create_series(0)
    assert pw.fit(x, y, through=[(-1, -1), (1, 3)]).stderr.tolist() == [0, 0]
    assert pw.compare_degrees(x, y, through=[(-1, -1), (1, 3)]).best == 1


def test_rows_sorted_by_y_are_no_series():
    rng = np.random.default_rng(0)
    x = np.repeat(np.arange(30.0), 10)
    y = (x - 10) ** 2 / 100 + rng.normal(size=len(x))
    for order in (np.argsort(y), np.lexsort((y, x))):
        assert_models_equal(pw.fit(x[order], y[order]), pw.fit(x, y, 2), rtol=1e-10)


@pytest.mark.parametrize("row_count", [50, 200, 2000])
@pytest.mark.parametrize(
    ("function", "max_error"),
    [
        (lambda x: np.exp(3 * x), 1e-9),
        (lambda x: np.round(np.sin(6.28 * x), 4), 4e-5),
        (lambda x: np.round(50 * x + 9 * x**2 - 7 * x**3 + 0.12 * np.exp(-200 * (x - 0.1) ** 2), 3), 3e-3),
        (lambda x: 1 / (1 + 100 * (x - 0.5) ** 2), 0.05),
        (lambda x: np.exp(-400 * (x - 0.4) ** 2), 0.16),  # half the variance, where a line explains none
    ],
)
def test_a_smooth_table_is_followed_closely(function, max_error, row_count):
    x = np.linspace(0, 1, row_count)
    assert pw.fit(x, function(x)).rmse < max_error


@pytest.mark.parametrize(("row_count", "copy_count"), [(300, 1), (300, 3), (3000, 3)])
def test_every_source_gives_the_same_model(row_count, copy_count, tmp_path):
    x, y = create_series(3, row_count, coefficients=(1, 2, 5))
    frame = pd.DataFrame({"x": x.repeat(copy_count), "y": y.repeat(copy_count)})
    frame.loc[[0, 7, 8, 9, 255, 256], "y"] = np.nan
    frame.to_parquet(tmp_path / "rows.parquet")
    parts = [frame[:1], frame[1:7], frame[7:10], frame[10:200], frame[200:]]
    with suppress_fit_warnings():
        expected = pw.fit("x", "y", data=frame)
        assert has_correlated_errors(expected)
        assert expected.stderr == pytest.approx(pw.fit("x", "y", data=frame.dropna()).stderr, rel=1e-10)
        for data in (parts, tmp_path / "rows.parquet", dd.from_pandas(frame, npartitions=7)):
            assert_models_equal(pw.fit("x", "y", data=data), expected, rtol=1e-9)


@pytest.mark.parametrize("weighting", [None, "weights", "counts"])
def test_groups_and_tables_of_degrees_agree_with_fit(weighting):
    rng, parts = np.random.default_rng(4), []
    for group in range(80):
        x, y = create_series(group, rng.integers(2, 120), rng.choice([0, 0.8]), rng.normal(0, 3, rng.integers(1, 5)))
        x, y = (np.round(2 * x), np.round(y / 2)) if group % 7 == 0 else (x, y)
        order = [np.arange(len(x)), rng.permutation(len(x)), rng.integers(0, len(x), 2 * len(x))][group % 3]
        parts.append(pd.DataFrame({"g": group, "x": x[order], "y": y[order], "w": rng.integers(1, 4, len(order))}))
    options = {weighting: "w"} if weighting else {}
    groups = pw.fit_groups("x", "y", "g", data=pd.concat(parts, ignore_index=True), **options)
    for group, rows in enumerate(parts):
        model = pw.fit("x", "y", data=rows, **options)
        assert_models_equal(groups[group], model, rtol=1e-9, atol=1e-12)
        assert pw.compare_degrees("x", "y", data=rows, **options).best == model.degree
