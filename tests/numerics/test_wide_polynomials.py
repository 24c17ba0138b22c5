"""Models wide enough for the tiled product, against the textbook formulas on a QR factorization."""

import numpy as np
import pytest

import polywise as pw
from polywise.api.model import get_fit_result
from polywise.estimation.sandwich import _is_sparse_sum_faster
from polywise.numerics.evaluation.wide_polynomials import CHUNK_ROW_COUNT, is_tiling_faster
from polywise.numerics.kernels.row_blocks import RowView

ROW_COUNT, COLUMN_COUNT = 2500, 260


@pytest.fixture(scope="module")
def problem():
    """Weighted rows with missing values, which fill one whole chunk."""
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(ROW_COUNT, COLUMN_COUNT)), rng.uniform(0.5, 2, ROW_COUNT)
    y = x[:, :5].sum(axis=1) + rng.normal(size=ROW_COUNT) / np.sqrt(weights)
    x[[3, *range(CHUNK_ROW_COUNT, 2 * CHUNK_ROW_COUNT)], 7] = np.nan
    assert is_tiling_faster(np.empty((COLUMN_COUNT, COLUMN_COUNT)), ROW_COUNT)
    is_used = ~np.isnan(x[:, 7])
    design = np.column_stack([np.ones(ROW_COUNT), x, y])[is_used] * np.sqrt(weights[is_used, None])
    return x, y, weights, is_used, *np.linalg.qr(design)


def fit_problem(x, y, weights, **options):
    with pytest.warns(pw.FitWarning, match="dropped"):
        return pw.fit(x, y, 1, weights=weights, **options)


def test_leverage_and_orthonormal_design_give_the_hat_matrix(problem):
    x, y, weights, is_used, q, _ = problem
    model = fit_problem(x, y, weights)
    diagnosis = pw.diagnose(model, x, y, weights=weights)
    leverage = diagnosis.rows["leverage"]
    np.testing.assert_allclose(leverage[is_used], (q[:, :-1] ** 2).sum(axis=1), rtol=1e-12)
    assert np.isnan(leverage[~is_used]).all()
    assert diagnosis.findings == []
    values = get_fit_result(model, "test").evaluator.evaluate_orthonormal(RowView(list(x.T))) * np.sqrt(weights)
    np.testing.assert_allclose(np.abs(values.T[is_used]), np.abs(q[:, :-1]), atol=1e-13)
    assert np.isnan(values.T[~is_used]).all()


def test_an_outlier_is_masked_before_the_other_tests(problem):
    x, y, weights, *_ = problem
    y = y + 1e3 * (np.arange(ROW_COUNT) == 2000)
    (finding,) = pw.diagnose(fit_problem(x, y, weights), x, y, weights=weights).findings
    assert "2,001" in finding


@pytest.mark.parametrize("is_clustered", [False, True])
def test_sandwich_standard_errors(problem, is_clustered):
    x, y, weights, is_used, q, r = problem
    scores, labels = q[:, :-1] * (q[:, -1:] * r[-1, -1]), np.arange(ROW_COUNT) % 400
    if is_clustered:
        model = fit_problem(x, y, weights, cov_type="HC0", cluster=labels)
        scores = (labels[is_used] == np.arange(400)[:, None]) @ scores * np.sqrt(400 / 399)
    else:
        model = fit_problem(x, y, weights, cov_type="HC3")
        scores = scores / (1 - (q[:, :-1] ** 2).sum(axis=1, keepdims=True))
    expected = np.linalg.norm(np.linalg.solve(r[:-1, :-1], scores.T), axis=1)
    np.testing.assert_allclose(model.stderr, expected, rtol=1e-11)


def test_an_infinite_value_is_located(problem):
    x, y, weights, *_ = problem
    model, new_x = fit_problem(x, y, weights), x.copy()
    new_x[2000, 1] = np.inf
    with pytest.raises(pw.InputError, match="row 2,001"):
        model.interval(new_x)


@pytest.mark.parametrize("degree", [3, 4, 6])
def test_a_few_polynomials_at_many_rows(degree):
    """The last tile overlaps the one before it, and the last block of rows is partial."""
    x = np.random.default_rng(degree).uniform(-1, 1, 30_011)
    result = get_fit_result(pw.fit(x, np.sin(3 * x), degree), "test")
    expected = np.linalg.qr(np.polynomial.legendre.legvander(x, degree))[0]
    np.testing.assert_allclose(
        np.abs(result.evaluator.evaluate_orthonormal(RowView([x])).T), np.abs(expected), atol=1e-13
    )


def test_a_wide_quantile_fit_meets_the_optimality_conditions():
    """The subgradient of the check loss vanishes, with a slope within its bounds for each interpolated row."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=(4000, 60))
    y = x[:, 0] + rng.standard_t(3, len(x))
    design = np.column_stack([np.ones(len(x)), x])
    residuals = y - design @ pw.fit(x, y, 1, quantile=0.8).coef
    is_interpolated = np.abs(residuals) < 1e-9
    slopes = np.linalg.solve(
        design[is_interpolated].T, ((residuals < 0) - 0.8)[~is_interpolated] @ design[~is_interpolated]
    )
    assert ((slopes > -0.2 - 1e-9) & (slopes < 0.8 + 1e-9)).all()


@pytest.mark.parametrize("weight_scale", [1, 1e180])
def test_leverage_and_sandwich_of_many_levels(weight_scale):
    """Each block of rows lacks most levels, and the scores are summed by cell."""
    rng, row_count, level_count = np.random.default_rng(2), 40_000, 150
    x, codes, weights = (
        rng.normal(size=row_count),
        rng.integers(0, level_count, row_count),
        rng.uniform(1, 3, row_count),
    )
    y = x + codes % 7 + rng.normal(size=row_count) * (1 + codes % 3)
    table = {"x": x, "level": codes, "y": np.where(np.arange(row_count) < 40, np.nan, y)}
    options = {"data": table, "weights": weights * weight_scale}
    with pytest.warns(pw.FitWarning, match="dropped"):
        model = pw.fit(["x", "level"], "y", 1, categorical=["level"], cov_type="HC3", **options)
    result = get_fit_result(model, "test")
    assert _is_sparse_sum_faster(result.solution.terms, row_count)

    indicators = codes[:, None] == np.arange(1, level_count)
    q, r = np.linalg.qr((np.column_stack([x**0, indicators, x, y]) * np.sqrt(weights[:, None]))[40:])
    leverage = (q[:, :-1] ** 2).sum(axis=1)
    scores = q[:, :-1].T * (q[:, -1] * r[-1, -1] / (1 - leverage))
    expected = np.linalg.norm(np.linalg.solve(r[:-1, :-1], scores), axis=1)
    np.testing.assert_allclose(np.sort(model.stderr), np.sort(expected), rtol=1e-11)
    np.testing.assert_allclose(pw.diagnose(model, **options).rows["leverage"][40:], leverage, rtol=1e-11)
    assert (leverage / weights[40:] * weights.mean()).max() < result.max_leverage_bound < 1
