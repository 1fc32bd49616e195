"""Firth's estimate of a line in the log odds, through the three classes of a genotype."""

import math

import numpy as np

from sqlr_cli.kernels.jit import helper, kernel, reads, writes

_ROUNDS = 50
_LONGEST_STEP = 2.0
DAMPING = 0.75  # the penalty can double a small class's information, and a full step overshoot


@helper
def _risk(classes: np.ndarray, copies: int, intercept: float, slope: float) -> tuple[float, float]:
    """A class's risk, and the variance of its cases."""
    size, logit, damping = classes[copies, 0], classes[copies, 2], classes[copies, 3]
    risk = 1 / (1 + math.exp(-logit - damping * (intercept + slope * copies)))
    return risk, size * risk * (1 - risk) * damping


@kernel(reads("float64", 3), writes("float64", 2))
def firth_slopes(variants: np.ndarray, out: np.ndarray) -> None:
    """Fill a column of `out` with each variant's slope and its standard error.

    A class has its size, its cases, the logit of its mean risk, and the share of a shift in its
    members' logits that reaches that one.
    """
    for variant in range(len(variants)):
        classes, intercept, slope, spread = variants[variant], 0.0, 0.0, 1.0
        for _ in range(_ROUNDS):
            p0, v0 = _risk(classes, 0, intercept, slope)
            p1, v1 = _risk(classes, 1, intercept, slope)
            p2, v2 = _risk(classes, 2, intercept, slope)
            total = v0 + v1 + v2 + 1e-300
            mean = (v1 + 2 * v2) / total
            spread = v0 * mean**2 + v1 * (1 - mean) ** 2 + v2 * (2 - mean) ** 2 + 1e-300
            level = tilt = 0.0
            for copies, (risk, variance) in enumerate(((p0, v0), (p1, v1), (p2, v2))):
                leverage = variance * (1 / total + (copies - mean) ** 2 / spread)
                score = classes[copies, 1] - classes[copies, 0] * risk + leverage * (0.5 - risk)
                level, tilt = level + score / total, tilt + (copies - mean) * score / spread
            share = DAMPING * _LONGEST_STEP / max(abs(level) + abs(tilt), _LONGEST_STEP)
            intercept, slope = intercept + share * (level - mean * tilt), slope + share * tilt
            if level**2 * total + tilt**2 * spread < 1e-8:
                break
        out[0, variant], out[1, variant] = slope, spread**-0.5
