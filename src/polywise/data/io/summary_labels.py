"""The labels that mark a summary row, and the statistic that each names. The patterns suit Python and Polars."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

Statistic = Literal["sum", "mean", "median", "min", "max", "range", "count", "std", "variance", "stderr"]

MAX_LABEL_COLUMNS = 4
# A typed table is searched for summary rows only if a label occurs in this many first or last rows.
SCREENED_HEAD, SCREENED_TAIL = 100, 20
_MAX_LABEL_FRACTION = 0.1

_TOTAL = r"(?:grand ?|sub[- ]?|sous-)?totals?|totale|totaal|sum|suma|somme|(?:zwischen|gesamt)?summe|(?:ins)?gesamt"
_QUALIFIER = r"(?:[^\n]{1,60}[ _-])?"  # `East Total`
_PATTERNS: dict[Statistic, str] = {
    "sum": rf"{_QUALIFIER}(?:{_TOTAL})|(?:{_TOTAL})[ :][^\n]{{1,60}}|all|overall|итого|всего|合计|合計|小计|小計",
    "mean": rf"{_QUALIFIER}(?:mean|average|avg)|mittelwert|durchschnitt|moyenne|promedio",
    "median": "median",
    "min": "min|minimum",
    "max": "max|maximum",
    "range": "range",
    "count": "count|n",
    "std": r"s\.?d|std|st(?:d|andard)?\.?[ _]?dev(?:iation)?(?:\.?[sp])?",
    "variance": "var|variance",
    "stderr": r"s\.?e\.?m?|st(?:d|andard)?\.?[ _]?err(?:or)?",
}
_SUFFIX = r"\.?(?: \([^\n]{0,40}\))? ?:?"
LABEL_PATTERN = rf"(?i)^ *(?:{'|'.join(_PATTERNS.values())}){_SUFFIX} *$"


@lru_cache(maxsize=1024)
def classify_label(cell: str) -> Statistic | None:
    """Return the statistic that `cell` names, if any."""
    matches = (name for name, pattern in _PATTERNS.items() if re.fullmatch(f"(?i)(?:{pattern}){_SUFFIX}", cell.strip()))
    return next(matches, None)


def may_have_summary(cells: Sequence[object]) -> bool:
    """Whether the first and last `cells` of a column have the label of a total, or a label too rare for a level.

    `N`, `SD` and `Max` are common codes and names, so in a long table only a mean or the last cell counts.
    """
    texts, is_label = [cell for cell in cells if isinstance(cell, str)], re.compile(LABEL_PATTERN).match
    counts, max_count = Counter(texts), max(2, _MAX_LABEL_FRACTION * len(cells))
    is_short = len(cells) < SCREENED_HEAD + SCREENED_TAIL
    for text in filter(is_label, counts):
        statistic = classify_label(text)
        if statistic == "sum" or (counts[text] <= max_count and (is_short or statistic == "mean" or text == texts[-1])):
            return True
    return False


def is_likely_total(label: str) -> bool:
    """Whether `label` is seldom a name or a level, unlike `Total`."""
    return re.search(r"(?i)\b(?:grand ?|sub[- ]?)total", label) is not None


def may_be_adjective(label: str) -> bool:
    """Whether a word follows `subtotal`, as in `Subtotal gastrectomy`."""
    return re.search(r"(?i)\bsub[- ]?total [a-z]", label) is not None


def format_row(cells: Sequence[object], row_count: int = 1) -> str:
    """Describe `row_count` rows by the `cells` of the first."""
    text = ", ".join(str(cell).strip() for cell in cells if cell is not None)
    return f"the row {text[:60]!r}" + (f" and {row_count - 1:,} more" if row_count > 1 else "")


def format_summary_warning(cells: Sequence[object], row_count: int) -> str:
    return (
        f"dropped {format_row(cells, row_count)} as a summary or a footnote. To keep a row as data, change its label."
    )
