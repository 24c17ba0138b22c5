"""Linear fits with many columns, nearly dependent columns or many levels. Errors are as in `fits`."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

import polywise as pw
from benchmarks import peers
from benchmarks.fits import build_fit_job, generate_data
from benchmarks.measure import Job, RowCountSampler, Suite


def build_wide_job(name: str, rng: Generator, row_count: int) -> Job:
    job = build_fit_job(name, rng, row_count, 1000, 1, "normal", 0.7)
    job.peers = {peer: job.peers[peer] for peer in ("normal equations", "scikit-learn")}
    job.peer_target_ratios = {"scikit-learn": 2}
    return job


def build_collinear_job(name: str, rng: Generator, row_count: int) -> Job:
    job = build_fit_job(name, rng, row_count, 12, 1, "collinear", 2)
    job.max_peer_error = 1e-6
    return job


def build_redundant_job(name: str, rng: Generator, row_count: int) -> Job:
    independent, y = generate_data(rng, row_count, 11, 1)
    x = np.column_stack([independent, independent[:, 0] + independent[:, 1]])
    expected = peers.compute_reference_fit(independent, y, 1)[:2000]

    def run_polywise() -> peers.Predictor:
        model = pw.fit(x, y, 1)
        _ = model.coef
        return model.predict

    def compute_error(predict: peers.Predictor) -> float:
        return float(np.abs(predict(x[:2000]) - expected).max() / y.std())

    tasks = {peer: partial(fit, x, y, 1, None) for peer, fit in peers.ANY_COLUMNS.items()}
    return Job(name, run_polywise, tasks, 2, compute_error, x.nbytes + y.nbytes, max_peer_error=1e-6)


def _generate_levels_frame(rng: Generator, row_count: int) -> pd.DataFrame:
    (x, y), codes = generate_data(rng, row_count, 2, 1), rng.integers(0, 500, row_count)
    site = pd.Categorical.from_codes(codes, [f"site {code}" for code in range(500)])
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "site": site, "y": y + rng.normal(size=500)[codes]})


def build_levels_job(name: str, rng: Generator, row_count: int) -> Job:
    import pyfixest

    frame = _generate_levels_frame(rng, row_count)
    demeaned = (frame[["a", "b", "y"]] - frame.groupby("site", observed=True).transform("mean")).to_numpy()
    expected = frame.y - demeaned[:, 2] + peers.compute_reference_fit(demeaned[:, :2], demeaned[:, 2], 1)

    def run_polywise() -> Any:
        model = pw.fit(["a", "b", "site"], "y", 1, data=frame)
        _ = model.coef
        return lambda: model.predict(frame)

    def compute_error(predict: Any) -> float:
        return float(np.abs(predict() - expected).max() / frame.y.std())

    tasks = {"pyfixest": lambda: pyfixest.feols("y ~ a + b | site", frame, vcov="iid").predict}
    return Job(name, run_polywise, tasks, 5, compute_error, 26 * row_count)


def build_levels_inference_job(name: str, rng: Generator, row_count: int) -> Job:
    """The peer gives standard errors for the two slopes only."""
    import pyfixest

    frame = _generate_levels_frame(rng, row_count)
    tasks = {"pyfixest": lambda: pyfixest.feols("y ~ a + b | site", frame, vcov="HC1").se()}
    return Job(name, lambda: pw.fit(["a", "b", "site"], "y", 1, data=frame, cov_type="HC1").stderr, tasks, 1)


def build_wide_suite(rng: Generator, draw_row_count: RowCountSampler) -> Suite:
    for nominal, description, build_job in [
        (3e3, "1,000, linear", build_wide_job),
        (1e6, "12, nearly collinear", build_collinear_job),
        (1e6, "12, one redundant column", build_redundant_job),
        (5e5, "3, one column of 500 levels", build_levels_job),
        (2e5, "3, 500 levels, HC1", build_levels_inference_job),
    ]:
        row_count = draw_row_count(nominal)
        name = f"{row_count:,} x {description}"
        yield name, partial(build_job, name, rng, row_count)
