"""Lines from all along each contig of a text VCF, found without an index and without reading it.

A contig's records stand together, so bisection finds where one contig ends and the next starts.
"""

import functools
import itertools
import os
from collections.abc import Callable, Iterator

from sqlr_cli.readers.excerpts import PLACES, thinned
from sqlr_cli.readers.genotypes.line_ranges import BGZIP_BLOCK, Packing, read_lines

_FIRST_LOOKS = 32  # evenly spaced; a file of no more stretches than this is read whole


def spread_lines(path: str, packing: Packing, per_contig: int) -> Iterator[bytes]:
    size = os.path.getsize(path)
    stretches = -(-size // BGZIP_BLOCK)

    def lines(first: int, last: int) -> Iterator[bytes]:
        texts = read_lines(path, packing, first * BGZIP_BLOCK, last * BGZIP_BLOCK, 1)
        return (line for text in texts for line in _records(text))

    if packing is Packing.GZIP or stretches <= _FIRST_LOOKS:
        yield from thinned(lines(0, stretches), _contig, per_contig)
        return
    first_contig = functools.cache(lambda at: _contig(next(lines(at, stretches), b"")))
    looks = [stretches * i // _FIRST_LOOKS for i in range(_FIRST_LOOKS + 1)]
    start = 0
    for pair in itertools.pairwise(looks):
        for edge in _edges(first_contig, *pair):
            places = sorted({start + (edge - start) * i // PLACES for i in range(PLACES + 1)})
            for first, last in itertools.pairwise(places):
                yield from itertools.islice(lines(first, last), per_contig // (len(places) - 1))
            # Short contigs lie wholly within such a stretch.
            yield from thinned(lines(edge, start := edge + 1), _contig, per_contig)


def _edges(first_contig: Callable[[int], bytes], low: int, high: int) -> Iterator[int]:
    """The stretches from `low` up to `high` in which a contig ends."""
    if first_contig(low) == first_contig(high):
        return
    if high - low == 1:
        yield low
        return
    yield from _edges(first_contig, low, middle := (low + high) // 2)
    yield from _edges(first_contig, middle, high)


def _records(text: bytes) -> Iterator[bytes]:
    end = 0
    while end := text.find(b"\n", start := end) + 1:
        if text[start] not in b"#\r\n":
            yield text[start:end]


def _contig(line: bytes) -> bytes:
    return line[: line.find(b"\t")]
