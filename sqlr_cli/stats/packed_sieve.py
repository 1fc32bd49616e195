"""The sieve of hard calls, from sums over genotype classes.

All that a variant needs is the sum of each design column over its heterozygotes and over its minor
homozygotes. The columns are rounded to fixed point, about 1e-7 of their SD, which makes the sums
exact: they cannot depend on the order of samples or on which allele is counted.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sqlr_cli.kernels import class_sums
from sqlr_cli.kernels.class_sums import LANES, SAMPLES_PER_SUM, TILE, WOVEN_ORDER
from sqlr_cli.kernels.vectors import aligned_zeros
from sqlr_cli.stats.design import Design, Fit, Missing, fit_products

_VARIANTS_PER_PASS = 1024  # enough to repay a tile's table; their sums still stay in cache


@dataclass(frozen=True)
class Counts:
    """Among the samples used: calls, heterozygotes, and homozygotes for A1."""

    n: np.ndarray
    het: np.ndarray
    hom: np.ndarray

    @property
    def alleles(self) -> np.ndarray:
        return self.het + 2 * self.hom

    @property
    def a1_is_major(self) -> np.ndarray:
        return self.alleles > self.n

    @property
    def minor_hom(self) -> np.ndarray:
        return np.minimum(self.hom, self.n - self.het - self.hom)

    def take(self, rows: np.ndarray) -> "Counts":
        return Counts(self.n[rows], self.het[rows], self.hom[rows])


class CallLayout:
    """Where the samples used stand among the woven bits of a file's calls."""

    def __init__(self, samples: np.ndarray, width: int) -> None:
        self.n = len(samples)
        self.tiles = -(-width // TILE)
        rows = np.full(self.tiles * TILE, -1)
        rows[samples] = np.arange(self.n)
        self.row_of_bit = rows.reshape(-1, TILE)[:, WOVEN_ORDER].ravel()
        self._used = np.packbits(self.row_of_bit >= 0, bitorder="little").view(np.uint64)

    def _row_space(self) -> np.ndarray:
        return aligned_zeros((self.tiles * TILE // 4,), np.uint8)

    def count(self, calls: np.ndarray) -> Counts:
        counts = np.empty((3, len(calls)), np.int64)
        class_sums.count_classes(calls, self._used, self._row_space(), counts)
        return Counts(self.n - counts[2], counts[0], counts[1])

    def split(self, calls: np.ndarray, a1_is_major: np.ndarray, missing: np.ndarray) -> np.ndarray:
        """The carriers as [tile, class]; fills `missing`."""
        # A stride of an odd number of cache lines keeps the tiles from evicting each other.
        carriers = np.empty((self.tiles, (len(calls) | 7) + 5, 2), np.uint64)
        class_sums.split_classes(
            calls, self._used, a1_is_major, self._row_space(), carriers, missing
        )
        return carriers.reshape(self.tiles, -1)


class PackedSieve:
    """Fits hard calls against the designs of several models of the same samples, in one pass.

    Each model's first design is its linear test's. Columns that designs share are summed once.
    """

    def __init__(self, models: Sequence[Sequence[Design]], layout: CallLayout) -> None:
        self._models, self._layout = models, layout
        columns = _FixedPoint()
        for designs in models:
            columns.add(designs[0].weigh(designs[0].residual), precise=True)
        recipes = [
            [[columns.add(c) for c in _summed_columns(d)] for d in model] for model in models
        ]
        self._groups = columns.woven(layout.row_of_bit)
        self._mixes = [[columns.mix(recipe) for recipe in model] for model in recipes]
        self._last: tuple[np.ndarray, np.ndarray, Missing] | None = None

    def fit(self, model: int, calls: np.ndarray, counts: Counts) -> list[Fit]:
        """Fit the minor allele's count and the heterozygote's departure from it."""
        if self._last and (calls is self._last[0] or np.array_equal(calls, self._last[0])):
            _, sums, missing = self._last
        else:
            sums, missing = self._sums(calls, counts)
            self._last = (calls, sums, missing) if len(self._models) > 1 else None
        three_classes = (counts.het > 0) & (counts.minor_hom > 0)
        fits = []
        for design, mix in zip(self._models[model], self._mixes[model]):
            cross, squares = _sieve_products(sums, mix)
            squares[~three_classes, 1, 1] = 0  # marks the curve as absent
            fits.append(fit_products(design, cross, squares, missing))
        return fits

    def _sums(self, calls: np.ndarray, counts: Counts) -> tuple[np.ndarray, Missing]:
        """[variant, class, lane], where the last lane counts the class."""
        m, layout, a1_is_major = len(calls), self._layout, counts.a1_is_major
        sums = np.empty((m, 2, len(self._groups) * LANES + 1))
        sums[:, 0, -1], sums[:, 1, -1] = counts.het, counts.minor_hom
        words = layout.tiles if counts.n.min() < layout.n else 0
        missing = Missing(np.empty((m, words), np.uint64), layout.row_of_bit)
        for start in range(0, m, _VARIANTS_PER_PASS):
            part = slice(start, start + _VARIANTS_PER_PASS)
            carriers = layout.split(calls[part], a1_is_major[part], missing.bits[part])
            self._sum_classes(carriers, sums[part])
        return sums, missing

    def _sum_classes(self, carriers: np.ndarray, out: np.ndarray) -> None:
        size = 2 * len(out) * LANES
        table = aligned_zeros((class_sums.TABLE_SIZE,), np.int32)
        partial = aligned_zeros((size,), np.int32)
        for group, columns in enumerate(self._groups):
            sums = aligned_zeros((size,), np.int64)
            class_sums.sum_classes(carriers, columns, table, partial, sums)
            out[:, :, group * LANES : (group + 1) * LANES] = sums.reshape(-1, 2, LANES)


def _summed_columns(design: Design) -> list[np.ndarray]:
    """The weighted basis and residual, then the squared weight."""
    return [
        *design.weigh(design.vectors),
        design.weigh(design.weigh(np.ones(len(design.residual)))),
    ]


def _sieve_products(sums: np.ndarray, mix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cross-products of the minor allele count, het + 2 hom, and of -2 hom.

    Beside the line the second is the heterozygote indicator, but it does not nearly repeat the
    line when the variant is rare.
    """
    m = len(sums)
    het, hom = (sums.reshape(2 * m, -1) @ mix).reshape(m, 2, -1).transpose(1, 0, 2)
    cross = np.stack([het[:, :-1] + 2 * hom[:, :-1], -2 * hom[:, :-1]], axis=1)
    hom_squares = 4 * hom[:, -1]
    squares = np.stack([het[:, -1] + hom_squares, -hom_squares, -hom_squares, hom_squares], axis=1)
    return cross, squares.reshape(m, 2, 2)


class _FixedPoint:
    """The distinct columns to be summed, as int32 lanes. Constants need none: counts serve."""

    def __init__(self) -> None:
        self._lanes: list[np.ndarray] = []
        self._known: dict[bytes, dict[int, float]] = {}

    def add(self, column: np.ndarray, precise: bool = False) -> dict[int, float]:
        """The column as a combination of lanes, where lane -1 is all ones.

        A `precise` column takes a second lane for its rounding error, so that even a slope near
        zero has all its digits.
        """
        if np.ptp(column) == 0:
            return {-1: float(column[0])}
        key = hashlib.sha256(np.ascontiguousarray(column).data).digest()
        if key not in self._known:
            self._known[key] = {}
            for _ in range(2 if precise else 1):
                step = _step(column)
                self._known[key][len(self._lanes)] = step
                self._lanes.append(np.rint(column / step).astype(np.int32))
                column = column - step * self._lanes[-1]
        return self._known[key]

    def _width(self) -> int:
        return -(-len(self._lanes) // LANES) * LANES

    def mix(self, recipes: list[dict[int, float]]) -> np.ndarray:
        """The matrix that turns sums of lanes, and the count, into sums of these columns."""
        mix = np.zeros((self._width() + 1, len(recipes)))
        for column, recipe in enumerate(recipes):
            mix[list(recipe), column] = list(recipe.values())
        return mix

    def woven(self, row_of_bit: np.ndarray) -> np.ndarray:
        """The lanes as [group, bit, lane], zero for the samples not used."""
        groups = aligned_zeros((self._width() // LANES, len(row_of_bit), LANES), np.int32)
        bits = np.flatnonzero(row_of_bit >= 0)
        for group, start in enumerate(range(0, len(self._lanes), LANES)):
            lanes = np.column_stack(self._lanes[start : start + LANES])
            groups[group, bits, : lanes.shape[1]] = lanes[row_of_bit[bits]]
        return groups


def _step(column: np.ndarray) -> float:
    """The finest step at which no partial sum can overflow."""
    count = min(SAMPLES_PER_SUM, len(column))
    largest = np.sort(np.partition(np.abs(column), -count)[-count:]).sum()
    return max(float(largest) / (2**31 - SAMPLES_PER_SUM), 1e-300)
