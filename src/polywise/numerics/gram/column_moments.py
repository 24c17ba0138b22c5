"""Weighted means and standard deviations of columns, from the sums of a linear fit."""

import numpy as np

from polywise.array_types import FloatArray
from polywise.numerics.basis.newton import select_basis
from polywise.numerics.basis.term_set import create_complete_term_set
from polywise.numerics.gram.gram import Gram
from polywise.numerics.gram.precision_policy import accumulate_gram
from polywise.numerics.kernels.row_blocks import RowView
from polywise.numerics.records import NODE, SCALE


def accumulate_column_moments(rows: RowView) -> Gram:
    """A Gram matrix for `compute_column_moments` only: its accuracy is not verified for a fit."""
    variable_count = rows.width - 1
    terms = create_complete_term_set((1,) * variable_count, 1, False, (0,) * variable_count)
    return accumulate_gram(rows, terms, select_basis(rows, terms), np.float64)


def compute_column_moments(gram: Gram) -> FloatArray:
    """[mean or standard deviation, column], with the response last."""
    moments, (nodes, scales) = gram.matrix.real / gram.matrix[0, 0].real, gram.basis.buffer[[NODE, SCALE], :, 0]
    shifts = moments[0, 1:]
    return np.array([nodes + shifts / scales, np.sqrt(np.maximum(moments.diagonal()[1:] - shifts**2, 0)) / scales])
