"""Threads for Arrow's work, which releases the interpreter's lock."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")
R = TypeVar("R")

_MAX_THREADS = 8  # each holds a chunk in memory, and one thread must feed them all


def map_in_order(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, a few items ahead, on as many threads as Arrow is allowed."""
    threads = min(pa.cpu_count(), _MAX_THREADS)
    if threads == 1:
        yield from map(function, items)
        return
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
