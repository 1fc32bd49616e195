"""A few variants from all along each contig, whatever the filters, to tell how it is inherited."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.kernels.calls import pack, take_samples
from sqlr_cli.kernels.packing import NO_CALL

PLACES = 8  # along a contig, in a file that is read by ranges
_GENOTYPES_PER_CONTIG = 1 << 18
_FULL_CONTIGS = 64  # more contigs than this share the variants of so many
_FEWEST_PER_CONTIG = 4
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Excerpt:
    """Packed calls. `ploidy` is packed likewise, as 1 or 2, where the format states it."""

    chromosomes: pa.ChunkedArray
    calls: np.ndarray
    ploidy: np.ndarray | None = None

    @classmethod
    def of(cls, labels: pa.Table, values: np.ndarray, ploidy: np.ndarray | None = None) -> Excerpt:
        """From packed calls, counts or dosages."""
        if values.dtype == np.uint8:
            return cls(labels["CHR"], values)
        if values.dtype != np.int8:
            values = _as_calls(values, ploidy)
        if ploidy is None or not (haploid := (ploidy == 1) & (values != NO_CALL)).any():
            return cls(labels["CHR"], pack(values))
        known = np.where(values == NO_CALL, np.int8(NO_CALL), np.int8(2) - haploid)
        return cls(labels["CHR"], pack(values), pack(known))

    def rearranged(self, samples: np.ndarray) -> Excerpt:
        ploidy = None if self.ploidy is None else take_samples(self.ploidy, samples)
        return Excerpt(self.chromosomes, take_samples(self.calls, samples), ploidy)


def _as_calls(dosages: np.ndarray, ploidy: np.ndarray | None) -> np.ndarray:
    from sqlr_cli.kernels.listing import certain_calls

    certain_calls(np.ascontiguousarray(dosages, np.float32), calls := np.empty(dosages.shape, "i1"))
    if ploidy is not None and (is_haploid := (ploidy == 1) & (calls == 1)).any():
        calls[is_haploid] = 2 * (dosages[is_haploid] > 1)
    return calls


ReadExcerpts = Callable[[], Iterator[Excerpt]]


def variants_per_contig(samples: int) -> int:
    return int(np.clip(_GENOTYPES_PER_CONTIG // samples, 32, 128))


def spread_rows(chromosomes: pa.ChunkedArray, numbers: np.ndarray, samples: int) -> np.ndarray:
    """Rising rows, evenly spread within each contig by the variants' `numbers` in their file.

    Each number has a fixed priority, so a file may be thinned chunk by chunk.
    """
    names = chromosomes.unique()
    codes = pc.index_in(chromosomes, names).to_numpy()
    full = variants_per_contig(samples)
    most = np.clip(full * _FULL_CONTIGS // max(len(names), 1), _FEWEST_PER_CONTIG, full)
    order = np.argsort(codes + numbers * _GOLDEN % 1)
    ranks = np.arange(len(order)) - np.searchsorted(codes[order], codes[order])
    return np.sort(order[ranks < most])


def thinned[T](records: Iterable[T], contig: Callable[[T], Hashable], most: int) -> Iterator[T]:
    """Up to `most` evenly spaced records from each run of one contig."""
    for _, run in itertools.groupby(records, contig):
        kept: list[T] = []
        step = 1
        for index, record in enumerate(run):
            if index % step == 0:
                kept.append(record)
            if len(kept) > most:
                kept, step = kept[::2], 2 * step
        yield from kept
