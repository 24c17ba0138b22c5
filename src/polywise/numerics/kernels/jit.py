"""The decorators that compile and cache hot loops.

Kernels are serial and release the GIL, and `thread_pool` distributes them over the cores: Numba's own
`parallel=True` is unsafe under threads or after a fork, depending on its threading layer.
`fastmath` stays off because it would delete the error terms of double-double arithmetic.
"""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba.core import event

from polywise import array_types
from polywise.numerics.kernels.numba_compat import compile_cached, compile_inlined
from polywise.numerics.kernels.simd import LANE_COUNT

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

# Numba's cache key omits callees and constants from other files, and the lane count, which sizes the workspaces.
_SOURCE_PATHS = [Path(array_types.__file__), *sorted(Path(__file__).parents[1].rglob("*.py"))]
_CACHE_KEY = f"{zlib.crc32(b''.join(path.read_bytes() for path in _SOURCE_PATHS)):08x}x{LANE_COUNT}"


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache its machine code on disk where that is possible."""
    function.__qualname__ += f"_{_CACHE_KEY}"  # Numba derives the names of cache files from this
    return cast(Function, compile_cached(function, **_OPTIONS))


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call. It is inlined into them."""
    return cast(Function, compile_inlined(function, **_OPTIONS))


def _create_notice_marker() -> bool:
    """Record in the cache directory that the notice was printed. Return False if that was already recorded."""
    directory = compile_cached(_create_notice_marker).stats.cache_path  # never called, so never compiled
    try:
        if directory:
            Path(directory, f"compile-notice-{_CACHE_KEY}").touch(exist_ok=False)
    except OSError as error:
        return not isinstance(error, FileExistsError)
    return True


@cache
def _print_notice_once() -> None:
    """Explain the delay of the first compilation: once per installation, or per process if nothing can be cached."""
    if sys.stderr and _create_notice_marker():
        with suppress(OSError, ValueError):  # standard error is closed
            print("polywise: compiling for first use...", file=sys.stderr)


class _CompileListener(event.Listener):  # type: ignore[misc]
    def on_start(self, compile_event: Any) -> None:
        if compile_event.data["dispatcher"].py_func.__qualname__.endswith(_CACHE_KEY):
            _print_notice_once()

    def on_end(self, compile_event: Any) -> None:
        pass


event.register("numba:compile", _CompileListener())
