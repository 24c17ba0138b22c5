"""Kernels in unusual processes: a faulty cache, another target CPU, a thread that outlives the main one, a fork."""

import os
import subprocess
import sys
from typing import NamedTuple

import pytest

# `run_kernel` computes (1 + 2^-30)^2 in double-double. Its low part, 2^-60, needs a correctly rounded multiply-add.
KERNEL_MODULE = """
import numpy as np
from polywise.numerics.kernels import thread_pool
from polywise.numerics.kernels.jit import kernel
from polywise.numerics.kernels.matrix_ops import add_scaled

@kernel
def add_product(target, factor, source):
    add_scaled(target, factor, source, 0, len(target))

def run_kernel(size=21):
    factor = complex(1 + 2.0**-30)
    target, source = np.zeros(size, complex), np.full(size, factor)
    thread_pool.run_chunks(lambda start, stop: add_product(target[start:stop], factor, source[start:stop]), size, 1e3)
    assert (target == complex(1 + 2.0**-29, 2.0**-60)).all()
    print("compiled" if add_product.stats.cache_misses else "cached", flush=True)
"""
RUN_KERNEL = "import example; example.run_kernel()"
requires_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="the platform has no fork")


class Output(NamedTuple):
    words: list[str]
    stderr: str


def run_script(directory, script=RUN_KERNEL, **variables):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / "cache")} | variables
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=directory, env=environment, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stderr
    return Output(result.stdout.split(), result.stderr)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A directory with the module `example`, whose kernel is cached."""
    path = tmp_path_factory.mktemp("kernel")
    (path / "example.py").write_text(KERNEL_MODULE)
    assert run_script(path) == (["compiled"], "polywise: compiling for first use...\n")
    return path


def test_a_damaged_cache_is_recompiled_and_repaired_without_a_second_notice(directory):
    script = """
import importlib, pathlib, example
(path,) = pathlib.Path("cache").rglob("example.*")
intact = path.read_bytes()
offset = intact.index(bytes([0]) * 8)
for damaged in (b"", intact[: len(intact) // 2], intact[:offset] + bytes([1]) + intact[offset + 1 :]):
    path.write_bytes(damaged)
    importlib.reload(example).run_kernel()
"""
    assert run_script(directory, script) == (["compiled"] * 3, "")
    assert run_script(directory) == (["cached"], "")


@requires_fork
def test_a_failed_cache_write_is_ignored(tmp_path):
    (tmp_path / "example.py").write_text(KERNEL_MODULE)
    script = "import resource, example; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); example.run_kernel()"
    assert run_script(tmp_path, script).words == ["compiled"]
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.suffix in (".nbc", ".tmp")]


def test_a_generic_target_has_its_own_lane_count_and_cache_entry(directory):
    script = f"{RUN_KERNEL}; print(example.add_product.__qualname__[-2:])"
    cached_paths = set(directory.rglob("*.nbc"))
    assert run_script(directory, script, NUMBA_CPU_NAME="generic").words == ["compiled", "x4"]
    (generic_path,) = set(directory.rglob("*.nbc")) - cached_paths
    generic_path.unlink()


@pytest.mark.parametrize("runs_in_main_thread", [True, False])
def test_a_thread_that_outlives_the_main_thread_runs_kernels(directory, runs_in_main_thread):
    script = f"""
import threading
def run_chunked():
    import example
    example.run_kernel(5000)
def run_after_main_thread():
    threading.main_thread().join()
    run_chunked()
if {runs_in_main_thread}:
    run_chunked()
threading.Thread(target=run_after_main_thread).start()
"""
    assert run_script(directory, script) == (["cached"] * (1 + runs_in_main_thread), "")


@requires_fork
def test_a_child_forked_during_a_compilation_runs_kernels(directory):
    script = """
import os, signal, threading, time, example
from numba.core.compiler_lock import global_compiler_lock
example.thread_pool.run_chunks(max, 5000, 1e3)
is_locked = threading.Event()
def hold_compiler_lock():
    with global_compiler_lock:
        is_locked.set()
        time.sleep(0.2)
threading.Thread(target=hold_compiler_lock).start()
is_locked.wait()
if os.fork():
    assert os.wait()[1] == 0
else:
    signal.alarm(120)
example.run_kernel(5000)
"""
    assert run_script(directory, script).words == ["cached", "cached"]


def test_kernels_compile_without_the_private_api(tmp_path):
    (tmp_path / "example.py").write_text(KERNEL_MODULE)
    script = f"import numba; del numba.core.compiler_lock; {RUN_KERNEL}"
    assert run_script(tmp_path, script).words == ["compiled"]
    assert list(tmp_path.rglob("example.*.nbi"))  # the index file of `cache=True`
