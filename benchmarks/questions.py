"""Interactions, times to events, and a scan that is full of hits."""

import numpy as np
import pandas as pd

from benchmarks.data import genotypes, sqlr
from benchmarks.sequencing import regenie_scan
from benchmarks.timing import Case, scaled
from sqlr_cli.kernels.calls import pack
from sqlr_cli.readers.genotypes.bed import MAGIC
from validation.findings import named_program
from validation.survival import draw_times

SIZE = (50_000, 100_000)


def _with_table(command, path):
    at = command.index("--pheno") + 1
    return [*command[:at], path, *command[at + 1 :]]


def interaction(column):
    def prepare():
        folder = genotypes(*SIZE)
        plain = sqlr(folder, "--bfile", folder / "cohort")
        return [*plain, "--interaction", column], plain

    return prepare


def times(peer):
    """A tenth have the event, and the same people are the cases."""

    def prepare():
        folder = genotypes(*SIZE)
        table = pd.read_csv(folder / "traits.tsv", sep="\t")
        _, time, event = draw_times(np.random.default_rng(0), np.log(table.Y).to_numpy(), 0.1)
        table = table.assign(Y=event.astype(int), TIME=time.round(2) + 0.01)
        table.to_csv(path := folder / "times.tsv", sep="\t", index=False)
        cases = _with_table(sqlr(folder, "--bfile", folder / "cohort", "--pheno-name", "Y"), path)
        if peer is None:
            return [*cases, "--time", "TIME"], cases
        test = ["--t2e", "--phenoColList", "TIME", "--eventColList", "Y", "--firth", "--approx"]
        regenie = regenie_scan(named_program(peer), folder, path.name)
        regenie += ["--bed", folder / "cohort", "--chr", 1, *test]
        return [*cases, "--time", "TIME"], scaled(regenie, 22)

    return prepare


def many_hits(samples=20_000, variants=6000):
    """Half of the variants are noisy copies of five causal ones, as in the HLA region."""
    folder, rng = genotypes(samples, variants, case_share=0.2), np.random.default_rng(0)
    causal = rng.random((5, 2, samples)) < rng.uniform(0.1, 0.4, (5, 1, 1))
    with open(folder / "cohort.bed", "wb") as bed:
        bed.write(MAGIC)
        for i in range(variants):
            is_own = rng.random((2, samples)) < (rng.uniform(0, 0.4) if i % 2 else 1)
            alleles = np.where(is_own, rng.random((2, samples)) < 0.25, causal[i % 5])
            bed.write(pack(alleles.sum(axis=0)[None]).tobytes())
    table = pd.read_csv(folder / "traits.tsv", sep="\t")
    logits = rng.logistic(0.6 * causal.sum(axis=(0, 1)))
    for name, y in {"hits": logits, "null": rng.permutation(logits)}.items():
        table["Y"] = 1 * (y > np.quantile(y, 0.8))
        table.to_csv(folder / f"{name}.tsv", sep="\t", index=False)
    scan = sqlr(folder, "--bfile", folder / "cohort")
    return [_with_table(scan, folder / f"{name}.tsv") for name in ("hits", "null")]


CASES = [
    Case("interaction: with sex, 50,000 x 100,000", "a plain scan", interaction("sex"), 1 / 2),
    Case("interaction: with age", "a plain scan", interaction("age"), 1 / 2),
    Case("time: 50,000 x 100,000, 10% events", "a case/control scan", times(None), 1 / 1.5),
    Case("time: the same", "REGENIE --t2e, 22 x one chromosome", times("SQLR_REGENIE")),
    Case("case/control: 3,000 strong hits in 20,000 x 6,000", "a null scan", many_hits, 1 / 3),
]
