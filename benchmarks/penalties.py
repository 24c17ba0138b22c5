"""Penalized fits, with the selection of the penalty. The error is the RMSE against the true curve on new rows."""

from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import polywise as pw
from benchmarks.measure import Job, RowCountSampler, Suite

_TEST_ROW_COUNT = 2000


def build_penalty_job(
    name: str, rng: Generator, row_count: int, column_count: int, degree: int, penalty: str, target_ratio: float
) -> Job:
    x = rng.standard_normal((row_count + _TEST_ROW_COUNT, column_count))
    curve = x @ rng.standard_normal(column_count) / column_count**0.5 + (degree > 1) * x[:, 0] * x[:, 1]
    training_x, y = x[:row_count], curve[:row_count] + 0.5 * rng.standard_normal(row_count)

    def run_polywise() -> Any:
        return pw.fit(training_x, y, degree, **{penalty: "auto"})

    def run_peer() -> Any:
        features = [PolynomialFeatures(degree, include_bias=False)] if degree > 1 else []
        solver = [RidgeCV(np.logspace(-4, 4, 17))] if penalty == "ridge" else [StandardScaler(), LassoCV()]
        return make_pipeline(StandardScaler(), *features, *solver).fit(training_x, y)

    def compute_error(model: Any) -> float:
        return float(np.sqrt(np.mean((model.predict(x[row_count:]) - curve[row_count:]) ** 2)))

    return Job(name, run_polywise, {f"{penalty.title()}CV": run_peer}, target_ratio, compute_error)


def build_penalties_suite(rng: Generator, draw_row_count: RowCountSampler) -> Suite:
    for nominal_count, column_count, degree, penalty, target_ratio in [
        (3000, 1000, 1, "ridge", 3),
        (100_000, 10, 2, "lasso", 5),
        (500, 8, 3, "lasso", 3),
    ]:
        row_count = draw_row_count(nominal_count)
        name = f'{row_count:,} x {column_count:,}, degree {degree}, {penalty}="auto"'
        yield name, partial(build_penalty_job, name, rng, row_count, column_count, degree, penalty, target_ratio)
