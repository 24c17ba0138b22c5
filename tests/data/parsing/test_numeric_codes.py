from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from polywise.data.column_format import ColumnFormat
from polywise.data.parsing.column_parser import ColumnParser
from polywise.errors import FitWarning, InputError
from support.cells import parse_cells


@pytest.mark.parametrize("code", ["-9999", "-999", "-99", "-999.25", "-9999.9", "99999", "-32768", "9.96921e+36"])
def test_undeclared_sentinel_is_rejected(code):
    cells = ["2", code, "6", "8", code]
    with pytest.raises(InputError, match=rf"row 2.*--missing {code.replace('+', '.')} "):
        parse_cells(cells)
    assert parse_cells(cells, missing=code) == [2, None, 6, 8, None]
    assert parse_cells(cells, missing="")[1] == float(code)


@pytest.mark.parametrize(
    "values",
    [[-9999, -5000, 0, 7000], [299, 499, 999, 999], [-999, 0, 999], [-99, -80, -60], [1, 2, 3, 1e9], [1, 2, 10**9]],
)
def test_ordinary_extremes_are_kept(values):
    assert parse_cells([str(value) for value in values]) == values


@pytest.mark.parametrize(("name", "layout"), [("v", "%Y%m%d"), ("v", "%Y%m%d%H%M%S"), ("period", "%Y%m")])
@pytest.mark.parametrize("dtype", [pl.String, pl.Int64, pl.Float64])
def test_integer_dates_are_dates(name, layout, dtype):
    expected = [datetime(2023, 11, 1), datetime(2023, 12, 1), None, datetime(2024, 1, 1)]
    parser = ColumnParser(name)
    with pytest.warns(FitWarning, match="read as dates"):
        values = parser.parse_batch(pl.Series([value and value.strftime(layout) for value in expected]).cast(dtype))
    assert values.to_list() == expected
    assert parser.format.notation == "yyyymmdd"


def test_saved_notation_decides_for_new_rows():
    saved = ColumnFormat(notation="yyyymmdd")
    days = [date(1999, 12, 1) + timedelta(index) for index in range(500)]
    cells = [day.strftime("%Y%m%d") for day in days]
    assert [value.date() for value in parse_cells(cells, expected_format=saved)] == days
    assert parse_cells(cells, expected_format=ColumnFormat(unit=""))[0] == 19991201
    with pytest.raises(InputError, match="20230229 among dates"):
        parse_cells(["20230229"], expected_format=saved)


def test_numbers_of_the_same_size_are_not_dates():
    for values in np.random.default_rng(0).integers(19_000_000, 21_000_000, (200, 4)):
        assert ColumnParser("population").parse_batch(pl.Series(values)).dtype == pl.Int64
    assert ColumnParser("order_id").parse_batch(pl.Series([20240101, 20240102, 20240103])).dtype == pl.Int64
