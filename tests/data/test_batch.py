"""Alignment of a batch to the columns of a model."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import polywise as pw
from polywise.data.arguments import create_fit_source
from polywise.data.column_format import ColumnFormat
from polywise.data.schema import Column, merge_columns

SITE = Column("x", "text", ("south", "north"))


def align_cells(cells, column, **fields):
    source = create_fit_source({"x": cells}, np.ones(len(cells)), None)
    (batch,) = dataclasses.replace(source, model_columns=(column,), **fields).iter_batches()
    return batch.x[0]


@pytest.mark.parametrize(("fields", "code"), [({"unseen": "nan"}, np.nan), ({"unseen": "mean"}, -1)])
def test_an_unseen_level_gets_the_code_of_the_policy(fields, code):
    assert_array_equal(align_cells(["north", "east", None, "south"], SITE, **fields), [1, code, np.nan, 0])


def test_an_unseen_level_is_an_error_by_default():
    with pytest.raises(pw.InputError, match=r"row 2.*'east'"):
        align_cells(["north", "east"], SITE)


def test_a_large_integer_level_does_not_match_its_neighbor():
    with pytest.raises(pw.InputError, match="1234567890123456790"):
        align_cells(["1234567890123456790"], Column("x", "text", ("1234567890123456789",)), categorical_names=["x"])


def test_booleans_align_to_a_numeric_column():
    assert_array_equal(align_cells([True, None, False], Column("x")), [1, np.nan, 0])


def test_the_missing_markers_of_a_model_apply_to_numbers():
    column = Column("x", format=ColumnFormat(missing_markers=("-9.99",)))
    assert_array_equal(align_cells(np.float32([1, -9.99]), column), [1, np.nan])


def test_case_variants_merge_only_in_inferred_columns():
    first, second = Column("x", "text", ("Good",)), Column("x", "text", ("good",))
    assert merge_columns(first, second).levels == ("Good", "good")
    assert merge_columns(first._replace(merges_case=True), second._replace(merges_case=True)).levels == ("Good",)
