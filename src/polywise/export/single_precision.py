"""The representation of a model for float32 arithmetic, and its error."""

import numpy as np

from polywise.array_types import Array, FloatArray
from polywise.errors import InputError
from polywise.export.representation import (
    PolynomialRepresentation,
    create_shifted_form,
    get_printed_ranges,
    get_printed_scaling,
    scale_newton_form,
)
from polywise.results.evaluation import evaluate_columns
from polywise.results.fit_result import FitResult

_MAX_POINT_COUNT, _MAX_TERM_VALUES = 200_000, 4_000_000
_NEWTON_ADVANTAGE = 4  # the Newton form takes two more operations for each degree, so it must be this much better
_MAX_RELATIVE_ERROR = 0.1  # of the range of the predictions


def select_float32_representation(result: FitResult) -> PolynomialRepresentation:
    """Powers of each variable scaled to about [-1, 1] or, where those cancel, the Newton form."""
    low, high = get_printed_ranges(result).T
    with np.errstate(all="ignore"):
        centers = (low / 2 + high / 2).astype(np.float32).astype(np.float64)
        scales = np.where(high > low, 2.0 ** -np.round(np.log2((high - low) / 2)), 1)  # a power of two scales exactly
        newton_scales = result.solution.basis.scales * result.scaling.scale[:, None]
        forms = create_shifted_form(result, centers, scales), scale_newton_form(result, newton_scales)
    power_error, newton_error = (measure_float32_error(result, form) for form in forms)
    y_range = result.design.decode_response(np.array(result.ranges.get_bounds(-1)))
    if not min(power_error, newton_error) <= max(_MAX_RELATIVE_ERROR * np.ptp(y_range), 1e-7 * abs(y_range[0])):
        raise InputError(
            f"In float32 this model is off by up to {min(power_error, newton_error):.2g}: its inputs or values need "
            'more than 7 digits, or exceed 3e38. Subtract an offset or rescale before the fit, or use dtype="float64".'
        )
    return forms[power_error > _NEWTON_ADVANTAGE * newton_error]


@np.errstate(all="ignore")
def measure_float32_error(result: FitResult, form: PolynomialRepresentation) -> float:
    """The largest error in the units of y at many points of the fitted range, including the rounding of the inputs."""
    design, scaling, column_count = result.design, get_printed_scaling(result), len(result.schema.columns)
    stored = _sample_columns(result)
    exact = design.decode_response(evaluate_columns(result, list(stored)).fitted)
    offset, scale = scaling.offset[:column_count, None], scaling.scale[:column_count, None]
    rounded = ((stored - offset) / scale).astype(np.float32) * scale + offset
    variables = scaling.to_user_units(np.array(design.encode_columns(list(rounded)))).astype(np.float32)
    fitted = _evaluate_horner(form, variables).astype(np.float64)
    predictions = design.decode_response(fitted) if design.encoding.response else fitted
    errors = np.abs(predictions.astype(np.float32) - exact)[np.isfinite(exact)]
    return float(np.nan_to_num(errors, nan=np.inf, posinf=np.inf).max(initial=0))


def _sample_columns(result: FitResult) -> FloatArray:
    """Stored values [column, point], at random in the fitted range and at its ends."""
    rng, count = np.random.default_rng(0), min(_MAX_POINT_COUNT, _MAX_TERM_VALUES // result.solution.terms.size)
    return np.array(
        [
            rng.integers(len(column.levels), size=count)
            if column.is_categorical
            else np.interp(rng.uniform(-0.01, 1.01, count), [0, 1], result.ranges.get_bounds(index))
            for index, column in enumerate(result.schema.columns)
        ],
        np.float64,
    )


def _evaluate_horner(form: PolynomialRepresentation, variables: Array) -> Array:
    """In float32 throughout, as the C function does."""
    coefficients, nodes, scales = (values.astype(np.float32) for values in (form.coefficients, form.nodes, form.scales))
    sums = np.zeros((form.terms.size, variables.shape[1]), np.float32)
    for term in range(form.terms.size - 1, 0, -1):
        parent, variable, node, level = form.terms.recurrence_table[term].tolist()
        x = variables[variable]
        factor = x == level if node < 0 else scales[variable, node] * (x - nodes[variable, node])
        sums[parent] += (sums[term] + coefficients[term]) * factor
    return sums[0] + coefficients[0]  # type: ignore[no-any-return]
