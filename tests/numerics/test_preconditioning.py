"""Large collinear fits in float64, against the oracle. Rows repeat, so their rounding errors do not average out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polywise as pw
from polywise.numerics.gram import precision_policy
from support.oracle import ExactFit
from support.problems import Problem, assert_exact, suppress_fit_warnings
from support.spies import record_successes

DISTINCT_COUNT = 401


@pytest.fixture
def successes(monkeypatch):
    return record_successes(monkeypatch, precision_policy, "try_preconditioned_pass")


def create_problem(separation, noise, column_count=12, degree=1, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random((DISTINCT_COUNT, 1)) + separation * rng.random((DISTINCT_COUNT, column_count))
    return Problem(x, x @ rng.normal(size=column_count) + noise * rng.normal(size=len(x)), degree, {})


def draw_row_indices(row_count=400_000):
    """Row 1, which no strided sample includes, occurs once."""
    repeats = np.random.default_rng(0).integers(2, DISTINCT_COUNT, row_count)
    return np.append(np.arange(DISTINCT_COUNT), repeats)


def check_repeated_fit(problem):
    indices = draw_row_indices()
    model, exact = problem.take_rows(indices).fit(), ExactFit(*problem[:3], counts=np.bincount(indices))
    assert_exact(model, problem, exact)
    assert model.aliased == [model.terms[term] for term in exact.aliased]
    if exact.rss > 1e-18 * exact.tss:
        assert_allclose(model.stderr, exact.stderr, rtol=1e-9)
        assert not (abs(model.coef - exact.coef) > 1e-9 * (abs(exact.coef) + exact.stderr)).any()


@pytest.mark.parametrize("noise", [1, 1e-4, 1e-9, 0])
@pytest.mark.parametrize(("separation", "column_count", "degree"), [(1e-3, 12, 1), (1e-5, 12, 1), (1e-2, 5, 2)])
def test_collinear_columns_are_exact(successes, separation, column_count, degree, noise):
    check_repeated_fit(create_problem(separation, noise, column_count, degree))
    assert successes == [True]


@pytest.mark.parametrize("separation", [1, 1e-8])
def test_pass_is_skipped_outside_its_range_of_condition_numbers(successes, separation):
    check_repeated_fit(create_problem(separation, 1))
    assert successes == [False]


@pytest.mark.parametrize(("deviation", "is_accepted"), [(0, True), (2.0**-12, False), (1e3, True)])
def test_redundant_column_is_aliased_unless_one_row_deviates(successes, deviation, is_accepted):
    problem = create_problem(1, 1)
    problem.x[:] = (1e3 * problem.x).round()
    problem.x[:, 5] = problem.x[:, 0] - 3 * problem.x[:, 1]
    problem.x[1, 5] += deviation
    with suppress_fit_warnings():
        check_repeated_fit(problem)
    assert successes == [is_accepted]


def test_column_that_is_constant_in_the_sample_is_fitted():
    problem = create_problem(1e-4, 1)
    problem.x[:, 3] = np.arange(DISTINCT_COUNT) == 1
    check_repeated_fit(problem)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rounded_sum_of_columns_is_aliased(successes, dtype):
    problem, indices = create_problem(1, 1), draw_row_indices()
    x = problem.x.astype(dtype)
    x[:, -1] = x[:, 0] + x[:, 1]
    with pytest.warns(pw.FitWarning):
        model = pw.fit(x[indices], problem.y[indices], 1)
    assert (model.aliased, successes) == (["x11"], [True])
    assert_allclose(model.coef[:-1], ExactFit(x[:, :-1], problem.y, 1, counts=np.bincount(indices)).coef, rtol=1e-11)


def test_weights_missing_values_and_merging(successes):
    problem, indices = create_problem(1e-4, 1), draw_row_indices()
    x, y, weights = problem.x[indices], problem.y[indices], 1.0 + np.arange(len(indices)) % 3
    x[1000::7, 1] = np.nan
    accumulator = pw.Accumulator(1).update(x[:50], y[:50], weights=weights[:50])
    with pytest.warns(pw.FitWarning):
        model = accumulator.update(x[50:], y[50:], weights=weights[50:]).fit()
    exact = ExactFit(*problem[:3], weights=np.bincount(indices, weights * ~np.isnan(x[:, 1])))
    assert successes == [True]
    assert_allclose(model.predict(problem.x), exact.fitted, rtol=0, atol=1e-9 * y.std())
    assert model.rmse == pytest.approx(exact.rmse, rel=1e-10)
