"""A worker that is forked after Polars has run never deadlocks."""

import multiprocessing
import subprocess
import sys

import pandas as pd
import polars as pl
import pytest

import polywise as pw

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]

COLUMNS = {
    "mass": ["1 kg", "2 kg", "3 kg", "4 kg", "5 kg", "7 kg"],
    "site": ["north", "south"] * 3,
    "count": [3, 1, 4, 1, 5, 9],
    "day": pd.to_datetime([1, 8, 2, 8, 1, 8], unit="D").to_pydatetime().tolist(),
    "y": [1.0, 4.0, 2.0, 8.0, 5.0, 7.0],
}
TABLES = {}  # inherited by the worker, since pickling a Polars frame needs its threads too


def fit_table(name):
    try:
        return pw.fit(y="y", degree=1, data=TABLES[name]).coef.tolist()
    except pw.InputError as error:
        return str(error)


def test_tables_in_memory_fit_and_files_name_spawn(tmp_path):
    frame = pl.DataFrame(COLUMNS)
    frame.write_csv(tmp_path / "rows.csv")
    in_memory = {
        "dict": COLUMNS,
        "pandas": pd.DataFrame(COLUMNS),
        "polars": pl.concat([frame[:2], frame[2:]], rechunk=False),
        "enum": frame.cast({"site": pl.Enum(["south", "north"])}),
        "arrow": frame.to_arrow(),
        "invalid": {**COLUMNS, "mass": [*COLUMNS["mass"][:-1], "7 lb"]},
    }
    TABLES.update(in_memory, file=tmp_path / "rows.csv", lazy=frame.lazy())
    expected = [fit_table(name) for name in in_memory]
    assert [type(result) for result in expected[:5]] == [list] * 5
    with multiprocessing.get_context("fork").Pool(1) as pool:
        *results, file_error, lazy_error = pool.map_async(fit_table, TABLES).get(timeout=120)
    assert results == expected
    assert "spawn" in file_error
    assert "spawn" in lazy_error


@pytest.mark.parametrize(("statement", "expected"), [("pass", "['x', 'y']"), ("pl.read_csv(sys.argv[1])", "spawn")])
def test_a_fork_before_the_import_is_detected(statement, expected, tmp_path):
    (tmp_path / "rows.csv").write_text("x,y\n1,2\n3,4\n")
    program = f"""
import os, signal, sys, polars as pl
{statement}
if os.fork():
    sys.exit(os.wait()[1])
signal.alarm(100)
from polywise.data.adapters import open_data
print(open_data(sys.argv[1]).names)
"""
    result = subprocess.run([sys.executable, "-c", program, tmp_path / "rows.csv"], capture_output=True, text=True)
    assert expected in result.stdout + result.stderr
