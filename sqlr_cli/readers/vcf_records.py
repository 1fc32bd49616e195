"""What the records of a VCF or BCF mean: DS where a sample has it, or else GT."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.errors import InputError
from sqlr_cli.readers.chromosomes import Genome

DS_RULE = "DS must be a Float, with one for each ALT"
_AS_DOSAGE = np.array([0, 1, 2, np.nan], np.float32)
_DOSAGE_SLACK = 0.01  # for rounding in the file


@dataclass(frozen=True)
class Cells:
    """[variant, sample]: GT's count, in which a haploid call counts twice.

    Where no record has DS, the rows of `doses` and `haploid` are empty. `widths` has the most
    entries that a sample's DS holds, up to its last known one.
    """

    counts: np.ndarray
    doses: np.ndarray
    haploid: np.ndarray
    widths: np.ndarray

    @classmethod
    def empty(cls, variants: int, samples: int, has_doses: bool) -> "Cells":
        counts, shape = np.empty((variants, samples), np.int8), (variants, samples * has_doses)
        return cls(
            counts, np.empty(shape, np.float32), np.empty(shape, bool), np.zeros(variants, int)
        )

    def genotypes(self, path: str, labels: pa.Table, genome: Genome) -> np.ndarray:
        """int8 counts, or float32 dosages."""
        if not self.doses.size:
            return self.counts
        self._check_doses(path, labels)
        doses = self.doses
        names, codes = genome.canonical_column(labels["CHR"])
        for row in np.flatnonzero(np.isin(names, ("X", "Y", "MT"))[codes]):
            haploid = self.haploid[row]
            if np.fmax.reduce(doses[row, haploid], initial=0) <= 1:  # not yet on the scale 0 to 2
                doses[row, haploid] *= 2
        for row in np.flatnonzero(np.isnan(doses.max(axis=1))):  # GT stands in, as in PLINK 2
            doses[row] = np.where(np.isnan(doses[row]), _AS_DOSAGE[self.counts[row]], doses[row])
        return doses

    def _check_doses(self, path: str, labels: pa.Table) -> None:
        alternatives = pc.count_substring(labels["A2"], ",").to_numpy() + 1
        outside = np.fmin.reduce(self.doses, axis=1) < -_DOSAGE_SLACK
        outside |= np.fmax.reduce(self.doses, axis=1) > 2 + _DOSAGE_SLACK
        for wrong, reason in (
            ((self.widths > 0) & (self.widths != alternatives), DS_RULE),
            (outside, "DS lies outside 0 to 2. Only diploid dosages are read"),
        ):
            if wrong.any():
                raise InputError(f"{place(path, labels, int(np.argmax(wrong)))}: {reason}.")


@dataclass(frozen=True)
class Records:
    """`sites` has a row for each, with all its ALT. `cells` decodes the alleles of some labels."""

    sites: pa.Table
    cells: Callable[[pa.Table], Cells]


def place(path: str, labels: pa.Table, row: int) -> str:
    return f"{path}, {labels['CHR'][row]}:{labels['BP'][row]}"
