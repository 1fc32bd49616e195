"""Sums over the entries of variants' lists of carriers."""

from typing import Any

import numpy as np

from sqlr_cli.kernels.class_sums import SUM_LANES
from sqlr_cli.kernels.jit import helper, kernel, reads, writes
from sqlr_cli.kernels.vectors import (
    LANES,
    load,
    load_as_floats,
    prefetch,
    scalar,
    store,
    zeros_like,
)

_AHEAD = 24  # entries, whose samples are fetched early


@kernel(reads("int64"), reads("float32"), writes("float64", 2), reorder_sums=True)
def entry_moments(starts: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """In a column of `out`: each row's missing, its sum, its squares and what exceeds 1.

    Then its entries that are not whole; that are not near 0; near 1 or 2; and near 2.
    """
    for row in range(len(starts) - 1):
        total = squares = excess = 0.0
        missing = fractions = some = two = 0
        for at in range(starts[row], starts[row + 1]):
            copies = np.float64(scalar(values, at))
            value = copies if copies == copies else 0.0
            total, squares = total + value, squares + value * value
            excess += max(value - 1, 0.0)
            missing, fractions = (
                missing + (copies != copies),
                fractions + (value != np.floor(value)),
            )
            some, two = some + (value >= 0.5), two + (value > 1.5)
        out[0, row], out[1, row], out[2, row], out[3, row] = missing, total, squares, excess
        out[4, row], out[5, row], out[6, row], out[7, row] = fractions, missing + some, some, two


@helper
def _parts(copies: float) -> tuple[float, float, float, float, float]:
    """An entry's part in the heterozygotes and in the homozygotes; their squares and product."""
    known = copies if copies == copies else 0.0
    het, hom = 1 - abs(known - 1.0), max(known - 1.0, 0.0)
    return het, hom, het * het, het * hom, hom * hom


@helper
def _add_floats(out: np.ndarray, at: int, low: Any, high: Any) -> None:
    store(out, at, load(out, at) + low)
    store(out, at + LANES, load(out, at + LANES) + high)


@helper
def _sum_group(
    bits: np.ndarray, values: np.ndarray, span: range, group: np.ndarray, out: np.ndarray, lane: int
) -> None:
    """The heterozygous parts stay in registers, since few entries have another."""
    low = high = low_squares = high_squares = zeros_like(out)
    kinds, lanes = out.shape
    for at in span:
        prefetch(group, scalar(bits, min(at + _AHEAD, len(bits) - 1)) * SUM_LANES)
        parts, start = _parts(np.float64(scalar(values, at))), scalar(bits, at) * SUM_LANES
        first, second = load_as_floats(group, start), load_as_floats(group, start + LANES)
        low, high = low + first * parts[0], high + second * parts[0]
        low_squares, high_squares = low_squares + first * parts[2], high_squares + second * parts[2]
        if parts[1] > 0:
            for kind in (1, 3, 4):
                if kind < kinds:
                    _add_floats(out, kind * lanes + lane, first * parts[kind], second * parts[kind])
    _add_floats(out, lane, low, high)
    if kinds > 2:
        _add_floats(out, 2 * lanes + lane, low_squares, high_squares)


@kernel(reads("int64"), reads("int32"), reads("float32"), reads("int32", 3), writes("float64", 3))
def sum_entries(
    starts: np.ndarray, bits: np.ndarray, values: np.ndarray, groups: np.ndarray, sums: np.ndarray
) -> None:
    """Add to sums[variant, kind, lane] the groups[group, bit, lane], and to the last lane 1.

    Each is multiplied by that kind of the entry's `_parts`.
    """
    for group in range(len(groups)):
        for row in range(len(starts) - 1):
            span = range(starts[row], starts[row + 1])
            _sum_group(bits, values, span, groups[group], sums[row], group * SUM_LANES)
    for row in range(len(starts) - 1):
        totals = _parts(0.0)
        for at in range(starts[row], starts[row + 1]):
            (a, b, c, d, e), own = totals, _parts(np.float64(scalar(values, at)))
            totals = a + own[0], b + own[1], c + own[2], d + own[3], e + own[4]
        for kind in range(sums.shape[1]):
            sums[row, kind, -1] = totals[kind]


@kernel(
    reads("int64"), reads("int32"), reads("float32"), reads("float64"), writes("float64", 2),
    reorder_sums=True,
)  # fmt: skip
def weighted_moments(
    starts: np.ndarray,
    samples: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """In a column of `out`: the sums of the copies and the homozygotes, and of their products."""
    for row in range(len(starts) - 1):
        lines = homs = squares = both = hom_squares = 0.0
        for at in range(starts[row], starts[row + 1]):
            line, weight = scalar(values, at), scalar(weights, scalar(samples, at))
            hom = max(line - 1.0, 0.0)
            lines, homs = lines + weight * line, homs + weight * hom
            squares, both = squares + weight * line * line, both + weight * line * hom
            hom_squares += weight * hom * hom
        out[0, row], out[1, row], out[2, row] = lines, homs, squares
        out[3, row], out[4, row] = both, hom_squares


@kernel(reads("int64"), reads("float32"), reads("float64", 2), writes("float64"))
def combine_entries(
    starts: np.ndarray, values: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    """For each row, its two factors times the copies and the homozygotes."""
    for row in range(len(starts) - 1):
        own, combined = values[starts[row] : starts[row + 1]], out[starts[row] :]
        line, hom = factors[0, row], factors[1, row]
        for at in range(len(own)):
            combined[at] = line * own[at] + hom * max(own[at] - 1.0, 0.0)


@kernel(reads("int64"), reads("int32"), reads("float32"), reads("float64", 2), writes("float64", 3))
def sum_by_class(
    starts: np.ndarray, samples: np.ndarray, values: np.ndarray, table: np.ndarray, out: np.ndarray
) -> None:
    """Fill out[row, heterozygotes or homozygotes] with the sums of `table`, of four columns."""
    for row in range(len(starts) - 1):
        for kind in range(2):
            a = b = c = d = 0.0
            for at in range(starts[row], starts[row + 1]):
                het, hom, _, _, _ = _parts(np.float64(scalar(values, at)))
                part, first = hom if kind else het, 4 * scalar(samples, at)
                a, b = a + part * scalar(table, first), b + part * scalar(table, first + 1)
                c, d = c + part * scalar(table, first + 2), d + part * scalar(table, first + 3)
            own = out[row, kind]
            own[0], own[1], own[2], own[3] = a, b, c, d
