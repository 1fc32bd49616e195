"""Cumulative divergence, of residuals whose samples are in the trait's order.

`weights[i]` is the number of samples whose trait lies just above that of the first i + 1; it is
zero inside a tie.
"""

import numpy as np

from sqlr_cli.kernels.jit import kernel, reads, writes
from sqlr_cli.kernels.vectors import load, scalar, store, zeros_like

DRAWS = 64  # four vectors of float32


@kernel(
    reads("float32", 2), reads("float32"), reads("float32", 2), reads("float32", 2),
    reads("float32"), writes("float32"), writes("float32"),
)  # fmt: skip
def raise_maxima(
    residuals: np.ndarray,
    weights: np.ndarray,
    signs: np.ndarray,
    cross: np.ndarray,
    eigenvalues: np.ndarray,
    totals: np.ndarray,
    maxima: np.ndarray,
) -> None:
    """Raise each draw's maximum by the features' divergences under its signs [sample, draw].

    With v the signed residual, of length 1, and a = Q'v, projecting Q out again leaves
    (v'Av - 2 a'Q'Av + a'Q'AQa) / (1 - a'a). A row of `cross` holds a and then Q'Av for each draw,
    and Q makes Q'AQ the diagonal of `eigenvalues`. `totals` is work space.
    """
    n, k = residuals.shape[1], len(eigenvalues)
    for feature in range(len(residuals)):
        c0 = c1 = c2 = c3 = t0 = t1 = t2 = t3 = zeros_like(totals)
        for i in range(n):
            e, w, at = scalar(residuals, feature * n + i), scalar(weights, i), i * DRAWS
            c0, c1 = c0 + e * load(signs, at), c1 + e * load(signs, at + 16)
            c2, c3 = c2 + e * load(signs, at + 32), c3 + e * load(signs, at + 48)
            t0, t1, t2, t3 = t0 + w * c0 * c0, t1 + w * c1 * c1, t2 + w * c2 * c2, t3 + w * c3 * c3
        for part, total in enumerate((t0, t1, t2, t3)):
            left = zeros_like(totals) + 1.0
            for j in range(k):
                at = feature * cross.shape[1] + j * DRAWS + 16 * part
                a = load(cross, at)
                total = total + a * (eigenvalues[j] * a - 2.0 * load(cross, at + k * DRAWS))
                left = left - a * a
            store(totals, 16 * part, total / (left + 1e-6))
        for draw in range(DRAWS):
            maxima[draw] = max(maxima[draw], totals[draw])
