"""The degree of each of many short groups, by the same rule and the same evidence as for one fit."""

import numpy as np

from polywise.array_types import FloatArray, IntArray, WeightKind
from polywise.data.batch import Batch
from polywise.design.encoding import create_row_view
from polywise.estimation import row_profile
from polywise.estimation.degree_selection import (
    Candidates,
    SelectionResult,
    bound_degrees,
    compute_exact_fit_tolerance,
    select_degrees,
)
from polywise.numerics.batched import BatchedGram
from polywise.numerics.evaluation.lag_sums import sum_lagged_residuals
from polywise.numerics.evaluation.row_scan import scan_segments
from polywise.numerics.gram.cholesky import CholeskyFactorization


def select_group_degrees(
    batch: Batch, segment_offsets: IntArray, grams: BatchedGram, factorization: CholeskyFactorization
) -> SelectionResult:
    terms, totals, weight_kind = grams.terms, grams.totals, batch.schema.weight_kind
    rows, variable = create_row_view(batch), row_profile.find_series_variable(terms)
    scan, fits = scan_segments(rows, segment_offsets, variable or 0), factorization.get_batched_statistics()
    sizes = row_profile.count_independent_rows(scan, totals, weight_kind)
    total_norms = fits.total_norm[:, 0] / grams.response_scales
    candidates = Candidates(
        np.arange(terms.degree + 1),
        fits.residual_norm / grams.response_scales[:, None],
        fits.rank,
        sizes.counts,
        compute_exact_fit_tolerance(total_norms, grams.response_means, totals.weight_sum),
        terms.numeric_count == 1,
        row_profile.count_rows_with_copies(totals, weight_kind),
    )
    bounds, lag_sums = bound_degrees(candidates), None
    if variable is not None and row_profile.count_series_steps(scan).any():
        leading = terms.truncate(int(bounds.bic_indices.max()))
        coefficients = factorization.coefficients[:, : leading.size, : leading.size].copy()
        lag_sums = sum_lagged_residuals(leading, grams.bases, coefficients, rows, segment_offsets, variable)

    def cross_validate(count: int) -> FloatArray:
        weighted = row_profile.convert_counts_to_weights(batch) if weight_kind == WeightKind.COUNTS else batch
        errors = grams.cross_validate(factorization, create_row_view(weighted), segment_offsets, count)
        if sizes.is_collapsed.any():
            (sample,) = row_profile.open_sample(scan, batch.schema).iter_batches()
            sample_errors = grams.cross_validate(factorization, create_row_view(sample), scan.offsets, count)
            errors[sizes.is_collapsed] = sample_errors[sizes.is_collapsed]
        if sizes.has_frequencies.any():
            repeat_errors = grams.cross_validate(factorization, rows, segment_offsets, count)
            errors[sizes.has_frequencies] = repeat_errors[sizes.has_frequencies]
        return errors

    return select_degrees(candidates, cross_validate, row_profile.create_serial_correlation(scan, lag_sums), bounds)
