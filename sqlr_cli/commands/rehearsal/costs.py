"""What a round of tasks costs, and the ways to measure that."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sqlr_cli.execution import memory
from sqlr_cli.execution.local import local_workers
from sqlr_cli.execution.resources import allotted_cpus
from sqlr_cli.kernels.jit import compile_seconds

BUDGET_SECONDS = 1.0  # for one kind of work; a batch that has begun is finished
_TRIAL_ORDER = 800
_START_UP_RANGE = 0.6, 2.0


@dataclass(frozen=True)
class Costs:
    """For each task, its seconds and the bytes that its worker holds."""

    seconds: np.ndarray
    memory: np.ndarray

    def elapsed(self, workers: int) -> float:
        return float(max(self.seconds.sum() / workers, self.seconds.max(initial=0)))

    def held(self, workers: int) -> float:
        return float(np.sort(self.memory)[-workers:].sum())


def cores_for(workers: int) -> int:
    return min(workers, allotted_cpus())


def bytes_in_use() -> int:
    """Arrow would give back what the readers have freed only after a while."""
    pa.default_memory_pool().release_unused()
    return memory.resident()


def clock() -> float:
    """It stands still while a kernel is compiled."""
    return time.perf_counter() - sum(compile_seconds)


def timed[T](work: Callable[[], T]) -> tuple[T, float]:
    start = clock()
    return work(), clock() - start


def start_up_seconds() -> float:
    """What Python and the libraries took to load, if this process has done little else."""
    return float(np.clip(time.process_time() - sum(compile_seconds), *_START_UP_RANGE))


def in_a_worker[T](work: Callable[[], T]) -> T:
    """There its memory shows apart from what the set-up took, as it will in the run."""
    with local_workers(functools.partial(_perform, work), 2) as mapper:
        return next(mapper([None]))


def _perform[T](work: Callable[[], T], _: None) -> T:
    return work()


def spread(count: int) -> list[int]:
    """All numbers below `count`, in an order whose every start covers them evenly."""
    golden = (np.sqrt(5) - 1) / 2
    return np.argsort((np.arange(count) - count // 2) * golden % 1).tolist()


def eigen_seconds(order: float) -> float:
    """To decompose a symmetric matrix that is too large to try."""
    return _trial_seconds() * (order / _TRIAL_ORDER) ** 2.85  # a larger one uses the CPU better


@functools.cache
def _trial_seconds() -> float:
    matrix = np.random.default_rng(0).normal(size=(_TRIAL_ORDER, _TRIAL_ORDER))
    return timed(lambda: np.linalg.eigh(matrix))[1]
