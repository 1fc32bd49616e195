"""Running a job's tasks on a Dask cluster whose workers share our file system."""

import contextlib
import functools
import logging
import pickle
import threading
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

import sqlr_cli
from sqlr_cli.errors import SqlrError, import_extra
from sqlr_cli.execution.local import Job, Mapper

log = logging.getLogger("sqlr")

_CONNECT_SECONDS = 10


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
    path.write_bytes(pickle.dumps(job))
    run = functools.partial(_run_task, str(path), sqlr_cli.__version__)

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


def _run_task(path: str, version: str, task: bytes) -> Any:
    if version != sqlr_cli.__version__:
        raise SqlrError(f"A Dask worker has sqlr {sqlr_cli.__version__}, and this is {version}.")
    return _load_job(path, threading.get_ident())(pickle.loads(task))


@functools.lru_cache(maxsize=32)
def _load_job(path: str, _: int) -> Job:
    """Once for each thread, since a job keeps open files and fitted models."""
    if not Path(path).exists():
        raise SqlrError("The Dask workers cannot see the folder of --out. It must be shared.")
    job = pickle.loads(Path(path).read_bytes())
    threadpool_limits(1)
    return job
