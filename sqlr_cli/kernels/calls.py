"""Hard calls in PLINK's packed form: a row of bytes for each variant, four samples to a byte."""

import numpy as np

from sqlr_cli.kernels.packing import move_calls, pack_counts

_DOSAGE_OF_CODE = np.array([2, np.nan, 1, 0], np.float32)
_DOSAGES_OF_BYTE = _DOSAGE_OF_CODE[np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3]
_ALL_MISSING = 0b01010101


def packed_width(samples: int) -> int:
    return (samples + 3) // 4


def pack(counts: np.ndarray) -> np.ndarray:
    """Pack counts of A1 [variant, sample]. Any value but 0, 1 and 2 is missing."""
    calls = np.empty((len(counts), packed_width(counts.shape[1])), np.uint8)
    pack_counts(
        np.ascontiguousarray(counts, np.int8), np.zeros(4 * calls.shape[1], np.uint8), calls
    )
    return calls


def unpack(calls: np.ndarray) -> np.ndarray:
    """Dosages of A1, NaN where missing, with up to three columns of padding."""
    return _DOSAGES_OF_BYTE.take(calls, axis=0).reshape(len(calls), 4 * calls.shape[1])


def take_samples(calls: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """The calls of these samples, packed anew. Sample -1 is missing."""
    taken = np.empty((len(calls), packed_width(len(samples))), np.uint8)
    padded = np.resize(np.maximum(samples, 0), 4 * taken.shape[1])
    move_calls(calls, (padded >> 2).astype(np.uint32), (padded % 4 * 2).astype(np.uint8), taken)
    if (samples < 0).any():
        absent = pack(np.where(samples < 0, 0, 2)[None])  # both bits set for an absent sample
        taken = taken & ~absent | absent & _ALL_MISSING
    return taken
