"""The positions of the set bits in a row of words."""

import numpy as np

from sqlr_cli.kernels.jit import helper
from sqlr_cli.kernels.vectors import count_bits, lowest_bit, scalar

SPARE_PLACES = 2  # that a list needs beyond its length
_ONE = np.uint64(1)
_TOP_BIT = np.uint64(1 << 63)


@helper
def _list_word(word: np.uint64, offset: int, out: np.ndarray, count: int) -> int:
    end = count + count_bits(word)
    while count < end:
        # Two bits are written whether set or not, which spares most words a mispredicted branch.
        for _ in range(SPARE_PLACES):
            out[np.uint64(count)] = offset + lowest_bit(word | _TOP_BIT)
            word &= word - _ONE
            count += 1
    return end


@helper
def list_bits(words: np.ndarray, row: int, out: np.ndarray) -> int:
    """Write the positions to `out`, and return their number."""
    count, width = 0, words.shape[1]
    for first in range(0, width, 64):
        filled = np.uint64(0)
        for at in range(min(64, width - first)):
            filled |= np.uint64(scalar(words, row * width + first + at) != 0) << np.uint64(at)
        while filled:
            at = first + lowest_bit(filled)
            count = _list_word(scalar(words, row * width + at), 64 * at, out, count)
            filled &= filled - _ONE
    return count
