"""The norm of each term, and the tolerances that decide whether it is aliased."""

import math

import numpy as np

from polywise.array_types import (
    DoubleDoubleArray,
    FloatArray,
    IntArray,
)
from polywise.numerics.basis.newton import NODE_TOLERANCE
from polywise.numerics.basis.term_set import (
    LEVEL_INDEX,
    NODE_INDEX,
    PARENT_INDEX,
    VARIABLE_INDEX,
    TermSet,
)
from polywise.numerics.gram.accumulation import SegmentSums
from polywise.numerics.kernels.double_double import maximum, minimum
from polywise.numerics.kernels.jit import kernel
from polywise.numerics.records import NODE, SCALE, SQRT_WEIGHT

# A term is aliased unless its orthogonal component is this fraction of the norms that canceled in it:
# below that, its sum of squares, accurate to 2^-104 of theirs, has fewer than eight digits.
RANK_TOLERANCE = 2.0**-38

# The fields of `compute_term_norms`.
NORM, TOLERANCE, INPUT_TOLERANCE = range(3)


def compute_term_norms(terms: TermSet, bases: FloatArray, sums: SegmentSums, input_roundoffs: FloatArray) -> FloatArray:
    """[segment, field, term and response]: each norm, and its tolerances for rounding in the sums and the input.

    A term whose tolerance exceeds its norm is aliased: one of a reference level, and a power for which its
    variable has too few distinct values.
    """
    norms = np.empty((len(bases), 3, terms.size + 1))
    _fill_term_norms(
        terms.recurrence_table, terms.numeric_count > 1, input_roundoffs, bases, sums.matrix, sums.ranges, norms
    )
    return norms


@kernel
def _fill_term_norms(
    recurrence_table: IntArray,
    is_multivariate: bool,
    input_roundoffs: FloatArray,
    bases: FloatArray,
    matrices: DoubleDoubleArray,
    column_ranges: FloatArray,
    term_norms: FloatArray,
) -> None:
    for segment in range(len(bases)):
        norms, tolerances = term_norms[segment, NORM], term_norms[segment, TOLERANCE]
        previous_categorical = -1
        for term in range(len(recurrence_table)):
            parent, variable = recurrence_table[term, PARENT_INDEX], recurrence_table[term, VARIABLE_INDEX]
            node_index = recurrence_table[term, NODE_INDEX]
            norm = norms[term] = math.sqrt(maximum(matrices[segment, term, term].real, 0.0))
            tolerance, input_tolerance = RANK_TOLERANCE * norm, 0.0
            if node_index >= 0:
                node = bases[segment, NODE, variable, 0]
                span = column_ranges[segment, 1, variable] - column_ranges[segment, 0, variable]
                has_too_few_values = bases[
                    segment, SQRT_WEIGHT, variable, node_index + 1
                ] == 0 or span <= NODE_TOLERANCE * abs(node)
                if has_too_few_values or tolerances[parent] > norms[parent]:
                    tolerance = 2 * norm
                elif parent == 0 and is_multivariate:
                    # A column derived from others was rounded relative to its magnitude, not its deviation.
                    uncentered_norm = norm + abs(node) * bases[segment, SCALE, variable, 0] * norms[0]
                    input_tolerance = minimum(4 * NODE_TOLERANCE * uncentered_norm, 1e-5 * norm)
                    input_tolerance = maximum(
                        input_tolerance, minimum(4 * input_roundoffs[variable] * uncentered_norm, 1e-3 * norm)
                    )
            elif parent > 0:  # a product of indicators
                if recurrence_table[term, LEVEL_INDEX] == 0 or tolerances[parent] > norms[parent]:
                    tolerance = 2 * norm
            elif term > 0 and norm > 0 and variable != previous_categorical:
                previous_categorical, tolerance = variable, 2 * norm
            tolerances[term], term_norms[segment, INPUT_TOLERANCE, term] = tolerance, input_tolerance
