"""Timing whole processes."""

import functools
import os
import subprocess
import sys
import time
from dataclasses import dataclass

from sqlr_cli.execution.memory import accounts, family

THREADS = 2
SQLR = [sys.executable, "-m", "sqlr_cli"]
_REPEATS = 3
_REPEAT_BUDGET = 10.0  # seconds: a slower command runs once


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float


@dataclass(frozen=True)
class Case:
    """`prepare` gives sqlr's command and the peer's; `target` is the least peer / sqlr.

    In place of a command it may give a function that returns a Timing. `max_mb` is for the largest
    process, or with `in_all` for all of them together.
    """

    name: str
    peer: str
    prepare: object
    target: float | None = None
    max_mb: float | None = None
    in_all: bool = False


def run(command):
    subprocess.run([str(part) for part in command], check=True, stdout=subprocess.DEVNULL)


def time_once(command, in_all=False):
    start, total_kb = time.perf_counter(), 0
    process = subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL)
    while not (ended := os.wait4(process.pid, os.WNOHANG * in_all))[0]:
        total_kb = max(total_kb, _tree_kb(process.pid))
        time.sleep(0.1)
    if ended[1]:
        raise SystemExit(f"Failed: {' '.join(map(str, command))}")
    return Timing(time.perf_counter() - start, max(total_kb, ended[2].ru_maxrss) / 1024)


def _tree_kb(pid):
    """A process and its children, with the pages that they share counted once.

    Libraries count in full, or the figure would fall when other programs use them too.
    """
    own = sum(accounts("smaps_rollup", member).get("Pss_Anon", 0) for member in family(pid))
    return (own + accounts("status", pid).get("RssFile", 0)) / 1024


def best_time(command):
    """The fastest of a few runs, so the caches are warm. A command is timed once in a run."""
    return command() if callable(command) else _best_time(tuple(command))


@functools.cache
def _best_time(command):
    timings = [time_once(command)]
    while len(timings) < _REPEATS and sum(t.seconds for t in timings) < _REPEAT_BUDGET:
        timings.append(time_once(command))
    return min(timings, key=lambda timing: timing.seconds)


def has_python_twin(command):
    starts = [*SQLR, "scan"], [*SQLR, "screen"], [*SQLR, "qtl"]
    return not callable(command) and command[: len(SQLR) + 1] in starts


def api_time(command):
    """The same from Python, if the command has a twin."""
    if not has_python_twin(command):
        return None
    return best_time([sys.executable, "-m", "benchmarks.api", *command[len(SQLR) :]])


def fixed(seconds):
    """A budget, in place of a peer."""
    return lambda: Timing(seconds, 0)


def per_unit(large, small, units):
    """The time that one more unit of work takes, from two commands that differ by `units`."""

    def measure():
        more, less = best_time(large), best_time(small)
        return Timing((more.seconds - less.seconds) / units, more.peak_mb)

    return measure


def scaled(command, factor):
    """For a peer that is run on a fraction of the work, being too slow for all of it."""
    return lambda: Timing(best_time(command).seconds * factor, 0)
