"""Results that could mislead: their numbers, and the words that go with them."""

import numpy as np
import pytest
from scipy import special
from statsmodels.discrete.conditional_models import ConditionalLogit

from sqlr_cli.results.advice import advice
from tests.helpers import assert_met, summary_of, typed
from validation import false_hits, missed_hits, sweep
from validation.cohorts import scan


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def record_of(*arguments, **options):
    return scan(*arguments, **options).attrs["record"]


def word_of(record):
    pytest.importorskip("matplotlib")
    from sqlr_cli.pages.hits import Hit
    from sqlr_cli.pages.words import verdict

    return verdict(Hit.of(record["top_hits"][0])).word


@pytest.mark.parametrize("exponentiated", [False, True])
def test_skewed_covariates_give_no_false_hits(exponentiated):
    assert_met(false_hits.skewed_covariates_case("cell fractions", "exponential", exponentiated, 1))


def test_matched_pairs_give_no_false_hits():
    assert_met(false_hits.matched_case(2, 1, 60, runs=1))


def test_matched_sets_get_the_conditional_odds_ratio(rng):
    stratum, calls = np.arange(1200) // 3, rng.binomial(2, 0.3, 1200)
    liability = (0.6 * calls + rng.gumbel(size=1200)).reshape(-1, 3)
    cases = 1 * (liability == liability.max(axis=1, keepdims=True)).ravel()
    ours = scan(cases, {"set": [f"m{s}" for s in stratum]}, calls=calls)
    theirs = ConditionalLogit(cases, calls[:, None], groups=stratum).fit(disp=False)
    assert ours.BETA_LIN[0] == pytest.approx(theirs.params[0], rel=0.03)
    assert "within 400 strata of set" in summary_of(ours.attrs["record"])


@pytest.mark.parametrize("kind", ["calls", "dosages"])
def test_heterozygosity_joins_sqlr_alone_and_whatever_the_filters(rng, kind):
    inbreeding = rng.beta(0.5, 2, 300)
    calls = rng.binomial(2, 0.4, (1500, 300))
    calls = np.where(
        rng.random(calls.shape) < inbreeding, 2 * (rng.random(calls.shape) < 0.4), calls
    )
    trait, features = rng.normal(size=300) - 4 * inbreeding, {kind: calls}
    every, one = scan(trait, **features), scan(trait, **features, extract=["v7"])
    assert every.attrs["record"]["lambda"]["nonlinear"] < 1.2
    assert one.P[0] == pytest.approx(every.set_index("SNP").P["v7"])
    assert one.BETA_LIN[0] == pytest.approx(np.polyfit(calls[7], trait, 1)[0], rel=1e-6)


def test_a_region_in_ld_keeps_its_own_heterozygosity(rng):
    haplotypes = rng.random((4, 400)) < 0.4
    calls = haplotypes[rng.integers(4, size=(2, 500))].sum(axis=0).T
    record = record_of(rng.normal(size=500), dosages=calls)
    assert "heterozygosity" not in record["null_model"]["mean_terms"]


def test_copies_of_a_few_loci_are_not_taken_for_inbreeding(rng):
    calls = rng.binomial(2, 0.3, (800, 2000))
    calls[::2] = np.where(
        rng.random((400, 2000)) < 0.2, calls[::2], calls[1:11:2][np.arange(400) % 5]
    )
    found = scan(0.4 * calls[1:11:2].sum(axis=0) + rng.normal(size=2000), calls=calls)
    assert np.sum(found.P < 5e-8) >= 0.95 * np.sum(found.P_LIN < 5e-8) > 300


@pytest.mark.parametrize(
    "name", ["two groups 3.5 SD apart", "X, additive in copies", "a fourfold eQTL, gamma noise"]
)
def test_a_straight_effect_is_not_called_curved(name):
    assert_met(false_hits.straight_case(name, most_runs=20))


@pytest.mark.parametrize(
    "name",
    [
        "a detection limit for each batch",
        "three years of seasons",
        "single homozygotes, log-normal trait",
    ],
)
def test_awkward_traits_give_no_false_hits(name):
    assert_met(false_hits.awkward_case(name, runs=1))


def test_a_screen_allows_for_a_curved_covariate():
    assert sum(false_hits.screen_selects(seed) for seed in range(10)) <= 1


def test_rare_case_control_effects():
    assert_met(missed_hits.rare_recessive())
    assert_met(missed_hits.effect_sizes_case(3000, 0.03, 0.6, variants=25))


def test_grades_have_the_f_tests_power():
    assert_met(missed_hits.tied_power_case("three grades, 70/20/10", runs=100, n=1500))


def test_situations_drawn_at_random():
    for number in (2, 3, 5):
        _, tails = sweep.run(1, number)
        assert_met(tail.rate_finding(test, 0.01, 3) for test, tail in tails.items() if tail.size)


def test_dosages_without_a_homozygote_have_no_curve(rng):
    dosages = np.r_[1.1, np.abs(rng.binomial(1, 0.1, 499) - rng.uniform(0, 0.05, 499))]
    (row,) = scan(rng.normal(size=500), dosages=dosages).itertuples()
    assert np.isnan([row.P_NONLIN, row.Q_NONLIN, row.BETA_DOM, row.SE_DOM]).all()
    assert (row.STATUS, row.DF, row.N_HOM) == ("ok", 1, 0)
    assert row.N_HET == pytest.approx(np.sum(1 - np.abs(dosages - 1)), abs=0.5)


def test_a_change_of_spread_is_named_and_a_change_of_scale_is_not(rng):
    calls, noise = rng.binomial(2, 0.4, 6000), rng.exponential(size=6000)
    spread = record_of((noise - 1) * (1 + 0.4 * calls), calls=calls)
    assert spread["top_hits"][0]["P"] < 5e-8
    assert "spread differs" in summary_of(spread)
    assert word_of(spread) == "spread"
    assert word_of(record_of(noise * (1 + 0.4 * calls), calls=calls)) == "additive"


def test_no_shape_is_named_without_a_test_of_it(rng):
    calls, sex = rng.binomial(2, 0.4, 400), np.zeros(400, int)
    record = record_of(calls + rng.normal(size=400), calls=calls, chromosomes=["X"], sex=sex)
    assert word_of(record) == "shape not tested"


def test_a_high_lambda_gets_the_advice_that_fits_the_scan(rng):
    hidden = rng.normal(size=300)
    trait, values = hidden + rng.normal(size=300), 0.3 * hidden + rng.normal(size=(200, 300))
    calls = rng.binomial(2, special.expit(0.4 * hidden), (200, 300))
    sets = {f"set{i}": [f"v{2 * i}", f"v{2 * i + 1}"] for i in range(100)}
    for options, words, casts_doubt in [
        ({"values": values}, "batch", True),
        ({"values": values, "sets": sets}, "batch", True),
        ({"calls": calls}, "--kinship", True),
        ({"calls": calls, "sets": sets}, "--kinship", True),
        ({"calls": calls, "chromosomes": [2] * 200}, "one region", False),
        ({"calls": calls, "kinship": np.eye(300)}, "Relatedness is allowed for", False),
    ]:
        given = advice(typed(record := record_of(trait, **options)))
        assert words in given.text
        assert given.casts_doubt == casts_doubt
        assert given.text in summary_of(record)
    assert advice(typed(record_of(rng.normal(size=300), values=values))) is None
