"""Products of levels and numeric variables, against the oracle on explicit indicator columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polywise as pw
from polywise.numerics.gram import precision_policy
from support.oracle import ExactFit
from support.problems import suppress_fit_warnings

TERM_LISTS = [
    ["g", "x", "g*x"],
    ["g", "x", "g*x", "x^2", "g*x^2"],
    ["g", "h", "g*h", "x"],
    ["g", "h", "g*h", "x", "g*x", "h*x", "g*h*x"],
]


@pytest.fixture(params=["few rows", "many rows", "many rows by cell"])
def row_count(request, monkeypatch):
    if request.param.endswith("by cell"):
        monkeypatch.setattr(precision_policy, "_MIN_CELL_PLAN_NANOSECONDS", 0)
        monkeypatch.setattr(precision_policy, "estimate_cell_row_nanoseconds", lambda *_: 0)
    return 90 if request.param == "few rows" else 2300


def create_frame(row_count, noise=0.1):
    rng = np.random.default_rng(row_count)
    g, h, x = rng.integers(0, 3, row_count), rng.integers(0, 2, row_count), rng.normal(size=row_count)
    x = 1.7e9 + 1e3 * (x + 5 * g)
    y = g * (x - 1.7e9) / 1e3 + h + noise * rng.normal(size=row_count)
    return pd.DataFrame({"g": np.array(list("abc"))[g], "h": np.array(list("uv"))[h], "x": x, "y": y})


def fit_exactly(frame, term_names, **options):
    """The oracle's fit on terms named like g[b]*x^2."""
    columns = {f"{name}[{level}]": frame[name] == level for name in "gh" for level in frame[name].unique()}
    columns["x"] = frame.x
    monomials = [
        tuple(list(columns).index(factor) for factor in name.replace("x^2", "x*x").split("*") if factor != "1")
        for name in term_names
    ]
    return ExactFit(np.column_stack(list(columns.values())), frame.y, monomials, **options)


def assert_matches_oracle(model, frame, **options):
    exact = fit_exactly(frame, model.terms, **options)
    assert model.aliased == [model.terms[term] for term in exact.aliased]
    assert model.df_residual == exact.df
    assert_allclose(model.predict(frame), exact.fitted, rtol=0, atol=1e-9 * frame.y.std())
    assert_allclose(model.stderr, exact.stderr, rtol=1e-9)
    assert not (abs(model.coef - exact.coef) > 1e-9 * (abs(exact.coef) + exact.stderr)).any()
    return exact


def fit_in_chunks(frame, terms, chunk_ends):
    accumulator = pw.Accumulator(terms=terms)
    for indices in np.split(np.arange(len(frame)), chunk_ends):
        accumulator.update(y="y", data=frame.iloc[indices])
    return accumulator.fit()


@pytest.mark.parametrize("noise", [0.1, 1e-8])
@pytest.mark.parametrize("terms", TERM_LISTS, ids=" + ".join)
def test_slope_for_each_level_near_timestamps(row_count, terms, noise):
    frame = create_frame(row_count, noise)
    weights = np.random.default_rng(0).uniform(0.1, 10, row_count)
    assert_matches_oracle(pw.fit(y="y", terms=terms, data=frame, weights=weights), frame, weights=weights)


@pytest.mark.parametrize("terms", [["x", "g*x"], ["g*x"], ["g", "g*x"], ["g*h", "x"]], ids=" + ".join)
def test_products_without_their_divisors(row_count, terms):
    frame = create_frame(row_count)
    assert_matches_oracle(pw.fit(y="y", terms=terms, data=frame), frame)


@pytest.mark.parametrize("ascending", [True, False], ids=["reference first", "reference last"])
@pytest.mark.parametrize("terms", TERM_LISTS, ids=" + ".join)
def test_levels_that_first_appear_late_in_a_stream(row_count, terms, ascending):
    frame = create_frame(row_count).sort_values(["g", "h"], ascending=ascending)
    for chunk_ends in ([1, 5], np.arange(1, 7) * row_count // 7):
        model = fit_in_chunks(frame, terms, chunk_ends)
        assert model.terms == pw.fit(y="y", terms=terms, data=frame).terms
        assert_matches_oracle(model, frame)


@pytest.mark.parametrize("cell", ["au", "av", "bu", "cv"])
@pytest.mark.parametrize("terms", TERM_LISTS[2:], ids=" + ".join)
def test_empty_cell_is_aliased_and_its_prediction_is_flagged(row_count, terms, cell):
    complete = create_frame(row_count)
    is_in_cell = complete.g + complete.h == cell
    frame = complete[~is_in_cell]
    with suppress_fit_warnings():
        models = pw.fit(y="y", terms=terms, data=frame), fit_in_chunks(frame.sort_values("g"), terms, [7, 40])
    for model in models:
        assert len(assert_matches_oracle(model, frame).aliased) == 1 + ("g*h*x" in terms)
        with pytest.warns(pw.ExtrapolationWarning):
            model.predict(complete[is_in_cell].assign(x=frame.x.median()))


@pytest.mark.parametrize("level", "ac")
def test_level_with_one_value_of_x_has_no_slope(row_count, level):
    frame = create_frame(row_count)
    frame.loc[frame.g == level, "x"] = 1.7e9 + 0.1
    with suppress_fit_warnings():
        models = pw.fit(y="y", terms=TERM_LISTS[1], data=frame), fit_in_chunks(frame, TERM_LISTS[1], [7, 40])
    for model in models:
        assert len(assert_matches_oracle(model, frame).aliased) == 2
