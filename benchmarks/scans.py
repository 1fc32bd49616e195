"""Scans of a .bed and of a matrix."""

import sys

from benchmarks.data import expression, genotypes, glm, sqlr
from benchmarks.timing import Case

PLINK = "plink2 --glm"


def bed(samples, variants, *options, modifiers=(), **settings):
    def prepare():
        folder = genotypes(samples, variants, **settings)
        given = ["--bfile", folder / "cohort", *options]
        return sqlr(folder, *given), glm(folder, *given, modifiers=modifiers)

    return prepare


def matrix_scan(genes, samples=464):
    folder = expression(samples, genes)
    return sqlr(folder, "--expr", folder / "expression.tsv")


def matrix():
    path = expression(464, 15_837) / "expression.tsv"
    load = "import sys, pandas; pandas.read_csv(sys.argv[1], sep='\\t', index_col=0)"
    return matrix_scan(15_837), [sys.executable, "-c", load, path]


CASES = [
    Case("bed: 50,000 x 100,000", PLINK, bed(50_000, 100_000), 5, 1024),
    Case(
        "bed: 50,000 x 100,000",
        f"{PLINK} genotypic",
        bed(50_000, 100_000, modifiers=["genotypic"]),
        3.5,
    ),
    Case("bed: the same, 1% of calls missing", PLINK, bed(50_000, 100_000, missing=0.01), 30, 1024),
    Case("bed: 800 x 1,000,000, 0.2% missing", PLINK, bed(800, 10**6, missing=0.002), 10, 1024),
    Case("bed: 10% lack the trait", PLINK, bed(50_000, 100_000, missing_trait=0.1), 2, 1024),
    Case("bed: 3 covariates", PLINK, bed(50_000, 100_000, covariates=3), 2, 1024),
    Case("bed: 40 covariates", PLINK, bed(50_000, 100_000, covariates=40), 2, 1024),
    Case("matrix: 15,837 x 464", "pandas, loading only", matrix, 1 / 2.5, 1024),
    Case(
        "matrix: 158,370 x 464",
        "sqlr on a tenth",
        lambda: (matrix_scan(158_370), matrix_scan(15_837)),
        1 / 12,
    ),
]
