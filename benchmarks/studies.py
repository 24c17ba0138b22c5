"""Predictions, and the analyses around a fit. An error is the largest difference from the first peer's answer."""

import math
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import polars_ds
import scipy.linalg
import statsmodels.api as sm
from numpy.random import Generator
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import polywise as pw
import polywise.sklearn
from benchmarks import peers
from benchmarks.fits import generate_data
from benchmarks.measure import Job, RowCountSampler, Suite, Task


def _build_job(name: str, run_polywise: Task, peer_tasks: dict[str, Task], target_ratio: float, **settings: Any) -> Job:
    expected = np.asarray(next(iter(peer_tasks.values()))())

    def compute_error(result: Any) -> float:
        return (
            math.nan if result is None else float(np.abs(np.asarray(result) - expected).max() / np.abs(expected).max())
        )

    return Job(name, run_polywise, peer_tasks, target_ratio, compute_error, **settings)


def _build_pipeline(degree: int) -> Any:
    return make_pipeline(PolynomialFeatures(degree, include_bias=False), LinearRegression())


def _build_predict_job(
    name: str, rng: Generator, row_count: int, column_count: int, degree: int, estimator: bool = False
) -> Job:
    training, x = (
        generate_data(rng, 5000, column_count, degree),
        0.99 * generate_data(rng, max(row_count, 2), column_count, degree)[0][:row_count],
    )
    model = polywise.sklearn.PolynomialRegressor(degree).fit(*training) if estimator else pw.fit(*training, degree)
    peer_tasks = {"pipeline": partial(_build_pipeline(degree).fit(*training).predict, x)}
    sizes = {
        "bytes_moved": x.nbytes + 8 * row_count,
        "multiply_adds": row_count * math.comb(column_count + degree, degree),
    }
    if column_count > 1 or row_count == 1:
        return _build_job(name, partial(model.predict, x), peer_tasks, 10, **sizes)
    peer_tasks["np.polyval"] = partial(np.polyval, np.polyfit(training[0][:, 0], training[1], degree), x[:, 0])
    return _build_job(name, partial(model.predict, x), peer_tasks, 5, peer_target_ratios={"pipeline": 10}, **sizes)


def _build_estimator_fit_job(name: str, rng: Generator, row_count: int, column_count: int, degree: int) -> Job:
    x, y = generate_data(rng, row_count, column_count, degree)
    regressor, pipeline = polywise.sklearn.PolynomialRegressor(degree), _build_pipeline(degree)
    target_ratio = 5 if row_count < 1e6 else 40
    return _build_job(
        name,
        lambda: regressor.fit(x, y).intercept_,
        {"pipeline": lambda: pipeline.fit(x, y)[-1].intercept_},
        target_ratio,
    )


def _build_degree_search_job(name: str, rng: Generator, row_count: int, column_count: int, degree: int) -> Job:
    x, y = generate_data(rng, row_count, column_count, degree)

    def search_with_qr() -> Any:
        q = scipy.linalg.qr(sm.add_constant(peers.build_design_matrix(x, degree)), mode="economic", check_finite=False)[
            0
        ]
        leverage, residual, errors, previous_size = np.zeros(row_count), y.copy(), [], 0
        for size in (math.comb(column_count + d, d) for d in range(degree + 1)):
            block, previous_size = q[:, previous_size:size], size
            leverage += np.einsum("ij,ij->i", block, block)
            residual -= block @ (block.T @ y)
            errors.append(np.sqrt(np.mean((residual / (1 - leverage)) ** 2)))
        return errors

    def run_grid_search() -> None:
        GridSearchCV(_build_pipeline(1), {"polynomialfeatures__degree": range(1, degree + 1)}, cv=10).fit(x, y)

    def run_polywise() -> Any:
        return pw.compare_degrees(x, y, range(degree + 1))["cv_rmse"]

    peer_tasks = {"one QR": search_with_qr, "GridSearchCV": run_grid_search}
    multiply_add_count = (
        row_count * math.comb(column_count + degree, degree) ** 2 / 2
    )  # a triangular product for each row's leverage
    return _build_job(
        name, run_polywise, peer_tasks, 2, peer_target_ratios={"GridSearchCV": 50}, multiply_adds=multiply_add_count
    )


def _build_descent_job(name: str, rng: Generator, row_count: int, column_count: int, steps: int) -> Job:
    x, y = generate_data(rng, row_count, column_count, 1)
    x[:, 0] = 1

    def run_loop() -> Any:
        theta, errors = np.zeros(column_count), []
        for _ in range(steps):
            residual = x @ theta - y
            errors.append(residual @ residual / (2 * row_count))
            theta -= 0.1 * (residual @ x) / row_count
        return theta

    run_polywise = partial(pw.descent.gradient_descent, x, y, 0.1, steps)
    return _build_job(name, lambda: run_polywise()[0], {"NumPy loop": run_loop}, 20, bytes_moved=x.nbytes)


def _build_features_job(name: str, rng: Generator, row_count: int, column_count: int, degree: int, order: str) -> Job:
    x = generate_data(rng, row_count, column_count, degree)[0]
    run_polywise, run_peer = (
        partial(kind(degree, order=order).fit_transform, x)
        for kind in (polywise.sklearn.PolynomialFeatures, PolynomialFeatures)
    )
    return _build_job(
        name,
        run_polywise,
        {"scikit-learn": run_peer},
        2,
        bytes_moved=8 * row_count * math.comb(column_count + degree, degree),
    )


def _build_inference_job(name: str, rng: Generator, row_count: int, column_count: int, degree: int) -> Job:
    x, y = generate_data(rng, row_count, column_count, degree)

    def run_polywise() -> Any:
        model = pw.fit(x, y, degree)
        upper, cooks = model.interval(x)[1], pw.diagnose(model, x, y).rows["cooks"]
        return np.concatenate([model.stderr, upper[:100], cooks[:100]])

    def run_peer() -> Any:
        fitted = sm.OLS(y, sm.add_constant(peers.build_design_matrix(x, degree))).fit()
        upper, cooks = fitted.get_prediction().conf_int(obs=True)[:, 1], fitted.get_influence().cooks_distance[0]
        return np.concatenate([fitted.bse, upper[:100], cooks[:100]])

    return _build_job(name, run_polywise, {"statsmodels": run_peer}, 10, bytes_moved=3 * x.nbytes)


def _build_groups_job(name: str, rng: Generator, group_count: int, size: int, shuffled: bool) -> Job:
    x, y = generate_data(rng, group_count * size, 1, 2)
    frame = pl.DataFrame({"g": np.repeat(np.arange(group_count), size), "x": x[:, 0], "y": y})
    frame = frame.sample(fraction=1, shuffle=True, seed=0) if shuffled else frame

    def run_loop() -> Any:
        grouped_rows = frame.sort("g").select("x", "y").to_numpy().reshape(group_count, size, 2)
        return [np.polyfit(group[:, 0], group[:, 1], 2)[0] for group in grouped_rows]

    def fit_polars_ds() -> Any:
        fit = polars_ds.lin_reg((pl.col("x") ** 2).alias("x2"), "x", target="y", add_bias=True)
        return frame.group_by("g").agg(fit).sort("g")["coeffs"].list.first()

    def run_polywise() -> Any:
        return pw.fit_groups("x", "y", "g", 2, data=frame).table()["x^2"]

    peer_tasks = {"np.polyfit loop": run_loop, "polars-ds": fit_polars_ds}
    return _build_job(
        name,
        run_polywise,
        peer_tasks,
        5,
        peer_target_ratios={"np.polyfit loop": 10},
        bytes_moved=frame.estimated_size(),
    )


def _build_suite(rng: Generator, jobs: list[tuple[Any, ...]]) -> Suite:
    for build_job, title, *shape in jobs:
        yield (name := title.format(*shape)), partial(build_job, name, rng, *shape)


def build_prediction_suite(rng: Generator, draw_row_count: RowCountSampler) -> Suite:
    shapes = [(draw_row_count(1e6), 1, 3), (draw_row_count(1e7), 1, 10), (draw_row_count(1e6), 3, 3), (1, 3, 3)]
    jobs = [(_build_predict_job, "predict {:,} x {}, degree {}", *shape) for shape in shapes]
    jobs += [(_build_predict_job, "estimator: predict {:,} x {}, degree {}", *shape, True) for shape in shapes[2:]]
    jobs += [
        (_build_estimator_fit_job, "estimator: fit {:,} x {}, degree 3", draw_row_count(n), k, 3)
        for n, k in ((100, 1), (1e6, 3))
    ]
    return _build_suite(rng, jobs)


def build_studies_suite(rng: Generator, draw_row_count: RowCountSampler) -> Suite:
    jobs = [
        (_build_degree_search_job, "degree search, {:,} x {} up to {}", draw_row_count(2e5), 1, 15),
        (_build_degree_search_job, "degree search, {:,} x {} up to {}", draw_row_count(5e4), 5, 5),
        (_build_descent_job, "descent, {:,} x {}, {} steps", draw_row_count(1e6), 20, 200),
        (_build_features_job, "features, {:,} x {}, degree {}, order {}", draw_row_count(1e6), 5, 3, "C"),
        (_build_features_job, "features, {:,} x {}, degree {}, order {}", draw_row_count(1e6), 5, 3, "F"),
        (_build_inference_job, "fit, intervals, influence, {:,} x {}, degree {}", draw_row_count(1e6), 3, 3),
        (_build_inference_job, "fit, intervals, influence, {:,} x {}, degree {}", draw_row_count(1e6), 1, 3),
        (_build_groups_job, "{:,} groups of {}, degree 2", draw_row_count(1e5), 50, False),
        (_build_groups_job, "{:,} groups of {}, degree 2, shuffled", draw_row_count(1e5), 50, True),
    ]
    return _build_suite(rng, jobs)
