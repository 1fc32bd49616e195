"""What every scan promises: its columns, its order, and what results do not depend on."""

import gzip
import json
import re

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.multitest import multipletests

import sqlr_cli
from sqlr_cli.results import ranking
from tests.helpers import EXAMPLE, ROOT, assert_same, invoke, read_results

TESTS = "LR DF P MLOG10P Q P_NONLIN BETA_LIN SE_LIN F_LIN P_LIN MLOG10P_LIN"


def test_the_columns_keep_their_places_and_are_in_the_manual(study):
    variants, genes = study.scan().columns, study.scan(expr=study.matrix()).columns
    labels = "RANK CHR BP SNP A1 A2 EAF N N_HET N_HOM"
    assert " ".join(variants) == f"{labels} {TESTS} BETA_DOM STATUS SE_DOM Q_NONLIN Z_LINE Z_CURVE"
    assert " ".join(genes[:-6]) == f"RANK FEATURE N {TESTS} STATUS Q_NONLIN Z_LINE Z_CURVE"
    described = re.findall(r"^\| `([A-Z0-9_ ]+)` \|", (ROOT / "docs/output.md").read_text(), re.M)
    assert {*variants, *genes[:-6]} <= set(" ".join(described).split())


def test_q_nonlin_is_over_the_features_whose_curve_was_tested(study):
    study.counts[:9] = study.counts[:9] > 0
    results = study.scan()
    assert list(results.Q_NONLIN.isna()) == list(results.P_NONLIN.isna())
    tested = results.dropna(subset="P_NONLIN")
    assert len(tested) <= 31
    expected = multipletests(tested.P_NONLIN, method="fdr_bh")[1]
    np.testing.assert_allclose(np.log(tested.Q_NONLIN), np.log(expected))


def test_counts_are_among_the_samples_used(study):
    study.traits.loc[:19, "Y"] = np.nan
    results, used = study.scan().sort_values("BP"), study.counts[:, 20:]
    assert list(results.N) == list(np.sum(used == used, axis=1))
    assert list(results.N_HET) == list(np.sum(used == 1, axis=1))
    assert list(results.N_HOM) == list(np.sum(used == 2, axis=1))
    np.testing.assert_allclose(results.EAF, np.nanmean(used, axis=1) / 2)


def test_rows_are_ranked_with_ties_and_the_untested_in_input_order(study, monkeypatch):
    monkeypatch.setattr(ranking, "_MIN_CHUNK_ROWS", 100)
    study.counts[[30, 5]] = 1
    counts = np.tile(study.counts, (20, 1))  # several blocks, each with copies of every variant
    results = study.scan(bfile=study.bed(counts=counts))
    tested, untested = results[:760], results[760:]
    assert list(tested.RANK) == list(range(1, 761))
    assert list(tested.SNP) == list(
        tested.sort_values(["MLOG10P", "BP"], ascending=[False, True]).SNP
    )
    assert list(tested.SNP[:3]) == ["v3", "v43", "v83"]
    assert untested.RANK.isna().all()
    assert untested.BP.is_monotonic_increasing
    np.testing.assert_allclose(
        np.log(tested.Q), np.log(multipletests(tested.P, method="fdr_bh")[1])
    )


@pytest.mark.parametrize("kind", ["bfile", "expr"])
def test_the_order_of_samples_does_not_matter(study, kind):
    study.traits["Y"] = np.maximum(study.traits.Y.round(), study.traits.Y.median())  # many ties

    def scan():
        return study.scan(**{kind: study.bed() if kind == "bfile" else study.matrix()})

    before, order = scan(), study.rng.permutation(150)
    study.counts, study.genes = study.counts[:, order], study.genes.iloc[:, order]
    study.ids = [study.ids[i] for i in order]
    study.traits = study.traits[::-1]
    assert_same(before, scan(), tolerance=1e-8)


def test_units_do_not_matter(study):
    before = study.scan(expr=study.matrix())
    study.traits["Y"] = study.traits.Y * 1e-9 - 3e-7
    study.genes = study.genes * 1e6 + 1e8
    after = study.scan(expr=study.matrix())
    assert_same(before, after, ["P", "P_NONLIN", "P_LIN", "LR", "DF"])
    np.testing.assert_allclose(after.BETA_LIN, before.BETA_LIN * 1e-15, rtol=1e-6)


def test_the_counted_allele_changes_only_the_sign(study):
    before, after = study.scan(), study.scan(bfile=study.bed(counts=2 - study.counts))
    assert_same(before, after, ["P", "P_NONLIN", "P_LIN", "SE_LIN", "BETA_DOM"], 1e-9)
    np.testing.assert_allclose(after.BETA_LIN, -before.BETA_LIN, rtol=1e-9)


def test_threads_do_not_change_a_byte(study, monkeypatch):
    monkeypatch.setattr("sqlr_cli.commands.forecast._POOL_PAYS_FROM", 0)
    bed = study.bed(counts=study.rng.binomial(2, 0.3, (900, 150)))
    for threads in (1, 3):
        study.scan(bfile=bed, threads=threads, out=study.folder / f"{threads}.tsv")
    assert (study.folder / "1.tsv").read_bytes() == (study.folder / "3.tsv").read_bytes()


def test_other_traits_do_not_change_a_byte(study):
    study.traits["Z"] = np.where(np.arange(150) % 7, study.rng.normal(size=150), np.nan)
    both = study.scan(pheno_name="Y,Z", out=study.folder / "both-{trait}.tsv")
    assert list(both.TRAIT.unique()) == ["Y", "Z"]
    for name in "YZ":
        study.scan(pheno_name=name, out=(alone := study.folder / "alone.tsv"))
        assert alone.read_bytes() == (study.folder / f"both-{name}.tsv").read_bytes()


@pytest.mark.parametrize("digits", [4, 0])
def test_the_seed_does_not_matter(study, digits):
    study.traits["Y"] = study.traits.Y.round(digits)
    assert_same(study.scan(seed=1), study.scan(seed=2), tolerance=0)


def test_the_file_holds_the_dataframe_to_six_digits(study):
    frame = study.scan(out=(out := study.folder / "out.tsv.gz"))
    assert_same(frame, read_results(out), tolerance=6e-6)
    assert (
        gzip.decompress(out.read_bytes()).decode()
        == invoke("scan", *study.arguments(quiet=True)).stdout
    )


def test_pfilter_keeps_q_over_all_features(study):
    every = study.scan()
    pd.testing.assert_frame_equal(study.scan(pfilter=0.3), every[every.P <= 0.3])
    study.scan(pfilter=1e-200, out=(out := study.folder / "none.tsv"))
    assert out.read_text() == "\t".join(every.columns) + "\n"


def test_the_record_shows_no_ids_and_no_small_group(study):
    study.counts[3] = np.where(np.arange(150) < 3, 2, study.counts[3] > 0)
    study.covariates.loc[0, "site"] = "p000"
    study.scan(out=study.folder / "out.tsv", keep=study.ids[:140])
    text = (study.folder / "out.tsv.json").read_text()
    assert not any(name in text for name in study.ids)
    record = json.loads(text)
    assert record["samples"] == {"used": 140, "lost": {"--keep": 10}}
    (hit,) = (hit for hit in record["top_hits"] if hit["CHR"] == "1")
    assert all(group["n"] >= 5 or set(group) == {"copies", "n"} for group in hit["shape"]["groups"])


def test_the_record_holds_the_shape_of_a_hit(study):
    hit = study.scan(expr=study.matrix()).attrs["record"]["top_hits"][0]
    assert hit["FEATURE"] == "g2"
    assert hit["shape"]["line"]["slope"] == pytest.approx(hit["BETA_LIN"])
    curve = pd.DataFrame(hit["shape"]["curve"])
    assert np.corrcoef(curve.fitted, (curve.x - 8) ** 2)[0, 1] > 0.8
    assert sum(group["n"] for group in hit["shape"]["groups"]) == 150


def test_names_stay_one_cell_of_text(study):
    names = ["=1+1", "a\tb", 'say "x"', "@SUM(A1)", "---", "HLA-A", "", "é"]
    study.genes.index = names + list(study.genes.index[len(names) :])
    study.scan(expr=study.genes, out=(out := study.folder / "out.tsv"))
    written = set(pd.read_csv(out, sep="\t", keep_default_na=False).FEATURE)
    assert {"'=1+1", "a b", 'say "x"', "'@SUM(A1)", "---", "HLA-A", "NA", "é"} <= written


def test_the_example_data_are_what_simulate_writes_and_their_effects_are_found(tmp_path):
    assert invoke("simulate", "--out", tmp_path).exit_code == 0
    for path in EXAMPLE.iterdir():
        assert path.read_bytes() == (tmp_path / path.name).read_bytes()
    truth = list(pd.read_csv(EXAMPLE / "truth.tsv", sep="\t").FEATURE)
    tables = {"pheno": EXAMPLE / "traits.tsv", "covar": EXAMPLE / "covariates.tsv"}
    variants = sqlr_cli.scan(bfile=EXAMPLE / "cohort", **tables).SNP
    genes = sqlr_cli.scan(expr=EXAMPLE / "expression.tsv", **tables).FEATURE
    assert {*variants[:3], *genes[:3]} == set(truth)
    assert "exists" in invoke("simulate", "--out", tmp_path).output
