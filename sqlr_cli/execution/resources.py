"""The CPUs that a job was given, and what it used."""

import contextlib
import math
import os
import resource
import sys
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from threadpoolctl import threadpool_limits

from sqlr_cli.execution.memory import MB, largest_resident, resident_peak

_SCHEDULER_VARIABLES = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NSLOTS", "LSB_DJOB_NUMPROC")


def allotted_cpus(cgroups: Path = Path("/sys/fs/cgroup")) -> int:
    """The least of the CPU affinity, the cgroup's quota and the scheduler's allocation."""
    has_affinity = hasattr(os, "sched_getaffinity")
    limits = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    allocations = [os.environ.get(name, "") for name in _SCHEDULER_VARIABLES]
    limits += [int(count) for count in allocations if count.isdecimal()][:1]
    return max(1, min(*limits, *_cgroup_quotas(cgroups), sys.maxsize))


def _cgroup_quotas(root: Path) -> Iterator[int]:
    """The quota of our cgroup and of each above it, in either version's layout.

    loky has such a count, but importing it would add 0.11 s to every command.
    """
    groups = [Path("/")]
    with contextlib.suppress(OSError):
        lines = Path("/proc/self/cgroup").read_text().splitlines()
        groups += [Path(line.split(":", 2)[2]) for line in lines]
    for group in {above.relative_to("/") for g in groups for above in (g, *g.parents)}:
        old = root / "cpu" / group
        for files in (
            [root / group / "cpu.max"],
            [old / "cpu.cfs_quota_us", old / "cpu.cfs_period_us"],
        ):
            with contextlib.suppress(OSError, ValueError):
                quota, period = map(int, " ".join(file.read_text() for file in files).split())
                if quota > 0:
                    yield math.ceil(quota / period)


@contextlib.contextmanager
def limited_to(threads: int) -> Iterator[None]:
    """Cap Arrow's threads. BLAS gets one, since its rounding would depend on their number."""
    before = pa.cpu_count()
    pa.set_cpu_count(threads)
    try:
        with threadpool_limits(1):
            yield
    finally:
        pa.set_cpu_count(before)


def peak_memory_mb() -> int:
    """The largest resident size of this process or any finished worker."""
    return max(resident_peak(), largest_resident(resource.RUSAGE_CHILDREN)) // MB
