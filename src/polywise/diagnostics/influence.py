"""Residuals, leverage and influence of each row, on the scale of the fitted response."""

from typing import NamedTuple

import numpy as np

from polywise.array_types import FloatArray, WeightKind
from polywise.data.batch import Batch
from polywise.data.pipeline import BatchPipeline
from polywise.data.source import SLICE_ROW_COUNT
from polywise.estimation.degree_selection import compute_exact_fit_tolerance
from polywise.numerics.kernels.row_blocks import RowView
from polywise.results.evaluation import evaluate_variables
from polywise.results.fit_result import FitResult
from polywise.results.prediction import collect_batches
from polywise.table import Table

UNIT_LEVERAGE_TOLERANCE = 1e-10  # a row whose leverage is this close to 1 determines its own fitted value


class Residuals(NamedTuple):
    """NaN stands for a dropped row. A row with a count is described by one of its repeats."""

    fitted: FloatArray
    residual: FloatArray
    leverage: FloatArray
    normalized: FloatArray  # weighted, and divided by the fit's residual norm

    def compute_deletion_fractions(self) -> FloatArray:
        """The fraction of the residual sum of squares that deleting each row would remove."""
        one_minus_leverage = 1 - self.leverage
        one_minus_leverage[one_minus_leverage < UNIT_LEVERAGE_TOLERANCE] = np.nan
        return np.divide(self.normalized**2, one_minus_leverage, out=one_minus_leverage)


def compute_residuals(result: FitResult, batch: Batch) -> Residuals:
    assert batch.y is not None
    fitted, leverage, _ = evaluate_variables(result, batch.x, with_leverage=True)
    residual = batch.y - fitted
    is_dropped = np.isnan(residual) if batch.weight is None else batch.compute_weights() == 0
    if is_dropped.any():
        fitted[is_dropped] = residual[is_dropped] = leverage[is_dropped] = np.nan
    normalized = residual / (result.solution.residual_norm or np.nan)
    if batch.weight is not None and batch.schema.weight_kind != WeightKind.COUNTS:
        weights = batch.compute_weights()
        leverage *= weights
        normalized *= np.sqrt(weights)
    return Residuals(fitted, residual, leverage, normalized)


def compute_orthonormal_design(result: FitResult, batch: Batch) -> FloatArray:
    """[row, polynomial], weighted: times its transpose, it is the hat matrix of these rows."""
    design = result.evaluator.evaluate_orthonormal(RowView(batch.x)).T
    return (
        design if batch.schema.weight_kind == WeightKind.COUNTS else design * np.sqrt(batch.compute_weights())[:, None]
    )


def is_exact_fit(result: FitResult, factor: float = 1.0) -> bool:
    """Whether the residuals are within `factor` times the rounding error of y."""
    tolerance = compute_exact_fit_tolerance(result.solution.total_norm, result.response_mean, result.totals.weight_sum)
    return bool(result.solution.residual_norm <= factor * tolerance)


def create_influence_table(result: FitResult, rows: BatchPipeline) -> Table:
    df, offset = np.nan if is_exact_fit(result) else result.df_residual, float(result.schema.response.offset)

    def compute_measures(batch: Batch) -> FloatArray:
        measures = np.empty((5, batch.size))
        for start in range(0, batch.size, SLICE_ROW_COUNT):
            part = slice(start, start + SLICE_ROW_COUNT)
            residuals = compute_residuals(result, batch.take_rows(part))
            fractions = residuals.compute_deletion_fractions()
            measures[:3, part] = residuals.fitted + offset, residuals.residual, residuals.leverage
            np.copysign(studentize_residuals(fractions, df), residuals.residual, out=measures[3, part])
            measures[4, part] = compute_cooks_distances(fractions, residuals.leverage, df, result.solution.rank)
        return measures

    names = ("fitted", "residual", "leverage", "studentized", "cooks")
    return Table(dict(zip(names, collect_batches(rows.iter_batches(), compute_measures, len(names)), strict=True)))


def studentize_residuals(deletion_fractions: FloatArray, df: float) -> FloatArray:
    """The absolute externally studentized residuals."""
    with np.errstate(divide="ignore"):
        return np.sqrt(deletion_fractions * (df - 1 if df > 1 else np.nan) / np.maximum(1 - deletion_fractions, 0))


def compute_cooks_distances(deletion_fractions: FloatArray, leverage: FloatArray, df: float, rank: float) -> FloatArray:
    return deletion_fractions * (df / rank if rank else np.nan) * leverage / (1 - leverage)


def compute_press(result: FitResult, rows: BatchPipeline) -> tuple[float, bool]:
    """PRESS over the residual sum of squares; and whether it omits rows of leverage 1."""
    press, has_unit_leverage = 0.0, False
    for batch in rows.iter_slices():
        residuals = compute_residuals(result, batch)
        errors = residuals.compute_deletion_fractions() / (1 - residuals.leverage)
        press += float(
            np.nansum(errors * batch.compute_weights() if batch.schema.weight_kind == WeightKind.COUNTS else errors)
        )
        has_unit_leverage |= bool((1 - residuals.leverage < UNIT_LEVERAGE_TOLERANCE).any())
    return press, has_unit_leverage
