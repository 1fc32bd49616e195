"""From arrays of genotypes to lists of the samples that lack the common one."""

import numpy as np
from numba import types

from sqlr_cli.kernels.jit import helper, kernel, reads, writes
from sqlr_cli.kernels.packing import NO_CALL
from sqlr_cli.kernels.vectors import (
    LANES,
    load,
    lowest_bit,
    scalar,
    unequal_lanes,
)

_FLOATS = 2 * LANES
_HETEROZYGOUS_WITHIN = np.float32(0.1)  # of a dosage of 1
_COPIES = np.array([2, np.nan, 1, 2], np.float32)  # by the code of an unusual call
_LISTS = writes("int64"), writes("int32"), writes("float32")


@helper
def _unusual(row: np.ndarray, start: int, usual: float) -> int:
    """A bit for each of the next dosages that differs."""
    if start + _FLOATS <= len(row):
        return unequal_lanes(load(row, start), usual)
    marks = 0
    for at in range(len(row) - start):
        marks |= (row[start + at] != usual) << at
    return marks


@kernel(reads("float32", 2), reads("int64"), reads("boolean"), *_LISTS)
def list_dosages(
    dosages: np.ndarray,
    most: np.ndarray,
    flips: np.ndarray,
    starts: np.ndarray,
    samples: np.ndarray,
    values: np.ndarray,
) -> None:
    """Those that differ from 0, or in a flipped row from 2. A row's list ends at its `most`."""
    count = 0
    for row in range(len(dosages)):
        starts[row], usual, own = count, 2.0 * flips[row], dosages[row]
        for start in range(0, len(own), _FLOATS):
            marks = _unusual(own, start, usual)
            while marks and count - starts[row] < most[row]:
                sample = start + lowest_bit(marks)
                samples[count], values[count] = sample, abs(scalar(own, sample) - usual)
                count, marks = count + 1, marks & marks - 1
            if marks:
                break
    starts[len(dosages)] = count


@kernel(reads("float32", 2), writes("int8", 2))
def certain_calls(dosages: np.ndarray, counts: np.ndarray) -> None:
    """An uncertain dosage is no heterozygote."""
    for row in range(len(dosages)):
        for at in range(dosages.shape[1]):
            dosage = dosages[row, at]
            count = 1 if abs(dosage - np.float32(1)) <= _HETEROZYGOUS_WITHIN else 2 * (dosage > 1)
            counts[row, at] = count if dosage == dosage else NO_CALL


@kernel(reads("uint64", 2), types.int64, reads("boolean"), *_LISTS)
def list_calls(
    calls: np.ndarray,
    width: int,
    flips: np.ndarray,
    starts: np.ndarray,
    samples: np.ndarray,
    values: np.ndarray,
) -> None:
    """Likewise of packed calls of so many samples, as whole words."""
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


@kernel(reads("int32"), reads("int64"), reads("int64"), writes("int32"))
def take_runs(values: np.ndarray, firsts: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(firsts)):
        run, taken = values[firsts[row] :], out[starts[row] : starts[row + 1]]
        for at in range(len(taken)):
            taken[at] = run[at]
