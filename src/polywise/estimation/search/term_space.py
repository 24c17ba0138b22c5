"""The monomials that a search may select, and their hierarchy."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import combinations_with_replacement
from math import comb, prod
from typing import NamedTuple

from polywise.numerics.basis.term_set import Monomial, divide_monomial

MAX_DEGREE = 10
MAX_VARIABLES_PER_TERM = 4
MAX_PRODUCT_WIDTH = 40  # the coefficients of one product with a categorical variable


class Variable(NamedTuple):
    """A column or a transform of it."""

    column: int  # an index into the variables of the encoded rows
    transform: str | None = None  # a key of `variables.TRANSFORMS`
    width: int = 1  # the number of coefficients: one less than the levels of a categorical column
    max_power: int = 1
    is_categorical: bool = False


def sort_terms(monomials: Iterable[Monomial]) -> list[Monomial]:
    """In an order that puts each divisor before its multiples."""
    return sorted(sorted(monomials), key=len)


class TermSpace:
    """Monomials are over the indices of `variables`. If `allowed` is given, it replaces the other limits."""

    def __init__(
        self,
        variables: Sequence[Variable],
        max_degree: int = MAX_DEGREE,
        interactions: bool = True,
        allowed: Collection[Monomial] | None = None,
    ) -> None:
        self.variables, self.max_degree, self.interactions = variables, max_degree, interactions
        self.allowed = None if allowed is None else frozenset(allowed)
        self._widths = [variable.width for variable in variables]
        self.has_wide_variables = any(width > 1 for width in self._widths)
        # A search asks about each monomial many times.
        self.count_coefficients = cache(self._count_coefficients)
        self.is_allowed = cache(self._is_allowed)
        self.list_divisors = _list_all_divisors if allowed is None else cache(self._list_allowed_divisors)

    def _is_allowed(self, monomial: Monomial) -> bool:
        if self.allowed is not None:
            return monomial in self.allowed
        degree, distinct = 0, set(monomial)
        for index in distinct:
            variable, power = self.variables[index], monomial.count(index)
            if power > variable.max_power:
                return False
            degree += 0 if variable.is_categorical else power
        if degree > self.max_degree:
            return False
        return len(distinct) == 1 or (
            (self.interactions or len({self.variables[index].column for index in distinct}) == 1)
            and len(distinct) <= MAX_VARIABLES_PER_TERM
            and self.count_coefficients(monomial) <= MAX_PRODUCT_WIDTH
        )

    def _count_coefficients(self, monomial: Monomial) -> int:
        return prod(map(self._widths.__getitem__, monomial))

    def _list_allowed_divisors(self, monomial: Monomial) -> tuple[Monomial, ...]:
        return tuple(filter(self.is_allowed, _list_all_divisors(monomial)))

    def list_leaves(self, monomials: Collection[Monomial]) -> list[Monomial]:
        """The monomials that divide no other, so that removing one keeps the model hierarchical."""
        required = {divisor for monomial in monomials for divisor in _list_all_divisors(monomial)[:-1]}
        return [monomial for monomial in monomials if monomial not in required]

    def list_linear_terms(self) -> list[Monomial]:
        untransformed = ((index,) for index, variable in enumerate(self.variables) if not variable.transform)
        return list(filter(self.is_allowed, untransformed))

    def can_center(self, index: int) -> bool:
        """Whether shifting a variable keeps the span of every model: each multiple of it comes with its quotient."""
        quotients = (divide_monomial(monomial, index) for monomial in self.allowed or () if index in monomial)
        return all(not quotient or self.is_allowed(quotient) for quotient in quotients)

    def list_complete_terms(self, max_width: float) -> list[Monomial]:
        """The terms of the highest complete degree that has at most `max_width` coefficients, without transforms."""
        indices = [index for (index,) in self.list_linear_terms()]
        terms: list[Monomial] = []
        for degree in range(1, self.max_degree + 1):
            if comb(len(indices) + degree - 1, degree) > 4 * max_width:
                break
            extended = [*terms, *self.iter_terms(indices, degree)]
            if len(extended) == len(terms) or sum(map(self.count_coefficients, extended)) > max_width:
                break
            terms = extended
        return terms

    def iter_terms(self, indices: Iterable[int], degree: int) -> Iterator[Monomial]:
        """The allowed monomials with exactly `degree` factors from the variables at `indices`."""
        return filter(self.is_allowed, combinations_with_replacement(sorted(indices), degree))


@lru_cache(maxsize=1 << 14)
def _list_all_divisors(monomial: Monomial) -> tuple[Monomial, ...]:
    """The terms that a hierarchical model with `monomial` must have, lowest degree first and itself last."""
    if not monomial:
        return ()
    lower, factor = _list_all_divisors(monomial[:-1]), monomial[-1:]
    return tuple(sort_terms({factor, *lower, *[divisor + factor for divisor in lower]}))
