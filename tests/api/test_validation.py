"""The handling of missing values, zero weights, categorical columns and extrapolation, and how bad input is refused."""

import contextlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import polywise as pw
from support.problems import suppress_fit_warnings

X = np.arange(1.0, 9)
Y = np.array([1.2, 3.9, 9.6, 16.1, 24.5, 36.4, 50.3, 64.9])
FRAME = pd.DataFrame({"a": X, "g": list("vuvuvuww"), "y": Y})
STATISTICS = "coef", "stderr", "n", "df_residual", "r2", "adj_r2", "rmse", "residual_sd", "aic", "bic", "fvalue"


def assert_models_close(model, other):
    assert model.terms == other.terms
    for statistic in STATISTICS:
        assert_allclose(getattr(model, statistic), getattr(other, statistic), rtol=1e-9, err_msg=statistic)


def replace_value(values, row, value):
    return [*values[:row], value, *values[row + 1 :]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": replace_value(X, 2, np.inf)}, "'x', row 3, holds inf"),
        ({"y": replace_value(Y, 7, -np.inf)}, "'y', row 8, holds -inf"),
        ({"x": np.append(np.arange(9000.0), np.inf), "y": np.ones(9001)}, "row 9,001"),
        ({"weights": replace_value(X, 1, -1)}, "'weights', row 2.*negative"),
        ({"counts": replace_value(X, 1, np.inf)}, "'counts', row 2"),
        ({"sigma": replace_value(X, 0, 0)}, "'sigma', row 1.*above 0"),
        ({"weights": X, "sigma": X}, "at most one"),
        ({"weights": X * 0}, "no rows"),
        ({"y": Y[:5]}, "8 rows.*5"),
        ({"y": 2}, "lengths differ"),
        ({"weights": X[:5]}, "lengths differ"),
        ({"x": FRAME.a, "y": FRAME.y[::-1]}, "indexes"),
        ({"x": {"a": FRAME.a, "b": FRAME.y[::-1]}}, "indexes"),
        ({"x": "a", "y": "y", "data": {"a": FRAME.a, "y": FRAME.y[::-1]}}, "indexes"),
        ({"x": replace_value(X, 2, "oops")}, "row 3.*'oops'.*categorical"),
        ({"x": [], "y": []}, "empty"),
        ({"x": [None] * 8}, "missing"),
        ({"x": X + 1j}, "complex"),
        ({"x": iter(X)}, "list"),
        ({"x": set(X)}, "set"),
        ({"x": [[1, 2], [3]]}, "differ in length"),
        ({"x": np.ones((8, 2, 2))}, "shape"),
        ({"y": np.ones((8, 2, 2))}, "one column"),
        ({"y": FRAME.g}, "must hold numbers"),
        ({"x": "a"}, "data="),
        ({"x": "b", "y": "y", "data": FRAME}, "no column 'b'"),
        ({"x": FRAME[["a", "a"]]}, "named 'a'"),
        *(({"degree": degree}, "degree must be") for degree in (-1, 1.5, "2", None, True, X)),
        ({"degree": 201}, "limit of 200"),
        ({"degree": {}}, "no cap"),
        ({"degree": 0, "intercept": False}, "no terms"),
        ({"x": np.arange(1001), "y": np.arange(1001), "categorical": 0}, "1,001 levels"),
        ({"categorical": 1.5}, "no column"),
        ({"intercept": X}, "True or False"),
        *(({"ridge": ridge}, "ridge must be") for ridge in (-1, np.nan, "yes", X)),
        ({"lasso": -1}, "lasso must be"),
        ({"ridge": 1, "intercept": False}, "does not combine"),
        *(({"through": points}, "through must be") for points in (1, np.array(1), [(1,)], [(1, "a")], "00")),
        ({"through": [(1, np.nan)]}, "finite"),
        ({"through": [([1, 2], 3)]}, "one value for each column"),
        ({"through": [(1, 2), (1, 3)]}, "No curve"),
        ({"terms": ["log(z)"]}, "no column"),
        ({"terms": ["x^"]}, "Cannot read"),
        ({"terms": ["x^999999999"]}, "limit"),
        ({"x": FRAME[["a", "g"]], "terms": ["log(g)"]}, "is categorical"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, message):
    with pytest.raises(pw.InputError, match=message):
        pw.fit(**{"x": X, "y": Y, "degree": 2, **arguments})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"degrees": 3}, "list of degrees"),
        ({"cv": 9}, "2 to 8 folds"),
        ({"cv": [1] * 8}, "same label"),
        ({"cv": replace_value(X, 3, None)}, "row 4"),
        ({"cv": 2, "seed": -1}, "seed"),
        ({"x": "a", "y": "y", "data": iter([FRAME])}, "only once"),
    ],
)
def test_a_comparison_of_degrees_refuses_bad_input(arguments, message):
    with pytest.raises(pw.InputError, match=message):
        pw.compare_degrees(**{"x": X, "y": Y, **arguments})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.predict([1, "z"]), "unseen level 'z'"),
        (lambda model: model.predict([np.inf, "u"]), "holds inf"),
        (lambda model: model.predict([1, "u", 3]), "2 columns"),
        (lambda model: model.predict(FRAME[["a"]]), "no column 'g'"),
        (lambda model: model.interval(FRAME), "Pass weights="),
        (lambda model: model.interval(FRAME, "both"), "kind"),
        (lambda model: model.conf_int(95), "between 0 and 1"),
    ],
)
def test_a_model_refuses_invalid_arguments(call, message):
    with pytest.raises(pw.InputError, match=message):
        call(pw.fit(["a", "g"], "y", 1, data=FRAME, weights="a"))


@pytest.mark.parametrize("rows", [30, 4000])
@pytest.mark.parametrize("argument", ["weights", "sigma"])
def test_a_missing_x_y_or_weight_drops_its_row(argument, rows):
    full = np.random.default_rng(0).uniform(1, 2, (rows, 4))
    full[range(4), range(4)] = np.nan
    with pytest.warns(pw.FitWarning, match="4 rows") as caught:
        model = pw.fit(full[:, :2], full[:, 2], 2, **{argument: full[:, 3]})
    assert (model.dropped, len(caught)) == (4, 1)
    assert_models_close(model, pw.fit(full[4:, :2], full[4:, 2], 2, **{argument: full[4:, 3]}))
    assert list(np.isnan(model.predict([[np.nan, 1.5], [1.5, 1.5], [1.5, None]]))) == [True, False, True]


@pytest.mark.parametrize("argument", ["weights", "counts"])
def test_a_row_of_zero_weight_affects_no_statistic(argument):
    extra = pd.DataFrame({"a": [-1e9, 1e300], "g": ["aaa", "u"], "y": [1e300, np.nan]})
    padded = pd.concat([extra, FRAME], ignore_index=True)
    model = pw.fit(["a", "g"], "y", 2, data=padded, **{argument: [0, 0, *X]})
    assert_models_close(model, pw.fit(["a", "g"], "y", 2, data=FRAME, **{argument: X}))
    assert model.dropped == 0
    with pytest.warns(pw.ExtrapolationWarning, match="1 to 8"):
        model.predict([20, "u"])


def test_a_date_of_zero_weight_is_not_the_origin():
    days = np.datetime64("2024-03-01") + np.arange(8)
    assert_models_close(pw.fit(days, Y, 2, counts=X > 1), pw.fit(days[1:], Y[1:], 2))


@pytest.mark.parametrize("degree", [2, "auto"])
def test_counts_equal_repeated_rows(degree):
    counts = X.astype(int) % 3 + 1
    model, repeated = pw.fit(X, Y, degree, counts=counts), pw.fit(X.repeat(counts), Y.repeat(counts), degree)
    assert_models_close(model, repeated)
    assert_allclose(model.evaluate(X, Y + 1, counts=counts), repeated.evaluate(X.repeat(counts), Y.repeat(counts) + 1))


def test_with_no_x_row_labels_are_skipped_and_named():
    a, y = np.random.default_rng(0).normal(size=(2, 42))
    names = {"name": [f"n{row}" for row in range(42)], "kind": [f"k{row % 21}" for row in range(42)]}
    with pytest.warns(pw.FitWarning, match="'name' .row label"):
        model = pw.fit(y="y", degree=1, data={"Unnamed: 0": range(42), "": range(42), "a": a, **names, "y": y})
    assert {term.partition("[")[0] for term in model.terms} == {"1", "kind", "a"}
    assert list(model.skipped) == ["Unnamed: 0", "", "name"]
    assert "'name' (row label)" in " ".join(model.summary().split())


def test_numbers_listed_as_categorical_are_labels_however_they_are_typed():
    model = pw.fit({"zip": [10, 9, 10, 9, 100]}, [1, 2, 3, 8, 7], categorical=["zip"])
    assert model.terms == ["1", "zip[10]", "zip[100]"]
    for labels in ([9, 10], [9.0, 10.0], ["9", "10"]):
        assert_allclose(model.predict(labels), [5, 2])


def test_only_a_curved_model_far_outside_its_range_warns_and_only_once():
    x = np.linspace(0, 10, 200)
    line, curve = (pw.fit(x, np.sin(x), degree) for degree in (1, 2))
    assert np.isfinite([line.predict(1e6), *curve.predict([-0.9, 10.9])]).all()
    with pytest.warns(pw.ExtrapolationWarning, match="11.1") as caught:
        curve.predict([{"x": [5, 11.1]}, {"x": [50]}])
    assert len(caught) == 1
    with pytest.warns(pw.ExtrapolationWarning):  # within a tenth of the range, but at a leverage over 1
        pw.fit(x, np.sin(x), 12).predict(10.5)


def test_a_model_is_frozen():
    model = pw.fit(X, Y, 2)
    with pytest.raises(AttributeError):
        model.coef = 0
    with pytest.raises(ValueError, match="read-only"):
        model.coef[0] = 0


def test_a_column_name_stays_text_in_the_summary():
    model = pw.fit({"<script>\x1b[2J": X}, Y, 2)
    assert "<script>" not in model._repr_html_()
    assert "\x1b" not in repr(model)


def test_any_term_gives_a_model_or_a_refusal():
    random, fragments, accepted_count = np.random.default_rng(0), [*"aabb*^:`().-[]é\n 012", "a", "b", "^2", "*b"], 0
    for _ in range(500):
        terms = ["".join(random.choice(fragments, random.integers(4))) for _ in range(random.integers(1, 3))]
        with suppress_fit_warnings(), contextlib.suppress(pw.InputError):
            model = pw.fit(y="y", terms=terms, data={"a": X, "b": X % 3, "a*b": X % 2, "y": Y})
            assert len(model.terms) == len(model.coef)
            assert -1e-9 <= model.r2 <= 1
            accepted_count += 1
    assert accepted_count >= 15


@settings(max_examples=200)
@given(st.lists(st.text("ab1 *^:`é", min_size=1, max_size=4), min_size=2, max_size=2, unique=True))
def test_the_names_of_a_models_terms_select_those_terms(names):
    x = dict(zip(names, (X, np.sin(X)), strict=True))
    model = pw.fit(x, Y, 2)
    assert_models_close(pw.fit(x, Y, terms=model.terms), model)


def test_an_unseen_level_of_a_removed_column_does_not_matter():
    x = np.linspace(0, 1, 40)
    model = pw.fit({"x": x, "g": np.resize(["p", "q"], 40)}, 1 + x**2)
    rows = {"x": [0.5, 1.0], "g": ["new", "p"]}
    assert model.predict(rows) == pytest.approx([1.25, 2])
    assert model.evaluate(rows, [1.25, 2]).rmse < 1e-12
