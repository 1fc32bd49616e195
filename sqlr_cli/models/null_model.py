"""A trait's null model, of whatever kind, and the choice of that kind.

The discrete models are imported when they are needed, since they load kernels of their own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

import numpy as np
from msgspec.structs import replace

from sqlr_cli.algebra.basis import standardise
from sqlr_cli.algebra.carriers import Lister
from sqlr_cli.algebra.design import Design, Fit
from sqlr_cli.algebra.genotype_sieve import Statistics, Summands, Summed
from sqlr_cli.algebra.growth import GrowingBasis
from sqlr_cli.algebra.levels import Levels
from sqlr_cli.algebra.sieves import Columns
from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.messages.errors import Determined
from sqlr_cli.models.continuous.curvature import NormalTest
from sqlr_cli.models.continuous.f_test import FTest
from sqlr_cli.models.continuous.normal import fit_normal, fit_raw
from sqlr_cli.models.continuous.plain import fit_if_plain
from sqlr_cli.models.description import COX, LOGISTIC, ModelSummary
from sqlr_cli.models.relatives.covariance import KINSHIP, Covariance, Shares, whitened
from sqlr_cli.models.ties import Ties

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from sqlr_cli.models.discrete.cox import CoxModel
    from sqlr_cli.models.discrete.events import EventModel
    from sqlr_cli.models.discrete.score_line import ScoreLine


class LinearTest(Protocol):
    """Gives the `_LIN` and `_DOM` columns, for one unit of the line."""

    @property
    def design(self) -> Design: ...

    @property
    def plain(self) -> Sequence[np.ndarray]:
        """Columns whose sums over a genotype's classes it needs."""

    def from_sums(self, summed: Summed, lister: Lister) -> tuple[Statistics, np.ndarray]:
        """Also marks the variants that must be redone from their columns."""

    def from_columns(self, columns: Columns) -> Statistics: ...

    def fit_lines(self, lines: Columns) -> Fit:
        """Several lines together, as a fit whose F-test is this test."""

    def from_carriers(self, columns: csr_array, fit: Fit) -> Statistics:
        """Of sparse columns, from the fit of each alone."""

    def second_slope(self, fit: Fit, columns: Columns | None) -> tuple[np.ndarray, np.ndarray]:
        """The second column's coefficient beside the first, and its standard error."""


class SieveTest(Protocol):
    """Gives the fits behind P and P_NONLIN."""

    @property
    def design(self) -> Design: ...

    def from_sums(self, fit: Fit, lister: Lister) -> tuple[Fit, Fit, np.ndarray]:
        """Also marks the variants that must be redone from their columns."""

    def from_columns(self, columns: Columns, levels: Levels) -> tuple[Fit, Fit]: ...

    @property
    def samples_per_event(self) -> float:
        """As in `Laws`; 0 where even one sample's score is normal."""

    def from_carriers(self, columns: csr_array, fit: Fit) -> np.ndarray:
        """The normal deviates of sparse columns, from the fit of each alone."""

    def likelihood_ratio(self, fit: Fit, n: np.ndarray, share: np.ndarray) -> np.ndarray:
        """Of a level that explains this share."""


@dataclass(frozen=True)
class NullModel:
    """`most_columns` is how many covariates and features together the samples can support.

    `counted` names result columns, each with the marks of the samples that it counts.
    """

    linear: LinearTest
    sqlr: SieveTest
    summary: ModelSummary
    most_columns: int
    counted: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def summands(self) -> Summands:
        first, second = self.linear.design, self.sqlr.design
        return Summands([first] if first is second else [first, second], self.linear.plain)

    @property
    def is_whitened(self) -> bool:
        return self.linear.design.whitening is not None


class Outcome(Protocol):
    """A trait's values, with what else its model needs but the columns of its mean."""

    def fit(self, basis: np.ndarray, start: GrowingBasis) -> NullModel:
        """`basis` is the linear test's null model, and SQLR's grows from `start`."""


@dataclass(frozen=True)
class Quantity:
    """One that `is_quick` takes a short cut, if it shows no sign of needing the full model."""

    values: np.ndarray
    raw_residuals: bool = False
    covariance: Covariance | None = None
    is_quick: bool = False

    def fit(self, basis: np.ndarray, start: GrowingBasis) -> NullModel:
        y = standardise(self.values)
        design, shares = whitened(basis, y, self.covariance)
        if design.total < 1e-12 * len(y):
            raise Determined(
                "The covariates determine the trait exactly. Drop the one that copies it."
            )
        sqlr, summary = self._sieve_test(y, start)
        kind = "linear" if self.covariance is None else "mixed"
        linear = FTest(design, float(np.ptp(self.values) / np.ptp(y)))
        return NullModel(
            linear, sqlr, _with_shares(replace(summary, kind=kind), shares), len(y) // 2
        )

    def _sieve_test(self, y: np.ndarray, start: GrowingBasis) -> tuple[SieveTest, ModelSummary]:
        if self.raw_residuals:
            model = fit_raw(y, start.copy(), self.covariance)
        elif (ties := Ties(self.values)).are_heavy:
            return self._ordered_test(y, ties, start)
        else:
            plain = fit_if_plain(y, ties, start) if self.is_quick and not self.covariance else None
            model = plain or fit_normal(y, ties, start, self.covariance)
        return NormalTest(model), model.summary

    def _ordered_test(
        self, y: np.ndarray, ties: Ties, start: GrowingBasis
    ) -> tuple[SieveTest, ModelSummary]:
        from sqlr_cli.models.discrete.correlated import Correlated
        from sqlr_cli.models.discrete.ordered import fit_ordered
        from sqlr_cli.models.discrete.score_test import ScoreTest

        ordered, summary = fit_ordered(ties, start)
        if self.covariance is None:
            return ScoreTest(ordered, ordered.on_own_scale(y, None)), summary
        correlated = Correlated.fitted(ordered, self.covariance)
        return ScoreTest(correlated, ordered.on_own_scale(y, correlated.whitening)), summary


@dataclass(frozen=True)
class CaseControl:
    """A factor among the `covariates` may hold matched sets."""

    cases: np.ndarray
    covariates: Sequence[Covariate]
    covariance: Covariance | None = None

    def fit(self, basis: np.ndarray, start: GrowingBasis) -> NullModel:
        from sqlr_cli.models.discrete.log_odds import LogOddsTest
        from sqlr_cli.models.discrete.logistic import fit_logistic
        from sqlr_cli.models.discrete.strata import small_strata

        cases, n = self.cases, len(self.cases)
        factor, strata = small_strata(self.covariates, cases) or ("", None)
        first = linear = fit_logistic(cases, basis, strata)
        if len(start.basis) > len(basis):
            first = fit_logistic(cases, start.basis, strata)
        fewer = int(min(cases.sum(), n - cases.sum()))
        grown, names = first.grown(start, fewer, 4 * fewer * (n - fewer) // n)
        scale = f"log odds, within {len(strata):,} strata of {factor}" if strata else "log odds"
        summary = ModelSummary(kind=LOGISTIC, scale=scale, mean_terms=names)
        most = len(strata or ()) + fewer
        return _of_events(LogOddsTest(linear), grown, summary, most, "N_CASES", self.covariance)


@dataclass(frozen=True)
class TimeToEvent:
    """`follow_up` is as in `RiskSets`."""

    events: np.ndarray
    follow_up: np.ndarray
    covariance: Covariance | None = None

    def linear_model(self, basis: np.ndarray) -> CoxModel:
        from sqlr_cli.models.discrete.cox import fit_cox

        return fit_cox(self.events, self.follow_up, basis)

    def fit(self, basis: np.ndarray, start: GrowingBasis) -> NullModel:
        from sqlr_cli.models.discrete.log_hazard import LogHazardTest
        from sqlr_cli.models.discrete.risk_sets import stratified

        n, count, linear = len(self.events), int(self.events.sum()), self.linear_model(basis)
        first = linear
        if start.modifier:  # hazards that cross between its groups would pass for an interaction
            follow_up = stratified(self.follow_up, start.modifier.bins())
            first = TimeToEvent(self.events, follow_up).linear_model(start.basis)
        elif len(start.basis) > len(basis):
            first = self.linear_model(start.basis)
        grown, names = first.smoothed().grown(start, count, min(4 * count, n))
        summary, most = ModelSummary(kind=COX, mean_terms=names), min(count, n // 2)
        return _of_events(LogHazardTest(linear), grown, summary, most, "N_EVENTS", self.covariance)


def _of_events(
    line: ScoreLine,
    grown: EventModel,
    summary: ModelSummary,
    most_columns: int,
    count: str,
    covariance: Covariance | None,
) -> NullModel:
    from sqlr_cli.models.discrete.score_test import ScoreTest

    counted = {count: grown.cases == 1}
    if covariance is None:
        sieve = ScoreTest(grown, quick_curves=type(line)(grown).curves_beside_lines)
        return NullModel(line, sieve, summary, most_columns, counted)
    from sqlr_cli.models.discrete.correlated import correlated_tests

    line, sieve, shares = correlated_tests(line, grown, covariance)
    return NullModel(line, sieve, _with_shares(summary, shares), most_columns, counted)


def _with_shares(summary: ModelSummary, shares: Shares) -> ModelSummary:
    groups = {name: share for name, share in shares.items() if name != KINSHIP}
    return replace(summary, heritability=shares.get(KINSHIP), random_shares=groups)
