"""Firth's estimate of a line in the log odds, through classes of like samples."""

import math

import numpy as np

from sqlr_cli.kernels.jit import helper, kernel, reads, writes

_ROUNDS = 50
_LONGEST_STEP = 2.0
DAMPING = 0.75  # the penalty can double a small class's information, and a full step overshoot


@helper
def _risk(classes: np.ndarray, row: int, intercept: float, slope: float) -> tuple[float, float]:
    """A class's risk, and the variance of its cases."""
    size, logit, damping = classes[row, 0], classes[row, 2], classes[row, 3]
    risk = 1 / (1 + math.exp(-logit - damping * (intercept + slope * classes[row, 4])))
    return risk, size * risk * (1 - risk) * damping


@kernel(reads("float64", 3), writes("float64", 2))
def firth_slopes(variants: np.ndarray, out: np.ndarray) -> None:
    """Fill a column of `out` with each variant's slope and its standard error.

    A class has its size, its cases, the logit of its mean risk, the share of a shift in its
    members' logits that reaches that one, and its copies of the allele.
    """
    for variant in range(len(variants)):
        classes, intercept, slope, spread = variants[variant], 0.0, 0.0, 1.0
        for _ in range(_ROUNDS):
            total = first = second = level = tilt = 0.0
            for row in range(len(classes)):
                variance, copies = _risk(classes, row, intercept, slope)[1], classes[row, 4]
                total, first = total + variance, first + variance * copies
                second += variance * copies * copies
            total += 1e-300
            mean = first / total
            spread = max(second - first * mean, 1e-300)
            for row in range(len(classes)):
                (risk, variance), copies = _risk(classes, row, intercept, slope), classes[row, 4]
                leverage = variance * (1 / total + (copies - mean) ** 2 / spread)
                score = classes[row, 1] - classes[row, 0] * risk + leverage * (0.5 - risk)
                level, tilt = level + score / total, tilt + (copies - mean) * score / spread
            share = DAMPING * _LONGEST_STEP / max(abs(level) + abs(tilt), _LONGEST_STEP)
            intercept, slope = intercept + share * (level - mean * tilt), slope + share * tilt
            if level**2 * total + tilt**2 * spread < 1e-8:
                break
        out[0, variant], out[1, variant] = slope, spread**-0.5
