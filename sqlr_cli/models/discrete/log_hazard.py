"""Cox's score test of a line, and its log hazard ratio.

Least squares with the expected events as weights overstates a line's information, by what the
baseline hazard takes. A few directions hold nearly all of that, so sums over genotypes give it.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sqlr_cli.algebra.basis import frame_of, new_directions
from sqlr_cli.algebra.design import Fit
from sqlr_cli.algebra.genotype_sieve import Summed
from sqlr_cli.algebra.scores import doubled_ranks
from sqlr_cli.algebra.sieves import Columns
from sqlr_cli.models.discrete.cox import CoxModel
from sqlr_cli.models.discrete.score_line import DEPARTURE, Estimates, ScoreLine

_NEGLIGIBLE = 5e-5  # a share of the information
_MOST_DIRECTIONS = 24
_SKEW = 0.02  # what two moments leave unsaid of three classes


class _Loss(NamedTuple):
    """A line loses its squared products with the `columns`, and this `share` of the rest."""

    columns: np.ndarray
    share: float


@dataclass(frozen=True)
class LogHazardTest(ScoreLine[CoxModel]):
    @functools.cached_property
    def _loss(self) -> _Loss:
        model, design = self.model, self.design
        if model.lost_share < _NEGLIGIBLE:
            return _Loss(design.basis[:0], model.lost_share)
        ranks = doubled_ranks(model.risk_sets.follow_up[1:])[0] / (2 * len(model.cases))
        waves = np.cos(np.pi * np.outer(np.arange(1, _MOST_DIRECTIONS + 1), ranks**2))
        weight = np.sqrt(model.risk)
        for _ in range(3):  # towards the leading eigenvectors
            waves = new_directions(design.basis, model.by_risk_sets(waves) * weight)[0] / weight
        lost, axes = np.linalg.eigh(np.eye(len(waves)) - model.efficient_products(waves))
        columns = np.sqrt(np.maximum(lost, 0))[:, None] * axes.T @ waves * model.risk
        shares = np.sum(columns**2, axis=1) / model.risk.sum()
        is_kept = shares > _NEGLIGIBLE / 2
        return _Loss(columns[is_kept], max(model.lost_share - shares[is_kept].sum(), 0))

    @functools.cached_property
    def plain(self) -> Sequence[np.ndarray]:
        return [self.model.risk, self.model.cases, *self._loss.columns]

    def rough_from_sums(self, summed: Summed) -> tuple[Fit, Estimates]:
        fit, classes = summed.fits[0], summed.classes
        lost = np.sum((classes[:, 0, 2:] + 2 * classes[:, 1, 2:]) ** 2, axis=1)
        fit = _less(fit, lost + self._loss.share * fit.pivots[0] ** 2)
        expected, events = self._with_others(classes[:, :, :2])
        line = np.arange(3) - (expected @ np.arange(3) / expected.sum(axis=1))[:, None]
        step = _skewed_step(fit, line[None], expected)
        step.beta[1], step.se[1] = _departure(fit, expected, events)
        # These hold the baseline hazard fixed, which an effect of a common allele would move.
        share = expected[:, 1:].sum(axis=1) / expected.sum(axis=1)
        doubt = np.abs(step.beta) * (share + _SKEW) * np.expm1(np.abs(step.beta[0]))
        return fit, replace(step, doubt=doubt)

    def _with_others(self, carriers: np.ndarray) -> np.ndarray:
        """[expected or observed events, variant, copies], from those of the carriers' classes."""
        others = self.model.cases.sum() - carriers.sum(axis=1, keepdims=True)
        return np.maximum(np.concatenate([others, carriers], axis=1), 1e-9).transpose(2, 0, 1)

    def fit(self, columns: Columns) -> Fit:
        if self.model.is_smooth:
            return super().fit(columns)
        lines, design = columns.values[:, 0], self.design
        weighted = design.weigh(lines)
        whole = np.sum(weighted**2, axis=1) - np.sum((weighted @ design.basis.T) ** 2, axis=1)
        exact = [self.model.efficient_products(line[None])[0, 0] for line in lines]
        return _less(super().fit(columns), whole - exact)

    def rough(self, columns: Columns, fit: Fit, likeliest: np.ndarray) -> Estimates:
        design, risk = self.design, self.model.variance
        frames = np.array([frame_of(design.basis, design.weigh(own)) for own in columns.linear])
        step = _skewed_step(fit, frames.swapaxes(0, 1) * fit.pivots[:, :, None] / risk**0.5, risk)
        if (dosages := columns.dosages) is not None:
            parts = np.nan_to_num([1 - np.abs(dosages - 1), np.maximum(dosages - 1, 0)])
            carriers = parts.swapaxes(0, 1) @ np.c_[self.model.risk, self.model.cases]
            step.beta[1], step.se[1] = _departure(fit, *self._with_others(carriers))
        return step


def _departure(fit: Fit, expected: np.ndarray, events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Firth's, from the classes. They know nothing of the covariates, which the one step does."""
    step, errors = Estimates.one_step(fit), np.sqrt(1 / (events + 0.5) @ DEPARTURE**2)
    crude_errors = np.sqrt(1 / expected @ DEPARTURE**2)
    change = step.beta[1] - (events / expected - 1) @ DEPARTURE
    beta = np.log((events + 0.5) / expected) @ DEPARTURE
    trust = np.minimum(errors / crude_errors, 1) ** 2
    return beta + trust * change, errors * step.se[1] / crude_errors


def _less(fit: Fit, information: np.ndarray) -> Fit:
    """The same scores, when each line has so much less."""
    fit, before = Fit(fit.table.copy()), np.maximum(fit.pivots[0] ** 2, 1e-300)
    kept = np.sqrt(np.clip(1 - information / before, 1e-6, 1))
    fit.pivots[0] *= kept
    fit.components[0] /= kept
    return fit


def _skewed_step(fit: Fit, columns: np.ndarray, expected: np.ndarray) -> Estimates:
    """`columns` are [column, feature, sample or class], less the model's part."""
    squares = expected * columns**2
    return Estimates.skewed(fit, squares.sum(axis=2), np.sum(squares * columns, axis=2))
