"""Ranks from a sort order, and the sieve columns that depend on them."""

import numpy as np
from numba import types

from sqlr_cli.kernels.jit import kernel, reads, writes


@kernel(reads("float64", 2), reads("int64", 2), reads("float64"), writes("int64", 2))
def double_midranks(
    values: np.ndarray, order: np.ndarray, tolerance: np.ndarray, out: np.ndarray
) -> None:
    """Twice each row's ranks from 0. Neighbours within the row's tolerance share their mean."""
    n = values.shape[1]
    for row in range(len(values)):
        start = 0
        for stop in range(1, n + 1):
            if stop < n:
                gap = values[row, order[row, stop]] - values[row, order[row, stop - 1]]
                if gap <= tolerance[row]:
                    continue
            for at in range(start, stop):
                out[row, order[row, at]] = start + stop - 1
            start = stop


@kernel(reads("float64", 2), reads("int64", 2), types.float64, writes("float64", 2))
def spread_shares(values: np.ndarray, order: np.ndarray, width: float, out: np.ndarray) -> None:
    """The share of each row below each of its values, when all are spread evenly over `width`."""
    n = values.shape[1]
    for row in range(len(values)):
        start, stop, total = 0, 0, 0.0  # those within half a width, and their sum
        for sample in order[row]:
            value = values[row, sample]
            while stop < n and values[row, order[row, stop]] <= value + width / 2:
                total += values[row, order[row, stop]]
                stop += 1
            while values[row, order[row, start]] < value - width / 2:
                total -= values[row, order[row, start]]
                start += 1
            out[row, sample] = ((start + stop) / 2 + ((stop - start) * value - total) / width) / n


@kernel(
    reads("int64", 2), reads("int64"), reads("float64", 2), types.int64, writes("float64", 3)
)  # fmt: skip
def interpolate_directions(
    ranks: np.ndarray, counts: np.ndarray, table: np.ndarray, first: int, out: np.ndarray
) -> None:
    """Fill out[feature, first:, sample] from the table's row at the sample's relative rank.

    `ranks` are doubled midranks, in which the missing samples follow the `counts` observed ones.
    """
    top = len(table) - 2  # the last row repeats, so that the highest rank has a neighbour
    for feature in range(len(ranks)):
        highest = 2 * counts[feature] - 2
        step = top / max(highest, 1)
        for sample in range(ranks.shape[1]):
            position = min(ranks[feature, sample] * step, top)
            row = int(position)
            observed = 1.0 if ranks[feature, sample] <= highest else 0.0
            above = (position - row) * observed
            for j in range(table.shape[1]):
                value = (observed - above) * table[row, j] + above * table[row + 1, j]
                out[feature, first + j, sample] = value
