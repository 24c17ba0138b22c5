"""Large integers, nanoseconds and float32 reach the batch without rounding."""

import decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from polywise.data.adapters import open_data
from polywise.data.arguments import create_fit_source
from polywise.data.batch import concatenate_batches
from polywise.data.columns import ColumnReader

INTEGER_COLUMNS = {
    "list": list,
    "list with NaN": lambda cells: [np.nan if cell is None else cell for cell in cells],
    "masked": lambda cells: np.ma.array([cell or 0 for cell in cells], mask=[cell is None for cell in cells]),
    "nullable": lambda cells: pd.Series(cells, dtype="Int64"),
    "pandas on arrow": lambda cells: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(cells))),
    "arrow": pa.array,
    "decimal256": lambda cells: pa.array([cell and decimal.Decimal(cell) for cell in cells], pa.decimal256(50, 0)),
    "polars": pl.Series,
    "int128": lambda cells: pl.Series(cells, dtype=pl.Int128),
    "text": lambda cells: [cell and str(cell) for cell in cells],
}


def read_rows(data):
    return concatenate_batches(list(create_fit_source("x", "y", open_data(data)).iter_batches()))


def restore_integers(column, values):
    return [int(value) + column.offset if value == value else None for value in values.tolist()]


@pytest.mark.parametrize("start", [2**60 + 1, -(2**62) - 77, 2**53 - 1])
@pytest.mark.parametrize("form", INTEGER_COLUMNS)
def test_large_integers_keep_every_digit(form, start):
    cells = [start + 3, None, start, start + 1]
    batch = read_rows({"x": INTEGER_COLUMNS[form](cells), "y": INTEGER_COLUMNS[form](cells)})
    assert restore_integers(batch.schema.columns[0], batch.x[0]) == cells
    assert restore_integers(batch.schema.response, batch.y) == cells


@pytest.mark.parametrize("form", INTEGER_COLUMNS)
def test_large_integer_levels_stay_distinct(form):
    cells = [1234567890123456790, None, 1234567890123456789]
    column, codes = ColumnReader("g", True).read(INTEGER_COLUMNS[form](cells))
    assert column.levels == ("1234567890123456789", "1234567890123456790")
    assert_array_equal(codes, [1, np.nan, 0])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_files_keep_large_integers_and_nanoseconds(suffix, tmp_path):
    integers, ticks = [2**60 + 1, 2**60 + 2, None, 2**60 + 4], [1_700_000_000_000_000_000 + 250 * i for i in range(4)]
    frame = pl.DataFrame({"x": pl.Series(ticks).cast(pl.Datetime("ns")), "y": integers})
    getattr(frame, f"write_{suffix}")(tmp_path / f"rows.{suffix}")
    batch = read_rows(tmp_path / f"rows.{suffix}")
    assert restore_integers(batch.schema.response, batch.y) == integers
    assert [(Fraction(value) + batch.schema.columns[0].offset) * 1000 for value in batch.x[0]] == ticks


def test_random_integers_are_exact_in_any_partition():
    rng = np.random.default_rng(0)
    for _ in range(100):
        dtype = rng.choice(["int64", "uint64"])
        start = int(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max - 2**40, dtype=dtype))
        cells = [start + int(step) for step in rng.integers(0, 2 ** rng.integers(1, 40), 6)]
        parts = np.split(np.array(cells, dtype), [rng.integers(0, 7)])
        batch = read_rows([{"x": part, "y": part} for part in parts])
        (column,) = batch.schema.columns
        assert float(column.offset) == column.offset
        assert restore_integers(column, batch.x[0]) == restore_integers(batch.schema.response, batch.y) == cells


@pytest.mark.parametrize("convert", [np.asarray, list, pd.Series, lambda a: list(pd.Series(a)), pl.Series, pa.array])
def test_timestamps_and_durations_keep_nanoseconds(convert):
    steps = np.array([0, 250, "NaT", 750], "timedelta64[ns]")
    _, microseconds = ColumnReader("x").read(convert(np.datetime64("2024-03-01", "ns") + steps))
    assert_array_equal(microseconds, [0, 0.25, np.nan, 0.75])
    column, days = ColumnReader("x").read(convert(np.timedelta64(900, "D") + steps))
    assert column.offset == 900
    assert days * 86_400e9 == pytest.approx([0, 250, np.nan, 750], rel=1e-15, nan_ok=True)


@pytest.mark.parametrize(
    "cells",
    [
        np.array([1, 2**53]),
        np.array([1, 2**62]),
        np.array([2.0**60]),
        np.array(["2024-01-01T01:02:03.000004"], "M8[ns]"),
    ],
)
def test_ordinary_values_have_no_offset(cells):
    assert ColumnReader("x").read(cells)[0].offset == 0


@pytest.mark.parametrize(
    ("cells", "is_float32"),
    [
        (pd.Series([1.5, None], dtype="Float32"), True),
        (pd.Series([1.5, None], dtype="float32[pyarrow]"), True),
        (pl.Series([1.5, None], dtype=pl.Float32), True),
        (np.ma.array(np.float32([1.5, 2]), mask=[0, 1]), True),
        (pl.Series([1, None], dtype=pl.Int8), False),
        (pa.array([1, None], pa.int16()), False),
        (pd.Series([1, None], dtype="UInt8"), False),
        (pl.Series([True, None]), False),
    ],
)
def test_only_float32_columns_are_float32(cells, is_float32):
    assert (ColumnReader("y").read_numbers(cells)[1].dtype == np.float32) == is_float32


def test_parquet_keeps_float32(tmp_path):
    columns = {"x": pl.Series([None, 1.5], dtype=pl.Float32), "y": pl.Series([1, None], dtype=pl.Int16)}
    pl.DataFrame(columns).write_parquet(tmp_path / "rows.parquet")
    batch = read_rows(tmp_path / "rows.parquet")
    assert (batch.x[0].dtype, batch.y.dtype) == (np.float32, np.float64)
