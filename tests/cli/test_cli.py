import csv
import io
import json
import os
import shlex
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import polywise as pw

X, Y = [1, 2, 3, 4, 5, 6, 8], [3.4, 5.9, 9.8, 13.1, 18.2, 23.0, 35.9]


@pytest.fixture(autouse=True)
def write_line_file(tmp_path):
    (tmp_path / "line.csv").write_text("x,y\n" + "".join(f"{x},{y}\n" for x, y in zip(X, Y, strict=True)))


def parse_rows(text, separator=","):
    return list(csv.DictReader(io.StringIO(text), delimiter=separator))


def test_prints_the_published_fit_and_notes_the_dropped_rows(run, reference_data):
    stdout, stderr = run("fit", reference_data / "real/Auto.csv", "--x", "horsepower", "--y", "mpg", "--degree", 2)
    assert all(number in stdout for number in ("56.9001", "-0.466190", "0.00123054", "392 rows"))
    assert stderr == "polywise: note: 5 rows were dropped for a missing value (5 in 'horsepower').\n"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--degree", 2, "--no-intercept"], [2.33115163438257, 0.264293280871671]),
        (["--terms", "x,x^2", "--no-intercept"], [2.33115163438257, 0.264293280871671]),
        (["--degree", "x=2", "--through", "2,6"], [1.3001404494382, 1.69445224719101, 0.327738764044944]),
        (["--x", "c2", "--y", "c1", "--degree", 1], np.polyfit(Y, X, 1)[::-1]),
    ],
)
def test_flags_reach_the_fit(run, flags, expected):
    assert json.loads(run("fit", "line.csv", "--json", *flags)[0])["coef"] == pytest.approx(expected, rel=1e-12)


def test_a_negative_value_is_not_taken_for_a_flag(run):
    coef = json.loads(run("fit", "line.csv", "--json", "--degree", 1, "--through", "-1,-2e0")[0])["coef"]
    assert coef[0] - coef[1] == pytest.approx(-2)


def test_columns_named_y_and_x_in_that_order_get_a_note(run, tmp_path):
    (tmp_path / "turned.csv").write_text("y,x\n2,1\n4,2\n6,3\n")
    assert "--y y" in run("fit", "turned.csv")[1]
    stdout, stderr = run("fit", "turned.csv", "--y", "y", "--json")
    assert (json.loads(stdout)["coef"], stderr) == ([0, 2], "")


def test_json_has_no_nan(run, tmp_path):
    (tmp_path / "flat.csv").write_text("x,y\n1,4\n2,4\n3,4\n")
    assert json.loads(run("fit", "flat.csv", "--json")[0], parse_constant=pytest.fail)["r2"] is None


def test_standard_input_gives_what_the_file_gives(run, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((tmp_path / "line.csv").read_bytes())))
    assert run("degrees", "-", "--json")[0] == run("degrees", "line.csv", "--json")[0]


def test_degrees_gives_the_published_errors(run, reference_data):
    auto = reference_data / "real/Auto.csv"
    table = json.loads(run("degrees", auto, "--x", "horsepower", "--y", "mpg", "--max-degree", 3, "--json")[0])
    assert table["best"] == 2
    assert np.square(table["cv_rmse"][1:]) == pytest.approx([24.23151, 19.24821, 19.33498], abs=5e-6)


def test_an_aliased_column_of_a_workbook_is_named(run, reference_data):
    columns = [f"--x=X{index}" for index in range(1, 9)]
    assert "'X4'" in run("fit", reference_data / "real/ENB2012_data.xlsx", *columns, "--y", "Y1", "--degree", 1)[1]


def test_solve_gives_the_published_interval(run, reference_data):
    run("fit", reference_data / "real/arsenic.csv", "--degree", 1, "--save", "model.json")
    (root,) = json.loads(run("solve", "model.json", "--y", 3, "--level", 0.9, "--json")[0])
    assert [root["x"], root["lower"], root["upper"]] == pytest.approx([2.9314, 2.6035, 3.2587], abs=5e-5)
    assert "no x in the fitted range" in run("solve", "model.json", "--y", 300)[1]


def test_export_prints_code_that_runs(run):
    run("fit", "line.csv", "--degree", 2, "--save", "model.json")
    exec(run("export", "model.json", "--to", "python")[0], names := {})
    assert names["predict"](7) == pytest.approx(np.polyval(np.polyfit(X, Y, 2), 7))


def test_plots_and_the_report_are_written(run, tmp_path):
    run("fit", "line.csv", "--plot", "fit.png", "--report", "fit.html")
    run("degrees", "line.csv", "--plot", "degrees.svg")
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
    assert "<svg" in (tmp_path / "degrees.svg").read_text()
    assert "<html" in (tmp_path / "fit.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fit", "absent.csv"], "no file"),
        (["fit", "line.csv", "--y", "yy"], "Did you mean 'y'"),
        (["fit", "wide.csv"], "'a', 'b', 'c'"),
        (["fit", "line.csv", "--degree", "two"], "an integer"),
        (["fit", "line.csv", "--degree", 201], "limit of 200"),
        (["fit", "line.csv", "--through", "1,b"], "through"),
        (["fit", "line.csv", "--save", "line.csv"], "also read"),
        (["fit", "line.csv", "--save", "no/model.json"], "no directory 'no'"),
        (["fit", "line.csv", "--save", ""], "not the name of a file"),
        (["fit", "line.csv", "--save", "-"], "not the name of a file"),
        (["fit", "line.csv", "--report", "results/"], "not the name of a file"),
        (["fit", "line.csv", "--save", "model.json", "--plot", "fit.doc"], "image format"),
        (["fit", "bare.csv"], "no rows of data"),
        (["fit", "line.csv", "--by", "x", "--report", "fit.html"], "does not combine"),
        (["predict", "line.csv", "line.csv"], "not a polywise model"),
        ([], "COMMAND"),
    ],
)
def test_bad_input_gets_status_2_and_one_message(run, tmp_path, arguments, cause):
    (tmp_path / "wide.csv").write_text("a,b,c\n1,2,3\n")
    (tmp_path / "bare.csv").write_text("x,y\n")
    stdout, stderr = run(*arguments, status=2)
    assert len(list(tmp_path.iterdir())) == 3
    assert (stdout, stderr.count("\n")) == ("", 1)
    assert cause in stderr


class TestPredict:
    @pytest.fixture(autouse=True)
    def save_model(self, run):
        run("fit", "line.csv", "--degree", 2, "--save", "model.json")

    def test_keeps_every_row_and_column_and_flags_rows_outside_the_range(self, run, tmp_path):
        (tmp_path / "new.csv").write_text('id,x,prediction\n007,9.50,a\n008,?,"b,c"\n009,2,\n')
        rows = parse_rows(run("predict", "model.json", "new.csv", "--interval", "prediction")[0])
        assert [list(row.values())[:3] for row in rows] == [["007", "9.50", "a"], ["008", "?", "b,c"], ["009", "2", ""]]
        assert [row["outside_range"] for row in rows] == ["true", "false", "false"]
        assert rows[1]["prediction_2"] == ""
        assert float(rows[0]["prediction_2"]) == pytest.approx(np.polyval(np.polyfit(X, Y, 2), 9.5))
        assert (float(rows[2]["lower"]), float(rows[2]["upper"])) == pw.load("model.json").interval(2)

    @pytest.mark.parametrize("names", [["x"], ["x", "z"]])
    @pytest.mark.parametrize(("style", "times"), [("csv", 1), ("csv", 400), ("parquet", 1), ("excel", 1)])
    def test_empty_rows_keep_their_position(self, run, tmp_path, names, style, times):
        x = [None, 1.5, None, 3.5] * times
        getattr(pd.DataFrame(dict.fromkeys(names, x)), f"to_{style}")(tmp_path / "new.xlsx", index=False)
        rows = parse_rows(run("predict", "model.json", "new.xlsx")[0])
        assert [bool(row["prediction"]) for row in rows] == [value is not None for value in x]

    def test_keeps_the_separator_and_the_decimal_mark(self, run, tmp_path):
        (tmp_path / "new.csv").write_text("x;z\n2,5;-1,5\n")
        (row,) = parse_rows(run("predict", "model.json", "new.csv")[0], ";")
        assert (row["z"], row["prediction"]) == ("-1,5", str(pw.load("model.json").predict(2.5)).replace(".", ","))

    def test_text_stays_text_in_a_spreadsheet(self, run, tmp_path):
        (tmp_path / "new.csv").write_text("x,=A1\n-1,=1+1\n2,@SUM(A1)\n3,-2+3\n4,+cmd\n5,-\n")
        rows = parse_rows(run("predict", "model.json", "new.csv")[0])
        assert [row["'=A1"] for row in rows] == ["'=1+1", "'@SUM(A1)", "'-2+3", "'+cmd", "-"]
        assert rows[0]["x"] == "-1"

    def test_a_late_error_leaves_no_output(self, run, tmp_path):
        (tmp_path / "new.csv").write_text("x,z\n" + "1.25,0\n" * 1_500_000 + "oops,0\n")
        (tmp_path / "out.csv").write_text("old")
        assert "row 1,500,001" in run("predict", "model.json", "new.csv", "--output", "out.csv", status=2)[1]
        assert run("predict", "model.json", "new.csv", status=2)[0] == ""
        assert (tmp_path / "out.csv").read_text() == "old"
        assert len(list(tmp_path.iterdir())) == 4

    def test_refuses_to_overwrite_its_input(self, run, tmp_path):
        before = (tmp_path / "line.csv").read_text()
        run("predict", "model.json", "line.csv", "--output", "./line.csv", status=2)
        assert (tmp_path / "line.csv").read_text() == before

    def test_says_how_to_name_other_columns(self, run, tmp_path):
        (tmp_path / "new.csv").write_text("2\n3\n")
        assert "--x" in run("predict", "model.json", "new.csv", status=2)[1]
        assert len(parse_rows(run("predict", "model.json", "new.csv", "--x", "c1", "--output", "-")[0])) == 2

    @pytest.mark.skipif(sys.platform != "linux", reason="needs a shell and /dev/full")
    @pytest.mark.parametrize(
        ("remainder", "status"),
        [("- --output line.csv < line.csv", 2), ("line.csv > /dev/full", 2), ("line.csv >&-", 0), ("no.csv 2>&-", 2)],
    )
    def test_redirections(self, remainder, status):
        command = f"{shlex.quote(sys.executable)} -m polywise predict model.json {remainder}"
        completed = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
        assert (completed.returncode, completed.stdout) == (status, "")
        assert "Error" not in completed.stderr

    @pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
    @pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
    def test_an_interrupted_run_leaves_nothing(self, tmp_path, stop):
        (tmp_path / "new.csv").write_text("x,z\n" + "1.25,0\n" * 3_000_000)
        command = [sys.executable, "-m", "polywise", "predict", "model.json", *["new.csv"] * 50, "--output", "out.csv"]
        process = subprocess.Popen(
            command, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        )
        while process.poll() is None and not any(
            temporary_path.stat().st_size for temporary_path in tmp_path.glob(".polywise*")
        ):
            time.sleep(0.01)
        process.send_signal(stop)
        assert b"Traceback" not in process.communicate()[1]
        assert process.returncode == 128 + stop
        assert sorted(path.name for path in tmp_path.iterdir()) == ["line.csv", "model.json", "new.csv"]

    def test_by_group(self, run, tmp_path):
        (tmp_path / "plates.csv").write_text("plate,x,y\n1,0,0\n1,1,2\n2,0,1\n2,1,4\n")
        assert "plate" in run("fit", "plates.csv", "--y", "y", "--by", "plate", "--save", "plates.json")[0]
        (tmp_path / "new.csv").write_text("x,plate\n2,2\n0.5,1.0\n1,\n")
        rows = parse_rows(run("predict", "plates.json", "new.csv")[0])
        assert [(row["prediction"], row["outside_range"]) for row in rows] == [
            ("7.0", "true"),
            ("1.0", "false"),
            ("", "false"),
        ]
        assert "3*x" in run("export", "plates.json", "--group", 2)[0]


def test_help_and_import_load_no_heavy_library():
    script = "import sys, polywise.cli; polywise.cli.parser.build_parser().format_help(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "numba", "polars"} & {*loaded}


def test_a_second_run_loads_compiled_code_without_the_compiler():
    fit = "polywise.fit([1, 2, 3, 4], [3, 5, 7, 9], 1).predict(10)"
    command = [sys.executable, "-c", f"import sys, polywise; print({fit}, 'numba.np.arraymath' in sys.modules)"]
    subprocess.run(command, capture_output=True, check=True)
    assert subprocess.check_output(command, text=True).split() == ["21.0", "False"]


def test_version(run):
    assert run("--version")[0] == f"polywise {pw.__version__}\n"
