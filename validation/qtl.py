"""`sqlr qtl`: P_GENE under the null, its power, and its linear part beside tensorQTL's."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import sqlr_cli
from validation.findings import Finding, in_parallel
from validation.geuvadis import geuvadis, tensorqtl
from validation.linked import linked_counts, populations, qtl_bed, sample_ids, write_linked
from validation.tails import Tail

_SPACING = 1000
NULLS = {
    "normal": lambda rng, size, group: rng.normal(size=size),
    "skewed": lambda rng, size, group: np.exp(rng.normal(size=size) + 0.3 * group),
    "tied": lambda rng, size, group: np.maximum(
        rng.normal(size=size) + 0.3 * group - rng.uniform(-0.8, 0.8, (size[0], 1)), 0
    ),
    "counts": lambda rng, size, group: rng.poisson(rng.uniform(0.3, 5, (size[0], 1)), size) * 1.0,
    "more variable in one population": lambda rng, size, group: rng.normal(size=size) * (1 + group),
    "a fifth missing": lambda rng, size, group: np.where(
        rng.random(size) < 0.2, np.nan, rng.normal(size=size)
    ),
}
SHAPES = {"additive": (0, 1, 2), "recessive": (0, 0, 1), "overdominant": (0, 1, 0)}


def mapped(counts, values, near, width, **options):
    """Each gene has a window of `width` variants, around the one that it is `near`."""
    samples = counts.shape[1]
    known = pd.DataFrame({"population": 1 * populations(samples)}, sample_ids(samples))
    known["age"] = np.random.default_rng(0).normal(size=samples)
    with tempfile.TemporaryDirectory() as folder:
        prefix = write_linked(Path(folder, "cohort"), [(1, counts)], _SPACING)
        genes = qtl_bed(values, 1, _SPACING * (np.asarray(near) + 1)).set_index("id")
        given = {"covar": known, "threads": 1, "expr_transform": "none", **options}
        return sqlr_cli.qtl(bfile=prefix, expr=genes, window=_SPACING * width // 2, **given)


def null_genes(name, seed, genes=2000, samples=373, width=500):
    rng = np.random.default_rng([17, seed, list(NULLS).index(name)])
    counts = linked_counts(rng, 4 * width, samples)
    values = NULLS[name](rng, (genes, samples), populations(samples))
    results = mapped(counts, values, rng.integers(0, len(counts), genes), width, seed=seed)
    return {c: np.log(results[c].to_numpy()) for c in ("P_GENE", "P_GENE_LIN", "P_GENE_NONLIN")}


def uniform(runs=25, names=NULLS):
    """Null genes, 2,000 a run, in windows of 500 variants. Each run has new genotypes and draws."""
    for name in names:
        found = list(in_parallel(null_genes, [(name, seed) for seed in range(runs)]))
        for column in found[0]:
            tail = Tail().add(np.concatenate([own[column] for own in found]))
            least = 0.7 if column == "P_GENE" else -np.inf
            yield tail.rate_finding(f"{name}, {column}", 0.05, 1.15, least)
            yield from (tail.rate_finding(f"{name}, {column}", x, 1.3) for x in (1e-2, 1e-3, 1e-4))


def power(genes=300, samples=373, width=1000, noncentrality=35):
    """Of P_GENE and of P_GENE_LIN at 0.01, for a planted variant of frequency 0.15 to 0.5."""
    rng = np.random.default_rng(5)
    counts = linked_counts(rng, 6 * width, samples)
    common = np.flatnonzero(counts.mean(axis=1) > 0.3)
    for name, means in SHAPES.items():
        effects = stats.zscore(np.array(means)[counts[near := rng.choice(common, genes)]], axis=1)
        values = np.sqrt(noncentrality / samples) * np.nan_to_num(effects)
        results = mapped(counts, values + rng.normal(size=values.shape), near, width)
        sqlr, line = (results[["P_GENE", "P_GENE_LIN"]] < 0.01).mean()
        least = line - 0.05 if name == "additive" else line + 0.2
        yield Finding(f"{name}: power", sqlr, least, beside=f"the line's is {line:.2f}")


def beside_tensorqtl(folder=Path("build/geuvadis")):
    """GEUVADIS chromosome 22. tensorQTL takes some ten minutes, so its result is kept."""
    genotypes, genes, covariates = geuvadis(folder)
    if not (out := folder / "tensorqtl.tsv").exists():
        command = tensorqtl("cis", genotypes, genes, covariates, out)
        subprocess.run(command, check=True, capture_output=True)
    theirs, given = pd.read_csv(out, sep="\t", index_col=0), {"expr": genes, "covar": covariates}
    ours, again = (
        sqlr_cli.qtl(vcf=genotypes, seed=seed, **given).set_index("FEATURE").loc[theirs.index]
        for seed in (1, 2)
    )
    yield Finding("the same best variant", (ours.SNP_LIN == theirs.variant_id).mean(), 0.99)
    same = ours.SNP == theirs.variant_id
    for own, other in {"BETA_LIN": "slope", "SE_LIN": "slope_se", "P_LIN": "pval_nominal"}.items():
        logs = np.log(np.abs([ours[own][same], theirs[other][same]]))
        yield Finding(f"{own}: difference of logs", np.ptp(logs, axis=0).max(), high=1e-3)
    found, rates = ours.Q_LIN <= 0.05, stats.false_discovery_control(theirs.pval_beta)
    counts = f"of {np.sum(rates <= 0.05)}; sqlr has {found.sum()}"
    yield Finding("its eGenes that are found", found[rates <= 0.05].mean(), 0.97, beside=counts)
    yield Finding("the largest Q there of a further eGene", rates[found].max(), high=0.2)
    near = ours.P_GENE.between(1e-4, 0.1)
    noise = np.std(np.log(ours.P_GENE / again.P_GENE)[near]) / np.sqrt(2)
    yield Finding("SD of log P_GENE between seeds, from 1e-4 to 0.1", noise, high=0.1)


CHECKS = [uniform, power, beside_tensorqtl]
