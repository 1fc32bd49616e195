"""`sqlr meta`: its evidence beside a pooled scan's, its calibration, and metafor's figures."""

import io
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

import sqlr_cli
from validation.findings import Finding, in_parallel, run_r
from validation.linked import sample_ids, write_linked
from validation.qtl import SHAPES
from validation.tails import Tail

NULLS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: np.exp(1.2 * rng.normal(size=n)),
    "half cases": lambda rng, n: 1.0 * (rng.random(n) < 0.5),
    "5% cases": lambda rng, n: 1.0 * (rng.random(n) < 0.05),
}
_METAFOR = """
d <- read.csv(commandArgs(TRUE)[1])
for (x in split(d, d$SNP)) with(rma(x$BETA_LIN, sei = x$SE_LIN, method = "EE"),
  cat(x$SNP[1], sprintf("%.12g", c(b, se, pval, QEp, I2 / 100)), "\\n"))
"""


def scanned(counts, trait, cohorts=None):
    ids = sample_ids(len(trait))
    known = None if cohorts is None else pd.DataFrame({"cohort": [f"c{i}" for i in cohorts]}, ids)
    with tempfile.TemporaryDirectory() as folder:
        prefix = write_linked(Path(folder, "cohort"), [(1, counts)], 1000)
        traits = pd.DataFrame({"Y": trait}, ids)
        return sqlr_cli.scan(bfile=prefix, pheno=traits, covar=known, threads=1)


def drawn_counts(rng, frequencies, sizes, drift):
    """Each cohort's, with its log odds of the allele moved by a normal of SD `drift`."""
    odds = special.logit(frequencies)[:, None]
    moved = (special.expit(odds + drift * rng.normal(size=odds.shape)) for _ in sizes)
    return [rng.binomial(2, p, (len(p), n)).astype(np.int8) for p, n in zip(moved, sizes)]


def evidence(sizes=(3000, 2000, 1000, 4000), variants=20):
    """The sum of -log10 P over planted variants, as a share of that of all the samples at once."""
    for drift, how in ((0, "equal"), (0.8, "unequal")):
        for name, means in SHAPES.items():
            rng = np.random.default_rng(3)
            counts = drawn_counts(rng, rng.uniform(0.15, 0.5, variants), sizes, drift)
            effects = stats.zscore(np.array(means)[np.hstack(counts)], axis=1).sum(axis=0)
            trait = np.sqrt(60 / sum(sizes)) * effects + rng.normal(size=sum(sizes))
            parts = np.split(trait, np.cumsum(sizes)[:-1])
            combined = sqlr_cli.meta(list(map(scanned, counts, parts)))
            pooled = scanned(np.hstack(counts), trait, np.repeat(range(len(sizes)), sizes))
            share = combined.MLOG10P.sum() / pooled.MLOG10P.sum()
            yield Finding(f"{name}, {how} frequencies", share, 0.95)


def _null(name, seed, variants, sizes=(1500, 500, 1000, 300, 2000)):
    rng = np.random.default_rng([21, seed])
    frequencies = np.exp(rng.uniform(np.log(0.005), np.log(0.5), variants))
    counts = drawn_counts(rng, frequencies, sizes, 0.5)
    found = sqlr_cli.meta([scanned(own, NULLS[name](rng, own.shape[1])) for own in counts])
    return np.log(found[["P", "P_NONLIN"]])


def calibration(runs=10, variants=20_000, names=NULLS):
    """Five cohorts of 300 to 2,000, whose frequencies differ, from 0.5%."""
    for name in names:
        found = pd.concat(in_parallel(_null, [(name, seed, variants) for seed in range(runs)]))
        for column in found:
            tail = Tail().add(found[column].dropna().to_numpy())
            yield from (tail.rate_finding(f"{name}, {column}", x, 1.3) for x in (1e-2, 1e-3, 1e-4))


def beside_metafor():
    """The linear columns and heterogeneity, as the largest relative difference."""
    rng = np.random.default_rng(4)
    counts = drawn_counts(rng, rng.uniform(0.1, 0.9, 30), (300, 200, 400), 0.3)
    scans = [scanned(x, i * x[0] / 2 + rng.normal(size=x.shape[1])) for i, x in enumerate(counts)]
    with tempfile.NamedTemporaryFile() as file:
        pd.concat(scans).to_csv(file.name)
        printed = io.StringIO(run_r("metafor", _METAFOR, file.name))
    names = ["BETA_LIN", "SE_LIN", "P_LIN", "P_HET", "I2_HET"]
    theirs = pd.read_csv(printed, sep=r"\s+", names=["SNP", *names], index_col=0)
    ours = sqlr_cli.meta(scans).set_index("SNP").loc[theirs.index]
    for name in names:
        a, b = (np.log(x[name]) if name.startswith("P") else x[name] for x in (ours, theirs))
        yield Finding(name, ((a - b).abs() / (b.abs() + b.abs().mean())).max(), high=1e-5)


CHECKS = [evidence, calibration, beside_metafor]
