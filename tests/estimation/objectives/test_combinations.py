"""Each objective with the other arguments, sources and entry points of a fit."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import polywise as pw
from polywise.cli import main
from polywise.estimation.objectives import rows
from polywise.sklearn import PolynomialRegressor

LOSSES = [{"loss": "huber"}, {"loss": "bisquare"}, {"loss": "minimax"}, {"quantile": 0.71}]
CONSTRAINTS = [{"shape": "increasing"}, {"bounds": {"x^2": (0, None)}}]
each_loss = pytest.mark.parametrize("keywords", LOSSES, ids=str)
each_objective = pytest.mark.parametrize("keywords", LOSSES + CONSTRAINTS, ids=str)


def create_frame(row_count=90):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 4096, row_count) / 1024
    y = 3 * x - x**2 + 0.2 * rng.standard_t(3, row_count)
    return pd.DataFrame({"x": x, "y": y, "w": rng.integers(1, 4, row_count), "g": np.resize([*"abc"], row_count)})


def assert_same_curve(actual, expected, frame, atol=1e-6):
    np.testing.assert_allclose(actual.predict(frame), expected.predict(frame), atol=atol)


@pytest.mark.parametrize("keywords", LOSSES + CONSTRAINTS[:1], ids=str)
def test_fitted_values_do_not_depend_on_the_origin_or_the_units(keywords):
    frame = create_frame()
    expected = pw.fit(frame.x, frame.y, 4, **keywords).predict(frame.x)
    for x, unit in ((frame.x + 1.7e9, 1), (frame.x * 1e-30, 1e40), (frame.x * 1e30, 1e-40)):
        np.testing.assert_allclose(pw.fit(x, frame.y * unit, 4, **keywords).predict(x) / unit, expected, atol=1e-6)


@each_objective
def test_counts_repeat_rows(keywords):
    frame = create_frame()
    counted = pw.fit("x", "y", 2, data=frame, counts="w", **keywords)
    repeated = pw.fit("x", "y", 2, data=frame.loc[frame.index.repeat(frame.w)], **keywords)
    assert_same_curve(counted, repeated, frame)
    if keywords.get("loss") in ("huber", "bisquare"):
        np.testing.assert_allclose(counted.stderr, repeated.stderr, rtol=1e-5)


@each_loss
def test_weights_and_sigma_standardize_the_residuals(keywords):
    frame = create_frame()
    root = np.sqrt(frame.w.to_numpy())
    expected = pw.fit(np.vander(frame.x, 3, True) * root[:, None], frame.y * root, 1, intercept=False, **keywords)
    for weighting in ({"weights": frame.w}, {"sigma": 1 / root}):
        np.testing.assert_allclose(pw.fit(frame.x, frame.y, 2, **weighting, **keywords).coef, expected.coef, atol=1e-6)


@each_objective
def test_r2_and_rmse_describe_the_returned_curve(keywords):
    frame = create_frame()
    model = pw.fit("x", "y", 2, data=frame, weights="w", **keywords)
    mean_square = np.average((frame.y - model.predict(frame)) ** 2, weights=frame.w)
    assert model.rmse == pytest.approx(np.sqrt(mean_square), rel=1e-9)
    assert model.r2 == pytest.approx(1 - mean_square / np.cov(frame.y, aweights=frame.w, ddof=0), rel=1e-9)
    assert np.isnan(model.aic) == (keywords in LOSSES)


@each_objective
def test_fixed_points_hold(keywords):
    model = pw.fit("x", "y", 3, data=create_frame(), through=[(1, 1.5)], intercept=False, **keywords)
    assert model.predict(1) == pytest.approx(1.5, abs=1e-12)
    assert "1" not in model.terms


@each_loss
def test_degenerate_problems_have_their_only_solution(keywords):
    frame = create_frame()
    np.testing.assert_allclose(pw.fit([1, 2, 3], [2, 5, 4], 2, **keywords).coef, [-5, 9, -2])
    np.testing.assert_allclose(pw.fit(frame.x, np.full(len(frame), 3), **keywords).coef, [3])
    np.testing.assert_allclose(pw.fit(frame.x, frame.y, 1, through=[(0, 1), (1, 3)], **keywords).coef, [1, 2])
    assert np.isfinite(pw.fit(frame.x, frame.y, 1, counts=frame.w / 1000, **keywords).coef).all()


@each_objective
@pytest.mark.parametrize("max_cached_values", [0, rows.MAX_CACHED_VALUES])
def test_streamed_rows_give_the_same_fit(keywords, max_cached_values, monkeypatch):
    monkeypatch.setattr(rows, "MAX_CACHED_VALUES", max_cached_values)
    frame = create_frame(1500).sort_values("g", ascending=False, ignore_index=True)
    expected = pw.fit(["x", "g"], "y", 2, data=frame, counts="w", **keywords)
    unused = frame[:5].assign(y=np.nan, g="unused")
    with pytest.warns(pw.FitWarning, match="rows were dropped"):
        model = pw.fit(["x", "g"], "y", 2, data=[frame[:400], unused, frame[400:]], counts="w", **keywords)
    if keywords == {"loss": "minimax"}:  # only the worst level's intercept is unique
        errors = [np.abs(frame.y - fit.predict(frame)).max() for fit in (model, expected)]
        assert errors[0] == pytest.approx(errors[1], rel=1e-9)
    else:
        assert_same_curve(model, expected, frame, atol=1e-5)


@each_objective
def test_files_dask_and_groups_give_the_same_fit(keywords, tmp_path, monkeypatch):
    frame = create_frame()
    expected = pw.fit("x", "y", 2, data=frame, **keywords)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    assert_same_curve(pw.fit("x", "y", 2, data=tmp_path / "rows.csv", **keywords), expected, frame)
    stacked = pd.concat([frame.assign(key=0), frame.assign(key=1, y=-frame.y)])
    assert_same_curve(pw.fit_groups("x", "y", "key", 2, data=stacked, **keywords)[0], expected, frame)
    monkeypatch.setattr(rows, "MAX_CACHED_VALUES", 0)
    assert_same_curve(pw.fit("x", "y", 2, data=dd.from_pandas(frame, 2), **keywords), expected, frame, atol=1e-5)


@pytest.mark.parametrize("keywords", [*LOSSES, {"max_error": 1}], ids=str)
def test_a_loss_refuses_rows_that_cannot_be_read_again(keywords):
    frame = create_frame()
    with pytest.raises(pw.InputError, match="an iterator can be read only once"):
        pw.fit("x", "y", data=iter([frame]), **keywords)
    with pytest.raises(pw.InputError, match="an Accumulator keeps no rows"):
        pw.Accumulator(**keywords).update("x", "y", data=frame).fit()


@pytest.mark.parametrize("keywords", CONSTRAINTS, ids=str)
def test_constraints_need_one_pass(keywords):
    frame = create_frame()
    expected = pw.fit("x", "y", data=frame, **keywords)
    assert_same_curve(pw.fit("x", "y", data=iter([frame[:9], frame[9:]]), **keywords), expected, frame)
    assert_same_curve(pw.Accumulator(**keywords).update("x", "y", data=frame).fit(), expected, frame)


@each_loss
def test_auto_selects_a_degree_for_several_columns(keywords):
    rng = np.random.default_rng(1)
    x = rng.uniform(-1, 1, (150, 2))
    assert pw.fit(x, x[:, 0] * x[:, 1] + 0.05 * rng.normal(size=150), **keywords).degree == 2


@pytest.mark.parametrize("keywords", LOSSES[2:] + CONSTRAINTS, ids=str)
def test_invalid_standard_errors_are_refused_with_the_reason(keywords):
    model = pw.fit("x", "y", 2, data=create_frame(), **keywords)
    for compute in (model.conf_int, lambda: model.interval(1.0)):
        with pytest.raises(pw.InputError, match=r"no standard errors or intervals: .*(minimax|quantile|shape|bounds)"):
            compute()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"loss": "l1"}, "loss must be one of"),
        ({"quantile": 90}, "above 0 and below 1"),
        ({"quantile": 0.5, "loss": "huber"}, "a loss of its own"),
        ({"shape": "monotone"}, "shape must be one of"),
        ({"shape": ["convex", "concave"]}, "contradict"),
        ({"shape": "convex", "x": ["x", "w"]}, "one numeric column"),
        ({"shape": "convex", "x": "exp(x)"}, "does not carry over"),
        ({"shape": "increasing", "x": "sin(x)"}, "monotone in one column"),
        ({"bounds": (0, 1)}, "must map term names"),
        ({"bounds": {"x": 0}}, r"must be \(lower, upper\)"),
        ({"bounds": {"x": (2, 1)}}, "infeasible"),
        ({"bounds": {"z": (0, 1)}}, "not a term"),
        ({"max_error": 0}, "above 0"),
        ({"max_error": 1, "degree": 2}, "selects the degree"),
        ({"loss": "huber", "degree": 2, "ridge": 1}, "ridge needs a plain least-squares fit"),
        ({"loss": "huber", "weights": "auto"}, "compares least-squares likelihoods"),
        ({"loss": "huber", "cov_type": "HC3"}, "plain least-squares fit"),
        ({"quantile": 0.5, "select": True}, "select=True needs"),
        ({"shape": "convex", "extrapolate": "linear"}, "extrapolate"),
    ],
)
def test_invalid_arguments_are_refused(keywords, message):
    with pytest.raises(pw.InputError, match=message):
        pw.fit(**{"x": "x", "y": "y", "data": create_frame()} | keywords)


@pytest.mark.parametrize(
    ("keywords", "flags", "note"),
    [
        ({"loss": "bisquare"}, "--loss bisquare", "The bisquare loss discounts"),
        ({"quantile": 0.9}, "--quantile 0.9", "the 0.9 quantile of y"),
        ({"loss": "minimax", "max_error": 1.5}, "--loss minimax --max-error 1.5", "largest absolute residual"),
        ({"shape": ["decreasing", "concave"]}, "--shape decreasing,concave", "decreasing and concave"),
        ({"degree": 2, "bounds": {"x": (None, 1)}}, "--degree 2 --bounds x=,1", "At a limit of bounds: 'x'"),
    ],
)
def test_the_command_and_the_estimator_give_the_same_fit(keywords, flags, note, tmp_path, capsys):
    frame, path = create_frame()[["x", "y"]], tmp_path / "rows.csv"
    frame.to_csv(path, index=False)
    expected = pw.fit(data=frame, **keywords)
    assert main(["fit", str(path), "--json", *flags.split()]) == 0
    np.testing.assert_allclose(json.loads(capsys.readouterr().out)["coef"], expected.coef, atol=1e-9)
    np.testing.assert_array_equal(PolynomialRegressor(**keywords).fit(frame[["x"]], frame.y).model_.coef, expected.coef)
    summary = " ".join(expected.summary().split())
    assert note in summary
    assert "NaN" not in summary
