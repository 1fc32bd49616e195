"""`--dry-run` beside the run that it forecasts: python -m benchmarks.forecasts [WORD...].

It takes every scan and screen that the other benchmarks time whole, and some that are costly in
other ways.
"""

import re
import subprocess
import sys

import numpy as np

from benchmarks.cases import chosen
from benchmarks.data import expression, genotypes, sqlr
from benchmarks.timing import Case, Timing, has_python_twin, time_once
from validation.findings import Skipped

MOST_TIME, MOST_MEMORY = 3, 1.5  # the factors by which a forecast may be off, either way
_FORECAST = re.compile(r"Forecast +about ([\d.]+) (s|min|h) and ([\d,]+) MB")
_SECONDS = {"s": 1, "min": 60, "h": 3600}


def bed(samples, variants, *options, command="scan", **settings):
    def prepare():
        folder = genotypes(samples, variants, **settings)
        given = [option(folder) if callable(option) else option for option in options]
        return [sqlr(folder, "--bfile", folder / "cohort", *given, command=command)]

    return prepare


def matrix(samples, genes, *options):
    def prepare():
        folder = expression(samples, genes)
        return [sqlr(folder, "--expr", folder / "expression.tsv", *options)]

    return prepare


def sets_of(*sizes):
    def write(folder):
        owners = np.repeat(np.arange(len(sizes)), sizes)
        path = folder / f"sets-{len(sizes)}-{max(sizes)}.txt"
        path.write_text("".join(f"set{s} snp{i}\n" for i, s in enumerate(owners, 1)))
        return path

    return write


def kinship_file(folder):
    if not (path := folder / "kinship.txt").exists():
        samples = len((folder / "cohort.fam").read_text().splitlines())
        factors = np.random.default_rng(0).normal(size=(samples, 500))
        np.savetxt(path, factors @ factors.T / 500, "%.5f", "\t")
    return path


COSTLY = {
    "one set of 3,000, n = 10,000": bed(10_000, 4000, "--sets", sets_of(3000, 20, 20)),
    "1,000 sets of 2 to 101": bed(5000, 60_000, "--sets", sets_of(*2 + np.arange(1000) * 37 % 100)),
    "a kinship file, n = 3,000": bed(3000, 5000, "--kinship", kinship_file),
    "loco, n = 3,000, four chromosomes": bed(3000, 5000, "--kinship", "loco", "--chr", "1-4"),
    "loco, n = 20,000": bed(20_000, 50_000, "--kinship", "loco"),
    "600 networks": matrix(464, 600, "--train", "all"),
    "10 networks, 99 permutations": matrix(464, 600, "--train", 10, "--permutations", 99),
    "a screen of 5,000 x 4,000": bed(5000, 4000, command="screen"),
    "a shard": bed(800, 10**6, "--shard", "2/4", missing=0.002),
}
CASES = [Case(f"costly: {name}", "", prepare) for name, prepare in COSTLY.items()]


def forecast_of(command):
    shown = subprocess.check_output([*map(str, command), "--dry-run"], text=True)
    amount, unit, megabytes = _FORECAST.search(shown).groups()
    return Timing(float(amount) * _SECONDS[unit], float(megabytes.replace(",", "")))


def compare(command):
    """The cells of a row, and whether the forecast was close enough."""
    run, forecast = time_once(command, in_all=True), forecast_of(command)
    time, memory = forecast.seconds / run.seconds, forecast.peak_mb / run.peak_mb
    met = 1 / MOST_TIME <= time <= MOST_TIME and 1 / MOST_MEMORY <= memory <= MOST_MEMORY
    seconds = [f"{forecast.seconds:g}", f"{run.seconds:.3g}", f"{time:.2f}"]
    megabytes = [f"{forecast.peak_mb:,.0f}", f"{run.peak_mb:,.0f}", f"{memory:.2f}"]
    return [*seconds, *megabytes, "" if met else "missed"], met


def main(words):
    print("| input | forecast (s) | run (s) | ratio | forecast (MB) | run (MB) | ratio | |")
    print("|---|---|---|---|---|---|---|---|", flush=True)
    missed, seen = 0, []
    for case in chosen(words, CASES):
        try:
            command = case.prepare()[0]
        except Skipped as reason:
            print(f"| {case.name} | skipped: {reason} |", flush=True)
            continue
        if has_python_twin(command) and command not in seen:
            seen.append(command)
            cells, met = compare(command)
            missed += not met
            print(f"| {' | '.join([case.name, *cells])} |", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(1 if main(sys.argv[1:]) else 0)
