"""The Gram matrix of rows in memory, by the cheapest pass that keeps ten digits.

Few rows are summed in double-double. Many are summed in float64, and the factorization of the result
shows whether that was sufficient. The test bounds the matrix's error relative to the matrix itself,
so matrices that pass it can be merged and still pass.
"""

import math
from typing import Any

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, FLOAT64_ROUNDOFF, FloatArray, get_unit_roundoff
from polywise.numerics.basis.newton import select_basis, select_sample_basis
from polywise.numerics.basis.term_set import NODE_INDEX, AccumulationPlan, TermSet
from polywise.numerics.gram.accumulation import estimate_row_nanoseconds, sum_rows
from polywise.numerics.gram.cell_sums import estimate_cell_row_nanoseconds, sum_rows_by_cell
from polywise.numerics.gram.gram import Gram
from polywise.numerics.gram.moments import compute_gram_from_moments, create_moment_plan
from polywise.numerics.gram.preconditioning import try_preconditioned_pass
from polywise.numerics.gram.refinement import refine_gram
from polywise.numerics.gram.tails import split_tails
from polywise.numerics.gram.term_norms import NORM, TOLERANCE
from polywise.numerics.kernels.row_blocks import BLOCK_SIZE, RowView
from polywise.numerics.records import NODE, SQRT_WEIGHT, Basis

MAX_DOUBLE_DOUBLE_ROWS = 2048
_MIN_MOMENT_PLAN_NANOSECONDS = 3e7  # of the direct pass
_MIN_CELL_PLAN_NANOSECONDS = 5e6
_MIN_TAIL_SPLIT_ROWS = 100_000


def compute_gram(rows: RowView, terms: TermSet, extended_precision: bool = False) -> Gram:
    if extended_precision or rows.count <= max(MAX_DOUBLE_DOUBLE_ROWS, 2 * terms.size):
        return accumulate_gram(rows, terms, select_basis(rows, terms), DOUBLE_DOUBLE)
    if gram := _try_moments(rows, terms, np.float64):
        return gram
    basis = _try_sample_basis(rows, terms)
    if basis is not None and (gram := try_preconditioned_pass(rows, terms, basis)):
        return gram
    if basis is not None and (gram := _verify_and_refine(rows, accumulate_gram(rows, terms, basis, np.float64))):
        return gram
    basis = select_basis(rows, terms)
    if gram := _verify_and_refine(rows, float64_gram := accumulate_gram(rows, terms, basis, np.float64)):
        return gram
    if gram := _try_separate_tails(rows, float64_gram):
        return gram
    if not _has_uncertain_aliasing(float64_gram) and (gram := _try_moments(rows, terms, DOUBLE_DOUBLE)):
        return gram
    return accumulate_gram(rows, terms, basis, DOUBLE_DOUBLE)


def _try_separate_tails(rows: RowView, rejected: Gram) -> Gram | None:
    """After a `rejected` pass: the core in float64 on a basis of its own, merged with the tails in double-double."""
    terms = rejected.terms
    if rows.count < _MIN_TAIL_SPLIT_ROWS or not (parts := split_tails(rows, terms, rejected.ranges)):
        return None
    core, tails = parts
    gram = _try_moments(core, terms, np.float64)
    gram = gram or _verify_and_refine(core, accumulate_gram(core, terms, select_basis(core, terms), np.float64))
    if gram is None:
        return None
    merged = gram.merge(accumulate_gram(tails, terms, select_basis(tails, terms), DOUBLE_DOUBLE))
    sums = merged.sums._replace(totals=rejected.sums.totals)  # the core counted the tails as dropped
    return Gram(terms, merged.basis, sums, merged.relative_error, rows.input_roundoffs)


def _try_moments(rows: RowView, terms: TermSet, precision: Any) -> Gram | None:
    """Long tails can make moments too inaccurate in float64, so they are then tried only if a failure is cheap."""
    direct_nanoseconds = estimate_row_nanoseconds(terms, precision)
    if rows.count * direct_nanoseconds < _MIN_MOMENT_PLAN_NANOSECONDS or not (plan := create_moment_plan(terms)):
        return None
    cost_ratio, basis = estimate_row_nanoseconds(plan, precision) / direct_nanoseconds, _try_sample_basis(rows, plan)
    if cost_ratio > (0.3 if basis is None and precision is not DOUBLE_DOUBLE else 0.7):
        return None
    basis = select_basis(rows, plan) if basis is None else basis
    return _verify_and_refine(rows, compute_gram_from_moments(rows, plan, basis, precision))


def _try_sample_basis(rows: RowView, terms: AccumulationPlan) -> FloatArray | None:
    """A sample's nodes save a pass. Return None if the degree is high and a larger sample shows long tails."""
    basis = select_sample_basis(rows, terms, BLOCK_SIZE)
    if terms.degree <= 4 or rows.count <= 100_000:
        return basis
    larger_sample_basis = select_sample_basis(rows, terms, MAX_DOUBLE_DOUBLE_ROWS)
    return (
        larger_sample_basis
        if (_compute_node_spans(larger_sample_basis) <= 1.05 * _compute_node_spans(basis)).all()
        else None
    )


def _compute_node_spans(basis: FloatArray) -> FloatArray:
    nodes, sqrt_weights = basis[[NODE, SQRT_WEIGHT], :-1]
    return np.ptp(np.where(sqrt_weights > 0, nodes, nodes[:, :1]), axis=1)  # type: ignore[no-any-return]


def accumulate_gram(rows: RowView, terms: TermSet, basis: FloatArray, precision: Any) -> Gram:
    direct_nanoseconds = estimate_row_nanoseconds(terms, precision)
    is_sparse = (
        terms.has_indicators
        and rows.count * direct_nanoseconds > _MIN_CELL_PLAN_NANOSECONDS
        and estimate_cell_row_nanoseconds(terms, precision) < 0.7 * direct_nanoseconds
    )
    sums = (sum_rows_by_cell if is_sparse else sum_rows)(rows, terms, basis, precision)
    return Gram(terms, Basis(basis), sums, get_unit_roundoff(precision), rows.input_roundoffs)


def _verify_and_refine(rows: RowView, gram: Gram) -> Gram | None:
    """`gram`, refined if necessary; or None if its rounding error is too large for its condition number."""
    residual_norm, total_norm, _, condition, magnitude = gram.factorization.get_statistics()
    if not (condition > 0 and gram.relative_error * condition * condition < 1e-9) or _has_uncertain_aliasing(gram):
        return None
    # The first bound is for a row of leverage 1, where the whole error can concentrate.
    fitted_error = gram.relative_error * condition * magnitude * math.sqrt(gram.totals.row_count)
    if (
        fitted_error <= 1e-8 * total_norm
        and gram.relative_error * magnitude * magnitude <= 1e-10 * residual_norm * residual_norm
    ):
        return gram
    for precision in (DOUBLE_DOUBLE,) if gram.relative_error < FLOAT64_ROUNDOFF else (np.float64, DOUBLE_DOUBLE):
        gram = refine_gram(rows, gram, precision)
        # In float64 each residual has a rounding error relative to the cancellation magnitude.
        residual_norm = gram.factorization.get_statistics().residual_norm
        if residual_norm == 0 or FLOAT64_ROUNDOFF * magnitude <= 1e-10 * residual_norm:
            break
    return gram


def _has_uncertain_aliasing(gram: Gram) -> bool:
    """Whether a nonzero, non-reference term is aliased. Float64 rounding may hide its orthogonal component."""
    norms, rank = gram.term_norms[0], gram.factorization.get_statistics().rank
    if rank == gram.terms.size and norms.item(TOLERANCE, -1) <= norms.item(NORM, -1):
        return False
    is_below_tolerance = norms[TOLERANCE] > norms[NORM]
    is_aliased = np.append(gram.factorization.orthonormal[0].diagonal() == 0, is_below_tolerance[-1]) & (
        norms[NORM] != 0
    )
    is_reference_level = is_below_tolerance & np.append(
        gram.terms.has_reference_level | (gram.terms.recurrence_table[:-1, NODE_INDEX] < 0), False
    )
    return bool((is_aliased & ~is_reference_level).any())
