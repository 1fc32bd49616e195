"""All numba policy: options, signatures and the on-disk cache.

Kernels have fixed signatures and are compiled or loaded when their module is imported, so they are
ready before workers start. They are serial, because numba's thread pool does not survive a fork.
"""

import contextlib
import fcntl
import functools
import hashlib
import logging
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba import types

log = logging.getLogger("sqlr")
# Kernels allocate nothing, so they go without reference counts, which cost more than a short loop.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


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
        with _cache(function.__name__) as cached:
            return numba.njit([arguments], cache=cached, fastmath=fastmath, **_OPTIONS)(function)

    return compile_function


@contextlib.contextmanager
def _cache(name: str) -> Iterator[bool]:
    """Point numba at our folder, locked: its cache is unsafe when jobs start together."""
    folder = _cache_folder()
    if folder is None or not any(folder.glob(f"*/*.{name}-*.nbi")):
        _announce_compiling()
    if folder is None:
        yield False
        return
    with open(folder / "lock", "a") as lock:
        with contextlib.suppress(OSError):  # some cluster file systems have no locks
            fcntl.flock(lock, fcntl.LOCK_EX)
        users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            yield True
        finally:
            numba.config.CACHE_DIR = users_folder


@functools.cache
def _announce_compiling() -> None:
    log.info("Compiling for this machine. This takes a few seconds, on first use only.")


@functools.cache
def _cache_folder() -> Path | None:
    """The first usable folder. The cache holds code, so it must belong to this user."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    roots = [os.environ.get("NUMBA_CACHE_DIR"), home, tempfile.gettempdir()]
    for root in (Path(root) for root in roots if root and os.path.isabs(root)):
        folder = root / f"sqlr-{os.getuid()}-{_fingerprint()}"
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if folder.lstat().st_uid == os.getuid() and os.access(folder, os.W_OK):
                return folder
    return None


def _fingerprint() -> str:
    """Changes with the CPU and with any kernel's source: numba misses edits to helpers."""
    machine = f"{binding.get_host_cpu_name()} {binding.get_host_cpu_features().flatten()}"
    digest = hashlib.sha256(f"{machine} {sys.version} {numba.__version__}".encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]
