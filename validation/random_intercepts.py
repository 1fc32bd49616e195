"""`--random`: cages, and people with several visits."""

import io
import os
import tempfile

import numpy as np
import pandas as pd

import sqlr_cli
from sqlr_cli.algebra.basis import standardise
from validation.cohorts import ids, read_counts, scan, tails_of, write_bed
from validation.findings import Finding, reference_data, run_r

TRAITS = {
    "normal": lambda z: z,
    "log-normal": np.exp,
    "80% zeros": lambda z: np.maximum(z - 0.84, 0),
    "5% cases": lambda z: 1 * (z > 1.645),
}
LMER = """
d <- read.csv(commandArgs(TRUE)[1])
for (v in grep("^v", names(d), value = TRUE)) {
  d$x <- d[[v]]
  cat(coef(summary(lmer(y ~ x + day + (1 | IID) + (1 | site), d)))["x", 1:2], "\\n", sep = " ")
}
"""


def _visits(rng, people):
    person = np.repeat(np.arange(people), rng.integers(1, 6, people))
    rows = {"IID": np.array(ids(people))[person], "day": rng.uniform(size=len(person))}
    return person, pd.DataFrame(rows)


def lme4():
    """Visits at crossed sites. lme4 fits its variances again for each variant."""
    rng = np.random.default_rng(1)
    (person, table), counts = _visits(rng, 400), rng.binomial(2, 0.3, (12, 400))
    table["site"] = rng.integers(15, size=len(person))
    own = rng.normal(size=400) + np.linspace(0, 0.4, 12) @ counts
    table["y"] = own[person] + rng.normal(size=15)[table.site] + rng.normal(size=len(person))
    with tempfile.TemporaryDirectory() as folder:
        both = table.assign(**{f"v{i}": row[person] for i, row in enumerate(counts)})
        both.to_csv(f"{folder}/rows.csv")
        theirs = np.loadtxt(io.StringIO(run_r("lme4", LMER, f"{folder}/rows.csv")))
        bfile = write_bed(f"{folder}/calls", counts)
        ours = sqlr_cli.scan(bfile=bfile, pheno=table, covar_name="day", random="IID,site")
    ours = ours.sort_values("BP")
    error = np.abs((ours.BETA_LIN - theirs[:, 0]) / theirs[:, 1]).max()
    yield Finding("BETA_LIN: difference in SEs", error, high=0.05)
    yield Finding(
        "SE_LIN: relative difference", np.abs(ours.SE_LIN / theirs[:, 1] - 1).max(), high=0.02
    )


def null_visits(kind, traits=8, variants=20_000, people=600):
    rng = np.random.default_rng(2)
    person, table = _visits(rng, people)
    for number in range(traits):
        z = 2 * rng.normal(size=people)[person] + table.day + rng.normal(size=len(person))
        table[f"y{number}"] = TRAITS[kind](standardise(z.to_numpy()))
    counts = rng.binomial(2, 10 ** rng.uniform(-2, -0.3, (variants, 1)), (variants, people))
    with tempfile.TemporaryDirectory() as folder:
        given = {"bfile": write_bed(f"{folder}/calls", counts), "pheno": table, "out": os.devnull}
        results = sqlr_cli.scan(**given, pheno_name="all", covar_name="day", random="IID")
    yield from _rates(f"{kind}, ", results)


def visits():
    """600 people with one to five visits, which correlate at 0.8; MAF from 1%."""
    for kind in TRAITS:
        yield from null_visits(kind)


def cages(traits=12):
    """Mice in their cages. Traits are due to that and chromosomes 1 to 9; the rest is tested."""
    folder, rng = reference_data() / "mouse_hs_bglr", np.random.default_rng(1)
    counts, people = read_counts(folder / "geno", ("1-9",))
    table = pd.read_csv(folder / "pheno.tsv", sep="\t", index_col="IID").loc[people, ["cage"]]
    cage = pd.factorize(table.cage)[0]
    for number in range(traits):
        genetic = standardise(rng.normal(size=len(counts)) @ counts)
        table[f"y{number}"] = (
            genetic + rng.normal(size=len(cage))[cage] + rng.normal(size=len(cage))
        )
    given = {"bfile": folder / "geno", "pheno": table, "chr": "10-19", "out": os.devnull}
    names = list(table.columns[1:])
    for name, options in {
        "kinship and cage": {"kinship": "loco", "random": "cage"},
        "kinship alone": {"kinship": "loco"},
    }.items():
        results = sqlr_cli.scan(**given, pheno_name=names, **options)
        for test, tail in tails_of([results]).items():
            # In such LD, a trait's lambda has an SD of about 0.1.
            yield tail.lambda_finding(f"{name}, {test}", 0.3 / traits**0.5)
            yield Finding(
                f"{name}, {test}: rate / 0.01", 100 * tail.hits(0.01) / tail.size, high=1.3
            )


def skewed_people(traits=8, variants=20_000, people=800):
    """Each person's own level is log-normal; four visits, and MAF from 0.2%."""
    rng, person = np.random.default_rng(3), np.repeat(np.arange(people), 4)
    values = rng.lognormal(size=(people, traits))[person] + rng.normal(0, 0.7, (4 * people, traits))
    table = pd.DataFrame(values, pd.Index(np.array(ids(people))[person], name="IID"))
    counts = rng.binomial(2, 10 ** rng.uniform(-2.7, -0.5, (variants, 1)), (variants, people))
    with tempfile.TemporaryDirectory() as folder:
        given = {"bfile": write_bed(f"{folder}/calls", counts), "pheno": table.add_prefix("y")}
        yield from _rates(
            "", sqlr_cli.scan(**given, pheno_name="all", random="IID", out=os.devnull)
        )


def stable_traits(features=20_000):
    """A matrix of 200 donors x 4 visits, and a diagnosis that few of them get meanwhile."""
    rng, donor = np.random.default_rng(4), np.repeat(np.arange(200), 4)
    values = np.exp(
        0.7 * (rng.normal(size=(features, 200))[:, donor] + rng.normal(size=(features, 800)))
    )
    for converters in (0, 5, 20, 50):
        onset = np.r_[rng.integers(1, 4, converters), 4 * (rng.random(200 - converters) > 0.35)]
        trait = 1 * (np.tile(np.arange(4), 200) >= onset[donor])
        raised = np.log(values[:20]) + (onset < 4)[donor]
        results = scan(trait, {"donor": donor}, values=np.vstack([raised, values]), random="donor")
        is_true = results.FEATURE.str[1:].astype(int) < 20
        yield from _rates(f"{converters} convert, ", results[~is_true])
        found = np.mean(results.P[is_true] < 1e-5)
        yield Finding(f"{converters} convert: markers of ever a case, found", found, 0.9)


def _rates(name, results):
    for test, tail in tails_of([results]).items():
        yield tail.rate_finding(name + test, 1e-3, 1.3)
        yield tail.least_finding(name + test)


CHECKS = [lme4, visits, skewed_people, stable_traits, cages]
