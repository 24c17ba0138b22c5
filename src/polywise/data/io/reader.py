"""One table from one or more files of any format."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import polars as pl

from polywise.data.column_format import ColumnFormat
from polywise.data.column_names import find_column_name
from polywise.data.columns import ColumnRequest, ParsedColumn
from polywise.data.data_source import DataSource, Frame
from polywise.data.file_options import File
from polywise.data.io.byte_stream import ByteStream, expand_path
from polywise.data.io.delimited import DelimitedReader
from polywise.data.io.file_columns import FileColumnNames
from polywise.data.io.file_reader import FileReader
from polywise.data.io.formats import open_reader
from polywise.data.parsing.column_parser import AmbiguousFormatError, ColumnParser
from polywise.data.parsing.patterns import find_decimal_marks
from polywise.data.progress import track_progress
from polywise.errors import InputError, emit_warning, prefix_errors

_MAX_CACHED_BYTES = 2**27


class FileBatch(NamedTuple):
    unparsed: pl.DataFrame
    columns: dict[str, ParsedColumn]


class DecimalConvention(NamedTuple):
    mark: str | None  # the one that a file's first rows agree on
    is_point_ambiguous: bool  # whether 1.234 could be a thousand


def open_table(file: File) -> "FileTable":
    """Find the table in a file, reading only its first rows."""
    return FileTable(file)


class FileSource(DataSource):
    """The `DataSource` of a `FileTable`."""

    is_file = True
    backend: "FileTable"

    def __init__(self, table: "FileTable") -> None:
        self.backend, self.names = table, table.names
        self._cached_frames: dict[tuple[ColumnRequest, ...], list[Frame]] = {}

    def sample_column(self, name: str) -> pl.Series:
        return self.backend.head.get_column(name)

    def iter_frames(self, requests: Sequence[ColumnRequest]) -> Iterable[Frame]:
        return self._cached_frames.get(tuple(requests)) or self._parse_frames(tuple(requests))

    def _parse_frames(self, requests: tuple[ColumnRequest, ...]) -> Iterator[Frame]:
        """Parsing takes most of a pass, so the columns are kept for the next one if they are small enough."""
        self._cached_frames.clear()
        frames: list[Frame] = []
        byte_count, is_small = 0.0, True
        for batch in track_progress(self.backend.iter_batches(requests), lambda: self.backend.progress):
            byte_count += sum(column.values.estimated_size() for column in batch.columns.values())
            is_small &= byte_count <= _MAX_CACHED_BYTES * (self.backend.progress or 1)
            if is_small:
                frames.append(batch.columns)
            else:
                frames.clear()
            yield batch.columns
        self._cached_frames = {requests: frames}


class DistributedFileSource(FileSource):
    """Files that the workers of a cluster read themselves, one partition for each file."""

    is_distributed = True

    def list_partitions(self, names: list[str]) -> list[File]:
        return self.backend.list_files()


class FileTable:
    """The rows of the files that a `File` names, in sequence, under the first file's column names."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._streams = []
        self._emitted_warnings: set[str] = set()
        for path in [match for pattern in file.paths for match in expand_path(pattern)]:
            with prefix_errors(_format_path(path)):
                self._streams.append(ByteStream(path))
        self._first_reader = self._open_reader(self._streams[0])
        self.head = self._first_reader.head
        self.names = FileColumnNames(self.head, self._first_reader.positions)
        self.separator = self._first_reader.separator
        self.progress = 0.0

    @cached_property
    def decimal(self) -> str:
        """The decimal mark of the first file."""
        return (self._first_convention.mark or ".") if isinstance(self._first_reader, DelimitedReader) else "."

    @cached_property
    def _first_convention(self) -> DecimalConvention:
        return self._infer_convention(self._first_reader)

    def list_files(self) -> list[File]:
        """Return one `File` for each matched path."""
        paths = [stream.path for stream in self._streams]
        return [replace(self._file, path=path if path == "-" else str(Path(path).absolute())) for path in paths]

    def iter_batches(self, requests: Sequence[ColumnRequest], keeps_unparsed: bool = False) -> Iterator[FileBatch]:
        """Yield the requested columns, parsed.

        With `keeps_unparsed`, a batch also has every column as it was written, and blank rows are kept.
        """
        self.progress = 0.0
        file = self._file
        parsers = [request.create_parser(missing=file.missing, dayfirst=file.dayfirst) for request in requests]
        for index, stream in enumerate(self._streams):
            reader = self._open_reader(stream) if index else self._first_reader
            with prefix_errors(_format_path(stream.path)):
                for batch in self._read_file(reader, self._streams[index:], parsers, keeps_unparsed):
                    self.progress = (index + (reader.progress or 0)) / len(self._streams)
                    is_renamed = keeps_unparsed and index
                    yield batch._replace(unparsed=self._align_names(batch.unparsed)) if is_renamed else batch
            for warning in reader.parse_warnings:
                if (message := f"{_format_path(stream.path)}: {warning}") not in self._emitted_warnings:
                    self._emitted_warnings.add(message)
                    emit_warning(message)
        self.progress = 1.0

    def _read_file(
        self, reader: FileReader, remaining_streams: list[ByteStream], parsers: list[ColumnParser], keeps_unparsed: bool
    ) -> Iterator[FileBatch]:
        local_names = {parser: self._find_local_name(parser.name, reader) for parser in parsers}
        convention = self._first_convention if reader is self._first_reader else self._infer_convention(reader)
        if not convention.mark and reader.separator == self.separator:
            convention = self._first_convention
        for parser, name in local_names.items():
            parser.numbers.set_decimal_convention(*convention)
            parser.preview_cells(reader.head[name])
        is_assumed = {
            parser: not self._file.decimal and _has_only_ambiguous_points(reader.head[name])
            for parser, name in local_names.items()
        }

        def find_text_columns() -> set[str]:
            return {name for parser, name in local_names.items() if keeps_unparsed or not parser.accepts_floats}

        names = reader.head.columns if keeps_unparsed else list(dict.fromkeys(local_names.values()))
        float_names, first_row = set(local_names.values()) - find_text_columns(), 0
        for frame in reader.iter_batches(names, float_names, keep_blank_rows=keeps_unparsed):
            columns = {}
            for parser, name in local_names.items():
                try:
                    values = parser.parse_batch(frame[name], first_row)
                except AmbiguousFormatError:
                    self._look_ahead(parser, remaining_streams, reader.separator)
                    values = parser.parse_batch(frame[name], first_row)
                if isinstance(frame[name].dtype, pl.Enum):  # keeps the declared order of a categorical column
                    values = values.cast(frame[name].dtype)
                columns[parser.name] = ParsedColumn(values, _scope_to_file(parser.format, is_assumed[parser]))
            float_names -= find_text_columns()
            first_row += len(frame)
            if len(frame):
                yield FileBatch(frame, columns)

    def _look_ahead(self, parser: ColumnParser, streams: list[ByteStream], separator: str) -> None:
        """Feed `parser` later cells until one resolves its ambiguity, such as the 13th of a month."""
        for stream in streams:
            with suppress(InputError):  # the pass itself reports it when it gets there
                reader = self._open_reader(stream)
                name = self._find_local_name(parser.name, reader)
                for frame in reader.iter_batches([name], ()) if reader.separator == separator else ():
                    with suppress(InputError):
                        parser.parse_batch(frame[name])
                    if parser.numbers.decimal if parser.kind == "number" else parser.dates.dayfirst is not None:
                        return

    def _find_local_name(self, name: str, reader: FileReader) -> str:
        return find_column_name(find_column_name(name, self.names), reader.head.columns)

    def _align_names(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return a later file's rows under the first file's names."""
        try:
            local_names = {find_column_name(name, self.names): name for name in frame.columns}
        except InputError as error:
            raise InputError(f"this has a column that the first file lacks, so give it by itself. {error}") from None
        return pl.DataFrame(
            [
                frame[local_names[name]].alias(name) if name in local_names else self.head[name].clear(len(frame))
                for name in self.names
            ]
        )

    def _infer_convention(self, reader: FileReader) -> DecimalConvention:
        if self._file.decimal:
            return DecimalConvention(self._file.decimal, False)
        text_columns = [column for column in reader.head if column.dtype == pl.String]
        step = len(reader.head) // max(500 // max(len(text_columns), 1), 5) + 1
        cells = {cell for column in text_columns for cell in column.to_list()[::step] if cell}
        marks = {find_decimal_marks(cell) for cell in cells if "," in cell}
        if any(find_decimal_marks(cell) == "." for cell in cells if "." in cell):
            marks.add(".")
        if marks >= {".", ","}:
            return DecimalConvention(None, True)
        if "," in marks:  # between commas, "1,2" is as likely a list
            is_comma_separated = isinstance(reader, DelimitedReader) and reader.separator == ","
            return DecimalConvention(None if is_comma_separated else ",", True)
        return DecimalConvention("." if "." in marks else None, reader.separator == ";")

    def _open_reader(self, stream: ByteStream) -> FileReader:
        with prefix_errors(_format_path(stream.path)):
            return open_reader(stream, self._file)


def _has_only_ambiguous_points(cells: pl.Series) -> bool:
    """Whether `cells` have points, and each could separate thousands."""
    if cells.dtype != pl.String:
        return False
    cells = cells.alias("")
    with_point = cells.filter(cells.str.contains(".", literal=True))
    return len(with_point) > 0 and with_point.str.contains(r"^\D*[1-9]\d{0,2}\.\d{3}\D*$").all()


def _scope_to_file(column_format: ColumnFormat, is_assumed: bool) -> ColumnFormat:
    """Let other files have another decimal mark, unless this file's mark is only assumed."""
    if column_format.decimal_evidence == "file" and is_assumed:
        return column_format._replace(decimal_evidence="assumed")
    if column_format.decimal_evidence == "cells":
        return column_format._replace(decimal_evidence="file")
    return column_format


def _format_path(path: str) -> str:
    return "Standard input" if path == "-" else path
