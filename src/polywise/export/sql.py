"""The equation as one SQL expression, to go after SELECT."""

from __future__ import annotations

import re

from polywise.design.expression import Expression
from polywise.export.printer import Printer, list_level_spellings
from polywise.results.time_units import is_time_of_day

_FUNCTIONS = {"log": "LN({})", "log1p": "LN(1e0 + {})", "log2": "(LN({}) / LN(2e0))"}  # others keep their names


class SqlPrinter(Printer):
    """An unseen level, or a cell that is not a number, gives NULL."""

    _is_in_expression = False

    def render_equation(self) -> str:
        expression = self.format_sum(self.list_summands(), "\n")
        # SQLite takes text as 0 in arithmetic, and the quoted name of a missing column as text.
        columns = (self.columns[column] for column in self.result.active_columns)
        names = [quote_text(c.name, '"') for c in columns if c.kind in ("number", "duration") and not c.offset]
        guards = "".join(f"WHEN {name} <> CAST({name} AS DOUBLE PRECISION) THEN NULL\n" for name in names)
        return f"CASE {guards}ELSE {expression}\nEND" if guards else expression

    def format_number(self, value: float) -> str:
        """With an exponent, which makes it a float and not a decimal of fixed width."""
        text = super().format_number(value)
        return text if "e" in text else f"{text}e0"

    def format_column(self, column: int) -> str:
        name = quote_text(self.columns[column].name, '"')
        if self.columns[column].kind != "date":
            name = self.subtract_offset(column, name)
            # The cast prevents integer division, and SQLite's comparison of text with numbers.
            return f"CAST({name} AS DOUBLE PRECISION)" if self._is_in_expression or self.clipped_columns else name
        if is_time_of_day(self.result, column):
            name = f"'1970-01-01 ' || strftime('%H:%M:%f', {name})"
        # SQLite keeps whole milliseconds, which its Julian day number blurs.
        return f"(ROUND((julianday({name}) - julianday('{self.get_date_origin(column)}')) * 864e5) / 864e5)"

    def format_derived(self, expression: Expression) -> str:
        self._is_in_expression = True
        text = super().format_derived(expression)
        self._is_in_expression = False
        return text

    def format_clipped(self, column: int) -> str:
        name, (low, high) = self.format_column(column), map(self.format_number, self.ranges[column])
        return f"CASE WHEN {name} < {low} THEN {low} WHEN {name} > {high} THEN {high} ELSE {name} END"

    def format_positive_part(self, argument: str) -> str:
        return f"CASE WHEN {argument} < 0 THEN 0e0 ELSE {argument} END"

    def format_call(self, function: str, argument: str) -> str:
        return _FUNCTIONS.get(function, f"{function.upper()}({{}})").format(argument)

    def format_real_power(self, base: str, exponent: str) -> str:
        return f"POWER({base}, {exponent})"

    def format_lookup(self, column: int, values: list[float]) -> str:
        levels, text = self.columns[column].levels, f"""CAST({quote_text(self.columns[column].name, '"')} AS TEXT)"""
        spellings = [list_level_spellings(level, levels) for level in levels]
        trimmed = [level.rstrip("0").rstrip(".") if "." in level else level for level in levels]
        if all(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", level) for level in levels) and len({*trimmed}) == len(levels):
            # A DECIMAL column is converted to text with trailing zeros.
            text = f"(CASE WHEN {text} LIKE '%.%' THEN RTRIM(RTRIM({text}, '0'), '.') ELSE {text} END)"
            spellings = [[level] for level in trimmed]
        cases = [
            f"""WHEN {quote_text(spelling, "'")} THEN {self.format_number(value)}"""
            for level_spellings, value in zip(spellings, values, strict=True)
            for spelling in level_spellings
        ]
        return f"CASE {text} {' '.join(cases)} END"


def quote_text(text: str, quote: str) -> str:
    return quote + text.replace(quote, 2 * quote) + quote
