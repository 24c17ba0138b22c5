"""The path of an input file, and the options that override format detection."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real

from polywise.errors import InputError

Markers = str | float | Sequence[str | float]

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class File:
    """A table on disk, to pass as `data=`. Omitted options are inferred from the contents.

    Args:
        path: a file, a glob, `"-"` for standard input, or several of these.
        sheet: the name of a workbook's sheet, or its position counted from 1.
        missing: additional markers of a missing value: one or several, numbers or text.
        decimal: `"."` or `","`.
        dayfirst: whether 01/02/2020 is the first of February.
        separator: one character, or `"tab"`. A space matches any run of spaces and tabs.
        header: whether a row names the columns.
        encoding: the name of a Python codec, such as `"cp1251"`.
    """

    path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
    _: KW_ONLY
    sheet: str | int | None = None
    missing: Markers = ()
    decimal: str | None = None
    dayfirst: bool | None = None
    separator: str | None = None
    header: bool | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.path, Iterable) and not isinstance(self.path, str | os.PathLike):
            object.__setattr__(self, "path", tuple(self.path))
        if not self.paths:
            raise InputError("No file was given.")
        object.__setattr__(self, "missing", to_markers(self.missing))
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal (--decimal) must be '.' or ',', not {self.decimal!r}.")
        for name in ("dayfirst", "header"):
            if getattr(self, name) not in (None, True, False):
                raise InputError(f"{name} must be True, False or None, not {getattr(self, name)!r}.")
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(str(self.separator), str(self.separator))
            if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
                raise InputError(f"separator (--separator) must be one ASCII character or 'tab', not {separator!r}.")
            object.__setattr__(self, "separator", separator)
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, TypeError, ValueError):
                raise InputError(
                    f"encoding (--encoding) must be a name such as 'cp1252', not {self.encoding!r}."
                ) from None

    @property
    def paths(self) -> list[str]:
        """Each path as a string, with globs unexpanded."""
        paths = self.path if isinstance(self.path, tuple) else (self.path,)
        if not all(isinstance(path, str | os.PathLike) for path in paths):
            raise InputError("path must be a file name, a glob, '-', or a list of these.")
        return [os.fsdecode(path) for path in paths]


def to_markers(missing: Markers) -> tuple[str | float, ...]:
    """Convert one missing-value marker, or several, to a tuple."""
    markers = tuple(missing) if isinstance(missing, Iterable) and not isinstance(missing, str) else (missing,)
    if not all(isinstance(marker, str | Real) for marker in markers):
        raise InputError(f"missing (--missing) takes numbers or text, not {missing!r}.")
    return markers


def format_setting(flag: str, argument: str) -> str:
    """Format an option for a message, as a command-line `flag` and as an `argument` of `File`."""
    return f"{flag} (in Python, pw.File(path, {argument}))"
