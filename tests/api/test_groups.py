import datetime as dt
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

import polywise as pw


@pytest.fixture(scope="module")
def plates():
    """Shuffled groups of many sizes, one of them past the switch between kernels, on x like years."""
    rng = np.random.default_rng(0)
    plate = rng.permutation(np.repeat(np.arange(12), [9, 30, 50, 12, 3000, 300, 8, 40, 64, 33, 20, 256]))
    x, z, noise = rng.uniform(-1, 1, (3, len(plate)))
    return pd.DataFrame(
        {
            "plate": plate,
            "x": 2000 + 10 * x,
            "z": z,
            "day": np.datetime64("2024-01-01") + (300 * z).astype("timedelta64[D]"),
            "kind": rng.choice(["a", "b", "c"], len(plate), p=[0.1, 0.5, 0.4]),
            "w": rng.integers(1, 5, len(plate)),
            "y": plate + x ** (plate % 4) + z + 0.1 * noise,
        }
    )


def test_equals_numpy_in_each_group(plates):
    groups = pw.fit_groups("z", "y", by="plate", data=plates, degree=2, weights="w")
    table = groups.table()
    assert list(groups) == list(table["plate"]) == list(range(12))
    for plate, rows in plates.groupby("plate"):
        expected = np.polyfit(rows.z, rows.y, 2, w=np.sqrt(rows.w))[::-1]
        assert groups[plate].coef == pytest.approx(expected, rel=1e-9)
        assert [table[term][plate] for term in ("1", "z", "z^2")] == pytest.approx(expected, rel=1e-9)


@pytest.mark.filterwarnings("ignore::polywise.FitWarning")
@pytest.mark.parametrize(
    ("x", "options"),
    [
        ("x", {}),
        ("x", {"counts": "w"}),
        (["x", "z"], {"sigma": "w"}),
        (["x", "z"], {"degree": 3}),
        (["x", "kind"], {"degree": 1}),
        ("day", {"degree": 2}),
        ("x", {"intercept": False}),
        ("x", {"degree": 2, "through": [(2000, 1)]}),
        (["x", "z"], {"degree": 2, "ridge": 0.5}),
        (None, {"terms": ["x", "x*z"]}),
    ],
)
def test_each_model_and_table_row_is_what_fit_gives(plates, x, options):
    groups = pw.fit_groups(x, "y", by="plate", data=plates, **options)
    table, predicted = groups.table(), groups.predict(plates)
    for plate, rows in plates.groupby("plate"):
        single_fit = pw.fit(x, "y", data=rows, **options)
        assert str(groups[plate]) == str(single_fit)
        assert predicted[rows.index] == pytest.approx(single_fit.predict(rows), rel=1e-9)
        assert [table[term][plate] for term in single_fit.terms] == pytest.approx(single_fit.coef, rel=1e-9)
        statistics = ("degree", "n", "r2", "rmse")
        assert [table[name][plate] for name in statistics] == pytest.approx(
            [getattr(single_fit, name) for name in statistics]
        )


def test_a_small_or_empty_group_is_named_and_affects_no_other():
    data = {
        "g": ["big"] * 4 + ["tiny"] * 2 + ["void", None],
        "x": [0, 1, 2, 3, 0, 1, 5, 1],
        "y": [1, 2, 5, 10, 3, 5, None, 1],
    }
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        groups = pw.fit_groups("x", "y", by="g", data=data, degree=2)
    dropped, small, empty = (str(warning.message) for warning in caught)
    assert ("2 rows" in dropped, "'tiny'" in small, "'void'" in empty) == (True, True, True)
    assert {key: list(model.coef) for key, model in groups.items()} == {"big": [1, 0, 1], "tiny": [3, 2, 0]}
    assert groups.predict(data) == pytest.approx([1, 2, 5, 10, 3, 5, np.nan, np.nan], nan_ok=True)
    with pytest.raises(pw.InputError, match="no model for the group 'new'"):
        groups.predict({"g": ["new"], "x": [1]})


@pytest.mark.parametrize(
    "keys",
    [
        [-5, 2**40],
        [3, 4],
        [0.5, 2.0],
        ["007", "7"],
        ["1", "A"],
        [False, True],
        [dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 2, 6)],
    ],
)
@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
def test_keys_of_any_kind_save_load_and_predict(keys, frame, tmp_path):
    data = frame({"g": keys[::-1] * 2, "x": [0, 0, 1, 1], "y": [1, 0, 4, 2]})
    groups = pw.fit_groups(y="y", by="g", data=data, degree=1)
    groups.save(tmp_path / "groups.json")
    for copy in (groups, pw.load(tmp_path / "groups.json"), pickle.loads(pickle.dumps(groups))):
        assert list(copy) == keys
        assert list(copy[keys[1]].coef) == [1, 3]
        assert list(copy.predict(data)) == [1, 0, 4, 2]
        assert list(copy.table().to_polars()["x"]) == [2, 3]


def test_several_key_columns_and_batches(plates, tmp_path):
    rows = plates[plates.plate.isin([4, 5])]
    rows.to_csv(tmp_path / "plates.csv", index=False)
    expected = {key: np.polyfit(batch.z, batch.y, 1)[::-1] for key, batch in rows.groupby(["plate", "kind"])}
    for data in (rows, tmp_path / "plates.csv", (batch for _, batch in rows.groupby("kind"))):
        groups = pw.fit_groups("z", "y", by=["plate", "kind"], data=data, degree=1)
        assert list(groups) == list(expected)
        assert np.array([model.coef for model in groups.values()]) == pytest.approx(np.array([*expected.values()]))


def test_infinity_is_named_by_its_own_row():
    with pytest.raises(pw.InputError, match="row 3"):
        pw.fit_groups([1, 2, np.inf, 4], [1, 2, 3, 4], by=[2, 1, 1, 2], degree=1)


@pytest.mark.parametrize(
    "keys",
    [
        np.array([127, -128, 0], np.int8),
        np.array([2**64 - 1, 2**64 - 4, 2**64 - 2], np.uint64),
        np.array([2**62, -(2**62), 7]),
        np.array([5, 3, 4]),
        pd.Categorical([5, 3, 4], categories=[5, 4, 3]),
    ],
    ids=str,
)
def test_integer_keys_of_any_type_come_sorted(keys):
    rows, x = np.tile([0, 1, 2], 30), np.arange(90.0)
    groups = pw.fit_groups(x, (rows + 1) * x, by=keys[rows], degree=1)
    assert list(groups) == sorted(keys.tolist())
    assert [groups[key].coef[1] for key in keys.tolist()] == pytest.approx([1, 2, 3])


@pytest.mark.parametrize(
    "keys",
    [
        pd.date_range("2024-03-09", periods=2, tz="US/Eastern"),
        pd.period_range("2020-01", periods=2, freq="M"),
        pd.to_timedelta([1, 30], "h"),
        np.array([0.1, 0.7], np.float32),
        np.array([dt.date(2024, 1, 1), dt.date(2024, 1, 2)]),
    ],
    ids=["zoned", "periods", "durations", "float32", "dates"],
)
def test_a_group_is_found_by_the_key_that_was_given(keys, tmp_path):
    rows, x = np.arange(20) % 2, np.arange(20.0)
    groups = pw.fit_groups(x, (rows + 1) * x, by=pd.Series(keys[rows]), degree=1)
    groups.save(tmp_path / "groups.json")
    for actual in (groups, pw.load(tmp_path / "groups.json")):
        assert len(repr(actual).splitlines()) == 3
        assert [actual[key].coef[1] for key in [*keys, *actual]] == pytest.approx([1, 2, 1, 2])


def test_keys_may_be_a_list_of_series(plates):
    by_series, by_names = (
        pw.fit_groups("z", "y", by, 0, data=plates) for by in ([plates.w, plates.kind], ["w", "kind"])
    )
    assert list(by_series) == list(by_names)
    assert by_series[1, "a"].coef == pytest.approx(plates.query("w == 1 and kind == 'a'").y.mean())
