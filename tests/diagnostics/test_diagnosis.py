import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.preprocessing import PolynomialFeatures
from statsmodels.stats.outliers_influence import variance_inflation_factor

import polywise as pw
from polywise.diagnostics import lack_of_fit

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(0, 9, 40).astype(float)
Y = 1 + X**2 / 5 + RANDOM.normal(size=40)
WEIGHTS = RANDOM.uniform(0.2, 5, 40)


def fit_and_diagnose(x, y, degree, rows=None, **design):
    return pw.diagnose(pw.fit(x, y, degree, **(rows or {}), **design), x, y, **(rows or {}))


def to_matrix(diagnosis):
    return np.array([diagnosis.rows[name] for name in diagnosis.rows])


def assert_like_statsmodels(rows, design, y, weights=1.0):
    roots = np.sqrt(weights) * np.ones(len(y))
    peer = sm.OLS(y * roots, design * roots[:, None]).fit()
    influence = peer.get_influence()
    assert_allclose(rows["residual"], peer.resid / roots, rtol=1e-9, atol=1e-11)
    assert_allclose(rows["leverage"], influence.hat_matrix_diag, rtol=1e-9, atol=1e-14)
    assert_allclose(rows["studentized"], influence.resid_studentized_external, rtol=1e-9, atol=1e-11)
    assert_allclose(rows["cooks"], influence.cooks_distance[0], rtol=1e-9, atol=1e-13)


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(1, 3), st.integers(0, 2), st.sampled_from([None, "weights", "sigma"]))
def test_influence_equals_statsmodels(seed, columns, degree, kind):
    random = np.random.default_rng(seed)
    x, y = random.normal(size=(40, columns)), random.normal(size=40)
    weighting = {None: {}, "weights": {"weights": WEIGHTS}, "sigma": {"sigma": WEIGHTS**-0.5}}[kind]
    rows = fit_and_diagnose(x, y, degree, weighting).rows
    assert_like_statsmodels(rows, PolynomialFeatures(degree).fit_transform(x), y, WEIGHTS if kind else 1)
    assert_allclose(rows["fitted"] + rows["residual"], y, atol=1e-13)


def test_fixed_points_and_picked_and_aliased_terms():
    assert_like_statsmodels(fit_and_diagnose(X, Y, 2, intercept=False).rows, np.column_stack([X, X**2]), Y)
    assert_like_statsmodels(fit_and_diagnose(X, Y, 2, through=[(2, 3)]).rows, np.column_stack([X - 2, X**2 - 4]), Y - 3)
    assert_like_statsmodels(fit_and_diagnose(X, Y, "auto", terms=["x^2"]).rows, np.column_stack([X**0, X**2]), Y)
    with pytest.warns(pw.FitWarning):
        twins = fit_and_diagnose(np.column_stack([X, WEIGHTS, 3 * X]), Y, 1)
    assert_like_statsmodels(twins.rows, np.column_stack([X**0, X, WEIGHTS]), Y)
    assert twins.vif == {"x0": np.inf, "x1": pytest.approx(1 / (1 - np.corrcoef(X, WEIGHTS)[0, 1] ** 2)), "x2": np.inf}


def test_ridge_leverage_is_the_diagonal_of_its_smoother():
    design = np.vander((X - X.mean()) / X.std(), 4, increasing=True)
    smoother = design @ np.linalg.solve(design.T @ design + np.diag([0, 5, 5, 5]), design.T)
    diagnosis = fit_and_diagnose(X, Y, 3, ridge=5)
    assert_allclose(diagnosis.rows["leverage"], smoother.diagonal())
    assert diagnosis.findings == []


@pytest.mark.parametrize(("shift", "scale"), [(1.7e9, 1), (0, 1e-150), (0, 1e200)])
def test_units_do_not_matter(shift, scale):
    y = Y + 9 * (np.arange(40) == 3)
    moved, plain = fit_and_diagnose(X + shift, y * scale, 2), fit_and_diagnose(X, y, 2)
    assert_allclose(to_matrix(moved)[2:], to_matrix(plain)[2:], rtol=1e-9)
    assert moved.lack_of_fit.f == pytest.approx(plain.lack_of_fit.f)
    assert [line[:19] for line in moved.findings] == ["Row 4 is an outlier"]


def test_counts_equal_repeated_rows():
    counts = np.arange(40) % 3 + 1
    counted, repeated = (
        fit_and_diagnose(X, Y, 2, {"counts": counts}),
        fit_and_diagnose(X.repeat(counts), Y.repeat(counts), 2),
    )
    assert_allclose(to_matrix(counted).repeat(counts, axis=1), to_matrix(repeated), rtol=1e-9)
    assert counted.lack_of_fit.f == pytest.approx(repeated.lack_of_fit.f)
    assert counted.lack_of_fit.df == repeated.lack_of_fit.df


def test_rows_left_out_keep_their_place():
    x, y, weights = X.copy(), Y.copy(), WEIGHTS.copy()
    x[0], y[1], weights[2], weights[3] = np.nan, np.nan, np.nan, 0
    with pytest.warns(pw.FitWarning):
        rows = to_matrix(fit_and_diagnose(x, y, 2, {"weights": weights}))
    assert np.isnan(rows[:, :4]).all()
    assert_allclose(rows[:, 4:], to_matrix(fit_and_diagnose(X[4:], Y[4:], 2, {"weights": WEIGHTS[4:]})))


@pytest.mark.parametrize("y", [0.1 * X**2 - 0.3, np.full(40, 2.7), np.zeros(40)])
def test_an_exact_fit_has_no_scatter_to_judge_by(y):
    diagnosis = fit_and_diagnose(X, y, 2)
    assert np.isnan(to_matrix(diagnosis)[3:]).all()
    assert diagnosis.rows["leverage"].sum() == pytest.approx(3)
    assert repr(diagnosis) == "No findings in 40 rows."


def test_vif_is_by_column_whatever_the_degree(reference_data):
    seats = pd.read_csv(reference_data / "real" / "Carseats.csv")
    x = seats[["ShelveLoc", "CompPrice", "Price", "Age"]]
    design = sm.add_constant(pd.get_dummies(x, drop_first=True, dtype=float))
    names = [name.replace("_", "[") + "]" * ("_" in name) for name in design.columns]
    expected = {name: variance_inflation_factor(design.values, at) for at, name in enumerate(names) if at}
    for degree in (1, 3):
        assert fit_and_diagnose(x, seats["Sales"], degree).vif == pytest.approx(expected, rel=1e-9)


def test_published_lack_of_fit(reference_data):
    path = reference_data / "real" / "ChemReact.csv"
    diagnosis = pw.diagnose(pw.fit(["Block", "Time", "Temp"], "Yield", 2, data=path), data=path)
    assert diagnosis.lack_of_fit.df == (3, 4)
    assert "F = 0.5307 on 3 and 4 degrees of freedom, p = 0.6851" in repr(diagnosis)


def test_weighted_lack_of_fit_is_the_f_test_against_a_mean_for_each_x():
    means, line = (sm.WLS(Y, design, WEIGHTS).fit() for design in (np.eye(9)[X.astype(int)], sm.add_constant(X)))
    assert_allclose(fit_and_diagnose(X, Y, 1, {"weights": WEIGHTS}).lack_of_fit[:2], means.compare_f_test(line)[:2])


def test_lack_of_fit_needs_repeats_and_spare_settings():
    assert fit_and_diagnose(WEIGHTS, Y, 1).lack_of_fit is None
    assert fit_and_diagnose(X, Y, 8).lack_of_fit is None


def test_streams_give_the_answer_in_memory(tmp_path, monkeypatch):
    frame = pl.DataFrame({"a": X, "kind": ["p"] * 25 + ["q"] * 15, "b": Y + 12 * (np.arange(40) == 33)})
    frame.write_csv(tmp_path / "rows.csv")
    model = pw.fit(y="b", data=frame, degree=2)
    whole = pw.diagnose(model, data=frame)
    assert whole.findings[0].startswith("Row 34 is an outlier: its 'b'")
    parts = list(frame.iter_slices(7))
    for data in (parts, frame.lazy(), tmp_path / "rows.csv"):
        streamed = pw.diagnose(model, data=data)
        assert repr(streamed) == repr(whole)
        assert_allclose(to_matrix(streamed), to_matrix(whole))
    with pytest.raises(pw.InputError, match="second pass"):
        pw.diagnose(model, data=iter(parts))
    monkeypatch.setattr(lack_of_fit, "MAX_STREAMED_POINTS", 5)
    assert pw.diagnose(model, data=parts).lack_of_fit is None
    assert pw.diagnose(model, data=frame).lack_of_fit is not None


def test_a_saved_model_is_diagnosed_alike(tmp_path):
    pw.fit(X, Y, 1).save(tmp_path / "model.json")
    assert repr(pw.diagnose(pw.load(tmp_path / "model.json"), X, Y)) == repr(fit_and_diagnose(X, Y, 1))


@pytest.mark.parametrize(
    ("x", "y", "weights", "message"),
    [
        (X, Y, {}, "fitted with weights"),
        (X, Y, {"sigma": WEIGHTS}, "fitted with weights"),
        (X, Y, {"weights": WEIGHTS[::-1]}, "values differ"),
        (X, Y[::-1], {"weights": WEIGHTS}, "values differ"),
        (X[:9], Y[:9], {"weights": WEIGHTS[:9]}, "had 40 and these are 9"),
        ([], [], {"weights": []}, "these are 0"),
        (X, Y * np.inf, {"weights": WEIGHTS}, "row 1"),
        (X, None, {"weights": WEIGHTS}, "no y"),
    ],
)
def test_other_rows_are_refused(x, y, weights, message):
    with pytest.raises(pw.InputError, match=message):
        pw.diagnose(pw.fit(X, Y, 2, weights=WEIGHTS), x, y, **weights)


def test_names_stay_text_in_a_notebook():
    frame = pd.DataFrame({"<b>": X, "c": WEIGHTS})
    page = fit_and_diagnose(frame, Y, 1)._repr_html_()
    assert "<b>" not in page
    assert page.count("&lt;b&gt;") == 3
