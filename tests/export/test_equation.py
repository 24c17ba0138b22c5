"""Every export is run, by the program that it is written for, and must give the model's own predictions."""

import ast
import csv
import datetime as dt
import math
import re
import shutil
import sqlite3
import subprocess
import warnings
from fractions import Fraction
from functools import cache

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.mathtext import MathTextParser

import polywise as pw
from polywise.api.model import get_fit_result

STYLES = ["text", "latex", "python", "c", "sql", "excel"]
NAMES = ['a "b', "it's", "$x$", "<script>", "温度", "*/ ?\\", "one\ntwo", "lambda", "a b", "a_b", "NAN", "2", "int"]
LEVELS = ["a", "A", "a*", 'q"q', "it's", "*/ ??/", "back\\", "é温", "one\ntwo", "<script>&$%", "z" * 300]
INTEGER_DATA = np.arange(1, 11) * 10_000, [3.1, 4.9, 5.6, 5.2, 4.4, 4.1, 4.9, 6.8, 8.3, 8.0]
CUBIC_DATA = np.arange(400, 751, 50), [12.4, 15.9, 17.2, 17.0, 16.1, 15.8, 17.0, 20.7]
FORMULAS = {
    "logs": "y ~ poly(log(a), 3) + log10(b) + log1p(k)",
    "functions": "y ~ sqrt(a) * exp(-b) + sin(2*pi*a) + cos(a - b)",
    "arithmetic": "y ~ I(1/k) + I(a^1.5) + I(a/(b*k)) + I(-(a - b)^2) + I(k^-2) + I(2^b)",
    "log response": "log(y) ~ log(a) * g",
    "log10 response": "log10(y) ~ a + b",
    "log1p response": "log1p(y) ~ a",
    "root response": "sqrt(y) ~ poly(a, 2)",
    "fractional power response": "I(y^0.3) ~ a",
    "reciprocal response": "I(1/y) ~ I(1/a)",
    "affine response": "I((5 - y)/3) ~ a",
    "level slopes": "y ~ poly(t, 2) * g",
    "nested slopes": "y ~ 0 + g + a:g",
    "two factors": "y ~ g * h * a",
    "special level slopes": "y ~ a * label",
    "seasons": "y ~ day + sin(2*pi*day/365.25)",
}
CONTINUED_FORMULAS = {  # evaluated outside the fitted range
    "continued curve": "y ~ poly(a, 4)",
    "continued logs": "log(y) ~ log(a) * g + poly(b, 2)",
    "continued dates": "y ~ poly(day, 3)",
}

pytestmark = pytest.mark.filterwarnings("ignore::polywise.FitWarning", "ignore::polywise.ExtrapolationWarning")


@cache
def create_cases():
    """For each name: a model, and the columns at which to evaluate it."""
    rng = np.random.default_rng(0)
    u, v = rng.random((2, 60))
    noisy_sine = np.sin(9 * u) + rng.normal(0, 0.1, 60)
    days = np.datetime64("2024-01-05") + rng.integers(0, 300, 60)
    times = np.datetime64("2024-01-05T10:20:30") + rng.integers(0, 200_000, 60)
    group = np.resize(LEVELS, 60)
    wide = {f"v{i}": rng.normal(size=400) for i in range(28)}
    fits = {
        "integers": ({"x": INTEGER_DATA[0]}, INTEGER_DATA[1], {"degree": 4}),
        "years": ({"x": np.arange(1990, 2050)}, noisy_sine, {"degree": 5}),
        "timestamps": ({"x": 1.7e9 + 1e5 * u}, noisy_sine, {"degree": 15}),
        "integer timestamps": ({"x": 1_700_000_000 + np.arange(60)}, noisy_sine, {"degree": 15}),
        "degree 45": ({"x": 1e9 * np.cos(np.linspace(0, np.pi, 60))}, noisy_sine, {"degree": 45}),
        "tiny x": ({"x": 1e-30 * u}, noisy_sine, {"degree": 12}),
        "skewed": ({"x": np.exp(6 * u)}, noisy_sine, {"degree": 7}),
        "negative": ({"x": u - 3}, -((u - 3) ** 2), {"degree": 2}),
        "large y": ({"x": u}, 1e9 + noisy_sine, {"degree": 6}),
        "constant": ({"x": u}, np.full(60, 0.1), {"degree": 2}),
        "zero": ({"x": u}, np.zeros(60), {"degree": 1}),
        "degree 0": ({"x": u}, noisy_sine, {"degree": 0}),
        "ridge": ({"a": 2000 + u, "b": v, "g": group}, noisy_sine, {"degree": 4, "ridge": 0.1}),
        "no intercept": ({"x": 2000 + 20 * u}, noisy_sine, {"degree": 5, "intercept": False}),
        "levels for intercept": ({"x": u, "g": group}, noisy_sine, {"degree": 2, "intercept": False}),
        "levels, shifted": ({"x": 1e6 + u, "g": group}, noisy_sine, {"degree": 3, "intercept": False}),
        "through": ({"x": u}, noisy_sine, {"degree": 4, "through": [(0.5, 2)]}),
        "explicit terms": ({"a": 1e4 + u, "b": v}, noisy_sine, {"terms": ["a^2", "a^3", "a*b"]}),
        "aliased": ({"a": u, "b": 2 * u, "c": v, "d": np.ones(60)}, noisy_sine, {"degree": 2}),
        "dates": ({"day": days}, noisy_sine, {"degree": 3}),
        "times": ({"time": times, "g": group}, noisy_sine, {"degree": 4}),
        "times of day": ({"clock": np.array([time.time() for time in times.tolist()])}, noisy_sine, {"degree": 4}),
        "coded levels": (
            {"zip": np.resize([4, 10, 8], 60), "ok": u > v},
            noisy_sine,
            {"degree": 1, "categorical": "zip"},
        ),
        "names": ({name: rng.random(60) for name in NAMES}, noisy_sine, {"degree": 1}),
        "surface": ({"a": np.exp(5 * u), "b": 1.7e9 + 50 * v}, noisy_sine, {"degree": 6}),
        "wide": (wide, rng.normal(size=400), {"degree": 3, "interactions": False}),
        "many terms": (dict(list(wide.items())[:11]), rng.normal(size=400), {"degree": 3}),
    }
    cases = {
        name: (pw.fit(data={**x, "y": np.asarray(y)}, x=None if "terms" in options else list(x), y="y", **options), x)
        for name, (x, y, options) in fits.items()
    }
    columns = {"a": 1 + 4 * u, "b": 0.1 + v, "g": np.resize([*"pqr"], 60), "h": np.resize([*"ssttt"], 60)}
    columns |= {"t": 1.7e9 + 1e3 * u, "k": np.arange(1, 61), "day": days, "label": group}
    for name, formula in FORMULAS.items():
        model = pw.fit(formula, data=columns | {"y": 3 + noisy_sine})
        cases[name] = model, select_columns(model, columns)
    for name, formula in CONTINUED_FORMULAS.items():
        model = pw.fit(formula, data=columns | {"y": 3 + noisy_sine}, extrapolate="linear")
        cases[name] = model, select_columns(model, columns | {"a": 8 * v - 1, "b": 3 * u - 1, "day": days + 90})
    for name, response in {"negative root": "sqrt(y)", "negative square": "I(y^2)"}.items():
        model = pw.fit(f"{response} ~ a", data=columns | {"y": (columns["a"] - 1) ** 2})
        cases[name] = model, {"a": 8 * v - 3}
    a, b, c = rng.uniform(1, 50, (3, 300))
    columns = {"a": a, "b": b, "c": c, "g": np.resize([*"pqr"], 300)}
    y = 9 * np.log(a) + b * np.where(columns["g"] == "p", 0.1, 0.3) + 0.01 * b * c + rng.normal(0, 0.1, 300)
    model = pw.fit(columns, y)
    assert {"log(a)", "b*c", "b*g[q]"} <= {*model.terms}
    return cases | {"continued search": (model, columns | {"a": 2 * a - 20, "c": 2 * c - 20})}


def select_columns(model, columns):
    return {name: columns[name] for name in get_fit_result(model).schema.names}


def get_response_sd(model):
    return get_fit_result(model).response_sd


def list_rows(x):
    return list(zip(*(values[:60].tolist() for values in x.values()), strict=True))


def assert_matches_model(name, values, tolerance=1e-9):
    model, x = create_cases()[name]
    expected = model.predict(x)[: len(values)]
    assert len(values) >= 10
    excess = np.abs(np.array(values, float) - expected) - np.spacing(np.abs(expected))
    assert excess.max() <= tolerance * get_response_sd(model), name


def compile_python(model):
    namespace = {}
    exec(model.equation("python"), namespace)
    return namespace["predict"]


def evaluate_text(text, **values):
    """A text equation's right side, with its numbers read as doubles, in exact arithmetic apart from its functions."""
    formula = re.sub(r"(?<![\w^.])\d[\d.]*(e-?\d+)?", r"Fraction(\g<0>)", text.splitlines()[0].split(" = ")[1])
    formula = re.sub(r"(\w+)\[(\w+)\]", r'(\1 == "\2")', formula).replace("^", "**")
    variables = {name: value if isinstance(value, str) else Fraction(value) for name, value in values.items()}
    return float(eval(formula, vars(math) | {"Fraction": Fraction} | variables))


def test_python_matches_the_model():
    for name, (model, x) in create_cases().items():
        predict = compile_python(model)
        assert_matches_model(name, predict(*x.values()))
        assert_matches_model(name, [predict(*row) for row in list_rows(x)])


@pytest.mark.parametrize("kind", [np.int32, np.int64, np.uint32, np.float32, int])
def test_python_powers_neither_wrap_nor_lose_digits(kind):
    predict = compile_python(create_cases()["integers"][0])
    assert predict(kind(100_000)) == pytest.approx(8.14230769230769, rel=1e-12)
    assert predict(np.array([100_000], kind))[0] == pytest.approx(8.14230769230769, rel=1e-12)


def test_python_takes_series_and_any_kind_of_date():
    model, x = create_cases()["times"]
    predict = compile_python(model)
    assert_matches_model("times", predict(*map(pd.Series, x.values())))
    assert_matches_model("times", predict(*(pl.Series(values.tolist()) for values in x.values())))
    aware_datetime = dt.datetime(2024, 1, 6, 2, tzinfo=dt.timezone(dt.timedelta(hours=2)))
    for day in [dt.date(2024, 1, 6), "2024-01-06", np.datetime64("2024-01-06", "ns"), aware_datetime]:
        assert predict(day, "a") == pytest.approx(model.predict({"time": dt.date(2024, 1, 6), "g": "a"}), abs=1e-9)
    with pytest.raises(KeyError, match="new"):
        predict("2024-01-06", np.array(["a", "new"]))


def test_python_takes_durations_and_periods():
    hours, months = pd.to_timedelta(np.arange(10), "h"), pd.period_range("2023-01", periods=10, freq="M")
    model = pw.fit(hours, 2 * np.arange(10), 1)
    assert model.equation() == "y = 48*x\nwhere x is in days"
    for duration in (hours[3], hours.to_numpy()[3:4], pd.Series(hours[3:4]), dt.timedelta(hours=3), 3 / 24):
        assert np.ravel(compile_python(model)(duration)) == pytest.approx([6])
        assert np.ravel(model.predict(duration)) == pytest.approx([6])
    model = pw.fit(months, months.start_time.day_of_year.to_numpy(), 1)
    assert compile_python(model)(months[2]) == pytest.approx(60)


def test_python_imports_only_the_standard_library():
    tree = ast.parse(create_cases()["times"][0].equation("python"))
    imports = [ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert imports == ["from datetime import datetime, timedelta, timezone"]


def format_c_literal(value, column):
    if column.kind == "text":
        return '"' + "".join(f"\\{byte:03o}" for byte in str(value).encode()) + '"'
    value = f"1970-01-01 {value}" if isinstance(value, dt.time) else value
    return str(np.datetime64(value, "s").astype(int)) if column.kind == "date" else repr(value)


@pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-9), ("float32", 1e-3)])
def test_c_matches_the_model(tmp_path, dtype, tolerance):
    names = list(create_cases())
    if dtype == "float32":  # it cannot hold timestamps, or the extreme values of the other cases
        names = [
            name for name in [*FORMULAS, *CONTINUED_FORMULAS, "continued search", "times"] if name != "level slopes"
        ]
    source, calls = ["#include <stdio.h>"], []
    for index, (model, x) in enumerate(map(create_cases().get, names)):
        source += [f"#define predict predict{index}", model.equation("c", dtype), "#undef predict"]
        for row in list_rows(x):
            arguments = ", ".join(map(format_c_literal, row, get_fit_result(model).schema.columns))
            calls.append(f'printf("%.17g ", predict{index}({arguments}));')
        calls.append('puts("");')
    unseen = f'printf("%f", predict{names.index("times")}(1704500000, "new"));'
    (tmp_path / "all.c").write_text("\n".join([*source, "int main(void) {", *calls, unseen, "}"]), "utf-8")
    flags = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run(["gcc", *flags, "all.c", "-lm"], cwd=tmp_path, check=True)
    *lines, last = subprocess.check_output([tmp_path / "a.out"], text=True).splitlines()
    for name, line in zip(names, lines, strict=True):
        assert_matches_model(name, line.split(), tolerance)
    assert last == "nan"


def test_float32_is_refused_for_inputs_that_need_more_digits():
    with pytest.raises(pw.InputError, match="more than 7 digits"):
        create_cases()["level slopes"][0].equation("c", "float32")


def evaluate_sql(model, rows):
    database = sqlite3.connect(":memory:")
    names = ['"' + name.replace('"', '""') + '"' for name in get_fit_result(model).schema.names]
    database.execute(f"CREATE TABLE t ({', '.join(names)})")
    rows = [[str(value) if isinstance(value, dt.date | dt.time) else value for value in row] for row in rows]
    database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(names))})", rows)
    values = [value for (value,) in database.execute(f"SELECT {model.equation('sql')} FROM t")]
    database.close()
    return values


def test_sql_matches_the_model():
    for name, (model, x) in create_cases().items():
        assert_matches_model(name, evaluate_sql(model, list_rows(x)))
    assert evaluate_sql(create_cases()["times"][0], [("2024-01-06", "new")]) == [None]


@pytest.mark.parametrize("name", ["integers", "logs", "continued curve"])
@pytest.mark.parametrize("value", [None, "NA", ""])
def test_sql_gives_null_for_a_missing_value(name, value):
    model, x = create_cases()[name]
    assert evaluate_sql(model, [(value, *list_rows(x)[0][1:])]) == [None]


def test_sql_runs_in_duckdb():
    for name, (model, x) in create_cases().items():
        if all(column.kind != "date" for column in get_fit_result(model).schema.columns) and name != "names":
            frame = pl.DataFrame(x).head(60)
            with duckdb.connect() as database:
                database.register("t", pl.concat([frame, frame.clear(1)]).to_arrow())
                *values, missing = (
                    value for (value,) in database.sql(f"SELECT {model.equation('sql')} FROM t").fetchall()
                )
            assert_matches_model(name, values)
            assert missing is None or model.degree == 0 or name in ("constant", "zero"), name


def test_sql_reads_decimal_columns():
    data = {"k": [4, 10, 2.5] * 3, "x": np.arange(1.0, 10), "y": np.sin(np.arange(9))}
    model = pw.fit("y ~ C(k) + I(1/x) + x^2", data=data)
    rows = "(VALUES (4, 3), (2.5, 7.25), (10, NULL), (NULL, 1), (5, 1)) AS v(k, x)"
    table = f"(SELECT k::DECIMAL(9, 2) AS k, x::DECIMAL(9, 2) AS x FROM {rows})"
    values = [value for (value,) in duckdb.sql(f"SELECT {model.equation('sql')} FROM {table}").fetchall()]
    assert values[:2] == pytest.approx(model.predict({"k": [4, 2.5], "x": [3, 7.25]}), rel=1e-12)
    assert values[2:] == [None] * 3


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_excel_matches_the_model(tmp_path):
    workbook = openpyxl.Workbook()
    results = workbook.active
    names = [name for name in create_cases() if name != "many terms"]
    for name in [*names, "unseen"]:
        model, x = create_cases()["times" if name == "unseen" else name]
        rows = [(dt.datetime(2024, 1, 6), "new")] if name == "unseen" else list_rows(x)[:12]
        formula, sheet = model.equation("excel"), workbook.create_sheet(name)
        digits = re.findall(r"[\d.]+", re.sub(r'"[^"]*"', "", formula))
        assert max(len(number.replace(".", "").lstrip("0")) for number in digits) <= 15
        assert max(map(len, re.findall(r'"[^"]*"', formula)), default=0) <= 255
        for line, row in enumerate(rows, 2):
            for column_index, value in enumerate(row, 1):
                # A file holds 16 digits of a number, and all 17 of a formula.
                sheet.cell(line, column_index, f"={value!r}" if isinstance(value, float) else value)
            sheet.cell(line, 50, re.sub(r"\b([A-Z]+)2\b", rf"\g<1>{line}", formula))
        offset = round(get_fit_result(model).response_mean)  # the CSV holds 15 digits
        results.append([offset, *(f"='{name}'!AX{line}-{offset}" for line in range(2, len(rows) + 2))])
    workbook.save(tmp_path / "all.xlsx")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = ["soffice", "--headless", profile, "--convert-to", "csv", "all.xlsx"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=120)
    *lines, unseen = csv.reader((tmp_path / "all.csv").read_text().splitlines())
    for name, (offset, *values) in zip(names, lines, strict=True):
        assert_matches_model(name, [int(offset) + float(value) for value in values if value])
    assert unseen[1].startswith(("#", "Err:"))


def test_excel_refuses_models_past_its_limits():
    x = np.cos(np.linspace(0, np.pi, 600))
    for model, message in [
        (create_cases()["many terms"][0], "characters, over Excel's limit of 8,192"),
        (pw.fit(x, np.abs(x), degree=70), "nested levels, over Excel's limit of 64"),
        (pw.fit([f"g{i % 300}" for i in range(600)], x, degree=1), "levels of one column"),
        (pw.fit(np.datetime64("1850-01-01") + np.arange(600), x, degree=1), "March 1900"),
    ]:
        with pytest.raises(pw.InputError, match=message):
            model.equation("excel")


def test_the_largest_models_still_parse():
    rng = np.random.default_rng(1)
    for x, degree in [(np.cos(np.linspace(0, np.pi, 400))[:, None], 200), (rng.random((1200, 44)), 2)]:
        model = pw.fit(x, rng.random(len(x)), degree=degree)
        assert compile_python(model)(*x.T) == pytest.approx(model.predict(x), rel=0, abs=1e-9 * get_response_sd(model))
    assert evaluate_sql(model, x[:5].tolist()) == pytest.approx(
        model.predict(x[:5]), rel=0, abs=1e-9 * get_response_sd(model)
    )


def test_text_matches_the_model():
    for name, (model, x) in create_cases().items():
        is_numeric = all(column.kind == "number" for column in get_fit_result(model).schema.columns)
        has_plain_levels = name in FORMULAS and not {"day", "label"} & {*x}
        if (is_numeric or has_plain_levels) and not name.startswith(("names", "continued")):
            text, rows = model.equation(), list_rows(x)[:15]
            values = [evaluate_text(text, **dict(zip(x, row, strict=True))) for row in rows]
            assert values == pytest.approx(model.predict(x)[:15], rel=0, abs=1e-4 * get_response_sd(model)), name


@settings(max_examples=40)
@given(st.integers(1, 15), st.sampled_from([0, 1, 2000, -1.7e9]), st.integers(-2, 6), st.integers(0, 99))
def test_equations_match_the_model_between_the_rows(degree, start, exponent, seed):
    rng = np.random.default_rng(seed)
    x = start + 10.0**exponent * rng.random(80)
    model, grid = pw.fit(x, rng.normal(size=80), degree=degree), np.linspace(x.min(), x.max(), 41)
    text, expected = model.equation(), model.predict(grid)
    assert np.abs([evaluate_text(text, x=value) for value in grid] - expected).max() <= 1e-4 * get_response_sd(model)
    assert np.abs(compile_python(model)(grid) - expected).max() <= 1e-9 * get_response_sd(model)


def test_text_has_the_fewest_digits():
    model, grid = pw.fit(*CUBIC_DATA, degree=3), np.linspace(400, 750, 701)
    text = model.equation()
    assert evaluate_text(text, x=750) == pytest.approx(20.680303030303, abs=1e-4 * np.std(CUBIC_DATA[1]))
    digits = max(len(number.replace(".", "").lstrip("0")) for number in re.findall(r"[\d.]+", text))
    for digit_count in range(1, digits):
        curve = np.polynomial.Polynomial([float(f"{c:.{digit_count}g}") for c in model.coef])
        assert np.abs(curve(grid) - model.predict(grid)).max() > 1e-4 * np.std(CUBIC_DATA[1])


def test_text_omits_zero_terms_and_unit_coefficients():
    x = np.arange(6.0)
    assert pw.fit(x, 3 - 2 * x + 0.5 * x**2, degree=2).equation() == "y = 3 - 2*x + 0.5*x^2"
    assert pw.fit(x, -(x**2), degree=3).equation() == "y = -x^2"
    assert pw.fit(0.1 * x, 0.7 * x, degree=2).equation() == "y = 7*x"
    assert pw.fit(x + 2020, (x - 2) ** 4, degree=4).equation() == "y = (x - 2022)^4"
    assert pw.fit(x, 1 + 2e-7 * x**2, degree=2).equation("latex") == r"y = 1 + 2 \times 10^{-7}\,x^{2}"
    assert create_cases()["constant"][0].equation() == "y = 0.1"
    assert create_cases()["zero"][0].equation() == "y = 0"
    assert not re.search(r"\b[bd]\b", create_cases()["aliased"][0].equation())
    table = {"day": np.datetime64("2024-01-05") + np.arange(6), "a g": ["p", "q"] * 3, "y": x + [0, 5] * 3}
    expected = "y = 5*`a g`[q] + day\nwhere day is in days since 2024-01-05"
    assert pw.fit(data=table, y="y", degree=1).equation() == expected


def test_latex_renders():
    parser = MathTextParser("path")
    for name in ["names", "times", "years", "coded levels", *FORMULAS, *CONTINUED_FORMULAS]:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of letters that the font lacks
            assert parser.parse(f"${create_cases()[name][0].equation('latex')}$").width > 0


def test_latex_names_are_escaped():
    name = r"\input{a}$ #%&_^~'`-" + '"'
    latex = pw.fit(data={name: [1, 2, 3], "y": [2, 4, 7]}, y="y", degree=1).equation("latex")
    assert "\\input" not in latex
    assert not re.search(r"(?<!\\)[$#%&_^~]", latex)
    assert MathTextParser("path").parse(f"${latex}$").width > 0


@settings(max_examples=40)
@given(
    st.lists(st.text(st.characters(codec="utf-8", min_codepoint=1), min_size=1), min_size=2, max_size=2, unique=True)
)
def test_any_name_stays_text(names):
    model = pw.fit(pl.DataFrame(dict(zip(names, [[1, 2, 3, 5], [1, 0, 4, 2]], strict=True))), [4, 4, 18, 16], degree=1)
    assert compile_python(model)(2, 3) == pytest.approx(model.predict([2, 3]))
    assert model.equation().isprintable()
    if names[0].lower() != names[1].lower():
        assert evaluate_sql(model, [(2, 3)]) == pytest.approx([model.predict([2, 3])])


def test_an_unknown_style_is_refused():
    with pytest.raises(pw.InputError, match=", ".join(STYLES)):
        pw.fit(*CUBIC_DATA, degree=1).equation("fortran")
