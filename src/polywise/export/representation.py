"""Ways to write one polynomial: monomials, powers about a center, and the Newton form."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from polywise.array_types import FloatArray
from polywise.numerics.basis.term_set import TermSet
from polywise.numerics.records import AffineScaling
from polywise.results.coefficients import compute_coefficients
from polywise.results.fit_result import FitResult

_MAX_EXPONENT = 600  # how many powers of two the scales may move into a coefficient


class PolynomialRepresentation(NamedTuple):
    """A sum of terms, each its parent times (variable - node) * scale, in the units of `get_printed_scaling`."""

    terms: TermSet
    coefficients: FloatArray
    nodes: FloatArray  # [variable, node index]
    scales: FloatArray
    is_newton: bool  # if not, the factors of a variable are all the same, and are written as a power

    def evaluate_terms(self, x: FloatArray) -> FloatArray:
        """[term, point]: what each term adds at the points [variable, point]. A level of NaN matches no indicator."""
        values = np.ones((self.terms.size, x.shape[1]))
        for term, (parent, variable, node, level) in enumerate(self.terms.recurrence_table[1:-1].tolist(), 1):
            if node < 0:
                values[term] = values[parent] * (x[variable] == level)
            else:
                values[term] = values[parent] * (
                    (x[variable] - self.nodes[variable, node]) * self.scales[variable, node]
                )
        values *= self.coefficients[:, None]
        return values


def get_printed_scaling(result: FitResult) -> AffineScaling:
    """The user's units, except that a column of huge integers is printed minus its offset, which keeps its digits."""
    has_offset = [bool(variable.offset) and variable.kind != "date" for variable in result.design.variables]
    return result.scaling._replace(offset=np.where(has_offset, 0.0, result.scaling.offset))


def create_monomial_form(result: FitResult) -> PolynomialRepresentation:
    centers = np.zeros(len(result.design.variables))
    if any(variable.offset for variable in result.design.variables):
        return create_shifted_form(result, centers)
    coefficients = np.zeros(result.solution.terms.size)
    coefficients[list(result.coding.reported)] = compute_coefficients(result)
    return _create_power_form(result, coefficients, centers, np.ones_like(centers))


def create_shifted_form(
    result: FitResult, centers: FloatArray | None = None, scales: FloatArray | None = None
) -> PolynomialRepresentation:
    """Powers of (variable - center) * scale. By default the centers are round numbers, and the scales 1."""
    if centers is None:
        centers = np.array([_round_center(low, high) for low, high in get_printed_ranges(result).tolist()])
    scales = np.ones_like(centers) if scales is None else scales
    coefficients = result.solution.convert_coefficients(shift_scaling(result, centers, scales)).real
    coefficients[0] += result.schema.response.offset
    return _create_power_form(result, coefficients, centers, scales)


def create_newton_form(result: FitResult) -> PolynomialRepresentation:
    """The basis that the fit itself uses. Its scales move into the coefficients, as far as the exponent allows."""
    solution, terms, scaling = result.solution, result.solution.terms, get_printed_scaling(result)
    scales = solution.basis.scales * scaling.scale[:, None]
    exponents = np.cumsum(np.frexp(scales)[1], axis=1)
    max_exponent = _MAX_EXPONENT // max(1, min(terms.degree, terms.numeric_count))
    kept_scales = np.ldexp(1.0, np.diff(np.trunc(exponents / max_exponent).astype(int) * max_exponent, prepend=0))
    return scale_newton_form(result, kept_scales)


def scale_newton_form(result: FitResult, scales: FloatArray) -> PolynomialRepresentation:
    """The Newton form with these scales in its factors."""
    solution, terms, scaling = result.solution, result.solution.terms, get_printed_scaling(result)
    ratios = solution.basis.scales * scaling.scale[:, None] / scales
    multipliers = np.full(terms.size, 1 / solution.basis.response_scale)
    for term, (parent, variable, node, _) in enumerate(terms.recurrence_table[:-1].tolist()):
        multipliers[term] = multipliers[parent] * (ratios[variable, node] if node >= 0 else 1)
    coefficients = solution.coefficients.real * multipliers
    coefficients[0] += solution.basis.response_center + result.schema.response.offset
    return PolynomialRepresentation(terms, coefficients, scaling.to_user_units(solution.basis.nodes), scales, True)


def get_printed_ranges(result: FitResult) -> FloatArray:
    """[variable, minimum or maximum]"""
    return get_printed_scaling(result).to_user_units(np.array(result.ranges)[:, :-1].T)


def shift_scaling(result: FitResult, centers: FloatArray, scales: FloatArray) -> AffineScaling:
    """The scaling in whose units a variable is (printed value - center) * scale."""
    offset, scale = get_printed_scaling(result)
    return AffineScaling(offset + centers * scale, scale / scales)


def _create_power_form(
    result: FitResult, coefficients: FloatArray, centers: FloatArray, scales: FloatArray
) -> PolynomialRepresentation:
    terms = result.solution.terms
    nodes, scales = (np.repeat(values[:, None], max(terms.degree, 1), axis=1) for values in (centers, scales))
    return PolynomialRepresentation(terms, coefficients, nodes, scales, is_newton=False)


def _round_center(low: float, high: float) -> float:
    """A short number near the middle: 2016 for the years 2011 to 2022."""
    return round(low / 2 + high / 2, -math.floor(math.log10((high - low) / 5))) if high > low else low
