"""Large fits that accumulate only the moments, against the oracle on rows that repeat."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polywise as pw
from polywise.numerics.gram import precision_policy
from support.oracle import ExactFit
from support.problems import Problem, assert_exact
from support.spies import record_successes


@pytest.fixture
def successes(monkeypatch):
    return record_successes(monkeypatch, precision_policy, "_try_moments")


def create_repeated_problem(columns, degree, noise):
    rng = np.random.default_rng(degree)
    x = rng.random((401, columns)).round(3)
    y = np.sin(x.sum(axis=1)) * noise + x.sum(axis=1) ** 2 + noise * rng.normal(size=401)
    indices = np.append(np.arange(401), rng.integers(0, 401, 800_000))
    x = 1.7e9 + (1e3 * x).round()
    return Problem(x[indices], y[indices], degree, {}), ExactFit(x, y, degree, counts=np.bincount(indices))


@pytest.mark.parametrize(
    ("columns", "degree", "noise"), [(2, 10, 1), (2, 10, 1e-6), (2, 10, 0), (3, 6, 1e-2), (4, 4, 1)]
)
def test_moments_are_exact(successes, columns, degree, noise):
    problem, exact = create_repeated_problem(columns, degree, noise)
    model, distinct_rows = problem.fit(), problem.take_rows(slice(401))
    assert successes == [True]
    assert_exact(model, distinct_rows, exact)
    if noise:
        assert_allclose(model.stderr, exact.stderr, rtol=1e-9)


def test_dilution_series_is_rejected_for_cancellation(successes):
    rng = np.random.default_rng(0)
    x = np.column_stack([2.0 ** -(np.arange(200_000) % 20), rng.random(200_000)])
    y = x.sum(axis=1) ** 3 + 1e-3 * rng.normal(size=len(x))
    model = pw.fit(x, y, 15)
    assert model.rmse == pytest.approx(np.sqrt(np.mean((model.predict(x) - y) ** 2)), rel=1e-10)
    assert successes == [False]


@pytest.mark.parametrize("noise", [1, 1e-9, 0])
def test_long_tails_use_double_double_moments(successes, noise):
    rng = np.random.default_rng(1)
    x = rng.lognormal(0, 1, (401, 3)).round(3)
    y = x.sum(axis=1) ** 2 + noise * rng.normal(size=401)
    indices = np.append(np.arange(401), rng.integers(0, 401, 50_000))
    problem = Problem(x[indices], y[indices], 6, {})
    model = problem.fit()
    assert successes == [False, True]
    assert_exact(model, problem.take_rows(slice(401)), ExactFit(x, y, 6, counts=np.bincount(indices)))


def test_with_weights_and_missing_values_and_merged_with_other_rows(successes):
    problem, _ = create_repeated_problem(2, 10, 1)
    x, y, weights = problem.x.copy(), problem.y, 1.0 + np.arange(len(problem.y)) % 3
    x[1000::7, 1] = np.nan
    rows, indices = np.unique(np.column_stack([x, y])[kept := ~np.isnan(x[:, 1])], axis=0, return_inverse=True)
    exact = ExactFit(rows[:, :2], rows[:, 2], 10, weights=np.bincount(indices, weights[kept]))
    parts = (
        pw.Accumulator(10).update(x[part], y[part], weights=weights[part]) for part in (slice(50), slice(50, None))
    )
    with pytest.warns(pw.FitWarning, match="dropped"):
        model = next(parts).merge(next(parts)).fit()
    assert successes == [True]
    assert_allclose(model.predict(rows[:, :2]), exact.fitted, rtol=0, atol=1e-9 * y.std())
    assert model.rmse == pytest.approx(exact.rmse, rel=1e-10)


@pytest.mark.parametrize(("weight_kind", "noise"), [(None, 1), ("counts", 1e-3), ("sigma", 1), (None, 0)])
def test_rare_extreme_rows_are_summed_apart(monkeypatch, weight_kind, noise):
    successes = record_successes(monkeypatch, precision_policy, "_try_separate_tails")
    rng = np.random.default_rng(2)
    x = np.vstack([rng.random((400, 2)), rng.lognormal(2, 1, (12, 2))]).round(3)
    y = x.sum(axis=1) ** 2 + noise * rng.normal(size=len(x))
    indices = rng.permutation(np.append(np.arange(len(x)), rng.integers(0, 400, 120_000)))
    values = 2.0 ** rng.integers(-1, 2, len(indices))
    options = {weight_kind: np.append(values, 1)} if weight_kind else {}
    weights = {None: None, "counts": values, "sigma": values**-2}[weight_kind]
    with pytest.warns(pw.FitWarning, match="^1 row was dropped"):
        model = pw.fit(np.vstack([x[indices], [1e3, np.nan]]), np.append(y[indices], 0), 6, **options)
    assert successes == [True]
    assert model.n == (values.sum() if weight_kind == "counts" else len(indices))
    exact = ExactFit(x, y, 6, weights=np.bincount(indices, weights))
    assert np.abs(model.predict(x) - exact.fitted).max() < 1e-9 * y[indices].std()
