"""The Gram matrix of the terms and the response, with the basis that it is on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, DOUBLE_DOUBLE_ROUNDOFF, DoubleDoubleArray, FloatArray
from polywise.numerics.basis.change_of_basis import change_gram_basis, compute_basis_change, compute_uncancelled_norms
from polywise.numerics.basis.newton import merge_bases
from polywise.numerics.basis.term_set import Term, TermSet
from polywise.numerics.gram.accumulation import SegmentSums, merge_ranges
from polywise.numerics.gram.cholesky import CholeskyFactorization, factorize_gram, solve_from_inverse
from polywise.numerics.gram.term_norms import NORM, compute_term_norms
from polywise.numerics.kernels import matrix_ops
from polywise.numerics.kernels.row_blocks import INVALID_COUNT
from polywise.numerics.records import NODE, Basis, Range, RowTotals


@dataclass(slots=True, eq=False)
class Gram:
    """All that a least-squares fit needs to know about any number of rows. It is never modified."""

    terms: TermSet
    basis: Basis
    sums: SegmentSums  # of one segment
    relative_error: float  # of the sums
    input_roundoffs: FloatArray  # as in `RowView`
    totals: RowTotals = field(init=False)
    _term_norms: FloatArray | None = field(default=None, repr=False)
    _factorization: CholeskyFactorization | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self.totals = RowTotals(*self.sums.totals[0, :INVALID_COUNT].tolist())

    def __reduce__(self) -> tuple[Any, ...]:
        return Gram, (self.terms, self.basis, self.sums, self.relative_error, self.input_roundoffs)

    @property
    def matrix(self) -> DoubleDoubleArray:
        return self.sums.matrix[0, : self.terms.size + 1, : self.terms.size + 1]

    @property
    def ranges(self) -> Range:
        return Range(self.sums.ranges[0, 0], self.sums.ranges[0, 1])

    @property
    def response_mean(self) -> float:
        matrix = self.sums.matrix
        shift = matrix.item(0, 0, self.terms.size).real / matrix.item(0).real
        return self.basis.response_center + shift / self.basis.response_scale

    @property
    def total_norm(self) -> float:
        """The square root of the weighted sum of squares of the response about its mean."""
        return float(self.factorization.get_statistics(0).total_norm / self.basis.response_scale)

    @property
    def term_norms(self) -> FloatArray:
        if self._term_norms is None:
            self._term_norms = compute_term_norms(self.terms, self.basis.buffer[None], self.sums, self.input_roundoffs)
        return self._term_norms

    @property
    def factorization(self) -> CholeskyFactorization:
        """It holds the fit at every degree."""
        if self._factorization is None:
            terms, sums = self.terms, self.sums
            self._factorization = factorize_gram(
                sums.matrix, self.term_norms, sums.totals, terms.horner_table, terms.block_ends, self.relative_error
            )
        return self._factorization

    def refit_response(self) -> Gram:
        """The Gram matrix after the response's row and column of `sums` were overwritten."""
        gram = self._replace_matrix(self.terms, self.basis, self.sums.matrix)
        if (inverse := self.factorization.float64_inverse) is not None:
            gram._factorization = solve_from_inverse(
                self.sums.matrix[0], inverse, gram.term_norms[0, NORM], self.terms.block_ends
            )
        return gram

    def compute_residual_norm(self, coefficients: DoubleDoubleArray) -> float:
        """The square root of the weighted residual sum of squares of any fit on this basis."""
        return compute_residual_norms(self.matrix[None], coefficients[None]).item() / self.basis.response_scale

    def change_basis(self, basis: Basis) -> Gram:
        change = compute_basis_change(self.basis.buffer[None], basis.buffer[None], self.terms)
        return self._replace_matrix(self.terms, basis, change_gram_basis(self.sums.matrix, self.terms, change))

    def shift(self, increments: FloatArray) -> Gram:
        """The Gram matrix of the same rows with a constant added to each variable, and last to the response."""
        buffer = self.basis.buffer.copy()
        buffer[NODE] += increments[:, None]
        sums = self.sums._replace(ranges=self.sums.ranges + increments)
        return Gram(self.terms, Basis(buffer), sums, self.relative_error, self.input_roundoffs)

    def merge(self, other: Gram) -> Gram:
        """The Gram matrix of both sets of rows, which have the same terms."""
        if not self.totals.row_count:
            self, other = other, self
        basis, matrix = self._add_matrices(other) if other.totals.row_count else (self.basis, self.sums.matrix[0])
        ranges = merge_ranges(self.sums.ranges[0], other.sums.ranges[0])
        sums = SegmentSums(matrix[None], self.sums.totals + other.sums.totals, ranges[None])
        relative_error = max(self.relative_error, other.relative_error)
        return Gram(self.terms, basis, sums, relative_error, np.maximum(self.input_roundoffs, other.input_roundoffs))

    def select_terms(self, terms: TermSet, old_levels: Mapping[int, Sequence[int]] | None = None) -> Gram:
        """The Gram matrix of a subset of the monomials, or of other levels.

        `old_levels[variable][level]` is a level's index in this matrix, or -1 if no row has it.
        """
        members = terms.members
        if old_levels is not None:
            members = [Term(m, tuple([(v, old_levels[v][level]) for v, level in cell])) for m, cell in members]
        old = np.array([*(self.terms.indices.get(term, -1) for term in members), self.terms.size])
        new = np.flatnonzero(old >= 0)
        matrix = SegmentSums.allocate(1, terms).matrix
        matrix[0][np.ix_(new, new)] = self.matrix[np.ix_(old[new], old[new])]
        return self._replace_matrix(terms, self.basis, matrix)

    def truncate(self, degree: int) -> Gram:
        return self if degree >= self.terms.degree else self.select_terms(self.terms.truncate(degree))

    def _replace_matrix(self, terms: TermSet, basis: Basis, matrix: DoubleDoubleArray) -> Gram:
        return Gram(terms, basis, self.sums._replace(matrix=matrix), self.relative_error, self.input_roundoffs)

    def _add_matrices(self, other: Gram) -> tuple[Basis, DoubleDoubleArray]:
        terms, buffer = self.terms, merge_bases(np.array([self.basis.buffer, other.basis.buffer]), self.terms)
        parts = [
            (gram.sums.matrix, terms, compute_basis_change(gram.basis.buffer[None], buffer[None], terms))
            for gram in (self, other)
        ]
        matrix = change_gram_basis(*parts[0])[0]
        matrix_ops.add_in_place(matrix, change_gram_basis(*parts[1]))
        if terms.numeric_count > 1 or terms.has_indicators:
            # A product can vanish on every row. It must do so exactly, or its rounding error would be fitted.
            magnitudes = np.hypot(*(compute_uncancelled_norms(*part)[0] for part in parts))
            has_vanished = matrix.diagonal().real <= 256 * DOUBLE_DOUBLE_ROUNDOFF * magnitudes**2
            matrix[has_vanished] = matrix[:, has_vanished] = 0
        return Basis(buffer), matrix


def compute_residual_norms(matrices: DoubleDoubleArray, coefficients: DoubleDoubleArray) -> FloatArray:
    """For each unpadded Gram matrix, in its units: the residual norm of a fit on its leading terms."""
    residuals = np.zeros((len(matrices), 1, matrices.shape[1]), DOUBLE_DOUBLE)
    residuals[:, 0, : coefficients.shape[1]], residuals[:, 0, -1] = -coefficients, 1
    return np.sqrt(np.maximum(matrix_ops.apply_congruence(residuals, matrices)[:, 0, 0].real, 0))
