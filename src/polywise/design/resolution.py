"""From the arguments of a fit, which may hold expressions or a formula, to its rows and its variables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from polywise.array_types import WeightKind
from polywise.data.adapters import open_data
from polywise.data.arguments import ColumnSelection, create_fit_source, list_default_predictors
from polywise.data.column_names import inherit_positions
from polywise.data.data_source import DataSource
from polywise.data.fields import resolve_keys
from polywise.data.pipeline import BatchPipeline
from polywise.data.source import BatchSource, Field
from polywise.data.weights import NO_WEIGHTS, Weights
from polywise.design.encoding import IDENTITY_ENCODING, Encoding
from polywise.design.expression import ColumnReference, Expression, format_expression, list_columns, rename_columns
from polywise.design.formula import is_formula, parse_formula
from polywise.design.parser import Term, parse_expression, parse_term
from polywise.design.response import ResponseTransform
from polywise.errors import InputError
from polywise.numerics.basis.term_set import Monomial


class DesignRequest(NamedTuple):
    """The model that the arguments ask for, as far as it is known before any row is read."""

    encoding: Encoding = IDENTITY_ENCODING
    monomials: tuple[Monomial, ...] | None = None  # those of `terms` or a formula, without the constant
    polynomial_variables: tuple[int, ...] | None = None  # those that `degree` refers to; None for all
    intercept: bool = True  # False if a formula removes it
    selects_weights: bool = False

    def clear_dropped_rows(self) -> DesignRequest:
        """For a subset of the encoded rows, which are numbered differently."""
        return self._replace(encoding=replace(self.encoding, dropped_rows=())) if self.encoding.dropped_rows else self


class _Symbols(NamedTuple):
    """The parsed parts of x, y and `terms`. None stands for an argument that holds no expression."""

    predictors: list[Expression] | None = None
    response: Expression | None = None
    terms: Sequence[Term] | None = None
    intercept: bool = True


def resolve_arguments(
    x: Any,
    y: Any,
    data: Any,
    weights: Weights,
    selection: ColumnSelection,
    terms: Sequence[str] | None,
    keys: Any = None,
) -> tuple[BatchSource, DesignRequest]:
    table = None if data is None else open_data(data)
    if table is not None:
        table.mask_summary_rows()
    if is_auto_weights(weights, table):
        source, request = resolve_arguments(x, y, table, NO_WEIGHTS, selection, terms, keys)
        return source, request._replace(selects_weights=True)
    symbols, skipped = _Symbols(), ()
    if is_formula_argument(x, table):
        symbols, selection, skipped = _parse_formula_argument(x, y, table, weights, selection, terms, keys)
    elif table is not None:
        symbols = _parse_names(x, y, table, terms)
    if symbols.predictors is not None:
        x = _list_all_columns(symbols.predictors)
    elif symbols.terms is not None:
        x = _list_all_columns([factor for term in symbols.terms for factor in term])
    if symbols.response is not None:
        y = list_columns(symbols.response)[0]
        if x is None:
            selection = selection._replace(exclude=(*selection.exclude, *list_columns(symbols.response)))
    is_weight_expression = _is_expression(weights.values, table)
    source = create_fit_source(x, y, table, NO_WEIGHTS if is_weight_expression else weights, selection, keys)
    if skipped:
        source = replace(source, skipped=skipped)
    if terms is not None and symbols.terms is None:
        source, symbols = _parse_terms_of_predictors(source, symbols, terms)
    if symbols == _Symbols() and not is_weight_expression:
        return source, DesignRequest()
    assert source.y is not None
    names = [field.name for field in source.x]
    weight_expression = parse_weights(weights.values, names, source.y.name, table) if is_weight_expression else None
    return _create_request(source, symbols, Weights(weights.kind, weight_expression))


def is_auto_weights(weights: Weights, table: DataSource | None) -> bool:
    is_auto = weights.kind == WeightKind.WEIGHTS and isinstance(weights.values, str) and weights.values == "auto"
    return is_auto and (table is None or "auto" not in table.names)


def is_formula_argument(x: Any, table: DataSource | None) -> bool:
    return isinstance(x, str) and is_formula(x) and (table is None or x not in table.names)


def create_pipeline(source: BatchSource, encoding: Encoding) -> BatchPipeline:
    """The encoded rows of a source."""
    if encoding is IDENTITY_ENCODING:
        return BatchPipeline(source)
    return BatchPipeline(source, (encoding.encode_batch,), needs_row_numbers=bool(encoding.dropped_rows))


def _parse_formula_argument(
    formula: str,
    y: Any,
    table: DataSource | None,
    weights: Weights,
    selection: ColumnSelection,
    terms: Sequence[str] | None,
    keys: Any,
) -> tuple[_Symbols, ColumnSelection, Any]:
    """The symbols, the selection with the formula's C() columns, and the columns that `.` skips."""
    if table is None:
        raise InputError(f"The formula {formula!r} names columns, but there is no data. Pass data=.")
    if y is not None or terms is not None:
        raise InputError("A formula already gives y and the terms. Omit y and terms, and pass the table as data=.")
    skipped: list[tuple[str, str]] = []

    def expand_dot(response_names: list[str]) -> list[str]:
        others = [field.name for field in (() if keys is None else resolve_keys(keys, table)) if field.values is None]
        others += [weights.values] if isinstance(weights.values, str) else []
        names, skipped[:] = list_default_predictors(table, response_names[0], [*response_names, *others], selection)
        return names

    parsed = parse_formula(formula, table.names, expand_dot)
    if len(parsed.responses) > 1:
        raise InputError(f"This call takes one response, but the formula has {len(parsed.responses)}. Keep one.")
    if not parsed.terms:
        raise InputError(f"The formula {formula!r} has no predictor. For a constant, pass x and degree=0.")
    symbols = _Symbols(None, parsed.responses[0], parsed.terms, parsed.intercept)
    skipped[:] = [(name, reason) for name, reason in skipped if name not in parsed.named_columns]
    exclude = () if "." in formula else selection.exclude
    return symbols, ColumnSelection((*selection.categorical, *parsed.categorical), exclude), tuple(skipped)


def _parse_names(x: Any, y: Any, table: DataSource, terms: Sequence[str] | None) -> _Symbols:
    names = [x] if isinstance(x, str) else x if isinstance(x, list | tuple) else []
    has_expression = all(isinstance(name, str) for name in names) and any(_is_expression(name, table) for name in names)
    y = y[0] if isinstance(y, list) and len(y) == 1 else y
    return _Symbols(
        [_parse_variable(name, table.names) for name in names] if has_expression else None,
        _parse_variable(y, table.names) if _is_expression(y, table) else None,
        [parse_term(term, table.names) for term in terms] if terms is not None and x is None else None,
    )


def _parse_terms_of_predictors(
    source: BatchSource, symbols: _Symbols, terms: Sequence[str]
) -> tuple[BatchSource, _Symbols]:
    """`terms` in the columns of x. Named columns that no term uses are not read."""
    names = [field.name for field in source.x]
    if source.table and all(field.values is None for field in source.x):
        names = inherit_positions(names, source.table.names)
    parsed = [parse_term(term, names) for term in terms]
    used = _list_all_columns([factor for term in parsed for factor in term])
    if source.has_names and used:
        source = replace(source, x=[field for field in source.x if field.name in used])
    return source, symbols._replace(terms=parsed)


def parse_weights(text: str, predictors: list[str], response: str, table: DataSource | None) -> Expression | None:
    """None for the name of a column of `table`. `x` also stands for the only predictor, and `y` for the response."""
    if not _is_expression(text, table):
        return None
    names = list(dict.fromkeys([*predictors, response, *(table.names if table else ())]))
    aliases = {"y": response} | ({"x": predictors[0]} if len(predictors) == 1 else {})
    aliases = {alias: name for alias, name in aliases.items() if alias not in map(str.lower, names)}
    return rename_columns(
        parse_expression(text, inherit_positions([*names, *aliases], table.names if table else names)), aliases
    )


def _parse_variable(text: str, names: list[str]) -> Expression:
    expression = parse_expression(text, names)
    if not list_columns(expression):
        raise InputError(f"There is no column {text!r}, and as an expression it is a constant. Name a column.")
    return expression


def _create_request(source: BatchSource, symbols: _Symbols, weights: Weights) -> tuple[BatchSource, DesignRequest]:
    assert source.y is not None
    factors = (symbols.predictors or []) if symbols.terms is None else [f for term in symbols.terms for f in term]
    names = [field.name for field in source.x]
    variables = list(dict.fromkeys([*map(ColumnReference, names), *factors]))
    if symbols.terms is None and len(set(factors)) < len(factors):
        repeated = next(factor for factor in factors if factors.count(factor) > 1)
        raise InputError(f"x names {format_expression(repeated)!r} twice. Name it once.")
    indices = {variable: index for index, variable in enumerate(variables)}
    response = None if isinstance(symbols.response, ColumnReference) else symbols.response
    inputs = _list_all_columns([expression for expression in (response, weights.values) if expression])
    auxiliary = tuple(name for name in inputs if name not in (*names, source.y.name))
    source = replace(source, x=[*source.x, *map(Field, auxiliary)])
    encoding = Encoding(
        tuple(variables[len(names) :]), ResponseTransform(response) if response else None, auxiliary=auxiliary
    )
    if weights.values is not None:
        encoding = replace(encoding, weights=weights.values, weight_kind=weights.kind)
    encoding = replace(encoding, date_origins=_find_date_origins(source, encoding))
    monomials = None
    if symbols.terms is not None:
        monomials = tuple(tuple(sorted(indices[factor] for factor in term)) for term in symbols.terms if term)
    polynomial_variables = (
        None if symbols.predictors is None else tuple(indices[p] for p in symbols.predictors if p in indices)
    )
    return source, DesignRequest(encoding, monomials, polynomial_variables, symbols.intercept)


def _find_date_origins(source: BatchSource, encoding: Encoding) -> tuple[tuple[str, float], ...]:
    """The earliest value of each date column in an expression. Without such a column, one batch is read."""
    fields = [field for field in source.x if field.name in encoding.input_names]
    origins: dict[str, float] = {}
    if not fields or not source.is_repeatable:
        return ()
    for batch in replace(source, x=fields, y=None, weight=None, keys=()).iter_batches():
        dates = [pair for pair in zip(batch.schema.columns, batch.x, strict=True) if pair[0].kind == "date"]
        if not dates and batch.find_complete_rows().any():
            break
        for column, values in dates:
            earliest = float(np.fmin.reduce(values, initial=np.inf, dtype=np.float64)) + column.offset
            origins[column.name] = min(earliest, origins.get(column.name, np.inf))
    return tuple(origins.items())


def _is_expression(argument: Any, table: DataSource | None) -> bool:
    """Whether an argument is text other than a column's name."""
    if not isinstance(argument, str):
        return False
    if table is None:
        return True
    try:
        return argument not in table.names and not isinstance(parse_expression(argument, table.names), ColumnReference)
    except InputError:
        return True  # the caller parses it again, with the names that it may use


def _list_all_columns(expressions: Sequence[Expression]) -> list[str]:
    return list(dict.fromkeys(name for expression in expressions for name in list_columns(expression)))
