"""The equation of a model, in each style."""

from polywise.errors import InputError
from polywise.export.c import CPrinter, SinglePrecisionCPrinter
from polywise.export.excel import ExcelPrinter
from polywise.export.latex import LatexEquation, LatexPrinter
from polywise.export.printer import Printer
from polywise.export.python import PythonPrinter
from polywise.export.sql import SqlPrinter
from polywise.export.text import TextPrinter
from polywise.results.fit_result import FitResult

_PRINTERS: dict[str, type[Printer]] = {
    "text": TextPrinter,
    "latex": LatexPrinter,
    "python": PythonPrinter,
    "c": CPrinter,
    "sql": SqlPrinter,
    "excel": ExcelPrinter,
}


def render_equation(result: FitResult, style: str = "text", dtype: str = "float64") -> str:
    if style not in list(_PRINTERS):
        raise InputError(f"style must be one of {', '.join(_PRINTERS)}, got {style!r}.")
    if dtype not in ("float64", "float32"):
        raise InputError(f'dtype must be "float64" or "float32", got {dtype!r}.')
    if dtype == "float32" and style != "c":
        raise InputError(f'dtype="float32" requires the style "c", got {style!r}.')
    equation = (SinglePrecisionCPrinter if dtype == "float32" else _PRINTERS[style])(result).render_equation()
    return LatexEquation(equation) if style == "latex" else equation
