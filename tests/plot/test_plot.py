import os
import subprocess
import sys
import tracemalloc
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.dates import num2date

import polywise as pw
from polywise.api.model import get_fit_result
from polywise.data.weights import NO_WEIGHTS
from polywise.plot.sampling import open_plot_rows, sample_rows
from support.artists import get_band_vertices, get_legend_labels, get_points

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.RandomState(0)
X = RNG.rand(30) * 10
Y = 2 + 3 * X - 0.5 * X**2 + RNG.randn(30) * 2
COLUMNS = RNG.rand(30, 3)


def test_unsorted_rows_give_a_smooth_curve_on_an_ascending_grid():
    x, y = [7, 1, 9, 3, 5, 0, 8, 2], [48, 2, 80, 10, 24, 1, 65, 3]
    ax = pw.plot.fit(pw.fit(x, y, degree=2), x, y)
    grid, curve = ax.lines[0].get_data()
    assert len(grid) >= 200
    assert (np.diff(grid) > 0).all()
    assert (grid[0], grid[-1]) == (0, 9)
    np.testing.assert_allclose(curve, np.polyval(np.polyfit(x, y, 2), grid), atol=1e-10)
    np.testing.assert_array_equal(get_points(ax), np.c_[x, y])


def test_the_bands_are_the_confidence_and_prediction_intervals():
    x, y = np.arange(20, 30), [41.3, 44.9, 44.1, 48.8, 49.0, 53.7, 52.9, 57.4, 58.1, 62.0]
    ax = pw.plot.fit(pw.fit(x, y, degree=1), x, y)
    exact = [(55.4757827553095, 57.9399748204481), (53.5211403033541, 59.8946172724034)]
    for band, ends in zip(get_band_vertices(ax), exact, strict=True):
        near = band[np.abs(band[:, 0] - 27) < 0.03]
        edges = [near[near[:, 1] < 56.7], near[near[:, 1] > 56.7][::-1]]
        np.testing.assert_allclose([np.interp(27, *edge.T) for edge in edges], ends, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "rows", "count", "refused", "reason"),
    [
        ({"degree": 5, "ridge": 1.0}, {}, 0, "confidence", "ridge"),
        ({"degree": 29}, {}, 0, "confidence", "no residual degree of freedom"),
        ({"degree": 2}, {"weights": X}, 1, "prediction", "weights"),
        ({"degree": 2}, {"sigma": X}, 1, "prediction", "sigma"),
    ],
)
def test_a_band_that_does_not_exist_is_omitted_or_refused(options, rows, count, refused, reason):
    model = pw.fit(X, Y, **options, **rows)
    assert len(get_band_vertices(pw.plot.fit(model, X, Y, **rows))) == count
    with pytest.raises(pw.InputError, match=reason):
        pw.plot.fit(model, X, Y, band=refused, **rows)


def test_a_diverging_curve_does_not_flatten_the_points():
    ax = pw.plot.fit([pw.fit(X, Y, degree=degree) for degree in (1, 2, 28)], X, Y)
    low, high = ax.get_ylim()
    assert np.ptp(ax.lines[2].get_ydata()) > 1e6
    assert low < Y.min() < Y.max() < high < low + 2 * np.ptp(Y)
    assert get_legend_labels(ax) == ["30 rows", "degree 1", "degree 2", "degree 28"]


def test_a_second_fit_on_the_same_axes_keeps_the_first():
    ax = plt.subplots()[1]
    assert pw.plot.fit(pw.fit(X, Y, degree=1), X, Y, ax=ax, band=False) is ax
    pw.plot.fit(pw.fit(X, Y + 100, degree=2), X, Y + 100, ax=ax, band=False)
    assert ax.get_ylim()[0] < Y.min() < Y.max() + 100 < ax.get_ylim()[1]
    assert ax.lines[0].get_color() != ax.lines[1].get_color()
    assert get_legend_labels(ax) == ["30 rows", "degree 1", "degree 2"]


def test_the_title_is_the_equation_where_it_is_short():
    assert pw.plot.fit(pw.fit([0, 1, 2], [1, 3, 5])).get_title() == "y = 1 + 2*x"
    long = pw.fit(X, Y, degree=12)
    assert pw.plot.fit(long).get_title() == "y at degree 12"
    assert pw.plot.fit(long, equation=True).get_title().replace("\n", "").replace(" ", "") == long.equation().replace(
        " ", ""
    )
    assert pw.plot.fit(long, equation=False).get_title() == ""


def test_the_curve_reaches_a_fixed_point_outside_the_rows():
    ax = pw.plot.fit(pw.fit(X, Y, degree=2, through=[(-3, -60)]), X, Y)
    np.testing.assert_allclose(ax.lines[0].get_xydata()[0], (-3, -60))
    assert ax.get_ylim()[0] < -60


def find_overlapping_labels(axis):
    """The pairs among an axis's name and visible tick labels that overlap."""
    axis.figure.draw_without_rendering()
    low, high = sorted(axis.get_view_interval())
    ticks = [tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
    texts = [text for text in (*ticks, axis.label) if text.get_text()]
    pairs = combinations(texts, 2)
    return [(a.get_text(), b.get_text()) for a, b in pairs if a.get_window_extent().overlaps(b.get_window_extent())]


@pytest.mark.parametrize("hours", [9, 57 * 24, 390 * 24, 900 * 24, 14_000 * 24])
@pytest.mark.parametrize("x", [["day", "p"], ["p", "day"]])
def test_the_labels_of_a_surface_stay_apart(hours, x):
    day = np.datetime64("2021-03-03T08:00:00") + (COLUMNS[:, 0] * hours * 3600).astype(int)
    data = {"day": day, "p": COLUMNS[:, 1], "T": 20_000 * COLUMNS[:, :2].sum(axis=1)}
    ax = pw.plot.fit(pw.fit(x, "T", data=data, degree=1), data=data)
    for axis in (ax.xaxis, ax.yaxis, ax.zaxis):
        axis.label.set_text("T")  # the box around a long slanted name is mostly empty
        assert find_overlapping_labels(axis) == []
        assert axis.get_offset_text().get_text() == ""


def test_a_surface_names_the_day_that_its_times_share():
    data = {"at": np.datetime64("2021-03-03T08:00") + np.arange(30) * 15, "x": X, "y": Y}
    assert pw.plot.fit(pw.fit(y="y", data=data, degree=1)).get_xlabel() == "at (2021-Mar-03)"


def test_long_numbers_under_a_slice_stay_apart():
    x = COLUMNS * 120_000
    assert [find_overlapping_labels(ax.xaxis) for ax in pw.plot.fit(pw.fit(x, Y, degree=1), x, Y)] == [[], [], []]


def test_dates_stay_dates():
    data = {"day": np.datetime64("2024-01-05") + np.arange(30) * 10, "level": Y}
    model = pw.fit(data=data, degree=2)
    for ax in (pw.plot.fit(model, data=data), pw.plot.residuals(model, data=data)):
        ax.figure.canvas.draw()
        assert str(num2date(get_points(ax)[0, 0]).date()) == "2024-01-05"
        assert "Jul" in [label.get_text() for label in ax.get_xticklabels()]
        assert ax.get_xlabel() == "day"


def test_each_level_gets_a_curve_and_names_stay_text():
    levels = ["$\\bad{$", "_hidden", "plain"]
    data = {"$a_$": X, "_kind": levels * 10, "$\\no$": 2 * X + [0, 10, 20] * 10}
    ax = pw.plot.fit(pw.fit(y="$\\no$", data=data, degree=1), data=data)
    ax.figure.canvas.draw()  # as mathematics, these names would not parse
    assert (ax.get_xlabel(), ax.get_ylabel(), get_legend_labels(ax)) == ("$a_$", "$\\no$", levels)
    for line, shift in zip(ax.lines, (0, 10, 20), strict=True):
        np.testing.assert_allclose(line.get_ydata(), 2 * line.get_xdata() + shift)


def test_two_columns_give_a_surface_or_contours():
    z = 1 + COLUMNS[:, 0] - 2 * COLUMNS[:, 1]
    model = pw.fit(COLUMNS[:, :2], z, degree=1)
    ax = pw.plot.fit(model, COLUMNS[:, :2], z)
    assert (ax.name, ax.get_xlabel(), ax.get_ylabel(), ax.get_zlabel()) == ("3d", "x0", "x1", "y")
    flat = plt.subplots()[1]
    assert pw.plot.fit(model, COLUMNS[:, :2], z, ax=flat) is flat
    contours = flat.collections[0]
    for lower, upper, path in zip(contours.levels, contours.levels[1:], contours.get_paths()[1:], strict=False):
        values = 1 + path.vertices @ [1, -2]
        assert ((lower - 1e-9 <= values) & (values <= upper + 1e-9)).all()


def test_slices_hold_other_columns_at_their_medians_and_keep_the_residuals():
    design = np.c_[np.ones(30), COLUMNS]
    coef = np.linalg.lstsq(design, Y, rcond=None)[0]
    panels = pw.plot.fit(pw.fit(COLUMNS, Y, degree=1), COLUMNS, Y)
    assert [ax.get_xlabel() for ax in panels] == ["x0", "x1", "x2"]
    center = np.median(design, axis=0)
    for column, ax in enumerate(panels, 1):
        line = np.poly1d([coef[column], center @ coef - center[column] * coef[column]])
        np.testing.assert_allclose(ax.lines[0].get_ydata(), line(ax.lines[0].get_xdata()))
        np.testing.assert_allclose(get_points(ax)[:, 1] - line(get_points(ax)[:, 0]), Y - design @ coef)


def test_slices_take_given_axes_or_split_one():
    model = pw.fit(COLUMNS, Y, degree=1)
    panels = plt.subplots(1, 3)[1]
    assert list(pw.plot.fit(model, COLUMNS, Y, ax=panels)) == list(panels)
    figure, one = plt.subplots()
    assert list(pw.plot.fit(model, COLUMNS, Y, ax=one)) == figure.axes
    with pytest.raises(pw.InputError, match="3 panels"):
        pw.plot.fit(model, COLUMNS, Y, ax=panels[:2])


def test_of_very_many_columns_those_that_matter_are_drawn():
    x = np.random.default_rng(0).normal(size=(100, 40))
    panels = pw.plot.fit(pw.fit(x, 9 * x[:, 39] + 3 * x[:, 35], degree=1))
    assert [ax.get_xlabel() for ax in panels[:2]] == ["x39", "x35"]
    assert "30 of 40 columns" in panels[0].figure.get_supxlabel()


@pytest.mark.parametrize("argument", ["weights", "sigma", "counts"])
def test_residuals_are_scaled_by_their_precision(argument):
    values = np.arange(30) % 3 + 1.0
    weights = values**-2 if argument == "sigma" else values
    residuals = Y - np.polyval(np.polyfit(X, Y, 2, w=np.sqrt(weights)), X)
    scale = {"weights": np.sqrt(values / values.mean()), "sigma": 1 / values, "counts": 1}[argument]
    ax = pw.plot.residuals(pw.fit(X, Y, degree=2, **{argument: values}), X, Y, **{argument: values})
    np.testing.assert_allclose(get_points(ax), np.c_[X, residuals * scale])


def test_rows_that_the_fit_dropped_are_not_drawn():
    x, y, weights = [1, 2, 3, 4, 99], [1, np.nan, 3, 5, 7], [1, 1, 1, 1, 0]
    with pytest.warns(pw.FitWarning):
        model = pw.fit(x, y, degree=1, weights=weights)
    assert get_points(pw.plot.fit(model, x, y, weights=weights))[:, 0].tolist() == [1, 3, 4]


def test_degrees_marks_the_selected_degree_and_clips_large_errors():
    table = pw.compare_degrees(X, Y, range(100))
    ax = pw.plot.degrees(table)
    training, held_out, marker = ax.lines
    assert training.get_ydata()[15] == pytest.approx(1.514039944256)
    assert np.nanmax(held_out.get_ydata()) > 1e3 > 20 > ax.get_ylim()[1] > training.get_ydata()[0]
    assert marker.get_xdata()[0] == 2
    mse, variance, rmse, _ = (line.get_ydata() for line in pw.plot.degrees(table, textbook=True).lines)
    np.testing.assert_allclose(mse + variance, Y.var())
    np.testing.assert_allclose(rmse**2, mse)


def test_bias_variance_and_descent():
    table = pw.bias_variance(X, Y, range(6), truth=lambda x: 2 + 3 * x - 0.5 * x**2, noise=2)
    _, variance, _, _, lowest = pw.plot.bias_variance(table).lines
    np.testing.assert_allclose(variance.get_ydata(), 4 * np.arange(1, 7) / 30)
    assert lowest.get_xdata()[0] == 2
    ax = pw.plot.descent([100, 10, 1])
    assert (ax.lines[0].get_xydata().tolist(), ax.get_yscale()) == ([[0, 100], [1, 10], [2, 1]], "log")
    assert pw.plot.descent([1, 0.5, 0]).get_yscale() == "linear"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: pw.plot.fit(X, Y), "must be a model"),
        (lambda model: pw.plot.fit([model, pw.fit(COLUMNS, Y, degree=1)]), "same columns"),
        (lambda model: pw.plot.fit(model, X, Y, band="wide"), "band must be"),
        (lambda model: pw.plot.fit(model, X, Y, level=95), "level must"),
        (lambda model: pw.plot.fit(model, X), "no y"),
        (lambda model: pw.plot.fit(model, [1, 2], [1, np.inf]), "row 2"),
        (lambda model: pw.plot.residuals(model, [1], [np.nan]), "no complete rows"),
        (lambda model: pw.plot.degrees(model), "compare_degrees"),
        (lambda model: pw.plot.bias_variance(pw.compare_degrees(X, Y)), "bias_variance"),
        (lambda model: pw.plot.descent(([1, 2], [3, 2])), "list of numbers"),
        (lambda model: pw.plot.descent([]), "list of numbers"),
    ],
)
def test_bad_arguments_are_named_and_open_no_figure(call, message):
    with pytest.raises(pw.InputError, match=message):
        call(pw.fit(X, Y))
    assert not plt.get_fignums()


def test_save_takes_the_format_from_the_suffix(tmp_path):
    ax = pw.plot.fit(pw.fit(data={"温度": X, "y": Y}))
    for name, start in {"a.PNG": b"\x89PNG", "a.pdf": b"%PDF", "a.svg": b"<?xml"}.items():
        pw.plot.save(ax, tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    for name, message in {"a.csv": r"\.png", "a": r"\.png", "nowhere/a.png": "Cannot write"}.items():
        with pytest.raises(pw.InputError, match=message):
            pw.plot.save(ax, tmp_path / name)
    assert len(list(tmp_path.iterdir())) == 3


def test_save_needs_no_display_and_no_home(tmp_path):
    (tmp_path / "file").touch()
    dropped = ("DISPLAY", "WAYLAND_DISPLAY", "MPLBACKEND", "XDG_CONFIG_HOME")
    env = {key: value for key, value in os.environ.items() if key not in dropped}
    code = "import polywise as pw; pw.plot.save(pw.plot.descent([3, 2, 1]), 'a.png')"
    env["MPLCONFIGDIR"] = str(tmp_path / "file" / "unwritable")
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=env, check=True)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def draw_sample(model, data, size):
    result = get_fit_result(model)
    sample = sample_rows(result, open_plot_rows(result.design, None, None, data, NO_WEIGHTS), size)
    return np.c_[sample.rows.x[0], sample.y], sample.total_count


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(1, 150), st.integers(1, 60))
def test_a_sample_keeps_the_extremes_at_any_batch_size(seed, batch_size, size):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=300)
    y = 10 * x + rng.normal(size=300)
    outlier = np.abs(x).argmin()  # far from the line, but at neither end of y
    y[outlier] += 9
    frame = pl.DataFrame({"x": x, "y": y})
    model = pw.fit(data=frame, degree=1)
    rows, total = draw_sample(model, frame, size)
    assert total == 300
    assert size <= len(rows) <= size + 14
    assert {*x[[x.argmin(), x.argmax(), y.argmin(), y.argmax(), outlier]]} <= {*rows[:, 0]}
    np.testing.assert_array_equal(draw_sample(model, frame.iter_slices(batch_size), size)[0], rows)


def test_a_long_sorted_stream_is_sampled_evenly_in_bounded_memory():
    model = pw.fit(data={"x": X, "y": Y}, degree=1)
    parts = (np.arange(start, start + 50_000.0) for start in range(0, 4_000_000, 50_000))
    tracemalloc.start()
    rows, total = draw_sample(model, ({"x": part, "y": part} for part in parts), 5000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 4_000_000
    assert peak < 16e6  # the rows are 64 MB
    np.testing.assert_allclose(np.histogram(rows[:, 0], 5)[0], 1000, rtol=0.12)
