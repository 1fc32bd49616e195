"""Timing whole processes."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass

THREADS = 2
SQLR = [sys.executable, "-m", "sqlr_cli"]
_REPEATS = 3
_REPEAT_BUDGET = 8.0  # seconds: a slower command runs once


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float  # of the largest process


@dataclass(frozen=True)
class Case:
    """`prepare` gives sqlr's command and the peer's; `target` is the least peer / sqlr."""

    name: str
    peer: str
    prepare: object
    target: float | None = None
    max_mb: float | None = None


def run(command):
    subprocess.run([str(part) for part in command], check=True, stdout=subprocess.DEVNULL)


def time_once(command):
    start = time.perf_counter()
    process = subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(map(str, command))}")
    return Timing(time.perf_counter() - start, usage.ru_maxrss / 1024)


def best_time(command):
    """The fastest of a few runs, so the caches are warm."""
    timings = [time_once(command)]
    while len(timings) < _REPEATS and timings[-1].seconds < _REPEAT_BUDGET:
        timings.append(time_once(command))
    return min(timings, key=lambda timing: timing.seconds)
