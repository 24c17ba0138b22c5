"""Fits on cells that need interpretation, from a file and from a frame."""

import pandas as pd
import polars as pl
import pytest

import polywise as pw


@pytest.fixture(params=["file", "pandas", "polars"])
def load_table(request, reference_data):
    readers = {"file": lambda path: path, "pandas": pd.read_csv, "polars": pl.read_csv}
    return lambda name: readers[request.param](reference_data / "misread" / f"{name}.csv")


@pytest.mark.filterwarnings("ignore:.*read as:polywise.FitWarning")
@pytest.mark.parametrize(
    ("name", "slope"),
    [
        ("month_year", 151 / 4561),  # days 0, 31, 60, 91
        ("quarter", 456.5 / 41678.75),  # days 0, 91, 182, 274
        ("zone", 1),
        ("compact_iso", 1),
        ("sqft", 0.002),
        ("yyyymmdd", 1),
        ("elapsed", 0.2),
    ],
)
def test_column_has_one_slope(load_table, name, slope):
    assert pw.fit(data=load_table(name), degree=1).coef[1:] == pytest.approx([slope], rel=1e-12)


@pytest.mark.parametrize(("name", "message"), [("midnight", "midnight"), ("sentinel", "--missing -9999")])
def test_misleading_column_is_rejected(load_table, name, message):
    with pytest.raises(pw.InputError, match=message):
        pw.fit(data=load_table(name), degree=1)


def test_levels_in_different_case_are_merged_at_fit_and_predict(load_table):
    with pytest.warns(pw.FitWarning, match="letter case") as caught:
        model = pw.fit(["g", "x"], "y", data=load_table("level_case"), degree=1)
    assert (len(model.terms), len(caught)) == (3, 1)
    assert model.predict({"g": "good", "x": 2}) == model.predict({"g": "Good", "x": 2})


@pytest.mark.filterwarnings("ignore:2 rows:polywise.FitWarning")
def test_real_sentinel_can_be_kept(reference_data):
    path = reference_data / "misread" / "sentinel.csv"
    frame = pd.read_csv(path)
    assert pw.fit(data=pw.File(path, missing=-9999), degree=1).coef == pytest.approx([0, 2])
    assert pw.fit(data=pw.File(path, missing=""), degree=1).n == 6
    assert pw.fit("x", frame["y"].to_numpy(), data=frame, degree=1).n == 6


def test_duration_can_be_the_response(tmp_path):
    (tmp_path / "t.csv").write_text("km,time\n1,0:06:00\n2,0:12:00\n3,0:18:00\n")
    assert pw.fit(data=tmp_path / "t.csv", degree=1).coef == pytest.approx([0, 6 / 1440])


def test_large_integers_in_a_file_keep_every_digit(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{index},{2**60 + index}\n" for index in range(3000)))
    assert pw.fit(data=tmp_path / "t.csv", degree=1).coef[1] == pytest.approx(1, rel=1e-12)
