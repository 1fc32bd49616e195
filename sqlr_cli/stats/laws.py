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
    # rho is nearly free of nu, so half an octave of nu shares a table.
    half_octaves = np.ceil(2 * np.log2(nu)).astype(int)
    log_p = np.empty_like(log_t)
    for step in np.flatnonzero(np.bincount(half_octaves)):
        rows = half_octaves == step
        table = _log_rho_table(dfs, weights, 2 ** (step / 2))
        log_p[rows] = log_t[rows] + np.interp(log_t[rows], *table)
    return np.minimum(log_p, 0)


@functools.cache
def _log_rho_table(
    dfs: tuple[int, ...], weights: tuple[float, ...], nu: float
) -> tuple[np.ndarray, np.ndarray]:
    log_t = _GRID - np.log(max(weights))
    log_p = np.r_[log_t[:-1] + np.log(rho(np.exp(log_t[:-1]), dfs, weights, nu)), 0]
    rising = np.minimum.accumulate(log_p[::-1])[::-1]  # despite the quadrature's error near 1
    return np.r_[_FAR, log_t], np.r_[0, rising - log_t]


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


def inflation(log_p: np.ndarray) -> float:
    """Lambda: the median p-value as a chi-square(1) quantile, over that law's median."""
    log_half_p = float(np.median(log_p)) - np.log(2)
    return float((special.ndtri_exp(log_half_p) / special.ndtri(0.25)) ** 2)
