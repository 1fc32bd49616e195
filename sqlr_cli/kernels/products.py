"""Cross-products of short, wide matrices.

Many small `squares` take NumPy 1.2 to 1.4 times as long. `products` is no faster than OpenBLAS, but
rounds a row in one way whatever rows come with it, and its loop also serves the dosages' sums,
which never build their matrix.
"""

from typing import Any

import numpy as np
from numba import types

from sqlr_cli.kernels.jit import helper, kernel, reads, writes
from sqlr_cli.kernels.vectors import LANES, load, sum_lanes, zeros_like

SAMPLES_PER_TILE = 512
_BLOCK = 4  # rows of each side whose products stay in registers


@helper
def _row_starts(matrix: np.ndarray, row: int, column: int) -> tuple[int, int, int, int]:
    """The flat indices of four rows. Past the edge, the last row stands in."""
    n, last = matrix.shape[1], len(matrix) - 1
    second, third, fourth = min(row + 1, last), min(row + 2, last), min(row + 3, last)
    return row * n + column, second * n + column, third * n + column, fourth * n + column


@helper
def _add_scaled(sums: Any, vectors: Any, factor: Any) -> Any:
    (a, b, c, d), (w, x, y, z) = sums, vectors
    return a + w * factor, b + x * factor, c + y * factor, d + z * factor


@helper
def _add_block(
    left: np.ndarray,
    a: Any,
    right: np.ndarray,
    b: Any,
    length: int,
    out: np.ndarray,
    i: int,
    j: int,
) -> None:
    zero = zeros_like(out)
    s = t = u = v = (zero, zero, zero, zero)
    for at in range(0, length, LANES):
        vectors = (
            load(right, b[0] + at), load(right, b[1] + at),
            load(right, b[2] + at), load(right, b[3] + at),
        )  # fmt: skip
        s = _add_scaled(s, vectors, load(left, a[0] + at))
        t = _add_scaled(t, vectors, load(left, a[1] + at))
        u = _add_scaled(u, vectors, load(left, a[2] + at))
        v = _add_scaled(v, vectors, load(left, a[3] + at))
    for row, sums in enumerate((s, t, u, v)):
        for column, total in enumerate(sums):
            if i + row < len(out) and j + column < len(right):
                out[i + row, j + column] += sum_lanes(total)


@kernel(reads("float64", 2), reads("float64", 2), types.int64, types.boolean, writes("float64", 2))
def add_products_from(
    left: np.ndarray, right: np.ndarray, offset: int, lower: bool, out: np.ndarray
) -> None:
    """out += left right[:, offset:]', or at least its `lower` triangle, as far as both reach."""
    n = min(left.shape[1], right.shape[1] - offset)
    whole = n // LANES * LANES
    for i in range(len(out) if whole < n else 0):
        for j in range(i + 1 if lower else len(right)):
            for at in range(whole, n):
                out[i, j] += left[i, at] * right[j, offset + at]
    for start in range(0, whole, SAMPLES_PER_TILE):
        length = min(SAMPLES_PER_TILE, whole - start)
        for i in range(0, len(out), _BLOCK):
            a = _row_starts(left, i, start)
            for j in range(0, i + 1 if lower else len(right), _BLOCK):
                _add_block(left, a, right, _row_starts(right, j, offset + start), length, out, i, j)


@kernel(reads("float64", 3), writes("float64", 3))
def add_squares(columns: np.ndarray, out: np.ndarray) -> None:
    """The lower triangle of each feature's X'X."""
    for feature in range(len(columns)):
        add_products_from(columns[feature], columns[feature], 0, True, out[feature])


def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left right'."""
    add_products_from(left, right, 0, False, out := np.zeros((len(left), len(right))))
    return out


def squares(columns: np.ndarray) -> np.ndarray:
    """X X' of each matrix in a stack. Only the lower triangle is certain to be filled."""
    add_squares(columns, out := np.zeros((*columns.shape[:2], columns.shape[1])))
    return out
