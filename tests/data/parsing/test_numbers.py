import pytest

from polywise.errors import FitWarning, InputError
from support.cells import infer_format, parse_cells


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["500 sqft", "1,000.5 sqft", "NA"], [500, 1000.5, None]),
        (["500sqft", "600sqft"], [500, 600]),
        (["500 sq. ft.", "600 sq. ft."], [500, 600]),
        (["1 month", "2 months", "36 months"], [1, 2, 36]),
        (["1 inch", "2.5 inches"], [1, 2.5]),
        (["1 day", "2 days"], [1, 2]),
        (["3 км", "4,5 км"], [3, 4.5]),
    ],
)
def test_consistent_word_is_a_unit(cells, expected):
    assert parse_cells(cells) == expected


@pytest.mark.parametrize(
    "cells",
    [["5A", "6A"], ["2WD", "4WD"], ["4th", "5th"], ["4th grade", "5th grade"], ["1 low", "2 mid"], ["1-5 x", "6-9 x"]],
)
def test_codes_and_ordinals_stay_labels(cells):
    assert parse_cells(cells) == cells


def test_second_unit_word_is_rejected():
    with pytest.raises(InputError, match="'80 sqm' among numbers in sqft"):
        parse_cells([f"{area} sqft" for area in range(500, 510)] + ["80 sqm"])


@pytest.mark.parametrize("start", [2**53, 2**60, -(2**63), 2**64 - 10])
def test_large_integers_keep_every_digit(start):
    assert parse_cells([str(start), f" {start + 1}", "NA", "7"]) == [start, start + 1, None, 7]


@pytest.mark.parametrize("marker", ["#SPILL!", "#CALC!", "#WERT!", "Err:502", "#######"])
def test_spreadsheet_errors_are_missing(marker):
    assert parse_cells(["1", marker, "2"]) == [1, None, 2]


@pytest.mark.parametrize(
    ("fitted", "new", "message"),
    [
        (["1 kg", "3 kg"], "5 lb", "'lb'.*'kg'"),
        (["1 sqft", "3 sqft"], "5 sqm", "'sqm'.*'sqft'"),
        (["$1", "3"], "€5", r"'€'.*'\$'"),
        (["1", "3"], "5%", "'%'.*without a unit"),
    ],
)
def test_new_rows_must_have_the_fitted_unit(fitted, new, message):
    with pytest.raises(InputError, match=message):
        parse_cells([new], expected_format=infer_format(fitted))


def test_saved_format_applies_to_new_rows():
    assert parse_cells(["5 sqft"], expected_format=infer_format(["1 sqft", "3 sqft"])) == [5]
    assert parse_cells(["5"], expected_format=infer_format(["1 kg"])) == [5]
    assert parse_cells(["1.250"], expected_format=infer_format(["4.000,5"])) == [1250]
    assert parse_cells(["2.5"], expected_format=infer_format(["4.000,5"])) == [2.5]
    assert parse_cells(["-200", "1"], expected_format=infer_format(["1"], missing=-200)) == [None, 1]
    assert parse_cells(["01/02/2020"], expected_format=infer_format(["13/01/2020"]))[0].month == 2
    with pytest.warns(FitWarning, match="fitted in %"):
        parse_cells(["0.05"], expected_format=infer_format(["3%"]))
