"""`--time`: beside R and statsmodels, and what becomes of bad times."""

import numpy as np
import pytest
from statsmodels.duration.hazard_regression import PHReg

from sqlr_cli.messages.errors import InputError
from tests.helpers import assert_met, assert_same
from validation import survival


@pytest.fixture
def timed(study):
    drawn = survival.draw_times(study.rng, np.nan_to_num(study.counts[3]), 0.6, True)
    study.traits = study.traits.assign(**dict(zip(("start", "end", "Y"), drawn)))
    return lambda: study.scan(pheno_name="Y", time="end", entry="start")


def test_the_score_test_and_the_hazard_ratios_are_those_of_r():
    assert_met(survival.beside_r((400,), 6))


def test_a_large_effect_with_ties_and_late_entry_is_that_of_statsmodels():
    rng = np.random.default_rng(1)
    g, age = rng.binomial(2, 0.2, 800), rng.normal(size=800)
    entry, time, event = drawn = survival.draw_times(rng, 1.2 * g + age / 2, 0.4, True, 1)
    fit = PHReg(time, np.c_[g, age], event, entry=entry + 1e-6, ties="efron").fit()
    found = survival.scan_times([drawn], {"age": age}, calls=g).iloc[0]
    assert found.BETA_LIN == pytest.approx(fit.params[0], rel=0.03)
    assert found.N_EVENTS == event.sum()


def test_rare_variants_are_calibrated():
    assert_met(survival.calibration(1, ["10% events, late entry"]))


def test_a_recessive_hazard_is_found_where_the_line_misses_it():
    assert_met(survival.recessive(20))


def test_only_the_order_of_the_times_counts(study, timed):
    before = timed()
    study.traits[["start", "end"]] = 365 * study.traits[["start", "end"]] ** 2
    assert_same(before, timed(), tolerance=1e-5)


def test_those_never_at_risk_are_counted(study, timed):
    study.traits.loc[:2, "end"] = np.nan
    study.traits.loc[3:4, "start"] = np.nan
    study.traits.loc[5, "end"] = study.traits.start[5]
    lost = timed().attrs["record"]["samples"]["lost"]
    assert lost == {"time missing": 3, "entry missing": 2, "time not after the entry": 1}


def test_a_negative_time_is_named(study, timed):
    study.traits.loc[7, "end"] = -2.5
    with pytest.raises(InputError, match=r"line 9.*-2\.5 is negative"):
        timed()


def test_a_trait_that_marks_no_events_is_refused(study, timed):
    study.traits["Y"] = study.rng.normal(size=150)
    with pytest.raises(InputError, match="--time"):
        timed()


def test_without_covariates_every_trait_is_calibrated():
    rng = np.random.default_rng(2)
    drawn = [survival.draw_times(rng, np.zeros(500), 0.65) for _ in range(20)]
    found = survival.scan_times(drawn, calls=rng.binomial(2, 0.3, (300, 500))).groupby("TRAIT")
    assert found.F_LIN.mean().between(0.7, 1.3).all() and found.P.median().between(0.35, 0.65).all()


def test_a_shared_frailty_with_late_entry_inflates_nothing():
    rng, family = np.random.default_rng(3), np.arange(1600) // 4
    drawn = survival.draw_times(rng, rng.normal(size=400)[family], 0.8, True)
    calls = rng.binomial(1, 0.3, (2000, 400))[:, family] + rng.binomial(1, 0.3, (2000, 1600))
    found = survival.scan_times([drawn], {"family": family}, calls=calls, random="family")
    assert found.F_LIN.mean() < 1.1 and np.mean(found.P < 0.01) < 0.018
