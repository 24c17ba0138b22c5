"""The rule that selects a degree. Arrays are [fit, degree], so it serves one fit or many groups at once.

1. An exact fit takes the lowest exact degree. Otherwise one variable gets at least a line.
2. BIC, with a small-sample factor on its penalty, sets a maximum.
3. Where the rows are a series and BIC is lower with AR(1) errors, that BIC selects at or below the maximum.
4. Elsewhere leave-one-out does. Degree 1, then 2, replaces a lower one if its F test is significant.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from polywise.array_types import BoolArray, FloatArray, IntArray
from polywise.numerics.distributions import compute_f_test

MAX_DEGREE = 15
MAX_TERMS = 300

_SIGNIFICANCE_LEVEL = 0.01
_CORRELATION_PENALTY = 1.0  # added to BIC with AR(1) errors, so that independent ones seldom pass for correlated
_CORRELATED_TERM_PENALTY = 2.0  # each term absorbs slow noise, and so lowers the estimated correlation too
# A curve that a low degree cannot follow leaves smooth residuals too. Unlike noise, it lets higher degrees lower their
# sum of squares by a large factor; or by a smaller one if it is a narrow peak, which gives them a high kurtosis.
_MAX_NOISE_RSS_RATIO, _MAX_PEAKED_RSS_RATIO, _MAX_NOISE_KURTOSIS = 10.0, 1.5, 5.0


class SelectionReason(IntEnum):
    EXACT = 0
    LEAVE_ONE_OUT = 1
    BIC = 2
    F_TEST = 3
    MINIMUM = 4
    CORRELATED_BIC = 5


_UNLIMITED_REASONS = (SelectionReason.EXACT, SelectionReason.F_TEST, SelectionReason.MINIMUM)


class Candidates(NamedTuple):
    degrees: IntArray  # [degree], ascending
    residual_norms: FloatArray
    ranks: FloatArray
    observation_counts: FloatArray  # [fit]: of independent observations
    exact_fit_tolerances: FloatArray  # [fit]
    is_univariate: bool = False  # whether there is one numeric variable
    repeat_counts: FloatArray | None = None  # [fit]: the observations with all their copies


class SerialCorrelation(NamedTuple):
    step_counts: FloatArray  # [fit]: the pairs of consecutive rows; 0 unless the rows are a series
    correlations: FloatArray  # [fit, degree]: of the residuals at lag 1, for the lowest degrees
    kurtoses: FloatArray


class SelectionResult(NamedTuple):
    """A value for each fit. The indices are into `Candidates.degrees`."""

    indices: IntArray
    reasons: IntArray
    max_indices: IntArray  # of the highest degree that could be selected
    correlations: FloatArray  # of the errors at lag 1; 0 where they count as independent

    def describe_choice(self, fit: int, degrees: IntArray) -> str:
        """One sentence on why a degree was selected. It quotes no statistic that a table of degrees lacks."""
        index, reason, max_index = (int(values[fit]) for values in self[:3])
        tried = f"degrees up to {degrees[max_index]} were tried"
        if reason == SelectionReason.EXACT:
            cause = "it is the lowest that fits exactly"
        elif reason == SelectionReason.LEAVE_ONE_OUT:
            cause = f"it predicts held-out rows best among the degrees that BIC supports ({tried})"
        elif reason == SelectionReason.F_TEST:
            cause = "what it adds to the lower degree is large against its own residuals"
        elif reason == SelectionReason.CORRELATED_BIC:
            cause = f"it has the best BIC once the correlation between consecutive errors is allowed for ({tried})"
        elif reason == SelectionReason.BIC:
            cause = f"it has the best BIC once that is corrected for the number of distinct rows ({tried})"
        elif index < max_index:
            cause = f"no higher degree improves on it enough to justify its terms ({tried})"
        else:
            cause = "no higher degree could be tried"
        is_at_limit = reason not in _UNLIMITED_REASONS and index == max_index
        return f"Degree {degrees[index]} was chosen because {cause}." + is_at_limit * (
            " It is the highest degree tried, so more rows or a higher max_degree might find a better one."
        )


class DegreeBounds(NamedTuple):
    """What the Gram matrix alone says about each fit. The indices are into `Candidates.degrees`."""

    is_allowed: BoolArray  # [fit, degree]: from the minimum to the degree of the best BIC
    min_indices: IntArray
    bic_indices: IntArray
    exact_indices: IntArray  # -1 if no degree fits exactly
    max_indices: IntArray


@np.errstate(all="ignore")
def bound_degrees(candidates: Candidates) -> DegreeBounds:
    degrees, norms, ranks, n = *candidates[:3], candidates.observation_counts[:, None]
    positions, is_increasing = np.arange(len(degrees)), np.ones(ranks.shape, bool)
    is_increasing[:, 1:] = ranks[:, 1:] > ranks[:, :-1]
    min_indices = np.zeros(len(n), np.intp)
    if degrees[0] == 0 and len(degrees) > 1:  # an infinite norm marks a model without terms
        min_indices += (is_increasing[:, 1] & candidates.is_univariate) | (norms[:, 0] == np.inf)
    is_supported = is_increasing & (2 * ranks <= n)
    is_allowed = is_supported & (positions >= min_indices[:, None])
    bic = np.where(is_allowed, _compute_bic(norms, ranks + 1, n), np.inf)
    bic_indices = np.maximum(bic.argmin(axis=1), min_indices)
    is_allowed &= positions <= bic_indices[:, None]

    # Copies of three points are enough to confirm a parabola, though not to estimate noise.
    is_low, repeat_counts = degrees <= 2, n if candidates.repeat_counts is None else candidates.repeat_counts[:, None]
    is_exact = (norms <= candidates.exact_fit_tolerances[:, None]) & (ranks < np.where(is_low, repeat_counts, n))
    is_supported |= is_increasing & is_low & (ranks < np.maximum(n, 3))
    exact_indices = is_exact.argmax(axis=1) - ~is_exact.any(axis=1)
    return DegreeBounds(is_allowed, min_indices, bic_indices, exact_indices, (is_supported * positions).max(axis=1))


def select_degrees(
    candidates: Candidates,
    cross_validate: Callable[[int], FloatArray] | None,
    serial: SerialCorrelation | None = None,
    bounds: DegreeBounds | None = None,
) -> SelectionResult:
    """`cross_validate(m)` gives the leave-one-out errors at the first m degrees; None if the rows are gone."""
    is_allowed, min_indices, indices, exact_indices, max_indices = bounds = bounds or bound_degrees(candidates)
    reasons, correlations = np.full(len(indices), int(SelectionReason.BIC)), np.zeros(len(indices))
    is_open = exact_indices < 0
    if serial is not None:
        serial_indices, correlations = _select_with_correlation(candidates, bounds, serial)
        correlations *= is_open
        indices = np.where(correlations > 0, serial_indices, indices)
        is_open &= correlations == 0
    if cross_validate and (has_choice := is_open & (indices > min_indices)).any():
        count = int(indices[has_choice].max()) + 1
        errors = cross_validate(count)
        is_usable = is_allowed[:, :count] & np.isfinite(errors)
        has_choice &= is_usable[:, 1:].any(axis=1)  # false where some row has leverage 1 at every degree
        indices = np.where(has_choice, np.where(is_usable, errors, np.inf).argmin(axis=1), indices)
        reasons[has_choice] = SelectionReason.LEAVE_ONE_OUT
    reasons[indices == min_indices] = SelectionReason.MINIMUM

    degrees, norms, ranks, n = candidates[:4]
    for position in [position for position, degree in enumerate(degrees[:3].tolist()) if degree in (1, 2)]:
        if (is_lower := (indices < position) & is_open).any():
            selected = np.arange(len(indices)), indices
            norm, rank = norms[:, position], ranks[:, position]
            p = compute_f_test(norms[selected], norm, rank - ranks[selected], norm, n - rank)[1]
            is_significant = is_lower & (p < _SIGNIFICANCE_LEVEL)
            indices, reasons[is_significant] = np.where(is_significant, position, indices), SelectionReason.F_TEST
    reasons[correlations > 0], reasons[exact_indices >= 0] = SelectionReason.CORRELATED_BIC, SelectionReason.EXACT
    return SelectionResult(np.where(exact_indices < 0, indices, exact_indices), reasons, max_indices, correlations)


def is_noise(rss_ratios: FloatArray, kurtoses: FloatArray) -> BoolArray:
    """Whether correlated residuals can be noise, given the factor by which more terms lower their sum of squares."""
    return rss_ratios <= np.where(kurtoses > _MAX_NOISE_KURTOSIS, _MAX_PEAKED_RSS_RATIO, _MAX_NOISE_RSS_RATIO)


def compute_exact_fit_tolerance(total_norm: Any, response_mean: Any, weight_sum: Any) -> Any:
    """The residual norm below which a fit counts as exact: a few rounding errors of y."""
    return 2.0**-50 * np.abs(response_mean) * np.sqrt(weight_sum) + 1e-14 * total_norm


@np.errstate(all="ignore")
def _select_with_correlation(
    candidates: Candidates, bounds: DegreeBounds, serial: SerialCorrelation
) -> tuple[IntArray, FloatArray]:
    """The index of the best BIC with AR(1) errors, and their correlation; 0 if independent errors do better.

    The Prais-Winsten sum of squares of the residuals, at Burg's estimate r, is their plain sum times 1 - r².
    """
    count, fits = serial.correlations.shape[1], np.arange(len(serial.step_counts))
    norms, ranks = candidates.residual_norms[:, :count], candidates.ranks[:, :count]
    n = np.minimum(serial.step_counts + 1, candidates.observation_counts)[:, None]
    min_norms = candidates.residual_norms[fits, bounds.bic_indices, None]
    is_allowed = bounds.is_allowed[:, :count] & is_noise((norms / min_norms) ** 2, serial.kurtoses)
    correlations = np.minimum(np.maximum(serial.correlations, 0), 1 - 1e-12) * is_allowed
    if not (n * correlations**2 > 3).any():  # too little to repay the penalty of the correlation
        return bounds.bic_indices, np.zeros(len(fits))
    scores = _compute_bic(norms, ranks + 2, n) + (n - 1) * np.log1p(-(correlations**2)) + _CORRELATION_PENALTY
    scores = np.where(is_allowed, scores, np.inf)
    indices = (scores + _CORRELATED_TERM_PENALTY * ranks).argmin(axis=1)
    independent_scores = np.where(is_allowed, _compute_bic(norms, ranks + 1, n), np.inf).min(axis=1)
    return indices, np.where(scores.min(axis=1) < independent_scores, correlations[fits, indices], 0.0)


def _compute_bic(norms: FloatArray, parameter_counts: FloatArray, n: FloatArray) -> FloatArray:
    """Up to a constant for each fit; infinite where the rows are too few."""
    spare_counts = n - 1 - parameter_counts
    return np.where(spare_counts > 0, 2 * n * np.log(norms) + parameter_counts * (n * np.log(n)) / spare_counts, np.inf)
