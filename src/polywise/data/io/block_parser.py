"""Parsing of a block of lines into a frame: with Polars if the lines are regular, and otherwise one by one."""

import re
from collections.abc import Collection, Iterable

import numpy as np
import polars as pl

from polywise.data.file_options import format_setting
from polywise.data.io.dialect import NO_SEPARATOR, WHITESPACE_SEPARATORS, Record, Row, iter_records
from polywise.data.io.layout import Layout
from polywise.errors import InputError

_RULED_LINE_PATTERN = r"\s*[-+=|]*[-=]{3}[-+=| ]*"  # as database shells print under a header
_MAX_UNJOINED_WIDTH = 100  # above this column count, many small chunks cost more than the copy that joins them


class BlockParser:
    """Parses lines into frames whose columns are named by index: "0", "1" and so on."""

    def __init__(self, layout: Layout, separator: str) -> None:
        self._layout, self._separator = layout, separator
        self._keys = [str(index) for index in range(layout.width)]
        self.output_separator = "," if separator == NO_SEPARATOR else separator[0]

    def parse_block(self, block: list[bytes], float_keys: Collection[str], line_offset: int) -> pl.DataFrame:
        """Parse the chunks that follow line `line_offset`. Columns in `float_keys` may be Float64; others are text."""
        frame = self._parse_with_polars(block, float_keys)
        if frame is None and float_keys:
            frame = self._parse_with_polars(block, ())
        if frame is not None:
            return frame
        frames = []
        for chunk in block:
            frame = self._parse_with_polars([chunk], ())
            if frame is None:
                frame = self.build_frame(iter_records(chunk.decode().split("\n")[:-1], self._separator), line_offset)
            frames.append(frame)
            line_offset += count_lines(chunk)
        return pl.concat(frames)

    def _parse_with_polars(self, block: list[bytes], float_keys: Collection[str]) -> pl.DataFrame | None:
        """Return None unless Polars reads one complete row from each non-empty line."""
        separator, width = self._separator.encode(), len(self._keys)
        if any(_is_irregular(chunk, separator) for chunk in block):
            return None
        if separator == b" ":
            block = [_collapse_whitespace(chunk) for chunk in block]
        if width > 1:  # in a single column, an empty line is a missing value
            block = [chunk for chunk in map(_remove_empty_lines, block) if chunk]
        line_count = sum(map(count_lines, block))
        # Polars pads short lines to the full width, so memory would grow with line_count * width.
        if not block or line_count * width > sum(map(len, block)):
            return None
        if any(chunk.startswith((b"x^", b"x\x01", b"x\xda")) for chunk in block):  # Polars assumes zlib data
            return None
        if width > _MAX_UNJOINED_WIDTH:
            block = [b"".join(block)]
        schema = {key: pl.Float64 if key in float_keys else pl.String for key in self._keys}
        try:
            frame = pl.scan_csv(block, has_header=False, separator=self._separator, schema=schema).collect()
        except pl.exceptions.PolarsError:
            return None
        if len(frame) != line_count:
            return None
        if frame[self._keys[-1]].has_nulls():  # an empty last cell, or a short row
            separator_count = sum(chunk.count(separator) for chunk in block)
            if any(b'"' in chunk for chunk in block):
                quoted_counts = pl.col(pl.String).str.count_matches(self._separator, literal=True).sum()
                separator_count -= sum(column[0] for column in frame.select(quoted_counts))
            if separator_count != line_count * (width - 1):
                return None
        return frame

    def build_frame(self, records: Iterable[Record], line_offset: int) -> pl.DataFrame:
        """Build a text frame from `records`, skipping comments, blank lines and ruled lines."""
        layout, rows = self._layout, []
        # Only empty cells and text may be omitted from the end of a row.
        is_whitespace = self._separator in WHITESPACE_SEPARATORS
        min_width = layout.width if is_whitespace else max(layout.value_columns, default=0) + 1
        for start_line, _, cells in records:
            if cells and "#" in cells[0] and layout.is_comment(cells):
                continue
            if len(cells) != layout.width:
                text = "".join(cells)
                if not text.strip() or cells in layout.header_rows or re.fullmatch(_RULED_LINE_PATTERN, text[:80]):
                    continue
                if len(cells) < min_width or "".join(cells[layout.width :]).strip():
                    raise self._build_width_error(cells, line_offset + start_line + 1)
                cells = (cells + [""] * layout.width)[: layout.width]
            rows.append(cells)
        columns = zip(*rows, strict=True) if rows else [()] * layout.width
        return pl.DataFrame(
            [
                pl.Series(key, [cell or None for cell in column], pl.String)
                for key, column in zip(self._keys, columns, strict=True)
            ]
        )

    def _build_width_error(self, cells: Row, line_number: int) -> InputError:
        return InputError(
            f"line {line_number:,} has {len(cells)} cell{'s' * (len(cells) > 1)} where the table has "
            f"{self._layout.width} columns: {self.output_separator.join(cells)[:60]!r}. Each row needs one cell for "
            f"each column; a printed grid has to be rearranged. If {self.output_separator!r} is not the separator, "
            f"use {format_setting('--separator', 'separator=...')}."
        )


def count_lines(chunk: bytes) -> int:
    # The vectorized comparison is several times faster than bytes.count.
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))


def _remove_empty_lines(chunk: bytes) -> bytes:
    characters = np.frombuffer(chunk, np.uint8)
    is_newline = characters == ord("\n")
    is_empty_line = is_newline[1:] & is_newline[:-1]
    if is_empty_line.any():
        chunk = chunk[:1] + characters[1:][~is_empty_line].tobytes()
    return chunk.removeprefix(b"\n")


def _is_irregular(chunk: bytes, separator: bytes) -> bool:
    """Whether `chunk` has syntax that Polars does not support: comments, or whitespace next to quotes."""
    if len(separator) > 1 or chunk.startswith(b"#"):
        return True
    if b'"' in chunk and (separator == b" " or separator + b' "' in chunk or b'" ' in chunk):
        return True
    return b"#" in chunk and re.search(rb"(?m)^ *#(?!N/A)", chunk) is not None


def _collapse_whitespace(text: bytes) -> bytes:
    text = text.replace(b"\t", b" ")
    while b"  " in text:
        text = text.replace(b"    ", b" ").replace(b"  ", b" ")
    return text.replace(b"\n ", b"\n").replace(b" \n", b"\n").removeprefix(b" ")
