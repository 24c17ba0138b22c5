"""The design matrix of a sample of rows."""

from __future__ import annotations

import numpy as np

from polywise.array_types import FloatArray
from polywise.estimation.search.design_matrix import Constraints, DesignMatrix
from polywise.estimation.search.probes import PROBE_ROOT_WEIGHT, create_probes
from polywise.estimation.search.sample import Sample
from polywise.estimation.search.term_space import TermSpace
from polywise.estimation.search.variables import TRANSFORMS
from polywise.numerics.basis.term_set import Monomial

MAX_FACTOR_COUNT = 40
_MAX_CACHED_SIZE = 1 << 19  # values


class SampleMatrix(DesignMatrix):
    def __init__(self, sample: Sample, space: TermSpace, constraints: Constraints) -> None:
        super().__init__(space, constraints)
        self.counts, self.observation_count = sample.counts, float(sample.counts.sum())
        self._prefix_blocks: dict[Monomial, FloatArray] = {}  # monomials without their last factor, which many share
        self._cached_size = 0
        self.probes = create_probes(sample, space.variables)
        self.probe_count, columns = self.probes.shape[1], np.hstack([sample.columns, self.probes])
        self._factors = [self._encode_variable(index, columns, constraints) for index in range(len(space.variables))]
        root_weights = np.sqrt(sample.weights)
        probe_weights = np.full(
            self.probe_count, PROBE_ROOT_WEIGHT * np.sqrt(sample.weights.sum() / self.observation_count)
        )
        self._constant = np.concatenate([root_weights, probe_weights, np.ones(len(constraints.points))])[None]
        center = sample.y[0] + np.average(sample.y - sample.y[0], weights=sample.weights)
        scale = np.abs(np.append(sample.y, constraints.points[:, -1]) - center).max() or abs(center) or 1.0
        self.response = np.append(root_weights * ((sample.y - center) / scale), np.zeros(self.probe_count))
        rounding = 2.0**-49 * np.linalg.norm(root_weights * (sample.y / scale))
        self.exact_norm = float(rounding + 1e-13 * np.linalg.norm(self.response))
        self.eliminate_points((constraints.points[:, -1] - center) / scale)

    def evaluate_term(self, monomial: Monomial) -> FloatArray:
        return self._multiply_factors(monomial) if monomial else self._constant

    def _multiply_factors(self, monomial: Monomial) -> FloatArray:
        prefix, factor = monomial[:-1], self._factors[monomial[-1]]
        if (block := self._prefix_blocks.get(prefix) if prefix else self._constant) is None:
            block = self._multiply_factors(prefix)
            if self._cached_size > _MAX_CACHED_SIZE:
                self._prefix_blocks, self._cached_size = {}, 0
            self._prefix_blocks[prefix] = block
            self._cached_size += block.size
        if len(factor) == 1 or len(block) == 1:
            return block * factor
        return (block[:, None] * factor).reshape(-1, block.shape[1])

    def list_factors(self, residuals: FloatArray) -> list[int]:
        """Of many variables, those with the largest linear effect on y or product effect on `residuals`."""
        indices = [index for index, factor in enumerate(self._factors) if len(factor) <= MAX_FACTOR_COUNT]
        if len(indices) <= MAX_FACTOR_COUNT:
            return indices
        owners = np.repeat(np.arange(len(indices)), [len(self._factors[index]) for index in indices])
        values = np.concatenate([self._factors[index][:, : len(residuals)] for index in indices])
        weighted = values * self._constant[0, : len(residuals)]
        products = (weighted * residuals) @ values.T
        product_gains = (products**2 / (weighted**2 @ (values**2).T + 1e-300)).max(axis=1)
        linear_gains = (weighted @ self.response) ** 2 / (weighted**2).sum(axis=1)
        ranks = np.minimum(*(np.argsort(np.argsort(-gains)) for gains in (product_gains, linear_gains)))
        best = dict.fromkeys(owners[np.argsort(ranks, kind="stable")].tolist())
        return sorted([indices[position] for position in best][:MAX_FACTOR_COUNT])

    def _encode_variable(self, index: int, columns: FloatArray, constraints: Constraints) -> FloatArray:
        """[coefficient, row and then fixed point], at most 1 in magnitude on the rows."""
        variable, row_count = self.space.variables[index], columns.shape[1]
        values = np.concatenate([columns[variable.column], constraints.points[:, variable.column]])
        if variable.is_categorical:
            levels, counts = np.unique(values[:row_count], return_counts=True)
            return (values == np.delete(levels, counts.argmax())[:, None]).astype(np.float64)  # type: ignore[no-any-return]
        if variable.transform:
            values = TRANSFORMS[variable.transform](values)
        values -= values[:row_count].mean() if self.space.can_center(index) else constraints.origin[variable.column]
        return values[None] / (np.abs(values[:row_count]).max() or 1.0)
