"""Genotype formats, filters and the sex chromosomes."""

import numpy as np
import pandas as pd
import pytest

from sqlr_cli import InputError
from tests.helpers import assert_met, assert_same, run_process
from validation.agreement import differences, plink_glm
from validation.findings import run_program

VCF_HEADER = (
    "##fileformat=VCFv4.2\n##contig=<ID=1>\n##contig=<ID=X>\n"
    '##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
    '##FORMAT=<ID=DS,Number=A,Type=Float,Description="">\n'
    '##FORMAT=<ID=AD,Number=.,Type=Integer,Description="">\n'
    '##FORMAT=<ID=GQ,Number=.,Type=Integer,Description="">\n'
    "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{}\n"
)
EXPORTS = {
    "pfile": ("pgenlib", "", ["--make-pgen"]),
    "pfile, zstd": ("pgenlib", "", ["--make-pgen", "vzs"]),
    "vcf": ("cyvcf2", ".vcf", ["--export", "vcf", "id-paste=iid", "vcf-dosage=DS"]),
    "vcf, bgzip": ("cyvcf2", ".vcf.gz", ["--export", "vcf", "bgz", "id-paste=iid", "vcf-dosage=DS"]),
    "vcf, binary": ("cyvcf2", ".bcf", ["--export", "bcf", "id-paste=iid", "vcf-dosage=DS"]),
    "bgen": ("bgen", ".bgen", ["--export", "bgen-1.2"]),
    "bgen, old": ("bgen", ".bgen", ["--export", "bgen-1.1"]),
    "bgen, zstd": ("bgen", ".bgen", ["--export", "bgen-1.3"]),
}  # fmt: skip


def export(study, kind, *source):
    """The option that reads plink2's conversion of a source."""
    module, suffix, options = EXPORTS[kind]
    pytest.importorskip(module)
    run_program("plink2", *source, *options, "--out", study.folder / "converted")
    return {kind.split(",")[0]: study.folder / f"converted{suffix}"}


def write_vcf(study, records):
    """Records are (chromosome, ALT, FORMAT, cells)."""
    pytest.importorskip("cyvcf2")
    lines = [
        "\t".join([chromosome, str(1000 * (i + 1)), f"v{i}", "G", alt, ".", ".", ".", keys, *cells])
        for i, (chromosome, alt, keys, cells) in enumerate(records)
    ]
    return study.save("own.vcf", VCF_HEADER.format("\t".join(study.ids)) + "\n".join(lines) + "\n")


def dosage_vcf(study):
    dosages = np.clip(np.nan_to_num(study.counts) + study.rng.normal(0, 0.2, (40, 150)), 0, 2)
    dosages = np.where(np.isnan(study.counts), np.nan, np.rint(dosages * 64) / 64)
    dosages[::4] = study.counts[::4]
    cells = [[str(d).replace("nan", ".") for d in row] for row in dosages]
    return write_vcf(study, [("1", "A", "DS", row) for row in cells]), dosages


@pytest.mark.parametrize("kind", EXPORTS)
def test_the_same_calls_give_the_same_results(study, kind):
    results = study.scan(**export(study, kind, "--bfile", study.bed()))
    pd.testing.assert_frame_equal(results, study.scan())


@pytest.mark.parametrize("kind", [None, "pfile", "vcf, binary", "bgen"])
def test_dosages_equal_plink(study, kind):
    path, _ = dosage_vcf(study)
    source = ["--vcf", path, "dosage=DS", "--double-id"]
    options = study.options(**(export(study, kind, *source) if kind else {"vcf": path}))
    theirs = plink_glm(*source, "--pheno", options["pheno"], "--covar", options["covar"])
    results = study.scan(**options)
    findings = differences("dosages", results, theirs)
    # BGEN stores probabilities in 16 bits, which a slope near zero magnifies.
    assert_met(f for f in findings if not (kind == "bgen" and f.value < 0.01))
    alleles = 2 * results.N * results.EAF
    np.testing.assert_allclose(results.N_HET + 2 * results.N_HOM, alleles, atol=1.5)


def test_a_librarys_logging_does_not_repeat_the_summary(study):
    given = export(study, "bgen", "--bfile", study.bed())
    assert run_process("scan", *study.arguments(**given)).stderr.count("Lambda") == 1


def test_min_info_is_the_variance_ratio(study):
    path, dosages = dosage_vcf(study)
    mean = np.nanmean(dosages, axis=1)
    passes = (np.nanvar(dosages, axis=1) / (mean * (1 - mean / 2)) >= 0.95) | (
        np.arange(40) % 4 == 0
    )
    assert 10 < passes.sum() < 40
    assert set(study.scan(vcf=path, min_info=0.95).SNP) == {f"v{i}" for i in np.flatnonzero(passes)}


@pytest.mark.parametrize("kind", [None, "pfile"])
def test_each_alternative_allele_gets_a_row(study, kind):
    alleles = study.rng.integers(0, 3, (2, 150))
    cells = [f"{a}|{b}" for a, b in alleles.T]
    cells[0] = "./."
    plain = ("1", "A", "GT", ["0/1", "0/0", "1/1"] * 50)
    path = write_vcf(study, [plain, ("1", "A,T", "GT", cells), plain])
    given = export(study, kind, "--vcf", path, "--double-id") if kind else {"vcf": path}
    results = study.scan(**given).query("SNP == 'v1'").sort_values("A1")
    assert (list(results.A1), list(results.A2)) == (["A", "T"], ["G,T", "G,A"])
    np.testing.assert_allclose(results.EAF, [np.mean(alleles[:, 1:] == k) for k in (1, 2)])


def test_bgen_with_several_alleles_haploid_samples_and_phase(study):
    bgen = pytest.importorskip("bgen")
    genotype, haplotypes = study.rng.integers(0, 6, 150), study.rng.integers(0, 2, (150, 2))
    ploidy = np.r_[[1] * 50, [2] * 100].astype(np.uint8)
    mixed = np.eye(3)[haplotypes.sum(axis=1)]
    mixed[:50] = np.c_[np.eye(2)[haplotypes[:50, 0]], np.full(50, np.nan)]
    with bgen.BgenWriter(path := study.folder / "own.bgen", 150, samples=study.ids) as writer:
        writer.add_variant("a", "a", "1", 1, ["G", "A", "T"], np.eye(6)[genotype])
        writer.add_variant(
            "b", "b", "1", 2, ["G", "A"], np.eye(2)[haplotypes].reshape(150, 4), phased=True
        )
        writer.add_variant("c", "c", "1", 3, ["G", "A"], mixed, ploidy=ploidy)
    results = study.scan(bgen=path, ref_first=True).sort_values(["SNP", "A1"])
    copies = np.array([[0, 1, 2, 0, 1, 0], [0, 0, 0, 1, 1, 2]])[:, genotype].mean(axis=1) / 2
    haploid = (2 * haplotypes[:50, 0].sum() + haplotypes[50:].sum()) / 300
    np.testing.assert_allclose(results.EAF, [*copies, haplotypes.mean(), haploid])


def test_several_filesets_may_order_or_lack_samples(study):
    study.counts[20:, :10] = np.nan
    expected = study.scan()
    second = study.bed("second", counts=study.counts[20:, :9:-1], ids=study.ids[:9:-1])
    first = study.bed("first", counts=study.counts[:20])
    bim = (study.folder / "cohort.bim").read_text().splitlines(keepends=True)
    study.save("first.bim", "".join(bim[:20]))
    study.save("second.bim", "".join(bim[20:]))
    assert_same(expected, study.scan(bfile=[second, first]))
    with pytest.raises(InputError, match="given twice"):
        study.scan(bfile=[first, f"{first}.bed"])


def test_a_bim_without_centimorgans_and_a_fam_with_more_columns(study):
    expected, bed = study.scan(), study.bed()
    study.save("cohort.bim", (study.folder / "cohort.bim").read_text().replace("\t0\t", "   "))
    study.save("cohort.fam", (study.folder / "cohort.fam").read_text().replace("\n", " 1.5 NA\n"))
    assert_same(expected, study.scan(bfile=bed))


@pytest.mark.parametrize(
    ("damage", "message"),
    [(lambda b: b[:-1], "cut short"), (lambda b: b"\x6c\x1b\0" + b[3:], "sample-major.*--make-bed"), (lambda b: b"#chr\tstart", "--expr")],
)  # fmt: skip
def test_a_bad_bed_is_named(study, damage, message):
    bed = study.bed()
    study.save("cohort.bed", damage((study.folder / "cohort.bed").read_bytes()))
    with pytest.raises(InputError, match=message):
        study.scan(bfile=bed)


def test_filters_apply_among_the_samples_used(study):
    used = study.counts[:, :100]
    n, alleles = np.sum(used == used, axis=1), np.nansum(used, axis=1)
    minor = np.minimum(alleles, 2 * n - alleles)
    cases = {
        "maf": (0.25, minor >= 0.5 * n),
        "mac": (minor[0], minor >= minor[0]),
        "geno": (0.02, n >= 98),
        "chr": ("chr2,5-7", np.arange(40) >= 20),
        "region": ("1:3000-5000", np.isin(np.arange(40), [2, 3, 4])),
    }
    for option, (value, passes) in cases.items():
        results = study.scan(keep=study.ids[:100], **{option: value})
        assert set(results.SNP) == {f"v{i}" for i in np.flatnonzero(passes)}
        assert results.attrs["record"]["features"]["lost"] == {f"--{option}": 40 - passes.sum()}


def test_condition_equals_plink(study):
    study.counts[3] = np.nan_to_num(study.counts[3])
    options = study.options()
    tables = ["--pheno", options["pheno"], "--covar", options["covar"]]
    theirs = plink_glm("--bfile", options["bfile"], *tables, "--condition", "v3")
    assert_met(differences("condition", study.scan(condition="v3"), theirs))


@pytest.fixture
def sexes(study):
    """Males have a far larger trait, and no heterozygotes."""
    sex = 1 + np.arange(150) % 2
    study.traits["Y"] = study.rng.normal(size=150) + 5 * (sex == 1)
    study.counts[:, sex == 1] = 2 * study.rng.binomial(1, 0.5, (40, 75))
    return sex


@pytest.mark.parametrize(
    ("name", "options"), [("X", {}), ("chrX", {}), ("23", {}), ("20", {"chr_set": 19})]
)
def test_sex_is_added_on_x(study, sexes, name, options):
    results = study.scan(bfile=study.bed(chromosomes=[name] * 40, sex=sexes), **options)
    assert results.P.min() > 1e-3
    as_autosome = study.bed(chromosomes=[1] * 40)
    assert study.scan(bfile=as_autosome).P.median() < 1e-3
    assert_same(
        results,
        study.scan(bfile=as_autosome, covar=study.covariates.assign(sex=sexes)),
        ["P", "P_LIN"],
    )


def test_without_sex_only_the_line_is_tested_on_x(study, sexes):
    bed = study.bed(chromosomes=[1] * 20 + ["X"] * 20)
    results = study.scan(bfile=bed)
    assert list(results.P_NONLIN.isna()) == list(results.CHR == "X")
    assert "only the line" in results.attrs["record"]["chromosome_models"]["X"]["note"]
    other = study.covariates.assign(on_sex_hormones=np.arange(150) % 3 == 0)
    assert study.scan(bfile=bed, covar=other, chr="X").P_NONLIN.isna().all()
    assert study.scan(bfile=bed, covar=study.covariates.assign(SEX=sexes)).P_NONLIN.notna().any()


def test_y_is_tested_in_males(study, sexes):
    chromosomes = [1] * 20 + ["Y"] * 20
    assert set(study.scan(bfile=study.bed(chromosomes=chromosomes, sex=sexes), chr="Y").N) == {75}
    females = study.scan(bfile=study.bed(chromosomes=chromosomes, sex=[2] * 150))
    assert set(females.STATUS[females.CHR == "Y"]) == {"too_few_samples"}
