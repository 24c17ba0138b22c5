"""A model that was saved or pickled behaves exactly as the original does."""

import inspect
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import polywise as pw
from polywise.api.model import get_fit_result
from support.models import assert_models_equal, record_behavior
from support.problems import suppress_fit_warnings

MODEL_KINDS = {
    "line": {"x": "a", "degree": 1},
    "constant": {"x": "a", "degree": 0},
    "auto": {"x": "a"},
    "default columns": {},
    "surface": {"x": ["a", "b"], "degree": 2},
    "caps": {"x": ["a", "b"], "degree": {"a": 3, "b": 1}},
    "levels": {"x": ["a", "g"], "degree": 2, "reference": {"g": "q"}},
    "levels without intercept": {"x": ["a", "g"], "degree": 1, "intercept": False},
    "dates": {"x": "day", "degree": 2},
    "terms": {"terms": ["a^2", "a*b"]},
    "through": {"x": "a", "degree": 2, "through": [(0, 1)]},
    "ridge": {"x": ["a", "b"], "degree": 3, "ridge": "auto"},
    "lasso": {"x": ["a", "b", "g"], "lasso": "auto"},
    "ridge formula": {"x": "log(y) ~ a * g", "y": None, "ridge": 2},
    "weights": {"x": "a", "degree": 2, "weights": "w"},
    "sigma": {"x": "a", "degree": 2, "sigma": "0.1*a"},
    "counts": {"x": "a", "degree": 2, "counts": "w"},
    "aliased": {"x": ["a", "twice"], "degree": 1},
    "expression": {"x": "log(a)", "degree": 2, "weights": "1/x^2"},
    "seasonal": {"terms": ["day", "sin(2*pi*day/365.25)"]},
    "formula": {"x": "log(y) ~ a * g + sqrt(b)", "y": None},
    "nested": {"x": "y ~ 0 + g + a:g", "y": None},
    "ratio": {"x": "a", "y": "y/b", "degree": 1},
    "linear continuation": {"x": ["a", "b"], "degree": 2, "extrapolate": "linear"},
    "huber": {"x": "a", "loss": "huber", "sigma": "0.1*a"},
    "bisquare": {"x": ["a", "g"], "degree": 2, "loss": "bisquare"},
    "quantile": {"x": "a", "degree": 2, "quantile": 0.9, "bounds": {"a": (1, None)}},
    "minimax": {"x": "a", "loss": "minimax", "shape": ["increasing", "convex"], "max_error": 9},
    "dropped rows": {"x": "a", "degree": 1, "drop_rows": [2, 5]},
    "robust covariance": {"x": "a", "degree": 2, "cov_type": "HC3"},
    "serial covariance": {"x": "a", "degree": 2, "cov_type": "HAC", "lags": 2},
    "clusters": {"x": "a", "degree": 1, "cluster": "g"},
}


def create_table(rng, row_count):
    a, b = rng.uniform(1, 9, (2, row_count))
    return {
        "a": a,
        "b": np.where(np.arange(row_count) == 7, np.nan, b),
        "twice": 2 * a + 1,
        "g": np.resize(["p", "q", "r"], row_count),
        "day": np.datetime64("2020-01-01") + rng.integers(0, 900, row_count),
        "w": rng.integers(1, 5, row_count),
        "y": 20 + a**2 + b + rng.normal(size=row_count),
    }


@pytest.mark.parametrize("kind", MODEL_KINDS)
@settings(max_examples=2)
@given(seed=st.integers(0, 2**32))
def test_saving_and_pickling_change_no_public_result(kind, seed, tmp_path):
    rng = np.random.default_rng(seed)
    with suppress_fit_warnings():
        model = pw.fit(**{"y": "y"} | MODEL_KINDS[kind], data=create_table(rng, int(rng.integers(20, 60))))
    model.save(tmp_path / "model.json")
    rows = create_table(rng, 9) | {"a": rng.uniform(0.5, 14, 9)}
    at = {name: rows[name][0] for name in ("b", "g", "twice") if any(name in term for term in model.terms[1:])}
    expected = record_behavior(model, rows, 40.0, at)
    public_methods = {name for name, value in vars(pw.Model).items() if inspect.isfunction(value) and name[0] != "_"}
    assert public_methods - expected.keys() == {"save"}
    assert not expected["predict"][0].startswith("'InputError")
    assert record_behavior(pw.load(tmp_path / "model.json"), rows, 40.0, at) == expected
    assert record_behavior(pickle.loads(pickle.dumps(model)), rows, 40.0, at) == expected


@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_a_fit_to_many_rows_is_saved_whole(kind, tmp_path):
    """Many rows take other paths: float64 sums, and a search that starts on a sample."""
    rng = np.random.default_rng(0)
    with suppress_fit_warnings():
        model = pw.fit(**{"y": "y"} | MODEL_KINDS[kind], data=create_table(rng, 20_000))
    model.save(tmp_path / "model.json")
    assert_models_equal(pw.load(tmp_path / "model.json"), model)


def test_numpy_scalars_are_saved_as_numbers(tmp_path):
    model = pw.fit(["a", "b"], "y", data=create_table(np.random.default_rng(0), 40) | {"b": np.arange(40.0) % 7})
    result = get_fit_result(model)
    steps = tuple(
        step._replace(score=np.float64(step.score), row_count=np.int64(step.row_count)) for step in result.selection
    )
    pw.Model(replace(result, selection=steps)).save(tmp_path / "model.json")
    assert repr(pw.load(tmp_path / "model.json").selection) == repr(model.selection)
