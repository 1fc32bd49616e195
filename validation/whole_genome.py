"""The whole-genome model, on two populations in which two people in five have three siblings.

Causal variants are on the odd chromosomes, so the even ones are null.
"""

import contextlib
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import sqlr_cli
from sqlr_cli.options.simulation import Simulation
from sqlr_cli.simulate.datasets import write_dataset
from validation.cohorts import tails_of
from validation.findings import Finding, named_program, run_program

EVEN = list(range(2, 23, 2))
SHARING = {
    "polygenic": {},
    "households": {"household": 0.2},
    "dominance": {"dominance": 0.2},
    "twins": {"twins": 0.5, "household": 0.1, "dominance": 0.1},
}


@contextlib.contextmanager
def families(**settings):
    """The options that scan such a cohort."""
    with tempfile.TemporaryDirectory() as scratch:
        write_dataset(Simulation(design="relatives", **settings), scratch)
        folder = Path(scratch)
        tables = {"pheno": folder / "traits.tsv", "covar": folder / "covariates.tsv"}
        yield {"bfile": folder / "cohort", **tables, "pheno_name": "all"}


def null_findings(name, samples=20_000, features=22_000, traits=8, **settings):
    """On the array's null chromosomes, and on rare variants of the same people."""
    shared = {"samples": samples, "features": features, **settings}
    rare = {"min_maf": 0.001, "max_maf": 0.01, "seed": 2}
    with families(**shared, traits=traits) as array, families(**shared, **rare) as other:
        sqlr_cli.fit(**array, out=(model := array["bfile"].with_name("model")))
        for kind, bfile in (("common", array["bfile"]), ("MAF 0.1% to 1%", other["bfile"])):
            results = sqlr_cli.scan(
                **array | {"bfile": bfile}, model=model, chr=EVEN, out=os.devnull
            )
            for test, tail in tails_of([results], ("P", "P_NONLIN", "P_LIN")).items():
                label = f"{name}, {kind}, {test}"
                if "case_share" not in settings and (kind == "common" or test != "P_NONLIN"):
                    yield tail.lambda_finding(label)
                yield tail.rate_finding(label, 1e-3, 1.3)
                yield tail.least_finding(label)


def quantitative():
    """Eight traits of 20,000 people, whose relatives share more and more."""
    for name, settings in SHARING.items():
        yield from null_findings(name, **settings)


def few_cases():
    """The same with 1% cases."""
    for name in ("households", "twins"):
        yield from null_findings(name, case_share=0.01, **SHARING[name])


def exact():
    """The dense fit of 2,000 people, for a quantitative trait and for 5% cases."""
    sizes = {"samples": 2000, "features": 11_000, "traits": 6, **SHARING["twins"]}
    yield from null_findings("quantitative", **sizes)
    yield from null_findings("5% cases", case_share=0.05, **sizes)


def gain(names, chromosomes, p, truth):
    """The mean chi-square of the causal variants over that of the null ones."""
    squares = stats.chi2.isf(np.maximum(p, 1e-300), 1)
    return np.nanmean(squares[names.isin(truth)]) / np.nanmean(squares[chromosomes.isin(EVEN)])


def beside_ldak():
    """Power of the line, over that of LDAK-KVIK."""
    ldak = named_program("SQLR_LDAK")
    for seed, causal in enumerate((0.01, 0.001, 1), 1):
        with families(samples=20_000, features=50_000, causal=causal, seed=seed) as options:
            folder = options["bfile"].parent
            truth = pd.read_csv(folder / "truth.tsv", sep="\t").FEATURE
            ours = sqlr_cli.scan(**options, kinship="loco")
            numbers = pd.read_csv(options["covar"], sep="\t").drop(columns="site")
            numbers.to_csv(folder / "numbers", sep="\t", index=False)
            given = ["--bfile", options["bfile"], "--pheno", options["pheno"], "--covar", "numbers"]
            for step in ("--kvik-step1", "--kvik-step2"):
                run_program(ldak, step, "kvik", *given, "--max-threads", 2, cwd=folder)
            theirs = pd.read_csv(folder / "kvik.step2.assoc", sep=r"\s+")
        own = gain(ours.SNP, ours.CHR.astype(int), ours.P_LIN, truth)
        peer = gain(theirs.Predictor, theirs.Chromosome, theirs.Wald_P, truth)
        yield Finding(f"{causal:.1%} causal", own / peer, 0.98, beside=f"{own:.4g} and {peer:.4g}")


CHECKS = [quantitative, few_cases, exact, beside_ldak]
