"""What the logistic and the Cox model share: a fit of events to their expected number."""

import dataclasses
import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from sqlr_cli.algebra.basis import orthonormalise, project_off
from sqlr_cli.algebra.design import Design
from sqlr_cli.algebra.growth import GrowingBasis
from sqlr_cli.kernels.firth import DAMPING
from sqlr_cli.models.discrete.score_laws import Laws

MAX_LOG = 16.0  # a group with no event, or no control, ends here and then counts for nothing

_NEWTON_STEPS = 40
_RIDGE = 1e-11  # the samples that a feature lacks can leave a term without any
_LONGEST_FIRTH_STEP = 3.0
_SMALL_CLASS = 0.2  # a leverage
_GROWTH_ROUNDS = 4
_EVENTS_PER_DF = 20
_NOTABLE_LEVERAGE = 0.01


@dataclass(frozen=True)
class EventModel(ABC):
    """A fit of `cases` on the rows of `terms`, with the fitted `logs` of the odds or the hazard.

    Fitted risks are surer than the true ones, by each sample's leverage. A model that
    `allows_for_fitting` widens its variances by that.
    """

    cases: np.ndarray
    terms: np.ndarray
    logs: np.ndarray
    allows_for_fitting: bool = dataclasses.field(default=False, kw_only=True)

    @property
    @abstractmethod
    def log_likelihood(self) -> float: ...

    @property
    @abstractmethod
    def risk(self) -> np.ndarray:
        """Each sample's expected events."""

    @property
    @abstractmethod
    def variance(self) -> np.ndarray: ...

    @property
    @abstractmethod
    def laws(self) -> Laws: ...

    @property
    @abstractmethod
    def _centred_terms(self) -> np.ndarray:
        """Less what the model takes as given."""

    @property
    @abstractmethod
    def _penalty(self) -> np.ndarray | float:
        """What Firth's penalty adds to a sample's events, for a leverage of 1."""

    @abstractmethod
    def _among(self, used: np.ndarray, terms: np.ndarray) -> Self: ...

    @property
    def can_bend(self) -> bool:
        return True

    def smoothed(self) -> Self:
        """With variances that do not depend on a sample's own outcome."""
        return self

    @property
    def _information(self) -> np.ndarray:
        return (self._centred_terms * self.variance) @ self._centred_terms.T

    def _basis(self, weight: np.ndarray) -> np.ndarray:
        return orthonormalise(orthonormalise(self.terms * weight)[0])[0]

    @functools.cached_property
    def _inverse_information(self) -> np.ndarray:
        information = self._information  # of Cox's intercept it is rounding alone
        ridge = _RIDGE * max(information.diagonal().max(initial=0), self.variance.mean())
        return np.linalg.inv(information + ridge * np.eye(len(information)))

    @functools.cached_property
    def _leverage(self) -> np.ndarray:
        terms = self._centred_terms
        return self.variance * np.einsum("ij,ij->j", self._inverse_information @ terms, terms)

    @functools.cached_property
    def design(self) -> Design:
        variance = self.variance
        if self.allows_for_fitting:
            variance = variance / np.maximum(1 - self._leverage, 0.25)
        basis = self._basis(weight := np.sqrt(variance))
        return Design.of(basis, project_off(basis, (self.cases - self.risk) / weight), weight)

    def fitted(self) -> tuple[Self, np.ndarray]:
        """By Newton's method from these logs. Also gives how far the coefficients moved."""
        model, moved = self, np.zeros(len(self.terms))
        for _ in range(_NEWTON_STEPS):
            before, step = model, model._step(self.cases - model.risk)
            least = before.log_likelihood - 1e-9
            while (model := before._moved(step)).log_likelihood < least:
                step /= 2
            moved += step
            if model.log_likelihood - least < 1e-6:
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
            step = model._step(model.cases - model.risk + model._leverage * model._penalty)
            longest = np.abs(step @ model._centred_terms).max()
            step *= _LONGEST_FIRTH_STEP / max(longest, _LONGEST_FIRTH_STEP)
            step *= DAMPING if model._leverage.max() > _SMALL_CLASS else 1
            errors = np.sqrt(model._inverse_information.diagonal())
            model, total = model._moved(step), total + step
            if (np.abs(step) <= 0.1 * errors).all():
                break
        return total[-len(columns) :] / lengths, errors[-len(columns) :] / lengths

    def with_line(self, used: np.ndarray, line: np.ndarray) -> tuple[Self, float]:
        model, moved = self._with(line[None], used).fitted()
        return model, float(moved[-1] / np.linalg.norm(line))

    def _with(self, columns: np.ndarray, used: np.ndarray) -> Self:
        units = columns / np.linalg.norm(columns, axis=1, keepdims=True)
        return self._among(used, np.vstack([self.terms[:, used], units]))

    def _step(self, residual: np.ndarray) -> np.ndarray:
        return self._inverse_information @ (self._centred_terms @ residual)

    def _moved(self, step: np.ndarray) -> Self:
        return dataclasses.replace(self, logs=self.logs + step @ self.terms)

    def grown(self, linear: GrowingBasis, fewer: int, worth: int) -> tuple[Self, list[str]]:
        """From this fit of a linear model; and the names of the terms that it grew by.

        The events, or the controls, are `fewer`. A balanced study of `worth` knows as much.
        """
        model, mean = self, linear.copy()
        mean.information, mean.linear_rank = worth, max(len(self.terms), 1)
        mean.room = min(mean.room, fewer // _EVENTS_PER_DF)

        def refitted(model: Self) -> Self:
            terms = np.vstack([self.terms, mean.basis[len(linear.basis) :]])
            return dataclasses.replace(model, terms=terms).fitted()[0]

        for _ in range(_GROWTH_ROUNDS):
            if not mean.grow_mean(self.cases - model.risk):
                break
            model = refitted(model)
        weight, logs = np.sqrt(model.variance), np.clip(model.logs, -MAX_LOG, MAX_LOG)
        if model.can_bend and mean.bend_along(logs, model.design.residual, weight):
            model = refitted(model)
        if np.average(model._leverage, weights=model.variance) > _NOTABLE_LEVERAGE:
            model = dataclasses.replace(model, allows_for_fitting=True)
        return model, mean.names
