"""The types of the public arguments that hold rows. Structural, so that no frame library is imported."""

import datetime as dt
import os
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, TypeAlias

from numpy.typing import ArrayLike

from polywise.data.data_source import DataSource
from polywise.data.file_options import File


class FrameLike(Protocol):
    """A pandas, Polars, Arrow or Dask table."""

    @property
    def columns(self) -> Any: ...


_TablePart: TypeAlias = FrameLike | Mapping[Any, Any] | str | os.PathLike[str] | File

TableLike: TypeAlias = _TablePart | Iterable[_TablePart] | DataSource  # a table, a path, or several of these
ColumnLike: TypeAlias = ArrayLike | FrameLike  # values, a column's name, or an expression
PredictorsLike: TypeAlias = ArrayLike | dt.date | dt.timedelta | TableLike  # values, names, or a formula
