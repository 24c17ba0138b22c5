import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

from polywise.data import roles
from polywise.data.adapters import open_data
from polywise.data.roles import assign_roles
from polywise.errors import InputError


def get_roles(data, categorical_names=()):
    source = open_data(data)
    return assign_roles(source, [name for name in source.names if name != "y"], categorical_names, "y")


def create_frame(row_count=100, **columns):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"x": rng.normal(size=row_count), "y": rng.normal(size=row_count), **columns})


def create_sparse_column(missing_rows, row_count=100):
    values = np.linspace(0, 1, row_count)
    values[missing_rows] = np.nan
    return values


def test_unique_labels_are_skipped_unless_declared_categorical():
    frame = create_frame(6, name=list("abcdef"))
    assert get_roles(frame) == (["x"], {"name": "row label"})
    assert get_roles(frame, ["name"]) == (["x", "name"], {})


def test_nearly_unique_labels_are_skipped():
    assert get_roles(create_frame(name=[f"car_{index % 80}" for index in range(100)]))[1] == {"name": "row label"}


@pytest.mark.parametrize(("level_count", "reasons"), [(21, {}), (1000, {}), (1001, {"g": "over 1,000 levels"})])
def test_repeated_levels_are_kept_up_to_the_limit(level_count, reasons):
    assert get_roles(create_frame(2 * level_count, g=[f"g{index}" for index in range(level_count)] * 2))[1] == reasons


@pytest.mark.parametrize("name", ["id", "ID", "index", "PassengerId", "Row No.", "rownames", "__index_level_0__"])
def test_counter_is_a_predictor_only_if_there_is_no_other(name):
    frame = create_frame(**{name: np.random.default_rng(0).permutation(100)})
    assert get_roles(frame)[0] == ["x"]
    assert get_roles(frame.drop(columns="x")) == ([name], {})


@pytest.mark.parametrize(
    "columns", [{"week": range(6)}, {"acid": range(6)}, {"index": [1.33, 1.4, 1.5] * 2}, {"number": [3, 3, 8] * 2}]
)
def test_measurements_are_not_counters(columns):
    assert get_roles(create_frame(6, **columns))[1] == {}


def test_sparse_and_empty_columns_are_skipped():
    frame = create_frame(a=create_sparse_column(slice(94)), b=np.nan, c=create_sparse_column(slice(30)))
    assert get_roles(frame) == (["x", "c"], {"a": "missing in 94% of rows", "b": "empty"})
    assert get_roles(frame[["a", "b", "y"]]) == (["a"], {"b": "empty"})


def test_columns_must_not_cost_most_rows_together():
    gaps = {"a": slice(0, 20), "b": slice(20, 45), "c": slice(45, 75)}
    frame = create_frame(**{name: create_sparse_column(rows) for name, rows in gaps.items()})
    assert get_roles(frame)[1] == {"c": "missing in 30% of rows"}


def test_rows_without_a_response_are_not_counted():
    assert get_roles(create_frame(a=create_sparse_column(slice(80)), y=create_sparse_column(slice(80))))[1] == {}


def test_mixed_codes_are_skipped_but_a_typing_error_is_reported(tmp_path):
    frame = create_frame(flight=[*map(str, range(96)), "41B", "41C", "51A", "61A"])
    frame.to_csv(tmp_path / "t.csv", index=False)
    assert get_roles(frame) == get_roles(tmp_path / "t.csv") == (["x"], {"flight": "mix of values and text"})
    with pytest.raises(InputError, match="'9o' among numbers"):
        get_roles(create_frame(age=[*map(str, range(99)), "9o"]))


def test_unsupported_types_are_skipped():
    frame = pl.DataFrame({"tags": [[1], [2]], "blob": [b"a", b"b"], "x": [1, 2], "y": [1, 2]})
    assert get_roles(frame) == (["x"], dict.fromkeys(["tags", "blob"], "unsupported type"))


@pytest.mark.parametrize("sample_row_count", [40, 1000])
def test_every_source_gives_the_same_roles(tmp_path, monkeypatch, sample_row_count):
    monkeypatch.setattr(roles, "SAMPLE_ROW_COUNT", sample_row_count)
    frame = create_frame(
        id=range(100),
        name=[f"n{index}" for index in range(100)],
        g=list("abcdefghij") * 10,
        late=create_sparse_column(slice(40)),
        sparse=create_sparse_column(slice(5, 95)),
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    sources = [
        frame,
        tmp_path / "t.csv",
        tmp_path / "t.parquet",
        pl.from_pandas(frame).lazy(),
        dd.from_pandas(frame, 7),
    ]
    reasons = {"id": "row counter", "name": "row label", "sparse": "missing in 90% of rows"}
    assert [get_roles(source) for source in sources] == [(["x", "g", "late"], reasons)] * len(sources)
