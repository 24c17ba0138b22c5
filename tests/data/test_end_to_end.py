"""Offsets, formats and level order hold in memory, in files, across partitions and in saved models."""

import functools

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import polywise as pw
from polywise.cli import main


def fit_accumulator(parts, directory):
    accumulator = pw.Accumulator(degree=1)
    for part in parts:
        accumulator.update(y="y", data=part)
    return accumulator.fit()


def fit_dask(parts, directory):
    with dask.config.set({"scheduler": "synchronous", "dataframe.convert-string": False}):
        frame = dd.from_delayed([dask.delayed(part) for part in parts], meta=parts[0][:0], verify_meta=False)
        return pw.fit(y="y", degree=1, data=frame)


def fit_files(parts, directory, suffix):
    for index, part in enumerate(parts):
        getattr(part, f"to_{suffix}")(directory / f"{index}.{suffix}", index=False)
    return pw.fit(y="y", degree=1, data=str(directory / f"*.{suffix}"))


def fit_memory(parts, directory):
    return pw.fit(y="y", degree=1, data=pd.concat(parts, ignore_index=True))


def fit_and_reload(parts, directory):
    fit_memory(parts, directory).save(directory / "model.json")
    return pw.load(directory / "model.json")


FIT_FUNCTIONS = {
    "memory": fit_memory,
    "list": lambda parts, _: pw.fit(y="y", degree=1, data=parts),
    "iterator": lambda parts, _: pw.fit(y="y", degree=1, data=iter(parts)),
    "accumulator": fit_accumulator,
    "dask": fit_dask,
    "csv": functools.partial(fit_files, suffix="csv"),
    "parquet": functools.partial(fit_files, suffix="parquet"),
    "saved": fit_and_reload,
}


@pytest.fixture(params=FIT_FUNCTIONS)
def path_name(request):
    return request.param


@pytest.fixture
def fit_parts(path_name, tmp_path):
    """Return a function that fits a line to `columns`, split before the row `boundary`."""

    def fit_columns(columns, boundary):
        frame = pd.DataFrame(columns)
        return FIT_FUNCTIONS[path_name]([frame[:boundary], frame[boundary:]], tmp_path)

    return fit_columns


def test_a_large_integer_response_has_slope_one(fit_parts):
    x = np.arange(1000)
    model = fit_parts({"x": x, "y": 2**60 + x}, 700)
    assert_allclose(model.coef, [2.0**60, 1], rtol=1e-13)
    assert model.predict(512) == 2.0**60 + 512
    assert model.evaluate(x, 2**60 + x + 3).rmse == pytest.approx(3)


def test_a_large_integer_predictor_keeps_every_digit(fit_parts):
    steps = np.arange(1000)[::-1]
    model = fit_parts({"x": 2**60 + steps, "y": 2.0 * steps + 1}, 300)
    assert_allclose(model.coef, [1 - 2.0**61, 2], rtol=1e-13)
    assert_allclose(model.predict([2**60 + 7, 2**60 + 901]), [15, 1803], rtol=1e-13)


@pytest.mark.parametrize("boundary", [1, 5])
def test_timestamps_keep_their_nanoseconds(fit_parts, boundary):
    x = np.datetime64("2024-03-01T12:00", "ns") + np.arange(8) * np.timedelta64(250, "ns")
    model = fit_parts({"x": x, "y": [0.1, 0.6, 1.0, 1.6, 2.1, 2.4, 3.0, 3.5]}, boundary)
    assert_allclose(model.predict(x[:2]), [0.1, 0.58214285714], rtol=1e-10)
    assert model.coef[0] == pytest.approx(0.1, rel=1e-10)


def test_a_duration_can_be_the_response(fit_parts):
    y = pd.to_timedelta([30, 36, 42, 48], unit="h")
    model = fit_parts({"x": [1, 2, 3, 4], "y": y}, 2)
    assert_allclose(model.coef, [1, 0.25], rtol=1e-13)
    assert model.evaluate([1, 2, 3, 4], y).rmse == pytest.approx(0, abs=1e-14)


@pytest.mark.parametrize("path_name", [name for name in FIT_FUNCTIONS if name not in ("csv", "parquet")])
def test_the_declared_order_gives_the_reference_level(fit_parts):
    levels = ["placebo", "low", "high"]
    columns = {
        "g": pd.Categorical(np.repeat(levels, 3)[::-1], levels),
        "x": [3, 2, 1] * 3,
        "y": [1.1, 2.0, 2.9, 2.2, 2.9, 4.1, 3.9, 5.2, 6.0][::-1],
    }
    model = fit_parts(columns, 5)
    assert model.terms == ["1", "g[low]", "g[high]", "x"]
    assert_allclose(model.coef, [0.0666666667, 1.0666666667, 3.0333333333, 0.9666666667], rtol=1e-9)


@pytest.mark.filterwarnings("ignore:.*letter case")
def test_case_variants_are_one_level(fit_parts):
    model = fit_parts({"g": ["Good", "Poor"] * 2 + ["poor", "good"] * 2, "y": [1, 5, 3, 7, 5, 1, 7, 3]}, 4)
    assert model.terms == ["1", "g[Poor]"]
    assert_allclose(model.predict(["GOOD", "poor"]), [2, 6])


@pytest.mark.parametrize("step", [1, -1])
def test_a_later_partition_corrects_an_assumed_decimal_mark(fit_parts, path_name, step):
    columns = {"x": ["1.250", "2.500", "3.750", "4.000,5", "5.000,5", "6.000,5"][::step]}
    columns["y"] = [1250, 2500, 3750, 4000.5, 5000.5, 6000.5][::step]
    # These cannot parse the first part again, and each text file has a decimal mark of its own.
    if path_name == "csv" or (step == 1 and path_name in ("iterator", "accumulator", "parquet")):
        with pytest.raises(pw.InputError, match="decimal mark"):
            fit_parts(columns, 3)
    else:
        assert_allclose(fit_parts(columns, 3).coef, [0, 1], atol=1e-10)


def test_one_partition_proves_the_date_order_for_the_others(fit_parts):
    model = fit_parts({"x": ["30/01/2024", "31/01/2024", "01/02/2024", "03/02/2024"], "y": [0, 1, 2, 4]}, 2)
    assert model.predict(["04/02/2024"]) == pytest.approx([5])


@pytest.mark.parametrize(("name", "other_name"), ["xy", "yx"])
def test_partitions_with_different_units_are_rejected(fit_parts, name, other_name):
    with pytest.raises(pw.InputError, match=r"(?=.*kg)(?=.*lb)"):
        fit_parts({name: ["1 kg", "2 kg", "3 kg", "4 lb", "5 lb", "6 lb"], other_name: [1, 2, 3, 4, 5, 6]}, 3)


def test_new_rows_must_have_the_fitted_unit(fit_parts):
    model = fit_parts({"x": ["1 kg", "2 kg", "3 kg", "4 kg"], "y": ["2 cm", "4 cm", "6 cm", "8 cm"]}, 2)
    assert model.predict(5) == model.predict(["5 kg"])[0] == pytest.approx(10)
    with pytest.raises(pw.InputError, match=r"'lb'.*'kg'"):
        model.predict(["5 lb"])
    for function in (model.evaluate, functools.partial(pw.diagnose, model)):
        with pytest.raises(pw.InputError, match=r"'mm'.*'cm'"):
            function(data={"x": [1, 2, 3], "y": ["20 mm", "40 mm", "60 mm"]})


@pytest.mark.filterwarnings("ignore:.*read as dates")
def test_integer_dates_are_dates_at_predict_too(fit_parts):
    model = fit_parts({"date": [20240130, 20240131, 20240201, 20240203], "y": [0, 1, 2, 4]}, 2)
    assert model.predict(20240202) == model.predict(np.datetime64("2024-02-02")) == pytest.approx(3)


def test_a_sentinel_in_a_frame_is_rejected():
    frame = pl.DataFrame({"x": [1, 2, 3, 4, 5], "y": [2.0, 4.0, -9999.0, 8.0, 10.0]})
    with pytest.raises(pw.InputError, match="--missing -9999"):
        pw.fit("x", "y", 1, data=frame)
    assert pw.fit("x", frame["y"].to_numpy(), 1, data=frame).n == 5


def test_large_integer_group_keys_stay_distinct():
    keys = [1234567890123456789, 1234567890123456790]
    frame = pl.DataFrame({"g": [*keys * 3, None], "x": [1, 1, 2, 2, 3, 3, 4], "y": [1, 2, 2, 4, 3, 6, 0]})
    with pytest.warns(pw.FitWarning):
        groups = pw.fit_groups("x", "y", "g", 1, data=frame)
    assert {key: groups[key].coef[1] for key in groups} == pytest.approx(dict(zip(keys, [1, 2], strict=True)))


@pytest.mark.parametrize(
    ("fit_name", "flags", "new_name", "expected_status", "expected_text"),
    [
        ("kg", [], "lb_new", 2, "'lb', but the model was fitted on values in 'kg'"),
        ("percent", [], "fraction_new", 0, "fitted in %"),
        ("marker", ["--missing", "-200"], "marker_new", 0, "-200,,"),
    ],
)
@pytest.mark.filterwarnings("default")
def test_the_command_line_applies_the_saved_format(
    fit_name, flags, new_name, expected_status, expected_text, reference_data, tmp_path, capfd
):
    directory, model_path = reference_data / "misread", str(tmp_path / "model.json")
    assert main(["fit", str(directory / f"{fit_name}.csv"), "--degree", "1", "--save", model_path, *flags]) == 0
    capfd.readouterr()
    assert main(["predict", model_path, str(directory / f"{new_name}.csv")]) == expected_status
    assert expected_text in "".join(capfd.readouterr())
