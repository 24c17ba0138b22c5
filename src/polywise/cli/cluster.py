"""Reading files on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from polywise.data.data_source import DataSource
from polywise.data.io.reader import DistributedFileSource
from polywise.errors import InputError


@contextmanager
def distribute_files(table: DataSource, address: str) -> Iterator[DataSource]:
    """A table of files as a partition for each file, while a scheduler is connected."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install polywise with its extra [dask].") from None
    if any(file.path == "-" for file in table.backend.list_files()):
        raise InputError("Workers cannot read standard input. Name files that they can all reach.")
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError):
        raise InputError(f"No Dask scheduler answers at {address}. Start one, or check the address.") from None
    with client:
        yield DistributedFileSource(table.backend)
