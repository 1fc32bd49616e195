"""The genotypes, not the names, say which contigs are sex-linked."""

import numpy as np
import pandas as pd
import pytest

from sqlr_cli import InputError
from sqlr_cli.cohort.contexts import context_for
from sqlr_cli.cohort.study import open_study
from sqlr_cli.options.inputs import Inputs
from sqlr_cli.readers.genotypes import vcf_parts
from tests.helpers import assert_same, by_name, invoke
from tests.readers.test_genotypes import export, write_vcf
from validation.findings import run_program

SEX = 1 + np.arange(150) % 2
MALES, FEMALES = SEX == 1, SEX == 2


def with_one_copy(study, who, rows=slice(20, 40)):
    """The sexes differ in the trait, and no variant has an effect."""
    study.traits["Y"] = study.rng.normal(size=150) + 5 * MALES
    shape = study.counts[rows][:, who].shape
    study.counts[rows, who] = 2 * study.rng.binomial(1, 0.5, shape)


def notes(results):
    models = results.attrs["record"]["chromosome_models"]
    return {name: model["note"] for name, model in models.items() if model["note"]}


def named(name):
    return ["1"] * 20 + [name] * 20


@pytest.mark.parametrize(
    ("name", "who"),
    [("Z", FEMALES), ("0X", MALES), ("NC_000023.11", MALES), ("7", FEMALES), ("X", FEMALES)],
)
def test_a_contig_without_heterozygotes_in_one_sex(study, name, who):
    with_one_copy(study, who)
    results = study.scan(bfile=study.bed(chromosomes=named(name), sex=SEX))
    assert list(notes(results).values()) == ["sex was added as a covariate"]
    covar = study.covariates.assign(adjusted=SEX)
    expected = study.scan(bfile=study.bed(chromosomes=named("2")), covar=covar, chr="2")
    assert_same(expected, results[results.CHR == name], ["P", "P_LIN", "BETA_LIN"])


@pytest.mark.parametrize(("name", "who"), [("Z", FEMALES), ("LG9", MALES)])
def test_the_context_marks_who_has_one_copy(study, name, who):
    with_one_copy(study, who)
    options = study.options(bfile=study.bed(chromosomes=named(name), sex=SEX))
    opened = open_study(Inputs(**options))
    assert list(context_for(opened.cohorts[0], name, opened.genome).haploid) == list(who)
    assert context_for(opened.cohorts[0], "1", opened.genome).haploid is None


@pytest.mark.parametrize("kind", ["pfile", "bgen", "vcf", "vcf, bgzip", "vcf, binary"])
def test_every_format_shows_it_whatever_the_filters(study, kind):
    with_one_copy(study, MALES)
    bed = study.bed(chromosomes=named("scaffold_9"))
    given = export(study, kind, "--bfile", bed, "--allow-extra-chr")
    covar = study.covariates.assign(sex=np.where(MALES, "M", "F"))
    results = study.scan(**given, covar=covar, extract=["v3", "v30"])
    assert notes(results) == {"SCAFFOLD_9": "sex needs no further covariate"}


@pytest.mark.parametrize(("kind", "index"), [("vcf", False), ("vcf, bgzip", False), ("vcf, binary", True)])  # fmt: skip
def test_a_short_contig_is_found_within_a_long_file(study, kind, index, monkeypatch):
    study.counts = study.rng.binomial(2, 0.4, (4000, 150)).astype(float)
    with_one_copy(study, MALES, slice(2500, 2510))
    bed = study.bed(chromosomes=["a"] * 2500 + ["b"] * 10 + ["c"] * 1490)
    given = export(study, kind, "--bfile", bed, "--allow-extra-chr")
    if index:
        run_program("bcftools", "index", given["vcf"])
    monkeypatch.setattr(vcf_parts, "_FIRST_LOOKS", 2)
    assert list(notes(study.scan(**given, covar=study.covariates.assign(sex=SEX)))) == ["B"]


def test_a_contig_that_one_sex_lacks_is_tested_in_the_other(study):
    with_one_copy(study, FEMALES)
    study.counts[20:, MALES] = np.nan
    results = study.scan(bfile=study.bed(chromosomes=named("CM000121.5"), sex=SEX))
    assert notes(results) == {"CM000121.5": "females only"}


def test_autosomes_and_inbred_lines_are_left_alone(study):
    assert notes(study.scan(bfile=study.bed(sex=SEX))) == {}
    inbred = 2 * study.rng.binomial(1, 0.4, (40, 150))
    assert notes(study.scan(bfile=study.bed(counts=inbred, sex=SEX))) == {}


@pytest.mark.parametrize(
    ("name", "sex"),
    [("23", SEX), ("chr24", SEX), ("24", [1] * 3 + [2] * 147), ("24", None), ("27", None)],
)
def test_an_autosome_with_the_number_of_a_sex_chromosome(study, name, sex):
    expected = study.scan()
    bed = study.bed(chromosomes=named(name), sex=sex)
    with pytest.raises(InputError, match="--chr-set"):
        study.scan(bfile=bed)
    assert_same(expected, study.scan(bfile=bed, chr_set=29), ["N", "P", "P_LIN"])


@pytest.mark.parametrize("chromosomes", [["23"] * 20 + ["X"] * 20, named("24")])
def test_the_x_of_a_species_with_23_autosomes(study, chromosomes):
    with_one_copy(study, MALES)
    bed = study.bed(chromosomes=chromosomes, sex=SEX)
    with pytest.raises(InputError, match="--chr-set"):
        study.scan(bfile=bed)
    assert notes(study.scan(bfile=bed, chr_set=23)) == {"X": "sex was added as a covariate"}


@pytest.mark.parametrize("kind", ["pfile", "vcf", "vcf, binary"])
def test_plinks_chromosome_set_is_followed(study, kind):
    expected = study.scan()
    bed = study.bed(chromosomes=["24"] * 20 + ["29"] * 20, sex=SEX)
    given = export(study, kind, "--bfile", bed, "--cow")
    assert_same(expected, study.scan(**given, out=(out := study.folder / "out.tsv")), ["N", "P"])
    with pytest.raises(InputError, match="--chr-set 22 contradicts"):
        study.scan(**given, chr_set=22)
    exported = invoke("export", out, "--format", "ssf", "--out", study.folder / "ssf.tsv",
                      "--build", "GRCh38", "--ancestry", "other")  # fmt: skip
    assert "29 autosomes" in exported.output


def test_males_count_once_in_mac_as_in_plink(study):
    study.counts = study.rng.binomial(2, 0.04, (40, 150))
    study.counts[:, MALES] = 2 * study.rng.binomial(1, 0.04, (40, 75))
    bed = study.bed(chromosomes=["X"] * 40, sex=SEX)
    run_program("plink2", "--bfile", bed, "--mac", 9, "--write-snplist", "--out", bed)
    theirs = set((study.folder / "cohort.snplist").read_text().split())
    assert 5 < len(theirs) < np.count_nonzero(study.counts.sum(axis=1) >= 9)
    assert set(study.scan(bfile=bed, mac=9).SNP) == theirs


def test_males_count_once_in_min_info(study):
    """Only the haploid calls say who is male."""
    shrunk = np.linspace(0.3, 0.9, 12)[:, None, None]
    copies = np.round(0.3 + shrunk * (study.rng.binomial(1, 0.3, (12, 150, 2)) - 0.3), 3)
    doses = np.where(MALES, copies[..., 0], copies.sum(axis=2))
    cells = [[f"{'0' if m else '0/0'}:{d:.3f}" for m, d in zip(MALES, row)] for row in doses]
    path = write_vcf(study, [("X", "A", "GT:DS", row) for row in cells])
    p = doses.sum(axis=1, keepdims=True) / SEX.sum()
    r2 = pd.Series(np.sum((doses - SEX * p) ** 2, axis=1) / np.sum(SEX * p * (1 - p), axis=1))
    for threshold in (r2[5] - 1e-4, r2[5] + 1e-4):
        passed = by_name(study.scan(vcf=path, min_info=threshold)).index
        assert set(passed) == {f"v{i}" for i in r2.index[r2 >= threshold]}
