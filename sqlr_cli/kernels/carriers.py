"""Scores of genotypes against many residuals at once, at the cost of their carriers alone."""

from typing import Any

import numpy as np

from sqlr_cli.kernels.jit import helper, kernel, reads, writes
from sqlr_cli.kernels.vectors import VECTOR_BYTES, load, scalar, store, zeros_like

_VECTOR = VECTOR_BYTES // 4
TILE = 2 * _VECTOR  # residuals that are summed together
RECENT = 64  # rows, of which a later one may be given by its differences
_FEW_ENTRIES = 4
_NEGLIGIBLE = 0.03  # of a class's root mean square; such entries hold under 0.1% of its squares


@kernel(reads("float32", 2), writes("float32", 3), reorder_sums=True)
def split_dosages(dosages: np.ndarray, out: np.ndarray) -> None:
    """Each sample's share in the heterozygotes and in the minor homozygotes, or else the mean."""
    n, one, zero = dosages.shape[1], np.float32(1), np.float32(0)
    for row in range(len(dosages)):
        known, excess = 0, zero
        for at in range(n):
            is_known = dosages[row, at] == dosages[row, at]
            known += is_known
            excess += dosages[row, at] - one if is_known else zero
        sign = -one if excess > 0 else one
        for at in range(n):
            centred = sign * (dosages[row, at] - one) if dosages[row, at] >= 0 else -one
            out[row, 0, at], out[row, 1, at] = one - abs(centred), max(centred, zero)
        for kind in range(2 if known < n else 0):
            total = zero
            for at in range(n):
                total += out[row, kind, at]
            for at in range(n):
                if dosages[row, at] != dosages[row, at]:
                    out[row, kind, at] = total / max(known, 1)


@helper
def _drop_negligible(row: np.ndarray) -> Any:
    """Gives the number of entries that stay."""
    squares, kept = np.float32(0), np.int32(0)
    for at in range(len(row)):
        squares += row[at] ** 2
    least = np.float32(_NEGLIGIBLE * np.sqrt(squares / len(row)))
    for at in range(len(row)):
        row[at] = row[at] if row[at] > least else np.float32(0)
        kept = np.int32(kept + (row[at] > 0))
    return kept


@helper
def _nearest(rows: np.ndarray, row: int, fewest: Any) -> int:
    """The recent row of the same class that differs in fewer entries than any other, or -1."""
    parent = -1
    for other in range(row - 2, max(row - RECENT, -1), -2):
        if fewest <= _FEW_ENTRIES:
            break
        differing = np.int32(0)
        for at in range(rows.shape[1]):
            differing = np.int32(differing + (rows[row, at] != rows[other, at]))
        if differing < fewest:
            parent, fewest = other, differing
    return parent


@kernel(
    writes("float32", 2), writes("int64"), writes("int64"), writes("int32"), writes("float32"),
    reorder_sums=True,
)  # fmt: skip
def list_entries(
    rows: np.ndarray,
    parents: np.ndarray,
    starts: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
) -> None:
    """What each row adds to its parent, in pairs of entries, with their samples' offsets in a tile.

    In LD a variant differs from some neighbour in far fewer samples than it has carriers.
    """
    count = 0
    for row in range(len(rows)):
        parent = _nearest(rows, row, _drop_negligible(rows[row]))
        starts[row], parents[row], has_parent = count, parent, np.float32(parent >= 0)
        for at in range(rows.shape[1]):
            offsets[count] = at * TILE
            weights[count] = change = rows[row, at] - has_parent * rows[max(parent, 0), at]
            count += change != 0
        offsets[count], weights[count] = 0, 0
        count += count % 2
    starts[len(rows)] = count


@helper
def _sums(tile: np.ndarray, entries: Any, row: int, recent: np.ndarray) -> Any:
    """A row's, which also stay among the `recent`. The place after those holds zeros."""
    parents, starts, offsets, weights = entries
    before = TILE * (parents[row] % RECENT if parents[row] >= 0 else RECENT)
    a, b, c = load(recent, before), load(recent, before + _VECTOR), zeros_like(tile)
    d = c
    for at in range(starts[row], starts[row + 1], 2):
        first, second = np.int64(scalar(offsets, at)), np.int64(scalar(offsets, at + 1))
        x, y = scalar(weights, at), scalar(weights, at + 1)
        a, b = a + load(tile, first) * x, b + load(tile, first + _VECTOR) * x
        c, d = c + load(tile, second) * y, d + load(tile, second + _VECTOR) * y
    store(recent, TILE * (row % RECENT), a + c)
    store(recent, TILE * (row % RECENT) + _VECTOR, b + d)
    return a + c, b + d


@helper
def _raise(maxima: np.ndarray, at: int, squares: Any) -> None:
    store(maxima, at, max(load(maxima, at), squares))


@kernel(
    reads("int64"), reads("int64"), reads("int32"), reads("float32"), reads("float32", 2),
    reads("int64"), reads("float32", 2), writes("float32", 2), writes("float32", 3),
)  # fmt: skip
def raise_shares(
    parents: np.ndarray,
    starts: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    mixes: np.ndarray,
    segments: np.ndarray,
    tiles: np.ndarray,
    recent: np.ndarray,
    maxima: np.ndarray,
) -> None:
    """Raise maxima[segment, kind, residual] to the shares that its variants explain.

    A variant's `mixes` turn the sums of its two classes into the scores of its line and its curve.
    The kinds are the line of a variant with a curve, both together, the curve, and any other line.
    """
    width, entries = maxima.shape[2], (parents, starts, offsets, weights)
    for number in range(len(tiles)):
        tile = tiles[number]
        for row in range(len(mixes)):
            het = _sums(tile, entries, 2 * row, recent)
            hom = _sums(tile, entries, 2 * row + 1, recent)
            for half in range(2):
                at = 4 * width * segments[row] + number * TILE + half * _VECTOR
                line = het[half] * mixes[row, 0] + hom[half] * mixes[row, 1]
                if mixes[row, 3] == 0:
                    _raise(maxima, at + 3 * width, line * line)
                    continue
                curve = het[half] * mixes[row, 2] + hom[half] * mixes[row, 3]
                _raise(maxima, at, line * line)
                _raise(maxima, at + width, line * line + curve * curve)
                _raise(maxima, at + 2 * width, curve * curve)
