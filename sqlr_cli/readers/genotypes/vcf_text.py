"""The records of a text VCF, plain or compressed."""

import dataclasses
import functools
import itertools
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sqlr_cli.kernels import vcf_cells
from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.genotypes import dosages
from sqlr_cli.readers.genotypes.line_ranges import read_lines
from sqlr_cli.readers.genotypes.variants import ALLELE, VARIANT
from sqlr_cli.readers.genotypes.vcf_parts import Part
from sqlr_cli.readers.genotypes.vcf_records import (
    DOSE_FIELDS,
    GT_RULE,
    NO_DOSE,
    RULES,
    Cells,
    Records,
    dose_field,
    place,
    site_labels,
)

_KEPT, _SKIPPED = rb"([^\t]*)\t", rb"[^\t]*\t"
# CHROM, POS, ID, REF, ALT and FORMAT
_SITE = re.compile(_KEPT + rb"(\d{1,18})\t" + 3 * _KEPT + 3 * _SKIPPED + _KEPT)


@dataclass(frozen=True)
class TextPart(Part):
    """`heading` is a hash of the header's sample names."""

    heading: int = dataclasses.field(kw_only=True)

    def records(self) -> Iterator[Records]:
        size = dosages.decoded_size(self.samples) * (4 * self.samples + 50)
        texts = read_lines(self.path, self.packing, self.start, self.end, size, self._check_unended)
        return (records for text in texts for records in self._of_text(text))

    def raw_records(self) -> Iterator[bytes]:
        for text in read_lines(self.path, self.packing, self.start, self.end, 1):
            end = 0
            while end := text.find(b"\n", start := end) + 1:
                if text[start] not in b"#\r\n":
                    yield text[start:end]

    @staticmethod
    def contig_of(record: bytes) -> bytes:
        return record[: record.find(b"\t")]

    def parsed(self, raw: Iterable[bytes]) -> Iterator[Records]:
        for part in itertools.batched(filter(_SITE.match, raw), dosages.decoded_size(self.samples)):
            yield from self._of_text(b"".join(part))

    def _of_text(self, text: bytes) -> Iterator[Records]:
        if sites := list(self._sites(text)):
            chromosome, position, name, ref, alt, keys, *bounds = zip(*sites)
            labels = site_labels(chromosome, list(map(int, position)), name, ref, alt)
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
        if line.startswith(b"#CHROM") and hash_of(line.rstrip().split(b"\t")[9:]) != self.heading:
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


def hash_of(names: Iterable[bytes]) -> int:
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
    rule = RULES[dose] if kind == vcf_cells.BAD_DOSE else GT_RULE
    cell = "".join(cells[sample : sample + 1])[:40]
    return f"sample {sample + 1:,} has '{cell}'. {rule}"
