"""How much each row counts in a Huber or bisquare fit."""

import numpy as np

from polywise.array_types import FloatArray, WeightKind
from polywise.data.batch import Batch
from polywise.numerics.losses import ROBUST_LOSSES
from polywise.results.evaluation import evaluate_variables
from polywise.results.fit_result import FitResult


@np.errstate(over="ignore", invalid="ignore")
def compute_robustness_weights(result: FitResult, encoded_batch: Batch) -> FloatArray | None:
    """From 0 (ignored) to 1 for each row, NaN for a row that is not used; None unless the loss is a robust one.

    They exclude the user's weights. A row under `objective.DISCOUNTED_WEIGHT` counts as discounted.
    """
    if not result.method.objective.is_robust:
        return None
    assert encoded_batch.y is not None
    weights = encoded_batch.compute_weights()
    residuals = encoded_batch.y - evaluate_variables(result, encoded_batch.x).fitted
    if encoded_batch.schema.weight_kind != WeightKind.COUNTS:
        residuals = residuals * np.sqrt(weights)
    loss = ROBUST_LOSSES[result.method.objective.loss]
    return np.where(weights > 0, loss.compute_weights(residuals / result.loss_statistics.scale), np.nan)
