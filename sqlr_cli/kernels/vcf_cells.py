"""GT and dosages from the sample cells of VCF text, which htslib parses ten times slower.

Every line ends in a line feed, so no scan of a cell can pass the end of the text.
"""

import numpy as np

from sqlr_cli.kernels.jit import helper, kernel, reads, writes
from sqlr_cli.kernels.packing import NO_CALL
from sqlr_cli.kernels.vcf_doses import DS, MAX_PLOIDY, dose_of
from sqlr_cli.kernels.vectors import scalar

# Why a line was not read.
TOO_FEW, TOO_MANY, BAD_GT, BAD_DOSE = range(1, 5)

_TAB, _FEED, _RETURN, _PLUS, _COMMA, _MINUS, _DOT, _SLASH, _ZERO, _COLON, _BAR = b"\t\n\r+,-./0:|"
_E, _N, _A, _LOWER_CASE = b"ena "
_POWERS = 10.0 ** np.arange(-60, 61)
_MOST_DIGITS = 10**17


@helper
def _is_digit(byte: int) -> bool:
    return _ZERO <= byte < _ZERO + 10


@helper
def _ends_field(byte: int) -> bool:
    return byte == _COLON or byte <= _RETURN


@helper
def _read_integer(text: np.ndarray, at: int, value: int) -> tuple[int, int, int]:
    """Append digits to `value`. Also gives how many were beyond its precision."""
    dropped = 0
    while _is_digit(scalar(text, at)):
        if value < _MOST_DIGITS:
            value = 10 * value + (scalar(text, at) - _ZERO)
        else:
            dropped += 1
        at += 1
    return at, value, dropped


@helper
def _read_sign(text: np.ndarray, at: int) -> tuple[int, int]:
    byte = scalar(text, at)
    return at + ((byte == _MINUS) | (byte == _PLUS)), -1 if byte == _MINUS else 1


@helper
def _read_number(text: np.ndarray, start: int) -> tuple[int, float]:
    """Where it ends, and its value: NaN for nothing, a dot or "nan"."""
    first, sign = _read_sign(text, start)
    at, value, exponent = _read_integer(text, first, 0)
    digits = at - first
    if scalar(text, at) == _DOT:
        end, value, dropped = _read_integer(text, at + 1, value)
        digits, exponent, at = digits + end - at - 1, exponent - (end - at - 1 - dropped), end
    if not digits:
        is_nan = scalar(text, at) | _LOWER_CASE == _N and scalar(text, at + 1) | _LOWER_CASE == _A
        is_nan = is_nan and scalar(text, at + 2) | _LOWER_CASE == _N
        return at + 3 if is_nan else at if first == start else start, np.nan
    if scalar(text, at) | _LOWER_CASE == _E:
        first, power_sign = _read_sign(text, at + 1)
        end, power, _ = _read_integer(text, first, 0)
        at, exponent = end if end > first else at, exponent + power_sign * power
    return at, sign * value * _POWERS[min(max(exponent + 60, 0), 120)]


@helper
def _read_dose(text: np.ndarray, at: int, allele: int) -> tuple[int, float, int]:
    """Where a DS ends, one allele's entry, and the number of entries up to the last known one."""
    dose, entries, known = np.nan, 0, 0
    while True:
        at, value = _read_number(text, at)
        entries += 1
        known = entries if value == value else known
        dose = value if entries == allele else dose
        if scalar(text, at) != _COMMA:
            return at, dose, known
        at += 1


@helper
def _read_entries(text: np.ndarray, at: int, entries: np.ndarray) -> tuple[int, int]:
    """Where a list of numbers ends, or `entries` is full, and its size up to its last known one."""
    known = 0
    for index in range(len(entries)):
        at, entries[index] = _read_number(text, at + (index > 0))
        known = index + 1 if entries[index] == entries[index] else known
        if scalar(text, at) != _COMMA:
            break
    return at, known


@helper
def _read_call(text: np.ndarray, at: int, allele: int, alleles: int) -> tuple[int, int, int]:
    """Where a GT ends, its count of an allele, and its ploidy, which is 0 if it is invalid."""
    at += (scalar(text, at) == _BAR) | (scalar(text, at) == _SLASH)  # VCF 4.4 may lead with one
    count, ploidy, absent = 0, 0, False
    while True:
        end, value, _ = _read_integer(text, at, 0)
        if end == at and scalar(text, at) == _DOT:
            end, absent = at + 1, True
        elif end == at or value >= alleles:
            return at, NO_CALL, 0
        count, ploidy = count + (value == allele), ploidy + 1
        if scalar(text, end) != _BAR and scalar(text, end) != _SLASH:
            count = NO_CALL if absent else count * (1 + (ploidy == 1))
            return end, count, ploidy * (_ends_field(scalar(text, end)) & (ploidy <= MAX_PLOIDY))
        at = end + 1


@helper
def _read_plain_calls(cells: np.ndarray, allele: int, alleles: int, counts: np.ndarray) -> bool:
    """The usual line, of four bytes a sample, as in "0/1". False if any cell is otherwise."""
    fours, irregular, tabs = cells.view(np.uint32), False, 0
    wanted, beyond = np.uint8(_ZERO + allele), np.uint8(_ZERO + min(alleles, 10))
    for sample in range(len(counts)):
        four = fours[sample]
        first, middle, second = np.uint8(four), np.uint8(four >> 8), np.uint8(four >> 16)
        for byte in (first, second):
            irregular |= (byte != _DOT) & ((byte < _ZERO) | (byte >= beyond))
        irregular |= (middle != _SLASH) & (middle != _BAR)
        tabs += np.uint8(four >> 24) == _TAB
        absent = (first == _DOT) | (second == _DOT)
        counts[sample] = NO_CALL if absent else (first == wanted) + (second == wanted)
    return not irregular and tabs == len(counts) - 1 and allele < 10


@helper
def _read_line(
    text: np.ndarray,
    line: np.ndarray,
    counts: np.ndarray,
    doses: np.ndarray,
    ploidies: np.ndarray,
    width: np.ndarray,
    entries: np.ndarray,
) -> tuple[int, int]:
    """The fault, or 0, and the sample that has it."""
    at, end, gt, ds, allele, alleles = line[0], line[1], line[2], line[3], line[4], line[5]
    kind = line[6]
    is_plain = gt == 0 and not len(doses) and end - at == 4 * len(counts) - 1
    if is_plain and _read_plain_calls(text[at : end + 1], allele, alleles, counts):
        return 0, 0
    for sample in range(len(counts)):
        if at >= end:
            return TOO_FEW, sample
        count, ploidy, dose, told = NO_CALL, 2, np.nan, 0
        for field in range(max(gt, ds) + 1):
            if field == gt:
                at, count, ploidy = _read_call(text, at, allele, alleles)
                if not ploidy:
                    return BAD_GT, sample
            elif field == ds:
                if kind == DS:
                    at, dose, size = _read_dose(text, at, allele)
                    width[0] = max(width[0], size)
                else:
                    at, size = _read_entries(text, at, entries)
                    dose, told = dose_of(entries, size, kind, allele, alleles, gt >= 0)
                if not _ends_field(scalar(text, at)):
                    return BAD_DOSE, sample
            while not _ends_field(scalar(text, at)):
                at += 1
            if scalar(text, at) != _COLON:  # trailing fields may be left out
                break
            at += 1
        while scalar(text, at) != _TAB and scalar(text, at) != _FEED:
            at += 1
        at += 1
        counts[sample], ploidies[sample] = count, told if told else ploidy
        if len(doses):
            doses[sample] = dose
    return TOO_MANY if at < end else 0, len(counts)


@kernel(
    reads("uint8"), reads("int64", 2), writes("int8", 2), writes("float32", 2),
    writes("int8", 2), writes("int64"), writes("float32"), writes("int64"),
)  # fmt: skip
def read_cells(
    text: np.ndarray,
    lines: np.ndarray,
    counts: np.ndarray,
    doses: np.ndarray,
    ploidy: np.ndarray,
    widths: np.ndarray,
    entries: np.ndarray,
    fault: np.ndarray,
) -> None:
    """Fill a row for each of `lines`. The rows of `doses` may be empty, and `ploidy` starts as 2.

    A line is the start and the end of its cells, the places of GT and of the dosage in its FORMAT
    or -1, the allele to count, its number of alleles, and the dosage's kind. `entries` is work
    space for one field. `fault` takes the first fault, its sample and row.
    """
    for row in range(len(lines)):
        fault[0], fault[1] = _read_line(
            text, lines[row], counts[row], doses[row], ploidy[row], widths[row:], entries
        )
        if fault[0]:
            fault[2] = row
            return
