"""The search for pairs of samples whose genotypes agree."""

import numpy as np
from numba import types

from sqlr_cli.kernels.jit import kernel, reads, writes
from sqlr_cli.kernels.vectors import count_bits

WORDS = 16  # of a sample's signs


@kernel(reads("uint64", 2), types.int64, types.int64, writes("uint16", 2))
def count_differences(signs: np.ndarray, first: int, second: int, out: np.ndarray) -> None:
    """out[i, j] counts the bits in which the samples first + i and second + j differ."""
    for i in range(len(out)):
        own, row = signs[first + i], out[i]
        for j in range(len(row)):
            other, count = signs[np.uint64(second + j)], 0
            for word in range(WORDS):
                count += count_bits(own[word] ^ other[word])
            row[j] = count


@kernel(reads("int8", 2), reads("int64", 2), writes("float64"))
def add_pair_products(rows: np.ndarray, pairs: np.ndarray, out: np.ndarray) -> None:
    """Add the product of each pair's two rows, which must be shorter than 2^17."""
    for pair in range(len(out)):
        first, second, total = rows[pairs[0, pair]], rows[pairs[1, pair]], np.int32(0)
        for at in range(len(first)):
            total = np.int32(total + np.int32(first[at]) * np.int32(second[at]))
        out[pair] += total
