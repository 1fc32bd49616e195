"""The loops of a whole-genome fit: standardising calls, and updating a block's effects."""

import math

import numpy as np
from numba import types

from sqlr_cli.kernels.jit import helper, kernel, reads, writes

_DOSAGES_OF_BYTE = np.array([2, -1, 1, 0], np.float32)[
    np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3
]
_PAIRS_OF_BYTE = _DOSAGES_OF_BYTE.view(np.uint64).ravel()
_ROUNDS = 3  # over a block, whose variants are in LD


@kernel(reads("uint8", 2), types.int64, reads("float32", 2), writes("float32", 2))
def standardise_calls(calls: np.ndarray, start: int, moments: np.ndarray, out: np.ndarray) -> None:
    """Fill a row of `out` for each variant, from the byte `start` on. A missing call is 0.

    `moments` has each variant's mean and inverse SD.
    """
    for variant in range(len(calls)):
        row, own = out[variant], calls[variant, start : start + out.shape[1] // 4]
        pairs = row.view(np.uint64)
        for byte in range(len(own)):
            at = 2 * types.int64(own[byte])
            pairs[2 * byte], pairs[2 * byte + 1] = _PAIRS_OF_BYTE[at], _PAIRS_OF_BYTE[at + 1]
        mean, scale = moments[variant, 0], moments[variant, 1]
        for at in range(len(row)):
            row[at] = (row[at] - mean) * scale if row[at] >= 0 else np.float32(0)


@helper
def _posterior_mean(score: float, information: float, prior: np.ndarray) -> float:
    large, small, log_odds, noise = prior[0], prior[1], prior[2], prior[3]
    wide, narrow = 1 / (1 + information * large), 1 / (1 + information * small)
    if_large, if_small = score * large * wide, score * small * narrow
    evidence = log_odds + score * (if_large - if_small) / (2 * noise)
    against = math.sqrt(narrow / wide) * math.exp(-evidence)
    return if_small + (if_large - if_small) / (1 + against)


@kernel(
    reads("float32", 2), reads("float64"), reads("float64", 2), writes("float32", 2),
    writes("float32", 2),
)  # fmt: skip
def update_effects(
    gram: np.ndarray,
    shares: np.ndarray,
    priors: np.ndarray,
    scores: np.ndarray,
    effects: np.ndarray,
) -> None:
    """Set each of effects[fit, variant] in turn to its posterior mean, given the others.

    `scores` are the variants' products with each fit's residual, and are used up. A fit has
    `shares` of the samples behind `gram`, or 0 if it leaves the block out. A row of `priors` has
    two variances relative to the noise, the log odds of the first, and the noise's variance.
    """
    for fit in range(len(effects)):
        own, left, share = effects[fit], scores[fit], shares[fit]
        if share == 0:
            own[:] = 0
            continue
        for _ in range(_ROUNDS):
            for j in range(len(own)):
                information = share * gram[j, j]
                new = _posterior_mean(left[j] + information * own[j], information, priors[fit])
                step, own[j] = np.float32(share * (new - own[j])), new
                row = gram[j]
                for i in range(len(left)):
                    left[i] -= step * row[i]
