"""The least-squares fits of many segments of rows, as arrays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from polywise.array_types import Array, BoolArray, DoubleDoubleArray, FloatArray, IntArray
from polywise.numerics.basis.change_of_basis import convert_to_monomials
from polywise.numerics.basis.term_set import TermSet
from polywise.numerics.records import AffineScaling, Basis
from polywise.numerics.solvers.solution import Solution


class StackedSolutions(NamedTuple):
    """The fields of `Solution`, with a leading axis of fits. Each fit has the `terms` up to its degree."""

    terms: TermSet
    estimated: tuple[int, ...]
    baseline_rank: int
    degrees: IntArray
    bases: FloatArray
    coefficients: DoubleDoubleArray
    orthonormal: DoubleDoubleArray  # square and lower triangular, with zeros for a term that constraints determine
    ranks: FloatArray
    conditions: FloatArray
    residual_norms: FloatArray
    total_norms: FloatArray
    baseline_norms: FloatArray

    def take_fits(self, indices: IntArray | slice) -> StackedSolutions:
        """Without the terms that none of them has."""
        terms = self.terms.truncate(int(self.degrees[indices].max()))
        size, node_count = terms.size, max(terms.degree, 1) + 1
        blocks = self.bases[..., :node_count], self.coefficients[:, :size], self.orthonormal[:, :size, :size]
        norms = self.residual_norms, self.total_norms, self.baseline_norms
        arrays: tuple[Array, ...] = self.degrees, *blocks, self.ranks, self.conditions, *norms
        taken = (np.ascontiguousarray(array[indices]) for array in arrays)
        return StackedSolutions(terms, self._list_estimated_terms(terms), self.baseline_rank, *taken)

    def get_solution(self, index: int) -> Solution:
        """Of a fit without aliased terms."""
        terms = self.terms.truncate(self.degrees.item(index))
        orthonormal = self.orthonormal[index, : terms.size, : terms.size]
        return Solution(
            terms,
            Basis(self.bases[index]),
            self.coefficients[index, : terms.size],
            orthonormal[orthonormal.any(axis=1)],
            self._list_estimated_terms(terms),
            aliased=(),
            rank=self.ranks.item(index),
            condition=self.conditions.item(index),
            residual_norm=self.residual_norms.item(index),
            total_norm=self.total_norms.item(index),
            baseline_norm=self.baseline_norms.item(index),
            baseline_rank=self.baseline_rank,
        )

    def convert_coefficients(self, scaling: AffineScaling) -> FloatArray:
        """[fit, term]: in powers of the user's variables, and NaN above the degree of the fit."""
        fits = convert_to_monomials(self.coefficients[:, None], self.terms, self.bases, scaling, True)[:, 0].real
        return np.where(self._find_present_terms(), fits, np.nan)

    def compute_unit_errors(self, scaling: AffineScaling) -> FloatArray:
        """The standard error of each of `convert_coefficients`, if that of a row of weight 1 is 1."""
        is_present = self._find_present_terms()
        polynomials = np.where(is_present[:, :, None], self.orthonormal, 0)
        factors = convert_to_monomials(polynomials, self.terms, self.bases, scaling, False).real
        return np.where(is_present, np.hypot.reduce(np.abs(factors), axis=1), np.nan)

    def _find_present_terms(self) -> BoolArray:
        return np.arange(self.terms.size) < self.terms.block_ends[self.degrees, None]

    def _list_estimated_terms(self, terms: TermSet) -> tuple[int, ...]:
        return tuple(index for index in self.estimated if index < terms.size)
