"""A design matrix with one row per term, which gives the same residual sums as all the rows: the Cholesky factor."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from polywise.array_types import FloatArray
from polywise.estimation.search.design_matrix import Constraints, DesignMatrix
from polywise.estimation.search.probes import PROBE_ROOT_WEIGHT
from polywise.estimation.search.term_space import TermSpace
from polywise.numerics.basis.term_set import Monomial
from polywise.numerics.gram.gram import Gram
from polywise.numerics.kernels import matrix_ops
from polywise.numerics.records import NODE, Basis


class GramMatrix(DesignMatrix):
    """Variable i of `space` is variable `positions[i]` of `gram` and of `constraints`."""

    def __init__(
        self,
        gram: Gram,
        observation_count: float,
        space: TermSpace,
        positions: Mapping[int, int],
        constraints: Constraints,
        probes: FloatArray,
    ) -> None:
        super().__init__(space, constraints)
        if uncentered := [position for index, position in positions.items() if not space.can_center(index)]:
            buffer = gram.basis.buffer.copy()
            buffer[NODE, uncentered] = constraints.origin[uncentered, None]
            gram = gram.change_basis(Basis(buffer))
        self.observation_count, self._terms, self._positions = observation_count, gram.terms, positions
        orthonormal, statistics = gram.factorization.orthonormal[0], gram.factorization.get_statistics()
        orthonormal = orthonormal[orthonormal.diagonal() != 0]
        factor = matrix_ops.multiply_matrices(np.ascontiguousarray(gram.matrix[:, :-1]), orthonormal.T).real
        self.probe_count = len(probes)
        probe_rows = (
            _evaluate_terms(gram, probes) * PROBE_ROOT_WEIGHT * np.sqrt(gram.totals.weight_sum / observation_count)
        )
        residual_row = np.zeros((gram.terms.size, 1))
        self._columns = np.hstack([factor[:-1], residual_row, probe_rows, _evaluate_terms(gram, constraints.points)])
        self.response = np.concatenate([factor[-1], [statistics.residual_norm], np.zeros(len(probes))])
        scale = gram.basis.response_scale
        rounding = 2.0**-49 * abs(gram.response_mean) * scale * np.sqrt(gram.totals.weight_sum)
        self.exact_norm = float(rounding + 1e-13 * np.linalg.norm(self.response))
        self.eliminate_points((constraints.points[:, -1] - gram.basis.response_center) * scale)

    def evaluate_term(self, monomial: Monomial) -> FloatArray:
        span = self._terms.slices[tuple(sorted([self._positions[index] for index in monomial]))]
        return self._columns[span.start : span.stop][~self._terms.has_reference_level[span.start : span.stop]]


def _evaluate_terms(gram: Gram, points: FloatArray) -> FloatArray:
    """[term, point], in the basis of `gram`."""
    values = np.ones((gram.terms.size, len(points)))
    for index, (parent, variable, node, level) in enumerate(gram.terms.recurrence_table[1:-1].tolist(), 1):
        if node < 0:
            values[index] = values[parent] * (points[:, variable] == level)
        else:
            factor = (points[:, variable] - gram.basis.nodes[variable, node]) * gram.basis.scales[variable, node]
            values[index] = values[parent] * factor
    return values
