"""Forward selection."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import chain

from polywise.array_types import FloatArray
from polywise.estimation.search.candidates import CandidatePool
from polywise.estimation.search.criterion import SCORE_TOLERANCE, Criterion
from polywise.estimation.search.search_path import SearchPath, Step
from polywise.estimation.search.subset_fit import SubsetFit, compute_changes, extend_fit, orthonormalize_rows
from polywise.numerics.basis.term_set import Monomial

MIN_STALLED_STEPS = 3
STALLED_STEPS_PER_STEP = 0.5  # a table that rewarded many steps is worth a longer look
MAX_STALLED_STEPS = 12
SHORTLIST_LENGTH = 8
MAX_SHORTLISTS = 4
_REJECTION_CHANGE = 20  # if the best step of a shortlist raises the score by more, the next shortlist is tried


def add_terms(criterion: Criterion, path: SearchPath, pool: CandidatePool, max_rank: int) -> SearchPath:
    """Take the best step until several in a row bring no new best score, and return the best path."""
    best = path
    while not criterion.is_exact(path.fit):
        extended = _take_step(criterion, path, pool, max_rank)
        if extended is None:
            break
        path = extended
        if path.score < best.score:
            best = path
        max_stalled = min(MIN_STALLED_STEPS + STALLED_STEPS_PER_STEP * (len(best.steps) - 1), MAX_STALLED_STEPS)
        if len(path.steps) - len(best.steps) >= max_stalled:
            break
        pool.advance_fit(path.fit)
    return best


def _take_step(criterion: Criterion, path: SearchPath, pool: CandidatePool, max_rank: int) -> SearchPath | None:
    """Score the leading candidates in full, and take the one that gains most per coefficient, or loses least."""
    fit, best, best_change = path.fit, None, math.inf
    candidates = pool.rank_candidates(MAX_SHORTLISTS * SHORTLIST_LENGTH)
    for start in range(0, len(candidates), SHORTLIST_LENGTH):
        shortlist = _iter_extensions(pool, fit, candidates[start : start + SHORTLIST_LENGTH])
        if not (extensions := [pair for pair in shortlist if len(fit.basis) + len(pair[1]) <= max_rank]):
            continue
        projections, leverages = compute_changes([directions for _, directions in extensions], fit.residuals)
        models = [fit.ranks | ranks for ranks, _ in extensions]
        scores = criterion.compute_scores(models, fit.residuals - projections, fit.leverages + leverages)
        for (ranks, directions), score in zip(extensions, scores, strict=True):
            change = score - path.score
            change = change / len(directions) if change < 0 else change
            if change < best_change - SCORE_TOLERANCE:
                best, best_change = (ranks, directions), change
        if best_change < _REJECTION_CHANGE:
            break
    if best is None or (extended := extend_fit(fit, *best)) is None:
        return None
    step = Step("add", tuple(best[0]), len(extended.basis), criterion.score_fit(extended))
    return SearchPath(extended, (*path.steps, step))


def _iter_extensions(
    pool: CandidatePool, fit: SubsetFit, candidates: Sequence[Monomial]
) -> Iterator[tuple[dict[Monomial, int], FloatArray]]:
    """For each candidate with the divisors that `fit` lacks: each term's rank, and the directions that they add."""
    space = pool.space
    extensions = [
        {term: space.count_coefficients(term) for term in space.list_divisors(candidate) if term not in fit.ranks}
        for candidate in candidates
    ]
    rows: dict[Monomial, range] = {}  # candidates share divisors, which are projected once
    end = 0
    for term, width in dict(chain.from_iterable(widths.items() for widths in extensions)).items():
        rows[term], end = range(end, end + width), end + width
    block = fit.project_out(pool.take_columns(rows))
    for widths in extensions:
        indices = [index for term in widths for index in rows[term]]
        directions, width = orthonormalize_rows(block.take(indices, axis=0)), len(indices)
        if len(directions) == width:
            yield widths, directions
        elif len(widths) == 1 and len(directions):  # a level or a cell has too few rows for its coefficient
            yield dict.fromkeys(widths, len(directions)), directions
