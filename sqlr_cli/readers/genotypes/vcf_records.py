"""What the records of a VCF or BCF mean: a dosage where a sample has one, or else its GT."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sqlr_cli.kernels.packing import NO_CALL
from sqlr_cli.kernels.vcf_doses import DS, GP, HDS, MAX_PLOIDY, MISFIT
from sqlr_cli.messages.errors import InputError
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.readers.genotypes.variants import variant_labels

DOSE_FIELDS = {DS: "DS", HDS: "HDS", GP: "GP"}  # in order of preference
NO_DOSE = -1
RULES = {
    DS: "DS must be a Float, with one for each ALT",
    HDS: "HDS must be a Float from 0 to 1 for each haplotype",
    GP: "GP must be a Float, not below 0, for each possible genotype",
}
GT_RULE = f"GT must name the record's alleles, as in 0/1, and at most {MAX_PLOIDY}"
_DOSAGE_SLACK = 0.01  # for rounding in the file


def dose_field(keys: Collection[str], alleles: int) -> int:
    """The kind that a record is read by. Without an ALT none has a meaning, nor HDS with two."""
    kinds = () if alleles < 2 else DOSE_FIELDS if alleles == 2 else (DS, GP)
    return next((kind for kind in kinds if DOSE_FIELDS[kind] in keys), NO_DOSE)


@dataclass(frozen=True)
class Cells:
    """[variant, sample]: GT's count, in which a haploid call counts twice, and the ploidy.

    `doses` are DS as it stands, or run from 0 to 2; their rows are empty where no record has any.
    For each variant, `widths` has the most entries that a DS holds, up to its last known one.
    """

    kinds: np.ndarray
    alleles: np.ndarray
    counts: np.ndarray
    ploidy: np.ndarray
    doses: np.ndarray
    widths: np.ndarray

    @classmethod
    def empty(cls, kinds: np.ndarray, alleles: np.ndarray, samples: int) -> Cells:
        shape = len(kinds), samples
        doses = np.empty((len(kinds), samples * (kinds != NO_DOSE).any()), np.float32)
        counts, ploidy = np.empty(shape, np.int8), np.full(shape, 2, np.int8)
        return cls(kinds, alleles, counts, ploidy, doses, np.zeros(len(kinds), int))

    def genotypes(self, path: str, labels: pa.Table, genome: Genome) -> np.ndarray:
        """int8 counts, or float32 dosages. Whatever the ploidy, they run from 0 to 2."""
        is_polyploid = self.ploidy.max(axis=1) > 2
        if not self.doses.size and not is_polyploid.any():
            return self.counts
        doses = self.doses if self.doses.size else np.full(self.counts.shape, np.nan, np.float32)
        lowest = self.ploidy.min(axis=1)
        names, codes = genome.canonical_column(labels["CHR"])
        may_be_haploid = np.isin(names, [*genome.sex_linked, "MT"])[codes]
        for row in np.flatnonzero((self.kinds == DS) & (is_polyploid | (lowest == 1))):
            self._rescale(row, may_be_haploid[row])
        self._check(path, labels, doses, lowest == MISFIT)
        for row in np.flatnonzero(np.isnan(doses.max(axis=1))):  # GT stands in, as in PLINK 2
            called = self.counts[row] * (2 / np.maximum(self.ploidy[row], np.float32(2)))
            is_wanted = np.isnan(doses[row]) & (self.counts[row] != NO_CALL)
            np.copyto(doses[row], called, where=is_wanted)
        return doses

    def _rescale(self, row: np.integer, may_be_haploid: bool) -> None:
        """A GT of "." is written for diploids too, so only its contig can make it haploid."""
        doses, ploidy = self.doses[row], self.ploidy[row]
        haploid = (ploidy == 1) & (may_be_haploid | (self.counts[row] != NO_CALL))
        if np.fmax.reduce(doses[haploid], initial=0) <= 1:  # not yet on the scale 0 to 2
            doses[haploid] *= 2
        doses *= 2 / np.maximum(ploidy, np.float32(2))

    def _check(self, path: str, labels: pa.Table, doses: np.ndarray, misfits: np.ndarray) -> None:
        if (wrong := misfits | (self.widths > 0) & (self.widths != self.alleles - 1)).any():
            row = int(np.argmax(wrong))
            raise InputError(f"{place(path, labels, row)}: {RULES[self.kinds[row]]}.")
        outside = np.fmin.reduce(doses, axis=1) < -_DOSAGE_SLACK
        outside |= np.fmax.reduce(doses, axis=1) > 2 + 2 * _DOSAGE_SLACK
        if outside.any():
            raise InputError(
                f"{place(path, labels, int(np.argmax(outside)))}: DS lies outside 0 to 2, and no "
                "GT states a ploidy that would allow it."
            )


@dataclass(frozen=True)
class Records:
    """`sites` has a row for each, with all its ALT. `cells` decodes the alleles of some labels.

    `is_readable` marks those that have a GT or a dosage.
    """

    sites: pa.Table
    is_readable: np.ndarray
    cells: Callable[[pa.Table], Cells]


def site_labels(
    contigs: Sequence[bytes], positions: Sequence[int], *others: Sequence[bytes]
) -> pa.Table:
    """From CHROM and POS, and then ID, REF and ALT."""
    chromosomes, names, refs, alts = (
        [field.decode(errors="backslashreplace") or "." for field in column]
        for column in (contigs, *others)
    )
    return variant_labels(chromosomes, positions, names, alts, refs)


def place(path: str, labels: pa.Table, row: int) -> str:
    return f"{path}, {labels['CHR'][row]}:{labels['BP'][row]}"
