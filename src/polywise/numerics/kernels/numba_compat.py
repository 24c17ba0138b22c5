"""Every use of Numba outside its public API.

Each one makes startup faster or the cache more robust; none changes a result. If a Numba release removes a name that
is used here, compilation falls back to public options, and `test_numba_compat.py` fails.
"""

import hashlib
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Any

import numba
from numba.core import cgutils

from polywise.atomic_write import write_atomically
from polywise.errors import InputError

# `cgutils` has the LLVM helpers that Numba's guide to extensions relies on. There is no substitute for it.
__all__ = ["HAS_PRIVATE_API", "cgutils", "compile_cached", "compile_inlined"]

_PRIVATE_NAMES = (
    "caching.FunctionCache._index_key",
    "caching.FunctionCache._load_overload",
    "caching.FunctionCache._save_overload",
    "codegen.JITCPUCodegen._pass_builder",
    "codegen.JITCodeLibrary._finalize_final_module",
    "codegen.JITCodeLibrary._get_module_for_linking",
    "codegen.JITCodeLibrary._optimize_final_module",
    "codegen.JITCodeLibrary._optimize_functions",
    "compiler.Compiler.define_pipelines",
    "compiler_lock.global_compiler_lock",
    "cpu.CPUTargetOptions._nrt",
    "runtime.rtsys.initialize",
    "serialize.dumps",
)
_DIGEST_SIZE = hashlib.sha256().digest_size


def compile_cached(function: Callable[..., Any], **options: Any) -> Any:
    """Return a lazily compiled dispatcher for `function`, cached on disk if any cache directory is writable."""
    if not HAS_PRIVATE_API:
        with suppress(RuntimeError):  # no cache directory is writable
            return numba.njit(cache=True, **options)(function)
        return numba.njit(**options)(function)
    # Kernels do not allocate, so they count no references.
    dispatcher = numba.njit(_nrt=False, pipeline_class=_KernelCompiler, **options)(function)
    with suppress(RuntimeError):
        dispatcher._cache = _FaultTolerantCache(function)
    return dispatcher


def compile_inlined(function: Callable[..., Any], **options: Any) -> Any:
    """Return a lazily compiled dispatcher for `function`, which only compiled code can call."""
    if HAS_PRIVATE_API:
        options |= {"_nrt": False, "pipeline_class": _SubroutineCompiler}
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **options)(function)


def _has_private_api() -> bool:
    try:
        attrgetter(*_PRIVATE_NAMES)(numba.core)
    except AttributeError:
        return False
    return True


class _ChecksummedStore:
    """Cache storage with one checksummed file per signature and target CPU.

    Numba's own storage passes corrupted machine code to LLVM, which aborts, and concurrent writers race on its index.
    """

    def __init__(self, path_prefix: Path, source_stamp: object) -> None:
        self._path_prefix, self._source_stamp = path_prefix, source_stamp

    def load(self, key: object) -> Any:
        contents = self._get_path(key).read_bytes()
        digest, payload = contents[:_DIGEST_SIZE], contents[_DIGEST_SIZE:]
        return pickle.loads(payload) if digest == self._compute_digest(key, payload) else None

    def save(self, key: object, compiled: object) -> None:
        payload = numba.core.serialize.dumps(compiled)
        with write_atomically(self._get_path(key)) as file:
            file.write(self._compute_digest(key, payload) + payload)

    def _get_path(self, key: object) -> Path:
        return Path(f"{self._path_prefix}.{hashlib.sha256(repr(key).encode()).hexdigest()[:12]}.nbc")

    def _compute_digest(self, key: object, payload: bytes) -> bytes:
        return hashlib.sha256(repr((numba.__version__, self._source_stamp, key)).encode() + payload).digest()


HAS_PRIVATE_API = _has_private_api()

if HAS_PRIVATE_API:

    class _FaultTolerantCache(numba.core.caching.FunctionCache):  # type: ignore[misc]
        """A cache in which a failed read is a miss, and a failed write is ignored."""

        def __init__(self, function: Callable[..., Any]) -> None:
            super().__init__(function)
            path_prefix = Path(self.cache_path, self._impl.filename_base)
            self._cache_file = _ChecksummedStore(path_prefix, self._impl.locator.get_source_stamp())

        def load_overload(self, signature: Any, context: Any) -> Any:
            # The base method imports the whole compiler and SciPy, which doubles the time of a short run.
            numba.core.runtime.rtsys.initialize(context)
            with suppress(OSError):
                return self._load_overload(signature, context)

        def save_overload(self, signature: Any, compiled: Any) -> None:
            with suppress(OSError, InputError):
                self._save_overload(signature, compiled)

    class _KernelLibrary(numba.core.codegen.JITCodeLibrary):  # type: ignore[misc]
        """Optimizes once, after linking, where Numba does so three times and again for each subroutine."""

        def _optimize_functions(self, module: Any) -> None:
            module.data_layout = self._codegen._data_layout

        def _optimize_final_module(self) -> None:
            builder = self._codegen._pass_builder()
            builder.getModulePassManager().run(self._final_module, builder)

    class _SubroutineLibrary(_KernelLibrary):
        """Provides LLVM IR for callers to inline, and emits no machine code, since nothing would run it."""

        def _optimize_final_module(self) -> None:
            pass

        def _finalize_final_module(self) -> None:
            self._finalized = True
            self._get_module_for_linking()  # stores the copy that callers link
            for function in self._final_module.functions:
                if not function.is_declaration:
                    function.linkage = "available_externally"
            super()._finalize_final_module()

    class _KernelCompiler(numba.core.compiler.Compiler):  # type: ignore[misc]
        library_class: type[_KernelLibrary] = _KernelLibrary

        def define_pipelines(self) -> Any:
            self.state.library = self.library_class(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
            self.state.library.enable_object_caching()
            return super().define_pipelines()

    class _SubroutineCompiler(_KernelCompiler):
        library_class = _SubroutineLibrary

    if hasattr(os, "register_at_fork"):
        # A child forked while another thread compiles would inherit a lock that no thread releases.
        _lock = numba.core.compiler_lock.global_compiler_lock
        os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
