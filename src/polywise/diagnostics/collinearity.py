"""Variance inflation factors."""

import numpy as np

from polywise.numerics.basis.term_set import create_covering_term_set
from polywise.numerics.gram.gram import Gram
from polywise.numerics.kernels import matrix_ops
from polywise.numerics.solvers.equality import EqualityConstraints
from polywise.numerics.solvers.least_squares import solve_least_squares
from polywise.results.fit_result import FitResult


def compute_inflation_factors(result: FitResult, gram: Gram) -> dict[str, float]:
    """The VIF of each variable and each indicator among the others: infinite where they determine it.

    Powers and products are excluded. Their factors depend on the origin of x, which says nothing about the fit.
    """
    main_effects = [monomial for monomial in gram.terms.monomials if len(monomial) == 1]
    terms = create_covering_term_set(main_effects, gram.terms.level_counts)
    gram = gram if terms is gram.terms else gram.select_terms(terms)
    linear, matrix = solve_least_squares(gram, 1, EqualityConstraints(), result.scaling), gram.matrix.real
    centered_squares = np.maximum(matrix.diagonal() - matrix[0] ** 2 / matrix[0, 0], 0)[: terms.size]
    factors = np.maximum((linear.orthonormal.real**2).sum(axis=0) * centered_squares, 1)
    for index in linear.aliased:
        coordinates = matrix_ops.multiply_matrices(linear.orthonormal, gram.matrix[: terms.size, index, None])
        dependence = matrix_ops.multiply_matrices(linear.orthonormal.T, coordinates)[:, 0].real
        factors[dependence**2 * centered_squares > 1e-12 * centered_squares[index]] = factors[index] = np.inf
    variables, named = result.design.variables, {}
    for index in linear.estimated[1:]:
        variable = variables[(term := terms.members[index]).monomial[0]]
        named[variable.name + "".join(f"[{variable.levels[level]}]" for _, level in term.cell)] = float(factors[index])
    return named
