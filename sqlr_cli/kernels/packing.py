"""Between allele counts and PLINK's two-bit calls."""

import numpy as np

from sqlr_cli.kernels.jit import kernel, reads, writes

NO_CALL = -1  # among counts of an allele
_CHECKED_AT_ONCE = 512


@kernel(reads("int8", 2), writes("uint8"), writes("uint8", 2))
def pack_counts(counts: np.ndarray, codes: np.ndarray, calls: np.ndarray) -> None:
    """Pack counts of A1. Any value but 0, 1 and 2 is missing. `codes` is zeroed work space."""
    fours = codes.view(np.uint32)
    for variant in range(len(counts)):
        for sample in range(counts.shape[1]):
            count = counts[variant, sample]
            codes[sample] = 3 if count == 0 else 2 if count == 1 else 0 if count == 2 else 1
        for byte in range(len(fours)):
            four = fours[byte]
            calls[variant, byte] = four | four >> 6 | four >> 12 | four >> 18


@kernel(reads("float32", 2), writes("int8", 2), writes("boolean"))
def find_hard_calls(dosages: np.ndarray, counts: np.ndarray, is_hard: np.ndarray) -> None:
    """Mark the variants whose dosages are all 0, 1, 2 or NaN, and give their counts."""
    for variant in range(len(dosages)):
        uncertain = False
        for start in range(0, dosages.shape[1], _CHECKED_AT_ONCE):
            part, out = dosages[variant, start : start + _CHECKED_AT_ONCE], counts[variant, start:]
            for at in range(len(part)):
                dosage = part[at]
                count = 0 if dosage == 0 else 1 if dosage == 1 else 2 if dosage == 2 else NO_CALL
                out[at] = count
                uncertain |= (count == NO_CALL) & (dosage == dosage)
            if uncertain:
                break
        is_hard[variant] = not uncertain


@kernel(reads("uint8", 2), reads("uint32"), reads("uint8"), writes("uint8", 2))
def move_calls(calls: np.ndarray, places: np.ndarray, shifts: np.ndarray, out: np.ndarray) -> None:
    """Pack the calls that stand in these bytes at these shifts, four at a time."""
    for variant in range(len(calls)):
        row, packed = calls[variant], out[variant]
        for byte in range(len(packed)):
            four = 0
            for at in range(4):
                four |= (row[places[4 * byte + at]] >> shifts[4 * byte + at] & 3) << 2 * at
            packed[byte] = four
