"""The step of a whole-genome regression that updates the effects of one block of variants."""

import math

import numpy as np

from sqlr_cli.kernels.jit import helper, kernel, reads, writes

_ROUNDS = 3  # over a block, whose variants are in LD


@helper
def _posterior_mean(score: float, information: float, prior: np.ndarray) -> float:
    large, small, log_odds, noise = prior[0], prior[1], prior[2], prior[3]
    wide, narrow = 1 / (1 + information * large), 1 / (1 + information * small)
    if_large, if_small = score * large * wide, score * small * narrow
    evidence = log_odds + score * (if_large - if_small) / (2 * noise)
    against = math.sqrt(narrow / wide) * math.exp(-evidence)
    return if_small + (if_large - if_small) / (1 + against)


@kernel(
    reads("float32", 2), reads("float64"), reads("float64", 2), reads("int64", 2),
    writes("float32", 2), writes("float32", 2),
)  # fmt: skip
def update_effects(
    gram: np.ndarray,
    shares: np.ndarray,
    priors: np.ndarray,
    order: np.ndarray,
    scores: np.ndarray,
    effects: np.ndarray,
) -> None:
    """Set each of effects[fit, variant] in its `order` to its posterior mean, given the rest.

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
            for j in order[fit]:
                information = share * gram[j, j]
                new = _posterior_mean(left[j] + information * own[j], information, priors[fit])
                step, own[j] = np.float32(share * (new - own[j])), new
                row = gram[j]
                for i in range(len(left)):
                    left[i] -= step * row[i]
