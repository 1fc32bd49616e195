"""The whole-genome model, random intercepts and principal components."""

import shlex
import sys

from benchmarks.data import FOLDER, OUT, simulated, sqlr
from benchmarks.timing import SQLR, THREADS, Case, scaled
from validation.findings import named_program, program, reference_data


def cohort(samples=20_000, variants=50_000, **options):
    return simulated("relatives", samples, variants, covariates=3, **options)


def in_turn(*commands):
    return ["sh", "-c", " && ".join(shlex.join(map(str, command)) for command in commands)]


def fit_and_scan(folder):
    given, model = ["--bfile", folder / "cohort", "--pheno-name", "all"], f"{OUT}.model"
    fit = sqlr(folder, *given, command="fit", out=model)
    return in_turn(fit, sqlr(folder, *given, "--model", model, out=f"{OUT}.{{trait}}.tsv"))


def beside_regenie(**options):
    def prepare():
        regenie, folder = named_program("SQLR_REGENIE"), cohort(**options)
        files = ["--phenoFile", folder / "traits.tsv", "--covarFile", folder / "covariates.tsv"]
        shared = [regenie, "--bed", folder / "cohort", *files, "--catCovarList", "site"]
        shared += [
            "--threads",
            THREADS,
            "--out",
            OUT,
            *["--bt", "--cc12"] * ("case_share" in options),
        ]
        tail = ["--firth", "--approx"] * ("case_share" in options)
        second = ["--step", 2, "--bsize", 400, "--pred", f"{OUT}_pred.list", *tail]
        return fit_and_scan(folder), in_turn(
            [*shared, "--step", 1, "--bsize", 1000], [*shared, *second]
        )

    return prepare


def large():
    return fit_and_scan(cohort(200_000, 100_000)), scaled(fit_and_scan(cohort()), 20)


def mice():
    folder = reference_data() / "mouse_hs1940"
    program("gemma")
    given = ["--bfile", folder / "geno", "--pheno", folder / "pheno.tsv", "--pheno-name", "CD8"]
    running = ["--threads", THREADS, "--quiet", "--out", OUT]
    gemma = [sys.executable, "-m", "validation.gemma", folder / "geno", folder / "pheno.tsv"]
    return [*SQLR, "scan", *given, "--kinship", "loco", *running], [*gemma, "CD8", FOLDER / "gemma"]


def components():
    given = ["--bfile", (folder := cohort()) / "cohort"]
    peer = [program("plink2"), *given, "--pca", 10, "approx", "--threads", THREADS, "--out", OUT]
    return sqlr(folder, *given, "--pcs", 10), peer


def households():
    given = ["--bfile", (folder := cohort()) / "cohort"]
    return sqlr(folder, *given, "--random", "FID"), sqlr(folder, *given)


REGENIE = "REGENIE, both steps"
CASES = [
    Case("relatives: 20,000 x 50,000, fit and scan", REGENIE, beside_regenie(), 8),
    Case("relatives: the same, 10% cases", REGENIE, beside_regenie(case_share=0.1), 8),
    Case("relatives: the same, ten traits", REGENIE, beside_regenie(traits=10), 3),
    Case("relatives: 200,000 x 100,000", "sqlr, 20 x the first", large, 1, 4096, in_all=True),
    Case("relatives: loco, CD8 in 1,410 mice", "GEMMA, 19 runs, two at a time", mice, 5),
    Case("relatives: --pcs 10 and a scan", "plink2 --pca 10 approx", components),
    Case("relatives: --random FID", "sqlr's plain scan", households),
]
