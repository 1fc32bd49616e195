"""All numba policy: options, signatures and the on-disk cache.

Kernels have fixed signatures and are compiled or loaded when their module is imported, so they are
ready before workers start. They are serial, because numba's thread pool does not survive a fork.
"""

import contextlib
import functools
import hashlib
import logging
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba import types
from numba.core.caching import FunctionCache

from sqlr_cli.execution.locks import take_lock

log = logging.getLogger("sqlr")
# Kernels allocate nothing, so they go without reference counts, which cost more than a short loop.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
# A full or damaged cache. The RuntimeError is numba's, when it cannot make a file there.
_CACHE_FAULTS = (OSError, RuntimeError, EOFError, pickle.UnpicklingError)
_unusable: set[Path] = set()
compile_seconds: list[float] = []  # which a later run will not spend again


def reads(dtype: str, ndim: int = 1) -> Any:
    """The type of a contiguous array that a kernel only reads."""
    return types.Array(getattr(types, dtype), ndim, "C", readonly=True)


def writes(dtype: str, ndim: int = 1) -> Any:
    """The type of a contiguous array that a kernel fills."""
    return types.Array(getattr(types, dtype), ndim, "C")


def helper(function: Callable[..., Any]) -> Any:
    """Mark a function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def kernel(*arguments: Any, reorder_sums: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function for one signature. `reorder_sums` lets its reductions be vectorised."""
    fastmath = {"reassoc", "contract"} if reorder_sums else False

    def compile_function(function: Callable[..., Any]) -> Any:
        def compiled(cache: bool) -> Any:
            begun = time.monotonic()
            made = numba.njit(fastmath=fastmath, **_OPTIONS)(function)
            made._cache = _QuickCache(function) if cache else made._cache
            made.compile(arguments)
            made.disable_compile()
            if cache and made.stats.cache_misses:
                compile_seconds.append(time.monotonic() - begun)
            return made

        for folder in _folders_for(function.__name__):
            try:
                with _cache_in(folder):
                    return compiled(cache=True)
            except _CACHE_FAULTS:
                _unusable.add(folder)
        return compiled(cache=False)

    return compile_function


class _QuickCache(FunctionCache):
    """numba first imports all that it can compile, which doubles the time to load our kernels."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        return self._load_overload(signature, context)


def _folders_for(name: str) -> Iterator[Path]:
    """Those that hold this kernel come first, or a full home would make every run compile."""
    folders = [folder for folder in _cache_folders() if folder not in _unusable]
    holding = [folder for folder in folders if _holds(folder, name)]
    yield from holding
    _announce_compiling()
    yield from (folder for folder in folders if folder not in holding)


def _holds(folder: Path, name: str) -> bool:
    with contextlib.suppress(OSError):
        return any(folder.glob(f"*/*.{name}-*.nbc"))
    return False


@contextlib.contextmanager
def _cache_in(folder: Path) -> Iterator[None]:
    """Point numba at our folder alone, locked: its cache is unsafe when jobs start together."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise PermissionError("The cache holds code, so it must belong to this user.")
    ours = {"CACHE_DIR": str(folder), "CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    users = {name: getattr(numba.config, name, "") for name in ours}
    with open(folder / "lock", "a") as lock:
        take_lock(lock, wait=True)
        vars(numba.config).update(ours)
        try:
            yield
        finally:
            vars(numba.config).update(users)


@functools.cache
def _announce_compiling() -> None:
    log.info("Compiling for this machine. This takes a few seconds, on first use only.")


@functools.cache
def _cache_folders() -> list[Path]:
    """In order of preference. A user who names a folder gets no kernel from the home folder."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    roots = [os.environ.get("NUMBA_CACHE_DIR") or home]
    with contextlib.suppress(OSError):  # there may be no temporary folder with room either
        roots.append(tempfile.gettempdir())
    name = f"sqlr-{os.getuid()}-{_fingerprint()}"
    return [Path(root, name) for root in roots if os.path.isabs(root)]


def _fingerprint() -> str:
    """Changes with the CPU and with any kernel's source: numba misses edits to helpers."""
    machine = f"{binding.get_host_cpu_name()} {binding.get_host_cpu_features().flatten()}"
    digest = hashlib.sha256(f"{machine} {sys.version} {numba.__version__}".encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]
