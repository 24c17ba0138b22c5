"""An upper bound on the leverage anywhere in the box that the rows span."""

import numpy as np

from polywise.numerics.records import Range
from polywise.numerics.solvers.solution import Solution

_GRID = np.sin(np.linspace(0, np.pi / 2, 129)) ** 2  # Chebyshev points on [0, 1]
_GRID_MARGIN = 1.1  # for a maximum between grid points


@np.errstate(all="ignore")
def bound_leverage(solution: Solution, ranges: Range) -> float:
    """For a row of weight 1. With a single numeric variable the bound is tight."""
    terms, basis, orthonormal = solution.terms, solution.basis, solution.orthonormal.real
    grid = ranges.minimum[:-1, None] + (ranges.maximum - ranges.minimum)[:-1, None] * _GRID
    factors = (grid[:, None, :] - basis.nodes[:, : terms.degree, None]) * basis.scales[:, : terms.degree, None]
    polynomials = np.cumprod(factors, axis=1)  # [variable, power - 1, point]
    if terms.numeric_count == 1 and not terms.has_indicators:
        values = np.vstack([np.ones_like(_GRID), polynomials[terms.monomials[1][0]]])
        return float(((orthonormal @ values) ** 2).sum(axis=0).max()) * _GRID_MARGIN
    maxima = np.abs(polynomials).max(axis=2).tolist()
    term_maxima = [np.prod([maxima[v][numeric.count(v) - 1] for v in set(numeric)]) for numeric, _ in terms.members]
    bound = ((np.abs(orthonormal) @ term_maxima) ** 2).sum()
    if terms.has_indicators:  # a row has one nonzero term of each monomial
        lengths = np.sqrt(np.einsum("ij,ij->j", orthonormal, orthonormal)) * term_maxima
        bound = min(bound, np.maximum.reduceat(lengths, [span.start for span in terms.slices.values()]).sum() ** 2)
    return float(bound) * _GRID_MARGIN
