"""Ranges of a VCF's or BCF's bytes, which workers read apart, with or without an index."""

import abc
import dataclasses
import functools
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from sqlr_cli.readers.excerpts import PLACES, thinned, variants_per_contig
from sqlr_cli.readers.genotypes.line_ranges import BGZIP_BLOCK, Packing
from sqlr_cli.readers.genotypes.vcf_index import current_index, wanted_ranges
from sqlr_cli.readers.genotypes.vcf_records import Records
from sqlr_cli.readers.selection import Selection

log = logging.getLogger("sqlr")

_BYTES_PER_CALL = {Packing.PLAIN: 4, Packing.BGZIP: 0.25, Packing.GZIP: 0.25}
_SLOW_GZIP_BYTES = 1 << 27
_FIRST_LOOKS = 32  # evenly spaced; a file of no more stretches than this is read whole


@dataclass(frozen=True)
class Part(abc.ABC):
    """`contigs` are those that a BCF and its index give by number."""

    path: str
    packing: Packing
    samples: int
    start: int
    end: int
    contigs: dict[int, str] = dataclasses.field(default_factory=dict)

    @abc.abstractmethod
    def records(self) -> Iterator[Records]: ...

    @abc.abstractmethod
    def raw_records(self) -> Iterator[bytes]: ...

    @abc.abstractmethod
    def parsed(self, raw: Iterable[bytes]) -> Iterator[Records]: ...

    @staticmethod
    @abc.abstractmethod
    def contig_of(record: bytes) -> bytes: ...

    @property
    def size(self) -> int:
        per_record = 20 + _BYTES_PER_CALL[self.packing] * self.samples
        return 1 + int((self.end - self.start) / per_record)

    def divided(self, selection: Selection, part_bytes: int) -> list[Self]:
        """`part_bytes` is for a compressed file. An index serves to skip what is not selected."""
        ranges = [(self.start, self.end)]
        if self.packing is Packing.GZIP:
            part_bytes = self.end
            if self.end > _SLOW_GZIP_BYTES:
                log.info(f"{self.path} was not compressed with bgzip, so one process reads it.")
        elif self.packing is Packing.PLAIN:
            part_bytes *= 16
        elif (selection.chromosomes or selection.regions) and (index := current_index(self.path)):
            # The line end before a record may be in the block before it.
            ranges = wanted_ranges(index, self.contigs, selection.may_hold, margin=BGZIP_BLOCK)
        return [
            dataclasses.replace(self, start=at, end=min(at + part_bytes, end))
            for start, end in ranges
            for at in range(start, end, part_bytes)
        ]

    def spread_records(self) -> Iterator[Records]:
        """Some from all along each contig of a whole file, without reading the rest."""
        return self.parsed(self._spread(variants_per_contig(self.samples)))

    def _spread(self, per_contig: int) -> Iterator[bytes]:
        """A contig's records stand together, so bisection finds where the next contig starts."""
        stretches, contig = -(-self.end // BGZIP_BLOCK), self.contig_of

        def read(first: int, last: int) -> Iterator[bytes]:
            part = dataclasses.replace(self, start=first * BGZIP_BLOCK, end=last * BGZIP_BLOCK)
            return part.raw_records()

        if self.packing is Packing.GZIP or stretches <= _FIRST_LOOKS:
            yield from thinned(read(0, stretches), contig, per_contig)
            return
        first_contig = functools.cache(lambda at: contig(next(read(at, stretches), b"")))
        looks, start = [stretches * i // _FIRST_LOOKS for i in range(_FIRST_LOOKS + 1)], 0
        for edge in (x for pair in itertools.pairwise(looks) for x in _edges(first_contig, *pair)):
            places = sorted({start + (edge - start) * i // PLACES for i in range(PLACES + 1)})
            for first, last in itertools.pairwise(places):
                yield from itertools.islice(read(first, last), per_contig // (len(places) - 1))
            # Short contigs lie wholly within such a stretch.
            yield from thinned(read(edge, start := edge + 1), contig, per_contig)


def _edges(first_contig: Callable[[int], bytes], low: int, high: int) -> Iterator[int]:
    """The stretches from `low` up to `high` in which a contig ends."""
    if first_contig(low) == first_contig(high):
        return
    if high - low == 1:
        yield low
        return
    yield from _edges(first_contig, low, middle := (low + high) // 2)
    yield from _edges(first_contig, middle, high)
