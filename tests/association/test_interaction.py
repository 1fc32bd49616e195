"""`--interaction`, beside PLINK and statsmodels, and under the known causes of false hits."""

import numpy as np
import pytest
import statsmodels.api as sm

from sqlr_cli.messages.errors import InputError
from tests.helpers import assert_met, assert_same, by_name
from validation import interactions
from validation.cohorts import scan

_OWN = ["P", "P_INT", "BETA_INT", "SE_INT", "Z_INT"]


def test_the_estimate_is_plinks():
    assert_met(interactions.plink(300, 40))


def test_effects_that_a_plain_scan_misses_are_found():
    assert_met(interactions.power(2000, 16, 70))


@pytest.mark.parametrize("name", ["variance by age", "with ancestry", "a small group, cases"])
def test_null_variants_are_calibrated(name):
    assert_met(interactions.no_interaction((500,), 1, [name]))


def test_a_main_effect_on_another_scale_is_no_interaction():
    assert_met(interactions.strong_main_effect(1500, 40, ["on a log scale", "on a rate"]))


def test_random_slopes_and_crossing_hazards_are_no_interaction():
    assert_met(interactions.over_time(2000, 200))


def test_a_rare_variant_on_x_can_differ_between_the_sexes():
    rng, is_male = np.random.default_rng(1), np.arange(4000) % 2
    g = rng.binomial(2 - is_male, 0.01) * (1 + is_male)
    on_x = {"calls": g, "chromosomes": ["X"], "sex": 2 - is_male}
    trait = g * (2 * is_male - 1) + rng.normal(size=4000)
    assert scan(trait, {"male": is_male}, interaction="male", **on_x).P_INT[0] < 1e-12


def test_the_log_odds_ratio_is_near_that_of_a_logistic_regression():
    rng = np.random.default_rng(0)
    g, sex = rng.binomial(2, 0.3, 4000), rng.integers(2, size=4000)
    cases = 1.0 * (rng.logistic(size=4000) < 0.7 * g * (sex - 0.5) - 1)
    fit = sm.Logit(cases, sm.add_constant(np.c_[g, sex, g * sex] * 1.0)).fit(disp=0)
    found = scan(cases, {"sex": sex}, calls=g, interaction="sex").iloc[0]
    assert found.BETA_INT == pytest.approx(fit.params[3], rel=0.02)
    assert np.log(found.P_INT) == pytest.approx(np.log(fit.pvalues[3]), rel=0.1)


def test_units_and_the_counted_allele_change_only_the_estimate(study):
    first = by_name(study.scan(interaction="age"))
    study.covariates["age"] = 1990 + 12 * study.covariates.age
    study.counts = 2 - study.counts
    second = study.scan(interaction="age")
    second[["BETA_INT", "SE_INT", "Z_INT"]] *= [-12, 12, -1]
    assert_same(first.reset_index(), second, _OWN, 1e-3)


def test_sums_over_calls_equal_the_columns_of_dosages(study):
    calls = np.nan_to_num(study.counts)
    given = {"traits": study.traits.Y, "covariates": {"e": study.covariates.score.values}}
    blurred = np.abs(calls - 1e-6)
    found = scan(**given, calls=calls, interaction="e")
    assert_same(found, scan(**given, dosages=blurred, interaction="e"), _OWN, 1e-3)


def test_a_factor_of_three_levels_has_no_single_estimate(study):
    found = study.scan(interaction="site")
    assert found.BETA_INT.isna().all() and found.P_INT.notna().all()


def test_carriers_in_one_group_have_no_interaction_and_keep_their_p(study):
    study.covariates["sex"] = np.arange(150) % 2
    study.counts[0] *= study.covariates.sex
    found = by_name(study.scan(interaction="sex")).loc["v0"]
    assert np.isnan([found.P_INT, found.BETA_INT]).all() and 0 < found.P <= 1


@pytest.mark.parametrize(
    ("column", "message"), [("absent", "absent"), ("same", "same"), ("many", "32")]
)
def test_a_column_that_cannot_serve_is_named(study, column, message):
    study.covariates["same"], study.covariates["many"] = 1, [f"c{i % 40}" for i in range(150)]
    with pytest.raises(InputError, match=message):
        study.scan(interaction=column, covar_name="age")
