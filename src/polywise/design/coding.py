"""Which levels of a categorical variable get a coefficient.

The solver always measures levels from the reference level. A model such as `0 + g` or `x:g` lacks the monomial
that g multiplies, yet its indicators sum to it. That monomial is implied: it is fitted like any other, and its
coefficients are then added to those of all the levels. The result is the coding of R and patsy.
"""

from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from polywise.numerics.basis.term_set import Monomial, Term, TermSet, divide_monomial


class Coding(NamedTuple):
    reported: tuple[int, ...]  # the index of each coefficient's term
    transfers: tuple[tuple[list[int], list[int]], ...]  # in order: add the terms of the first list to the second's


def find_implied_monomials(monomials: Collection[Monomial], level_counts: tuple[int, ...]) -> frozenset[Monomial]:
    implied: set[Monomial] = set()
    pending = list(monomials)
    while pending:
        monomial = pending.pop()
        divisors = {divide_monomial(monomial, variable) for variable in monomial if level_counts[variable]}
        pending += divisors - implied
        implied |= divisors
    return frozenset(implied.difference(monomials))


@lru_cache(maxsize=16)
def derive_coding(terms: TermSet, estimated: tuple[int, ...], implied: frozenset[Monomial]) -> Coding:
    reported, transfers = set(estimated), []
    for monomial in (monomial for monomial in terms.monomials if monomial in implied):
        sources = [index for index in terms.slices[monomial] if index in reported]
        for variable, level_count in enumerate(terms.level_counts):
            multiple = tuple(sorted((*monomial, variable)))
            if not level_count or multiple not in terms.slices:
                continue
            targets = [_multiply_terms(terms, sources, variable, level) for level in range(level_count)]
            contrasts = {index for level_targets in targets[1:] for index in level_targets}
            if contrasts == reported.intersection(terms.slices[multiple]):
                transfers.append((sources * level_count, [index for indices in targets for index in indices]))
                reported = reported.difference(sources).union(targets[0])
                break
    return Coding(tuple(sorted(reported)), tuple(transfers))


def _multiply_terms(terms: TermSet, indices: Iterable[int], variable: int, level: int) -> list[int]:
    members = (terms.members[index] for index in indices)
    return [terms.indices[Term(numeric, tuple(sorted((*cell, (variable, level)))))] for numeric, cell in members]
