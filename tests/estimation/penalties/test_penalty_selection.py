"""A penalty and its degree are selected alike from every source, and the model serves every later step."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LassoCV, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import polywise as pw
from polywise.api.model import get_fit_result
from polywise.cli import main
from polywise.estimation.penalties.folds import assign_folds
from polywise.sklearn import PolynomialRegressor
from support.models import assert_models_equal

PENALTIES = [{"lasso": "auto"}, {"ridge": "auto"}, {"lasso": 0.02}, {"ridge": 2.0}]


def get_reason(model):
    return get_fit_result(model).selection_reason


def create_frame(row_count=200, seed=0):
    rng = np.random.default_rng(seed)
    a, b, c = rng.uniform(-2, 2, (3, row_count))
    level = np.sort(rng.choice(["p", "q", "r"], row_count))
    y = a + a * b - b**2 + (level == "q") + rng.normal(0, 0.3, row_count)
    return pd.DataFrame({"a": a + 2000, "b": b, "c": c, "g": level, "y": y})


def test_the_lasso_path_and_its_choice_are_those_of_lasso_cv():
    frame = create_frame()
    x, y = frame[["a", "b", "c"]].to_numpy(), frame["y"].to_numpy()
    model = pw.fit(x, y, 3, lasso="auto")
    folds = PredefinedSplit(assign_folds(np.arange(len(y)), 10))
    lasso = LassoCV(alphas=model.selection["penalty"], cv=folds, tol=1e-13, max_iter=10**5)
    peer = make_pipeline(StandardScaler(), PolynomialFeatures(3), StandardScaler(), lasso).fit(x, y)
    assert_allclose(model.selection["cv_rmse"], np.sqrt(lasso.mse_path_.mean(axis=1)), rtol=1e-8)
    assert model.lasso == pytest.approx(lasso.alpha_)
    assert_allclose(model.predict(x), peer.predict(x), atol=1e-8)
    assert model.selection["coefficients"][[0, -1]].tolist() == [1, 20]
    assert "10-fold cross-validation" in get_reason(model)


def test_the_error_of_each_ridge_degree_is_that_of_refits():
    frame = create_frame()
    x, y = frame[["a", "b"]].to_numpy(), frame["y"].to_numpy()
    path, folds = pw.fit(x, y, ridge=5).selection, PredefinedSplit(assign_folds(np.arange(len(y)), 10))
    for degree, rmse in zip(path["degree"], path["cv_rmse"], strict=True):
        design = make_pipeline(StandardScaler(), PolynomialFeatures(int(degree))).fit_transform(x)
        predicted = cross_val_predict(Ridge(5 * 0.9), design, y, cv=folds)  # the same penalty for each row
        assert rmse == pytest.approx(np.sqrt(np.mean((predicted - y) ** 2)), rel=1e-8)


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
def test_the_degree_is_selected_with_the_penalty(penalty):
    frame, (name,) = create_frame(), penalty
    model = pw.fit(y="y", data=frame, **penalty)
    assert model.degree == 2
    assert f"{name}={getattr(model, name):.4g}" in get_reason(model)
    assert_models_equal(model, pw.fit(y="y", data=frame, degree=2, **penalty), rtol=1e-8)
    assert pw.fit(y="y", data=frame, max_degree=1, **penalty).degree == 1


@pytest.mark.parametrize("penalty", PENALTIES[:2], ids=str)
@pytest.mark.filterwarnings("ignore:9 rows were dropped")
def test_the_model_does_not_depend_on_the_batches(penalty, tmp_path):
    frame = create_frame()
    frame.loc[::17, "b"] = np.nan
    frame["w"] = np.arange(len(frame)) % 4
    frame.to_csv(tmp_path / "rows.csv", index=False)
    expected = pw.fit(y="y", data=frame, weights="w", **penalty)
    for source in ([frame[:3], frame[3:77], frame[77:]], tmp_path / "rows.csv", dd.from_pandas(frame, npartitions=3)):
        model = pw.fit(y="y", data=source, weights="w", **penalty)
        assert_models_equal(model, expected, rtol=1e-7)
        assert_allclose(model.selection["cv_rmse"], expected.selection["cv_rmse"], rtol=1e-7)


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
@pytest.mark.filterwarnings("ignore::polywise.ExtrapolationWarning")
def test_rows_that_are_read_once_are_cross_validated(penalty):
    frame, new_rows = create_frame(), create_frame(500, seed=1)
    model = pw.fit(y="y", data=iter([frame[:50], frame[50:]]), **penalty)
    assert (model.degree, "10-fold" in get_reason(model)) == (2, True)
    assert np.std(model.predict(new_rows) - new_rows["y"]) < 0.35
    accumulator = pw.Accumulator(**penalty).update(frame.drop(columns="y"), frame["y"])
    assert_models_equal(accumulator.fit(), model, rtol=1e-7)


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
def test_copies_of_rows_do_not_raise_the_degree(penalty):
    frame = create_frame(60)
    copies = pd.concat([frame] * 10)
    expected = pw.fit(y="y", data=copies, **penalty)
    assert expected.degree == 2
    once = pw.fit(y="y", data=iter([copies[:7], copies[7:]]), **penalty)
    for model in (once, pw.fit(y="y", data=frame, counts=10, **penalty)):
        assert model.terms == expected.terms
        assert_allclose(model.predict(frame), expected.predict(frame), atol=1e-6)


@pytest.mark.parametrize("penalty", PENALTIES[:2], ids=str)
def test_a_frequency_table_keeps_its_evidence(penalty):
    x = np.repeat(np.linspace(-1, 1, 7), 3000)
    y = 1.0 * (np.random.default_rng(0).random(len(x)) < 0.4 + 0.1 * x**2)
    assert pw.fit(x, y, **penalty).degree == pw.Accumulator(**penalty).update(x, y).fit().degree == 2


@pytest.mark.parametrize("penalty", PENALTIES[:2], ids=str)
def test_far_rows_that_are_read_once_do_not_raise_the_degree(penalty):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 3))
    y = x.sum(axis=1) + rng.normal(0, 0.3, 3000)
    x[:6, 0] = [20, 30, 40, 50, 60, 70]  # entry errors, which a high degree can bend to
    model = pw.Accumulator(**penalty).update(x[:1500], y[:1500]).update(x[1500:], y[1500:]).fit()
    assert model.degree <= pw.fit(x, y, **penalty).degree + 1 < 6


@pytest.mark.filterwarnings("ignore::polywise.ExtrapolationWarning")
def test_the_lasso_finds_a_sparse_signal_among_more_terms_than_rows():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(560, 12))
    signal = 2 * x[:, 0] + x[:, 1] * x[:, 2]
    y = signal[:60] + rng.normal(0, 0.3, 60)
    for model in (pw.fit(x[:60], y, 2, lasso="auto"), pw.Accumulator(2, lasso="auto").update(x[:60], y).fit()):
        assert np.std(model.predict(x[60:]) - signal[60:]) < 0.35


@pytest.mark.parametrize("penalty", PENALTIES[:2], ids=str)
def test_each_group_gets_the_model_of_its_own_rows(penalty):
    frame = create_frame()
    groups = pw.fit_groups(["a", "b"], "y", by="g", data=frame, **penalty)
    for level, rows in frame.groupby("g"):
        assert_models_equal(groups[level], pw.fit(["a", "b"], "y", data=rows, **penalty), rtol=1e-8)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("penalty", PENALTIES[:2], ids=str)
@pytest.mark.parametrize("row_count", [1, 2, 3, 5, 40])
def test_few_rows_and_constant_columns_give_a_model_that_loads(row_count, penalty, tmp_path):
    x, constant = np.arange(row_count, dtype=float), np.full(row_count, 0.1)
    for column, y in ((x, constant), (constant, x), (x, x**2)):
        model = pw.fit(column, y, **penalty)
        assert np.mean(model.predict(column)) == pytest.approx(y.mean())
        model.save(tmp_path / "model.json")
        assert_models_equal(pw.load(tmp_path / "model.json"), model)


@pytest.mark.parametrize("name", ["ridge", "lasso"])
def test_terms_need_all_their_divisors(name):
    frame = create_frame()
    model = pw.fit("y ~ (a + b)^2 + a^2 + b^2", data=frame, **{name: "auto"})
    assert_models_equal(model, pw.fit(["a", "b"], "y", 2, data=frame, **{name: "auto"}), rtol=1e-8)
    for formula, message in (
        ("y ~ a + a:b", "'b' is missing"),
        ("y ~ g + a:g", "'a' is missing"),
        ("y ~ 0 + a", "free"),
    ):
        with pytest.raises(pw.InputError, match=message):
            pw.fit(formula, data=frame, **{name: 1})


@pytest.mark.parametrize(
    "keywords", [{"ridge": 1}, {"select": True}, {"through": [(0, 0)]}, {"loss": "huber"}, {"cov_type": "HC3"}], ids=str
)
def test_other_methods_are_refused(keywords):
    with pytest.raises(pw.InputError, match="lasso"):
        pw.fit("b", "y", data=create_frame(), lasso=1, **keywords)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("lasso", ["auto", 0.5, 100])
def test_a_lasso_model_serves_the_later_steps(lasso, tmp_path):
    frame = create_frame(80)
    model = pw.fit(y="y", data=frame, degree=3, lasso=lasso)
    namespace = {}
    exec(model.equation("python"), namespace)
    assert_allclose(namespace["predict"](*frame.iloc[0, :4]), model.predict(frame)[0], rtol=1e-8)
    assert pw.diagnose(model, data=frame).rows["leverage"].sum() == pytest.approx(model.n - model.df_residual)
    pw.plot.fit(model, data=frame)
    pw.report(model, data=frame, path=tmp_path / "report.html")
    assert "lasso" in (tmp_path / "report.html").read_text(encoding="utf-8")
    if lasso != 100:
        at = {"a": 2001, "c": 0, "g": "q"}
        best = model.optimum("max", at)
        root = model.solve(best.y - 0.5, at=at)[0]
        assert model.predict({key: [value] for key, value in at.items()} | {"b": [root.x]}) == pytest.approx(
            best.y - 0.5
        )


def test_the_command_and_the_estimator_fit_the_same_model(tmp_path, capsys):
    frame = create_frame().drop(columns="g")
    frame.to_csv(tmp_path / "rows.csv", index=False)
    expected = pw.fit(y="y", data=frame, lasso="auto")
    assert main(["fit", str(tmp_path / "rows.csv"), "--y", "y", "--lasso", "auto", "--json"]) == 0
    output = json.loads(capsys.readouterr().out)
    assert_allclose([output["lasso"], *output["coef"]], [expected.lasso, *expected.coef], rtol=1e-9)
    regressor = PolynomialRegressor("auto", lasso="auto").fit(frame[["a", "b", "c"]], frame["y"])
    assert_allclose(regressor.predict(frame[["a", "b", "c"]]), expected.predict(frame), rtol=1e-9)
