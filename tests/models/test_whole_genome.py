"""The regression, on a cohort that is small enough for the tests and taken to be large."""

import contextlib
import logging

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sqlr_cli
from sqlr_cli import InputError, SqlrError
from sqlr_cli.algebra import panel as panels
from sqlr_cli.association.adjustments import stored, whole_genome
from sqlr_cli.kernels.calls import pack
from sqlr_cli.models.relatives import polygenic
from sqlr_cli.models.relatives.close import Markers
from tests.helpers import ROOT, assert_met, assert_same, by_name, flags, invoke, read_results
from validation.cohorts import read_counts, scan
from validation.dask_cluster import dask_cluster
from validation.findings import run_program
from validation.whole_genome import SHARING, families, gain, null_findings


@pytest.fixture(scope="module")
def cohort():
    with families(samples=1600, features=4400, traits=2, causal=0.005, household=0.2) as options:
        yield options | {"pheno_name": "Y"}


@pytest.fixture
def as_large(monkeypatch):
    monkeypatch.setattr(whole_genome, "MOST_EXACT", 100)


@contextlib.contextmanager
def panel_of(counts):
    with contextlib.closing(panels.Panel(counts.shape[1])) as panel:
        panel.append(pack(np.nan_to_num(counts, nan=3)), np.nanmean(counts, axis=1) / 2, 0)
        yield panel


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(1, 300), st.sampled_from([30, 77, 2100, 13_001]), st.integers(1, 35))
def test_a_panels_products_equal_the_matrices(variants, n, columns):
    rng = np.random.default_rng(variants)
    counts = np.where(rng.random((variants, n)) < 0.05, np.nan, rng.binomial(2, 0.4, (variants, n)))
    p, basis = np.nanmean(counts, axis=1, keepdims=True) / 2, rng.normal(size=(2, n))
    z = np.nan_to_num((counts - 2 * p) / np.sqrt(2 * p * (1 - p))) * np.where(p > 0.5, -1, 1)
    inputs, used = rng.normal(size=(n, columns)), rng.random((n, columns)) < 0.9
    expected, rows = (
        inputs.copy(),
        [np.vstack([z[at : at + 128], basis]) for at in range(0, variants, 128)],
    )
    for block in rows:
        expected -= block.T @ (block @ (expected * used)) / (2 * n)
    with panel_of(counts) as panel:
        found = panel.sweep(inputs, lambda _, x: x / (-2 * n), basis, used, in_place=True)
        np.testing.assert_allclose(found, expected, atol=2e-3)
        for gram, block in zip(panel.grams(basis), rows, strict=True):
            np.testing.assert_allclose(gram, block @ block.T, atol=1e-5 * n)


def test_with_one_normal_prior_the_fit_is_the_ridge(cohort, monkeypatch):
    counts = read_counts(cohort["bfile"], ("1-4",))[0][:, :700]
    counts = counts[counts.std(axis=1) > 0.3]
    p, y = counts.mean(axis=1, keepdims=True) / 2, np.random.default_rng(1).normal(size=700)
    z, y = (counts - 2 * p) / np.sqrt(2 * p * (1 - p)), (y - y.mean()) / y.std()
    monkeypatch.setattr(polygenic, "priors_near", lambda _: [polygenic.Prior(0.4)])
    monkeypatch.setattr(polygenic, "_SETTLED", 1e-9)
    with contextlib.closing(panels.Panel(700)) as panel:
        for group, rows in enumerate((slice(300), slice(300, None))):
            panel.append(pack(counts[rows]), p[rows, 0], group)
        close = Markers(panel).close_relatives()
        (fit,) = polygenic.WholeGenome(panel, panels.Panel(700), 2, np.empty((0, 700)), close).fit(
            {"y": y}
        )
    kinship = z[300:].T @ z[300:] / np.sum(z**2) * 700
    residual = np.linalg.solve(0.4 * kinship + 0.6 * np.eye(700), y)
    np.testing.assert_allclose(
        y - fit.predictions[0], residual * (y @ residual) / (residual @ residual), atol=1e-3
    )


def test_siblings_and_twins_are_found_despite_the_ancestry():
    with families(samples=800, features=11_000, twins=0.5, missing=0.02) as options:
        counts = np.rint(read_counts(options["bfile"])[0])
    with panel_of(counts[counts.std(axis=1) > 0.2]) as panel:
        close, ancestry = (markers := Markers(panel)).close_relatives(), markers.ancestry
    first, second = close.pairs
    within = (first // 4 == second // 4) & (first < 320)
    twins = within & (first // 2 == second // 2) & (first < 160)
    assert (within.sum(), twins.sum(), len(ancestry)) == (480, 80, 1)
    assert (~within).sum() < 10
    means = [
        values[pairs].mean()
        for pairs in (twins, within & ~twins)
        for values in (close.additive, close.dominance)
    ]
    assert means == pytest.approx([1, 1, 0.5, 0.25], abs=0.1)


def test_it_gains_power_keeps_the_slopes_and_shows_progress(cohort, as_large, caplog):
    with caplog.at_level(logging.INFO, "sqlr"):
        ours, plain = (by_name(sqlr_cli.scan(**cohort, kinship=k)) for k in ("loco", None))
    truth = (
        pd.read_csv(cohort["bfile"].with_name("truth.tsv"), sep="\t").query("TRAIT == 'Y'").FEATURE
    )
    gains = [gain(r.index, r.CHR.astype(int), r.P_LIN, truth) for r in (ours, plain)]
    assert gains[0] > 1.5 * gains[1]
    assert np.polyfit(ours.BETA_LIN[truth], plain.BETA_LIN[truth], 1)[0] == pytest.approx(
        1, abs=0.1
    )
    assert "Fitting: sweep 1" in caplog.text


@pytest.mark.parametrize("settings", [{}, {"case_share": 0.05}], ids=["quantitative", "cases"])
def test_calibration(settings):
    findings = null_findings("", 4000, 4400, traits=3, **settings, **SHARING["twins"])
    assert_met(finding for finding in findings if "lambda" not in finding.name)


@pytest.mark.parametrize("most_exact", [100, 3000], ids=["regression", "exact"])
def test_a_stored_model_gives_the_bytes_of_one_run(cohort, tmp_path, monkeypatch, most_exact):
    monkeypatch.setattr(whole_genome, "MOST_EXACT", most_exact)
    people = [f"S{i}" for i in range(1, 501)]
    options = cohort | {"pheno_name": "all", "keep": people, "pcs": 2}
    fitted = sqlr_cli.fit(**options, out=(model := tmp_path / "model"), threads=1)
    assert list(fitted.TRAIT) == ["Y", "Y2"] and fitted.METHOD[0] == (
        "exact" if most_exact > 500 else "regression"
    )
    options["chr"] = "3-5"
    sqlr_cli.scan(**options, kinship="loco", out=tmp_path / "whole", threads=2)
    for shard in "12":
        sqlr_cli.scan(
            **options | {"pcs": None}, model=model, shard=f"{shard}/2", out=tmp_path / shard
        )
    invoke("merge", tmp_path / "1", tmp_path / "2", "--out", tmp_path / "merged")
    assert (tmp_path / "merged").read_bytes() == (tmp_path / "whole").read_bytes()
    reverse = tmp_path / "reverse.txt"
    reverse.write_text(
        "".join(cohort["bfile"].with_suffix(".fam").read_text().splitlines(True)[::-1])
    )
    sort = ["--indiv-sort", "f", reverse, "--make-bed", "--out", tmp_path / "other"]
    run_program("plink2", "--bfile", cohort["bfile"], "--chr", 4, *sort)
    other = sqlr_cli.scan(
        **options | {"bfile": tmp_path / "other", "pheno_name": "Y2"}, model=model
    )
    whole = read_results(tmp_path / "whole").query("TRAIT == 'Y2' and CHR == '4'")
    assert_same(whole, other, ["P", "P_NONLIN", "BETA_LIN"], 1e-3)


def test_a_trait_is_not_affected_by_the_others(cohort, as_large):
    traits = pd.read_csv(cohort["pheno"], sep="\t")
    traits.loc[::7, "Y2"], options = np.nan, cohort | {"kinship": "loco", "chr": 3}
    both = sqlr_cli.scan(**options | {"pheno": traits, "pheno_name": "all"})
    alone = sqlr_cli.scan(**options | {"pheno": traits, "pheno_name": "Y2"})
    assert_same(alone, both[both.TRAIT == "Y2"].drop(columns="TRAIT"), tolerance=1e-3)


def test_a_set_across_chromosomes_keeps_its_signal(cohort, as_large):
    truth = pd.read_csv(cohort["bfile"].with_name("truth.tsv"), sep="\t").query("TRAIT == 'Y'")
    assert sqlr_cli.scan(**cohort, kinship="loco", sets={"all": list(truth.FEATURE)}).P[0] < 1e-20


def test_many_contigs_are_left_out_in_groups(study):
    counts = study.rng.binomial(2, 0.3, (600, 150))
    bfile = study.bed(counts=counts, chromosomes=[f"scaffold{i // 2}" for i in range(600)])
    models = study.scan(bfile=bfile, kinship="loco").attrs["record"]["chromosome_models"]
    assert [model["features"] for model in models.values()] == [20] * 30


def test_a_fit_that_does_not_converge_is_an_error(cohort, as_large, monkeypatch, tmp_path):
    monkeypatch.setattr(polygenic, "MOST_SWEEPS", 1)
    with pytest.raises(SqlrError, match="of Y did not converge: sweep 1 still moved"):
        sqlr_cli.fit(**cohort, out=tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_dry_run_fits_a_few_variants_and_forecasts_the_rest(cohort, as_large):
    done = invoke("scan", *flags(**cohort, kinship="loco", dry_run=True))
    assert "Forecast" in done.output and "Fitting" not in done.output


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s: {"pheno": s.traits.assign(Y=s.traits.Y[::-1].values)}, "other values of Y"),
        (lambda s: {"pheno": s.traits.rename(columns={"Y": "Z"})}, "no model of Z, but of Y"),
        (lambda s: {"covar": s.covariates.assign(age=s.covariates.age + s.covariates.score)}, "other values of age"),
        (lambda s: {"covar_name": "age"}, "covariates age, site, score, and this scan has age"),
        (lambda s: {"remove": ["p007"]}, "1 sample only in the model, such as 'p007'"),
        (lambda s: {"pcs": 3}, "fitted with --pcs 0"),
        (lambda s: {"model": s.save("cut", (s.folder / "model").read_bytes()[:-9])}, "damaged or cut short"),
        (lambda s: {"model": s.save("text", "FID_IID")}, "not a model of sqlr fit"),
        (lambda s: {"model": s.save("new", b"SQLR-MODEL\x63\0\0\0")}, "format 99, which needs a newer"),
        (lambda s: {"out": s.folder / "model"}, "would overwrite the input"),
    ],
)  # fmt: skip
def test_a_model_must_agree_with_the_scan(study, change, message):
    done = invoke("fit", *study.arguments(out=(model := study.folder / "model")))
    assert "mixed model" in done.output and "p007" not in (study.folder / "model.json").read_text()
    with pytest.raises(InputError, match=message):
        study.scan(**{"model": model} | change(study))


def test_a_model_serves_a_conditional_scan_and_its_filters_choose_its_variants(study):
    left_out = [f"v{i}" for i in range(10)]
    fitted = sqlr_cli.fit(**study.options(out=study.folder / "model", exclude=left_out))
    assert fitted.N_VARIANTS[0] == 30
    results = study.scan(model=study.folder / "model", condition="v3")
    assert by_name(results).STATUS["v3"] == "collinear"


@pytest.mark.parametrize("method", ["exact", "regression"])
def test_models_of_format_1_open(method):
    folder = ROOT / "tests/stored/model1"
    assert stored.read_model(str(folder / f"{method}.model")).traits[0].name == "Y"
    given = {"bfile": folder / "cohort", "pheno": folder / "traits.tsv", "chr": 1}
    results = sqlr_cli.scan(**given, model=folder / f"{method}.model")
    assert_same(read_results(folder / f"{method}.tsv"), results, ["N", "BETA_LIN"], 1e-3)


def test_components_equal_plinks_whatever_the_filters(public, tmp_path):
    folder = public / "mouse_hs1940"
    run_program(
        "plink2",
        "--bfile",
        folder / "geno",
        "--nonfounders",
        "--maf",
        0.01,
        "--pca",
        6,
        "--out",
        tmp_path / "pcs",
    )
    given = {
        "bfile": folder / "geno",
        "pheno": folder / "pheno.tsv",
        "pheno_name": "CD8",
        "chr": 17,
    }
    theirs = sqlr_cli.scan(**given, covar=tmp_path / "pcs.eigenvec")
    assert_same(theirs, sqlr_cli.scan(**given, pcs=6), ["P_LIN", "BETA_LIN"], 2e-3)


def test_components_that_cannot_be_had_are_refused(study):
    with pytest.raises(InputError, match="have only 40 components"):
        study.scan(pcs=50)
    with pytest.raises(InputError, match="applies to genotypes"):
        study.scan(expr=study.matrix(), pcs=2)


def test_a_chromosome_has_no_tests_where_the_others_determine_the_trait(cohort, as_large):
    counts = read_counts(cohort["bfile"], ("1",))[0]
    is_case = counts[np.argmin(np.abs(counts.mean(axis=1) - 0.15))] > 0
    traits = pd.read_csv(cohort["pheno"], sep="\t").assign(Y=1 * is_case)
    results = sqlr_cli.scan(**cohort | {"pheno": traits}, kinship="loco", chr="1,2")
    assert results.P[0] < 1e-50 and set(results.STATUS[results.CHR == "2"]) == {"constant_trait"}


def test_slopes_on_x_are_not_shrunk_among_paternal_half_sisters(as_large):
    rng, n, sire = np.random.default_rng(1), 1500, np.arange(1500) // 75
    paternal = rng.random((2, 3300, 20)) < 0.4
    passed = np.repeat(rng.random((110, n)) < 0.5, 30, axis=0) | (np.arange(3300) >= 3000)[:, None]
    counts = 1 * np.where(passed, paternal[0][:, sire], paternal[1][:, sire]) + (
        rng.random((3300, n)) < 0.4
    )
    background = rng.normal(0, 0.04, (6, 3000)) @ counts[:3000] + rng.normal(size=(6, n))
    chromosomes = [*np.repeat(range(1, 11), 300), *["X"] * 300]
    traits = background + 0.8 * counts[3000:3006]
    results = scan(
        traits, calls=counts, chromosomes=chromosomes, sex=np.full(n, 2), kinship="loco", chr="X"
    )
    slopes = results.BETA_LIN[results.SNP == "v300" + results.TRAIT.str[1]]
    assert slopes.mean() == pytest.approx(0.8, abs=0.12)  # two SEs; the probes see 20 sires


def test_a_model_on_dask_gives_the_bytes_of_one_run(cohort, as_large, tmp_path):
    options = cohort | {"random": "FID", "chr": "1-3"}
    sqlr_cli.fit(**cohort, out=(model := tmp_path / "model"))
    sqlr_cli.scan(**options, kinship="loco", out=tmp_path / "one")
    with dask_cluster(tmp_path, workers=1) as (address, _):
        sqlr_cli.scan(**options, model=model, scheduler=address, out=tmp_path / "two")
    assert (tmp_path / "one").read_bytes() == (tmp_path / "two").read_bytes()
