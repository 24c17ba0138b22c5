"""A formula with a log and a slope for each level, from a frame to coefficients and standard errors.

The error is the largest relative difference from statsmodels in either.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

import polywise as pw
from benchmarks.measure import Job, RowCountSampler, Suite

_LEVELS = np.array(["east", "north", "south", "west"])
_FORMULA = "y ~ {log}(dose) + x * region"


def build_formula_job(dtype: str, rng: Generator, row_count: int) -> Job:
    import pyfixest
    import statsmodels.formula.api as smf

    codes, dose, x = rng.integers(0, len(_LEVELS), row_count), rng.lognormal(size=row_count), rng.normal(size=row_count)
    y = 1 + 2 * np.log(dose) + 3 * codes + (0.5 + codes) * x + rng.normal(size=row_count)
    frame = pd.DataFrame({"y": y, "dose": dose, "x": x, "region": pd.Series(_LEVELS[codes], dtype=dtype)})
    peer_formula = _FORMULA.format(log="np.log")

    def run_polywise() -> Any:
        model = pw.fit(_FORMULA.format(log="log"), data=frame)
        return model.coef, model.stderr

    def run_statsmodels() -> Any:
        model = smf.ols(peer_formula, frame).fit()
        return model.params, model.bse

    def run_pyfixest() -> Any:
        model = pyfixest.feols(peer_formula, frame, "iid")
        return model.coef(), model.se()

    expected = np.sort(run_statsmodels())  # the libraries order the terms differently
    return Job(
        f"{row_count:,} rows, {len(_LEVELS)} levels as {dtype}",
        run_polywise,
        {"statsmodels": run_statsmodels, "pyfixest": run_pyfixest},
        target_ratio=5,
        error=lambda estimates: float(np.abs(np.sort(estimates) / expected - 1).max()),
        bytes_moved=25 * row_count,
        peer_target_ratios={"statsmodels": 20, "pyfixest": 5},
    )


def build_formulas_suite(rng: Generator, draw_row_count: RowCountSampler) -> Suite:
    for dtype in ("category", "str"):
        yield dtype, partial(build_formula_job, dtype, rng, draw_row_count(1e6))
