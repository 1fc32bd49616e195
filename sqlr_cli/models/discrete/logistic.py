"""The null model of a case/control trait: logistic, and conditional within small strata."""

import dataclasses
import functools
from dataclasses import dataclass

import numpy as np
from scipy import special

from sqlr_cli.algebra.basis import orthonormalise, project_off
from sqlr_cli.algebra.design import Design
from sqlr_cli.algebra.growth import GrowingBasis
from sqlr_cli.kernels.firth import DAMPING
from sqlr_cli.messages.errors import Determined
from sqlr_cli.models.discrete.score_laws import ScoreLaws
from sqlr_cli.models.discrete.strata import Strata

_MAX_LOGIT = 16.0  # a group with no case, or no control, ends here and then counts for nothing
_NEWTON_STEPS = 40
_RIDGE = 1e-11  # the samples that a feature lacks can leave a term without any
_LONGEST_FIRTH_STEP = 3.0  # in logits
_SMALL_CLASS = 0.2  # a leverage
_GROWTH_ROUNDS = 4
_EVENTS_PER_DF = 20
_STRATUM_WIDTH = 0.25  # in logits
_NOTABLE_LEVERAGE = 0.01


@dataclass(frozen=True)
class LogisticModel:
    """A fit of `cases` on the rows of `terms`, and within the `strata`, with the fitted logits.

    Fitted risks are surer than the true ones, by each sample's leverage. A model that
    `allows_for_fitting` widens its variances by that.
    """

    cases: np.ndarray
    terms: np.ndarray
    logits: np.ndarray
    strata: Strata | None = None
    allows_for_fitting: bool = False

    @functools.cached_property
    def _given_strata(self) -> tuple[np.ndarray, float]:
        """The logits and the log likelihood."""
        own = special.log_expit(np.where(self.cases, self.logits, -self.logits))
        if not self.strata:
            return self.logits, float(own.sum())
        logits, within = self.strata.conditioned(self.logits)
        return logits, within + float(own[self.strata.codes < 0].sum())

    @functools.cached_property
    def risk(self) -> np.ndarray:
        return special.expit(np.clip(self._given_strata[0], -_MAX_LOGIT, _MAX_LOGIT))

    @functools.cached_property
    def variance(self) -> np.ndarray:
        variance = self.risk * (1 - self.risk)
        return variance * self.strata.inflation(variance) if self.strata else variance

    @functools.cached_property
    def _centred_terms(self) -> np.ndarray:
        return self.strata.centred(self.terms, self.variance) if self.strata else self.terms

    @functools.cached_property
    def _inverse_information(self) -> np.ndarray:
        terms = self._centred_terms
        information = (terms * self.variance) @ terms.T
        ridge = _RIDGE * information.diagonal().max(initial=1e-100)
        return np.linalg.inv(information + ridge * np.eye(len(terms)))

    @functools.cached_property
    def _leverage(self) -> np.ndarray:
        terms = self._centred_terms
        return self.variance * np.einsum("ij,ij->j", self._inverse_information @ terms, terms)

    @functools.cached_property
    def design(self) -> Design:
        variance = self.variance
        if self.allows_for_fitting:
            variance = variance / np.maximum(1 - self._leverage, 0.25)
        weight = np.sqrt(variance)
        terms = self.strata.centred(self.terms, variance) if self.strata else self.terms
        basis = orthonormalise(orthonormalise(terms * weight)[0])[0]
        if self.strata:
            basis = np.vstack([self.strata.indicators(weight), basis])
        return Design.of(basis, project_off(basis, (self.cases - self.risk) / weight), weight)

    @functools.cached_property
    def laws(self) -> ScoreLaws:
        def laws_at(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            risk = special.expit(logits)[:, None]
            return np.c_[-risk, 1 - risk], np.c_[1 - risk, risk]

        return ScoreLaws.of(
            self.cases.astype(int), special.logit(self.risk), _STRATUM_WIDTH, laws_at
        )

    @property
    def is_overfitted(self) -> bool:
        return bool(np.average(self._leverage, weights=self.variance) > _NOTABLE_LEVERAGE)

    def fitted(self) -> tuple[LogisticModel, np.ndarray]:
        """By Newton's method from these logits. Also gives how far the coefficients moved."""
        model, moved = self, np.zeros(len(self.terms))
        for _ in range(_NEWTON_STEPS):
            before, step = model, model._step(self.cases - model.risk)
            least = before._given_strata[1] - 1e-9
            while (model := before._moved(step))._given_strata[1] < least:
                step /= 2
            moved += step
            if model._given_strata[1] - least < 1e-6:
                break
        return model, moved

    def firth(
        self, columns: np.ndarray, used: np.ndarray, start: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients of further columns under Firth's penalty, and their standard errors.

        `start` is a guess at the first one's.
        """
        lengths, total = np.linalg.norm(columns, axis=1), np.zeros(len(self.terms) + len(columns))
        total[-len(columns)] = start * lengths[0]
        model = self._with(columns, used)._moved(total)
        for _ in range(_NEWTON_STEPS):
            step = model._step(model.cases - model.risk + model._leverage * (0.5 - model.risk))
            longest = np.abs(step @ model._centred_terms).max()
            step *= _LONGEST_FIRTH_STEP / max(longest, _LONGEST_FIRTH_STEP)
            step *= DAMPING if model._leverage.max() > _SMALL_CLASS else 1
            errors = np.sqrt(model._inverse_information.diagonal())
            model, total = model._moved(step), total + step
            if (np.abs(step) <= 0.1 * errors).all():
                break
        return total[-len(columns) :] / lengths, errors[-len(columns) :] / lengths

    def with_line(self, used: np.ndarray, line: np.ndarray) -> tuple[LogisticModel, float]:
        model, moved = self._with(line[None], used).fitted()
        return model, float(moved[-1] / np.linalg.norm(line))

    def _with(self, columns: np.ndarray, used: np.ndarray) -> LogisticModel:
        units = columns / np.linalg.norm(columns, axis=1, keepdims=True)
        cases, terms = self.cases[used], np.vstack([self.terms[:, used], units])
        strata = self.strata and Strata(self.strata.codes[used], cases)
        return LogisticModel(cases, terms, self.logits[used], strata, self.allows_for_fitting)

    def _step(self, residual: np.ndarray) -> np.ndarray:
        return self._inverse_information @ (self._centred_terms @ residual)

    def _moved(self, step: np.ndarray) -> LogisticModel:
        return dataclasses.replace(self, logits=self.logits + step @ self.terms)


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


def grow_logistic(model: LogisticModel, linear: GrowingBasis) -> tuple[LogisticModel, list[str]]:
    """The model grown from the fit of a linear one, and the names of the terms that it grew by."""
    cases, mean, terms = model.cases, linear.copy(), model.terms
    n, fewer = len(cases), int(min(cases.sum(), len(cases) - cases.sum()))
    mean.information = 4 * fewer * (n - fewer) // n  # a balanced study of this size knows as much
    mean.linear_rank = max(len(terms), 1)
    mean.room = min(mean.room, fewer // _EVENTS_PER_DF)

    def refitted() -> LogisticModel:
        grown = np.vstack([terms, mean.basis[len(linear.basis) :]])
        return dataclasses.replace(model, terms=grown).fitted()[0]

    for _ in range(_GROWTH_ROUNDS):
        if not mean.grow_mean(cases - model.risk):
            break
        model = refitted()
    # Within strata, a sample's risk has no level for a curve to follow.
    weight = np.sqrt(model.variance)
    logits = np.clip(model.logits, -_MAX_LOGIT, _MAX_LOGIT)
    if not model.strata and mean.bend_along(logits, model.design.residual, weight):
        model = refitted()
    if model.is_overfitted:
        model = dataclasses.replace(model, allows_for_fitting=True)
    return model, mean.names
