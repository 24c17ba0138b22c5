"""Detection of headers whose names are numbers, such as years or wavelengths."""

import re
from collections.abc import Sequence
from itertools import pairwise

from polywise.data.file_options import format_setting
from polywise.data.io.dialect import Row
from polywise.data.io.layout import Layout, get_filled_cells
from polywise.data.parsing.patterns import classify_cell

_YEAR_PATTERN = "(?:18|19|20|21)[0-9]{2}"


def is_numeric_header(rows: Sequence[Row], layout: Layout, filled_width: int) -> bool:
    """Whether `rows[0]` is a header such as `time,400,410`, `country,2010,2015` or pandas' `,0,1`."""
    row = [cell.strip() for cell in rows[0]]
    if len(row) != layout.width or len(row) < 2 or row[0].endswith(":"):
        return False
    if not row[0] and len(row) > 2 and row[1:] == [str(number) for number in range(len(row) - 1)]:
        return True
    if _is_axis(*_select_values(rows, layout)):
        return True
    has_values_and_text = all(layout.count_cell_types(row))
    return classify_cell(row[0]) == "text" and has_values_and_text and len(get_filled_cells(row)) >= filled_width


def _is_axis(names: Row, data_rows: list[Row]) -> bool:
    """Whether `names` is a monotonic sequence of integers that is unlike the data below it."""
    if len(names) < 2 or not data_rows or not all(re.fullmatch("[0-9]{1,6}", name) for name in names):
        return False
    numbers = [int(name) for name in names]
    steps = {following - previous for previous, following in pairwise(numbers)}
    if min(steps) <= 0 <= max(steps):
        return False
    is_regular = len(numbers) > 2 and len(steps) == 1
    are_years = all(re.fullmatch(_YEAR_PATTERN, name) for name in names)
    cells = [cell for row in data_rows for cell in row]
    if are_years and (is_regular or len(numbers) > 4) and max(map(abs, steps)) <= 10:  # a year may be absent
        return not all(re.fullmatch(_YEAR_PATTERN, cell) for cell in cells)
    magnitudes = [int(match[0]) for cell in cells if (match := re.search("[0-9]{1,18}", cell))]
    is_out_of_range = not any(min(numbers) / 2 <= magnitude <= 2 * max(numbers) for magnitude in magnitudes)
    return is_out_of_range and (are_years or (is_regular and min(numbers) >= 100))


def warn_if_header_is_ambiguous(rows: Sequence[Row], layout: Layout) -> None:
    """Warn if `rows[0]`, which is read as data, consists of consecutive integers above decimals, or of years."""
    names, data_rows = _select_values(rows, layout)
    if len(names) < 2 or not data_rows or not all(re.fullmatch("[0-9]{1,4}", name) for name in names):
        return
    is_consecutive = all(int(name) == int(names[0]) + offset for offset, name in enumerate(names))
    has_decimals = all(re.search("[.,]", "".join(column)) for column in zip(*data_rows, strict=True))
    are_years = [all(re.fullmatch(_YEAR_PATTERN, cell) for cell in row) for row in [names, *data_rows]]
    if (is_consecutive and has_decimals) or (are_years[0] and not any(are_years[1:])):
        layout.parse_warnings.append(
            f"read the row {', '.join(get_filled_cells(rows[0]))[:60]!r} as data. If it names the columns, "
            f"use {format_setting('--header', 'header=True')}; otherwise --no-header disables this warning."
        )


def _select_values(rows: Sequence[Row], layout: Layout) -> tuple[Row, list[Row]]:
    """Return the cells of `rows[0]` that are not text in the value columns, and the cells below them."""
    indices = [index for index in layout.value_columns if classify_cell(rows[0][index]) != "text"][:50]
    first_row, *data_rows = ([row[index].strip() for index in indices] for row in rows if len(row) == layout.width)
    return first_row, data_rows
