"""Running a job's tasks in this process, or in a pool of processes."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from threadpoolctl import threadpool_limits

from sqlr_cli.execution import memory
from sqlr_cli.execution.allocator import keep_freed_memory
from sqlr_cli.messages.errors import SqlrError

Job = Callable[[Any], Any]  # picklable, with all that its tasks share
Mapper = Callable[[Iterable[Any]], Iterator[Any]]  # gives the results in the order they finish

_job: Job | None = None
_inherited: list[Any] = []


@contextlib.contextmanager
def local_workers(job: Job, count: int) -> Iterator[Mapper]:
    """Workers that each hold the job. One worker is this process itself."""
    if count <= 1:
        yield lambda tasks: map(job, tasks)
        return
    # A fork starts at once, with the kernels loaded; elsewhere than on Linux it is not safe.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    others = set(multiprocessing.active_children())
    inherited: list[Any] = []
    pool = ProcessPoolExecutor(count, context, _start_worker, (job, inherited, os.getpid()))

    def mapper(tasks: Iterable[Any]) -> Iterator[Any]:
        run: Job = _run_task
        if sys.platform == "linux" and not inherited:  # the forks, yet to come, need no pickles
            inherited.extend(tasks)
            run, tasks = _run_inherited, range(len(inherited))
        with warnings.catch_warnings():  # Arrow's idle threads are made safe for a fork
            warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
            finished = as_completed([pool.submit(run, task) for task in tasks])
        return (future.result() for future in finished)

    try:
        yield mapper
    except BaseException as error:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        if isinstance(error, BrokenProcessPool):
            raise SqlrError(
                f"A worker was killed, probably for lack of memory. {memory.advice()}"
            ) from None
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(job: Job, inherited: list[Any], parent: int) -> None:
    global _job, _inherited
    _job, _inherited = job, inherited
    keep_freed_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports it, and ends the workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if sys.platform != "linux":
        threadpool_limits(1)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    """A parent that is killed outright cannot end its workers."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _run_task(task: Any) -> Any:
    assert _job is not None
    return _job(task)


def _run_inherited(number: int) -> Any:
    return _run_task(_inherited[number])
