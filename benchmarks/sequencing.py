"""Files in which most variants are very rare."""

import numpy as np
import pgenlib

from benchmarks.data import OUT, converted, genotypes, glm, sqlr
from benchmarks.scans import PLINK
from benchmarks.timing import THREADS, Case, per_unit
from validation.findings import named_program

_AT_ONCE = 200  # variants
_GENE = 50


def _counts(rng, samples, most):
    """MAF from 1e-5, with nine in ten below 0.1%."""
    counts = np.zeros((_AT_ONCE, samples), np.int8)
    for row, maf in zip(counts, 1e-5 / rng.uniform((1e-5 / most) ** 0.5, 1, _AT_ONCE) ** 2):
        alleles = max(rng.binomial(2 * samples, maf), 1)
        np.add.at(row, rng.choice(2 * samples, alleles, False, shuffle=False) // 2, 1)
    return counts


def _imputed(rng, counts):
    """Each carrier's dosage is in doubt, and ten other people share that doubt."""
    dosages = counts.astype(np.float32)
    for row in dosages:
        carriers = np.flatnonzero(row)
        others = rng.integers(len(row), size=min(10 * len(carriers), len(row) // 3))
        row[carriers] -= rng.beta(1, 5, len(carriers))
        row[others] = np.abs(row[others] - rng.beta(1, 50, len(others)))
    return dosages


def cohort(samples, variants, name, most=0.5):
    """The folder of some tables, and the option for a .pgen of their samples."""
    folder, rng = genotypes(samples, 22), np.random.default_rng(0)
    prefix = folder / f"{name}{variants}"
    if not (pvar := prefix.with_suffix(".pvar")).exists():
        path, is_imputed = bytes(prefix.with_suffix(".pgen")), name == "imputed"
        with pgenlib.PgenWriter(path, samples, variants, False, dosage_present=is_imputed) as file:
            for counts in (_counts(rng, samples, most) for _ in range(variants // _AT_ONCE)):
                if is_imputed:
                    file.append_dosages_batch(_imputed(rng, counts))
                else:
                    file.append_biallelic_batch(counts)
        people = (f"S{i}\tS{i}\tNA\n" for i in range(1, samples + 1))
        prefix.with_suffix(".psam").write_text("#FID\tIID\tSEX\n" + "".join(people))
        rows = (f"{_chromosome(i, variants)}\t{i + 1}\tv{i}\tG\tA\n" for i in range(variants))
        pvar.write_text("#CHROM\tPOS\tID\tREF\tALT\n" + "".join(rows))
    return folder, ["--pfile", prefix]


def _chromosome(variant, variants):
    return 1 + variant // _GENE * _GENE * 22 // variants


def pgen(*size):
    def prepare():
        folder, given = cohort(*size)
        return sqlr(folder, *given), glm(folder, *given)

    return prepare


def bgen():
    folder, given = cohort(50_000, 40_000, "imputed")
    path = converted(folder, "imputed.bgen", *given, "--export", "bgen-1.2", "bits=8")
    plink = glm(folder, "--bgen", path, "ref-last", "--sample", path.with_suffix(".sample"))
    return sqlr(folder, "--bgen", path), plink


def genes(count=20_000, part=200):
    """REGENIE's time is scaled from some of the genes, in a file of their own."""

    def files(count):
        folder, (_, prefix) = cohort(100_000, count * _GENE, "exome", 0.009)
        lists = ((g, ",".join(f"v{g * _GENE + i}" for i in range(_GENE))) for g in range(count))
        texts = {
            "sets": (f"g{g} {1 + g * 22 // count} {g * _GENE + 1} {x}\n" for g, x in lists),
            "anno": (f"v{i} g{i // _GENE} LoF\n" for i in range(count * _GENE)),
            "masks": ["M1 LoF\n"],
        }
        for ending, lines in texts.items():
            prefix.with_suffix(f".{ending}").write_text("".join(lines))
        return folder, [prefix, *(prefix.with_suffix(f".{ending}") for ending in texts)]

    def peer(count):
        theirs = zip(("--pgen", "--set-list", "--anno-file", "--mask-def"), files(count)[1])
        test = ["--vc-tests", "skato", "--aaf-bins", 0.01, "--vc-maxAAF", 0.01]
        return [*regenie_scan(regenie, folder), *sum(theirs, ()), *test]

    regenie, (folder, whole) = named_program("SQLR_REGENIE"), files(count)
    ours = zip(("--pfile", "--sets", "--annotations", "--masks"), whole)
    return sqlr(folder, *sum(ours, ())), per_unit(peer(20 + part), peer(20), part / count)


def regenie_scan(regenie, folder, traits="traits.tsv"):
    """Its step 2, without a step 1."""
    files = ["--phenoFile", folder / traits, "--covarFile", folder / "covariates.tsv"]
    running = ["--bsize", 400, "--threads", THREADS, "--out", OUT]
    return [regenie, "--step", 2, "--ignore-pred", *files, "--catCovarList", "site", *running]


CASES = [
    Case("sequenced: pgen, 100,000 x 200,000", PLINK, pgen(100_000, 200_000, "called"), 2),
    Case("imputed: pgen, 50,000 x 40,000", PLINK, pgen(50_000, 40_000, "imputed"), 2),
    Case("imputed: bgen, the same", PLINK, bgen, 2),
    Case("genes: 20,000 of 50 variants, n = 100,000", "REGENIE, 100 x 200", genes, 5, 2048, True),
]
