"""Each of several responses gets the model that it gets alone."""

import pickle
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import polywise as pw
from tests.support.models import assert_models_equal

pytestmark = pytest.mark.filterwarnings("ignore::polywise.FitWarning", "ignore::polywise.ExtrapolationWarning")

NAMES = ["line", "cubic", "growth"]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x, z, group = rng.uniform(1, 4, 120), rng.normal(size=120), rng.choice(["a", "b", "c"], 120)
    noise = rng.normal(0, 0.05, (3, 120))
    columns = {"x": x, "z": z, "g": group, "w": rng.uniform(1, 2, 120), "line": 1 + 2 * x + noise[0]}
    frame = pd.DataFrame(columns | {"cubic": (x - 2) ** 3 + noise[1], "growth": np.exp(x + noise[2] + (group == "b"))})
    frame.loc[[3, 70], "cubic"] = frame.loc[[5], "growth"] = frame.loc[[9], "z"] = np.nan
    return frame


def split_frame(frame):
    return [frame[:50], frame[50:90], frame[90:]]


def assert_fits_equal(responses, fit_alone, keys=NAMES):
    assert isinstance(responses, pw.Responses)
    assert list(responses) == list(keys)
    for key in keys:
        expected = fit_alone(key)
        assert_models_equal(responses[key], expected, rtol=1e-10, atol=1e-12)
        assert responses[key].skipped == expected.skipped


@pytest.mark.parametrize(
    ("x", "options"),
    [
        ("x", {}),
        ("x", {"degree": 2}),
        ("log(x)", {"degree": 2, "weights": "w"}),
        ("x", {"degree": 1, "weights": "1/(1 + y^2)"}),
        ("x", {"degree": 2, "sigma": 0.1, "drop_rows": [2, 4]}),
        ("x", {"degree": 2, "intercept": False}),
        ("x", {"degree": 2, "through": [(1, 3)]}),
        ("x", {"degree": 3, "ridge": "auto"}),
        ("x", {"degree": 3, "lasso": "auto"}),
        ("x", {"weights": "auto"}),
        ("x", {"degree": 2, "loss": "huber"}),
        ("x", {"degree": 2, "quantile": 0.7}),
        ("x", {"degree": 2, "cov_type": "HC1"}),
        ("x", {"degree": 2, "cluster": "g"}),
        ("x", {"degree": 2, "extrapolate": "linear"}),
        (["x", "z", "g"], {}),
        (["x", "z", "g"], {"degree": 2, "reference": {"g": "c"}}),
        (None, {"terms": ["x", "x*g", "sin(z)"]}),
    ],
)
@pytest.mark.parametrize("is_split", [False, True])
def test_every_option_gives_the_separate_fits(frame, x, options, is_split):
    data = split_frame(frame) if is_split else frame
    responses = pw.fit(x, NAMES, data=data, **options)
    assert_fits_equal(responses, lambda name: pw.fit(x, name, data=data, **options))
    expected = np.column_stack([model.predict(frame) for model in responses.values()])
    np.testing.assert_array_equal(responses.predict(iter(split_frame(frame))), expected)


@pytest.mark.parametrize("x", ["x", ["x", "g"]])
@pytest.mark.parametrize("kind", ["csv", "iterator", "lazy", "dask"])
def test_every_source_gives_the_separate_fits(frame, tmp_path, kind, x):
    frame.to_csv(tmp_path / "rows.csv", index=False)
    open_rows = {
        "csv": lambda: tmp_path / "rows.csv",
        "iterator": lambda: iter(split_frame(frame)),
        "lazy": lambda: pl.from_pandas(frame).lazy(),
        "dask": lambda: dd.from_pandas(frame, npartitions=3),
    }[kind]
    keys = ["line", "cubic", "log(growth/w)"]
    assert_fits_equal(pw.fit(x, keys, data=open_rows()), lambda key: pw.fit(x, key, data=open_rows()), keys)


def test_a_fixed_degree_reads_the_rows_once(frame):
    reads = []

    class CountedFrame(dict):
        def __getitem__(self, name):
            reads.append(name)
            return super().__getitem__(name)

    pw.fit("x", NAMES, 2, data=[frame, CountedFrame(frame.items())])
    assert sorted(reads) == sorted(["x", *NAMES])


@pytest.mark.parametrize(
    "convert", [np.array, np.asfortranarray, np.ndarray.tolist, pd.DataFrame, np.ma.masked_invalid]
)
def test_an_array_is_keyed_by_index(frame, convert):
    x, y = frame["x"].to_numpy(), frame[NAMES].to_numpy()
    assert_fits_equal(pw.fit(x, convert(y), 2), lambda index: pw.fit(x, y[:, index], 2), range(3))


@pytest.mark.parametrize(
    "convert",
    [pd.DataFrame, pl.from_pandas, lambda frame: dict(frame.items()), lambda frame: [frame[name] for name in frame]],
)
def test_a_frame_is_keyed_by_name(frame, convert):
    assert_fits_equal(pw.fit(frame["x"], convert(frame[NAMES])), lambda name: pw.fit(frame["x"], frame[name]))


def test_one_column_stays_a_model(frame):
    for y in (["line"], frame[["line"]], frame[["line"]].to_numpy()):
        assert isinstance(pw.fit("x", y, 1, data=frame), pw.Model)


def test_cbind_lists_the_responses_of_a_formula(frame):
    data = frame.rename(columns={"line": "a ~ b"})
    responses = pw.fit("cbind(`a ~ b`, log(growth)) ~ x * g", data=data)
    formulas = {"a ~ b": "`a ~ b` ~ x * g", "log(growth)": "log(growth) ~ x * g"}
    assert_fits_equal(responses, lambda key: pw.fit(formulas[key], data=data), formulas)


def test_no_response_is_a_default_predictor(frame):
    data = frame[["x", "g", *NAMES]]
    for responses in (
        pw.fit(y=NAMES, degree=1, data=data),
        pw.fit(y=data.columns[2:], degree=1, data=data),
        pw.fit(y=data[NAMES], degree=1, data=data),
        pw.fit(y=["line", "cubic", "log(growth)"], degree=1, data=data),
        pw.fit("cbind(line, cubic, growth) ~ .", data=data),
    ):
        assert responses.terms == pw.fit(["x", "g"], "line", 1, data=data).terms


def test_each_response_keeps_its_degree_and_rows(frame):
    responses = pw.fit("x", ["line", "cubic"], data=frame)
    table = responses.table()
    assert table.columns == ["response", "degree", "n", "r2", "rmse", *responses["cubic"].terms]
    assert (table["degree"].tolist(), table["n"].tolist()) == ([1, 3], [120, 118])
    np.testing.assert_array_equal(responses.coef.T, [[*responses["line"].coef, 0, 0], responses["cubic"].coef])
    assert np.isnan(table["x^3"][0])
    assert responses.predict(2.0).tolist() == [model.predict(2.0) for model in responses.values()]
    assert "cubic" in repr(responses)


def test_a_level_that_one_response_lacks_is_unseen_for_it(frame):
    data = frame.assign(line=frame["line"].where(frame["g"] != "c"))
    responses, row = pw.fit(["x", "g"], NAMES, 1, data=data), {"x": [2.0], "g": ["c"]}
    assert np.isnan(responses.predict(row, unseen="nan")).tolist() == [[True, False, False]]
    assert responses.predict(row, unseen="mean")[0, 0] == responses["line"].predict(row, unseen="mean")[0]
    with pytest.raises(pw.InputError, match="unseen level"):
        responses.predict(row)


def test_warnings_are_not_repeated(frame):
    data = frame[["x", *NAMES]].assign(twice=2 * frame["x"], id=np.arange(120))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pw.fit(y=NAMES, degree=2, data=data).predict({"x": 100, "twice": 200})
    dropped, skipped, aliased, extrapolated = caught
    assert "2 for 'cubic', 1 for 'growth'" in str(dropped.message)
    assert str(skipped.message).startswith("Skipped")
    assert str(aliased.message).startswith("Rank-deficient")
    assert extrapolated.category is pw.ExtrapolationWarning


@pytest.mark.parametrize("degree", ["auto", 2])
def test_saving_and_pickling_keep_every_model(frame, tmp_path, degree):
    for responses in (pw.fit(["x", "g"], NAMES, degree, data=frame), pw.fit(frame["x"], frame[NAMES].values, degree)):
        responses.save(tmp_path / "models.json")
        for restored in (pw.load(tmp_path / "models.json"), pickle.loads(pickle.dumps(responses))):
            assert list(restored) == list(responses)
            np.testing.assert_array_equal(restored.coef, responses.coef)
            for key in responses:
                assert_models_equal(restored[key], responses[key])


def test_accumulators_take_several_responses(frame):
    first, second, third = split_frame(frame[["x", "g", *NAMES]])
    accumulator = pw.Accumulator(2).update(y=NAMES, data=first).update(y=NAMES, data=iter([second]))
    accumulator.merge(pickle.loads(pickle.dumps(pw.Accumulator(2).update(y=NAMES, data=third))))
    with pytest.raises(pw.InputError, match="Give the same y"):
        accumulator.update(["x", "g"], "line", data=first)
    assert_fits_equal(accumulator.fit(), lambda name: pw.fit(["x", "g"], name, 2, data=frame))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["line", "LINE"], "more than once"),
        (["line", "cubik"], "Did you mean 'cubic'"),
        (["line", "g"], "'g' must hold numbers"),
        (["line", "2"], "constant"),
        (["line", "empty"], "Response 'empty': There are no rows"),
        (["line", "infinite"], "Response 'infinite': .*row 1, holds inf"),
        (np.ones((7, 2)), "lengths differ"),
    ],
)
@pytest.mark.parametrize("is_split", [False, True])
def test_an_error_names_its_cause(frame, y, message, is_split):
    data = frame.assign(empty=np.nan, infinite=np.inf)
    with pytest.raises(pw.InputError, match=message):
        pw.fit("x", y, 1, data=split_frame(data) if is_split else data)


def test_other_entry_points_refuse_several_responses(frame):
    for call in (
        lambda: pw.fit_groups("x", NAMES, "g", data=frame),
        lambda: pw.fit_groups("cbind(line, cubic) ~ x", by="g", data=frame),
        lambda: pw.compare_degrees(frame["x"], frame[NAMES].to_numpy()),
    ):
        with pytest.raises(pw.InputError, match="takes one response"):
            call()
