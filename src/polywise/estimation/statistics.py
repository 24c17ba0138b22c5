"""The sufficient statistics of a fit. Batches, files, folds and partitions all merge as these."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from itertools import compress, zip_longest
from typing import Any, NamedTuple

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE_ROUNDOFF, FloatArray, WeightKind
from polywise.data.batch import Batch
from polywise.data.column_names import resolve_column_name
from polywise.data.parsing.letter_case import fold_label_case
from polywise.data.pipeline import BatchPipeline
from polywise.data.schema import Column, Schema, format_level, merge_columns, normalize_level
from polywise.design.encoding import Encoding, create_row_view
from polywise.errors import InputError
from polywise.estimation.passes import map_reduce_batches
from polywise.estimation.row_hashes import count_folds, hash_rows, scan_distinct_rows
from polywise.estimation.spec import FitSpec
from polywise.formatting import format_counts, format_names
from polywise.numerics.basis.term_set import create_term_set
from polywise.numerics.evaluation.row_scan import RowScan
from polywise.numerics.gram.gram import Gram
from polywise.numerics.gram.precision_policy import compute_gram
from polywise.numerics.kernels.row_blocks import InvalidRowError


class SufficientStatistics(NamedTuple):
    """Every level has its terms, and dates count from a fixed epoch: the solve picks the reference and the origin."""

    schema: Schema  # of the encoded rows
    gram: Gram
    input_row_count: int = 0  # used or not
    missing_counts: tuple[tuple[str, int], ...] = ()  # by column
    log_jacobian: float = 0.0  # of the response's transform, summed over the observations
    # For a selection on rows that are read once:
    scan: RowScan | None = None  # counts the distinct rows
    folds: tuple[SufficientStatistics | None, ...] = ()  # each with its own schema; None for a fold without rows

    @property
    def observation_count(self) -> int | float:
        return self.gram.totals.count_observations(self.schema.weight_kind)

    def merge(self, other: SufficientStatistics) -> SufficientStatistics:
        check_compatible(self.schema, other.schema)
        # A column of only missing values has no kind, and leaves no row to use.
        schema = self.schema if self.gram.totals.row_count else other.schema
        first, second = self, other
        if self.gram.totals.row_count and other.gram.totals.row_count:
            columns = tuple(map(merge_columns, self.schema.columns, other.schema.columns))
            schema = schema._replace(columns=columns, response=merge_columns(schema.response, other.schema.response))
            first, second = self.convert_schema(schema), other.convert_schema(schema)
        missing_counts = Counter(dict(self.missing_counts)) + Counter(dict(other.missing_counts))
        return SufficientStatistics(
            schema,
            first.gram.merge(second.gram),
            self.input_row_count + other.input_row_count,
            tuple(missing_counts.items()),
            self.log_jacobian + other.log_jacobian,
            self.scan and other.scan and self.scan.merge(other.scan),
            tuple(a.merge(b) if a and b else a or b for a, b in zip_longest(self.folds, other.folds)),
        )

    def convert_schema(self, schema: Schema) -> SufficientStatistics:
        """The same rows, with the levels and the offsets of `schema`."""
        if schema == self.schema:
            return self
        gram = self.gram
        pairs = list(zip((*self.schema.columns, self.schema.response), (*schema.columns, schema.response), strict=True))
        if any(old.offset != new.offset for old, new in pairs):
            gram = gram.shift(np.array([float(old.offset - new.offset) for old, new in pairs]))
        if any(old.levels != new.levels for old, new in pairs):
            old_levels = {variable: _find_levels(new, old) for variable, (old, new) in enumerate(pairs)}
            gram = gram.select_terms(create_term_set(gram.terms.monomials, schema.level_counts), old_levels)
        return self._replace(schema=schema, gram=gram)

    def get_level_weights(self, variable: int) -> FloatArray:
        """The sum of the weights at each level; empty if the variable has no indicators."""
        indices = self.gram.terms.slices.get((variable,), ()) if self.schema.columns[variable].levels else ()
        return self.gram.matrix.diagonal().real[list(indices)]


def accumulate_statistics(rows: BatchPipeline, spec: FitSpec, extended_precision: bool = False) -> SufficientStatistics:
    """One pass over the rows."""
    return map_reduce_batches(
        rows, lambda batch: compute_statistics(batch, spec, extended_precision), SufficientStatistics.merge
    )


def compute_statistics(batch: Batch, spec: FitSpec, extended_precision: bool = False) -> SufficientStatistics:
    terms, encoding = spec.create_term_set(batch.schema), spec.request.encoding
    try:
        gram = compute_gram(create_row_view(batch), terms, extended_precision)
    except InvalidRowError:
        batch.check_values()
        raise
    if gram.relative_error > DOUBLE_DOUBLE_ROUNDOFF and _is_constrained_far_from_mean(gram, spec, batch.schema):
        gram = compute_gram(create_row_view(batch), terms, extended_precision=True)
    missing_counts = count_missing_values(batch, encoding) if gram.totals.dropped_count else ()
    log_jacobian = float(compute_log_jacobians(batch, encoding).sum()) if encoding.response else 0.0
    statistics = SufficientStatistics(batch.schema, gram, batch.size, missing_counts, log_jacobian)
    return _add_row_sketch(statistics, batch, spec) if spec.is_read_once else statistics


def finalize_statistics(statistics: SufficientStatistics, spec: FitSpec) -> SufficientStatistics:
    """The statistics to solve: validated, without the levels of dropped rows, and with each reference level first."""
    check_dropped_rows(spec.request.encoding, statistics.input_row_count)
    _validate_totals(statistics)
    if not statistics.gram.terms.has_indicators and not spec.options.reference:
        return statistics
    columns = list(statistics.schema.columns)
    for variable, column in enumerate(columns):
        if len(weights := statistics.get_level_weights(variable)):
            columns[variable] = column._replace(levels=tuple(compress(column.levels, weights != 0)))
    return statistics.convert_schema(
        statistics.schema._replace(columns=apply_reference(columns, spec.options.reference))
    )


def apply_reference(columns: Sequence[Column], reference: Sequence[tuple[Any, object]]) -> tuple[Column, ...]:
    """Move each reference level to the front."""
    by_name = {column.name: column for column in columns}
    for key, value in reference:
        column = by_name[resolve_column_name(key, list(by_name))]
        if not column.is_categorical:
            raise InputError(f"reference names {column.name!r}, which is not categorical. List it in categorical.")
        label = format_level(value)
        matches = [level for level in column.levels if normalize_level(level) == normalize_level(label)]
        if not matches:
            raise InputError(
                f"reference: {column.name!r} has no level {label!r}. Its levels are {format_names(column.levels)}."
            )
        first = label if label in matches else matches[0]
        by_name[column.name] = column._replace(levels=(first, *(level for level in column.levels if level != first)))
    return tuple(by_name.values())


def check_dropped_rows(encoding: Encoding, row_count: int) -> None:
    if encoding.dropped_rows and encoding.dropped_rows[-1] > row_count:
        raise InputError(
            f"drop_rows names row {encoding.dropped_rows[-1]:,}, but there are {row_count:,} rows, counted from 1."
        )


def count_missing_values(batch: Batch, encoding: Encoding) -> tuple[tuple[str, int], ...]:
    """By column, apart from the rows of `drop_rows`."""
    schema, column_count = batch.schema, len(batch.x) - len(encoding.derived)
    columns = dict(zip(schema.names[:column_count], batch.x, strict=False))
    masked_count = sum(batch.first_row < number <= batch.first_row + batch.size for number in encoding.dropped_rows)
    named = {schema.weight_kind.argument: batch.weight} | columns | {schema.response.name: batch.y}
    counts = {name: int(np.isnan(values).sum()) - masked_count for name, values in named.items() if values is not None}
    return tuple((name, count) for name, count in counts.items() if count)


@np.errstate(divide="ignore", invalid="ignore")
def compute_log_jacobians(batch: Batch, encoding: Encoding) -> FloatArray:
    """What the response's transform adds to each row's log-likelihood."""
    assert batch.y is not None
    assert encoding.response is not None
    weights = batch.compute_weights()
    terms = -np.log(np.abs(encoding.response.differentiate_inverse(batch.y)))
    return np.where(weights > 0, terms * weights if batch.schema.weight_kind == WeightKind.COUNTS else terms, 0)


def _add_row_sketch(statistics: SufficientStatistics, batch: Batch, spec: FitSpec) -> SufficientStatistics:
    """What a selection would otherwise get from a second pass."""
    if spec.cross_validates_penalty:
        fold_count = count_folds(len(statistics.gram.terms.monomials))
        folds = hash_rows(batch) % fold_count
        parts = (batch.take_rows(np.flatnonzero(folds == fold)) for fold in range(fold_count))
        spec = spec._replace(is_read_once=False)
        statistics = statistics._replace(folds=tuple(compute_statistics(p, spec) if p.size else None for p in parts))
    elif not (spec.selects_degree or spec.options.select):
        return statistics
    return statistics._replace(scan=scan_distinct_rows(batch))


def _find_levels(new: Column, old: Column) -> list[int]:
    """The index in `old` of each level of `new`, or -1."""
    get_key = fold_label_case if new.merges_case else str
    indices = {get_key(level): index for index, level in enumerate(old.levels)}
    return [indices.get(get_key(level), -1) for level in new.levels]


def check_compatible(first: Schema, second: Schema) -> None:
    if first.names != second.names:
        raise InputError(
            f"These rows have the columns {format_names(second.names)}, but earlier ones had "
            f"{format_names(first.names)}. Give the same columns in the same order."
        )
    if first.weight_kind != second.weight_kind:
        earlier, later = (
            schema.weight_kind.argument if schema.weight_kind else "no weights" for schema in (first, second)
        )
        raise InputError(f"Earlier rows had {earlier}, and these have {later}. Use one kind for all.")


def _validate_totals(statistics: SufficientStatistics) -> None:
    totals = statistics.gram.totals
    if not totals.row_count:
        cause = "none has a weight above 0" if statistics.schema.weight_kind else "the columns are empty"
        if totals.dropped_count:
            counts = format_counts(statistics.missing_counts)
            cause = f"each has a missing value ({counts})" if counts else "drop_rows names them all"
        raise InputError(f"There are no rows to fit: {cause}. Check the columns that you chose.")
    if not 1e-200 < totals.weight_sum < 1e200:
        raise InputError("The weights are too large or too small to sum. Rescale them, with y if they are sigma.")


def _is_constrained_far_from_mean(gram: Gram, spec: FitSpec, schema: Schema) -> bool:
    """Whether constraints lie so far from y that float64 sums, enough for a free fit, would cost digits."""
    options = spec.options
    targets = [] if spec.encoded_points is None else spec.encoded_points[:, -1].tolist()
    if options.through:
        targets = spec.create_design(schema).encode_response(np.array([float(p[-1]) for p in options.through])).tolist()
    targets += [0.0] * (not options.intercept)
    if not targets:
        return False
    distance = max(abs(target - gram.response_mean) for target in targets)
    error = gram.relative_error * gram.factorization.get_statistics().condition ** 2 * distance
    return bool(error * math.sqrt(gram.totals.weight_sum) > 1e-10 * gram.total_norm)
