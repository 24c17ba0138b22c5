"""From a Gram matrix to the least-squares fit of a model on it."""

import math

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, DoubleDoubleArray, FloatArray, IntArray
from polywise.numerics.basis.term_set import HORNER_DIVISOR, HORNER_MULTIPLE, TermSet
from polywise.numerics.gram.accumulation import SegmentSums
from polywise.numerics.gram.cholesky import CholeskyFactorization, factorize_gram
from polywise.numerics.gram.gram import Gram
from polywise.numerics.gram.term_norms import NORM
from polywise.numerics.kernels import matrix_ops
from polywise.numerics.records import AffineScaling
from polywise.numerics.solvers.aliasing import compute_null_polynomial
from polywise.numerics.solvers.equality import EqualityConstraints, compute_null_space_basis
from polywise.numerics.solvers.solution import Solution


def solve_least_squares(gram: Gram, degree: int, constraints: EqualityConstraints, scaling: AffineScaling) -> Solution:
    """The fit on the terms up to `degree`. Every level of `gram` must have rows."""
    terms = gram.terms.truncate(degree)
    requested = constraints.list_estimated_terms(terms)
    kept, solution = list(requested), None
    aliased_directions: dict[int, DoubleDoubleArray] = {}
    if constraints.points is None and len(requested) == len(terms.non_reference_indices):
        solution = _solve_leading_block(gram, degree)
        if not solution.aliased:
            return solution
        aliased_directions = {index: np.eye(1, terms.size, index, DOUBLE_DOUBLE)[0] for index in solution.aliased}

    gram = gram.truncate(degree)
    if solution is None or _has_aliased_divisor(solution):
        while True:  # a direction is mixed with earlier ones, so it must be recomputed without those aliased
            kept = [index for index in kept if index not in aliased_directions]
            solution, directions = _solve_constrained(gram, kept, constraints, scaling)
            if not directions:
                break
            aliased_directions |= directions
    solution.estimated, solution.aliased = requested, tuple(sorted(aliased_directions))
    solution.null_polynomial = compute_null_polynomial(gram, solution.orthonormal, aliased_directions)
    return solution


def compute_fitted_sd(gram: Gram, solution: Solution) -> float:
    """The weighted standard deviation of the fitted values."""
    pair = np.zeros((2, gram.terms.size + 1), DOUBLE_DOUBLE)
    pair[0, 0], pair[1, 1 : solution.terms.size] = 1, solution.coefficients[1:]
    weight, shift, _, square = matrix_ops.apply_congruence(pair, gram.matrix).real.flat
    return math.sqrt(max(square / weight - (shift / weight) ** 2, 0)) / gram.basis.response_scale


def _solve_leading_block(gram: Gram, degree: int) -> Solution:
    factorization, terms = gram.factorization, gram.terms.truncate(degree)
    statistics, estimated = factorization.get_statistics(terms.degree), terms.non_reference_indices
    orthonormal = factorization.orthonormal[0, : terms.size, : terms.size]
    aliased: tuple[int, ...] = ()
    if statistics.rank < terms.size:
        is_kept = orthonormal.diagonal() != 0
        orthonormal, aliased = orthonormal[is_kept], tuple(index for index in estimated if not is_kept[index])
    response_scale = gram.basis.response_scale
    return Solution(
        terms,
        gram.basis,
        factorization.coefficients[0, terms.degree, : terms.size],
        orthonormal,
        estimated,
        aliased,
        statistics.rank,
        statistics.condition,
        residual_norm=statistics.residual_norm / response_scale,
        total_norm=statistics.total_norm / response_scale,
        baseline_norm=statistics.total_norm / response_scale,
        baseline_rank=1,
    )


def _has_aliased_divisor(solution: Solution) -> bool:
    """A Newton term contains its divisors, so one that is kept would give an aliased divisor a coefficient."""
    pairs = solution.terms.horner_table[:, [HORNER_DIVISOR, HORNER_MULTIPLE]]
    is_aliased_divisor, is_aliased_multiple = np.isin(pairs, solution.aliased).T
    return bool((is_aliased_divisor & ~is_aliased_multiple).any())


def _solve_constrained(
    gram: Gram, requested: list[int], constraints: EqualityConstraints, scaling: AffineScaling
) -> tuple[Solution, dict[int, DoubleDoubleArray]]:
    """The fit on the `requested` terms under `constraints`, and the direction of each term that is aliased."""
    terms, norms = gram.terms, gram.term_norms[0, NORM]
    space = compute_null_space_basis(terms, gram.basis, norms, scaling, requested, constraints)
    change = space.create_change(space.particular_solution)[None]
    factorization = factorize_in_null_space(
        terms, gram.sums, gram.term_norms, space.term_indices, change, terms.block_ends[-1:]
    )
    orthonormal, statistics = factorization.orthonormal[0], factorization.get_statistics()
    is_kept, has_mean = orthonormal.any(axis=1), 0 in space.term_indices
    solution = Solution(
        terms,
        gram.basis,
        factorization.coefficients[0, 0],
        orthonormal[is_kept],
        tuple(requested),
        (),
        statistics.rank,
        statistics.condition,
        residual_norm=statistics.residual_norm / gram.basis.response_scale,
        total_norm=gram.total_norm,
        baseline_norm=gram.total_norm if has_mean else gram.compute_residual_norm(space.baseline),
        baseline_rank=int(has_mean),
    )
    return solution, {space.term_indices[index]: space.directions[index] for index in np.flatnonzero(~is_kept)}


def factorize_in_null_space(
    terms: TermSet,
    sums: SegmentSums,
    term_norms: FloatArray,
    term_indices: list[int],
    changes: DoubleDoubleArray,
    block_ends: IntArray,
) -> CholeskyFactorization:
    """The constrained fits up to each of `block_ends`, given each segment's `NullSpaceBasis.create_change`.

    Its polynomials are combinations of `terms`, and `orthonormal` has a row for each direction.
    """
    indices = {term_index: index for index, term_index in enumerate(term_indices)}
    divisor_table = [
        (indices[divisor], indices[multiple], 0, 0)
        for divisor, multiple, _, _ in terms.horner_table.tolist()
        if divisor in indices and multiple in indices
    ]
    factorization = factorize_gram(
        matrix_ops.apply_congruence(changes, sums.matrix[:, : terms.size + 1, : terms.size + 1]),
        term_norms @ np.abs(changes.real).swapaxes(1, 2),
        sums.totals,
        np.array(divisor_table, np.int64).reshape(-1, 4),
        np.searchsorted(term_indices, block_ends),
    )
    in_directions = np.concatenate([factorization.coefficients, factorization.orthonormal], axis=1)
    # Transposed, so that the zeros of the directions are skipped.
    in_terms = matrix_ops.multiply_matrices(changes[:, :-1, :-1].swapaxes(1, 2), in_directions.swapaxes(1, 2))
    coefficients, orthonormal = (part.copy() for part in np.split(in_terms.swapaxes(1, 2), [len(block_ends)], axis=1))
    matrix_ops.add_in_place(coefficients, np.broadcast_to(-changes[:, -1:, :-1], coefficients.shape))
    return CholeskyFactorization(orthonormal, coefficients, factorization.statistics_buffer)
