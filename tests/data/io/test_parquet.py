"""Parquet files."""

from datetime import date
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from polywise.data.file_options import File
from polywise.data.io import parquet
from polywise.data.io.reader import open_table
from polywise.errors import InputError
from support.file_tables import iter_frames


def read_table(path, labels=(), **options):
    table = open_table(File(path, **options))
    return pl.concat(iter_frames(table, table.names, labels), how="vertical_relaxed")


def test_parquet_keeps_its_types(tmp_path):
    path = tmp_path / "a[1].parquet"
    pl.DataFrame(
        {
            " n": [1, -200],
            "f": pl.Series([-9.99, 0.5], dtype=pl.Float32),
            "day": [date(2024, 1, 2), None],
            "^text$": ["1.5", "?"],
            "zip": [1234.0, 77.0],
            "list": [[1], [2]],
        }
    ).write_parquet(path)
    frame = read_table(path, labels=["zip"], missing=[-200, -9.99])
    assert frame.columns[0] == "n"
    assert frame.dtypes[:5] == [pl.Int64, pl.Float32, pl.Date, pl.Float64, pl.String]
    assert frame.rows() == [(1, None, date(2024, 1, 2), 1.5, "1234", [1]), (None, 0.5, None, None, "77", [2])]


def test_parquet_in_slices_drops_only_wholly_empty_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_SLICE_CELLS", 1000)
    x = [None if index in (1500, 1600) else index for index in range(2500)]
    pl.DataFrame({"x": x, "y": [None if index == 1500 else 1 for index in range(2500)]}).write_parquet(tmp_path / "a")
    frames = list(iter_frames(open_table(File(tmp_path / "a")), ["x"]))
    assert len(frames) == 3
    assert pl.concat(frames)["x"].to_list() == x[:1500] + x[1501:]


def test_unusual_types_do_not_affect_other_columns(tmp_path):
    columns = {
        "x": [1, 2],
        "time": pa.array([0, 3_600_000_000], pa.timestamp("us", "+05:30")),
        "wide": pa.array([Decimal(1)] * 2, pa.decimal256(50, 2)),
    }
    pq.write_table(pa.table(columns), tmp_path / "a")
    table = open_table(File(tmp_path / "a"))
    [frame] = iter_frames(table, ["x", "time"])
    assert frame["x"].to_list() == [1, 2]
    assert frame["time"].dt.epoch("s").to_list() == [0, 3600]
    with pytest.raises(InputError, match=r"'wide'.*float64"):
        list(iter_frames(table, ["wide"]))
