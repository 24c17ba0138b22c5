"""The outcome of a fit. It holds no rows; the other modules of this package are functions of it."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from polywise.array_types import DOUBLE_DOUBLE, DoubleDoubleArray, FloatArray
from polywise.data.schema import Schema
from polywise.design.coding import Coding, derive_coding
from polywise.design.design_spec import DesignSpec
from polywise.numerics.basis.term_set import Monomial
from polywise.numerics.evaluation.leverage_bound import bound_leverage
from polywise.numerics.evaluation.prediction import Evaluator
from polywise.numerics.kernels import matrix_ops
from polywise.numerics.records import AffineScaling, Range, RowTotals
from polywise.numerics.solvers.penalty import Penalty
from polywise.numerics.solvers.solution import Solution
from polywise.results.covariance import Covariance
from polywise.results.objective import LEAST_SQUARES, NO_LOSS_STATISTICS, LossStatistics, Objective
from polywise.results.selection import PenaltyStep, SelectionStep


class FitMethod(NamedTuple):
    """How the coefficients were estimated: with the terms, enough to repeat the fit."""

    intercept: bool = True
    interactions: bool = True
    implied_monomials: frozenset[Monomial] = frozenset()  # as `design.coding` defines them
    fixed_points: FloatArray | None = None  # rows of stored variables and response
    penalty: Penalty | None = None
    objective: Objective = LEAST_SQUARES


class LinearContinuation(NamedTuple):
    """Outside its range, the model is its value at the nearest point of the range, plus a slope for each column."""

    slopes: FloatArray  # of the fitted response, per stored unit
    slope_variances: FloatArray  # relative to the variance of a row of weight 1


@dataclass(frozen=True, eq=False, repr=False)
class FitResult:
    """Statistics are on the scale of the fitted response, which may be a transform of y."""

    design: DesignSpec
    method: FitMethod
    solution: Solution
    totals: RowTotals
    ranges: Range  # stored values of each variable, and last of the fitted response
    response_mean: float
    selection_reason: str = ""  # why this model was selected, unless it was given
    missing_counts: tuple[tuple[str, int], ...] = ()  # by column
    level_weights: tuple[tuple[float, ...], ...] = ()  # for each categorical column, the weight of each level
    log_jacobian: float = 0.0
    continuation: LinearContinuation | None = None
    loss_statistics: LossStatistics = NO_LOSS_STATISTICS
    selection: tuple[SelectionStep, ...] = ()  # of the search over terms, if there was one
    covariance: Covariance | None = None  # None if it is the classical one
    coefficient_scaling: AffineScaling | None = None  # for a table of coefficients in centered or coded units
    penalty_path: tuple[PenaltyStep, ...] = ()  # the candidates for a penalty and its degree

    def __reduce__(self) -> tuple[Any, ...]:
        return FitResult, tuple(getattr(self, field.name) for field in fields(self))  # without the cached values

    @property
    def schema(self) -> Schema:
        """The user's columns."""
        return self.design.schema

    @property
    def degree(self) -> int:
        return self.solution.terms.degree

    @cached_property
    def monomials(self) -> tuple[Monomial, ...]:
        """Those that the model was asked to have; () is the intercept."""
        return tuple(monomial for monomial in self.solution.monomials if monomial not in self.method.implied_monomials)

    @cached_property
    def unused_variables(self) -> frozenset[int]:
        """Those in no term."""
        return frozenset(range(len(self.design.variables))).difference(*self.solution.monomials)

    @cached_property
    def active_columns(self) -> list[int]:
        """The user's columns on which some term depends."""
        variables = {variable for monomial in self.solution.monomials for variable in monomial}
        return sorted({column for variable in variables for column in self.design.list_source_columns(variable)})

    @cached_property
    def unused_columns(self) -> frozenset[str]:
        """The names of the other columns, such as those that a search removed."""
        return frozenset(self.schema.names).difference(self.schema.columns[index].name for index in self.active_columns)

    @property
    def coding(self) -> Coding:
        solution, implied = self.solution, self.method.implied_monomials
        return derive_coding(solution.terms, solution.estimated, implied) if implied else Coding(solution.estimated, ())

    @property
    def observation_count(self) -> int | float:
        """An integer unless `counts` were not."""
        return self.totals.count_observations(self.schema.weight_kind)

    @property
    def dropped_count(self) -> int:
        """The rows with a missing value."""
        return math.ceil(float(self.totals.dropped_count)) - len(self.design.encoding.dropped_rows)

    @property
    def df_residual(self) -> int | float:
        df = max(self.observation_count - self.solution.rank, 0.0)
        return int(df) if df.is_integer() and df < 2**53 else df

    @property
    def rmse(self) -> float:
        return self.solution.residual_norm / math.sqrt(self.totals.weight_sum)

    @property
    def residual_sd(self) -> float:
        """Of a row of weight 1."""
        return self.solution.residual_norm / math.sqrt(self.df_residual) if self.df_residual else math.nan

    @property
    def response_sd(self) -> float:
        """Over the rows used, dividing by n."""
        return self.solution.total_norm / math.sqrt(self.totals.weight_sum)

    @property
    def mean_weight(self) -> float:
        """The weight at which the leverage of a new row is judged."""
        return float(self.totals.weight_sum / self.observation_count)

    @cached_property
    def scaling(self) -> AffineScaling:
        return self.coefficient_scaling or self.design.compute_scaling(self.ranges)

    @cached_property
    def fitted_range(self) -> Range:
        """Stored bounds for each variable: infinite except for the active numeric columns."""
        is_bounded = np.zeros(len(self.design.variables), bool)
        is_bounded[list({*self.active_columns} & {*self.design.numeric_columns})] = True
        minimum, maximum = self.ranges
        return Range(np.where(is_bounded, minimum[:-1], -np.inf), np.where(is_bounded, maximum[:-1], np.inf))

    @cached_property
    def max_leverage_bound(self) -> float:
        """An upper bound inside the fitted range, at the mean weight. It spares most predictions their leverage."""
        return bound_leverage(self.solution, self.ranges) * self.mean_weight

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.solution, self.fitted_range)

    @cached_property
    def error_polynomials(self) -> DoubleDoubleArray:
        """[polynomial, term]: the fit errs by their sum, each times an independent error of a row of weight 1."""
        orthonormal = self.solution.orthonormal
        if self.covariance is None:
            return orthonormal
        if not orthonormal.imag.any():  # LAPACK computed it, so it has no digits beyond those of float64
            return (self.covariance.factor @ orthonormal.real).astype(DOUBLE_DOUBLE)
        return matrix_ops.multiply_matrices(self.covariance.factor, orthonormal)

    @cached_property
    def variance_evaluator(self) -> Evaluator:
        """Where `evaluator` gives the leverage, this gives the variance of the fitted value."""
        if self.covariance is None:
            return self.evaluator
        return Evaluator(replace(self.solution, orthonormal=self.error_polynomials), self.fitted_range)
