"""Every Arrow type gives a fit or an InputError."""

import datetime as dt
import decimal

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import polywise as pw

Y = [3.0, 5.0, 7.0, 11.0]
STEPS = [0, 1, 2, 4]
DAYS = pa.array([86_400 * step for step in STEPS])
SUPPORTED = {
    "fixed offset": DAYS.cast(pa.timestamp("s", "+05:30")),
    "run-end": pc.run_end_encode(pa.array(STEPS)),
    "chunked run-end": pa.chunked_array([pc.run_end_encode(pa.array(part)) for part in (STEPS[:1], STEPS[1:])]),
    "decimal256": pa.array(map(decimal.Decimal, STEPS), pa.decimal256(60, 20)),
    "date32": pa.array(STEPS, pa.date32()),
    "date64": pa.array([86_400_000 * step for step in STEPS], pa.date64()),
    "duration": DAYS.cast(pa.duration("s")),
    "float16": pa.array(STEPS).cast(pa.float16()),
    "string view": pa.array(map(str, STEPS), pa.string_view()),
}


@pytest.mark.parametrize("form", SUPPORTED)
@pytest.mark.parametrize("wrap", [lambda array: array, pd.arrays.ArrowExtensionArray], ids=["arrow", "pandas"])
def test_supported_arrow_types_fit(form, wrap):
    x = wrap(SUPPORTED[form])
    x = x if isinstance(x, pa.Array | pa.ChunkedArray) else pd.Series(x)
    assert pw.fit(x, Y, 1).coef == pytest.approx([3, 2], rel=1e-13)


def test_pandas_timestamps_with_a_fixed_offset_fit():
    zone = dt.timezone(dt.timedelta(hours=5, minutes=30))
    x = pd.Series(pd.to_datetime(STEPS, unit="D")).dt.tz_localize(zone)
    assert pw.fit(x, Y, 1).predict(dt.datetime(1970, 1, 2, 18, 30)) == pytest.approx(7)


@pytest.mark.parametrize("cells", [[[1]] * 4, [{"a": 1}] * 4, [pa.MonthDayNano([1, 0, 0])] * 4])
def test_nested_arrow_types_are_rejected(cells):
    with pytest.raises(pw.InputError, match="Column 'x' holds list values"):
        pw.fit(pa.array(cells), Y, 1)
