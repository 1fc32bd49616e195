"""The records of a BCF, through cyvcf2."""

import functools
import itertools
import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sqlr_cli.errors import InputError, import_extra
from sqlr_cli.kernels.packing import NO_CALL, count_allele
from sqlr_cli.readers import dosages
from sqlr_cli.readers.libraries import OPEN_FILES, identity
from sqlr_cli.readers.selection import Selection
from sqlr_cli.readers.variants import ALLELE, VARIANT, variant_labels
from sqlr_cli.readers.vcf_index import Piece, current_index, divide
from sqlr_cli.readers.vcf_records import DS_RULE, Cells, Records, place

log = logging.getLogger("sqlr")

_NO_ALLELE = -2  # pads a lower ploidy


def open_with_htslib(path: str) -> Any:
    cyvcf2 = import_extra("cyvcf2", "vcf", "--vcf")
    cyvcf2.cyvcf2.set_htslib_log_level(0)
    return cyvcf2.VCF(os.path.abspath(path))


@functools.lru_cache(maxsize=OPEN_FILES)
def _indexed_reader(path: str, _: object) -> Any:
    return open_with_htslib(path)


@dataclass(frozen=True)
class BinaryPart:
    """A piece of an indexed file, or a whole file."""

    path: str
    samples: int
    file_bytes: int
    piece: Piece | None = None

    @property
    def size(self) -> int:
        return 1 + int(self.file_bytes / (20 + self.samples / 4))

    def records(self) -> Iterator[Records]:
        stream = self._stream()
        while records := list(itertools.islice(stream, dosages.decoded_size(self.samples))):
            sites = ((r.CHROM, r.POS, r.ID or ".", ",".join(r.ALT) or ".", r.REF) for r in records)
            yield Records(variant_labels(*zip(*sites)), functools.partial(self._cells, records))

    def _stream(self) -> Iterator[Any]:
        if (piece := self.piece) is None:
            return iter(open_with_htslib(self.path))
        contig = f"{{{piece.contig}}}" if ":" in piece.contig else piece.contig
        reader = _indexed_reader(self.path, identity(self.path))
        overlapping = reader(f"{contig}:{piece.start}-{piece.end}")
        # A long deletion overlaps the next piece too, and belongs where it starts.
        return (record for record in overlapping if max(record.POS, 1) >= piece.start)

    def _cells(self, records: list[Any], labels: pa.Table) -> Cells:
        records = [records[index] for index in labels[VARIANT].to_pylist()]
        cells = Cells.empty(len(records), self.samples, any(map(_has_doses, records)))
        cells.counts[:], cells.doses[:], cells.haploid[:] = NO_CALL, np.nan, False
        for row, (record, allele) in enumerate(zip(records, labels[ALLELE].to_pylist())):
            if "GT" in record.FORMAT:
                count_allele(calls := record.genotype.array(), allele, cells.counts[row])
                if _has_doses(record):
                    cells.haploid[row] = calls.shape[1] == 2 or calls[:, 1] == _NO_ALLELE
            if _has_doses(record):
                stored = record.format("DS")
                if stored is None or stored.dtype.kind != "f":
                    raise InputError(f"{place(self.path, labels, row)}: {DS_RULE}.")
                known = ~np.isnan(stored)  # BCF's missing value is a NaN that fmax mishandles
                cells.widths[row] = len(np.trim_zeros(known.any(axis=0), "b"))
                if allele <= stored.shape[1]:
                    np.copyto(cells.doses[row], stored[:, allele - 1], where=known[:, allele - 1])
        return cells


def binary_parts(
    path: str, samples: int, contigs: list[str], selection: Selection, part_bytes: int
) -> list[BinaryPart]:
    whole = os.path.abspath(path)
    if index := current_index(path):
        pieces = divide(index, contigs, part_bytes)
        wanted = (
            piece for piece in pieces if selection.may_hold(piece.contig, piece.start, piece.end)
        )
        return [BinaryPart(whole, samples, piece.size, piece) for piece in wanted]
    if (size := os.path.getsize(path)) > 50 * part_bytes:
        log.info(f"{path} has no current index, so one process reads it. See `bcftools index`.")
    return [BinaryPart(whole, samples, size)]


def _has_doses(record: Any) -> bool:
    return "DS" in record.FORMAT and bool(record.ALT)
