"""The tail of a weighted sum of squared normals, by Kuonen's saddlepoint."""

import math

import numpy as np
from numba import types

from sqlr_cli.kernels.jit import kernel, reads

_NEAR_THE_MEAN = 1e-3  # where the formula divides one zero by another


@kernel(reads("float64"), types.float64)
def quadratic_deviate(weights: np.ndarray, total: float) -> float:
    """The normal deviate with the same upper tail. The weights rise."""
    top = weights[-1]
    total = max(total / top, 1e-12)
    t = 0.5 - 0.25 / max(total, 0.5)  # from the right of the root, Newton's method cannot overshoot
    for _ in range(100):
        first = second = 0.0
        for weight in weights:
            tilted = max(weight, 0.0) / (top - 2 * t * max(weight, 0.0))
            first, second = first + tilted, second + 2 * tilted * tilted
        if abs(first - total) < 1e-9 * total:
            break
        t -= (first - total) / second
    own = skew = 0.0
    for weight in weights:
        own -= math.log1p(-2 * t * max(weight, 0.0) / top) / 2
        skew += 8 * (weight / top) ** 3
    w = math.copysign(math.sqrt(max(2 * (t * total - own), 0.0)), t)
    if abs(w) < _NEAR_THE_MEAN:
        return w + skew / 6 / second**1.5
    return w + math.log(t * math.sqrt(second) / w) / w
