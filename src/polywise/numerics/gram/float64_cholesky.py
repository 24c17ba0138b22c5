"""A large, well-conditioned Gram matrix factorized by LAPACK, with its fits refined in double-double."""

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, FLOAT64_ROUNDOFF, BoolArray, DoubleDoubleArray, FloatArray, IntArray
from polywise.numerics.kernels import matrix_ops

# Of the orthonormal polynomials. Each refinement step also multiplies the error of a fit by at most this.
_MAX_RELATIVE_ERROR = 1e-10
_REFINEMENT_STEP_COUNT = 2


def invert_cholesky_factor(matrix: DoubleDoubleArray, is_kept: BoolArray) -> FloatArray | None:
    """[j, term]: orthonormal polynomial j, or zeros unless `is_kept[j]`. None if float64 is not accurate enough."""
    from scipy.linalg import lapack

    size, dropped = len(is_kept), np.flatnonzero(~is_kept)
    square = matrix[:size, :size].real.copy()
    square[dropped] = square[:, dropped] = 0
    square[dropped, dropped] = 1
    squared_norms = square.diagonal().copy()
    upper, status = lapack.dpotrf(square.T, overwrite_a=True)  # the transpose is in LAPACK's memory order
    if status:
        return None
    inverse: FloatArray = lapack.dtrtri(upper, overwrite_c=True)[0].T
    inverse[dropped] = 0
    squared_condition = np.einsum("jt,jt->t", inverse, inverse) @ squared_norms
    return inverse if FLOAT64_ROUNDOFF * squared_condition <= _MAX_RELATIVE_ERROR else None


def solve_with_refinement(
    matrix: DoubleDoubleArray, inverse: FloatArray, block_ends: IntArray
) -> tuple[DoubleDoubleArray, FloatArray]:
    """The fit on each leading block, as [block, term], and its residual sum of squares."""
    size = len(inverse)
    is_in_block = np.arange(size) < block_ends[:, None]
    residuals = np.zeros((len(block_ends), len(matrix)), DOUBLE_DOUBLE)  # the response minus each fit
    residuals[:, size] = 1
    products = matrix_ops.multiply_matrices(residuals, matrix)
    for _ in range(_REFINEMENT_STEP_COUNT):
        corrections = np.zeros(residuals.shape)
        corrections[:, :size] = -(products[:, :size].real @ inverse.T * is_in_block) @ inverse
        matrix_ops.add_in_place(residuals, corrections)
        products = matrix_ops.multiply_matrices(residuals, matrix)
    return 0 - residuals[:, :size], matrix_ops.multiply_matrices(residuals, products.T).diagonal().real.copy()
