"""The mixed model, on mice that are closely related."""

import tempfile

import numpy as np
import pandas as pd

import sqlr_cli
from sqlr_cli.algebra.basis import standardise
from sqlr_cli.algebra.laws import inflation
from validation.cohorts import read_counts
from validation.findings import Finding, reference_data
from validation.gemma import leave_one_out
from validation.known import scan


def gemma():
    """CD8, with each chromosome left out, against GEMMA's Wald test."""
    folder = reference_data() / "mouse_hs1940"
    with tempfile.TemporaryDirectory() as scratch:
        theirs = leave_one_out(folder / "geno", folder / "pheno.tsv", "CD8", scratch)
    results = scan("mouse_hs1940", "CD8", kinship="loco")
    both = results.merge(theirs[theirs.p_wald < 1e-3], left_on="SNP", right_on="rs")
    error = np.abs(both.MLOG10P_LIN / -np.log10(both.p_wald) - 1).max()
    yield Finding(
        "MLOG10P_LIN above 3: relative difference", error, high=0.05, beside=f"{len(both)} variants"
    )
    record = results.attrs["record"]
    yield Finding("lambda of the F-test", record["lambda"]["linear"])
    yield Finding("heritability", record["null_model"]["heritability"])


def polygenic(traits=6):
    """Traits that are half due to chromosomes 1 to 9; lambda of P on 10 to 15."""
    prefix, rng = reference_data() / "mouse_hs1940/geno", np.random.default_rng(1)
    counts, people = read_counts(prefix, ("1-9",))
    genetic = standardise(rng.normal(size=(traits, len(counts))) @ counts)
    names = [f"y{i}" for i in range(traits)]
    pheno = pd.DataFrame((genetic + rng.normal(size=genetic.shape)).T, people, names)
    for kinship, bounds in ((None, {}), ("loco", {"low": 0.85, "high": 1.15})):
        results = sqlr_cli.scan(
            bfile=prefix, pheno=pheno, pheno_name=names, chr="10-15", kinship=kinship
        )
        value = inflation(np.log(results.P.dropna().to_numpy()))
        yield Finding(f"lambda {'with' if kinship else 'without'} --kinship loco", value, **bounds)


def albino():
    """A recessive case/control trait, whose gene is on chromosome 7."""
    results = scan("mouse_hs_bglr", "albino", covar_name="sex", kinship="loco")
    best = results.groupby(results.CHR == "7")[["P", "P_NONLIN", "P_LIN"]].min()
    yield Finding("chromosome 7: -log10 P", -np.log10(best.P[True]), low=50)
    for test, p in best.loc[False].items():
        yield Finding(f"elsewhere: -log10 {test}", -np.log10(p), high=7.3)


CHECKS = [gemma, polygenic, albino]
