"""From nested fits to tests. Every kind of feature ends here."""

from dataclasses import dataclass

import numpy as np

from sqlr_cli.stats.design import Fit
from sqlr_cli.stats.laws import log_p_of_best, log_share_tail

_PERFECT_FIT = 1e-10  # the least share of the residual that a fit is taken to leave


@dataclass(frozen=True)
class Levels:
    """Nested sets of sieve columns: where each ends, and its share of the error rate."""

    ends: tuple[int, ...]
    weights: tuple[float, ...]

    def without_line(self) -> "Levels":
        rest = sum(self.weights[1:])
        return Levels(
            tuple(e - 1 for e in self.ends[1:]), tuple(w / rest for w in self.weights[1:])
        )


LINE = Levels((1,), (1.0,))
GENOTYPE = Levels((1, 2), (0.6, 0.4))
CONTINUOUS = Levels((1, 2, 4, 8), (0.6, 0.15, 0.15, 0.1))


@dataclass(frozen=True)
class Best:
    """Each feature's log p-value, with the df and the share explained of its best level."""

    log_p: np.ndarray
    df: np.ndarray
    share: np.ndarray


def best_level(fit: Fit, levels: Levels) -> Best:
    """Take t = min p_k / w_k over the usable levels. A feature without one gets NaN."""
    ends = np.array(levels.ends) - 1
    explained, left = _split_sum_of_squares(fit)
    dfs = np.cumsum(fit.pivots > 0, axis=0)[ends]
    usable = (np.diff(dfs, axis=0, prepend=0) > 0) & (2 * dfs <= fit.nu) & (left[0] > 0)
    dfs = dfs * usable
    best = Best(*np.full((3, len(fit.nu)), np.nan))
    for pattern, rows in _group_columns(dfs):
        kept = np.flatnonzero(pattern)
        if not len(kept):
            continue
        weights = np.array(levels.weights)[kept]
        weights[-1] += 1 - weights.sum()  # a dropped level's weight goes to the highest one left
        cells = np.ix_(ends[kept], rows)
        odds, nu = explained[cells] / left[cells], fit.nu[rows]
        log_t = log_share_tail(odds, pattern[kept, None], nu) - np.log(weights)[:, None]
        chosen = np.argmin(log_t, axis=0), np.arange(len(rows))
        law = tuple(pattern[kept].tolist()), tuple(weights.tolist())
        best.log_p[rows] = log_p_of_best(log_t[chosen], *law, nu)
        best.df[rows] = pattern[kept][chosen[0]]
        best.share[rows] = odds[chosen] / (1 + odds[chosen])
    return best


def f_test(fit: Fit) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The first column's slope, its standard error, F and log p."""
    explained, left = _split_sum_of_squares(fit)
    testable = (fit.pivots[0] > 0) & (fit.nu >= 2) & (left[0] > 0)
    pivot, residual = (np.where(testable, x, np.nan) for x in (fit.pivots[0], left[0]))
    odds = explained[0] / residual
    se = np.sqrt(residual / (fit.nu - 1)) / pivot
    return fit.components[0] / pivot, se, odds * (fit.nu - 1), log_share_tail(odds, 1, fit.nu)


def line_share(fit: Fit) -> np.ndarray:
    """The share of the null residual that the first column explains."""
    explained, left = _split_sum_of_squares(fit)
    return explained[0] / np.maximum(explained[0] + left[0], np.finfo(float).tiny)


def _split_sum_of_squares(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """What the first 1, 2, ... columns explain, and what they leave."""
    explained = np.cumsum(fit.components**2, axis=0)
    total = explained[-1] + fit.residual_ss
    return explained, np.maximum(total - explained, _PERFECT_FIT * total)


def _group_columns(table: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each distinct column of small integers, and where it stands."""
    keys = np.ravel_multi_index(tuple(table), (int(table.max(initial=0)) + 1,) * len(table))
    groups = [np.flatnonzero(keys == key) for key in np.unique(keys)]
    return [(table[:, rows[0]], rows) for rows in groups]
