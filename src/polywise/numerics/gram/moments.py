"""A Gram matrix from its moments, which are far fewer than its entries at a high degree in a few columns.

The product of two terms of degree d has degree 2d, so the moments up to degree 2d determine the matrix. Each moment is
the inner product of a term in the left half of the variables and one in the right half, which `sum_rows` computes.
"""

from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from polywise.array_types import (
    DOUBLE_DOUBLE,
    DOUBLE_DOUBLE_ROUNDOFF,
    DoubleDoubleArray,
    FloatArray,
    IntArray,
    get_unit_roundoff,
)
from polywise.numerics.basis.term_set import (
    MAX_DEGREE,
    NODE_INDEX,
    PARENT_INDEX,
    TILE_SIZE,
    VARIABLE_INDEX,
    TermSet,
    count_monomials,
    create_complete_term_set,
    sort_tiles,
)
from polywise.numerics.gram.accumulation import SegmentSums, sum_rows
from polywise.numerics.gram.gram import Gram
from polywise.numerics.kernels.double_double import multiply, multiply_add, subtract
from polywise.numerics.kernels.jit import kernel
from polywise.numerics.kernels.row_blocks import RowView
from polywise.numerics.records import NODE, SCALE, Basis

_MAX_FACTOR_TERMS = 1000


class MomentPlan:
    """An `AccumulationPlan` of the left terms, the right terms, and the response times low-degree left terms."""

    def __init__(self, terms: TermSet, left: TermSet, right: TermSet) -> None:
        self.terms, self.level_counts, self.degree = terms, terms.level_counts, left.degree
        self.max_powers = left.max_powers + right.max_powers
        self.max_powers[-1] = 1
        right_indices = np.append(0, left.size + np.arange(right.size - 1))
        right_table = np.column_stack(
            [right_indices[right.recurrence_table[1:-1, PARENT_INDEX]], right.recurrence_table[1:-1, 1:]]
        )
        response_table = [(term, len(self.level_counts), 0, -1) for term in range(left.block_ends[terms.degree])]
        self.recurrence_table = np.vstack([left.recurrence_table[:-1], right_table, response_table])
        self.size = len(self.recurrence_table) - 1
        self.response_index = len(self.recurrence_table) - len(response_table)

        # The moments by ascending degree: their exponents [moment, variable], and the two factors of each.
        half_exponents = [_get_exponents(half) for half in (left, right)]
        degrees = np.add.outer(*(half.sum(axis=1) for half in half_exponents))
        order = np.argsort(degrees, axis=None, kind="stable")[: np.count_nonzero(degrees <= self.degree)]
        in_left, in_right = np.unravel_index(order, degrees.shape)
        self.exponents = half_exponents[0][in_left] + half_exponents[1][in_right]
        self.factors = in_left, right_indices[in_right]
        self.block_ends = np.cumsum(np.bincount(degrees.flat[order]))

        moment_indices = {row.tobytes(): index for index, row in enumerate(self.exponents)}
        self.term_moments = np.array([moment_indices[row.tobytes()] for row in _get_exponents(terms)])
        lower, unit_vectors = self.exponents[: self.block_ends[-2]], np.eye(len(self.level_counts), dtype=np.int64)
        self.multiples = np.array([[moment_indices[row.tobytes()] for row in lower + unit] for unit in unit_vectors])
        self.response_factors = (
            self.response_index + self.factors[0][self.term_moments],
            self.factors[1][self.term_moments],
        )
        self.depth_first = np.array([(terms.slices[m].start, len(m)) for m in sorted(terms.monomials)])

        pairs = np.hstack([self.factors, self.response_factors, [range(self.size + 1)] * 2]) // TILE_SIZE * TILE_SIZE
        self.tiles = sort_tiles(np.unique(np.sort(pairs, axis=0)[::-1].T, axis=0))


@lru_cache(maxsize=16)
def create_moment_plan(terms: TermSet) -> MomentPlan | None:
    """None unless these are all the terms up to a degree in several numeric columns, and the halves are small."""
    variable_count, degree = len(terms.level_counts), terms.degree
    if (
        any(terms.level_counts)
        or variable_count < 2
        or terms.size != count_monomials((degree,) * variable_count, degree, True)
    ):
        return None
    caps = [
        tuple(2 * degree * (first <= variable < last) for variable in range(variable_count))
        for first, last in pairwise([0, variable_count // 2, variable_count])
    ]
    if 2 * degree > MAX_DEGREE or count_monomials(caps[1], 2 * degree, True) > _MAX_FACTOR_TERMS:
        return None
    return MomentPlan(
        terms, *(create_complete_term_set(half_caps, 2 * degree, True, terms.level_counts) for half_caps in caps)
    )


def compute_gram_from_moments(rows: RowView, plan: MomentPlan, basis: FloatArray, precision: Any) -> Gram:
    """`basis` must have been selected for `plan`."""
    terms, y = plan.terms, plan.terms.size
    sums = sum_rows(rows, plan, basis, precision)
    products, matrix = sums.matrix[0], SegmentSums.allocate(1, terms).matrix
    matrix[0, :y, :y] = _expand_moments(plan, basis, products[plan.factors])
    matrix[0, y, :y] = matrix[0, :y, y] = products[plan.response_factors]
    matrix[0, y, y] = products[plan.response_index, plan.response_index]

    term_basis = basis[..., : terms.degree + 1].copy()
    relative_error = _estimate_relative_error(plan, basis, products, matrix[0, :y, :y], precision)
    return Gram(terms, Basis(term_basis), sums._replace(matrix=matrix), relative_error, rows.input_roundoffs)


@np.errstate(all="ignore")
def _estimate_relative_error(
    plan: MomentPlan, basis: FloatArray, products: DoubleDoubleArray, matrix: DoubleDoubleArray, precision: Any
) -> float:
    """The matrix's relative error: that of the moments, propagated with random signs, plus the recurrence's."""
    factor_norms, term_norms = (np.sqrt(square.diagonal().real) for square in (products, matrix))
    magnitudes = factor_norms[plan.factors[0]] * factor_norms[plan.factors[1]]
    signs = np.random.default_rng(0).choice([-1, 1], len(magnitudes))
    errors = get_unit_roundoff(precision) * np.abs(_expand_moments(plan, basis, magnitudes * signs).real)
    errors += plan.degree * DOUBLE_DOUBLE_ROUNDOFF * _expand_moments(plan, basis, magnitudes, is_signed=False).real
    return float((errors / term_norms / term_norms[:, None]).max())


def _get_exponents(terms: TermSet) -> IntArray:
    return np.array([np.bincount(monomial, minlength=len(terms.level_counts)) for monomial in terms.monomials])


def _expand_moments(
    plan: MomentPlan, basis: FloatArray, moments: DoubleDoubleArray | FloatArray, is_signed: bool = True
) -> DoubleDoubleArray:
    terms = plan.terms
    stack = np.zeros((terms.degree + 1, len(moments)), DOUBLE_DOUBLE)
    matrix = np.empty((terms.size, terms.size), DOUBLE_DOUBLE)
    stack[0] = moments
    tables = plan.depth_first, plan.exponents, plan.multiples, plan.block_ends, plan.term_moments
    _apply_moment_recurrence(terms.recurrence_table, basis, *tables, is_signed, stack, matrix)
    return matrix


@kernel
def _apply_moment_recurrence(
    recurrence_table: IntArray,
    basis: FloatArray,
    depth_first: IntArray,
    exponents: IntArray,
    multiples: IntArray,
    block_ends: IntArray,
    term_moments: IntArray,
    is_signed: bool,
    stack: DoubleDoubleArray,
    matrix: DoubleDoubleArray,
) -> None:
    """Derive each term's inner products from its parent's, by moving its last factor to the other operand."""
    for visit in range(len(depth_first)):
        term, depth = depth_first[visit, 0], depth_first[visit, 1]
        variable, node_index = recurrence_table[term, VARIABLE_INDEX], recurrence_table[term, NODE_INDEX]
        for other in range(block_ends[-1 - depth] if depth else 0):
            power = exponents[other, variable]
            next_moment = multiply(stack[depth - 1, multiples[variable, other]], 1 / basis[SCALE, variable, power])
            node_difference = subtract(complex(basis[NODE, variable, power]), basis[NODE, variable, node_index])
            product = multiply_add(
                node_difference if is_signed or node_difference.real > 0 else -node_difference,
                stack[depth - 1, other],
                next_moment,
            )
            stack[depth, other] = multiply(product, basis[SCALE, variable, node_index])
        for other in range(len(term_moments)):
            matrix[term, other] = stack[depth, term_moments[other]]
