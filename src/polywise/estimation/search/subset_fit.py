"""A least squares fit of some terms, as an orthonormal basis that terms are added to."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polywise.array_types import FloatArray
from polywise.estimation.search.design_matrix import DesignMatrix
from polywise.numerics.basis.term_set import Monomial

RANK_TOLERANCE = 1e-14  # on the squared distance of a unit column from the span of the others


class SubsetFit(NamedTuple):
    ranks: dict[Monomial, int]  # the independent columns of each term, in the order of `basis`
    basis: FloatArray  # [coefficient, row], orthonormal
    residuals: FloatArray
    leverages: FloatArray

    def project_out(self, block: FloatArray) -> FloatArray:
        projection = (block @ self.basis.T) @ self.basis
        return np.subtract(block, projection, out=projection)


def fit_subset(matrix: DesignMatrix, monomials: Sequence[Monomial]) -> SubsetFit:
    """Fit the required terms and `monomials`, except those that are aliased with earlier ones."""
    space, row_count = matrix.space, len(matrix.response)
    monomials = list(dict.fromkeys([*matrix.required, *monomials]))
    widths = [space.count_coefficients(monomial) for monomial in monomials]
    block = matrix.create_block(monomials)
    if len(block) <= row_count:
        basis, triangle = np.linalg.qr(block.T)
        if (triangle.diagonal() ** 2 > RANK_TOLERANCE).all():
            return _create_fit(matrix, dict(zip(monomials, widths, strict=True)), np.ascontiguousarray(basis.T))
    basis, rank, ranks = np.empty_like(block), 0, {}
    for monomial, columns in zip(monomials, np.split(block, np.cumsum(widths)[:-1]), strict=True):
        if any(divisor not in ranks for divisor in space.list_divisors(monomial)[:-1]):
            continue
        for _ in range(2):
            columns = orthonormalize_rows(columns - (columns @ basis[:rank].T) @ basis[:rank])
        if len(columns) or monomial in matrix.required:
            basis[rank : rank + len(columns)] = columns
            ranks[monomial], rank = len(columns), rank + len(columns)
    return _create_fit(matrix, ranks, basis[:rank])


def bound_residual_norm(matrix: DesignMatrix, monomials: Sequence[Monomial]) -> float:
    """At most that of `fit_subset`, and equal to it if no term is aliased. It needs no basis, and no probes."""
    block = np.vstack([matrix.create_block(list(dict.fromkeys([*matrix.required, *monomials]))), matrix.response])
    triangle = np.asarray(np.linalg.qr(block[:, : block.shape[1] - matrix.probe_count].T, mode="r"))
    return float(np.linalg.norm(triangle[len(block) - 1 :, -1]))


def extend_fit(fit: SubsetFit, ranks: dict[Monomial, int], directions: FloatArray) -> SubsetFit | None:
    """Add terms whose orthonormal `directions` were projected once; None if a second projection leaves too little."""
    directions = orthonormalize_rows(fit.project_out(directions))
    if len(directions) < sum(ranks.values()):
        return None
    residuals = fit.residuals - (directions @ fit.residuals) @ directions
    leverages = fit.leverages + np.einsum("ij,ij->j", directions, directions)
    return SubsetFit(fit.ranks | ranks, np.concatenate([fit.basis, directions]), residuals, leverages)


def compute_changes(blocks: Sequence[FloatArray], values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """[block, row]: the projection of `values` on each block of orthonormal directions, and the block's leverages."""
    directions = np.concatenate(blocks)
    membership = np.repeat(np.eye(len(blocks)), [len(block) for block in blocks], axis=1)
    projections = (membership * (directions @ values)) @ directions
    return projections, membership @ np.square(directions, out=directions)


def orthonormalize_rows(block: FloatArray) -> FloatArray:
    """An orthonormal basis of the rows' span, without the directions below the rank tolerance."""
    if len(block) == 1:
        squared_norm = float(np.vdot(block, block))
        return block * squared_norm**-0.5 if squared_norm > RANK_TOLERANCE else block[:0]
    eigenvalues, vectors = np.linalg.eigh(block @ block.T)
    ascending = eigenvalues.tolist()
    start = bisect_right(ascending, RANK_TOLERANCE * max(1.0, 10 * sum(ascending)))
    return (vectors[:, start:] / np.sqrt(eigenvalues[start:])).T @ block  # type: ignore[no-any-return]


def _create_fit(matrix: DesignMatrix, ranks: dict[Monomial, int], basis: FloatArray) -> SubsetFit:
    residuals = matrix.response
    for _ in range(2):
        residuals = residuals - (basis @ residuals) @ basis
    return SubsetFit(ranks, basis, residuals, np.einsum("ij,ij->j", basis, basis))
