"""The fits to a `BatchedGram`: free, under equality constraints, or under a ridge penalty."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, BoolArray, DoubleDoubleArray, FloatArray, IntArray
from polywise.numerics.basis.change_of_basis import change_gram_basis, compute_basis_change, transform_rows
from polywise.numerics.batched import BatchedGram
from polywise.numerics.gram.cholesky import CholeskyFactorization, FitStatistics
from polywise.numerics.gram.gram import compute_residual_norms
from polywise.numerics.gram.term_norms import NORM
from polywise.numerics.kernels import matrix_ops
from polywise.numerics.records import NODE, SCALE, SQRT_WEIGHT, AffineScaling, Basis
from polywise.numerics.solvers.equality import EqualityConstraints, compute_null_space_basis
from polywise.numerics.solvers.least_squares import factorize_in_null_space
from polywise.numerics.solvers.ridge import solve_ridge_segments
from polywise.numerics.solvers.stacked_solutions import StackedSolutions
from polywise.numerics.solvers.standardization import compute_standardized_bases

# Limits on cancellation in double-double. Its square, times 2^-104, is the relative error.
_MAX_FIT_CONDITION = 2e7
_MAX_SCORE_CONDITION = 1e10  # at the degrees that are only scored
_MAX_RESIDUAL_CANCELLATION = 1e9
_MAX_EXACT_FIT_CANCELLATION = 16  # relative to y itself, whose own rounding is then as large


class BatchedPath(NamedTuple):
    """Each segment's least-squares fit at every degree."""

    grams: BatchedGram
    factorization: CholeskyFactorization
    estimated: tuple[int, ...]
    full_ranks: IntArray  # [degree]: the rank without aliased terms
    is_accurate: BoolArray  # [segment, degree]; where it is False, the segment must be fitted alone
    conditions: FloatArray  # [segment, degree]: on the terms, where `factorization` has those on the directions
    baseline_norms: FloatArray | None = None  # in the units of the Gram matrix; None if the mean is free

    def stack_solutions(self, degrees: IntArray) -> StackedSolutions:
        """Each segment's fit at its degree."""
        factorization, scales = self.factorization, self.grams.response_scales
        fits, selected = factorization.get_batched_statistics(), (np.arange(len(degrees)), degrees)
        total_norms = fits.total_norm[selected] / scales
        return StackedSolutions(
            self.grams.terms,
            self.estimated,
            int(self.baseline_norms is None),
            degrees,
            self.grams.bases,
            factorization.coefficients[selected],
            factorization.orthonormal,
            fits.rank[selected],
            self.conditions[selected],
            fits.residual_norm[selected] / scales,
            total_norms,
            total_norms if self.baseline_norms is None else self.baseline_norms / scales,
        ).take_fits(slice(None))


def solve_least_squares_segments(
    grams: BatchedGram, constraints: EqualityConstraints, scaling: AffineScaling
) -> BatchedPath:
    """With `constraints`, the terms must have no indicators, and `scaling` must be the same for all segments."""
    if not constraints.is_empty and (path := _solve_constrained_segments(grams, constraints, scaling)):
        return path
    terms, estimated = grams.terms, grams.terms.non_reference_indices
    is_accurate = np.full((len(grams.bases), terms.degree + 1), constraints.is_empty)
    factorization, full_ranks = grams.factorize(), np.searchsorted(estimated, terms.block_ends)
    conditions = factorization.get_batched_statistics().condition
    return BatchedPath(grams, factorization, estimated, full_ranks, is_accurate, conditions)


def _solve_constrained_segments(
    grams: BatchedGram, constraints: EqualityConstraints, scaling: AffineScaling
) -> BatchedPath | None:
    """The null space is the same for all segments, so it is computed for a typical one and converted to each basis.

    Its directions are ill-conditioned on a segment that is too unlike that one. None if no segment is usable.
    """
    terms, term_norms = grams.terms, grams.compute_term_norms()
    norms, estimated = term_norms[:, NORM], constraints.list_estimated_terms(terms)
    if (typical := _find_typical_segment(grams, norms)) is None:
        return None
    basis, scaling = Basis(grams.bases[typical]), AffineScaling(*(np.atleast_2d(field)[0] for field in scaling))
    space = compute_null_space_basis(terms, basis, norms[typical], scaling, estimated, constraints)
    conversions = _convert_terms(grams, basis)
    change = np.broadcast_to(
        space.create_change(space.baseline), (len(norms), len(space.directions) + 1, terms.size + 1)
    )
    changes = matrix_ops.multiply_matrices(change, conversions)
    changes[:, -1] *= (grams.response_scales / basis.response_scale)[:, None]  # exact: both are powers of two
    factorization = factorize_in_null_space(
        terms, grams.sums, term_norms, space.term_indices, changes, terms.block_ends
    )
    fits = factorization.get_batched_statistics()
    is_accurate = _find_accurate_fits(grams, norms, conversions, fits)

    orthonormal = np.zeros((len(norms), terms.size, terms.size), DOUBLE_DOUBLE)
    orthonormal[:, space.term_indices] = factorization.orthonormal
    squared_conditions = np.einsum("sjt,st->sj", orthonormal.real**2, norms[:, :-1] ** 2).cumsum(axis=1)
    fits.total_norm[:] = grams.compute_total_norms()[:, None]
    fits.residual_norm[:, np.searchsorted(estimated, terms.block_ends) == 0] = np.inf  # a model without terms
    has_mean = 0 in space.term_indices
    return BatchedPath(
        grams,
        factorization._replace(orthonormal=orthonormal),
        estimated,
        np.searchsorted(space.term_indices, terms.block_ends),
        is_accurate & np.isfinite(fits.residual_norm),
        np.sqrt(squared_conditions[:, terms.block_ends - 1]),
        None if has_mean else compute_residual_norms(grams.matrices, -changes[:, -1, :-1]),
    )


def _find_accurate_fits(
    grams: BatchedGram, norms: FloatArray, conversions: DoubleDoubleArray, fits: FitStatistics
) -> BoolArray:
    """[segment, degree]: where neither `conversions` nor the converted directions cancel too many digits."""
    diagonals = np.abs(conversions.diagonal(0, 1, 2).real) * norms
    cancellations = np.einsum("sjt,st->sj", np.abs(conversions.real), norms) / diagonals  # not finite without a node
    score_conditions = np.maximum(np.where(diagonals > 0, cancellations, 0).max(axis=1), fits.condition[:, -1])
    response_norms = norms[:, -1] + np.abs(grams.bases[:, NODE, -1, 0]) * grams.response_scales * norms[:, 0]
    max_magnitudes = np.maximum(
        _MAX_RESIDUAL_CANCELLATION * fits.residual_norm, _MAX_EXACT_FIT_CANCELLATION * response_norms[:, None]
    )
    return np.asarray(
        np.logical_and.accumulate(diagonals > 0, axis=1)[:, grams.terms.block_ends - 1]
        & ((diagonals[:, -1] > 0) & (score_conditions <= _MAX_SCORE_CONDITION))[:, None]
        & (fits.condition <= _MAX_FIT_CONDITION)
        & (fits.cancellation_magnitude <= max_magnitudes)
    )


def solve_penalized_segments(grams: BatchedGram, observation_counts: FloatArray, alpha: float) -> StackedSolutions:
    """The ridge fits on all the terms, which have no indicators. A rank is NaN where the penalty is too weak."""
    terms, scales = grams.terms, grams.response_scales
    bases = compute_standardized_bases(terms, grams.bases, grams.sums.matrix)
    matrices = change_gram_basis(grams.matrices, terms, compute_basis_change(grams.bases, bases, terms))
    fits = solve_ridge_segments(terms, matrices, grams.totals.weight_sum, observation_counts, alpha)
    residual_norms = compute_residual_norms(matrices, fits.coefficients) / scales
    total_norms, degrees = grams.compute_total_norms() / scales, np.full(len(bases), terms.degree)
    return StackedSolutions(
        terms, terms.non_reference_indices, 1, degrees, bases, *fits, residual_norms, total_norms, total_norms
    )


def _find_typical_segment(grams: BatchedGram, norms: FloatArray) -> int | None:
    """Among the segments with the most nodes, that of the median scale."""
    is_usable = np.isfinite(norms).all(axis=1) & (norms[:, 0] > 0)
    node_counts = np.count_nonzero(grams.bases[:, SQRT_WEIGHT], axis=(1, 2)) * is_usable
    if not node_counts.any():
        return None
    candidates = np.flatnonzero(node_counts == node_counts.max())
    log_scales = np.log(grams.bases[candidates, SCALE, :-1, 0]).sum(axis=1)
    return int(candidates[log_scales.argsort(kind="stable")[len(candidates) // 2]])


def _convert_terms(grams: BatchedGram, basis: Basis) -> DoubleDoubleArray:
    """[segment, term of `basis`, term of the segment's basis], with the response last."""
    terms, count = grams.terms, len(grams.bases)
    changes = compute_basis_change(grams.bases, np.repeat(basis.buffer[None], count, axis=0), terms)
    identity = np.eye(terms.size + 1, dtype=DOUBLE_DOUBLE)
    return transform_rows(np.broadcast_to(identity, (count, *identity.shape)), terms, changes)
