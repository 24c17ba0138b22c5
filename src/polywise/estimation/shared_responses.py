"""Plain least-squares fits of many responses in memory: one pass and one factorization for those with the same rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polywise.array_types import Array, IntArray
from polywise.data.batch import Batch
from polywise.data.offsets import has_large_values
from polywise.data.pipeline import BatchPipeline
from polywise.data.schema import Column
from polywise.design.encoding import create_row_view
from polywise.errors import InputError
from polywise.estimation.estimator import estimate_model
from polywise.estimation.response_plans import ResponsePlans
from polywise.estimation.spec import FitSpec
from polywise.estimation.statistics import SufficientStatistics, compute_statistics, finalize_statistics
from polywise.numerics.gram.cross_products import sum_cross_products
from polywise.numerics.gram.shared_gram import SharedFits, SharedGram
from polywise.numerics.kernels.row_blocks import RowView
from polywise.results.coefficients import list_coefficient_names
from polywise.results.fit_result import FitResult
from polywise.results.goodness_of_fit import compute_explained_fraction
from polywise.results.group_statistics import GroupStatistics

# The shared Gram matrix is summed in double-double, which costs about as much as this many fits in float64.
MIN_SHARED_COUNT = 10
# Any other option, present or future, sends each response through `estimate_model` with its rows.
_SHARED_OPTIONS = frozenset({"degree", "interactions", "terms", "categorical", "exclude", "reference", "transforms"})


class ResponseColumns(NamedTuple):
    """The values of the responses, as the kernels read them."""

    values: Array | Sequence[Array]  # [response, row]; it keeps alive the memory that `layout` points to
    layout: IntArray  # as in `RowView`
    descriptions: Sequence[Column]

    def get_row(self, row: int, indices: IntArray) -> Array:
        if isinstance(self.values, np.ndarray):
            return np.asarray(self.values[:, row][indices], np.float64)
        return np.array([self.values[index][row] for index in indices], np.float64)


class SharedFit(NamedTuple):
    """The fits of some of the responses. It holds no rows."""

    indices: IntArray  # of the responses
    positions: IntArray  # of the same responses in `grams`
    descriptions: Sequence[Column]  # of all the responses
    spec: FitSpec
    template: SufficientStatistics
    grams: SharedGram
    statistics: GroupStatistics

    def create_result(self, member: int) -> FitResult:
        template, response = self.template, self.descriptions[self.indices[member]]
        renames = {template.schema.response.name: response.name}
        statistics = template._replace(
            schema=template.schema._replace(response=response),
            gram=self.grams.create_gram(int(self.positions[member])),
            missing_counts=tuple((renames.get(name, name), count) for name, count in template.missing_counts),
        )
        return estimate_model(None, self.spec, statistics)


def supports_shared_fit(plans: ResponsePlans) -> bool:
    rows, spec = plans.first
    if not (plans.shares_design and rows.is_in_memory and len(plans.responses.keys) >= MIN_SHARED_COUNT):
        return False
    is_plain = spec.options.has_defaults_except(_SHARED_OPTIONS)
    return is_plain and not (spec.selects_degree or spec.request.selects_weights)


def fit_shared_responses(plans: ResponsePlans) -> list[SharedFit]:
    """A fit for each large set of responses with the same missing rows. The other responses must be fitted alone."""
    (batch,), spec, columns = plans.first.rows.iter_batches(), plans.first.spec, _read_columns(plans)
    # The placeholder for the responses gets a name that no column has.
    batch = batch._replace(schema=batch.schema._replace(response=Column("\0")))
    is_pending = np.ones(len(columns.layout), bool)
    if not isinstance(columns.values, np.ndarray):
        is_pending &= [not description.offset for description in columns.descriptions]
    fits = _fit_same_rows(batch._replace(y=np.broadcast_to(0.0, batch.size)), spec, columns, np.flatnonzero(is_pending))
    for fit in fits:
        is_pending[fit.indices] = False
    indices_by_mask: dict[bytes, list[int]] = {}
    for index in np.flatnonzero(is_pending).tolist():
        if (is_missing := np.isnan(columns.values[index])).any():
            indices_by_mask.setdefault(np.packbits(is_missing).tobytes(), []).append(index)
    for indices in indices_by_mask.values():
        if len(indices) >= MIN_SHARED_COUNT:
            placeholder = np.where(np.isnan(columns.values[indices[0]]), np.nan, 0.0)
            fits += _fit_same_rows(batch._replace(y=placeholder), spec, columns, np.array(indices))
    return fits


def _read_columns(plans: ResponsePlans) -> ResponseColumns:
    matrix, count = plans.responses.matrix, len(plans.responses.keys)
    if type(matrix) is np.ndarray and matrix.dtype.kind in "iu" and not has_large_values(matrix):
        matrix = matrix.astype(np.float64)
    if type(matrix) is np.ndarray and matrix.dtype in (np.float64, np.float32):
        layout = np.repeat(RowView([matrix[:, 0]]).layout, count, axis=0)
        layout[:, 0] += matrix.strides[1] * np.arange(count)
        return ResponseColumns(matrix.T, layout, [Column("y")] * count)
    fields = [plans.first.source.x[0], *map(plans.responses.get_field, range(count))]  # x fixes the number of rows
    (batch,) = BatchPipeline(replace(plans.first.source, x=fields, y=None, response_count=count)).iter_batches()
    view = RowView(batch.x[1:])
    return ResponseColumns(view.columns, view.layout, batch.schema.columns[1:])


@np.errstate(all="ignore")  # the sums of a response that is not finite are discarded
def _fit_same_rows(batch: Batch, spec: FitSpec, columns: ResponseColumns, indices: IntArray) -> list[SharedFit]:
    """At most one fit: of those of `indices` that are missing exactly where the placeholder `batch.y` is."""
    if len(indices) < MIN_SHARED_COUNT:
        return []
    try:
        template = finalize_statistics(compute_statistics(batch, spec, extended_precision=True), spec)
        result = estimate_model(None, spec, template)
    except InputError:  # each response's own fit reports it, or has other rows and succeeds
        return []
    terms = template.gram.terms
    if result.solution.aliased or result.coding.transfers or spec.create_constraints(template.schema, terms).excluded:
        return []
    batch = batch.align_columns(template.schema.columns, "nan")
    is_uniform = batch.weight is None and not template.gram.totals.dropped_count
    center_row = batch.size // 2 if is_uniform else int(batch.compute_weights().argmax())
    centers = columns.get_row(center_row, indices)
    products = sum_cross_products(create_row_view(batch), template.gram, columns.layout[indices], centers)
    grams = SharedGram(template.gram, products)
    fits = grams.solve_responses(result.scaling)
    missing_count = dict(template.missing_counts).get(template.schema.response.name, 0)
    positions = np.flatnonzero((fits.is_accurate & (products.missing_counts == missing_count))[: len(indices)])
    if not len(positions):
        return []
    statistics = _create_statistics(result, fits, positions)
    return [SharedFit(indices[positions], positions, columns.descriptions, spec, template, grams, statistics)]


def _create_statistics(template: FitResult, fits: SharedFits, positions: IntArray) -> GroupStatistics:
    """The degree, the counts and the origins of dates are those of the placeholder's fit."""
    common = GroupStatistics.from_result(template).take_groups(np.zeros_like(positions))
    residual_norms = fits.statistics.residual_norm[positions]
    terms = zip(list_coefficient_names(template), template.coding.reported, strict=True)
    return common._replace(
        r2=compute_explained_fraction(residual_norms, fits.statistics.total_norm[positions]),
        rmse=residual_norms / np.sqrt(template.totals.weight_sum),
        coefficients=common.coefficients | {name: fits.coefficients[positions, term] for name, term in terms},
    )
