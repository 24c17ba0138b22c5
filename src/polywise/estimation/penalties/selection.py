"""The strength of a penalty under "auto", and its degree under degree="auto".

At each degree, the lasso takes the alpha with the least cross-validation error, and ridge that with the least
generalized cross-validation (GCV) error. The lowest degree within one standard error of the best is selected.
Where the rows cannot be divided into folds, GCV selects every alpha, and BIC the degree.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from polywise.array_types import FloatArray
from polywise.data.pipeline import BatchPipeline
from polywise.design.design_spec import list_term_names
from polywise.errors import InputError
from polywise.estimation.penalties.folds import Split, create_folds, map_splits
from polywise.estimation.spec import FitSpec
from polywise.estimation.statistics import SufficientStatistics
from polywise.numerics.solvers.penalty import Penalty
from polywise.numerics.solvers.standardization import StandardizedProblem
from polywise.results.selection import PenaltyStep

_MAX_UNIMPROVED_DEGREES = 3  # in a row. A symmetric curve gains nothing from every other degree.
_NEGLIGIBLE_VARIANCE = 1e-10  # as a fraction of the variance of the response


class PenaltySelection(NamedTuple):
    """The fit to make: `spec` has its degree and its alpha."""

    spec: FitSpec
    statistics: SufficientStatistics
    reason: str = ""
    path: tuple[PenaltyStep, ...] = ()


class _DegreeFit(NamedTuple):
    """The path at one degree, and its best step."""

    path: list[PenaltyStep]
    best: PenaltyStep
    scores: FloatArray  # of `best`: a part for each fold, or one value. Their sum is to be minimized.


def select_penalty(statistics: SufficientStatistics, spec: FitSpec, rows: BatchPipeline | None) -> PenaltySelection:
    penalty, gram = spec.options.penalty, statistics.gram
    assert penalty is not None
    _check_divisors(statistics, spec, penalty)
    if penalty.alpha is not None and not spec.selects_degree:
        return PenaltySelection(spec, statistics)
    count = statistics.observation_count
    if not spec.cross_validates_penalty:
        alpha = penalty.list_alphas(StandardizedProblem(gram, count)).item()
        return PenaltySelection(
            spec._replace(options=spec.options.replace_penalty(penalty.replace_alpha(alpha))), statistics
        )

    fold_matrices, independent_count = create_folds(statistics, rows)
    # Ridge weighs alpha against a sum over the observations, and the lasso against their mean.
    alpha_scale = count / independent_count if penalty.name == "ridge" else 1.0
    max_degree = gram.terms.degree
    fits: list[_DegreeFit] = []
    for degree in range(min(1, max_degree) if spec.selects_degree else max_degree, max_degree + 1):
        problem = StandardizedProblem(gram.truncate(degree), independent_count)
        fits.append(_fit_degree(penalty, problem, fold_matrices, alpha_scale))
        if degree >= _select_fit(fits).best.degree + _MAX_UNIMPROVED_DEGREES:
            break
    best = _select_fit(fits).best
    options = spec.options.replace_penalty(penalty.replace_alpha(best.alpha))
    return PenaltySelection(
        spec._replace(options=options._replace(degree=best.degree) if spec.selects_degree else options),
        statistics._replace(gram=gram.truncate(best.degree)),
        _describe_selection(spec, best, fits[-1].best.degree, 0 if fold_matrices is None else len(fold_matrices)),
        tuple(step for fit in fits for step in fit.path),
    )


def _check_divisors(statistics: SufficientStatistics, spec: FitSpec, penalty: Penalty) -> None:
    terms = statistics.gram.terms
    if missing := {*spec.create_constraints(statistics.schema, terms).excluded, *spec.find_implied_monomials(terms)}:
        name = list_term_names(spec.create_design(statistics.schema), terms)[terms.slices[min(missing)][-1]]
        raise InputError(
            f"{penalty.name} centers the columns, so it needs every divisor of each term, and {name!r} is missing. "
            f"Add it, or omit {penalty.name}."
        )


def _fit_degree(
    penalty: Penalty, problem: StandardizedProblem, fold_matrices: FloatArray | None, alpha_scale: float
) -> _DegreeFit:
    """The user's alphas are `alpha_scale` times those of `problem`."""
    alphas = penalty.list_alphas(problem) if penalty.alpha is None else np.array([penalty.alpha / alpha_scale])
    coefficients, ranks = penalty.compute_path(problem, problem.covariance, alphas)
    count, floor = problem.observation_count, _NEGLIGIBLE_VARIANCE * problem.covariance[-1, -1]
    if fold_matrices is None:
        variances = Split(problem.covariance, problem.covariance).sum_squared_errors(coefficients)
        with np.errstate(divide="ignore", invalid="ignore"):
            # Near interpolation, GCV is small by chance too often.
            errors = np.where(
                ranks <= max(count / 2, min(2.5, count - 1)), variances / (1 - ranks / count) ** 2, np.inf
            )
        scores = (np.maximum(variances, floor) * count ** (ranks / count) + np.where(errors < np.inf, 0, np.inf))[None]
    else:

        def compute_held_out_errors(split: Split) -> FloatArray:
            return split.sum_squared_errors(
                penalty.compute_path(problem, split.training_covariance, alphas).coefficients
            )

        sums = map_splits(compute_held_out_errors, fold_matrices, problem)
        errors = np.sum(sums, axis=0) / problem.weight_sum
        scores = np.maximum(np.array(sums) / problem.weight_sum, floor / len(sums))
    errors = np.where(np.isnan(errors + ranks), np.inf, errors)
    rmse = np.sqrt(np.maximum(errors, 0)) / problem.gram.basis.response_scale
    alphas = alphas * alpha_scale if penalty.alpha is None else np.array([penalty.alpha])
    path = [PenaltyStep(problem.gram.terms.degree, *step) for step in np.column_stack([alphas, ranks, rmse]).tolist()]
    index = int(errors.argmin())
    finite_path = [step for step in path if math.isfinite(step.rmse)]
    return _DegreeFit(finite_path, path[index], np.where(errors[index] < np.inf, scores[:, index], np.inf))


def _select_fit(fits: Sequence[_DegreeFit]) -> _DegreeFit:
    """The first whose score exceeds the best by at most one standard error of that difference over the folds."""
    best = min(fits, key=lambda fit: fit.scores.sum())

    def is_as_good(fit: _DegreeFit) -> bool:
        if not np.isfinite(fit.scores).all():
            return False
        differences = fit.scores - best.scores
        return bool(differences.sum() <= differences.std() * math.sqrt(len(differences)))

    return next(filter(is_as_good, fits), best)


def _describe_selection(spec: FitSpec, best: PenaltyStep, max_degree: int, fold_count: int) -> str:
    penalty = spec.options.penalty
    assert penalty is not None
    setting, validation = f"{penalty.name}={best.alpha:.4g}", f"{fold_count}-fold cross-validation"
    if not spec.selects_degree:
        method = validation if fold_count else "generalized cross-validation"
        return f"The penalty {setting} was chosen because it has the least {method} error."
    subject = f"and {setting} were chosen together" if penalty.alpha is None else f"was chosen for {setting}"
    cause = f"no higher degree has a clearly lower {validation} error" if fold_count else "that fit has the best BIC"
    return f"Degree {best.degree} {subject} because {cause} (degrees up to {max_degree} were tried)."
