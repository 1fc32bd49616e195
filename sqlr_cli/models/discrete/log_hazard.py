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
        return [self.model.risk, *self._loss.columns]

    def rough_from_sums(self, summed: Summed) -> tuple[Fit, Estimates]:
        fit, classes = summed.fits[0], summed.classes
        lost = np.sum((classes[:, 0, 1:] + 2 * classes[:, 1, 1:]) ** 2, axis=1)
        fit = _less(fit, lost + self._loss.share * fit.pivots[0] ** 2)
        others = self.model.risk.sum() - classes[:, :, 0].sum(axis=1)
        expected = np.maximum(np.c_[others, classes[:, :, 0]], 1e-9)
        line = np.arange(3) - (expected @ np.arange(3) / expected.sum(axis=1))[:, None]
        curve = DEPARTURE / expected / (DEPARTURE**2 / expected).sum(axis=1, keepdims=True)
        step = _skewed_step(fit, np.array([line, curve]), expected)
        # The step holds the baseline hazard fixed, which an effect of a common allele would move.
        share = expected[:, 1:].sum(axis=1) / expected.sum(axis=1)
        doubt = np.abs(step.beta) * (share + _SKEW) * np.expm1(np.abs(step.beta[0]))
        return fit, replace(step, doubt=doubt)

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
        return _skewed_step(fit, frames.swapaxes(0, 1) * fit.pivots[:, :, None] / risk**0.5, risk)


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
