"""Path expansion, and repeatable reads of a file's decompressed bytes."""

import glob
import io
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, cast

from polywise.data.io.compression import DECOMPRESSION_ERRORS, open_decompressed
from polywise.errors import InputError

CHUNK_BYTES = 1 << 20
_MAX_SPOOLED_BYTES = 32 << 20


def expand_path(path: str) -> list[str]:
    """Return the files that a path or a glob matches, sorted by name."""
    if path == "-" or os.path.lexists(path):
        return [path]
    if re.match(r"\w\w+://", path):
        raise InputError(f"{path} is a URL, and only local files are read. Download it first.")
    expanded = os.path.expanduser(path) if "\0" not in path else ""  # noqa: PTH111
    matches = [expanded] if os.path.lexists(expanded) else glob.glob(expanded, recursive=True)  # noqa: PTH207
    files = sorted(match for match in matches if not Path(match).is_dir())
    if not files:
        raise InputError(f"No file matches {path!r}." if glob.has_magic(path) else f"There is no file {path!r}.")
    return files


class ByteStream:
    """The decompressed bytes of one file, identical in every pass. A pipe is first copied to a temporary file."""

    def __init__(self, path: str) -> None:
        if path != "-" and os.path.isdir(path):  # noqa: PTH112
            pattern = str(Path(path, "*.csv"))
            raise InputError(f"this is a directory. Pass a file in it, or a glob such as {pattern!r}.")
        self.path = path
        self.progress = 0.0
        self._is_compressed = False
        self._spool = None if path != "-" and os.path.isfile(path) else self._spool_pipe()  # noqa: PTH113
        self._fingerprint = self._read_fingerprint()

    def iter_chunks(self) -> Iterator[bytes]:
        with _convert_read_errors(), nullcontext(self._spool) if self._spool else Path(self.path).open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            cursor = cast(IO[bytes], _Cursor(file, size))
            source = open_decompressed(cursor)
            self._is_compressed = source is not cursor
            while True:
                chunk = source.read(CHUNK_BYTES)
                self.check_unmodified()
                if not chunk:
                    return
                self.progress = min(cursor.tell() / max(size, 1), 1.0)
                yield chunk

    def read_all(self) -> bytes:
        return b"".join(self.iter_chunks())

    def get_seekable_source(self) -> Path | bytes:
        """Return the path if a library can read the file directly, and otherwise the contents."""
        return self.read_all() if self._spool or self._is_compressed else Path(self.path).absolute()

    def check_unmodified(self) -> None:
        """Raise InputError if the file has changed, since two passes would then read different rows."""
        if self._read_fingerprint() != self._fingerprint:
            raise InputError("the file was modified while it was being read. Copy it, and pass the copy.")

    def _read_fingerprint(self) -> tuple[int, int] | None:
        if self._spool:
            return None
        with _convert_read_errors():
            status = Path(self.path).stat()
        return status.st_size, status.st_mtime_ns

    def _spool_pipe(self) -> IO[bytes]:
        is_stdin = self.path == "-"
        if is_stdin and (not hasattr(sys.stdin, "buffer") or sys.stdin.isatty()):
            raise InputError("nothing is piped in. Name a file, or pipe a table to the command.")
        spool = tempfile.SpooledTemporaryFile(_MAX_SPOOLED_BYTES)  # noqa: SIM115
        weakref.finalize(self, spool.close)
        with _convert_read_errors(), nullcontext(sys.stdin.buffer) if is_stdin else Path(self.path).open("rb") as pipe:
            shutil.copyfileobj(pipe, spool, CHUNK_BYTES)
        return spool


class _Cursor(io.BufferedIOBase):
    """An independent read offset into a file object that several passes share."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        self._file, self._size, self._offset = file, size, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._offset = max(offset + (0, self._offset, self._size)[whence], 0)
        return self._offset

    def read(self, size: int | None = -1) -> bytes:
        self._file.seek(self._offset)
        chunk = self._file.read(-1 if size is None else size)
        self._offset += len(chunk)
        return chunk


@contextmanager
def _convert_read_errors() -> Iterator[None]:
    try:
        yield
    except (*DECOMPRESSION_ERRORS, UnicodeError) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}.") from None
