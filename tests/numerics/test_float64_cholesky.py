"""The LAPACK factorization, against the oracle on small matrices and the double-double kernel on large ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polywise as pw
from polywise.numerics.gram import cholesky
from support.oracle import ExactFit
from support.problems import Problem, assert_exact, create_hard_problem, suppress_fit_warnings
from support.spies import record_successes


@pytest.fixture
def successes(monkeypatch):
    return record_successes(monkeypatch, cholesky, "_try_float64_inverse")


@pytest.fixture
def any_size(monkeypatch):
    monkeypatch.setattr(cholesky, "_MIN_LAPACK_SIZE", 1)


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("shape", ["uniform", "skewed", "clustered"])
def test_hard_problems_are_exact(successes, shape):
    for seed in range(6):
        problem = create_hard_problem(seed, shape, many_rows=True, columns=1 + seed % 3, highest=3)
        with suppress_fit_warnings():
            model, exact = problem.fit(), problem.fit_exactly()
        assert_exact(model, problem, exact)
        if exact.rss > 1e-18 * exact.tss:
            assert_allclose(model.stderr, exact.stderr, rtol=1e-9)
    assert any(successes)


@pytest.mark.usefixtures("any_size")
def test_every_leading_block_is_solved(successes):
    x, noise = np.random.default_rng(0).uniform(-1, 1, (2, 2100))
    table = pw.compare_degrees(x, y := np.exp(x) + 1e-3 * noise, range(5))
    assert_allclose(table["cv_rmse"], [ExactFit(x, y, degree).leave_one_out_rmse for degree in range(5)], rtol=1e-10)
    assert successes == [True]


@pytest.mark.usefixtures("any_size")
@pytest.mark.parametrize("slope", [0, 3])
def test_exact_fit_has_zero_residual_and_zero_higher_coefficients(successes, slope):
    x = np.arange(3000.0)
    model = pw.fit(x, 0.5 + slope * x, 3)
    assert (list(model.coef), model.rmse) == ([0.5, slope, 0, 0], 0)
    assert all(successes)
    assert successes


@pytest.mark.usefixtures("any_size")
def test_redundant_column_is_passed_to_the_double_double_kernel(successes):
    a, b, y = np.random.default_rng(0).integers(0, 99, (3, 2100)).astype(float)
    problem = Problem(np.column_stack([a, b, a + b]), y, 1, {})
    with pytest.warns(pw.FitWarning):
        assert_exact(problem.fit(), problem, problem.fit_exactly())
    assert set(successes) == {False}


@pytest.mark.parametrize("noise", [10, 1e-6])
def test_wide_fit_matches_the_double_double_kernel(monkeypatch, successes, noise):
    rng = np.random.default_rng(0)
    x = 1.7e9 + 1e3 * rng.normal(size=(2100, 300))
    y = (x - 1.7e9) @ rng.normal(size=300) / 1e3 + noise * rng.normal(size=len(x))
    model = pw.fit(x, y, 1)
    monkeypatch.setattr(cholesky, "_MIN_LAPACK_SIZE", 10_000)
    expected = pw.fit(x, y, 1)
    assert successes == [True]
    assert_allclose([model.coef, model.stderr], [expected.coef, expected.stderr], rtol=1e-13)
    assert_allclose([model.rmse, model.r2], [expected.rmse, expected.r2], rtol=1e-13)


def test_wide_ridge_matches_the_double_double_kernel(monkeypatch, successes):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2100, 300)), rng.normal(size=2100)
    model = pw.fit(x, y, 1, ridge=30.0)
    monkeypatch.setattr(cholesky, "_MIN_LAPACK_SIZE", 10_000)
    expected = pw.fit(x, y, 1, ridge=30.0)
    assert successes == [True, True]
    assert_allclose(model.coef, expected.coef, rtol=1e-13)
    assert_allclose([model.rmse, model.df_residual], [expected.rmse, expected.df_residual], rtol=1e-13)
