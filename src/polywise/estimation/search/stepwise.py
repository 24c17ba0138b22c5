"""The search: forward selection and backward elimination in turn, from one or more starting models."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from polywise.estimation.search.candidates import CandidatePool
from polywise.estimation.search.criterion import SCORE_TOLERANCE, Criterion
from polywise.estimation.search.design_matrix import DesignMatrix
from polywise.estimation.search.elimination import remove_terms
from polywise.estimation.search.forward import add_terms
from polywise.estimation.search.search_path import SearchPath, start_path
from polywise.estimation.search.subset_fit import bound_residual_norm, fit_subset
from polywise.numerics.basis.term_set import Monomial

MAX_ADDED_COEFFICIENTS = 130
MAX_ROUNDS = 3
MAX_EXACT_COEFFICIENTS = 300
_MAX_START_FRACTION = 0.75  # of the observations that the coefficients of a starting model may number
_MAX_START_PROBE_PENALTY = 10
_ROUNDING_MARGIN = 1e3  # between the residual norms of two factorizations of an exact fit
_NEARLY_EXACT = 0.1  # the relative residual norm below which many rows are worth a test for an exact polynomial


def search_terms(
    matrix: DesignMatrix, start: Sequence[Monomial] | None = None, full_model: Sequence[Monomial] = ()
) -> SearchPath:
    """Search from `start` (default: the linear model), and from `full_model` too if the rows can support it."""
    space, count = matrix.space, matrix.observation_count
    linear = space.list_linear_terms()
    is_wide = 1 + sum(map(space.count_coefficients, linear)) > max(_MAX_START_FRACTION * count, min(count - 1, 8))
    fit = fit_subset(matrix, start if start is not None else [] if is_wide else linear)
    criterion = Criterion(matrix, fit, is_wide)
    path = start_path(criterion, fit)
    if criterion.compute_probe_penalty(fit) > _MAX_START_PROBE_PENALTY:
        path = remove_terms(criterion, path)  # nearly redundant columns would hide every other source of variance
    paths = [_improve_path(criterion, path)]
    if full_model and 1 + sum(map(space.count_coefficients, full_model)) < count:
        full = start_path(criterion, fit_subset(matrix, full_model))
        paths.append(_improve_path(criterion, remove_terms(criterion, full)))
    best = min(paths, key=lambda path: path.score)
    return _find_exact_polynomial(criterion, best) or best


def _improve_path(criterion: Criterion, path: SearchPath) -> SearchPath:
    if criterion.is_exact(path.fit):
        return remove_terms(criterion, path)
    pool, max_rank = CandidatePool(criterion.matrix, path.fit), len(path.fit.basis) + MAX_ADDED_COEFFICIENTS
    for round_index in range(MAX_ROUNDS):
        if round_index:
            pool.reset_fit(path.fit)
        extended = add_terms(criterion, path, pool, max_rank)
        if round_index and extended is path:
            break
        path = remove_terms(criterion, extended)
        if path is extended or criterion.is_exact(path.fit):
            break
    return path


def _find_exact_polynomial(criterion: Criterion, best: SearchPath) -> SearchPath | None:
    """Greedy steps can miss an exact polynomial, or reach it with needless terms; a complete degree cannot."""
    matrix = criterion.matrix
    is_nearly_exact = np.linalg.norm(best.fit.residuals) <= _NEARLY_EXACT * np.linalg.norm(matrix.response)
    if not is_nearly_exact and len(matrix.response) - matrix.probe_count > MAX_EXACT_COEFFICIENTS:
        return None
    terms = matrix.space.list_complete_terms(min(matrix.observation_count - 2, MAX_EXACT_COEFFICIENTS))
    if not terms or bound_residual_norm(matrix, terms) > _ROUNDING_MARGIN * matrix.exact_norm:
        return None
    if not criterion.is_exact(fit_subset(matrix, terms)):
        return None
    for degree in range(1, len(terms[-1]) + 1):
        fit = fit_subset(matrix, [term for term in terms if len(term) <= degree])
        if criterion.is_exact(fit):
            path = remove_terms(criterion, start_path(criterion, fit))
            return path if path.score < best.score - SCORE_TOLERANCE else None
    return None
