"""Threads for Arrow's work, which releases the interpreter's lock."""

import contextvars
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")
R = TypeVar("R")

MAX_THREADS = 8  # each holds a chunk in memory, and one thread must feed them all
_NAME = "sqlr-map"


def thread_count() -> int:
    return min(pa.cpu_count(), MAX_THREADS)


def map_in_order(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, a few items ahead, on as many threads as Arrow is allowed.

    Within another such map it adds no thread. Files that it opens count as the caller's.
    """
    threads = thread_count()
    if threads == 1 or threading.current_thread().name.startswith(_NAME):
        yield from map(function, items)
        return
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads, _NAME) as pool:
        for item in items:
            pending.append(pool.submit(contextvars.copy_context().run, function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
