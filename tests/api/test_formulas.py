"""Fits of formulas and expressions, against R's values and statsmodels."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import polywise as pw

pytestmark = pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")  # from statsmodels

FACTORS = ["a", "b", "log(a)", "sqrt(b)", "sin(c)", "I(a/b)", "I(c^2)", "g", "h", "C(k)"]
RESPONSES = {"y": lambda y: y, "log(y)": np.exp, "sqrt(y)": np.square}  # each with its inverse


def create_frame(rng, row_count=240):
    columns = {name: rng.uniform(1, 5, row_count) for name in "abcw"}
    columns |= {
        name: rng.choice(levels, row_count) for name, levels in (("g", [*"pqr"]), ("h", [*"uv"]), ("k", [4, 8]))
    }
    return pd.DataFrame(columns).assign(y=lambda f: 20 + f.a * f.b + 3 * (f.g == "q") + rng.normal(size=row_count))


def create_formula(rng):
    terms = [
        rng.choice([":", "*"]).join(rng.choice(FACTORS, rng.choice([1, 2, 2, 3]), replace=False))
        for _ in range(rng.integers(1, 4))
    ]
    return " + ".join(terms) + rng.choice(["", "", " + 0"])


def fit_statsmodels(formula, frame, weights):
    translated = re.sub(r"\b(log|sqrt|sin|cos|pi)\b", r"np.\1", formula).replace("^", "**")
    return smf.wls(translated, frame, weights=weights).fit()


@pytest.mark.filterwarnings("ignore::polywise.FitWarning", "ignore::polywise.ExtrapolationWarning")
@pytest.mark.parametrize("seed", range(40))
def test_random_formulas_equal_statsmodels(seed):
    rng = np.random.default_rng(seed)
    frame, response = create_frame(rng), rng.choice(list(RESPONSES))
    formula, weights = f"{response} ~ {create_formula(rng)}", "1/w^2" if seed % 3 == 0 else None
    model = pw.fit(formula, data=frame, weights=weights)
    expected = fit_statsmodels(formula, frame, frame.w**-2 if weights else 1.0)
    assert model.df_residual == expected.df_resid, formula
    assert model.predict(frame) == pytest.approx(RESPONSES[response](expected.fittedvalues), rel=1e-9), formula
    assert model.residual_sd == pytest.approx(np.sqrt(expected.scale), rel=1e-9), formula
    band = expected.get_prediction().conf_int()
    if (band > 0).all():  # sqrt(y) has no inverse below 0
        assert np.array(model.interval(frame, "confidence")) == pytest.approx(RESPONSES[response](band.T), rel=1e-8)


def test_each_level_gets_a_slope(reference_data):
    model = pw.fit("Sales ~ Price * ShelveLoc", data=reference_data / "real/Carseats.csv")
    expected = [11.8329838938, -0.0552202783778, 6.13587970143, 1.63048102572, -0.0105644926396, 0.00198438066088]
    names = ["1", "Price", *(f"{slope}ShelveLoc[{level}]" for slope in ("", "Price*") for level in ("Good", "Medium"))]
    assert dict(model.params) == pytest.approx(dict(zip(names, expected, strict=True)), rel=1e-10)


def test_a_logged_response_is_predicted_in_its_own_units(reference_data):
    frame = pd.read_csv(reference_data / "real/Auto.csv", na_values="?").dropna()
    model, row = pw.fit("log(mpg) ~ log(weight) + year", data=frame), {"weight": 3000, "year": 80}
    expected = {"1": 8.0394512638896, "log(weight)": -0.9340850470521, "year": 0.0328168735643}
    assert dict(model.params) == pytest.approx(expected, rel=1e-11)
    assert model.predict(row) == pytest.approx(24.1956514021, rel=1e-10)
    assert tuple(model.interval(row)) == pytest.approx((19.1822674248, 30.5193089955), rel=1e-10)
    assert model.solve(24.1956514021, at={"year": 80})[0].x == pytest.approx(3000, rel=1e-9)
    assert model.derivative(row)[0] == pytest.approx(24.1956514021 * expected["log(weight)"] / 3000, rel=1e-9)
    peer = fit_statsmodels("log(mpg) ~ log(weight) + year", frame, 1.0)
    assert sorted(model.stderr) == pytest.approx(sorted(peer.bse), rel=1e-9)
    plain, plain_peer = (
        pw.fit("mpg ~ log(weight) + year", data=frame),
        fit_statsmodels("mpg ~ log(weight) + year", frame, 1),
    )
    assert model.aic - plain.aic == pytest.approx(peer.aic + 2 * np.log(frame.mpg).sum() - plain_peer.aic)


def test_a_trend_with_two_harmonics_equals_statsmodels(reference_data):
    frame = pd.read_csv(reference_data / "real/co2_mm_mlo.csv", comment="#").rename(columns={"decimal date": "t"})
    harmonics = [f"{function}({factor}*pi*t)" for factor in (2, 4) for function in ("sin", "cos")]
    model = pw.fit(y="average", terms=["t", "t^2", *harmonics], data=frame)
    expected = fit_statsmodels(f"average ~ I(t-1990) + I((t-1990)^2) + {' + '.join(harmonics)}", frame, 1.0)
    assert model.predict(frame) == pytest.approx(expected.fittedvalues, rel=1e-10)


def test_a_late_level_and_an_empty_cell_are_fitted_from_a_stream():
    frame = create_frame(np.random.default_rng(0)).query("g != 'r' or h != 'v'").sort_values("g", ascending=False)
    with pytest.warns(pw.FitWarning):
        model = pw.fit("y ~ log(a) * g + g * h", data=(frame[start : start + 30] for start in range(0, len(frame), 30)))
    expected = fit_statsmodels("y ~ log(a) * g + g * h", frame, 1.0)
    assert model.df_residual == expected.df_resid
    assert model.predict(frame) == pytest.approx(expected.fittedvalues, rel=1e-9)


@pytest.mark.parametrize("formula", ["y ~ log(x)", "log(x) ~ y", "y ~ I(1/x)"])
def test_a_value_outside_the_domain_names_its_row(formula):
    with pytest.raises(pw.InputError, match=r"[Rr]ow 3\b"):
        pw.fit(formula, data={"x": [1, 2, 0, 4, 5], "y": [1, 3, 2, 5, 4]})
