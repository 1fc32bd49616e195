"""A real Dask scheduler and its workers, on loopback."""

import contextlib
import importlib.util
import subprocess
import sys

from validation.findings import Skipped

_LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextlib.contextmanager
def dask_cluster(folder, workers=2):
    """Yields the address and the processes: the workers, then the scheduler."""
    if not importlib.util.find_spec("distributed"):
        raise Skipped("dask is not installed")
    from distributed import Client

    (file := folder / "scheduler.json").unlink(missing_ok=True)
    single = ["--nthreads", "1", "--no-nanny", "--local-directory", str(folder / "dask")]
    roles = [["worker", *single]] * workers + [["scheduler", "--port", "0"]]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *role, *_LOCAL, "--scheduler-file", file],
            stderr=subprocess.DEVNULL,
        )
        for role in roles
    ]
    try:
        with Client(scheduler_file=str(file), timeout=60, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=60)
            address = client.scheduler.address
        yield address, processes
    finally:
        for process in processes:
            process.kill()
            process.wait()
