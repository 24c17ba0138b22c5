"""The equation in LaTeX's math mode, in the commands that amsmath, MathJax and Matplotlib share."""

import re

from polywise.export.text import TextPrinter
from polywise.formatting import escape_control_characters

_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%_{} "},
    "&": r"\text{\&}",
    "\\": r"\backslash ",
    "^": r"{\wedge}",
    "~": r"{\sim}",
    "'": r"{\prime}",
    **{character: rf"\text{{{character}}}" for character in '-"`'},
}


_FUNCTIONS = {"log": r"\ln", "log10": r"\log_{10}", "log2": r"\log_{2}", "exp": r"\exp", "sin": r"\sin", "cos": r"\cos"}


class LatexEquation(str):
    """LaTeX source, which a notebook shows as mathematics."""

    def _repr_latex_(self) -> str:
        return f"$${self}$$"


class LatexPrinter(TextPrinter):
    times = r"\,"
    pi = r"\pi "

    def render_equation(self) -> str:
        units = [rf",\quad {name}\text{{ in {unit}}}" for name, unit in self.iter_time_units()]
        ranges = [rf",\quad {low} \leq {name} \leq {high}" for name, low, high, _ in self.iter_ranges()]
        return "".join([self.format_equality(), *units, *ranges])

    def format_name(self, name: str) -> str:
        if symbol := re.fullmatch(r"([A-Za-z])([0-9]*)", name):
            return f"{symbol[1]}_{{{symbol[2]}}}" if symbol[2] else name
        return self.format_level(name) if name.replace(" ", "_").isidentifier() else f"({self.format_level(name)})"

    def format_level(self, level: str) -> str:
        escaped = "".join(_ESCAPES.get(character, character) for character in escape_control_characters(level)) or r"\ "
        return r"\mathrm{" + re.sub(r"[^ -~]+", r"\\text{\g<0>}", escaped) + "}"

    def format_number(self, value: float) -> str:
        return re.sub(r"e(.*)", r" \\times 10^{\1}", super().format_number(value))

    def format_positive_part(self, argument: str) -> str:
        return rf"\max({argument}, 0)"

    def format_call(self, function: str, argument: str) -> str:
        if function == "sqrt":
            return rf"\sqrt{{{argument}}}"
        return rf"\ln(1 + {argument})" if function == "log1p" else f"{_FUNCTIONS[function]}({argument})"

    def format_real_power(self, base: str, exponent: str) -> str:
        return f"{base}^{{{exponent}}}"
