"""Least squares from cross-products, with each feature's missing samples taken out.

With an orthonormal null basis Q, a residual r orthogonal to it, sieve columns X (zero where the
feature is missing) and M the missing samples' rows of Q, one Cholesky factor gives every nested
fit. It factors the Gram matrix of [nuisance, X, r], where the nuisance is the smaller of
- an indicator for each missing sample, everything being projected off Q, and
- Q itself on the remaining samples, whose Gram matrix is I - M'M.
"""

import math

import numpy as np
from numba import types

from sqlr_cli.kernels.bits import list_bits
from sqlr_cli.kernels.jit import helper, kernel, reads, writes
from sqlr_cli.kernels.vectors import LANES, load, prefetch, scalar, store

RANK_TOLERANCE = 1e-10  # a column adds no rank when less of its sum of squares is left
_DOUBTFUL = 1e-3  # below this share, what is left may be rounding
_ROUNDING = 1e-13
_AHEAD = 16  # rows that are asked for before they are needed


@helper
def _dot(first: np.ndarray, i: int, second: np.ndarray, j: int, length: int) -> float:
    total = 0.0
    for at in range(length):
        total += first[i, at] * second[j, at]
    return total


@helper
def _size_of_prediction(gram: np.ndarray, norms: np.ndarray, j: int) -> float:
    """The sum of squares of the terms by which the earlier columns predict column j.

    Rounding in its pivot is proportional to this, which is huge when they nearly cancel. The
    coefficients are kept above the diagonal.
    """
    total = 0.0
    for i in range(j - 1, -1, -1):
        rest = gram[j, i]
        for later in range(i + 1, j):
            rest -= gram[later, i] * gram[later, j]
        gram[i, j] = rest / gram[i, i] if gram[i, i] else 0.0
        total += gram[i, j] ** 2 * norms[i]
    return total


@kernel(writes("float64", 2), reads("float64"), types.int64, reorder_sums=True)
def eliminate(gram: np.ndarray, norms: np.ndarray, size: int) -> None:
    """Cholesky-factor the lower triangle in place. Columns that add no rank become zero."""
    for j in range(size):
        pivot = gram[j, j] - _dot(gram, j, gram, j, j)
        kept = norms[j] > 0 and pivot > RANK_TOLERANCE * norms[j]
        if kept and pivot < _DOUBTFUL * norms[j]:
            kept = pivot > _ROUNDING * _size_of_prediction(gram, norms, j)
        gram[j, j] = math.sqrt(pivot) if kept else 0.0
        inverse = 1 / gram[j, j] if kept else 0.0
        for i in range(j + 1, size):
            gram[i, j] = (gram[i, j] - _dot(gram, i, gram, j, j)) * inverse


@helper
def _subtract_outer_products(gram: np.ndarray, rows: np.ndarray, count: int, size: int) -> None:
    """gram -= rows'rows in the lower triangle. Eight lines at a time keep the adders busy."""
    width, stride = rows.shape[1], gram.shape[1]
    for i in range(0, size, LANES):
        for j in range(0, i + 1, LANES):
            at = i * stride + j
            a, b = load(gram, at), load(gram, at + stride)
            c, d = load(gram, at + 2 * stride), load(gram, at + 3 * stride)
            e, f = load(gram, at + 4 * stride), load(gram, at + 5 * stride)
            g, h = load(gram, at + 6 * stride), load(gram, at + 7 * stride)
            for start in range(0, count * width, width):
                v, s = load(rows, start + j), start + i
                a, b = a - scalar(rows, s) * v, b - scalar(rows, s + 1) * v
                c, d = c - scalar(rows, s + 2) * v, d - scalar(rows, s + 3) * v
                e, f = e - scalar(rows, s + 4) * v, f - scalar(rows, s + 5) * v
                g, h = g - scalar(rows, s + 6) * v, h - scalar(rows, s + 7) * v
            for line, total in enumerate((a, b, c, d, e, f, g, h)):
                store(gram, at + line * stride, total)


@helper
def _gather(
    rows: np.ndarray, samples: np.ndarray, start: int, stop: int, end: int, gathered: np.ndarray
) -> None:
    width = rows.shape[1]
    for at in range(start, stop):
        here, ahead = samples[at] * width, samples[min(at + _AHEAD, end - 1)] * width
        for j in range(0, width, LANES):
            prefetch(rows, ahead + j)
            store(gathered, (at - start) * width + j, load(rows, here + j))


@helper
def _start_from_indicators(
    gram: np.ndarray, lost: np.ndarray, count: int, cross: np.ndarray, first: int, d: int, k: int
) -> None:
    for i in range(count):
        for j in range(i + 1):
            gram[i, j] = (i == j) - _dot(lost, i, lost, j, k)
        for a in range(d):
            gram[count + a, i] = -_dot(cross, first + a, lost, i, k)
        gram[count + d, i] = lost[i, k]
    for a in range(d):
        for b in range(a + 1):
            gram[count + a, count + b] = -_dot(cross, first + a, cross, first + b, k)
    gram[count + d, count + d] = 0.0


@helper
def _start_from_basis(gram: np.ndarray, cross: np.ndarray, first: int, d: int, k: int) -> None:
    """Finish a Gram matrix whose first k + 1 lines hold -[M, r]'[M, r]."""
    for j in range(k):
        gram[j, j] += 1.0
        gram[k + d, j] = gram[k, j]
    gram[k + d, k + d] = gram[k, k]
    for a in range(d):
        for j in range(k + a + 1):
            gram[k + a, j] = cross[first + a, j] if j < k else 0.0


@kernel(
    reads("float64", 2), reads("float64", 2), reads("float64"), reads("float64", 2),
    reads("float64", 3), reads("uint64", 2), reads("int64"), writes("float64", 2),
    writes("float64", 2), writes("float64"), writes("int64"), writes("float64", 2),
    reorder_sums=True,
)  # fmt: skip
def factor_features(
    rows: np.ndarray,
    responses: np.ndarray,
    totals: np.ndarray,
    cross: np.ndarray,
    squares: np.ndarray,
    missing: np.ndarray,
    row_of_bit: np.ndarray,
    gram: np.ndarray,
    lost: np.ndarray,
    norms: np.ndarray,
    samples: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fit each feature's sieve.

    `rows` is [Q, r] padded; `responses`, unless empty, gives each feature an r of its own, and
    `totals` holds r'r. `cross` stacks the features' X'[Q, r], and `squares` their X'X. `gram`,
    `lost`, `norms` and `samples` are work space. A column of `out` takes a feature's d pivots, the
    d components of r, the residual sum of squares, the null df and the smallest share left.
    """
    d, k = squares.shape[1], cross.shape[1] - 1
    for feature in range(len(squares)):
        count = list_bits(missing, feature, samples)
        for at in range(count):
            samples[at] = row_of_bit[samples[at]]
        by_basis = count > k
        if by_basis:
            for i in range(k + 1):
                for j in range(i + 1):
                    gram[i, j] = 0.0
        for start in range(0, count, len(lost)):
            stop = min(count, start + len(lost))
            _gather(rows, samples, start, stop, count, lost)
            for at in range(start, stop if len(responses) else start):
                lost[at - start, k] = responses[feature, samples[at]]
            if by_basis:
                _subtract_outer_products(gram, lost, stop - start, k + 1)
        if by_basis:
            _start_from_basis(gram, cross, feature * d, d, k)
        else:
            _start_from_indicators(gram, lost, count, cross, feature * d, d, k)
        first = min(count, k)
        last = first + d
        for j in range(first):
            norms[j] = 1.0
        for a in range(d):
            norms[first + a] = squares[feature, a, a]
            gram[last, first + a] = cross[feature * d + a, k]
            for b in range(a + 1):
                gram[first + a, first + b] += squares[feature, a, b]
        norms[last] = totals[feature]
        gram[last, last] += totals[feature]
        eliminate(gram, norms, last + 1)

        rank, smallest = 0, 1.0
        for j in range(last + 1):
            rank += j < first and gram[j, j] > 0
            if norms[j] > 0 and (j >= first or gram[j, j] > 0):
                smallest = min(smallest, gram[j, j] ** 2 / norms[j])
        for a in range(d):
            out[a, feature] = gram[first + a, first + a]
            out[d + a, feature] = gram[last, first + a]
        out[2 * d, feature] = gram[last, last] ** 2
        out[2 * d + 1, feature] = len(rows) - max(count, k) - rank
        out[2 * d + 2, feature] = smallest
