"""The share of each job that runs on one thread, and the speedup that this allows on more cores than are at hand.

The jobs run on one thread, and every chunk that the thread pool would distribute is timed. The speedup is an upper
bound: it ignores memory bandwidth, and the time for which a chunk holds the GIL. BLAS calls count as serial.
"""

import math
import time
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

import polywise as pw
from benchmarks.fits import generate_data
from benchmarks.measure import Task, format_table_row
from polywise.numerics.kernels import thread_pool

THREAD_COUNT = 16


def measure_serial_share(task: Task) -> tuple[float, float]:
    """Return the serial share, and the speedup on THREAD_COUNT threads."""
    chunked_seconds = distributed_seconds = 0.0

    def map_chunks(run_chunk: Callable[[int, int], Any], *sizes: Any, **keywords: Any) -> Iterator[Any]:
        nonlocal chunked_seconds, distributed_seconds
        chunks = list(pairwise(thread_pool.partition_range(*sizes, **keywords)))
        for chunk in chunks:
            earlier, start = (chunked_seconds, distributed_seconds), time.perf_counter()
            result = run_chunk(*chunk)
            if len(chunks) > 1:  # this replaces the times of any nested call
                seconds = time.perf_counter() - start
                chunked_seconds = earlier[0] + seconds
                distributed_seconds = earlier[1] + seconds * math.ceil(len(chunks) / THREAD_COUNT) / len(chunks)
            yield result

    task()  # compiles
    with mock.patch.object(thread_pool, "map_chunks", map_chunks), threadpool_limits(1):
        start = time.perf_counter()
        task()
        total_seconds = time.perf_counter() - start
    serial_seconds = total_seconds - chunked_seconds
    return serial_seconds / total_seconds, total_seconds / (serial_seconds + distributed_seconds)


def main() -> None:
    rng = np.random.default_rng(0)
    long_data, wide_data = generate_data(rng, 10**7, 1, 10), generate_data(rng, 10**6, 8, 3)
    x, y = generate_data(rng, 2 * 10**6, 1, 2)
    keys = np.arange(len(y)) // 50
    jobs: dict[str, Task] = {
        "10 million x 1, degree 10": lambda: pw.fit(*long_data, 10),
        "10 million x 1, default": lambda: pw.fit(*long_data),
        "1 million x 8, degree 3": lambda: pw.fit(*wide_data, 3),
        "1 million x 8, default": lambda: pw.fit(*wide_data),
        "40,000 groups of 50, degree 2": lambda: pw.fit_groups(x, y, keys, 2),
        "2 million x 1, degree 3, Huber loss": lambda: pw.fit(x, y, 3, loss="huber"),
    }
    print(format_table_row(["job", "serial share", f"speedup on {THREAD_COUNT} threads, at most"]))
    print(format_table_row(["---"] * 3))
    for name, task in jobs.items():
        share, speedup = measure_serial_share(task)
        print(format_table_row([name, f"{share:.0%}", f"{speedup:.1f}x"]), flush=True)


if __name__ == "__main__":
    main()
