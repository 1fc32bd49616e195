import itertools

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special, stats

from sqlr_cli import InputError
from sqlr_cli.association.scanner import Scanner
from sqlr_cli.kernels.calls import pack
from tests.helpers import assert_met, assert_same, by_name, summary_of
from tests.scanners import case_control_scanner
from validation import case_control
from validation.cohorts import named, scan
from validation.nulls import draw_covariates
from validation.survival import draw_times, scan_times


@pytest.fixture
def cases(study):
    study.traits["Y"] = 1 * (study.traits.Y > study.traits.Y.quantile(0.6))
    return study.traits.Y.to_numpy().copy()


@pytest.mark.parametrize(
    "coding",
    [(1, 2), ("control", "case"), ("No", "Yes"), ("Normal", "Cancer"), ("unaffected", "affected")],
)
def test_every_coding_gives_the_same_result(study, cases, coding):
    expected = study.scan()
    study.traits["Y"] = np.array(coding)[cases]
    assert_same(expected, study.scan())
    assert expected.attrs["record"]["samples"]["cases"] == 60
    assert by_name(expected).N_CASES["v3"] == cases[~np.isnan(study.counts[3])].sum()


def test_labels_that_say_nothing_get_a_warning_or_an_option(study, cases, caplog):
    expected = study.scan()
    study.traits["Y"] = np.array(["B", "A"])[cases]
    assert_same(expected, study.scan(case_label="A"))
    assert not caplog.text
    study.scan()
    assert "'B' is taken for the cases" in caplog.text


def test_the_summary_names_the_score_test(study, cases):
    text = summary_of(study.scan().attrs["record"])
    assert "by the score test only" in text
    assert "F-test" not in text


def test_zero_is_missing_beside_one_and_two(study, cases):
    study.traits["Y"] = np.r_[0, -9, cases[2:] + 1]
    assert study.scan().attrs["record"]["samples"]["lost"] == {"Y missing": 2}
    assert "N_CASES" not in study.scan(trait_type="quantitative")


def test_swapping_alleles_or_cases_changes_only_the_sign(study, cases):
    before = study.scan()
    for given in (
        {"bfile": study.bed("b", counts=2 - study.counts)},
        {"pheno": study.traits.assign(Y=1 - cases)},
    ):
        after = study.scan(**given)
        assert_same(before, after, ["P", "P_NONLIN", "P_LIN", "SE_LIN"], 1e-4)
        np.testing.assert_allclose(by_name(after).BETA_LIN, -by_name(before).BETA_LIN, rtol=1e-4)


def test_the_second_level_is_the_two_df_score_test():
    rng = np.random.default_rng(3)
    g, covariates = rng.binomial(2, 0.5, 20_000), draw_covariates(rng, 2, 20_000)
    y = case_control.draw_cases(rng, covariates, 0.5, more=0.09 * (g == 1))
    scanner = case_control_scanner(y, covariates)
    ours = scanner.test_genotypes(pack(g[None]))
    null = sm.GLM(y, scanner.model.sqlr.model.terms.T, sm.families.Binomial()).fit(tol=1e-12)
    assert ours["DF"][0] == 2
    assert ours["LR"][0] == pytest.approx(
        np.ravel(null.score_test(np.c_[g, g == 1])[0])[0], rel=1e-4
    )


def test_a_rare_variants_tail_is_near_the_exact_mid_p():
    y = 1.0 * (np.arange(5000) < 50)
    scanner = case_control_scanner(y, [])
    for carriers, among_cases in itertools.product((10, 40, 200), (4, 7)):
        g = np.isin(np.arange(5000), np.r_[:among_cases, 100 : 100 + carriers - among_cases])
        law = stats.hypergeom(5000, 50, carriers)
        exact = np.log(law.sf(among_cases) + law.pmf(among_cases) / 2)
        ours = scanner.test_genotypes(pack(g[None]))["LOG_P_LIN"][0]
        assert exact > -3 or ours == pytest.approx(exact, rel=0.05, abs=0.2)


def test_a_common_variants_tail_is_near_the_exact_one_with_few_cases():
    scanner, law = (
        case_control_scanner(1.0 * (np.arange(500) < 25), []),
        stats.hypergeom(500, 25, 250),
    )
    for among_cases in (20, 22, 24):
        g = np.isin(np.arange(500), np.r_[:among_cases, 100 : 350 - among_cases])
        exact = np.log(2 * law.sf(among_cases) + law.pmf(among_cases))
        assert scanner.test_genotypes(pack(g[None]))["LOG_P_LIN"][0] == pytest.approx(
            exact, rel=0.025
        )


def test_a_curve_in_a_covariate_is_taken_out():
    rng = np.random.default_rng(4)
    age = rng.normal(size=(1, 4000))
    y = 1.0 * (rng.random(4000) < special.expit(age[0] ** 2 - 2))
    features = age + rng.normal(size=(200, 4000))
    assert (
        np.mean(case_control_scanner(y, age).test_values(features)["LOG_P"] < np.log(0.05)) < 0.12
    )


def test_a_batch_without_cases_is_harmless_and_full_separation_is_named(study, cases):
    batch = (cases == 0) & (np.arange(150) < 30)
    results = study.scan(covar=study.covariates.assign(batch=1 * batch))
    without = study.scan(remove=list(np.array(study.ids)[batch]))
    assert_same(results, without, ["F_LIN"], 1e-3)
    with pytest.raises(InputError, match="separate cases from controls"):
        study.scan(covar=study.covariates.assign(copy=cases))


def test_raw_residuals_are_refused(study, cases):
    with pytest.raises(InputError, match="cannot be combined with a case/control"):
        study.scan(raw_residuals=True)


def test_many_zeros_beside_one_and_two_may_be_a_grade(study):
    study.traits["Y"] = np.arange(150) % 3
    with pytest.raises(InputError, match="50 of 150 are 0.*--trait-type quantitative"):
        study.scan()
    assert [study.scan(trait_type=kind).N.max() for kind in ("binary", "quantitative")] == [
        100,
        150,
    ]


@pytest.mark.parametrize("share", [0.5, 0.02])
def test_calibration(share):
    for column, tail in case_control.null_tails("genotypes", 2000, share, 60_000).items():
        assert_met([tail.rate_finding(column, 1e-3, 1.3, least=0.3)])


def test_peers_and_known_results():
    assert_met([*case_control.score_test(10), *case_control.straight_effect(60)])
    assert_met(case_control.albino())


@pytest.mark.parametrize("kind", ["cases", "times"])
def test_lists_of_carriers_give_what_all_the_samples_give(monkeypatch, kind):
    rng, n = np.random.default_rng(4), 6000
    calls = rng.binomial(2, np.geomspace(5e-4, 0.4, 400)[:, None], (400, n))
    calls[-20:] = np.where(rng.random((20, n)) < 0.3, calls[-20:], calls[-1])
    known = draw_covariates(rng, 2, n)
    logs = 0.7 * known[0] + 0.5 * calls[-1] + 2 * calls[60] - 2.5
    cases, drawn = 1.0 * (rng.logistic(logs) > 0), draw_times(rng, logs, 0.1)

    def run():
        trait, scanning = (cases, scan) if kind == "cases" else ([drawn], scan_times)
        return by_name(scanning(trait, named(known), calls=calls, chromosomes=[1] * 400))

    quick = run()
    monkeypatch.setattr(Scanner, "_lists", lambda *_: iter(()))
    slow = run()
    assert (quick.P != slow.P).sum() > 10
    for name in ("P", "P_LIN", "P_NONLIN"):
        np.testing.assert_allclose(np.log10(quick[name]), np.log10(slow[name]), 0.05, 0.15)
    for name in ("LIN", "DOM"):
        assert not (
            abs(quick[f"BETA_{name}"] - slow[f"BETA_{name}"]) > 0.3 * slow[f"SE_{name}"]
        ).any()
