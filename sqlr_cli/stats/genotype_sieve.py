"""The sieve of genotypes, fitted from sums over the samples and never built.

Its columns are the minor allele's count, het + 2 hom, and -2 hom. Beside the line the second is the
heterozygote indicator, but it does not nearly repeat the line when the variant is rare. A dosage
belongs to both classes in part.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sqlr_cli.kernels.dosage_sums import sum_dosages
from sqlr_cli.kernels.products import SAMPLES_PER_TILE
from sqlr_cli.kernels.vectors import aligned_zeros
from sqlr_cli.stats.call_layout import CallLayout, Counts
from sqlr_cli.stats.call_sums import CallSums
from sqlr_cli.stats.design import Design, Fit, Missing, fit_products, padded
from sqlr_cli.stats.frequencies import Tally
from sqlr_cli.stats.sieves import has_three_classes

# A fit that leaves a smaller share of a column has lost too many digits.
_FIXED_POINT_SHARE = 1e-2
_FLOAT_SHARE = 1e-6
_VARIANTS_PER_TILE = 4


@dataclass(frozen=True)
class Summands:
    """What a model needs of each variant: fits to its designs, and sums of `plain` columns.

    The first design is the linear test's.
    """

    designs: Sequence[Design]
    plain: Sequence[np.ndarray]


@dataclass(frozen=True)
class Summed:
    """A fit for each design. `unit` is as in `Columns`; `imprecise` variants must be redone.

    `classes` has the plain columns' sums as [variant, heterozygotes or minor homozygotes, column].
    """

    fits: list[Fit]
    classes: np.ndarray
    unit: np.ndarray
    imprecise: np.ndarray


@dataclass(frozen=True)
class _Products:
    """X'columns as [variant, 2, column], and X'WX as [weight, variant, 2, 2]."""

    of: np.ndarray
    cross: np.ndarray
    squares: np.ndarray
    missing: Missing
    has_minor: np.ndarray
    least_share: float


class _Distinct:
    """Weighted vectors, each kept once. They are remade on demand, to spare the memory."""

    def __init__(self) -> None:
        self._sources: list[tuple[Design | None, np.ndarray]] = []
        self._by_sum: dict[float, list[int]] = {}  # of some values, since most columns sum to 0

    def index(self, design: Design | None, vector: np.ndarray) -> int:
        weighted = design.weigh(vector) if design else vector
        alike = self._by_sum.setdefault(float(weighted[::2].sum()), [])
        for index in alike:
            if np.array_equal(weighted, self[index]):
                return index
        alike.append(len(self))
        self._sources.append((design, vector))
        return alike[-1]

    def __getitem__(self, index: int) -> np.ndarray:
        design, vector = self._sources[index]
        return design.weigh(vector) if design else vector

    def __len__(self) -> int:
        return len(self._sources)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(len(self)))

    def matrix(self, width: int) -> np.ndarray:
        matrix = aligned_zeros((len(self), width), float)
        for row, vector in zip(matrix, self):
            row[: len(vector)] = vector
        return matrix


class GenotypeSieve:
    """Fits genotypes against the designs of several models of the same samples, in one pass.

    Columns that they share are summed once.
    """

    def __init__(self, models: Sequence[Summands], layout: CallLayout) -> None:
        self._models, self._n = models, layout.n
        self._columns, self._weights = _Distinct(), _Distinct()
        self._places = [[self._place(design) for design in model.designs] for model in models]
        self._plain = [[self._columns.index(None, x) for x in model.plain] for model in models]
        # Even a slope near zero must have all its digits.
        linear_residuals = {int(places[0][0][-1]) for places in self._places}
        summed = (column for part in (self._columns, self._weights) for column in part)
        self._call_sums = CallSums(summed, linear_residuals, layout)
        self._last: _Products | None = None

    def _place(self, design: Design) -> tuple[np.ndarray, int]:
        """Where the design's vectors are among the columns, and where its squared weight is."""
        columns = np.array([self._columns.index(design, vector) for vector in design.vectors])
        return columns, self._weights.index(design, design.weigh(np.ones(self._n)))

    def fit(self, model: int, genotypes: np.ndarray, tally: Tally) -> Summed:
        """The models that are given the same array in turn share its sums."""
        products = self._last
        if products is None or products.of is not genotypes:
            products = (
                self._of_dosages(genotypes, tally)
                if tally.counts is None
                else self._of_calls(genotypes, tally.counts, tally.a1_is_major)
            )
            self._last = products if len(self._models) > 1 else None
        cross, squares, missing = products.cross, products.squares, products.missing
        fits = [
            fit_products(design, cross.take(columns, axis=2), squares[weight], missing)
            for design, (columns, weight) in zip(self._models[model].designs, self._places[model])
        ]
        unit = np.where(tally.a1_is_major, -1.0, 1.0) * products.has_minor
        share = np.min([fit.smallest_share for fit in fits], axis=0)
        line, curve = cross[:, :, self._plain[model]].swapaxes(0, 1)
        classes = np.stack([line + curve, curve / -2], axis=1)
        return Summed(fits, classes, unit, share < products.least_share)

    def _of_calls(self, calls: np.ndarray, counts: Counts, a1_is_major: np.ndarray) -> _Products:
        sums, missing = self._call_sums(calls, counts, a1_is_major)
        het, hom = sums[:, :, len(self._columns) :].T.swapaxes(0, 1)
        three_classes = (counts.het > 0) & (counts.minor_hom > 0)
        squares = np.stack([het + 4 * hom, -4 * hom, -4 * hom, 4 * hom * three_classes], axis=-1)
        sums[:, 1] *= -2
        sums[:, 0] -= sums[:, 1]
        squares = squares.reshape(*het.shape, 2, 2)
        return _Products(calls, sums, squares, missing, counts.carriers > 0, _FIXED_POINT_SHARE)

    @functools.cached_property
    def _matrices(self) -> tuple[np.ndarray, np.ndarray]:
        width = padded(self._n)
        return self._columns.matrix(width), self._weights.matrix(width)

    def _of_dosages(self, dosages: np.ndarray, tally: Tally) -> _Products:
        m = len(dosages)
        cross, squares = (
            np.zeros((2 * m, len(self._columns))),
            np.zeros((len(self._weights), m, 2, 2)),
        )
        tile = aligned_zeros((2 * _VARIANTS_PER_TILE, SAMPLES_PER_TILE), float)
        sum_dosages(dosages, tally.a1_is_major, *self._matrices, tile, cross, squares)
        squares[..., 1, 1] *= has_three_classes(dosages)
        missing = (
            Missing.nowhere(m) if tally.n.min() == self._n else Missing.where(np.isnan(dosages))
        )
        return _Products(
            dosages,
            cross.reshape(m, 2, -1),
            squares,
            missing,
            squares[0, :, 0, 0] > 0,
            _FLOAT_SHARE,
        )
