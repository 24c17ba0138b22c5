"""The coefficients in the user's units, and the names of their terms."""

from collections.abc import Iterable

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, DoubleDoubleArray, FloatArray
from polywise.design.design_spec import list_term_names
from polywise.numerics.kernels import matrix_ops
from polywise.results.fit_result import FitResult


def compute_coefficients(result: FitResult) -> FloatArray:
    polynomial = result.solution.convert_coefficients(result.scaling)
    if offset := result.schema.response.offset:
        matrix_ops.add_in_place(polynomial[:1], np.array([float(offset)]))
    coefficients = select_reported_coefficients(result, polynomial[None])[0]
    for index, value in (*find_fixed_coefficients(result).items(), *result.loss_statistics.active_bounds):
        coefficients[index] = value
    return coefficients  # type: ignore[no-any-return]


def select_reported_coefficients(result: FitResult, polynomials: DoubleDoubleArray) -> FloatArray:
    """[polynomial, coefficient], from polynomials in powers of the user's variables with a value for every term."""
    polynomials, reported = apply_coding(result, polynomials), result.coding.reported
    return polynomials.real.copy() if len(reported) == polynomials.shape[1] else polynomials.real[:, list(reported)]


def apply_coding(result: FitResult, polynomials: DoubleDoubleArray) -> DoubleDoubleArray:
    """[polynomial, term], with the coefficients of implied monomials added to those of their levels."""
    for sources, targets in result.coding.transfers:
        transferred = np.zeros(polynomials.shape, DOUBLE_DOUBLE)
        transferred[:, targets] = polynomials[:, sources]
        matrix_ops.add_in_place(transferred, polynomials)
        polynomials = transferred
    return polynomials


def find_fixed_coefficients(result: FitResult) -> dict[int, float]:
    """By index, each coefficient that a fixed point at the origin sets. Computed, it would carry rounding error."""
    if result.method.fixed_points is None:
        return {}
    terms, fixed = result.solution.terms, {}
    numeric = np.flatnonzero(terms.max_powers[:-1])
    for *x, y in result.method.fixed_points.tolist():
        nonzero = [
            index
            for index, term in enumerate(terms.members[reported] for reported in result.coding.reported)
            if not term.numeric and all(x[variable] == level for variable, level in term.cell)
        ]
        if len(nonzero) == 1 and all(x[variable] == result.scaling.offset[variable] for variable in numeric):
            fixed[nonzero[0]] = y + result.schema.response.offset
    return fixed


def list_coefficient_names(result: FitResult) -> list[str]:
    return _name_terms(result, result.coding.reported)


def list_aliased_names(result: FitResult) -> list[str]:
    return _name_terms(result, result.solution.aliased)


def _name_terms(result: FitResult, indices: Iterable[int]) -> list[str]:
    names = list_term_names(result.design, result.solution.terms)
    return [names[index] for index in indices]
