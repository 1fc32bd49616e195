"""Biobank sizes, many traits, and more workers."""

from benchmarks.data import FOLDER, OUT, genotypes, glm, sqlr
from benchmarks.scans import PLINK
from benchmarks.timing import SQLR, Case, per_unit, run, scaled
from validation.dask_cluster import dask_cluster

TWENTY = ",".join(["Y", *(f"Y{number}" for number in range(2, 21))])


def scan(samples, variants, *options, **running):
    folder = genotypes(samples, variants)
    return sqlr(folder, "--bfile", folder / "cohort", *options, **running)


def growth(large, tenth):
    return lambda: (scan(*large), scaled(scan(*tenth), 10))


def traits(**settings):
    def prepare():
        folder = genotypes(50_000, 100_000, traits=20, **settings)
        given = ["--bfile", folder / "cohort"]
        ours = sqlr(folder, *given, "--pheno-name", TWENTY, out=f"{OUT}-{{trait}}.tsv")
        return ours, scaled(glm(folder, *given, "--chr", "1-2"), 11) if settings else glm(
            folder, *given
        )

    return prepare


def thousands(count):
    folder = genotypes(500, 100_000, traits=count)
    return sqlr(folder, "--bfile", folder / "cohort", "--pheno-name", "all", "--pfilter", 1e-6)


def scanning(threads, *options):
    """The time of 21 chromosomes' variants, without what the first one's scan takes anyway."""
    folder = genotypes(50_000, 100_000, traits=20, missing_trait=0.05)
    given = ["--bfile", folder / "cohort", "--pheno-name", "Y,Y2,Y3,Y4,Y5,Y6", "--pfilter", 1e-3]
    given += options
    running = {"threads": threads, "out": f"{OUT}-{{trait}}.tsv"}
    commands = (sqlr(folder, *given, *only, **running) for only in ([], ["--chr", 1]))
    return per_unit(*commands, 1)


def on_dask(workers):
    def measure():
        with dask_cluster(FOLDER.resolve(), workers) as (address, _):
            run(scan(1203, 9001, "--scheduler", address))  # the workers import sqlr
            return scanning(1, "--scheduler", address)()

    return measure


def merge():
    shards = [f"{OUT}-{index}.shard" for index in range(1, 11)]
    for index, shard in enumerate(shards, 1):
        run(scan(1000, 2_000_000, "--shard", f"{index}/10", out=shard))
    return [*SQLR, "merge", *shards, "--quiet", "--out", f"{OUT}.tsv"], scan(1000, 2_000_000)


TENTH = "sqlr, 10 x a tenth"
CASES = [
    Case(
        "scale: 500,000 x 20,000",
        TENTH,
        growth((500_000, 20_000), (50_000, 20_000)),
        1 / 1.5,
        2048,
        True,
    ),
    Case(
        "scale: 1,000 x 20,000,000",
        TENTH,
        growth((1000, 20_000_000), (1000, 2_000_000)),
        1 / 1.5,
        2048,
        True,
    ),
    Case("traits: 20 complete, 50,000 x 100,000", PLINK, traits(), 4),
    Case(
        "traits: 20, each without its own 5%",
        f"{PLINK}, 11 x two chromosomes",
        traits(missing_trait=0.05),
        4,
    ),
    Case(
        "traits: 3,000, 500 x 100,000, --pfilter 1e-6",
        TENTH,
        lambda: (thousands(3000), scaled(thousands(300), 10)),
        1 / 1.5,
        2048,
        True,
    ),
    Case("workers: two, scanning only", "one worker", lambda: (scanning(2), scanning(1)), 1.7),
    Case(
        "workers: two on Dask, scanning only",
        "one Dask worker",
        lambda: (on_dask(2), on_dask(1)),
        1.7,
    ),
    Case("merge: 10 shards, 2,000,000 rows", "the scan itself", merge),
]
