"""Benchmark inputs, made on first use and kept in build/bench."""

import functools
import os
from pathlib import Path

from benchmarks.timing import SQLR, THREADS, run
from validation.findings import program

FOLDER = Path(os.environ.get("SQLR_BENCH_DATA", "build/bench"))
OUT = FOLDER / "out"


def simulated(design, samples, features, covariates=12, **options):
    options = {"samples": samples, "features": features, "covariates": covariates, **options}
    folder = FOLDER / "-".join([design, *map(str, options.values()), *list(options)[3:]])
    if not (folder / "truth.tsv").exists():
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        run([*SQLR, "simulate", "--design", design, *flags, "--out", folder])
    return folder


genotypes = functools.partial(simulated, "genotypes")
expression = functools.partial(simulated, "expression")


def tables(folder):
    covariates = folder / "covariates.tsv"
    return ["--pheno", folder / "traits.tsv", *["--covar", covariates] * covariates.exists()]


def sqlr(folder, *options, command="scan", out=f"{OUT}.tsv", threads=THREADS):
    FOLDER.mkdir(parents=True, exist_ok=True)
    running = ["--threads", threads, "--quiet", "--out", out]
    return [*SQLR, command, *tables(folder), *options, *running]


def glm(folder, *options, modifiers=()):
    no_covariates = ["allow-no-covars"] * (not (folder / "covariates.tsv").exists())
    test = ["--glm", "omit-ref", "hide-covar", *no_covariates, *modifiers]
    return [program("plink2"), *tables(folder), *options, *test, "--threads", THREADS, "--out", OUT]


def converted(folder, name, *options):
    """Run plink2 to make folder/name, once."""
    target = folder / name
    if not target.exists():
        run([program("plink2"), *options, "--out", folder / name.split(".")[0]])
    return target
