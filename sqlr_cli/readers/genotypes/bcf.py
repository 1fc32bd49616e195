"""The records of a BCF, through cyvcf2."""

import functools
import itertools
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sqlr_cli.kernels.packing import NO_CALL, count_allele
from sqlr_cli.kernels.vcf_doses import DS, MAX_PLOIDY, fill_doses
from sqlr_cli.messages.errors import InputError, import_extra
from sqlr_cli.readers.excerpts import PLACES, thinned, variants_per_contig
from sqlr_cli.readers.genotypes import dosages
from sqlr_cli.readers.genotypes.libraries import OPEN_FILES, identity
from sqlr_cli.readers.genotypes.line_ranges import BGZIP_BLOCK, check_blocks
from sqlr_cli.readers.genotypes.variants import ALLELE, VARIANT, variant_labels
from sqlr_cli.readers.genotypes.vcf_index import (
    LAST_POSITION,
    Bins,
    Piece,
    current_index,
    divide,
    read_index,
)
from sqlr_cli.readers.genotypes.vcf_records import (
    DOSE_FIELDS,
    NO_DOSE,
    RULES,
    Cells,
    Records,
    dose_field,
    place,
)
from sqlr_cli.readers.selection import Selection

log = logging.getLogger("sqlr")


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
        piece = self.piece
        return self._parsed(self._checked(piece) if piece else open_with_htslib(self.path))

    def spread_records(self, bins: Bins | None) -> Iterator[Records]:
        """Some from each contig of the whole file, through the `bins` of its index."""
        most = variants_per_contig(self.samples)
        if bins is None:
            return self._parsed(thinned(open_with_htslib(self.path), lambda r: r.CHROM, most))
        pieces = divide(bins, BGZIP_BLOCK)
        contigs = ([*run] for _, run in itertools.groupby(pieces, lambda piece: piece.contig))
        return self._parsed(record for run in contigs for record in self._along(run, most))

    def _along(self, pieces: list[Piece], most: int) -> Iterator[Any]:
        if len(pieces) < PLACES:
            yield from thinned(self._from(pieces[0], LAST_POSITION), lambda _: None, most)
            return
        for piece in (pieces[len(pieces) * i // PLACES] for i in range(PLACES)):
            yield from itertools.islice(self._from(piece, piece.end), most // PLACES)

    def _from(self, piece: Piece, end: int) -> Iterator[Any]:
        contig = f"{{{piece.contig}}}" if ":" in piece.contig else piece.contig
        reader = _indexed_reader(self.path, identity(self.path))
        overlapping = reader(f"{contig}:{piece.start}-{end}")
        # A long deletion overlaps the next piece too, and belongs where it starts.
        return (record for record in overlapping if max(record.POS, 1) >= piece.start)

    def _checked(self, piece: Piece) -> Iterator[Any]:
        """cyvcf2 ends a query at a read error as if it were complete, so look beyond its end."""
        reached = 0
        for record in self._from(piece, LAST_POSITION):
            if (reached := max(record.POS, 1)) > piece.end:
                return
            yield record
        if reached <= piece.reaches:
            raise ValueError(f"records of {piece.contig} that its index lists cannot be read")
        if piece.tail:
            check_blocks(self.path, max(0, piece.tail[0] - BGZIP_BLOCK), piece.tail[1])

    def _parsed(self, stream: Iterable[Any]) -> Iterator[Records]:
        for records in itertools.batched(stream, dosages.decoded_size(self.samples)):
            sites = ((r.CHROM, r.POS, r.ID or ".", ",".join(r.ALT) or ".", r.REF) for r in records)
            alleles = np.array([1 + len(record.ALT) for record in records])
            kinds = np.array([dose_field(r.FORMAT, count) for r, count in zip(records, alleles)])
            is_readable = (kinds != NO_DOSE) | ["GT" in record.FORMAT for record in records]
            cells = functools.partial(self._cells, records, kinds, alleles)
            yield Records(variant_labels(*zip(*sites)), is_readable, cells)

    def _cells(
        self, records: Sequence[Any], kinds: np.ndarray, alleles: np.ndarray, labels: pa.Table
    ) -> Cells:
        indices = labels[VARIANT].to_numpy()
        cells = Cells.empty(kinds[indices], alleles[indices], self.samples)
        cells.counts[:], cells.doses[:] = NO_CALL, np.nan
        for row, (index, allele) in enumerate(zip(indices.tolist(), labels[ALLELE].to_pylist())):
            if fault := _fill_row(cells, row, records[index], allele):
                raise InputError(f"{place(self.path, labels, row)}: {fault}.")
        return cells


def _fill_row(cells: Cells, row: int, record: Any, allele: int) -> str | None:
    """Gives the rule that the record breaks, if any."""
    if has_call := "GT" in record.FORMAT:
        if (calls := record.genotype.array()).shape[1] > MAX_PLOIDY + 1:
            return f"GT may name at most {MAX_PLOIDY} alleles"
        count_allele(calls, allele, cells.counts[row], cells.ploidy[row])
    if (kind := cells.kinds[row]) == NO_DOSE:
        return None
    if (stored := record.format(DOSE_FIELDS[kind])) is None or stored.dtype.kind not in "fi":
        return RULES[kind]
    if stored.dtype.kind == "i":  # the two lowest integers mark a missing value and padding
        stored = np.where(stored > np.iinfo(np.int32).min + 1, stored, np.nan).astype(np.float32)
    if kind == DS:
        known = ~np.isnan(stored)  # BCF's missing value is a NaN that fmax mishandles
        cells.widths[row] = len(np.trim_zeros(known.any(axis=0), "b"))
        if allele <= stored.shape[1]:
            np.copyto(cells.doses[row], stored[:, allele - 1], where=known[:, allele - 1])
    else:
        outputs = cells.doses[row], cells.ploidy[row]
        fill_doses(
            np.ascontiguousarray(stored), kind, allele, cells.alleles[row], has_call, *outputs
        )
    return None


def _numbered_contigs(header: Iterable[str]) -> dict[int, str]:
    """Records and the index name a contig by its IDX, or by its place if it has none."""
    contigs: dict[int, str] = {}
    for line in header:
        if name := re.match(r"##contig=<(?:.*?,)??ID=([^,>]+)", line):
            stated = re.search(r",IDX=(\d+)>", line)
            contigs[int(stated[1]) if stated else len(contigs)] = name[1]
    return contigs


def index_bins(path: str, header: Iterable[str]) -> Bins | None:
    """cyvcf2 takes a file for text, and fails to query it, unless its name ends in .bcf."""
    index = current_index(path) if path.endswith(".bcf") else None
    return read_index(index, _numbered_contigs(header)) if index else None


def binary_parts(
    whole: BinaryPart, bins: Bins | None, selection: Selection, part_bytes: int
) -> list[BinaryPart]:
    if bins is not None:
        pieces = divide(bins, part_bytes)
        wanted = (p for p in pieces if selection.may_hold(p.contig, p.start, p.end))
        return [BinaryPart(whole.path, whole.samples, piece.size, piece) for piece in wanted]
    if whole.file_bytes > 50 * part_bytes:
        log.info(
            f"One process reads {whole.path}. For several, give it the ending .bcf and a current "
            "index (`bcftools index`)."
        )
    return [whole]
