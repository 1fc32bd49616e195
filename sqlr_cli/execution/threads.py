"""Threads for Arrow's work, which releases the interpreter's lock."""

import contextvars
import functools
import operator
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

MAX_THREADS = 8  # each holds a chunk in memory, and one thread must feed them all
_NAME = "sqlr-map"


def thread_count() -> int:
    return min(pa.cpu_count(), MAX_THREADS)


def map_in_order[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, a few items ahead, on as many threads as Arrow is allowed.

    Within another such map it adds no thread. Files that it opens count as the caller's.
    """
    threads = thread_count()
    if threads == 1 or threading.current_thread().name.startswith(_NAME):
        yield from map(function, items)
        return
    tasks = (functools.partial(contextvars.copy_context().run, function, item) for item in items)
    with ThreadPoolExecutor(threads, _NAME) as pool:
        yield from pool.map(operator.call, tasks, buffersize=threads)
