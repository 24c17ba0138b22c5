"""A `FitResult` as a record of the current version, and back."""

import math
from typing import Any

import numpy as np
from msgspec.structs import asdict

from polywise.array_types import DOUBLE_DOUBLE, DoubleDoubleArray, WeightKind
from polywise.data.column_format import ColumnFormat
from polywise.data.schema import NO_FORMAT, Column, Schema
from polywise.design.design_spec import DesignSpec
from polywise.design.encoding import Encoding
from polywise.design.expression import format_expression
from polywise.design.parser import parse_canonical_expression
from polywise.design.response import ResponseTransform
from polywise.numerics.basis.term_set import TermSet, create_covering_term_set
from polywise.numerics.records import NODE, SCALE, Basis, Range, RowTotals
from polywise.numerics.solvers.lasso import Lasso
from polywise.numerics.solvers.ridge import Ridge
from polywise.numerics.solvers.solution import Solution
from polywise.results.coefficients import compute_coefficients, list_coefficient_names
from polywise.results.fit_result import FitMethod, FitResult, LinearContinuation
from polywise.results.selection import PenaltyStep
from polywise.serialization.container import require_valid
from polywise.serialization.covariance import restore_covariance, to_covariance_record
from polywise.serialization.objective import restore_loss_statistics, restore_objective, to_objective_record
from polywise.serialization.selection import restore_step, to_step_record
from polywise.serialization.version2 import Axis, ContinuationRecord, FormatRecord, ModelRecord, Pairs, PenaltyRecord

_PENALTIES = {penalty.name: penalty for penalty in (Ridge, Lasso)}


def to_model_record(result: FitResult) -> ModelRecord:
    schema, encoding, method, solution = result.schema, result.design.encoding, result.method, result.solution
    axes = [_to_axis(result, index, column) for index, column in enumerate((*result.design.variables, schema.response))]
    weighting: Any = schema.weight_kind.argument
    penalty: Any = method.penalty
    continuation, null_polynomial = result.continuation, solution.null_polynomial
    return ModelRecord(
        terms=list_coefficient_names(result),
        coef=[value if math.isfinite(value) else None for value in compute_coefficients(result).tolist()],
        x=axes[: len(schema.columns)],
        y=axes[-1],
        named=schema.has_names,
        y_is_column=schema.y_is_column,
        skipped=schema.skipped,
        weighting=weighting,
        intercept=method.intercept,
        interactions=method.interactions,
        through=None if method.fixed_points is None else method.fixed_points.tolist(),
        reason=result.selection_reason,
        rows=result.totals.row_count,
        weight=result.totals.weight_sum,
        log_weight=result.totals.log_weight_sum,
        dropped=result.totals.dropped_count,
        y_mean=result.response_mean,
        rank=float(solution.rank),
        condition=solution.condition,
        residual_norm=solution.residual_norm,
        total_norm=solution.total_norm,
        baseline_norm=solution.baseline_norm,
        baseline_rank=solution.baseline_rank,
        monomials=solution.terms.monomials,
        estimated=solution.estimated,
        aliased=solution.aliased,
        coefficients=to_pairs(solution.coefficients),
        orthonormal=[to_pairs(row[:n]) for row, n in zip(solution.orthonormal, solution.support_lengths, strict=True)],
        derived=axes[len(schema.columns) : -1],
        response_expression=result.design.fitted_response_name if encoding.response else None,
        weight_expression=format_expression(encoding.weights) if encoding.weights else None,
        auxiliary=encoding.auxiliary,
        date_origins=encoding.date_origins,
        drop_rows=encoding.dropped_rows,
        implied=tuple(sorted(method.implied_monomials)),
        penalty=PenaltyRecord(penalty.name, penalty.alpha) if penalty else None,
        null_polynomial=None if null_polynomial is None else to_pairs(null_polynomial),
        missing_counts=result.missing_counts,
        level_weights=result.level_weights,
        objective=to_objective_record(result),
        selection=tuple(map(to_step_record, result.selection)),
        penalty_path=result.penalty_path,
        log_jacobian=result.log_jacobian if math.isfinite(result.log_jacobian) else None,
        continuation=ContinuationRecord(*(values.tolist() for values in continuation)) if continuation else None,
        covariance=to_covariance_record(result.covariance),
    )


def restore_result(record: ModelRecord) -> FitResult:
    """Kernels trust their input, so every size and index is checked here."""
    design, axes = _restore_design(record), [*record.x, *record.derived, record.y]
    terms = _restore_terms(record, tuple(len(variable.levels) for variable in design.variables))
    for point in record.through or ():
        require_valid(len(point) == len(axes), f"len(point) = {len(point)}, expected {len(axes)}")
        require_valid(
            all(point[v] in range(n) for v, n in enumerate(terms.level_counts) if n), "invalid level in a point"
        )
    level_counts = [count for count in terms.level_counts if count]
    require_valid(len(record.level_weights) in (0, len(level_counts)), "level_weights do not match the columns")
    require_valid(
        all(len(w) in (0, n) for w, n in zip(record.level_weights, level_counts, strict=False)), "invalid level_weights"
    )
    continuation = None
    if record.continuation:
        continuation = LinearContinuation(
            np.array(record.continuation.slopes), np.array(record.continuation.slope_variances)
        )
        require_valid({*map(len, continuation)} == {len(record.x)}, "continuation does not match the columns")
    points = None if record.through is None else np.array(record.through)
    penalty = _PENALTIES[record.penalty.name](record.penalty.alpha) if record.penalty else None
    return FitResult(
        design=design,
        method=FitMethod(
            record.intercept, record.interactions, frozenset(record.implied), points, penalty, restore_objective(record)
        ),
        solution=_restore_solution(record, terms, axes),
        totals=RowTotals(record.rows, record.weight, record.log_weight, record.dropped),
        ranges=Range(*np.array([axis.range for axis in axes]).T.copy()),
        response_mean=record.y_mean,
        selection_reason=record.reason,
        missing_counts=record.missing_counts,
        level_weights=record.level_weights,
        log_jacobian=math.nan if record.log_jacobian is None else record.log_jacobian,
        continuation=continuation,
        loss_statistics=restore_loss_statistics(record),
        selection=tuple(map(restore_step, record.selection)),
        penalty_path=tuple(map(PenaltyStep._make, record.penalty_path)),
        covariance=restore_covariance(record.covariance, len(record.orthonormal)),
    )


def to_pairs(numbers: DoubleDoubleArray) -> Pairs:
    return list(zip(numbers.real.tolist(), numbers.imag.tolist(), strict=True))


def restore_polynomials(polynomials: list[Pairs], term_count: int) -> DoubleDoubleArray:
    """[polynomial, term], with the trailing zeros that the file omits."""
    size = max(len(polynomials), *map(len, polynomials), 0)
    require_valid(size <= term_count, f"a list has {size} entries, for {term_count} terms")
    matrix = np.zeros((len(polynomials), term_count), DOUBLE_DOUBLE)
    for row, pairs in zip(matrix, polynomials, strict=True):
        row[: len(pairs)] = np.array(pairs, np.float64).reshape(-1).view(DOUBLE_DOUBLE)
    return matrix


def _to_axis(result: FitResult, index: int, column: Column) -> Axis:
    buffer, power = result.solution.basis.buffer, result.solution.terms.max_powers[index]
    (*nodes, last_node), scales = buffer[NODE, index, : power + 1].tolist(), buffer[SCALE, index, :power].tolist()
    offset = str(column.offset) if column.offset else "0"
    cell_format = None if column.format == NO_FORMAT else FormatRecord(**column.format._asdict())
    bounds = result.ranges.get_bounds(index)
    return Axis(column.name, column.kind, column.levels, bounds, nodes, scales, last_node, offset, cell_format)


def _restore_column(axis: Axis) -> Column:
    require_valid((axis.kind == "text") == bool(axis.levels), f"invalid levels of {axis.name!r}")
    is_in_range = all(abs(value + int(axis.offset)) < 2**63 for value in axis.range)
    require_valid(axis.kind != "date" or is_in_range, f"the dates of {axis.name!r} are out of range")
    cell_format = ColumnFormat(**asdict(axis.format)) if axis.format else NO_FORMAT
    return Column(axis.name, axis.kind, axis.levels, int(axis.offset), cell_format)


def _restore_design(record: ModelRecord) -> DesignSpec:
    columns, weight_kind = tuple(map(_restore_column, record.x)), WeightKind[record.weighting.upper()]
    schema = Schema(columns, _restore_column(record.y), weight_kind, record.named, record.y_is_column, record.skipped)
    names = [*schema.names, record.y.name, *record.auxiliary]
    response, weights = (
        text and parse_canonical_expression(text, names)
        for text in (record.response_expression, record.weight_expression)
    )
    encoding = Encoding(
        derived=tuple(parse_canonical_expression(axis.name, schema.names) for axis in record.derived),
        response=ResponseTransform(response) if response else None,
        weights=weights or None,
        weight_kind=weight_kind if weights else WeightKind.NONE,
        auxiliary=record.auxiliary,
        date_origins=record.date_origins,
        dropped_rows=record.drop_rows,
    )
    return DesignSpec(schema, encoding)


def _restore_terms(record: ModelRecord, level_counts: tuple[int, ...]) -> TermSet:
    for monomial in record.monomials:
        is_known = list(monomial) == sorted(monomial) and all(variable < len(level_counts) for variable in monomial)
        require_valid(is_known and all(monomial.count(v) == 1 for v in monomial if level_counts[v]), "invalid monomial")
    terms = create_covering_term_set(record.monomials, level_counts)
    require_valid(terms.monomials == record.monomials, "the monomials are out of order")
    require_valid({*record.aliased} <= {*record.estimated} <= {*range(terms.size)}, "a term index is out of range")
    return terms


def _restore_solution(record: ModelRecord, terms: TermSet, axes: list[Axis]) -> Solution:
    count = len(record.coefficients)
    require_valid(count == terms.size, f"len(coefficients) = {count}, expected {terms.size}")
    buffer = np.zeros((3, len(axes), max(terms.degree, 1) + 1))
    for index, (axis, power) in enumerate(zip(axes, terms.max_powers, strict=True)):
        require_valid(len(axis.nodes) == len(axis.scales) == power, f"the basis of {axis.name!r} is incomplete")
        buffer[NODE, index, : power + 1], buffer[SCALE, index, :power] = [*axis.nodes, axis.last_node], axis.scales
    null_polynomial = record.null_polynomial
    return Solution(
        terms,
        Basis(buffer),
        restore_polynomials([record.coefficients], terms.size)[0],
        restore_polynomials(record.orthonormal, terms.size),
        record.estimated,
        record.aliased,
        record.rank,
        record.condition,
        record.residual_norm,
        record.total_norm,
        record.baseline_norm,
        record.baseline_rank,
        None if null_polynomial is None else restore_polynomials([null_polynomial], terms.size)[0],
    )
