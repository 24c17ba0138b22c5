"""The terms that the default fit selects for several columns."""

from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import polywise as pw

CURVED_TERMS = {"a^2", "b*c", "d*e"}


def create_curved_table(seed, row_count=500):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(row_count, 8)), columns=list("abcdefgh"))
    return frame, frame.eval("a + b - c + d + e + 0.8 * a**2 + b * c - 0.8 * d * e") + rng.normal(size=row_count)


def test_three_curved_terms_in_eight_columns_are_found_with_few_false_ones():
    selected = [set(pw.fit(*create_curved_table(seed)).terms) for seed in range(10)]
    assert sum(terms >= CURVED_TERMS for terms in selected) >= 9
    assert np.mean([len(terms - CURVED_TERMS - {"1", *"abcde"}) for terms in selected]) < 1


@pytest.mark.filterwarnings("ignore::polywise.ExtrapolationWarning")
@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(2, 4), st.integers(1, 4), st.sampled_from([-1.0, 0.5]))
def test_an_exact_polynomial_is_recovered_and_extrapolates_as_itself(seed, column_count, degree, minimum):
    rng = np.random.default_rng(seed)
    monomials = [term for d in range(1, degree + 1) for term in combinations_with_replacement(range(column_count), d)]
    terms = {monomials[index]: rng.uniform(1, 3) for index in rng.integers(len(monomials), size=4)}

    def evaluate_polynomial(x):
        return 2 + sum(coefficient * x[:, term].prod(axis=1) for term, coefficient in terms.items())

    x, far = rng.uniform(minimum, 3, (120, column_count)), rng.uniform(-6, 6, (5, column_count))
    model = pw.fit(x, evaluate_polynomial(x))
    assert np.count_nonzero(np.abs(model.coef) > 1e-8) == len(terms) + 1
    assert_allclose(model.predict(far), evaluate_polynomial(far), rtol=1e-8)


def test_a_factorial_keeps_its_large_effects():
    frame = pd.DataFrame({"A": [-1, 1] * 4, "B": [-1, -1, 1, 1] * 2, "C": [-1] * 4 + [1] * 4})
    model = pw.fit(frame, [60, 72, 54, 68, 52, 83, 45, 80])
    coefficients = dict(zip(model.terms, model.coef, strict=True))
    assert (coefficients["A"], coefficients["A*C"]) == pytest.approx((11.5, 5))


def test_crossing_slopes_are_found():
    frame = pd.DataFrame({"x": [1, 2, 3, 4] * 2, "g": list("aaaabbbb")})
    model = pw.fit(frame, [1.1, 1.9, 3.1, 3.9, 4.1, 2.9, 2.1, 0.9])
    assert model.terms == ["1", "g[b]", "x", "x*g[b]"]
    assert model.r2 == pytest.approx(0.994, abs=5e-4)


def test_a_skewed_column_gets_its_log_unless_transforms_are_off():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": rng.lognormal(size=300), "age": rng.normal(size=300)})
    y = 3 * np.log(frame.dose) + frame.age + rng.normal(0, 0.3, 300)
    assert set(pw.fit(frame, y).terms) == {"1", "age", "log(dose)"}
    assert not any("log" in term for term in pw.fit(frame, y, transforms=False).terms)


def test_a_value_in_a_dropped_row_does_not_break_the_log():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.lognormal(size=200), rng.normal(size=200)])
    y = 3 * np.log(x[:, 0]) + x[:, 1] + rng.normal(0, 0.3, 200)
    x[7, 0], y[7] = -1, np.nan
    with pytest.warns(pw.FitWarning):
        assert pw.fit(x, y).r2 > 0.9


@pytest.mark.parametrize("change", ["column order", "units", "origin", "repeated rows", "counts", "weight scale"])
def test_the_model_is_invariant(change):
    frame, y = create_curved_table(1, 150)
    other, other_y, keywords = frame, y, {}
    if change == "column order":
        other = frame[frame.columns[::-1]]
    elif change == "units":
        other = frame * np.geomspace(1e-9, 1e9, 8)
    elif change == "origin":
        other = frame - 1e4
    elif change == "repeated rows":
        other, other_y = pd.concat([frame] * 3), pd.concat([y] * 3)
    else:
        keywords = {"counts": np.full(150, 7)} if change == "counts" else {"weights": np.full(150, 1e-6)}
    assert_allclose(pw.fit(other, other_y, **keywords).predict(other)[:150], pw.fit(frame, y).predict(frame), atol=1e-8)


def test_equal_rows_of_discrete_data_count_as_evidence():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(3000, 2))
    model = pw.fit(x, rng.random(3000) < 0.3 + 0.3 * x[:, 0])
    assert model.coef[1] == pytest.approx(0.3, abs=0.05)


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 200))
    model = pw.fit(x, 3 * x[:, 17] - 2 * x[:, 150] + rng.normal(0, 0.3, 60))
    assert len(model.terms) <= 4
    assert sorted(model.coef[np.abs(model.coef) > 1]) == pytest.approx([-2, 3], abs=0.2)


def test_one_product_among_a_hundred_columns():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 101))).add_prefix("c")
    y = frame.c3 + frame.c40 * frame.c77 + frame.pop("c100")
    assert [term for term in pw.fit(frame, y).terms if "*" in term or "^" in term] == ["c40*c77"]


def test_constant_redundant_and_label_columns_are_omitted_without_a_warning():
    frame, y = create_curved_table(2, 200)
    expected = pw.fit(frame, y).predict(frame)
    frame = frame.assign(one=1.0, twice=2 * frame.h, label=[f"row {index}" for index in range(200)])
    assert_allclose(pw.fit(frame, y).predict(frame), expected, atol=0.5)


def test_a_level_with_one_row_does_not_hide_curvature():
    frame, y = create_curved_table(3, 200)
    frame["level"] = ["rare"] + ["p", "q"] * 99 + ["p"]
    assert set(pw.fit(frame, y + 2 * (frame.level == "q")).terms) >= {*CURVED_TERMS, "level[q]"}


def test_max_degree_and_interactions_limit_the_search():
    frame, y = create_curved_table(4)
    assert pw.fit(frame, y, max_degree=1).degree == 1
    assert {term for term in pw.fit(frame, y, interactions=False).terms if "*" in term or term == "a^2"} == {"a^2"}


def test_without_an_intercept_the_model_passes_through_the_origin():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(1, 5, (200, 3)), columns=list("abc"))
    model = pw.fit(frame, frame.eval("2 * a + a * b") + rng.normal(0, 0.1, 200), intercept=False)
    assert "a*b" in model.terms
    assert "1" not in model.terms
    with pytest.warns(pw.ExtrapolationWarning):
        assert model.predict([[0, 0, 0]]) == pytest.approx(0, abs=1e-12)


def test_the_model_passes_through_fixed_points():
    frame, y = create_curved_table(5, 200)
    points = [(*[0] * 8, 0), (*[1] * 8, 4)]
    model = pw.fit(frame, y, through=points)
    assert set(model.terms) >= CURVED_TERMS
    assert_allclose(model.predict([point[:-1] for point in points]), [0, 4], atol=1e-10)


def test_weights_decide_which_rows_matter():
    frame, y = create_curved_table(6, 300)
    sigma = np.where(np.arange(300) % 2, 1.0, 300.0)
    y += np.random.default_rng(0).normal(size=300) * (sigma - 1)
    assert set(pw.fit(frame, y, sigma=sigma).terms) >= CURVED_TERMS


@pytest.mark.parametrize("keywords", [{"degree": 2}, {"terms": ["a", "b", "f", "a^2", "b*c", "d*e", "f*g"]}])
def test_select_reduces_a_given_model(keywords):
    frame, y = create_curved_table(7)
    terms = set(pw.fit(frame, y, select=True, **keywords).terms)
    assert CURVED_TERMS <= terms <= set(pw.fit(frame, y, **keywords).terms) - {"f*g"}


def test_select_false_keeps_every_term_of_a_degree():
    model = pw.fit(*create_curved_table(8), select=False)
    assert (model.degree, len(model.terms), model.selection) == (2, 45, None)


def test_outside_its_range_a_searched_model_is_linear():
    frame, y = create_curved_table(9)
    far = pd.DataFrame(np.zeros((3, 8)), columns=frame.columns).assign(a=[10, 20, 30])
    with pytest.warns(pw.ExtrapolationWarning):
        linear, polynomial = (pw.fit(frame, y, extrapolate=rule).predict(far) for rule in (None, "polynomial"))
    assert np.diff(linear, 2) == pytest.approx(0, abs=1e-9)
    assert np.diff(polynomial, 2) == pytest.approx(160, rel=0.2)


def test_the_steps_lead_to_the_model_and_are_saved(tmp_path):
    model = pw.fit(*create_curved_table(10))
    terms = set()
    for action, names in zip(model.selection["action"], model.selection["terms"], strict=True):
        terms = terms - set(names.split(", ")) if action == "remove" else terms | set(names.split(", "))
    assert terms == set(model.terms) - {"1"}
    assert model.selection["score"][-1] == model.selection["score"].min()
    assert "optimistic" in str(model.summary())
    model.save(tmp_path / "model.json")
    assert repr(pw.load(tmp_path / "model.json").selection) == repr(model.selection)


@pytest.mark.filterwarnings("ignore::polywise.ExtrapolationWarning")
def test_a_level_that_covers_a_narrow_range_gets_no_slope_of_its_own():
    rng = np.random.default_rng(0)
    x, level = np.append(rng.uniform(0, 100, 100), [1.0, 1.3, 1.6, 1.9, 2.2, 2.5]), ["wide"] * 100 + ["narrow"] * 6
    y = rng.normal(size=106) + np.append(np.zeros(100), [-6, -4, -1, 1, 4, 6])
    model = pw.fit({"x": x, "level": level}, y, transforms=False)
    assert abs(model.predict({"x": [90], "level": ["narrow"]})[0]) < 10


@pytest.mark.filterwarnings("ignore::polywise.ExtrapolationWarning")
def test_a_rounded_total_beside_its_parts_does_not_ruin_a_prediction_outside_the_range():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(0, 10, (300, 2)), columns=["a", "b"])
    frame["total"] = (frame.a + frame.b).round(5)
    model = pw.fit(frame, frame.eval("a + b + 0.1 * a * b") + rng.normal(0, 0.3, 300))
    assert model.predict({"a": [10.5], "b": [2], "total": [12.5]})[0] == pytest.approx(14.6, abs=1)


def test_without_an_intercept_a_column_of_ones_serves_as_one():
    frame, y = create_curved_table(11)
    model = pw.fit(frame.assign(one=1.0), y + 50, intercept=False)
    assert set(model.terms) >= {"one", *CURVED_TERMS}
    assert model.coef[model.terms.index("one")] == pytest.approx(50, abs=0.3)


def test_twenty_rows_of_two_hundred_columns_add_few_false_terms():
    false_counts = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(20, 200))
        terms = pw.fit(x, 3 * x[:, 5] + rng.normal(0, 0.1, 20)).terms
        assert "x5" in terms
        false_counts.append(len(terms) - 2)
    assert np.mean(false_counts) < 1


def test_a_column_with_the_name_of_a_transform_is_not_derived_again():
    rng = np.random.default_rng(0)
    dose, other = rng.lognormal(size=100), rng.normal(size=100)
    frame = pd.DataFrame({"dose": dose, "log(dose)": other, "site": rng.choice(["a", "b"], 100)})
    model = pw.fit(frame, np.log(dose) + 5 * other + rng.normal(0, 0.1, 100))
    assert model.params["log(dose)"] == pytest.approx(5, abs=0.2)


def test_an_even_curve_gets_powers_beyond_a_useless_odd_one():
    x = np.indices((21, 21)).reshape(2, -1).T / 10 - 1
    expected = np.cos(4 * x[:, 0]) + x[:, 1]
    model = pw.fit(x, expected + np.random.default_rng(0).normal(0, 0.01, len(x)))
    assert np.std(model.predict(x) - expected) < 0.01
