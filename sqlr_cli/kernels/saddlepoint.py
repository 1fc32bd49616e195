"""The saddlepoint tail of a score, sum a_i r_i, for discrete residuals r_i with a known sum.

Left free, the number of cases would fatten the tail: at 1e-3, twofold for 25 cases. So this is
Skovgaard's double saddlepoint, in which an intercept holds the residuals' sum.

A residual's law is that of its stratum: a row of rising `values`, with a row of `chances`.
"""

import math
from typing import Any

import numpy as np
from numba import types

from sqlr_cli.kernels.jit import helper, kernel, reads, writes
from sqlr_cli.kernels.vectors import scalar

BINS = 64  # of a; samples that share a bin and a stratum count as alike
_MAX_EXPONENT = 60.0
_ROUNDS = 60


@helper
def _per_unit(a: np.ndarray, bins: int) -> float:
    largest = 1e-300
    for i in range(len(a)):
        largest = max(largest, abs(a[i]))
    return 0.49999 * bins / largest


@helper
def _gather(cells: np.ndarray) -> int:
    """Put first those with samples, as (samples, stratum, mean of a). They had the sum of a."""
    count = 0
    for cell in range(len(cells)):
        size = cells[cell, 0]
        if size > 0:
            cells[count, 0], cells[count, 1] = size, cell // BINS
            cells[count, 2] = cells[cell, 2] / size
            count += 1
    return count


@helper
def _total(cells: np.ndarray, first: int) -> float:
    total = 0.0
    for cell in range(first, first + BINS):
        total += cells[cell, 0]
    return total


@helper
def _bin_samples(
    a: np.ndarray, samples: np.ndarray, strata: np.ndarray, sizes: np.ndarray, cells: np.ndarray
) -> int:
    per_unit, is_sparse = _per_unit(a, BINS), len(samples) > 0
    for cell in range(len(cells)):
        cells[cell, 0] = cells[cell, 2] = 0.0
    for i in range(len(a)):
        first = scalar(strata, scalar(samples, i) if is_sparse else i) * BINS
        own = np.uint64(first + int(a[i] * per_unit + BINS / 2))
        cells[own, 0] += 1
        cells[own, 2] += a[i]
    for stratum in range(len(sizes) * is_sparse):  # the samples without an entry
        cells[stratum * BINS + BINS // 2, 0] += sizes[stratum] - _total(cells, stratum * BINS)
    return _gather(cells)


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
    """Centre the score and give it variance 1. Returns what one sample typically moves it by."""
    values, (_, _, _, tt, mixed, ii) = laws[0], _cumulants(cells, laws, 0.0, 0.0)
    sd, jump = math.sqrt(max(tt - mixed**2 / ii, 1e-300)), 1e-300
    for cell in range(len(cells)):
        cells[cell, 2] = (cells[cell, 2] - mixed / ii) / sd
        stratum = int(cells[cell, 1])
        gap = (values[stratum, -1] - values[stratum, 0]) / (values.shape[1] - 1)
        jump += cells[cell, 0] * _tilted(laws, stratum, 0.0)[2] * abs(cells[cell, 2]) ** 3 * gap
    return jump


_ENTRIES = reads("int64"), reads("int64"), reads("float64")


@kernel(*_ENTRIES, reads("float64"), reads("float64"), writes("float64", 2), reorder_sums=True)
def score_moments(
    starts: np.ndarray,
    samples: np.ndarray,
    entries: np.ndarray,
    variances: np.ndarray,
    residuals: np.ndarray,
    out: np.ndarray,
) -> None:
    """In a column of `out`: a row's score, its variance, and its terms' squared variances."""
    for row in range(len(starts) - 1):
        score = second = fourth = 0.0
        for at in range(starts[row], starts[row + 1]):
            a, sample = scalar(entries, at), scalar(samples, at)
            variance = a * a * scalar(variances, sample)
            score += a * scalar(residuals, sample)
            second, fourth = second + variance, fourth + variance * variance
        out[0, row], out[1, row], out[2, row] = score, second, fourth


@kernel(
    *_ENTRIES, reads("float64"), reads("int64"), reads("int64"), reads("float64", 2),
    reads("float64", 2), writes("float64", 2), writes("float64", 2),
)  # fmt: skip
def score_tails(
    starts: np.ndarray,
    samples: np.ndarray,
    entries: np.ndarray,
    scores: np.ndarray,
    strata: np.ndarray,
    sizes: np.ndarray,
    values: np.ndarray,
    chances: np.ndarray,
    space: np.ndarray,
    out: np.ndarray,
) -> None:
    """For each row a and its standardised score z, fill a column of `out`.

    It takes the deviates of the tails beyond z and beyond -z, and the size of z's saddlepoint.
    Without `samples`, a row has an entry for each.
    """
    laws = values, chances
    for row in range(len(scores)):
        first, stop = starts[row], starts[row + 1]
        cells = space[
            : _bin_samples(entries[first:stop], samples[first:stop], strata, sizes, space)
        ]
        jump = _standardise(cells, laws)
        out[0, row], out[2, row] = _deviate(cells, laws, scores[row], jump, True)
        out[1, row] = _deviate(cells, laws, -scores[row], jump, False)[0]


@helper
def _count_cumulants(cells: np.ndarray, total: float, t: float) -> Any:
    """K and three derivatives, where so many events fall on the cells by their sizes."""
    size = first = second = third = 0.0
    for cell in range(len(cells)):
        a = cells[cell, 2]
        tilted = cells[cell, 0] * math.exp(t * a)
        size, first = size + tilted, first + tilted * a
        second, third = second + tilted * a * a, third + tilted * a * a * a
    mean, second, third = first / size, second / size, third / size
    variance, skew = max(second - mean * mean, 1e-300), third - 3 * mean * second + 2 * mean**3
    return total * math.log(size / total), total * mean, total * variance, total * skew


@helper
def _count_deviate(cells: np.ndarray, total: float, score: float) -> tuple[float, float]:
    """The root of twice the saddlepoint's exponent, with Bartlett's factor; and the saddlepoint.

    Unlike a count's own tail, that root also holds where the events are fixed and the times vary.
    """
    t, low, high = 0.0, 0.0, 0.0
    for cell in range(len(cells)):
        high = max(high, abs(cells[cell, 2]))
    high = _MAX_EXPONENT / 2 / max(high, 1e-300)
    for _ in range(_ROUNDS):
        k0, k1, k2, k3 = _count_cumulants(cells, total, t)
        if abs(score - k1) < 1e-6 * score or high - low < 1e-9 * high:
            break
        t, low, high = _newton_step(t, (score - k1) / k2, low, high)
    events = max(k2**3 / max(k3**2, 1e-300), 0.5)
    return math.sqrt(max(2 * (t * k1 - k0), 0.0) / (1 + 1 / (6 * events))), t


@kernel(
    *_ENTRIES, reads("float64"), reads("float64"), types.float64, writes("float64", 2),
    writes("float64", 2),
)  # fmt: skip
def count_tails(
    starts: np.ndarray,
    samples: np.ndarray,
    entries: np.ndarray,
    scores: np.ndarray,
    expected: np.ndarray,
    total: float,
    space: np.ndarray,
    out: np.ndarray,
) -> None:
    """The same where `total` events fall on the samples as `expected`, for scores as they are.

    A column of `out` takes the two-sided deviate and the saddlepoint.
    """
    middle = len(space) // 2
    for row in range(len(scores)):
        a, own = entries[starts[row] : starts[row + 1]], samples[starts[row] : starts[row + 1]]
        per_unit, rest, mean, squares = _per_unit(a, len(space)), total, 0.0, 0.0
        for cell in range(len(space)):
            space[cell, 0] = space[cell, 2] = 0.0
        for i in range(len(a)):
            size, cell = expected[own[i] if len(own) else i], int(a[i] * per_unit + middle)
            space[cell, 0] += size
            space[cell, 2] += size * a[i]
            rest, mean, squares = (
                rest - size,
                mean + size * a[i] / total,
                squares + size * a[i] ** 2,
            )
        space[middle, 0] += max(rest, 0.0)
        cells, sign = space[: _gather(space)], 1.0 if scores[row] > 0 else -1.0
        for cell in range(len(cells)):
            cells[cell, 2] = sign * (cells[cell, 2] - mean)
        kept = _count_cumulants(cells, total, 0.0)[2] / max(squares - total * mean**2, 1e-300)
        deviate, t = _count_deviate(cells, total, abs(scores[row]) * math.sqrt(kept))
        out[0, row], out[1, row] = sign * deviate, sign * t
