"""`polywise predict` evaluates groups together, and gives each row what its own model gives it."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polywise as pw

pytestmark = pytest.mark.filterwarnings("ignore::polywise.FitWarning", "ignore::polywise.ExtrapolationWarning")


@pytest.mark.parametrize("kind", [None, "prediction", "confidence"])
@pytest.mark.parametrize(
    "keywords",
    [{}, {"degree": 2, "intercept": False}, {"y": "log(y)"}, {"sigma": "s"}, {"weights": "1/x"}, {"counts": "s"}],
    ids=str,
)
def test_each_row_gets_the_values_of_its_own_model(run, tmp_path, keywords, kind):
    rng = np.random.default_rng(0)
    keys = np.repeat(np.arange(6), [8, 8, 9, 20, 20, 100])
    frame = pd.DataFrame({"g": keys, "x": np.sort(rng.uniform(1, 2, len(keys))), "s": rng.integers(1, 4, len(keys))})
    drift = np.convolve(rng.normal(0, 0.1, len(keys)), np.ones(6), "same")  # correlated errors
    frame["y"] = np.where(keys == 0, 3, 5 + keys * frame.x + drift)
    groups = pw.fit_groups(**{"x": "x", "y": "y"} | keywords, by="g", data=frame)
    groups.save(tmp_path / "groups.json")
    rows = frame.assign(x=frame.x + 0.02).sample(frac=1, random_state=0, ignore_index=True)
    rows.to_csv(tmp_path / "rows.csv", index=False)

    flags = ["--interval", kind, "--level", 0.9, *["--sigma", "s"] * ("sigma" in keywords)] if kind else []
    output = pd.read_csv(io.StringIO(run("predict", "groups.json", "rows.csv", *flags)[0]))
    for key, part in output.groupby("g"):
        model, fitted_x = groups[key], frame.x[keys == key]
        assert_allclose(part.prediction, model.predict(part), rtol=1e-9)
        assert_array_equal(part.outside_range, (part.x > fitted_x.max()) & (model.degree > 0))
        if kind:
            expected = model.interval(part, kind, 0.9, sigma=keywords.get("sigma"))
            assert_allclose([part.lower, part.upper], expected, rtol=1e-9)
