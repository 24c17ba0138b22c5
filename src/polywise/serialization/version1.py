"""Format version 1, frozen: its checksum covers exactly these fields. Files are upgraded as they are read."""

from __future__ import annotations

import datetime as dt
from typing import Any

import msgspec

from polywise.serialization import version2
from polywise.serialization.container import require_valid


class _Axis(msgspec.Struct):
    name: str
    kind: str
    levels: tuple[str, ...]
    range: tuple[float, float]
    nodes: list[float]
    scales: list[float]


class ModelRecord(msgspec.Struct):
    terms: list[str]
    coef: list[float | None]
    x: list[_Axis]
    y: _Axis
    named: bool
    y_is_column: bool
    skipped: tuple[str, ...]
    weighting: str
    intercept: bool
    interactions: bool
    through: list[list[float]] | None
    ridge: float | None
    reason: str
    rows: float
    weight: float
    log_weight: float
    dropped: float
    y_mean: float
    rank: float
    condition: float
    residual_norm: float
    total_norm: float
    baseline_norm: float
    baseline_rank: int
    monomials: tuple[tuple[int, ...], ...]
    estimated: tuple[int, ...]
    aliased: tuple[int, ...]
    coefficients: list[tuple[float, float]]
    orthonormal: list[list[tuple[float, float]]]


class _TimeKey(msgspec.Struct, omit_defaults=True):
    date: dt.datetime | None = None
    duration: dt.timedelta = dt.timedelta()


class GroupsRecord(msgspec.Struct):
    by: tuple[str, ...]
    keys: list[list[bool | int | float | str | _TimeKey]]
    models: list[ModelRecord | None]


def upgrade_model(record: ModelRecord) -> version2.ModelRecord:
    return msgspec.convert(_upgrade_fields(record), version2.ModelRecord)


def upgrade_groups(record: GroupsRecord) -> version2.GroupsRecord:
    models = [model and _upgrade_fields(model) for model in record.models]
    return msgspec.convert(
        {"by": record.by, "keys": msgspec.to_builtins(record.keys), "models": models}, version2.GroupsRecord
    )


def _upgrade_fields(record: ModelRecord) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(record)
    for axis in (*fields["x"], fields["y"]):
        # Version 1 lacks the last node. It is in no term, and only has to be a value in the range.
        axis["last_node"] = axis["range"][0]
    require_valid(record.monomials[:1] == ((),), "the first monomial is not the constant")
    categorical = [(index,) for index, axis in enumerate(record.x) if axis.levels]
    fields["monomials"] = [(), *categorical, *record.monomials[1:]]
    fields["implied"] = [()] if categorical and not record.intercept else []
    fields["skipped"] = [(name, "row label, empty, or text of over 20 levels") for name in record.skipped]
    fields["penalty"] = None if record.ridge is None else {"name": "ridge", "alpha": record.ridge}
    return fields
