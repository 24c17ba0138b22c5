import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn.preprocessing import PolynomialFeatures

import polywise as pw

GRID = np.array(list(itertools.product(np.linspace(0, 1, 6), repeat=3)))


def compute_leverage(x, degree, points):
    """From a QR factorization of whitened powers."""
    whiten = np.linalg.inv(np.linalg.qr(x - x.mean(axis=0))[1]) * np.sqrt(len(x))
    design, new = (PolynomialFeatures(degree).fit_transform((rows - x.mean(axis=0)) @ whiten) for rows in (x, points))
    return np.sum(np.linalg.solve(np.linalg.qr(design)[1].T, new.T) ** 2, axis=0)


def test_a_parabola():
    x, y = np.arange(7), [1.2, 3.9, 5.6, 6.1, 5.9, 4.3, 2.2]
    model, (a, b, c) = pw.fit(x, y, degree=2), np.polyfit(x, y, 2)
    maximum, minimum = model.optimum(level=0.9), model.optimum("min")
    assert (maximum.x, maximum.y) == pytest.approx((-b / (2 * a), c - b * b / (4 * a)), rel=1e-12)
    assert (maximum.lower, maximum.upper) == pytest.approx(model.interval(maximum.x, "confidence", 0.9))
    assert (maximum.on_boundary, minimum.on_boundary, minimum.x) == (False, True, 0)
    assert str(minimum).endswith("at x = 0, on the edge of the data")


def test_published_stationary_point(reference_data):
    model = pw.fit(["Time", "Temp", "Block"], "Yield", data=reference_data / "real" / "ChemReact.csv", degree=2)
    best, second = model.optimum(), model.optimum(at={"Block": "B2"})
    assert np.asarray(best.x) == pytest.approx([86.86148, 176.67190], abs=5e-6)
    assert not best.on_boundary
    assert best.row["Block"] == "B1"
    assert second.y - best.y == pytest.approx(-4.457530, abs=5e-7)


def test_no_optimum_where_there_are_no_data(reference_data):
    cars = pd.read_csv(reference_data / "real" / "Auto.csv", na_values="?").dropna()
    x = cars[["displacement", "horsepower", "weight"]]
    best = pw.fit(x, cars["mpg"], degree=2).optimum("min")
    assert best.y == pytest.approx(3, abs=0.5)
    assert best.on_boundary
    assert compute_leverage(x.to_numpy(), 2, np.array([best.x])) == pytest.approx([1], abs=1e-6)


@pytest.mark.parametrize(("start", "span", "offset"), [(0, 1, 0), (1.7e9, 5e5, 0), (0, 1e-9, 0), (0, 1, 1e5)])
def test_an_interior_optimum_has_all_its_digits(start, span, offset):
    a, b, c = (GRID - [0.3, 0.55, 0.71]).T
    model = pw.fit(start + span * GRID, offset + a**2 + a * b + 3 * b**2 + 0.01 * c**2 + a**4, degree=4)
    best = model.optimum("min")
    assert (np.array(best.x) - start) / span == pytest.approx([0.3, 0.55, 0.71], abs=1e-8)
    assert not best.on_boundary


def test_a_point_works_by_position_and_by_name():
    a, b, c = GRID.T
    model = pw.fit(data={"a": a, "b": b, "c": c, "y": c - (a - b) ** 2 - (b - 0.5) ** 2}, y="y", degree=2)
    best = pickle.loads(pickle.dumps(model.optimum()))
    assert best.x[0] == best.x["a"] == pytest.approx(0.5)
    assert dict(best.x) == pytest.approx({"a": 0.5, "b": 0.5, "c": 1})
    assert model.predict(best.x) == model.predict(best.row) == best.y
    assert best.on_boundary
    assert model.optimum(at={"a": "0.1", "c": 0}).x == pytest.approx(0.3)


@settings(max_examples=20)
@given(st.integers(1, 3), st.integers(2, 4), st.sampled_from([1, 0.1, 0.01]), st.integers(0, 99))
def test_no_supported_point_is_better(columns, degree, thickness, seed):
    rng = np.random.default_rng(seed)
    x = rng.random((80, 1)) * (thickness < 1) + thickness * rng.random((80, columns))
    model = pw.fit(x, np.sin(8 * x[:, 0]) + rng.normal(size=80), degree=degree)
    a, b, c = x[rng.integers(80, size=(3, 20_000))]
    points = np.clip(a + (b - c) * rng.random((20_000, 1)) ** 2, x.min(axis=0), x.max(axis=0))
    best = model.optimum()
    assert best.y >= model.predict(points[compute_leverage(x, degree, points) <= 1]).max() - 1e-9
    assert compute_leverage(x, degree, np.reshape(best.x, (1, -1))) <= 1 + 1e-7
    assert ((x.min(axis=0) <= best.x) & (best.x <= x.max(axis=0))).all()


def test_an_oscillation_between_clusters_is_no_optimum():
    x = np.append(np.linspace(0, 1, 10), np.linspace(9, 10, 10))
    model = pw.fit(x, np.minimum(x, 10 - x) + np.cos(40 * x) / 10, degree=4)
    best = model.optimum()
    assert best.on_boundary
    with pytest.warns(pw.ExtrapolationWarning, match="unlike the fitted rows"):
        assert best.y < model.predict(5)
    assert compute_leverage(x[:, None], 4, np.array([[best.x]])) == pytest.approx([1], abs=1e-9)


def test_the_scale_of_the_weights_does_not_matter():
    x, y, weights = np.array([0, 0.1, 0.2, 0.3, 5, 5.1]), [0, 1, 1.8, 2.9, 1, 0.2], np.array([1, 2, 1, 3, 1, 2])
    indices = [pw.fit(x, y, degree=2, weights=weights * scale).optimum().x for scale in (1e-6, 1, 1e6)]
    assert indices == pytest.approx([indices[1]] * 3)


def test_dates():
    days = np.arange(10)
    best = pw.fit(np.datetime64("2024-01-05") + days, -((days - 4.5) ** 2), degree=2).optimum()
    assert best.x == np.datetime64("2024-01-09T12")


@pytest.mark.parametrize(
    "options",
    [{"ridge": 1e-9, "degree": 2}, {"intercept": False, "degree": 2}, {"terms": ["x0", "x0^2", "x1^2", "x2"]}],
)
def test_constrained_fits(options):
    a, b, c = GRID.T
    best = pw.fit(GRID, a - a**2 - b**2 + c, **options).optimum()
    assert (*best.x, best.y) == pytest.approx((0.5, 0, 1, 1.25), abs=1e-6)
    assert np.isnan(best.lower) == ("ridge" in options) == ("no interval" in str(best))


def test_columns_that_do_not_affect_the_response():
    a, b, _ = GRID.T
    with pytest.warns(pw.FitWarning):
        best = pw.fit(np.column_stack([a, b, np.full(216, 7)]), a - a**2 + b - 2 * b**2, degree=2).optimum()
    assert best.x == pytest.approx((0.5, 0.25, 7))
    assert not best.on_boundary
    assert pw.fit(GRID, a, degree=0).optimum().y == pytest.approx(0.5)
    assert pw.fit(GRID, np.full(216, 0.1), degree=2).optimum().y == 0.1


def test_bad_arguments():
    a, b, c = GRID.T
    model = pw.fit(np.column_stack([a, a + b / 100, c]), b, degree=1)
    for arguments, message in [
        ({"goal": "best"}, '"max" or "min"'),
        ({"at": {0: 0, 1: 0, 2: 0}}, "no column to vary"),
        ({"at": {0: 0, 1: 1}}, "leverage <= 1"),
    ]:
        with pytest.raises(pw.InputError, match=message):
            model.optimum(**arguments)


@pytest.mark.parametrize("row_count", [40, 120, 400, 5000])
@pytest.mark.parametrize("goal", ["max", "min"])
def test_the_optimum_of_a_wide_plane_matches_a_general_solver(row_count, goal):
    rng = np.random.default_rng(row_count)
    x = rng.random((row_count, 15)) + 0.3 * rng.random((row_count, 1))
    model = pw.fit(x + 2000, x @ rng.normal(size=15) + rng.normal(size=row_count), 1)
    center, sign = x.mean(axis=0), -1 if goal == "max" else 1
    inverse = np.linalg.inv((x - center).T @ (x - center))
    expected = minimize(
        lambda point: sign * model.coef[1:] @ point,
        center,
        method="SLSQP",
        bounds=np.column_stack([x.min(axis=0), x.max(axis=0)]),
        constraints={"type": "ineq", "fun": lambda p: 1 - 1 / row_count - (p - center) @ inverse @ (p - center)},
        options={"ftol": 1e-13, "maxiter": 500},
    )
    assert model.optimum(goal).y == pytest.approx(model.predict(expected.x + 2000), rel=1e-7)
