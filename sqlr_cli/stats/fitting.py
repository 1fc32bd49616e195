"""The null model that suits a trait, as its two tests."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sqlr_cli.errors import InputError
from sqlr_cli.stats.basis import standardise
from sqlr_cli.stats.curvature import NormalTest
from sqlr_cli.stats.f_test import FTest
from sqlr_cli.stats.growth import Growth
from sqlr_cli.stats.kinship import Kinship
from sqlr_cli.stats.log_odds import LogOddsTest
from sqlr_cli.stats.logistic import fit_logistic, grow_logistic
from sqlr_cli.stats.null_model import Steps, fit_null_model, fit_raw_model, whitened
from sqlr_cli.stats.ordered import fit_ordered
from sqlr_cli.stats.scanner import LinearTest, Scanner, SieveTest
from sqlr_cli.stats.score_test import ScoreTest
from sqlr_cli.stats.strata import small_strata
from sqlr_cli.stats.terms import Covariate
from sqlr_cli.stats.ties import Ties
from sqlr_cli.stats.view import SampleView


@dataclass(frozen=True)
class Tests:
    linear: LinearTest
    sqlr: SieveTest
    kind: str
    steps: Steps
    heritability: float | None = None

    def scanner(self, view: SampleView, line_only: bool = False) -> Scanner:
        return Scanner(self.linear, self.sqlr, view, line_only)


def fit_quantitative(
    trait: np.ndarray,
    basis: np.ndarray,
    start: Growth,
    raw_residuals: bool = False,
    kinship: Kinship | None = None,
) -> Tests:
    """`basis` is the F-test's null model, and SQLR's grows from `start`."""
    y = standardise(trait)
    design, heritability = whitened(basis, y, kinship)
    if design.total < 1e-12 * len(y):
        raise InputError("The covariates determine the trait exactly. Drop the one that copies it.")
    linear, ties = FTest(design, float(np.ptp(trait) / np.ptp(y))), Ties(trait)
    kind = "linear" if kinship is None else "mixed"
    if ties.are_heavy and not raw_residuals:
        ordered, steps = fit_ordered(ties, start, kinship)
        return Tests(linear, ScoreTest(ordered, ordered.on_own_scale(y)), kind, steps, heritability)
    model = (
        fit_raw_model(y, start.copy(), kinship)
        if raw_residuals
        else fit_null_model(y, ties, start, kinship)
    )
    return Tests(linear, NormalTest(model), kind, model.steps, heritability)


def fit_case_control(
    cases: np.ndarray, basis: np.ndarray, start: Growth, covariates: Sequence[Covariate]
) -> Tests:
    """`basis` is the linear test's null model, and SQLR's grows from `start`."""
    factor, strata = small_strata(covariates, cases) or ("", None)
    linear = fit_logistic(cases, basis, strata)
    first = linear if len(start.basis) == len(basis) else fit_logistic(cases, start.basis, strata)
    grown, names = grow_logistic(first, start)
    scale = f"log odds, within {len(strata):,} strata of {factor}" if strata else "log odds"
    return Tests(LogOddsTest(linear), ScoreTest(grown), "logistic", Steps(scale, names))
