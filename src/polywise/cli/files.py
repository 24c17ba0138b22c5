"""The files that a command reads and writes."""

import os
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from polywise.data.file_options import File
from polywise.data.io.byte_stream import expand_path
from polywise.errors import InputError

_FILE_FLAGS = ("sheet", "missing", "decimal", "dayfirst", "separator", "header", "encoding")


def create_file(options: Namespace) -> File:
    return File(options.files, **{name: getattr(options, name) for name in _FILE_FLAGS})


def check_output_paths(inputs: list[str], *outputs: str | None) -> None:
    """Refuse to write over a file that is being read, or twice to one file."""
    used = {_identify_file(path) for pattern in inputs for path in expand_path(pattern)}
    for output in filter(None, outputs):
        if (file := _identify_file(output)) in used:
            raise InputError(f"{output} is also read or written by this command. Choose another name for it.")
        used.add(file)


def _identify_file(path: str) -> object:
    """The same for one file however it is reached: by a link, in another letter case, or as standard input."""
    with suppress(OSError):
        status = os.fstat(0) if path == "-" else Path(path).stat()
        if status.st_ino:  # some network drives have none
            return status.st_dev, status.st_ino
    return os.path.realpath(path)
