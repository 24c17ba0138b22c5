"""Whole processes, from start to exit. Memory is the peak resident size."""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import polars as pl
from numpy.random import Generator

from benchmarks.fits import generate_data
from benchmarks.measure import Job, RowCountSampler, Suite

_STATSMODELS = """
import sys, numpy as np, pandas as pd, statsmodels.api as sm
table = pd.read_csv(sys.argv[1])
print(sm.OLS(table.y, np.vander(table.x0, 3)).fit().summary())
"""
_SCIKIT_LEARN = """
import sys, pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import PolynomialFeatures
table = pd.read_csv(sys.argv[1])
print(LinearRegression().fit(PolynomialFeatures(2).fit_transform(table.drop(columns="y")), table.y).coef_)
"""
# A small parent, because a child's peak starts at its parent's size.
_PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], capture_output=True, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def _run_python(*arguments: object) -> bytes:
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, check=True).stdout


def _build_job(
    name: str, polywise_arguments: list[object], peer: str, peer_arguments: list[object], target_ratio: float
) -> Job:
    def measure_peak_memory() -> float:
        return float(_run_python("-c", _PEAK_MEMORY_SCRIPT, sys.executable, *polywise_arguments))

    return Job(
        name,
        partial(_run_python, *polywise_arguments),
        {peer: partial(_run_python, *peer_arguments)},
        target_ratio,
        peak_bytes=measure_peak_memory,
    )


def _build_file_job(name: str, rng: Generator, path: Path, row_count: int, column_count: int, repeats: int = 1) -> Job:
    x, y = generate_data(rng, row_count, column_count, 2)
    pl.DataFrame({f"x{index}": column for index, column in enumerate(x.T)} | {"y": y}).write_csv(
        path, float_precision=6
    )

    def build_command(file_count: int) -> list[object]:
        return ["-m", "polywise", "fit", *[path] * file_count, "--y", "y", "--degree", 2]

    if repeats > 1:
        return _build_job(name, build_command(repeats), "polywise, once", build_command(1), 1 / repeats)
    if row_count < 1e6:
        return _build_job(name, build_command(1), "pandas, statsmodels", ["-c", _STATSMODELS, path], 2)
    return _build_job(name, build_command(1), "pandas, scikit-learn", ["-c", _SCIKIT_LEARN, path], 5)


def _build_first_command_job(name: str) -> Job:
    arguments: list[object] = ["-m", "polywise", "fit", Path(__file__).parents[1] / "examples" / "cars.csv"]

    def run_with_empty_cache() -> bytes:
        with tempfile.TemporaryDirectory() as directory, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=directory):
            return _run_python(*arguments)

    return replace(_build_job(name, arguments, "a later command", arguments, 0.2), polywise_task=run_with_empty_cache)


def build_process_suite(rng: Generator, draw_row_count: RowCountSampler) -> Suite:
    for name, polywise_arguments, target_ratio in [
        ("import polywise", ["-c", "import polywise"], 0.5),
        ("polywise --help", ["-m", "polywise", "--help"], 0.34),
    ]:
        yield (
            name,
            partial(_build_job, name, [*polywise_arguments], "import numpy", ["-c", "import numpy"], target_ratio),
        )
    yield "first command", partial(_build_first_command_job, "first command")
    with tempfile.TemporaryDirectory() as directory:
        large_row_count = draw_row_count(1e7)
        for row_count, column_count, repeats in [
            (draw_row_count(400), 1, 1),
            (large_row_count, 4, 1),
            (large_row_count, 4, 10),
        ]:
            name = f"polywise fit, CSV of {row_count * repeats:,} x {column_count + 1}"
            yield (
                name,
                partial(_build_file_job, name, rng, Path(directory, "rows.csv"), row_count, column_count, repeats),
            )
