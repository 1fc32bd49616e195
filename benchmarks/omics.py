"""Features as outcomes, and QTLs."""

import numpy as np
import pandas as pd

from benchmarks.data import FOLDER, OUT, expression
from benchmarks.timing import SQLR, THREADS, Case, fixed
from validation.findings import program, run_r
from validation.geuvadis import geuvadis, tensorqtl
from validation.linked import linked_counts, qtl_bed, sample_ids, write_linked

_RUNNING = ["--threads", THREADS, "--quiet", "--out", f"{OUT}.tsv"]
_LIMMA = """suppressMessages({library(limma); library(splines)}); a <- commandArgs(TRUE)
e <- as.matrix(data.table::fread(a[1], nThread = 2), rownames = 1); c <- read.delim(a[2])
x <- model.matrix(~ ns(age, 4) + . - age, c[!names(c) %in% c("FID", "IID")])
data.table::fwrite(topTable(eBayes(lmFit(e, x)), 2:5, Inf), a[3], row.names = TRUE)"""


def by_age(samples, features):
    folder = expression(samples, features, covariates=11)
    names = pd.read_csv(table := folder / "covariates.tsv", sep="\t", nrows=0).columns
    others = ",".join(name for name in names if name not in ("FID", "IID", "age"))
    given = ["--expr", folder / "expression.tsv", "--pheno", table, "--covar-name", others]
    return [*SQLR, "scan", *given, "--predictor", "age", *_RUNNING], folder


def beside_limma():
    run_r("limma", "")
    ours, folder = by_age(500, 100_000)
    files = folder / "expression.tsv", folder / "covariates.tsv", f"{OUT}.csv"
    return ours, [program("Rscript"), "-e", _LIMMA.replace("\n", "; "), *files]


def beside_tensorqtl(mode):
    def prepare():
        genotypes, genes, covariates = geuvadis(FOLDER / "geuvadis")
        genes, more = (
            (genes, []) if mode == "cis" else (_noise(genes), ["--trans", "--pfilter", 1e-5])
        )
        given = ["--vcf", genotypes, "--expr", genes, "--covar", covariates, *more]
        peer = tensorqtl(mode, genotypes, genes, covariates, f"{OUT}.peer")
        return [*SQLR, "qtl", *given, *_RUNNING], peer

    return prepare


def _noise(genes, count=10_000):
    """Genes of the same people, on another chromosome."""
    if not (path := genes.with_name("noise.bed")).exists():
        names = pd.read_csv(genes, sep="\t", nrows=0).columns
        values = np.random.default_rng(0).normal(size=(count, len(names) - 4)).round(4)
        table = qtl_bed(values, 1, 20_000 * np.arange(1, count + 1))
        table.set_axis(names, axis=1).to_csv(path, sep="\t", index=False)
    return path


def whole_genome(genes=20_000, variants=5_000_000, samples=500, chromosomes=20, spacing=600):
    """A third of the genes have an eQTL, and all follow the 15 covariates."""
    folder, rng = FOLDER / f"qtl-{genes}-{variants}-{samples}", np.random.default_rng(0)
    if not (bed := folder / "genes.bed").exists():
        folder.mkdir(parents=True, exist_ok=True)
        known, each, tables = rng.normal(size=(15, samples)), genes // chromosomes, []
        pd.DataFrame(known, columns=sample_ids(samples)).add_prefix("PC", axis=0).to_csv(
            folder / "covariates.tsv", sep="\t"
        )

        def parts():
            for name in range(1, chromosomes + 1):
                counts = linked_counts(rng, variants // chromosomes, samples)
                near = np.sort(rng.choice(len(counts), each))
                values = rng.normal(size=(each, samples)) + rng.normal(0, 0.2, (each, 15)) @ known
                values += (
                    counts[near] * rng.normal(size=(each, 1)) * (rng.random((each, 1)) < 1 / 3)
                )
                tables.append(qtl_bed(values.round(4), name, spacing * (near + 1)))
                yield name, counts

        write_linked(folder / "cohort", parts(), spacing)
        table = pd.concat(tables).assign(id=[f"g{i}" for i in range(genes)])
        table.to_csv(bed, sep="\t", index=False)
    given = ["--bfile", folder / "cohort", "--expr", bed, "--covar", folder / "covariates.tsv"]
    return [*SQLR, "qtl", *given, *_RUNNING], fixed(3600)


CASES = [
    Case("outcomes: 100,000 x 500, ten covariates", "R, with limma and a spline", beside_limma, 1),
    Case(
        "outcomes: 850,000 x 1,000", "an hour",
        lambda: (by_age(1000, 850_000)[0], fixed(3600)), 1, 4096, in_all=True,
    ),
    Case("qtl: cis, GEUVADIS chromosome 22", "tensorQTL", beside_tensorqtl("cis"), 30),
    Case("qtl: trans, the same and 10,000 genes", "tensorQTL", beside_tensorqtl("trans"), 2),
    Case("qtl: 20,000 x 5,000,000 x 500", "an hour", whole_genome, 1, 4096, in_all=True),
]  # fmt: skip
