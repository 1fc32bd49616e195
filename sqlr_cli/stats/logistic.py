"""The null model of a case/control trait, and the tails of its scores."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from sqlr_cli.errors import InputError
from sqlr_cli.kernels.saddlepoint import BINS, score_tails
from sqlr_cli.stats.basis import new_directions, orthonormalise, project_off
from sqlr_cli.stats.design import Design
from sqlr_cli.stats.growth import Growth, mean_threshold
from sqlr_cli.stats.terms import Candidates, Covariate, linear_basis

_MAX_LOGIT = 16.0  # a group with no case, or no control, ends here and then counts for nothing
_NEWTON_STEPS = 40
_GROWTH_ROUNDS = 4
_EVENTS_PER_DF = 20
_STRATUM_WIDTH = 0.25  # in logits


@dataclass(frozen=True)
class LogisticModel:
    """A logistic fit of `cases` on the rows of `terms`, with the fitted logits."""

    cases: np.ndarray
    terms: np.ndarray
    logits: np.ndarray

    @functools.cached_property
    def risk(self) -> np.ndarray:
        return special.expit(np.clip(self.logits, -_MAX_LOGIT, _MAX_LOGIT))

    @functools.cached_property
    def weight(self) -> np.ndarray:
        return np.sqrt(self.risk * (1 - self.risk))

    @functools.cached_property
    def design(self) -> Design:
        """Least squares whose components are the standardised efficient scores."""
        basis = orthonormalise(orthonormalise(self.terms * self.weight)[0])[0]
        residual = project_off(basis, (self.cases - self.risk) / self.weight)
        return Design.of(basis, residual, self.weight)

    @functools.cached_property
    def _strata(self) -> np.ndarray:
        steps = np.rint(
            (special.logit(self.risk) - special.logit(self.cases.mean())) / _STRATUM_WIDTH
        )
        return (steps - steps.min()).astype(np.int64)

    def corrected(
        self, directions: np.ndarray, scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Scores along weighted unit vectors, as normal deviates of their two-sided tails.

        Also gives each saddlepoint, which is the likeliest coefficient of its vector.
        """
        cells = np.empty(((self._strata.max() + 1) * BINS, 3))
        out = np.empty((3, len(scores)))
        score_tails(directions / self.weight, scores.copy(), self.risk, self._strata, cells, out)
        # An observed score is possible, whatever rounding makes of the edge of its range.
        near = np.where(np.isfinite(out[0]), out[0], np.abs(scores))
        log_p = np.minimum(np.logaddexp(special.log_ndtr(-near), special.log_ndtr(-out[1])), 0)
        signs = np.sign(scores)
        return -signs * special.ndtri_exp(log_p - np.log(2)), signs * out[2]


def fit_logistic(cases: np.ndarray, terms: np.ndarray, logits: np.ndarray) -> LogisticModel:
    """Newton's method from `logits`, of which the part outside `terms` stays as an offset."""

    def deviance(values: np.ndarray) -> float:
        return float(np.logaddexp(0, np.where(cases, -values, values)).sum())

    model, current = LogisticModel(cases, terms, logits), deviance(logits)
    for _ in range(_NEWTON_STEPS):
        weighted, score = terms * model.weight, terms @ (cases - model.risk)
        change = np.linalg.lstsq(weighted @ weighted.T, score, rcond=1e-13)[0]
        step = change @ terms
        while (after := deviance(model.logits + step)) > current + 1e-9:
            step /= 2
        model = LogisticModel(cases, terms, model.logits + step)
        current, gain = after, current - after
        if gain < 1e-6:
            break
    return model


def fit_with_line(
    model: LogisticModel, used: np.ndarray, line: np.ndarray
) -> tuple[LogisticModel, float]:
    """The model of the `used` samples with one more term, and that term's coefficient."""
    terms, logits = model.terms[:, used], model.logits[used]
    both = fit_logistic(model.cases[used], np.vstack([terms, line / np.linalg.norm(line)]), logits)
    rest = project_off(orthonormalise(terms)[0], line)
    return both, float((both.logits - logits) @ rest / max(rest @ rest, 1e-300))


def fit_case_control(
    cases: np.ndarray, covariates: Sequence[Covariate]
) -> tuple[LogisticModel, LogisticModel, list[str]]:
    """The linear model, the one grown from it, and the names of the terms that it grew by."""
    n, fewer = len(cases), int(min(cases.sum(), len(cases) - cases.sum()))
    start = np.full(n, special.logit(cases.mean()))
    linear = model = fit_logistic(cases, linear_basis(covariates, n)[0], start)
    if np.abs(cases - linear.risk).max() < 1e-3:
        raise InputError("The covariates separate cases from controls. Drop the one that does.")
    candidates, names = Candidates(covariates, n), list[str]()
    information = 4 * fewer * (n - fewer) // n  # a balanced study of this size knows as much

    def threshold(added: int, count: int) -> float:
        return mean_threshold(information, len(linear.terms), len(names) + added, count)

    for _ in range(_GROWTH_ROUNDS):
        growth = Growth(model.design.basis, candidates, model.weight)
        room = fewer // _EVENTS_PER_DF - (len(model.terms) - len(linear.terms))
        growth.room = min(growth.room, room)
        growth.grow(model.design.residual, threshold)
        if not growth.terms:
            break
        names.extend(term.name for term in growth.terms)
        added = new_directions(
            model.terms, np.vstack([candidates.values(t) for t in growth.terms])
        )[0]
        model = fit_logistic(cases, np.vstack([model.terms, added]), model.logits)
    return linear, model, names
