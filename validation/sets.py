"""Sets on real linkage disequilibrium: calibration, and power beside SKAT."""

import tempfile
from pathlib import Path

import numpy as np

from sqlr_cli.readers.bed import open_bed
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.readers.selection import Selection
from sqlr_cli.simulate.draws import effect
from sqlr_cli.stats.basis import with_means
from sqlr_cli.stats.sets import feature_columns, fit_set, test_sets
from validation.findings import Finding, Skipped, in_parallel, reference_data, run_r
from validation.nulls import everyone, scanner_for
from validation.tails import Tail, draw_qq

PANELS = {"1kg_lct": "1kg_lct/LCT", "mice": "mouse_hs1940/geno"}
ALPHA = 1e-4
NONCENTRALITY = 30
SET_SIZE = 20
SKAT = """
a <- commandArgs(TRUE); n <- as.integer(a[2]); m <- as.integer(a[3])
d <- matrix(readBin(a[1], "double", file.size(a[1]) / 8), n)
for (i in seq(1, ncol(d), m + 1)) {
  null <- SKAT_Null_Model(d[, i] ~ 1, out_type = "C"); z <- d[, i + 1:m]
  cat(suppressWarnings(c(SKAT(z, null, kernel = "linear")$p.value, SKAT(z, null)$p.value)), "")
}
"""


def genotypes(panel):
    """The variants that vary, as counts of the minor allele."""
    source = open_bed(str(reference_data() / PANELS[panel]))
    batches = source.catalogue(Selection(Genome())).batches()
    view = everyone(len(source.samples))
    counts = with_means(np.concatenate([view.dense(batch.values) for batch in batches]))
    counts = counts[counts.std(axis=1) > 0]
    return np.where(counts.mean(axis=1, keepdims=True) > 1, 2 - counts, counts)


def window(rng, counts, size):
    start = rng.integers(len(counts) - size)
    return counts[start : start + size]


def null_tails(panel, tests):
    rng, counts = np.random.default_rng(1), genotypes(panel)
    tails = {"P": Tail(), "P_NONLIN": Tail()}
    for _ in range(tests // 10):
        model = scanner_for(rng, rng.lognormal(size=counts.shape[1]))
        windows = (window(rng, counts, rng.choice([2, 5, 10, 30])) for _ in range(10))
        results = test_sets(fit_set(model, *feature_columns(g, True)) for g in windows)
        for column, tail in tails.items():
            tail.add(results[f"LOG_{column}"])
    return tails


def calibration(tests=150_000):
    """Windows of 2 to 30 real variants, with log-normal traits that are independent of them."""
    reference_data()
    panels = dict(zip(PANELS, in_parallel(null_tails, [(panel, tests) for panel in PANELS])))
    for panel, tails in panels.items():
        for column, tail in tails.items():
            yield tail.lambda_finding(f"{panel}, {column}")
            yield tail.rate_finding(f"{panel}, {column}", 1e-3, 1.3)
    draw_qq("sets", panels)


EFFECTS = {
    "additive": lambda g: g[0] + g[1] + g[2],
    "recessive": lambda g: g[0] > 1.5,
    "interacting": lambda g: (g[0] - g[0].mean()) * (g[1] - g[1].mean()),
}


def draw_set(rng, counts, shape):
    while np.count_nonzero((members := window(rng, counts, SET_SIZE)).mean(axis=1) > 0.3) < 3:
        pass
    causal = rng.permutation(members[members.mean(axis=1) > 0.3])
    n = counts.shape[1]
    return np.sqrt(NONCENTRALITY / n) * effect(EFFECTS[shape], causal) + rng.normal(size=n), members


def skat_powers(data):
    """Of its linear kernel, and of its default weights, which favour rare variants."""
    with tempfile.TemporaryDirectory() as folder:
        np.vstack([np.vstack(pair) for pair in data]).tofile(path := Path(folder) / "sets")
        try:
            printed = run_r("SKAT", SKAT, path, len(data[0][0]), SET_SIZE)
        except Skipped:
            return np.nan, np.nan
    return np.mean(np.array(printed.split(), float).reshape(-1, 2) < ALPHA, axis=0)


def power(runs=250):
    """Sets of 20 variants, at 1e-4 and noncentrality 30. Causal variants have MAF above 15%."""
    for panel in PANELS:
        rng, counts = np.random.default_rng(2), genotypes(panel)
        for shape in EFFECTS:
            data = [draw_set(rng, counts, shape) for _ in range(runs)]
            fits = (fit_set(scanner_for(rng, y), *feature_columns(g, True)) for y, g in data)
            ours = np.mean(test_sets(fits)["LOG_P"] < np.log(ALPHA))
            linear, weighted = skat_powers(data)
            least = np.nan_to_num(max(linear, weighted) - 0.1 * (shape == "additive"))
            beside = f"SKAT: linear {linear:.2f}, default weights {weighted:.2f}"
            yield Finding(f"{panel}, {shape}", ours, low=least, beside=beside)


CHECKS = [calibration, power]
