from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polywise.errors import FitWarning, InputError
from support.cells import infer_format, parse_cells, parse_series


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2024Q3", "2024-Q3", "2024 q3", "Q3 2024", "Q3-2024", "Q3'24", "3Q24", "3Q2024"], datetime(2024, 7, 1)),
        (["2024M03", "2024M3", "2024 Mar", "2024-March", "Mar2024", "March, 2024", "Mar '24"], datetime(2024, 3, 1)),
        (["2021-W01", "2021W01"], datetime(2021, 1, 4)),
        (["20240131T102000", "20240131T1020Z", "20240131_102000", "20240131T112000+01"], datetime(2024, 1, 31, 10, 20)),
        (
            ["2024-01-31 10:00:00 EST", "31 Jan 2024 16:00 CET", "Wed Jan 31 07:00:00 PST 2024"],
            datetime(2024, 1, 31, 15),
        ),
        (["2024-01-31T16:00+01:00[Europe/Paris]", "2024-01-31 20:00 UTC+5"], datetime(2024, 1, 31, 15)),
    ],
)
def test_equivalent_notations_give_one_timestamp(cells, expected):
    assert [parse_cells([cell])[0] for cell in cells] == [expected] * len(cells)


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Berlin", "Australia/Adelaide"])
def test_zone_abbreviations_follow_daylight_saving_time(zone):
    instants = [datetime(2024, month, 15, 12, tzinfo=UTC) for month in range(1, 13)]
    cells = [instant.astimezone(ZoneInfo(zone)).strftime("%Y-%m-%d %H:%M:%S %Z") for instant in instants]
    assert parse_cells(cells) == [instant.replace(tzinfo=None) for instant in instants]


def test_ambiguous_zone_gets_a_note():
    with pytest.warns(FitWarning, match="CST is read as US Central"):
        assert parse_cells(["2024-01-31 10:00 CST"]) == [datetime(2024, 1, 31, 16)]


@pytest.mark.parametrize("month_count", [2, 4, 30, 400])
def test_month_with_short_year_is_a_date(month_count):
    months = [datetime(2001 + index // 12, index % 12 + 1, 1) for index in range(10, 10 + month_count)]
    cells = [month.strftime("%b-%y") for month in months]
    if month_count > 300:  # years past 31 cannot be days
        assert parse_cells(cells) == months
    else:
        with pytest.warns(FitWarning, match="a month and a year"):
            assert parse_cells(cells) == months


@pytest.mark.parametrize(("first_index", "day_count"), [(0, 5), (28, 6), (0, 60), (0, 150), (0, 365)])
def test_days_without_a_year_are_not_read_as_years(first_index, day_count):
    days = [date(2023, 1, 1) + timedelta(first_index + index) for index in range(day_count)]
    with pytest.raises(InputError, match="a day or a year"):
        parse_cells([day.strftime("%b-%d") for day in days])


@pytest.mark.parametrize("cells", [["Q1", "Q2"], ["Jan", "Feb"], ["60:40", "70:30"], ["1234M1", "1235M2"]])
def test_similar_labels_stay_labels(cells):
    assert parse_cells(cells) == cells


@given(st.lists(st.integers(-(10**8), 10**8), max_size=5))
@settings(max_examples=20, derandomize=True, deadline=None)
def test_durations_take_any_number_of_hours(seconds):
    seconds = [0, 86_400, *seconds]
    cells = [f"{'-' * (s < 0)}{abs(s) // 3600}:{abs(s) // 60 % 60:02}:{abs(s) % 60:02}" for s in seconds]
    expected = [timedelta(seconds=value) for value in seconds]
    assert parse_cells(cells) == expected
    assert parse_cells([str(duration) for duration in expected]) == expected


def test_clock_values_are_durations_in_the_response_and_after_a_fit_on_durations():
    assert parse_cells(["0:01:30", "NA"], is_response=True) == [timedelta(seconds=90), None]
    expected_format = infer_format(["0:00:00", "36:00:00"])
    assert parse_cells(["06:00:00"], expected_format=expected_format) == [timedelta(hours=6)]
    with pytest.warns(FitWarning, match="hours and minutes"):
        assert parse_cells(["12:00", "36:30"]) == [timedelta(hours=12), timedelta(hours=36.5)]


@pytest.mark.parametrize(
    "cells", [["22:00", "23:00", "00:00", "01:00"], ["01:00", "23:00", "00:00"], ["6:00 PM", "11:00 PM", "4:00 AM"]]
)
def test_interval_across_midnight_is_rejected(cells):
    with pytest.raises(InputError, match="cross midnight"):
        parse_cells(cells)


def test_daytime_values_may_come_in_any_order():
    assert [value.hour for value in parse_cells(["15:00", "08:00", "20:00", "11:00"])] == [15, 8, 20, 11]


def test_daily_cycle_gets_a_note():
    with pytest.warns(FitWarning, match="restart at midnight"):
        parse_cells([f"{hour % 24}:00" for hour in range(60)])


@pytest.mark.parametrize("suffix", ["", "Z", "+00:00"])
def test_timestamps_keep_nanoseconds(suffix):
    expected = np.datetime64("2024-01-31T10:20:30", "ns") + np.arange(0, 2000, 250)
    values = parse_series([f"{timestamp}{suffix}" for timestamp in expected])
    assert values.dtype == pl.Datetime("ns")
    np.testing.assert_array_equal(values.to_numpy(), expected)


def test_fraction_marks_minutes_and_seconds():
    assert [value.total_seconds() for value in parse_cells(["1:23.45", "75:00", "1:02:03"])] == [83.45, 4500, 3723]
