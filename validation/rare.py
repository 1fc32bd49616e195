"""`--sets` with `--max-maf`: its calibration, and its power beside SKAT-O's."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from pgenlib import PgenWriter
from scipy import special

from validation.calibration import seed_of
from validation.cohorts import ids, named, scan, tails_of
from validation.findings import Finding, in_parallel, run_r
from validation.nulls import draw_covariates
from validation.survival import draw_times, scan_times

ALPHA = 2.5e-6
_AT_ONCE = 24  # traits
_SKAT_O = """
a <- commandArgs(TRUE); n <- as.integer(a[2]); m <- as.integer(a[3])
d <- matrix(readBin(a[1], "double", file.size(a[1]) / 8), n)
for (i in seq(1, ncol(d), m + 1)) {
  null <- SKAT_Null_Model(d[, i] ~ 1, out_type = "C")
  cat(suppressWarnings(SKAT(d[, i + 1:m], null, method = "SKATO")$p.value), "")
}
"""


def draw_gene(rng, n, size, most=0.01):
    """Counts [variant, sample]. The number with k alleles falls as 1 / k^1.5, from singletons."""
    copies = np.arange(1, int(2 * n * most * 0.95) + 1)
    counts = np.zeros((size, n), np.int8)
    for row, count in zip(counts, rng.choice(copies, size, p=copies**-1.5 / np.sum(copies**-1.5))):
        np.add.at(row, rng.choice(2 * n, count, replace=False) // 2, 1)
    return counts


def write_genes(prefix, sizes, n, rng):
    """A .pgen of genes of these sizes, and REGENIE's list of them. Gives a scan's options."""
    with PgenWriter(f"{prefix}.pgen".encode(), n, int(sum(sizes)), False) as writer:
        for size in sizes:
            writer.append_biallelic_batch(draw_gene(rng, n, size))
    names = [[f"g{gene}_{i}" for i in range(size)] for gene, size in enumerate(sizes)]
    rows = (f"1\t{at}\t{name}\tG\tA\n" for at, name in enumerate(np.concatenate(names), 1))
    Path(f"{prefix}.pvar").write_text("#CHROM\tPOS\tID\tREF\tALT\n" + "".join(rows))
    Path(f"{prefix}.psam").write_text("#FID\tIID\n" + "".join(f"{i}\t{i}\n" for i in ids(n)))
    lines = (f"g{gene} 1 {gene + 1} {','.join(own)}\n" for gene, own in enumerate(names))
    Path(f"{prefix}.sets").write_text("".join(lines))
    return {"pfile": prefix, "sets": f"{prefix}.sets", "max_maf": 0.01}


def _cases(rng, known, share):
    return 1.0 * (rng.random(known.shape[1]) < special.expit(special.logit(share) + known[0] / 2))


NULLS = {
    "log-normal": lambda rng, known: np.exp(rng.normal(known[0] / 2)),
    "1% cases": lambda rng, known: _cases(rng, known, 0.009),
    "30% cases": lambda rng, known: _cases(rng, known, 0.3),
    "80% zeros": lambda rng, known: np.maximum(rng.normal(known[0] / 3) - 0.9, 0),
    "5% events": lambda rng, known: draw_times(rng, known[0] / 2, 0.05),
}


def _null_tails(name, n, tests, seed, genes=1000):
    rng = np.random.default_rng(seed_of(name, n, seed))
    known, sizes = draw_covariates(rng, 2, n), rng.choice([3, 10, 30, 60], genes)
    with tempfile.TemporaryDirectory() as folder:
        given = write_genes(f"{folder}/genes", sizes, n, rng)

        def run():
            traits = [NULLS[name](rng, known) for _ in range(_AT_ONCE)]
            return (scan_times if "events" in name else scan)(traits, named(known), **given)

        runs = (run() for _ in range(max(tests // genes // _AT_ONCE, 1)))
        return tails_of(runs, ("P", "P_BURDEN", "P_APART", "P_BIALLELIC"))


def calibration(tests=2_000_000, n=20_000, names=NULLS):
    """Genes of 3 to 60 variants, of which two in five are singletons."""
    for name in names:
        first, second = in_parallel(_null_tails, [(name, n, tests // 2, seed) for seed in range(2)])
        for column, tail in first.items():
            tail.counts += second[column].counts
            for alpha in (1e-3, 1e-4, ALPHA)[: 3 if column == "P" else 1]:
                yield tail.rate_finding(f"{name}, {column}", alpha, 1.3)


def multiplex_families(tests=48_000, size=6, n=3000, genes=500):
    """A fifth of the sibships have cases, and many a variant is private to one of them."""
    rng, family = np.random.default_rng(size), np.arange(n) // size
    parents = draw_gene(rng, 2 * n // size, 10 * genes).reshape(10 * genes, -1, 2)[:, family]
    calls = np.sum(rng.integers(2, size=parents.shape, dtype="i1") < parents, axis=2, dtype="i1")
    sets = {gene: [f"v{10 * gene + i}" for i in range(10)] for gene in range(genes)}
    given = {"calls": calls, "sets": sets, "max_maf": 0.01, "random": "family"}

    def run():
        is_multiplex = rng.random((_AT_ONCE, n // size))[:, family] < 0.2
        return scan(
            1.0 * (rng.random((_AT_ONCE, n)) < 0.6 * is_multiplex), {"family": family}, **given
        )

    runs = (run() for _ in range(max(tests // genes // _AT_ONCE, 1)))
    for column, tail in tails_of(runs, ("P", "P_BURDEN", "P_APART")).items():
        yield tail.rate_finding(column, 1e-3, 1.3)


def _lines(causal, positive):
    def effect(rng, counts):
        rarity = -np.log10(counts.mean(axis=1) / 2)
        signs = np.where(rng.random(len(counts)) < positive, 1, -1)
        return (rarity * signs * (rng.random(len(counts)) < causal)) @ counts

    return effect


EFFECTS = {  # with the noncentrality of all the effects together
    "a burden of all": (_lines(1, 1), 30),
    "a burden of half": (_lines(0.5, 1), 50),
    "a burden of a fifth": (_lines(0.2, 1), 55),
    "a fifth against": (_lines(0.5, 0.8), 60),
    "mixed signs": (_lines(0.5, 0.5), 70),
    "two hits": (lambda rng, counts: 1.0 * (counts.sum(axis=0) > 1), 45),
}


def _powers(name, runs, n=3000, size=40):
    (effect, noncentrality), rng, data = EFFECTS[name], np.random.default_rng(seed_of(name)), []
    while len(data) < runs:
        if (mean := effect(rng, counts := draw_gene(rng, n, size))).any():
            data.append(
                (mean * np.sqrt(noncentrality / n) / mean.std() + rng.normal(size=n), counts)
            )
    sets, columns = (
        {"gene": [f"v{i}" for i in range(size)]},
        np.vstack([np.vstack(x) for x in data]),
    )
    ours = pd.concat(scan(y, calls=counts, sets=sets, max_maf=0.01) for y, counts in data).P
    with tempfile.NamedTemporaryFile() as file:
        columns.tofile(file.name)
        theirs = np.array(run_r("SKAT", _SKAT_O, file.name, n, size).split(), float)
    return np.mean(ours < ALPHA), np.mean(theirs < ALPHA)


def power(runs=200, names=EFFECTS):
    """Genes of 40 variants in 3,000 people, at 2.5e-6. Rarer variants have larger effects."""
    run_r("SKAT", "NULL")
    for name, (ours, theirs) in zip(names, in_parallel(_powers, [(name, runs) for name in names])):
        least = theirs + (0.3 if name == "two hits" else -0.05)
        yield Finding(name, ours, least, beside=f"SKAT-O: {theirs:.2f}")


CHECKS = [power, multiplex_families, calibration]
