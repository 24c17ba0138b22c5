"""Robust covariances, against R's published values and statsmodels, from every kind of source."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure

import polywise as pw
from polywise.cli import main
from polywise.sklearn import PolynomialRegressor
from support.models import assert_models_equal
from support.problems import suppress_fit_warnings

KINDS = [*({"cov_type": f"HC{number}"} for number in range(4)), {"cov_type": "HAC", "lags": 7}, {"cluster": "site"}]


def create_frame(seed, row_count=300):
    rng = np.random.default_rng(seed)
    x, site = rng.integers(0, 4096, row_count) / 512, rng.integers(0, 25, row_count)
    y = 1 + x + x * x / 9 + rng.normal(size=row_count) * (1 + x / 3) + rng.normal(size=25)[site]
    g, w = rng.choice(["p", "q"], row_count), rng.integers(1, 4, row_count)
    return pd.DataFrame({"x": x, "g": g, "y": y, "site": site, "w": w})


def fit_peer(frame, options, formula="y ~ g + x + I(x**2)"):
    keywords = {"maxlags": options["lags"]} if "lags" in options else {}
    keywords = {"groups": frame.site} if "cluster" in options else keywords
    model = smf.wls(formula, frame, weights=frame.w if "weights" in options else 1.0)
    return model.fit(cov_type=options.get("cov_type", "cluster"), cov_kwds=keywords, use_t=True)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"cov_type": "HC1"}, [2.08219501969, 0.0330928183520, 0.000118976893679]),
        ({"cov_type": "HC3"}, [2.10653499096, 0.0335005713729, 0.000120586848874]),
        ({"cluster": "year"}, [3.46143020948, 0.0437888819269, 0.000144470743521]),
        ({"cov_type": "HAC", "lags": 4}, [2.55721398484, 0.0389325324934, 0.000138658960943]),
    ],
)
def test_standard_errors_equal_those_of_r(reference_data, options, expected):
    with suppress_fit_warnings():
        model = pw.fit("horsepower", "mpg", 2, data=reference_data / "real" / "Auto.csv", **options)
    assert model.stderr == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("options", KINDS)
@pytest.mark.parametrize(("row_count", "weights"), [(60, {}), (300, {"weights": "w"}), (40_000, {})])
def test_errors_tests_and_bands_equal_statsmodels(options, row_count, weights):
    frame = create_frame(row_count, row_count)
    model, peer = pw.fit(["x", "g"], "y", 2, data=frame, **options, **weights), fit_peer(frame, options | weights)
    np.testing.assert_allclose(model.cov, peer.cov_params(), rtol=1e-8)
    np.testing.assert_allclose(model.conf_int(), peer.conf_int(), rtol=1e-8)
    assert (model.fvalue, model.f_pvalue) == pytest.approx((float(peer.fvalue), float(peer.f_pvalue)), rel=1e-7)
    assert model.test(["x", "g"]).f == pytest.approx(float(peer.f_test(np.eye(4)[1:3]).fvalue), rel=1e-8)
    band = model.interval(frame[:5], "confidence")
    design = peer.model.exog[:5]
    np.testing.assert_allclose(np.transpose(band), peer.t_test(design).conf_int(), rtol=1e-8)


@pytest.mark.parametrize("options", KINDS)
def test_every_source_gives_the_same_errors(options, tmp_path):
    frame = create_frame(1)
    frame.loc[[0, 3, 4, 150, 299], "y"] = np.nan
    frame.to_csv(tmp_path / "rows.csv", index=False)
    expected = pw.fit(["x", "g"], "y", 2, data=frame.dropna(), **options).stderr
    parts = [frame[:2], frame[2:5], frame[5:9], frame[9:200], frame[200:]]
    for data in (frame, parts, tmp_path / "rows.csv", dd.from_pandas(frame, npartitions=7)):
        with suppress_fit_warnings():
            assert pw.fit(["x", "g"], "y", 2, data=data, **options).stderr == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("options", KINDS)
def test_groups_get_the_model_of_their_rows(options):
    frame = create_frame(2)
    groups = pw.fit_groups("x", "y", "g", 2, data=frame, **options)
    for key, rows in frame.groupby("g"):
        assert_models_equal(groups[key], pw.fit("x", "y", 2, data=rows, **options), rtol=1e-12)


@pytest.mark.parametrize("options", [options for options in KINDS if "lags" not in options])
def test_counts_equal_repeated_rows(options):
    frame = create_frame(3, 50)
    repeated = pw.fit("x", "y", 2, data=frame.loc[frame.index.repeat(frame.w)], **options)
    assert_models_equal(pw.fit("x", "y", 2, data=frame, counts="w", **options), repeated, rtol=1e-10)


@pytest.mark.parametrize("options", KINDS)
def test_bands_do_not_depend_on_the_origin(options):
    frame = create_frame(4)
    near, far = (
        pw.fit("x", "y", 6, data=frame.assign(x=frame.x + shift), **options).interval(frame.x + shift, "confidence")
        for shift in (0, 1.7e9)
    )
    np.testing.assert_allclose(far, near, rtol=1e-9)


def test_solve_and_optimum_use_the_robust_band():
    frame = create_frame(5)
    model, classical = (pw.fit("x", "y", 2, data=frame, cluster=cluster) for cluster in ("site", None))
    best = model.optimum()
    assert (best.lower, best.upper) == pytest.approx(model.interval(best.x, "confidence"))
    assert best.lower != pytest.approx(classical.optimum().lower, rel=1e-3)
    (root,) = model.solve(8.0, level=0.5)
    assert (model.interval(root.lower, level=0.5)[1], model.interval(root.upper, level=0.5)[0]) == pytest.approx((8, 8))
    assert "25 clusters" in " ".join(str(model).split())


def test_the_cluster_column_is_no_default_predictor():
    frame = create_frame(6)[["x", "y", "site"]]
    assert pw.fit(y="y", degree=1, data=frame, cluster="site").terms == ["1", "x"]
    assert pw.fit("y ~ .", data=frame, cluster="site").terms == ["1", "x"]


def test_the_estimator_and_the_command_line_pass_the_options_on(tmp_path):
    frame = create_frame(7)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    for flags, options in [("--cov-type HAC --lags 3", {"cov_type": "HAC", "lags": 3}), ("--cluster site", {})]:
        main(["fit", str(tmp_path / "rows.csv"), *f"--x x --y y --degree 2 {flags} --save".split(), f"{tmp_path}/m"])
        cluster = None if options else frame.site.to_numpy()
        expected = pw.fit("x", "y", 2, data=frame, cluster=cluster, **options).stderr
        assert pw.load(tmp_path / "m").stderr == pytest.approx(expected, rel=1e-10)
        estimator = PolynomialRegressor(2, **options).fit(frame[["x"]], frame.y, cluster=cluster)
        assert estimator.model_.stderr == pytest.approx(expected, rel=1e-10)


def test_degenerate_fits_have_defined_errors():
    assert pw.fit([1, 2, 3, 4], [3, 5, 7, 9], 1, cov_type="HC3").stderr.tolist() == [0, 0]
    assert np.isnan(pw.fit([1, 2], [3, 5], 1, cov_type="HC3").stderr).all()
    frame = create_frame(8, 40)
    single = pw.fit(["x", "g"], "y", 1, data=frame.assign(g=["r"] + ["p"] * 39), cov_type="HC3")
    assert single.stderr[2] == pytest.approx(pw.fit("x", "y", 1, data=frame[1:], cov_type="HC3").stderr[1], rel=1e-9)
    assert single.stderr[1] > single.residual_sd
    assert np.isnan(pw.fit("x", "y", 3, data=frame, cluster="g").fvalue)  # two clusters cannot test three terms


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov_type": "HC9"}, "must be one of"),
        ({"lags": 2}, "HAC"),
        ({"cov_type": "HAC", "lags": -1}, "integer >= 0"),
        ({"cov_type": "HAC", "lags": 10**9}, "less than the number of rows"),
        ({"cov_type": "HAC", "counts": "w"}, "counts"),
        ({"cov_type": "HC3", "cluster": "site"}, "cluster takes"),
        ({"cov_type": "HC3", "ridge": 1}, "ridge"),
        ({"cov_type": "HC3", "loss": "huber"}, "huber"),
        ({"cluster": ["site", "g"]}, "one column"),
        ({"cluster": [1] * 300}, "two clusters"),
        ({"cluster": [1, 2] * 149 + [None, 1]}, "row 299"),
        ({"cluster": [1, 2]}, "lengths differ"),
    ],
)
def test_invalid_options_are_refused(options, message):
    with pytest.raises(pw.InputError, match=message):
        pw.fit("x", "y", 2, data=create_frame(9), **options)


def test_rows_that_are_read_once_are_refused():
    with pytest.raises(pw.InputError, match="iterator"):
        pw.fit("x", "y", 2, data=iter([create_frame(9)]), cov_type="HC1")
    with pytest.raises(pw.InputError, match="Accumulator"):
        pw.Accumulator(2, cov_type="HC1")


def test_a_plot_draws_the_robust_band():
    model = pw.fit("x", "y", 2, data=create_frame(10), cluster="site")
    axes = pw.plot.fit(model, band="confidence", ax=Figure().add_subplot())
    x, y = axes.collections[0].get_paths()[0].vertices.T
    assert np.abs(np.array(model.interval(x, "confidence")) - y).min(axis=0) == pytest.approx(0, abs=1e-9)
