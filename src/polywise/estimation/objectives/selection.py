"""The fit of an objective at the degree that was given, that a criterion selects, or that `max_error` needs."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from polywise.data.batch import Batch
from polywise.errors import InputError
from polywise.estimation import degree_selection
from polywise.estimation.objectives.bounds import settle_bounds
from polywise.estimation.objectives.check_loss import convert_losses_to_norms
from polywise.estimation.objectives.minimax import fit_minimax
from polywise.estimation.objectives.problem import LossFit, Problem
from polywise.estimation.objectives.quantile import fit_quantile
from polywise.estimation.objectives.reweighting import fit_robust
from polywise.estimation.objectives.rows import Curve, map_reduce_slices
from polywise.estimation.path import ModelPath, fit_path, require_terms
from polywise.formatting import format_names
from polywise.numerics.solvers.programs import InfeasibleProgramError
from polywise.numerics.solvers.solution import Solution
from polywise.results.coefficients import list_coefficient_names
from polywise.results.fit_result import FitResult
from polywise.results.objective import LossStatistics

_LOOKAHEAD = 3  # degrees tried beyond the best so far, and at least up to the choice of least squares


def estimate_objective(problem: Problem) -> FitResult:
    """`problem.statistics` are those of least squares with the user's weights."""
    spec, max_degree = problem.spec, problem.statistics.gram.terms.degree
    degrees = range(max_degree + 1) if spec.selects_degree else [max_degree]
    path = fit_path(problem.statistics, spec, degrees, problem.input_rows)
    _check_arguments(problem, path.solutions[max(path.solutions)])
    if spec.options.max_error is not None:
        fit, reason = _select_by_max_error(problem, path, spec.options.max_error)
    elif not spec.selects_degree:
        fit, reason = _fit_objective(problem, path.solutions[max_degree]), ""
    elif problem.objective.loss == "minimax":  # its largest error falls with every degree, whatever the noise
        degree, reason = path.select_degree()
        fit = next(_iter_fits(problem, path, min_degree=degree))
        reason = reason.replace(" was chosen", " was chosen by least squares") * (fit.solution.terms.degree == degree)
    else:
        fit, reason = _select_by_criterion(problem, path)
    return _create_result(problem, path.solutions[fit.solution.terms.degree], fit, reason)


def _check_arguments(problem: Problem, solution: Solution) -> None:
    require_terms(solution)
    names = list_coefficient_names(problem.create_result(solution))
    for term, _, _ in problem.objective.bounds:
        if term not in names:
            raise InputError(f"bounds names {term!r}, which is not a term. The terms are {format_names(names)}.")
    if problem.objective.shape and solution.terms.degree == 0 and not problem.spec.options.degree == 0:
        raise InputError("shape needs a polynomial in one numeric column, and the model has none. Omit shape.")
    problem.create_constraints(solution)  # refuses a shape that these terms cannot have


def _fit_objective(problem: Problem, least_squares: Solution) -> LossFit:
    objective = problem.objective
    if objective.is_squared:
        solution = problem.apply_constraints(least_squares)
        return LossFit(solution, LossStatistics(), solution.residual_norm)
    fit_loss = fit_robust if objective.is_robust else fit_minimax if objective.loss == "minimax" else fit_quantile
    return fit_loss(problem, least_squares)


def _iter_fits(problem: Problem, path: ModelPath, min_degree: int = 0) -> Iterator[LossFit]:
    """The fit at each feasible degree that adds a term. It is an error if there is none."""
    ranks = {solution.rank: degree for degree, solution in reversed(path.solutions.items()) if solution.estimated}
    *degrees, last_degree = sorted(degree for degree in ranks.values() if degree >= min_degree) or [min_degree]
    is_feasible = False
    for degree in degrees:
        with suppress(InfeasibleProgramError):
            yield _fit_objective(problem, path.solutions[degree])
            is_feasible = True
    with suppress(*[InfeasibleProgramError] * is_feasible):
        yield _fit_objective(problem, path.solutions[last_degree])


def _select_by_criterion(problem: Problem, path: ModelPath) -> tuple[LossFit, str]:
    """The rule of least squares without its leave-one-out step, on the norms that the loss gives."""
    gram, objective, n = problem.statistics.gram, problem.objective, path.count_independent_observations()
    tolerance = degree_selection.compute_exact_fit_tolerance(
        gram.total_norm, gram.response_mean, gram.totals.weight_sum
    )
    tolerance *= objective.is_squared  # outliers inflate it, so an exact robust fit has the norm 0 instead
    # An oscillating curve gains nothing from the first few degrees, and least squares shows that at no cost.
    min_last_degree = replace(path, rows=None).select_degree()[0]
    fits: list[LossFit] = []
    for fit in _iter_fits(problem, path):
        fits.append(fit)
        degrees = np.array([fit.solution.terms.degree for fit in fits])
        norms, ranks = np.array([(fit.criterion, fit.solution.rank) for fit in fits]).T
        if objective.quantile is not None:
            norms = np.where(norms <= problem.min_scale / 16, 0, convert_losses_to_norms(problem, fits))
        candidates = degree_selection.Candidates(
            degrees,
            norms[None],
            ranks[None],
            np.array([n]),
            np.array([tolerance]),
            gram.terms.numeric_count == 1,
        )
        selection = degree_selection.select_degrees(candidates, None)
        last_degree = max(degrees[selection.indices[0]] + _LOOKAHEAD, min_last_degree)
        if degrees[-1] >= min(last_degree, path.max_unchecked_degree) or (degrees[-1] >= 2 and 2 * (ranks[-1] + 1) > n):
            break
    criterion = "robust scale" if objective.is_robust else "constrained fit" if objective.is_squared else "check loss"
    index = selection.indices[0]
    cause = f"no higher degree up to {degrees[-1]} improves the {criterion} enough to justify its terms"
    if norms[index] <= tolerance:
        cause = "it is the lowest that fits " + ("most rows exactly" if objective.is_robust else "exactly")
    return fits[index], f"Degree {degrees[index]} was chosen because {cause}."


def _select_by_max_error(problem: Problem, path: ModelPath, max_error: float) -> tuple[LossFit, str]:
    errors: dict[int, float] = {}
    for fit in _iter_fits(problem, path):
        degree = fit.solution.terms.degree
        errors[degree] = _compute_max_error(problem, fit.solution)
        if errors[degree] <= max_error:
            return fit, (
                f"Degree {degree} was chosen because it is the lowest whose largest absolute residual "
                f"({errors[degree]:.4g}) is within max_error={max_error:g}."
            )
    best_degree = min(errors, key=errors.__getitem__)
    alternative = "" if problem.objective.loss == "minimax" else ', use loss="minimax"'
    raise InputError(
        f"No degree up to {max(errors)} reaches max_error={max_error:g}. The best is degree {best_degree}, with a "
        f"largest absolute residual of {errors[best_degree]:.4g}. Raise max_error or max_degree{alternative}, "
        "or fit a narrower range."
    )


def _compute_max_error(problem: Problem, solution: Solution) -> float:
    """In the units of the predictions, whatever the weights."""
    curve, design = Curve.from_solution(solution), problem.spec.create_design(problem.statistics.schema)

    def compute_batch_error(batch: Batch) -> float:
        y, fitted = np.asarray(batch.y), curve.compute_fitted(batch)
        if design.encoding.response:
            y, fitted = design.decode_response(y), design.decode_response(fitted)
        return float(np.nan_to_num(np.abs(y - fitted), nan=np.inf).max(initial=0))

    return map_reduce_slices(problem.rows, 1, compute_batch_error, max)


def _create_result(problem: Problem, least_squares: Solution, fit: LossFit, reason: str) -> FitResult:
    """Its norms are those of all the rows with the user's weights, so R² and RMSE mean the same for every loss."""
    solution, statistics = fit.solution, fit.statistics
    if not problem.objective.is_squared:
        curve = Curve.from_solution(solution)

        def compute_norm(batch: Batch) -> float:
            residuals = batch.y - curve.compute_fitted(batch)  # type: ignore[operator]
            residuals *= 1 if batch.weight is None else np.sqrt(batch.weight)
            unit = float(np.abs(residuals).max(initial=0)) or 1.0
            return unit * math.sqrt(np.square(residuals / unit).sum())

        solution = replace(
            solution,
            residual_norm=map_reduce_slices(problem.rows, 1, compute_norm, math.hypot),
            total_norm=least_squares.total_norm,
            baseline_norm=least_squares.baseline_norm,
        )
    if not problem.create_constraints(solution).has_shape():
        statistics = statistics._replace(is_converged=False)
    result = replace(problem.create_result(solution), selection_reason=reason, loss_statistics=statistics)
    return settle_bounds(result) if problem.objective.bounds else result
