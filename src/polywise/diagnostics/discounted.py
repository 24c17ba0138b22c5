"""The rows that a Huber or bisquare fit discounts."""

import numpy as np

from polywise.array_types import FloatArray
from polywise.data.batch import Batch
from polywise.data.pipeline import BatchPipeline
from polywise.diagnostics import messages
from polywise.diagnostics.outliers import MAX_CANDIDATES
from polywise.results.fit_result import FitResult
from polywise.results.objective import DISCOUNTED_WEIGHT
from polywise.results.robustness import compute_robustness_weights


def separate_discounted_rows(
    result: FitResult, rows: BatchPipeline, names: messages.RowNames
) -> tuple[list[str], BatchPipeline]:
    """The finding that names them, if there are any, and the rows with their y missing."""
    if not result.loss_statistics.discounted_count:
        return [], rows

    def compute_weights(batch: Batch) -> FloatArray:
        weights = compute_robustness_weights(result, batch)
        assert weights is not None
        return weights

    def mask_rows(batch: Batch) -> Batch:
        assert batch.y is not None
        return batch._replace(y=np.where(compute_weights(batch) < DISCOUNTED_WEIGHT, np.nan, batch.y))

    lowest: list[tuple[float, int]] = []
    count = 0
    for batch in rows.iter_slices():
        weights = compute_weights(batch)
        found = np.flatnonzero(weights < DISCOUNTED_WEIGHT)
        worst = found[np.argsort(weights[found], kind="stable")[:MAX_CANDIDATES]]
        lowest = sorted([*lowest, *zip(weights[worst].tolist(), (batch.first_row + worst).tolist(), strict=True)])[
            :MAX_CANDIDATES
        ]
        count += len(found)
    indices = [index for _, index in lowest]
    findings = [messages.describe_discounted_rows(result, names, indices, count - len(indices))] if count else []
    return findings, rows.add_step(mask_rows)
