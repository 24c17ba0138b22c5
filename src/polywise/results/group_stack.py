"""The fits of many groups as arrays, which are tabulated, predicted and saved without an object for each."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from polywise.array_types import FloatArray, IntArray, WeightKind
from polywise.design.design_spec import DesignSpec, list_term_names
from polywise.numerics.records import AffineScaling, Range, RowTotals
from polywise.numerics.solvers.stacked_solutions import StackedSolutions
from polywise.results.coefficients import find_fixed_coefficients
from polywise.results.covariance import create_ar1_covariance
from polywise.results.fit_result import FitMethod, FitResult
from polywise.results.goodness_of_fit import compute_explained_fraction
from polywise.results.group_statistics import GroupStatistics, list_origin_columns


class GroupStack(NamedTuple):
    """Least-squares fits with one design and method. The arrays have a leading axis of fits."""

    design: DesignSpec
    method: FitMethod
    selection_reasons: list[str]
    solutions: StackedSolutions
    groups: IntArray  # the index of each fit's group, ascending
    reason_indices: IntArray
    totals: FloatArray  # [fit, field of `RowTotals`]
    ranges: FloatArray  # [fit, minimum or maximum, variable]
    response_means: FloatArray
    log_jacobians: FloatArray
    correlations: FloatArray  # of consecutive errors; 0 where the selection found none

    @property
    def observation_counts(self) -> FloatArray:
        return np.asarray(RowTotals._make(self.totals.T).get_observation_counts(self.design.schema.weight_kind))

    def take_fits(self, indices: IntArray) -> GroupStack:
        arrays: dict[str, Any] = {
            name: array[indices] for name, array in self._asdict().items() if isinstance(array, np.ndarray)
        }
        return self._replace(solutions=self.solutions.take_fits(indices), **arrays)

    def create_result(self, index: int) -> FitResult:
        """Of a fit without aliased terms or categorical columns."""
        solution, totals = self.solutions.get_solution(index), RowTotals._make(self.totals[index].tolist())
        size, correlation = len(solution.orthonormal), self.correlations.item(index)
        return FitResult(
            self.design,
            self.method,
            solution,
            totals,
            Range(*self.ranges[index]),
            self.response_means.item(index),
            self.selection_reasons[self.reason_indices[index]],
            log_jacobian=self.log_jacobians.item(index),
            covariance=create_ar1_covariance(correlation, totals.row_count, size, size) if correlation else None,
        )

    def create_highest_degree_result(self) -> FitResult:
        """Its terms include those of every other fit."""
        return self.create_result(int(self.solutions.degrees.argmax()))

    @np.errstate(all="ignore")  # a group may have no usable row
    def compute_statistics(self) -> GroupStatistics:
        """As if no fit had an aliased term."""
        solutions, design, totals = self.solutions, self.design, RowTotals._make(self.totals.T)
        scaling = self._compute_scaling()
        coefficients = solutions.convert_coefficients(scaling)
        coefficients[:, 0] += float(design.schema.response.offset)
        columns = self._name_columns(coefficients, self._find_fixed_coefficients())
        return GroupStatistics(
            solutions.degrees,
            self.observation_counts,
            np.asarray(totals.dropped_count),
            compute_explained_fraction(solutions.residual_norms, solutions.total_norms),
            solutions.residual_norms / np.sqrt(totals.weight_sum),
            np.zeros(len(self.groups), bool),
            list_origin_columns(design.schema, scaling) | columns,
        )

    @np.errstate(all="ignore")
    def compute_standard_errors(self) -> dict[str, FloatArray]:
        """By term, under the classical covariance."""
        solutions, df = self.solutions, self.observation_counts - self.solutions.ranks
        errors = solutions.compute_unit_errors(self._compute_scaling())
        if self.design.schema.weight_kind != WeightKind.SIGMA:
            errors *= np.where(df > 0, solutions.residual_norms / np.sqrt(df), np.nan)[:, None]
        return self._name_columns(errors, dict.fromkeys(self._find_fixed_coefficients(), 0.0))

    def _compute_scaling(self) -> AffineScaling:
        return self.design.compute_scaling(Range(self.ranges[:, 0], self.ranges[:, 1]))

    def _find_fixed_coefficients(self) -> dict[int, float]:
        """They are the same in every fit."""
        return {} if self.method.fixed_points is None else find_fixed_coefficients(self.create_result(0))

    def _name_columns(self, values: FloatArray, fixed_values: dict[int, float]) -> dict[str, FloatArray]:
        """The estimated terms of `values`, which is [fit, term]. `fixed_values` replace some, by their position."""
        names = list_term_names(self.design, self.solutions.terms)
        return {
            names[term]: np.full(len(values), fixed_values[position])
            if position in fixed_values
            else values[:, term].copy()
            for position, term in enumerate(self.solutions.estimated)
        }
