"""Changes of basis: of a Gram matrix to other nodes, and of coefficients to monomials in the user's units."""

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, DoubleDoubleArray, FloatArray, IntArray
from polywise.numerics.basis.newton import compute_newton_factor
from polywise.numerics.basis.term_set import (
    EXPANSION_DIVISOR,
    EXPANSION_DIVISOR_POWER,
    EXPANSION_TERM,
    EXPANSION_TERM_POWER,
    EXPANSION_VARIABLE,
    HORNER_DIVISOR,
    HORNER_MULTIPLE,
    HORNER_NODE_INDEX,
    HORNER_VARIABLE,
    TermSet,
)
from polywise.numerics.kernels.double_double import add, divide, multiply, multiply_add
from polywise.numerics.kernels.jit import kernel, subroutine
from polywise.numerics.kernels.matrix_ops import add_scaled, scale_range
from polywise.numerics.records import NODE, SCALE, SQRT_WEIGHT, AffineScaling


def compute_basis_change(old: FloatArray, new: FloatArray, terms: TermSet) -> DoubleDoubleArray:
    """[segment, variable, new polynomial, old polynomial]: the coefficients of `new` in the basis `old`.

    They hold on the rows of `old`, and everywhere up to the power for which those have distinct nodes.
    """
    segment_count, _, variable_count, node_count = old.shape
    changes = np.zeros((segment_count, variable_count, node_count, node_count), DOUBLE_DOUBLE)
    _interpolate_bases(old, new, terms.max_powers, np.zeros((2, node_count, node_count), DOUBLE_DOUBLE), changes)
    return changes


def transform_rows(matrices: DoubleDoubleArray, terms: TermSet, changes: DoubleDoubleArray) -> DoubleDoubleArray:
    """From [segment, old term, column] to [segment, new term, column]."""
    matrices = matrices.copy()
    _transform_rows(matrices, terms.expansion_table, changes)
    return matrices


def change_gram_basis(matrices: DoubleDoubleArray, terms: TermSet, changes: DoubleDoubleArray) -> DoubleDoubleArray:
    """The Gram matrices that the same rows would have given on the new bases."""
    for _ in range(2):
        matrices = transform_rows(matrices.swapaxes(1, 2), terms, changes)
    return matrices


def compute_uncancelled_norms(matrices: DoubleDoubleArray, terms: TermSet, changes: DoubleDoubleArray) -> FloatArray:
    """[segment, new term]: the sum of the norms of the old terms in its expansion."""
    norms = np.sqrt(np.abs(matrices.diagonal(0, 1, 2).real))[..., None].astype(DOUBLE_DOUBLE)
    return transform_rows(norms, terms, np.abs(changes.real).astype(DOUBLE_DOUBLE))[..., 0].real


def convert_to_monomials(
    polynomials: DoubleDoubleArray, terms: TermSet, bases: FloatArray, scaling: AffineScaling, are_fits: bool
) -> DoubleDoubleArray:
    """[segment, polynomial, term] in powers of the user's variables; fits also in the units of the response."""
    converted, affine = polynomials.copy(), np.empty((2, len(bases), len(terms.level_counts)))
    affine[0], affine[1] = scaling
    _expand_newton_form(converted, terms.horner_table, bases, affine[0], affine[1], are_fits)
    return converted


@kernel
def _interpolate_bases(
    old: FloatArray, new: FloatArray, max_powers: IntArray, values: DoubleDoubleArray, changes: DoubleDoubleArray
) -> None:
    """Expand each new polynomial in the old ones by interpolating it at the old nodes.

    A recurrence on the coefficients would be cheaper, but one outlying node makes it cancel catastrophically.
    """
    for segment in range(len(changes)):
        for variable in range(len(max_powers)):
            count = max_powers[variable] + 1
            _evaluate_at_nodes(old[segment], old[segment], variable, count, values[0])
            _evaluate_at_nodes(new[segment], old[segment], variable, count, values[1])
            for power in range(count):
                change = changes[segment, variable, power]
                for node in range(power + 1):
                    if old[segment, SQRT_WEIGHT, variable, node] > 0:
                        remainder = values[1, node, power]
                        for lower in range(node):
                            remainder = multiply_add(-change[lower], values[0, node, lower], remainder)
                        change[node] = divide(remainder, values[0, node, node])


@subroutine
def _evaluate_at_nodes(
    basis: FloatArray, node_basis: FloatArray, variable: int, count: int, out: DoubleDoubleArray
) -> None:
    for node in range(count):
        value, x = 1 + 0j, complex(node_basis[NODE, variable, node])
        for power in range(count):
            out[node, power] = value
            value = multiply(
                value, compute_newton_factor(x, basis[NODE, variable, power], basis[SCALE, variable, power])
            )


@kernel
def _transform_rows(matrices: DoubleDoubleArray, expansion_table: IntArray, changes: DoubleDoubleArray) -> None:
    for segment in range(len(matrices)):
        for index in range(len(expansion_table)):
            entry, matrix = expansion_table[index], matrices[segment]
            term, divisor, variable = entry[EXPANSION_TERM], entry[EXPANSION_DIVISOR], entry[EXPANSION_VARIABLE]
            multiplier = changes[segment, variable, entry[EXPANSION_TERM_POWER], entry[EXPANSION_DIVISOR_POWER]]
            if term == divisor:
                scale_range(matrix[term], multiplier, 0, matrix.shape[1])
            else:
                add_scaled(matrix[term], multiplier, matrix[divisor], 0, matrix.shape[1])


@kernel
def _expand_newton_form(
    polynomials: DoubleDoubleArray,
    horner_table: IntArray,
    bases: FloatArray,
    offsets: FloatArray,
    scales: FloatArray,
    are_fits: bool,
) -> None:
    response = bases.shape[2] - 1
    for segment in range(len(polynomials)):
        for index in range(polynomials.shape[1]):
            polynomial = polynomials[segment, index]
            if are_fits:
                scale_range(polynomial, complex(1 / bases[segment, SCALE, response, 0]), 0, len(polynomial))
                polynomial[0] = _add_and_flush(polynomial[0], complex(bases[segment, NODE, response, 0]))
            for row in range(len(horner_table)):
                divisor, multiple = horner_table[row, HORNER_DIVISOR], horner_table[row, HORNER_MULTIPLE]
                variable, node_index = horner_table[row, HORNER_VARIABLE], horner_table[row, HORNER_NODE_INDEX]
                node, scale = bases[segment, NODE, variable, node_index], bases[segment, SCALE, variable, node_index]
                factor_at_origin = compute_newton_factor(complex(offsets[segment, variable]), node, scale)
                polynomial[divisor] = _add_and_flush(
                    polynomial[divisor], multiply(factor_at_origin, polynomial[multiple])
                )
                polynomial[multiple] = multiply(polynomial[multiple], scale * scales[segment, variable])


@subroutine
def _add_and_flush(a: complex, b: complex) -> complex:
    """`a + b`, flushed to 0 if it is rounding error: the line through 2, 4, 6 has intercept 0, not 1e-32."""
    total: complex = add(a, b)
    return 0j if abs(total.real) < 2.0**-92 * abs(a.real) else total
