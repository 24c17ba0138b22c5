"""A calibration from its standards to its unknowns: weights, `solve` on arrays, and `check_calibration`."""

import numpy as np
import pandas as pd
import pytest

import polywise as pw

CONC, AREA = np.array([1.0, 2, 5, 10, 50, 100, 500, 1000]), np.array([1.02, 1.96, 5.1, 9.8, 51, 99, 485, 1030])
STANDARDS = {"conc": CONC, "area": AREA}


@pytest.mark.parametrize("weights", ["auto", "1/conc^2", "1/x^2"])
def test_a_saved_model_remembers_its_weights(weights, tmp_path):
    pw.fit("conc", "area", data=STANDARDS, weights=weights).save(tmp_path / "model.json")
    model = pw.load(tmp_path / "model.json")
    assert model.coef == pytest.approx([0.011332806466, 0.998653370718], rel=1e-10)
    unknowns = model.solve([5.1, 485])
    assert unknowns["x"] == pytest.approx([5.0955289821, 485.6426478034], rel=1e-10)
    explicit = pw.fit(CONC, AREA, 1, weights=CONC**-2)
    lower, upper = unknowns["lower"], unknowns["upper"]
    assert explicit.interval(lower, weights=lower**-2)[1] == pytest.approx([5.1, 485])
    assert explicit.interval(upper, weights=upper**-2)[0] == pytest.approx([5.1, 485])


@pytest.mark.parametrize("power", [0, 1, 2])
def test_automatic_weights_recover_the_variance_function(power):
    x = np.geomspace(1, 1000, 200)
    y = 3 + 2 * x + 0.01 * x ** (power / 2) * np.random.default_rng(power).normal(size=200)
    assert pw.fit(x, y, weights="auto").coef == pytest.approx(np.polyfit(x, y, 1, w=x ** (-power / 2))[::-1])


@pytest.mark.parametrize("x", [CONC - 1, np.c_[CONC, AREA**2]])
def test_automatic_weights_require_one_positive_column(x):
    with pytest.raises(pw.InputError, match="auto"):
        pw.fit(x, AREA, weights="auto")


@pytest.mark.parametrize(
    ("name", "x", "y", "degree", "reading", "level", "expected"),
    [
        ("arsenic", "actual", "measured", 1, 3, 0.9, [2.9314, 2.6035, 3.2587]),
        ("whisky", "age", "proof", 2, 108, 0.95, [5.2329, 4.6776, 5.7352]),
    ],
)
def test_an_array_gives_the_published_intervals(reference_data, name, x, y, degree, reading, level, expected):
    model = pw.fit(x, y, degree, data=reference_data / f"real/{name}.csv")
    table = model.solve(pd.Series([reading, None, 1000]), level)
    assert table.columns == ["y", "x", "lower", "upper", "in_range", "root_count"]
    assert [table[column][0] for column in ("x", "lower", "upper")] == pytest.approx(expected, abs=5e-5)
    assert np.isnan(table["x"][1:]).all()
    assert (table["in_range"].tolist(), table["root_count"].tolist()) == ([True, False, False], [1, 0, 0])


def test_an_array_has_no_x_for_several_roots():
    x = np.linspace(-1, 3, 9)
    table = pw.fit(x, x**2, 2).solve([0.25, 4, -1])
    np.testing.assert_allclose(table["x"], [np.nan, 2, np.nan])
    assert table["root_count"].tolist() == [2, 1, 0]


def test_a_standard_addition_extrapolates_to_zero_signal():
    added, signal = [0, 5, 10, 15, 20, 25, 30], [0.32, 0.41, 0.52, 0.60, 0.70, 0.77, 0.89]
    model, (slope, intercept) = pw.fit(added, signal, 1), np.polyfit(added, signal, 1)
    assert not model.solve(0)
    (root,), table = model.solve(0, extrapolate=True), model.solve([0, 0.5], extrapolate=True)
    assert root.x == pytest.approx(-intercept / slope)
    assert [table[name][0] for name in ("x", "lower", "upper")] == pytest.approx([root.x, root.lower, root.upper])
    assert table["in_range"].tolist() == [False, True]


def test_a_trend_reaches_its_limit_on_a_date():
    days = np.datetime64("2024-01-01") + 10 * np.arange(8)
    model = pw.fit(days, np.arange(8) + 0.01 * np.array([1, -1, -1, 1, 1, -1, -1, 1]), 1)
    table = model.solve([10, np.nan], extrapolate=True)
    assert abs(table["x"][0] - np.datetime64("2024-04-10")) < np.timedelta64(1, "s")
    assert table["lower"][0] < table["x"][0] < table["upper"][0]
    assert np.isnat(table["x"][1])


def test_a_power_law_is_solved_in_the_units_of_the_columns():
    slope, intercept = np.polyfit(np.log(CONC), np.log(AREA), 1)
    table = pw.fit("log(area) ~ log(conc)", data=STANDARDS).solve([5.1, 5000, -1], extrapolate=True)
    np.testing.assert_allclose(table["x"], [*np.exp((np.log([5.1, 5000]) - intercept) / slope), np.nan])


def test_recoveries_and_limits_follow_their_definitions(reference_data):
    frame = pd.read_csv(reference_data / "real/arsenic.csv")
    check = pw.check_calibration(pw.fit("actual", "measured", 1, data=frame), frame.actual, frame.measured)
    (slope, intercept), (rss,), *_ = np.polyfit(frame.actual, frame.measured, 1, full=True)
    found = ((frame.measured - intercept) / slope).groupby(frame.actual).agg(["size", "mean", "std"])
    assert check.standards["n"].tolist() == found["size"].tolist()
    assert check.standards["mean"] == pytest.approx(found["mean"].to_numpy())
    assert check.standards["recovery"][1:] == pytest.approx((100 * found["mean"] / found.index).to_numpy()[1:])
    assert check.standards["rsd"][1:] == pytest.approx((100 * found["std"] / found["mean"]).to_numpy()[1:])
    assert (check.lod, check.loq) == pytest.approx(np.array([3.3, 10]) * np.sqrt(rss / 30) / slope)


def test_weighted_limits_use_the_scatter_at_the_lowest_standard():
    x, y = 4 * CONC, AREA
    (slope, _), (rss,), *_ = np.polyfit(x, y, 1, w=1 / x, full=True)
    check = pw.check_calibration(pw.fit(x, y, weights="auto"), x, y)
    assert check.lod == pytest.approx(3.3 * 4 * np.sqrt(rss / 6) / slope)


def test_limits_of_a_logged_response_are_in_the_units_of_x():
    (slope, _), (rss,), *_ = np.polyfit(np.log(4 * CONC), np.log(AREA), 1, full=True)
    data = {"conc": 4 * CONC, "area": AREA}
    check = pw.check_calibration(pw.fit("log(area) ~ log(conc)", data=data), data=data)
    assert check.lod == pytest.approx(3.3 * np.sqrt(rss / 6) / (slope / 4))
