"""The records of a BCF."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sqlr_cli.kernels.packing import NO_CALL
from sqlr_cli.kernels.vcf_doses import DS, MAX_PLOIDY, PADDING, count_allele, fill_doses
from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.genotypes import dosages
from sqlr_cli.readers.genotypes.bcf_layout import CONTIG, Record, RecordStream
from sqlr_cli.readers.genotypes.line_ranges import read_parts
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

type _Fields = dict[str, np.ndarray]


@dataclass(frozen=True)
class BinaryPart(Part):
    keys: dict[int, str] = dataclasses.field(kw_only=True)

    def records(self) -> Iterator[Records]:
        return self.parsed(self.raw_records())

    def raw_records(self) -> Iterator[bytes]:
        parts = read_parts(self.path, self.packing, self.start, self.end)
        return RecordStream(parts, self.samples, self.contigs).records(self.start == 0)

    @staticmethod
    def contig_of(record: bytes) -> bytes:
        return record[CONTIG]

    def parsed(self, raw: Iterable[bytes]) -> Iterator[Records]:
        for batch in itertools.batched(raw, dosages.decoded_size(self.samples)):
            contigs, positions, texts, by_number = zip(*(Record.of(x, self.samples) for x in batch))
            fields = [{self.keys[key]: values for key, values in x.items()} for x in by_number]
            names, refs, alts = zip(*((name, ref, b",".join(alt)) for name, ref, *alt in texts))
            chromosomes = [self.contigs[contig].encode() for contig in contigs]
            alleles = np.array([len(own) - 1 for own in texts])
            kinds = np.array(list(map(dose_field, fields, alleles.tolist())))
            yield Records(
                site_labels(chromosomes, positions, names, refs, alts),
                (kinds != NO_DOSE) | ["GT" in own for own in fields],
                functools.partial(self._cells, fields, kinds, alleles),
            )

    def _cells(
        self, fields: Sequence[_Fields], kinds: np.ndarray, alleles: np.ndarray, labels: pa.Table
    ) -> Cells:
        indices = labels[VARIANT].to_numpy()
        cells = Cells.empty(kinds[indices], alleles[indices], self.samples)
        cells.doses[:] = np.nan
        for row, (index, allele) in enumerate(zip(indices.tolist(), labels[ALLELE].to_pylist())):
            own = fields[index]
            if fault := _fill_calls(cells, row, own, allele) or _fill_doses(
                cells, row, own, allele
            ):
                raise InputError(f"{place(self.path, labels, row)}: {fault}.")
        return cells


def _fill_calls(cells: Cells, row: int, fields: _Fields, allele: int) -> str | None:
    """Gives the rule that the record breaks, if any."""
    if (codes := fields.get("GT")) is None:
        cells.counts[row] = NO_CALL
        return None
    if codes.dtype.kind != "i" or codes.shape[1] > MAX_PLOIDY:
        return GT_RULE
    alleles = max(cells.alleles[row], 2)
    if codes.itemsize > 1:  # of over 63 alleles: all but the counted one become the reference
        kinds = [codes == np.iinfo(codes.dtype).min + 1, codes < 2, codes // 2 == allele + 1]
        codes, allele = np.select(kinds, [PADDING, 0, 4], 2).astype(np.int8), 1
    highest = count_allele(codes, allele, cells.counts[row], cells.ploidy[row])
    return GT_RULE if highest >= alleles else None


def _fill_doses(cells: Cells, row: int, fields: _Fields, allele: int) -> str | None:
    if (kind := cells.kinds[row]) == NO_DOSE:
        return None
    if (stored := fields[DOSE_FIELDS[kind]]).dtype.kind not in "fi":
        return RULES[kind]
    if stored.dtype.kind == "i":  # the two lowest integers mark a missing value and padding
        stored = np.where(stored > np.iinfo(stored.dtype).min + 1, stored, np.nan)
    stored = np.require(stored, np.float32, "A")
    if kind == DS:
        known = ~np.isnan(stored)  # BCF's missing value is a NaN that fmax mishandles
        cells.widths[row] = len(np.trim_zeros(known.any(axis=0), "b"))
        if allele <= stored.shape[1]:
            np.copyto(cells.doses[row], stored[:, allele - 1], where=known[:, allele - 1])
    else:
        outputs = cells.doses[row], cells.ploidy[row]
        fill_doses(stored, kind, allele, cells.alleles[row], "GT" in fields, *outputs)
    return None
