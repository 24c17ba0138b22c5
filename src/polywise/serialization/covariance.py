"""The record of a covariance that is not the classical one."""

from typing import Annotated

import msgspec
import numpy as np

from polywise.results.covariance import Covariance, CovarianceKind
from polywise.serialization.container import require_valid


class CovarianceRecord(msgspec.Struct):
    kind: CovarianceKind
    factor: list[list[float]]  # a row and a column for each orthonormal polynomial
    df: Annotated[float, msgspec.Meta(ge=0)]
    parameter: float


def to_covariance_record(covariance: Covariance | None) -> CovarianceRecord | None:
    if covariance is None:
        return None
    kind, factor, df, parameter = covariance
    return CovarianceRecord(kind, factor.tolist(), float(df), float(parameter))


def restore_covariance(record: CovarianceRecord | None, size: int) -> Covariance | None:
    if record is None:
        return None
    require_valid({len(record.factor), *map(len, record.factor)} == {size}, f"covariance is not {size} by {size}")
    df = int(record.df) if record.df.is_integer() else record.df
    return Covariance(record.kind, np.array(record.factor).reshape(size, size), df, record.parameter)
