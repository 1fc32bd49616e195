"""Where records stand, from a tabix or CSI index."""

import gzip
import io
import os
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sqlr_cli.readers.genotypes.libraries import blaming
from sqlr_cli.readers.opened import require_file


class _Bin(NamedTuple):
    """It covers the positions after `start` up to `end`. `chunks` are ranges of the file."""

    start: int
    end: int
    chunks: list[tuple[int, int]]


def current_index(path: str) -> str | None:
    """The index that htslib would use, unless the file is newer: a stale index hides records."""
    index = next((path + end for end in (".csi", ".tbi") if os.path.exists(path + end)), None)
    if index is None or os.path.getmtime(index) + 2 < os.path.getmtime(path):
        return None
    require_file(index)
    return index


def wanted_ranges(
    index: str, numbered: dict[int, str], may_hold: Callable[[str, int, int], bool], margin: int
) -> list[tuple[int, int]]:
    """Disjoint ranges of the file that hold the wanted records, and `margin` bytes before."""
    with blaming(index), gzip.open(index) as file:
        contigs = list(_read_bins(io.BytesIO(file.read()), numbered))
    wanted = (b for name, bins in contigs for b in bins if may_hold(name, b.start, b.end))
    ranges: list[tuple[int, int]] = []
    for first, last in sorted(chunk for part in wanted for chunk in part.chunks):
        if ranges and first - margin <= ranges[-1][1]:
            ranges[-1] = ranges[-1][0], max(ranges[-1][1], last + 1)
        else:
            ranges.append((max(first - margin, 0), last + 1))
    return ranges


def _read_bins(file: io.BytesIO, names: dict[int, str]) -> Iterator[tuple[str, list[_Bin]]]:
    def read(layout: str) -> tuple[int, ...]:
        return struct.unpack("<" + layout, file.read(struct.calcsize("<" + layout)))

    is_csi = file.read(4) == b"CSI\1"
    if is_csi:
        shift, depth, extra = read("3i")
        listed, (contigs,) = file.read(extra)[28:], read("i")
    else:
        shift, depth, (contigs, *_, length) = 14, 5, read("8i")
        listed = file.read(length)
    names = dict(enumerate(listed.decode().split("\0"))) if listed else names
    for contig in range(contigs):
        bins = []
        for _ in range(*read("i")):
            number, *_, chunks = read("IQi" if is_csi else "Ii")
            offsets = [offset >> 16 for offset in read(f"{2 * chunks}Q")]
            level = ((7 * number + 1).bit_length() - 1) // 3
            if level <= depth:  # the bin past the last level holds counts
                width = 1 << (shift + 3 * (depth - level))
                start = (number - (8**level - 1) // 7) * width
                bins.append(_Bin(start, start + width, list(zip(offsets[::2], offsets[1::2]))))
        if not is_csi:
            file.seek(8 * read("i")[0], io.SEEK_CUR)
        if bins:
            yield names[contig], bins
