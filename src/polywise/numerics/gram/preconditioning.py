"""A float64 pass for nearly collinear or redundant columns, on terms that a sample has made nearly orthogonal.

With a unit lower triangular L from the sample's Cholesky factor, the pass sums the products of z = L⁻¹ terms, and
L (z zᵀ) Lᵀ is formed in double-double. The error then grows with the condition number, not with its square.
"""

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, DOUBLE_DOUBLE_ROUNDOFF, FLOAT64_ROUNDOFF, FloatArray
from polywise.numerics.basis.term_set import TermSet
from polywise.numerics.gram.accumulation import estimate_row_nanoseconds, sum_rows
from polywise.numerics.gram.gram import Gram
from polywise.numerics.gram.refinement import refine_gram
from polywise.numerics.gram.term_norms import NORM, TOLERANCE
from polywise.numerics.kernels import matrix_ops
from polywise.numerics.kernels.row_blocks import BLOCK_SIZE, RowView
from polywise.numerics.records import Basis

_MAX_RELATIVE_ERROR = 1e-10
_MIN_CONDITION = 2000  # below this, the direct float64 pass is expected to be accurate enough
_MAX_EXPLAINED_FRACTION = 0.9
# The sample is summed in double-double. These limits keep that to a few percent of a direct pass.
_MIN_SAMPLE_STEP = 250
_MIN_PASS_NANOSECONDS = 3e6
# Of an aliased term's norm: if its z is smaller, the rounding of z's sums is far below the rank tolerance.
_MAX_ALIASED_REMAINDER = 1e-6


def try_preconditioned_pass(rows: RowView, terms: TermSet, basis: FloatArray) -> Gram | None:
    """None if a sample shows that preconditioning is unnecessary, or if the result is not accurate enough."""
    lower = _compute_preconditioner(rows, terms, basis)
    if lower is None:
        return None
    sums, side = sum_rows(rows, terms, basis, np.float64, lower), len(lower)
    matrix = sums.matrix[0, :side, :side]
    preconditioned_norms = np.sqrt(matrix.diagonal().real)
    matrix[:] = matrix_ops.apply_congruence(lower, matrix)
    gram = Gram(terms, Basis(basis), sums, FLOAT64_ROUNDOFF, rows.input_roundoffs)
    if not _is_accurate(gram, lower, preconditioned_norms):
        return None

    statistics, fit = gram.factorization.get_statistics(), gram.factorization.coefficients[0, -1]
    magnitude = np.abs(matrix_ops.multiply_matrices(np.append(-fit, 1)[None], lower)[0].real) @ preconditioned_norms
    residual_norm = statistics.residual_norm
    squared_error = FLOAT64_ROUNDOFF * (statistics.cancellation_magnitude * residual_norm + magnitude * magnitude)
    if squared_error < _MAX_RELATIVE_ERROR * residual_norm * residual_norm:
        return gram
    return refine_gram(rows, gram, DOUBLE_DOUBLE)


def _compute_preconditioner(rows: RowView, terms: TermSet, basis: FloatArray) -> FloatArray | None:
    """L, over the terms and the response. An aliased term is subtracted from no other."""
    step = rows.count // max(BLOCK_SIZE, 4 * terms.size) | 1
    is_large = rows.count * estimate_row_nanoseconds(terms, np.float64) >= _MIN_PASS_NANOSECONDS
    if terms.has_indicators or terms.numeric_count < 2 or step < _MIN_SAMPLE_STEP or not is_large:
        return None
    sums = sum_rows(rows.sample_rows(step), terms, basis, DOUBLE_DOUBLE)
    sample = Gram(terms, Basis(basis), sums, DOUBLE_DOUBLE_ROUNDOFF, rows.input_roundoffs)
    statistics, norms = sample.factorization.get_statistics(), sample.term_norms[0]
    has_redundant_term = statistics.rank < np.count_nonzero(norms[TOLERANCE, :-1] < norms[NORM, :-1])
    is_needed = has_redundant_term or statistics.condition > _MIN_CONDITION
    if not (is_needed and FLOAT64_ROUNDOFF * statistics.condition < _MAX_RELATIVE_ERROR):
        return None
    orthonormal = sample.factorization.orthonormal[0]
    coordinates = matrix_ops.multiply_matrices(orthonormal, sample.matrix[:-1]).real
    lower = np.eye(terms.size + 1)
    lower[:, :-1] += np.tril(coordinates.T * orthonormal.diagonal().real, -1)
    # A term that is far from the span of earlier ones is summed as it is, which spares its substitution.
    explained_squares = np.square(np.triu(coordinates, 1)).sum(axis=0)
    is_independent = explained_squares < _MAX_EXPLAINED_FRACTION * np.square(norms[NORM])
    inverse = np.where(is_independent[:, None], np.eye(len(lower)), _invert_unit_lower(lower))
    return _invert_unit_lower(inverse)


def _invert_unit_lower(lower: FloatArray) -> FloatArray:
    """By substitution, which keeps a unit row or column exact."""
    inverse = np.eye(len(lower))
    for row in range(1, len(lower)):
        inverse[row, :row] = -lower[row, :row] @ inverse[:row, :row]
    return inverse


def _is_accurate(gram: Gram, lower: FloatArray, preconditioned_norms: FloatArray) -> bool:
    """Whether the error of `gram` relative to itself is small, and each aliased term is certainly so."""
    orthonormal, norms = gram.factorization.orthonormal[0], gram.term_norms[0]
    is_aliased = np.append(orthonormal.diagonal() == 0, norms[TOLERANCE, -1] > norms[NORM, -1])
    if (preconditioned_norms > _MAX_ALIASED_REMAINDER * norms[NORM])[is_aliased].any():
        return False
    scaled = matrix_ops.multiply_matrices(orthonormal, lower[:-1]).real * preconditioned_norms
    amplification = gram.factorization.get_statistics().condition + np.square(scaled).sum()
    return bool(0 < FLOAT64_ROUNDOFF * amplification < _MAX_RELATIVE_ERROR)
