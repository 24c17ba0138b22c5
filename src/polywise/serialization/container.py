"""The JSON file around a saved record: its format, version and checksum."""

import codecs
import json
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import msgspec
import numpy as np

from polywise.atomic_write import write_atomically
from polywise.errors import InputError

VERSION = 2

Restored = TypeVar("Restored")
# By format and version: the type of the record, and the function that restores it.
Readers: TypeAlias = dict[tuple[str, int], tuple[type, Callable[[Any], Restored]]]


class _Header(msgspec.Struct):
    format: str
    version: int
    checksum: Any = None


def write_file(path: str | os.PathLike[str], format_name: str, record: msgspec.Struct) -> None:
    """A field to a line."""
    values = msgspec.to_builtins(record, enc_hook=np.generic.item)
    fields = {"format": format_name, "version": VERSION, "checksum": _compute_checksum(values), **values}
    lines = [b'  "%s": %s' % (name.encode(), msgspec.json.encode(value)) for name, value in fields.items()]
    with write_atomically(path) as file:
        file.write(b"{\n" + b",\n".join(lines) + b"\n}\n")


def read_file(path: str | os.PathLike[str], readers: Readers[Restored]) -> Restored:
    name = os.fspath(path)
    try:
        text = Path(path).read_bytes().removeprefix(codecs.BOM_UTF8)
        header = msgspec.json.decode(text, type=_Header)
        if header.version <= VERSION or not header.format.startswith("polywise"):
            require_valid((header.format, header.version) in readers, "unknown format")
            record_type, restore = readers[header.format, header.version]
            record: Any = msgspec.json.decode(text, type=record_type)
            require_valid(_compute_checksum(msgspec.to_builtins(record)) == header.checksum, "checksum mismatch")
            return restore(record)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"{name} is damaged, or is not a polywise model ({error}). Restore it, or fit and save again."
        ) from None
    raise InputError(
        f"{name} has format version {header.version}, and this polywise reads up to version {VERSION}. "
        "A newer release wrote it: upgrade polywise."
    )


def require_valid(condition: bool, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _compute_checksum(values: Any) -> int:
    """Of the values and not of the file's bytes, so that a file that was only reformatted still opens."""
    return zlib.crc32(json.dumps(values, sort_keys=True).encode())
