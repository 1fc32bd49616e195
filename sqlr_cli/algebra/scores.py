"""Ranks and normal scores."""

import functools

import numpy as np
from scipy import special

from sqlr_cli.kernels.ranks import TAGS, double_midranks, spread_shares, tag_places, untag_places

_TIE_TOLERANCE = 1e-9  # in SDs: residuals that differ by less differ by rounding alone


def doubled_ranks(values: np.ndarray, tolerance: np.ndarray | float = 0.0) -> np.ndarray:
    """Twice the midranks, from 0, of each row. NaNs come last."""
    values = np.ascontiguousarray(values)
    ranks = np.empty(values.shape, np.int64)
    double_midranks(values, _order(values), np.zeros(len(values)) + tolerance, ranks)
    return ranks


def _order(values: np.ndarray) -> np.ndarray:
    """NumPy's sort is three times as fast as its argsort, which gives up on rows with a NaN."""
    if values.shape[1] > TAGS:
        has_nan = np.isnan(values.sum())
        return np.argsort(np.where(np.isnan(values), np.inf, values) if has_nan else values, axis=1)
    order = (keys := np.empty(values.shape)).view(np.int64)
    tag_places(values, keys, order)
    keys.sort(axis=1)
    untag_places(values, order)
    return order


def with_exact_ties(values: np.ndarray) -> np.ndarray:
    """Values that differ by rounding alone become one, as the fits of like samples should be."""
    ranks = doubled_ranks(values[None], _TIE_TOLERANCE * values.std())[0]
    return (np.bincount(ranks, values) / np.maximum(np.bincount(ranks), 1))[ranks]


def normal_scores(values: np.ndarray, step: float = 0.0) -> np.ndarray:
    """Phi^-1((rank - 1/2) / n) along the last axis.

    Values that were rounded to a `step` come in lumps, within which ranks would magnify any trifle.
    So each is then ranked among the others as if they were spread over a step.
    """
    rows = np.atleast_2d(values)
    if step:
        rows, shares = np.ascontiguousarray(rows), np.empty(rows.shape)
        spread_shares(rows, np.argsort(rows, axis=1), step, shares)
        return special.ndtri(shares).reshape(values.shape)
    centred = rows - rows.sum(axis=1, keepdims=True) / rows.shape[1]  # `std` is slow on one row
    sds = np.sqrt(np.einsum("ij,ij->i", centred, centred) / rows.shape[1])
    ranks = doubled_ranks(rows, _TIE_TOLERANCE * sds)
    return score_of_doubled_rank(rows.shape[1])[ranks].reshape(values.shape)


@functools.lru_cache(maxsize=4)
def score_of_doubled_rank(n: int) -> np.ndarray:
    return special.ndtri(np.arange(1, 2 * n) / (2 * n))
