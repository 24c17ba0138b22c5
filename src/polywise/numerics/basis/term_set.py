"""The terms of a model, and the tables from which kernels compute them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import accumulate, product
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from polywise.array_types import BoolArray, IntArray
from polywise.errors import InputError

MAX_TERMS = 5000
MAX_DEGREE = 200
TILE_SIZE = 4  # the Gram matrix is accumulated in square tiles of this many terms

# Variable indices in ascending order, with repeats: x0^2*x2 is (0, 0, 2). A categorical variable occurs
# at most once, and stands for the indicators of all its levels.
Monomial: TypeAlias = tuple[int, ...]

# The fields of a row of `TermSet.recurrence_table`.
PARENT_INDEX, VARIABLE_INDEX, NODE_INDEX, LEVEL_INDEX = range(4)
# Of `TermSet.horner_table`.
HORNER_DIVISOR, HORNER_MULTIPLE, HORNER_VARIABLE, HORNER_NODE_INDEX = range(4)
# Of `TermSet.expansion_table`.
EXPANSION_TERM, EXPANSION_DIVISOR, EXPANSION_VARIABLE, EXPANSION_TERM_POWER, EXPANSION_DIVISOR_POWER = range(5)


class Term(NamedTuple):
    """One column of the design matrix: a product of numeric variables and level indicators."""

    numeric: Monomial = ()
    cell: tuple[tuple[int, int], ...] = ()  # (variable, level) of each indicator

    @property
    def monomial(self) -> Monomial:
        return tuple(sorted([*self.numeric, *(variable for variable, _ in self.cell)]))


class AccumulationPlan(Protocol):
    """What a pass over the rows needs: the terms to compute, and the tiles of their products to sum."""

    level_counts: tuple[int, ...]
    degree: int
    size: int  # the rows of `recurrence_table`, excluding the last

    @property
    def max_powers(self) -> IntArray: ...
    @property
    def recurrence_table(self) -> IntArray: ...
    @property
    def tiles(self) -> IntArray: ...


class TermSet:
    """The terms of monomials that include all their divisors, sorted by degree in the numeric variables.

    Each lower degree is thus a leading block. Within a degree, numeric monomials are in scikit-learn's order.
    Every level has its terms, the reference level too, so that Gram matrices merge before a reference is known.
    `level_counts` has an entry for each variable: 0 if it is numeric.
    """

    def __init__(self, monomials: tuple[Monomial, ...], level_counts: tuple[int, ...]) -> None:
        self.monomials, self.level_counts = monomials, level_counts
        self.members: list[Term] = []
        self.slices: dict[Monomial, range] = {}
        for monomial in monomials:
            numeric, categorical = split_monomial(monomial, level_counts)
            cells = product(*([(v, level) for level in range(level_counts[v])] for v in categorical))
            start = len(self.members)
            self.members += [Term(numeric, cell) for cell in cells]
            self.slices[monomial] = range(start, len(self.members))
        self.indices = {term: index for index, term in enumerate(self.members)}
        self.size = len(self.members)
        self.degree = len(self.members[-1].numeric)
        self.has_indicators = any(term.cell for term in self.members)
        self.numeric_count = sum(len(term.numeric) == 1 and not term.cell for term in self.members)

    def __reduce__(self) -> tuple[Any, ...]:
        return create_term_set, (self.monomials, self.level_counts)

    def truncate(self, degree: int) -> TermSet:
        """The leading block of terms up to `degree`."""
        if degree >= self.degree:
            return self
        return create_term_set(self.monomials[: self._monomial_ends[degree]], self.level_counts)

    @cached_property
    def has_reference_level(self) -> BoolArray:
        """For each term, whether one of its indicators is that of level 0."""
        return np.array([any(level == 0 for _, level in term.cell) for term in self.members])

    @cached_property
    def non_reference_indices(self) -> tuple[int, ...]:
        return tuple(np.flatnonzero(~self.has_reference_level).tolist())

    @cached_property
    def block_ends(self) -> IntArray:
        """For each degree from 0, the number of terms up to that degree."""
        return np.cumsum(np.bincount([len(term.numeric) for term in self.members]))

    @cached_property
    def max_powers(self) -> IntArray:
        """The highest power of each variable, and last of the response."""
        powers, table = np.zeros(len(self.level_counts) + 1, np.int64), self.recurrence_table
        np.maximum.at(powers, table[:, VARIABLE_INDEX], table[:, NODE_INDEX] + 1)
        return powers

    @cached_property
    def recurrence_table(self) -> IntArray:
        """A row for each term, and last for the response: each is an earlier term times one factor.

        The factor is number NODE_INDEX of its variable's basis or, where that is -1, the indicator of LEVEL_INDEX.
        """
        rows = [(0, 0, -1, -1)]
        for numeric, cell in self.members[1:]:
            if numeric:
                rows.append((self.indices[Term(numeric[:-1], cell)], numeric[-1], numeric.count(numeric[-1]) - 1, -1))
            else:
                rows.append((self.indices[Term((), cell[:-1])], cell[-1][0], -1, cell[-1][1]))
        return np.array([*rows, (0, len(self.level_counts), 0, -1)], np.int64)

    @cached_property
    def tiles(self) -> IntArray:
        """The top left corners of the tiles that cover the lower triangle of the Gram matrix."""
        starts = np.arange(0, self.size + 1, TILE_SIZE)
        row, column = np.triu_indices(len(starts))
        # Two terms of one monomial never share a row, so a tile within its slice is zero off the diagonal.
        owners = np.repeat(np.arange(len(self.slices) + 1), [*map(len, self.slices.values()), 1])
        first, last = owners[starts[row]], owners[np.minimum(starts[column] + TILE_SIZE - 1, self.size)]
        return sort_tiles(np.column_stack([starts[column], starts[row]])[(row == column) | (first != last)])

    @cached_property
    def horner_table(self) -> IntArray:
        """Rows (divisor, multiple, variable, node index), in the order that expands a Newton form."""
        rows = [
            (chain[-2], chain[-1], variable, node_index)
            for variable, chain in self._power_chains
            for node_index in range(len(chain) - 1)
        ]
        rows.sort(key=lambda row: (row[HORNER_VARIABLE], -row[HORNER_NODE_INDEX], row[HORNER_MULTIPLE]))
        return np.array(rows, np.int64).reshape(-1, 4)

    @cached_property
    def expansion_table(self) -> IntArray:
        """Rows (term, divisor, variable, term's power, divisor's power), in the order of an in-place basis change."""
        rows = [
            (chain[-1], divisor, variable, len(chain) - 1, power)
            for variable, chain in [*self._power_chains, (len(self.level_counts), [0, self.size])]
            for power, divisor in enumerate(chain)
        ]
        rows.sort(key=lambda row: (row[EXPANSION_VARIABLE], -row[EXPANSION_TERM], -row[EXPANSION_DIVISOR_POWER]))
        return np.array(rows, np.int64)

    @cached_property
    def _monomial_ends(self) -> list[int]:
        return np.cumsum(np.bincount([len(self.members[s.start].numeric) for s in self.slices.values()])).tolist()  # type: ignore[no-any-return]

    @cached_property
    def _power_chains(self) -> list[tuple[int, list[int]]]:
        """For each term and numeric variable in it: the terms that differ only by a lower power, then itself."""
        return [
            (v, [self.indices[Term(m[:first] + m[first + drop :], cell)] for drop in range(m.count(v), -1, -1)])
            for m, cell in self.members
            for v, first in {v: m.index(v) for v in m}.items()
        ]


def sort_tiles(corners: IntArray) -> IntArray:
    """Order tiles so that a panel of 192 terms stays in the second-level cache."""
    return corners[np.lexsort((corners[:, 1], corners[:, 0], corners[:, 1] // 192))]


def split_monomial(monomial: Monomial, level_counts: tuple[int, ...]) -> tuple[Monomial, Monomial]:
    """The numeric and the categorical part."""
    return tuple([v for v in monomial if not level_counts[v]]), tuple([v for v in monomial if level_counts[v]])


def divide_monomial(monomial: Monomial, variable: int) -> Monomial:
    index = monomial.index(variable)
    return monomial[:index] + monomial[index + 1 :]


@lru_cache(maxsize=256)
def create_term_set(monomials: tuple[Monomial, ...], level_counts: tuple[int, ...]) -> TermSet:
    """`monomials` must be sorted as `TermSet` describes, and include all their divisors."""
    counts = [[level_counts[v] for v in monomial if level_counts[v]] for monomial in monomials]
    _check_term_count(sum(math.prod(count - 1 for count in factors) for factors in counts))
    _check_term_count(sum(map(math.prod, counts)) // 3)  # the terms of reference levels take memory too
    return TermSet(monomials, level_counts)


def count_monomials(caps: tuple[int, ...], degree: int, interactions: bool) -> int:
    """The number of numeric monomials in `create_complete_term_set`, without listing them."""
    if not interactions:
        return 1 + sum(min(cap, degree) for cap in caps)
    counts_by_degree = [1] + [0] * degree
    for cap in caps:
        cumulative = [0, *accumulate(counts_by_degree)]
        counts_by_degree = [cumulative[d + 1] - cumulative[max(0, d - cap)] for d in range(degree + 1)]
    return sum(counts_by_degree)


@lru_cache(maxsize=256)
def create_complete_term_set(
    caps: tuple[int, ...], degree: int, interactions: bool, level_counts: tuple[int, ...]
) -> TermSet:
    """Each categorical variable, and every numeric monomial up to `degree` in which no power exceeds its cap."""
    check_degree(degree)
    _check_term_count(count_monomials(caps, degree, interactions) + sum(count - 1 for count in level_counts if count))
    monomials: list[Monomial] = [()]
    for monomial in monomials:  # grows as it is read, one degree after another
        if len(monomial) < degree:
            first = monomial[-1] if monomial else 0
            variables = range(first, len(caps) if interactions or not monomial else first + 1)
            monomials += [(*monomial, v) for v in variables if monomial.count(v) < caps[v]]
    monomials[1:1] = [(variable,) for variable, count in enumerate(level_counts) if count]
    return create_term_set(tuple(monomials), level_counts)


def create_covering_term_set(monomials: Iterable[Monomial], level_counts: tuple[int, ...]) -> TermSet:
    """The given monomials and all their divisors."""
    closure: set[Monomial] = {()}
    pending = list(monomials)
    while pending:
        monomial = pending.pop()
        if monomial not in closure:
            closure.add(monomial)
            check_degree(len(monomial))
            if len(closure) > MAX_TERMS:
                raise InputError(
                    f"These terms and their divisors number over the limit of {MAX_TERMS:,}. "
                    "Use fewer terms, or fewer factors in each."
                )
            pending += [divide_monomial(monomial, variable) for variable in set(monomial)]

    def get_sort_key(monomial: Monomial) -> tuple[Any, ...]:
        numeric, categorical = split_monomial(monomial, level_counts)
        return len(numeric), len(categorical), categorical, numeric

    return create_term_set(tuple(sorted(closure, key=get_sort_key)), level_counts)


def check_degree(degree: int) -> None:
    if degree > MAX_DEGREE:
        raise InputError(f"Degree {degree:,} is over the limit of {MAX_DEGREE}. Use a lower degree.")


def _check_term_count(count: int) -> None:
    if count > MAX_TERMS:
        raise InputError(
            f"This model has {count:,} terms, over the limit of {MAX_TERMS:,}. "
            "Use a lower degree, fewer columns, or interactions=False."
        )
