"""A measured figure with its target, and what the checks share."""

import math
import os
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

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
        bounds = [f">= {self.low:.3g}"] * (self.low > -math.inf)
        bounds += [f"<= {self.high:.3g}"] * (self.high < math.inf)
        verdict = ("ok  " if self.met else "MISS") if bounds else "    "
        return (
            f"{verdict} {self.name:<68}{self.value:>10.4g}  {', '.join(bounds):<18} {self.beside}"
        )


def reference_data():
    if not os.environ.get("SQLR_REFERENCE_DATA"):
        raise Skipped("SQLR_REFERENCE_DATA is unset")
    return Path(os.environ["SQLR_REFERENCE_DATA"])


def program(name):
    if not shutil.which(name):
        raise Skipped(f"{name} is not installed")
    return name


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
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        yield from pool.map(function, *zip(*jobs))
