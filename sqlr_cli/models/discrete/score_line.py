"""The linear test of events: a score test, and effects in log odds or log hazard."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sqlr_cli.algebra.basis import frame_of
from sqlr_cli.algebra.carriers import Carriers, Lister
from sqlr_cli.algebra.design import Design, Fit, fit_columns
from sqlr_cli.algebra.genotype_sieve import Statistics, Summed
from sqlr_cli.algebra.laws import log_p_of
from sqlr_cli.algebra.levels import Levels
from sqlr_cli.algebra.sieves import Columns
from sqlr_cli.models.discrete.events import EventModel
from sqlr_cli.models.discrete.listed import Listed
from sqlr_cli.models.discrete.score_tails import is_far
from sqlr_cli.models.discrete.score_test import (
    ScoreModel,
    ScoreTest,
    column_events,
    genotype_events,
)

if TYPE_CHECKING:
    from scipy.sparse import csr_array

DEPARTURE = np.array([-0.5, 1, -0.5])  # of the heterozygotes, from the three genotypes

_HIT = 10.0  # a chi-square
_LARGE = 0.4  # a log ratio, for an allele or an SD
_SE_RANGE = 1.5
_SURE, _CLOSE = 0.2, 0.02  # shares of a standard error, and of an estimate
_MANY = 30  # events


@dataclass(frozen=True)
class Estimates:
    """[line or heterozygotes' departure, feature]. A full fit may be `doubt` away."""

    beta: np.ndarray
    se: np.ndarray
    doubt: np.ndarray | float = np.inf

    @classmethod
    def one_step(cls, fit: Fit) -> Estimates:
        se = 1 / np.where((fit.pivots > 0) & (fit.nu >= 2), fit.pivots, np.nan)
        return cls(fit.components * se, se)

    @classmethod
    def skewed(cls, fit: Fit, second: np.ndarray, third: np.ndarray) -> Estimates:
        """For a few carriers, the log of their events over those expected, each plus a half.

        A hit's is Firth's, without the second half. The columns' second and third
        moments are weighted by the samples' variances.
        """
        skew, step = third / np.maximum(second, 1e-300), cls.one_step(fit)
        skew = np.where(np.abs(skew) < 1e-6, 1e-6, skew)
        excess, half = skew * step.beta, (skew * step.se) ** 2 / 2
        excess = np.where(fit.components**2 > _HIT, excess + half, excess / (1 + half))
        return cls(np.log1p(np.maximum(excess, -0.99)) / skew, step.se)

    def take(self, rows: np.ndarray) -> Estimates:
        parts = np.broadcast_arrays(self.beta, self.se, self.doubt)
        return Estimates(*(part[:, rows] for part in parts))

    def are_large(self, deviate: np.ndarray, per_unit: np.ndarray | float = 1.0) -> np.ndarray:
        line = (deviate**2 > _HIT) & (np.abs(self.beta[0] * per_unit) > _LARGE)
        beta, se = self.beta[1:], self.se[1:]
        return np.vstack([line, (beta**2 > _HIT * se**2) & (np.abs(beta) > _LARGE)])


@dataclass(frozen=True)
class ScoreLine[Model: EventModel]:
    """A large, clear effect is fitted to all the samples. The others come more cheaply."""

    model: Model

    @property
    def tested(self) -> ScoreModel:
        return self.model

    @property
    def design(self) -> Design:
        return self.tested.design

    @property
    def plain(self) -> Sequence[np.ndarray]:
        return ()

    def rough_from_sums(self, summed: Summed) -> tuple[Fit, Estimates]:
        return summed.fits[0], Estimates.one_step(summed.fits[0])

    def rough(self, columns: Columns, fit: Fit, likeliest: np.ndarray) -> Estimates:
        """`likeliest` are the lines' slopes by their saddlepoints, in standard errors."""
        estimates = Estimates.one_step(fit)
        estimates.beta[0] = likeliest * estimates.se[0]
        return estimates

    def fit(self, columns: Columns) -> Fit:
        return fit_columns(self.design, columns.linear, columns.missing)

    def of_lists(self, fit: Fit, carriers: Carriers) -> Estimates | None:
        """Estimates that say how far they may be off, if the carriers alone give such."""
        return None

    def curves_beside_lines(self, fit: Fit, carriers: Carriers) -> np.ndarray:
        """Wald's deviates, which are NaN where they are notable or in doubt."""
        if (found := self.of_lists(fit, carriers)) is None:
            return np.full(len(carriers), np.nan)
        deviates, events = found.beta[1] / found.se[1], 1 / found.se[1] ** 2
        is_sure = (found.doubt < _SURE * found.se)[1] & (events > _MANY) & (deviates**2 < _HIT)
        return np.where(is_sure, deviates, np.nan)

    def from_sums(self, summed: Summed, lister: Lister) -> tuple[Statistics, np.ndarray]:
        (fit, estimates), laws = self.rough_from_sums(summed), self.model.laws
        deviate = fit.components[0].copy()
        far = is_far(deviate**2, genotype_events(laws, fit, np.ones(1))[0])
        redo = far | estimates.are_large(deviate).any(axis=0)
        for listed in Listed.of(self.design, fit, lister, redo):
            rows = listed.rows
            corrected = listed.line(laws, deviate[rows] * far[rows])
            deviate[rows] = np.where(far[rows], corrected, deviate[rows])
            found = self.of_lists(fit.take(rows), listed.carriers) or estimates.take(rows)
            estimates.beta[:, rows], estimates.se[:, rows] = found.beta, found.se
            is_sure = found.doubt < np.maximum(_SURE * found.se, _CLOSE * np.abs(found.beta))
            redo[rows] = (found.are_large(deviate[rows]) & ~is_sure).any(axis=0)
        return _statistics(fit, estimates, deviate), redo

    def from_columns(self, columns: Columns) -> Statistics:
        fit = self.fit(columns)
        return _statistics(fit, *self.estimates(columns, fit))

    def from_carriers(self, columns: csr_array, fit: Fit) -> Statistics:
        deviate, variance = ScoreTest(self.tested).from_carriers(columns, fit), self.model.variance
        estimates = Estimates.skewed(fit, *(columns.power(k) @ variance for k in (2, 3)))
        for row in np.flatnonzero(estimates.are_large(deviate)[0]).tolist():
            line, step = columns[[row]].toarray(), estimates.beta[0, row]
            beta, se = self.model.firth(line, np.ones(line.size, bool), step)
            estimates.beta[:, row], estimates.se[:, row] = beta, se
        return _statistics(fit, estimates, deviate)

    def deviates(self, columns: Columns, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
        """Of the lines' tails; and their likeliest slopes, in SEs."""
        laws, (deviate, likeliest) = self.tested.laws, np.tile(fit.components[0], (2, 1))
        if columns.dosages is None:
            events = column_events(laws, columns.linear)
        else:
            events = genotype_events(laws, fit, columns.unit)
        for row in np.flatnonzero(is_far(deviate**2, events[0])).tolist():
            frame = frame_of(self.design.basis, self.design.weigh(columns.values[row, :1]))
            deviate[[row]], likeliest[[row]] = laws.corrected(frame, deviate[[row]])
        return deviate, likeliest

    def estimates(self, columns: Columns, fit: Fit) -> tuple[Estimates, np.ndarray]:
        """And the lines' deviates."""
        deviate, likeliest = self.deviates(columns, fit)
        estimates = self.rough(columns, fit, likeliest)
        if columns.dosages is None:
            per_unit = columns.linear[:, 0].std(axis=1)
        else:
            per_unit = 1 / np.maximum(columns.unit, 1e-9)
        is_large = estimates.are_large(deviate, per_unit) & self._needs_samples(columns)
        for column, row in np.argwhere(is_large).tolist():
            self._refit(columns, column, row, estimates)
        return estimates, deviate

    def _needs_samples(self, columns: Columns) -> bool:
        return True

    def _refit(self, columns: Columns, column: int, row: int, estimates: Estimates) -> None:
        used = columns.take([row]).present()[0]
        own = columns.values[row, : column + 1][:, used]
        beta, se = self.model.firth(own, used, estimates.beta[0, row])
        estimates.beta[column, row], estimates.se[column, row] = beta[-1], se[-1]

    def fit_lines(self, lines: Columns) -> Fit:
        count = lines.values.shape[1]
        return ScoreTest(self.tested).from_columns(lines, Levels((count,), (1.0,), count))[0]

    def second_slope(self, fit: Fit, columns: Columns | None) -> tuple[np.ndarray, np.ndarray]:
        estimates = Estimates.one_step(fit)
        is_clear = (np.sum(fit.components**2, axis=0) > _HIT) & ~np.isnan(estimates.se).any(axis=0)
        estimates.beta[0] = 0  # a rare variant's first step overshoots
        if columns is not None:
            for row in np.flatnonzero(is_clear).tolist():
                self._refit(columns, 1, row, estimates)
        return estimates.beta[1], estimates.se[1]


def _statistics(fit: Fit, estimates: Estimates, deviate: np.ndarray) -> Statistics:
    (beta, *departure), (se, *error) = estimates.beta, estimates.se
    tested = np.where(np.isnan(se), np.nan, 1.0)
    # The SE that gives the p-value back, as meta-analyses assume. Near zero that is no SE.
    back = np.abs(beta) / np.maximum(np.abs(deviate), 1e-300)
    return {
        "BETA_LIN": beta,
        "SE_LIN": np.where(
            np.abs(deviate) > 2,
            np.maximum(back, se / 4),
            np.clip(back, se / _SE_RANGE, se * _SE_RANGE),
        ),
        "F_LIN": fit.components[0] ** 2 * tested,
        "LOG_P_LIN": log_p_of(deviate) * tested,
        **dict(zip(("BETA_DOM", "SE_DOM"), (*departure, *error))),
    }
