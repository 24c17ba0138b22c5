"""A progress bar for long reads, on a terminal only."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Batch = TypeVar("Batch")

PROGRESS_DELAY_SECONDS = 0.5


def track_progress(batches: Iterable[Batch], get_progress: Callable[[], float]) -> Iterator[Batch]:
    """Yield `batches`. After PROGRESS_DELAY_SECONDS, display `get_progress()`, a fraction from 0 to 1."""
    batches, start_time = iter(batches), time.monotonic()
    for batch in batches:
        yield batch
        if time.monotonic() - start_time > PROGRESS_DELAY_SECONDS and get_progress() != 1 and sys.stderr.isatty():
            break
    else:
        return

    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Reading rows", total=1)
        for batch in batches:
            bar.update(task, completed=get_progress())
            yield batch
