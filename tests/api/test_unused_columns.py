"""A column in no term is not required by name, and its values do not affect a prediction."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polywise as pw
from polywise.cli import main


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(3)
    columns = {name: rng.uniform(1, 3, 2000) for name in ("noise", "a", "b")} | {"site": rng.choice(["p", "q"], 2000)}
    return pd.DataFrame(columns).eval("y = a**2 + b").eval("y = y + @rng.normal(0, 0.1, 2000)")


@pytest.fixture(scope="module")
def model(frame):
    model = pw.fit(y="y", data=frame, transforms=False)
    assert model.terms == ["1", "a", "b", "a^2"]
    return model


def compute_expected(model, rows):
    return np.column_stack([np.ones(len(rows)), rows.a, rows.b, rows.a**2]) @ model.coef


@pytest.mark.parametrize("value", ["absent", np.nan, np.inf, "text"])
@pytest.mark.parametrize("is_saved", [False, True])
def test_every_method_ignores_the_column(frame, model, value, is_saved, tmp_path):
    rows = frame.drop(columns=["noise", "site"]) if value == "absent" else frame.assign(noise=value, site=value)
    if is_saved:
        model.save(tmp_path / "model.json")
        model = pw.load(tmp_path / "model.json")
    assert_allclose(model.predict(rows), expected := compute_expected(model, frame))
    assert_allclose(model.predict(data=iter([rows[:7], rows[7:]])), expected)
    assert model.predict(rows.iloc[0]) == pytest.approx(expected[0])
    assert_array_equal(model.interval(rows), model.interval(frame))
    assert_array_equal(model.derivative(rows, stderr=True), model.derivative(frame, stderr=True))
    assert model.evaluate(rows).rmse == pytest.approx(model.rmse)
    assert model.evaluate(rows, weights=np.ones(len(rows))).n == len(rows)


def test_an_array_keeps_its_width(frame):
    x = frame[["noise", "a", "b"]].to_numpy(copy=True)
    model = pw.fit(x, frame.y, transforms=False)
    x[:, 0] = np.nan
    assert_allclose(model.predict(x), compute_expected(model, frame))
    assert_allclose(model.predict({"x1": frame.a, "x2": frame.b}), compute_expected(model, frame))
    for narrow in (x[:, 1:], frame[["a", "b"]]):
        with pytest.raises(pw.InputError, match="has 3 columns"):
            model.predict(narrow)


def test_a_used_column_is_still_required(frame, model):
    assert np.isnan(model.predict(frame.assign(b=np.nan))).all()
    with pytest.raises(pw.InputError, match="no column 'b'"):
        model.predict(frame[["a"]])
    with pytest.raises(pw.InputError, match="has 4 columns"):
        model.predict(["noise", "a"], data=frame)
    renamed = frame.rename(columns={"a": "first", "b": "second"})
    assert_allclose(model.predict(["first", "second"], data=renamed), compute_expected(model, frame))


def test_a_constant_model_needs_only_the_row_count(frame):
    model = pw.fit(["a", "b"], "y", degree=0, data=frame)
    for rows in ({"other": ["u", "v"]}, np.full((2, 2), np.nan)):
        assert_allclose(model.predict(rows), [frame.y.mean()] * 2)
    assert model.evaluate(frame[["y"]]).rmse == pytest.approx(frame.y.std(ddof=0))


def test_a_removed_expression_has_no_domain(frame):
    model = pw.fit("y ~ a + I(a^2) + b + log(noise) + sqrt(a - noise + 2)", data=frame, select=True)
    assert model.terms == ["1", "a", "b", "a^2"]
    assert_allclose(model.predict(frame[["a", "b"]]), compute_expected(model, frame))
    assert np.isfinite(model.derivative(frame[["a", "b"]], stderr=True)).all()


def test_a_column_of_the_weights_is_read_for_a_prediction_interval(frame):
    model = pw.fit(["noise", "a", "b"], "y", data=frame, weights="1/noise", transforms=False)
    assert model.terms == ["1", "a", "b", "a^2"]
    assert np.isfinite(model.interval({"a": 2, "b": 2}, "confidence")).all()
    lower, upper = model.interval({"a": [2, 2], "b": [2, 2], "noise": [1, 4]})
    assert (upper - lower)[1] / (upper - lower)[0] == pytest.approx(2, rel=0.01)
    assert model.evaluate(frame, weights="1/noise").rmse == pytest.approx(model.rmse)


def test_each_response_and_group_reads_its_own_columns(frame):
    frame = frame.assign(z=frame.y - frame.b)
    responses = pw.fit(["noise", "a", "b"], ["y", "z"], data=frame)
    assert np.isnan(responses.predict({"a": 2, "b": np.nan})).tolist() == [True, False]
    mixed = frame.assign(y=frame.y.where(frame.site == "p", frame.z))
    groups = pw.fit_groups(["noise", "a", "b"], "y", by="site", data=mixed)
    rows = {"a": [2, 2], "b": [np.nan] * 2, "site": ["p", "q"]}
    assert np.isnan(groups.predict(rows)).tolist() == [True, False]


def test_a_constant_group_ignores_a_missing_value():
    groups = pw.fit_groups([1, 2, 3, 4] * 2, [5, 5, 5, 5, 1, 2, 3, 4], by=[0] * 4 + [1] * 4)
    assert_array_equal(groups.predict([np.nan, np.nan], by=[0, 1]), [5, np.nan])


def test_the_command_reads_a_file_without_the_column(frame, model, tmp_path):
    model.save(tmp_path / "model.json")
    frame[["b", "a"]].to_csv(tmp_path / "rows.csv", index=False)
    paths = [str(tmp_path / name) for name in ("model.json", "rows.csv", "out.csv")]
    assert not main(["predict", *paths[:2], "--output", paths[2]])
    assert_allclose(pd.read_csv(paths[2]).prediction, compute_expected(model, frame))


def test_the_exported_function_makes_the_column_optional(model):
    exec(model.equation("python"), namespace := {})
    predict, expected = namespace["predict"], model.predict({"a": 2, "b": 1.5})
    assert predict(a=2, b=1.5) == predict(np.nan, 2, 1.5, "r") == pytest.approx(expected)
    with pytest.raises(TypeError, match="requires b"):
        predict(a=2)


@pytest.mark.parametrize("degree", [0, {"z": 1, "log(x)": 0}])
def test_groups_do_not_evaluate_an_expression_that_is_in_no_term(degree):
    rows = {"x": [1, 2, 3, 4, 5, 6], "z": [0, 1, 2, 0, 1, 2], "y": [1, 2, 3, 4, 6, 8], "g": [0, 0, 0, 1, 1, 1]}
    groups = pw.fit_groups(["log(x)", "z"], "y", by="g", degree=degree, data=rows)
    assert_allclose(groups.predict({"z": [1, 1], "g": [0, 1]}), [2, 6])


@pytest.mark.parametrize("is_grouped", [False, True])
def test_a_prediction_interval_needs_the_column_of_the_weights(is_grouped, tmp_path):
    rows = {"x": [1, 2, 3, 4], "z": [0, 1, 2, 3], "y": [1, 3, 5, 7], "g": [0, 0, 0, 0]}
    model_path, input_path, output_path = (str(tmp_path / name) for name in ("model.json", "in.csv", "out.csv"))
    groups = pw.fit_groups(["x", "z"], "y", by="g", degree={"z": 1, "x": 0}, weights="1/x", data=rows)
    (groups if is_grouped else groups[0]).save(model_path)
    pd.DataFrame({"x": [np.nan, 1], "z": [1, 2], "g": 0}).to_csv(input_path, index=False)
    assert main(["predict", model_path, input_path, "--interval", "prediction", "--output", output_path]) == 0
    assert_allclose(pd.read_csv(output_path)[["prediction", "upper"]], [[np.nan, np.nan], [5, 5]])
