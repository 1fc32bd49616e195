"""Products of a block of standardised calls with columns, by tables.

A quad is one sample's calls of four variants, in a byte. A table has a vector of columns for each
of the 256 quads, so four genotypes cost one addition, whatever their codes stand for. With up
to 16 columns a sweep takes half as long as one that unpacks them for BLAS, and with 32 two thirds.
"""

import numpy as np
from numba import types

from sqlr_cli.kernels.jit import helper, kernel, reads, writes
from sqlr_cli.kernels.vectors import load, scalar, store, zeros_like

BLOCK = 128  # variants
LANES = 16  # float32 columns in a vector
_TABLE = 256 * LANES
_AT_ONCE = 4  # tables, which stay in the fastest cache
_HALVES = _AT_ONCE * _TABLE  # after the tables, one for each half of a quad
TABLE_SIZE = _HALVES + 32 * LANES
_SPREAD = (
    (np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3).astype(np.uint8).view(np.uint32).ravel()
)


@kernel(reads("uint8", 2), types.int64, reads("float32", 2), writes("float32", 2))
def standardise_calls(calls: np.ndarray, start: int, values: np.ndarray, out: np.ndarray) -> None:
    """Fill a row of `out` for each variant from the sample `start` on, by values[variant, code]."""
    for variant in range(len(calls)):
        row, own = out[variant], calls[variant, start // 4 : (start + out.shape[1]) // 4]
        a, b, c, d = values[variant, 0], values[variant, 1], values[variant, 2], values[variant, 3]
        for byte in range(len(own)):
            for at in range(4):
                low, high = own[byte] >> 2 * at & 1, own[byte] >> 2 * at & 2
                row[4 * byte + at] = (d if low else c) if high else (b if low else a)


@kernel(reads("uint8", 2), types.int64, writes("uint8", 2))
def weave(calls: np.ndarray, start: int, quads: np.ndarray) -> None:
    """Fill quads[four variants, sample], from the sample `start` on."""
    first, stop, last = start // 4, (start + quads.shape[1]) // 4, len(calls) - 1
    for quad in range(last // 4 + 1):
        out, at = quads[quad].view(np.uint32), 4 * quad
        a, b = calls[at, first:stop], calls[min(at + 1, last), first:stop]
        c, d = calls[min(at + 2, last), first:stop], calls[min(at + 3, last), first:stop]
        for i in range(len(a)):
            out[i] = _SPREAD[a[i]] | _SPREAD[b[i]] << 2 | _SPREAD[c[i]] << 4 | _SPREAD[d[i]] << 6


@helper
def _entry(quads: np.ndarray, first: int, table: int, sample: int) -> int:
    quad = scalar(quads, (first + table) * quads.shape[1] + sample)
    return table * _TABLE + LANES * types.int64(quad)


@helper
def _half(member: int, codes: int) -> tuple[int, int]:
    """The entry for these codes of a half of a quad, and the code of the quad's `member` there."""
    return _HALVES + (member // 2 * 16 + codes) * LANES, codes >> 2 * (member % 2) & 3


@helper
def _fill_table(
    tables: np.ndarray, at: int, values: np.ndarray, first: int, multiples: np.ndarray
) -> None:
    tables[_HALVES:] = 0
    for member in range(min(4, len(values) - first)):
        multiple = load(multiples, (first + member) * LANES)
        for codes in range(16):
            entry, code = _half(member, codes)
            store(tables, entry, load(tables, entry) + multiple * values[first + member, code])
    for high in range(16):
        second = load(tables, _HALVES + (16 + high) * LANES)
        for low in range(16):
            store(
                tables, at + (16 * high + low) * LANES, load(tables, _HALVES + low * LANES) + second
            )


@kernel(
    reads("float32", 2), reads("uint8", 2), reads("float32", 2), writes("float32"),
    reads("float32", 3), writes("float32", 3),
)  # fmt: skip
def add_multiples(
    values: np.ndarray,
    quads: np.ndarray,
    basis: np.ndarray,
    tables: np.ndarray,
    multiples: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """outputs[group] += X' multiples[group], where X has the variants and then the `basis`."""
    for group in range(len(outputs)):
        own, out = multiples[group], outputs[group]
        for first in range(0, (len(values) + 3) // 4, _AT_ONCE):
            for table in range(_AT_ONCE):
                _fill_table(tables, table * _TABLE, values, 4 * (first + table), own)
            for sample in range(len(out)):
                total = load(out, sample * LANES)
                for table in range(_AT_ONCE):
                    total = total + load(tables, _entry(quads, first, table, sample))
                store(out, sample * LANES, total)
        for row in range(len(basis)):
            multiple, weights = load(own, (len(values) + row) * LANES), basis[row]
            for sample in range(len(out)):
                store(out, sample * LANES, load(out, sample * LANES) + multiple * weights[sample])


@helper
def _fold_table(
    tables: np.ndarray, at: int, values: np.ndarray, first: int, products: np.ndarray
) -> None:
    tables[_HALVES:] = 0
    for high in range(16):
        total = zeros_like(tables)
        for low in range(16):
            entry, half = load(tables, at + (16 * high + low) * LANES), _HALVES + low * LANES
            store(tables, half, load(tables, half) + entry)
            total = total + entry
        store(tables, _HALVES + (16 + high) * LANES, total)
    for member in range(min(4, len(values) - first)):
        total = zeros_like(tables)
        for codes in range(16):
            half, code = _half(member, codes)
            total = total + load(tables, half) * values[first + member, code]
        store(products, (first + member) * LANES, total)


@kernel(
    reads("float32", 2), reads("uint8", 2), reads("float32", 2), writes("float32"),
    reads("float32", 3), reads("float32", 3), writes("float32", 2), writes("float32", 3),
)  # fmt: skip
def fill_products(
    values: np.ndarray,
    quads: np.ndarray,
    basis: np.ndarray,
    tables: np.ndarray,
    inputs: np.ndarray,
    used: np.ndarray,
    counted: np.ndarray,
    products: np.ndarray,
) -> None:
    """products[group] = X inputs[group], the inputs being times `used` unless that is empty."""
    samples = inputs.shape[1]
    for group in range(len(inputs)):
        for at in range(0, samples * LANES, LANES):
            row = load(inputs[group], at)
            store(counted, at, row * load(used[group], at) if len(used) else row)
        for first in range(0, (len(values) + 3) // 4, _AT_ONCE):
            for at in range(0, _HALVES, LANES):
                store(tables, at, zeros_like(tables))
            for sample in range(samples):
                row = load(counted, sample * LANES)
                for table in range(_AT_ONCE):
                    entry = _entry(quads, first, table, sample)
                    store(tables, entry, load(tables, entry) + row)
            for table in range(_AT_ONCE):
                _fold_table(tables, table * _TABLE, values, 4 * (first + table), products[group])
        for extra in range(len(basis)):
            total, weights = zeros_like(tables), basis[extra]
            for sample in range(samples):
                total = total + load(counted, sample * LANES) * weights[sample]
            store(products[group], (len(values) + extra) * LANES, total)
