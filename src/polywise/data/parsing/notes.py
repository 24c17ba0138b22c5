"""Warnings about readings that are inferred and not proven."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from polywise.errors import emit_warning

_is_suppressed = ContextVar("is_suppressed", default=False)


@contextmanager
def suppress_notes() -> Iterator[None]:
    """Emit no notes while previewing rows that a later pass reads again."""
    token = _is_suppressed.set(True)
    try:
        yield
    finally:
        _is_suppressed.reset(token)


class ColumnNotes:
    """Emits at most one warning on each topic for a column, however many batches it has."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._topics: set[str] = set()

    def emit_once(self, topic: str, message: str) -> None:
        if topic not in self._topics and not _is_suppressed.get():
            self._topics.add(topic)
            emit_warning(f"Column {self.name!r}: {message}")
