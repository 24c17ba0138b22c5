"""Sentences on a fit's loss and constraints, for its summary and its warnings."""

from polywise.array_types import WeightKind
from polywise.formatting import format_names
from polywise.results.coefficients import list_coefficient_names
from polywise.results.fit_result import FitResult


def list_objective_notes(result: FitResult) -> list[str]:
    """Empty for plain least squares."""
    objective, notes = result.method.objective, [_describe_loss(result)]
    if objective.shape:
        notes.append(f"The curve is constrained to be {' and '.join(objective.shape)} on the whole fitted range.")
    if objective.bounds:
        names = list_coefficient_names(result)
        active = [names[index] for index, _ in result.loss_statistics.active_bounds]
        notes.append(f"At a limit of bounds: {format_names(active)}." if active else "No limit of bounds is reached.")
    return list(filter(None, [*notes, describe_nonconvergence(result)]))


def describe_nonconvergence(result: FitResult) -> str:
    if result.loss_statistics.is_converged:
        return ""
    objective = result.method.objective
    arguments = [objective.format_loss()] * (not objective.is_squared) + objective.constraint_names
    return (
        f"The fit with {' and '.join(arguments)} did not converge, so its coefficients are approximate. "
        "Lower the degree, or use fewer terms." + " If x is far from 0, subtract its mean." * bool(objective.bounds)
    )


def _describe_loss(result: FitResult) -> str:
    objective, statistics, kind = result.method.objective, result.loss_statistics, result.schema.weight_kind
    weighted = "weighted " * (kind in (WeightKind.WEIGHTS, WeightKind.SIGMA))
    if objective.is_robust:
        return (
            f"The {'Huber' if objective.loss == 'huber' else 'bisquare'} loss discounts "
            f"{statistics.discounted_count:,.12g} of {result.observation_count:,} rows, which R² and RMSE include; "
            f"the robust scale of the {weighted}residuals is {statistics.scale:.4g}."
        )
    if objective.quantile is not None:
        return (
            f"The curve is the {objective.quantile} quantile of {result.design.fitted_response_name}, "
            f"with a mean {weighted}check loss of {statistics.value:.4g}."
        )
    if objective.loss == "minimax":
        return f"The curve minimizes the largest absolute {weighted}residual, which is {statistics.value:.4g}."
    return ""
