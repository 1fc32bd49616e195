"""The null model of a time to an event: Cox's proportional hazards.

A sample's residual is its event less its expected events. Given those, a score is like one of
Poisson counts.
"""

import dataclasses
import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from sqlr_cli.kernels.saddlepoint import BINS, count_tails, score_moments
from sqlr_cli.messages.errors import Determined
from sqlr_cli.models.discrete.events import MAX_LOG, EventModel
from sqlr_cli.models.discrete.risk_sets import RiskSets
from sqlr_cli.models.discrete.score_laws import dense_entries, sparse_entries

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_LEAST_RISK = 1e-12
_STRATUM_WIDTH = 0.25  # in the log hazard
_PRIOR_SAMPLES = 5
_LEAST_PER_EVENT = 4.0  # when all have the event, the residuals are as skewed as at 1 in 4
_ALWAYS_FAR = 150.0  # with so few events, a squared score of about 10 is far


@dataclass(frozen=True)
class CoxModel(EventModel):
    """A sample's expected events depend on when it had its own, so they are no fit weight.

    In a model that `is_smooth`, their mean among samples of like hazard is the variance.
    """

    risk_sets: RiskSets
    is_smooth: bool = False

    @functools.cached_property
    def _clipped(self) -> np.ndarray:
        return np.clip(self.logs - np.median(self.logs[self.cases > 0]), -2 * MAX_LOG, MAX_LOG)

    @functools.cached_property
    def _hazards(self) -> np.ndarray:
        return np.exp(self._clipped)

    @functools.cached_property
    def _totals(self) -> np.ndarray:
        return np.maximum(self.risk_sets.sums(self._hazards), 1e-100)

    @functools.cached_property
    def log_likelihood(self) -> float:
        return float(self.cases @ self._clipped - np.log(self._totals).sum())

    @functools.cached_property
    def risk(self) -> np.ndarray:
        return np.maximum(self._hazards * self.risk_sets.spread(1 / self._totals), _LEAST_RISK)

    @functools.cached_property
    def variance(self) -> np.ndarray:
        if not self.is_smooth:
            return self.risk
        steps = np.rint(self._clipped / _STRATUM_WIDTH).astype(np.int64)
        steps -= steps.min()
        prior = np.minimum(self._hazards * self.risk.sum() / self._hazards.sum(), 1)
        sums, sizes = np.bincount(steps, self.risk)[steps], np.bincount(steps)[steps]
        return self._dispersion * (sums + _PRIOR_SAMPLES * prior) / (sizes + _PRIOR_SAMPLES)

    @functools.cached_property
    def _dispersion(self) -> float:
        """Where the hazard is not as modelled, as with frailty and late entry, scores vary more."""
        squares = np.sum((self.cases - self.risk) ** 2) / self.risk.sum()
        return max(float(squares), 1) if self.is_smooth else 1

    def smoothed(self) -> Self:
        return dataclasses.replace(self, is_smooth=True)

    @functools.cached_property
    def laws(self) -> CountLaws:
        variances = self.variance / self._dispersion
        return CountLaws(self.risk, variances, _ALWAYS_FAR if self.is_smooth else np.inf)

    @functools.cached_property
    def _centred_terms(self) -> np.ndarray:
        eras = self.risk_sets.eras
        if not eras.any():
            return self.terms - (self.terms @ self.risk / self.risk.sum())[:, None]
        sums = np.array([np.bincount(eras, row * self.risk) for row in self.terms])
        return self.terms - (sums / np.maximum(np.bincount(eras, self.risk), _LEAST_RISK))[:, eras]

    @property
    def _penalty(self) -> float:
        return 0.5

    def _means(self, rows: np.ndarray) -> np.ndarray:
        """Among those at risk at each event, weighted by their hazards."""
        return np.array([self.risk_sets.sums(row * self._hazards) for row in rows]) / self._totals

    @functools.cached_property
    def _term_means(self) -> np.ndarray:
        return self._means(self._centred_terms)

    @property
    def _information(self) -> np.ndarray:
        terms, means = self._centred_terms, self._term_means
        return (terms * self.risk) @ terms.T - means @ means.T

    def efficient_products(self, rows: np.ndarray) -> np.ndarray:
        """The information between these columns, given the terms and the baseline hazard."""
        means, weighted = self._means(rows), rows * self.risk
        cross = weighted @ self._centred_terms.T - means @ self._term_means.T
        return weighted @ rows.T - means @ means.T - cross @ self._inverse_information @ cross.T

    def by_risk_sets(self, rows: np.ndarray) -> np.ndarray:
        """For each sample, the mean of what its risk sets have of these columns."""
        spread = [self.risk_sets.spread(means / self._totals) for means in self._means(rows)]
        return np.array(spread) * self._hazards / self.risk

    @property
    def lost_share(self) -> float:
        """Of a random column's information, what the baseline hazard takes beyond its mean."""
        own = self._hazards**2 @ self.risk_sets.spread(self._totals**-2)
        return float((own - self.risk @ self.risk / self.risk.sum()) / self.risk.sum())

    def _among(self, used: np.ndarray, terms: np.ndarray) -> Self:
        cases, sets = self.cases[used], self.risk_sets
        sets = sets if used.all() else RiskSets(sets.follow_up[:, used], cases)
        return dataclasses.replace(
            self, cases=cases, terms=terms, logs=self.logs[used], risk_sets=sets
        )


def fit_cox(cases: np.ndarray, follow_up: np.ndarray, basis: np.ndarray) -> CoxModel:
    model = CoxModel(cases, basis, np.zeros(len(cases)), RiskSets(follow_up, cases))
    if len(basis) > 1:
        model = model.fitted()[0]
    if np.abs(cases - model.risk).max() < 0.05:
        raise Determined(
            "The covariates, or the times of entry, determine the order of the events. Drop the "
            "covariate that copies the time."
        )
    return model


@dataclass(frozen=True)
class CountLaws:
    """The tails go by the `expected` events as they came out, whatever the design's `variances`."""

    expected: np.ndarray
    variances: np.ndarray
    most_events: float
    freedom = 0.0

    @property
    def samples_per_event(self) -> float:
        return max(1 / float(self.variances.mean()), _LEAST_PER_EVENT)

    def corrected(
        self, directions: np.ndarray, scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return self._tails(dense_entries(directions / np.sqrt(self.variances)), scores)

    def of_carriers(self, columns: csr_array, scores: np.ndarray) -> np.ndarray:
        starts, samples, values = entries = sparse_entries(columns)
        score_moments(*entries, self.variances, self.variances, sums := np.empty((3, len(scores))))
        sds = np.sqrt(sums[1] - sums[0] ** 2 / self.variances.sum())
        return self._tails((starts, samples, values / np.repeat(sds, np.diff(starts))), scores)[0]

    def _tails(
        self, entries: tuple[np.ndarray, ...], scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        out = np.empty((2, len(scores)))
        count_tails(
            *entries, scores, self.expected, self.expected.sum(), np.empty((4 * BINS, 3)), out
        )
        return out[0], out[1]
