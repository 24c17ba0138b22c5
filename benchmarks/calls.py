"""The calls around a fit, timed against the fit itself or against a loop."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator

import polywise as pw
from benchmarks.measure import Job, RowCountSampler, Suite
from benchmarks.prediction_peers import create_peer


def build_calls_suite(rng: Generator, draw_row_count: RowCountSampler) -> Suite:
    with tempfile.TemporaryDirectory() as directory:
        yield from _list_group_jobs(rng, draw_row_count(40_000), Path(directory, "groups.json"))
    yield from _list_wide_jobs(rng, draw_row_count(6000), 2000)
    yield "lack of fit", lambda: _build_lack_of_fit_job(rng, draw_row_count(1e6))
    yield "50 x 3, default", lambda: _build_small_search_job(rng)
    yield "default fit", lambda: _build_default_job(rng, draw_row_count(1e7))
    yield "solve", lambda: _build_solve_job(rng, 100_000)
    x = rng.normal(size=50)
    y = x**2 + rng.normal(size=50)
    peers = {"np.polyfit": lambda: np.polyfit(x, y, 2)}
    yield "50 rows, degree 2", lambda: Job("50 rows, degree 2", lambda: pw.fit(x, y, 2).coef, peers, 1)
    yield "50 rows, default", lambda: Job("50 rows, default", lambda: pw.fit(x, y).coef, peers, 0.3)


def _generate_groups(rng: Generator, group_count: int) -> dict[str, np.ndarray]:
    x = rng.normal(size=50 * group_count)
    return {"g": np.repeat(np.arange(group_count), 50), "x": x, "y": x**2 + rng.normal(size=len(x))}


def _list_group_jobs(rng: Generator, group_count: int, path: Path) -> Suite:
    table = _generate_groups(rng, group_count)
    fit_groups = partial(pw.fit_groups, "x", "y", "g", degree=2, data=table)
    groups = fit_groups()
    groups.save(path)
    for call, task, max_slowdown in (
        ("predict", lambda: groups.predict(table), 2),
        ("save", lambda: groups.save(path), 10),
        ("load", lambda: pw.load(path), 10),
        ("intercept=False", partial(fit_groups, intercept=False), 3),
        ("terms", partial(fit_groups, degree="auto", terms=["x^2"]), 3),
        ("through", partial(fit_groups, through=[(1, 1)]), 3),
        ("ridge", partial(fit_groups, ridge=1.0), 3),
    ):
        job = Job(f"{group_count:,} groups of 50: {call}", task, {"the fit": fit_groups}, round(1 / max_slowdown, 2))
        yield job.name, lambda job=job: job


def _list_wide_jobs(rng: Generator, row_count: int, column_count: int) -> Suite:
    x = rng.normal(size=(row_count, column_count))
    y = x.sum(axis=1) + rng.normal(size=row_count)
    model, peers = pw.fit(x, y, 1), {"the fit": lambda: pw.fit(x, y, 1)}
    for call, task, target_ratio in (
        ("optimum", model.optimum, 0.33),
        ("diagnose", lambda: pw.diagnose(model, x, y).findings, 0.33),
        ("interval", lambda: model.interval(x), 1),
        ("HC3", lambda: pw.fit(x, y, 1, cov_type="HC3").stderr, 0.15),
    ):
        job = Job(f"{row_count:,} x {column_count:,}, linear: {call}", task, peers, target_ratio)
        yield job.name, lambda job=job: job


def _build_lack_of_fit_job(rng: Generator, row_count: int) -> Job:
    x = rng.normal(size=row_count)
    y = x**2 + rng.normal(size=row_count)
    model, peers = pw.fit(x, y, 2), {"np.polyfit": lambda: np.polyfit(x, y, 2)}
    return Job(f"{row_count:,} rows: lack of fit", lambda: pw.diagnose(model, x, y).lack_of_fit, peers, 1)


def _build_small_search_job(rng: Generator) -> Job:
    """`fit_groups` pays this for each group."""
    x = rng.normal(size=(50, 3))
    y = x[:, 0] + x[:, 0] * x[:, 1] + rng.normal(size=50)
    peer = create_peer("lasso", 3)
    return Job("50 x 3, default", lambda: pw.fit(x, y).coef, {"LassoCV": lambda: peer.fit(x, y)}, 5)


def _build_default_job(rng: Generator, row_count: int) -> Job:
    x = rng.normal(size=(row_count, 2))
    y = x[:, 0] ** 2 + x[:, 0] * x[:, 1] + x[:, 1] ** 2 + rng.normal(size=row_count)
    return Job(f"default fit, {row_count:,} x 2", lambda: pw.fit(x, y), {"degree=2": lambda: pw.fit(x, y, 2)}, 0.1)


def _build_solve_job(rng: Generator, value_count: int) -> Job:
    """At a ratio of 1, the batch form is 500 times as fast as a loop."""
    x = np.linspace(0, 10, 30)
    model, values = pw.fit(x, x + 0.03 * x**2 + rng.normal(0, 0.05, 30), 2), rng.uniform(0.5, 12, value_count)
    looped = values[: value_count // 500].tolist()
    peers = {f"a loop over {len(looped)} of them": lambda: [model.solve(value) for value in looped]}
    return Job(f"solve, {value_count:,} values with intervals", lambda: model.solve(values), peers, 1)
