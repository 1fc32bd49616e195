"""The saddlepoint tail of a score, sum a_i r_i, for discrete residuals r_i with a known sum.

Left free, the number of cases would fatten the tail: at 1e-3, twofold for 25 cases. So this is
Skovgaard's double saddlepoint, in which an intercept holds the residuals' sum.

A residual's law is that of its stratum: a row of rising `values`, with a row of `chances`.
"""

import math
from typing import Any

import numpy as np

from sqlr_cli.kernels.jit import helper, kernel, reads, writes

BINS = 64  # of a; samples that share a bin and a stratum count as alike
_MAX_EXPONENT = 60.0
_ROUNDS = 60


@helper
def _bin_samples(a: np.ndarray, strata: np.ndarray, cells: np.ndarray) -> int:
    """Fill the first rows of `cells` with (samples, stratum, a)."""
    largest = 1e-300
    for i in range(len(a)):
        largest = max(largest, abs(a[i]))
    for cell in range(len(cells)):
        cells[cell, 0] = cells[cell, 2] = 0.0
    per_unit = 0.49999 * BINS / largest
    for i in range(len(a)):
        cell = strata[i] * BINS + int(a[i] * per_unit + BINS / 2)
        cells[cell, 0] += 1
        cells[cell, 2] += a[i]
    count = 0
    for cell in range(len(cells)):
        size = cells[cell, 0]
        if size:
            cells[count, 0], cells[count, 1] = size, cell // BINS
            cells[count, 2] = cells[cell, 2] / size
            count += 1
    return count


@helper
def _tilted(laws: Any, stratum: int, tilt: float) -> tuple[float, float, float]:
    """A law's cumulant function at `tilt`, and its two derivatives."""
    values, chances = laws
    top = values.shape[1] - 1 if tilt > 0 else 0  # the others are measured from it
    total, first, second = chances[stratum, top], 0.0, 0.0
    for outcome in range(values.shape[1]):
        if outcome != top:
            gap = values[stratum, outcome] - values[stratum, top]
            chance = chances[stratum, outcome] * math.exp(tilt * gap)
            total, first, second = total + chance, first + chance * gap, second + chance * gap * gap
    mean, origin = first / total, values[stratum, top]
    return math.log(total) + tilt * origin, origin + mean, max(second / total - mean * mean, 0.0)


@helper
def _cumulants(cells: np.ndarray, laws: Any, t: float, intercept: float) -> Any:
    """K, its two first derivatives (by t and by the intercept), and its three second ones."""
    k = by_t = by_i = tt = mixed = ii = 0.0
    for cell in range(len(cells)):
        size, a = cells[cell, 0], cells[cell, 2]
        own, mean, variance = _tilted(laws, int(cells[cell, 1]), t * a + intercept)
        k, by_t, by_i = k + size * own, by_t + size * a * mean, by_i + size * mean
        variance *= size
        tt, mixed, ii = tt + a * a * variance, mixed + a * variance, ii + variance
    return k, by_t, by_i, tt, mixed, ii


@helper
def _newton_step(at: float, step: float, low: float, high: float) -> tuple[float, float, float]:
    """The next point and its bracket. A step that would leave the bracket halves it instead."""
    low, high = (at, high) if step > 0 else (low, at)
    return at + step if low < at + step < high else (low + high) / 2, low, high


@helper
def _given_sum(cells: np.ndarray, laws: Any, t: float, intercept: float, reach: float) -> Any:
    """K(t) and two derivatives with the sum held, the variance of that, and the intercept."""
    low, high = -reach, reach
    for _ in range(_ROUNDS):
        k, by_t, by_i, tt, mixed, ii = _cumulants(cells, laws, t, intercept)
        ii = max(ii, 1e-300)
        if abs(by_i) < 1e-7:
            break
        intercept, low, high = _newton_step(intercept, -by_i / ii, low, high)
    return k, by_t, max(tt - mixed**2 / ii, 1e-300), ii, intercept


@helper
def _deviate(
    cells: np.ndarray, laws: Any, score: float, jump: float, is_observed: bool
) -> tuple[float, float]:
    """The normal deviate of the tail beyond `score`, and the saddlepoint.

    Past the end of the law it is infinite, but for a score that was observed: that takes the end's.
    """
    sign, target = (1.0 if score > 0 else -1.0), abs(score)
    low, high = 0.0, _MAX_EXPONENT / jump
    reach = 0.0
    for cell in range(len(cells)):
        reach = max(reach, high * abs(cells[cell, 2]))
    t, intercept = min(target, 1 / jump), 0.0
    for _ in range(_ROUNDS):
        k0, k1, k2, sum_variance, intercept = _given_sum(cells, laws, sign * t, intercept, reach)
        gap = target - sign * k1
        if abs(gap) < 1e-6 * target or high - low < 1e-9 * high:
            break
        t, low, high = _newton_step(t, gap / k2, low, high)
    w = math.sqrt(max(2 * (t * sign * k1 - k0), 1e-12))
    if sign * k1 < 0.9 * target:
        return min(w, target) if is_observed else np.inf, t
    spread = max(k2, jump**2 / 4) * max(sum_variance, 0.25) / _cumulants(cells, laws, 0.0, 0.0)[5]
    # The score moves in jumps, for which this is the form that gives the mid-p value.
    v = 2 / jump * math.tanh(t * jump / 2) * math.sqrt(spread)
    return w + math.log(v / w) / max(w, 1.0), t


@helper
def _standardise(cells: np.ndarray, laws: Any) -> float:
    """Give the score variance 1, and return what one sample typically moves it by."""
    values = laws[0]
    sd, jump = math.sqrt(_cumulants(cells, laws, 0.0, 0.0)[3] + 1e-300), 1e-300
    for cell in range(len(cells)):
        cells[cell, 2] /= sd
        stratum = int(cells[cell, 1])
        gap = (values[stratum, -1] - values[stratum, 0]) / (values.shape[1] - 1)
        jump += cells[cell, 0] * _tilted(laws, stratum, 0.0)[2] * abs(cells[cell, 2]) ** 3 * gap
    return jump


@kernel(
    reads("float64", 2), reads("float64"), reads("int64"), reads("float64", 2), reads("float64", 2),
    writes("float64", 2), writes("float64", 2),
)  # fmt: skip
def score_tails(
    directions: np.ndarray,
    scores: np.ndarray,
    strata: np.ndarray,
    values: np.ndarray,
    chances: np.ndarray,
    space: np.ndarray,
    out: np.ndarray,
) -> None:
    """For each row a and its standardised score z, fill a column of `out`.

    It takes the deviates of the tails beyond z and beyond -z, and the size of z's saddlepoint.
    """
    laws = values, chances
    for row in range(len(directions)):
        cells = space[: _bin_samples(directions[row], strata, space)]
        jump = _standardise(cells, laws)
        out[0, row], out[2, row] = _deviate(cells, laws, scores[row], jump, True)
        out[1, row] = _deviate(cells, laws, -scores[row], jump, False)[0]
