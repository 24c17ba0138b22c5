"""Comparing models through their whole public interface."""

import inspect
import warnings

import numpy as np

import polywise as pw

_STATISTICS = ("coef", "r2", "rmse", "aic")
_NEEDS_NO_ARGUMENT = ("conf_int", "equation", "summary", "optimum", "anova", "coef_table")
_STYLES = ("latex", "python", "c", "sql", "excel")


def assert_models_equal(actual, expected, rtol=0.0, atol=0.0):
    """The terms, counts and statistics agree; by default to the bit."""
    for name in ("terms", "aliased", "degree", "n", "dropped", "df_residual", "origins"):
        assert getattr(actual, name) == getattr(expected, name), name
    for name in (*_STATISTICS, "stderr"):
        values = [capture_outcome(getattr, model, name) for model in (actual, expected)]
        if isinstance(values[1], str):
            assert values[0] == values[1], name
        else:
            np.testing.assert_allclose(*values, rtol=rtol, atol=atol, err_msg=name)


def capture_outcome(function, *arguments, **keywords):
    """The result, or the message of an InputError."""
    try:
        return function(*arguments, **keywords)
    except pw.InputError as error:
        return f"InputError: {error}"


def record_behavior(model, rows, y, at=None):
    """The exact text of every public attribute, and of every method's result and warnings."""
    calls = {name: (getattr, model, name) for name, value in vars(pw.Model).items() if not inspect.isfunction(value)}
    calls |= {name: (getattr(model, name),) for name in _NEEDS_NO_ARGUMENT if hasattr(model, name)}
    calls |= {style: (model.equation, style) for style in _STYLES}
    calls |= {name: (getattr(model, name), rows) for name in ("predict", "derivative", "interval")}
    calls["confidence"] = (model.interval, rows, "confidence")
    calls["evaluate"] = (lambda: model.evaluate(data=rows),)
    calls["minimum"] = (model.optimum, "min", at)
    calls["solve"] = (lambda: [vars(root) for root in model.solve(y, at=at, extrapolate=True)],)
    calls["test"] = (lambda: model.test(model.terms[-1:]) if hasattr(model, "test") else None,)
    behavior = {}
    for name in (name for name in calls if not name.startswith("_")):
        with warnings.catch_warnings(record=True) as caught, np.printoptions(precision=17, threshold=10**6):
            warnings.simplefilter("always")
            outcome = capture_outcome(*calls[name])
            if isinstance(outcome, pw.Table):
                outcome = {column: outcome[column] for column in outcome}
            behavior[name] = repr(getattr(outcome, "__dict__", None) or outcome), [str(w.message) for w in caught]
    return behavior
