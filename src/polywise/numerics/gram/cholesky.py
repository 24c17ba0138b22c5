"""Cholesky factorization of a Gram matrix in double-double, which gives the fit on every leading block."""

import math
from typing import Any, NamedTuple

import numpy as np

from polywise.array_types import (
    DOUBLE_DOUBLE,
    DOUBLE_DOUBLE_ROUNDOFF,
    FLOAT64_ROUNDOFF,
    DoubleDoubleArray,
    FloatArray,
    IntArray,
)
from polywise.numerics.basis.term_set import (
    HORNER_DIVISOR,
    HORNER_MULTIPLE,
)
from polywise.numerics.gram.float64_cholesky import invert_cholesky_factor, solve_with_refinement
from polywise.numerics.gram.term_norms import INPUT_TOLERANCE, NORM, TOLERANCE
from polywise.numerics.kernels.double_double import divide, maximum, multiply_add, sqrt
from polywise.numerics.kernels.jit import kernel, subroutine
from polywise.numerics.kernels.matrix_ops import add_scaled, scale_range
from polywise.numerics.kernels.row_blocks import ROW_COUNT

_EXACT_FIT_TOLERANCE = 2.0**-50  # of the residual norm, relative to `cancellation_magnitude`
_MIN_LAPACK_SIZE = 256  # a smaller matrix takes under 10 ms in double-double

# The fields of `FitStatistics`.
_RESIDUAL_NORM, _TOTAL_NORM, _RANK, _CONDITION, _CANCELLATION_MAGNITUDE = range(5)


class FitStatistics(NamedTuple):
    """Of the fit on a leading block, in the units of the Gram matrix. Each is an array for batched fits."""

    residual_norm: Any
    total_norm: Any  # the residual norm after the first term alone
    rank: Any
    condition: Any  # of the normalized terms that are not aliased: an estimate, within a factor of sqrt(rank)
    cancellation_magnitude: Any  # the summed norms of the response and of each term of the fit


class CholeskyFactorization(NamedTuple):
    """For each segment of rows, the least-squares fit on each leading block of terms."""

    orthonormal: DoubleDoubleArray  # [segment, j, term]: orthonormal polynomial j; zeros if term j is aliased
    coefficients: DoubleDoubleArray  # [segment, block, term]
    statistics_buffer: FloatArray  # [segment, block, field of `FitStatistics`]
    float64_inverse: FloatArray | None = None  # `orthonormal[0]`, if LAPACK computed it

    def get_statistics(self, block: int = -1) -> FitStatistics:
        """Of the first segment."""
        return FitStatistics._make(self.statistics_buffer[0, block].tolist())

    def get_batched_statistics(self) -> FitStatistics:
        """Each field as [segment, block]."""
        return FitStatistics._make(np.moveaxis(self.statistics_buffer, -1, 0))


def factorize_gram(
    matrices: DoubleDoubleArray,
    term_norms: FloatArray,
    totals: FloatArray,
    divisor_table: IntArray,
    block_ends: IntArray,
    relative_error: float = DOUBLE_DOUBLE_ROUNDOFF,
) -> CholeskyFactorization:
    """Factorize a Gram matrix for each segment. `divisor_table` has the layout of `TermSet.horner_table`.

    If the `relative_error` of its elements is already that of float64, a large matrix is tried with LAPACK first.
    """
    segment_count, size = len(term_norms), term_norms.shape[2] - 1
    if segment_count == 1 and size >= _MIN_LAPACK_SIZE and relative_error >= FLOAT64_ROUNDOFF:
        inverse = _try_float64_inverse(matrices[0], term_norms[0], totals[0, ROW_COUNT], divisor_table)
        if inverse is not None:
            return solve_from_inverse(matrices[0], inverse, term_norms[0, NORM], block_ends)
    arrays = (
        np.zeros((segment_count, size, size), DOUBLE_DOUBLE),
        np.zeros((segment_count, len(block_ends), size), DOUBLE_DOUBLE),
        np.zeros((segment_count, len(block_ends), 5)),
    )
    upper, term_norms = matrices.copy(), term_norms.copy()
    panel_size = 200 if size < 200 else 8  # a short panel stays in cache, and allows a KeyboardInterrupt
    for first in range(0, size or 1, panel_size):
        _factorize_rows(
            upper, term_norms, totals, divisor_table, block_ends, first, min(first + panel_size, size), *arrays
        )
    return CholeskyFactorization(*arrays)


def solve_from_inverse(
    matrix: DoubleDoubleArray, inverse: FloatArray, norms: FloatArray, block_ends: IntArray
) -> CholeskyFactorization:
    """The factorization of one matrix, from the float64 `inverse` of its Cholesky factor."""
    ends = np.append(1, block_ends)  # the fit on the first term alone gives `total_norm`
    fits, residual_squares = solve_with_refinement(matrix, inverse, ends)
    magnitudes = norms[-1] + np.abs(fits.real) @ norms[:-1]
    for block in np.flatnonzero(residual_squares <= np.square(_EXACT_FIT_TOLERANCE * magnitudes))[:1]:
        fits[block:], magnitudes[block:], residual_squares[block:] = fits[block], magnitudes[block], 0
    residual_norms = np.sqrt(residual_squares)
    statistics = FitStatistics(
        residual_norms,
        np.full(len(ends), residual_norms[0]),
        np.cumsum(inverse.diagonal() != 0)[ends - 1],
        np.sqrt(np.cumsum(np.einsum("jt,jt,t->j", inverse, inverse, np.square(norms[:-1])))[ends - 1]),
        magnitudes,
    )
    orthonormal = inverse.astype(DOUBLE_DOUBLE)
    return CholeskyFactorization(orthonormal[None], fits[None, 1:], np.column_stack(statistics)[None, 1:], inverse)


def _try_float64_inverse(
    matrix: DoubleDoubleArray, term_norms: FloatArray, row_count: float, divisor_table: IntArray
) -> FloatArray | None:
    """None unless the aliased terms are known beforehand, and every other term is well above its tolerance."""
    norms, tolerances, input_tolerances = term_norms[:, :-1]
    is_kept = tolerances < norms
    is_dropped_divisor = (~is_kept & (norms > 0))[divisor_table[:, HORNER_DIVISOR]]
    if (
        not is_kept[0]
        or is_kept.sum() >= row_count
        or is_kept[divisor_table[is_dropped_divisor, HORNER_MULTIPLE]].any()
    ):
        return None
    inverse = invert_cholesky_factor(matrix, is_kept)
    return inverse if inverse is not None and (np.abs(inverse) @ (tolerances + input_tolerances)).max() < 0.5 else None


@kernel
def _factorize_rows(
    uppers: DoubleDoubleArray,
    term_norms: FloatArray,
    totals: FloatArray,
    divisor_table: IntArray,
    block_ends: IntArray,
    first: int,
    last: int,
    orthonormals: DoubleDoubleArray,
    coefficients: DoubleDoubleArray,
    statistics: FloatArray,
) -> None:
    """Turn rows `first` to `last` of each Gram matrix into those of its Cholesky factor and of the inverse."""
    size = orthonormals.shape[1]
    for segment in range(len(uppers)):
        upper, orthonormal = uppers[segment], orthonormals[segment]
        rank = 0
        for term in range(last):
            if term >= first:
                is_below_max_rank = rank < totals[segment, ROW_COUNT]
                _normalize_pivot_row(
                    upper[term], orthonormal[term], term, term_norms[segment], divisor_table, is_below_max_rank
                )
            if orthonormal[term, term].real != 0:
                rank += 1
                for later in range(max(first, term + 1), last):
                    multiplier = -upper[term, later]
                    add_scaled(orthonormal[later], multiplier, orthonormal[term], 0, term + 1)
                    add_scaled(upper[later], multiplier, upper[term], later, size + 1)
        if last == size:
            solve_leading_blocks(
                upper,
                orthonormal,
                term_norms[segment, NORM],
                totals[segment, ROW_COUNT],
                block_ends,
                coefficients[segment],
                statistics[segment],
            )


@subroutine
def _normalize_pivot_row(
    upper: DoubleDoubleArray,
    polynomial: DoubleDoubleArray,
    term: int,
    term_norms: FloatArray,
    divisor_table: IntArray,
    is_below_max_rank: bool,
) -> None:
    """Scale a term's orthogonal component to norm 1, or to 0 if it is within the tolerance."""
    polynomial[term] = 1.0
    # Input rounding accumulates only in a linear term. In a nonlinear one it cancels along with the variables.
    tolerance, is_linear = 0.0, term_norms[INPUT_TOLERANCE, term] > 0
    for earlier in range(term + 1):
        tolerance += abs(polynomial[earlier].real) * (
            term_norms[TOLERANCE, earlier] + is_linear * term_norms[INPUT_TOLERANCE, earlier]
        )
    pivot_norm = math.sqrt(maximum(upper[term].real, 0.0))
    scale = 0j
    if is_below_max_rank and pivot_norm > tolerance:
        scale = divide(1.0, sqrt(upper[term]))
    elif pivot_norm > 0:  # the multiples of an aliased term inherit its relative remainder
        relative_tolerance = 64 * pivot_norm / term_norms[NORM, term]
        for row in range(len(divisor_table)):
            if divisor_table[row, HORNER_DIVISOR] == term:
                multiple = divisor_table[row, HORNER_MULTIPLE]
                term_norms[TOLERANCE, multiple] = maximum(
                    term_norms[TOLERANCE, multiple], relative_tolerance * term_norms[NORM, multiple]
                )
    scale_range(polynomial, scale, 0, term + 1)
    scale_range(upper, scale, term, len(upper))


@subroutine
def solve_leading_blocks(
    upper: DoubleDoubleArray,
    orthonormal: DoubleDoubleArray,
    norms: FloatArray,
    row_count: float,
    block_ends: IntArray,
    coefficients: DoubleDoubleArray,
    statistics: FloatArray,
) -> None:
    response = len(orthonormal)
    residual_square, rank, condition, cancellation_magnitude = upper[response, response], 0, 0.0, norms[response]
    start, total_norm = 0, 0.0
    for block in range(len(block_ends)):
        fit = coefficients[block]
        for term in range(start):
            fit[term] = coefficients[block - 1, term]
        for term in range(start, block_ends[block]):
            if orthonormal[term, term].real == 0:
                continue
            rank += 1
            projection = upper[term, response] if residual_square.real > 0 else 0j
            add_scaled(fit, projection, orthonormal[term], 0, term + 1)
            residual_square = multiply_add(-projection, projection, residual_square)
            cancellation_magnitude = norms[response]
            for earlier in range(term + 1):
                cancellation_magnitude += abs(fit[earlier].real) * norms[earlier]
                scaled_element = orthonormal[term, earlier].real * norms[earlier]
                condition += scaled_element * scaled_element
            if (
                residual_square.real
                <= _EXACT_FIT_TOLERANCE * cancellation_magnitude * _EXACT_FIT_TOLERANCE * cancellation_magnitude
                or rank == row_count
            ):
                residual_square = 0j
            if term == 0:
                total_norm = math.sqrt(residual_square.real)
        start = block_ends[block]
        statistics[block, _TOTAL_NORM] = total_norm
        statistics[block, _RESIDUAL_NORM], statistics[block, _RANK] = math.sqrt(residual_square.real), rank
        statistics[block, _CONDITION] = math.sqrt(condition)
        statistics[block, _CANCELLATION_MAGNITUDE] = cancellation_magnitude
