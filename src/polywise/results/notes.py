"""What a user must be told about the rows, columns and terms that a fit did not use."""

from collections.abc import Sequence

from polywise.data.schema import Schema
from polywise.formatting import format_counts, format_names
from polywise.results.coefficients import list_aliased_names
from polywise.results.fit_result import FitResult

_MAX_LISTED_COLUMNS = 12


def list_fit_warnings(result: FitResult) -> list[str]:
    dropped = describe_dropped_rows(result.dropped_count, result.missing_counts)
    return list(filter(None, [describe_skipped_columns(result.schema), dropped, _describe_aliased_terms(result)]))


def describe_dropped_rows(dropped_count: int, missing_counts: Sequence[tuple[str, int]] = ()) -> str:
    if not dropped_count:
        return ""
    columns = f" ({format_counts(missing_counts)})" if missing_counts else ""
    return f"{dropped_count:,} row{' was' if dropped_count == 1 else 's were'} dropped for a missing value{columns}."


def describe_skipped_columns(schema: Schema) -> str:
    if not schema.skipped:
        return ""
    listed = ", ".join(f"{name!r} ({reason})" for name, reason in schema.skipped[:_MAX_LISTED_COLUMNS])
    more = f" and {extra:,} more" if (extra := len(schema.skipped) - _MAX_LISTED_COLUMNS) > 0 else ""
    return f"Skipped as predictors: {listed}{more}. To use such a column, name it in x (--x)."


def _describe_aliased_terms(result: FitResult) -> str:
    if not result.solution.aliased:
        return ""
    names = list_aliased_names(result)
    subject, verb, coefficient = (
        ("term", "is", "its coefficient is") if len(names) == 1 else ("terms", "are", "their coefficients are")
    )
    cause = f"{subject} {format_names(names, 8)} {verb} aliased with earlier terms"
    return f"Rank-deficient design: {cause}; {coefficient} set to 0."
