"""The equation as a spreadsheet formula over the cells A2, B2, ... in the order of the columns."""

from __future__ import annotations

import re
from itertools import accumulate

import numpy as np

from polywise.errors import InputError
from polywise.export.precision import CODE_TOLERANCE
from polywise.export.printer import Printer, list_level_spellings
from polywise.export.sql import quote_text
from polywise.results.time_units import is_time_of_day

_MAX_LENGTH, _MAX_DEPTH, _MAX_CHOICES = 8192, 64, 254
_FIRST_DAY = np.datetime64("1900-03-01")  # before it, Excel's calendar is a day off
_FUNCTIONS = {"log": "LN({})", "log1p": "LN(1+{})", "log2": "LOG({},2)"}  # others keep their names


class ExcelPrinter(Printer):
    """An unseen level gives an error value. A coefficient leads every power, because Excel reads -A2^2 as (-A2)^2."""

    tolerance = CODE_TOLERANCE / 1000  # a formula is short, and a number in it has at most 15 digits
    times = "*"
    space = ""

    def render_equation(self) -> str:
        formula = f"={self.format_sum(self.list_summands())}"
        parentheses = re.findall(r"[()]", re.sub(r'"[^"]*"', "", formula))
        depth = max(accumulate(1 if character == "(" else -1 for character in parentheses), default=0)
        _check_limit(len(formula), _MAX_LENGTH, "characters")
        _check_limit(depth, _MAX_DEPTH, "nested levels")
        return formula

    def format_number(self, value: float) -> str:
        """Excel reads 15 digits of a number, so a longer one is a sum of two."""
        leading = f"{value:.15G}"
        return leading if float(leading) == value else f"({leading}{value - float(leading):+.3G})"

    def format_power(self, base: str, exponent: int) -> str:
        return f"{base}^{exponent}"

    def format_real_power(self, base: str, exponent: str) -> str:
        return f"{base}^{exponent}"

    def format_positive_part(self, argument: str) -> str:
        return f"MAX({argument},0)"

    def format_call(self, function: str, argument: str) -> str:
        return _FUNCTIONS.get(function, f"{function.upper()}({{}})").format(argument)

    def format_clipped(self, column: int) -> str:
        low, high = map(self.format_number, self.ranges[column])
        return f"MEDIAN({low},{self.format_column(column)},{high})"

    def format_column(self, column: int) -> str:
        cell, name = format_cell_reference(column), self.columns[column].name
        if self.columns[column].kind != "date":
            return self.subtract_offset(column, cell)
        origin = self.get_date_origin(column)
        day = origin.astype("datetime64[D]")
        if day < _FIRST_DAY:
            raise InputError(
                f"Column {name!r} starts on {origin}, and Excel's dates start in March 1900. "
                "Export to another style, or fit on a number such as the year."
            )
        date, seconds = day.item(), float((origin - day) / np.timedelta64(1, "s"))
        date_part = "" if is_time_of_day(self.result, column) else f"-DATE({date:%Y},{date:%m},{date:%d})"
        return f"({cell}{date_part}{f'-{self.format_number(seconds)}/86400' if seconds else ''})"

    def format_lookup(self, column: int, values: list[float]) -> str:
        """EXACT, because = ignores case and MATCH reads * and ? as wildcards."""
        cell, levels = format_cell_reference(column), self.columns[column].levels
        _check_limit(len(levels), _MAX_CHOICES, "levels of one column")
        tests = [
            f"{number}*EXACT({cell},{_format_string(spelling)})"
            for number, level in enumerate(levels, 1)
            for spelling in list_level_spellings(level, levels)
            if spelling != f"{level}.0"
        ]
        return f"CHOOSE({'+'.join(tests)},{','.join(map(self.format_number, values))})"


def format_cell_reference(column: int) -> str:
    return f"{_format_letters(column)}2"


def _format_letters(column: int) -> str:
    return (_format_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


def _format_string(text: str) -> str:
    """In pieces under Excel's limit on a string, and on one line so that it can be pasted."""
    pieces = re.findall(r"[\0-\37]|[^\0-\37]{1,120}", text) or [""]
    return "&".join(f"CHAR({ord(piece)})" if "" < piece < " " else quote_text(piece, '"') for piece in pieces)


def _check_limit(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(
            f"As a formula this model needs {count:,} {unit}, over Excel's limit of {limit:,}. "
            "Export it to Python, C or SQL, or fit fewer terms."
        )
