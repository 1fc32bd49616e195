"""Training, several features, screening and case/control traits."""

import os
import sys

import numpy as np

from benchmarks.data import expression, genotypes, glm, sqlr
from benchmarks.timing import Case, fixed, per_unit, scaled
from sqlr_cli.kernels.calls import pack
from sqlr_cli.readers.genotypes.bed import MAGIC
from validation.findings import run_r

PLAIN = [sys.executable, "-m", "benchmarks.plain"]
SKAT = """
suppressMessages(library(SKAT)); a <- commandArgs(TRUE); n <- 5000
y <- read.delim(file.path(a[1], "traits.tsv"))$Y
null <- SKAT_Null_Model(y ~ ., data = read.delim(file.path(a[1], "covariates.tsv"))[-(1:2)])
sizes <- as.integer(a[-(1:2)])
z <- matrix(rbinom(n * 200, 2, runif(200, 0.01, 0.5)), n, byrow = TRUE)
for (i in seq_len(as.integer(a[2]))) suppressWarnings(SKAT(z[, 1:sizes[i]], null))
"""


def one_network(*options):
    folder = expression(464, 220, covariates=3)
    given = ["--expr", folder / "expression.tsv", *options, "--train"]
    return per_unit(*(sqlr(folder, *given, count, threads=1) for count in (220, 20)), 200)


def plain_network():
    return one_network(), per_unit([*PLAIN, "training", 6], [*PLAIN, "training", 1], 5)


def network_of_more_samples():
    """n = 7,424 has four times the hidden units of n = 464."""
    folder = expression(7424, 60, covariates=3)
    given = ["--expr", folder / "expression.tsv", "--train"]
    return per_unit(
        *(sqlr(folder, *given, count, threads=1) for count in (60, 10)), 50
    ), one_network()


def apoe():
    """169 variants on 40 haplotypes, with a little mutation."""
    folder, rng = genotypes(780, 169, covariates=3), np.random.default_rng(0)
    haplotypes = rng.random((169, 40)) < rng.uniform(0.05, 0.5, (169, 1))
    copies = haplotypes[:, rng.integers(40, size=(2, 780))] ^ (rng.random((169, 2, 780)) < 0.003)
    (folder / "cohort.bed").write_bytes(MAGIC + pack(copies.sum(axis=1)).tobytes())
    return sqlr(folder, "--bfile", folder / "cohort", "--given-others"), fixed(5)


def sets(sizes):
    """SKAT's time is scaled from 200 of the sets."""

    def prepare():
        run_r("SKAT", "NULL")
        folder, owners = genotypes(5000, 600_000), np.repeat(np.arange(len(sizes)), sizes)
        (path := folder / f"sets{len(sizes)}.txt").write_text(
            "".join(f"set{s} snp{i}\n" for i, s in enumerate(owners, 1))
        )
        (folder / "skat.R").write_text(SKAT)
        rscript = os.environ.get("SQLR_RSCRIPT_SKAT", "Rscript")
        skat = ([rscript, folder / "skat.R", folder, count, *sizes[:220]] for count in (220, 20))
        ours = sqlr(folder, "--bfile", folder / "cohort", "--sets", path)
        return ours, per_unit(*skat, 200 / len(sizes))

    return prepare


def screen_step():
    """The mean of steps 2 to 5, each with one more feature in the model."""
    folder = expression(500, 20_000, covariates=0)
    genes = np.loadtxt(folder / "expression.tsv", skiprows=1, usecols=range(1, 501), max_rows=5)
    rows = "".join(f"S{i + 1}\t{value}\n" for i, value in enumerate(genes.sum(axis=0)))
    (folder / "traits.tsv").write_text("IID\tY\n" + rows)
    given = ["--expr", folder / "expression.tsv", "--max-features"]
    return per_unit(*(sqlr(folder, *given, count, command="screen") for count in (5, 1)), 4)


def plain_screen():
    return screen_step(), per_unit([*PLAIN, "screening", 44], [*PLAIN, "screening", 4], 40 / 1000)


def case_control(share):
    def prepare():
        folder = genotypes(50_000, 100_000, case_share=share)
        given = ["--bfile", folder / "cohort"]
        return sqlr(folder, *given), scaled(glm(folder, *given, "--chr", 1), 22)

    return prepare


LOGISTIC = "plink2 --glm, 22 x one chromosome"
CASES = [
    Case(
        "train: one gene, n = 464, one core", "a budget", lambda: (one_network(), fixed(0.015)), 1
    ),
    Case("train: one gene, n = 464, one core", "a plain compiled loop", plain_network, 15),
    Case("train: one gene, n = 7,424", "sqlr at n = 464", network_of_more_samples, 1 / 4),
    Case("given-others: 780 x 169 in strong LD", "a budget", apoe, 1),
    Case("sets: 20,000 of 30 variants, n = 5,000", "SKAT, 100 x 200 sets", sets([30] * 20_000), 10),
    Case(
        "sets: 5,000 of 2 to 101 variants",
        "SKAT, 25 x 200 sets",
        sets(2 + np.arange(5000) * 37 % 100),
    ),
    Case("screen: a step of 20,000 x 500", "a budget", lambda: (screen_step(), fixed(2)), 1),
    Case("screen: a step of 20,000 x 500", "NumPy, 25 x 40 draws", plain_screen, 10),
    Case("case/control: 50,000 x 100,000, 30% cases", LOGISTIC, case_control(0.3), 30),
    Case("case/control: 50,000 x 100,000, 2% cases", LOGISTIC, case_control(0.02), 30),
]
