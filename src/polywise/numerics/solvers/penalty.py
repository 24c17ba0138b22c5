"""What the fitting path needs from a penalty."""

from typing import ClassVar, NamedTuple, Protocol

from polywise.array_types import FloatArray
from polywise.numerics.gram.gram import Gram
from polywise.numerics.solvers.solution import Solution
from polywise.numerics.solvers.standardization import StandardizedProblem


class CoefficientPath(NamedTuple):
    """Fits in float64, which is enough to compare them. Both fields are NaN for a fit that did not converge."""

    coefficients: FloatArray  # [alpha, term of `StandardizedProblem.indices`]
    ranks: FloatArray  # [alpha]: the effective degrees of freedom, with the intercept


class Penalty(Protocol):
    """A frozen value object. `alpha` is None while it is still to be selected."""

    name: ClassVar[str]  # that of its public argument

    @property
    def alpha(self) -> float | None: ...

    def replace_alpha(self, alpha: float) -> "Penalty": ...

    def list_alphas(self, problem: StandardizedProblem) -> FloatArray:
        """The candidates for "auto", in descending order."""

    def compute_path(self, problem: StandardizedProblem, covariance: FloatArray, alphas: FloatArray) -> CoefficientPath:
        """The fits to `covariance`: that of `problem`, or of some of its rows."""

    def solve(self, gram: Gram, observation_count: float) -> Solution:
        """The penalized fit on all the terms of `gram`."""
