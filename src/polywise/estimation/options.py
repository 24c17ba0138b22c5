"""The arguments that describe a model, validated."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict, Unpack, get_args

import numpy as np

from polywise.data.input_types import ColumnLike
from polywise.errors import InputError
from polywise.estimation.objective_options import (
    Bounds,
    Shapes,
    validate_bounds,
    validate_max_error,
    validate_quantile,
    validate_shape,
)
from polywise.numerics.basis.term_set import check_degree
from polywise.numerics.solvers.lasso import Lasso
from polywise.numerics.solvers.penalty import Penalty
from polywise.numerics.solvers.ridge import Ridge
from polywise.results.covariance import CovarianceType
from polywise.results.objective import CoefficientBound, Loss, Objective, Shape

ColumnKey: TypeAlias = str | int  # a column's name, or its position from 0
ColumnKeys: TypeAlias = ColumnKey | Iterable[ColumnKey]
Degree: TypeAlias = int | Literal["auto"] | Mapping[Any, int]
PenaltyStrength: TypeAlias = float | Literal["auto"]
FixedPoints: TypeAlias = Sequence[Sequence[object]] | Sequence[object]
Extrapolation: TypeAlias = Literal["linear", "polynomial"]


class PathKeywords(TypedDict, total=False):
    """The keyword arguments of `fit` that also apply to a comparison of degrees."""

    max_degree: int | None
    interactions: bool
    categorical: ColumnKeys | None
    exclude: ColumnKeys | None
    drop_rows: int | Iterable[int] | None
    reference: Mapping[Any, object] | None
    intercept: bool
    through: FixedPoints | None


class FitKeywords(PathKeywords, total=False):
    """The keyword arguments of `fit` that describe the model, for the entry points that pass them on."""

    terms: Sequence[str] | None
    ridge: PenaltyStrength | None
    lasso: PenaltyStrength | None
    select: bool | None
    transforms: bool
    extrapolate: Extrapolation | None
    loss: Loss
    quantile: float | None
    shape: Shapes | None
    bounds: Bounds | None
    max_error: float | None
    cov_type: CovarianceType | None
    lags: int | None
    cluster: ColumnLike | None


@dataclass(frozen=True, eq=False)
class ClusterLabels:
    """The argument `cluster`, which may be an array and so compares by identity."""

    values: Any


class FitOptions(NamedTuple):
    """A field for each argument, in a normal form that compares by value."""

    degree: Degree = "auto"
    max_degree: int | None = None
    interactions: bool = True
    terms: tuple[str, ...] | None = None
    categorical: tuple[ColumnKey, ...] = ()
    exclude: tuple[ColumnKey, ...] = ()
    drop_rows: tuple[int, ...] = ()
    reference: tuple[tuple[ColumnKey, object], ...] = ()
    intercept: bool = True
    through: tuple[tuple[Any, ...], ...] | None = None
    ridge: Penalty | None = None
    lasso: Penalty | None = None
    select: bool | None = None
    transforms: bool = True
    extrapolate: Extrapolation | None = None
    loss: Loss = "squared"
    quantile: float | None = None
    shape: tuple[Shape, ...] = ()
    bounds: tuple[CoefficientBound, ...] = ()
    max_error: float | None = None
    cov_type: CovarianceType | None = None
    lags: int | None = None
    cluster: ClusterLabels | None = None

    @property
    def objective(self) -> Objective:
        return Objective(self.loss, self.quantile, self.shape, self.bounds)

    @property
    def objective_option_names(self) -> list[str]:
        """The options that make this more than a plain least-squares fit; empty if it is one."""
        if self.loss == "squared" and not (self.quantile or self.shape or self.bounds) and self.max_error is None:
            return []
        objective = self.objective
        loss = [] if objective.is_squared else [objective.format_loss()]
        return loss + objective.constraint_names + ["max_error"] * (self.max_error is not None)

    @property
    def penalty(self) -> Penalty | None:
        return self.ridge or self.lasso

    def has_defaults_except(self, names: frozenset[str]) -> bool:
        return all(getattr(self, name) == value for name, value in self._field_defaults.items() if name not in names)

    def replace_penalty(self, penalty: Penalty | None) -> FitOptions:
        is_lasso = isinstance(penalty, Lasso)
        return self._replace(ridge=None if is_lasso else penalty, lasso=penalty if is_lasso else None)


def validate_options(degree: Degree = "auto", **keywords: Unpack[FitKeywords]) -> FitOptions:
    if not keywords.keys() <= _VALIDATORS.keys():
        raise TypeError(f"unexpected keyword argument {min(keywords.keys() - _VALIDATORS.keys())!r}")
    defaults = FitOptions._field_defaults
    values = {
        name: _VALIDATORS[name](name, value)
        for name, value in keywords.items()
        if value is not defaults[name] and (value is not None or defaults[name] is True)
    }
    return FitOptions(_validate_degree_argument(degree), **values)


def validate_degree(name: str, degree: Any, alternatives: str = "") -> int:
    is_integer = (
        type(degree) is int or isinstance(degree, Integral) or (isinstance(degree, float) and degree.is_integer())
    )
    if not is_integer or isinstance(degree, bool) or degree < 0:
        raise InputError(f"{name} must be an integer >= 0{alternatives}, got {degree!r}.")
    check_degree(degree)
    return int(degree)


def _validate_degree_argument(degree: Any) -> Degree:
    if isinstance(degree, str) and degree == "auto":
        return "auto"
    if type(degree) is not int and isinstance(degree, Mapping):
        return {column: validate_degree(f"The degree of {column!r}", cap) for column, cap in degree.items()}
    return validate_degree("degree", degree, ', "auto", or a cap for each column')


def _validate_count(name: str, count: Any) -> int:
    if not isinstance(count, Integral) or isinstance(count, bool) or int(count) < 0:
        raise InputError(f"{name} must be an integer >= 0, got {count!r}.")
    return int(count)


def _validate_flag(name: str, flag: Any) -> bool:
    if not (isinstance(flag, int | np.bool_ | np.integer) and flag in (0, 1)):
        raise InputError(f"{name} must be True or False, got {flag!r}.")
    return bool(flag)


def _validate_choice(choices: Sequence[str], name: str, choice: Any) -> str:
    if not isinstance(choice, str) or choice not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, got {choice!r}.")
    return choice


def _to_tuple(name: str, values: Any) -> tuple[Any, ...]:
    return (values,) if isinstance(values, str) or not isinstance(values, Iterable) else tuple(values)


def _validate_terms(name: str, terms: Any) -> tuple[str, ...]:
    values = _to_tuple(name, terms)
    if not all(isinstance(term, str) for term in values):
        raise InputError(f'{name} must be a list of strings, such as ["a", "b", "a*b"], got {terms!r}.')
    return values


def _validate_row_numbers(name: str, row_numbers: Any) -> tuple[int, ...]:
    values = _to_tuple(name, row_numbers)
    if not all(isinstance(number, Integral) and not isinstance(number, bool) and int(number) >= 1 for number in values):
        raise InputError(f"{name} must list row numbers counted from 1, such as [5, 12], got {row_numbers!r}.")
    return tuple(sorted(set(map(int, values))))


def _validate_reference(name: str, reference: Any) -> tuple[tuple[ColumnKey, object], ...]:
    if not isinstance(reference, Mapping):
        raise InputError(f'{name} must map columns to levels, such as {{"arm": "placebo"}}, got {reference!r}.')
    return tuple(reference.items())


def _validate_points(name: str, through: Any) -> tuple[tuple[Any, ...], ...] | None:
    def to_nested_tuples(value: Any) -> Any:
        is_sequence = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)
        return tuple(map(to_nested_tuples, value)) if is_sequence else value

    def is_point(point: Any) -> bool:
        return isinstance(point, tuple) and len(point) >= 2 and isinstance(point[-1], Real)

    points = to_nested_tuples(through)
    points = (points,) if is_point(points) else points
    if not isinstance(points, tuple) or not all(map(is_point, points)):
        raise InputError(f"{name} must be a list of points, such as [(0, 0)], got {through!r}.")
    return points or None


def _validate_penalty(create_penalty: Callable[[float | None], Penalty], name: str, alpha: Any) -> Penalty | None:
    if isinstance(alpha, str) and alpha == "auto":
        return create_penalty(None)
    if not (isinstance(alpha, Real) and 0 <= float(alpha) < math.inf):
        raise InputError(f'{name} must be a number >= 0 or "auto", got {alpha!r}.')
    return create_penalty(float(alpha)) if alpha else None


_VALIDATORS: dict[str, Callable[[str, Any], Any]] = {
    "max_degree": validate_degree,
    "interactions": _validate_flag,
    "terms": _validate_terms,
    "categorical": _to_tuple,
    "exclude": _to_tuple,
    "drop_rows": _validate_row_numbers,
    "reference": _validate_reference,
    "intercept": _validate_flag,
    "through": _validate_points,
    "ridge": partial(_validate_penalty, Ridge),
    "lasso": partial(_validate_penalty, Lasso),
    "select": _validate_flag,
    "transforms": _validate_flag,
    "extrapolate": partial(_validate_choice, ("linear", "polynomial")),
    "loss": partial(_validate_choice, get_args(Loss)),
    "quantile": validate_quantile,
    "shape": validate_shape,
    "bounds": validate_bounds,
    "max_error": validate_max_error,
    "cov_type": partial(_validate_choice, get_args(CovarianceType)),
    "lags": _validate_count,
    "cluster": lambda _, values: ClusterLabels(values),
}
