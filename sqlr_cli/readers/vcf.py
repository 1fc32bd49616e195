"""VCF and BCF. htslib reads the header of both."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sqlr_cli.errors import InputError
from sqlr_cli.readers import dosages
from sqlr_cli.readers.bcf import BinaryPart, binary_parts, open_with_htslib
from sqlr_cli.readers.libraries import blaming
from sqlr_cli.readers.line_ranges import Packing, read_lines
from sqlr_cli.readers.opened import require_file
from sqlr_cli.readers.samples import Samples
from sqlr_cli.readers.selection import Selection
from sqlr_cli.readers.source import ROW, Batch, Block, Catalogue, Source
from sqlr_cli.readers.variants import by_allele, numbered
from sqlr_cli.readers.vcf_records import Records
from sqlr_cli.readers.vcf_text import TextPart, text_parts

_PART_BYTES = 1 << 21
_PART_BYTES_PER_SAMPLE = 256  # so that a part of a wide file still fills a batch
_BGZIP_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def open_vcf(path: str) -> Source:
    packing = _packing_if_complete(path)
    with blaming(path):
        reader = open_with_htslib(path)
        samples = Samples.of(path, reader.samples)
        contigs = [line["ID"] for line in reader.header_iter() if line.type == "CONTIG"]
        is_binary = next(read_lines(path, packing, 0, 1, 1)).startswith(b"BCF")
    if not (n := len(samples)):
        raise InputError(f"{path} holds no samples, only sites.")

    def catalogue(selection: Selection) -> Catalogue:
        part_bytes = max(_PART_BYTES, _PART_BYTES_PER_SAMPLE * n)
        parts: Sequence[TextPart | BinaryPart] = (
            binary_parts(path, n, contigs, selection, part_bytes)
            if is_binary
            else text_parts(path, packing, samples, selection, part_bytes)
        )
        blocks: list[Block] = [_VcfBlock(part, selection) for part in parts]
        return Catalogue(blocks, chromosomes={"X", "Y"}, exact=False)  # unknown until it is read

    name, cost = ("BCF", 8e-9) if is_binary else ("VCF", 3e-9)
    return Source(name, (path,), samples, catalogue, seconds_per_value=cost)


def _packing_if_complete(path: str) -> Packing:
    """A file that was cut between two blocks, or within its last field, would pass as whole."""
    require_file(path)
    if not os.path.isfile(path):
        raise InputError(f"--vcf needs a file, and {path} is a pipe or a device.")
    with open(path, "rb") as file:
        start = file.read(16)
        file.seek(max(0, os.path.getsize(path) - len(_BGZIP_END)))
        end = file.read()
    packing = Packing.of(start)
    if packing is Packing.PLAIN and not start.startswith((b"##", b"BCF")):
        raise InputError(
            f"{path} does not start with ##fileformat, as a VCF must. If it is compressed other "
            "than by bgzip or gzip, unpack it first."
        )
    if packing is Packing.BGZIP and end != _BGZIP_END:
        raise InputError(f"{path} is cut short: bgzip's end mark is missing. Copy it again.")
    if start.startswith(b"##") and not end.endswith(b"\n"):
        raise InputError(f"{path} seems cut short: its last line has no line end.")
    return packing


@dataclass(frozen=True)
class _VcfBlock:
    """A part can only be read from its start, but only the picked `rows` are decoded."""

    part: TextPart | BinaryPart
    selection: Selection
    rows: np.ndarray | None = None

    @property
    def size(self) -> int:
        return self.part.size if self.rows is None else len(self.rows)

    def read(self, lost: Counter[str]) -> Iterator[Batch]:
        path, genome = self.part.path, self.selection.genome
        selected = self._selected(lost if self.rows is None else Counter())
        pieces = ((x, records.cells(x).genotypes(path, x, genome)) for x, records in selected)
        with blaming(path):
            yield from dosages.as_batches(pieces, self.part.samples)

    def labels(self, lost: Counter[str]) -> pa.Table:
        with blaming(self.part.path):
            tables = [labels for labels, _ in self._selected(lost)]
        return pa.concat_tables(tables) if tables else pa.table({})

    def pick(self, rows: np.ndarray) -> "_VcfBlock":
        return _VcfBlock(self.part, self.selection, rows)

    def _selected(self, lost: Counter[str]) -> Iterator[tuple[pa.Table, Records]]:
        done = 0
        for records in self.part.records():
            labels = by_allele(next(numbered([records.sites])))
            labels = labels.append_column(ROW, pa.array(np.arange(done, done + len(labels))))
            rows = self.selection.rows(labels, lost)
            rows = rows if self.rows is None else rows[np.isin(rows + done, self.rows)]
            done += len(labels)
            if len(rows):
                yield labels.take(rows), records
            if self.rows is not None and done > self.rows[-1]:
                return
