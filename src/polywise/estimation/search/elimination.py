"""Backward elimination."""

from __future__ import annotations

from itertools import accumulate, pairwise

import numpy as np

from polywise.array_types import FloatArray
from polywise.estimation.search.criterion import SCORE_TOLERANCE, Criterion
from polywise.estimation.search.design_matrix import DesignMatrix
from polywise.estimation.search.search_path import SearchPath, Step
from polywise.estimation.search.subset_fit import SubsetFit, compute_changes, fit_subset
from polywise.numerics.basis.term_set import Monomial

SHORTLIST_LENGTH = 4
MAX_SINGLE_REMOVALS = 40  # with more leaves than this, a step may remove many at once


def remove_terms(criterion: Criterion, path: SearchPath) -> SearchPath:
    """Remove the terms whose removal lowers the score, keeping the model hierarchical."""
    matrix, fit, steps = criterion.matrix, path.fit, list(path.steps)
    ranks, residuals, leverages = fit.ranks, fit.residuals, fit.leverages
    duals, slices = _compute_duals(matrix, fit)
    coordinates = fit.basis @ matrix.response
    while leaves := [term for term in matrix.space.list_leaves(ranks) if term not in matrix.required]:
        losses = (duals @ coordinates) ** 2 / np.maximum(np.einsum("ij,ij->i", duals, duals), 1e-300)
        term_losses = losses.tolist()
        mean_losses = np.array([sum(term_losses[slices[term]]) / max(ranks[term], 1) for term in leaves], np.float32)
        leaves = [leaves[index] for index in mean_losses.argsort(kind="stable").tolist()]
        groups = [[leaf] for leaf in leaves[:SHORTLIST_LENGTH]]
        if len(leaves) > MAX_SINGLE_REMOVALS:
            groups += [leaves[: len(leaves) // divisor] for divisor in (4, 16)]
        rotations = [_orthonormalize_duals(np.concatenate([duals[slices[term]] for term in group])) for group in groups]
        ends = list(accumulate(map(len, rotations), initial=0))
        directions = np.concatenate(rotations) @ fit.basis
        projections, lost_leverages = compute_changes([directions[a:b] for a, b in pairwise(ends)], matrix.response)
        models = [_remove_keys(ranks, group) for group in groups]
        scores = criterion.compute_scores(models, residuals + projections, leverages - lost_leverages)
        best, best_score = None, steps[-1].score
        for index, score in enumerate(scores):
            if score < best_score - SCORE_TOLERANCE:
                best, best_score = index, score
        if best is None:
            break
        group, rotation, ranks = groups[best], rotations[best], models[best]
        residuals, leverages = residuals + projections[best], leverages - lost_leverages[best]
        duals = duals - (duals @ rotation.T) @ rotation
        steps.append(Step("remove", tuple(group), sum(ranks.values()), best_score))
    if len(steps) == len(path.steps):
        return path
    return SearchPath(fit_subset(matrix, list(ranks)), tuple(steps))


def _orthonormalize_duals(block: FloatArray) -> FloatArray:
    return block / np.linalg.norm(block) if len(block) == 1 else np.linalg.qr(block.T)[0].T


def _remove_keys(ranks: dict[Monomial, int], monomials: list[Monomial]) -> dict[Monomial, int]:
    remaining = ranks.copy()
    for monomial in monomials:
        del remaining[monomial]
    return remaining


def _compute_duals(matrix: DesignMatrix, fit: SubsetFit) -> tuple[FloatArray, dict[Monomial, slice]]:
    """For each coefficient, the direction that only it adds, in the coordinates of the basis; and each term's rows."""
    coordinates = matrix.create_block(list(fit.ranks)) @ fit.basis.T
    blocks, slices, start, rank = [], {}, 0, 0
    for term, term_rank in fit.ranks.items():
        block = coordinates[start : start + matrix.space.count_coefficients(term)]
        slices[term], start, rank = slice(rank, rank + term_rank), start + len(block), rank + term_rank
        if term_rank < len(block):  # keep the combinations of its columns that earlier terms do not span
            block = np.linalg.svd(block[:, slices[term]])[0][:, :term_rank].T @ block
        blocks.append(block)
    return np.linalg.inv(np.concatenate(blocks)).T, slices
