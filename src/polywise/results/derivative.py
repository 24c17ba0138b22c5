"""Standard errors of a model's derivatives, in the units of y."""

from dataclasses import replace

import numpy as np

from polywise.array_types import FloatArray
from polywise.data.batch import Batch
from polywise.design.response import ResponseTransform
from polywise.results.evaluation import (
    clip_columns,
    compute_gradient,
    encode_variables,
    evaluate_columns,
    find_undetermined_rows,
)
from polywise.results.fit_result import FitResult
from polywise.results.inference import get_error_scale


def compute_gradient_errors(result: FitResult, batch: Batch) -> FloatArray:
    """[numeric column, row]. With a transformed response, it is the delta method on the value and the slope."""
    sd, solution, design = get_error_scale(result).sd, result.solution, result.design
    columns = design.numeric_columns
    nearest = clip_columns(result, batch.x)
    variables, errors = encode_variables(result, nearest), np.zeros((len(columns), batch.size))
    gradient, slope_factors, value_factors = compute_gradient(result, batch.x, columns), np.ones(batch.size), None
    if transform := design.encoding.response:
        fitted = evaluate_columns(result, batch.x).fitted
        slope_factors = transform.differentiate_inverse(fitted)
        value_factors = _compute_inverse_curvature(transform, fitted, result.response_sd) * gradient
    for polynomial in result.error_polynomials:
        component = replace(result, solution=replace(solution, coefficients=polynomial), continuation=None)
        changes = compute_gradient(component, nearest, columns) * (solution.basis.response_scale * slope_factors)
        if value_factors is not None:
            changes += value_factors * result.evaluator.evaluate_polynomial(variables, polynomial)
        errors = np.hypot(errors, changes)
    if result.continuation:
        slope_errors = np.sqrt(result.continuation.slope_variances[columns]) * result.scaling.scale[columns]
        is_outside = np.array([batch.x[column] != nearest[column] for column in columns])
        errors = np.where(is_outside, slope_errors[:, None] * np.abs(slope_factors), errors)
    errors = np.where(find_undetermined_rows(result, batch.x), np.inf, errors * sd)
    return np.where(np.isnan(gradient), np.nan, errors)


def _compute_inverse_curvature(transform: ResponseTransform, fitted: FloatArray, scale: float) -> FloatArray:
    """The second derivative of the inverse transform, by a central difference of the first."""
    step = 1e-5 * (np.minimum(np.where(fitted == 0, scale, np.abs(fitted)), scale) + 1e-4 * np.abs(fitted))
    with np.errstate(invalid="ignore"):
        rise = transform.differentiate_inverse(fitted + step) - transform.differentiate_inverse(fitted - step)
        return np.where(step > 0, rise / (2 * step), 0.0)
