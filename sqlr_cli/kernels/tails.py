"""The Beta tail on the log scale, where SciPy's underflows."""

import math

import numpy as np

from sqlr_cli.kernels.jit import helper, kernel, reads, writes


@helper
def _fraction(a: float, b: float, x: float) -> float:
    """The incomplete beta function's continued fraction (DLMF 8.17.22), by its convergents."""
    top, bottom = 1.0, 1.0 - (a + b) * x / (a + 1)
    last_top, last_bottom = 1.0, 1.0
    for m in range(1, 100_000):
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        last_top, last_bottom = top + even * last_top, bottom + even * last_bottom
        top, bottom = last_top + odd * top, last_bottom + odd * bottom
        if not abs(top * last_bottom - last_top * bottom) > 1e-11 * abs(top * last_bottom):
            break
        if not 1e-50 < abs(bottom) < 1e50:
            last_top, last_bottom, top, bottom = (
                last_top / bottom,
                last_bottom / bottom,
                top / bottom,
                1.0,
            )
    return top / bottom


@kernel(reads("float64"), reads("float64"), reads("float64"), writes("float64"))
def log_beta_tails(odds: np.ndarray, a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """log P(B / (1 - B) > odds) for B ~ Beta(a, b). Odds keep both ends of (0, 1) precise."""
    known_a = known_b = log_beta = 0.0
    for i in range(len(out)):
        if not (odds[i] >= 0 and a[i] > 0 and b[i] > 0):
            out[i] = np.nan
            continue
        log_rest = -math.log1p(odds[i])
        if a[i] == 1 or odds[i] == 0 or odds[i] == np.inf:
            out[i] = b[i] * log_rest
            continue
        if a[i] != known_a or b[i] != known_b:
            known_a, known_b = a[i], b[i]
            log_beta = math.lgamma(a[i]) + math.lgamma(b[i]) - math.lgamma(a[i] + b[i])
        x = odds[i] / (1 + odds[i])
        log_front = a[i] * math.log(x) + b[i] * log_rest - log_beta
        if x * (a[i] + b[i] + 4) < a[i] + 2:
            out[i] = math.log1p(-math.exp(log_front) * _fraction(a[i], b[i], x) / a[i])
        else:
            out[i] = log_front + math.log(_fraction(b[i], a[i], 1 / (1 + odds[i])) / b[i])
