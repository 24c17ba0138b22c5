"""Decompression of gzip, bzip2, xz and zip files, detected by their magic numbers."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from pathlib import PurePosixPath
from typing import IO, cast

from polywise.errors import InputError
from polywise.formatting import format_names

ZIP_MAGIC = b"PK\x03\x04"
# zipfile raises RuntimeError for an encrypted member or an unsupported compression method.
DECOMPRESSION_ERRORS = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}


def open_decompressed(file: IO[bytes]) -> IO[bytes]:
    """Return a stream of the decompressed contents, or `file` itself if it is not compressed."""
    magic = file.read(10)
    file.seek(0)
    if magic.startswith(b"\x1f\x8b"):
        return cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb"))
    if re.match(rb"BZh[1-9]1AY&SY", magic):
        return bz2.BZ2File(file)
    if magic.startswith(b"\xfd7zXZ\0"):
        return lzma.LZMAFile(file)
    if magic.startswith(ZIP_MAGIC) and zipfile.is_zipfile(file):
        archive = zipfile.ZipFile(file)
        if _WORKBOOK_MEMBERS.isdisjoint(archive.namelist()):
            return archive.open(_find_only_member(archive))
    file.seek(0)
    return file


def _find_only_member(archive: zipfile.ZipFile) -> str:
    # macOS adds hidden metadata files to the archives that it creates.
    names = [name for name in archive.namelist() if name[-1:] != "/" and not PurePosixPath(name).name.startswith(".")]
    if len(names) != 1:
        raise InputError(
            f"the zip archive contains {len(names)} files ({format_names(names)}), expected 1. "
            "Extract it, and pass one file or a glob."
        )
    return names[0]
