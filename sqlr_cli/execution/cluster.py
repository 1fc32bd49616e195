"""Running a job's tasks on a Dask cluster whose workers share our file system."""

import contextlib
import functools
import logging
import mmap
import os
import pickle
import threading
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

import sqlr_cli
from sqlr_cli.execution.allocator import keep_freed_memory
from sqlr_cli.execution.local import Job, Mapper
from sqlr_cli.messages.errors import SqlrError, import_extra

log = logging.getLogger("sqlr")

_CONNECT_SECONDS = 10
_ALIGNMENT = 64

Spans = tuple[tuple[int, int], ...]  # of a job's pickle in its file, and then of its arrays
_thread = threading.local()


@contextlib.contextmanager
def connected(address: str) -> Iterator[Any]:
    distributed = import_extra("distributed", "dask", "--scheduler")
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # we report its failures
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SqlrError(f"No Dask scheduler answers at {address} ({error}).") from None
    try:
        if not client.nthreads():
            log.info(f"The scheduler at {address} has no workers yet. Waiting for them.")
        yield client
    finally:
        with contextlib.suppress(OSError):
            client.close(timeout=2)


@contextlib.contextmanager
def cluster_workers(job: Job, client: Any, folder: Path) -> Iterator[Mapper]:
    """The job goes by file, so a worker that joins late or replaces a dead one finds it too."""
    distributed = import_extra("distributed", "dask", "--scheduler")
    path = folder / f"job-{uuid.uuid4().hex}.pickle"
    run = functools.partial(_run_task, str(path), _save_job(job, path), sqlr_cli.__version__)

    def mapper(tasks: Iterable[Any]) -> Iterator[Any]:
        futures = client.map(run, [pickle.dumps(task) for task in tasks], pure=False, key="sqlr")
        return (future.result() for future in distributed.as_completed(futures, loop=client.loop))

    try:
        yield mapper
    except distributed.KilledWorker:
        raise SqlrError(
            "A task killed several Dask workers, probably for lack of memory."
        ) from None
    except (
        distributed.CancelledError,
        distributed.comm.CommClosedError,
        distributed.client.ClosedClientError,
    ):
        raise SqlrError("The Dask scheduler was lost, or it cancelled the scan.") from None
    except ImportError as error:
        raise SqlrError(f"A Dask worker lacks a library ({error}). Install sqlr there.") from None
    finally:
        path.unlink(missing_ok=True)


def _save_job(job: Job, path: Path) -> Spans:
    """Arrays stand apart, so that a node's workers share one mapped copy of them."""
    arrays: list[pickle.PickleBuffer] = []
    spans = []
    pickled = pickle.dumps(job, protocol=5, buffer_callback=arrays.append)
    with open(path, "wb") as file:
        for part in (memoryview(pickled), *(array.raw() for array in arrays)):
            start = file.seek(-file.tell() % _ALIGNMENT, os.SEEK_CUR)
            spans.append((start, start + file.write(part)))
    return tuple(spans)


def _run_task(path: str, spans: Spans, version: str, task: bytes) -> Any:
    """Each thread has a job of its own, since a job keeps open files and fitted models."""
    if version != sqlr_cli.__version__:
        raise SqlrError(f"A Dask worker has sqlr {sqlr_cli.__version__}, and this is {version}.")
    if not hasattr(_thread, "load_job"):
        _thread.load_job = functools.lru_cache(maxsize=2)(_load_job)
    return _thread.load_job(path, spans)(pickle.loads(task))


def _load_job(path: str, spans: Spans) -> Job:
    if not Path(path).exists():
        raise SqlrError("The Dask workers cannot see the folder of --out. It must be shared.")
    with open(path, "rb") as file:
        content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    pickled, *arrays = (content[start:end] for start, end in spans)
    job = pickle.loads(pickled, buffers=arrays)
    threadpool_limits(1)
    keep_freed_memory()
    return job
