"""Format version 2. A field at its default is not written, so a new one with a default keeps older checksums valid."""

from __future__ import annotations

import datetime as dt
from typing import Annotated, Literal

import msgspec

from polywise.serialization.covariance import CovarianceRecord

Positive = Annotated[float, msgspec.Meta(gt=0)]
NonNegative = Annotated[float, msgspec.Meta(ge=0)]
Index = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
Pairs = list[tuple[float, float]]  # double-double numbers, high part first


class FormatRecord(msgspec.Struct, omit_defaults=True):
    """How the cells of a column were read."""

    unit: str | None = None
    currency: str | None = None
    decimal: Literal[".", ","] | None = None
    decimal_evidence: Literal["assumed", "cells", "file"] | None = None
    dayfirst: bool | None = None
    notation: Literal["yyyymmdd", "month_year", "duration", "time_of_day"] | None = None
    missing_markers: tuple[str, ...] = ()


class Axis(msgspec.Struct, omit_defaults=True):
    """A column, a derived variable (whose name is its expression), or the response."""

    name: str
    kind: Literal["number", "duration", "date", "text"]
    levels: tuple[str, ...]
    range: tuple[float, float]
    nodes: list[float]
    scales: list[Positive]
    last_node: float  # it is in no term, but the search for roots starts from all the nodes
    offset: Annotated[str, msgspec.Meta(pattern=r"^-?[0-9]{1,40}$")] = "0"  # text, which no JSON tool rounds
    format: FormatRecord | None = None


class PenaltyRecord(msgspec.Struct):
    name: Literal["ridge", "lasso"]
    alpha: Positive


class ContinuationRecord(msgspec.Struct):
    slopes: list[float]
    slope_variances: list[NonNegative]


class StepRecord(msgspec.Struct):
    action: Literal["start", "add", "remove"]
    terms: tuple[str, ...]
    coefficients: Index
    score: float | None  # None for an exact fit
    rows: Annotated[int, msgspec.Meta(ge=0)]


class ObjectiveRecord(msgspec.Struct):
    loss: Literal["squared", "huber", "bisquare", "minimax"]
    quantile: Annotated[float, msgspec.Meta(gt=0, lt=1)] | None
    shape: tuple[Literal["increasing", "decreasing", "convex", "concave"], ...]
    bounds: tuple[tuple[str, float | None, float | None], ...]
    converged: bool
    discounted: NonNegative
    active_bounds: tuple[tuple[Index, float], ...]
    value: NonNegative | None
    scale: Positive | None
    error_sd: NonNegative | None
    explained_norm: NonNegative | None


class ModelRecord(msgspec.Struct, omit_defaults=True):
    terms: list[str]  # these two are for people and other programs
    coef: list[float | None]
    x: Annotated[list[Axis], msgspec.Meta(min_length=1)]
    y: Axis
    named: bool
    y_is_column: bool
    skipped: tuple[tuple[str, str], ...]
    weighting: Literal["none", "weights", "sigma", "counts"]
    intercept: bool
    interactions: bool
    through: list[list[float]] | None
    reason: str
    rows: Positive
    weight: Positive
    log_weight: float
    dropped: NonNegative
    y_mean: float
    rank: NonNegative
    condition: NonNegative
    residual_norm: NonNegative
    total_norm: NonNegative
    baseline_norm: NonNegative
    baseline_rank: Index
    monomials: tuple[tuple[Index, ...], ...]
    estimated: Annotated[tuple[Index, ...], msgspec.Meta(min_length=1)]
    aliased: tuple[Index, ...]
    coefficients: Pairs
    orthonormal: list[Pairs]
    derived: list[Axis] = []
    response_expression: str | None = None
    weight_expression: str | None = None
    auxiliary: tuple[str, ...] = ()
    date_origins: tuple[tuple[str, float], ...] = ()
    drop_rows: tuple[Annotated[int, msgspec.Meta(ge=1)], ...] = ()
    implied: tuple[tuple[Index, ...], ...] = ()
    penalty: PenaltyRecord | None = None
    null_polynomial: Pairs | None = None
    missing_counts: tuple[tuple[str, int], ...] = ()
    level_weights: tuple[tuple[Positive, ...], ...] = ()
    log_jacobian: float | None = 0.0  # None if it is not finite
    continuation: ContinuationRecord | None = None
    objective: ObjectiveRecord | None = None
    selection: tuple[StepRecord, ...] = ()
    covariance: CovarianceRecord | None = None
    penalty_path: tuple[tuple[Index, Positive, NonNegative, NonNegative], ...] = ()


class TimeKey(msgspec.Struct, omit_defaults=True):
    date: dt.datetime | None = None
    duration: dt.timedelta = dt.timedelta()


class StackRecord(msgspec.Struct):
    """Many groups' fits. Each of `arrays` is little-endian, and base64 in the file."""

    template: ModelRecord  # the fit of the highest degree; it gives the design, the method and the terms
    reasons: list[str]
    arrays: dict[str, bytes]


class GroupsRecord(msgspec.Struct, omit_defaults=True):
    by: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    keys: list[list[bool | int | float | str | TimeKey]]  # a list for each of `by`
    models: list[ModelRecord | None]  # null for a group that is empty or in a stack
    stacks: list[StackRecord] = []
