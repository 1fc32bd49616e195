"""The saddlepoint tail of a score, sum a_i (y_i - mu_i), for y_i of 0 or 1 with a known sum.

Left free, the number of cases would fatten the tail: at 1e-3, twofold for 25 cases. So this is
Skovgaard's double saddlepoint, in which an intercept holds their number.
"""

import math
from typing import Any

import numpy as np

from sqlr_cli.kernels.jit import helper, kernel, reads, writes

BINS = 64  # of a; samples that share a bin and a stratum of mu count as alike
_MAX_EXPONENT = 60.0
_ROUNDS = 60


@helper
def _bin_samples(a: np.ndarray, mu: np.ndarray, strata: np.ndarray, cells: np.ndarray) -> int:
    """Fill the first rows of `cells` with (samples, mu, a), scaled so the score has variance 1."""
    largest = 1e-300
    for i in range(len(a)):
        largest = max(largest, abs(a[i]))
    for cell in range(len(cells)):
        for j in range(3):
            cells[cell, j] = 0.0
    per_unit = 0.49999 * BINS / largest
    for i in range(len(a)):
        cell = strata[i] * BINS + int(a[i] * per_unit + BINS / 2)
        cells[cell, 0] += 1
        cells[cell, 1] += mu[i]
        cells[cell, 2] += a[i]
    count, variance = 0, 1e-300
    for cell in range(len(cells)):
        size = cells[cell, 0]
        if size:
            p, value = cells[cell, 1] / size, cells[cell, 2] / size
            cells[count, 0], cells[count, 1], cells[count, 2] = size, p, value
            variance += size * p * (1 - p) * value**2
            count += 1
    for cell in range(count):
        cells[cell, 2] /= math.sqrt(variance)
    return count


@helper
def _cumulants(cells: np.ndarray, count: int, t: float, intercept: float) -> Any:
    """K, its two first derivatives (by t and by the intercept), and its three second ones."""
    k = by_t = by_i = tt = mixed = ii = 0.0
    for cell in range(count):
        size, p, a = cells[cell, 0], cells[cell, 1], cells[cell, 2]
        tilt = t * a + intercept
        shrunk = math.exp(-abs(tilt))
        case, control = (p, (1 - p) * shrunk) if tilt > 0 else (p * shrunk, 1 - p)
        tilted = case / (case + control)
        excess, variance = size * (tilted - p), size * tilted * (1 - tilted)
        k += size * (math.log(case + control) + max(tilt, 0.0) - tilt * p)
        by_t, by_i = by_t + a * excess, by_i + excess
        tt, mixed, ii = tt + a * a * variance, mixed + a * variance, ii + variance
    return k, by_t, by_i, tt, mixed, ii


@helper
def _newton_step(at: float, step: float, low: float, high: float) -> tuple[float, float, float]:
    """The next point and its bracket. A step that would leave the bracket halves it instead."""
    low, high = (at, high) if step > 0 else (low, at)
    return at + step if low < at + step < high else (low + high) / 2, low, high


@helper
def _given_cases(cells: np.ndarray, count: int, t: float, intercept: float, reach: float) -> Any:
    """K(t) and two derivatives with the cases held, the variance of those, and the intercept."""
    low, high = -reach, reach
    for _ in range(_ROUNDS):
        k, by_t, by_i, tt, mixed, ii = _cumulants(cells, count, t, intercept)
        ii = max(ii, 1e-300)
        if abs(by_i) < 1e-7:
            break
        intercept, low, high = _newton_step(intercept, -by_i / ii, low, high)
    return k, by_t, max(tt - mixed**2 / ii, 1e-300), ii, intercept


@helper
def _deviate(cells: np.ndarray, count: int, score: float, jump: float) -> tuple[float, float]:
    """The normal deviate of the tail beyond `score`, infinite if none is, and the saddlepoint."""
    sign, target = (1.0 if score > 0 else -1.0), abs(score)
    low, high = 0.0, _MAX_EXPONENT / jump
    reach = 0.0
    for cell in range(count):
        reach = max(reach, high * abs(cells[cell, 2]))
    t, intercept = min(target, 1 / jump), 0.0
    for _ in range(_ROUNDS):
        k0, k1, k2, cases_variance, intercept = _given_cases(
            cells, count, sign * t, intercept, reach
        )
        gap = target - sign * k1
        if abs(gap) < 1e-6 * target or high - low < 1e-9 * high:
            break
        t, low, high = _newton_step(t, gap / k2, low, high)
    if sign * k1 < 0.9 * target:
        return np.inf, t
    w = math.sqrt(max(2 * (t * sign * k1 - k0), 1e-12))
    spread = (
        max(k2, jump**2 / 4) * max(cases_variance, 0.25) / _cumulants(cells, count, 0.0, 0.0)[5]
    )
    # The score moves in jumps, for which this is the form that gives the mid-p value.
    v = 2 / jump * math.tanh(t * jump / 2) * math.sqrt(spread)
    return w + math.log(v / w) / max(w, 1.0), t


@kernel(
    reads("float64", 2), reads("float64"), reads("float64"), reads("int64"), writes("float64", 2),
    writes("float64", 2),
)  # fmt: skip
def score_tails(
    directions: np.ndarray,
    scores: np.ndarray,
    mu: np.ndarray,
    strata: np.ndarray,
    cells: np.ndarray,
    out: np.ndarray,
) -> None:
    """For each row a and its standardised score z, fill a column of `out`.

    It takes the deviates of the tails beyond z and beyond -z, and the size of z's saddlepoint.
    """
    for row in range(len(directions)):
        count = _bin_samples(directions[row], mu, strata, cells)
        jump = 1e-300  # what one sample typically moves the score by
        for cell in range(count):
            jump += (
                cells[cell, 0] * cells[cell, 1] * (1 - cells[cell, 1]) * abs(cells[cell, 2]) ** 3
            )
        out[0, row], out[2, row] = _deviate(cells, count, scores[row], jump)
        out[1, row] = _deviate(cells, count, -scores[row], jump)[0]
