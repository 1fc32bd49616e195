"""A sample's dosage from its HDS or GP field, in a VCF or a BCF, and its count from a BCF's GT."""

import numpy as np
from numba import types

from sqlr_cli.kernels.jit import helper, kernel, reads, writes
from sqlr_cli.kernels.packing import NO_CALL
from sqlr_cli.kernels.vectors import scalar

DS, HDS, GP = range(3)
MAX_PLOIDY = 127
MISFIT = -1  # in place of a ploidy: the numbers fit none, or are no probabilities
PADDING = -127  # in a BCF's GT, after a lower ploidy's alleles

_SLACK = 0.01  # for rounding in the file
_PHRED_ABOVE = 4.0  # a sum that probabilities never reach, and that Phred scores always pass


@helper
def _genotypes(alleles: int, ploidy: int) -> int:
    count = 1
    for copy in range(1, ploidy + 1):
        count = count * (alleles + copy - 1) // copy
    return count


@helper
def _copies(index: int, allele: int, alleles: int, ploidy: int) -> int:
    """Of an allele in the genotype of this index. Genotypes stand in colex order."""
    if alleles == 2:
        return index
    count = 0
    for left in range(ploidy, 0, -1):
        highest = 0
        while _genotypes(highest + 1, left) <= index:
            highest += 1
        index -= _genotypes(highest, left)
        count += highest == allele
    return count


@helper
def _of_haplotypes(entries: np.ndarray, size: int) -> tuple[float, int]:
    total, fits = 0.0, size <= MAX_PLOIDY
    for at in range(size):
        total += entries[at]
        fits &= not (entries[at] < -_SLACK or entries[at] > 1 + _SLACK)
    return 2 * total / size, size if fits else MISFIT


@helper
def _of_genotypes(
    entries: np.ndarray, size: int, allele: int, alleles: int, has_call: bool
) -> tuple[float, int]:
    """Up to VCF 4.2 a caller's GP is Phred-scaled. Then its GT, if any, is what it concluded."""
    ploidy, total, least = 1, 0.0, 0.0
    while _genotypes(alleles, ploidy) < size and ploidy < MAX_PLOIDY:
        ploidy += 1
    for at in range(size):
        total, least = total + entries[at], min(least, entries[at])
    if _genotypes(alleles, ploidy) != size or least < -_SLACK:
        return np.nan, MISFIT
    is_phred = total > _PHRED_ABOVE
    if not total > 0 or (is_phred and has_call):
        return np.nan, 0
    total = copies = 0.0
    for at in range(size):
        weight = 10.0 ** (-entries[at] / 10) if is_phred else np.float64(entries[at])
        total, copies = total + weight, copies + weight * _copies(at, allele, alleles, ploidy)
    return 2 * copies / (ploidy * total), ploidy


@helper
def dose_of(
    entries: np.ndarray, size: int, kind: int, allele: int, alleles: int, has_call: bool
) -> tuple[float, int]:
    """From the first `size` entries: a dosage from 0 to 2, and the ploidy, or 0 if unknown."""
    if size == 0:
        return np.nan, 0
    if kind == HDS:
        return _of_haplotypes(entries, size)
    return _of_genotypes(entries, size, allele, alleles, has_call)


@kernel(
    reads("float32", 2), types.int64, types.int64, types.int64, types.boolean, writes("float32"),
    writes("int8"),
)  # fmt: skip
def fill_doses(
    stored: np.ndarray,
    kind: int,
    allele: int,
    alleles: int,
    has_call: bool,
    doses: np.ndarray,
    ploidy: np.ndarray,
) -> None:
    """From a BCF's rows, which NaN pads. A ploidy that the entries do not tell is left."""
    for sample in range(len(stored)):
        size = stored.shape[1]
        while size and np.isnan(stored[sample, size - 1]):
            size -= 1
        doses[sample], told = dose_of(stored[sample], size, kind, allele, alleles, has_call)
        if told:
            ploidy[sample] = told


@helper
def _count_in_rows(
    codes: np.ndarray, most: int, wanted: int, counts: np.ndarray, ploidy: np.ndarray
) -> int:
    highest, code_wanted = np.int8(0), np.int8(2 * wanted + 3)
    for sample in range(len(counts)):
        count, copies, absent = np.int8(0), np.int8(0), False
        for at in range(most):
            code = scalar(codes, sample * most + at)
            count = np.int8(count + (np.int8(code | 1) == code_wanted))
            copies = np.int8(copies + (code != PADDING))
            absent |= (code < 2) & (code != PADDING)
            highest = max(highest, code)
        counts[sample] = NO_CALL if absent | (copies == 0) else 2 * count if copies == 1 else count
        ploidy[sample] = max(copies, np.int8(1))
    return int(highest) // 2 - 1


@kernel(reads("int8", 2), types.int64, writes("int8"), writes("int8"))
def count_allele(codes: np.ndarray, wanted: int, counts: np.ndarray, ploidy: np.ndarray) -> int:
    """Gives the highest allele. A code is twice the allele's number from 1, and a bit for phase.

    A haploid call counts twice.
    """
    if codes.shape[1] == 2:  # as a constant, it unrolls the inner loop
        return _count_in_rows(codes, 2, wanted, counts, ploidy)
    return _count_in_rows(codes, codes.shape[1], wanted, counts, ploidy)
