"""The whitening of random intercepts."""

import numpy as np
from numba import types

from sqlr_cli.kernels.jit import kernel, reads, writes


@kernel(
    reads("float64", 2), reads("uint32", 2), reads("float64"), reads("float64", 2),
    reads("uint32", 2), reads("float64"), types.float64, writes("float64"), writes("float64", 2),
)  # fmt: skip
def shrink(
    rows: np.ndarray,
    levels: np.ndarray,
    sds: np.ndarray,
    inverses: np.ndarray,
    places: np.ndarray,
    below: np.ndarray,
    scale: float,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """out = scale (x - Z inv(B') inv(A) Z'x) for each row x.

    Z has each factor's SD at its `levels` [factor, sample]. A and B are lower triangular, with
    these `inverses` of their diagonals. They share the entries `below`, whose `places` go by
    column.
    """
    for index in range(len(rows)):
        row, own = rows[index], out[index]
        sums[:] = 0
        for factor in range(len(levels)):
            for sample in range(len(row)):
                sums[levels[factor, sample]] += sds[factor] * row[sample]
        for at in range(len(below)):
            i, j = places[0, at], places[1, at]
            sums[i] -= below[at] * inverses[0, j] * sums[j]
        for level in range(len(sums)):
            sums[level] *= inverses[0, level]
        for at in range(len(below) - 1, -1, -1):
            i, j = places[0, at], places[1, at]
            sums[j] -= below[at] * inverses[1, i] * sums[i]
        for level in range(len(sums)):
            sums[level] *= inverses[1, level] * scale
        for sample in range(len(row)):
            own[sample] = scale * row[sample]
        for factor in range(len(levels)):
            for sample in range(len(row)):
                own[sample] -= sds[factor] * sums[levels[factor, sample]]
