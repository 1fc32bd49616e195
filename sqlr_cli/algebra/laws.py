"""Null laws: of one level's share of the residual, and of the best of several levels."""

import functools

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from sqlr_cli.kernels.tails import log_beta_tails

_NODES = 1021
_LATTICE = (1, 374, 220, 421, 149)  # a rank-1 lattice: a coordinate for each ratio of two levels
# rho is tabulated at these values of log(t max w), from about 1e-290 up to where P = 1.
_GRID = -((1 / np.linspace(0.0372, 1, 41) - 1) ** 2)
_FAR = -1e5  # rho has crept up to 1 by here
_FEW_DF = 8
_TINY = -30.0  # a log p, below which the Cauchy tail is its reciprocal
_NEARLY_ONE = -0.02  # above this log P, the quadrature's error may exceed a step of the grid

HALF_INTERVAL = 1.96  # of 95%, in standard errors


def log_share_tail(odds: ArrayLike, df: ArrayLike, nu: ArrayLike) -> np.ndarray:
    """log p of a fit that spends `df` of `nu`; `odds` is its explained over its residual part.

    The share explained is Beta(df / 2, (nu - df) / 2).
    """
    odds, df, nu = np.broadcast_arrays(odds, df, nu)
    out = np.empty(odds.size)
    flat = np.ascontiguousarray(odds, float).ravel()
    log_beta_tails(flat, np.ravel(df / 2), np.ravel((nu - df) / 2), out)
    return out.reshape(odds.shape)


def log_p_of_best(
    log_t: np.ndarray, dfs: tuple[int, ...], weights: tuple[float, ...], nu: np.ndarray
) -> np.ndarray:
    """log of the null probability that min p_k / w_k is as small as t: P = t rho(t)."""
    if len(dfs) == 1:
        return log_t
    # With few df rho is nearly free of nu, so half an octave of nu shares a table.
    per_octave = 2 if dfs[-1] <= _FEW_DF else 32
    steps = np.ceil(per_octave * np.log2(nu)).astype(int)
    log_p = np.empty_like(log_t)
    for step in np.flatnonzero(np.bincount(steps)):
        rows = steps == step
        log_p[rows] = _law(dfs, weights, 2 ** (step / per_octave)).log_p(log_t[rows])
    return np.minimum(log_p, 0)


class _Law:
    """Interpolates log rho. Nodes are computed when needed, since few sets share their law."""

    def __init__(self, dfs: tuple[int, ...], weights: tuple[float, ...], nu: float) -> None:
        self._rho = functools.partial(rho, dfs=dfs, weights=weights, nu=nu)
        self._log_t = np.r_[_FAR, _GRID - np.log(max(weights))]
        self._log_p = np.r_[_FAR, np.full(len(_GRID) - 1, np.nan), 0]

    def log_p(self, log_t: np.ndarray) -> np.ndarray:
        needed = np.zeros(len(self._log_t) + 2, bool)
        above = np.searchsorted(self._log_t, log_t, "right")
        needed[above] = needed[above + 1] = True
        self._compute(needed := needed[1:-1])
        if len(flat := np.flatnonzero(needed & (self._log_p > _NEARLY_ONE))):
            self._compute(np.arange(len(needed)) > flat[0])
        rising = np.fmin.accumulate(self._log_p[::-1])[::-1]
        return log_t + np.interp(log_t, self._log_t[needed], (rising - self._log_t)[needed])

    def _compute(self, nodes: np.ndarray) -> None:
        if len(log_t := self._log_t[nodes := nodes & np.isnan(self._log_p)]):
            self._log_p[nodes] = log_t + np.log(self._rho(np.exp(log_t)))


_law = functools.lru_cache(maxsize=1 << 14)(_Law)


def rho(t: np.ndarray, dfs: tuple[int, ...], weights: tuple[float, ...], nu: float) -> np.ndarray:
    """P / t, summed over the level k that is the first to pass its cutoff c_k.

    The ratios R_j / R_k of the nested shares are independent of R_k, so given them, level k is
    first when c_k <= R_k < min c_j R_k / R_j. Only the ratios need a quadrature.
    """
    cutoffs = [special.betainccinv(df / 2, (nu - df) / 2, w * t) for df, w in zip(dfs, weights)]
    total = np.full(len(t), weights[0])
    ceiling = np.full((len(t), _NODES), np.inf)
    for k in range(1, len(dfs)):
        ceiling = np.minimum(ceiling, cutoffs[k - 1][:, None]) / _ratios(dfs[k - 1], dfs[k], k)
        share = np.minimum(ceiling, 1)
        with np.errstate(divide="ignore"):
            log_beyond = log_share_tail(share / (1 - share), dfs[k], nu)
        first = -np.expm1(np.minimum(log_beyond - np.log(weights[k] * t)[:, None], 0))
        total += weights[k] * first.mean(axis=1)
    return total


@functools.cache
def _ratios(smaller_df: int, df: int, level: int) -> np.ndarray:
    points = (np.arange(_NODES) * _LATTICE[level - 1] % _NODES + 0.5) / _NODES
    return special.betaincinv(smaller_df / 2, (df - smaller_df) / 2, points)


def log_p_of(deviates: np.ndarray) -> np.ndarray:
    """Two-sided."""
    return np.log(2) + special.log_ndtr(-np.abs(deviates))


def deviate_of(log_p: np.ndarray) -> np.ndarray:
    return -special.ndtri_exp(log_p - np.log(2))


def cauchy_combined(log_p: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of each column's tests, but for NaNs. Its tail holds however they depend on each other."""
    shares = weights[:, None] * ~np.isnan(log_p)
    shares = shares / np.where(shares.any(axis=0), shares.sum(axis=0), np.nan)
    log_p = np.nan_to_num(log_p)
    least = log_p.min(axis=0)
    cotangents = 1 / np.tan(np.pi * np.exp(np.clip(log_p, _TINY, np.log(0.99))))
    combined = np.log(np.arctan2(1, np.sum(shares * cotangents, axis=0)) / np.pi)
    far = least - np.log(np.sum(shares * np.exp(least - log_p), axis=0))
    return np.where(least < _TINY, far, combined)


def inflation(log_p: np.ndarray) -> float:
    """Lambda: the median p-value as a chi-square(1) quantile, over that law's median."""
    log_half_p = float(np.median(log_p)) - np.log(2)
    return float((special.ndtri_exp(log_half_p) / special.ndtri(0.25)) ** 2)
