"""The commands on a fit with several responses."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from polywise.cli import main


@pytest.fixture
def run_command(capsys, tmp_path, monkeypatch):
    """Runs a command in a directory with rows.csv and with the saved fits of its responses, together and alone."""
    monkeypatch.chdir(tmp_path)
    x, noise = np.linspace(1, 5, 30), np.random.default_rng(0).normal(0, 0.1, (2, 30))
    pd.DataFrame({"x": x, "a": 2 * x + noise[0], "b": x**2 + noise[1]}).to_csv("rows.csv", index=False)

    def run_command(command, expected_status=0):
        status = main(command.split())
        captured = capsys.readouterr()
        assert status == expected_status, captured.err
        return captured.err if status else captured.out

    run_command("fit rows.csv --y a --y b --save both.json")
    run_command("fit rows.csv --x x --y b --save b.json")
    return run_command


def test_fit_prints_each_response_as_it_does_alone(run_command):
    text, fields = run_command("fit rows.csv --y a --y b"), json.loads(run_command("fit rows.csv --y a --y b --json"))
    for name, response in zip("ab", fields["responses"], strict=True):
        assert run_command(f"fit rows.csv --x x --y {name}").strip() in text
        assert response == {"key": name} | json.loads(run_command(f"fit rows.csv --x x --y {name} --json"))


def test_predict_adds_columns_for_each_response(run_command):
    both, alone = (
        pd.read_csv(io.StringIO(run_command(f"predict {name}.json rows.csv --interval prediction")))
        for name in ("both", "b")
    )
    names = ["prediction", "lower", "upper"]
    assert list(both)[3:] == [*(f"{name}({key})" for key in "ab" for name in names), "outside_range"]
    assert_allclose(both[[f"{name}(b)" for name in names]], alone[names], rtol=1e-15)


@pytest.mark.parametrize("command", ["solve {} --y 9", "export {} --to c", "optimum {}", "predict {} rows.csv"])
def test_response_selects_one_model(run_command, command):
    assert run_command(command.format("both.json") + " --response b") == run_command(command.format("b.json"))
    assert "'a', 'b'. Name one" in run_command(command.format("both.json") + " --response c", 2)
    assert "Omit --response" in run_command(command.format("b.json") + " --response b", 2)


def test_commands_for_one_response_refuse_several(run_command):
    assert "Name one with --response" in run_command("export both.json", 2)
    assert "takes one response" in run_command("degrees rows.csv --y a --y b", 2)
    assert "takes one response" in run_command("fit rows.csv --y a --y b --by c1", 2)
