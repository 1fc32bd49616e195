"""Raw counts."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from validation import outcomes
from validation.cohorts import scan, tails_of
from validation.findings import Finding, run_r

EDGER = """
a <- commandArgs(TRUE); y <- as.matrix(read.csv(a[1], row.names = 1))
r <- log(y) - rowMeans(log(y)); spread <- apply(sweep(r, 2, apply(r, 2, median)), 1, var)
size <- exp(apply(r[spread <= median(spread), ], 2, median))
write.csv(cpm(y, size * exp(mean(log(colSums(y) / size))), log = TRUE), a[2])
"""


def _counts(rng, genes, depth):
    means = np.exp(rng.normal(2, 2, (genes, 1))) * depth
    return rng.poisson(means * rng.gamma(5, 0.2, means.shape)) * 1.0


def depth(genes=60_000, n=200):
    """Negative binomial genes, and a trait that correlates with the log of the depth at 0.7."""
    rng = np.random.default_rng(1)
    logs = rng.normal(0, 0.6, n)
    results = scan(logs + rng.normal(0, 0.6, n), values=_counts(rng, genes, np.exp(logs)))
    for test, tail in tails_of([results]).items():
        yield tail.rate_finding(test, 1e-3, 1.3)
        yield tail.least_finding(test)


def edger():
    """The slopes on counts, beside those on edgeR's log counts per million."""
    rng = np.random.default_rng(2)
    counts, trait = _counts(rng, 300, rng.uniform(1e6, 1e7, 60)), rng.normal(size=60)
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(counts).to_csv(given := Path(folder, "counts.csv"))
        run_r("edgeR", EDGER, given, made := Path(folder, "logs.csv"))
        logs = pd.read_csv(made, index_col=0).to_numpy()
    ours, theirs = (scan(trait, values=x).set_index("FEATURE") for x in (counts, logs))
    error = np.abs((ours.BETA_LIN - theirs.BETA_LIN) / theirs.SE_LIN).max()
    yield Finding("BETA_LIN: difference in SEs", error, high=1e-6)


def composition(genes=10_000):
    """30 against 30, twice as deep. A tenth of the genes rise fourfold, and take more reads."""
    rng, group = np.random.default_rng(3), np.arange(60) // 30
    rises = np.where(np.arange(genes)[:, None] < genes // 10, 4.0**group, 1)
    counts = _counts(rng, genes, 20 * 2.0**group * rng.uniform(0.9, 1.1, 60) * rises)
    results = outcomes.scan(counts, {"x": group}, expr_transform=None)
    is_true = results.FEATURE.str[1:].astype(int) < genes // 10
    yield tails_of([results[~is_true]])["P"].least_finding("null genes")
    yield Finding("true genes found", np.mean(results.P[is_true] < 0.05 / genes), 0.75)


CHECKS = [depth, composition, edger]
