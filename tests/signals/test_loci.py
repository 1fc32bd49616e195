"""`sqlr loci`: independent signals, their verdicts, and every kind of results that it takes."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import sqlr_cli
from tests.helpers import EXAMPLE, assert_met, flags, invoke, read_results, write_bed
from validation import loci
from validation.linked import sample_ids, write_linked
from validation.loci import ADDITIVE, RECESSIVE, Panel


@pytest.fixture(scope="module")
def panel():
    return Panel("simulated")


@pytest.fixture
def rng():
    return np.random.default_rng(4)


def files_of(panel, trait, folder):
    traits = pd.DataFrame(trait, pd.Index(sample_ids(len(trait)), name="IID")).add_prefix("Y")
    traits.to_csv(folder / "traits.tsv", sep="\t")
    prefix = write_linked(folder / "panel", [(1, panel.counts)], panel.spacing)
    return {"bfile": prefix, "pheno": folder / "traits.tsv", "threads": 1}


def name_of(panel, variant):
    return f"1_{panel.spacing * (variant + 1)}"


def test_two_signals_are_found_and_p_cond_is_that_of_a_regression(panel, rng):
    trait = panel.trait(rng, chosen := panel.draw(rng, 2, links=(0.02, 0.3)))
    found = panel.signals(trait, raw_residuals=True)
    assert found.SIGNAL.tolist() == [1, 2] and set(found.SHAPE) == {"additive"}
    assert sorted(np.isin(chosen, own).argmax() for own in found.CREDIBLE) == [0, 1]
    first, second = panel.counts[found.VARIANT]
    fit = sm.OLS(trait, sm.add_constant(np.c_[second, first, first == 1] * 1.0)).fit()
    assert found.MLOG10P_COND[1] == pytest.approx(-np.log10(fit.pvalues[1]), rel=0.1)


@pytest.mark.parametrize(
    ("means", "shape", "degree"),
    [((0, 0, 1), "recessive", -1), ((0, 1, 1), "dominant", 1), ((0, 1, 2), "additive", 0)],
)
def test_the_verdict_and_the_degree_of_dominance(panel, rng, means, shape, degree):
    trait = panel.trait(rng, panel.draw(rng, 1, 0.3), np.array(means), 200)
    (found,) = panel.signals(trait).itertuples()
    assert found.SHAPE == shape and found.DOMINANCE_LOW < degree < found.DOMINANCE_HIGH


def test_a_recessive_variant_keeps_its_curve_beside_a_near_copy(rng):
    panel = Panel("simulated")
    (variant,) = panel.draw(rng, 1, 0.3)
    panel.counts[variant + 1] = panel.counts[variant]
    panel.counts[variant + 1, :4] = 1
    found = panel.signals(panel.trait(rng, [variant], RECESSIVE, 150))
    assert found.SHAPE.tolist() == ["recessive"] and found.P_NONLIN_COND[0] < 1e-8


def test_a_curve_of_the_scale_or_of_few_people_is_named_so(panel, rng):
    (variant,) = panel.draw(rng, 1, 0.3)
    trait = np.exp(panel.trait(rng, [variant], ADDITIVE, 1500))
    assert panel.signals(trait, raw_residuals=True).SHAPE[0] in ("scale", "additive")
    rare = np.abs(panel.counts.mean(axis=1) - 0.06).argmin()
    assert panel.signals(panel.trait(rng, [rare])).SHAPE.tolist() == ["few"]


def test_the_command_with_cases_traits_genes_and_a_report(panel, rng, tmp_path):
    pytest.importorskip("matplotlib")
    (variant,) = panel.draw(rng, 1, 0.3)
    trait = panel.trait(rng, [variant], RECESSIVE, 400)
    given = files_of(panel, np.c_[trait, trait > 0.5, rng.normal(size=len(trait))], tmp_path)
    scan, out, position = tmp_path / "scan.tsv", tmp_path / "loci.tsv", 1000 * (variant + 1)
    (tmp_path / "genes.bed").write_text(
        f"1\t{position + 99}\t{position + 900}\t=NEAR\n1\t5\t9\tB\n"
    )
    assert invoke("scan", *flags(**given, pheno_name="all", out=scan)).exit_code == 0
    assert invoke("loci", scan, "--genes", tmp_path / "genes.bed", "--out", out).exit_code == 0
    found = read_results(out)
    assert found.TRAIT.tolist() == ["Y0", "Y1"] and set(found.SHAPE) == {"recessive"}
    assert all(name_of(panel, variant) in own.split(",") for own in found.CREDIBLE_SET)
    assert set(found.GENE) == {"'=NEAR"}
    for results, words in ((out, "Odds ratio"), (scan, "Loci by traits")):
        sqlr_cli.report(results, out=tmp_path / "page.html")
        assert words in (tmp_path / "page.html").read_text()
    assert sqlr_cli.figure(out, "locus-1").axes[0].get_xlabel().startswith("Position")


def test_a_set_that_tags_an_additive_variant_has_no_interaction(rng, tmp_path):
    panel = Panel("simulated")
    haplotypes = rng.random((2, panel.counts.shape[1])) < 0.3
    panel.counts[:7] = [
        (haplotypes ^ (rng.random(haplotypes.shape) < p)).sum(0) for p in [0] + [0.12] * 6
    ]
    given = files_of(panel, panel.trait(rng, [0], noncentrality=3000), tmp_path)
    (tmp_path / "sets.txt").write_text("".join(f"tags {name_of(panel, i)}\n" for i in range(1, 7)))
    scan = sqlr_cli.scan(**given, sets=tmp_path / "sets.txt")
    found = sqlr_cli.loci(scan)
    assert scan.P_NONLIN[0] < 1e-3
    assert found[["SET", "SNP", "SHAPE"]].values.tolist() == [["tags", "1_1000", "neighbour"]]


@pytest.mark.parametrize("mode", ["sets", "given_others"])
def test_a_real_interaction_holds(panel, rng, tmp_path, mode):
    pair = panel.draw(rng, 2, 0.25, (0, 0.02))
    trait = 0.8 * panel.counts[pair].prod(axis=0) + rng.normal(size=panel.counts.shape[1])
    names, listed = [name_of(panel, variant) for variant in pair], tmp_path / "listed.txt"
    listed.write_text("".join(f"{'pair ' * (mode == 'sets')}{name}\n" for name in names))
    how = {"sets": listed} if mode == "sets" else {"given_others": True, "extract": listed}
    found = sqlr_cli.loci(sqlr_cli.scan(**files_of(panel, trait, tmp_path), **how))
    assert len(found) == 2 and "interaction" in set(found.SHAPE)


def test_egenes_get_their_shapes():
    given = {"bfile": EXAMPLE / "cohort", "covar": EXAMPLE / "covariates.tsv", "threads": 1}
    found = sqlr_cli.loci(sqlr_cli.qtl(**given, expr=EXAMPLE / "qtl.bed")).set_index("SNP").SHAPE
    assert (found.snp334, found.snp1667) == ("additive", "overdominant")
    assert found.snp1001 in ("recessive", "dominant")


def test_no_hits_and_results_that_it_cannot_take(study):
    assert sqlr_cli.loci(study.scan(threshold=1e-100)).empty
    with pytest.raises(sqlr_cli.InputError, match="scan of a matrix"):
        sqlr_cli.loci(study.scan(expr=study.matrix()))
    with pytest.raises(sqlr_cli.InputError, match="does not hold --pheno"):
        sqlr_cli.loci(study.scan(pheno=study.traits, threshold=0.01))


def test_the_second_signal_of_hdl_in_mice(public):
    folder = public / "mouse_hs_bglr"
    given = {"pheno": folder / "pheno.tsv", "pheno_name": "Biochem_HDL", "covar_name": "sex"}
    found = sqlr_cli.loci(sqlr_cli.scan(bfile=folder / "geno", chr_set=19, chr="1", **given))
    assert found.LOCUS[:2].tolist() == [1, 1] and found.P_COND[1] < 5e-8


def test_two_pairs_that_fit_alike_both_reach_the_credible_sets(rng, tmp_path):
    first, second, third = rng.binomial(1, 0.25, (3, 2, 1500))
    second *= 1 - first
    third *= 1 - first - second
    # The second pair counts other haplotypes, and spans the same lines as the first.
    calls = np.array([first, second, first + second, third]).sum(axis=1)
    trait = calls[0] - calls[1] + rng.normal(size=1500)
    given = {"pheno": pd.DataFrame({"Y": trait}, ids := sample_ids(1500))}
    scan = sqlr_cli.scan(bfile=write_bed(tmp_path / "haplotypes", calls, ids, [1] * 4), **given)
    assert {*",".join(sqlr_cli.loci(scan, **given).CREDIBLE_SET).split(",")} == {"v0", "v1", "v2"}


def test_planted_signals_are_counted():
    assert_met(loci.counts(["simulated"], 6))


def test_missing_calls_do_not_choose_among_copies(rng, tmp_path):
    calls = np.tile(causal := rng.binomial(2, 0.4, 600), (6, 1)) * 1.0
    calls[rng.random(calls.shape) < 0.03] = np.nan
    prefix = write_bed(tmp_path / "copies", calls, ids := sample_ids(600), [1] * 6)
    given = {"pheno": pd.DataFrame({"Y": causal + rng.normal(size=600)}, ids)}
    assert sqlr_cli.loci(sqlr_cli.scan(bfile=prefix, **given), **given).N_CREDIBLE.tolist() == [6]


def test_dominance_among_cases_is_that_of_a_logistic_regression(panel, rng):
    calls = panel.counts[panel.draw(rng, 1, 0.3)[0]]
    cases = 1.0 * (rng.logistic(size=len(calls)) < 1.2 * calls - 3)
    found = panel.signals(cases).iloc[0]
    calls = panel.counts[found.VARIANT]
    _, a, d = sm.Logit(cases, sm.add_constant(np.c_[calls, calls == 1] * 1.0)).fit(disp=0).params
    assert found.SHAPE == "additive" and found.DOMINANCE == pytest.approx(d / a, abs=1e-3)


def test_a_fully_penetrant_recessive_is_not_explained_by_a_near_copy(rng):
    panel = Panel("simulated")
    (variant,) = panel.draw(rng, 1, 0.3)
    calls = panel.counts[variant]
    is_case = calls == (2 if calls.mean() < 1 else 0)
    panel.counts[variant + 1] = np.where(np.arange(len(calls)) < 6, 1, calls)
    assert panel.signals(1.0 * (is_case ^ (np.arange(len(calls)) == 9))).SHAPE[0] == "recessive"
