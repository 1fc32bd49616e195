"""The null model of a case/control trait: logistic, and conditional within small strata."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from sqlr_cli.algebra.basis import orthonormalise
from sqlr_cli.messages.errors import Determined
from sqlr_cli.models.discrete.events import MAX_LOG, EventModel
from sqlr_cli.models.discrete.score_laws import ScoreLaws
from sqlr_cli.models.discrete.strata import Strata

_STRATUM_WIDTH = 0.25  # in logits


@dataclass(frozen=True)
class LogisticModel(EventModel):
    strata: Strata | None = None

    @functools.cached_property
    def _given_strata(self) -> tuple[np.ndarray, float]:
        """The logits and the log likelihood."""
        own = special.log_expit(np.where(self.cases, self.logs, -self.logs))
        if not self.strata:
            return self.logs, float(own.sum())
        logits, within = self.strata.conditioned(self.logs)
        return logits, within + float(own[self.strata.codes < 0].sum())

    @property
    def log_likelihood(self) -> float:
        return self._given_strata[1]

    @functools.cached_property
    def risk(self) -> np.ndarray:
        logits = self._given_strata[0] if self.strata else self.logs
        return special.expit(np.clip(logits, -MAX_LOG, MAX_LOG))

    @functools.cached_property
    def variance(self) -> np.ndarray:
        variance = self.risk * (1 - self.risk)
        return variance * self.strata.inflation(variance) if self.strata else variance

    @functools.cached_property
    def laws(self) -> ScoreLaws:
        def laws_at(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            risk = special.expit(logits)[:, None]
            return np.c_[-risk, 1 - risk], np.c_[1 - risk, risk]

        return ScoreLaws.of(
            self.cases.astype(int), special.logit(self.risk), _STRATUM_WIDTH, laws_at
        )

    @property
    def can_bend(self) -> bool:
        """Within strata, a sample's risk has no level for a curve to follow."""
        return not self.strata

    @functools.cached_property
    def _centred_terms(self) -> np.ndarray:
        return self.strata.centred(self.terms, self.variance) if self.strata else self.terms

    @property
    def _penalty(self) -> np.ndarray:
        return 0.5 - self.risk

    def _basis(self, weight: np.ndarray) -> np.ndarray:
        if not self.strata:
            return super()._basis(weight)
        terms = self.strata.centred(self.terms, weight**2) * weight
        within = orthonormalise(orthonormalise(terms)[0])[0]
        return np.vstack([self.strata.indicators(weight), within])

    def _among(self, used: np.ndarray, terms: np.ndarray) -> Self:
        cases = self.cases[used]
        strata = self.strata and Strata(self.strata.codes[used], cases)
        return dataclasses.replace(
            self, cases=cases, terms=terms, logs=self.logs[used], strata=strata
        )


def fit_logistic(cases: np.ndarray, basis: np.ndarray, strata: Strata | None) -> LogisticModel:
    """The orthonormal `basis` spans the strata's indicators too."""
    start = np.full(len(cases), special.logit(cases.mean()))
    model = LogisticModel(cases, _within(basis, strata), start, strata).fitted()[0]
    if np.abs(cases - model.risk).max() < 1e-3:
        raise Determined("The covariates separate cases from controls. Drop the one that does.")
    return model


def _within(basis: np.ndarray, strata: Strata | None) -> np.ndarray:
    if not strata:
        return basis
    centred = strata.centred(basis, np.ones(basis.shape[1]))
    shares, axes = np.linalg.eigh(centred @ centred.T)
    return axes[:, shares > 0.5].T @ centred
