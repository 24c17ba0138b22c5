import pytest

from polywise.errors import FitWarning, InputError
from support.cells import parse_cells


@pytest.mark.parametrize("spellings", [["Good", "good", "GOOD"], ["no", "No"], ["New York", "new york"]])
def test_words_in_different_case_are_one_level(spellings):
    with pytest.warns(FitWarning, match="letter case"):
        assert parse_cells([*spellings, "other"]) == [spellings[0]] * len(spellings) + ["other"]
    assert parse_cells(spellings, is_categorical=True) == spellings


@pytest.mark.parametrize("codes", [["AA", "Aa", "aa"], ["AABB", "Aabb", "aabb"], ["Aaa", "AAA"], ["mPa", "MPa"]])
def test_codes_in_different_case_stay_apart(codes):
    assert parse_cells(codes) == codes


def test_frequent_numbers_and_words_are_levels():
    cells = ["4", "f", "r", "4", "4", "f", "r", "4", "4"]
    assert parse_cells(cells) == cells
    with pytest.warns(FitWarning, match="'5more' repeats among numbers"):
        assert parse_cells(["2", "3", "4", "5more"] * 5) == ["2", "3", "4", "5more"] * 5


@pytest.mark.parametrize(
    "cells", [["1", "2"] * 10 + ["l"], ["1", "2"] * 200 + ["x"] * 2, ["0.1", "0.2", "<0.05"] * 5, [*"123456xx"]]
)
def test_rare_words_and_censored_values_among_numbers_are_rejected(cells):
    with pytest.raises(InputError, match="among numbers"):
        parse_cells(cells)


def test_top_coded_counts_are_levels():
    cells = ["1", "2", "3"] * 100 + ["4+"]
    with pytest.warns(FitWarning, match="categorical"):
        assert parse_cells(cells) == cells
