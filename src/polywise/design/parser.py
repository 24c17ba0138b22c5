"""Expressions and terms from text. The text is parsed and never evaluated."""

import math
from collections.abc import Sequence
from typing import TypeAlias

from polywise.design.expression import (
    BinaryOperation,
    Call,
    ColumnReference,
    Constant,
    Expression,
    Negation,
    list_columns,
)
from polywise.design.syntax import Chain, FunctionCall, Node, Power, UnaryMinus, is_chain, parse_syntax_tree
from polywise.design.tokenizer import Dialect, Token, create_column_index, create_syntax_error
from polywise.design.transforms import TRANSFORMS
from polywise.errors import InputError

MAX_TERM_DEGREE = 200
MAX_EXPRESSION_DEPTH = 100

Term: TypeAlias = tuple[Expression, ...]  # the factors, each repeated once for each power


def parse_expression(text: str, column_names: Sequence[str]) -> Expression:
    """An expression as a user writes it. Text that is the name of a column means that column."""
    if text in column_names:
        return ColumnReference(text)
    parser = Parser(text, column_names, "expression")
    return parser.convert_operand(parser.root)


def parse_canonical_expression(text: str, column_names: Sequence[str]) -> Expression:
    """The inverse of `format_expression`, even if a column is named `pi`, `2` or `log(x)`. For model files."""
    parser = Parser(text, column_names, "canonical")
    return parser.convert_expression(parser.root)


def parse_term(text: str, column_names: Sequence[str]) -> Term:
    """The factors of a product such as `a^2*log(b)`, without any `[level]`. The constant, `1`, has none.

    `a*b` is the product of the columns `a` and `b` even if a third is named `a*b`: a model prints that in backticks.
    """
    if text.strip() == "1":
        return ()
    try:
        parser = Parser(text, column_names, "term")
        return parser.convert_term(parser.root)
    except InputError:
        if text not in column_names:
            raise
        return (ColumnReference(text),)


def get_integer_literal(node: Node) -> int | None:
    if isinstance(node, Token) and node.kind == "number" and node.text != "pi" and float(node.text).is_integer():
        return int(float(node.text))
    return None


class Parser:
    """The syntax tree of one text, and the arithmetic meaning of its nodes."""

    def __init__(self, text: str, column_names: Sequence[str], dialect: Dialect) -> None:
        self._text, self._is_canonical = text, dialect == "canonical"
        self._names, self._columns = column_names, create_column_index(tuple(column_names), dialect)
        self.root = parse_syntax_tree(text, self._columns, "expression" if self._is_canonical else dialect)

    def create_error(self, node: Node, message: str) -> InputError:
        return create_syntax_error(self._text, node.position, message)

    def is_number(self, node: Node) -> bool:
        """Whether `node` is a numeric literal that is not also the name of a column."""
        return isinstance(node, Token) and node.kind == "number" and not self._columns.has_name(node.text)

    def check_degree(self, node: Node, degree: int) -> None:
        if degree > MAX_TERM_DEGREE:
            message = f"Degree {degree:,} is over the limit of {MAX_TERM_DEGREE}. Use a lower degree."
            raise self.create_error(node, message)

    def convert_term(self, node: Node) -> Term:
        """Products and integer powers are split into factors, which the polynomial kernel multiplies exactly."""
        factors = self._split_factors(node)
        if factors is None:
            message = "This term is a constant. Name a column, in backticks if its name is a number."
            raise self.create_error(node, message)
        return factors

    def convert_operand(self, node: Node, depth: int = 0) -> Expression:
        """An expression at a position where a constant is of no use, so that `2020` may be the name of a column."""
        if isinstance(node, Token) and not self.is_number(node) and not self._is_canonical:
            return self._resolve_column(node)
        return self.convert_expression(node, depth)

    def convert_expression(self, node: Node, depth: int = 0) -> Expression:
        if depth > MAX_EXPRESSION_DEPTH:
            message = f"The expression is over the limit of {MAX_EXPRESSION_DEPTH} nested operations. Simplify it."
            raise self.create_error(node, message)
        match node:
            case Token("number", text):
                if math.isinf(value := math.pi if text == "pi" else float(text)):
                    raise self.create_error(node, "This number overflows float64. Use a smaller one.")
                return Constant(value)
            case Token():
                return self._resolve_column(node)
            case UnaryMinus(operand):
                return Negation(self.convert_expression(operand, depth + 1))
            case Power(base, exponent):
                left, right = (self.convert_expression(operand, depth + 1) for operand in (base, exponent))
                return BinaryOperation("^", left, right)
            case Chain():
                return self._convert_chain(node, depth)
            case FunctionCall():
                return self._convert_call(node, depth)

    def get_only_argument(self, call: FunctionCall) -> Node:
        if len(call.arguments) > 1:
            raise self.create_error(call.arguments[1], f"{call.function} takes 1 argument, got {len(call.arguments)}.")
        return call.arguments[0]

    def _split_factors(self, node: Node) -> Term | None:
        """None if `node` refers to no column."""
        if isinstance(node, FunctionCall) and node.function == "I":
            return self._split_factors(self.get_only_argument(node))
        if isinstance(node, Power) and (exponent := get_integer_literal(node.exponent)) is not None:
            if (base := self._split_factors(node.base)) is None:
                return None
            self.check_degree(node.exponent, max(len(base), 1) * exponent)
            return base * exponent
        if isinstance(node, Chain) and is_chain(node, "*"):
            factors: Term = ()
            for operand in node.operands:
                if (operand_factors := self._split_factors(operand)) is None:
                    break  # with a coefficient, as in 2*a, the product is a single factor
                factors += operand_factors
                self.check_degree(operand, len(factors))
            else:
                return factors
        expression = self.convert_operand(node)
        return (expression,) if list_columns(expression) else None

    def _convert_chain(self, chain: Chain, depth: int) -> Expression:
        if is_chain(chain, "~", ":"):
            operator = chain.operators[0]
            raise self.create_error(operator, f"{operator.text!r} is not an arithmetic operator. Use + - * / or ^.")
        depth += len(chain.operators)
        expression = self.convert_expression(chain.operands[0], depth)
        for index, (operator, operand) in enumerate(zip(chain.operators, chain.operands[1:], strict=True)):
            expression = BinaryOperation(operator.text, expression, self.convert_expression(operand, depth - index))
        return expression

    def _convert_call(self, call: FunctionCall, depth: int) -> Expression:
        if call.function != "I" and call.function not in TRANSFORMS:
            # It may as well be a misspelled column such as "weight (kg)".
            message = f"There is no function {call.function!r} here. The functions are {', '.join(TRANSFORMS)}."
            try:
                return ColumnReference(self._columns.resolve_name(self._text[call.position : call.end], self._names))
            except InputError as error:
                raise self.create_error(call, f"{message} {error}") from None
        argument = self.convert_operand(self.get_only_argument(call), depth + 1)
        return argument if call.function == "I" else Call(call.function, argument)

    def _resolve_column(self, token: Token) -> ColumnReference:
        try:
            return ColumnReference(self._columns.resolve_name(token.text, self._names))
        except InputError as error:
            if token.text == self._text.strip():
                raise
            raise self.create_error(token, str(error)) from None
