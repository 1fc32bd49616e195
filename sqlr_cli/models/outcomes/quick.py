"""The null models of many outcomes of the same samples, fitted together.

An outcome becomes its normal scores, loses the covariates, and is scored again. That is all that
its full model would do, unless it is tied or follows curves of the covariates. So a small p-value
with a sign of either is marked as in doubt, for the full model to confirm.
"""

import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sqlr_cli.algebra.basis import new_directions, project_off, standardise
from sqlr_cli.algebra.design import Fit
from sqlr_cli.algebra.genotype_sieve import Statistics
from sqlr_cli.algebra.growth import GrowingBasis
from sqlr_cli.algebra.levels import (
    best_level,
    deviates,
    joint_f_test,
    log_p_curved,
    residual_variance,
)
from sqlr_cli.algebra.predictor import PredictorSieve
from sqlr_cli.algebra.scores import doubled_ranks, normal_scores, score_of_doubled_rank
from sqlr_cli.algebra.terms import Covariate, linear_basis
from sqlr_cli.models.outcomes.frame import Frame

if TYPE_CHECKING:
    from sqlr_cli.models.outcomes.correlation import Correlation

IN_DOUBT, DEVIATES = "_IN_DOUBT", "_DEVIATES"  # among the statistics

_TIED_SHARE, _LEAST_TIED = 0.05, 3  # of the samples, at one value
_STRONG_LINE = 15.0  # a chi-square
_NOTABLE, _NOTABLE_IF_TIED = np.log(0.002), np.log(0.02)
_TOLERATED_ERROR = 0.03  # as a share of log p
_NOISIER = 1.1  # a ratio of variances
_GROWING_COLUMNS = 4
_SUSPECTS = 32
_CLEAR_TERM = 7.0  # a chi-square
_TOLERATED_BIAS = 0.4  # in standard errors


@dataclass(frozen=True)
class Setting:
    """Of some samples. The rows that it has `grown` by are SQLR's alone."""

    sieve: PredictorSieve
    covariates: tuple[Covariate, ...]
    raw_residuals: bool
    grown: np.ndarray

    @functools.cached_property
    def basis(self) -> np.ndarray:
        return linear_basis(self.covariates, self.sieve.columns.shape[1])[0]

    @functools.cached_property
    def sqlr_basis(self) -> np.ndarray:
        if not len(self.grown):
            return self.basis
        return np.vstack([self.basis, new_directions(self.basis, self.grown)[0]])

    @functools.cached_property
    def start(self) -> GrowingBasis:
        start = GrowingBasis.of(self.covariates, self.basis.shape[1])
        if len(self.grown):
            start.take("what the predictor follows", self.grown)
        return start

    def with_confounders(self) -> Setting:
        """With the covariates' curves and products that the predictor clearly follows.

        Any outcome that follows them too would seem to follow the predictor.
        """
        start = self.start.copy()
        for column in self.sieve.columns[:_GROWING_COLUMNS]:
            start.grow(column, lambda _, count: 0.05 / count / _GROWING_COLUMNS)
        return dataclasses.replace(self, grown=start.basis[len(self.start.basis) :])


class QuickModels:
    """`correlation` is that beside the lines."""

    def __init__(self, setting: Setting, correlation: Correlation | None) -> None:
        self.setting, self._levels = setting, setting.sieve.levels
        self._of_lines = correlation
        self._of_sieve = correlation and correlation.beside_curves(setting.sieve)

    def _frames(
        self, rows: np.ndarray, is_linear: bool = False
    ) -> Iterator[tuple[np.ndarray | slice, Frame]]:
        """Each with the numbers of the rows that it serves."""
        setting, lines = self.setting, self._levels.lines
        basis, columns, correlation = (
            (setting.basis, setting.sieve.lines, self._of_lines)
            if is_linear
            else (setting.sqlr_basis, setting.sieve.columns, self._of_sieve)
        )
        if correlation is None:
            yield slice(None), Frame(basis, columns, lines)
            return
        for own, whitening in correlation.divided(rows):
            yield own, Frame(basis, correlation.columns, lines, whitening, correlation.df_share)

    def linear(self, y: np.ndarray, sd: np.ndarray) -> Statistics:
        """The F-test of standardised values. `SLOPES` are [line, row], for a unit of each line."""
        lines = self._levels.lines
        (f, log_p, se), slopes = np.empty((3, len(y))), np.full((min(lines, 2), len(y)), np.nan)
        for own, frame in self._frames(y, is_linear=True):
            fit = frame.fit(frame.adjusted(y[own]))
            f[own], log_p[own] = joint_f_test(fit, lines)
            se[own] = np.sqrt(residual_variance(fit, lines)) / (fit.pivots[0, 0] or np.nan)
            if lines <= 2 and fit.pivots.all():
                slopes[:, own] = np.linalg.solve(frame.triangle, fit.components)
        return {"F_LIN": f, "LOG_P_LIN": log_p, "SLOPES": slopes * sd, "SE": se * sd}

    def sqlr(self, values: np.ndarray) -> Statistics:
        n, is_raw = values.shape[1], self.setting.raw_residuals
        ranks = doubled_ranks(values)
        scaled = standardise(values) if is_raw else score_of_doubled_rank(n)[ranks]
        # The ranks' sum of squares falls by a third of t^3 - t for a tie of t.
        cubes = n**3 - 3 * (np.einsum("ij,ij->i", ranks, ranks) - n * (n - 1.0) ** 2)
        is_tied = cubes - n > max(_TIED_SHARE * n, _LEAST_TIED) ** 3
        names = ("LR", "DF", "LOG_P", "LOG_P_NONLIN", IN_DOUBT)
        found = np.empty((len(names) + len(self.setting.sieve.columns) + 1, len(values)))
        for own, frame in self._frames(scaled):
            found[:, own] = self._tests(frame, values[own], scaled[own], is_tied[own])
        statistics = dict(zip(names, found)) | {DEVIATES: (scores := found[len(names) : -1])}
        if len(strong := np.flatnonzero(found[-1])):
            fit, lines = self._beside_lines(standardise(values[strong])), self._levels.lines
            statistics["LOG_P_NONLIN"][strong] = log_p_curved(fit, self._levels)
            scores[lines:, strong] = deviates(fit)[lines:]
        return statistics

    def _tests(
        self, frame: Frame, values: np.ndarray, scaled: np.ndarray, is_tied: np.ndarray
    ) -> list[np.ndarray]:
        """The statistics, the deviates, and last the marks of the strong lines."""
        levels, residuals = self._levels, frame.adjusted(scaled)
        # Among tied values, the ranks of residuals would be those of the covariates.
        is_smooth = ~is_tied & (not self.setting.raw_residuals)
        residuals[is_smooth] = _scored(frame.design.basis, residuals[is_smooth])
        fit, factors = self._guarded(frame, residuals, is_smooth)
        best, log_p_curves = best_level(fit, levels), log_p_curved(fit, levels)
        notable = np.fmin(best.log_p, log_p_curves) < np.where(is_tied, _NOTABLE_IF_TIED, _NOTABLE)
        rows, doubts = np.flatnonzero(notable & (not self.setting.raw_residuals)), 0.0 * notable
        if len(rows):
            spreads = is_tied[rows] & (factors[:, rows] > 1).any(axis=0)
            tails = self._has_long_tail(frame, fit.take(rows), residuals[rows])
            doubts[rows] = spreads | tails | self._is_confounded(frame, residuals[rows])
            rows = rows[is_smooth[rows]]
            best.log_p[rows] = np.fmax(best.log_p[rows], self._if_noisier(frame, values[rows]))
        strong = is_smooth & self._has_strong_line(fit)
        found = [scaled.shape[1] * best.share, best.df, best.log_p, log_p_curves, doubts]
        return [*found, *deviates(fit), strong]

    def _guarded(
        self, frame: Frame, residuals: np.ndarray, is_smooth: np.ndarray
    ) -> tuple[Fit, np.ndarray]:
        """A noisy minority must not pass for a different one. Also gives the variances' factors."""
        fit, factors = frame.fit(residuals), frame.spread_factors(residuals)
        fit.components[:] = np.where(
            is_smooth & (factors > 1), frame.as_welch(fit, factors), fit.components
        )
        return fit, factors

    def _if_noisier(self, frame: Frame, values: np.ndarray) -> np.ndarray:
        """Log P on the outcome's own scale, if a minority bears on the line and is the noisier.

        Ranks hide that just when it matters: the minority then has the highest ones, side by side.
        """
        residuals = frame.adjusted(standardise(values))
        fit, factors = self._guarded(frame, residuals, np.ones(len(values), bool))
        is_noisier = ((factors > _NOISIER) & frame.rests_on_few)[: frame.lines].any(axis=0)
        return np.where(is_noisier, best_level(fit, self._levels).log_p, np.nan)

    def _has_strong_line(self, fit: Fit) -> np.ndarray:
        f = joint_f_test(fit, lines := self._levels.lines)[0]
        return (f * lines > _STRONG_LINE) & fit.pivots[lines:].any(axis=0)

    def _beside_lines(self, values: np.ndarray) -> Fit:
        """For P_NONLIN. Scoring would bend a line that is straight on the outcome's own scale."""
        table = np.empty((2 * len(self.setting.sieve.columns) + 3, len(values)))
        for own, frame in self._frames(values):
            known = np.vstack([frame.design.basis, frame.units[: frame.lines]])
            scores = _scored(known, project_off(known, frame.design.weigh(values[own])))
            table[:, own] = self._guarded(frame, scores, np.ones(len(scores), bool))[0].table
        return Fit(table)

    def _has_long_tail(self, frame: Frame, fit: Fit, residuals: np.ndarray) -> np.ndarray:
        """By the first terms of the Edgeworth series, along the lines and along the curves."""
        sd = np.maximum(residuals.std(axis=1), 1e-300)
        errors = standardise(project_off(frame.units, residuals) + residuals)
        skew, excess = np.mean(errors**3, axis=1), np.mean(errors**4, axis=1) - 3
        is_long = np.zeros(len(residuals), bool)
        for part in (slice(frame.lines), slice(frame.lines, None)):
            along, z = (
                frame.directions(fit, part),
                np.linalg.norm(fit.components[part], axis=0) / sd,
            )
            third, fourth = np.sum(along**3, axis=1), np.sum(along**4, axis=1) - 3 / along.shape[1]
            error = skew * third * z**3 / 6 + excess * fourth * z**4 / 24
            is_long |= error > _TOLERATED_ERROR * z**2 / 2 + 0.05
        return is_long

    def _is_confounded(self, frame: Frame, residuals: np.ndarray) -> np.ndarray:
        """Whether the outcome clearly follows curves or products that go with the sieve."""
        if not len(suspects := self._suspects):
            return np.zeros(len(residuals), bool)
        suspects = standardise(frame.adjusted(suspects)) / np.sqrt(residuals.shape[1])
        shared = suspects @ frame.units.T
        left = np.maximum(1 - np.sum(shared**2, axis=1), 1e-3)
        scores = standardise(project_off(frame.units, residuals)) @ suspects.T / np.sqrt(left)
        biases = np.abs(scores) * np.sqrt((1 - left) / left)
        # Where the sieve nearly spans a term, the outcome cannot say which of them it follows.
        return (((scores**2 > _CLEAR_TERM) | (left < 0.5)) & (biases > _TOLERATED_BIAS)).any(axis=1)

    @functools.cached_property
    def _suspects(self) -> np.ndarray:
        """The terms by which a mean may grow that go most with the sieve."""
        start, sieve = self.setting.start, self.setting.sieve
        shares = start.shares_of(Frame(start.basis, sieve.columns, sieve.levels.lines).units)
        terms = [start.candidates.terms[i] for i in np.argsort(-shares)[:_SUSPECTS] if shares[i]]
        return np.vstack([sieve.columns[:0], *map(start.candidates.values, terms)])


def _scored(basis: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    return project_off(basis, normal_scores(residuals))
