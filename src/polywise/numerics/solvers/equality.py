"""Equality constraints (excluded terms and fixed points), as a well-conditioned basis of their null space.

Monomials of x near 1.7e9 are so nearly collinear that double-double cannot separate them. The elimination
therefore uses sparse vectors of decimals, with a precision that depends on the nodes.
"""

import decimal
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple, TypeAlias

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, DoubleDoubleArray, FloatArray
from polywise.errors import InputError
from polywise.numerics.basis.term_set import Monomial, Term, TermSet
from polywise.numerics.records import AffineScaling, Basis

# A polynomial: its coefficient of each term of the basis and, under key -1 - i, its value at point i.
Vector: TypeAlias = dict[int, Decimal]


class InfeasibleConstraintsError(InputError):
    """No curve with these terms passes through the fixed points."""


class EqualityConstraints(NamedTuple):
    """What restricts a fit beyond its degree."""

    excluded: frozenset[Monomial] = frozenset()  # monomials whose coefficients are 0; () is the constant
    points: FloatArray | None = None  # rows of variables and response that the fit passes through
    response_offset: float = 0.0  # the user's y minus the stored one: the excluded terms are those of the user's y

    @property
    def is_empty(self) -> bool:
        return not self.excluded and self.points is None

    def list_estimated_terms(self, terms: TermSet) -> tuple[int, ...]:
        indices = terms.non_reference_indices
        return tuple(i for i in indices if terms.members[i].monomial not in self.excluded) if self.excluded else indices


class NullSpaceBasis(NamedTuple):
    """The model is `particular_solution` plus any combination of `directions`, in the units of the Gram matrix."""

    term_indices: list[int]  # the user's term that each direction introduces
    directions: DoubleDoubleArray  # [direction, term]
    particular_solution: DoubleDoubleArray  # near the data, which limits cancellation
    baseline: DoubleDoubleArray  # the curve of fewest terms through the points

    def create_change(self, origin: DoubleDoubleArray) -> DoubleDoubleArray:
        """From the terms and the response to the directions and the response minus `origin`, a curve of the model."""
        change = np.zeros((len(self.directions) + 1, len(origin) + 1), DOUBLE_DOUBLE)
        change[:-1, :-1], change[-1] = self.directions, np.append(-origin, 1)
        return change


def compute_null_space_basis(
    terms: TermSet,
    basis: Basis,
    norms: FloatArray,
    scaling: AffineScaling,
    requested: Sequence[int],
    constraints: EqualityConstraints,
) -> NullSpaceBasis:
    """Directions whose first j span the same as the first j free `requested` terms."""
    points = np.empty((0, len(terms.level_counts) + 1)) if constraints.points is None else constraints.points
    digits = _estimate_required_digits(terms, basis, scaling, points)
    with decimal.localcontext(decimal.Context(digits, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)):
        term_norms = [Decimal(norm) for norm in norms]
        monomials = _expand_monomials(terms, basis, scaling, points)
        constrained_pivots: list[tuple[int, Vector]] = []
        free_pivots: list[tuple[int, Vector]] = []
        term_indices = []
        for term in requested:
            vector = _eliminate_pivots(monomials[term], constrained_pivots)
            tolerance = _get_max_at_points(monomials[term]).scaleb(20 - digits)
            if _get_max_at_points(vector) > tolerance:
                constrained_pivots.append(
                    _normalize_pivot(vector, max((k for k in vector if k < 0), key=lambda k: abs(vector[k])))
                )
            else:
                vector = _eliminate_pivots({key: value for key, value in vector.items() if key >= 0}, free_pivots)
                vector = _drop_rounding_error(vector, term_norms)
                free_pivots.append(
                    _normalize_pivot(vector, max(vector, key=lambda key: (abs(vector[key]) * term_norms[key], key)))
                )
                term_indices.append(term)

        # The residual of the zero polynomial: from the response's center, and from y at the points.
        offset, scale = Decimal(constraints.response_offset), Decimal(basis.response_scale)
        responses = {0: basis.response_center} | {-1 - index: point[-1] for index, point in enumerate(points)}
        violation = {key: -(Decimal(y) + offset) * scale for key, y in responses.items()}
        baseline = _eliminate_pivots(violation, constrained_pivots)
        if _get_max_at_points(baseline) > _get_max_at_points(violation).scaleb(-12):
            raise InfeasibleConstraintsError(
                "No curve with these terms passes through all the points in `through`. "
                "Raise the degree, or give fewer points."
            )
        dense = _to_dense(
            [*(vector for _, vector in free_pivots), _eliminate_pivots(baseline, free_pivots), baseline], terms.size
        )
    return NullSpaceBasis(term_indices, dense[:-2], dense[-2], dense[-1])


def _estimate_required_digits(terms: TermSet, basis: Basis, scaling: AffineScaling, points: FloatArray) -> int:
    """Each factor can cancel as many digits as its variable's scaled distance from the origin has."""
    points_and_nodes = np.vstack([basis.nodes.T, points[:, :-1]])
    max_distance = np.abs(points_and_nodes - scaling.offset).max(axis=0, initial=0)[:, None]
    return 70 + int(2 * terms.degree * np.log10(2 + max_distance * basis.scales).max(initial=0))


def _expand_monomials(terms: TermSet, basis: Basis, scaling: AffineScaling, points: FloatArray) -> list[Vector]:
    """Each of the user's terms, a product of unshifted variables and indicators, in the Newton basis."""
    keyed_points = list(zip(range(-1, -1 - len(points), -1), points, strict=True))
    monomials: list[Vector] = [{0: Decimal(1)} | {key: Decimal(1) for key, _ in keyed_points}]
    for index, (parent_index, variable, node_index, level) in enumerate(terms.recurrence_table[1:-1].tolist(), 1):
        parent = monomials[parent_index]
        if node_index < 0:
            monomials.append(
                {index: Decimal(1)} | {key: parent[key] * int(p[variable] == level) for key, p in keyed_points}
            )
            continue
        offset, variable_scale = Decimal(scaling.offset[variable]), Decimal(scaling.scale[variable])
        monomial = {
            key: parent[key] * (Decimal(point[variable]) - offset) / variable_scale for key, point in keyed_points
        }
        for key, value in parent.items():
            if key >= 0:  # x times a Newton polynomial is the next one over its scale, plus node times itself
                numeric, cell = terms.members[key]
                node_index = numeric.count(variable)
                node, scale = Decimal(basis.nodes[variable, node_index]), Decimal(basis.scales[variable, node_index])
                multiple = terms.indices[Term(tuple(sorted((*numeric, variable))), cell)]
                monomial[key] = monomial.get(key, 0) + value * (node - offset) / variable_scale
                monomial[multiple] = monomial.get(multiple, 0) + value / scale / variable_scale
        monomials.append(monomial)
    return monomials


def _get_max_at_points(vector: Vector) -> Decimal:
    return max((abs(value) for key, value in vector.items() if key < 0), default=Decimal(0))


def _drop_rounding_error(vector: Vector, term_norms: list[Decimal]) -> Vector:
    """A direction that vanishes on every row must do so exactly, or its rounding error would be fitted."""
    vanishing = {key: value for key, value in vector.items() if not term_norms[key]}
    tolerance = max(map(abs, vanishing.values()), default=Decimal(0)).scaleb(-50)
    return vector if any(abs(value) > tolerance for key, value in vector.items() if term_norms[key]) else vanishing


def _normalize_pivot(vector: Vector, pivot: int) -> tuple[int, Vector]:
    return pivot, {key: value / vector[pivot] for key, value in vector.items() if value}


def _eliminate_pivots(vector: Vector, pivots: list[tuple[int, Vector]]) -> Vector:
    vector = dict(vector)
    for pivot, other in pivots:
        if multiplier := vector.get(pivot):
            for key, value in other.items():
                vector[key] = vector.get(key, 0) - multiplier * value
            del vector[pivot]
    return vector


def _to_dense(vectors: list[Vector], size: int) -> DoubleDoubleArray:
    dense = np.zeros((len(vectors), size), DOUBLE_DOUBLE)
    for row, vector in enumerate(vectors):
        for key, value in vector.items():
            if key >= 0:
                dense[row, key] = complex(float(value), float(value - Decimal(float(value))))
    return dense
