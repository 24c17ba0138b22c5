"""Where a rank-deficient fit is not determined by its rows."""

import math
from collections import Counter

import numpy as np

from polywise.array_types import DoubleDoubleArray
from polywise.numerics.gram.gram import Gram
from polywise.numerics.gram.term_norms import NORM
from polywise.numerics.kernels import matrix_ops


def compute_null_polynomial(
    gram: Gram, orthonormal: DoubleDoubleArray, directions: dict[int, DoubleDoubleArray]
) -> DoubleDoubleArray | None:
    """A generic element of the null space of the design matrix, scaled so that rounding stays below 1.

    `directions` has a polynomial for each aliased term. One random combination of them serves for all: it is
    zero wherever each of them is determined, and almost nowhere else.
    """
    relevant = [direction for index, direction in directions.items() if not _is_excess_power(gram, index)]
    if not relevant:
        return None
    size, totals = gram.terms.size, gram.totals
    matrix, term_rms = gram.matrix[:size, :size], gram.term_norms[0, NORM, :size] / math.sqrt(totals.weight_sum)
    term_rms = np.where(term_rms > 0, term_rms, 1)
    multipliers = np.random.default_rng(0).uniform(1, 2, len(relevant)) / (np.abs(np.real(relevant)) @ term_rms)
    polynomial = matrix_ops.multiply_matrices(multipliers[None], np.array(relevant))
    coordinates = matrix_ops.multiply_matrices(orthonormal, matrix_ops.multiply_matrices(polynomial, matrix).T)
    matrix_ops.add_in_place(polynomial, -matrix_ops.multiply_matrices(coordinates.T, orthonormal))

    remaining_square = max(matrix_ops.apply_congruence(polynomial, matrix).item().real, 0)
    max_at_rows = math.sqrt(remaining_square * totals.row_count / totals.weight_sum)
    tolerance = max(8 * max_at_rows, 1e-7 * float(np.abs(polynomial[0].real) @ term_rms))
    return polynomial[0] * 2.0 ** -math.ceil(math.log2(tolerance))  # type: ignore[no-any-return]


def _is_excess_power(gram: Gram, index: int) -> bool:
    """Whether a term only asks for a higher power than its variable supports. The fit is then of a lower degree."""
    powers = Counter(gram.terms.members[index].numeric).items()
    is_univariate = gram.terms.numeric_count == 1 and not gram.terms.members[index].cell
    return any(power > 1 and (is_univariate or not gram.basis.sqrt_weights[v, power]) for v, power in powers)
