"""Timing a job beside its peers, and printing the result."""

import math
import time
import tracemalloc
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from polywise.numerics.kernels.thread_pool import WORKER_COUNT

Task = Callable[[], Any]
RowCountSampler = Callable[[float], int]  # maps a nominal row count to the actual one


@dataclass
class Job:
    name: str
    polywise_task: Task
    peers: dict[str, Task]
    target_ratio: float  # the ratio to the fastest peer that is aimed for
    error: Callable[[Any], float] | None = None  # of a task's result
    bytes_moved: float = 0
    multiply_adds: float = 0
    peer_target_ratios: dict[str, float] = field(default_factory=dict)  # ratios to particular peers
    max_peer_error: float = math.inf  # a peer with a larger error is excluded
    peak_bytes: Callable[[], float] | None = None  # if the work is not in this process


Suite = Iterator[tuple[str, Callable[[], Job]]]


class Machine(NamedTuple):
    bytes_per_second: float
    multiply_adds_per_second: float

    @classmethod
    def measure_throughput(cls) -> "Machine":
        parts, square = [np.ones(100_000_000 // WORKER_COUNT) for _ in range(WORKER_COUNT)], np.ones((2000, 2000))
        with ThreadPoolExecutor(WORKER_COUNT) as pool:
            read_seconds = measure_best_time(lambda: list(pool.map(np.max, parts)))[0]
        return cls(8e8 / read_seconds, 8e9 / measure_best_time(lambda: square @ square)[0])

    def compute_time_bound(self, job: Job) -> float:
        return max(job.bytes_moved / self.bytes_per_second, job.multiply_adds / self.multiply_adds_per_second)

    def __str__(self) -> str:
        return (
            f"{WORKER_COUNT} cores read {self.bytes_per_second / 1e9:.0f} GB/s, and multiply matrices at "
            f"{2 * self.multiply_adds_per_second / 1e9:.0f} GFLOP/s."
        )


def measure_best_time(task: Task) -> tuple[float, Any]:
    """Return the minimum time over about a second of runs, and the result. The first run may compile."""
    time.sleep(0.2)  # the threads of the previous task stop spinning
    times: list[float] = []
    while len(times) < 2 or (sum(times) < (1 if len(times) >= 3 else 3) and len(times) < 2000):
        start = time.perf_counter()
        result = task()
        times.append(time.perf_counter() - start)
    return min(times), result


def measure_peak_memory(task: Task) -> float:
    """The peak bytes allocated by Python and NumPy, excluding the input. Kernels allocate none of their own."""
    tracemalloc.start()
    task()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def print_suite(title: str, jobs: Iterable[Job], machine: Machine, list_peers: bool) -> None:
    print(f"\n### {title}\n")
    heading = ["job", "polywise", "fastest peer", "ratio", "goal", "limit", "MB", "error", "peer's error"]
    print(format_table_row(heading), format_table_row(["---"] * len(heading)), sep="\n")
    for job in jobs:
        job.polywise_task()  # compiles
        (polywise_seconds, error), peers = (
            _measure_task(job, job.polywise_task),
            {name: _measure_task(job, task) for name, task in job.peers.items()},
        )
        accurate_peers = {name: run for name, run in peers.items() if not run[1] > job.max_peer_error}
        name = min(accurate_peers or peers, key=lambda name: peers[name][0])
        target_ratios = {name: job.target_ratio} | job.peer_target_ratios
        target_cells = [
            f"{target_ratio:g}x" + " MISSED" * (peers[peer][0] < target_ratio * polywise_seconds)
            for peer, target_ratio in target_ratios.items()
        ]
        others = [f"{peers[peer][0] / polywise_seconds:.0f}x {peer}" for peer in job.peer_target_ratios if peer != name]
        peak = job.peak_bytes() if job.peak_bytes else measure_peak_memory(job.polywise_task)
        cells = [job.name, _format_duration(polywise_seconds), f"{_format_duration(peers[name][0])} {name}"]
        cells += [
            "; ".join([f"{peers[name][0] / polywise_seconds:.1f}x", *others]),
            "; ".join(target_cells),
            _format_duration(machine.compute_time_bound(job)),
        ]
        print(
            format_table_row([*cells, f"{peak / 1e6:.0f}", _format_error(error), _format_error(peers[name][1])]),
            flush=True,
        )
        for name, (seconds, error) in peers.items() if list_peers else ():
            print(
                format_table_row(
                    [
                        "",
                        "",
                        f"{_format_duration(seconds)} {name}",
                        f"{seconds / polywise_seconds:.1f}x",
                        "",
                        "",
                        "",
                        "",
                        _format_error(error),
                    ]
                )
            )


def _measure_task(job: Job, task: Task) -> tuple[float, float]:
    try:
        seconds, result = measure_best_time(task)
    except np.linalg.LinAlgError:
        return math.inf, math.inf
    return seconds, float(np.nan_to_num(job.error(result), nan=math.inf)) if job.error else math.nan


def format_table_row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _format_duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}" if seconds else ""


def _format_error(error: float) -> str:
    return "" if math.isnan(error) else f"{error:.0e}"
