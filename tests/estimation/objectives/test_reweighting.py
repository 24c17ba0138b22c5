"""Huber and bisquare fits."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize

import polywise as pw
from polywise.api.model import get_fit_result
from polywise.data.batch import Batch
from polywise.estimation.objectives import reweighting
from polywise.results.objective import DISCOUNTED_WEIGHT
from polywise.results.robustness import compute_robustness_weights

LOSSES = ["huber", "bisquare"]
FLOW = np.arange(0.0, 121, 10)
HEAD = np.array([49.9, 49.9, 48.9, 47.7, 38, 43.6, 40.7, 37.9, 33.8, 29.6, 25.1, 31, 13.9])


def compute_truth(x):
    return 1 + 2 * x - 3 * x**2


def create_rows(seed, row_count=80):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, row_count)
    return x, compute_truth(x) + 0.1 * rng.standard_t(2, row_count)


@pytest.mark.parametrize(("seed", "row_count"), [(0, 15), (1, 40), (2, 301), (3, 5000)])
def test_huber_agrees_with_statsmodels(seed, row_count):
    x, y = create_rows(seed, row_count)
    expected = sm.RLM(y, np.vander(x, 3, increasing=True)).fit(conv="coefs", tol=1e-13, maxiter=1000)
    model = pw.fit(x, y, degree=2, loss="huber")
    np.testing.assert_allclose(model.coef, expected.params, rtol=1e-7)
    np.testing.assert_allclose(model.stderr, expected.bse, rtol=1e-6)
    assert model.fvalue == pytest.approx(float(expected.f_test(np.eye(3)[1:]).fvalue), rel=1e-6)


@pytest.mark.parametrize("row_count", [60, 3000])
def test_bisquare_solves_the_mm_equations(row_count):
    x, y = create_rows(4, row_count)
    design, model = np.vander(x, 3, increasing=True), pw.fit(x, y, degree=2, loss="bisquare")

    def compute_scale(coefficients):
        def compute_excess(scale):
            squares = np.minimum(((y - design @ coefficients) / scale / 1.54764) ** 2, 1)
            return (1 - (1 - squares) ** 3).sum() - (row_count - 3) / 2

        return optimize.brentq(compute_excess, 1e-6, 1e3, xtol=1e-14)

    scale = optimize.minimize(compute_scale, [1, 2, -3], method="Nelder-Mead", tol=1e-9).fun
    assert get_fit_result(model).loss_statistics.scale == pytest.approx(scale, rel=1e-5)
    standardized = (y - model.predict(x)) / scale
    influences = standardized * np.maximum(1 - (standardized / 4.685061) ** 2, 0) ** 2
    np.testing.assert_allclose(influences @ design / row_count, 0, atol=1e-5)


def test_bisquare_selects_the_pump_curve_and_discounts_its_bad_readings():
    model = pw.fit(FLOW, HEAD, loss="bisquare")
    assert (model.degree, model.predict(120)) == (2, pytest.approx(13.97, abs=0.005))
    result = get_fit_result(model)
    batch = Batch(result.schema, [FLOW], HEAD, None, (), 0)
    assert np.flatnonzero(compute_robustness_weights(result, batch) < DISCOUNTED_WEIGHT).tolist() == [4, 11]
    assert compute_robustness_weights(get_fit_result(pw.fit(FLOW, HEAD)), batch) is None


@pytest.mark.parametrize("seed", range(8))
def test_bisquare_resists_30_percent_of_outliers_at_the_ends(seed):
    rng = np.random.default_rng(seed)
    x = np.linspace(-1, 1, 100)
    y = compute_truth(x) + 0.1 * rng.normal(size=100)
    y[np.r_[:15, 85:100] if seed % 2 else np.r_[70:100]] += rng.uniform(5, 20, 30)
    assert np.abs(pw.fit(x, y, degree=2, loss="bisquare").predict(x) - compute_truth(x)).max() < 0.3


@pytest.mark.parametrize("keywords", [{"loss": "huber"}, {"loss": "bisquare"}, {"quantile": 0.5}])
@pytest.mark.parametrize("row_count", [80, 4000])
def test_the_size_of_a_gross_outlier_does_not_matter(keywords, row_count):
    x, y = create_rows(5, row_count)
    fits = [pw.fit(x, np.append(y[:-2], [size, size]), degree=2, **keywords) for size in (1e3, 9.9e37)]
    np.testing.assert_allclose(fits[0].coef, fits[1].coef, rtol=1e-6)


def test_bisquare_rejects_a_row_far_out_in_x():
    x, y = create_rows(6)
    model = pw.fit(np.append(x, 1000), np.append(y, 0), degree=2, loss="bisquare")
    np.testing.assert_allclose(model.coef, [1, 2, -3], atol=0.15)


@pytest.mark.parametrize("keywords", [{"loss": "huber"}, {"loss": "bisquare"}, {"quantile": 0.5}])
@pytest.mark.parametrize("row_count", [30, 5000])
def test_an_exact_curve_is_recovered_among_outliers(keywords, row_count):
    x = np.linspace(0, 3, row_count)
    y = compute_truth(x) + 7 * (np.arange(row_count) % 10 == 4)
    np.testing.assert_allclose(pw.fit(x, y, **keywords).coef, [1, 2, -3], atol=1e-10)


def test_bisquare_fits_every_level():
    rng = np.random.default_rng(7)
    levels = np.append(np.arange(1500) % 12, [12, 12, 12])
    x = rng.uniform(size=len(levels))
    truth = x + 3.0 * levels
    y = truth + 0.05 * rng.normal(size=len(x)) + 20 * (np.arange(len(x)) % 7 == 0)
    table = {"x": x, "g": levels, "y": y}
    model = pw.fit(["x", "g"], "y", data=table, categorical="g", degree=1, loss="bisquare")
    assert np.abs(model.predict(table) - truth).max() < 0.15


@pytest.mark.parametrize("loss", LOSSES)
def test_intervals_cover_with_contaminated_errors(loss):
    rng, covered = np.random.default_rng(8), []
    for _ in range(100):
        x = rng.uniform(-1, 1, 60)
        y = 1 + 2 * x + rng.normal(size=60) * np.where(rng.random(60) < 0.1, 10, 1)
        lower, upper = pw.fit(x, y, degree=1, loss=loss).conf_int().T
        covered += [*((lower < [1, 2]) & (upper > [1, 2]))]
    assert 0.91 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize("loss", LOSSES)
def test_a_fit_that_stops_early_warns(loss, monkeypatch):
    monkeypatch.setattr(reweighting, "MAX_ITERATIONS", 1)
    x, y = create_rows(9)
    assert issubclass(pw.ConvergenceWarning, pw.FitWarning)
    with pytest.warns(pw.ConvergenceWarning, match=f'loss="{loss}" did not converge'):
        pw.fit(x, y, degree=2, loss=loss)
    with pytest.warns(pw.ConvergenceWarning, match="groups"):
        pw.fit_groups(x, y, by=x > 0, degree=1, loss=loss)


@pytest.mark.filterwarnings("ignore::polywise.ExtrapolationWarning")
def test_bisquare_converges_though_rejected_far_rows_magnify_each_change():
    rng = np.random.default_rng(0)
    x, year, is_treated = rng.lognormal(size=30_000), rng.integers(-10, 10, 30_000), np.arange(30_000) % 3 == 0
    y = np.log(x) + 0.01 * year**2 + np.sqrt(x) * is_treated + rng.normal(0, 0.1, len(x))
    data = {"x": x, "group": np.where(is_treated, "treated", "control")}
    model = pw.fit(data, y, 8, loss="bisquare")
    statistics = get_fit_result(model).loss_statistics
    assert statistics.is_converged
    # The estimating equations: the influences are orthogonal to every term.
    standardized = (y - model.predict(data)) / statistics.scale
    influences = standardized * np.maximum(1 - (standardized / 4.685061) ** 2, 0) ** 2
    kept = np.flatnonzero(influences)
    design = np.column_stack([np.polynomial.chebyshev.chebvander(2 * x[kept] / x[kept].max() - 1, 8), is_treated[kept]])
    assert np.abs(influences[kept] @ np.linalg.qr(design)[0]).max() < 1e-6
