"""Standard errors, tests and intervals, against statsmodels, the oracle and simulation."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special
from sklearn.preprocessing import PolynomialFeatures

import polywise as pw
from support.problems import SHAPES, create_hard_problem


def assert_agrees(values, expected):
    assert_allclose(values, expected, rtol=1e-9)


@pytest.mark.parametrize("rows", [40, 2500])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("argument", [None, "weights", "sigma", "counts"])
def test_every_figure_agrees_with_statsmodels(argument, intercept, rows):
    random = np.random.default_rng(rows)
    x, given = random.uniform(-1, 2, (rows, 2)), random.integers(1, 5, rows)
    y, new = x[:, 0] * x[:, 1] + random.normal(0, rows / 40, rows), random.uniform(0, 1, (7, 2))
    model = pw.fit(x, y, 2, intercept=intercept, **({argument: given} if argument else {}))
    if argument == "counts":
        x, y = x.repeat(given, axis=0), y.repeat(given)
    power = {"weights": 1.0, "sigma": -2.0}.get(argument, 0.0)
    features = PolynomialFeatures(2, include_bias=intercept).fit_transform
    peer_model = sm.WLS(y, features(x), given**power if power else 1.0)
    plain = peer_model.fit()
    peer = peer_model.fit(cov_type="fixed scale") if argument == "sigma" else plain

    assert_agrees(model.coef, peer.params)
    assert_agrees(model.stderr, peer.bse)
    assert_agrees(model.tvalues, peer.tvalues)
    assert_agrees(model.pvalues, peer.pvalues)
    assert_agrees(model.cov, peer.cov_params())
    assert_agrees(model.conf_int(0.9), peer.conf_int(0.1))
    assert_agrees([model.n, model.df_residual, model.residual_sd], [plain.nobs, plain.df_resid, plain.scale**0.5])
    assert_agrees([model.aic, model.bic], [plain.aic + 2, plain.bic + np.log(len(y))])  # R counts the variance
    assert_agrees(model.r2 if intercept else model.r2_uncentered, plain.rsquared)
    assert_agrees(model.rmse**2, plain.ssr / np.mean(peer_model.weights) / len(y))
    if intercept:
        assert_agrees(model.adj_r2, plain.rsquared_adj)
    test = peer.wald_test(np.eye(len(peer.params))[int(intercept) :], use_f=argument != "sigma", scalar=True)
    assert_agrees([model.fvalue, model.f_pvalue], [test.statistic / (5 if argument == "sigma" else 1), test.pvalue])

    bands = peer.get_prediction(features(new), weights=given[:7] ** power)
    assert_agrees(np.transpose(model.interval(new, "confidence", 0.9)), bands.conf_int(alpha=0.1))
    readings = np.transpose(model.interval(new, level=0.9, **({argument: given[:7]} if power else {})))
    if argument == "sigma":  # statsmodels would scale a new reading's variance by the residuals
        margin = special.ndtri(0.95) * np.hypot(bands.se_mean, given[:7])
        assert_agrees(readings, bands.predicted_mean[:, None] + np.outer(margin, [-1, 1]))
    else:
        assert_agrees(readings, bands.conf_int(obs=True, alpha=0.1))


@pytest.mark.parametrize("intercept", [True, False])
def test_text_columns_agree_with_indicators_made_by_hand(intercept):
    random = np.random.default_rng(0)
    a, y = random.normal(size=(2, 50))
    data = {"a": a, "g": random.choice(["r", "p", "q"], 50), "on": random.random(50) < 0.5}
    model = pw.fit(data, y, 2, intercept=intercept)
    first = np.ones(50) if intercept else data["g"] == "p"
    peer = sm.OLS(y, np.column_stack([first, data["g"] == "q", data["g"] == "r", data["on"], a, a**2])).fit()
    assert model.terms == ["1" if intercept else "g[p]", "g[q]", "g[r]", "on[True]", "a", "a^2"]
    assert_agrees(model.coef, peer.params)
    assert_agrees(model.cov, peer.cov_params())
    assert_agrees([model.fvalue, model.f_pvalue], [peer.fvalue, peer.f_pvalue])
    assert_agrees(np.transpose(model.interval(data)), peer.get_prediction().conf_int(obs=True))


def test_an_aliased_term_changes_no_other_figure():
    a, b, y = np.random.default_rng(0).normal(size=(3, 30))
    with pytest.warns(pw.FitWarning):
        model = pw.fit(np.column_stack([a, 2 * a, b]), y, 1)
    without = pw.fit(np.column_stack([a, b]), y, 1)
    assert_agrees(model.pvalues, np.insert(without.pvalues, 2, np.nan))
    assert_agrees([model.aic, model.fvalue, model.adj_r2], [without.aic, without.fvalue, without.adj_r2])
    assert_agrees(model.interval([1, 2, 3]), without.interval([1, 3]))


@pytest.mark.parametrize("shape", SHAPES)
def test_bands_and_covariances_are_exact_on_ill_conditioned_problems(shape):
    for seed in range(4):
        problem = create_hard_problem(seed, shape, highest=7)
        problem = problem._replace(y=np.random.default_rng(seed).normal(size=len(problem.y)))
        for options in ({}, {"through": [(problem.x[0, 0], 0.5)]}):
            model, exact, x = problem.fit(**options), problem.fit_exactly(**options), problem.x[1:12]
            lower, upper = model.interval(x, "confidence")
            reach = special.ndtri(0.975) if "sigma" in problem.weighting else special.stdtrit(exact.df, 0.975)
            assert_allclose((upper - lower) / 2, reach * exact.compute_curve_stderr(x), rtol=1e-9, atol=1e-14)
            assert (abs(model.cov - exact.cov) <= 1e-9 * np.outer(exact.stderr, exact.stderr)).all()


@pytest.mark.parametrize("argument", [None, "weights", "sigma", "through"])
def test_95_percent_intervals_cover_95_percent(argument):
    random, trials, truth = np.random.default_rng(0), 1500, np.array([1, 2, -0.5])
    x = np.arange(1.0, 9)
    sd = 0.3 * x if argument in ("weights", "sigma") else np.ones(8)
    options = {"weights": {"weights": 7 / sd**2}, "sigma": {"sigma": sd}, "through": {"through": [(0, 1)]}}
    reading = {"weights": {"weights": 7 / sd[5] ** 2}, "sigma": {"sigma": sd[5]}}.get(argument, {})
    curve, covered = np.polyval(truth[::-1], x), np.zeros(3)
    for _ in range(trials):
        model = pw.fit(x, random.normal(curve, sd), 2, **options.get(argument, {}))
        ends = np.array([model.conf_int()[2], model.interval(x[5], "confidence"), model.interval(x[5], **reading)])
        targets = [truth[2], curve[5], random.normal(curve[5], sd[5])]
        covered += (ends[:, 0] <= targets) & (targets <= ends[:, 1])
    assert_allclose(covered / trials, 0.95, atol=3 * np.sqrt(0.95 * 0.05 / trials))


def test_standard_errors_stay_finite_where_the_covariance_cannot():
    x, y = np.random.default_rng(0).normal(size=(2, 20))
    assert_agrees(pw.fit(x, y * 1e200, 2).stderr, pw.fit(x, y, 2).stderr * 1e200)
