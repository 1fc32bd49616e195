"""Loops over dense features, in which NaN is a missing value."""

import numpy as np
from numba import types

from sqlr_cli.kernels.jit import helper, kernel, reads, writes
from sqlr_cli.kernels.vectors import load, sum_lanes, zeros_like

_LANES = 8
_SAMPLES_PER_TILE = 1024


@kernel(reads("float32", 2), writes("float64", 2), reorder_sums=True)
def dosage_moments(dosages: np.ndarray, out: np.ndarray) -> None:
    """Each row's count, sum and sum of squares, in a column of `out`."""
    for row in range(len(dosages)):
        count, total, squares = 0, 0.0, 0.0
        for sample in range(dosages.shape[1]):
            known = dosages[row, sample] == dosages[row, sample]
            value = np.float64(dosages[row, sample] if known else np.float32(0))
            count += known
            total += value
            squares += value * value
        out[0, row], out[1, row], out[2, row] = count, total, squares


@kernel(
    reads("float64", 2), writes("float64", 3), writes("float64"), writes("int64"), reorder_sums=True
)
def fill_lines(values: np.ndarray, out: np.ndarray, unit: np.ndarray, counts: np.ndarray) -> None:
    """out[:, 0] = (values - mean) / unit, where the unit is the mean distance from one value."""
    n = values.shape[1]
    for row in range(len(values)):
        first = 0
        while first < n - 1 and values[row, first] != values[row, first]:
            first += 1
        origin, count, total, spread = values[row, first], 0, 0.0, 0.0
        for sample in range(n):
            shifted = values[row, sample] - origin
            count += shifted == shifted
            shifted = shifted if shifted == shifted else 0.0
            total += shifted
            spread += abs(shifted)
        counts[row], unit[row] = count, spread / max(count, 1)
        mean, scale = origin + total / max(count, 1), 1 / unit[row] if spread > 0 else 0.0
        for sample in range(n):
            centred = values[row, sample] - mean
            out[row, 0, sample] = centred * scale if centred == centred else 0.0


@kernel(reads("float64", 2), writes("float64", 3))
def fill_heterozygosity(dosages: np.ndarray, out: np.ndarray) -> None:
    """out[:, 1] = 1 - |dosage - 1|."""
    for row in range(len(dosages)):
        for sample in range(dosages.shape[1]):
            dosage = dosages[row, sample]
            out[row, 1, sample] = 1 - abs(dosage - 1) if dosage == dosage else 0.0


@helper
def _add_block(
    left: np.ndarray, right: np.ndarray, i: int, j: int, start: int, stop: int, out: np.ndarray
) -> None:
    """Four rows of `left` by two of `right`. Past an edge, the last row stands in."""
    n, last = left.shape[1], len(left) - 1
    a0, a1, a2, a3 = i * n, min(i + 1, last) * n, min(i + 2, last) * n, min(i + 3, last) * n
    b0, b1 = j * n, min(j + 1, len(right) - 1) * n
    s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = zeros_like(out)
    for at in range(start, stop, _LANES):
        u, v = load(right, b0 + at), load(right, b1 + at)
        w, x = load(left, a0 + at), load(left, a1 + at)
        y, z = load(left, a2 + at), load(left, a3 + at)
        s0, s1, s2, s3 = s0 + w * u, s1 + x * u, s2 + y * u, s3 + z * u
        t0, t1, t2, t3 = t0 + w * v, t1 + x * v, t2 + y * v, t3 + z * v
    for cell, total in enumerate((s0, s1, s2, s3, t0, t1, t2, t3)):
        row, column = i + cell % 4, j + cell // 4
        if row <= last and column < len(right):
            out[row, column] += sum_lanes(total)


@kernel(reads("float64", 2), reads("float64", 2), types.boolean, writes("float64", 2))
def add_products(left: np.ndarray, right: np.ndarray, lower: bool, out: np.ndarray) -> None:
    """out += left right', or at least its `lower` triangle.

    BLAS spends most of its time on packing such short, wide matrices.
    """
    whole = left.shape[1] // _LANES * _LANES
    for i in range(len(left)):
        for j in range(i + 1 if lower else len(right)):
            for at in range(whole, left.shape[1]):
                out[i, j] += left[i, at] * right[j, at]
    for start in range(0, whole, _SAMPLES_PER_TILE):
        stop = min(start + _SAMPLES_PER_TILE, whole)
        for i in range(0, len(left), 4):
            for j in range(0, min(i + 4, len(right)) if lower else len(right), 2):
                _add_block(left, right, i, j, start, stop, out)


@kernel(reads("float64", 3), writes("float64", 3))
def add_squares(columns: np.ndarray, out: np.ndarray) -> None:
    """The lower triangle of each feature's X'X."""
    for feature in range(len(columns)):
        add_products(columns[feature], columns[feature], True, out[feature])
