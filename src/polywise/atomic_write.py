"""Atomic file writes: a failure leaves the existing file intact."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from polywise.errors import InputError


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` only if the block exits without an exception."""
    target_path = Path(os.path.realpath(path))
    temporary_path = target_path.with_name(f".polywise-{os.urandom(6).hex()}.tmp")
    try:
        if Path(path).exists() and not Path(path).is_file():  # a pipe or a device cannot be replaced
            with Path(path).open("wb") as stream:
                yield stream
            return
        try:
            with temporary_path.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target_path.exists():
                shutil.copymode(target_path, temporary_path)
            temporary_path.replace(target_path)
        finally:
            if temporary_path.exists():
                temporary_path.unlink()
    except OSError as error:
        raise InputError(f"Cannot write {os.fspath(path)}: {error.strerror or error}. Choose another path.") from None
