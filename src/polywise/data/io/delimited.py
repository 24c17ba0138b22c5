"""The reader of delimited text, which streams a file in blocks."""

from collections.abc import Collection, Iterator

import polars as pl

from polywise.data.file_options import File
from polywise.data.io import byte_stream
from polywise.data.io.block_parser import BlockParser, count_lines
from polywise.data.io.decoding import iter_text_chunks
from polywise.data.io.dialect import Record, detect_separator, iter_records, sample_data_rows
from polywise.data.io.header import detect_layout
from polywise.data.io.layout import FOOTER_ROW_COUNT, HEAD_ROW_COUNT, drop_blank_rows, select_columns
from polywise.data.io.preamble import parse_preamble, read_head_lines
from polywise.data.io.summary_rows import SummaryRowFilter

_BLOCK_BYTES = 24 << 20
_BLOCK_CELLS = 2_000_000


class DelimitedReader:
    """One delimited text file."""

    def __init__(self, stream: byte_stream.ByteStream, options: File) -> None:
        self._stream, self._encoding = stream, options.encoding
        lines, is_entire_file = read_head_lines(self._iter_chunks())
        preamble_length, declared_separator = parse_preamble(lines)
        lines = lines[preamble_length:]
        content_lines = [line for line in lines if line]
        self._separator = options.separator or declared_separator or detect_separator(lines)
        records = list(iter_records(lines, self._separator))
        has_quoted_labels = all(line.startswith('"') for line in sample_data_rows(content_lines))
        rows = [record.cells for record in records]
        self._layout = layout = detect_layout(rows, options.header, self._separator, has_quoted_labels)
        self._parser = BlockParser(layout, self._separator)
        self.separator = self._parser.output_separator
        self.parse_warnings = layout.parse_warnings
        self._line_offset = preamble_length + (records[layout.data_start - 1].end_line if layout.data_start else 0)
        self._cells_per_byte = max(layout.width, 4) * len(content_lines) / sum(len(line) + 1 for line in content_lines)

        body = self._trim_head_records(records[layout.data_start :], is_entire_file)
        head = layout.drop_repeated_headers(self._parser.build_frame(body, preamble_length))
        self._cached_rows = head if is_entire_file else None
        self._summary_filter = SummaryRowFilter(head, lambda: self._iter_frames(()), self.parse_warnings)
        head = drop_blank_rows(next(self._summary_filter.filter_batches([head])))
        self._names = layout.assign_names(head)
        self.positions = [int(key) + 1 for key in self._names]
        self.head = select_columns(head, self._names).head(HEAD_ROW_COUNT)

    @property
    def progress(self) -> float | None:
        return self._stream.progress

    def iter_batches(
        self, columns: Collection[str], float_columns: Collection[str], keep_blank_rows: bool = False
    ) -> Iterator[pl.DataFrame]:
        """Yield every column as text, except that those currently in `float_columns` may be already parsed."""
        for frame in self._summary_filter.filter_batches(self._iter_frames(float_columns)):
            yield select_columns(frame if keep_blank_rows else drop_blank_rows(frame), self._names)

    def _trim_head_records(self, records: list[Record], is_entire_file: bool) -> list[Record]:
        if not is_entire_file:  # the last lines may start a footer or a quoted cell
            return records[: max(len(records) - FOOTER_ROW_COUNT, len(records) // 2)]
        while records and not "".join(records[-1].cells).strip():
            records.pop()
        tail = [record.cells for record in records[-FOOTER_ROW_COUNT:]]
        return records[: len(records) - len(tail) + self._layout.find_footer_start(tail)]

    def _iter_frames(self, float_columns: Collection[str]) -> Iterator[pl.DataFrame]:
        if self._cached_rows is not None:
            yield self._cached_rows
            return
        line_offset = self._line_offset
        for block in self._iter_blocks():
            float_keys = {key for key, name in self._names.items() if name in float_columns} if float_columns else ()
            frame = self._parser.parse_block(block, float_keys, line_offset)
            line_offset += sum(map(count_lines, block))
            block.clear()
            yield self._layout.drop_repeated_headers(frame)

    def _iter_chunks(self) -> Iterator[bytes]:
        return iter_text_chunks(self._stream.iter_chunks(), self._encoding)

    def _iter_blocks(self) -> Iterator[list[bytes]]:
        """Yield the lines between the header and the footer, as lists of chunks."""
        block_bytes = int(min(_BLOCK_BYTES, _BLOCK_CELLS / self._cells_per_byte))
        chunks_per_block = max(block_bytes // byte_stream.CHUNK_BYTES, 1)
        block: list[bytes] = []
        lines_to_skip = self._line_offset
        for chunk in self._iter_chunks():
            if lines_to_skip:
                *skipped_lines, chunk = chunk.split(b"\n", lines_to_skip)
                lines_to_skip -= len(skipped_lines)
            block += [chunk] if chunk else []
            if len(block) == chunks_per_block + 2:  # the last two chunks may contain the footer
                complete_block, block = block[:-2], block[-2:]
                yield complete_block
        if last_chunk := self._strip_footer(b"".join(block[-2:])):
            yield [*block[:-2], last_chunk]
        elif block[:-2]:
            yield block[:-2]

    def _strip_footer(self, text: bytes) -> bytes:
        content = text.rstrip(b"\n\t ,;")  # any number of blank rows may follow the footer
        lines = content.rsplit(b"\n", FOOTER_ROW_COUNT)[-FOOTER_ROW_COUNT:]
        tail_offset = len(content) - len(b"\n".join(lines))
        lines = text[tail_offset:].split(b"\n", len(lines))[: len(lines)]
        tail = list(iter_records([line.decode() for line in lines], self._separator))
        footer_start = self._layout.find_footer_start([record.cells for record in tail])
        line_count = tail[footer_start - 1].end_line if footer_start else 0
        return text[: tail_offset + sum(len(line) + 1 for line in lines[:line_count])]
