"""The text that `polywise fit` prints for real tables, in narrow and wide terminals."""

import re
import shlex

import pytest

COMMANDS = [
    "Concrete_Data.xls --y c9",
    "Concrete_Data.xls --y c9 --x c1 --x c2 --x c5 --degree 3 --anova",
    "Auto.csv --y mpg",
    "co2_mm_mlo.csv --y average --terms 'c3,c3^2,sin(2*pi*c3),cos(2*pi*c3)'",
    "ChemReact.csv --y Yield --degree 2",
    "arsenic.csv --calibration",
]


@pytest.mark.parametrize("width", [60, 120])
@pytest.mark.parametrize("command", COMMANDS)
def test_output_fits_the_terminal(run, reference_data, monkeypatch, command, width):
    monkeypatch.setenv("COLUMNS", str(width))
    name, *flags = shlex.split(command)
    lines = run("fit", reference_data / "real" / name, *flags)[0].splitlines()
    assert [line for line in lines if len(line) > width or line.endswith(("=", "<"))] == []


def test_a_large_searched_model_shows_its_columns_instead_of_its_terms(run, run_json, reference_data):
    arguments = ["fit", reference_data / "real/Concrete_Data.xls", "--y", "c9"]
    stdout, term_count = run(*arguments)[0], len(run_json(*arguments)["terms"])
    assert f"The {term_count} terms are not listed" in stdout
    assert re.search(r"R² lost without it\nAge", stdout)
    assert len(stdout.splitlines()) < 60


def test_findings_name_flags(run, tmp_path):
    head = [49.9, 49.9, 48.9, 47.7, 38, 43.6, 40.7, 37.9, 33.8, 29.6, 25.1, 31, 13.9]
    (tmp_path / "pump.csv").write_text("flow,head\n" + "".join(f"{10 * i},{value}\n" for i, value in enumerate(head)))
    text = " ".join(run("fit", "pump.csv")[0].split())
    assert "--drop-rows 5,12" in text
    assert "--loss bisquare" in text


def test_an_inexact_fit_does_not_print_an_r2_of_one(run, reference_data):
    assert "R² 0.999999900 " in run("fit", reference_data / "nist/Pontius.dat", "--y", "y", "--degree", 2)[0]


def test_a_wide_table_of_groups_continues_in_blocks(run, reference_data, monkeypatch):
    arguments = [
        "fit",
        reference_data / "real/Auto.csv",
        "--y",
        "mpg",
        "--x",
        "weight",
        "--by",
        "origin",
        "--degree",
        3,
    ]
    monkeypatch.setenv("COLUMNS", "500")
    rows = [line.split() for line in run(*arguments)[0].splitlines()]
    monkeypatch.setenv("COLUMNS", "60")
    blocks = [block.splitlines() for block in run(*arguments)[0].split("\n\n")]
    assert max(len(line) for block in blocks for line in block) <= 60
    for (key, *cells), *lines in zip(rows, *blocks, strict=True):
        assert {line.split()[0] for line in lines} == {key}
        assert [cell for line in lines for cell in line.split()[1:]] == cells
