"""Inputs on which association tools are known to fail their users."""

import resource

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info

from sqlr_cli import InputError
from sqlr_cli.execution import local, resources
from tests.helpers import Study, assert_same, by_name, invoke, run_process


def test_covariates_in_another_order_with_an_extra_person(study):
    extra = pd.DataFrame([["x", "x", 30, "north", 0.5]], columns=study.covariates.columns)
    results = study.scan(covar=study.save("c.tsv", pd.concat([study.covariates[::-1], extra])))
    assert_same(study.scan(), results)
    assert results.attrs["record"]["inputs"]["tables"][1]["rows_without_features"] == 1


def test_lost_samples_are_counted_by_cause(study):
    study.traits.loc[2:4, "Y"] = -9
    study.covariates.loc[5, "site"] = None
    study.traits, study.covariates = study.traits[2:], study.covariates[:-4]
    assert study.scan(remove=["p010"]).attrs["record"]["samples"]["lost"] == {
        "--remove": 1, "not in the trait table": 2, "not in the covariate table": 4,
        "Y missing": 3, "covariate site missing": 1,
    }  # fmt: skip


@pytest.mark.parametrize(
    ("theirs", "ours", "reason"),
    [
        ("{0}_{0}", "{0}", "underscore"),
        ("X{0}", "{0}", "R changed"),
        ("00{0}", "{0}", "leading zeros"),
        ("s{0}", "S{0}", "case"),
        ("runs/S{0}.bam", "S{0}", "file names"),
    ],
)
@pytest.mark.parametrize("kind", ["bfile", "expr"])
def test_no_ids_match(study, kind, theirs, ours, reason):
    study.ids = study.genes.columns = [theirs.format(i) for i in range(100, 250)]
    study.traits["FID"] = study.traits["IID"] = [ours.format(i) for i in range(100, 250)]
    with pytest.raises(InputError, match=f"No sample IDs match.*{reason}") as caught:
        study.scan(**{kind: study.bed() if kind == "bfile" else study.matrix()})
    assert f"{theirs.format(100)}'" in str(caught.value)
    assert f"{ours.format(100)}'" in str(caught.value)


def test_few_ids_match(study, caplog):
    study.traits.loc[30:, ["FID", "IID"]] = study.traits.loc[30:, ["FID", "IID"]].map(str.upper)
    assert study.scan().N.max() == 30
    assert "Only 30 of 150 samples match" in caplog.text
    assert "'P030 P030'" in caplog.text


@pytest.mark.parametrize("option", ["keep", "remove"])
def test_a_list_that_matches_nobody(study, option):
    with pytest.raises(InputError, match="No sample IDs match"):
        study.scan(**{option: study.save("list.txt", "a a\nb b\n")})
    ids = study.save("ids.txt", "\n".join(study.ids[:60]))
    pairs = study.save("pairs.txt", "".join(f"{i} {i}\n" for i in study.ids[:60]))
    results = study.scan(**{option: ids})
    assert results.N.max() == (60 if option == "keep" else 90)
    assert_same(results, study.scan(**{option: pairs}))


def test_windows_line_ends_everywhere(study):
    arguments = study.arguments(quiet=True)
    expected = invoke("scan", *arguments).stdout_bytes
    for name in ("cohort.bim", "cohort.fam", "traits.tsv", "covariates.tsv"):
        study.save(name, (study.folder / name).read_bytes().replace(b"\n", b"\r\n"))
    assert invoke("scan", *arguments).stdout_bytes == expected


@pytest.mark.parametrize(
    ("name", "width"), [("traits.tsv", 3), ("cohort.bim", 6), ("cohort.fam", 6)]
)
def test_a_row_with_too_few_fields(study, name, width):
    arguments = study.arguments()
    lines = (study.folder / name).read_text().splitlines()
    lines[6] = lines[6].rsplit(None, 1)[0]
    study.save(name, "\n".join(lines))
    message = f"{name}, line 7: expected {width} fields, found {width - 1}"
    assert message in invoke("scan", *arguments).output


def test_names_are_data(study):
    expected = study.scan()
    names = {"age": "260/280", "site": "Affy Plate", "score": "IL-6"}
    study.covariates = study.covariates.rename(columns=names).assign(IL=1, **{"6": 2})
    study.traits = study.traits.rename(columns={"Y": "DX.bl"})
    assert_same(expected, study.scan(pheno_name="DX.bl", covar_name="260/280,Affy Plate,IL-6"))


def test_redundant_dummies_and_a_batch_of_one(study):
    study.covariates["male"] = np.arange(150) % 2
    expected = study.scan(remove=["p000"])
    study.covariates["female"] = 1 - study.covariates.male
    study.covariates["batch"] = ["alone"] + ["rest"] * 149
    results = study.scan()
    assert results.attrs["record"]["redundant_covariates"] == ["female"]
    assert_same(expected, results, ["BETA_LIN", "SE_LIN", "P_LIN"])


def test_covariates_on_wildly_different_scales(study):
    expected = study.scan()
    study.covariates["age"] = study.covariates.age * 1e12 + 1e15
    study.covariates["score"] *= 1e-12
    assert_same(expected, study.scan())


def test_a_variant_that_is_constant_among_the_samples_used(study):
    study.counts[7] = [2] + [0] * 149
    results = by_name(study.scan(remove=["p000"]))
    assert results.STATUS["v7"] == "constant"
    assert (results.STATUS.drop("v7") == "ok").all()


def test_a_feature_that_copies_a_covariate_or_a_condition(study):
    study.counts[9] = 2 - study.counts[3]
    study.counts[10] = study.covariates["copy"] = np.arange(150) % 3
    results = by_name(study.scan(condition="v3"))
    assert set(results.index[results.STATUS == "collinear"]) == {"v3", "v9", "v10"}
    assert results.loc[["v3", "v9", "v10"], ["P", "P_LIN"]].isna().all(axis=None)


def test_one_rare_homozygote_with_an_extreme_trait(study):
    study.counts[0] = [2] + [1] * 5 + [0] * 144
    study.traits.loc[0, "Y"] += 100
    hit = by_name(study.scan()).loc["v0"]
    assert hit.P_LIN < 1e-15
    assert min(hit.P, hit.P_NONLIN) > 1e-3


def test_expression_rows_with_missing_cells(study):
    study.genes.iloc[4, :5] = np.nan
    results = by_name(study.scan(expr=study.matrix())).loc["g4"]
    alone = by_name(study.scan(expr=study.matrix(), remove=study.ids[:5])).loc["g4"]
    assert pytest.approx((145, alone.P_LIN)) == (results.N, results.P_LIN)


def test_two_hits_beyond_the_smallest_float(tmp_path):
    study = Study(tmp_path, n=2000)
    for gene, noise in (("g0", 0.5), ("g1", 0.2)):
        study.genes.loc[gene] = study.traits.Y.to_numpy() + noise * study.rng.normal(size=2000)
    top = study.scan(expr=study.matrix())[:2]
    assert list(top.FEATURE) == ["g1", "g0"]
    assert list(top.P) == [1e-300] * 2
    assert top.MLOG10P[0] > top.MLOG10P[1] > 400


def test_a_person_with_several_visits(study):
    expected, first = study.scan(), study.traits.assign(visit="bl")
    study.traits = pd.concat([first.assign(visit="m06", Y=0), first])
    with pytest.raises(InputError, match=r"several rows for 'p000 p000'.*--where"):
        study.scan(pheno_name="Y")
    assert_same(expected, study.scan(where="visit=bl"))


def test_the_log_of_zero(study):
    study.traits.loc[17, "Y"] = 0
    with pytest.raises(InputError, match=r"sample 'p017' .* Y = 0"):
        study.scan(pheno_transform="log")


def test_a_covariate_that_is_nearly_all_missing(study):
    study.covariates.loc[2:, "score"] = np.nan
    with pytest.raises(InputError, match=r"148 \(covariate score missing\)"):
        study.scan()


def blas_threads(_):
    return max(library["num_threads"] for library in threadpool_info())


def test_two_cpus_of_a_large_node(monkeypatch, tmp_path):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(72)), raising=False)
    assert resources.allotted_cpus(tmp_path) == 72
    (tmp_path / "cpu.max").write_text("400000 100000\n")
    assert resources.allotted_cpus(tmp_path) == 4
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "2")
    assert resources.allotted_cpus(tmp_path) == 2
    with resources.limited_to(2), local.local_workers(blas_threads, 2) as mapper:
        assert list(mapper(range(4))) == [1] * 4


def test_a_full_disk(study):
    out = study.save("out.tsv", "old")
    arguments = study.arguments(out=out, quiet=True)
    before = set(study.folder.iterdir())
    full = run_process(
        "scan",
        *arguments,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
    )
    assert full.returncode == 1
    assert full.stderr.startswith("Error: Cannot write")
    assert (out.read_text(), set(study.folder.iterdir())) == ("old", before)


def test_an_out_folder_that_does_not_exist(study):
    with pytest.raises(InputError, match=r"the folder .*absent does not exist"):
        study.scan(bfile="not even opened", out=study.folder / "absent" / "out.tsv")
