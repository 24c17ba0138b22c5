"""Fits, from raw columns to coefficients. The error is the maximum over fitted values, in standard deviations of y."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from numpy.random import Generator

import polywise as pw
from benchmarks import peers
from benchmarks.measure import Job, RowCountSampler, Suite
from benchmarks.peers import Array

GENERATORS: dict[str, Callable[[Generator, tuple[int, int]], Array]] = {
    "uniform": lambda rng, shape: rng.uniform(-1, 1, shape),
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "skewed": lambda rng, shape: rng.lognormal(0, 1, shape),
    "sorted": lambda rng, shape: (x := rng.uniform(-1, 1, shape))[x[:, 0].argsort()],
    "years": lambda rng, shape: rng.uniform(1990, 2025, shape),
    "correlated": lambda rng, shape: rng.random(shape) + 3 * rng.random((shape[0], 1)),
    "collinear": lambda rng, shape: 1e-5 * rng.random(shape) + rng.random((shape[0], 1)),
    "Fortran": lambda rng, shape: np.asfortranarray(rng.uniform(-1, 1, shape)),
    "float32": lambda rng, shape: rng.random(shape, np.float32),
    "integers": lambda rng, shape: rng.integers(-50, 50, shape),
}


def generate_data(
    rng: Generator, row_count: int, column_count: int, degree: int, kind: str = "uniform"
) -> tuple[Array, Array]:
    x = GENERATORS.get(kind, GENERATORS["uniform"])(rng, (row_count, column_count))
    mix = x @ rng.uniform(0.5, 1.5, column_count)
    mix = (mix - mix.mean()) / mix.std()
    y = mix + 0.3 * mix ** min(degree, 2)
    return x, y if kind == "noise-free" else y + 0.3 * rng.standard_normal(row_count)


def build_fit_job(
    name: str, rng: Generator, row_count: int, column_count: int, degree: int, kind: str, target_ratio: float
) -> Job:
    x, y = generate_data(rng, row_count, column_count, degree, kind)
    weights = rng.uniform(0.5, 2, row_count) if kind == "weights" else None
    arguments, to_arrays = _convert_input(kind, x, y, rng)
    x, y = to_arrays()
    fitted, sample_indices = (
        peers.compute_reference_fit(x, y, degree, weights),
        np.arange(0, len(x), len(x) // 2000 + 1),
    )

    def run_polywise() -> Any:
        model = pw.fit(*arguments, degree, weights=weights)
        return model, model.coef

    def compute_error(result: Any) -> float:
        if callable(result):
            return float(np.abs(result(x[sample_indices]) - fitted[sample_indices]).max() / y.std())
        predicted = result[0].predict(arguments[0])
        return float(np.abs(predicted[~np.isnan(predicted)][sample_indices] - fitted[sample_indices]).max() / y.std())

    peer_tasks = peers.ANY_COLUMNS | (peers.ONE_COLUMN if x.shape[1] == 1 else {})
    tasks = {name: lambda peer=peer: peer(*to_arrays(), degree, weights) for name, peer in peer_tasks.items()}
    if kind not in ("missing", "text", "dates", "weights"):  # its weights fail on Polars 2
        frame = pl.DataFrame({f"x{c}": x[:, c].astype(np.float64) for c in range(column_count)} | {"y": y})
        tasks["polars-ds"] = partial(peers.fit_polars_ds, frame, degree)
    moment_count = math.comb(x.shape[1] + 2 * degree, 2 * degree) + math.comb(x.shape[1] + degree, degree) + 1
    byte_count = row_count * (column_count * x.itemsize + 8)
    return Job(name, run_polywise, tasks, target_ratio, compute_error, byte_count, row_count * moment_count)


def _convert_input(kind: str, x: Array, y: Array, rng: Generator) -> tuple[Any, Callable[[], tuple[Array, Array]]]:
    """Return the arguments in the input format `kind`, and the conversion to numeric arrays that a peer needs."""
    named_columns = {f"x{index}": column for index, column in enumerate(x.T)}
    if kind in ("pandas", "Polars"):
        frame = (pd if kind == "pandas" else pl).DataFrame(named_columns)
        return (frame, y), lambda: (frame.to_numpy(), y)
    if kind == "missing":
        x[rng.random(x.shape) < 0.01] = np.nan
        return (x, y), lambda: (x[kept := ~np.isnan(x @ np.ones(x.shape[1]))], y[kept])
    if kind == "dates":
        times = np.datetime64("2020-01-01") + (x[:, 0] * 1e8).astype("timedelta64[s]")
        return (times, y), lambda: (((times - times.min()) / np.timedelta64(1, "D"))[:, None], y)
    if kind == "text":
        frame = pd.DataFrame(named_columns | {"site": rng.choice(list("abcdefghij"), len(y))})
        return (frame, y), lambda: (pd.get_dummies(frame, drop_first=True, dtype=float).to_numpy(), y)
    return (x, y), lambda: (x, y)


def _build_suite(
    rng: Generator, draw_row_count: RowCountSampler, jobs: list[tuple[Any, ...]], **settings: Any
) -> Suite:
    for nominal, column_count, degree, kind, target_ratio in jobs:
        row_count = draw_row_count(nominal)
        name = f"{row_count:,} x {column_count}, degree {degree}" + (f", {kind}" if kind else "")

        def build_job(name: str = name, shape: Any = (row_count, column_count, degree, kind, target_ratio)) -> Job:
            job = build_fit_job(name, rng, *shape)
            vars(job).update(settings)
            if shape[-1] == 5:
                job.peer_target_ratios = {"scikit-learn": 40}
            return job

        yield name, build_job


def build_design_suite(rng: Generator, draw_row_count: RowCountSampler) -> Suite:
    jobs = [(1e7, 1, 10, "", 5), (1e6, 8, 3, "", 5), (1e6, 2, 15, "", 5), (1e6, 100, 1, "", 2), (1e7, 10, 1, "", 2)]
    return _build_suite(rng, draw_row_count, jobs)


def build_large_suite(rng: Generator, draw_row_count: RowCountSampler) -> Suite:
    polynomial = [(1e6, 1, 3), (1e7, 1, 2), (1e6, 3, 4), (1e7, 3, 2), (1e6, 10, 2)]
    linear = [(1e6, 1, 1), (1e7, 3, 1), (1e6, 10, 1)]
    return _build_suite(
        rng, draw_row_count, [(*shape, "", 5) for shape in polynomial] + [(*shape, "", 2) for shape in linear]
    )


def build_inputs_suite(rng: Generator, draw_row_count: RowCountSampler) -> Suite:
    kinds = "Fortran float32 integers pandas Polars weights missing normal skewed sorted correlated".split()  # noqa: SIM905
    jobs = [(1e6, 3, 3, kind, 5) for kind in kinds]
    return _build_suite(
        rng, draw_row_count, [*jobs, (1e6, 1, 3, "dates", 5), (1e6, 3, 1, "text", 2), (1e6, 100, 1, "Fortran", 2)]
    )


def build_hard_suite(rng: Generator, draw_row_count: RowCountSampler) -> Suite:
    shapes = [(1, 5, "noise-free"), (3, 3, "noise-free"), (10, 1, "noise-free"), (1, 10, "skewed"), (1, 6, "years")]
    shapes += [(10, 1, "collinear"), (3, 6, "skewed"), (2, 15, "normal")]
    return _build_suite(rng, draw_row_count, [(1e6, *shape, 2) for shape in shapes], max_peer_error=1e-6)


def build_small_suite(rng: Generator, draw_row_count: RowCountSampler) -> Suite:
    shapes = [(1, 3), (1, 8), (3, 3), (10, 1), (10, 2), (100, 1)]
    yield from _build_suite(rng, draw_row_count, [(1e4, *shape, "", 2) for shape in shapes])

    def build_tiny_job(row_count: int = draw_row_count(100)) -> Job:
        job = build_fit_job(f"{row_count} x 1, degree 3", rng, row_count, 1, 3, "", 1)
        job.peers = {name: job.peers[name] for name in ("Polynomial.fit", "scikit-learn")}
        job.peer_target_ratios = {"scikit-learn": 5}
        return job

    yield "100 x 1, degree 3", build_tiny_job
