"""Small inputs on which other regression tools fail. The expected values come from exact arithmetic."""

import datetime as dt
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import polywise as pw


def assert_13_digits(values, expected):
    assert_allclose(values, expected, rtol=1e-13)


CUBIC = [14.2, 16.9, 18.1, 18.4, 17.7, 17.1, 16.2, 16.4, 17.5, 19.8, 23.9, 29.6]


@pytest.mark.parametrize("x", [np.arange(2011, 2023), np.arange(1, 13) * 100, np.arange(1, 13) * 1e-9])
def test_the_fit_does_not_depend_on_the_scale_of_x(x):
    assert_13_digits(pw.fit(x, CUBIC, 3).r2, 0.998711397177944)


def test_a_cubic_on_years_has_its_coefficients_and_its_forecast():
    model = pw.fit(range(2011, 2023), CUBIC, 3)
    assert_13_digits(model.coef, [-535522078.714841, 797065.062296962, -395.447197247197, 0.0653975653975654])
    with pytest.warns(pw.ExtrapolationWarning):
        assert_13_digits(model.predict(2023), 38.4040404040404)


def test_integer_powers_do_not_wrap_around():
    model = pw.fit(np.arange(1, 11) * 10_000, [3.1, 4.9, 5.6, 5.2, 4.4, 4.1, 4.9, 6.8, 8.3, 8.0], 4)
    assert_13_digits(model.predict(np.array([100_000])), 8.14230769230769)


def test_a_curve_through_the_origin_or_a_point():
    x, y = [1, 2, 3, 4, 5, 6, 8], [3.4, 5.9, 9.8, 13.1, 18.2, 23.0, 35.9]
    origin, constrained = pw.fit(x, y, 2, intercept=False), pw.fit(x, y, 2, through=[(2, 6)])
    assert origin.terms == ["x", "x^2"]
    assert_13_digits(origin.coef, [2.33115163438257, 0.264293280871671])
    assert_13_digits(origin.stderr, [0.151948761866355, 0.0237005929883732])
    assert_13_digits(constrained.coef, [1.3001404494382, 1.69445224719101, 0.327738764044944])
    assert constrained.df_residual == 5


def test_r2_with_no_intercept_is_given_both_ways():
    model = pw.fit(range(1, 7), [10.2, 10.9, 10.4, 11.3, 11.1, 11.8], 1, intercept=False)
    assert_13_digits(
        [*model.coef, model.r2, model.r2_uncentered], [2.57912087912088, -65.7609969281439, 0.839381086222936]
    )
    assert "-65.7610" in model.summary()
    assert "0.839381" in model.summary()


SIGMA = np.array([0.1, 0.2, 0.5, 0.2, 1, 0.5, 2, 1])


@pytest.mark.parametrize(
    ("argument", "values", "coef", "stderr"),
    [
        ("sigma", SIGMA, [1.14874802416793, 1.84386568773728], [0.0930944575751399, 0.0561819109011345]),
        ("weights", SIGMA**-2, [1.14874802416793, 1.84386568773728], [0.0958779409387192, 0.0578617253433764]),
        (
            "weights",
            [1, 1, 0, 1, 0, 1, 0, 1],
            [1.02926829268293, 1.86585365853659],
            [0.109131011322913, 0.0266252404777444],
        ),
        (
            "counts",
            [3, 1, 2, 5, 1, 1, 4, 2],
            [1.05334378265413, 1.99681295715778],
            [0.262347286452377, 0.0622928823486632],
        ),
    ],
)
def test_each_kind_of_weight_has_its_own_meaning(argument, values, coef, stderr):
    model = pw.fit(range(8), [1.2, 2.7, 5.4, 6.6, 9.9, 10.4, 13.8, 14.1], 1, **{argument: values})
    assert_13_digits(model.coef, coef)
    assert_13_digits(model.stderr, stderr)


DATE_TYPES = {
    "text": list,
    "days": lambda days: np.array(days, "datetime64[D]"),
    "nanoseconds": lambda days: np.array(days, "datetime64[ns]"),
    "date": lambda days: [dt.date.fromisoformat(day) for day in days],
    "datetime": lambda days: [dt.datetime.fromisoformat(day) for day in days],
    "pandas": lambda days: pd.Series(pd.to_datetime(days)),
    "zoned": lambda days: pd.to_datetime(days, utc=True).tz_convert(dt.timezone(dt.timedelta(hours=9))),
    "polars": lambda days: pl.Series(days).str.to_date(),
    "arrow": lambda days: pl.Series(days).str.to_datetime(time_unit="ms").to_arrow(),
}


@pytest.mark.filterwarnings("ignore::polywise.ExtrapolationWarning")
@pytest.mark.parametrize("kind", DATE_TYPES)
def test_dates_of_any_type_count_days_from_the_earliest(kind):
    days = [f"2024-{day}" for day in ("01-05", "01-19", "02-10", "02-29", "03-22", "04-15", "05-03", "06-01")]
    model = pw.fit(DATE_TYPES[kind](days), [52.0, 47.5, 43.1, 41.8, 42.6, 46.0, 50.3, 59.9], 2)
    assert_13_digits(model.coef, [51.5398483839518, -0.309897271931326, 0.00249197193699067])
    assert "days since 2024-01-05" in model.summary()
    for convert_dates in DATE_TYPES.values():
        assert_13_digits(model.predict(convert_dates(["2024-06-15"])), 66.7358018454602)


def create_response_with_missing(missing_value):
    return [2.3, 3.1, missing_value, 7.2, 10.4, missing_value, 18.8, 24.1]


@pytest.mark.parametrize(
    "y",
    [
        create_response_with_missing(np.nan),
        create_response_with_missing(None),
        np.ma.masked_equal(create_response_with_missing(-999), -999),
        pd.Series(create_response_with_missing(pd.NA), dtype="Float64"),
        pl.Series(create_response_with_missing(None)),
        [str(value) for value in create_response_with_missing("?")],
    ],
)
def test_missing_and_masked_values_are_dropped_with_one_warning(y):
    with pytest.warns(pw.FitWarning, match="2 rows") as caught:
        model = pw.fit(range(1, 9), y, 2)
    assert_13_digits(model.coef, [2.05866666666667, -0.176, 0.366666666666667])
    assert (model.n, model.dropped, len(caught), caught[0].filename) == (6, 2, 1, __file__)


def test_powers_beyond_the_distinct_values_are_aliased():
    with pytest.warns(pw.FitWarning, match="x\\^3") as caught:
        model = pw.fit([2, 2, 2, 5, 5, 5, 9, 9, 9], [1.1, 1.4, 0.8, 4.2, 3.7, 4.1, 3.0, 3.3, 2.4], 4)
    assert (model.aliased, list(model.coef[3:]), len(caught)) == (["x^3", "x^4"], [0, 0], 1)
    assert list(np.isnan(model.stderr)) == [False, False, False, True, True]
    assert_13_digits(model.predict(7), 4.15952380952381)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
def test_columns_in_another_order_are_matched_by_name(frame):
    x = frame({"p": [1, 2, 3, 4, 5, 6, 7], "r": [40, 10, 70, 20, 60, 30, 50]})
    model = pw.fit(x, [9.1, 7.4, 16.2, 13.1, 19.3, 17.8, 22.1], 1)
    assert_13_digits(model.predict(frame({"r": [25], "p": [8]})), 21.3720588235294)


def test_confidence_and_prediction_intervals_differ():
    model = pw.fit(range(20, 30), [41.3, 44.9, 44.1, 48.8, 49.0, 53.7, 52.9, 57.4, 58.1, 62.0], 1)
    assert_13_digits(model.interval(27, "confidence"), [55.4757827553095, 57.9399748204481])
    assert_13_digits(model.interval(27), [53.5211403033541, 59.8946172724034])


def test_too_many_terms_are_refused_before_anything_is_allocated():
    x, y, fit = np.ones((1000, 100)), np.ones(1000), pw.fit
    tracemalloc.start()
    try:
        with pytest.raises(pw.InputError, match="96,560,646 terms"):
            fit(x, y, 5)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("rows", [7, 5000])
@pytest.mark.parametrize("value", [4.0, 0.1, 2.7])
def test_constant_y_gives_exactly_that_constant(value, rows):
    x, y = np.arange(1, rows + 1), np.full(rows, value)
    model = pw.fit(x, y, 1)
    assert list(model.coef) == [value, 0]
    assert np.isnan([model.r2, model.evaluate(x, y).r2]).all()
    assert list(pw.fit(x, y).coef) == [value]
