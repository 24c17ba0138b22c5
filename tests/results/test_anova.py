"""Tests of terms and of nested models, against R's published values, statsmodels and refits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.anova import anova_lm

import polywise as pw


def create_frame(seed, row_count=90):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.integers(0, 4096, row_count) / 512, "b": rng.normal(size=row_count)})
    frame["g"], frame["h"] = rng.choice(["p", "q", "r"], row_count), rng.choice(["u", "v"], row_count)
    noise = rng.normal(size=row_count) * (1 + frame.a / 4)
    return frame.assign(y=frame.a**2 / 5 + frame.b * (frame.g == "q") + noise, w=rng.uniform(0.5, 2, row_count))


def compute_rss(model):
    return model.residual_sd**2 * model.df_residual


def test_type_two_sums_equal_those_of_car(reference_data):
    table = pw.fit("Sales ~ Price * ShelveLoc", data=reference_data / "real" / "Carseats.csv").anova()
    assert table.columns == ["term", "df", "sum_sq", "f", "p"]
    rows = {term: index for index, term in enumerate(table["term"])}
    order = [rows["Price"], rows["ShelveLoc"], rows["Price*ShelveLoc"]]
    assert table["df"][order].tolist() == [1, 2, 2]
    assert table["sum_sq"][order] == pytest.approx([717.10285322, 1096.60359118, 5.89117131], rel=1e-9)
    assert table["p"][order[2]] == pytest.approx(0.44982, rel=1e-5)


def test_main_effects_are_significant_far_from_the_origin():
    t, p = [160, 160, 190, 190, 175, 175, 175, 160, 190, 175, 175], [6, 8, 6, 8, 7, 7, 7, 7, 7, 6, 8]
    y = [75.1, 78.9, 81, 85.1, 80.2, 79.8, 80, 77, 83.1, 77.9, 82.1]
    assert pw.fit({"t": t, "p": p}, y, 2).anova()["p"][:2] == pytest.approx([4.96975e-8, 3.80714e-7], rel=1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("cov_type", [None, "HC3"])
@pytest.mark.parametrize("formula", ["y ~ a * b * g", "y ~ g * h + a", "y ~ 0 + g + a"])
def test_anova_equals_statsmodels(seed, cov_type, formula):
    frame = create_frame(seed)
    table = pw.fit(formula, data=frame, cov_type=cov_type).anova()
    expected = anova_lm(smf.ols(formula, frame).fit(), typ=2, robust=cov_type and cov_type.lower()).iloc[:-1]
    rows = {frozenset(name.split(":")): row for name, row in expected.iterrows()}
    assert len(table) == len(rows)
    for term, df, f, p in zip(table["term"], table["df"], table["f"], table["p"], strict=True):
        row = rows[frozenset(term.split("*"))]
        assert (df, f, p) == pytest.approx((row["df"], row["F"], row["PR(>F)"]), rel=1e-8)


@pytest.mark.parametrize("cov_type", [None, "HC1"])
def test_tests_do_not_depend_on_the_origin(cov_type):
    frame = create_frame(0)
    near, far = (
        pw.fit(["a", "b", "g"], "y", 5, data=data, weights="w", cov_type=cov_type)
        for data in (frame, frame.assign(a=frame.a + 1.7e9))
    )
    assert far.anova()["f"] == pytest.approx(near.anova()["f"], rel=1e-8)
    assert far.fvalue == pytest.approx(near.fvalue, rel=1e-8)
    assert far.test(["a^5", "a^4*b"]).f == pytest.approx(near.test(["a^5", "b*a^4"]).f, rel=1e-8)


@pytest.mark.parametrize("shift", [0, 1.7e9])
@pytest.mark.parametrize("tested", [["a"], ["a", "a^3"], ["a^2", "a^3"], ["g"], ["a", "a^2"]])
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"through": True}])
def test_a_joint_test_equals_a_refit_without_its_terms(tested, shift, options):
    frame, terms = create_frame(1), ["a", "a^2", "a^3", "g"]
    frame["a"] += shift
    if "through" in options:
        options = {"through": [(shift + 1, "p", 1)]}
    full = pw.fit(["a", "g"], "y", terms=terms, data=frame, **options)
    if "through" in options and "g" in tested:
        options = {"through": [(shift + 1, 1)]}
    reduced = pw.fit(["a", "g"], "y", terms=[term for term in terms if term not in tested], data=frame, **options)
    df = reduced.df_residual - full.df_residual
    expected = (compute_rss(reduced) - compute_rss(full)) / df / full.residual_sd**2
    assert full.test(tested).f == pytest.approx(expected, rel=1e-7)
    assert full.test(tested).df == (df, full.df_residual)
    assert pw.anova(reduced, full)["f"][1] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("formula", ["y ~ a * g", "y ~ 0 + g + a:g"])
def test_one_coefficient_is_tested_as_by_its_t(formula):
    model = pw.fit(formula, data=create_frame(2), cov_type="HC2")
    table = model.coef_table(0.9)
    assert [model.test(term).p for term in model.terms] == pytest.approx(table["p"], rel=1e-9)
    assert np.column_stack([table["lower"], table["upper"]]).tolist() == model.conf_int(0.9).tolist()
    assert model.params == dict(zip(table["term"], table["coef"], strict=True))


def test_nested_models_equal_statsmodels():
    frame, formulas = create_frame(3), ["y ~ a", "y ~ a + g", "y ~ a * g + b"]
    table = pw.anova(*(pw.fit(formula, data=frame) for formula in formulas))
    peers = [smf.ols(formula, frame).fit() for formula in formulas]
    assert table["f"][1:] == pytest.approx(anova_lm(*peers)["F"].to_numpy()[1:], rel=1e-9)
    assert table["rss"] == pytest.approx([peer.ssr for peer in peers], rel=1e-12)
    assert np.isnan(table["p"][0])


def test_nested_models_use_the_covariance_of_the_largest():
    frame = create_frame(4)
    line, cubic = (pw.fit("a", "y", degree, data=frame, cov_type="HC3") for degree in (1, 3))
    assert pw.anova(cubic, line)["p"][1] == pytest.approx(cubic.test(["a^2", "a^3"]).p, rel=1e-12)


def test_nested_models_of_unnamed_columns_match_by_position():
    frame = create_frame(4)
    line, plane = (pw.fit(frame[names].to_numpy(), frame.y, 1, cov_type="HC1") for names in ("a", ["a", "b"]))
    assert pw.anova(line, plane)["p"][1] == pytest.approx(plane.pvalues[2], rel=1e-12)


def test_aliased_and_constrained_terms_have_no_test():
    with pytest.warns(pw.FitWarning):
        model = pw.fit([2, 2, 5, 5, 9, 9], [1.1, 1.4, 4.2, 3.7, 3.0, 3.3], 3)
    assert model.anova()["df"].tolist() == [1, 1, 0]
    assert np.isnan(model.anova()["p"]).tolist() == [False, False, True]
    with pytest.raises(pw.InputError, match="aliased"):
        model.test("x^3")
    model = pw.fit([1, 2, 3, 4, 5], [1.2, 3.9, 9.3, 16.1, 24.6], 2, through=[(0, 0), (6, 36)])
    assert np.isnan(model.anova()["p"]).tolist() == [True, False]
    with pytest.raises(pw.InputError, match="through"):
        model.test("1")


def test_invalid_requests_are_refused():
    frame = create_frame(5)
    model = pw.fit("y ~ a + g", data=frame)
    for other, message in [
        (pw.fit("y ~ a", data=frame[1:]), "same rows"),
        (pw.fit("b ~ a", data=frame), "same y"),
        (pw.fit("y ~ b", data=frame), "lacks 'b'"),
        (pw.fit("a", "y", 1, data=frame, ridge=1), "ridge"),
        ("y ~ a", "takes a model"),
    ]:
        with pytest.raises(pw.InputError, match=message):
            pw.anova(other, model)
    for terms, message in [(["z"], "no term 'z'"), ([], "list of term names"), (3, "list of term names")]:
        with pytest.raises(pw.InputError, match=message):
            model.test(terms)


@pytest.mark.parametrize("response", ["y", "log(y)"])
def test_errors_of_derivatives_equal_the_delta_method(response):
    frame = create_frame(6).assign(y=lambda frame: np.exp(frame.y / 9))
    model = pw.fit(f"{response} ~ a + a^2 + b + a:b + log(w)", data=frame, cov_type="HC1")
    a, b, w = 3.0, 0.5, 1.5
    slopes, errors = model.derivative({"a": a, "b": b, "w": w}, stderr=True)
    columns = {"1": (1, 0, 0, 0), "a": (a, 1, 0, 0), "a^2": (a * a, 2 * a, 0, 0), "a*b": (a * b, b, a, 0)}
    columns["b"] = (b, 0, 1, 0)
    values, *jacobian = np.array([columns.get(term, (np.log(w), 0, 0, 1 / w)) for term in model.terms]).T
    jacobian = np.array(jacobian)
    if response != "y":
        jacobian = np.exp(values @ model.coef) * (jacobian + np.outer(jacobian @ model.coef, values))
    assert np.ravel(errors) == pytest.approx(np.sqrt(np.diag(jacobian @ model.cov @ jacobian.T)), rel=1e-7)
    assert np.array_equal(slopes, model.derivative({"a": a, "b": b, "w": w}))
