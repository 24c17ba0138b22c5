"""A calibration, a designed experiment and a curve for firmware, each from the command alone."""

import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from support.thermocouple import read_thermocouple_table


def read_rows(stdout):
    return pd.read_csv(io.StringIO(stdout))


def test_a_calibration_converts_a_file_of_unknowns(run, run_json, tmp_path):
    standards = {"conc": [1, 2, 5, 10, 50, 100, 500, 1000], "area": [1.02, 1.96, 5.1, 9.8, 51, 99, 485, 1030]}
    pd.DataFrame(standards).to_csv(tmp_path / "standards.csv", index=False)
    (tmp_path / "unknowns.csv").write_text("vial,area\n007,5.1\n008,485\n009,\n010,2000\n")
    assert "weights" in " ".join(run_json("fit", "standards.csv")["findings"])
    fit = run_json("fit", "standards.csv", "--weights", "auto", "--calibration", "--save", "model.json")
    assert fit["calibration"]["standards"]["recovery"][2] == pytest.approx(100 * 5.0955289821 / 5)
    stdout = run("solve", "model.json", "unknowns.csv", "--y", "area")[0]
    assert stdout.splitlines()[1].startswith("007,5.1,")
    np.testing.assert_allclose(read_rows(stdout).x, [5.0955289821, 485.6426478034, np.nan, np.nan])
    run("solve", "model.json", "unknowns.csv", "--y", "area", "--extrapolate", "--output", "results.csv")
    results = pd.read_csv("results.csv")
    assert results.x[3] == pytest.approx((2000 - 0.011332806466) / 0.998653370718)
    assert results.in_range.tolist() == [True, True, False, False]


def test_a_file_of_limits_is_solved_for_dates(run, tmp_path):
    (tmp_path / "wear.csv").write_text("day,wear\n2024-01-01,0\n2024-01-11,1\n2024-01-21,2\n")
    (tmp_path / "limits.csv").write_text("limit\n10\n")
    run("fit", "wear.csv", "--save", "model.json")
    assert (
        read_rows(run("solve", "model.json", "limits.csv", "--y", "limit", "--extrapolate")[0]).x[0][:10]
        == "2024-04-10"
    )


def test_a_designed_experiment_gives_the_published_analysis(run, run_json, reference_data):
    arguments = ["fit", reference_data / "real/ChemReact.csv", "--y", "Yield", "--degree", 2]
    fit = run_json(*arguments, "--save", "model.json")
    coded = [84.095427, -4.457530, 0.932541, 0.577712, -1.308555, 0.125, -0.933442]
    assert fit["coded_coef"] == pytest.approx(coded, abs=5e-7)
    assert fit["coding"] == {"Time": {"center": 85, "step": 5}, "Temp": {"center": 175, "step": 5}}
    assert [fit["lack_of_fit"][name] for name in "fp"] == pytest.approx([0.5307, 0.6851], abs=5e-5)
    stdout = run(*arguments)[0]
    assert all(text in stdout for text in ("0.932541", "0.5307", "0.6851", "(Time - 85)/5"))
    optimum = run_json("optimum", "model.json", "--goal", "max", "--at", "Block=B2")
    assert optimum["x"] == pytest.approx({"Time": 86.86148, "Temp": 176.67190}, abs=5e-6)
    assert "Time = 86.86148, Temp = 176.6719" in run("optimum", "model.json")[0]


@pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
@pytest.mark.parametrize("loss", ["squared", "minimax"])
def test_a_thermocouple_curve_is_accurate_and_monotone_in_float32(run, reference_data, tmp_path, loss):
    temperature, voltage = read_thermocouple_table(reference_data)
    pd.DataFrame({"mV": voltage, "celsius": temperature}).to_csv(tmp_path / "table.csv", index=False)
    run("fit", "table.csv", "--loss", loss, "--shape", "increasing", "--max-error", 0.05, "--save", "model.json")
    source = run("export", "model.json", "--to", "c", "--dtype", "float32")[0]
    driver = 'int main(void) { float x; while (scanf("%f", &x) == 1) printf("%.9g ", (double)predict(x)); }'
    (tmp_path / "main.c").write_text(f"#include <stdio.h>\n{source}{driver}\n", "utf-8")
    subprocess.run(["gcc", "-std=c99", "-Wall", "-Wdouble-promotion", "-Werror", "main.c"], check=True)
    inputs = " ".join(map(str, [*voltage, *np.arange(0, voltage[-1], 0.001)]))
    outputs = np.array(subprocess.check_output([tmp_path / "a.out"], input=inputs, text=True).split(), float)
    assert np.abs(outputs[: len(voltage)] - temperature).max() <= 0.05
    assert np.diff(outputs[len(voltage) :]).min() > 0


def test_only_c_has_a_dtype(run, reference_data):
    run("fit", reference_data / "real/whisky.csv", "--save", "model.json")
    assert "dtype" in run("export", "model.json", "--to", "sql", "--dtype", "float32", status=2)[1]


def test_predict_applies_the_policy_for_unseen_levels(run, tmp_path):
    (tmp_path / "table.csv").write_text("g,y\na,1\na,2\na,3\nb,9\nb,11\n")
    (tmp_path / "new.csv").write_text("g\nb\nc\n")
    run("fit", "table.csv", "--degree", 1, "--save", "model.json")
    assert "--unseen" in run("predict", "model.json", "new.csv", status=2)[1]
    for policy, expected in [("nan", np.nan), ("mean", 5.2)]:
        rows = read_rows(run("predict", "model.json", "new.csv", "--unseen", policy)[0])
        np.testing.assert_allclose(rows.prediction, [10, expected])
