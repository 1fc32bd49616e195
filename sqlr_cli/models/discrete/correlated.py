"""A discrete trait of correlated samples: the score tests of its standardised residuals, whitened.

The model of each sample's own chances stays as it is, as in estimating equations, so an effect is
one on the population's odds.
"""

import dataclasses
import functools
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from sqlr_cli.algebra.design import Design, Fit, Whitening
from sqlr_cli.algebra.sieves import Columns
from sqlr_cli.models.discrete.events import EventModel
from sqlr_cli.models.discrete.score_laws import Laws
from sqlr_cli.models.discrete.score_line import Estimates, ScoreLine
from sqlr_cli.models.discrete.score_test import ScoreModel, ScoreTest
from sqlr_cli.models.relatives.covariance import Covariance, Shares

_CLEAR = 1e-4  # a p-value
_PAIR = 2.0


@dataclass(frozen=True)
class Correlated:
    model: ScoreModel
    whitening: Whitening

    @classmethod
    def fitted(cls, model: ScoreModel, covariance: Covariance) -> Correlated:
        return cls(model, covariance.fitted(model.design.basis, model.design.residual, True)[0])

    @functools.cached_property
    def design(self) -> Design:
        own = self.model.design
        weight = own.weigh(np.ones(len(own.residual)))
        white = Design.fitted(own.basis, own.residual, self.whitening)
        # Samples count by their information: most residuals of a nearly sure one are tiny.
        scale = np.linalg.norm(weight * own.residual) / np.linalg.norm(weight * white.residual)
        whitening = _Weighted(weight, self.whitening)
        return Design.of(white.basis, scale * white.residual, whitening=whitening)

    @functools.cached_property
    def laws(self) -> Laws:
        return _LawsOfClumps(self.model.laws, self.whitening, self.design.residual)

    def with_line(self, used: np.ndarray, line: np.ndarray) -> tuple[Correlated, float]:
        model, slope = self.model.with_line(used, line)
        return Correlated(model, self.whitening), slope


@dataclass(frozen=True)
class _Weighted:
    weight: np.ndarray
    whitening: Whitening
    finest = None

    @property
    def least_rows(self) -> int:
        return self.whitening.least_rows

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.whitening(rows * self.weight)

    def back(self, rows: np.ndarray) -> np.ndarray:
        return self.whitening.back(rows) * self.weight


@dataclass(frozen=True)
class _LawsOfClumps:
    """A whitened score is a sum of the samples' own residuals, whose rare outcomes come in clumps.

    For k copies of each sample, its deviate is that of independent samples over sqrt(k). Among
    looser relatives the clumps count for more, the further out the score is.
    """

    own: Laws
    whitening: Whitening
    residual: np.ndarray

    @property
    def variances(self) -> np.ndarray:
        return self.own.variances

    @property
    def freedom(self) -> float:
        return self.own.freedom

    @property
    def most_events(self) -> float:
        return self.own.most_events

    @functools.cached_property
    def samples_per_event(self) -> float:
        mean = self.whitening.back(self.whitening(np.ones(len(self.variances)))).mean()
        return self.own.samples_per_event * float(np.clip(1 / mean, _PAIR, 100))

    def corrected(
        self, directions: np.ndarray, scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        weights = self.whitening.back(directions)
        lengths = np.linalg.norm(weights, axis=1)
        clump = np.maximum(lengths**-2, 1)
        apart = scores * np.sqrt(clump)
        deviates, likeliest = self.own.corrected(weights / lengths[:, None], apart)
        far_out = 1 + (clump - 1) * np.maximum(apart**2 / np.maximum(deviates**2, 1e-9), 1)
        deviates = deviates / np.sqrt(np.minimum(far_out, np.maximum(clump, _PAIR)))
        most = np.abs(scores) / np.sqrt(self._variances_within(directions))
        return np.clip(deviates, -most, most), likeliest

    def _variances_within(self, directions: np.ndarray) -> np.ndarray | float:
        """Members differ only in families that have cases, where a private variant may lie."""
        if self.whitening.finest is None:
            return 1.0
        sizes = np.bincount(groups := self.whitening.finest)

        def within(values: np.ndarray) -> np.ndarray:
            sums = np.bincount(groups, values)
            return np.bincount(groups, values**2) - sums**2 / np.maximum(sizes, 1)

        excess = (within(self.residual) / np.maximum(sizes - 1, 1) - 1) * (sizes > _PAIR)
        return np.maximum(1 + np.array([within(row) @ excess for row in directions]), 1)

    def of_carriers(self, columns: sparse.csr_array, scores: np.ndarray) -> None:
        """Whitening spreads a column over all the samples."""


def correlated_tests(
    line: ScoreLine, grown: EventModel, covariance: Covariance
) -> tuple[ScoreLine, ScoreTest, Shares]:
    whitening, shares = covariance.fitted(grown.design.basis, grown.design.residual, True)
    linear, grown = (_with_broad_risks(m, covariance) for m in (line.model.smoothed(), grown))
    apart = dataclasses.replace(line, model=linear)
    line = _CorrelatedLine(linear, apart, Correlated(linear, whitening))
    return line, ScoreTest(Correlated(grown, whitening)), shares


def _with_broad_risks[Model: EventModel](model: Model, covariance: Covariance) -> Model:
    """Large groups that differ in risk differ in variance too, which no whitening would mend."""
    parts = map(covariance.broad_parts, (model.design.residual, model.cases - model.risk))
    terms = [
        excess
        for (standardised, df), (excess, _) in zip(*parts)
        if df and special.chdtrc(df, standardised @ standardised) < _CLEAR
    ]
    if not terms:
        return model
    units = terms / np.linalg.norm(terms, axis=1, keepdims=True)
    return dataclasses.replace(model, terms=np.vstack([model.terms, units])).fitted()[0]


@dataclass(frozen=True)
class _CorrelatedLine(ScoreLine):
    """The estimates for samples that are `apart`, moved by one step of the estimating equations."""

    apart: ScoreLine
    scores: Correlated

    @property
    def tested(self) -> ScoreModel:
        return self.scores

    def estimates(self, columns: Columns, fit: Fit) -> tuple[Estimates, np.ndarray]:
        own_fit = self.apart.fit(columns)
        firth, first = self.apart.estimates(columns, own_fit)[0], Estimates.one_step(own_fit)
        step = Estimates.one_step(fit)
        beta = firth.beta + (step.beta - first.beta) * np.minimum(firth.se / first.se, 1) ** 2
        return Estimates(beta, firth.se * step.se / first.se), self.deviates(columns, fit)[0]

    def second_slope(self, fit: Fit, columns: Columns | None) -> tuple[np.ndarray, np.ndarray]:
        return super().second_slope(fit, None)
