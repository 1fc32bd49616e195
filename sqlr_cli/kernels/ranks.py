"""Ranks from a sort order, and the sieve columns that depend on them."""

import numpy as np
from numba import types

from sqlr_cli.kernels.jit import kernel, reads, writes

TAGS = 2048


@kernel(reads("float64", 2), writes("float64", 2), writes("int64", 2))
def tag_places(values: np.ndarray, keys: np.ndarray, bits: np.ndarray) -> None:
    """Finite keys whose last bits are their places in the row. `bits` is a view of them."""
    for row in range(len(values)):
        for at in range(values.shape[1]):
            value = values[row, at]
            keys[row, at] = max(value, -1e308) if value < 1e308 else 1e308
        for at in range(values.shape[1]):
            bits[row, at] = bits[row, at] & -TAGS | at


@kernel(reads("float64", 2), writes("int64", 2))
def untag_places(values: np.ndarray, order: np.ndarray) -> None:
    """From sorted keys to places. Values that differ only in their last bits are put in order."""
    for row in range(len(values)):
        largest = -np.inf
        for at in range(values.shape[1]):
            place, to = order[row, at] & TAGS - 1, at
            if values[row, place] < largest:
                while to and not values[row, order[row, to - 1]] <= values[row, place]:
                    order[row, to], to = order[row, to - 1], to - 1
            elif values[row, place] > largest:
                largest = values[row, place]
            order[row, to] = place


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
