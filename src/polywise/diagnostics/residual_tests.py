"""Patterns in the residuals that no term removes: heteroscedasticity and autocorrelation."""

import math
from typing import NamedTuple

import numpy as np

from polywise.array_types import FloatArray, WeightKind
from polywise.data.batch import Batch, concatenate_batches
from polywise.data.pipeline import BatchPipeline
from polywise.diagnostics.added_terms import list_tested_variables
from polywise.diagnostics.influence import compute_orthonormal_design, compute_residuals
from polywise.diagnostics.outliers import SIGNIFICANCE_LEVEL
from polywise.numerics.distributions import compute_t_pvalue
from polywise.results.evaluation import evaluate_variables
from polywise.results.fit_result import FitResult

FITTED_VALUE = -1  # stands for the fitted value among variables; as an index of `ranges`, it is the response

_MAX_LIKELIHOOD_ROWS = 200


class Heteroscedasticity(NamedTuple):
    """The best straight line for the square root of the absolute residual, relative to its mean."""

    variable: int  # or FITTED_VALUE
    center: float
    slope: float
    t: float
    test_count: int

    def compute_pvalue(self, df: float, variance_inflation: float = 1.0) -> float:
        return float(compute_t_pvalue(self.t / math.sqrt(variance_inflation), df)) * self.test_count

    def predict_relative_sd(self, result: FitResult, batch: Batch) -> FloatArray:
        x = evaluate_variables(result, batch.x).fitted if self.variable == FITTED_VALUE else batch.x[self.variable]
        return np.maximum(1 + self.slope * (x - self.center), 0) ** 2


class ResidualTests(NamedTuple):
    heteroscedasticity: Heteroscedasticity | None = None
    autocorrelation: float = 0.0  # at lag 1
    autocorrelation_stderr: float = 0.0  # robust to heteroscedasticity
    difference_autocorrelation: float = 0.0  # of the difference between the two fits


def run_residual_tests(result: FitResult, smaller: FitResult, rows: BatchPipeline) -> ResidualTests:
    """One pass over the residuals of `result`. `smaller` is the same fit without any terms that were added to it."""
    variables = list_tested_variables(result)
    variables += [FITTED_VALUE] * (len(result.design.variables) > 1 or result.degree > 1)
    low, high = result.ranges.minimum[variables], result.ranges.maximum[variables]
    centers, widths = low / 2 + high / 2, np.where(high > low, high - low, 1)
    magnitude_sums, cross_sums = np.zeros(3), np.zeros((3, len(variables)))
    lag_sums, last, squared_product_sum = np.zeros((2, 2)), np.zeros((2, 1)), 0.0
    for batch in rows.iter_slices():
        residuals = compute_residuals(result, batch)
        fractions = residuals.compute_deletion_fractions()
        used = np.flatnonzero(fractions >= 0)
        counts = batch.compute_weights()[used] if batch.schema.weight_kind == WeightKind.COUNTS else np.ones(len(used))
        magnitudes = np.sqrt(np.sqrt(fractions[used]))  # nearly normal, as in a scale-location plot
        magnitude_sums += counts.sum(), counts @ magnitudes, counts @ magnitudes**2
        for index, variable in enumerate(variables):
            x = ((residuals.fitted if variable == FITTED_VALUE else batch.x[variable])[used] - centers[index]) / widths[
                index
            ]
            weighted = counts * x
            cross_sums[:, index] += weighted.sum(), weighted @ x, weighted @ magnitudes
        difference = (
            np.zeros(batch.size)
            if smaller is result
            else residuals.fitted - evaluate_variables(smaller, batch.x).fitted
        )
        series = np.hstack([last, [residuals.normalized[used], difference[used] / result.solution.residual_norm]])
        products, last = series[:, 1:] * series[:, :-1], series[:, -1:]
        lag_sums += products.sum(axis=1), (series[:, 1:] ** 2).sum(axis=1)
        squared_product_sum += products[0] @ products[0]
    with np.errstate(all="ignore"):
        autocorrelation, difference_autocorrelation = np.nan_to_num(lag_sums[0] / lag_sums[1]).tolist()
        count = magnitude_sums[0]
        (mean, mean_square), (x_means, x_squares, x_products) = magnitude_sums[1:] / count, cross_sums / count
        variances, covariances = x_squares - x_means**2, x_products - x_means * mean
        r_squared = np.where(variances > 1e-14, covariances**2 / variances / (mean_square - mean**2), 0)
        trend = None
        if np.nan_to_num(r_squared).any() and count > 2:
            best = int(np.nanargmax(r_squared))
            slope = covariances[best] / variances[best] / mean / widths[best]
            t = np.sqrt(r_squared[best] * (count - 2) / max(1 - r_squared[best], 1e-15))
            trend = Heteroscedasticity(
                variables[best], centers[best] + x_means[best] * widths[best], slope, t, len(variables)
            )
        stderr = float(np.sqrt(squared_product_sum) / lag_sums[1, 0])
    return ResidualTests(trend, autocorrelation, stderr, difference_autocorrelation)


def find_proportional_variance(result: FitResult, rows: BatchPipeline) -> int | None:
    """A positive column x for which weights 1/x or 1/x² are far more likely than equal ones, in a small sample.

    There a trend in the residuals has no power, since an unweighted fit spreads the errors of the largest rows over
    all. Under equal variances a ratio of restricted likelihoods exceeds k with probability at most 1/k.
    """
    columns = [
        c
        for c in result.active_columns
        if result.schema.columns[c].kind == "number" and 0 < 5 * result.ranges.minimum[c] < result.ranges.maximum[c]
    ]
    if (
        not columns
        or result.schema.weight_kind
        or result.observation_count > _MAX_LIKELIHOOD_ROWS
        or result.df_residual < 2
    ):
        return None
    batch = concatenate_batches([part.take_rows(part.find_complete_rows()) for part in rows.iter_batches()])
    augmented = np.column_stack(
        [compute_orthonormal_design(result, batch), compute_residuals(result, batch).normalized]
    )
    log_ratios = {}
    for column in columns:
        for exponent in (0.5, 1):
            sqrt_weights = (batch.x[column] / result.ranges.maximum[column]) ** -exponent
            diagonal = np.abs(np.diag(np.linalg.qr(augmented * sqrt_weights[:, None], mode="r"))).clip(1e-300)
            log_determinant, log_residual_norm = np.log(diagonal[:-1]).sum(), np.log(diagonal[-1])
            log_ratios[column, exponent] = (
                np.log(sqrt_weights).sum() - log_determinant - result.df_residual * log_residual_norm
            )
    best = max(log_ratios, key=log_ratios.__getitem__)
    return best[0] if log_ratios[best] > math.log(len(columns) / SIGNIFICANCE_LEVEL) else None
