"""The records of a text VCF, plain or compressed."""

import functools
import logging
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sqlr_cli.errors import InputError
from sqlr_cli.kernels import vcf_cells
from sqlr_cli.readers import dosages
from sqlr_cli.readers.line_ranges import BGZIP_BLOCK, Packing, read_lines
from sqlr_cli.readers.samples import Samples
from sqlr_cli.readers.selection import Selection
from sqlr_cli.readers.variants import ALLELE, VARIANT, variant_labels
from sqlr_cli.readers.vcf_index import current_index, wanted_ranges
from sqlr_cli.readers.vcf_records import DS_RULE, Cells, Records, place

log = logging.getLogger("sqlr")

_KEPT, _SKIPPED = rb"([^\t]*)\t", rb"[^\t]*\t"
# CHROM, POS, ID, REF, ALT and FORMAT
_SITE = re.compile(_KEPT + rb"(\d{1,18})\t" + 3 * _KEPT + 3 * _SKIPPED + _KEPT)
_BYTES_PER_CALL = {Packing.PLAIN: 4, Packing.BGZIP: 0.25, Packing.GZIP: 0.25}
_SLOW_GZIP_BYTES = 1 << 27


@dataclass(frozen=True)
class TextPart:
    """A range of the file's bytes. `heading` is a hash of the header's sample names."""

    path: str
    packing: Packing
    samples: int
    heading: int
    start: int
    end: int

    @property
    def size(self) -> int:
        return 1 + int(
            (self.end - self.start) / (20 + _BYTES_PER_CALL[self.packing] * self.samples)
        )

    def records(self) -> Iterator[Records]:
        size = dosages.decoded_size(self.samples) * (4 * self.samples + 50)
        for text in read_lines(self.path, self.packing, self.start, self.end, size):
            if sites := list(self._sites(text)):
                chromosome, position, name, ref, alt, keys, *bounds = zip(*sites)
                positions = list(map(int, position))
                labels = variant_labels(
                    _texts(chromosome), positions, *map(_texts, (name, alt, ref))
                )
                lines = np.c_[np.transpose(bounds), list(map(_layout, keys, alt))]
                yield Records(labels, functools.partial(self._cells, text, lines))

    def _sites(self, text: bytes) -> Iterator[tuple[bytes | int, ...]]:
        """The fields of `_SITE`, and the start and the end of the cells."""
        end = -1
        while (end := text.find(b"\n", start := end + 1)) >= 0:
            if text.startswith(b"#", start):
                self._check_heading(text[start:end])
            elif site := _SITE.match(text, start, end):
                yield *site.groups(), site.end(), end - (text[end - 1] == ord("\r"))
            elif line := text[start:end].strip():
                raise InputError(
                    f"{self.path}: the line '{line[:60].decode(errors='replace')}' is no record. "
                    "It needs nine fields and then the samples, separated by tabs, with a whole "
                    "number for POS."
                )

    def _check_heading(self, line: bytes) -> None:
        if line.startswith(b"#CHROM") and _hash(line.rstrip().split(b"\t")[9:]) != self.heading:
            raise InputError(
                f"{self.path} has a second header with other samples. "
                "Give each of the joined files to a --vcf of its own."
            )

    def _cells(self, text: bytes, lines: np.ndarray, labels: pa.Table) -> Cells:
        lines = lines[labels[VARIANT].to_numpy()]
        lines = np.ascontiguousarray(np.insert(lines, 4, labels[ALLELE].to_numpy(), axis=1))
        cells = Cells.empty(len(lines), self.samples, bool((lines[:, 3] >= 0).any()))
        fault = np.zeros(3, np.int64)
        outputs = cells.counts, cells.doses, cells.haploid, cells.widths, fault
        vcf_cells.read_cells(np.frombuffer(text, np.uint8), lines, *outputs)
        if fault[0]:
            kind, sample, row = fault.tolist()
            found = (
                text[lines[row, 0] : lines[row, 1]].decode(errors="replace").rstrip().split("\t")
            )
            reason = _explain(kind, sample, found, self.samples)
            raise InputError(f"{place(self.path, labels, row)}: {reason}.")
        return cells


def text_parts(
    path: str, packing: Packing, samples: Samples, selection: Selection, part_bytes: int
) -> list[TextPart]:
    """`part_bytes` is for a compressed file. An index only serves to skip what is not selected."""
    size, n = os.path.getsize(path), len(samples)
    ranges = [(0, size)]
    if packing is Packing.GZIP:
        part_bytes = size
        if size > _SLOW_GZIP_BYTES:
            log.info(f"{path} was not compressed with bgzip, so one process reads it.")
    elif packing is Packing.PLAIN:
        part_bytes *= 16
    elif (selection.chromosomes or selection.regions) and (index := current_index(path)):
        # The line end before a record may be in the block before it.
        ranges = wanted_ranges(index, selection.may_hold, margin=BGZIP_BLOCK)
    heading = _hash([name.encode() for name in samples.ids.to_pylist()])
    return [
        TextPart(os.path.abspath(path), packing, n, heading, at, min(at + part_bytes, end))
        for start, end in ranges
        for at in range(start, end, part_bytes)
    ]


def _texts(fields: Iterable[bytes]) -> list[str]:
    return [field.decode(errors="backslashreplace") or "." for field in fields]


def _hash(names: list[bytes]) -> int:
    return zlib.crc32(b"\t".join(name.strip() for name in names))


@functools.lru_cache(maxsize=1024)
def _layout(keys: bytes, alt: bytes) -> tuple[int, int, int]:
    """The places of GT and of DS, and the number of alleles. Without an ALT, DS means nothing."""
    listed = keys.split(b":")
    gt, ds = (listed.index(key) if key in listed else -1 for key in (b"GT", b"DS"))
    return gt, -1 if alt in (b".", b"") else ds, alt.count(b",") + 2


def _explain(kind: int, sample: int, cells: list[str], samples: int) -> str:
    if kind in (vcf_cells.TOO_FEW, vcf_cells.TOO_MANY):
        return f"expected {samples:,} samples, found {len(cells):,}"
    rule = DS_RULE if kind == vcf_cells.BAD_DS else "GT must name the record's alleles, as in 0/1"
    cell = "".join(cells[sample : sample + 1])[:40]
    return f"sample {sample + 1:,} has '{cell}'. {rule}"
