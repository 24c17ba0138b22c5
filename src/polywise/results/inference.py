"""Standard errors, tests and confidence intervals of the coefficients."""

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from polywise.array_types import FloatArray, WeightKind
from polywise.errors import InputError
from polywise.numerics.distributions import compute_f_test, compute_t_pvalue, compute_t_quantile
from polywise.results.coefficients import compute_coefficients, find_fixed_coefficients, select_reported_coefficients
from polywise.results.fit_result import FitResult
from polywise.results.hypotheses import compute_overall_norm, compute_reduction_norm


class FTest(NamedTuple):
    """The statistic `f`, its p-value `p`, and the degrees of freedom `df` of its numerator and denominator."""

    f: float
    p: float
    df: tuple[float, float]


class ErrorScale(NamedTuple):
    sd: float  # of a row of weight 1
    df: float  # infinite if `sd` is known


def explain_invalid_inference(result: FitResult) -> str:
    """Why the fit's method admits no standard errors or intervals; empty if it does."""
    penalty = result.method.penalty
    return (
        f"a {penalty.name} penalty biases the fit by an unknown amount"
        if penalty
        else result.method.objective.explain_invalid_inference()
    )


def explain_missing_intervals(result: FitResult) -> str:
    """Why the fit has no intervals, by its method or for lack of rows; empty if it has them."""
    if reason := explain_invalid_inference(result):
        return reason
    return "" if get_error_scale(result).df > 0 else "the fit leaves no residual degree of freedom"


def get_error_scale(result: FitResult) -> ErrorScale:
    if reason := explain_invalid_inference(result):
        raise InputError(
            f"This fit has no standard errors or intervals: {reason}. Fit by plain least squares to get them."
        )
    if result.method.objective.is_robust:
        return ErrorScale(result.loss_statistics.error_sd, result.df_residual)
    is_known = result.schema.weight_kind == WeightKind.SIGMA
    df = result.covariance.df if result.covariance else math.inf if is_known else result.df_residual
    return ErrorScale(1.0 if is_known and df else result.residual_sd, df)


def compute_covariance_factor(result: FitResult) -> FloatArray:
    """F [source, coefficient] such that FᵀF is the covariance. It is finite even where that product overflows."""
    solution, reported = result.solution, result.coding.reported
    sd = get_error_scale(result).sd
    polynomials = result.error_polynomials
    factor = select_reported_coefficients(result, solution.convert_polynomials(polynomials, result.scaling))
    factor = np.vstack([factor, np.zeros(len(reported))]) * sd  # fixed points may leave no source
    factor[:, list(find_fixed_coefficients(result))] = 0
    factor[:, np.isin(reported, solution.aliased)] = np.nan
    return factor  # type: ignore[no-any-return]


def compute_standard_errors(result: FitResult) -> FloatArray:
    return np.hypot.reduce(compute_covariance_factor(result), axis=0)  # type: ignore[no-any-return]


class CoefficientInference(NamedTuple):
    result: FitResult
    coefficients: FloatArray
    standard_errors: FloatArray

    @property
    def t_values(self) -> FloatArray:
        """NaN for a coefficient that was not free to vary: aliased, or fixed by a constraint."""
        with np.errstate(divide="ignore", invalid="ignore"):
            is_fixed = (self.standard_errors == 0) & (get_error_scale(self.result).sd > 0)
            return np.where(is_fixed, np.nan, self.coefficients / self.standard_errors)

    @property
    def p_values(self) -> FloatArray:
        return compute_t_pvalue(self.t_values, get_error_scale(self.result).df)  # type: ignore[no-any-return]

    def compute_intervals(self, level: float) -> FloatArray:
        margin = compute_critical_value(self.result, level) * self.standard_errors
        return np.column_stack([self.coefficients - margin, self.coefficients + margin])


def infer_coefficients(result: FitResult) -> CoefficientInference:
    return CoefficientInference(result, compute_coefficients(result), compute_standard_errors(result))


def compute_overall_f_test(result: FitResult) -> FTest:
    """Against the simplest curve that the model allows: the mean, 0, or that through its fixed points."""
    solution, df = result.solution, get_error_scale(result).df
    added_count = solution.rank - solution.baseline_rank
    f, p = compute_wald_test(result, compute_overall_norm(result), added_count)
    return FTest(float(f), float(p), (int(added_count), df))


def compute_wald_test(result: FitResult, norm: Any, tested_count: Any) -> tuple[Any, Any]:
    """F and p of `tested_count` contrasts with this norm, as `hypotheses.compute_wald_norm` gives it."""
    sd, df = get_error_scale(result)
    return compute_f_test(norm, 0.0, tested_count, sd if math.isinf(df) else sd * math.sqrt(df), df)


def compute_half_width(result: FitResult, level: float) -> float:
    """Of an interval for a value whose variance is that of a row of weight 1."""
    return get_error_scale(result).sd * compute_critical_value(result, level)


def compute_critical_value(result: FitResult, level: float) -> float:
    """The half-width of a two-sided interval, in standard errors."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, got {level!r}.")
    return compute_t_quantile(level, get_error_scale(result).df)


def compute_nested_f_tests(results: list[FitResult], selected: FitResult) -> tuple[FloatArray, FloatArray]:
    """F and p of each fit against the one before, with the error term of the last that leaves a degree of freedom.

    Higher degrees absorb correlated errors, so with those the error term is that of the `selected` fit.
    """
    norms, ranks = np.array([(result.solution.residual_norm, result.solution.rank) for result in results]).T
    last = next((result for result in reversed(results) if result.df_residual > 0), results[0])
    added_counts = np.where(ranks[1:] <= last.solution.rank, np.diff(ranks), 0)
    added_norms = compute_reduction_norm(norms[:-1], norms[1:])
    if last.covariance:  # the same multiple of the identity for each fit
        added_norms /= last.covariance.factor.max(initial=1.0)
    f, p = compute_wald_test(selected if selected.covariance else last, added_norms, added_counts)
    return np.append(np.nan, f), np.append(np.nan, p)
