"""Certified and published results, with default settings."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polywise as pw

NIST_DEGREES = {"Norris": 1, "Pontius": 2, "NoInt1": 1, "NoInt2": 1, "Filip": 10, "Longley": 1} | {
    f"Wampler{number}": 5 for number in range(1, 6)
}


@pytest.fixture
def real_data(reference_data):
    return reference_data / "real"


def assert_as_printed(values, printed):
    """Each value rounds to its counterpart in `printed`."""
    for value, printed_value in zip(np.atleast_1d(values), printed.split(), strict=True):
        digits, _, exponent = printed_value.partition("e")
        last_digit_unit = 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))
        assert abs(value - float(printed_value)) <= last_digit_unit / 2, (value, printed_value)


def select_by_term(model, values, *terms):
    return [values[model.terms.index(term)] for term in terms]


@pytest.mark.parametrize(("name", "degree"), NIST_DEGREES.items())
def test_nist_has_13_digits_in_coefficients_and_12_in_standard_errors(reference_data, name, degree):
    lines = (reference_data / "nist" / f"{name}.dat").read_text().splitlines()
    coef, stderr = np.array([line.split()[1:] for line in lines[:60] if re.match(r"\s*B\d+ ", line)], float).T
    rows = np.loadtxt(lines[60:])
    model = pw.fit(rows[:, 1:], rows[:, 0], degree, intercept=not name.startswith("NoInt"))
    assert_allclose(model.coef, coef, rtol=1e-13)
    assert_allclose(model.stderr[stderr > 0], stderr[stderr > 0], rtol=1e-12)
    assert (model.stderr[stderr == 0] <= 1e-13 * abs(coef[stderr == 0])).all()


def test_auto_quadratic_drops_the_rows_marked_missing(real_data):
    with pytest.warns(pw.FitWarning, match="5 rows"):
        model = pw.fit("horsepower", "mpg", 2, data=real_data / "Auto.csv")
    assert (model.n, model.dropped) == (392, 5)
    assert_as_printed(model.coef, "56.9000997 -0.4661896 0.0012305")
    assert_as_printed(model.stderr, "1.8004268 0.0311246 0.0001221")


def test_auto_leave_one_out_errors(real_data):
    with pytest.warns(pw.FitWarning, match="5 rows"):
        table = pw.compare_degrees("horsepower", "mpg", range(1, 11), data=real_data / "Auto.csv")
    assert_as_printed(
        table["cv_rmse"] ** 2,
        "24.23151 19.24821 19.33498 19.42443 19.03321 18.97864 18.83305 18.96115 19.06863 19.49093",
    )


def test_wage_quartic_and_nested_anova(real_data):
    model = pw.fit("age", "wage", 4, data=real_data / "Wage.csv")
    assert_as_printed(model.coef, "-184.1542 21.24552 -0.5638593 6.810688e-3 -3.203830e-5")
    table = pw.compare_degrees("age", "wage", range(1, 6), data=real_data / "Wage.csv")
    assert np.isnan(table["f"][0])
    assert_as_printed(table["f"][1:], "143.5931 9.8888 3.8098 0.8050")


def test_advertising_on_every_other_column(real_data):
    with pytest.warns(pw.FitWarning, match="row label"):
        model = pw.fit(y="Sales", degree=1, data=real_data / "Advertising.csv")
    assert model.terms == ["1", "TV", "Radio", "Newspaper"]
    assert_as_printed(model.coef, "2.938889 0.045765 0.188530 -0.001037")
    assert_as_printed(model.stderr, "0.311908 0.001395 0.008611 0.005871")
    assert_as_printed([model.r2, model.fvalue], "0.8972 570.27")


def test_advertising_with_an_interaction(real_data):
    model = pw.fit(y="Sales", terms=["TV", "Radio", "TV*Radio"], data=real_data / "Advertising.csv")
    assert_as_printed(model.coef, "6.7502202 0.0191011 0.0288603 0.0010865")
    assert_as_printed(model.stderr, "0.2478714 0.0015041 0.0089053 0.0000524")
    assert_as_printed(model.r2, "0.9678")


def test_carseats_with_categorical_columns_and_selected_interactions(real_data):
    frame = pd.read_csv(real_data / "Carseats.csv", index_col=0)
    model = pw.fit(y="Sales", terms=[*frame.columns.drop("Sales"), "Income*Advertising", "Price*Age"], data=frame)
    terms = "1", "ShelveLoc[Good]", "ShelveLoc[Medium]", "Price", "Income*Advertising"
    assert_as_printed(select_by_term(model, model.coef, *terms), "6.5755654 4.8486762 1.9532620 -0.1008064 0.0007510")
    assert_as_printed(select_by_term(model, model.stderr, *terms), "1.0087470 0.1528378 0.1257682 0.0074399 0.0002784")
    assert_as_printed(model.r2, "0.8761")
    assert model.df_residual == 386


def test_chemreact_surface_in_two_blocks(real_data):
    frame = pd.read_csv(real_data / "ChemReact.csv").eval("x1 = (Time - 85) / 5").eval("x2 = (Temp - 175) / 5")
    model = pw.fit(["Block", "x1", "x2"], "Yield", 2, data=frame)
    assert model.terms == ["1", "Block[B2]", "x1", "x2", "x1^2", "x1*x2", "x2^2"]
    assert_as_printed(model.coef, "84.095427 -4.457530 0.932541 0.577712 -1.308555 0.125000 -0.933442")


def test_chemreact_gets_degree_2_whole_and_without_any_one_run(real_data):
    frame = pd.read_csv(real_data / "ChemReact.csv")
    for part in [frame, *(frame.drop(index=run) for run in frame.index)]:
        assert pw.fit(y="Yield", data=part).degree == 2


@pytest.mark.parametrize(("degree", "aliased"), [(1, 1), (2, 12), (3, 77)])
def test_enb2012_has_its_exact_ranks(real_data, degree, aliased):
    with pytest.warns(pw.FitWarning, match="aliased"):
        model = pw.fit([f"X{number}" for number in range(1, 9)], "Y1", degree, data=real_data / "ENB2012_data.xlsx")
    assert len(model.aliased) == aliased
    assert model.aliased[0] == "X4"
