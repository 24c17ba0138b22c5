"""The lack-of-fit test: a model's residuals against the pure error among rows with the same x."""

import math
from typing import NamedTuple

import numpy as np

from polywise.array_types import Array, FloatArray
from polywise.data.pipeline import BatchPipeline
from polywise.estimation.row_hashes import hash_columns
from polywise.numerics.distributions import compute_f_test
from polywise.results.evaluation import evaluate_variables
from polywise.results.fit_result import FitResult
from polywise.results.inference import FTest

MAX_STREAMED_POINTS = 1_000_000  # distinct x


class LackOfFit(NamedTuple):
    test: FTest
    sums_of_squares: tuple[float, float]  # of the lack of fit, and of the pure error


def compute_lack_of_fit(result: FitResult, rows: BatchPipeline) -> LackOfFit | None:
    norm = result.solution.residual_norm
    keys, weights, means, pure_error = np.empty(0, np.uint64), np.empty(0), np.empty(0), 0.0
    for batch in rows.iter_batches():
        if not (is_used := batch.compute_weights() > 0).all():
            batch = batch.take_rows(is_used)
        assert batch.y is not None
        residuals = (batch.y - evaluate_variables(result, batch.x).fitted) / (norm or 1)
        keys, weights, means, within = _pool_by_key(
            np.append(keys, hash_columns(batch.x)),
            np.append(weights, batch.compute_weights()),
            np.append(means, residuals),
        )
        pure_error += within
        if len(keys) > MAX_STREAMED_POINTS and not rows.is_in_memory:
            return None
    lack_df, pure_df = len(keys) - result.solution.rank, result.observation_count - len(keys)
    if min(lack_df, pure_df) <= 0:
        return None
    # The two sums of squares add up to the residual sum. Each is summed itself, to avoid cancellation.
    lack = float(weights @ means**2) if norm else math.nan
    f, p = compute_f_test(math.sqrt(lack), 0.0, lack_df, math.sqrt(pure_error), pure_df)
    test = FTest(float(f), float(p), (lack_df if lack_df % 1 else int(lack_df), pure_df))
    return LackOfFit(test, (lack * norm * norm, pure_error * norm * norm))


def _pool_by_key(keys: Array, weights: FloatArray, values: FloatArray) -> tuple[Array, FloatArray, FloatArray, float]:
    """Each distinct key with its weight and its mean, and the sum of squares about those means."""
    if np.diff(np.sort(keys)).all():  # no key repeats, which a plain sort shows ten times as fast
        return keys, weights, values, 0.0
    keys, groups = np.unique(keys, return_inverse=True)
    origins = np.empty(len(keys))
    origins[groups] = values  # so that equal values have a variance of exactly 0
    totals, deviations = np.bincount(groups, weights).astype(np.float64), values - origins[groups]
    shifts = np.bincount(groups, weights * deviations) / totals
    return keys, totals, origins + shifts, float(weights @ (deviations - shifts[groups]) ** 2)
