"""Floats as text of six significant digits. Arrow's shortest form costs four times as much."""

import math

import numpy as np

from sqlr_cli.kernels.jit import helper, kernel, reads, writes

MAX_LENGTH = len("-0.00000123456")
SPARE_BYTES = 24  # text is written a word at a time, which spares many mispredicted branches
_DIGITS = 6
_PLAIN_POWERS = (-6, 9)  # between these, a number is written without an exponent
_TENS = np.array([float(f"1e{power}") for power in range(309)])
_TRIPLES = np.array([int.from_bytes(b"%03d" % number, "little") for number in range(1000)])
_KEPT_DIGITS = np.array([len((b"%03d" % number).rstrip(b"0")) for number in range(1000)])
_ZEROS, _FRACTION, _MISSING, _INFINITE = (
    int.from_bytes(word, "little") for word in (b"00000000", b"0.000000", b"NA", b"inf")
)
_MINUS, _PLUS, _DOT, _E = b"-+.e"


@helper
def _put(text: np.ndarray, at: int, word: int) -> None:
    for byte in range(8):
        text[np.uint64(at) + np.uint64(byte)] = word >> 8 * byte


@helper
def _scaled(value: float, places: int) -> float:
    if places < 0:
        return value / _TENS[-places]
    return value * _TENS[min(places, 300)] * _TENS[max(places - 300, 0)]


@helper
def _round(value: float) -> tuple[int, int, int]:
    """The digits as a word, their number without trailing zeros, and the first one's power."""
    power = math.floor(math.log10(value))
    digits = int(np.rint(_scaled(value, _DIGITS - 1 - power)))
    if digits == 10**_DIGITS:
        digits, power = digits // 10, power + 1
    high, low = np.uint32(digits) // np.uint32(1000), np.uint32(digits) % np.uint32(1000)
    count = 3 + _KEPT_DIGITS[low] if low else _KEPT_DIGITS[high]
    return _TRIPLES[high] | _TRIPLES[low] << 24 | _ZEROS >> 48 << 48, count, power


@helper
def _write_positive(text: np.ndarray, at: int, value: float) -> int:
    word, count, power = _round(value)
    if _PLAIN_POWERS[0] <= power < 0:
        _put(text, at, _FRACTION)
        _put(text, at + 1 - power, word)
        return at + 1 - power + count
    is_plain = 0 <= power <= _PLAIN_POWERS[1]
    whole = power + 1 if is_plain else 1
    _put(text, at, word)
    _put(text, at + 8, _ZEROS)
    _put(text, at + whole, word >> 8 * min(whole, _DIGITS) << 8 | _DOT)
    at += count + 1 if count > whole else whole
    if is_plain:
        return at
    skipped = (abs(power) < 10) + (abs(power) < 100)
    _put(text, at, _E | (_MINUS if power < 0 else _PLUS) << 8)
    _put(text, at + 2, _TRIPLES[abs(power)] >> 8 * skipped)
    return at + 5 - skipped


@kernel(reads("float64"), writes("uint8"), writes("int32"))
def write_floats(values: np.ndarray, text: np.ndarray, offsets: np.ndarray) -> None:
    """Fill Arrow's buffers for strings. NaN is NA."""
    at = offsets[0] = 0
    for row in range(len(values)):
        text[at] = _MINUS
        at += values[row] < 0
        size = abs(values[row])
        if 0 < size < np.inf:
            at = _write_positive(text, at, size)
        else:
            word, length = (
                (_ZEROS, 1) if size == 0 else (_INFINITE, 3) if size > 0 else (_MISSING, 2)
            )
            _put(text, at, word)
            at += length
        offsets[row + 1] = at
