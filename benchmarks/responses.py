"""Many responses to one x, from raw columns to coefficients. The error is as in `fits`, over a sample of responses."""

from functools import partial

import numpy as np
from numpy.polynomial import Legendre
from numpy.random import Generator

import polywise as pw
from benchmarks.measure import Job, RowCountSampler, Suite

_DEGREE = 3


def build_responses_job(name: str, rng: Generator, row_count: int, response_count: int) -> Job:
    x = rng.uniform(-1, 1, row_count)
    design = np.vander(x, _DEGREE + 1, increasing=True)
    y = design @ rng.normal(size=(_DEGREE + 1, response_count)) + rng.normal(0, 0.3, (row_count, response_count))
    sample = rng.choice(response_count, 4, replace=False)
    expected = np.column_stack([Legendre.fit(x, y[:, index], _DEGREE)(x) for index in sample])
    return Job(
        f"{name}: {row_count:,} rows x {response_count:,} responses, degree {_DEGREE}",
        lambda: pw.fit(x, y, _DEGREE).coef,
        {"np.polyfit": lambda: np.polyfit(x, y, _DEGREE)[::-1]},
        target_ratio=2,
        error=lambda coef: float((np.abs(design @ coef[:, sample] - expected) / y[:, sample].std(axis=0)).max()),
        bytes_moved=y.nbytes,
        multiply_adds=y.size * (_DEGREE + 2),
    )


def build_responses_suite(rng: Generator, draw_row_count: RowCountSampler) -> Suite:
    for name, row_count, response_count in [("wide", 200, 5000), ("tall", 1e6, 20)]:
        yield name, partial(build_responses_job, name, rng, draw_row_count(row_count), draw_row_count(response_count))
