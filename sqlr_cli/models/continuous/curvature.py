"""SQLR's fits for a continuous trait: for P, and for P_NONLIN with the line in the null model.

P_NONLIN must stay uniform when the effect is straight on the trait's own scale. Scoring bends such
an effect, so a strong line is taken out of the trait before the scoring.
"""

from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.basis import project_off
from sqlr_cli.algebra.design import Design, Fit, fit_columns
from sqlr_cli.algebra.levels import Levels, deviates, less_curved, line_share, log_p_curved
from sqlr_cli.algebra.sieves import Columns
from sqlr_cli.models.continuous.normal import NormalModel
from sqlr_cli.models.continuous.residuals import robust_sd
from sqlr_cli.models.continuous.spread import spread_changes

_STRONG = 0.2  # n R2^2: about the noncentrality that scoring can lend to a curve
_FULL_DISTORTION = 0.05  # a nearly normal trait is hardly bent, and needs a stronger line
_CERTAIN_LINE = 30.0  # a chi-square that chance gives once in twenty million
_NOTABLE_SHARE = 0.005  # of a line that may bring a change of spread
_NOTABLE_CURVE = 15.0  # a chi-square, beyond two for each further df
_REWEIGHTED_SHARE = 0.1
_SMALL_P = 1e-3
_DOUBTFUL, _WORTH_A_CHECK = 0.01, 0.05
CLEAR_LINE = 8.0  # a chi-square, from which a main effect could make an interaction
_SLOPE_ROUNDS = 12
_SLOPE_TOLERANCE = 0.2  # the line that may remain, in standard errors


@dataclass(frozen=True)
class NormalTest:
    model: NormalModel
    samples_per_event = 0.0

    @property
    def design(self) -> Design:
        return self.model.scored

    def from_sums(self, fit: Fit, lister: object) -> tuple[Fit, Fit, np.ndarray]:
        return fit, fit, self._has_strong_line(fit, 1) | self._may_change_spread(fit, 1)

    def from_columns(self, columns: Columns, levels: Levels) -> tuple[Fit, Fit]:
        scored = fit_columns(self.design, columns.values, columns.missing)
        strong = self._has_strong_line(scored, levels.lines)
        doubtful = self._may_change_spread(scored, levels.lines)
        if (
            levels.is_crossed
        ):  # scoring lends products a share of the line itself, not of its square
            doubtful = self._can_bend(scored, levels.lines)
            doubtful &= log_p_curved(scored, levels) < np.log(_WORTH_A_CHECK)
            strong = doubtful & (scored.nu * line_share(scored, levels.lines) > CLEAR_LINE)
        curved = Fit(scored.table.copy())
        if len(rows := np.flatnonzero(strong | doubtful)):
            again = self._for_curves(columns.take(rows), scored.take(rows), strong[rows], levels)
            curved.table[:, rows] = again.table
        return scored, less_curved(scored, curved, levels) if levels.is_crossed else curved

    def from_carriers(self, columns: object, fit: Fit) -> np.ndarray:
        return deviates(fit)[0]

    def likelihood_ratio(self, fit: Fit, n: np.ndarray, share: np.ndarray) -> np.ndarray:
        return n * share

    def _can_bend(self, fit: Fit, lines: int) -> np.ndarray:
        return np.logical_and(fit.pivots[lines:].any(axis=0), not self.model.summary.raw_residuals)

    def _has_strong_line(self, fit: Fit, lines: int) -> np.ndarray:
        bend = min(1.0, self.model.distortion / _FULL_DISTORTION)
        return (fit.nu * line_share(fit, lines) ** 2 * bend > _STRONG) & self._can_bend(fit, lines)

    def _may_change_spread(self, fit: Fit, lines: int) -> np.ndarray:
        line = line_share(fit, lines) > np.maximum(_NOTABLE_SHARE, _CERTAIN_LINE / (fit.nu + 1))
        squares = fit.components[lines:] ** 2 * fit.nu / np.maximum(fit.residual_ss, 1e-300)
        curve = np.cumsum(squares - 2, axis=0).max(axis=0, initial=0) + 2 > _NOTABLE_CURVE
        return (line | curve) & self._can_bend(fit, lines)

    def _for_curves(self, columns: Columns, fit: Fit, strong: np.ndarray, levels: Levels) -> Fit:
        model, scores = self.model, np.tile(self.design.residual, (len(strong), 1))
        if len(rows := np.flatnonzero(strong)):
            refit, scores[rows] = _without_lines(model, columns.take(rows), fit.take(rows), levels)
            fit.table[:, rows] = refit.table
        step = model.variance.step
        for row in np.flatnonzero(spread_changes(self.design, columns, scores, step)).tolist():
            own = model.on_own_scale.fit(columns.take([row]), levels.lines)
            # Means are at the mercy of a few values, so they may clear a feature but not accuse it.
            bound = min(log_p_curved(fit.take([row]), levels)[0], np.log(_DOUBTFUL))
            if not log_p_curved(own, levels)[0] < bound:
                fit.table[:, [row]] = own.table
        return fit


def _without_lines(
    model: NormalModel, columns: Columns, plain: Fit, levels: Levels
) -> tuple[Fit, np.ndarray]:
    """Fit each sieve to the scores of the trait less its line, and give those scores."""
    lines, shares = fitted_lines(model.scored, columns, levels), line_share(plain, levels.lines)
    scores, slopes = _scores_without_line(model, lines)
    fit = fit_columns(model.scored, columns.values, columns.missing, scores)
    # The weights were fitted to residuals that held the line.
    is_weighted = model.scored.weight is not None
    for row in np.flatnonzero(is_weighted & (shares > _REWEIGHTED_SHARE)).tolist():
        design, one = model.reweighted(model.trait - slopes[row] * lines[row]), columns.take([row])
        fit.table[:, [row]] = fit_columns(design, one.values, one.missing).table
    # Taking out a line that is only chance bends a skewed trait in turn. So while the line is in
    # doubt, a small p-value must hold both ways.
    in_doubt = plain.nu * shares < _CERTAIN_LINE
    bound = np.minimum(log_p_curved(plain, levels), np.log(_SMALL_P))
    keeps_plain = in_doubt & (log_p_curved(fit, levels) < bound)
    return Fit(np.where(keeps_plain, plain.table, fit.table)), scores


def fitted_lines(design: Design, columns: Columns, levels: Levels) -> np.ndarray:
    """Each sieve's line. Of several, their fitted combination."""
    lines = columns.values[:, : levels.lines]
    if levels.lines == 1:
        return lines[:, 0]
    adjusted = project_off(design.basis, design.weigh(lines))
    inverse = np.linalg.pinv(adjusted @ adjusted.swapaxes(1, 2), 1e-10, hermitian=True)
    return np.sum(inverse @ (adjusted @ design.residual)[:, :, None] * lines, axis=1)


def _scores_without_line(model: NormalModel, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the slopes that leave the scores uncorrelated with the lines, by guarded secants."""
    directions = project_off(model.scored.basis, model.scored.weigh(lines))
    lengths = np.linalg.norm(directions, axis=1)
    directions /= lengths[:, None]
    scores = np.tile(model.scored.residual, (len(lines), 1))
    left = _t_statistics(scores, directions)
    slope = np.zeros(len(lines))
    step = left / np.sqrt(1 + left**2 / lines.shape[1]) * robust_sd(model.own_residual) / lengths
    low, high = np.full(len(lines), -np.inf), np.full(len(lines), np.inf)
    rows, slopes = np.arange(len(lines)), slope.copy()
    for _ in range(_SLOPE_ROUNDS):
        low, high = np.where(left > 0, slope, low), np.where(left > 0, high, slope)
        with np.errstate(invalid="ignore"):
            inside = (slope + step > low) & (slope + step < high)
            fallback = np.where(np.isfinite(high - low), (low + high) / 2 - slope, slope)
        step = np.where(inside, step, fallback)
        slope, before = slope + step, left
        slopes[rows] = slope
        scores[rows] = model.rescore(model.trait - slope[:, None] * lines[rows])
        left = _t_statistics(scores[rows], directions[rows])
        with np.errstate(divide="ignore", invalid="ignore"):
            step = step * np.clip(left / (before - left), -4, 4)
        rows = rows[again := np.abs(left) > _SLOPE_TOLERANCE]
        slope, step, left, low, high = (x[again] for x in (slope, step, left, low, high))
        if not len(rows):
            break
    return scores, slopes


def _t_statistics(scores: np.ndarray, directions: np.ndarray) -> np.ndarray:
    along = np.einsum("ij,ij->i", scores, directions)
    total = np.einsum("ij,ij->i", scores, scores)
    return along / np.sqrt(np.maximum(total - along**2, 1e-12) / scores.shape[1])
