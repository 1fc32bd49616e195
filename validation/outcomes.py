"""Features as the outcomes of a predictor."""

import io
import os
import tempfile

import numpy as np
import pandas as pd

import sqlr_cli
from sqlr_cli.algebra.basis import standardise
from validation import situations
from validation.cohorts import TESTS, ids, table, tails_of
from validation.findings import Finding, in_parallel, reference_data, run_r
from validation.tails import Tail

PREDICTORS = {
    "normal": lambda z: (z, {}),
    "skewed": lambda z: (np.exp(0.7 * np.minimum(z, 5)), {}),
    "two levels": lambda z: (np.where(z > np.quantile(z, 0.75), "a", "b"), {}),
    "four levels": lambda z: (pd.qcut(z, [0, 0.2, 0.4, 0.8, 1], [*"cadb"]).astype(str), {}),
    "cyclic": lambda z: (6 * z % 24, {"period": 24}),
}
LIMMA = """
a <- commandArgs(TRUE); y <- as.matrix(read.delim(a[1], row.names = 1, check.names = FALSE))
age <- read.delim(a[2], row.names = "IID")[colnames(y), "age"]
fit <- eBayes(lmFit(y, model.matrix(~ splines::ns(age, 4))))
cat(sum(topTable(fit, 2:5, number = Inf)$adj.P.Val < 0.05))
"""
LMER = """
d <- read.csv(commandArgs(TRUE)[1])
for (g in grep("^v", names(d), value = TRUE)) for (x in c("age", "day"))
  cat(coef(summary(lmer(reformulate(c(x, "(1 | donor)"), g), d)))[x, 1:2], "\\n")
"""


def scan(features, columns, predictor="x", **options):
    """`features` are rows, and `columns` a dict that holds the predictor."""
    expr = pd.DataFrame(features, [f"v{i}" for i in range(len(features))], ids(features.shape[1]))
    given = {"expr": expr, "pheno": table(columns), "threads": 1, "expr_transform": "none"}
    return sqlr_cli.scan(**given | options, predictor=predictor)


def one_study(seed, features=1500):
    """The sweep's traits are the features here, and its feature the predictor."""
    rng = np.random.default_rng([17, seed])
    while (drawn := situations.Situation.draw(rng)).structure not in ("none", "sites"):
        pass
    n = int(np.exp(rng.uniform(np.log(30), np.log(600))))
    drawn = situations.Situation(**vars(drawn) | {"n": max(n, 70 * (drawn.covariates == "twelve"))})
    study, kind = situations.Study(drawn, rng), list(PREDICTORS)[rng.integers(len(PREDICTORS))]
    shared = min(drawn.shared, 0.4)
    hidden = np.sqrt(shared) * study.followers(1)[0] + np.sqrt(1 - shared) * rng.normal(
        size=drawn.n
    )
    x, options = PREDICTORS[kind](standardise(hidden))
    values = np.array([study.trait() for _ in range(features)], float)
    values[: features // 10][rng.random((features // 10, drawn.n)) < drawn.missing] = np.nan
    results = scan(
        values, {"x": x}, covar=table(study.covariates), no_input_missing_phenotype=True, **options
    )
    return f"{kind}; {drawn}", tails_of([results])


def sweep(studies=300):
    """Null studies as in the scan's sweep, from 30 to 600 samples."""
    found = list(in_parallel(one_study, [(seed,) for seed in range(studies)]))
    for test in TESTS:
        whole = Tail()
        whole.counts = sum(tails[test].counts for _, tails in found)
        yield from (whole.rate_finding(test, alpha, 1.3) for alpha in (1e-2, 1e-3, 1e-4))
        yield whole.least_finding(test)
        rates = (
            (100 * t[test].hits(0.01) / t[test].size, name)
            for name, t in found
            if t[test].size > 500
        )
        worst, name = max(rates)
        yield Finding(f"{test}: the worst study's rate / 0.01", worst, high=3, beside=name)


def noisy_minority(features=20_000):
    """Ten samples against fifty, with three times the SD and the same mean."""
    rng, group = np.random.default_rng(4), 1 * (np.arange(60) < 10)
    tail = tails_of([scan(rng.normal(size=(features, 60)) * (1 + 2 * group), {"x": group})])["P"]
    yield tail.rate_finding("P", 1e-3, 1.3)


def donors(count=20, features=10_000):
    """Three samples each. Age is the donor's, and the day is the sample's."""
    rng, donor = np.random.default_rng(1), np.repeat(np.arange(count), 3)
    columns = {
        "donor": donor,
        "age": rng.normal(size=count)[donor],
        "day": np.tile([0, 1, 7], count),
    }
    sds = rng.uniform(0, 2, (features, 1))
    z = sds * rng.normal(size=(features, count))[:, donor] + rng.normal(size=(features, len(donor)))
    for predictor in ("age", "day"):
        results = scan(z, columns, predictor, random="donor", out=os.devnull)
        for test, tail in tails_of([results], (*TESTS, "P_LIN")).items():
            yield tail.rate_finding(f"{predictor}, {test}", 1e-2, 1.3)


def lme4():
    """Slopes and their SEs with a random donor, for a donor's predictor and for a sample's."""
    rng = np.random.default_rng(2)
    donor = np.repeat(np.arange(40), rng.integers(1, 5, 40))
    columns = {
        "donor": donor,
        "age": rng.normal(size=40)[donor],
        "day": rng.normal(size=len(donor)),
    }
    z = np.linspace(0.3, 3, 10)[:, None] * rng.normal(size=(10, 40))[:, donor]
    z += 0.5 * columns["age"] + columns["day"] + rng.normal(size=z.shape)
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(columns | {f"v{i}": row for i, row in enumerate(z)}).to_csv(f"{folder}/d.csv")
        theirs = np.loadtxt(io.StringIO(run_r("lme4", LMER, f"{folder}/d.csv"))).reshape(10, 2, 2)
    for predictor, (beta, se) in zip(("age", "day"), theirs.transpose(1, 2, 0)):
        ours = scan(z, columns, predictor, random="donor").sort_values("FEATURE")
        yield Finding(
            f"{predictor}: BETA_LIN, in SEs", np.abs((ours.BETA_LIN - beta) / se).max(), high=0.05
        )
        yield Finding(
            f"{predictor}: SE_LIN, relative", np.abs(ours.SE_LIN / se - 1).max(), high=0.03
        )


def hidden_factors(features=4000, n=80):
    """Three factors, one of which goes with the predictor, and a tenth of the features true."""
    rng = np.random.default_rng(3)
    x, factors = rng.normal(size=n), rng.normal(size=(3, n))
    factors[0] += 0.7 * x
    values = 0.6 * rng.normal(size=(features, 3)) @ factors + rng.normal(size=(features, n))
    values[: features // 10] += 0.7 * x
    results = scan(values, {"x": x}, expr_pcs=5)
    is_true = results.FEATURE.str[1:].astype(int) < features // 10
    yield tails_of([results[~is_true]])["P"].rate_finding("null features", 1e-2, 1.3)
    yield Finding("true slopes, of 0.7", results.BETA_LIN[is_true].mean(), 0.65, 0.75)


def brain():
    """Age, and the hour of death, in the brain."""
    folder = reference_data() / "brain_ba11"
    given = {"expr": folder / "expression.tsv.gz", "pheno": folder / "pheno.tsv"}
    by_hour = sqlr_cli.scan(**given, predictor="tod", period=24).set_index("FEATURE")
    for gene in ("PER2", "NR1D1"):
        yield Finding(f"hour: -log10 Q of {gene}", -np.log10(by_hour.Q[gene]), low=2)
    by_age = sqlr_cli.scan(**given, predictor="age").set_index("FEATURE")
    yield Finding("age: -log10 P_NONLIN of C1QB", -np.log10(by_age.P_NONLIN["C1QB"]), low=5)
    theirs = int(run_r("limma", LIMMA, *given.values()))
    yield Finding(
        "age: genes at 5% FDR", (by_age.Q < 0.05).sum(), theirs, beside="limma's is the bound"
    )


CHECKS = [sweep, noisy_minority, donors, lme4, hidden_factors, brain]
