"""VCF and BCF, through cyvcf2: DS where a record has it, or else GT."""

import functools
import itertools
import logging
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sqlr_cli.errors import InputError, import_extra
from sqlr_cli.kernels.packing import count_allele
from sqlr_cli.readers import dosages
from sqlr_cli.readers.libraries import OPEN_FILES, blaming, identity
from sqlr_cli.readers.samples import Samples
from sqlr_cli.readers.selection import Selection
from sqlr_cli.readers.source import ROW, Batch, Catalogue, HeldBlock, Sifted, Source
from sqlr_cli.readers.text import require_file
from sqlr_cli.readers.variants import ALLELE, VARIANT, labels_by_allele
from sqlr_cli.readers.vcf_index import Piece, current_index, divide

log = logging.getLogger("sqlr")

_PIECE_BYTES = 1 << 21
_PIECE_BYTES_PER_SAMPLE = 256  # so that a piece of a wide file still fills a batch
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_AS_DOSAGE = np.array([0, 1, 2, np.nan], np.float32)
_DOSAGE_SLACK = 0.01  # for rounding in the file


def open_vcf(path: str) -> Source:
    _check_complete(path)
    with blaming(path):
        reader = _open(path)
        samples = Samples.of(path, reader.samples)
        header_contigs = [h["ID"] for h in reader.header_iter() if h.type == "CONTIG"]
    if not len(samples):
        raise InputError(f"{path} holds no samples, only sites.")

    def catalogue(selection: Selection) -> Catalogue:
        n, whole = len(samples), os.path.abspath(path)
        if (index := current_index(path)) is None:
            size = os.path.getsize(path)
            if size > 50 * _PIECE_BYTES:
                log.info(f"{path} has no current index, so one process reads it. See `tabix`.")
            return Catalogue([_VcfBlock(whole, n, selection, size)], Counter(), {"X", "Y"}, False)
        pieces = divide(index, header_contigs, max(_PIECE_BYTES, _PIECE_BYTES_PER_SAMPLE * n))
        pieces = [p for p in pieces if selection.may_hold(p.contig, p.start, p.end)]
        found = Catalogue([_VcfBlock(whole, n, selection, p.size, p) for p in pieces], exact=False)
        found.chromosomes.update(selection.genome.canonical(piece.contig) for piece in pieces)
        return found

    return Source("VCF or BCF", (path,), samples, catalogue, seconds_per_value=2e-8)


def _open(path: str) -> Any:
    cyvcf2 = import_extra("cyvcf2", "vcf", "--vcf")
    cyvcf2.cyvcf2.set_htslib_log_level(0)
    return cyvcf2.VCF(os.path.abspath(path))


@functools.lru_cache(maxsize=OPEN_FILES)
def _indexed_reader(path: str, _: object) -> Any:
    return _open(path)


def _check_complete(path: str) -> None:
    """htslib takes a file that was cut between two blocks, or within its last field, as whole."""
    require_file(path)
    if not os.path.isfile(path):
        raise InputError(f"--vcf needs a file, and {path} is a pipe or a device.")
    with open(path, "rb") as file:
        start = file.read(16)
        file.seek(max(0, os.path.getsize(path) - len(_BGZF_END)))
        end = file.read()
    if start[:4] == _BGZF_END[:4] and start[12:14] == b"BC" and end != _BGZF_END:
        raise InputError(f"{path} is cut short: bgzip's end mark is missing. Copy it again.")
    if start.startswith(b"##") and not end.endswith(b"\n"):
        raise InputError(f"{path} seems cut short: its last line has no line end.")


@dataclass(frozen=True)
class _VcfBlock:
    path: str
    samples: int
    selection: Selection
    file_bytes: int
    piece: Piece | None = None

    @property
    def size(self) -> int:
        bytes_per_call = 4 if self.path.lower().endswith(".vcf") else 0.25
        return 1 + int(self.file_bytes / (20 + bytes_per_call * self.samples))

    def read(self, lost: Counter[str]) -> Iterator[Batch]:
        with blaming(self.path):
            yield from dosages.as_batches(self._pieces(lost), self.samples)

    def labels(self) -> pa.Table:
        return HeldBlock(tuple(self.read(Counter()))).labels()

    def pick(self, rows: np.ndarray) -> Sifted:
        return Sifted(self, rows)

    def _records(self) -> Iterator[Any]:
        if (piece := self.piece) is None:
            return iter(_open(self.path))
        contig = f"{{{piece.contig}}}" if ":" in piece.contig else piece.contig
        reader = _indexed_reader(self.path, identity(self.path))
        overlapping = reader(f"{contig}:{piece.start}-{piece.end}")
        # A long deletion overlaps the next piece too, and belongs where it starts.
        return (record for record in overlapping if max(record.POS, 1) >= piece.start)

    def _pieces(self, lost: Counter[str]) -> Iterator[tuple[pa.Table, np.ndarray]]:
        stream, done = self._records(), 0
        while records := list(itertools.islice(stream, dosages.decoded_size(self.samples))):
            labels = labels_by_allele(
                (i, r.CHROM, r.POS, r.ID or ".", [r.REF, *r.ALT]) for i, r in enumerate(records)
            )
            labels = labels.append_column(ROW, pa.array(np.arange(done, done + len(labels))))
            done += len(labels)
            labels = labels.take(self.selection.rows(labels, lost))
            wanted = zip(labels[VARIANT].to_pylist(), labels[ALLELE].to_pylist())
            rows = [self._genotypes(records[index], allele) for index, allele in wanted]
            if rows:
                yield labels, _stack(rows)

    def _genotypes(self, record: Any, allele: int) -> np.ndarray:
        """int8 counts from GT, or float32 dosages from DS. A haploid call counts twice."""
        fields = record.FORMAT
        if "DS" in fields and record.ALT:
            return self._dosages(record, allele, "GT" in fields)
        return _counts(record, allele) if "GT" in fields else np.full(self.samples, 3, np.int8)

    def _dosages(self, record: Any, allele: int, has_calls: bool) -> np.ndarray:
        place = f"{self.path}, {record.CHROM}:{record.POS}"
        stored = record.format("DS")
        if stored is None or stored.dtype.kind != "f" or stored.shape[1] < allele:
            raise InputError(f"{place}: DS must be declared as a Float, with one for each ALT.")
        values = stored[:, allele - 1]
        if np.fmin.reduce(values) < -_DOSAGE_SLACK or np.fmax.reduce(values) > 2 + _DOSAGE_SLACK:
            raise InputError(f"{place}: DS lies outside 0 to 2. Only diploid dosages are read.")
        if has_calls and self.selection.genome.canonical(record.CHROM) in ("X", "Y", "MT"):
            haploid = np.count_nonzero(record.genotype.array()[:, :-1] != -2, axis=1) == 1
            if np.fmax.reduce(values[haploid], initial=0) <= 1:  # not yet on the scale 0 to 2
                values = np.where(haploid, 2 * values, values)
        if has_calls and (absent := np.isnan(values)).any():  # GT stands in, as in PLINK 2
            values = np.where(absent, _AS_DOSAGE[_counts(record, allele)], values)
        return values


def _counts(record: Any, allele: int) -> np.ndarray:
    calls = record.genotype.array()
    count_allele(calls, allele, counts := np.empty(len(calls), np.int8))
    return counts


def _stack(rows: list[np.ndarray]) -> np.ndarray:
    if all(row.dtype == np.int8 for row in rows):
        return np.stack(rows)
    return np.stack([_AS_DOSAGE[row] if row.dtype == np.int8 else row for row in rows])
