"""From hits to findings: loci, a cohort's own threshold, and meta-analysis."""

import subprocess

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from scipy import stats

from benchmarks.data import FOLDER, OUT
from benchmarks.timing import SQLR, THREADS, Case, fixed
from validation.findings import reference_data
from validation.linked import linked_counts, sample_ids, write_linked
from validation.meta import scanned

_RUNNING = ["--threads", THREADS, "--quiet", "--out", f"{OUT}.tsv"]


def hundred_loci(samples=50_000, loci=100, width=500, spacing=1000):
    """Each locus is a contig of `width` variants. A third have two signals, and a fifth bend."""
    folder, rng = FOLDER / f"loci-{samples}-{loci}", np.random.default_rng(0)
    if not (results := folder / "scan.tsv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        known = rng.normal(size=(samples, 12))
        trait = rng.normal(size=samples) + known @ rng.normal(0, 0.1, 12)

        def parts():
            for locus in range(loci):
                counts = linked_counts(rng, width, samples)
                common = np.flatnonzero(counts.mean(axis=1) > 0.3)
                chosen = counts[rng.choice(common, 1 + (locus % 3 == 0))]
                trait[:] += 0.055 * stats.zscore(chosen // (1 + (locus % 5 == 0)), 1).sum(axis=0)
                yield f"c{locus}", counts

        write_linked(folder / "cohort", parts(), spacing)
        table = pd.DataFrame(known, pd.Index(sample_ids(samples), name="IID")).add_prefix("PC")
        table.assign(Y=trait).to_csv(traits := folder / "traits.tsv", sep="\t")
        given = ["--bfile", folder / "cohort", "--pheno", traits, "--covar", traits]
        subprocess.run([*SQLR, "scan", *given, "--pheno-name", "Y", "--out", results], check=True)
    return [*SQLR, "loci", results, *_RUNNING], fixed(30)


def own_threshold():
    folder = reference_data() / "mouse_hs_bglr"
    given = ["--bfile", folder / "geno", "--pheno", folder / "pheno.tsv", "--chr-set", 19]
    given += ["--pheno-name", "Biochem_HDL", "--covar-name", "sex", "--threshold", "auto"]
    return [*SQLR, "scan", *given, *_RUNNING], fixed(10)


def many_rows(cohorts=10, rows=10_000_000, distinct=20_000):
    """Each cohort's file repeats the rows of a small scan, at places in a random order."""
    folder, rng = FOLDER / f"meta-{rows}", np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    counts = rng.binomial(2, rng.uniform(0.02, 0.5, (distinct, 1)), (distinct, 500)).astype("i1")
    for path in (paths := [folder / f"{number}.tsv" for number in range(cohorts)]):
        if not path.exists():
            _write_repeated(path, scanned(counts, rng.normal(size=500)), rng.permutation(rows))
    return [*SQLR, "meta", *paths, *_RUNNING], fixed(3600)


def _write_repeated(path, scan, places):
    table = pa.Table.from_pandas(scan.round(4).assign(Q=0))
    options = csv.WriteOptions(delimiter="\t", quoting_style="none", include_header=False)
    with open(path, "wb") as file:
        file.write("\t".join(scan.columns).encode() + b"\n")
        for own in places.reshape(-1, len(scan)):
            for name, values in {"CHR": 1 + own % 22, "BP": 1 + 10 * own, "SNP": own}.items():
                table = table.set_column(table.column_names.index(name), name, [values])
            csv.write_csv(table.drop_null(), file, options)


CASES = [
    Case("loci: a hundred, in 50,000 people", "a budget", hundred_loci, 1),
    Case("threshold: auto, in the mice", "a budget", own_threshold, 1),
    Case("meta: ten cohorts of 10,000,000 rows", "an hour", many_rows, 1, 2048, in_all=True),
]
