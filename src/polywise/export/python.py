"""The equation as a Python function that needs only the standard library."""

from __future__ import annotations

import keyword
import unicodedata

from polywise.export.program import ProgramPrinter, indent_lines

_NUMBER = """\
def _to_float(value):  # powers of integers would wrap around
    return value.astype(float) if hasattr(value, "astype") else value * 1.0
"""
_EACH = """\
def _map_cells(convert, value):
    if not hasattr(value, "__array__"):
        return convert(value)
    cells = value.__array__()
    results = cells.astype(object)
    results.flat = [convert(cell) for cell in cells.flat]
    return results.astype(float)[()]
"""
_DAYS = """\
def _count_days(value, origin):  # a time with no zone counts as UTC
    from datetime import datetime, timedelta, timezone

    def parse_time(cell):
        text = str(cell.to_timestamp() if hasattr(cell, "to_timestamp") else cell)
        time = datetime.fromisoformat(f"1970-01-01 {text}" if text[2:3] == ":" else text)
        return time.replace(tzinfo=time.tzinfo or timezone.utc)

    return _map_cells(lambda cell: (parse_time(cell) - parse_time(origin)) / timedelta(days=1), value)
"""
_DURATION = """\
def _convert_duration(value):
    from datetime import timedelta

    def to_days(cell):
        if hasattr(cell, "dtype") and cell.dtype.kind == "m":
            return cell / cell.dtype.type(1, "D")
        return cell / timedelta(days=1) if hasattr(cell, "total_seconds") else float(cell)

    return _map_cells(to_days, value)
"""
_EFFECT = """\
def _look_up(value, effects):  # an unseen level is a KeyError
    integers = {f"{level}.0": size for level, size in effects.items() if level.lstrip("-").isdigit()}
    booleans = {level.title(): size for level, size in effects.items() if level.lower() in ("true", "false")}
    known = {**integers, **booleans, **effects}
    return _map_cells(lambda cell: known[str(cell)], value)
"""
_CLIP = """\
def _clip_value(value, low, high):
    return value.clip(low, high) if hasattr(value, "clip") else min(max(value, low), high)
"""


class PythonPrinter(ProgramPrinter):
    reserved_names = frozenset([*keyword.kwlist, "TypeError", "float", "hasattr", "max", "min", "object", "str"])

    def render_equation(self) -> str:
        active = self.result.active_columns or self.result.design.numeric_columns[:1]
        summands = self.list_summands()
        if not self.form.terms.has_indicators and not self.form.coefficients[1:].any() and active:
            summands.append(
                self.format_product(0, [f"{self.arguments[active[0]]}**0"])
            )  # a value for each row, NaN too
        numeric = [column for column in active if not self.columns[column].is_categorical]
        conversions = [f"{self.arguments[column]} = {self._format_conversion(column)}" for column in numeric]
        returned = f"return {self.format_wrapped_sum(summands)}"
        kinds, encoding = {self.columns[column].kind for column in active}, self.result.design.encoding
        has_calls = bool(encoding.derived or encoding.response)
        helpers = [
            "import math as _math\n" * has_calls,
            _NUMBER * ("number" in kinds),
            _EACH * (has_calls or kinds != {"number"}),
            _DURATION * ("duration" in kinds),
            _DAYS * ("date" in kinds),
            _EFFECT * ("text" in kinds),
            _CLIP * bool(self.clipped_columns),
        ]
        comments = [f"# {line}" for line in self.list_comments()]
        parameters, checks = self._declare_parameters(active)
        body = [*comments, *checks, *filter(None, helpers), *conversions, *self.statements, returned]
        return f"def predict({', '.join(parameters)}):\n{indent_lines(body)}\n"

    def to_identifier(self, name: str) -> str:
        characters = (c if f"x{c}".isidentifier() else " " for c in unicodedata.normalize("NFKC", name))
        return "_".join("".join(characters).split())

    def format_assignment(self, name: str, value: str) -> str:
        return f"{name} = {value}"

    def format_lookup(self, column: int, values: list[float]) -> str:
        table = dict(zip(self.columns[column].levels, values, strict=True))
        return self.assign_local(f"_look_up({self.arguments[column]}, {table!r})")

    def format_clipped(self, column: int) -> str:
        low, high = self.ranges[column]
        return self.assign_local(f"_clip_value({self.arguments[column]}, {low!r}, {high!r})")

    def format_positive_part(self, argument: str) -> str:
        return f"_map_cells(lambda cell: max(cell, 0.0), {argument})"

    def format_call(self, function: str, argument: str) -> str:
        return f"_map_cells(_math.{function}, {argument})"

    def format_power(self, base: str, exponent: int) -> str:
        return f"{base}**{exponent}"

    def format_real_power(self, base: str, exponent: str) -> str:
        return f"{base}**{exponent}"

    def _declare_parameters(self, active_columns: list[int]) -> tuple[list[str], list[str]]:
        """An unused column keeps its position and is optional. Later ones then need a default too, and a check."""
        first_optional = min({*range(len(self.arguments) + 1)}.difference(active_columns))
        parameters = [name + "=None" * (index >= first_optional) for index, name in enumerate(self.arguments)]
        checked = [self.arguments[column] for column in active_columns if column > first_optional]
        return parameters, [f'if {name} is None:\n    raise TypeError("predict() requires {name}")' for name in checked]

    def _format_conversion(self, column: int) -> str:
        name, kind = self.arguments[column], self.columns[column].kind
        if kind == "date":
            return f'_count_days({name}, "{self.get_date_origin(column)}")'
        if kind == "duration":
            return self.subtract_offset(column, f"_convert_duration({name})")
        return f"_to_float({self.subtract_offset(column, name)})"
