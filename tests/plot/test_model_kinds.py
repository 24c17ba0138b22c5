"""Plots of transformed, searched, robust and grouped models, against NumPy's least squares."""

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from scipy import stats

import polywise as pw
from support.artists import get_band_vertices, get_legend_labels, get_points, list_scatters

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
A, B, C = RNG.uniform(1, 9, (3, 60))
NOISE = RNG.normal(size=60)
LEVELS = np.array(["p", "q", "r"] * 20)
SLOPES = np.array([1.0, -2.0, 4.0] * 20)


def test_a_power_law_is_drawn_in_its_own_units_on_log_axes():
    data = {"a": A, "y": 3 * A**2 * np.exp(0.1 * NOISE)}
    model, line = pw.fit("log(y) ~ log(a)", data=data), stats.linregress(np.log(A), np.log(data["y"]))
    ax = pw.plot.fit(model, data=data, band="confidence")
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_xscale(), ax.get_yscale()) == ("a", "y", "log", "log")
    np.testing.assert_allclose(get_points(ax), np.c_[A, data["y"]])
    grid, curve = ax.lines[0].get_data()
    np.testing.assert_allclose(curve, np.exp(line.intercept) * grid**line.slope)
    x, y = np.log(get_band_vertices(ax)[0].T)
    margin = stats.t.ppf(0.975, 58) * line.stderr * np.sqrt(np.log(A).var() + (x - np.log(A).mean()) ** 2)
    np.testing.assert_allclose(np.abs(y - line.intercept - line.slope * x), margin)

    ax = pw.plot.residuals(model, data=data)
    assert ax.get_ylabel() == "residual of log(y)"
    np.testing.assert_allclose(get_points(ax)[:, 1], np.log(data["y"]) - line.intercept - line.slope * np.log(A))


def test_models_of_y_and_of_its_log_overlay():
    data = {"a": A, "y": np.exp(A / 4)}
    ax = pw.plot.fit([pw.fit("y ~ a", data=data), pw.fit("log(y) ~ a", data=data)], data=data)
    np.testing.assert_allclose(ax.lines[1].get_ydata(), np.exp(ax.lines[1].get_xdata() / 4))


def test_axes_are_logarithmic_only_if_the_rows_are_spread_over_decades():
    x = np.array([1, 2, 5, 10, 50, 100, 500, 1000.0])
    ax = pw.plot.fit(pw.fit(x, 2 * x + NOISE[:8] / 9, degree=1), x, 2 * x)
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")
    for x in (np.linspace(0.001, 1000, 50), np.array([0, 2, 5, 10, 50, 100, 500, 1000.0])):
        assert pw.plot.fit(pw.fit(x, 2 * x, degree=1), x, 2 * x).get_xscale() == "linear"


def test_a_weights_expression_gives_the_prediction_band_and_scales_the_residuals():
    data = {"a": A, "y": A * (2 + NOISE / 9)}
    model = pw.fit(data=data, degree=1, weights="1/a^2")
    assert get_legend_labels(pw.plot.fit(model, data=data))[-1] == "95% prediction"
    residuals = data["y"] - np.polyval(np.polyfit(A, data["y"], 1, w=1 / A), A)
    actual = get_points(pw.plot.residuals(model, data=data))[:, 1]
    np.testing.assert_allclose(actual, residuals / A / np.sqrt(np.mean(A**-2)))


def test_each_level_gets_its_slope_in_the_panel_of_the_column_that_it_multiplies():
    data = {"a": A, "b": B, "g": LEVELS, "y": SLOPES * A + B}
    panels = {ax.get_xlabel(): ax for ax in pw.plot.fit(pw.fit("y ~ a * g + b", data=data), data=data)}
    assert (get_legend_labels(panels["a"]), len(panels["b"].lines)) == (["p", "q", "r"], 1)
    for line, slope in zip(panels["a"].lines, SLOPES[:3], strict=True):
        np.testing.assert_allclose(line.get_ydata(), slope * line.get_xdata() + np.median(B), atol=1e-9)


def test_two_interacting_categorical_columns_show_each_cell_mean():
    data = {"g": LEVELS, "h": ["u", "v"] * 30, "y": NOISE}
    ax = pw.plot.fit(pw.fit("y ~ g * h", data=data), data=data)
    assert get_legend_labels(ax) == ["u", "v"]
    np.testing.assert_allclose(ax.lines[1].get_ydata()[::3], [NOISE[start::6].mean() for start in (3, 1, 5)])


def test_the_grid_resolves_every_period():
    t = np.sort(RNG.uniform(0, 70, 300))
    data = {"t": t, "y": t + np.sin(4 * np.pi * t)}
    grid, curve = pw.plot.fit(pw.fit(y="y", terms=["t", "sin(4*pi*t)"], data=data)).lines[0].get_data()
    np.testing.assert_allclose(np.interp(t, grid, curve), data["y"], atol=0.02)


def test_the_curve_has_a_gap_outside_the_domain_of_an_expression():
    x = np.array([-3, -2, -1.5, 1.5, 2, 3])
    data = {"x": x, "y": np.sqrt(x**2 - 1)}
    grid, curve = pw.plot.fit(pw.fit(y="y", terms=["sqrt(x^2 - 1)"], data=data), data=data).lines[0].get_data()
    np.testing.assert_array_equal(np.isnan(curve), np.abs(grid) < 1)


def test_a_column_in_no_term_gets_no_panel_and_the_curve_continues_linearly():
    x = np.c_[A, B, C]
    model = pw.fit(x, B**2)
    assert pw.plot.fit(model, x, B**2).get_xlabel() == "x1"
    model = pw.fit(A, A**2, degree=2, extrapolate="linear")
    grid, curve = pw.plot.fit(model, 3 * A, A).lines[0].get_data()
    np.testing.assert_allclose(np.diff(curve[grid > 9], 2), 0, atol=1e-9)


@pytest.mark.parametrize(("step", "label"), [(10**9, "x"), (1, "x -1")])
def test_integers_beyond_float64_keep_their_positions(step, label):
    x = 1_700_000_000_000_000_001 + np.arange(60) * step
    ax = pw.plot.fit(pw.fit(x, NOISE, degree=1), x, NOISE)
    assert ax.get_xlabel()[:4] == label
    np.testing.assert_allclose(np.diff(get_points(ax)[:, 0]), step, rtol=1e-6)
    np.testing.assert_allclose(ax.lines[0].get_xdata()[0], get_points(ax)[0, 0], rtol=1e-15)


def test_drop_rows_applies_to_the_training_rows_only():
    model = pw.fit(A, B, degree=1, drop_rows=[2])
    np.testing.assert_array_equal(get_points(pw.plot.fit(model, A, B))[:, 0], np.delete(A, 1))
    assert len(get_points(pw.plot.fit(model, A[:9], B[:9]))) == 9


@pytest.mark.parametrize("draw", [pw.plot.fit, pw.plot.residuals])
def test_discounted_rows_are_marked(draw):
    y = A + RNG.uniform(-0.1, 0.1, 60) + 9 * np.isin(np.arange(60), [4, 30])
    ax = draw(pw.fit(A, y, degree=1, loss="bisquare"), A, y)
    np.testing.assert_array_equal(list_scatters(ax)[1][:, 0], A[[4, 30]])
    assert "discounted" in get_legend_labels(ax)


def test_a_fit_without_intervals_has_no_band():
    model = pw.fit(A, A + NOISE, degree=1, quantile=0.9)
    ax = pw.plot.fit(model, A, A + NOISE)
    assert (get_band_vertices(ax), get_legend_labels(ax)[-1]) == ([], "degree 1, quantile 0.9")
    with pytest.raises(pw.InputError, match="quantile"):
        pw.plot.fit(model, band="confidence")


PEAK = {"a": A, "b": B, "c": C, "y": 50 - (A - C) ** 2 - (B - 6) ** 2}


def test_at_holds_columns_and_the_contours_mark_the_optimum():
    model = pw.fit(y="y", data=PEAK, degree=2)
    ax = pw.plot.fit(model, data=PEAK, at={"c": 4})
    assert (ax.name, ax.get_xlabel(), ax.get_ylabel()) == ("rectilinear", "a", "b")
    assert (ax.get_title().splitlines()[-1], get_legend_labels(ax)) == ("at c = 4", ["maximum 50"])
    np.testing.assert_allclose(list_scatters(ax)[-1], [[4, 6]], atol=1e-5)
    assert get_legend_labels(pw.plot.fit(model, at={"c": 4}, goal="min"))[0].endswith("(edge of the data)")
    grid, curve = pw.plot.fit(model, data=PEAK, at={"a": 2, "c": 4}).lines[0].get_data()
    np.testing.assert_allclose(curve, 46 - (grid - 6) ** 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"at": {"a": 1, "b": 1, "c": 1}}, "every column"),
        ({"at": {"z": 1}}, "'z'"),
        ({"goal": "max"}, "Hold the other columns"),
        ({"at": {"a": 4}, "goal": "best"}, "goal must be"),
        ({"by": "a"}, "fit_groups"),
    ],
)
def test_invalid_arguments_are_refused_before_a_figure_is_created(arguments, message):
    with pytest.raises(pw.InputError, match=message):
        pw.plot.fit(pw.fit(y="y", data=PEAK, degree=2), **arguments)
    assert not plt.get_fignums()


def test_each_group_is_drawn_over_its_own_rows():
    frame = pl.DataFrame({"a": A, "g": LEVELS, "y": SLOPES * A + NOISE})
    groups = pw.fit_groups("a", "y", by="g", data=frame, degree=1)
    for rows in ({"data": frame}, {"data": frame.iter_slices(7)}, {"x": A, "y": frame["y"], "by": LEVELS}):
        ax = pw.plot.fit(groups, **rows)
        assert get_legend_labels(ax) == ["p", "q", "r"]
        for index, (points, line) in enumerate(zip(list_scatters(ax), ax.lines, strict=True)):
            np.testing.assert_array_equal(points, frame["a", "y"].to_numpy()[index::3])
            np.testing.assert_allclose(line.get_ydata(), np.polyval(np.polyfit(*points.T, 1), line.get_xdata()))


def test_more_groups_than_colors_get_a_panel_each():
    data = {"a": A, "g": np.arange(60) % 12, "y": NOISE}
    panels = pw.plot.fit(pw.fit_groups("a", "y", by="g", data=data, degree=1), data=data)
    assert [ax.get_title() for ax in panels] == list(map(str, range(12)))
    np.testing.assert_array_equal(get_points(panels[7])[:, 0], A[7::12])


def test_groups_with_different_levels_share_an_axis():
    data = {"h": ["u", "v", "v", "w"] * 3, "g": [1, 1, 2, 2] * 3, "y": np.tile([1.0, 2, 3, 4], 3)}
    ax = pw.plot.fit(pw.fit_groups("h", "y", by="g", data=data, degree=1), data=data)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["u", "v", "w"]
    np.testing.assert_allclose(list_scatters(ax)[1][:2].round(), [[1, 3], [2, 4]])


def test_slices_pass_through_a_row_if_none_is_near_the_medians():
    angle = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    x = np.c_[np.cos(angle), np.sin(angle)] * (1 + 0.01 * A[:, None])  # a ring, whose center is empty
    model = pw.fit(x, NOISE, degree=2)
    points = [get_points(ax) for ax in pw.plot.fit(model, x, NOISE, slices=True)]
    assert (np.isclose(points[0][:, 1], NOISE) & np.isclose(points[1][:, 1], NOISE)).any()


def test_each_response_is_drawn_on_its_own_axes():
    y = np.c_[A + NOISE, 100 * B]
    for ax, values in zip(pw.plot.fit(pw.fit(A, y, degree=1), A, y), y.T, strict=True):
        np.testing.assert_array_equal(get_points(ax), np.c_[A, values])
    data = {"a": A, "b": B, "c": C, "u": y[:, 0], "v": y[:, 1]}
    panels = pw.plot.fit(pw.fit(y=["u", "v"], data=data, degree=1), data=data)
    assert [ax.get_ylabel() for ax in panels] == ["u"] * 3 + ["v"] * 3
