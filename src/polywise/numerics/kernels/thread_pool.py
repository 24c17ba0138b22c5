"""Runs kernels on all cores, in chunks short enough for a KeyboardInterrupt to be handled between them."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent import futures
from functools import cache, partial
from itertools import pairwise, starmap
from typing import Generic, TypeVar

import numba

Result = TypeVar("Result")

WORKER_COUNT: int = numba.config.NUMBA_NUM_THREADS

_MIN_TASK_NANOSECONDS = 3e5  # a shorter task does not repay the handoff to a thread
_TARGET_TASK_NANOSECONDS = 5e6
_MAX_TASK_NANOSECONDS = 2e8


@cache
def _get_executor() -> futures.Executor:
    return futures.ThreadPoolExecutor(WORKER_COUNT - 1, thread_name_prefix="polywise-kernel")  # the caller works too


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_get_executor.cache_clear)  # a forked child inherits no threads


class _Chunk(Generic[Result]):
    """`task(start, stop)`, run by a worker or by the caller, whichever is free first."""

    def __init__(self, task: Callable[[int, int], Result], start: int, stop: int) -> None:
        self._call = partial(task, start, stop)
        try:
            self.future = _get_executor().submit(self._call)
        except RuntimeError as error:
            if "shutdown" not in str(error):  # after any other failure the task may be queued, and must not run twice
                raise
            self.future = futures.Future()  # once the main thread has exited, executors refuse tasks

    def run_unless_started(self) -> None:
        if self.future.cancel():
            self.future = futures.Future()
            try:
                self.future.set_result(self._call())
            except Exception as error:
                self.future.set_exception(error)  # that of an earlier chunk takes precedence


def _pop_result(pending: deque[_Chunk[Result]]) -> Result:
    """The caller waits only for a chunk that is running, so nested calls cannot deadlock the pool."""
    for chunk in pending:
        if pending[0].future.done():
            break
        chunk.run_unless_started()
    return pending.popleft().future.result()


def map_chunks(
    task: Callable[[int, int], Result], count: int, nanoseconds_per_item: float, min_chunk_size: int = 1
) -> Iterator[Result]:
    """Yield `task(start, stop)` for the chunks of `partition_range`, in order, with a bounded number pending."""
    pending: deque[_Chunk[Result]] = deque()
    offsets = partition_range(count, nanoseconds_per_item, min_chunk_size)
    if len(offsets) == 2 or WORKER_COUNT == 1:
        yield from starmap(task, pairwise(offsets))
        return
    try:
        for start, stop in pairwise(offsets):
            pending.append(_Chunk(task, start, stop))
            if len(pending) > 2 * WORKER_COUNT:
                yield _pop_result(pending)
        while pending:
            yield _pop_result(pending)
    finally:
        for chunk in pending:
            chunk.future.cancel()


def run_chunks(task: Callable[[int, int], object], count: int, nanoseconds_per_item: float) -> None:
    """Run a task that writes its results in place over all of `range(count)`."""
    if count * nanoseconds_per_item < _MIN_TASK_NANOSECONDS:
        task(0, count)
    else:
        deque(map_chunks(task, count, nanoseconds_per_item), maxlen=0)


def partition_range(count: int, nanoseconds_per_item: float, min_chunk_size: int = 1) -> list[int]:
    """Return the offsets that divide `range(count)` into chunks, preferably of `min_chunk_size` items or more.

    The offsets do not depend on the number of threads, so results are bitwise reproducible.
    """
    total_duration = count * nanoseconds_per_item
    if total_duration < 2 * _MIN_TASK_NANOSECONDS:
        return [0, count]
    duration = min(total_duration / 8, _TARGET_TASK_NANOSECONDS)
    duration = min(max(duration, _MIN_TASK_NANOSECONDS, min_chunk_size * nanoseconds_per_item), _MAX_TASK_NANOSECONDS)
    chunk_count = max(1, min(count, 2 * round(total_duration / duration / 2)))
    return [count * index // chunk_count for index in range(chunk_count + 1)]
