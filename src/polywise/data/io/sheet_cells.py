"""Conversion of typed workbook cells to the text that a CSV export would contain, without rounding."""

import datetime as dt
from collections.abc import Sequence
from decimal import Decimal

import polars as pl


def format_cell(cell: object) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell or None
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, dt.timedelta):
        return str(cell) if cell.days else f"0 days, {cell}"  # the day count distinguishes it from a time of day
    return str(cell)


def format_column(cells: Sequence[object], is_percent: bool, decimal_mark: str) -> pl.Series:
    """Format `cells`. `is_percent` and `decimal_mark` apply to numeric cells only."""
    if not is_percent and decimal_mark == "." and set(map(type, cells)) <= {float, type(None)}:
        return pl.Series(cells, dtype=pl.Float64).cast(pl.String).str.strip_suffix(".0")
    text = [_format_number(cell, is_percent, decimal_mark) if is_number(cell) else format_cell(cell) for cell in cells]
    return pl.Series(text, dtype=pl.String)


def is_number(cell: object) -> bool:
    return type(cell) in (float, int)


def _format_number(number: object, is_percent: bool, decimal_mark: str) -> str:
    # Decimal scaling is exact, whereas 0.07 * 100 is 7.000000000000001.
    text = f"{Decimal(repr(number)).scaleb(2):f}%" if is_percent else repr(number).removesuffix(".0")
    return text.replace(".", decimal_mark)
