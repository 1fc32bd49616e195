"""Rare variants as lists of the samples that lack the common genotype."""

import numpy as np
from numba import types

from sqlr_cli.kernels.class_sums import SUM_LANES
from sqlr_cli.kernels.jit import kernel, reads, writes
from sqlr_cli.kernels.vectors import lowest_bit, prefetch

_CHECKED_AT_ONCE = 64
_AHEAD = 12
_COPIES = np.array([2, np.nan, 1, 2], np.float32)  # by the code of an unusual call
_LISTS = writes("int64"), writes("int32"), writes("float32")


@kernel(reads("float32", 2), types.int64, writes("int64"), writes("boolean"))
def count_entries(dosages: np.ndarray, most: int, counts: np.ndarray, flips: np.ndarray) -> None:
    """Those that differ from 0, or from 2 if they are fewer. It stops counting beyond `most`."""
    for row in range(len(dosages)):
        not_none = not_two = 0
        for start in range(0, dosages.shape[1], 1024):
            part = dosages[row, start : start + 1024]
            for at in range(len(part)):
                not_none += part[at] != 0
                not_two += part[at] != 2
            if min(not_none, not_two) > most:
                break
        counts[row], flips[row] = min(not_none, not_two), not_two < not_none


@kernel(reads("float32", 2), reads("int64"), reads("boolean"), *_LISTS)
def list_dosages(
    dosages: np.ndarray,
    rows: np.ndarray,
    flips: np.ndarray,
    starts: np.ndarray,
    samples: np.ndarray,
    values: np.ndarray,
) -> None:
    """Of these rows. The lists need one spare place."""
    count = 0
    for i in range(len(rows)):
        starts[i], usual = count, np.float32(2 * flips[i])
        for start in range(0, dosages.shape[1], _CHECKED_AT_ONCE):
            part, differs = dosages[rows[i], start : start + _CHECKED_AT_ONCE], False
            for at in range(len(part)):
                differs |= part[at] != usual
            for at in range(len(part) * differs):
                samples[count], values[count] = start + at, abs(part[at] - usual)
                count += part[at] != usual
    starts[len(rows)] = count


@kernel(reads("uint64", 2), types.int64, reads("boolean"), *_LISTS)
def list_calls(
    calls: np.ndarray,
    width: int,
    flips: np.ndarray,
    starts: np.ndarray,
    samples: np.ndarray,
    values: np.ndarray,
) -> None:
    """The same for packed calls of so many samples, as whole words."""
    count = 0
    for row in range(len(calls)):
        starts[row], usual = count, np.uint64(0 if flips[row] else -1)
        for word in range(-(-width // 32)):
            left = calls[row, word] ^ usual
            while left:
                sample = 32 * word + lowest_bit(left) // 2
                if sample >= width:
                    break
                shift = np.uint64(sample % 32 * 2)
                code = (calls[row, word] >> shift) & np.uint64(3)
                samples[count] = sample
                values[count] = _COPIES[code]
                count, left = count + 1, left & ~(np.uint64(3) << shift)
    starts[len(calls)] = count


@kernel(reads("int64"), reads("float32"), writes("float64", 2))
def entry_moments(starts: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """In a column of `out`: each row's missing, its sum, its sum of squares, and what exceeds 1."""
    for row in range(len(starts) - 1):
        missing, total, squares, excess = 0, 0.0, 0.0, 0.0
        for at in range(starts[row], starts[row + 1]):
            value = np.float64(values[at]) if values[at] == values[at] else 0.0
            missing += values[at] != values[at]
            total, squares = total + value, squares + value * value
            excess += max(value - 1, 0.0)
        out[0, row], out[1, row], out[2, row], out[3, row] = missing, total, squares, excess


@kernel(
    reads("int64"), reads("int32"), reads("float32"), reads("int32", 3), writes("float64", 3),
    reorder_sums=True,
)  # fmt: skip
def sum_entries(
    starts: np.ndarray, bits: np.ndarray, values: np.ndarray, groups: np.ndarray, sums: np.ndarray
) -> None:
    """Add to sums[variant, kind, lane] the groups[group, bit, lane], and to the last lane 1.

    Each is multiplied by the entry's part in the heterozygotes, in the homozygotes, and with more
    kinds by those parts' squares and product.
    """
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            het, hom = 1 - abs(values[at] - 1.0), max(values[at] - 1.0, 0.0)
            if het != het:
                continue
            parts = (het, hom, het * het, het * hom, hom * hom)
            ahead = min(at + _AHEAD, len(bits) - 1)
            for group in range(len(groups)):
                prefetch(groups[group], bits[ahead] * SUM_LANES)
            for kind in range(sums.shape[1]):
                part = parts[kind]
                if part == 0:
                    continue
                sums[row, kind, -1] += part
                for group in range(len(groups)):
                    out, own = sums[row, kind, group * SUM_LANES :], groups[group, bits[at]]
                    for lane in range(SUM_LANES):
                        out[lane] += part * own[lane]
