"""Other projects' test files are read rightly, or refused with their cause."""

import numpy as np
import pandas as pd
import pytest

import sqlr_cli
from sqlr_cli import InputError
from tests.helpers import assert_same, by_name


def noise(ids):
    return pd.Series(np.random.default_rng(0).normal(size=len(ids)), list(ids), name="Y")


def fam_ids(prefix):
    return pd.read_csv(f"{prefix}.fam", sep=r"\s+", header=None, dtype=str)[1]


@pytest.mark.parametrize(
    ("module", "bed", "option", "name"),
    [
        ("pgenlib", "example", "pfile", "example"),
        ("bgen", "example", "bgen", "example.bgen"),
        ("bgen", "example_3chr", "bgen", "example_3chr.bgen"),
        ("bgen", "example_3chr", "bgen", "example_3chr_zstd.bgen"),
    ],
)
def test_regenie_formats_agree(public, module, bed, option, name):
    pytest.importorskip(module)
    folder = public / "formats/regenie"
    tables = {
        "pheno": folder / "phenotype.txt",
        "pheno_name": "Y1",
        "covar": folder / "covariates.txt.gz",
    }
    expected = sqlr_cli.scan(bfile=folder / bed, **tables)
    assert bed != "example" or expected.SNP[0] == "568"
    if "zstd" in name:
        with pytest.raises(InputError, match="--sample"):
            sqlr_cli.scan(bgen=folder / name, **tables)
        tables["sample"] = folder / "example_3chr.sample"
    pd.testing.assert_frame_equal(sqlr_cli.scan(**{option: folder / name}, **tables), expected)


def test_regenie_lists_and_factors(public):
    folder = public / "formats/regenie"
    record = sqlr_cli.scan(
        bfile=folder / "example", covar=folder / "covariates_wBin.txt",
        remove=folder / "fid_iid_to_remove.txt", exclude=folder / "snplist_rm.txt",
    ).attrs["record"]  # fmt: skip
    assert record["samples"]["lost"] == {"--remove": 6}
    assert record["features"]["lost"] == {"--exclude": 6}
    assert [c["coding"] for c in record["covariates"]] == ["numeric"] * 4 + ["factor"]


def test_the_lct_vcf_agrees_with_its_bed(public):
    pytest.importorskip("cyvcf2")
    prefix = public / "1kg_lct/LCT"
    pheno = noise(fam_ids(prefix))
    bed, vcf = (
        sqlr_cli.scan(bfile=prefix, pheno=pheno),
        sqlr_cli.scan(vcf=f"{prefix}.vcf.gz", pheno=pheno),
    )
    assert_same(bed, vcf, ["N", "P", "P_NONLIN", "P_LIN"])
    assert np.sum(by_name(bed).A1 != by_name(vcf).A1) == 112


def test_bed_readers_true_calls(public):
    prefix = public / "formats/bed-reader/some_missing"
    truth = np.load(f"{prefix}.val.npy")
    results = sqlr_cli.scan(bfile=prefix, pheno=noise(fam_ids(prefix)))
    results = results.set_index("SNP").loc[[f"sid_{i}" for i in range(100)]]
    np.testing.assert_allclose(results.EAF, np.nanmean(truth, axis=0) / 2)
    assert list(results.N) == list(np.sum(truth == truth, axis=0))


@pytest.mark.parametrize(
    "name",
    ["bed-reader/plink_sim_10s_100v_10pmiss", "bed-reader/sparse", "pandas-plink/chr11", "pandas-plink/chr12"],
)  # fmt: skip
def test_small_filesets_give_a_row_for_each_variant(public, name):
    prefix = public / "formats" / name
    results = sqlr_cli.scan(bfile=prefix, pheno=noise(fam_ids(prefix)))
    assert len(results) == len(prefix.with_suffix(".bim").read_text().splitlines())


def test_tables_without_headers(public):
    folder = public / "formats/bed-reader"
    tables = {"pheno": folder / "pheno_10_causals.txt", "covar": folder / "cov.txt"}
    assert set(sqlr_cli.scan(bfile=folder / "all", **tables).N) == {500}


@pytest.mark.parametrize(
    ("name", "cause"),
    [("bed-reader/smallmode0", "sample-major"), ("bed-reader/small", "too few"), ("pandas-plink/data", "too few")],
)  # fmt: skip
def test_filesets_that_cannot_be_scanned(public, name, cause):
    prefix = public / "formats" / name
    with pytest.raises(InputError, match=cause):
        sqlr_cli.scan(bfile=prefix, pheno=noise(fam_ids(prefix)))


@pytest.mark.parametrize(
    ("name", "annotations", "skipped"),
    [("all_aml_train", 1, 0), ("test_p100", 11, 19), ("test_v1point2_n5x10", 1, 0)],
)
def test_gct_files(public, name, annotations, skipped):
    path = public / f"formats/gct/{name}.gct"
    values = pd.read_csv(path, sep="\t", skiprows=2, index_col=0).iloc[skipped:, annotations:]
    pheno = noise(values.columns)
    expected = sqlr_cli.scan(expr=values.astype(float), pheno=pheno)
    assert_same(expected, sqlr_cli.scan(expr=path, pheno=pheno))


def test_an_empty_geo_matrix(public):
    pheno = noise([f"GSM{2650749 + i}" for i in range(12)])
    with pytest.raises(InputError, match="no rows of values.*supplementary"):
        sqlr_cli.scan(expr=public / "formats/geo/GSE99709_series_matrix.txt.gz", pheno=pheno)


def test_covariates_with_samples_in_columns(public):
    path = public / "formats/tensorqtl/GEUVADIS.445_samples.covariates.txt"
    covariates = pd.read_csv(path, sep="\t", index_col=0).T
    given = {"bfile": public / "1kg_lct/LCT", "pheno": noise(covariates.index)}
    assert_same(sqlr_cli.scan(covar=covariates, **given), sqlr_cli.scan(covar=path, **given))
