"""The saddlepoint tail of a score, sum a_i (y_i - mu_i), for independent y_i of 0 or 1."""

import math

import numpy as np

from sqlr_cli.kernels.jit import helper, kernel, reads, writes

BINS = 64  # of a; samples that share a bin and a stratum of mu count as alike
_MAX_EXPONENT = 60.0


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
def _cumulants(cells: np.ndarray, count: int, t: float) -> tuple[float, float, float]:
    """K(t) and its first two derivatives."""
    k0 = k1 = k2 = 0.0
    for cell in range(count):
        size, p, a = cells[cell, 0], cells[cell, 1], cells[cell, 2]
        shrunk = math.exp(-abs(t * a))
        case, control = (p, (1 - p) * shrunk) if t * a > 0 else (p * shrunk, 1 - p)
        tilted = case / (case + control)
        k0 += size * (math.log(case + control) + max(t * a, 0.0) - t * a * p)
        k1 += size * a * (tilted - p)
        k2 += size * a * a * tilted * (1 - tilted)
    return k0, k1, k2


@helper
def _deviate(cells: np.ndarray, count: int, score: float, jump: float) -> tuple[float, float]:
    """The normal deviate of the tail beyond `score`, infinite if none is, and the saddlepoint."""
    sign, target = (1.0 if score > 0 else -1.0), abs(score)
    low, high = 0.0, _MAX_EXPONENT / jump
    t, k0, k1, k2 = min(target, 1 / jump), 0.0, 0.0, 1.0
    for _ in range(60):
        k0, k1, k2 = _cumulants(cells, count, sign * t)
        gap = target - sign * k1
        if abs(gap) < 1e-7 * target or high - low < 1e-9 * high:
            break
        low, high = (t, high) if gap > 0 else (low, t)
        t = t + gap / k2 if low < t + gap / k2 < high else (low + high) / 2
    if sign * k1 < 0.9 * target:
        return np.inf, t
    w = math.sqrt(max(2 * (t * sign * k1 - k0), 1e-12))
    # The score moves in jumps, for which this is the form that gives the mid-p value.
    v = 2 / jump * math.tanh(t * jump / 2) * math.sqrt(max(k2, jump**2 / 4))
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
