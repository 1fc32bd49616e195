"""A measured figure with its target, and what the checks share."""

import math
import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

FIGURES = Path("build/validation")


class Skipped(Exception):
    """A check lacks its data or its peer."""


@dataclass(frozen=True)
class Finding:
    name: str
    value: float
    low: float = -math.inf
    high: float = math.inf
    beside: str = ""

    @property
    def met(self):
        return bool(self.low <= self.value <= self.high)

    def __str__(self):
        bounds = [f">= {self.low:.3g}"] * math.isfinite(self.low)
        bounds += [f"<= {self.high:.3g}"] * math.isfinite(self.high)
        verdict = ("ok  " if self.met else "MISS") if bounds else "    "
        return (
            f"{verdict} {self.name:<68}{self.value:>10.4g}  {', '.join(bounds):<18} {self.beside}"
        )


def share_finding(name, hits, at_most):
    """The share of runs, with room for what chance adds to a true `at_most` once in 1,000."""
    limit = stats.binom.isf(1e-3, len(hits), at_most) / len(hits)
    return Finding(name, float(np.mean(hits)), high=limit, beside=f"{len(hits):,} runs")


def reference_data():
    if not os.environ.get("SQLR_REFERENCE_DATA"):
        raise Skipped("SQLR_REFERENCE_DATA is unset")
    return Path(os.environ["SQLR_REFERENCE_DATA"])


def program(name):
    if not shutil.which(name):
        raise Skipped(f"{name} is not installed")
    return name


def named_program(variable):
    """A peer that no distribution packages."""
    if not os.environ.get(variable):
        raise Skipped(f"{variable} does not name the program")
    return program(os.environ[variable])


def run_program(name, *arguments, **options):
    command = [program(name), *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def run_r(package, script, *arguments):
    """Run R code that needs a package. SQLR_RSCRIPT_<PACKAGE> may name another R for it."""
    rscript = os.environ.get(f"SQLR_RSCRIPT_{package.upper()}", "Rscript")
    if run_program(rscript, "-e", f"cat(requireNamespace('{package}', quietly = TRUE))") != "TRUE":
        raise Skipped(f"R lacks the package {package}")
    return run_program(rscript, "-e", f"suppressMessages(library({package})); {script}", *arguments)


def in_parallel(function, jobs):
    """`function(*job)` for each job, in order."""
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else None)
    with ProcessPoolExecutor(None, context, threadpool_limits, (1,)) as pool:
        yield from pool.map(function, *zip(*jobs))
