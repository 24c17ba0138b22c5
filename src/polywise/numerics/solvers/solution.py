"""A least-squares fit, held in the stable basis."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from polywise.array_types import DoubleDoubleArray, IntArray
from polywise.numerics.basis.change_of_basis import convert_to_monomials
from polywise.numerics.basis.term_set import Monomial, TermSet
from polywise.numerics.records import AffineScaling, Basis

# Past this condition number, float64 would lose a prediction's tenth digit.
_MAX_FLOAT64_CONDITION = 1e4


def is_float64_sufficient(condition: Any, magnitude: Any, total_norm: Any) -> Any:
    """Whether a fit, or each of an array of them, can be evaluated in float64. `magnitude` is its largest norm."""
    return condition * magnitude <= _MAX_FLOAT64_CONDITION * total_norm


@dataclass(eq=False)
class Solution:
    """The fit is `coefficients` times the terms, in the units of the basis's response."""

    terms: TermSet
    basis: Basis
    coefficients: DoubleDoubleArray
    orthonormal: DoubleDoubleArray  # [polynomial, term]: orthonormal on the rows, and spanning the free directions
    estimated: tuple[int, ...]  # the terms of the user's model, without those of reference levels
    aliased: tuple[int, ...]  # those of them that are linearly dependent on earlier ones
    rank: float  # the degrees of freedom that the fit used
    condition: float
    # Square roots of weighted sums of squares, in the units of the response: finite even where the sums are not.
    residual_norm: float
    total_norm: float  # about the mean
    baseline_norm: float  # about the simplest curve that the model allows
    baseline_rank: int
    # A polynomial that vanishes on the rows. Where its absolute value exceeds 1, they do not determine the fit.
    null_polynomial: DoubleDoubleArray | None = None

    @cached_property
    def monomials(self) -> tuple[Monomial, ...]:
        """Those with an estimated term."""
        return tuple(dict.fromkeys(self.terms.members[index].monomial for index in self.estimated))

    @cached_property
    def support_lengths(self) -> IntArray:
        """The number of leading terms that each orthonormal polynomial uses."""
        return self.terms.size - (self.orthonormal.real[:, ::-1] != 0).argmax(axis=1)  # type: ignore[no-any-return]

    @property
    def needs_extended_precision(self) -> bool:
        return not is_float64_sufficient(self.condition, max(self.residual_norm, self.total_norm), self.total_norm)

    def convert_coefficients(self, scaling: AffineScaling) -> DoubleDoubleArray:
        """The fit in powers of the user's variables, with a coefficient for every term."""
        fits = convert_to_monomials(self.coefficients[None, None], self.terms, self.basis.buffer[None], scaling, True)
        return fits[0, 0]  # type: ignore[no-any-return]

    def convert_polynomials(self, polynomials: DoubleDoubleArray, scaling: AffineScaling) -> DoubleDoubleArray:
        """[polynomial, term], such as `orthonormal`, in powers of the user's variables."""
        return convert_to_monomials(polynomials[None], self.terms, self.basis.buffer[None], scaling, False)[0]  # type: ignore[no-any-return]
