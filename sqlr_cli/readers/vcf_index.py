"""Regions of about equal size from a tabix or CSI index, which cyvcf2 uses but does not show."""

import gzip
import io
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass

from sqlr_cli.readers.libraries import blaming

_LAST_POSITION = 2**31 - 1


@dataclass(frozen=True)
class Piece:
    """The records of a contig that start from `start` to `end`, and their compressed size."""

    contig: str
    start: int
    end: int
    size: int


def current_index(path: str) -> str | None:
    """The index that htslib would use, unless the file is newer: a stale index hides records."""
    index = next((path + end for end in (".csi", ".tbi") if os.path.exists(path + end)), None)
    return index if index and os.path.getmtime(index) + 2 >= os.path.getmtime(path) else None


def divide(index: str, header_contigs: list[str], piece_bytes: int) -> list[Piece]:
    """Pieces in file order that cover every contig. Only their balance rests on the bins."""
    with blaming(index), gzip.open(index) as file:
        contigs = list(_read_bins(io.BytesIO(file.read()), header_contigs))
    pieces = []
    for name, bins in sorted(contigs, key=lambda contig: min(b[1] for b in contig[1])):
        start = size = 0
        for position, _, length in sorted(bins):
            if size >= piece_bytes and position > start:
                pieces.append(Piece(name, start + 1, position, size))
                start, size = position, 0
            size += length
        pieces.append(Piece(name, start + 1, max(_LAST_POSITION, 2 * start), size))
    return pieces


def _read_bins(
    file: io.BytesIO, names: list[str]
) -> Iterator[tuple[str, list[tuple[int, int, int]]]]:
    """Each contig's bins as (first position from 0, file offset, compressed bytes)."""

    def read(layout: str) -> tuple[int, ...]:
        return struct.unpack("<" + layout, file.read(struct.calcsize("<" + layout)))

    is_csi = file.read(4) == b"CSI\1"
    if is_csi:
        shift, depth, extra = read("3i")
        listed, (contigs,) = file.read(extra)[28:], read("i")
    else:
        shift, depth, (contigs, *_, length) = 14, 5, read("8i")
        listed = file.read(length)
    names = listed.decode().split("\0") if listed else names
    for contig in range(contigs):
        bins = []
        for _ in range(*read("i")):
            number, *_, chunks = read("IQi" if is_csi else "Ii")
            offsets = [offset >> 16 for offset in read(f"{2 * chunks}Q")]
            level = ((7 * number + 1).bit_length() - 1) // 3
            if level <= depth:  # the bin past the last level holds counts
                position = (number - (8**level - 1) // 7) << (shift + 3 * (depth - level))
                bins.append((position, offsets[0], sum(offsets[1::2]) - sum(offsets[::2])))
        if not is_csi:
            file.seek(8 * read("i")[0], io.SEEK_CUR)
        if bins:
            yield names[contig], bins
