"""PLINK 2's .pgen, through pgenlib."""

import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.algebra.carriers import Carriers, starts_of
from sqlr_cli.messages.errors import InputError, import_extra
from sqlr_cli.readers.chromosomes import stated_autosomes
from sqlr_cli.readers.genotypes import dosages
from sqlr_cli.readers.genotypes.libraries import OPEN_FILES, blaming, identity
from sqlr_cli.readers.genotypes.plink_text import (
    fileset,
    header_lines,
    read_sample_file,
    read_variant_file,
)
from sqlr_cli.readers.genotypes.variants import (
    ALLELE,
    VARIANT,
    batch_size,
    by_allele,
    catalogue_variants,
    consecutive_runs,
    numbered,
    slices,
)
from sqlr_cli.readers.opened import require_file
from sqlr_cli.readers.selection import Selection
from sqlr_cli.readers.source import Batch, Catalogue, Source
from sqlr_cli.readers.tabular.numbers import as_mask

_HEADER_BYTES = 12
_LISTED_AT_ONCE = 8192
_MANY_RARE = 2  # a compression; below it, most lists would prove too long
_MODES_WITH_INDEX = (0x20, 0x21)  # whose header is in a .pgi file
_MODES_WITH_TYPES = (0x10, 0x11, 0x30, 0x31)  # whose records each have a type


def open_pgen(prefix: str) -> Source:
    pgen, pvar, psam = fileset(prefix, ".pgen", ".pvar", ".psam")
    import_extra("pgenlib", "pgen", "--pfile")
    header = _read_header(pgen)
    table = read_sample_file(psam)
    n = len(table.samples)

    def catalogue(selection: Selection) -> Catalogue:
        file = _Pgen(os.path.abspath(pgen), header, n)
        chunks = map(file.register, numbered(read_variant_file(pvar)))
        # A block of rare variants is longer, so that it is about as much work.
        batches = np.clip(file.compression, 2, max(_LISTED_AT_ONCE // batch_size(n), 2))
        found = catalogue_variants(chunks, selection, file.decode, n, int(batches))
        file.check_counts(pvar, psam)
        return found

    return Source(
        "PLINK 2 .pgen", (pgen, pvar, psam), table.samples, catalogue, sample_table=table,
        autosomes=stated_autosomes(header_lines(pvar)), passed_over=table.passed_over,
        seconds_per_value=1e-9,
    )  # fmt: skip


def _read_header(path: str) -> bytes:
    """Its first bytes: the magic number, the mode, the two counts and a byte of flags."""
    require_file(path)
    with open(path, "rb") as file:
        header = file.read(_HEADER_BYTES)
    if len(header) < 3 or not header.startswith(b"\x6c\x1b"):
        raise InputError(f"{path} is not a .pgen file: it does not start with the bytes 6c 1b.")
    return _read_header(f"{path}.pgi") if header[2] in _MODES_WITH_INDEX else header


@dataclass
class _Pgen:
    """pgenlib must be told the number of variants, and of each one's alleles."""

    path: str
    header: bytes
    samples: int
    variants: int = 0
    multiallelic: list[np.ndarray] = field(default_factory=list)  # rows of (variant, alleles)

    @functools.cached_property
    def compression(self) -> float:
        """The size that its calls would have in a .bed, over its own."""
        variants = int.from_bytes(self.header[3:7], "little") if self.header[2] > 1 else 0
        return variants * self.samples / 4 / os.path.getsize(self.path)

    def register(self, labels: pa.Table) -> pa.Table:
        """Count a chunk of records, and give each alternative allele a row."""
        self.variants += len(labels)
        commas = pc.count_substring(labels["A1"], ",").to_numpy()
        if commas.any():
            self.multiallelic.append(np.c_[labels[VARIANT].to_numpy(), commas + 2][commas > 0])
        return by_allele(labels)

    def check_counts(self, pvar: str, psam: str) -> None:
        if len(self.header) == _HEADER_BYTES and self.header[2] > 1:
            variants, samples = np.frombuffer(self.header[3:11], "<u4")
            if (variants, samples) != (self.variants, self.samples):
                raise InputError(
                    f"{self.path} holds {variants:,} variants and {samples:,} samples, but {pvar} "
                    f"lists {self.variants:,} and {psam} {self.samples:,}. One of the three is "
                    "cut short or belongs to another fileset."
                )

    def _may_hold_dosages(self) -> bool:
        """The header says when every record's type fits in four bits, which dosages do not."""
        mode = self.header[2]
        return mode > 2 and not (mode in _MODES_WITH_TYPES and self.header[11] & 15 < 4)

    def decode(self, labels: pa.Table) -> Iterator[Batch]:
        with blaming(self.path):
            alleles = b"".join(part.tobytes() for part in self.multiallelic)
            reader = _reader(self.path, self.samples, self.variants, alleles, identity(self.path))
            for part in slices(labels, _LISTED_AT_ONCE):
                listed, is_listed = self._listed(reader, part)
                yield from listed
                yield from dosages.as_batches(
                    self._pieces(reader, part.filter(~is_listed)), self.samples
                )

    def _pieces(self, reader: Any, labels: pa.Table) -> Iterator[tuple[pa.Table, np.ndarray]]:
        dtype = np.float32 if self._may_hold_dosages() else np.int8
        for part in slices(labels, dosages.decoded_size(self.samples)):
            yield part, self._read(reader, part, dtype)

    def _listed(self, reader: Any, labels: pa.Table) -> tuple[list[Batch], np.ndarray]:
        """The rare variants that the file stores as lists, and marks for their rows."""
        has, read = reader.has_sparse, reader.read_sparse8
        if self._may_hold_dosages():
            has, read = reader.has_sparse_dosages, reader.read_sparse_dosages32
        elif self.compression < _MANY_RARE:
            return [], np.zeros(len(labels), bool)
        variants = labels[VARIANT].to_numpy()
        is_listed = np.fromiter(map(has, variants.tolist()), bool, len(labels))
        is_listed &= ~as_mask(pc.match_substring(labels["A2"], ","))
        if not len(rows := np.flatnonzero(is_listed)):
            return [], is_listed
        carriers = _as_carriers(list(map(read, variants[rows].tolist())), self.samples)
        batches, is_listed[rows] = dosages.short_lists(labels.take(rows), carriers)
        return batches, is_listed

    def _read(self, reader: Any, labels: pa.Table, dtype: type) -> np.ndarray:
        variants, alleles = labels[VARIANT].to_numpy(), labels[ALLELE].to_numpy()
        values: np.ndarray = np.empty((len(labels), self.samples), dtype)
        read_range = reader.read_range if dtype is np.int8 else reader.read_dosages_range
        for start, stop in consecutive_runs(variants):
            read_range(variants[start], variants[stop - 1] + 1, values[start:stop])
        counts = np.empty(self.samples, np.int8)
        for row in np.flatnonzero(as_mask(pc.match_substring(labels["A2"], ","))):  # multiallelic
            reader.read(variants[row], counts, allele_idx=alleles[row])
            values[row] = counts
        if dtype is np.float32 and values.min() < 0:
            np.copyto(values, np.nan, where=values < 0)
        return values


def _as_carriers(lists: list[tuple[np.ndarray, np.ndarray]], width: int) -> Carriers:
    samples, copies = zip(*lists)
    starts, flips = starts_of(np.fromiter(map(len, samples), int)), np.zeros(len(lists), bool)
    values = np.concatenate(copies, dtype=np.float32)
    values[values < 0] = np.nan
    listed = np.concatenate(samples).view(np.int32)
    return Carriers(starts, listed, values, flips, width, False)


@functools.lru_cache(maxsize=OPEN_FILES)
def _reader(path: str, samples: int, variants: int, multiallelic: bytes, _: object) -> Any:
    """Opening costs time for each variant, so a process does it once."""
    offsets = None
    if multiallelic:
        indices, alleles = np.frombuffer(multiallelic, np.int64).reshape(-1, 2).T
        counts = np.full(variants, 2)
        counts[indices] = alleles
        offsets = np.r_[0, np.cumsum(counts)].astype(np.uintp)
    pgenlib = import_extra("pgenlib", "pgen", "--pfile")
    return pgenlib.PgenReader(
        os.fsencode(path), raw_sample_ct=samples, variant_ct=variants, allele_idx_offsets=offsets
    )
