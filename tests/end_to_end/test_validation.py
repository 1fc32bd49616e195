"""`make validate` in miniature."""

import pytest

from tests.helpers import assert_met
from validation import agreement, calibration, known, power
from validation.nulls import NULLS, STRAIGHT


@pytest.mark.parametrize("name", NULLS)
def test_null_genotypes_are_calibrated(name):
    for column, tail in calibration.null_tails(name, "genotypes", 300, 150_000).items():
        assert_met(calibration.findings(f"{name}, {column}", tail))


@pytest.mark.parametrize("name", ["log-normal", "80% zeros", "unequal variance"])
def test_null_values_are_calibrated(name):
    for column, tail in calibration.null_tails(name, "values", 100, 100_000).items():
        assert_met(calibration.findings(f"{name}, {column}", tail))


@pytest.mark.parametrize("name", STRAIGHT)
def test_a_straight_effect_is_not_called_curved(name):
    assert_met([calibration.straight_tail(name, 400, 300).rate_finding(name, 0.05, 1.3)])


def test_power_over_the_nine_shapes():
    *_, mean = power.nine_shapes(replicates=10, mgcv_replicates=0)
    assert mean.value > 0.58


def test_the_f_test_equals_plink():
    assert_met(agreement.simulated(samples=700, variants=3000))


@pytest.mark.parametrize("check", [agreement.mice, *known.CHECKS])
def test_public_data_give_the_known_results(check):
    assert_met(check())
