import math
from datetime import datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polywise.data.parsing.column_parser import ColumnParser
from polywise.errors import InputError
from support.cells import parse_cells, to_text_series


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([" 1 ", "+2.\x1a", "-.5", "1e3", "1.5D+02"], [1, 2, -0.5, 1000, 150]),
        (["1", "?", "NA", "n/a", "", None, "nan", "***", "#DIV/0!", "-", "None", "."], [1] + [None] * 11),
        (["inf", "-Infinity", "2"], [math.inf, -math.inf, 2]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1,234", "1,234,567", "12,34,567"], [1234, 1234567, 1234567]),
        (["1.234", "1.234,5", "1,5E-3"], [1234, 1234.5, 0.0015]),
        (["1.234.567", "12"], [1234567, 12]),
        (["1\xa0234,5", "1 000"], [1234.5, 1000]),
        (["1'234.5"], [1234.5]),
        (["−2.5", "(3)", "4-", "１２"], [-2.5, -3, -4, 12]),
        (["$1,200.50", "-$3", "$-4", "($5)", "6"], [1200.5, -3, -4, -5, 6]),
        (["12,50 €", "3 €"], [12.5, 3]),
        (["5%", "12.5 %", "NA"], [5, 12.5, None]),
        (["5 kg", "6.5kg"], [5, 6.5]),
    ],
)
def test_numbers_are_parsed(cells, values):
    assert parse_cells(cells) == values


@given(st.lists(st.floats(allow_nan=False), min_size=1), st.sampled_from(["{!r}", "{:.25e}", "{:.3f}"]))
@settings(max_examples=50)
def test_numbers_are_rounded_as_python_rounds_them(values, template):
    cells = [template.format(value) for value in values]
    assert parse_cells(cells, missing="") == [float(cell) for cell in cells]
    assert parse_cells([cell.replace(".", ",") for cell in cells], decimal=",", missing="") == [
        float(cell) for cell in cells
    ]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "oops"], "'v', row 3, holds 'oops'.*categorical"),
        (["ND", "ND", "ND", "0.4"], "row 1, holds 'ND'"),
        (["1,234", "5"], "'1,234'.*--decimal"),
        (["1.5", "2.5", "3,5"], "'3,5'.*decimal mark"),
        (["1.5", "1,23,4"], "'1,23,4'"),
        (["5%", "0.05"], "'5%'"),
        (["5 kg", "300 g"], "'300 g' among numbers in kg"),
        (["$5", "€5"], "'€5'"),
        (["1", "2", "10²"], "'10²'"),
        (["1", "2", "(3"], r"'\(3'"),
        (["01/02/2020", "03/04/2020"], "--dayfirst or --monthfirst"),
        (["24-01-31", "24-02-29"], "year could come first"),
        (["24/01/31", "24/02/01", "24/03/05"], "year could come first"),
        (["24.03.05", "24.02.01", "23.12.31"], "year could come first"),
        (["13/01/2020", "14/01/2020", "01/15/2020"], "'01/15/2020'.*day first"),
        (["2023-02-28", "2023-02-29"], "row 2, holds '2023-02-29'"),
        (["2023-02-28", "2023-03-01", "10:30"], "'10:30'"),
    ],
)
def test_invalid_cells_are_rejected(cells, message):
    with pytest.raises(InputError, match=message):
        parse_cells(cells)


def test_settings_resolve_ambiguous_cells():
    assert parse_cells(["1,234"], decimal=".") == [1234]
    assert parse_cells(["1,234", "1.234"], decimal=",") == [1.234, 1234]
    assert parse_cells(["01/02/2020"], dayfirst=True) == [datetime(2020, 2, 1)]
    assert parse_cells(["01/02/2020"], dayfirst=False) == [datetime(2020, 1, 2)]


def test_short_years_come_last_where_the_order_of_the_rows_agrees():
    assert parse_cells(["31/12/19", "31/12/20", "31/12/21"]) == [datetime(year, 12, 31) for year in (2019, 2020, 2021)]
    assert parse_cells(["15/11/19", "15/12/19", "15/01/20"])[-1] == datetime(2020, 1, 15)


def test_user_markers_are_missing():
    assert parse_cells(["-200", "-200,0", "2,5", "LOD"], missing=[-200, "lod"]) == [None, None, 2.5, None]
    assert parse_cells(["-9.99", "2,5"], missing="-9.99") == [None, 2.5]
    assert parse_cells(["a", "-200.0", "b"], missing=-200) == ["a", None, "b"]
    assert parse_cells(["2020-01-05", "-1"], missing=-1) == [datetime(2020, 1, 5), None]


@pytest.mark.parametrize(
    ("cell", "timestamp"),
    [
        *(
            (cell, datetime(2024, 1, 31))
            for cell in [
                *("2024-01-31", "2024/1/31", "31/01/2024", "1/31/24", "31.01.2024", "31 Jan 2024"),
                *("31-JAN-24", "31Jan2024", "January 31st, 2024", "Wed, 31 Jan 2024", " 2024-01-31 "),
            ]
        ),
        ("01.02.2024", datetime(2024, 2, 1)),
        ("2024-03", datetime(2024, 3, 1)),
        ("03/2024", datetime(2024, 3, 1)),
        ("Sept 2024", datetime(2024, 9, 1)),
        ("2024-01-31T10:20:30.25", datetime(2024, 1, 31, 10, 20, 30, 250000)),
        ("2024-01-31T10:20:30.123456000Z", datetime(2024, 1, 31, 10, 20, 30, 123456)),
        ("2024-01-31 00:20+05:30", datetime(2024, 1, 30, 18, 50)),
        ("2024-01-31 23:00:00 -0200", datetime(2024, 2, 1, 1)),
        ("1/31/2024 12:05 AM", datetime(2024, 1, 31, 0, 5)),
        ("1/31/2024 1:05:09 pm", datetime(2024, 1, 31, 13, 5, 9)),
        ("13:05:09", datetime(1970, 1, 1, 13, 5, 9)),
    ],
)
def test_dates_are_parsed(cell, timestamp):
    values = ColumnParser("v").parse_batch(to_text_series([cell, "NA", cell]))
    assert values.dtype == pl.Datetime("us")
    assert values.to_list() == [timestamp, None, timestamp]


@given(
    st.lists(st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S.%f", "%d/%m/%Y %H:%M:%S.%f", "%B %d, %Y %I:%M:%S.%f %p"]),
)
@settings(max_examples=40)
def test_formatted_dates_round_trip(timestamps, template):
    assert parse_cells([timestamp.strftime(template) for timestamp in timestamps], dayfirst=True) == timestamps


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ([" a", "b ", "", "N/A", "?"], ["a", "b", None, None, None]),
        (["None", "Mild", "-"], ["None", "Mild", "-"]),
        (["Good", "NA", "Bad"], ["Good", None, "Bad"]),
        (["M", "F", "NA"], ["M", "F", None]),
        (["EU", "NA", "APAC"], ["EU", "NA", "APAC"]),
        (["1A", "2A", "3A"], ["1A", "2A", "3A"]),
        (["audi", "bmw", "fiat", "ford", "300"], ["audi", "bmw", "fiat", "ford", "300"]),
        (["e\u0301", "é"], ["é", "é"]),
    ],
)
def test_labels_are_normalized(cells, labels):
    assert parse_cells(cells) == labels


def test_labels_keep_their_zeros():
    assert parse_cells(["01234", " 7", ""], is_categorical=True) == ["01234", "7", None]


def test_a_batch_of_missing_cells_leaves_the_type_open():
    parser = ColumnParser("v")
    first = parser.parse_batch(to_text_series(["NA", None]))
    assert (first.dtype, len(first)) == (pl.Null, 2)
    assert parser.parse_batch(to_text_series(["2020-01-05"])).to_list() == [datetime(2020, 1, 5)]


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        (["1", "2"], ["NA", "high"], "row 1,000,002, holds 'high'"),
        (["1.5"], ["2,5"], "row 1,000,001, holds '2,5'"),
        (["2020-01-05"], ["7"], "row 1,000,001, holds '7'"),
        (["ND"], ["ND", "0.5"], "row 1,000,002, holds '0.5'"),
        (["13/01/2020"], ["01/13/2020"], "row 1,000,001"),
        (["None"], ["Mild"], "'None'.*categorical"),
    ],
)
def test_type_change_in_a_later_batch_is_reported(first, later, message):
    parser = ColumnParser("v")
    parser.parse_batch(to_text_series(first))
    with pytest.raises(InputError, match=message):
        parser.parse_batch(to_text_series(later), 1_000_000)


def test_later_batches_follow_earlier_ones():
    numbers, dates = ColumnParser("v"), ColumnParser("v")
    numbers.parse_batch(to_text_series(["2,5"]))
    dates.parse_batch(to_text_series(["13/01/2020"]))
    assert numbers.parse_batch(to_text_series(["1,234", "1.234"])).to_list() == [1.234, 1234]
    assert dates.parse_batch(to_text_series(["01/02/2020"])).to_list() == [datetime(2020, 2, 1)]
