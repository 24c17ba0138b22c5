"""A table gives the same model as a frame or as Parquet as it does as text: without its summary rows."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import polywise as pw
from polywise.data.io.summary_labels import may_have_summary

pytestmark = pytest.mark.filterwarnings("ignore::polywise.FitWarning")


def write_parquet(frame, directory):
    frame.to_parquet(directory / "rows.parquet")
    return directory / "rows.parquet"


CONVERSIONS = {
    "pandas": lambda frame, _: frame,
    "categories": lambda frame, _: frame.astype({name: "category" for name in frame if frame[name].dtype.kind == "O"}),
    "polars": lambda frame, _: pl.from_pandas(frame),
    "arrow": lambda frame, _: pa.Table.from_pandas(frame),
    "lists": lambda frame, _: frame.to_dict("list"),
    "arrays": lambda frame, _: {name: frame[name].to_numpy() for name in frame},
    "parquet": write_parquet,
}


def create_table(row_count):
    x = np.arange(row_count) % 97 + 3
    return pd.DataFrame({"name": [f"part {index}" for index in range(row_count)], "x": x, "y": 10 + 2 * x})


@pytest.mark.parametrize("form", CONVERSIONS)
@pytest.mark.parametrize("row_count", [6, 2000])
@pytest.mark.parametrize("label", ["Total", "Mean"])
def test_a_last_summary_row_is_dropped(form, row_count, label, tmp_path):
    frame = create_table(row_count)
    summary = frame[["x", "y"]].agg(["sum" if label == "Total" else "mean"]).assign(name=label)
    frame = pd.concat([frame, summary], ignore_index=True)
    data = CONVERSIONS[form](frame, tmp_path)
    with pytest.warns(pw.FitWarning, match="as a summary"):
        model = pw.fit("x", "y", data=data)
    assert model.n == pw.diagnose(model, data=data).rows["leverage"].size - (form != "parquet") == row_count
    assert_allclose(model.coef, [10, 2])


@pytest.mark.parametrize("form", ["pandas", "polars", "arrow", "parquet"])
@pytest.mark.parametrize("name", ["summary_rows.csv", "group_totals.csv", "subtotal_early.csv"])
def test_a_frame_gives_the_model_of_its_file(form, name, reference_data, tmp_path):
    path = reference_data / "misread" / name
    model, expected = (pw.fit("x", "y", data=data) for data in (CONVERSIONS[form](pd.read_csv(path), tmp_path), path))
    assert model.n == expected.n
    assert_allclose(model.coef, expected.coef)


def test_a_label_in_the_index_is_found_and_other_rows_keep_their_positions():
    frame = create_table(8).drop(columns="name")
    frame.loc["Total"] = frame.sum()
    model = pw.fit("x", "y", data=frame, weights=np.arange(1, 10), drop_rows=8)
    assert model.n == 7
    assert_allclose(model.predict(frame), 10 + 2 * frame.x)


@pytest.mark.parametrize("form", ["pandas", "parquet"])
def test_names_and_levels_are_kept(form, tmp_path):
    frame = create_table(9).assign(name=["Ann", "Max", "Bo", "Total", "Cy", "Average", "N", "Di", "Ed"])
    assert pw.fit("x", "y", data=CONVERSIONS[form](frame, tmp_path)).n == 9


@pytest.mark.parametrize(
    "cells",
    [
        pl.Series([1, 2, 3, 4, 10], dtype=pl.Int128),
        pl.Series([[1], [2], [3], [4], [5]]),
        pl.Series([1, 2, 3, 4, 10], dtype=pl.Decimal),
        pl.Series([True, None, False, True, None]),
        pl.Series([1, None, 3, 4, 8]),
        pl.Series([1, 2, 3, 4, None], dtype=pl.Date),
    ],
    ids=lambda cells: str(cells.dtype),
)
def test_other_columns_may_have_any_type(cells):
    frame = pl.DataFrame({"name": [*"abcd", "Total"], "x": [1, 2, 4, 8, 15], "y": [3, 5, 9, 17, 34], "other": cells})
    assert_allclose(pw.fit("x", "y", 1, data=frame).coef, [1, 2])


def test_codes_such_as_n_and_sd_do_not_start_a_scan_of_a_long_table():
    codes = ["N", "SD", "SE", "Max", *"ABCDEFGHIJKLMOPQ"] * 6
    assert not may_have_summary(codes)
    assert may_have_summary([*codes[2:], "Min", None])
    assert may_have_summary([*codes[2:], "Mean", "Source: survey"])
