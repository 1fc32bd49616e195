"""VCF and BCF. htslib reads the header of both."""

import contextlib
import functools
import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sqlr_cli.messages.errors import InputError, import_extra
from sqlr_cli.readers.chromosomes import Genome, stated_autosomes
from sqlr_cli.readers.excerpts import Excerpt
from sqlr_cli.readers.genotypes import dosages
from sqlr_cli.readers.genotypes.bcf import BinaryPart
from sqlr_cli.readers.genotypes.bcf_layout import MAGIC, dictionary
from sqlr_cli.readers.genotypes.libraries import blaming
from sqlr_cli.readers.genotypes.line_ranges import Packing, read_lines
from sqlr_cli.readers.genotypes.variants import (
    ALLELE,
    VARIANT,
    by_allele,
    numbered,
    slices,
    with_ploidy,
)
from sqlr_cli.readers.genotypes.vcf_parts import Part
from sqlr_cli.readers.genotypes.vcf_records import Records
from sqlr_cli.readers.genotypes.vcf_text import TextPart, hash_of
from sqlr_cli.readers.opened import require_file
from sqlr_cli.readers.samples import Samples
from sqlr_cli.readers.selection import Selection
from sqlr_cli.readers.source import ROW, Batch, Block, Catalogue, Source

_PART_BYTES = 1 << 21
_PART_BYTES_PER_SAMPLE = 256  # so that a part of a wide file still fills a batch
_BGZIP_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def open_vcf(path: str) -> Source:
    packing = _packing_if_complete(path)
    with blaming(path):
        samples = Samples.of(path, open_with_htslib(path).samples)
        is_binary, header = _read_header(path, packing)
    if not (n := len(samples)):
        raise InputError(f"{path} holds no samples, only sites.")
    span = os.path.abspath(path), packing, n, 0, os.path.getsize(path)
    whole: Part
    if is_binary:
        keys = dictionary(header, "FILTER|INFO|FORMAT", "PASS")
        whole = BinaryPart(*span, dictionary(header, "contig"), keys=keys)
    else:
        whole = TextPart(*span, heading=hash_of(map(str.encode, samples.ids.to_pylist())))

    def catalogue(selection: Selection) -> Catalogue:
        parts = whole.divided(selection, max(_PART_BYTES, _PART_BYTES_PER_SAMPLE * n))
        blocks: list[Block] = [_VcfBlock(part, selection) for part in parts]
        excerpts = functools.partial(_excerpts, path, whole.spread_records, selection.genome)
        return Catalogue(blocks, exact=False, excerpts=[excerpts])

    name, cost = ("BCF", 2e-9) if is_binary else ("VCF", 3e-9)
    return Source(
        name,
        (path,),
        samples,
        catalogue,
        autosomes=stated_autosomes(header),
        seconds_per_value=cost,
    )


def open_with_htslib(path: str) -> Any:
    cyvcf2 = import_extra("cyvcf2", "vcf", "--vcf")
    cyvcf2.cyvcf2.set_htslib_log_level(0)
    return cyvcf2.VCF(os.path.abspath(path))


def _read_header(path: str, packing: Packing) -> tuple[bool, list[str]]:
    """Whether the file is a BCF, and its ## lines as they stand: htslib hides a contig's IDX."""
    texts = []
    for text in read_lines(path, packing, 0, os.path.getsize(path), 1):
        texts.append(text)
        if text.startswith(b"#CHROM") or b"\n#CHROM" in text:
            break
    header = b"".join(texts).partition(b"\n#CHROM")[0]
    return header.startswith(MAGIC), header.decode(errors="replace").split("\n")


def _excerpts(
    path: str, spread: Callable[[], Iterator[Records]], genome: Genome
) -> Iterator[Excerpt]:
    def excerpt(records: Records, labels: pa.Table) -> Excerpt:
        cells = records.cells(labels)
        return Excerpt.of(labels, cells.genotypes(path, labels, genome), cells.ploidy)

    with blaming(path):
        for records in spread():
            labels = next(numbered([records.sites]))
            labels = labels.append_column(ALLELE, [np.ones(len(labels), np.int64)])
            try:
                yield excerpt(records, labels)
            except InputError:  # a bad record stops the scan only if it is selected
                for one in slices(labels, 1):
                    with contextlib.suppress(InputError):
                        yield excerpt(records, one)


def _packing_if_complete(path: str) -> Packing:
    """A file that was cut between two blocks would pass as whole."""
    require_file(path)
    if not os.path.isfile(path):
        raise InputError(f"--vcf needs a file, and {path} is a pipe or a device.")
    with open(path, "rb") as file:
        start = file.read(16)
        file.seek(max(0, os.path.getsize(path) - len(_BGZIP_END)))
        end = file.read()
    packing = Packing.of(start)
    if packing is Packing.PLAIN and not start.startswith((b"##", MAGIC)):
        raise InputError(
            f"{path} does not start with ##fileformat, as a VCF must. If it is compressed other "
            "than by bgzip or gzip, unpack it first."
        )
    if packing is Packing.BGZIP and end != _BGZIP_END:
        raise InputError(f"{path} is cut short: bgzip's end mark is missing. Copy it again.")
    return packing


@dataclass(frozen=True)
class _VcfBlock:
    """A part can only be read from its start, but only the picked `rows` are decoded."""

    part: Part
    selection: Selection
    rows: np.ndarray | None = None

    @property
    def size(self) -> int:
        return self.part.size if self.rows is None else len(self.rows)

    def read(self, lost: Counter[str]) -> Iterator[Batch]:
        selected = self._selected(lost if self.rows is None else Counter())
        with blaming(self.part.path):
            yield from dosages.as_batches(self._pieces(selected), self.part.samples)

    def _pieces(
        self, selected: Iterator[tuple[pa.Table, Records]]
    ) -> Iterator[tuple[pa.Table, np.ndarray]]:
        # A record with many alleles makes many rows, which must not all be decoded at once.
        size = 2 * dosages.decoded_size(self.part.samples)
        for labels, records in selected:
            for part in slices(labels, size):
                cells = records.cells(part)
                values = cells.genotypes(self.part.path, part, self.selection.genome)
                yield with_ploidy(part, cells.ploidy), values

    def labels(self, lost: Counter[str]) -> pa.Table:
        with blaming(self.part.path):
            tables = [labels for labels, _ in self._selected(lost)]
        return pa.concat_tables(tables) if tables else pa.table({})

    def pick(self, rows: np.ndarray) -> _VcfBlock:
        return _VcfBlock(self.part, self.selection, rows)

    def _selected(self, lost: Counter[str]) -> Iterator[tuple[pa.Table, Records]]:
        done = 0
        for records in self.part.records():
            labels = by_allele(next(numbered([records.sites])))
            labels = labels.append_column(ROW, pa.array(np.arange(done, done + len(labels))))
            rows = self.selection.rows(labels, lost)
            is_readable = records.is_readable[labels[VARIANT].to_numpy()[rows]]
            lost["no GT, DS, HDS or GP"] += int(np.count_nonzero(~is_readable))
            rows = rows[is_readable]
            rows = rows if self.rows is None else rows[np.isin(rows + done, self.rows)]
            done += len(labels)
            if len(rows):
                yield labels.take(rows), records
            if self.rows is not None and done > self.rows[-1]:
                return
