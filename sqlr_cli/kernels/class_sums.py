"""Counts and sums over the genotype classes of packed calls, which are never unpacked.

Calls are in PLINK's coding, two bits a sample: 00 two copies of A1, 01 missing, 10 one, 11 none.
A tile is 64 samples. Its two words are woven into one word a class, in which bit 2i stands for
sample i and bit 2i + 1 for sample 32 + i. For every six bits of such a word, a table holds the
sums over all subsets of their samples, so six genotypes cost one look-up whatever their frequency.
A rare variant's carriers are added one by one instead.
"""

import numpy as np
from numba import types

from sqlr_cli.kernels.bits import list_bits
from sqlr_cli.kernels.jit import helper, kernel, reads, writes
from sqlr_cli.kernels.vectors import count_bits, load, scalar, store, zeros_like

TILE = 64
SUM_LANES = 16  # int32 columns in a vector
SAMPLES_PER_SUM = 256  # summed in int32 before they move to int64
_BITS = 6  # with more, the tables would leave the fastest cache
_SUBSETS = 1 << _BITS
_TABLES = -(-TILE // _BITS)
TABLE_SIZE = _TABLES * _SUBSETS * SUM_LANES
WOVEN_ORDER = np.arange(TILE).reshape(2, -1).T.ravel()

_TILES_AT_ONCE = 256  # whose lines of carriers stay in cache from one variant to the next
_EVEN = np.uint64(0x5555555555555555)
_ONE = np.uint64(1)


@helper
def _copy_row(row: np.ndarray, padded: np.ndarray) -> None:
    for byte in range(len(row)):
        padded[byte] = row[byte]


@helper
def _weave(words: np.ndarray, tile: int) -> tuple[np.uint64, np.uint64]:
    """The low and the high bits of a tile's calls."""
    first, second = words[2 * tile], words[2 * tile + 1]
    low = (first & _EVEN) | ((second & _EVEN) << _ONE)
    return low, ((first >> _ONE) & _EVEN) | (second & ~_EVEN)


@kernel(reads("uint8", 2), reads("uint64"), writes("uint8"), writes("int64", 2))
def count_classes(
    calls: np.ndarray, used: np.ndarray, padded: np.ndarray, counts: np.ndarray
) -> None:
    """Count each variant's heterozygotes, A1 homozygotes and missing calls among `used`."""
    words = padded.view(np.uint64)
    for variant in range(len(calls)):
        _copy_row(calls[variant], padded)
        het = hom = missing = 0
        for tile in range(len(used)):
            low, high = _weave(words, tile)
            het += count_bits(high & ~low & used[tile])
            hom += count_bits(~high & ~low & used[tile])
            missing += count_bits(low & ~high & used[tile])
        counts[0, variant] = het
        counts[1, variant] = hom
        counts[2, variant] = missing


@helper
def _carriers(words: np.ndarray, tile: int, a1_is_major: bool) -> tuple[np.uint64, np.uint64]:
    """The heterozygotes and the minor homozygotes."""
    low, high = _weave(words, tile)
    flip = ~np.uint64(0) if a1_is_major else np.uint64(0)
    return high & ~low, ~((high ^ flip) | (low ^ flip))


@helper
def _mark_missing(words: np.ndarray, used: np.ndarray, missing: np.ndarray) -> None:
    for tile in range(len(missing)):
        low, high = _weave(words, tile)
        missing[tile] = low & ~high & used[tile]


@kernel(
    reads("uint8", 2), reads("int64"), reads("uint64"), reads("boolean"), writes("uint8"),
    writes("uint64", 3), writes("uint64", 2),
)  # fmt: skip
def split_classes(
    calls: np.ndarray,
    variants: np.ndarray,
    used: np.ndarray,
    a1_is_major: np.ndarray,
    padded: np.ndarray,
    carriers: np.ndarray,
    missing: np.ndarray,
) -> None:
    """Fill carriers[tile, i] for variants[i], and its row of `missing` unless that is empty."""
    words = padded.view(np.uint64)
    for first in range(0, len(used), _TILES_AT_ONCE):
        last = min(first + _TILES_AT_ONCE, len(used))
        for i in range(len(variants)):
            variant = variants[i]
            _copy_row(calls[variant, 16 * first : 16 * last], padded)
            _mark_missing(words, used[first:], missing[variant, first:last])
            flip = a1_is_major[variant]
            for tile in range(last - first):
                at = np.uint64(first + tile)
                carriers[at, i, 0], carriers[at, i, 1] = _carriers(words, tile, flip)


@helper
def _sum_rows(columns: np.ndarray, rows: np.ndarray, partial: np.ndarray, out: np.ndarray) -> None:
    for lane in range(SUM_LANES):
        out[lane] = 0
    for start in range(0, len(rows), SAMPLES_PER_SUM):
        total = zeros_like(partial)
        for at in range(start, min(start + SAMPLES_PER_SUM, len(rows))):
            total = total + load(columns, scalar(rows, at) * SUM_LANES)
        store(partial, 0, total)
        for lane in range(SUM_LANES):
            out[lane] += partial[lane]


@kernel(
    reads("uint8", 2), reads("int64"), reads("uint64"), reads("boolean"), reads("int32", 3),
    writes("uint8"), writes("uint64", 2), writes("int64"), writes("int32"), writes("uint64", 2),
    writes("float64", 3),
)  # fmt: skip
def sum_carriers(
    calls: np.ndarray,
    variants: np.ndarray,
    used: np.ndarray,
    a1_is_major: np.ndarray,
    groups: np.ndarray,
    padded: np.ndarray,
    carriers: np.ndarray,
    listed: np.ndarray,
    partial: np.ndarray,
    missing: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill sums[variant, class, lane] from groups[group, bit, lane], and `missing` as above."""
    words = padded.view(np.uint64)
    for i in range(len(variants)):
        variant = variants[i]
        _copy_row(calls[variant], padded)
        _mark_missing(words, used, missing[variant])
        flip = a1_is_major[variant]
        for tile in range(len(used)):
            het, hom = _carriers(words, tile, flip)
            carriers[0, tile], carriers[1, tile] = het & used[tile], hom & used[tile]
        for kind in range(2):
            bits = listed[: list_bits(carriers, kind, listed)]
            for group in range(len(groups)):
                _sum_rows(groups[group], bits, partial, sums[variant, kind, group * SUM_LANES :])


@helper
def _fill_table(table: np.ndarray, columns: np.ndarray, start: int) -> None:
    for sample in range(TILE):
        row = load(columns, start + sample * SUM_LANES)
        subsets = sample // _BITS * _SUBSETS * SUM_LANES
        known = SUM_LANES << sample % _BITS
        for entry in range(subsets, subsets + known, SUM_LANES):
            store(table, entry + known, load(table, entry) + row)


@helper
def _add_word(partial: np.ndarray, at: int, table: np.ndarray, word: np.uint64) -> None:
    total = load(partial, at)
    for part in range(_TABLES):
        subset = types.int64((word >> np.uint64(_BITS * part)) & np.uint64(_SUBSETS - 1))
        total = total + load(table, (part * _SUBSETS + subset) * SUM_LANES)
    store(partial, at, total)


@kernel(
    reads("uint64", 2), reads("int64"), reads("int32", 3), writes("int32"), writes("int32"),
    writes("int64"), writes("float64", 3),
)  # fmt: skip
def sum_classes(
    carriers: np.ndarray,
    variants: np.ndarray,
    groups: np.ndarray,
    table: np.ndarray,
    partial: np.ndarray,
    totals: np.ndarray,
    sums: np.ndarray,
) -> None:
    """The same sums, from the carriers that `split_classes` gave. The work space must be zeroed."""
    tiles = len(carriers)
    for group in range(len(groups)):
        for tile in range(tiles):
            _fill_table(table, groups[group], tile * TILE * SUM_LANES)
            for word in range(2 * len(variants)):
                _add_word(partial, word * SUM_LANES, table, carriers[tile, word])
            if (tile + 1) % (SAMPLES_PER_SUM // TILE) == 0 or tile == tiles - 1:
                for at in range(len(totals)):
                    totals[at] += partial[at]
                    partial[at] = 0
        for word in range(2 * len(variants)):
            out, found = (
                sums[variants[word // 2], word % 2, group * SUM_LANES :],
                totals[word * SUM_LANES :],
            )
            for lane in range(SUM_LANES):
                out[lane], found[lane] = found[lane], 0
