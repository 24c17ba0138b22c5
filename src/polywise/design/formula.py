"""Model formulas in R's notation, such as `log(y) ~ a*b + poly(x, 2)`."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from polywise.design.expression import ColumnReference, Expression, list_columns
from polywise.design.parser import Parser, Term, get_integer_literal
from polywise.design.syntax import Chain, FunctionCall, Node, Power, UnaryMinus, is_chain
from polywise.design.tokenizer import Token

MAX_FORMULA_TERMS = 5_000
# The variables visited in all, which bounds the time of a formula whose many products are duplicates.
_MAX_EXPANSION_COST = 3_000_000

_Interaction: TypeAlias = frozenset[int]  # indices of variables; a set, because a:a is a


@dataclass(frozen=True)
class Formula:
    responses: tuple[Expression, ...]
    terms: tuple[Term, ...]  # main effects first, as in R; without the intercept
    intercept: bool
    categorical: tuple[str, ...]  # the columns inside C()
    named_columns: frozenset[str]  # added or removed by name, and not among those that `.` stands for


class _Variable(NamedTuple):
    """An operand of the formula's operators. `poly(x, 3)` is one variable with three terms."""

    terms: tuple[tuple[int, ...], ...]  # indices of factors
    is_arithmetic: bool  # x:x is x, but x:I(x) is the square


def is_formula(text: str) -> bool:
    """Whether `text` has a `~` outside backticks."""
    return "~" in text and "~" in re.sub(r"`[^`]*+`", "", text)


def parse_formula(
    text: str, column_names: Sequence[str], list_default_columns: Callable[[list[str]], list[str]]
) -> Formula:
    """`list_default_columns` gets the columns of the responses, and returns those that `.` stands for."""
    parser = Parser(text, column_names, "formula")
    root = parser.root
    if not (isinstance(root, Chain) and is_chain(root, "~") and len(root.operands) == 2):
        raise parser.create_error(root, "A formula requires exactly one '~', as in y ~ a + b.")
    responses = _convert_responses(parser, root.operands[0])
    response_names = list(dict.fromkeys(name for response in responses for name in list_columns(response)))
    expander = _Expander(parser, lambda: list_default_columns(response_names))
    terms = expander.list_terms(root.operands[1])
    return Formula(responses, terms, expander.intercept, tuple(expander.categorical), expander.list_named_columns())


def _convert_responses(parser: Parser, node: Node) -> tuple[Expression, ...]:
    responses: dict[Expression, None] = {}
    for argument in node.arguments if isinstance(node, FunctionCall) and node.function == "cbind" else [node]:
        response = parser.convert_operand(argument)
        if not list_columns(response):
            raise parser.create_error(argument, "The response is a constant. Name a column.")
        if response in responses:
            raise parser.create_error(argument, "This response is a duplicate. Remove it.")
        responses[response] = None
    return tuple(responses)


class _Expander:
    """Applies the set operations on the right side of a formula."""

    def __init__(self, parser: Parser, list_default_columns: Callable[[], list[str]]) -> None:
        self.intercept = True
        self.categorical: dict[str, None] = {}
        self._parser, self._list_default_columns = parser, list_default_columns
        self._default_interactions: list[_Interaction] | None = None
        self._default_names: list[str] = []
        self._factor_indices: dict[Expression, int] = {}
        self._variable_indices: dict[_Variable, int] = {}
        self._cost = 0

    def list_terms(self, node: Node) -> tuple[Term, ...]:
        interactions = sorted(self._expand_node(node, sign=1), key=len)
        factors, variables = list(self._factor_indices), list(self._variable_indices)
        terms: dict[tuple[int, ...], Term] = {}
        term_count = 0
        for interaction in interactions:
            choices = [variables[index].terms for index in sorted(interaction)]
            term_count += math.prod(map(len, choices))
            self._check_term_count(node, term_count)
            for parts in itertools.product(*choices):
                self._parser.check_degree(node, sum(map(len, parts)))
                indices = list(itertools.chain(*parts))
                terms.setdefault(tuple(sorted(indices)), tuple(factors[index] for index in indices))
        self.intercept |= terms.pop((), None) is not None  # x^0
        return tuple(terms.values())

    def list_named_columns(self) -> frozenset[str]:
        mentioned = {name for factor in self._factor_indices for name in list_columns(factor)}
        return frozenset(mentioned.difference(self._default_names))

    def _expand_node(self, node: Node, sign: int = 0) -> list[_Interaction]:
        """`sign` is 1 if the node is added to the model, -1 if it is removed, and 0 inside a product or a power."""
        if sign and (literal := get_integer_literal(node)) in (0, 1):
            self.intercept = (literal == 1) == (sign == 1)
            return []
        match node:
            case Token("name", "."):
                return self._expand_dot()
            case UnaryMinus() if sign:
                return self._expand_sum(node, [("+", node)], sign)
            case Chain(operands, operators) if is_chain(node, "+", "-"):
                return self._expand_sum(node, zip(["+", *(o.text for o in operators)], operands, strict=True), sign)
            case Chain() if not is_chain(node, "~") and not self._is_arithmetic_quotient(node):
                return self._expand_product(node)
            case Power() if not _is_single_factor(node.base):
                return self._expand_power(node)
        return [self._convert_variable(node)]

    def _expand_dot(self) -> list[_Interaction]:
        if self._default_interactions is None:
            names = self._default_names = self._list_default_columns()
            self._default_interactions = [self._register_variable([(ColumnReference(name),)]) for name in names]
        return self._default_interactions

    def _expand_sum(self, node: Node, operands: Iterable[tuple[str, Node]], sign: int) -> list[_Interaction]:
        total: dict[_Interaction, None] = {}
        for operator, operand in operands:
            is_removed = operator == "-"
            while isinstance(operand, UnaryMinus):
                operand, is_removed = operand.operand, not is_removed
            for interaction in self._collect_distinct(node, self._expand_node(operand, -sign if is_removed else sign)):
                if is_removed:
                    total.pop(interaction, None)
                else:
                    total[interaction] = None
            self._check_term_count(node, len(total))
        return list(total)

    def _expand_product(self, chain: Chain) -> list[_Interaction]:
        left = self._expand_node(chain.operands[0])
        for operator, operand in zip(chain.operators, chain.operands[1:], strict=True):
            right = self._expand_node(operand)
            outer = [frozenset[int]().union(*left)] if operator.text == "/" else left
            main_effects = {":": [], "/": left, "*": left + right}[operator.text]
            products = itertools.starmap(frozenset.union, itertools.product(outer, right))
            left = self._collect_distinct(operator, itertools.chain(main_effects, products))
        return left

    def _expand_power(self, power: Power) -> list[_Interaction]:
        total = base = self._expand_node(power.base)
        if not (order := get_integer_literal(power.exponent)):
            message = (
                "The power of a sum of terms must be an integer >= 1. For arithmetic, use I(), as in I(a + b)^0.5."
            )
            raise self._parser.create_error(power.exponent, message)
        expanded_count = 0
        while order > 1 and expanded_count < len(total):
            products = itertools.starmap(frozenset.union, itertools.product(total[expanded_count:], base))
            order, expanded_count = order - 1, len(total)
            total = self._collect_distinct(power, itertools.chain(total, products))
        return total

    def _is_arithmetic_quotient(self, chain: Chain) -> bool:
        """`1/x` and `x/1000` have no meaning as nested terms."""
        has_number = any(self._parser.is_number(node) or get_integer_literal(node) == 1 for node in chain.operands)
        return is_chain(chain, "/") and len(chain.operands) == 2 and has_number

    def _convert_variable(self, node: Node) -> _Interaction:
        parser = self._parser
        if parser.is_number(node) or get_integer_literal(node) in (0, 1) or isinstance(node, UnaryMinus):
            raise parser.create_error(node, "This is not a term. Put arithmetic inside I(), as in I(2*x - 1).")
        if isinstance(node, FunctionCall) and node.function == "poly":
            return self._register_variable(self._list_powers(node), is_arithmetic=True)
        if isinstance(node, FunctionCall) and node.function == "C":
            column = parser.convert_operand(parser.get_only_argument(node))
            if not isinstance(column, ColumnReference):
                raise parser.create_error(node.arguments[0], "C takes a column name, not an expression.")
            self.categorical[column.name] = None
            return self._register_variable([(column,)])
        is_arithmetic = isinstance(node, Power) or (isinstance(node, FunctionCall) and node.function == "I")
        return self._register_variable([parser.convert_term(node)], is_arithmetic)

    def _list_powers(self, call: FunctionCall) -> list[Term]:
        """The terms of poly(x, d). R's spellings `degree = d` and `raw = TRUE` are accepted."""
        options = "".join(f",{node.text}" if isinstance(node, Token) else ",?" for node in call.arguments[1:])
        match = re.fullmatch(r",(?:degree\s*=\s*)?([1-9][0-9]{0,8})(?:,raw\s*=\s*(?:T|TRUE|True))?", options)
        if not match:
            raise self._parser.create_error(call, "poly takes a column and an integer degree >= 1, as in poly(x, 2).")
        base, degree = self._parser.convert_term(call.arguments[0]), int(match[1])
        self._parser.check_degree(call.arguments[1], max(len(base), 1) * degree)
        self._add_cost(call, len(base) * degree * degree)
        return [base * exponent for exponent in range(1, degree + 1)]

    def _register_variable(self, terms: list[Term], is_arithmetic: bool = False) -> _Interaction:
        # The last term has every factor. Hashing an expression visits its whole tree, so each is hashed once.
        distinct = {id(factor): factor for factor in terms[-1]}
        indices = {key: self._factor_indices.setdefault(f, len(self._factor_indices)) for key, f in distinct.items()}
        variable = _Variable(tuple(tuple(indices[id(factor)] for factor in term) for term in terms), is_arithmetic)
        return frozenset([self._variable_indices.setdefault(variable, len(self._variable_indices))])

    def _collect_distinct(self, node: Node, interactions: Iterable[_Interaction]) -> list[_Interaction]:
        distinct: dict[_Interaction, None] = {}
        for interaction in interactions:
            distinct[interaction] = None
            self._check_term_count(node, len(distinct))
            self._add_cost(node, 4 + len(interaction))
        return list(distinct)

    def _add_cost(self, node: Node, cost: int) -> None:
        self._cost += cost
        if self._cost > _MAX_EXPANSION_COST:
            raise self._parser.create_error(node, "The formula's expansion is over the size limit. Simplify it.")

    def _check_term_count(self, node: Node, term_count: int) -> None:
        if term_count > MAX_FORMULA_TERMS:
            message = f"The formula is over the limit of {MAX_FORMULA_TERMS:,} terms. Use fewer or lower interactions."
            raise self._parser.create_error(node, message)


def _is_single_factor(node: Node) -> bool:
    """Whether a power of `node` is arithmetic, rather than a set of interactions."""
    if isinstance(node, FunctionCall):
        return node.function not in ("poly", "C")
    return isinstance(node, Token) and (node.kind, node.text) != ("name", ".")
