"""From nested fits to tests. Every kind of feature ends here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.design import Fit
from sqlr_cli.algebra.laws import log_p_of_best, log_share_tail

CHI_SQUARE_NU = 1e8  # with so many residual df, a level's Beta law is the chi-square law
_PERFECT_FIT = 1e-10  # the least share of the residual that a fit is taken to leave


@dataclass(frozen=True)
class Levels:
    """Nested sets of sieve columns: where each ends, and its share of the error rate.

    The first `lines` columns are straight in the features. In a sieve that `is_crossed`, they are
    the features' own columns, and the rest are products with those.
    """

    ends: tuple[int, ...]
    weights: tuple[float, ...]
    lines: int = 1
    is_crossed: bool = False

    @classmethod
    def merged(
        cls, ends: Sequence[int], weights: Sequence[float], lines: int, is_crossed: bool = False
    ) -> Levels:
        """Levels that end at the same column are one, with the weights of both."""
        merged = dict.fromkeys(ends, 0.0)
        for end, weight in zip(ends, weights):
            merged[end] += weight
        return cls(tuple(merged), tuple(merged.values()), lines, is_crossed)

    def curved(self) -> Levels:
        """The levels that remain when the lines are in the null model."""
        kept = [(e - self.lines, w) for e, w in zip(self.ends, self.weights) if e > self.lines]
        total = sum(weight for _, weight in kept)
        return Levels(tuple(e for e, _ in kept), tuple(w / total for _, w in kept), lines=0)


LINE = Levels((1,), (1.0,))
GENOTYPE = Levels((1, 2), (0.6, 0.4))
CONTINUOUS = Levels((1, 2, 4, 8), (0.6, 0.15, 0.15, 0.1))


@dataclass(frozen=True)
class Best:
    """Each feature's log p-value, with the df and the share explained of its best level."""

    log_p: np.ndarray
    df: np.ndarray
    share: np.ndarray


def as_fit(scores: np.ndarray) -> Fit:
    """Of independent normal deviates [column, feature]. NaN is a column that adds no rank."""
    rest = np.outer([CHI_SQUARE_NU, CHI_SQUARE_NU, 1], np.ones(scores.shape[1]))
    return Fit(np.vstack([~np.isnan(scores), np.nan_to_num(scores), rest]))


def best_level(fit: Fit, levels: Levels) -> Best:
    """Take t = min p_k / w_k over the usable levels. A feature without one gets NaN."""
    ends = np.array(levels.ends) - 1
    explained, left = _split_sum_of_squares(fit)
    dfs = _running_sums(fit.pivots > 0)[ends].astype(int)
    usable = (dfs > 0) & (2 * dfs <= fit.nu) & (left[0] > 0)
    usable[1:] &= dfs[1:] > dfs[:-1]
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


def log_p_curved(fit: Fit, levels: Levels) -> np.ndarray:
    """Of the levels above the lines, with those in the null model."""
    if levels.ends[-1] == levels.lines:
        return np.full(len(fit.nu), np.nan)
    return best_level(fit.without_lines(levels.lines), levels.curved()).log_p


def less_curved(first: Fit, second: Fit, levels: Levels) -> Fit:
    """For each feature, the fit with the larger `log_p_curved`."""
    is_first = log_p_curved(first, levels) > log_p_curved(second, levels)
    return Fit(np.where(is_first, first.table, second.table))


def joint_f_test(fit: Fit, lines: int) -> tuple[np.ndarray, np.ndarray]:
    """F and log p of the first columns together."""
    explained, left = (part[lines - 1] for part in _split_sum_of_squares(fit))
    df = np.count_nonzero(fit.pivots[:lines], axis=0)
    odds = explained / np.where((df > 0) & (fit.nu > df) & (left > 0), left, np.nan)
    return odds * (fit.nu - df) / np.maximum(df, 1), log_share_tail(odds, df, fit.nu)


def residual_variance(fit: Fit, columns: int) -> np.ndarray:
    """With the first columns fitted."""
    return _split_sum_of_squares(fit)[1][columns - 1] / np.maximum(fit.nu - columns, 1)


def line_share(fit: Fit, lines: int = 1) -> np.ndarray:
    """The share of the null residual that the lines explain, less what the extra ones get free."""
    explained, left = (part[lines - 1] for part in _split_sum_of_squares(fit))
    share = explained / np.maximum(explained + left, np.finfo(float).tiny)
    return np.maximum(share - (lines - 1) / np.maximum(fit.nu, 1), 0)


def deviates(fit: Fit) -> np.ndarray:
    """[column, feature]: each one's test given those before it, as a signed normal deviate.

    This is Wallace's approximation to the t law. It is NaN for a column that adds no rank.
    """
    left, kept = _split_sum_of_squares(fit)[1], fit.pivots > 0
    nu = np.maximum(fit.nu - _running_sums(kept) - 0.5, 0)
    squares = nu * np.log1p(fit.components**2 / np.maximum(left, np.finfo(float).tiny))
    return np.where(kept, np.copysign(np.sqrt(squares), fit.components), np.nan)


def _split_sum_of_squares(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """What the first 1, 2, ... columns explain, and what they leave."""
    explained = _running_sums(fit.components**2)
    total = explained[-1] + fit.residual_ss
    return explained, np.maximum(total - explained, _PERFECT_FIT * total)


def _running_sums(rows: np.ndarray) -> np.ndarray:
    """NumPy's cumsum is slow down a few long rows."""
    if len(rows) > rows.shape[1]:
        return np.cumsum(rows, axis=0, dtype=float)
    sums = rows.astype(float)
    for above, row in zip(sums, sums[1:]):
        row += above
    return sums


def _group_columns(table: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each distinct column of small integers, and where it stands."""
    if (table == table[:, :1]).all():
        return [(table[:, 0], np.arange(table.shape[1]))] if table.size else []
    keys = np.ravel_multi_index(tuple(table), (int(table.max(initial=0)) + 1,) * len(table))
    groups = [np.flatnonzero(keys == key) for key in np.unique(keys)]
    return [(table[:, rows[0]], rows) for rows in groups]
