"""Detection of a file's format from its first bytes."""

from polywise.data.file_options import File
from polywise.data.io.byte_stream import ByteStream
from polywise.data.io.compression import ZIP_MAGIC
from polywise.data.io.delimited import DelimitedReader
from polywise.data.io.file_reader import FileReader
from polywise.data.io.parquet import ParquetReader


def open_reader(stream: ByteStream, options: File) -> FileReader:
    """Return the reader for the format of `stream`. The file name is not consulted."""
    prefix = next(stream.iter_chunks(), b"")
    if prefix.startswith((ZIP_MAGIC, b"\xd0\xcf\x11\xe0")):
        from polywise.data.io.excel import WorkbookReader

        return WorkbookReader(stream.read_all(), options)
    if prefix.startswith(b"PAR1") and not prefix[4:5].decode("latin-1").isprintable():
        return ParquetReader(stream)
    return DelimitedReader(stream, options)
