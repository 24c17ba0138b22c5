"""The S-estimate of a small regression: the fit of least robust scale, searched from random exact fits."""

import numpy as np

from polywise.array_types import FloatArray, IntArray
from polywise.numerics.losses import BREAKDOWN_POINT, NORMAL_MAD, SCALE_LOSS, compute_m_scale, sum_values

_SUBSET_COUNT = 500
_MAX_SEARCH_OPERATIONS = 2e9  # wide designs get fewer subsets
_STAGES = ((3, 40), (15, 5), (300, 1))  # reweighting steps, and the number of best candidates that take them
_RANK_TOLERANCE = 1e-14
_MIN_EIGENVALUE_RATIO = 1e-4  # a step then has twelve digits, and the next one corrects it


@np.errstate(over="ignore")
def find_s_estimate(
    design: FloatArray, response: FloatArray, counts: FloatArray | None, min_scale: float, tolerance: float
) -> FloatArray:
    """The coefficients, for a `design` of [term, row]. Those that the rows do not determine are 0.

    `tolerance` bounds the last change of any fitted value, relative to the scale.
    """
    term_count, row_count = design.shape
    df_residual = (row_count if counts is None else counts.sum()) - term_count
    if not term_count or row_count <= term_count or df_residual <= 0:
        return np.zeros(term_count)
    subsets = _draw_subsets(design, np.random.default_rng(0))
    candidates = np.vstack([np.zeros(term_count), _solve_systems(design.T[subsets], response[subsets])])
    residuals = response - candidates @ design
    scales = np.maximum(np.median(np.abs(residuals), axis=1) / NORMAL_MAD, min_scale)

    def update_scales(residuals: FloatArray, scales: FloatArray) -> FloatArray:
        losses = sum_values(SCALE_LOSS.compute_losses(residuals / scales[:, None]), counts)
        return np.maximum(scales * np.sqrt(losses / (BREAKDOWN_POINT * df_residual)), min_scale)  # type: ignore[no-any-return]

    scales = update_scales(residuals, update_scales(residuals, scales))
    for step_count, candidate_count in _STAGES:
        best = np.argsort(scales, kind="stable")[:candidate_count]
        candidates, residuals, scales = candidates[best], residuals[best], scales[best]
        for _ in range(step_count):
            weights = SCALE_LOSS.compute_weights(residuals / scales[:, None]) * (1 if counts is None else counts)
            sqrt_weights = np.sqrt(weights)
            steps = _solve_tall_systems(design * sqrt_weights[:, None], residuals * sqrt_weights)
            candidates = candidates + steps
            residuals = response - candidates @ design
            scales = update_scales(residuals, scales)
            if (np.abs(steps @ design).max(axis=1) <= tolerance * scales + min_scale).all():
                break
        if candidate_count <= 5:
            scales = np.array([compute_m_scale(np.abs(row), counts, df_residual, min_scale) for row in residuals])
    return candidates[0]  # type: ignore[no-any-return]


def _solve_systems(matrices: FloatArray, targets: FloatArray) -> FloatArray:
    """The minimum-norm least-squares solution of each system."""
    return (np.linalg.pinv(matrices, _RANK_TOLERANCE) @ targets[:, :, None])[:, :, 0]


def _solve_tall_systems(designs: FloatArray, targets: FloatArray) -> FloatArray:
    """For [system, term, row]. The normal equations are much faster, and serve where they are well conditioned."""
    eigenvalues, vectors = np.linalg.eigh(designs @ designs.transpose(0, 2, 1))
    is_singular = ~(eigenvalues[:, 0] > _MIN_EIGENVALUE_RATIO * eigenvalues[:, -1])
    eigenvalues[is_singular] = 1
    coordinates = vectors.transpose(0, 2, 1) @ (designs @ targets[:, :, None]) / eigenvalues[:, :, None]
    solutions = (vectors @ coordinates)[:, :, 0]
    if is_singular.any():
        solutions[is_singular] = _solve_systems(designs[is_singular].transpose(0, 2, 1), targets[is_singular])
    return solutions  # type: ignore[no-any-return]


def _draw_subsets(design: FloatArray, rng: np.random.Generator) -> IntArray:
    """[subset, term]: the indices of as many rows as there are terms."""
    term_count, row_count = design.shape
    subset_count = int(np.clip(_MAX_SEARCH_OPERATIONS / (row_count * term_count**2), 4, _SUBSET_COUNT))
    priorities = rng.random((subset_count, row_count))
    subsets = np.argpartition(priorities, term_count, axis=1)[:, :term_count]
    is_singular = np.linalg.matrix_rank(design.T[subsets[:50]]) < term_count
    return _select_independent_rows(design, priorities) if is_singular.mean() > 0.5 else subsets


def _select_independent_rows(design: FloatArray, priorities: FloatArray) -> IntArray:
    """For each row of `priorities`, rows in that order, without those that depend linearly on earlier ones.

    With categorical columns, almost every random subset lacks some level.
    """
    subset_count, term_count = len(priorities), len(design)
    squared_norms = np.square(design).sum(axis=0)
    remainders = np.tile(squared_norms, (subset_count, 1))
    directions = np.zeros((subset_count, term_count, term_count))
    subsets = np.zeros((subset_count, term_count), np.int64)
    for index in range(term_count):
        subsets[:, index] = (priorities + (remainders > 1e-10 * squared_norms)).argmax(axis=1)
        vectors, earlier = design.T[subsets[:, index], None], directions[:, :index]
        vectors = (vectors - vectors @ earlier.transpose(0, 2, 1) @ earlier)[:, 0]
        directions[:, index] = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)
        remainders -= np.square(directions[:, index] @ design)
    return subsets
