"""The candidates that are worth including in the Gram matrix of all the rows, after a search on a sample."""

from __future__ import annotations

import math
from itertools import chain

import numpy as np

from polywise.estimation.search.candidates import CandidatePool
from polywise.estimation.search.design_matrix import DesignMatrix
from polywise.estimation.search.search_path import SearchPath
from polywise.estimation.search.subset_fit import orthonormalize_rows
from polywise.numerics.basis.term_set import Monomial

MAX_PRODUCT_COUNT = 8e9  # rows times the square of the terms: about a quarter of a second
MAX_WIDTH = 250
MAX_QUADRATIC_WIDTH = 350
MIN_EXTRA_WIDTH = 8
MAX_LEVERAGE = 0.5


def list_verified_terms(matrix: DesignMatrix, path: SearchPath, row_count: int) -> list[Monomial]:
    """The selected and the linear terms; then, as time allows, squares and pairs, cubes, and the runners-up."""
    space, fit = matrix.space, path.fit
    terms = dict.fromkeys([*path.monomials, *space.list_linear_terms()])
    plain = [index for index in matrix.list_factors(fit.residuals) if not space.variables[index].transform]
    quadratics = list(space.iter_terms(plain, 2))
    quadratic_width = sum(map(space.count_coefficients, quadratics))
    width = sum(map(space.count_coefficients, terms))
    max_width = width + MIN_EXTRA_WIDTH + quadratic_width * (quadratic_width <= MAX_QUADRATIC_WIDTH)
    max_width = max(max_width, int(min(math.sqrt(MAX_PRODUCT_COUNT / row_count), MAX_WIDTH)))
    max_degree = max(3, *(len(term) + 1 for term in fit.ranks))
    cubes = filter(space.is_allowed, [(index,) * 3 for index in plain])
    known = {*plain, *chain.from_iterable(terms)}  # a further transform would cost its own evaluation
    ranked = CandidatePool(matrix, fit).rank_candidates()
    preferred = chain(quadratics, cubes) if quadratic_width <= MAX_QUADRATIC_WIDTH else ()
    for candidate in chain(preferred, ranked):
        if candidate in terms or len(candidate) > max_degree or not known.issuperset(candidate):
            continue
        new = [term for term in space.list_divisors(candidate) if term not in terms]
        new_width = sum(map(space.count_coefficients, new))
        if width + new_width > max_width:
            continue
        # The Gram matrix cannot show a term that rests on a few far rows, so those are excluded here.
        directions = orthonormalize_rows(fit.project_out(matrix.create_block(new)))
        if len(directions) and np.einsum("ij,ij->j", directions, directions).max() <= MAX_LEVERAGE:
            terms |= dict.fromkeys(new)
            width += new_width
    return list(terms)
