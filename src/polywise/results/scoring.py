"""How well a model predicts given rows."""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from polywise.data.batch import Batch
from polywise.data.pipeline import BatchPipeline
from polywise.design.encoding import create_row_view
from polywise.errors import InputError
from polywise.numerics.gram.column_moments import accumulate_column_moments, compute_column_moments
from polywise.numerics.gram.gram import Gram
from polywise.numerics.kernels.row_blocks import InvalidRowError
from polywise.results.fit_result import FitResult
from polywise.results.goodness_of_fit import compute_explained_fraction
from polywise.results.prediction import Predictor


class Scores(NamedTuple):
    """In the units of y. `mean_error` is prediction minus y, and `variance` is that of the predictions."""

    r2: float
    rmse: float
    mse: float
    mae: float
    mean_error: float
    variance: float
    n: int | float


def score_rows(result: FitResult, rows: BatchPipeline) -> tuple[Scores, int]:
    """The scores on rows of the user's columns and of y in its own units; and how many had a missing value."""
    predictor, transform = Predictor(result, should_warn=False), result.design.encoding.response

    def accumulate_errors(batch: Batch) -> Gram:
        assert batch.y is not None
        fitted = predictor.evaluate(batch).fitted
        fitted = transform.apply_inverse(fitted) if transform else fitted
        with np.errstate(invalid="ignore"):
            errors = fitted - batch.y
        try:
            return accumulate_column_moments(create_row_view(batch._replace(x=[fitted, errors, abs(errors)])))
        except InvalidRowError:
            batch.check_values()
            raise InputError("Some predictions overflow. Omit the rows far outside the fitted range.") from None

    grams: list[Gram] = []
    weight_kind = result.schema.weight_kind
    for batch in rows.iter_slices():
        grams, weight_kind = [reduce(Gram.merge, [*grams, accumulate_errors(batch)])], batch.schema.weight_kind
    if not grams or not (totals := grams[0].totals).row_count:
        raise InputError("There are no complete rows to evaluate. Check the columns that you chose.")
    (_, bias, mae, _), (fitted_sd, error_sd, _, y_sd) = compute_column_moments(grams[0]).tolist()
    rmse = math.hypot(bias, error_sd)
    r2 = float(compute_explained_fraction(rmse, y_sd))
    scores = Scores(r2, rmse, rmse * rmse, mae, bias, fitted_sd * fitted_sd, totals.count_observations(weight_kind))
    return scores, math.ceil(totals.dropped_count)
