"""The findings of a fit to many rows, from one pass that takes a sample."""

import math
from dataclasses import replace

import numpy as np

from polywise.data.batch import concatenate_batches
from polywise.data.pipeline import BatchPipeline
from polywise.diagnostics.diagnosis import create_diagnosis
from polywise.diagnostics.discounted import separate_discounted_rows
from polywise.diagnostics.messages import RowNames
from polywise.diagnostics.outliers import MAX_CANDIDATES, compute_critical_t
from polywise.estimation.estimator import estimate_model
from polywise.estimation.spec import derive_spec
from polywise.results.evaluation import evaluate_variables
from polywise.results.fit_result import FitResult

SAMPLE_SIZE = 20_000
_BLOCK_LENGTH = 100  # consecutive rows, which keep their serial correlation


def list_sample_findings(result: FitResult, rows: BatchPipeline) -> tuple[list[str], int | float]:
    """The findings of the same model in evenly spaced blocks of rows and the gross outliers; and their number."""
    findings, rows = separate_discounted_rows(result, rows, RowNames())
    stride = max(math.ceil(result.totals.row_count / SAMPLE_SIZE), 1)
    max_residual = compute_critical_t(result.observation_count, result.df_residual) * result.residual_sd
    parts, indices, outlier_count = [], [], 0
    for batch in rows.iter_slices():
        assert batch.y is not None
        is_kept = (batch.first_row + np.arange(batch.size)) // _BLOCK_LENGTH % stride == 0
        if outlier_count < MAX_CANDIDATES:
            residuals = np.abs(batch.y - evaluate_variables(result, batch.x).fitted)
            weighted = residuals if batch.weight is None else residuals * np.sqrt(batch.compute_weights())
            outliers = np.flatnonzero(weighted > max_residual)[: MAX_CANDIDATES - outlier_count]
            is_kept[outliers], outlier_count = True, outlier_count + len(outliers)
        parts.append(batch.take_rows(is_kept))
        indices.append(batch.first_row + np.flatnonzero(is_kept))
    sample = concatenate_batches(parts)._replace(first_row=0)
    spec = derive_spec(result)
    refit = estimate_model(BatchPipeline(sample), spec._replace(request=spec.request.clear_dropped_rows()))
    aligned = BatchPipeline(sample.align_columns(refit.design.variables))
    diagnosis = create_diagnosis(
        replace(refit, covariance=result.covariance), aligned, RowNames(None, np.concatenate(indices))
    )
    return findings + diagnosis.findings, refit.observation_count
