"""How the C library and Arrow take memory from the system."""

import contextlib
import ctypes
import os

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from malloc.h


def keep_freed_memory() -> None:
    """glibc would return each batch's arrays to the system, and fault the next ones in again."""
    _set_option(_M_MMAP_THRESHOLD, 32 << 20)
    _set_option(_M_TRIM_THRESHOLD, 128 << 20)


def reserve_little() -> None:
    """Before Arrow loads. It would reserve 1 GB of addresses, and glibc 64 MB for each thread."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    _set_option(_M_ARENA_MAX, 1)


def _set_option(option: int, value: int) -> None:
    with contextlib.suppress(AttributeError):  # other C libraries lack the call
        ctypes.CDLL(None).mallopt(option, value)
