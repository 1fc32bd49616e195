"""Sets on real linkage disequilibrium: calibration, and power beside SKAT."""

import tempfile
from pathlib import Path

import numpy as np

from sqlr_cli.simulate.draws import effect
from validation.cohorts import read_counts, scan, tails_of
from validation.findings import Finding, in_parallel, reference_data, run_r
from validation.tails import draw_qq

PANELS = {"1kg_lct": "1kg_lct/LCT", "mice": "mouse_hs1940/geno"}
ALPHA = 1e-4
NONCENTRALITY = 30
SET_SIZE = 20
# What is recorded of rows of normal values.
TRAITS = {
    "log-normal": np.exp,
    "25 cases": lambda z: 1 * (z.argsort().argsort() < 25),
    "30% cases": lambda z: 1 * (z > 0.52),
    "80% zeros": lambda z: np.maximum(z - 0.84, 0),
}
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
    counts = read_counts(reference_data() / PANELS[panel])[0]
    counts = counts[counts.std(axis=1) > 0]
    return np.where(counts.mean(axis=1, keepdims=True) > 1, 2 - counts, counts)


def window(rng, counts, size):
    start = rng.integers(len(counts) - size)
    return counts[start : start + size]


def scan_sets(traits, windows, **options):
    starts = np.cumsum([0, *map(len, windows)])
    sets = {
        f"set{i}": [f"v{v}" for v in range(*ends)] for i, ends in enumerate(zip(starts, starts[1:]))
    }
    return scan(traits, dosages=np.concatenate(windows), sets=sets, **options)


def null_tails(panel, tests, trait="log-normal"):
    rng, counts = np.random.default_rng(1), genotypes(panel)

    def run():
        windows = [window(rng, counts, rng.choice([2, 5, 10, 30])) for _ in range(30)]
        traits = TRAITS[trait](rng.normal(size=(25, counts.shape[1])))
        return scan_sets(traits, windows)

    return tails_of((run() for _ in range(tests // 750)), ("P", "P_NONLIN", "P_LIN"))


def calibration(tests=150_000):
    """Windows of 2 to 30 real variants, with log-normal traits that are independent of them."""
    reference_data()
    panels = dict(zip(PANELS, in_parallel(null_tails, [(panel, tests) for panel in PANELS])))
    for panel, tails in panels.items():
        for column in ("P", "P_NONLIN"):
            yield tails[column].lambda_finding(f"{panel}, {column}")
            yield tails[column].rate_finding(f"{panel}, {column}", 1e-3, 1.3)
    draw_qq("sets", panels)


def discrete_traits(tests=21_000):
    """The same windows, with case/control and tied traits."""
    reference_data()
    jobs = [(panel, tests, trait) for panel in PANELS for trait in list(TRAITS)[1:]]
    for (panel, _, trait), tails in zip(jobs, in_parallel(null_tails, jobs)):
        for column in ("P", "P_NONLIN", "P_LIN")[: 3 if "cases" in trait else 2]:
            for alpha in (0.01, 1e-3):
                yield tails[column].rate_finding(f"{panel}, {trait}, {column}", alpha, 1.3)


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
        printed = run_r("SKAT", SKAT, path, len(data[0][0]), SET_SIZE)
    return np.mean(np.array(printed.split(), float).reshape(-1, 2) < ALPHA, axis=0)


def power(runs=250):
    """Sets of 20 variants, at 1e-4 and noncentrality 30. Causal variants have MAF above 15%."""
    for panel in PANELS:
        rng, counts = np.random.default_rng(2), genotypes(panel)
        for shape in EFFECTS:
            data = [draw_set(rng, counts, shape) for _ in range(runs)]
            linear, weighted = skat_powers(data)
            ours = np.mean([scan_sets(y, [members]).P[0] < ALPHA for y, members in data])
            least = max(linear, weighted) - 0.1 * (shape == "additive")
            beside = f"SKAT: linear {linear:.2f}, default weights {weighted:.2f}"
            yield Finding(f"{panel}, {shape}", ours, low=least, beside=beside)


CHECKS = [calibration, discrete_traits, power]
