"""Detection of several responses in the arguments of a fit, and the arguments that fit each one alone."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from polywise.array_types import Array
from polywise.data.adapters import is_list_of, is_series, is_table, open_data, to_array
from polywise.data.data_source import DataSource
from polywise.data.native_columns import is_library_instance
from polywise.data.source import Field
from polywise.design.expression import ColumnReference, Expression, format_expression, list_columns
from polywise.design.formula import is_formula, parse_formula
from polywise.design.parser import parse_expression
from polywise.errors import InputError
from polywise.formatting import format_names

ResponseKey: TypeAlias = str | int  # a name or an expression, or the index of an array's column

_FORMULA_LEFT_SIDE = re.compile(r"(?:`[^`]*+`|[^~])*+~")


class ResponseList(NamedTuple):
    """Two or more responses. Exactly one of `matrix` and `columns` holds them."""

    keys: Sequence[ResponseKey]
    matrix: Array | None = None  # [row, response]
    columns: Sequence[Field | Expression] = ()  # a field, unless the response must be computed
    right_side: str | None = None  # of a formula

    @property
    def has_expressions(self) -> bool:
        return not all(isinstance(column, Field) for column in self.columns)

    def get_field(self, index: int) -> Field:
        if self.matrix is not None:
            return Field("y", self.matrix[:, index])
        column = self.columns[index]
        assert isinstance(column, Field)
        return column

    def create_arguments(self, x: Any, index: int) -> tuple[Any, Any]:
        """The arguments x and y of a fit to one response."""
        if self.matrix is not None:
            return x, self.matrix[:, index]
        column = self.columns[index]
        if self.right_side is not None:
            left_side = format_expression(ColumnReference(column.name) if isinstance(column, Field) else column)
            return f"{left_side} ~{self.right_side}", None
        if not isinstance(column, Field):
            return x, self.keys[index]
        return x, column.name if column.values is None else {column.name: column.values}

    def list_input_names(self) -> list[str]:
        """The columns that some response reads."""
        names = ([column.name] if isinstance(column, Field) else list_columns(column) for column in self.columns)
        return list(dict.fromkeys(name for group in names for name in group))


def find_responses(x: Any, y: Any, table: DataSource | None) -> ResponseList | None:
    """None if the arguments give one response."""
    if y is None:
        return _find_formula_responses(x, table)
    if type(y) is str or (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind == "f"):
        return None
    if table is not None and is_library_instance(y, "pandas", "Index") and all(name in table.names for name in y):
        y = list(y)
    if table is not None and is_list_of(y, lambda item: isinstance(item, str)):
        return _parse_names(y, table) if len(y) > 1 else None
    if is_list_of(y, is_series) and len(columns := {getattr(item, "name", ""): item for item in y}) == len(y) > 1:
        y = columns  # series with distinct names
    if is_table(y):
        return _read_frame(open_data(y))
    if isinstance(y, list | tuple) and y and (isinstance(y[0], list | tuple) or np.ndim(y[0]) == 1):
        y = to_array(y, "y")
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if len(shape) != 2 or shape[1] < 2:
        return None
    return ResponseList(range(shape[1]), to_array(y, "y"))


def require_one_response(x: Any, y: Any, table: DataSource | None) -> None:
    if responses := find_responses(x, y, table):
        raise InputError(
            f"This call takes one response, got {len(responses.keys):,} ({format_names(responses.keys, 5)}). "
            "Call it once for each. Only fit and Accumulator take several."
        )


def _find_formula_responses(x: Any, table: DataSource | None) -> ResponseList | None:
    if not (isinstance(x, str) and "cbind" in x and is_formula(x)) or table is None or x in table.names:
        return None
    # What `.` stands for does not matter here: each response's own formula is parsed again.
    expressions = parse_formula(x, table.names, lambda _: []).responses
    if len(expressions) == 1:
        return None
    columns = list(map(_to_column, expressions))
    keys = [column.name if isinstance(column, Field) else format_expression(column) for column in columns]
    return ResponseList(keys, columns=columns, right_side=_FORMULA_LEFT_SIDE.sub("", x, count=1))


def _parse_names(names: Sequence[str], table: DataSource) -> ResponseList:
    exact_names = set(table.names)
    expressions = [
        ColumnReference(name) if name in exact_names else parse_expression(name, table.names) for name in names
    ]
    counts = Counter(expressions)
    for name, expression in zip(names, expressions, strict=True):
        if counts[expression] > 1:
            raise InputError(f"y names {name!r} more than once. Name it once.")
        if not list_columns(expression):
            raise InputError(f"There is no column {name!r}, and as an expression it is a constant. Name a column.")
    return ResponseList(list(names), columns=list(map(_to_column, expressions)))


def _read_frame(frame: DataSource) -> ResponseList | None:
    names = frame.names
    if len(names) < 2:
        return None
    if not frame.is_in_memory:
        raise InputError("y must be in memory. Pass a file, a lazy frame or an iterator as data=, and names as y.")
    if names == list(map(str, range(len(names)))):  # a frame's default labels are positions
        return ResponseList(range(len(names)), columns=[Field("y", frame.sample_column(name)) for name in names])
    return ResponseList(names, columns=[Field(name, frame.sample_column(name)) for name in names])


def _to_column(expression: Expression) -> Field | Expression:
    return Field(expression.name) if isinstance(expression, ColumnReference) else expression
