import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import polywise as pw

X = np.array([0, 5, 10, 20, 30, 40, 50, 60])
Y = np.array([0.02, 0.21, 0.38, 0.69, 0.93, 1.11, 1.24, 1.33])
WEIGHTS = np.array([9, 4, 1, 1, 2, 0.5, 3, 1])


def get_endpoints(root):
    return root.x, root.lower, root.upper


def test_only_roots_in_the_fitted_range_count():
    model = pw.fit(X, Y, degree=2)
    assert [root.x for root in model.solve(0.8)] == pytest.approx([24.5221466095656], rel=1e-13)
    assert model.solve(1.5) == []


def test_published_calibrations(reference_data):
    arsenic = pw.fit("actual", "measured", data=reference_data / "real" / "arsenic.csv", degree=1)
    whisky = pw.fit("age", "proof", data=reference_data / "real" / "whisky.csv", degree=2)
    (first,), (second,) = arsenic.solve(3, level=0.9), whisky.solve(108)
    assert get_endpoints(first) == pytest.approx((2.9314, 2.6035, 3.2587), abs=5e-5)
    assert get_endpoints(second) == pytest.approx((5.2329, 4.6776, 5.7352), abs=5e-5)
    assert str(first) == f"actual = {first.x:.7g} (90% interval {first.lower:.7g} to {first.upper:.7g})"


@pytest.mark.parametrize("readings", [1, 4])
@pytest.mark.parametrize("y", [0.2, 0.7, 1.4])
def test_a_line_gets_fiellers_interval(y, readings):
    slope, intercept = np.polyfit(X, Y, 1)
    squared_half_width = special.stdtrit(6, 0.975) ** 2 * np.sum((Y - intercept - slope * X) ** 2) / 6
    gap, sxx = y - Y.mean(), np.sum((X - X.mean()) ** 2)
    edges = np.roots(
        [slope**2 - squared_half_width / sxx, -2 * slope * gap, gap**2 - squared_half_width * (1 / readings + 1 / 8)]
    )
    (root,) = pw.fit(X, Y, degree=1).solve(y, readings=readings)
    assert get_endpoints(root) == pytest.approx(X.mean() + np.array([gap / slope, *np.sort(edges)]), rel=1e-10)


@pytest.mark.parametrize(
    ("fitted", "new"),
    [
        ({"weights": WEIGHTS}, {"weights": 3}),
        ({"sigma": 0.02 * WEIGHTS}, {"sigma": 0.05}),
        ({"counts": np.ceil(WEIGHTS)}, {}),
        ({"through": [(0, 0)]}, {}),
        ({"intercept": False}, {}),
    ],
)
def test_the_prediction_band_meets_y_at_each_end(fitted, new):
    model = pw.fit(X, Y, degree=2, **fitted)
    (root,) = model.solve(0.8, 0.9, **new)
    assert model.interval(root.lower, level=0.9, **new)[1] == pytest.approx(0.8, rel=1e-12)
    assert model.interval(root.upper, level=0.9, **new)[0] == pytest.approx(0.8, rel=1e-12)


def test_aliased_terms_change_nothing():
    x, y = np.repeat([2, 5, 9], 3), [1.1, 1.4, 0.8, 4.2, 3.7, 4.1, 3.0, 3.3, 2.4]
    with pytest.warns(pw.FitWarning):
        roots = pw.fit(x, y, degree=4).solve(3.1)
    assert len(roots) == 2
    assert np.allclose(
        [*map(get_endpoints, roots)], [*map(get_endpoints, pw.fit(x, y, degree=2).solve(3.1))], rtol=1e-10
    )


def test_unbounded_intervals_say_so():
    (root,) = pw.fit([1, 2, 3, 4, 5], [1, 3, 2, 1, 3], degree=1).solve(2)
    assert get_endpoints(root) == (pytest.approx(3), -math.inf, math.inf)
    assert "unbounded below and above" in str(root)
    (root,) = pw.fit([1, 2, 3, 4, 5, 6], [0, 2.2, 2.9, 4.3, 4.4, 5.2], degree=2).solve(4.9)
    assert 3 < root.lower < root.x < root.upper == math.inf
    assert str(root).endswith("unbounded above)")


@pytest.mark.parametrize(("options", "reason"), [({"degree": 2, "ridge": 1e-9}, "ridge"), ({"degree": 3}, "freedom")])
def test_x_is_returned_without_an_interval(options, reason):
    (root,) = pw.fit([1, 2, 3, 4], [1, 4, 9, 16], **options).solve(6.25)
    assert root.x == pytest.approx(2.5)
    assert np.isnan([root.lower, root.upper]).all()
    assert reason in str(root)


@pytest.mark.parametrize(("start", "span"), [(0, 1), (1.7e9, 64), (-3e-9, 1e-9)])
def test_every_root_at_degree_15(start, span):
    x = start + span * np.linspace(0, 1, 65)
    fraction = 2 * (x - start) / span - 1
    model = pw.fit(x, np.polynomial.Chebyshev.basis(15)(fraction), degree=15)
    for y, angles in [(0, np.arange(1, 30, 2)), (1, np.arange(0, 30, 4)), (-1, np.arange(2, 31, 4))]:
        expected = start + span * (1 + np.cos(angles[::-1] * np.pi / 30)) / 2  # at 1 and -1: an end, and 7 tangents
        assert [root.x for root in model.solve(y)] == pytest.approx(expected, rel=1e-15, abs=1e-9 * span)


def test_targets_on_either_side_of_a_tangent():
    x = np.linspace(0, 1, 9)
    model = pw.fit(x, (x - 0.3) ** 2, degree=2)
    assert model.solve(-1e-10) == []
    assert [root.x for root in model.solve(1e-10)] == pytest.approx([0.29999, 0.30001], abs=1e-10)
    for power in (3, 4):
        assert [r.x for r in pw.fit(x, (x - 0.3) ** power, degree=power).solve(0)] == pytest.approx([0.3], abs=1e-4)


@pytest.mark.filterwarnings("ignore::polywise.ExtrapolationWarning")
@settings(max_examples=25)
@given(st.integers(2, 15), st.integers(1, 20), st.integers(0, 99))
def test_skewed_x_hides_no_root(degree, skew, seed):
    rng = np.random.default_rng(seed)
    x = np.exp(skew * rng.random(100))
    model = pw.fit(x, np.sin(20 * np.log(x) / skew) + rng.normal(0, 0.1, 100), degree=degree)
    grid, roots = np.geomspace(x.min(), x.max(), 20_000), model.solve(0.1)
    actual = np.array([root.x for root in roots])
    crossed = np.flatnonzero(np.diff(np.sign(model.predict(grid) - 0.1)))
    assert np.flatnonzero(np.histogram(actual, grid)[0] % 2).tolist() == crossed.tolist()
    lower, upper = model.interval(grid)
    for root in roots:
        inside = (root.lower < grid) & (grid < root.upper)
        assert root.lower <= root.x <= root.upper
        assert ((lower[inside] <= 0.1) & (upper[inside] >= 0.1)).all()


def test_intervals_cover():
    rng, trials, covered = np.random.default_rng(0), 1000, 0
    x = np.linspace(0, 10, 8)
    for _ in range(trials):
        model = pw.fit(x, x + 0.1 * x**2 + rng.normal(0, 0.4, 8) / np.sqrt(WEIGHTS), degree=2, weights=WEIGHTS)
        (root,) = model.solve(5.6 + rng.normal(0, 0.4 / np.sqrt(2), 3).mean(), readings=3, weights=2)
        covered += root.lower <= 4 <= root.upper
    assert covered / trials == pytest.approx(0.95, abs=3 * math.sqrt(0.95 * 0.05 / trials))


def test_roots_of_dates_are_dates():
    start = np.datetime64("2024-01-05")
    (root,), (days,) = pw.fit(start + X, Y, degree=2).solve(0.8), pw.fit(X, Y, degree=2).solve(0.8)
    assert [(end - start) / np.timedelta64(1, "D") for end in get_endpoints(root)] == pytest.approx(
        get_endpoints(days), rel=1e-11
    )
    assert str(root).startswith("x = 2024-01-29T12:31:53 (95% interval 2024-01-")


@pytest.fixture
def surface():
    a, day, lot = np.arange(12), np.arange(12) * 5 % 12, np.arange(12) // 6
    table = {"a": a, "day": np.datetime64("2024-01-01") + day, "lot": 7 + lot, "y": 2 * a + day + 10 * lot}
    return pw.fit(data=table, y="y", degree=1, categorical="lot")


def test_at_fixes_columns_given_as_values_or_as_text(surface):
    for at in [{"day": np.datetime64("2024-01-04"), "lot": 8}, {"DAY": "2024-01-04", "lot": "8"}]:
        assert [root.x for root in surface.solve(20, at=at)] == pytest.approx([3.5])
    assert surface.solve(20, at={0: "4", "lot": "8"})[0].x == np.datetime64("2024-01-03")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"at": None}, "exactly one free column"),
        ({"at": {"a": 1}}, "'day', 'lot'"),
        ({"at": {"a": 1, "day": "2024-01-04"}}, "no column to solve for"),
        ({"at": {"a": 1, "lot": 9}}, "unseen level"),
        ({"at": {"a": None, "lot": 8}}, "no value for 'a'"),
        ({"at": {"a": [1, 2], "lot": 8}}, "more than one value"),
        ({"at": {"b": 1}}, "no column 'b'"),
        ({"at": [1]}, "must map columns"),
        ({"y": math.nan}, "y must be one finite number"),
        ({"y": [[1, 2], [3, 4]]}, "one column"),
        ({"readings": 0}, "readings must be"),
        ({"readings": 1.5}, "readings must be"),
        ({"level": 95}, "level must be between"),
        ({"weights": 0}, "above 0"),
        ({"sigma": 1}, "fitted without sigma"),
    ],
)
def test_bad_arguments(surface, arguments, message):
    with pytest.raises(pw.InputError, match=message):
        surface.solve(**{"y": 20, "at": {"a": 4, "lot": 8}} | arguments)


def test_a_weighted_fit_needs_the_weight_of_the_observation():
    with pytest.raises(pw.InputError, match="Pass weights="):
        pw.fit(X, Y, degree=2, weights=WEIGHTS).solve(0.8)


def test_a_flat_curve_has_no_root_or_only_roots():
    model = pw.fit(X, np.full(8, 0.1), degree=1)
    assert model.solve(0.2) == []
    with pytest.raises(pw.InputError, match="flat"):
        model.solve(0.1)
