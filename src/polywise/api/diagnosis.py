"""`diagnose` and `check_calibration`: whether a fit can be trusted."""

from polywise.api.model import Model, get_fit_result
from polywise.data.input_types import ColumnLike, PredictorsLike, TableLike
from polywise.data.weights import create_weights
from polywise.design.model_rows import open_model_rows
from polywise.diagnostics.diagnosis import Diagnosis, create_diagnosis
from polywise.results.calibration_check import CalibrationCheck, compute_calibration_check


def diagnose(
    model: Model,
    x: PredictorsLike | None = None,
    y: ColumnLike | None = None,
    *,
    data: TableLike | None = None,
    weights: ColumnLike | None = None,
    sigma: ColumnLike | None = None,
    counts: ColumnLike | None = None,
) -> Diagnosis:
    """Compute residuals, influence, collinearity, lack of fit, and findings in plain sentences.

    Args:
        model: the result of `fit`.
        x, y, data, weights, sigma, counts: the rows that it was fitted to. The model remembers `drop_rows`, and
            weights that were an expression.

    Returns:
        A `Diagnosis`, whose parts are computed on first use.

    Raises:
        InputError: if these are not the model's rows, or can be read only once.

    >>> from polywise import fit
    >>> x, y = range(8), [0.1, 0.9, 2.1, 2.9, 9.0, 5.1, 5.9, 7.1]
    >>> diagnose(fit(x, y, degree=1), x, y).findings[0][:19]
    'Row 5 is an outlier'
    """
    result = get_fit_result(model, "diagnose")
    rows = open_model_rows(result.design, x, y, data, create_weights(weights, sigma, counts), is_training=True)
    return create_diagnosis(result, rows)


def check_calibration(
    model: Model,
    x: PredictorsLike | None = None,
    y: ColumnLike | None = None,
    *,
    data: TableLike | None = None,
    weights: ColumnLike | None = None,
    sigma: ColumnLike | None = None,
    counts: ColumnLike | None = None,
) -> CalibrationCheck:
    """Back-calculate the standards of a calibration curve, and compute its limits of detection and quantification.

    Args:
        model: a fit on one numeric column.
        x, y, data, weights, sigma, counts: the standards, as in `diagnose`.

    Returns:
        `.standards`, a table with `x`, `n`, `mean`, `recovery` and `rsd` (both in %) for each distinct x; and
        `.lod` and `.loq`, which are 3.3 and 10 residual standard deviations over the slope, at the lowest standard.

    Raises:
        InputError: if the model has other columns, or had weights that are not given again.
    """
    result, row_weights = get_fit_result(model, "check_calibration"), create_weights(weights, sigma, counts)
    rows = open_model_rows(result.design, x, y, data, row_weights, is_encoded=False, is_training=True)
    return compute_calibration_check(result, rows)
