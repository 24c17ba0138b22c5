"""Each flag of `polywise fit` gives the model of the same argument, alone, by group, and on a large file."""

import shlex

import numpy as np
import pandas as pd
import pytest

import polywise as pw
from polywise.diagnostics.sampling import SAMPLE_SIZE

pytestmark = pytest.mark.filterwarnings("ignore::polywise.FitWarning")

CURVE = {"x": "x", "y": "y"}
FLAGS = {
    "--y y --exclude lot --exclude z --degree 2": {"y": "y", "exclude": ["lot", "z"], "degree": 2},
    "--y y --x x --drop-rows 2,5 --degree 1": CURVE | {"drop_rows": [2, 5], "degree": 1},
    "--formula 'y ~ x + arm' --reference arm=q": {"x": "y ~ x + arm", "reference": {"arm": "q"}},
    "--formula 'log(y) ~ log(x) * arm'": {"x": "log(y) ~ log(x) * arm"},
    "--y 'sqrt(y)' --x 'log(x)'": {"x": "log(x)", "y": "sqrt(y)"},
    "--y y --terms 'x,sin(z),x*arm'": {"y": "y", "terms": ["x", "sin(z)", "x*arm"]},
    "--y y --x x --weights auto": CURVE | {"weights": "auto"},
    "--y y --x x --weights 1/x^2": CURVE | {"weights": "1/x^2"},
    "--y y --x x --sigma 0.1*x --degree 2": CURVE | {"sigma": "0.1*x", "degree": 2},
    "--y y --x x --x z --select --degree 2": {"x": ["x", "z"], "y": "y", "select": True, "degree": 2},
    "--y y --x x --x z --no-select": {"x": ["x", "z"], "y": "y", "select": False},
    "--y y --x x --x z --no-transforms": {"x": ["x", "z"], "y": "y", "transforms": False},
    "--y y --x x --extrapolate linear": CURVE | {"extrapolate": "linear"},
    "--y y --x x --loss huber --degree 2": CURVE | {"loss": "huber", "degree": 2},
    "--y y --x x --loss bisquare --degree 2": CURVE | {"loss": "bisquare", "degree": 2},
    "--y y --x x --loss minimax --degree 2": CURVE | {"loss": "minimax", "degree": 2},
    "--y y --x x --quantile 0.9 --degree 2": CURVE | {"quantile": 0.9, "degree": 2},
    "--y y --x x --shape increasing --shape concave --degree 3": CURVE
    | {"shape": ["increasing", "concave"], "degree": 3},
    "--y y --x x --bounds x=,-1 --degree 2": CURVE | {"bounds": {"x": (None, -1)}, "degree": 2},
    "--y y --x x --max-error 4": CURVE | {"max_error": 4},
    "--y y --x x --cov-type HC3 --degree 2": CURVE | {"cov_type": "HC3", "degree": 2},
    "--y y --x x --cov-type HAC --lags 3 --degree 2": CURVE | {"cov_type": "HAC", "lags": 3, "degree": 2},
    "--y y --x x --cluster lot --degree 2": CURVE | {"cluster": "lot", "degree": 2},
}


def write_table(path, row_count):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.uniform(1, 9, row_count), "z": rng.normal(size=row_count)})
    for name, levels in {"site": "ab", "arm": "pq", "lot": "ABCDEFGH"}.items():
        frame[name] = rng.choice(list(levels), row_count)
    frame["y"] = 5 + frame.x**2 + np.sin(frame.z) + rng.uniform(-1, 1, row_count)
    frame.to_csv(path, index=False)
    return frame


@pytest.mark.parametrize("row_count", [120, SAMPLE_SIZE + 500])
@pytest.mark.parametrize("flags", FLAGS)
def test_a_flag_gives_the_model_of_its_argument(run, run_json, tmp_path, flags, row_count):
    frame = write_table(tmp_path / "table.csv", row_count)
    expected = pw.fit(data=frame, **FLAGS[flags])
    fit = run_json("fit", "table.csv", *shlex.split(flags), "--save", "model.json")
    assert (fit["terms"], fit["coef"]) == (expected.terms, pytest.approx(expected.coef))
    assert pw.load("model.json").equation() == fit["equation"] == expected.equation()
    if "stderr" in fit:
        assert fit["stderr"] == pytest.approx(expected.stderr)
    text = run("fit", "table.csv", *shlex.split(flags))[0]
    assert text.startswith(str(expected.summary()))
    assert ("in a sample of" in text) == ("findings" in fit and row_count > SAMPLE_SIZE)


@pytest.mark.parametrize("flags", FLAGS)
def test_a_flag_applies_to_each_group(run, run_json, tmp_path, flags):
    frame, arguments = write_table(tmp_path / "table.csv", 120), dict(FLAGS[flags])
    frame = frame.drop(index=[row - 1 for row in arguments.pop("drop_rows", [])])
    for group in run_json("fit", "table.csv", "--by", "site", *shlex.split(flags))["groups"]:
        expected = pw.fit(data=frame[frame.site == group["key"]].drop(columns="site"), **arguments)
        assert (group["terms"], group["coef"]) == (expected.terms, pytest.approx(expected.coef))
        if "stderr" in group:
            assert group["stderr"] == pytest.approx(expected.stderr)
    assert len(run("fit", "table.csv", "--by", "site", *shlex.split(flags))[0].splitlines()) == 3


@pytest.mark.parametrize("flags", FLAGS)
@pytest.mark.parametrize("analysis", ["--anova", "--calibration"])
def test_an_analysis_is_printed_or_refused_with_any_flag(run, tmp_path, flags, analysis):
    write_table(tmp_path / "table.csv", 120)
    arguments = FLAGS[flags]
    if analysis == "--anova":
        is_refused = bool({"quantile", "shape", "bounds"} & {*arguments}) or "minimax" in flags
    else:
        is_refused = any(word in flags for word in ("arm", "--x z", "--exclude"))
    stdout, _ = run("fit", "table.csv", analysis, *shlex.split(flags), status=2 * is_refused)
    assert ("Analysis of variance" in stdout or "Limit of detection" in stdout) != is_refused


def test_findings_can_be_turned_off(run, run_json, tmp_path):
    write_table(tmp_path / "table.csv", 120)
    arguments = ["fit", "table.csv", "--x", "x", "--y", "y", "--degree", 1]
    assert "x^2" in run_json(*arguments)["findings"][0]
    assert "finding" not in run(*arguments, "--no-findings")[0]
