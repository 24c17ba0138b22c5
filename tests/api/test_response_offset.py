"""A response that is stored with an offset gives the model of its whole values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polywise as pw

X = np.arange(3.0, 23.0)
TICKS = np.random.default_rng(0).integers(10**12, size=len(X)) + X.astype(np.int64) * 10**14
RESPONSES = {
    "large integers": (TICKS + 2**60, (TICKS + 2**60).astype(np.float64)),
    "durations": (TICKS.astype("timedelta64[ns]"), TICKS / 86_400e9),
}


@pytest.mark.parametrize("kind", RESPONSES)
@pytest.mark.parametrize("degree", [1, 3])
def test_a_model_without_an_intercept_passes_through_the_origin(kind, degree, tmp_path):
    y, values = RESPONSES[kind]
    design = X[:, None] ** np.arange(1, degree + 1)
    expected = np.linalg.lstsq(design, values)[0]
    frame = pd.DataFrame({"x": X, "y": y, "group": 0})
    pw.fit("x", "y", degree, data=frame, intercept=False).save(tmp_path / "model.json")
    groups = pw.fit_groups("x", "y", by="group", degree=degree, data=frame, intercept=False)
    for model in (pw.load(tmp_path / "model.json"), groups[0]):
        assert_allclose(model.coef, expected, rtol=1e-7)
        assert_allclose(model.predict(X), design @ expected, rtol=1e-10)


@pytest.mark.parametrize("kind", RESPONSES)
@pytest.mark.parametrize("options", [{"through": [(30.0, 5.0)]}, {"loss": "huber"}, {"quantile": 0.4}])
def test_other_options_give_the_model_of_the_same_values_as_floats(kind, options):
    model, expected = (pw.fit(X, y, 2, intercept=False, **options) for y in RESPONSES[kind])
    assert_allclose(model.coef, expected.coef, rtol=1e-6)
