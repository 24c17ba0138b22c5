"""Derivatives of any order of the terms of a model in one numeric variable."""

from collections.abc import Mapping

import numpy as np

from polywise.array_types import FloatArray
from polywise.numerics.basis.term_set import TermSet
from polywise.numerics.records import Basis


def differentiate_terms(
    terms: TermSet, basis: Basis, x: FloatArray, order: int, levels: Mapping[int, int], unit: float
) -> FloatArray:
    """[term, point]: the derivative with respect to x / `unit`, with categorical variables at `levels`, or else 0."""
    derivatives, nodes, scales = np.zeros((terms.size, order + 1, len(x))), basis.nodes, basis.scales
    derivatives[0, 0] = 1
    orders = np.arange(1.0, order + 1)[:, None] * unit
    for term, (parent, variable, node_index, level) in enumerate(terms.recurrence_table[1:-1].tolist(), 1):
        if node_index >= 0:  # the product rule, on the parent and its linear factor
            scale = scales[variable, node_index]
            derivatives[term] = derivatives[parent] * ((x - nodes[variable, node_index]) * scale)
            derivatives[term, 1:] += derivatives[parent, :-1] * (orders * scale)
        elif levels.get(variable, 0) == level:
            derivatives[term] = derivatives[parent]
    return derivatives[:, order]
