"""Arithmetic expressions in columns, as immutable trees, and their canonical text."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

DELIMITER_PATTERN = re.compile(r"[-+*/^:~,()\[\]`]")
NUMBER_PATTERN = re.compile(r"(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?+|pi")

_SUM, _PRODUCT, _UNARY, _POWER, _ATOM = range(5)
_PRECEDENCE = {"+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT, "^": _POWER}


@dataclass(frozen=True)
class Constant:
    """A finite number. The parser gives a negative one as the `Negation` of a constant."""

    value: float


@dataclass(frozen=True)
class ColumnReference:
    name: str


@dataclass(frozen=True)
class Call:
    function: str  # a key of `transforms.FUNCTIONS`
    argument: "Expression"


@dataclass(frozen=True)
class Negation:
    operand: "Expression"


@dataclass(frozen=True)
class BinaryOperation:
    operator: str  # one of + - * / ^
    left: "Expression"
    right: "Expression"


Expression: TypeAlias = Constant | ColumnReference | Call | Negation | BinaryOperation


def list_operands(expression: Expression) -> tuple[Expression, ...]:
    match expression:
        case Call(_, operand) | Negation(operand):
            return (operand,)
        case BinaryOperation(_, left, right):
            return left, right
    return ()


def iterate_columns(expression: Expression) -> Iterator[str]:
    """The column name of each reference, from left to right, with repeats."""
    if isinstance(expression, ColumnReference):
        yield expression.name
    for operand in list_operands(expression):
        yield from iterate_columns(operand)


def list_columns(expression: Expression) -> list[str]:
    """The distinct column names, in order of first occurrence."""
    return list(dict.fromkeys(iterate_columns(expression)))


def rename_columns(expression: Expression, mapping: Mapping[str, str]) -> Expression:
    """A copy with the names in `mapping` replaced. Other names are kept."""
    match expression:
        case ColumnReference(name):
            return ColumnReference(mapping.get(name, name))
        case Call(function, argument):
            return Call(function, rename_columns(argument, mapping))
        case Negation(operand):
            return Negation(rename_columns(operand, mapping))
        case BinaryOperation(operator, left, right):
            return BinaryOperation(operator, rename_columns(left, mapping), rename_columns(right, mapping))
    return expression


def quote_name(name: str) -> str:
    """A column name inside an expression: in backticks if it could be parsed as anything else."""
    is_reserved = name in ("", ".") or NUMBER_PATTERN.fullmatch(name)
    return _add_backticks(name) if is_reserved or name != name.strip() or DELIMITER_PATTERN.search(name) else name


def quote_term_name(name: str) -> str:
    """A column name as a factor of a term, where a name such as `weight (kg)` needs no backticks."""
    return _add_backticks(name) if re.search(r"[*^:`]|^1?$|^\s|\s$", name) else name


def format_expression(expression: Expression) -> str:
    """The canonical text, with only the necessary parentheses. `parse_canonical_expression` is its inverse."""
    match expression:
        case Constant(value):
            return "pi" if value == math.pi else repr(float(value)).removesuffix(".0")
        case ColumnReference(name):
            return quote_name(name)
        case Call(function, argument):
            return f"{function}({format_expression(argument)})"
        case Negation(operand):
            return "-" + _format_operand(operand, _UNARY)
        case BinaryOperation("^", base, exponent):
            return f"{_format_operand(base, _ATOM)}^{_format_operand(exponent, _UNARY)}"
        case BinaryOperation(operator, left, right):
            precedence = _PRECEDENCE[operator]
            separator = f" {operator} " if precedence == _SUM else operator
            return _format_operand(left, precedence) + separator + _format_operand(right, precedence + 1)


def format_factor(expression: Expression) -> str:
    """The text as one factor of a product, or as the base of a power."""
    return _format_operand(expression, _ATOM)


def _format_operand(expression: Expression, min_precedence: int) -> str:
    text = format_expression(expression)
    if isinstance(expression, BinaryOperation):
        precedence = _PRECEDENCE[expression.operator]
    else:
        precedence = _UNARY if text.startswith("-") else _ATOM
    return f"({text})" if precedence < min_precedence else text


def _add_backticks(name: str) -> str:
    return f"`{name.replace('`', '``')}`"
