"""A fitted null model as least squares sees it, and the nested fits of features against it."""

import functools
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sqlr_cli.algebra.basis import orthonormalise, project_off
from sqlr_cli.kernels import products
from sqlr_cli.kernels.bits import SPARE_PLACES
from sqlr_cli.kernels.elimination import factor_features
from sqlr_cli.kernels.vectors import LANES, aligned_empty, aligned_zeros

_GATHERED_ROWS = 128  # missing samples handled at once, so that their rows stay in cache


class Whitening(Protocol):
    """Multiplies rows by a matrix that undoes the samples' correlation; `back` by its transpose."""

    @property
    def least_rows(self) -> int:
        """So many repay one product."""

    @property
    def finest(self) -> np.ndarray | None:
        """Each sample's level of the random factor that has the most, if there is one."""

    def __call__(self, rows: np.ndarray) -> np.ndarray: ...

    def back(self, rows: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Design:
    """An orthonormal null basis and a residual orthogonal to it.

    `vectors` holds the basis and then the residual, as rows. Features pass through `whitening`
    and are multiplied by `weight`, the inverse SD of each sample, where there are such.
    """

    vectors: np.ndarray
    weight: np.ndarray | None = None
    whitening: Whitening | None = None

    @classmethod
    def of(
        cls,
        basis: np.ndarray,
        residual: np.ndarray,
        weight: np.ndarray | None = None,
        whitening: Whitening | None = None,
    ) -> Design:
        vectors = aligned_zeros((len(basis) + 1, len(residual)), float)
        vectors[:-1], vectors[-1] = basis, residual
        return cls(vectors, weight, whitening)

    @classmethod
    def fitted(
        cls, basis: np.ndarray, response: np.ndarray, whitening: Whitening | None = None
    ) -> Design:
        """Least squares on an orthonormal basis, generalised where there is a whitening."""
        if whitening is not None:
            basis = orthonormalise(orthonormalise(whitening(basis))[0])[0]
            response = whitening(response)
        return cls.of(basis, project_off(basis, response), whitening=whitening)

    @property
    def basis(self) -> np.ndarray:
        return self.vectors[:-1]

    @property
    def residual(self) -> np.ndarray:
        return self.vectors[-1]

    @property
    def rank(self) -> int:
        return len(self.vectors) - 1

    @property
    def leverage(self) -> np.ndarray:
        return np.einsum("ij,ij->j", self.basis, self.basis)

    @functools.cached_property
    def rows(self) -> np.ndarray:
        """The same sample by sample, padded to whole vectors, for taking samples out."""
        rows = aligned_zeros((len(self.residual), padded(len(self.vectors))), float)
        rows[:, : len(self.vectors)] = self.vectors.T
        return rows

    @functools.cached_property
    def total(self) -> float:
        return float(self.residual @ self.residual)

    def weigh(self, columns: np.ndarray) -> np.ndarray:
        if self.whitening is not None:
            columns = self.whitening(columns.reshape(-1, len(self.residual))).reshape(columns.shape)
        if self.weight is None:
            return columns
        return np.multiply(columns, self.weight, aligned_empty(columns.shape, float))

    def unweigh(self, rows: np.ndarray) -> np.ndarray:
        """The transpose of `weigh`. A feature's score is its product with that of the residual."""
        rows = rows if self.weight is None else rows * self.weight
        return rows if self.whitening is None else self.whitening.back(rows)


@dataclass(frozen=True)
class Missing:
    """A row of bits for each feature, and the sample that each bit stands for."""

    bits: np.ndarray
    row_of_bit: np.ndarray

    @classmethod
    def nowhere(cls, features: int) -> Missing:
        return cls(np.empty((features, 0), np.uint64), np.empty(0, np.int64))

    @classmethod
    def where(cls, is_missing: np.ndarray) -> Missing:
        m, n = is_missing.shape
        packed = np.zeros((m, -(-n // 64) * 8), np.uint8)
        packed[:, : -(-n // 8)] = np.packbits(is_missing, axis=1, bitorder="little")
        return cls(packed.view(np.uint64), np.arange(n))

    def take(self, features: np.ndarray | list[int]) -> Missing:
        return Missing(self.bits[features], self.row_of_bit)

    def present(self, samples: int) -> np.ndarray:
        """Marks the samples that each feature has."""
        marks = np.ones((len(self.bits), samples), bool)
        features, bits = np.nonzero(np.unpackbits(self.bits.view(np.uint8), 1, bitorder="little"))
        marks[features, self.row_of_bit[bits]] = False
        return marks


@dataclass(frozen=True)
class Fit:
    """Each feature's sieve columns, orthogonalised in order. The last axis is the feature."""

    table: np.ndarray

    @property
    def size(self) -> int:
        return (len(self.table) - 3) // 2

    @property
    def pivots(self) -> np.ndarray:
        """The length of what each column adds: 0 when it adds no rank."""
        return self.table[: self.size]

    @property
    def components(self) -> np.ndarray:
        """The null residual's coordinate along what each column adds."""
        return self.table[self.size : 2 * self.size]

    @property
    def residual_ss(self) -> np.ndarray:
        return self.table[-3]

    @property
    def nu(self) -> np.ndarray:
        """The null model's residual df among the feature's samples."""
        return self.table[-2]

    @property
    def smallest_share(self) -> np.ndarray:
        """Near 0 when the fit came from a small difference of large cross-products."""
        return self.table[-1]

    def take(self, features: np.ndarray | list[int]) -> Fit:
        return Fit(self.table[:, features])

    def keeping(self, kept: np.ndarray) -> Fit:
        """As if the other columns added no rank. The marks are [column, feature]."""
        fit = Fit(self.table.copy())
        fit.pivots[:] *= kept
        fit.components[:] *= kept
        return fit

    def reordered(self, order: list[int]) -> Fit:
        """Under the null the components are independent, so they may be tested in any order."""
        return Fit(np.vstack([self.pivots[order], self.components[order], self.table[-3:]]))

    def without_lines(self, count: int) -> Fit:
        """The same fit with the first columns moved into the null model."""
        table = np.concatenate([self.pivots[count:], self.table[self.size + count :]])
        table[-2] -= np.count_nonzero(self.pivots[:count], axis=0)
        return Fit(table)


def fit_products(
    design: Design,
    cross: np.ndarray,
    squares: np.ndarray,
    missing: Missing,
    responses: np.ndarray | None = None,
) -> Fit:
    """Fit from X'[basis, residual] and X'X, where X is a feature's weighted sieve."""
    m, d, _ = squares.shape
    k, n, width = design.rank, len(design.residual), padded(design.rank + 1)
    size = padded(k + d + 1)
    totals = np.full(m, design.total) if responses is None else np.sum(responses**2, axis=1)
    table = np.empty((2 * d + 3, m))
    factor_features(
        design.rows if missing.bits.any() else np.empty((n, 0)),
        np.empty((0, n)) if responses is None else responses,
        totals,
        np.ascontiguousarray(cross).reshape(m * d, k + 1),
        np.ascontiguousarray(squares),
        missing.bits,
        missing.row_of_bit,
        aligned_zeros((size, size), float),
        aligned_zeros((max(k, _GATHERED_ROWS), width), float),
        np.empty(size),
        np.empty(n + SPARE_PLACES, np.int64),
        table,
    )
    return Fit(table)


def fit_columns(
    design: Design, columns: np.ndarray, missing: Missing, responses: np.ndarray | None = None
) -> Fit:
    """Fit dense sieves [feature, column, sample], which are zero at their missing samples.

    `responses` gives each feature a residual of its own, orthogonal to the basis.
    """
    m, d, n = columns.shape
    columns = np.ascontiguousarray(design.weigh(columns))
    cross = products.products(columns.reshape(m * d, n), design.vectors).reshape(m, d, -1)
    if responses is not None:
        cross[:, :, -1] = np.einsum("fcs,fs->fc", columns, responses)
    return fit_products(design, cross, products.squares(columns), missing, responses)


def padded(width: int) -> int:
    return -(-width // LANES) * LANES
