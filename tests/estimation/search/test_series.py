"""The search on a time series with correlated errors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import polywise as pw


def create_panel(seed, step_count=200, correlation=0.9, curvature=0.0):
    """Three parallel trends, each with its own AR(1) errors of variance 1."""
    innovations = np.random.default_rng(seed).normal(size=(3, step_count + 500))
    errors = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], innovations)[:, 500:].ravel()
    steps, levels = np.tile(np.arange(step_count), 3), np.repeat(np.arange(3), step_count)
    frame = pd.DataFrame({"day": np.datetime64("2000-01-01") + steps, "site": np.array(list("abc"))[levels]})
    return frame, 3 * steps / step_count + curvature * (steps / step_count) ** 2 + levels + errors


@pytest.mark.parametrize("layout", ["stacked", "shuffled", "numeric"])
def test_correlated_errors_add_few_terms(layout):
    coefficient_counts = []
    for seed in range(6):
        frame, y = create_panel(seed)
        if layout == "shuffled":
            frame = frame.sample(frac=1, random_state=seed)
        if layout == "numeric":
            frame = frame.assign(day=frame.index % 200)
        coefficient_counts.append(len(pw.fit(frame, y[frame.index]).coef))
    assert np.mean(coefficient_counts) < 5  # the true model has 4


def test_correlated_errors_add_no_curve_beyond_the_sample():
    assert pw.fit(*create_panel(0, step_count=20_000, correlation=0.95)).degree == 1


def test_curvature_is_found_under_correlated_errors():
    assert pw.fit(*create_panel(0, curvature=20)).degree == 2


def test_a_date_stops_at_degree_3_in_one_pass_unless_the_fit_is_exact():
    frame, y = create_panel(0)
    y += 5 * np.cos(frame.index % 200 / 15)
    assert pw.fit(data=iter([frame.assign(y=y)]), y="y").degree <= 3
    assert pw.fit(data=iter([frame.assign(y=y)]), y="y", max_degree=10).degree > 3
    assert pw.fit(data=iter([frame.assign(y=(frame.index % 200 / 200) ** 5)]), y="y").degree == 5


@pytest.mark.parametrize("is_grid", [False, True])
def test_lack_of_fit_in_sorted_rows_is_not_taken_for_correlated_errors(is_grid):
    rng = np.random.default_rng(0)
    x = np.indices((25, 25)).reshape(2, -1).T / 12 if is_grid else rng.uniform(0, 2, (625, 2))
    x = x[np.argsort(x[:, 0], kind="stable")]
    expected = np.abs(x[:, 0] - 1) + x[:, 1]
    model = pw.fit(x, expected + rng.normal(0, 0.01, 625))
    assert np.std(model.predict(x) - expected) < 0.04  # a parabola leaves 0.07


@pytest.mark.parametrize(("step_count", "correlation"), [(500, 0.8), (8000, 0.98)])
def test_standard_errors_allow_for_the_correlation(step_count, correlation):
    frame, y = create_panel(0, step_count, correlation)
    frame["dose"] = np.random.default_rng(1).normal(size=len(y))
    frame = frame.assign(y=y + frame.dose).sample(frac=1, random_state=0)
    model, frame = pw.fit(y="y", data=frame), frame.sort_index()
    assert model.terms == ["1", "site[b]", "site[c]", "day", "dose"]
    assert "correlated from row to row" in model.summary()

    x = np.column_stack([np.ones(len(y)), frame.site == "b", frame.site == "c", frame.index % step_count, frame.dose])
    influence = np.linalg.pinv(x).reshape(5, 3, step_count)  # of each site's errors on each coefficient
    forward = lfilter([1], [1, -correlation], influence)
    expected = np.sqrt((influence * (2 * forward - influence)).sum(axis=(1, 2)))
    assert_allclose(model.stderr, expected, rtol=0.2)  # the classical ones are 3 and 10 times too small, but for dose
    assert pw.fit(y="y", data=frame, cov_type="classical").stderr[1] < 0.5 * expected[1]
    assert model.f_test.f == pytest.approx(model.test(["day", "dose", "site"]).f)


def test_counts_give_the_standard_errors_of_repeated_rows():
    frame, y = create_panel(0)
    counts = np.random.default_rng(0).integers(1, 4, len(y))
    repeated = pw.fit(frame.loc[frame.index.repeat(counts)], y.repeat(counts))
    assert_allclose(pw.fit(frame, y, counts=counts).stderr, repeated.stderr, rtol=1e-6)
