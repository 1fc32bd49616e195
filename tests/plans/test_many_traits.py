"""Several traits: what they share, the one table that they can make, and `--pfilter`."""

import json

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.multitest import multipletests

from sqlr_cli import InputError
from sqlr_cli.algebra.genotype_sieve import GenotypeSieve
from sqlr_cli.plans import reducers
from sqlr_cli.results import store
from tests.helpers import assert_same, invoke, read_results

NAMES = ["Y", "Z", "C", "M"]


@pytest.fixture
def many(study):
    noise = study.rng.normal(size=(3, 150))
    study.traits["Z"], study.traits["C"] = noise[0], 1 * (noise[1] > 0.5)
    study.traits["M"] = np.where(np.arange(150) % 7, noise[2], np.nan)
    study.counts = np.r_[study.counts, study.rng.binomial(2, 0.3, (1160, 150))]
    study.counts[50] = 0
    return study


def test_traits_with_the_same_samples_share_their_sums(many, monkeypatch):
    summed, real = [], GenotypeSieve.__call__
    monkeypatch.setattr(GenotypeSieve, "__call__", lambda *x: summed.append(len(x[1])) or real(*x))
    many.scan(pheno_name="all", threads=1)
    assert sum(summed) == 2 * 1200  # once for Y, Z and C, and once for M


def test_one_table_has_each_traits_rows_and_q_over_them_all(many):
    whole = many.scan(pheno_name="all", out=(out := many.folder / "all.tsv"))
    assert list(read_results(out).columns[:2]) == ["TRAIT", "RANK"]
    assert list(read_results(out).TRAIT) == list(whole.TRAIT)
    tested = whole.dropna(subset="P")
    assert list(tested.RANK) == list(range(1, 4 * 1199 + 1))
    np.testing.assert_allclose(
        np.log(tested.Q), np.log(multipletests(tested.P, method="fdr_bh")[1])
    )
    stored = json.loads((many.folder / "all.tsv.json").read_text())["traits"]
    for name, record in zip(NAMES, stored, strict=True):
        alone = many.scan(pheno_name=name)
        own = whole[whole.TRAIT == name].drop(columns="TRAIT")
        assert_same(alone, own, ["N", "P", "P_NONLIN", "BETA_LIN", "STATUS"], 0)
        for key in ("trait", "lambda", "significant", "features"):
            assert record[key] == alone.attrs["record"][key]


def test_the_summary_is_a_line_a_trait_and_the_report_says_what_to_do(many):
    done = invoke("scan", *many.arguments(pheno_name="all", out=(out := many.folder / "all.tsv")))
    lines = [line for line in done.output.splitlines() if "1,199 tested" in line]
    assert [line.split()[0] for line in lines] == NAMES
    assert "22 (M missing)" in lines[3] and "1 (constant)" in lines[0] and "best v3" in lines[0]
    refused = invoke("export", out, "--format", "ldsc")
    assert (refused.exit_code, "{trait} in --out" in refused.output) == (1, True)


def test_all_leaves_out_the_covariates_wherever_they_are_named(many):
    both = many.traits.merge(many.covariates)
    for given in ({"covar": many.covariates}, {"covar": None, "covar_name": "age,site,score"}):
        results = many.scan(pheno=both, pheno_name="all", extract=["v3"], **given)
        assert list(results.TRAIT) == NAMES
        assert len(results.attrs["records"][0]["covariates"]) == 3
    with pytest.raises(InputError, match="Every column .* is a covariate"):
        many.scan(pheno=both, covar=both, pheno_name="all")


@pytest.mark.parametrize("pfilter", [1e-6, 0.02])
@pytest.mark.parametrize(("exact_up_to", "tolerance"), [(10**6, 1e-12), (0, 0.01)])
def test_pfilter_stores_few_rows_and_changes_no_figure(
    many, monkeypatch, pfilter, exact_up_to, tolerance
):
    given = {"pheno_name": "all", "out": many.folder / "all.tsv", "threads": 1}
    whole, rows, real = many.scan(**given), [], store.write_run
    monkeypatch.setattr(reducers, "EXACT_UP_TO", exact_up_to)
    monkeypatch.setattr(store, "write_run", lambda *x: rows.append(len(x[1])) or real(*x))
    cut = many.scan(**given, pfilter=pfilter)
    assert len(cut) <= sum(rows) < 150
    pd.testing.assert_frame_equal(
        cut, whole[whole.P <= pfilter], rtol=tolerance, atol=0, check_dtype=False
    )
    for ours, theirs in zip(cut.attrs["records"], whole.attrs["records"]):
        assert (ours["significant"], ours["features"]) == (
            theirs["significant"],
            theirs["features"],
        )
        assert ours["lambda"] == pytest.approx(theirs["lambda"], rel=max(2 * tolerance, 1e-5))
        assert [hit["RANK"] for hit in ours["top_hits"]] == [
            hit["RANK"] for hit in theirs["top_hits"]
        ]


@pytest.mark.parametrize("more", [{}, {"pfilter": 0.01}])
def test_shards_of_one_table_merge_to_its_bytes(many, more):
    given = many.options(pheno_name="all", **more)
    many.scan(**given, out=many.folder / "one.tsv")
    shards = [many.folder / f"{index}.shard" for index in (1, 2, 3)]
    for index, shard in enumerate(shards, 1):
        many.scan(**given, shard=f"{index}/3", out=shard)
    assert invoke("merge", *shards, "--out", many.folder / "merged.tsv").exit_code == 0
    assert (many.folder / "merged.tsv").read_bytes() == (many.folder / "one.tsv").read_bytes()


def test_the_best_of_one_table_are_trained_each_on_its_own_trait(many):
    given = {"extract": ["v3", "v4"], "train": "all", "train_steps": 100}
    whole = many.scan(**given, pheno_name="all", out=many.folder / "all.tsv")
    for name in NAMES:
        own = whole[whole.TRAIT == name].drop(columns="TRAIT")
        assert_same(many.scan(**given, pheno_name=name), own, ["LR_TRAINED"], 0)


def test_all_names_and_counts_the_columns_that_can_be_no_trait(many, caplog):
    pheno = many.traits.assign(ward=many.covariates.site, same=3, empty=np.nan)
    results = many.scan(pheno=pheno, pheno_name="all", extract=["v3"])
    assert list(results.TRAIT) == NAMES
    assert "ward, same, empty" in caplog.text
    assert results.attrs["records"][0]["inputs"]["passed_over"] == {
        "columns that can be no trait": 3
    }
