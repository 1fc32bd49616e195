"""Loops over dense features, in which NaN is a missing value."""

import numpy as np

from sqlr_cli.kernels.jit import kernel, reads, writes

_CHECKED_AT_ONCE = 512


@kernel(reads("float32", 2), writes("float64", 2), reorder_sums=True)
def dosage_moments(dosages: np.ndarray, out: np.ndarray) -> None:
    """Each row's count, sum, sum of squares and sum of what exceeds 1, in a column of `out`."""
    for row in range(len(dosages)):
        count, total, squares, excess = 0, 0.0, 0.0, 0.0
        for sample in range(dosages.shape[1]):
            known = dosages[row, sample] == dosages[row, sample]
            value = np.float64(dosages[row, sample] if known else np.float32(0))
            count += known
            total += value
            squares += value * value
            excess += value - 1 if value > 1 else 0.0
        out[0, row], out[1, row], out[2, row], out[3, row] = count, total, squares, excess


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


@kernel(reads("float32", 2), writes("boolean"))
def find_three_classes(dosages: np.ndarray, out: np.ndarray) -> None:
    """Mark the rows that have a dosage below 0.5, one above 1.5, and one between."""
    for row in range(len(dosages)):
        low = middle = high = False
        for start in range(0, dosages.shape[1], _CHECKED_AT_ONCE):
            part = dosages[row, start : start + _CHECKED_AT_ONCE]
            for at in range(len(part)):
                low |= part[at] < np.float32(0.5)
                middle |= (part[at] >= np.float32(0.5)) & (part[at] <= np.float32(1.5))
                high |= part[at] > np.float32(1.5)
            if low and middle and high:
                break
        out[row] = low and middle and high
