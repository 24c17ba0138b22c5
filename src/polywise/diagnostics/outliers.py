"""Outliers and influential rows."""

from typing import NamedTuple

import numpy as np

from polywise.array_types import FloatArray, IntArray
from polywise.data.batch import Batch, concatenate_batches
from polywise.data.pipeline import BatchPipeline
from polywise.diagnostics.influence import (
    UNIT_LEVERAGE_TOLERANCE,
    compute_cooks_distances,
    compute_orthonormal_design,
    compute_residuals,
    studentize_residuals,
)
from polywise.numerics.distributions import compute_t_pvalue, compute_t_quantile
from polywise.results.fit_result import FitResult

SIGNIFICANCE_LEVEL = 0.003  # the fraction of clean data sets in which any one test reports a finding
MAX_CANDIDATES = 100

_TRIMMED_START_COUNT, _CONCENTRATION_STEPS = 100, 3


class Outliers(NamedTuple):
    """The rows that are inconsistent with the others, worst first."""

    rows: Batch
    indices: IntArray  # in the source, from 0
    t: FloatArray  # signed, against the fit without all these rows
    cooks: FloatArray
    critical_t: float
    unlisted_count: int  # outliers beyond those kept
    unit_leverage_indices: list[int]

    def mask_rows(self, result: FitResult, batch: Batch) -> Batch:
        """The batch with y missing at the outliers."""
        assert batch.y is not None
        if not len(self.indices):
            return batch
        is_outlier = np.isin(np.arange(batch.size), self.indices - batch.first_row)
        if self.unlisted_count:
            fractions = compute_residuals(result, batch).compute_deletion_fractions()
            is_outlier |= studentize_residuals(fractions, result.df_residual) > self.critical_t
        return batch._replace(y=np.where(is_outlier, np.nan, batch.y))


def find_outliers(result: FitResult, rows: BatchPipeline) -> Outliers:
    """One pass keeps a few candidates, which are then tested together."""
    df, critical_t = result.df_residual, compute_critical_t(result.observation_count, result.df_residual - 1)
    kept: list[Batch] = []
    indices, scores, odds_sum, outlier_count = np.empty(0, np.int64), np.empty((2, 0)), 0.0, 0
    unit_leverage_indices: list[int] = []
    for batch in rows.iter_slices():
        residuals = compute_residuals(result, batch)
        fractions = np.nan_to_num(residuals.compute_deletion_fractions())
        odds = np.where(
            fractions > 0, residuals.leverage / np.maximum(1 - residuals.leverage, UNIT_LEVERAGE_TOLERANCE), 0
        )
        odds_sum += odds.sum()
        outlier_count += int((studentize_residuals(fractions, df) > critical_t).sum())
        unit_leverage_indices += (
            batch.first_row + np.flatnonzero(1 - residuals.leverage < UNIT_LEVERAGE_TOLERANCE)
        ).tolist()
        batch_scores = np.array([fractions, fractions * odds])
        top = _select_top_rows(batch_scores)
        kept.append(batch.take_rows(top))
        indices, scores = np.append(indices, batch.first_row + top), np.hstack([scores, batch_scores[:, top]])
        top = _select_top_rows(scores)
        kept, indices, scores = [concatenate_batches(kept).take_rows(top)], indices[top], scores[:, top]

    candidates = kept[0]
    residuals = compute_residuals(result, candidates)
    cooks = compute_cooks_distances(scores[0], residuals.leverage, df, result.solution.rank)
    selected, t = _test_candidates(result, compute_orthonormal_design(result, candidates), residuals.normalized)
    if not len(selected):
        # A row's share of the significance level follows its leverage, so a remote row needs less evidence.
        t = np.copysign(studentize_residuals(scores[0], df), residuals.normalized)
        shares = residuals.leverage / (1 - residuals.leverage) / (odds_sum or 1)
        is_influential = (cooks > 1) & (compute_t_pvalue(t, df - 1) < SIGNIFICANCE_LEVEL * shares)
        selected = np.flatnonzero(is_influential & (cooks == cooks.max(initial=0, where=is_influential)))
        t = t[selected]
    unlisted_count = max(outlier_count - len(selected), 0) if outlier_count > MAX_CANDIDATES else 0
    return Outliers(
        candidates.take_rows(selected),
        indices[selected],
        t,
        cooks[selected],
        critical_t,
        unlisted_count,
        unit_leverage_indices,
    )


def compute_critical_t(observation_count: float, df: float) -> float:
    """Bonferroni's bound on the largest studentized residual of clean rows."""
    return compute_t_quantile(1 - SIGNIFICANCE_LEVEL / observation_count, df)


def _select_top_rows(scores: FloatArray) -> IntArray:
    """The rows among the highest by any of the scores [kind, row]."""
    count = min(MAX_CANDIDATES, scores.shape[1])
    top = np.unique(np.argpartition(-scores, count - 1)[:, :count]) if count else np.empty(0, np.int64)
    return np.extract(scores[0, top] > 0, top)


def _test_candidates(result: FitResult, design: FloatArray, residuals: FloatArray) -> tuple[IntArray, FloatArray]:
    """The outliers among the candidates, and their t against the fit without all of them."""
    annihilator, df = np.eye(len(design)) - design @ design.T, result.df_residual
    deleted = _delete_sequentially(result, annihilator, residuals, df / 5)
    has_all_rows = len(design) == result.observation_count and 0 < 3 * design.shape[1] <= len(design)
    if has_all_rows and not result.method.penalty:  # outliers that mask each other would misdirect a greedy order
        order = _rank_by_trimmed_fit(design, residuals)
        deleted = max(deleted, _delete_sequentially(result, annihilator, residuals, df / 3, order), key=len)
    rows = np.array(deleted, np.int64)
    inverse = np.linalg.pinv(annihilator[np.ix_(rows, rows)], hermitian=True) if deleted else np.empty((0, 0))
    errors = inverse @ residuals[rows]
    variance = max(1 - float(errors @ residuals[rows]), 1e-12) / max(df - len(rows), 1)
    t = errors / np.sqrt(variance * inverse.diagonal())
    is_confirmed = np.abs(t) > 2.5  # a clean row may have been deleted before the outliers near it
    return rows[is_confirmed], t[is_confirmed]


def _delete_sequentially(
    result: FitResult, annihilator: FloatArray, residuals: FloatArray, max_count: float, order: IntArray | None = None
) -> list[int]:
    """Delete the worst row, or the next in `order`, repeatedly. Return those up to the last that is significant."""
    remaining_fraction, df, significant_count = 1.0, result.df_residual, 0
    deleted: list[int] = []
    while len(deleted) < min(len(residuals), max_count) and df > 1:
        diagonal = annihilator.diagonal()
        fractions = np.where(
            diagonal > UNIT_LEVERAGE_TOLERANCE, residuals**2 / np.maximum(diagonal, UNIT_LEVERAGE_TOLERANCE), 0
        )
        row = int(fractions.argmax() if order is None else order[len(deleted)])
        if not fractions[row]:
            break
        remaining_fraction, df = max(remaining_fraction - fractions[row], 1e-12), df - 1
        deleted.append(row)
        # Trimming shrinks the variance of clean rows too, so a row that confirms earlier ones needs more evidence.
        multiplicity = 10 ** min(len(deleted) - significant_count - 1, 3) * (1 if order is None else 10)
        if np.sqrt(fractions[row] * df / remaining_fraction) > compute_critical_t(
            result.observation_count * multiplicity, df
        ):
            significant_count = len(deleted)
        update = annihilator[row] / annihilator[row, row]
        residuals, annihilator = residuals - update * residuals[row], annihilator - np.outer(update, annihilator[row])
    return deleted[:significant_count]


def _rank_by_trimmed_fit(design: FloatArray, residuals: FloatArray) -> IntArray:
    """The rows by descending error under least trimmed squares, which keeps two thirds of the redundant rows."""
    row_count, rank = design.shape
    kept_count = row_count - (row_count - rank) // 3
    subsets = np.random.default_rng(0).random((_TRIMMED_START_COUNT, row_count)).argsort(axis=1)[:, : rank + 1]
    for _ in range(_CONCENTRATION_STEPS):
        transposed = design[subsets].transpose(0, 2, 1)
        gram = transposed @ design[subsets] + 1e-12 * np.eye(rank)
        errors = np.abs(residuals - (design @ np.linalg.solve(gram, transposed @ residuals[subsets, None]))[..., 0])
        subsets = errors.argsort(axis=1)[:, :kept_count]
    best = (np.take_along_axis(errors, subsets, axis=1) ** 2).sum(axis=1).argmin()
    return np.argsort(-errors[best])
