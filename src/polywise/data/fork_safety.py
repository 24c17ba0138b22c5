"""Polars in a forked process, where its worker threads no longer exist and every parallel operation deadlocks."""

from __future__ import annotations

import os
import pickle
import sys
import threading
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from polywise.errors import InputError, emit_warning

if TYPE_CHECKING:
    from subprocess import Popen

Result = TypeVar("Result")

_PROBE_TIMEOUT_SECONDS = 1.0
_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC in Linux's process flags
_IMPORT_PROCESS_ID = os.getpid()
_SERVER_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve_calls; serve_calls()"


def is_polars_usable() -> bool:
    """Whether Polars can run in this process: false if it was forked after Polars started its threads."""
    if "polars" not in sys.modules:
        return True
    probe = _start_probe(os.getpid())
    return probe is None or not probe.is_alive()


def require_polars(description: str) -> None:
    """Raise, instead of deadlocking, if Polars cannot read the input that `description` names."""
    if not is_polars_usable():
        raise InputError(
            f"{description} cannot be read in a process that was forked after Polars had run. Start the workers with "
            'multiprocessing.get_context("spawn"), or pass them data in memory.'
        )


def call_with_polars(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call `function`: directly if Polars is usable, and otherwise in a subprocess that later calls reuse."""
    if is_polars_usable():
        return function(*arguments)
    server, lock = _start_server(os.getpid())
    assert server.stdin
    assert server.stdout
    with lock:
        try:
            server.stdin.write(pickle.dumps((function, arguments)))
            server.stdin.flush()
            result, error, caught_warnings = pickle.load(server.stdout)
        except BaseException:  # a reply may be pending, which the next call would take for its own
            server.kill()
            _start_server.cache_clear()
            raise
    for message, category in caught_warnings:
        emit_warning(message, category)
    if error:
        raise error
    return result  # type: ignore[no-any-return]


def serve_calls() -> None:
    """Answer `call_with_polars` until the parent process closes the pipe."""
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    while True:
        try:
            function, arguments = pickle.load(requests)
        except EOFError:
            return
        result = error = None
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                result = function(*arguments)
            except Exception as raised:
                error = raised
        replies.write(pickle.dumps((result, error, [(str(item.message), item.category) for item in caught])))
        replies.flush()


@cache
def _start_server(process_id: int) -> tuple[Popen[bytes], threading.Lock]:
    from subprocess import PIPE, Popen

    return Popen([sys.executable, "-c", _SERVER_PROGRAM, *sys.path], stdin=PIPE, stdout=PIPE), threading.Lock()


@cache
def _start_probe(process_id: int) -> threading.Thread | None:
    """In a forked process, run a parallel operation in a thread that stays blocked if Polars deadlocks."""
    if process_id == _IMPORT_PROCESS_ID and not _was_forked_before_import():
        return None
    import polars as pl

    probe = threading.Thread(target=pl.LazyFrame({"value": [2, 1]}).sort("value").collect, daemon=True)
    probe.start()
    probe.join(_PROBE_TIMEOUT_SECONDS)
    return probe


def _was_forked_before_import() -> bool:
    status = Path("/proc/self/stat")
    return status.exists() and bool(int(status.read_bytes().rpartition(b")")[2].split()[6]) & _FORKED_WITHOUT_EXEC)
