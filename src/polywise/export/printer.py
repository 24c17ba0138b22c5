"""What all styles share: a model as sums of products, with its expressions and its linear continuation."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import product
from typing import ClassVar, NamedTuple

import numpy as np

from polywise.design.expression import Call, ColumnReference, Constant, Expression, Negation
from polywise.design.transforms import POSITIVE_PART
from polywise.export.precision import select_stable_representation
from polywise.export.representation import PolynomialRepresentation, get_printed_ranges
from polywise.numerics.basis.term_set import Monomial, split_monomial
from polywise.results.fit_result import FitResult
from polywise.results.time_units import get_date_origins

_MAX_SUMMANDS = 100  # parsers recurse once for each summand
_SUM, _PRODUCT, _POWER, _ATOM = range(4)  # precedences


class Summand(NamedTuple):
    is_negative: bool
    text: str


class Printer(ABC):
    """A style defines how to write numbers, columns, functions and levels, and what surrounds the sum."""

    tolerance: ClassVar[float | None] = None  # as a fraction of the response's standard deviation; None is exact
    uses_horner: ClassVar[bool] = False  # also for powers; the Newton form always does
    times: ClassVar[str] = " * "
    space: ClassVar[str] = " "

    def __init__(self, result: FitResult) -> None:
        self.result, self.columns, self.form = result, result.schema.columns, self.select_representation(result)
        self.ranges = get_printed_ranges(result).tolist()
        self.clipped_columns = [c for c in result.active_columns if result.continuation and not self.columns[c].levels]
        self._multiples: dict[Monomial, list[Monomial]] = defaultdict(list)  # by numeric part
        for monomial in self.form.terms.monomials:
            self._multiples[split_monomial(monomial, self.form.terms.level_counts)[0]].append(monomial)

    @abstractmethod
    def render_equation(self) -> str: ...

    @abstractmethod
    def format_column(self, column: int) -> str:
        """A numeric column, without its offset: for a date, the days since its origin."""

    @abstractmethod
    def format_call(self, function: str, argument: str) -> str: ...

    @abstractmethod
    def format_positive_part(self, argument: str) -> str:
        """The larger of `argument` and 0. A missing value stays missing."""

    @abstractmethod
    def format_real_power(self, base: str, exponent: str) -> str: ...

    def format_lookup(self, column: int, values: list[float]) -> str:
        """The value at a categorical column's level. An unseen level gives no number."""
        raise NotImplementedError

    def format_clipped(self, column: int) -> str:
        """A column at the nearest point of its fitted range."""
        return self.format_column(column)

    def select_representation(self, result: FitResult) -> PolynomialRepresentation:
        return select_stable_representation(result, self.tolerance)

    def format_number(self, value: float) -> str:
        return repr(float(value))

    def format_power(self, base: str, exponent: int) -> str:
        return self.times.join([base] * exponent)

    def format_product(self, coefficient: float, factors: list[str]) -> Summand:
        """The coefficient leads, so that no language multiplies two integers."""
        return Summand(coefficient < 0, self.times.join([self.format_number(abs(coefficient)), *factors]))

    def format_nested(self, factor: str, inner: list[Summand]) -> str:
        return f"{self.format_group(inner)}{self.times}{factor}"

    def format_group(self, summands: list[Summand]) -> str:
        return f"({self.format_sum(summands)})"

    def order_summands(self, summands: list[Summand]) -> list[Summand]:
        """The constant goes last, so that a large one rounds the result only once."""
        while len(summands) > _MAX_SUMMANDS:
            chunks = [summands[start : start + _MAX_SUMMANDS] for start in range(1, len(summands), _MAX_SUMMANDS)]
            summands = [summands[0], *(Summand(False, self.format_group(chunk)) for chunk in chunks)]
        return summands[::-1]

    def format_sum(self, summands: list[Summand], separator: str | None = None) -> str:
        """`separator` goes before each sign."""
        first, *rest = self.order_summands(summands) or [Summand(False, self.format_number(0))]
        signed = [f"{'-' if is_negative else '+'}{self.space}{text}" for is_negative, text in rest]
        return (separator or self.space).join(["-" * first.is_negative + first.text, *signed])

    def list_summands(self) -> list[Summand]:
        """Of the prediction in the units of y, without those that are 0."""
        is_nested = self.form.is_newton or self.uses_horner
        summands = [
            *(self._list_horner_summands() if is_nested else self._list_power_summands()),
            *self.list_continuation(),
        ]
        transform = self.result.design.encoding.response
        if transform is None or transform.inverse is None:
            return summands
        linear_predictor = self.format_group(summands)
        return [Summand(False, self._format_node(transform.inverse, lambda _: linear_predictor, _SUM))]

    def list_continuation(self) -> list[Summand]:
        return [
            self.format_product(slope, [f"({self.format_column(c)}{self.space}-{self.space}{self.format_clipped(c)})"])
            for c in self.clipped_columns
            if (slope := self.get_continuation_slope(c))
        ]

    def get_continuation_slope(self, column: int) -> float:
        assert self.result.continuation is not None
        return self.result.continuation.slopes.item(column) * self.result.scaling.scale.item(column)

    def get_date_origin(self, column: int) -> np.datetime64:
        return get_date_origins(self.result)[self.columns[column].name]

    def subtract_offset(self, column: int, text: str) -> str:
        """In integer arithmetic, where the language has it."""
        offset = self.columns[column].offset
        return f"({text}{self.space}{'-' if offset > 0 else '+'}{self.space}{abs(offset)})" if offset else text

    def format_variable(self, variable: int) -> str:
        """As a factor."""
        if variable < len(self.columns):
            return self.format_clipped(variable) if variable in self.clipped_columns else self.format_column(variable)
        return self.format_derived(self.result.design.encoding.derived[variable - len(self.columns)])

    def format_derived(self, expression: Expression) -> str:
        def format_input(name: str) -> str:
            column = self.result.schema.names.index(name)
            text, offset = self.format_variable(column), self.columns[column].offset
            return (
                f"({text} + {self.format_number(offset)})" if offset and self.columns[column].kind != "date" else text
            )

        return self._format_node(expression, format_input, _ATOM)

    def format_factor(self, variable: int, node_index: int) -> str:
        node, scale = self.form.nodes.item(variable, node_index), self.form.scales.item(variable, node_index)
        factor = self.format_variable(variable)
        if node:
            factor = f"({factor}{self.space}{'-' if node > 0 else '+'}{self.space}{self.format_number(abs(node))})"
        return factor if scale == 1 else f"({self.format_number(scale)}{self.times}{factor})"

    def list_level_summands(self, monomial: Monomial, factors: list[str]) -> list[Summand]:
        """Of a monomial with categorical variables, whose numeric part is the product of `factors`."""
        terms = self.form.terms
        first, *others = split_monomial(monomial, terms.level_counts)[1]
        table = self.form.coefficients[terms.slices[monomial]].reshape(terms.level_counts[first], -1) + 0.0
        summands = []
        for values, cell in zip(table.T, product(*(range(terms.level_counts[v]) for v in others)), strict=True):
            if values.any() or len(monomial) == 1:  # the lookup of a main effect also rejects unseen levels
                indicators = [np.eye(1, terms.level_counts[v], level)[0] for v, level in zip(others, cell, strict=True)]
                lookups = map(self.format_lookup, (first, *others), (row.tolist() for row in (values, *indicators)))
                summands.append(Summand(False, self.times.join([*lookups, *factors])))
        return summands

    def _list_term_summands(self, numeric: Monomial, factors: list[str]) -> list[Summand]:
        """Of all the monomials with this numeric part."""
        coefficient = self.form.coefficients.item(self.form.terms.slices[numeric].start)
        summands = [self.format_product(coefficient, factors)] if coefficient else []
        return summands + [
            s for monomial in self._multiples[numeric][1:] for s in self.list_level_summands(monomial, factors)
        ]

    def _is_zero(self, numeric: Monomial) -> bool:
        return not any(self.form.coefficients[self.form.terms.slices[m]].any() for m in self._multiples[numeric])

    def _list_power_summands(self) -> list[Summand]:
        summands = []
        for numeric in list(self._multiples):
            if not numeric or not self._is_zero(numeric):
                bases = [(self.format_factor(variable, 0), exponent) for variable, exponent in Counter(numeric).items()]
                summands += self._list_term_summands(
                    numeric, [b if n == 1 else self.format_power(b, n) for b, n in bases]
                )
        return summands

    def _list_horner_summands(self) -> list[Summand]:
        """Each monomial is factored out of all its multiples by later variables."""
        descendants: dict[Monomial, list[Summand]] = defaultdict(list)
        for numeric in list(self._multiples)[:0:-1]:
            if descendants[numeric] or not self._is_zero(numeric):
                factor = self.format_factor(numeric[-1], numeric.count(numeric[-1]) - 1)
                if inner := descendants[numeric]:
                    summands = [
                        Summand(False, self.format_nested(factor, self._list_term_summands(numeric, []) + inner))
                    ]
                else:
                    summands = self._list_term_summands(numeric, [factor])
                descendants[numeric[:-1]][:0] = summands
        return self._list_term_summands((), []) + descendants[()]

    def _format_node(self, node: Expression, format_input: Callable[[str], str], min_precedence: int) -> str:
        if isinstance(node, ColumnReference):
            return format_input(node.name)
        if isinstance(node, Constant):
            return self.format_number(node.value) if node.value >= 0 else f"({self.format_number(node.value)})"
        if isinstance(node, Call):
            argument = _strip_parentheses(self._format_node(node.argument, format_input, _SUM), node)
            is_positive_part = node.function == POSITIVE_PART
            return (
                self.format_positive_part(argument) if is_positive_part else self.format_call(node.function, argument)
            )
        if isinstance(node, Negation):
            return f"(-{self._format_node(node.operand, format_input, _ATOM)})"
        if node.operator == "^":
            precedence = _POWER
            text = self.format_real_power(*(self._format_node(n, format_input, _ATOM) for n in (node.left, node.right)))
        else:
            precedence = _SUM if node.operator in "+-" else _PRODUCT
            operator = {"*": self.times, "/": self.times.replace("*", "/") if "*" in self.times else "/"}.get(
                node.operator
            )
            left = self._format_node(node.left, format_input, precedence)
            right = self._format_node(node.right, format_input, precedence + 1)
            text = f"{left}{operator or self.space + node.operator + self.space}{right}"
        return text if precedence >= min_precedence else f"({text})"


def _strip_parentheses(argument: str, call: Call) -> str:
    """A lone input that is parenthesized as a whole needs no second pair inside a call."""
    is_wrapped = isinstance(call.argument, ColumnReference) and argument.startswith("(") and argument.endswith(")")
    return argument[1:-1] if is_wrapped else argument


def list_level_spellings(level: str, levels: tuple[str, ...]) -> list[str]:
    """How other programs convert a level to text, where it began as an integer or a boolean."""
    others = []
    if re.fullmatch(r"-?[0-9]+", level):
        others = [f"{level}.0"]
    elif {other.lower() for other in levels} <= {"true", "false"}:
        others = [level.lower(), level.upper(), level.title(), str(int(level.lower() == "true"))]
    return list(dict.fromkeys([level, *(other for other in others if other not in levels)]))
