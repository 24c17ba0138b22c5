"""The equation as a C99 function in Horner's form, in double or single precision."""

from __future__ import annotations

import re
from typing import ClassVar

import numpy as np

from polywise.export.program import ProgramPrinter, indent_lines
from polywise.export.representation import PolynomialRepresentation
from polywise.export.single_precision import measure_float32_error, select_float32_representation
from polywise.results.fit_result import FitResult

# The words of C and C++, and the lower-case names that compilers or the function itself use.
_RESERVED_WORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl complex concept const
const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast else enum errno
explicit export extern false float for friend goto i386 if inline int linux long math_errhandling mutable namespace
new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
return short signed sizeof static static_assert static_cast strcmp struct switch template this thread_local throw true
try typedef typeid typename typeof typeof_unqual union unix unsigned using virtual void volatile while xor xor_eq
cos cosf exp expf log logf log10 log10f log1p log1pf log2 log2f pow powf sin sinf sqrt sqrtf
"""


class CPrinter(ProgramPrinter):
    reserved_names = frozenset(_RESERVED_WORDS.split())
    uses_horner = True
    real_type: ClassVar[str] = "double"
    function_suffix: ClassVar[str] = ""

    def render_equation(self) -> str:
        returned = f"return {self.format_wrapped_sum(self.list_summands())};"
        code = "\n".join([*self.statements, returned])
        used = set(re.findall(r"\w+", code))
        preparations = [line for column in range(len(self.columns)) for line in self._list_preparations(column, used)]
        has_levels, encoding = self.form.terms.has_indicators, self.result.design.encoding
        headers = ["math.h"] * bool(has_levels or encoding.derived or encoding.response) + ["string.h"] * has_levels
        parameters = ", ".join(self._format_parameter(column) for column in range(len(self.columns)))
        lines = [
            *(f"#include <{header}>" for header in headers),
            *[""] * bool(headers),
            *(f"// {line}" for line in self.list_comments()),
            f"{self.real_type} predict({parameters})",
            "{",
            indent_lines([*preparations, code]),
            "}\n",
        ]
        return "\n".join(lines)

    def to_identifier(self, name: str) -> str:
        """In lower case, since a name in capitals may be a macro."""
        return "_".join(re.findall(r"[a-z0-9]+", name.lower()))

    def format_assignment(self, name: str, value: str) -> str:
        if value.startswith("{"):
            return f"static const {self.real_type} {name}[] = {value};"
        return f"const {self.real_type} {name} = {value};"

    def format_column(self, column: int) -> str:
        """A date or a huge integer is converted first, by `_list_preparations`."""
        return f"_x{column}" if self._is_converted(column) else self.arguments[column]

    def format_factor(self, variable: int, node_index: int) -> str:
        factor = super().format_factor(variable, node_index)
        return self.assign_local(factor[1:-1]) if factor.startswith("(") else factor

    def format_lookup(self, column: int, values: list[float]) -> str:
        return self.assign_local(f"{{{', '.join(map(self.format_number, values))}}}") + f"[_level{column}]"

    def format_clipped(self, column: int) -> str:
        name, (low, high) = self.format_column(column), map(self.format_number, self.ranges[column])
        return self.assign_local(f"{name} < {low} ? {low} : {name} > {high} ? {high} : {name}")

    def format_positive_part(self, argument: str) -> str:
        return self.assign_local(f"{argument} < 0 ? 0 : {argument}")

    def format_call(self, function: str, argument: str) -> str:
        return f"{function}{self.function_suffix}({argument})"

    def format_real_power(self, base: str, exponent: str) -> str:
        return self.format_call("pow", f"{base}, {exponent}")

    def _is_converted(self, column: int) -> bool:
        return self.columns[column].kind == "date" or bool(self.columns[column].offset)

    def _format_parameter(self, column: int) -> str:
        name, kind = self.arguments[column], self.columns[column].kind
        if kind == "text":
            return f"const char *{name}"
        if kind == "number" and self.columns[column].offset:
            return f"long long {name}"
        return f"{'double' if self._is_converted(column) else self.real_type} {name}"

    def _list_preparations(self, column: int, used_names: set[str]) -> list[str]:
        name, levels = self.arguments[column], self.columns[column].levels
        if (f"_level{column}" if levels else self.format_column(column)) not in used_names:
            return [f"(void){name};"]
        if levels:
            tests = [f"    !strcmp({name}, {_format_string(level)}) ? {code} :" for code, level in enumerate(levels)]
            return [
                f"const int _level{column} =",
                *tests,
                "    -1;",
                f"if (_level{column} < 0) return NAN;  // an unseen level",
            ]
        if self.columns[column].kind == "date":
            origin = self.get_date_origin(column)
            seconds = float((origin - np.datetime64(0, "us")) / np.timedelta64(1, "s"))
            return [
                f"// From seconds since 1970, such as a time_t, to days since {origin} UTC.",
                self.format_assignment(f"_x{column}", f"({self.real_type})(({name} - {seconds!r}) / 86400.0)"),
            ]
        offset_removed = f"({self.real_type}){self.subtract_offset(column, name)}"
        return [self.format_assignment(f"_x{column}", offset_removed)] if self._is_converted(column) else []


class SinglePrecisionCPrinter(CPrinter):
    real_type = "float"
    function_suffix = "f"

    def select_representation(self, result: FitResult) -> PolynomialRepresentation:
        return select_float32_representation(result)

    def format_number(self, value: float) -> str:
        return f"{np.float32(value)!s}f"

    def list_comments(self) -> list[str]:
        error = measure_float32_error(self.result, self.form)
        return [
            *super().list_comments(),
            f"Worst error of float32 against the fit, measured over the fitted range: {error:.2g}",
        ]


def _format_string(text: str) -> str:
    """UTF-8 whatever the compiler's character set. A question mark could start a trigraph."""
    characters = (chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}" for byte in text.encode())
    return f'"{"".join(characters)}"'
