"""The columns of the weighted design matrix, made on demand for each monomial."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from polywise.array_types import FloatArray
from polywise.estimation.search.term_space import TermSpace, sort_terms
from polywise.numerics.basis.term_set import Monomial


class Constraints(NamedTuple):
    """Each row of `points` has the stored value of every variable of the encoded rows, and last of the response."""

    points: FloatArray
    origin: FloatArray  # like a point: the stored values that stand for the user's zeros
    required: tuple[int, ...] = ()  # columns whose linear term every model must have


class DesignMatrix(ABC):
    """A block is [coefficient, row]. Equality constraints are eliminated, so every subset is an ordinary fit."""

    response: FloatArray
    observation_count: float
    exact_norm: float  # the residual norm that rounding alone could leave
    counts: FloatArray | None = None  # as in `Sample`; None if the rows are not observations
    probe_count: int  # the last rows are those of `probes`, and are not in `counts`
    required: tuple[Monomial, ...]  # the terms of every model
    _interpolant: FloatArray | None = None  # [point, row]: the required terms' polynomials that are 1 at one point

    def __init__(self, space: TermSpace, constraints: Constraints) -> None:
        self.space = space
        linear = space.list_linear_terms()
        self.required = ((), *(term for term in linear if space.variables[term[0]].column in constraints.required))

    @abstractmethod
    def evaluate_term(self, monomial: Monomial) -> FloatArray:
        """The block of a monomial, with one more entry after the rows for each fixed point."""

    def list_factors(self, residuals: FloatArray) -> list[int]:
        """The variables from which products are made."""
        return list(range(len(self.space.variables)))

    def create_block(self, monomials: Sequence[Monomial], out: FloatArray | None = None) -> FloatArray:
        """The columns of `monomials`, each of norm 1, or 0 if the constraints fix its coefficient."""
        if self._interpolant is None:
            block = np.concatenate(list(map(self.evaluate_term, monomials)), out=out)
            norms = np.sqrt(np.einsum("ij,ij->i", block, block))
        else:
            block, norms = self._create_constrained_block(monomials, self._interpolant, out)
        block *= 1 / np.where(norms > 0, norms, np.inf)[:, None]
        return block

    @np.errstate(over="ignore", invalid="ignore")  # a high power can overflow at a far fixed point
    def _create_constrained_block(
        self, monomials: Sequence[Monomial], interpolant: FloatArray, out: FloatArray | None
    ) -> tuple[FloatArray, FloatArray]:
        """The columns less their interpolants at the fixed points, and their norms."""
        full, row_count = np.concatenate(list(map(self.evaluate_term, monomials))), len(self.response)
        block = np.subtract(full[:, :row_count], full[:, row_count:] @ interpolant, out=out)
        norms = np.linalg.norm(block, axis=1)
        is_lost = ~(norms > 1e-13 * np.linalg.norm(full, axis=1)) | np.isinf(norms)
        block[is_lost] = norms[is_lost] = 0
        return block, norms

    def eliminate_points(self, point_values: FloatArray) -> None:
        """Require the lowest terms that can take `point_values` at the fixed points, and solve for those."""
        if not len(point_values):
            return
        space, row_count = self.space, len(self.response)
        linear = space.list_linear_terms()
        higher = (space.iter_terms(chain(*linear), degree) for degree in range(2, len(point_values)))
        required, rank = list(self.required), 0
        for monomial in chain([()], linear, chain.from_iterable(higher), sort_terms(space.allowed or ())):
            extended = list(dict.fromkeys([*required, *space.list_divisors(monomial)]))
            block = np.concatenate([self.evaluate_term(term) for term in extended])
            if (extended_rank := np.linalg.matrix_rank(block[:, row_count:])) > rank:
                required, rank = extended, extended_rank
            if rank == len(point_values):
                break
        block = np.concatenate([self.evaluate_term(term) for term in required])
        self.required = tuple(required)
        self._interpolant = np.linalg.pinv(block[:, row_count:]) @ block[:, :row_count]
        self.response = self.response - point_values @ self._interpolant
