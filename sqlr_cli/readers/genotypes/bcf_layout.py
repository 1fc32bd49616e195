"""A BCF's records as bytes and as fields. htslib alone takes longer than PLINK 2's whole scan.

A range of the file owns the records that start in it. Its first is recognised by its layout, and
the range before, which knows where that record really starts, checks the guess.
"""

import re
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from sqlr_cli.readers.genotypes.line_ranges import Parts

MAGIC = b"BCF"
CONTIG = slice(8, 12)
_LENGTHS, _FIXED = struct.Struct("<II"), struct.Struct("<IIii10xHI")
_SAMPLES_AT = 28
_HEADER_LENGTH = slice(5, 9)
_TYPES = dict(zip((0, 1, 2, 3, 5, 7), map(np.dtype, ("V0", "i1", "i2", "i4", "f4", "S1"))))
_LONG = 15  # in place of a count, which then follows


class Record(NamedTuple):
    """`texts` are the ID and the alleles. `fields` are [sample, value], by their key's number."""

    contig: int
    position: int
    texts: list[bytes]
    fields: dict[int, np.ndarray]

    @classmethod
    def of(cls, data: bytes, samples: int) -> Record:
        shared, _, contig, position, alleles, both = _FIXED.unpack_from(data)
        at, texts, fields = _FIXED.size, [], {}
        for _ in range(1 + alleles):
            at, _, size = _type_at(data, at)
            texts.append(data[at : (at := at + size)])
        at = _LENGTHS.size + shared
        for _ in range(both >> 24):
            at, key = _integer_at(data, at)
            at, kind, size = _type_at(data, at)
            fields[key] = np.ndarray((samples, size), kind, data, at)
            at += fields[key].nbytes
        if at != len(data) or both & 0xFFFFFF != samples or not alleles:
            raise ValueError("a record's fields do not fill it")
        return cls(contig, position + 1, texts, fields)


def _type_at(data: bytes, at: int) -> tuple[int, np.dtype, int]:
    """Where the values start, their type, and their number."""
    start, count = _integer_at(data, at + 1) if data[at] >> 4 == _LONG else (at + 1, data[at] >> 4)
    return start, _TYPES[data[at] & 15], count


def _integer_at(data: bytes, at: int) -> tuple[int, int]:
    end = at + 1 + _TYPES[data[at] & 15].itemsize
    return end, int.from_bytes(data[at + 1 : end], "little")


def dictionary(header: Iterable[str], kinds: str, *implied: str) -> dict[int, str]:
    """Records name a contig or a key by its IDX, or by its place if it has none."""
    numbers = {name: number for number, name in enumerate(implied)}
    for line in header:
        if name := re.match(rf"##(?:{kinds})=<(?:.*?,)??ID=([^,>]+)", line):
            stated = re.search(r",IDX=(\d+)>", line)
            numbers.setdefault(name[1], int(stated[1]) if stated else len(numbers))
    return {number: name for name, number in numbers.items()}


class RecordStream:
    def __init__(self, parts: Parts, samples: int, contigs: dict[int, str]) -> None:
        self._parts, self._samples, self._contigs = parts, samples, contigs
        self._held, self._inside = bytearray(), 0

    def records(self, is_first: bool) -> Iterator[bytes]:
        if is_first:
            self._hold(_HEADER_LENGTH.stop)
            at = _HEADER_LENGTH.stop + int.from_bytes(self._held[_HEADER_LENGTH], "little")
        else:
            at = self._guess(0)
        while self._hold(at + 1) and at < self._inside:
            record = self._record(at)
            yield record
            at += len(record)
            done = min(at, self._inside)
            del self._held[:done]
            at, self._inside = at - done, self._inside - done
        if at != self._guess(self._inside):
            raise ValueError("a record does not start where the one before it ends")

    def _hold(self, size: int) -> bool:
        """Whether so many bytes are at hand, after reading what it takes."""
        while len(self._held) < size and (part := next(self._parts, None)):
            self._held += part[0]
            self._inside += len(part[0]) * part[1]
        return len(self._held) >= size

    def _record(self, at: int) -> bytes:
        self._hold(at + _LENGTHS.size)
        end = at + _LENGTHS.size + sum(_LENGTHS.unpack_from(self._held, at))
        if not self._hold(end):
            raise ValueError("it ends within a record")
        with memoryview(self._held) as view:
            return bytes(view[at:end])

    def _guess(self, at: int) -> int:
        """The first start of a record from here on, or the file's end."""
        mark = self._samples.to_bytes(3, "little")
        while self._hold(at + _FIXED.size):
            if (found := self._held.find(mark, at + _SAMPLES_AT)) < 0:
                at = len(self._held) - _FIXED.size + 1
            elif self._is_record(found - _SAMPLES_AT):
                return found - _SAMPLES_AT
            else:
                at = found - _SAMPLES_AT + 1
        return len(self._held)

    def _is_record(self, at: int) -> bool:
        try:
            self._hold(at + _FIXED.size + 1)
            shared, _, contig, *_ = _FIXED.unpack_from(self._held, at)
            has_id = self._held[at + _FIXED.size] & 15 in (0, 7)
            is_likely = has_id and contig in self._contigs and shared > _FIXED.size - _LENGTHS.size
            return is_likely and bool(Record.of(self._record(at), self._samples))
        except ValueError, TypeError, LookupError, struct.error:
            return False
