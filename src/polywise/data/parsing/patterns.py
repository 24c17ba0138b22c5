"""Regular expressions for numbers and missing values, valid in both Python and Polars, and the type of one cell."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Literal

from polywise.data.parsing.date_patterns import DATE_HINT_PATTERN, TEMPORAL_PATTERNS

CellKind = Literal["number", "date", "text", "empty"]  # "date" includes times of day and durations

# Lowercase markers that are missing in any column. The spreadsheet errors are those of Excel, Sheets and Calc.
UNIVERSAL_MARKERS = frozenset(
    {"", "?", "n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#field!", "#error!"}
    | {"#blocked!", "#connect!", "#busy!", "#unknown!", "#python!", "#external!", "#timeout!", "#getting_data"}
    | {"#nv", "#wert!", "#bezug!", "#zahl!", "#überlauf!", "#valeur!", "#nombre!", "#nom?", "#n/d", "#n/b"}
    | {"#¡valor!", "#¡div/0!", "#¡ref!", "#¡num!", "#¿nombre?", "#valor!", "#valore!", "#waarde!", "#н/д", "#знач!"}
    | {f"err:{code}" for code in range(501, 541)}
)
# These are missing among numbers and dates, but can be levels of a categorical column.
NUMERIC_MARKERS = UNIVERSAL_MARKERS.union(
    {"na", "n.a.", "n.a", "none", "nil", "missing", "-", "--", "---", "–", "—", ".", "..", "...", "…"},
    {"*" * count for count in range(1, 13)},
    {"#" * count for count in range(3, 25)},
)

CURRENCY_PATTERN = r"(?:(?:US|[ACR])?\$|[€£¥₹₩₽₺]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY)"
_SI_UNIT = r"(?:[pnuµμmcdhkMG]?(?:mol|Hz|Pa|Wh|Ah|bar|[Oo]hm|cal|[msglLAVWNJKTFΩ])|min|hr?|d|ft|in)[23²³]?"
_OTHER_UNIT = r"[%‰]|[°º] ?[CF]?|℃|deg ?[CF]?|C|sec|days?|years?|yrs?|lbs?|oz|psi|rpm|pp[mb]|mp[gh]|hp|dB|[kMG]B"
UNIT_PATTERN = rf"(?:(?:{_SI_UNIT}|{_OTHER_UNIT}|{CURRENCY_PATTERN})(?:[/·*]{_SI_UNIT})*)"
# Any word is a unit if a whole column shares it. Only Polars compiles this pattern.
UNIT_WORD_PATTERN = r"(?:\p{L}[\p{L}./·*^²³]*[23]?(?: [\p{L}./²³]+){0,2})"

ASCII_REPLACEMENTS = {"−": "-", "–": "-", "－": "-", "．": ".", "，": ",", "’": "'"}
ASCII_REPLACEMENTS |= dict.fromkeys("\xa0\u202f\u2009", " ")
ASCII_REPLACEMENTS |= {chr(ord("０") + digit): str(digit) for digit in range(10)}


def build_number_pattern(unit_pattern: str) -> str:
    """Return the pattern of a formatted number, such as -$5, $-5, (5), 5- or 5 kg."""
    return (
        rf"^(?P<open>\(?)(?P<sign>[-+]?)(?P<currency>{CURRENCY_PATTERN}?) ?(?P<inner_sign>[-+]?)"
        r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?(?:[eE][-+]?[0-9]+|[dD][-+][0-9]+)?)"
        rf"(?P<trailing_sign>-?)(?P<unit> ?{unit_pattern}|)(?P<close>\)?)$"
    )


def _build_digits_pattern(decimal: str, separator: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{separator} '][0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+{separator}[0-9]{{3}}"
    return rf"^(?:{grouped}|[0-9]*)(?:[{decimal}][0-9]*)?(?:[eEdD][-+]?[0-9]+)?$"


NUMBER_PATTERN = build_number_pattern(UNIT_PATTERN)
DIGITS_PATTERNS = {".": _build_digits_pattern(".", ","), ",": _build_digits_pattern(",", r"\.")}  # by decimal mark
CODE_SUFFIX_PATTERN = "^[A-Za-z]$"  # a unit of one letter needs a space before it: 5A is a label

_ASCII_TRANSLATION = str.maketrans(ASCII_REPLACEMENTS)
_MAX_NUMBER_LENGTH = 450  # the largest float64 written in full, with thousands separators


def classify_cell(cell: str) -> CellKind:
    """Return the type of one cell, without the context of its column. A missing marker is "empty"."""
    cell = cell.strip()
    if cell.lower() in NUMERIC_MARKERS:
        return "empty"
    if "_" not in cell:  # float accepts 1_000
        with suppress(ValueError):
            float(cell)
            return "number"
    return _classify_formatted_cell(cell) if len(cell) < _MAX_NUMBER_LENGTH and re.search(r"\d", cell) else "text"


@lru_cache(maxsize=4096)
def _classify_formatted_cell(cell: str) -> CellKind:
    if find_decimal_marks(cell):
        return "number"
    # The hint spares most files the time that it takes to compile the full patterns.
    is_date = re.match(DATE_HINT_PATTERN, cell) and any(re.match(pattern, cell) for pattern in TEMPORAL_PATTERNS)
    return "date" if is_date else "text"


def find_decimal_marks(cell: str) -> str:
    """Return the decimal marks with which `cell` is a valid number: ".", ",", both or none."""
    is_short = len(cell) < _MAX_NUMBER_LENGTH
    parts = re.match(NUMBER_PATTERN, cell.strip().translate(_ASCII_TRANSLATION)) if is_short else None
    if not parts or re.match(CODE_SUFFIX_PATTERN, parts["unit"]):
        return ""
    return "".join(mark for mark, pattern in DIGITS_PATTERNS.items() if re.match(pattern, parts["digits"]))


class AmbiguousCellError(Exception):
    """A cell has two valid readings, and no other cell so far excludes either."""

    def __init__(self, index: int, explanation: str) -> None:
        super().__init__(index, explanation)
        self.index, self.explanation = index, explanation
