"""The grammar that expressions, terms and formulas share, with R's operator precedence. It assigns no meaning."""

from dataclasses import dataclass
from typing import TypeAlias

from polywise.design.tokenizer import ColumnIndex, Dialect, Token, create_syntax_error, is_symbol, iterate_tokens
from polywise.errors import InputError

MAX_NESTING_DEPTH = 40

_INFIX_OPERATORS = (("~",), ("+", "-"), ("*", "/"), (":",))  # by increasing precedence


@dataclass(frozen=True)
class Chain:
    """Left-associative operators of equal precedence. It is flat, so that a long sum needs no deep recursion."""

    operands: tuple["Node", ...]
    operators: tuple[Token, ...]
    position: int


@dataclass(frozen=True)
class UnaryMinus:
    operand: "Node"
    position: int


@dataclass(frozen=True)
class Power:
    base: "Node"
    exponent: "Node"
    position: int


@dataclass(frozen=True)
class FunctionCall:
    function: str
    arguments: tuple["Node", ...]
    position: int
    end: int


Node: TypeAlias = Token | Chain | UnaryMinus | Power | FunctionCall


def parse_syntax_tree(text: str, columns: ColumnIndex, dialect: Dialect) -> Node:
    return _SyntaxParser(text, columns, dialect).parse_text()


def is_chain(node: Node, *operators: str) -> bool:
    """Whether `node` is a chain of these operators only."""
    return isinstance(node, Chain) and all(operator.text in operators for operator in node.operators)


class _SyntaxParser:
    """A recursive descent parser with one token of lookahead."""

    def __init__(self, text: str, columns: ColumnIndex, dialect: Dialect) -> None:
        self._text, self._dialect = text, dialect
        self._tokens = iterate_tokens(text, columns, dialect)
        self._lookahead = next(self._tokens)

    def parse_text(self) -> Node:
        node = self._parse_chain(0)
        if self._lookahead.kind != "end":
            raise self._create_error("an operator")
        return node

    def _parse_chain(self, depth: int, precedence: int = 0) -> Node:
        if precedence == len(_INFIX_OPERATORS):
            return self._parse_power(depth)
        operands, operators = [self._parse_chain(depth, precedence + 1)], []
        while is_symbol(self._lookahead, *_INFIX_OPERATORS[precedence]):
            operators.append(self._consume_token())
            operands.append(self._parse_chain(depth, precedence + 1))
        return Chain(tuple(operands), tuple(operators), operands[0].position) if operators else operands[0]

    def _parse_power(self, depth: int) -> Node:
        if depth > MAX_NESTING_DEPTH:
            message = f"The nesting depth is over the limit of {MAX_NESTING_DEPTH}. Simplify the {self._dialect}."
            raise create_syntax_error(self._text, self._lookahead.position, message)
        if is_symbol(self._lookahead, "+", "-"):
            sign, operand = self._consume_token(), self._parse_power(depth + 1)
            return UnaryMinus(operand, sign.position) if sign.text == "-" else operand
        base = self._parse_atom(depth)
        if not is_symbol(self._lookahead, "^"):
            return base
        self._consume_token()
        return Power(base, self._parse_power(depth + 1), base.position)

    def _parse_atom(self, depth: int) -> Node:
        if is_symbol(self._lookahead, "("):
            self._consume_token()
            node = self._parse_chain(depth + 1)
            self._consume_closing_parenthesis()
            return node
        if self._lookahead.kind in ("symbol", "end"):
            raise self._create_error("a column name, a number or '('")
        token = self._consume_token()
        if token.kind != "name" or not is_symbol(self._lookahead, "("):
            return token
        arguments: list[Node] = []
        while is_symbol(self._lookahead, "," if arguments else "("):
            self._consume_token()
            arguments.append(self._parse_chain(depth + 1))
        end = self._consume_closing_parenthesis().position + 1
        return FunctionCall(token.text, tuple(arguments), token.position, end)

    def _consume_token(self) -> Token:
        token, self._lookahead = self._lookahead, next(self._tokens)
        return token

    def _consume_closing_parenthesis(self) -> Token:
        if not is_symbol(self._lookahead, ")"):
            raise self._create_error("an operator or ')'")
        return self._consume_token()

    def _create_error(self, expected: str) -> InputError:
        token = self._lookahead
        actual = "the end of the text" if token.kind == "end" else repr(token.text[:40])
        fix = "Put backticks around a column name that contains an operator."
        if token.text == "," and self._dialect == "expression":
            fix = "Give several columns as a list (--x a --x b), and put backticks around a name with a comma."
        message = f"Cannot read the {self._dialect}: expected {expected}, got {actual}. {fix}"
        return create_syntax_error(self._text, token.position, message)
