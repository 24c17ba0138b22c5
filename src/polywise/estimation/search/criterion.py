"""The score of a model: an estimate of its error on new rows, plus penalties for its terms and for high leverage."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from polywise.array_types import FloatArray
from polywise.estimation.search.design_matrix import DesignMatrix
from polywise.estimation.search.probes import PROBE_ROOT_WEIGHT
from polywise.estimation.search.subset_fit import SubsetFit
from polywise.numerics.basis.term_set import Monomial

SCORE_TOLERANCE = 1e-6  # closer scores are ties, which rounding must not decide
EXACT_SCORE = -1e15  # that of an exact fit is this plus its number of coefficients

# These were tuned on the tables of benchmarks/prediction.py.
FIRST_PENALTY_MARGIN = 3.0
PENALTY_DECAY = 2.0
MIN_PENALTY = 1.0
MIN_LINEAR_PENALTY = -2.5
LINEAR_PENALTY_PER_OBSERVATION = 0.011
TRANSFORM_PENALTY = 1.0
ALIASING_PENALTY = 20.0
LEVERAGE_WEIGHT = 2.0
LEAVE_ONE_OUT_WEIGHT = 0.3
PROBE_WEIGHT = 5.0
USUAL_PROBE_RATIO = 3.0  # of the mean leverage of the probes to that of the rows
MAX_PENALIZED_COUNT = 512


class Criterion:
    """Scores are on the scale of -2 log-likelihood; lower is better.

    The best of M useless candidates gains about 2 log M, so the first nonlinear coefficient must gain more. The
    threshold for the k-th falls by 2 log k, as in control of the false discovery rate. A column's linear term
    was not picked from many and costs less, unless the model is too wide to start with all of them.
    """

    def __init__(self, matrix: DesignMatrix, start: SubsetFit, is_wide: bool) -> None:
        self.matrix, self._is_wide = matrix, is_wide
        count, column_count = matrix.observation_count, len({variable.column for variable in matrix.space.variables})
        candidate_count = column_count * (column_count + 1) / 2
        if matrix.space.allowed is not None:
            candidate_count = min(candidate_count, len(matrix.space.allowed))
        first = 2 * math.log(max(candidate_count, 1)) + FIRST_PENALTY_MARGIN
        # Without rows there is no leverage to guard against, so BIC's penalty is the floor.
        floor = MIN_PENALTY if matrix.counts is not None else max(math.log(count), MIN_PENALTY)
        penalties = np.maximum(first - PENALTY_DECAY * np.log(np.arange(1, MAX_PENALIZED_COUNT + 1)), floor)
        self._total_penalties: list[float] = [0.0, *np.cumsum(penalties).tolist()]
        self._linear_penalty = min(MIN_LINEAR_PENALTY + LINEAR_PENALTY_PER_OBSERVATION * count, math.log(count) - 2)
        self._linear_terms = [
            ((index,), variable.column, TRANSFORM_PENALTY if variable.transform else 0.0)
            for index, variable in enumerate(matrix.space.variables)
        ]
        if is_wide:
            self._linear_penalty = 2 * math.log(column_count or 1)
        if matrix.counts is not None:
            # A row that alone decides a coefficient of the starting model has no leave-one-out error.
            self._leverage_scales = np.where(
                start.leverages[: len(matrix.counts)] / matrix.counts > 1 - 1e-8, 0.0, 1 / matrix.counts
            )

    def is_exact(self, fit: SubsetFit) -> bool:
        has_no_residual = float(fit.residuals @ fit.residuals) <= self.matrix.exact_norm**2
        return has_no_residual and math.isfinite(self.score_fit(fit))

    def score_fit(self, fit: SubsetFit) -> float:
        return self.compute_scores([fit.ranks], fit.residuals[None], fit.leverages[None])[0]

    def compute_scores(
        self, models: Sequence[Mapping[Monomial, int]], residuals: FloatArray, leverages: FloatArray
    ) -> list[float]:
        """Each model maps its terms to their ranks. The arrays are [model, row]."""
        sums = [np.einsum("ij,ij->i", residuals, residuals), self._sum_probe_leverages(leverages)]
        if (counts := self.matrix.counts) is not None:
            count, row_leverages = self.matrix.observation_count, leverages[:, : len(counts)] * self._leverage_scales
            errors = residuals[:, : len(counts)] / np.maximum(1 - row_leverages, 1e-7)
            # A balanced design pays nothing: only leverage that gathers in a few rows makes predictions unstable.
            mean_costs = _compute_leverage_cost(row_leverages @ counts / count)
            excess_costs = _compute_leverage_cost(row_leverages) @ counts - count * mean_costs
            sums += np.einsum("ij,ij->i", errors, errors), excess_costs
        return list(map(self._combine_sums, models, *[values.tolist() for values in sums]))

    def compute_probe_penalty(self, fit: SubsetFit) -> float:
        return self._penalize_probes(float(self._sum_probe_leverages(fit.leverages)), len(fit.basis))

    def _combine_sums(
        self,
        ranks: Mapping[Monomial, int],
        rss: float,
        probe_sum: float,
        press: float | None = None,
        leverage_cost: float = 0.0,
    ) -> float:
        count, rank = self.matrix.observation_count, sum(ranks.values())
        if rank >= count:
            return math.inf
        if rss <= self.matrix.exact_norm**2:
            # In a small table of rounded values, a flexible curve can fit the last row or two by coincidence.
            return EXACT_SCORE + rank if count - rank >= 3 or all(map(self._is_plain_quadratic, ranks)) else math.inf
        score = count * math.log(rss / (1 - rank / count) ** 2)  # generalized cross-validation
        if press is not None:
            # Leave-one-out sees a term that rests on few rows, but alone it is noisy enough for a search to overfit.
            score += LEAVE_ONE_OUT_WEIGHT * (count * math.log(press) - score) + LEVERAGE_WEIGHT * leverage_cost
        return score + self._penalize_probes(probe_sum, rank) + self._compute_penalty(ranks, rank)

    def _sum_probe_leverages(self, leverages: FloatArray) -> FloatArray:
        return leverages[..., leverages.shape[-1] - self.matrix.probe_count :].sum(axis=-1)  # type: ignore[no-any-return]

    def _penalize_probes(self, leverage_sum: float, rank: int) -> float:
        """What the score would gain if `PROBE_WEIGHT` new rows were like the probes, beyond the usual variance."""
        count = self.matrix.observation_count
        variance = leverage_sum / ((self.matrix.probe_count or 1) * PROBE_ROOT_WEIGHT**2)
        return count * math.log1p(PROBE_WEIGHT * max(variance - USUAL_PROBE_RATIO * rank / count, 0) / count)

    def _is_plain_quadratic(self, monomial: Monomial) -> bool:
        return len(monomial) <= 2 and not any(self.matrix.space.variables[index].transform for index in monomial)

    def _compute_penalty(self, ranks: Mapping[Monomial, int], rank: int) -> float:
        space, count = self.matrix.space, self.matrix.observation_count
        linear_ranks, penalty = {}, 0.0
        for monomial, column, transform_penalty in self._linear_terms:
            if monomial in ranks:
                linear_ranks[column] = ranks[monomial]
                penalty += transform_penalty
        if space.has_wide_variables and rank < sum(map(space.count_coefficients, ranks)):
            aliased = [term for term in ranks if len(term) > 1 and ranks[term] < space.count_coefficients(term)]
            penalty += ALIASING_PENALTY * len(aliased)
        nonlinear_count = min(rank - ranks[()] - sum(linear_ranks.values()), MAX_PENALIZED_COUNT)
        # With few residual degrees of freedom, a useless term lowers the log of the residual sum by more.
        scale = count / (count - rank)
        linear_penalty = self._linear_penalty * (scale if self._is_wide else 1.0)
        return penalty + linear_penalty * len(linear_ranks) + scale * self._total_penalties[nonlinear_count]


def _compute_leverage_cost(leverages: FloatArray) -> FloatArray:
    """Negligible below 0.3, about 1 at 0.7, and at most 50."""
    return leverages * leverages * leverages / np.maximum(1 - leverages, 0.02)
