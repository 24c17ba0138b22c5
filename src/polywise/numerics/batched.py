"""Many small fits at once: the same kernels as for one, over short segments of rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, DOUBLE_DOUBLE_ROUNDOFF, Array, DoubleDoubleArray, FloatArray, IntArray
from polywise.numerics.basis.newton import select_segment_bases
from polywise.numerics.basis.term_set import TermSet
from polywise.numerics.evaluation.leave_one_out import (
    NestedFits,
    compute_leave_one_out_rmse,
    sum_segment_leave_one_out_errors,
)
from polywise.numerics.gram.accumulation import SegmentSums, sum_segments
from polywise.numerics.gram.cholesky import CholeskyFactorization, factorize_gram
from polywise.numerics.gram.gram import Gram
from polywise.numerics.gram.term_norms import compute_term_norms
from polywise.numerics.kernels.jit import kernel
from polywise.numerics.kernels.row_blocks import INVALID_COUNT, NO_CACHE_LINES, RowView
from polywise.numerics.records import NODE, SCALE, Basis, Range, RowTotals


class BatchedGram(NamedTuple):
    """The Gram matrices of segments of rows."""

    terms: TermSet
    bases: FloatArray  # a basis buffer for each segment
    sums: SegmentSums
    input_roundoffs: FloatArray

    @classmethod
    def accumulate(cls, rows: RowView, segment_offsets: IntArray, terms: TermSet) -> BatchedGram:
        bases = select_segment_bases(rows, segment_offsets, terms)
        sums = SegmentSums.allocate(len(segment_offsets) - 1, terms)
        sum_segments(rows, segment_offsets, terms, bases, DOUBLE_DOUBLE, sums, NO_CACHE_LINES)
        return cls(terms, bases, sums, rows.input_roundoffs)

    @property
    def matrices(self) -> DoubleDoubleArray:
        return self.sums.matrix[:, : self.terms.size + 1, : self.terms.size + 1]

    @property
    def totals(self) -> RowTotals:
        return RowTotals._make(self.sums.totals.T[:INVALID_COUNT])

    @property
    def ranges(self) -> Range:
        return Range(self.sums.ranges[:, 0], self.sums.ranges[:, 1])

    @property
    def response_scales(self) -> FloatArray:
        return self.bases[:, SCALE, -1, 0]

    @property
    def response_means(self) -> FloatArray:
        shifts = self.sums.matrix[:, 0, self.terms.size].real / self.sums.matrix[:, 0, 0].real
        return self.bases[:, NODE, -1, 0] + shifts / self.response_scales

    def get_gram(self, segment: int) -> Gram:
        sums = SegmentSums._make(field[segment : segment + 1].copy() for field in self.sums)
        return Gram(self.terms, Basis(self.bases[segment].copy()), sums, DOUBLE_DOUBLE_ROUNDOFF, self.input_roundoffs)

    def truncate(self, degree: int) -> BatchedGram:
        terms = self.terms.truncate(degree)
        if terms is self.terms:
            return self
        kept = np.append(np.arange(terms.size), self.terms.size)
        return self._replace(
            terms=terms, sums=self.sums._replace(matrix=self.sums.matrix[:, kept[:, None], kept].copy())
        )

    def compute_term_norms(self) -> FloatArray:
        return compute_term_norms(self.terms, self.bases, self.sums, self.input_roundoffs)

    def factorize(self) -> CholeskyFactorization:
        terms, sums = self.terms, self.sums
        return factorize_gram(sums.matrix, self.compute_term_norms(), sums.totals, terms.horner_table, terms.block_ends)

    def compute_total_norms(self) -> FloatArray:
        """Of each response about its mean, in the units of the Gram matrix."""
        return np.asarray(self.truncate(0).factorize().get_batched_statistics().total_norm[:, 0])

    def cross_validate(
        self, factorization: CholeskyFactorization, rows: RowView, segment_offsets: IntArray, degree_count: int
    ) -> FloatArray:
        """[segment, degree]: the leave-one-out RMSE at the lowest degrees, in the units of the Gram matrix."""
        ends = np.repeat(self.terms.block_ends[:degree_count, None], 2, axis=1)
        support_lengths = np.arange(1, self.terms.size + 1)
        fits = NestedFits(
            self.terms, self.bases, factorization.orthonormal, support_lengths, factorization.coefficients, ends
        )
        error_bounds = DOUBLE_DOUBLE_ROUNDOFF * factorization.get_batched_statistics().condition[:, :degree_count] ** 2
        sums = sum_segment_leave_one_out_errors(fits, rows, segment_offsets)
        return compute_leave_one_out_rmse(sums, error_bounds, self.totals.weight_sum[:, None])


def sort_into_segments(codes: Array, count: int) -> tuple[IntArray | None, IntArray]:
    """The stable order that sorts rows by their code, or None if they are sorted; and each code's row offset.

    Rows with the code -1 come before the first offset.
    """
    codes, segment_offsets = np.ascontiguousarray(codes, np.int64), np.zeros(count + 2, np.int64)
    if _count_codes(codes, segment_offsets):
        return None, segment_offsets[1:]
    order = np.empty(len(codes), np.int64)
    _scatter_rows(codes, segment_offsets.copy(), order)
    return order, segment_offsets[1:]


@kernel
def _count_codes(codes: IntArray, offsets: IntArray) -> bool:
    """Find where each code's rows start once sorted, and return whether they are sorted already."""
    is_sorted, previous_code = True, -1
    for row in range(len(codes)):
        offsets[codes[row] + 2] += 1
        is_sorted, previous_code = is_sorted & (codes[row] >= previous_code), codes[row]
    for code in range(1, len(offsets)):
        offsets[code] += offsets[code - 1]
    return is_sorted


@kernel
def _scatter_rows(codes: IntArray, next_indices: IntArray, order: IntArray) -> None:
    for row in range(len(codes)):
        order[next_indices[codes[row] + 1]] = row
        next_indices[codes[row] + 1] += 1
