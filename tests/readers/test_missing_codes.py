"""A number that looks like a missing code stops the run, and --missing-code settles it."""

import numpy as np
import pandas as pd
import pytest

from sqlr_cli import InputError
from tests.helpers import assert_same, invoke, read_results
from tests.readers.test_matrices import tsv
from validation.agreement import plink_glm

GAPS = np.arange(150) % 12 == 5


def with_code(table, column, code):
    return table.assign(**{column: table[column].astype(object).mask(GAPS, code)})


@pytest.mark.parametrize(
    ("option", "column", "code"),
    [
        ("pheno", "Y", -999), ("pheno", "Y", "-9999.0"), ("pheno", "Y", 99999),
        ("covar", "score", -99), ("covar", "age", 999), ("covar", "site", -999),
        ("covar", "dose", -1), ("covar", "dose", -2), ("covar", "age", "not done"),
    ],
)  # fmt: skip
def test_a_code_in_a_table(study, option, column, code):
    study.covariates["dose"] = np.arange(150) % 3
    table = study.traits if option == "pheno" else study.covariates
    path = study.save("coded.tsv", with_code(table, column, code))
    with pytest.raises(InputError, match=f"line 7, {column}: .*--missing-code"):
        study.scan(**{option: path})
    named = code if code == "not done" else int(float(code))
    results = study.scan(**{option: path}, missing_code=[named])
    assert_same(study.scan(remove=np.array(study.ids)[GAPS]), results)


def test_a_code_can_be_declared_a_value(study):
    pheno = with_code(study.traits, "Y", -999)
    assert study.scan(pheno=pheno, no_input_missing_phenotype=True).N.max() == 150


@pytest.mark.parametrize(
    "values",
    [np.arange(150) % 3 - 1, np.arange(150) % 5 - 2, np.arange(150) * 20 - 1999, np.arange(150) - 50],
)  # fmt: skip
def test_ordinary_values_are_not_doubted(study, values):
    values = np.where(np.abs(values + 9) <= 1, 0, values)
    assert study.scan(covar=study.covariates.assign(other=values)).N.max() == 150


def test_a_code_beside_two_labels(study):
    pheno = with_code(study.traits.assign(Y=["case", "control"] * 75), "Y", -999)
    with pytest.raises(InputError, match="--missing-code -999"):
        study.scan(pheno=pheno)
    samples = study.scan(pheno=pheno, missing_code=-999).attrs["record"]["samples"]
    assert (samples["cases"], samples["controls"]) == (75, 75 - GAPS.sum())


@pytest.mark.parametrize("form", ["columns", "rows", "frame"])
@pytest.mark.parametrize("code", [-9, -1, 9, -999, "--", "Missing Value"])
def test_a_code_in_a_matrix(study, form, code):
    counts = pd.DataFrame(study.counts, [f"v{i}" for i in range(40)], study.ids)
    coded = counts.astype(object).mask(counts.isna(), code)
    expr = (
        coded if form == "frame" else study.save("m.tsv", tsv(coded.T if form == "rows" else coded))
    )
    with pytest.raises(InputError, match="--missing-code"):
        study.scan(expr=expr)
    assert_same(study.scan(), study.scan(expr=expr, missing_code=[code]), ["N", "BETA_LIN"])


def test_the_log_of_a_zero_count_is_no_code(study):
    counts = study.rng.poisson(np.geomspace(0.1, 50, 12)[:, None], (12, 150))
    study.genes[:] = np.log2(counts + 0.5)
    assert list(study.scan(expr=study.matrix()).N) == [150] * 12


def test_codes_on_the_command_line(study):
    study.genes = study.genes.astype(object)
    study.genes.iloc[0, :3] = ["--", -999, "<LOD"]
    out = study.folder / "out.tsv"
    arguments = study.arguments(expr=study.matrix(), missing_code=["--", "-999,<lod"], out=out)
    assert invoke("scan", *arguments).exit_code == 0
    assert sorted(read_results(out).N) == [147] + [150] * 11


def test_none_in_capitals_is_missing_as_in_plink(study):
    options = study.options(covar=study.save("c.tsv", with_code(study.covariates, "site", "NONE")))
    theirs = plink_glm(*(word for name, x in options.items() for word in (f"--{name}", x)))
    ours = study.scan(**options).set_index("SNP").loc[theirs.ID]
    assert list(ours.N) == list(theirs.OBS_CT)
    np.testing.assert_allclose(ours.BETA_LIN, theirs.BETA, rtol=1e-4)
    assert study.scan(covar=with_code(study.covariates, "site", "none")).N.max() == 150
