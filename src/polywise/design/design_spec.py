"""A fitted model's columns and variables, and the names of its terms."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby

import numpy as np

from polywise.array_types import Array, FloatArray
from polywise.data.schema import MICROSECONDS_PER_DAY, Column, Schema
from polywise.design.encoding import IDENTITY_ENCODING, Encoding
from polywise.design.evaluation import evaluate_derivative, evaluate_expression
from polywise.design.expression import format_expression, format_factor, list_columns, quote_term_name
from polywise.numerics.basis.term_set import Monomial, TermSet
from polywise.numerics.records import AffineScaling, Range, get_identity_scaling


@dataclass(frozen=True)
class DesignSpec:
    """`schema` has the user's columns. A stored value is as in a batch: dates in microseconds, levels as codes."""

    schema: Schema
    encoding: Encoding = IDENTITY_ENCODING

    @classmethod
    def from_encoded_schema(cls, schema: Schema, encoding: Encoding) -> DesignSpec:
        if encoding.derived:
            schema = schema._replace(columns=schema.columns[: -len(encoding.derived)])
        return cls(schema, encoding)

    @property
    def variables(self) -> tuple[Column, ...]:
        return self.schema.columns + self.encoding.derived_columns

    @cached_property
    def numeric_columns(self) -> list[int]:
        return [index for index, column in enumerate(self.schema.columns) if not column.is_categorical]

    @property
    def fitted_response_name(self) -> str:
        """What the coefficients describe, such as log(y)."""
        transform = self.encoding.response
        return format_expression(transform.forward) if transform else self.schema.response.name

    @property
    def response_name(self) -> str:
        """What the model predicts."""
        transform = self.encoding.response
        return self.schema.response.name if transform and transform.inverse else self.fitted_response_name

    def list_source_columns(self, variable: int) -> list[int]:
        """The columns from which a variable is computed."""
        if variable < len(self.schema.columns):
            return [variable]
        names = self.schema.names
        return [names.index(name) for name in list_columns(self.encoding.derived[variable - len(names)])]

    def encode_columns(
        self, stored: Sequence[Array], first_row: int | None = None, unused_variables: Collection[int] = ()
    ) -> list[Array]:
        """The variables at stored columns. The derived ones among `unused_variables` are 0.

        Without `first_row`, a value outside a domain is NaN and not an error.
        """
        if not self.encoding.derived:
            return list(stored)
        inputs = self.encoding.read_inputs(self.schema.columns, stored)
        derived = [
            np.zeros(len(stored[0]))
            if variable in unused_variables
            else evaluate_expression(expression, inputs, first_row)
            for variable, expression in enumerate(self.encoding.derived, len(stored))
        ]
        return [*stored, *(np.where(np.isinf(values), np.nan, values) for values in derived)]

    def differentiate_variable(self, variable: int, column: int, stored: Sequence[Array]) -> FloatArray:
        """The derivative of a derived variable with respect to a column in the user's units."""
        expression = self.encoding.derived[variable - len(self.schema.columns)]
        inputs = self.encoding.read_inputs(self.schema.columns, stored)
        return evaluate_derivative(expression, self.schema.columns[column].name, inputs)

    def encode_response(self, y: FloatArray) -> FloatArray:
        """From the units of the predictions to those of the fit; NaN outside the transform's domain."""
        transform, response = self.encoding.response, self.schema.response
        return (
            transform.apply_forward({response.name: y})
            if transform and transform.inverse
            else y - float(response.offset)
        )

    def decode_response(self, fitted: FloatArray) -> FloatArray:
        if self.encoding.response:
            return self.encoding.response.apply_inverse(fitted)
        return fitted + float(self.schema.response.offset) if self.schema.response.offset else fitted

    def decode_interval(self, fitted: FloatArray, margin: FloatArray) -> tuple[FloatArray, FloatArray]:
        if self.encoding.response:
            return self.encoding.response.invert_interval(fitted, margin)
        return self.decode_response(fitted - margin), self.decode_response(fitted + margin)

    def compute_scaling(self, ranges: Range) -> AffineScaling:
        """From the user's units to stored values: a date counts days from its earliest value."""
        variables = self.variables
        if not [variable for variable in variables if variable.kind == "date" or variable.offset]:
            return get_identity_scaling(len(variables))
        offset, scale = np.zeros_like(ranges.minimum[..., :-1]), np.ones_like(ranges.minimum[..., :-1])
        origins = dict(self.encoding.date_origins)
        for index, variable in enumerate(variables):
            offset[..., index] = float(-variable.offset)
            if variable.kind == "date":
                origin = origins.get(variable.name)
                offset[..., index] = ranges.minimum[..., index] if origin is None else origin - variable.offset
                scale[..., index] = MICROSECONDS_PER_DAY
        return AffineScaling(offset, scale)

    def format_monomial(self, monomial: Monomial) -> str:
        """As `terms=` reads it, such as x^2*g."""
        powers = [(variable, len(list(repeats))) for variable, repeats in groupby(monomial)]
        return "*".join(self._format_power(variable, power, len(monomial) == 1) for variable, power in powers) or "1"

    def _format_power(self, variable: int, power: int, is_alone: bool) -> str:
        columns = self.schema.columns
        if variable < len(columns):
            name = quote_term_name(columns[variable].name)
        else:
            expression = self.encoding.derived[variable - len(columns)]
            name = format_expression(expression) if is_alone else format_factor(expression)
        return name if power == 1 else f"{name}^{power}"


@lru_cache(maxsize=16)  # the models of many groups share theirs
def list_term_names(design: DesignSpec, terms: TermSet) -> tuple[str, ...]:
    columns, names = design.schema.columns, []
    for numeric, cell in terms.members:
        indicators = [f"{columns[variable].name}[{columns[variable].levels[level]}]" for variable, level in cell]
        if numeric and cell and len(numeric) == 1:
            indicators.insert(0, design._format_power(numeric[0], 1, is_alone=False))
        elif numeric or not cell:
            indicators.insert(0, design.format_monomial(numeric))
        names.append("*".join(indicators))
    return tuple(names)
