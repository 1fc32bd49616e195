"""P_NONLIN: the curved levels, with the line moved into the null model.

It must stay uniform when the effect is straight on the trait's own scale. Scoring bends such an
effect, so a strong line is taken out of the trait before the scoring; and a wild feature value
decides the line by itself, so those samples are left out.
"""

import numpy as np

from sqlr_cli.stats.basis import project_off
from sqlr_cli.stats.design import Fit, Missing, fit_columns
from sqlr_cli.stats.levels import Levels, best_level, line_share
from sqlr_cli.stats.null_model import NullModel
from sqlr_cli.stats.sieves import Columns, Sieve

_STRONG = 0.2  # n R2^2: about the noncentrality that scoring can lend to a curve
_FULL_DISTORTION = 0.05  # a nearly normal trait is hardly bent, and needs a stronger line
_CERTAIN_LINE = 30.0  # a chi-square that chance gives once in twenty million
_REWEIGHTED_SHARE = 0.1
_SMALL_P = 1e-3
_SLOPE_ROUNDS = 12
_SLOPE_TOLERANCE = 0.2  # the line that may remain, in standard errors
_TAIL_SHARE = 0.02
_WILD_DISTANCE = 0.5  # beyond the central range, in lengths of that range


def log_p_curved(fit: Fit, levels: Levels) -> np.ndarray:
    if levels.ends[-1] == levels.lines:
        return np.full(len(fit.nu), np.nan)
    return best_level(fit.without_lines(levels.lines), levels.curved()).log_p


def has_strong_line(model: NullModel, fit: Fit, lines: int = 1) -> np.ndarray:
    if model.steps.raw_residuals:
        return np.zeros(len(fit.nu), bool)
    bend = min(1.0, model.distortion / _FULL_DISTORTION)
    return (fit.nu * line_share(fit, lines) ** 2 * bend > _STRONG) & fit.pivots[lines:].any(axis=0)


def fit_for_curves(
    model: NullModel, sieve: Sieve, values: np.ndarray, columns: Columns, scored: Fit
) -> Fit:
    """`scored`, redone for the features that have wild values or a strong line."""
    fit = _without_strong_lines(model, columns, scored, sieve.levels)
    if not sieve.is_genotype:
        wild = wild_values(values)
        if len(rows := np.flatnonzero(wild.any(axis=1))):
            tame = sieve.columns(np.where(wild[rows], np.nan, values[rows]))
            refit = fit_columns(model.scored, tame.values, tame.missing)
            fit.table[:, rows] = _without_strong_lines(model, tame, refit, sieve.levels).table
    return fit


def _without_strong_lines(model: NullModel, columns: Columns, scored: Fit, levels: Levels) -> Fit:
    table = scored.table.copy()
    if len(rows := np.flatnonzero(has_strong_line(model, scored))):
        strong = columns.take(rows)
        plain = Fit(scored.table[:, rows])
        shares, lines = line_share(plain), strong.values[:, 0]
        refit = fit_without_lines(model, strong.values, strong.missing, lines, shares)
        # Taking out a line that is only chance bends a skewed trait in turn. So while the line is
        # in doubt, a small p-value must hold both ways.
        in_doubt = plain.nu * shares < _CERTAIN_LINE
        bound = np.minimum(log_p_curved(plain, levels), np.log(_SMALL_P))
        table[:, rows] = np.where(
            in_doubt & (log_p_curved(refit, levels) < bound), plain.table, refit.table
        )
    return Fit(table)


def fit_without_lines(
    model: NullModel, columns: np.ndarray, missing: Missing, lines: np.ndarray, shares: np.ndarray
) -> Fit:
    """Fit each sieve to the trait less its line, which explains a share of the residual."""
    scores, slopes = _scores_without_line(model, lines)
    fit = fit_columns(model.scored, columns, missing, scores)
    # The weights were fitted to residuals that held the line.
    for row in np.flatnonzero(shares > _REWEIGHTED_SHARE).tolist() if model.variance else ():
        design = model.reweighted(model.untied - slopes[row] * lines[row])
        fit.table[:, [row]] = fit_columns(design, columns[[row]], missing.take([row])).table
    return fit


def _scores_without_line(model: NullModel, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the slopes that leave the scores uncorrelated with the lines, by guarded secants."""
    directions = project_off(model.scored.basis, model.scored.weigh(lines))
    lengths = np.linalg.norm(directions, axis=1)
    directions /= lengths[:, None]
    scores = np.tile(model.scored.residual, (len(lines), 1))
    left = _t_statistics(scores, directions)
    quartiles = np.quantile(model.own_residual, [0.25, 0.75])
    slope = np.zeros(len(lines))
    step = left / np.sqrt(1 + left**2 / lines.shape[1]) * np.ptp(quartiles) / 1.349 / lengths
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
        scores[rows] = model.rescore(model.untied - slope[:, None] * lines[rows])
        left = _t_statistics(scores[rows], directions[rows])
        with np.errstate(divide="ignore", invalid="ignore"):
            step = step * np.clip(left / (before - left), -4, 4)
        again = np.abs(left) > _SLOPE_TOLERANCE
        rows, slope, step, left, low, high = (
            x[again] for x in (rows, slope, step, left, low, high)
        )
        if not len(rows):
            break
    return scores, slopes


def _t_statistics(scores: np.ndarray, directions: np.ndarray) -> np.ndarray:
    along = np.einsum("ij,ij->i", scores, directions)
    total = np.einsum("ij,ij->i", scores, scores)
    return along / np.sqrt(np.maximum(total - along**2, 1e-12) / scores.shape[1])


def wild_values(values: np.ndarray) -> np.ndarray:
    """Mark the values far beyond the central 96% of their row: past 4 SDs for a normal feature."""
    ordered = np.sort(values, axis=1)
    last = np.maximum(np.count_nonzero(values == values, axis=1) - 1, 0)
    inner = np.minimum(np.ceil(_TAIL_SHARE * last).astype(int), last)
    rows = np.arange(len(values))
    low, high = ordered[rows, inner], ordered[rows, last - inner]
    margin = np.where(high > low, _WILD_DISTANCE * (high - low), np.inf)
    return (values < (low - margin)[:, None]) | (values > (high + margin)[:, None])
