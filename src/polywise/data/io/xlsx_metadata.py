"""Properties of an .xlsx sheet that calamine does not report: its extent before loading, and percent formats."""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from xml.etree import ElementTree

import polars as pl

from polywise.errors import InputError

_XML_CHUNK_BYTES = 4 << 20
# calamine allocates the bounding box of the cells, and aborts the process if the allocation fails.
_MAX_EMPTY_CELLS = 4_000_000
_MAX_EMPTY_CELLS_PER_CELL = 20
_BUILTIN_PERCENT_FORMATS = {"9", "10"}
_FILLED_CELL_PATTERN = r"<(?:[a-zA-Z0-9]+:)?c [^>]*[^/>]>"


class XlsxMetadata:
    """The XML parts of one workbook. For another format it reports no information."""

    def __init__(self, content: bytes) -> None:
        self._sheet_paths: dict[str, str] = {}
        if not content.startswith(b"PK"):
            return
        self._archive = zipfile.ZipFile(io.BytesIO(content))
        self._members = {name.lower().replace("\\", "/"): name for name in self._archive.namelist()}
        targets = {
            relationship.get("Id"): relationship.get("Target", "").lower().removeprefix("/").removeprefix("xl/")
            for relationship in self._find_elements("xl/_rels/workbook.xml.rels", "{*}Relationship")
        }
        for sheet in self._find_elements("xl/workbook.xml", "{*}sheets/{*}sheet"):
            identifier = next((value for key, value in sheet.items() if key.endswith("}id")), None)
            self._sheet_paths[sheet.get("name", "")] = self._members[f"xl/{targets[identifier]}"]

    def has_cells(self, sheet_name: str) -> bool | None:
        """Whether the sheet has a non-empty cell, or None if the format is not .xlsx."""
        if sheet_name not in self._sheet_paths:
            return None
        return any(re.search(_FILLED_CELL_PATTERN, xml) for xml in self._iter_xml(sheet_name))

    def scan_sheet(self, sheet_name: str) -> Counter[int]:
        """Count the percent-formatted cells by column index. Raise InputError if the sheet is too sparse to load."""
        percent_counts: Counter[int] = Counter()
        if sheet_name not in self._sheet_paths:
            return percent_counts
        percent_styles = self._find_percent_styles()
        columns: set[str] = set()
        rows: list[int] = []
        cell_count = 0
        for xml in self._iter_xml(sheet_name):
            tags = pl.Series([xml]).str.extract_all(_FILLED_CELL_PATTERN)[0]
            references = tags.str.extract(r"""\sr\s*=\s*["']([A-Za-z]+[0-9]+)""")
            letters = references.str.strip_chars_end("0123456789")
            numbers = references.str.slice(letters.str.len_bytes()).cast(pl.Int64, strict=False).drop_nulls()
            columns.update(letters.drop_nulls().unique())
            rows += numbers.sort().gather([0, -1]).to_list() if len(numbers) else []
            cell_count += len(tags)
            if percent_styles:
                is_percent = tags.str.extract(r"""\ss\s*=\s*["']([0-9]+)""").is_in(percent_styles)
                for column, count in letters.filter(is_percent).drop_nulls().value_counts().iter_rows():
                    percent_counts[_to_column_index(column)] += count
        if rows:
            _check_density(sheet_name, sorted(columns, key=_to_column_index), rows, cell_count)
        return percent_counts

    def _find_percent_styles(self) -> list[str]:
        """Return the indices of the cell styles that display 0.05 as 5%. A quoted or escaped % does not scale."""
        percent_formats = _BUILTIN_PERCENT_FORMATS | {
            number_format.get("numFmtId")
            for number_format in self._find_elements("xl/styles.xml", "{*}numFmts/{*}numFmt")
            if "%" in re.sub(r'"[^"]*"|[\\_*].|\[[^\]]*\]', "", number_format.get("formatCode", ""))
        }
        styles = self._find_elements("xl/styles.xml", "{*}cellXfs/{*}xf")
        return [str(index) for index, style in enumerate(styles) if style.get("numFmtId") in percent_formats]

    def _find_elements(self, member: str, path: str) -> list[ElementTree.Element]:
        if member not in self._members:
            return []
        return ElementTree.fromstring(self._archive.read(self._members[member])).findall(path)

    def _iter_xml(self, sheet_name: str) -> Iterator[str]:
        """Yield the XML of a sheet in chunks that end with a complete tag."""
        remainder = b""
        with self._archive.open(self._sheet_paths[sheet_name]) as file:
            while chunk := file.read(_XML_CHUNK_BYTES):
                xml, bracket, remainder = (remainder + chunk).rpartition(b">")
                yield (xml + bracket).decode(errors="replace")


def _check_density(sheet_name: str, sorted_columns: list[str], rows: list[int], cell_count: int) -> None:
    first_column, last_column = sorted_columns[0], sorted_columns[-1]
    area = (max(rows) - min(rows) + 1) * (_to_column_index(last_column) - _to_column_index(first_column) + 1)
    if area - cell_count > max(_MAX_EMPTY_CELLS, _MAX_EMPTY_CELLS_PER_CELL * cell_count):
        raise InputError(
            f"sheet {sheet_name!r} has {cell_count:,} cells spread over the range {first_column}{min(rows)}:"
            f"{last_column}{max(rows)}, which is too large to load. Delete the cells outside the table."
        )


def _to_column_index(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(letters.upper()[:-9:-1])) - 1
