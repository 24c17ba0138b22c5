"""Predictions of each row by the fit of its group."""

from typing import NamedTuple

import numpy as np

from polywise.array_types import BoolArray, FloatArray, IntArray, WeightKind
from polywise.data.batch import Batch
from polywise.data.source import BatchSource
from polywise.numerics.evaluation.segments import evaluate_segments
from polywise.numerics.kernels.row_blocks import RowView
from polywise.numerics.solvers.solution import is_float64_sufficient
from polywise.results.extrapolation import find_outside_stacked_rows, screen_segments, widen_stacked_ranges
from polywise.results.group_stack import GroupStack
from polywise.results.grouped_result import GroupedResult, GroupSegments
from polywise.results.inference import compute_critical_value
from polywise.results.prediction import Predictor, compute_observation_variance


class _StackedRows(NamedTuple):
    """The rows of a batch that the fits of one stack have evaluated."""

    stack: GroupStack
    fits: IntArray
    positions: IntArray  # of the segment of each of `fits`
    may_warn: BoolArray  # for each of `fits`


class GroupPredictor:
    """Predicts batch after batch. Stacked fits are evaluated together, and `Predictor` takes the rest."""

    def __init__(self, groups: GroupedResult, source: BatchSource) -> None:
        self._groups, self._source, self._should_warn = groups, source, True

    def predict_values(self, batch: Batch) -> FloatArray:
        """[1, row]. It warns of extrapolation at most once."""
        order, segments = located = self._groups.locate_rows(self._source, batch)
        (fitted, _), parts = self._evaluate_stacks(batch, located, False)
        values = self._groups.stacks[0].design.decode_response(fitted) if parts else fitted
        is_predicted, may_warn = np.zeros((2, len(segments)), bool)
        for part in parts:
            is_predicted[part.positions], may_warn[part.positions] = True, part.may_warn
        for index in np.flatnonzero(~is_predicted | may_warn & self._should_warn).tolist():
            if self._should_warn or not is_predicted[index]:
                located = GroupSegments(order, segments[index : index + 1])
                for result, rows, part_batch in self._groups.split_batch(self._source, batch, located):
                    predictor = Predictor(result, self._should_warn, self._source.unseen)
                    values[rows] = predictor.predict_values(part_batch)[0]
                    self._should_warn &= not predictor.has_warned
        return values[None]

    def predict_flagged(self, batch: Batch, kind: str | None, level: float) -> tuple[FloatArray, BoolArray]:
        """As `Predictor.predict_flagged`."""
        order, segments = located = self._groups.locate_rows(self._source, batch)
        (fitted, leverages), parts = self._evaluate_stacks(batch, located, bool(kind))
        values, is_outside = np.full((3 if kind else 1, batch.size), np.nan), np.zeros(batch.size, bool)
        is_remaining = np.ones(len(segments), bool)
        for stack, fits, positions, _ in parts:
            is_remaining[positions] = False
            rows, lengths = _list_segment_rows(GroupSegments(order, segments[positions]))
            part = batch.take_rows(rows)
            is_outside[rows] = find_outside_stacked_rows(stack, fits.repeat(lengths), part.x)
            values[0, rows] = stack.design.decode_response(fitted[rows])
            if kind:
                first = stack.create_result(fits[0])  # the variance of an observation depends on the design alone
                variances = compute_observation_variance(first, part, values[0, rows]) if kind == "prediction" else 0
                half_widths = _compute_half_widths(stack, fits, level).repeat(lengths)
                values[1:, rows] = stack.design.decode_interval(
                    fitted[rows], half_widths * np.sqrt(leverages[rows] + variances)
                )
        remaining = GroupSegments(order, segments[is_remaining])
        for result, rows, part in self._groups.split_batch(self._source, batch, remaining, kind):
            values[:, rows], is_outside[rows] = Predictor(result, False, self._source.unseen).predict_flagged(
                part, kind, level
            )
        return values, is_outside

    def _evaluate_stacks(
        self, batch: Batch, located: GroupSegments, with_intervals: bool
    ) -> tuple[FloatArray, list[_StackedRows]]:
        """[fitted value or leverage, row], which is NaN for the rows of other fits; and what each stack evaluated."""
        (order, segments), out, parts = located, np.full((2, batch.size), np.nan), []
        if not self._groups.stacks:
            return out, []
        highest = max(
            self._groups.stacks, key=lambda stack: stack.solutions.terms.degree
        ).create_highest_degree_result()
        variables = highest.design.encode_columns(batch.x, batch.first_row, highest.unused_variables)
        rows = RowView(variables if order is None else [values[order] for values in variables])
        positions = np.full(len(self._groups.statistics.n), -1)
        positions[segments[:, 0]] = np.arange(len(segments))
        for stack in self._groups.stacks:
            is_selected = (positions[stack.groups] >= 0) & _is_float64_sufficient(stack)
            if with_intervals:
                is_selected &= (stack.correlations == 0) & (stack.observation_counts > stack.solutions.ranks)
            if not (is_varying := stack.solutions.degrees > 0).all() and not batch.find_complete_rows().all():
                is_selected &= is_varying  # the kernel would give NaN for a missing value that a constant does not read
            if len(fits := np.flatnonzero(is_selected)):
                selected = positions[stack.groups[fits]]
                bounds = np.column_stack([fits, segments[selected, 1:]])
                extremes = evaluate_segments(stack.solutions, rows, bounds, widen_stacked_ranges(stack), out)
                parts.append(_StackedRows(stack, fits, selected, screen_segments(stack, fits, *extremes)))
        if order is not None:
            for values in out[: 1 + with_intervals]:
                values[order] = values.copy()
        return out, parts


def _list_segment_rows(located: GroupSegments) -> tuple[IntArray, IntArray]:
    """The indices of the rows, segment after segment; and the length of each segment."""
    starts, lengths = located.segments[:, 1], located.segments[:, 2] - located.segments[:, 1]
    rows = np.arange(lengths.sum()) + (starts - (lengths.cumsum() - lengths)).repeat(lengths)
    return rows if located.order is None else located.order[rows], lengths


def _compute_half_widths(stack: GroupStack, fits: IntArray, level: float) -> FloatArray:
    """`compute_half_width` of each of `fits`, which have the classical covariance."""
    dfs, norms = (stack.observation_counts - stack.solutions.ranks)[fits], stack.solutions.residual_norms[fits]
    _, firsts, indices = np.unique(dfs, return_index=True, return_inverse=True)
    critical_values = np.array([compute_critical_value(stack.create_result(fits[first]), level) for first in firsts])
    is_sd_known = stack.design.schema.weight_kind == WeightKind.SIGMA
    return np.asarray(critical_values[indices] * (1.0 if is_sd_known else norms / np.sqrt(dfs)))


def _is_float64_sufficient(stack: GroupStack) -> BoolArray:
    solutions = stack.solutions
    magnitudes = np.maximum(solutions.residual_norms, solutions.total_norms)
    return np.asarray(is_float64_sufficient(solutions.conditions, magnitudes, solutions.total_norms))
