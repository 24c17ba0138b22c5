"""Which rows, columns and levels a fit uses: the defaults, `exclude`, `drop_rows`, `reference` and `unseen`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import polywise as pw
from polywise.data.io import reader
from polywise.data.io.reader import FileSource
from support.models import assert_models_equal

pytestmark = pytest.mark.filterwarnings("ignore::polywise.FitWarning")

ARMS = ["placebo", "low", "high"]
TRIAL = {"g": np.repeat(ARMS, 3), "x": np.tile([1, 2, 3], 3), "y": [1.1, 2.0, 2.9, 2.2, 2.9, 4.1, 3.9, 5.2, 6.0]}
PLACEBO_PARAMS = {"1": 1 / 15, "g[low]": 16 / 15, "g[high]": 91 / 30, "x": 29 / 30}
LINE = {"x": [1, 2, 3, 4, 5, 6], "y": [2.1, 3.9, 6.2, 7.8, 10.1, 12]}


@pytest.fixture(params=["dict", "pandas", "polars", "csv", "parquet", "dask"])
def create_source(request, tmp_path):
    def create_source(columns):
        frame, path = pd.DataFrame(columns), tmp_path / f"table.{request.param}"
        if request.param in ("csv", "parquet"):
            getattr(frame, f"to_{request.param}")(path, index=False)
            return path
        if request.param == "dask":
            return pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3)
        return {"dict": columns, "pandas": frame, "polars": pl.from_pandas(frame)}[request.param]

    return create_source


def test_row_labels_and_counters_are_skipped(create_source):
    source = create_source({"id": LINE["x"], "name": list("abcdef"), **LINE})
    with pytest.warns(pw.FitWarning, match="'id'.*'name'"):
        model = pw.fit(y="y", data=source)
    assert model.terms == ["1", "x"]
    assert model.coef == pytest.approx(np.polyfit(*LINE.values(), 1)[::-1])


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_a_stored_pandas_index_is_skipped(suffix, tmp_path):
    frame = pd.DataFrame(LINE, index=[3, 9, 4, 20, 11, 7])
    frame.to_parquet(tmp_path / "t.parquet")
    source = tmp_path / "t.parquet" if suffix == "parquet" else pytest.importorskip("pyarrow").table(frame)
    assert pw.fit(y="y", data=source, degree=1).terms == ["1", "x"]


def test_repeated_levels_remove_confounding(create_source):
    level, time = np.repeat(np.arange(21), 2), np.tile([0, 1], 21)
    source = create_source({"g": [f"g{index}" for index in level], "x": level + time, "y": 3 * level - time})
    assert pw.fit(y="y", data=source, degree=1).params["x"] == pytest.approx(-1)


def test_a_mostly_missing_column_costs_no_rows(create_source):
    rng = np.random.default_rng(0)
    x, pool = rng.normal(size=(2, 200))
    pool[5:] = np.nan
    with pytest.warns(pw.FitWarning, match="'pool'"):
        model = pw.fit(y="y", data=create_source({"x": x, "pool": pool, "y": x + rng.normal(size=200)}), degree=1)
    assert (model.n, model.terms) == (200, ["1", "x"])


def test_frequent_levels_may_mix_digits_and_letters(create_source):
    source = create_source({"drive": np.tile(["4", "f", "r"], 8), "y": np.tile([1.0, 3.0, 7.0], 8)})
    assert dict(pw.fit(y="y", data=source, degree=1).params) == pytest.approx({"1": 1, "drive[f]": 2, "drive[r]": 6})


def test_exclude_omits_a_column(create_source):
    source = create_source(TRIAL)
    assert pw.fit(y="y", data=source, exclude=["g"], degree=1).terms == ["1", "x"]
    assert pw.fit("y ~ .", data=source, exclude="g").terms == ["1", "x"]


def test_drop_rows_counts_from_one_and_includes_incomplete_rows(create_source):
    x, y = np.arange(12.0), np.sin(np.arange(12.0))
    y[1] = np.nan
    model = pw.fit("x", "y", 2, data=create_source({"x": x, "y": y}), drop_rows=[5, 12])
    assert model.coef == pytest.approx(np.polyfit(np.delete(x, [1, 4, 11]), np.delete(y, [1, 4, 11]), 2)[::-1])
    assert (model.n, model.dropped) == (9, 1)


def test_drop_rows_takes_the_numbers_in_the_findings():
    x = np.arange(30.0)
    y = 2 * x + np.random.default_rng(0).normal(0, 0.1, 30) + 9 * (x == 16)
    assert "17" in pw.diagnose(pw.fit(x, y, 1), x, y).findings[0]
    assert not pw.diagnose(pw.fit(x, y, 1, drop_rows=[17]), x, y).findings


def test_drop_rows_removes_a_level_and_narrows_the_range():
    model = pw.fit(["g", "x"], "y", 1, data=TRIAL, drop_rows=[7, 8, 9])
    assert model.terms == ["1", "g[placebo]", "x"]
    assert pw.fit(data=LINE, degree=1, drop_rows=[6]).optimum("max").x == 5


def test_drop_rows_counts_the_rows_of_the_whole_table_in_groups():
    groups = pw.fit_groups("x", "y", by="g", data=TRIAL, degree=1, drop_rows=[6])
    assert groups["low"].coef == pytest.approx([1.5, 0.7])
    assert (groups["placebo"].n, groups["high"].n) == (3, 3)


def test_reference_sets_the_baseline(create_source):
    model = pw.fit(y="y", data=create_source(TRIAL), degree=1, reference={"g": "placebo"})
    assert dict(model.params) == pytest.approx(PLACEBO_PARAMS)


def test_reference_overrides_the_declared_order_and_accepts_a_number():
    frame = pl.DataFrame(TRIAL).cast({"g": pl.Enum(ARMS)})
    assert dict(pw.fit("y ~ g + x", data=frame).params) == pytest.approx(PLACEBO_PARAMS)
    assert "g[low]" not in pw.fit("y ~ g * x", data=frame, reference={"g": "low"}).terms
    assert pw.fit("y ~ C(x)", data=frame, reference={"x": 2}).terms == ["1", "x[1]", "x[3]"]


def test_a_name_in_x_is_not_a_position_in_data():
    assert pw.fit({"c9": TRIAL["x"]}, "y", 1, data=TRIAL, categorical=["c9"]).terms == ["1", "c9[2]", "c9[3]"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"exclude": ["z"]}, "'z'"),
        ({"exclude": ["g", "x"]}, "no columns"),
        ({"x": "x", "exclude": ["g"]}, "exclude"),
        ({"drop_rows": [0]}, "drop_rows"),
        ({"drop_rows": [10]}, "drop_rows"),
        ({"drop_rows": [1.5]}, "drop_rows"),
        ({"reference": {"g": "medium"}}, "'medium'"),
        ({"reference": {"x": 1}}, "categorical"),
        ({"reference": {"z": "low"}}, "'z'"),
    ],
)
def test_an_invalid_selection_is_refused(arguments, message):
    with pytest.raises(pw.InputError, match=message):
        pw.fit(y="y", data=TRIAL, degree=1, **arguments)


@pytest.mark.parametrize("formula", ["y ~ g + x", "y ~ g * x"])
def test_unseen_levels_follow_the_policy(formula):
    model = pw.fit(formula, data=TRIAL, drop_rows=[9])
    rows, by_level = {"g": ["new", "low", None], "x": [2, 2, 2]}, model.predict({"g": ARMS, "x": [2, 2, 2]})
    with pytest.raises(pw.InputError, match="unseen level 'new'"):
        model.predict(rows)
    np.testing.assert_allclose(model.predict(rows, unseen="nan"), [np.nan, by_level[1], np.nan])
    mean = np.average(by_level, weights=[3, 3, 2])
    np.testing.assert_allclose(model.predict(rows, unseen="mean"), [mean, by_level[1], np.nan])


def test_a_float32_sum_is_aliased():
    rng = np.random.default_rng(0)
    a, b = rng.uniform(0, 100, (2, 200)).astype(np.float32)
    y = a + 2.0 * b + rng.normal(size=200)
    model = pw.fit({"a": a, "b": b, "total": a + b}, y, 1)
    assert model.aliased == ["total"]
    assert model.coef[:3] == pytest.approx(np.linalg.lstsq(np.c_[np.ones(200), a, b], y)[0])


@pytest.mark.parametrize("names", [["a", "b"], ["b", "a"]])
def test_an_undetermined_prediction_warns_and_has_no_bounds(names):
    a = np.arange(1, 7)
    model = pw.fit(names, "y", 1, data={"a": a, "b": 2 * a + 1, "y": [3.1, 4.9, 7.2, 8.8, 11.1, 13]})
    assert np.isfinite(model.interval({"a": 2, "b": 5})).all()
    with pytest.warns(pw.ExtrapolationWarning):
        model.predict({"a": 2, "b": 12})
    with pytest.warns(pw.ExtrapolationWarning):
        assert tuple(model.interval({"a": 2, "b": 12})) == (-np.inf, np.inf)


def test_a_file_that_grows_between_passes_is_fitted_as_first_read_or_refused(tmp_path, monkeypatch):
    path, iter_frames = tmp_path / "log.csv", FileSource.iter_frames
    path.write_text("x,y\n" + "".join(f"{x},{np.sin(x) + x}\n" for x in range(60_000)))

    def append_after_reading(*arguments):
        yield from iter_frames(*arguments)
        with path.open("a") as file:
            file.write("5,1000000\n")

    expected = pw.fit(data=path, degree=1, cov_type="HC3")
    monkeypatch.setattr(FileSource, "iter_frames", append_after_reading)
    assert_models_equal(pw.fit(data=path, degree=1, cov_type="HC3"), expected)
    monkeypatch.setattr(reader, "_MAX_CACHED_BYTES", 0)
    with pytest.raises(pw.InputError, match="modified"):
        pw.fit(data=path, degree=1, cov_type="HC3")


@pytest.mark.parametrize(("formula", "terms"), [("y ~ . - id", ["1", "x"]), ("y ~ . + id", ["1", "x", "id"])])
def test_a_column_named_in_a_formula_is_not_reported_as_skipped(formula, terms):
    x, y = np.random.default_rng(0).normal(size=(2, 40))
    model = pw.fit(formula, data={"x": x, "id": np.arange(40), "y": y})
    assert (model.terms, model.skipped) == (terms, {})
