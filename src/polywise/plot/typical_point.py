"""The values at which a plot holds the columns that it does not show."""

import numpy as np

from polywise.plot.sampling import Sample
from polywise.results.evaluation import evaluate_columns
from polywise.results.fit_result import FitResult

_MAX_RELATIVE_LEVERAGE = 2.0  # times the mean leverage of the rows


def find_typical_point(result: FitResult, sample: Sample | None) -> list[float]:
    """Stored values: each column's median or most frequent level; without rows, its midpoint or first level.

    In a mixture, say, no row is near all the medians and the fit is arbitrary there. A central row then replaces them.
    """
    columns = result.schema.columns
    if sample is None:
        return [0.0 if c.is_categorical else sum(result.ranges.get_bounds(i)) / 2 for i, c in enumerate(columns)]
    x, is_categorical = np.array(sample.rows.x), np.array([column.is_categorical for column in columns])
    point = np.median(x, axis=1)
    point[is_categorical] = [np.bincount(codes.astype(int)).argmax() for codes in x[is_categorical]]
    if len(result.active_columns) > 1:
        leverage = evaluate_columns(result, list(np.column_stack([point, x])), with_leverage=True).leverage
        if not leverage[0] <= _MAX_RELATIVE_LEVERAGE * leverage[1:].mean():  # NaN outside an expression's domain
            deviations = np.abs(x - point[:, None]) / np.maximum(np.ptp(x, axis=1, keepdims=True), 1e-300)
            distances = np.where(is_categorical[:, None], deviations > 0, deviations)[result.active_columns].sum(axis=0)
            point = x[:, np.where(leverage[1:] <= np.median(leverage[1:]), distances, np.inf).argmin()]
    return point.tolist()  # type: ignore[no-any-return]
