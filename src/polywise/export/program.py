"""What the Python and the C function share."""

from __future__ import annotations

import textwrap
from abc import abstractmethod
from typing import ClassVar

from polywise.design.expression import Expression
from polywise.export.printer import Printer, Summand
from polywise.results.fit_result import FitResult

_LINE_WIDTH = 100


class ProgramPrinter(Printer):
    """A function named `predict`. Its own names start with an underscore, which an argument never does."""

    reserved_names: ClassVar[frozenset[str]]

    def __init__(self, result: FitResult) -> None:
        super().__init__(result)
        self.statements: list[str] = []
        self._locals: dict[str, str] = {}  # by value
        arguments: dict[str, None] = {}
        for index, column in enumerate(self.columns):
            name = self.to_identifier(column.name).strip("_") or f"x{index}"
            name = name if name[0].isalpha() else f"x_{name}"
            while name in arguments or name in self.reserved_names:
                name += "_"
            arguments[name] = None
        self.arguments = list(arguments)

    @abstractmethod
    def to_identifier(self, name: str) -> str:
        """A name in only the characters that the language allows."""

    @abstractmethod
    def format_assignment(self, name: str, value: str) -> str: ...

    def assign_local(self, value: str) -> str:
        """The name of a local variable that holds `value`, which is computed once."""
        if value not in self._locals:
            self._locals[value] = f"_p{len(self._locals)}"
            self.statements.append(self.format_assignment(self._locals[value], value))
        return self._locals[value]

    def format_column(self, column: int) -> str:
        return self.arguments[column]

    def format_derived(self, expression: Expression) -> str:
        return self.assign_local(super().format_derived(expression))

    def format_group(self, summands: list[Summand]) -> str:
        """A statement of its own, since compilers limit the depth of parentheses."""
        return self.assign_local(self.format_wrapped_sum(summands))

    def format_wrapped_sum(self, summands: list[Summand]) -> str:
        if sum(len(text) + 3 for _, text in summands) <= _LINE_WIDTH or len(summands) == 1:
            return self.format_sum(summands)
        return "(\n    " + self.format_sum(summands, "\n    ") + "\n)"

    def list_comments(self) -> list[str]:
        """`repr` keeps any name on one line and inside its quotes."""
        named = list(zip(self.arguments, self.columns, strict=True))
        return [
            f"Predicts {self.result.design.response_name!r}.",
            *(f"{argument} is the column {column.name!r}." for argument, column in named if argument != column.name),
            *(f"{argument} is in days." for argument, column in named if column.kind == "duration"),
            *(f"{argument} is in no term." for argument, column in named if column.name in self.result.unused_columns),
            *["Outside the fitted range it continues linearly."] * bool(self.clipped_columns),
        ]


def indent_lines(lines: list[str]) -> str:
    return textwrap.indent("\n".join(lines), "    ")
