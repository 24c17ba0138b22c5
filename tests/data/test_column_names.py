import pytest

from polywise.data.column_names import find_column_name
from polywise.errors import InputError

NAMES = ["TV", "Radio", "Water  (kg in a m^3) ", "c1", "t", "T", "Größe"]


@pytest.mark.parametrize(
    ("requested", "expected"),
    [
        ("TV", "TV"),
        (" radio ", "Radio"),
        ("water (KG in a m^3)", "Water  (kg in a m^3) "),
        ("T", "T"),
        ("gro\u0308sse", "Größe"),
        ("c1", "c1"),
        ("c2", "Radio"),
        ("c7", "Größe"),
    ],
)
def test_a_name_is_found(requested, expected):
    assert find_column_name(requested, NAMES) == expected


@pytest.mark.parametrize(
    ("requested", "message"),
    [
        ("radoi", "Did you mean 'Radio'"),
        ("water", "Did you mean 'Water"),
        (" t", "any of 't', 'T'"),
        ("c0", "no column 'c0'"),
        ("c8", "The columns are 'TV', 'Radio'"),
    ],
)
def test_a_name_is_refused(requested, message):
    with pytest.raises(InputError, match=message):
        find_column_name(requested, NAMES)


def test_a_long_list_is_cut_short():
    with pytest.raises(InputError, match="'x19' and 980 more"):
        find_column_name("y", [f"x{at}" for at in range(1000)])
