"""The terms that the next step may add, ranked by an estimate of their gain that costs one matrix product."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain, filterfalse

import numpy as np

from polywise.array_types import FloatArray
from polywise.estimation.search.design_matrix import DesignMatrix
from polywise.estimation.search.subset_fit import RANK_TOLERANCE, SubsetFit
from polywise.estimation.search.term_space import sort_terms
from polywise.numerics.basis.term_set import Monomial

MAX_POOL_ENTRIES = 12_000_000  # 96 MB; later candidates are not considered
MAX_POOL_WIDTH = 4000
MAX_LOOKAHEAD_FACTORS = 10
MAX_STEP_TERMS = 7  # a product of three variables and its divisors


class CandidatePool:
    """Each selected term times each factor, and the divisors of those products."""

    def __init__(self, matrix: DesignMatrix, fit: SubsetFit) -> None:
        self.matrix, self.space = matrix, matrix.space
        self.factors = matrix.list_factors(fit.residuals)
        self.monomials: list[Monomial] = []
        self._indices: dict[Monomial, int] = {}
        self._column_ranges: dict[Monomial, range] = {}
        self._expanded: set[Monomial] = set()
        capacity = min(MAX_POOL_ENTRIES // len(fit.residuals), MAX_POOL_WIDTH)
        self._columns = np.empty((capacity, len(fit.residuals)))
        self._owners = np.empty(0, np.intp)  # the monomial of each column
        self._pairs = np.empty((2, 0), np.intp)  # a monomial and one of its divisors
        self._distances = np.empty(0)  # of each column from the span of the fit, squared
        self._products = np.empty(0)  # of each column with the residuals
        self._fit = fit
        linear = [(index,) for index in range(len(self.space.variables))]
        initial = self.space.allowed or filter(self.space.is_allowed, linear)
        self._add_candidates(sort_terms(initial))
        self._expand_terms(fit.ranks)
        # a*b, x^3 or a*b*c can matter although none of its divisors does.
        plain = [index for index in self.factors if not self.space.variables[index].transform]
        cubes = filter(self.space.is_allowed, [(index,) * 3 for index in plain])
        cubics = self.space.iter_terms(plain, 3) if len(plain) <= MAX_LOOKAHEAD_FACTORS else cubes
        self._add_candidates(chain(self.space.iter_terms(plain, 2), cubics))

    def advance_fit(self, fit: SubsetFit) -> None:
        """Follow a fit that extends the last one."""
        directions = fit.basis[len(self._fit.basis) :]
        columns = self._columns[: len(self._owners)]
        # With so few directions, matrix-vector products are faster than one matrix product, which copies the pool.
        projections = (
            np.array([columns @ row for row in directions]) if len(directions) <= 2 else directions @ columns.T
        )
        self._distances -= (projections**2).sum(axis=0)
        self._products -= (directions @ self._fit.residuals) @ projections
        self._fit = fit
        self._expand_terms(fit.ranks)

    def reset_fit(self, fit: SubsetFit) -> None:
        """Follow any fit."""
        columns = self._columns[: len(self._owners)]
        self._distances, self._products = self._project_columns(columns, fit)
        self._fit = fit
        self._expand_terms(fit.ranks)

    def rank_candidates(self, max_count: int | None = None) -> list[Monomial]:
        """Best first, by the fall in the residual sum of squares per coefficient, missing divisors included."""
        count = len(self.monomials)
        is_missing = np.ones(count)
        is_missing[[self._indices[monomial] for monomial in self._fit.ranks if monomial in self._indices]] = 0
        is_independent = self._distances > 10 * RANK_TOLERANCE
        gains = np.bincount(self._owners, self._products**2 / np.where(is_independent, self._distances, np.inf), count)
        widths = np.bincount(self._owners, minlength=count) * is_missing
        multiples, divisors = self._pairs
        costs = np.bincount(multiples, widths[divisors], count)
        sizes = np.bincount(multiples, is_missing[divisors], count)
        indices = np.flatnonzero((gains * is_missing > 0) & (sizes <= MAX_STEP_TERMS))
        keys = -(gains[indices] / costs[indices]).astype(np.float32)
        if max_count is not None and len(keys) > 4 * max_count:  # sort only those that can be among the first
            is_leading = keys <= np.partition(keys, max_count)[max_count]
            indices, keys = indices[is_leading], keys[is_leading]
        return [self.monomials[index] for index in indices[keys.argsort(kind="stable")[:max_count]].tolist()]

    def take_columns(self, monomials: Iterable[Monomial]) -> FloatArray:
        """A copy of the block of some candidates."""
        return self._columns[list(chain.from_iterable(map(self._column_ranges.__getitem__, monomials)))]

    def _expand_terms(self, monomials: Iterable[Monomial]) -> None:
        if self.space.allowed is not None or len(self._owners) == len(self._columns):
            return
        factors = set(self.factors)
        parents = list(filterfalse(self._expanded.__contains__, monomials))
        self._expanded.update(parents)
        products = (tuple(sorted((*parent, i))) for parent in parents if factors >= {*parent} for i in self.factors)
        # An even or odd curve gains nothing from the next power, only from the one after it.
        powers = ((*parent, *parent[:2]) for parent in parents if len(parent) > 1 and parent[0] == parent[-1])
        terms = chain(products, powers)
        self._add_candidates(filter(self.space.is_allowed, filterfalse(self._indices.__contains__, terms)))

    def _add_candidates(self, monomials: Iterable[Monomial]) -> None:
        indices, first_index, start = self._indices, len(self.monomials), len(self._owners)
        owners: list[int] = []
        multiples: list[int] = []
        divisors: list[int] = []
        list_divisors = self.space.list_divisors
        for monomial in monomials:
            if monomial in indices:
                continue
            new = list(filterfalse(indices.__contains__, list_divisors(monomial)))
            widths = list(map(self.space.count_coefficients, new))
            if start + len(owners) + sum(widths) > len(self._columns):
                continue
            for term, width in zip(new, widths, strict=True):
                index = indices[term] = len(indices)
                self.monomials.append(term)
                self._column_ranges[term] = range(start + len(owners), start + len(owners) + width)
                owners += [index] * width
                divisors += map(indices.__getitem__, list_divisors(term))
                multiples += [index] * (len(divisors) - len(multiples))
        if owners:
            block = self.matrix.create_block(self.monomials[first_index:], self._columns[start : start + len(owners)])
            distances, products = self._project_columns(block, self._fit)
            self._owners = np.concatenate([self._owners, owners])
            self._pairs = np.concatenate([self._pairs, [multiples, divisors]], axis=1)
            self._distances = np.concatenate([self._distances, distances])
            self._products = np.concatenate([self._products, products])

    def _project_columns(self, columns: FloatArray, fit: SubsetFit) -> tuple[FloatArray, FloatArray]:
        projections = columns @ fit.basis.T
        return 1 - np.einsum("ij,ij->i", projections, projections), columns @ fit.residuals
