"""--given-others and --sets."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import sqlr_cli
from sqlr_cli import InputError
from sqlr_cli.algebra.basis import with_means
from tests.commands.test_whole_results import with_kinship, with_predictions
from tests.helpers import assert_met, assert_same, by_name, invoke
from tests.readers.test_genotypes import export
from validation import paper, sets
from validation.cohorts import scan
from validation.findings import share_finding


def null_design(study):
    return sm.add_constant(
        pd.get_dummies(study.covariates.iloc[:, 2:], drop_first=True, dtype=float)
    )


def test_the_f_test_adjusts_for_the_others_at_their_means(study):
    results = by_name(study.scan(given_others=True))
    for index in (3, 17):
        others = np.delete(with_means(study.counts), index, axis=0).T
        design = np.column_stack([study.counts[index], others, null_design(study)])
        fit = sm.OLS(study.traits.Y.to_numpy(), design, missing="drop").fit()
        ours = results.loc[f"v{index}", ["N", "BETA_LIN", "SE_LIN"]]
        assert list(ours) == pytest.approx([fit.nobs, fit.params[0], fit.bse[0]])


def test_the_shared_models_equal_one_fitted_alone(study):
    genes = study.genes[:4]
    study.traits["Y"] += 2 * genes.loc["g1"].values
    joint = by_name(study.scan(expr=genes, given_others=True)).loc["g1"]
    covar = study.covariates.assign(**{g: genes.loc[g].values for g in ("g0", "g2", "g3")})
    alone = study.scan(expr=genes.loc[["g1"]], covar=covar)
    assert "g2" in "".join(alone.attrs["record"]["null_model"]["mean_terms"])
    assert [joint.DF, joint.LR] == pytest.approx([1, alone.LR[0]], rel=1e-4)


def test_features_in_perfect_ld_are_collinear_and_filters_still_count(study):
    study.counts = np.nan_to_num(study.counts)
    study.counts[9], study.counts[12] = 2 - study.counts[5], 0
    results = study.scan(given_others=True, mac=1)
    assert set(results.SNP[results.STATUS != "ok"]) == {"v5", "v9"}
    assert results.attrs["record"]["features"]["lost"] == {"--mac": 1}


def test_more_features_than_the_sample_supports_are_refused(study):
    with pytest.raises(InputError, match="has 40 features, and can take 25.*support 30 columns"):
        study.scan(given_others=True, keep=study.ids[:60])


def test_the_table_1_design_shows_its_interactions(tmp_path):
    assert (
        invoke("simulate", "--design", "table1", "--samples", 600, "--out", tmp_path).exit_code == 0
    )
    given = {"expr": tmp_path / "features.tsv", "pheno": tmp_path / "traits.tsv"}
    results = by_name(sqlr_cli.scan(**given, given_others=True))
    assert (results.loc["X1":"X4", ["P", "P_NONLIN"]] < 1e-3).all(axis=None)
    assert results.P["X6"] > 0.01
    assert by_name(sqlr_cli.scan(**given)).P["X1"] > 0.01


def test_a_null_feature_among_correlated_ones():
    assert_met([share_finding("X6", paper.correlated_null_hits(400, 30), 0.05)])


SETS = {"first": ["v0", "v1", "v2", "v3"], "one": ["v7"], "across": ["v19", "v20", "v3"]}


def test_a_sets_f_test_is_that_of_all_its_lines(study):
    results = by_name(study.scan(sets={"none": ["absent"]} | SETS))
    assert list(results.loc["none", ["SIZE", "STATUS"]]) == [0, "empty"]
    null = sm.OLS(study.traits.Y, null_design(study)).fit()
    for name, members in SETS.items():
        lines = with_means(study.counts[[int(member[1:]) for member in members]]).T
        f, p, _ = (
            sm.OLS(study.traits.Y, np.c_[null_design(study), lines]).fit().compare_f_test(null)
        )
        ours = results.loc[name]
        assert (ours.SIZE, ours.F_LIN, np.log(ours.P_LIN)) == pytest.approx(
            (len(members), f, np.log(p))
        )


def test_a_set_loses_one_df_for_a_member_that_is_a_condition(study):
    counts = 1.0 * study.rng.binomial(2, study.rng.uniform(0.02, 0.98, (160, 1)), (160, 150))
    sets = {f"s{i}": [f"v{j}" for j in range(i, i + 4)] for i in range(0, 160, 4)}
    given = {
        "bfile": study.bed(counts=counts),
        "condition": [members[0] for members in sets.values()],
    }
    results, null = (
        by_name(study.scan(sets=sets, **given)),
        np.c_[null_design(study), counts[::4].T],
    )
    for i in range(0, 160, 4):
        full = sm.OLS(study.traits.Y, np.c_[null, counts[i + 1 : i + 4].T]).fit()
        f = full.compare_f_test(sm.OLS(study.traits.Y, null).fit())[0]
        assert results.F_LIN[f"s{i}"] == pytest.approx(f, rel=1e-4)


def test_a_set_of_one_variant_is_that_variants_test(study):
    study.counts = np.nan_to_num(study.counts)
    single = study.scan(sets={f"v{i}": [f"v{i}"] for i in range(40)})
    assert_same(study.scan(), single, ["P", "LR", "DF", "P_LIN"], 1e-4)


@pytest.mark.parametrize(
    "content",
    [
        "first v0\nfirst v1\none v7\nfirst v2\nfirst v3\nfirst v3\nacross v3\nacross v19\nacross v20\n",
        "\ufeffset,snp\r\n" + "".join(f'"{s}","{v}"\r\n' for s, members in SETS.items() for v in members),
        "track name=x\nchr1\t999\t4000\tfirst\t0\t+\nchr1\t7000\t8999\tone\t0\t+\n"
        "1\t3999\t4000\tacross\t0\t+\n1\t19999\t90000\tacross\t0\t+\n2\t0\t21000\tacross\t0\t+\n",
    ],
)  # fmt: skip
def test_sets_come_as_pairs_or_intervals(study, content):
    assert_same(study.scan(sets=SETS), study.scan(sets=study.save("sets.txt", content)))


@pytest.mark.parametrize("kind", ["pfile", "vcf", "bgen"])
def test_sets_and_training_read_every_format(study, kind):
    given = export(study, kind, "--bfile", study.bed())
    for options in ({"sets": SETS, "geno": 0.03}, {"train": 3, "train_steps": 100}):
        assert_same(study.scan(**options), study.scan(**given, **options))


def test_a_set_finds_a_pure_interaction_whatever_the_units(study):
    z = study.genes.to_numpy() - 8
    study.traits["Y"] = z[4] * z[5] + 0.7 * study.rng.normal(size=150)
    pathways = {"both": ["g4", "g5", "g6"], "half": ["g4", "g7"]}
    results = study.scan(expr=study.genes, sets=pathways)
    assert results.SET[0] == "both"
    assert results.P[0] < 1e-8 < 1e-3 < min(results.P[1], results.P_LIN[0])
    assert_same(
        results, study.scan(expr=study.genes.mul(np.arange(1, 13) * 100, axis=0), sets=pathways)
    )


def test_sets_that_hold_nothing_or_too_much_are_refused(study, monkeypatch):
    with pytest.raises(InputError, match="No set .* named like v0"):
        study.scan(sets={"a": ["rs1"]})
    monkeypatch.setattr("sqlr_cli.association.set_test.MAX_SET_SIZE", 3)
    with pytest.raises(InputError, match="'first' has 4 features"):
        study.scan(sets=SETS)


def test_sets_are_calibrated_on_real_ld():
    for column, tail in list(sets.null_tails("1kg_lct", 1500).items())[:2]:
        assert_met([tail.lambda_finding(column), tail.rate_finding(column, 0.01, 1.3)])


@pytest.mark.parametrize(
    "options",
    [{"sets": "s", "given_others": True}, {"train": 1, "kinship": "loco"}, {"train": 1, "shard": "1/2"}],
)  # fmt: skip
def test_an_unsupported_combination_is_refused_before_any_file_is_read(options):
    with pytest.raises(InputError, match="cannot be combined"):
        sqlr_cli.scan(bfile="absent", **options)


@pytest.mark.parametrize("trait", ["30% cases", "80% zeros"])
def test_any_trait_shows_an_interaction_in_a_set_and_given_the_others(trait):
    rng = np.random.default_rng(3)
    x = rng.normal(size=(4, 900))
    y = sets.TRAITS[trait](0.6 * x[0] * x[1] + 0.8 * rng.normal(size=(1, 900)))
    joint = by_name(scan(y, values=x, given_others=True))
    assert joint.P[["v0", "v1"]].max() < 1e-8 < 1e-3 < joint.P[["v2", "v3"]].min()
    pairs = by_name(scan(y, values=x, sets={"both": ["v0", "v1"], "one": ["v3", "v2"]}))
    assert pairs.P_NONLIN["both"] < 1e-8 < 1e-3 < min(pairs.P["one"], pairs.P_LIN["both"])


def test_a_sets_lines_get_the_score_test_of_a_case_control_trait():
    rng = np.random.default_rng(4)
    calls, cases = rng.binomial(2, 0.4, (3, 3000)), rng.integers(2, size=3000)
    (ours,) = scan(cases, calls=calls, sets={"all": ["v0", "v1", "v2"]}).itertuples()
    theirs = sm.GLM(cases, np.ones(3000), sm.families.Binomial()).fit().score_test(calls.T)
    assert (ours.N_CASES, 3 * ours.F_LIN) == (
        cases.sum(),
        pytest.approx(np.ravel(theirs[0])[0], rel=1e-4),
    )
    assert np.log(ours.P_LIN) == pytest.approx(np.log(np.ravel(theirs[1])[0]), rel=1e-4)


def test_sets_are_calibrated_with_25_cases():
    for column, tail in sets.null_tails("1kg_lct", 750, "25 cases").items():
        assert_met([tail.rate_finding(column, 0.01, 1.3)])


@pytest.mark.parametrize("relatives", ["loco", "file", "predictions"])
def test_one_feature_is_tested_alike_in_a_set_or_given_no_others_among_relatives(study, relatives):
    study.counts = np.nan_to_num(study.counts)
    makers = {"file": with_kinship, "predictions": with_predictions}
    given = makers[relatives](study)[0] if relatives in makers else {"kinship": "loco"}
    single, columns = study.scan(**given), ["P", "DF", "P_LIN"]
    order = study.rng.permutation(40)
    in_sets = study.scan(**given, sets={f"v{i}": [f"v{i}"] for i in order})
    assert_same(single, in_sets, columns, 1e-4)
    alone = study.scan(**given, given_others=True, extract=["v3"])
    assert_same(single[single.SNP == "v3"], alone, columns, 1e-4)
    assert by_name(study.scan(**given, sets=SETS)).P["across"] < 0.01


@pytest.mark.parametrize("size", [5, 15])
def test_a_call_rate_that_differs_in_cases_is_no_hit(size):
    rng, cases = np.random.default_rng(5), np.arange(2000) % 2
    calls = rng.binomial(1, 0.3, (20, 1, 2, 2000)) ^ (rng.random((20, size, 2, 2000)) < 0.1)
    calls = calls.sum(axis=2).reshape(-1, 2000)
    calls[rng.random(calls.shape) < 0.1 * cases] = 3
    windows = {f"s{i}": [f"v{i * size + j}" for j in range(size)] for i in range(20)}
    assert scan(cases, calls=calls, sets=windows)[["P", "P_NONLIN"]].min(axis=None) > 1e-3


def test_a_large_set_finds_one_strong_variant_among_few_cases():
    rng = np.random.default_rng(6)
    calls = rng.binomial(2, [[0.05]] + [[0.3]] * 49, (50, 2000))
    cases = 1 * (rng.random(2000) < np.where(calls[0], 0.15, 0.005))
    (found,) = scan(cases, calls=calls, sets={"all": [f"v{i}" for i in range(50)]}).itertuples()
    assert max(found.P, found.P_LIN) < 1e-5


def test_forty_pairs_can_test_a_set_of_ten():
    rng, pairs = np.random.default_rng(7), {"pair": [f"p{i // 2}" for i in range(80)]}
    given = {"calls": rng.binomial(2, 0.4, (10, 80)), "sets": {"all": [f"v{i}" for i in range(10)]}}
    assert scan(np.arange(80) % 2, pairs, **given).STATUS[0] == "ok"
