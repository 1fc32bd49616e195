"""Scans of the formats that other libraries decode."""

import sys

import numpy as np
import pgenlib

from benchmarks.data import converted, genotypes, glm, sqlr
from benchmarks.scans import PLINK
from benchmarks.timing import Case, run
from sqlr_cli.simulate.draws import draw_counts

SAMPLES = 10_000
VARIANTS = 40_000

READ_VCF = """
import sys, cyvcf2
for record in cyvcf2.VCF(sys.argv[1]):
    record.format("DS") if sys.argv[2] == "DS" else record.gt_types
"""
READ_BGEN = """
import sys, bgen
for variant in bgen.BgenReader(sys.argv[1], delay_parsing=True):
    variant.alt_dosage
"""


def pgen_calls():
    folder = genotypes(50_000, 100_000)
    converted(folder, "calls.pgen", "--bfile", folder / "cohort", "--make-pgen")
    return sqlr(folder, "--pfile", folder / "calls"), glm(folder, "--pfile", folder / "calls")


def dosages(variants=VARIANTS):
    """Calls of which a third are uncertain, under the sample IDs of our tables."""
    folder, rng = genotypes(SAMPLES, variants), np.random.default_rng(0)
    if not (folder / "dosages.pvar").exists():
        path = bytes(folder / "dosages.pgen")
        with pgenlib.PgenWriter(path, SAMPLES, variants, False, dosage_present=True) as writer:
            for _ in range(variants // 500):
                counts = draw_counts(rng, rng.uniform(0.01, 0.5, (500, 1)), SAMPLES)
                doubt = np.maximum(rng.random(counts.shape, np.float32) - 0.67, 0)
                writer.append_dosages_batch(np.abs(counts - doubt))
        converted(folder, "calls.pgen", "--bfile", folder / "cohort", "--make-pgen")
        for suffix in (".psam", ".pvar"):
            (folder / f"dosages{suffix}").write_bytes((folder / f"calls{suffix}").read_bytes())
    return folder, ["--pfile", folder / "dosages"]


def pgen_dosages():
    folder, given = dosages()
    return sqlr(folder, *given), glm(folder, *given)


def vcf(field, peer, indexed=True):
    def prepare():
        folder, given = dosages()
        export = ["--export", "vcf", "bgz", "id-paste=iid"]
        if field == "DS":
            given, export = [*given, "--chr", "1-5"], [*export, "vcf-dosage=DS-force"]
        else:
            given = ["--bfile", folder / "cohort"]
        path = converted(folder, f"{field}{'' if indexed else '-plain'}.vcf.gz", *given, *export)
        if indexed and not path.with_suffix(".gz.tbi").exists():
            run(["tabix", path])
        plink = glm(folder, "--vcf", path, *["dosage=DS"] * (field == "DS"), "--double-id")
        library = [sys.executable, "-c", READ_VCF, path, field]
        return sqlr(folder, "--vcf", path), plink if peer == PLINK else library

    return prepare


def bcf(peer):
    def prepare():
        folder = genotypes(SAMPLES, VARIANTS)
        export = ["--bfile", folder / "cohort", "--export", "bcf", "id-paste=iid"]
        path = converted(folder, "GT.bcf", *export)
        plink = glm(folder, "--bcf", path, "--double-id")
        library = [sys.executable, "-c", READ_VCF, path, "GT"]
        return sqlr(folder, "--vcf", path), plink if peer == PLINK else library

    return prepare


def bgen(peer, variants=VARIANTS):
    def prepare():
        folder, given = dosages(variants)
        path = converted(folder, "dosages.bgen", *given, "--export", "bgen-1.2", "bits=8")
        plink = glm(folder, "--bgen", path, "ref-last", "--sample", path.with_suffix(".sample"))
        library = [sys.executable, "-c", READ_BGEN, path]
        return sqlr(folder, "--bgen", path), plink if peer == PLINK else library

    return prepare


CASES = [
    Case("pgen: calls, 50,000 x 100,000", PLINK, pgen_calls, 1),
    Case("pgen: dosages, 10,000 x 40,000", PLINK, pgen_dosages, 1),
    Case("vcf: GT, 10,000 x 40,000", "cyvcf2, reading only", vcf("GT", None), 1 / 1.3),
    Case("vcf: GT, no index", "cyvcf2, reading only", vcf("GT", None, indexed=False), 1 / 1.3),
    Case("vcf: DS, 10,000 x 9,095", "cyvcf2, reading only", vcf("DS", None), 1 / 1.3),
    Case("vcf: GT, 10,000 x 40,000", PLINK, vcf("GT", PLINK)),
    Case("vcf: DS, 10,000 x 9,095", PLINK, vcf("DS", PLINK)),
    Case("bcf: GT, 10,000 x 40,000", "cyvcf2, reading only", bcf(None), 1 / 1.3),
    Case("bcf: GT, 10,000 x 40,000", PLINK, bcf(PLINK), 2),
    Case("bgen: 10,000 x 40,000", "bgen, reading only", bgen(None), 1 / 1.3),
    Case("bgen: 10,000 x 200,000", "bgen, reading only", bgen(None, 200_000), 1 / 1.3),
    Case("bgen: 10,000 x 40,000", PLINK, bgen(PLINK)),
]
