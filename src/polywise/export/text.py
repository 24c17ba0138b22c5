"""The equation as plain text."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from polywise.export.printer import Printer, Summand
from polywise.formatting import escape_control_characters
from polywise.numerics.basis.term_set import Monomial
from polywise.results.time_units import describe_time_unit


class TextPrinter(Printer):
    tolerance = 1e-4
    times = "*"
    pi = "pi"

    def render_equation(self) -> str:
        lines = [self.format_equality(), *(f"where {name} is in {unit}" for name, unit in self.iter_time_units())]
        if self.clipped_columns:
            ranges = ", ".join(f"{low} <= {name} <= {high}" for name, low, high, _ in self.iter_ranges())
            slopes = ", ".join(f"{slope} by {name}" for name, _, _, slope in self.iter_ranges())
            lines.append(f"for the fitted range {ranges}")
            lines.append(
                f"outside it, continued linearly from the nearest point of the range, with the slopes {slopes}"
            )
        return "\n".join(lines)

    def format_equality(self) -> str:
        design = self.result.design
        transform, name = design.encoding.response, self.format_name(design.schema.response.name)
        if transform and not transform.inverse:
            name = self._format_node(transform.forward, self.format_name, 0)
        return f"{name} = {self.format_sum(self.list_summands())}"

    def iter_time_units(self) -> Iterator[tuple[str, str]]:
        """Each column of dates or durations, and what it counts."""
        for column in range(len(self.columns)):
            if unit := describe_time_unit(self.result, column):
                yield self.format_column(column), unit

    def iter_ranges(self) -> Iterator[tuple[str, ...]]:
        """Each clipped column, its bounds, and its slope beyond them."""
        for column in self.clipped_columns:
            values = *(f"{bound:.10g}" for bound in self.ranges[column]), f"{self.get_continuation_slope(column):.4g}"
            yield self.format_column(column), *(self.format_number(float(value)) for value in values)

    def format_name(self, name: str) -> str:
        return name if name.isidentifier() else f"`{escape_control_characters(name).replace('`', '``')}`"

    def format_level(self, level: str) -> str:
        return self.format_name(level) if re.search(r"[][`]", level) else escape_control_characters(level)

    def format_column(self, column: int) -> str:
        name = self.format_name(self.columns[column].name)
        return name if self.columns[column].kind == "date" else self.subtract_offset(column, name)

    def format_number(self, value: float) -> str:
        return self.pi if value == math.pi else re.sub(r"e\+?(-?)0*", r"e\1", repr(float(value)).removesuffix(".0"))

    def format_positive_part(self, argument: str) -> str:
        return f"max({argument}, 0)"

    def format_call(self, function: str, argument: str) -> str:
        return f"{function}({argument})"

    def format_power(self, base: str, exponent: int) -> str:
        return self.format_real_power(base, str(exponent))

    def format_real_power(self, base: str, exponent: str) -> str:
        return f"{base}^{exponent}"

    def format_product(self, coefficient: float, factors: list[str]) -> Summand:
        if factors and abs(coefficient) == 1:
            return Summand(coefficient < 0, self.times.join(factors))
        return super().format_product(coefficient, factors)

    def format_nested(self, factor: str, inner: list[Summand]) -> str:
        return f"{factor}{self.times}{self.format_group(inner)}"

    def order_summands(self, summands: list[Summand]) -> list[Summand]:
        return summands

    def list_continuation(self) -> list[Summand]:
        return []  # it is stated in words

    def list_level_summands(self, monomial: Monomial, factors: list[str]) -> list[Summand]:
        terms = self.form.terms
        return [
            self.format_product(
                coefficient, [*factors, *(self.format_indicator(*pair) for pair in terms.members[index].cell)]
            )
            for index in terms.slices[monomial]
            if (coefficient := self.form.coefficients.item(index))
        ]

    def format_indicator(self, column: int, level: int) -> str:
        return f"{self.format_column(column)}[{self.format_level(self.columns[column].levels[level])}]"
