"""The records of a text VCF, plain or compressed."""

import dataclasses
import functools
import itertools
import logging
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sqlr_cli.kernels import vcf_cells
from sqlr_cli.kernels.vcf_doses import MAX_PLOIDY
from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.excerpts import variants_per_contig
from sqlr_cli.readers.genotypes import dosages
from sqlr_cli.readers.genotypes.line_ranges import BGZIP_BLOCK, Packing, read_lines
from sqlr_cli.readers.genotypes.variants import ALLELE, VARIANT, variant_labels
from sqlr_cli.readers.genotypes.vcf_contigs import spread_lines
from sqlr_cli.readers.genotypes.vcf_index import current_index, wanted_ranges
from sqlr_cli.readers.genotypes.vcf_records import (
    DOSE_FIELDS,
    NO_DOSE,
    RULES,
    Cells,
    Records,
    dose_field,
    place,
)
from sqlr_cli.readers.samples import Samples
from sqlr_cli.readers.selection import Selection

log = logging.getLogger("sqlr")

_KEPT, _SKIPPED = rb"([^\t]*)\t", rb"[^\t]*\t"
# CHROM, POS, ID, REF, ALT and FORMAT
_SITE = re.compile(_KEPT + rb"(\d{1,18})\t" + 3 * _KEPT + 3 * _SKIPPED + _KEPT)
_BYTES_PER_CALL = {Packing.PLAIN: 4, Packing.BGZIP: 0.25, Packing.GZIP: 0.25}
_SLOW_GZIP_BYTES = 1 << 27
_GT_RULE = f"GT must name the record's alleles, as in 0/1, and at most {MAX_PLOIDY}"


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
        texts = read_lines(self.path, self.packing, self.start, self.end, size, self._check_unended)
        return (records for text in texts for records in self._parsed(text))

    def spread_records(self) -> Iterator[Records]:
        """Some from each contig of the whole file."""
        lines = spread_lines(self.path, self.packing, variants_per_contig(self.samples))
        for part in itertools.batched(
            filter(_SITE.match, lines), dosages.decoded_size(self.samples)
        ):
            yield from self._parsed(b"".join(part))

    def _parsed(self, text: bytes) -> Iterator[Records]:
        if sites := list(self._sites(text)):
            chromosome, position, name, ref, alt, keys, *bounds = zip(*sites)
            positions = list(map(int, position))
            labels = variant_labels(_texts(chromosome), positions, *map(_texts, (name, alt, ref)))
            layouts = np.array(list(map(_layout, keys, map(_count_alleles, alt))))
            lines = np.c_[np.transpose(bounds), layouts]
            is_readable = layouts[:, :2].max(axis=1) >= 0
            yield Records(labels, is_readable, functools.partial(self._cells, text, lines))

    def _check_unended(self, line: bytes) -> None:
        """0.7 may be what is left of 0.75, and 0 of 0/1. Only a call as long as any is whole."""
        fields = line.rstrip(b"\r").split(b"\t")
        is_whole = fields[8:9] == [b"GT"] and len(fields[-1]) == max(
            map(len, fields[9:]), default=-1
        )
        if not is_whole and line.strip() and not line.startswith(b"#"):
            raise InputError(
                f"{self.path} seems cut short: its last line has no line end, so its last value "
                "may be incomplete. Copy it again or, if it is whole, end that line."
            )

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
        alleles, kinds = lines[:, 5], lines[:, 6]
        cells = Cells.empty(kinds, alleles, self.samples)
        # No field holds more numbers than its line holds bytes.
        entries = np.empty((lines[:, 1] - lines[:, 0]).max() + 1, np.float32)
        fault = np.zeros(3, np.int64)
        outputs = cells.counts, cells.doses, cells.ploidy, cells.widths, entries, fault
        vcf_cells.read_cells(np.frombuffer(text, np.uint8), lines, *outputs)
        if fault[0]:
            kind, sample, row = fault.tolist()
            line = text[lines[row, 0] : lines[row, 1]].decode(errors="replace")
            found = line.rstrip("\t").split("\t")
            reason = _explain(kind, kinds[row], sample, found, self.samples)
            raise InputError(f"{place(self.path, labels, row)}: {reason}.")
        return cells


def text_parts(
    path: str, packing: Packing, samples: Samples, selection: Selection, part_bytes: int
) -> list[TextPart]:
    """`part_bytes` is for a compressed file. An index only serves to skip what is not selected."""
    size = os.path.getsize(path)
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
    whole = whole_text(path, packing, samples)
    return [
        dataclasses.replace(whole, start=at, end=min(at + part_bytes, end))
        for start, end in ranges
        for at in range(start, end, part_bytes)
    ]


def whole_text(path: str, packing: Packing, samples: Samples) -> TextPart:
    heading = _hash([name.encode() for name in samples.ids.to_pylist()])
    return TextPart(os.path.abspath(path), packing, len(samples), heading, 0, os.path.getsize(path))


def _texts(fields: Iterable[bytes]) -> list[str]:
    return [field.decode(errors="backslashreplace") or "." for field in fields]


def _hash(names: list[bytes]) -> int:
    return zlib.crc32(b"\t".join(name.strip() for name in names))


def _count_alleles(alt: bytes) -> int:
    return 1 if alt in (b".", b"") else alt.count(b",") + 2


@functools.lru_cache(maxsize=1024)
def _layout(keys: bytes, alleles: int) -> tuple[int, int, int, int]:
    """The places of GT and of the dosage, the number of alleles, and the dosage's kind."""
    listed = keys.decode(errors="replace").split(":")
    kind = dose_field(listed, alleles)
    gt = listed.index("GT") if "GT" in listed else -1
    return gt, -1 if kind == NO_DOSE else listed.index(DOSE_FIELDS[kind]), max(alleles, 2), kind


def _explain(kind: int, dose: int, sample: int, cells: list[str], samples: int) -> str:
    if kind in (vcf_cells.TOO_FEW, vcf_cells.TOO_MANY):
        return f"expected {samples:,} samples, found {len(cells):,}"
    rule = RULES[dose] if kind == vcf_cells.BAD_DOSE else _GT_RULE
    cell = "".join(cells[sample : sample + 1])[:40]
    return f"sample {sample + 1:,} has '{cell}'. {rule}"
