"""A model, and the steps by which the search reached it."""

from __future__ import annotations

from typing import Literal, NamedTuple

from polywise.estimation.search.criterion import EXACT_SCORE, Criterion
from polywise.estimation.search.subset_fit import SubsetFit
from polywise.numerics.basis.term_set import Monomial


class Step(NamedTuple):
    action: Literal["start", "add", "remove"]
    monomials: tuple[Monomial, ...]
    coefficient_count: int
    score: float


class SearchPath(NamedTuple):
    fit: SubsetFit
    steps: tuple[Step, ...]

    @property
    def score(self) -> float:
        return self.steps[-1].score

    @property
    def is_exact(self) -> bool:
        return self.score < EXACT_SCORE / 2

    @property
    def monomials(self) -> tuple[Monomial, ...]:
        """Without the constant."""
        return tuple(filter(None, self.fit.ranks))


def start_path(criterion: Criterion, fit: SubsetFit) -> SearchPath:
    return SearchPath(fit, (Step("start", tuple(filter(None, fit.ranks)), len(fit.basis), criterion.score_fit(fit)),))
