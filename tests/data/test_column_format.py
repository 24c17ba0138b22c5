import json

import pytest

from polywise.data.column_format import AssumedFormatError, ColumnFormat, merge_formats
from polywise.errors import InputError
from support.cells import infer_format, parse_cells


def test_merge_fills_open_fields_in_either_order():
    first, second = ColumnFormat(unit="kg", missing_markers=("-1",)), infer_format(["2,5 kg"], missing="x")
    expected = ColumnFormat("kg", None, ",", "cells", missing_markers=("-1", "x"))
    assert merge_formats("m", first, second) == merge_formats("m", second, first) == expected
    assert json.loads(json.dumps(expected._asdict()))["decimal"] == ","


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("1 kg", "1 g", "'kg'.*'g'"),
        ("1 kg", "1", "'kg'.*no unit"),
        ("1.5", "2,5", r"'\.'.*','"),
        ("13/01/2020", "01/13/2020", "day first.*month first"),
    ],
)
def test_conflict_names_both_formats(first, second, message):
    with pytest.raises(InputError, match=message):
        merge_formats("m", infer_format([first]), infer_format([second]))


def test_disproved_assumption_gives_the_format_to_parse_with():
    first, second = ["1.250", "2.500"], ["4.000,5"]
    with pytest.raises(AssumedFormatError) as caught:
        merge_formats("x", infer_format(first), infer_format(second))
    assert parse_cells(first, expected_format=caught.value.proven_format) == parse_cells(first + second)[:2]


def test_files_may_differ_in_decimal_mark():
    assert merge_formats("x", infer_format(["1.5"], decimal="."), infer_format(["2,5"], decimal=",")).decimal == "."
