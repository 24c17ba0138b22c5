"""Every form of input gives the same model, and none is changed."""

import decimal
import fractions

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polywise as pw
from support.oracle import ExactFit

X = np.random.default_rng(0).integers(0, 120, (30, 2))
Y = np.random.default_rng(1).integers(0, 120, 30)
FRAME = pd.DataFrame(
    {
        "a": X[:, 0],
        "day": np.datetime64("2024-02-01", "s") + X[::-1, 1].astype("timedelta64[D]"),
        "kind": ["r"] * 12 + ["q", "r"] * 5 + ["p"] * 8,
        "y": Y,
    }
)
PARTS = [FRAME[:0], FRAME[:1], FRAME[1:12], FRAME[12:]]

ARRAYS = {
    **{
        name: lambda values, name=name: values.astype(name)
        for name in ("int8", "uint8", "int16", "int32", "uint32", "uint64", "float16", "float32", "longdouble", ">f8")
    },
    "objects": lambda values: values.astype(object),
    "lists": lambda values: values.tolist(),
    "text": lambda values: values.astype(str),
    "decimals": np.frompyfunc(decimal.Decimal, 1, 1),
    "fractions": np.frompyfunc(fractions.Fraction, 1, 1),
    "column-major": lambda values: np.asfortranarray(values, float),
    "strided": lambda values: values.repeat(3, axis=0)[::3],
    "backwards": lambda values: values[::-1].astype(float)[::-1],
    "unaligned": lambda values: np.frombuffer(b" " + values.astype(float).tobytes(), offset=1).reshape(values.shape),
    "masked": np.ma.array,
}
COLUMNS = {
    "pandas": pd.Series,
    "nullable": lambda values: pd.Series(values, dtype="Int64"),
    "pandas on arrow": lambda values: pd.Series(values, dtype="int64[pyarrow]"),
    "index": pd.Index,
    "polars": pl.Series,
    "arrow": pa.array,
    "chunked": lambda values: pa.chunked_array([values[:7], values[7:]]),
    "tuple": tuple,
}


def write_csv_files(directory, parts):
    for number, part in enumerate(parts):
        part.to_csv(directory / f"{number}.csv", index=False)
    return directory


TABLES = {
    "pandas": lambda _: FRAME,
    "categories": lambda _: FRAME.astype({"kind": pd.CategoricalDtype(["p", "unused", "q", "r"])}),
    "pandas on arrow": lambda _: FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "polars": lambda _: pl.from_pandas(FRAME),
    "enum": lambda _: pl.from_pandas(FRAME).cast({"kind": pl.Enum(["p", "q", "r"])}),
    "lazy": lambda _: pl.from_pandas(FRAME).lazy(),
    "arrow": lambda _: pa.table(FRAME),
    "arrow reader": lambda _: pa.table(FRAME).to_reader(7),
    "dict": lambda _: FRAME.to_dict("list"),
    "records": lambda _: FRAME.to_dict("records"),
    "structured": lambda _: FRAME.to_records(index=False),
    "list": lambda _: PARTS,
    "iterator": lambda _: (part[part.columns[::-1]] if len(part) else part for part in PARTS),
    "path": lambda directory: write_csv_files(directory, [FRAME]) / "0.csv",
    "glob": lambda directory: str(write_csv_files(directory, PARTS[1:]) / "*.csv"),
}


@pytest.mark.parametrize("form", ARRAYS)
def test_arrays_of_any_type_and_layout(form):
    x, y, exact = ARRAYS[form](X), ARRAYS[form](Y), ExactFit(X, Y, 3, weights=Y)
    model = pw.fit(x, y, 3, weights=y)
    assert_allclose(model.coef, exact.coef, rtol=1e-12)
    assert_allclose(model.predict(x), exact.fitted, rtol=1e-12)


@pytest.mark.parametrize("form", COLUMNS)
def test_series_of_any_library(form):
    x, y, exact = COLUMNS[form](X[:, 0].copy()), COLUMNS[form](Y), ExactFit(X[:, 0], Y, 2)
    assert_allclose(pw.fit(x, y, 2).predict(x), exact.fitted, rtol=1e-13)


@pytest.mark.parametrize("form", TABLES)
def test_tables_with_a_date_and_a_text_column(form, tmp_path):
    days = (FRAME.day - FRAME.day.min()).dt.days
    design = np.column_stack([FRAME.kind == "q", FRAME.kind == "r", FRAME.a, days])
    exact = ExactFit(design, Y, [(), (0,), (1,), (2,), (3,), (2, 2), (2, 3), (3, 3)])
    model = pw.fit(y="y", degree=2, data=TABLES[form](tmp_path))
    assert model.terms == ["1", "kind[q]", "kind[r]", "a", "day", "a^2", "a*day", "day^2"]
    assert_allclose(model.coef, exact.coef, rtol=1e-12)
    assert_allclose(model.stderr, exact.stderr, rtol=1e-12)
    assert_allclose(model.predict(TABLES[form](tmp_path)), exact.fitted, rtol=1e-12)
    assert model.evaluate(data=TABLES[form](tmp_path)).r2 == pytest.approx(exact.r2, rel=1e-12)


def test_a_lazy_frame_of_several_batches_beside_an_array():
    x = np.arange(600_000) % 1000
    y = np.cos(x / 300)
    model = pw.fit("x", y, 3, data=pl.LazyFrame({"x": x}))
    assert_allclose(model.coef, ExactFit(x[:1000], y[:1000], 3).coef, rtol=1e-10)
    assert model.n == 600_000


@pytest.mark.parametrize("labels", [pd.Categorical, lambda codes: pd.Series(codes, dtype="category")])
def test_categories_that_are_numbers_are_still_labels(labels):
    assert pw.fit(labels([10, 2, 2, 10, 7]), [1, 2, 3, 4, 5]).terms == ["1", "x[7]", "x[10]"]


def test_durations_keep_their_nanoseconds():
    model = pw.fit(np.array([0, 300, 1500], "timedelta64[ns]"), [0, 3, 15], 1)
    assert model.predict(np.timedelta64(1, "us")) == pytest.approx(10, rel=1e-14)


@pytest.mark.parametrize(
    ("options", "terms"),
    [
        ({"degree": 0}, "1"),
        ({"degree": 2, "interactions": False}, "1 x0 x1 x0^2 x1^2"),
        ({"degree": {"x0": 3, 1: 1}}, "1 x0 x1 x0^2 x0*x1 x0^3 x0^2*x1"),
        ({"degree": {"x0": 3, "x1": 1}, "interactions": False}, "1 x0 x1 x0^2 x0^3"),
        ({"terms": ["x1 * x0", "x1**3", "`x0`"]}, "1 x0 x0*x1 x1^3"),
    ],
)
def test_options_select_exactly_their_terms(options, terms):
    model = pw.fit(X, Y, **options)
    assert model.terms == terms.split()
    factors = [[factor.partition("^") for factor in term.split("*") if term != "1"] for term in model.terms]
    monomials = [tuple(int(name[1]) for name, _, power in term for _ in range(int(power or 1))) for term in factors]
    assert_allclose(model.coef, ExactFit(X, Y, monomials).coef, rtol=1e-12)


def test_predictions_have_the_shape_of_the_input():
    curve, surface, column = pw.fit(X[:, 0], Y, 2), pw.fit(X, Y, 2), pw.fit(X, Y[:, None], 2)
    assert np.ndim(curve.predict(50)) == np.ndim(curve.derivative(50)) == np.ndim(curve.interval(50)[0]) == 0
    assert surface.predict([50, 60]) == surface.predict([[50, 60]])[0] == surface.predict({"x1": 60, "x0": 50})
    assert (surface.predict(X).shape, column.predict(X).shape, curve.predict([]).shape) == ((30,), (30, 1), (0,))
    assert pw.fit(X.tolist(), Y[:, None].tolist(), 1).predict(X).shape == (30, 1)


def test_slopes_are_those_of_the_coefficients():
    model = pw.fit(["a", "day"], "y", 2, data=FRAME)
    (_, a, day, a2, both, day2), days = model.coef, (FRAME.day - FRAME.day.min()).dt.days
    expected = [a + 2 * a2 * FRAME.a + both * days, day + both * FRAME.a + 2 * day2 * days]
    assert_allclose(model.derivative(FRAME), np.transpose(expected), rtol=1e-11)


def test_evaluate_follows_its_definitions_on_new_rows():
    model = pw.fit(X[:15], Y[:15], 1)
    fitted, scores = model.predict(X[15:]), model.evaluate(X[15:], Y[15:])
    errors = fitted - Y[15:]
    mse = np.mean(errors**2)
    assert_allclose(
        scores, [1 - mse / Y[15:].var(), mse**0.5, mse, abs(errors).mean(), errors.mean(), fitted.var(), 15]
    )


@pytest.mark.filterwarnings("ignore::polywise.FitWarning")
@pytest.mark.parametrize("rows", [50, 5000])
@pytest.mark.parametrize("argument", ["weights", "sigma", "counts"])
def test_inputs_are_neither_modified_nor_retained(argument, rows):
    inputs = np.random.default_rng(0).uniform(1, 2, (rows, 4))
    inputs[3, 0] = inputs[5, 2] = np.nan
    before, x, y, weighting = inputs.copy(), inputs[:, :2], inputs[:, 2], {argument: inputs[:, 3]}
    model = pw.fit(x, y, 2, **weighting)
    pw.fit(x, y, **weighting), pw.compare_degrees(x, y, cv=3, **weighting), pw.Accumulator().update(x, y, **weighting)
    model.evaluate(x, y, **weighting), model.interval(x, "confidence"), model.derivative(x)
    fitted = model.predict(x)
    assert_array_equal(inputs, before)
    inputs[:] = 0
    assert_array_equal(model.predict(before[:, :2]), fitted)


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum(["rare", "never", "usual"])], ids=str)
def test_a_level_of_one_row_among_many_is_found(kind):
    site = pl.Series("site", ["usual", "rare", None] + ["usual"] * 50_000, kind)
    with pytest.warns(pw.FitWarning, match="1 row"):
        model = pw.fit(site, [1, 5, 0] + [1] * 50_000, 1)
    assert dict(zip(model.terms, model.coef, strict=True)) == pytest.approx({"1": 5, "site[usual]": -4})


@pytest.mark.parametrize("unit", ["<M8[D]", "<M8[h]", "<M8[s]", ">M8[s]", "<M8[10s]", "<M8[ms]", "<M8[us]", "<M8[ns]"])
def test_dates_in_any_unit_count_the_same_days(unit):
    days = np.array(["1969-12-30", "NaT", "1970-01-03", "1970-01-09"], unit)
    with pytest.warns(pw.FitWarning, match="1 row"):
        model = pw.fit(days, [1, 0, 9, 21], 1)
    assert model.coef == pytest.approx([1, 2], rel=1e-14)
    assert model.origins == {"x": np.datetime64("1969-12-30")}


def test_columns_are_matched_by_label_in_any_row_type():
    x = np.random.default_rng(0).uniform(1, 9, (30, 3))
    y, unnamed, named = x @ [1, 10, 100], pd.DataFrame(x), pd.DataFrame(x, columns=["a", "b", "c"])
    by_position, by_name = pw.fit(unnamed, y, 1), pw.fit(named, y, 1)
    assert by_position.predict(unnamed[[2, 1, 0]]) == pytest.approx(y)
    assert by_position.predict({2: 3, 1: 2, 0: 1}) == pytest.approx(321)
    assert by_position.predict(unnamed[[2, 0, 1]].iloc[0]) == pytest.approx(y[0])
    assert by_name.predict(next(named[["c", "a", "b"]].itertuples())) == pytest.approx(y[0])
    assert pw.fit("b", ["b"], data=named, degree=1).predict(named.iloc[0]) == pytest.approx(x[0, 1])


def test_booleans_are_accepted_among_numbers():
    model = pw.fit({"a": [1, 2, 3, 4], "on": [True, False, False, True]}, [11, 2, 3, 14], 1)
    assert model.predict([[2.5, True], [2.5, False]]) == pytest.approx([12.5, 2.5])


def test_a_duration_is_rejected_for_a_numeric_column():
    with pytest.raises(pw.InputError, match="holds duration values"):
        pw.fit([1, 2, 3], [2, 4, 6], 1).predict(np.timedelta64(2, "h"))
