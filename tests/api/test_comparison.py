"""Comparing degrees and choosing one."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polywise as pw
from support.oracle import ExactFit
from support.problems import SHAPES, create_hard_problem, suppress_fit_warnings


def create_overfitting_data():
    rng = np.random.RandomState(0)
    x = rng.rand(30) * 10
    return x, 2 + 3 * x - 0.5 * x**2 + rng.randn(30) * 2


def test_raising_the_degree_gives_the_textbook_r2():
    rng = np.random.RandomState(1)
    x = rng.rand(50, 1)
    y = 0.7 * x**5 - 2.1 * x**4 + 2.3 * x**3 + 0.2 * x**2 + 0.3 * x + 0.4 * rng.rand(50, 1)
    r2 = [0.8919326382437994, 0.937213227713278, 0.938489530798705]
    assert_allclose([pw.fit(x, y, degree).r2 for degree in (1, 2, 3)], r2, rtol=1e-14)
    assert_allclose(pw.compare_degrees(x, y, [1, 2, 3])["r2"], r2, rtol=1e-14)
    assert pw.fit(x, y, 5).predict(x).shape == (50, 1)


def test_training_error_falls_to_zero_as_the_degree_reaches_the_rows():
    x, y = create_overfitting_data()
    known = {1: 4.674272359175, 2: 2.215915972160, 6: 2.146084638569, 10: 1.815923504552}
    known |= {15: 1.514039944256, 20: 1.240228716905, 25: 0.796705012417, 28: 0.438645753250}
    table = pw.compare_degrees(x, y, range(100))
    with suppress_fit_warnings():
        models = [pw.fit(x, y, degree) for degree in range(100)]
    for rmse in (table["rmse"], [model.rmse for model in models], [model.evaluate(x, y).rmse for model in models]):
        assert_allclose(np.take(rmse, list(known)), list(known.values()), rtol=1e-9)
        assert max(rmse[29:]) < 1e-9
    assert_allclose(table["mse"] + table["variance"], y.var(), rtol=1e-12)
    assert np.isnan([table[statistic][29:] for statistic in ("cv_rmse", "f", "p")]).all()
    assert table.best == pw.fit(x, y).degree == 2
    assert "Degree 2 was chosen because" in pw.fit(x, y).summary()


@pytest.mark.parametrize(
    ("y", "degree"),
    [([2.1, 3.9, 6.2, 7.8], 1), ([1.1, 3.9, 9.1, 15.9, 25.1], 2), ([1, 5], 1), ([1, 5, 2], 1), ([3], 0)],
)
def test_small_experiments_do_not_get_a_constant(y, degree):
    assert pw.fit(range(1, len(y) + 1), y).degree == degree


@pytest.mark.parametrize("order", [np.sort, np.asarray])
@pytest.mark.parametrize("degree", range(1, 6))
def test_auto_finds_the_true_degree_nine_times_in_ten(degree, order):
    rng, actual = np.random.default_rng(degree), 0
    for _ in range(100):
        x = order(rng.uniform(-1, 1, rng.integers(100, 400)))
        y = np.polynomial.chebyshev.chebval(x, [*rng.normal(size=degree), 1]) + rng.normal(0, 0.2, len(x))
        actual += pw.fit(2000 + 30 * x, y).degree == degree
    assert actual >= 90


@pytest.mark.parametrize("rows", [12, 5000])
@pytest.mark.parametrize("degree", range(6))
def test_an_exact_fit_takes_the_lowest_exact_degree(degree, rows):
    x = np.linspace(0.1, 3, rows)
    y = np.polyval(np.arange(1.1, degree + 2), x)
    assert pw.fit(x, y).degree == pw.Accumulator().update(x, y).fit().degree == degree


def test_auto_stops_at_its_cap_and_says_so():
    x = np.linspace(0, 10, 200)
    model = pw.fit(x, np.exp(x), max_degree=4)
    assert model.degree == 4
    assert "highest degree tried" in " ".join(model.summary().split())


@pytest.mark.parametrize("options", [{"intercept": False}, {"through": [(0, 0)]}, {"through": [(0, 0), (1, 3)]}])
def test_auto_and_leave_one_out_respect_restrictions(options):
    x, errors = np.random.default_rng(0).uniform(-2, 2, (2, 60))
    y = x + 2 * x**2 + 0.1 * errors
    table = pw.compare_degrees(x, y, range(1, 5), **options)
    assert_allclose(
        table["cv_rmse"], [ExactFit(x, y, d, **options).leave_one_out_rmse for d in range(1, 5)], rtol=1e-11
    )
    assert pw.fit(x, y, **options).degree == pw.compare_degrees(x, y, **options).best == 2


@pytest.mark.parametrize("shape", SHAPES)
def test_leave_one_out_is_exact_or_undefined_on_hard_problems(shape):
    for seed in range(6):
        problem = create_hard_problem(seed, shape, many_rows=seed == 0, highest=5)
        exact = problem.fit_exactly()
        error = pw.compare_degrees(problem.x, problem.y, [problem.degree], **problem.weighting)["cv_rmse"][0]
        if np.isnan(error):
            assert exact.leverage.max() == 1
        elif exact.rss > 1e-20 * exact.tss:
            assert error == pytest.approx(exact.leave_one_out_rmse, rel=1e-8, abs=0)


@pytest.mark.parametrize("far", [30, 1e3, 1e4])
def test_leave_one_out_keeps_its_digits_beside_a_far_row_among_many(far):
    x, y = np.random.default_rng(0).normal(size=(2, 3000))
    x[7] = far
    exact = [ExactFit(x, y, degree).leave_one_out_rmse for degree in range(4)]
    assert_allclose(pw.compare_degrees(x, y, range(4))["cv_rmse"], exact, rtol=1e-9)


def create_sample(rows):
    rng = np.random.default_rng(rows)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "y"])
    return frame.assign(
        y=frame.y + frame.a**2,
        kind=np.resize(["p", "q", "r"], rows),
        w=rng.integers(1, 4, rows),
        fold=rng.permutation(rows) % 4,
    )


def compute_refit_error(frame, degree, folds, weights):
    """Each fold predicted by NumPy's least squares on the other rows."""
    powers = [frame.a**i * frame.b**j for i in range(degree + 1) for j in range(degree + 1 - i)]
    design, y = np.column_stack([*powers, frame.kind == "q", frame.kind == "r"]), frame.y.to_numpy()
    errors = np.empty(len(y))
    for fold in np.unique(folds):
        sqrt_weights = np.sqrt(weights * (folds != fold))
        errors[folds == fold] = (y - design @ np.linalg.lstsq(design * sqrt_weights[:, None], y * sqrt_weights)[0])[
            folds == fold
        ]
    return np.sqrt(np.average(errors**2, weights=weights))


@pytest.mark.parametrize("argument", [None, "weights", "sigma", "counts"])
@pytest.mark.parametrize(("cv", "rows"), [(None, 40), ("each", 25), ("fold", 60), ("fold", 10_000)])
def test_cross_validation_equals_refitting(argument, cv, rows):
    frame = create_sample(rows)
    frame.loc[3, "a"] = 8
    baseline = frame.loc[frame.index.repeat(frame.w)] if argument == "counts" else frame
    weights = baseline.w.to_numpy() ** {"weights": 1.0, "sigma": -2.0}.get(argument, 0.0)
    folds = baseline.fold.to_numpy() if cv == "fold" else np.arange(len(baseline))
    expected = [compute_refit_error(baseline, degree, folds, weights) for degree in range(3)]
    options = {"cv": len(baseline) if cv == "each" else cv, **({argument: "w"} if argument else {})}
    for data in [frame] if cv == "each" else [frame, [frame[:2], frame[2:]]]:
        table = pw.compare_degrees(["a", "b", "kind"], "y", range(3), data=data, **options)
        assert_allclose(table["cv_rmse"], expected, rtol=1e-10)


def test_dropped_rows_count_in_no_fold():
    frame = create_sample(40)
    with_missing = pd.concat([frame, frame.assign(y=np.nan), frame.assign(w=0, y=1e9, kind="s")], ignore_index=True)
    for cv in (None, "fold"):
        with pytest.warns(pw.FitWarning, match="40 rows"):
            table = pw.compare_degrees(["a", "kind"], "y", range(3), cv, data=with_missing, weights="w")
        clean = pw.compare_degrees(["a", "kind"], "y", range(3), cv, data=frame, weights="w")
        assert_allclose(table.to_pandas(), clean.to_pandas(), rtol=1e-12)


def test_shuffled_folds_follow_the_seed_and_accept_sorted_rows():
    x = np.linspace(0, 10, 200)
    y = x**2 + np.random.default_rng(0).normal(size=200)
    first, repeated, other = (pw.compare_degrees(x, y, [2, 8], cv=5, seed=seed)["cv_rmse"] for seed in (0, 0, 1))
    assert_array_equal(first, repeated)
    assert (first != other).all()
    assert (first < 1.2).all()


def test_each_row_of_the_table_is_the_fit_at_that_degree():
    frame = create_sample(50)
    table = pw.compare_degrees(["a", "b", "kind"], "y", data=frame, weights="w")
    models = [pw.fit(["a", "b", "kind"], "y", degree, data=frame, weights="w") for degree in table["degree"]]
    for statistic in ("rmse", "r2", "aic", "bic"):
        assert_allclose(table[statistic], [getattr(model, statistic) for model in models], rtol=1e-12)
    assert table.best == pw.fit(["a", "b", "kind"], "y", data=frame, weights="w").degree


def test_the_table_is_finite_for_y_whose_squares_overflow():
    x, y = create_overfitting_data()
    table, huge = (pw.compare_degrees(x, y * scale, range(5)) for scale in (1, 2.0**700))
    assert_allclose(huge["cv_rmse"], table["cv_rmse"] * 2.0**700, rtol=1e-13)
    assert_allclose(huge["f"], table["f"], rtol=1e-12)
