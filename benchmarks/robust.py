"""Huber, quantile and minimax fits. An error is how far the criterion of a fit is from its optimum."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from numpy.random import Generator
from scipy.optimize import linprog
from sklearn.preprocessing import PolynomialFeatures

import polywise as pw
from benchmarks.measure import Job, RowCountSampler, Suite
from polywise.array_types import FloatArray

_DEGREE = 3


def _generate_rows(rng: Generator, row_count: int, column_count: int = 1) -> tuple[FloatArray, FloatArray, FloatArray]:
    """x, y with heavy-tailed noise, and the design matrix, which the peers get for free."""
    x = rng.uniform(-1, 1, (row_count, column_count))
    design = PolynomialFeatures(_DEGREE).fit_transform(x)
    return x, design @ rng.normal(size=design.shape[1]) + 0.1 * rng.standard_t(3, row_count), design


def _build_huber_job(name: str, rng: Generator, row_count: int) -> Job:
    x, y, design = _generate_rows(rng, row_count)

    def compute_error(coefficients: FloatArray) -> float:
        """The largest mean of the estimating equations, which are 0 at the solution."""
        residuals = y - design @ coefficients
        standardized = residuals / sm.robust.mad(residuals, center=0)
        return float(np.abs(np.clip(standardized, -1.345, 1.345) @ design).max() / row_count)

    peer_tasks = {"statsmodels": lambda: sm.RLM(y, design).fit().params}
    return Job(name, lambda: pw.fit(x, y, _DEGREE, loss="huber").coef, peer_tasks, 10, compute_error, 16 * row_count)


def _build_bisquare_job(name: str, rng: Generator, row_count: int, column_count: int) -> Job:
    """The peer starts from least squares, so it does less: it has no S-estimate."""
    x, y, design = _generate_rows(rng, row_count, column_count)
    peer_tasks = {"statsmodels": lambda: sm.RLM(y, design, sm.robust.norms.TukeyBiweight()).fit().params}
    return Job(name, lambda: pw.fit(x, y, _DEGREE, loss="bisquare").coef, peer_tasks, 2)


def _build_quantile_job(name: str, rng: Generator, row_count: int, quantile: float, column_count: int = 1) -> Job:
    x, y, design = _generate_rows(rng, row_count, column_count)
    peer_tasks = {"statsmodels": lambda: sm.QuantReg(y, design).fit(quantile).params}

    def run_polywise() -> FloatArray:
        return pw.fit(x, y, _DEGREE, quantile=quantile).coef

    def compute_loss(coefficients: FloatArray) -> float:
        residuals = y - design @ coefficients
        return float(residuals @ (quantile - (residuals < 0)))

    best = min(compute_loss(task()) for task in (run_polywise, *peer_tasks.values()))
    return Job(name, run_polywise, peer_tasks, 10, lambda fit: compute_loss(fit) / best - 1, 16 * row_count)


def _build_minimax_job(name: str, rng: Generator, row_count: int) -> Job:
    x, y, design = _generate_rows(rng, row_count)
    matrix = np.column_stack([np.vstack([design, -design]), -np.ones(2 * row_count)])
    solve_program = partial(linprog, np.eye(_DEGREE + 2)[-1], matrix, np.append(y, -y), bounds=(None, None))
    best = solve_program().fun

    def compute_error(coefficients: FloatArray) -> float:
        return abs(float(np.abs(y - design @ coefficients).max()) / best - 1)

    peer_tasks = {"linprog": lambda: solve_program().x[:-1]}
    return Job(name, lambda: pw.fit(x, y, _DEGREE, loss="minimax").coef, peer_tasks, 10, compute_error, 16 * row_count)


def build_robust_suite(rng: Generator, draw_row_count: RowCountSampler) -> Suite:
    for nominal_count in (2e5, 1e6):
        row_count = draw_row_count(nominal_count)
        size = f"{row_count:,} rows, degree {_DEGREE}"
        yield (name := f"Huber, {size}"), partial(_build_huber_job, name, rng, row_count)
        for quantile in (0.5, 0.9):
            name = f"quantile {quantile}, {size}"
            yield name, partial(_build_quantile_job, name, rng, row_count, quantile)
    row_count = draw_row_count(2e5)
    size = f"{row_count:,} x 4, degree {_DEGREE}"
    yield (name := f"quantile 0.9, {size}"), partial(_build_quantile_job, name, rng, row_count, 0.9, 4)
    yield (name := f"bisquare, {size}"), partial(_build_bisquare_job, name, rng, row_count, 4)
    yield (name := f"minimax, {row_count:,} rows, degree {_DEGREE}"), partial(_build_minimax_job, name, rng, row_count)
