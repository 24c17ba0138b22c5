"""Recoveries, repeatability and limits of a calibration curve."""

from dataclasses import dataclass

import numpy as np

from polywise.array_types import WeightKind
from polywise.data.batch import Batch, concatenate_batches
from polywise.data.pipeline import BatchPipeline
from polywise.errors import InputError
from polywise.formatting import format_names
from polywise.results.conditional import ConditionalModel
from polywise.results.evaluation import compute_gradient
from polywise.results.fit_result import FitResult
from polywise.results.inversion import Inverter
from polywise.table import Table

_LOD_FACTOR, _LOQ_FACTOR = 3.3, 10.0  # residual standard deviations


@dataclass(frozen=True, repr=False)
class CalibrationCheck:
    """`standards` has `x`, `n`, `mean` (back-calculated), `recovery` and `rsd` (both in %) for each distinct x."""

    standards: Table
    lod: float
    loq: float

    def __repr__(self) -> str:
        return f"{self.standards!r}\n\n{self.describe_limits()}"

    def describe_limits(self) -> str:
        return f"Limit of detection (LOD) {self.lod:.4g}; limit of quantification (LOQ) {self.loq:.4g}."


def compute_calibration_check(result: FitResult, rows: BatchPipeline) -> CalibrationCheck:
    """`rows` have the user's column, and y in its own units."""
    schema = result.schema
    if [column.kind for column in schema.columns] != ["number"]:
        raise InputError(
            f"A calibration check requires a model of one numeric column, got {format_names(schema.names)}."
        )
    parts = list(rows.iter_batches())
    for part in parts:
        part.check_values()
    if not any(part.compute_weights().any() for part in parts):
        raise InputError("There are no complete standards. Check the columns that you chose.")
    batch = concatenate_batches([part.take_rows(part.compute_weights() > 0) for part in parts])
    assert batch.y is not None
    x, offset = batch.x[0].astype(np.float64), float(schema.columns[0].offset)
    targets = result.design.encode_response(batch.y + float(schema.response.offset))
    indices, roots = Inverter(ConditionalModel(result, None), 0).find_roots(targets, extrapolate=True)
    farthest_first = np.argsort(-np.abs(roots - x[indices]), kind="stable")
    found = np.full(batch.size, np.nan)
    found[indices[farthest_first]] = roots[farthest_first] + offset  # of several roots, the nearest is written last

    levels, groups = np.unique(x + offset, return_inverse=True)
    counts = batch.compute_weights() if batch.schema.weight_kind == WeightKind.COUNTS else np.ones(batch.size)
    n = np.bincount(groups, counts)
    means = np.bincount(groups, counts * found) / n
    with np.errstate(divide="ignore", invalid="ignore"):
        sd = np.sqrt(np.bincount(groups, counts * (found - means[groups]) ** 2) / np.where(n > 1, n - 1, np.nan))
        recovery, rsd = (np.where(levels != 0, 100 * ratio, np.nan) for ratio in (means / levels, sd / np.abs(means)))
        sd_of_x = _compute_lowest_sd(result, batch.take_rows(groups == 0)) / abs(
            compute_gradient(result, [x[[x.argmin()]]], [0])[0, 0]
        )
    columns = {
        "x": levels,
        "n": n.astype(np.int64) if (n % 1 == 0).all() else n,
        "mean": means,
        "recovery": recovery,
        "rsd": rsd,
    }
    return CalibrationCheck(Table(columns), float(_LOD_FACTOR * sd_of_x), float(_LOQ_FACTOR * sd_of_x))


def _compute_lowest_sd(result: FitResult, lowest: Batch) -> float:
    """The residual standard deviation of one observation of the lowest standard."""
    kind = result.schema.weight_kind
    if kind in (WeightKind.NONE, WeightKind.COUNTS):
        return result.residual_sd
    if lowest.schema.weight_kind != kind:
        raise InputError(
            f"The model was fitted with {kind.argument}, so the limits need them too. Pass {kind.argument}=."
        )
    return (1.0 if kind == WeightKind.SIGMA else result.residual_sd) / float(np.sqrt(lowest.compute_weights().mean()))
