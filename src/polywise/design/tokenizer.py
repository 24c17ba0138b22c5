"""The tokens of expressions, terms and formulas. A known column name is one token, whatever characters it contains."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from polywise.data.column_names import normalize_name, resolve_column_name
from polywise.design.expression import DELIMITER_PATTERN, NUMBER_PATTERN
from polywise.errors import InputError
from polywise.formatting import escape_control_characters

MAX_TEXT_LENGTH = 100_000
_EXCERPT_RADIUS = 60

_WHITESPACE = re.compile(r"\s*+")
_QUOTED_NAME = re.compile(r"`((?:[^`]|``)*+)`")
_OPERAND_END = re.compile(r"\s*+(?:[-+*/^:~,)\[]|\Z)")
_NUMBER = re.compile(rf"(?:{NUMBER_PATTERN.pattern})(?={_OPERAND_END.pattern})")
_NUMERIC_EXPONENT = re.compile(r"[-+]?[0-9.]")
_LEVEL = re.compile(r"\[.*?\](?=\s*+(?:[*:]|\Z))", re.DOTALL)

# "canonical" is the output of format_expression, in which a bare name contains no delimiter.
Dialect = Literal["expression", "term", "formula", "canonical"]


@dataclass(frozen=True)
class Token:
    kind: Literal["name", "quoted_name", "number", "symbol", "end"]
    text: str
    position: int


class ColumnIndex:
    """Column names, indexed so that a text is tokenized in time proportional to its length."""

    def __init__(self, names: tuple[str, ...], dialect: Dialect) -> None:
        self._names_by_key: dict[str, list[str]] = {}
        for name in names:
            self._names_by_key.setdefault(normalize_name(name), []).append(name)
        # A number, or pi, remains one: the parser decides where it may stand for a column.
        keys = {key for key in self._names_by_key if key and not NUMBER_PATTERN.fullmatch(key)}
        keys |= {"pi"} & set(names)
        if dialect == "term":
            keys = {key for key in keys if not self._is_ambiguous_in_term(key)}
        self._keys = set() if dialect == "canonical" else keys
        self._prefixes = {
            key[: match.start()].rstrip() for key in self._keys for match in DELIMITER_PATTERN.finditer(key)
        }

    def has_name(self, name: str) -> bool:
        return normalize_name(name) in self._names_by_key

    def resolve_name(self, name: str, column_names: Sequence[str]) -> str:
        """`column_names` are the indexed names as the caller has them: a file's also hold their positions."""
        return resolve_column_name(name, self._names_by_key.get(normalize_name(name), column_names))

    def find_name_end(self, text: str, start: int) -> int | None:
        """The end of the longest column name that is a complete operand at `start`."""
        longest, end = None, start
        while end < len(text):
            end = _find_delimiter(text, end + 1)
            key = normalize_name(text[start:end])
            if key in self._keys and _OPERAND_END.match(text, end):
                longest = end
            if key not in self._prefixes:
                break
        return longest

    def _is_ambiguous_in_term(self, key: str) -> bool:
        """Whether a model could print this name for a product of other columns, as `a*b`."""
        parts = [part.strip() for part in re.split(r"[*^:]", key)]
        is_product = len(parts) > 1 and all(part in self._names_by_key or not part or part.isdigit() for part in parts)
        return is_product or "`" in key


create_column_index = lru_cache(maxsize=8)(ColumnIndex)  # the terms of one model share their columns


def create_syntax_error(text: str, position: int, message: str) -> InputError:
    """An error whose last two lines are an excerpt of `text` and a caret under `position`."""
    start, end = max(position - _EXCERPT_RADIUS, 0), position + _EXCERPT_RADIUS
    before = ("..." if start else "") + escape_control_characters(text[start:position])
    after = escape_control_characters(text[position:end]) + ("..." if end < len(text) else "")
    return InputError(f"{message}\n  {before}{after}\n  {' ' * len(before)}^")


def iterate_tokens(text: str, columns: ColumnIndex, dialect: Dialect) -> Iterator[Token]:
    if len(text) > MAX_TEXT_LENGTH:
        raise InputError(f"The text has {len(text):,} characters, over the limit of {MAX_TEXT_LENGTH:,}. Shorten it.")
    previous = Token("symbol", "(", 0)
    position = _skip_whitespace(text, 0)
    while position < len(text):
        follows_name = previous.kind != "symbol"
        if dialect == "term" and follows_name and text[position] == "[":
            if not (level := _LEVEL.match(text, position)):
                raise create_syntax_error(text, position, "Expected a level in brackets at the end of the factor.")
            end = level.end()
        else:
            previous, end = _read_token(text, position, previous, columns)
            yield Token("symbol", "*", position) if dialect == "term" and is_symbol(previous, ":") else previous
        position = _skip_whitespace(text, end)
    yield Token("end", "", len(text))


def is_symbol(token: Token, *symbols: str) -> bool:
    return token.kind == "symbol" and token.text in symbols


def _read_token(text: str, start: int, previous: Token, columns: ColumnIndex) -> tuple[Token, int]:
    """The token at `start`, and its end."""
    if text[start] == "`":
        if not (quoted := _QUOTED_NAME.match(text, start)):
            raise create_syntax_error(text, start, "This backtick is not closed. Double a backtick inside a name.")
        return Token("quoted_name", quoted[1].replace("``", "`"), start), quoted.end()
    expects_operand = previous.kind == "symbol" and previous.text != ")"
    is_numeric_exponent = is_symbol(previous, "^") and _NUMERIC_EXPONENT.match(text, start)
    if expects_operand and not is_numeric_exponent and (end := columns.find_name_end(text, start)):
        return Token("name", text[start:end].rstrip(), start), end
    if number := _NUMBER.match(text, start):
        return Token("number", number[0], start), number.end()
    if text.startswith("**", start):
        return Token("symbol", "^", start), start + 2
    if (end := _find_delimiter(text, start)) == start:
        return Token("symbol", text[start], start), start + 1
    return Token("name", text[start:end].rstrip(), start), end


def _find_delimiter(text: str, start: int) -> int:
    match = DELIMITER_PATTERN.search(text, start)
    return match.start() if match else len(text)


def _skip_whitespace(text: str, start: int) -> int:
    match = _WHITESPACE.match(text, start)
    return match.end() if match else start
