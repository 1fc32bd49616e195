"""The sieve of genotypes, fitted from sums over the samples and never built.

Its columns are the minor allele's count, het + 2 hom, and -2 hom. Beside the line the second is the
heterozygote indicator, but it does not nearly repeat the line when the variant is rare. A dosage
belongs to both classes in part.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sqlr_cli.algebra.call_layout import CallLayout, Counts
from sqlr_cli.algebra.call_sums import CallSums
from sqlr_cli.algebra.carriers import Carriers, Values
from sqlr_cli.algebra.design import Design, Fit, Missing, fit_products, padded
from sqlr_cli.algebra.frequencies import Tally
from sqlr_cli.algebra.sieves import has_three_classes
from sqlr_cli.kernels.dosage_sums import sum_dosages
from sqlr_cli.kernels.products import SAMPLES_PER_TILE
from sqlr_cli.kernels.vectors import aligned_zeros

Statistics = dict[str, np.ndarray]  # by the stored name of each result column

# A fit that leaves a smaller share of a column has lost too many digits.
_FIXED_POINT_SHARE = 1e-2
_FLOAT_SHARE = 1e-6
_NEW_SHARE = 1e-4
_VARIANTS_PER_TILE = 4


class Crossing(NamedTuple):
    """A sieve whose columns are `pairs` of the line (0) or the curve (1), and one of `factors`."""

    design: Design
    factors: np.ndarray
    pairs: Sequence[tuple[int, int]]


@dataclass(frozen=True)
class Summands:
    """What a model needs of each variant: fits to its designs, and sums of `plain` columns.

    The first design is the linear test's.
    """

    designs: Sequence[Design]
    plain: Sequence[np.ndarray]
    crossings: Sequence[Crossing] = ()


@dataclass(frozen=True)
class Summed:
    """A fit for each design. `unit` is as in `Columns`; `imprecise` variants must be redone.

    `classes` has the plain columns' sums as [variant, heterozygotes or minor homozygotes, column].
    """

    fits: list[Fit]
    classes: np.ndarray
    unit: np.ndarray
    imprecise: np.ndarray
    crossed: Sequence[Fit] = ()


@dataclass(frozen=True)
class _Products:
    """X'columns as [variant, 2, column], and X'WX as [weight, variant, 2, 2]."""

    cross: np.ndarray
    squares: np.ndarray
    missing: Missing
    has_minor: np.ndarray
    least_share: float


class _Place(NamedTuple):
    """Where a design's vectors are among the summed columns, and where its squared weight is."""

    design: Design
    columns: np.ndarray
    weight: int


class _CrossedPlace(NamedTuple):
    """The same for each of a crossing's columns, and for each two. `kinds` are 0 or 1."""

    design: Design
    kinds: np.ndarray
    columns: np.ndarray
    weights: np.ndarray

    def fit(self, sums: _Products) -> Fit:
        kinds = self.kinds
        scales = np.where((kinds == 1) & (np.arange(len(kinds)) > 1), -0.5, 1)  # to count carriers
        both = np.maximum.outer(kinds, kinds), np.minimum.outer(kinds, kinds)
        squares = sums.squares[self.weights, :, *both].transpose(2, 0, 1) * np.outer(scales, scales)
        cross = sums.cross[:, kinds[:, None], self.columns] * scales[:, None]
        fit = fit_products(self.design, cross, squares, sums.missing)
        # A few carriers' products repeat their line, but for the rounding of the sums.
        return fit.keeping(fit.pivots**2 > _NEW_SHARE * np.einsum("vii->iv", squares))


class _Places(NamedTuple):
    designs: list[_Place]
    plain: list[int]
    crossings: list[_CrossedPlace]


@dataclass(frozen=True)
class BatchSums:
    """A batch's sums for all the models."""

    _products: _Products
    _unit: np.ndarray
    _places: Mapping[int, _Places]

    def __contains__(self, model: int) -> bool:
        return model in self._places

    def of(self, model: int) -> Summed:
        sums, places = self._products, self._places[model]
        fits = [
            fit_products(
                design, sums.cross.take(columns, axis=2), sums.squares[weight], sums.missing
            )
            for design, columns, weight in places.designs
        ]
        share = np.min([fit.smallest_share for fit in fits], axis=0)
        line, curve = sums.cross[:, :, places.plain].swapaxes(0, 1)
        classes = np.stack([line + curve, curve / -2], axis=1)
        crossed = [crossing.fit(sums) for crossing in places.crossings]
        return Summed(fits, classes, self._unit, share < sums.least_share, crossed)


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

    def __init__(self, models: Mapping[int, Summands], layout: CallLayout) -> None:
        self._n, self._columns, self._weights = layout.n, _Distinct(), _Distinct()
        places = {key: list(map(self._place, model.designs)) for key, model in models.items()}
        self._places = {
            key: _Places(
                places[key],
                [self._columns.index(None, x) for x in model.plain],
                list(map(self._crossed_place, model.crossings)),
            )
            for key, model in models.items()
        }
        # Even a slope near zero must have all its digits.
        linear_residuals = {int(own[0].columns[-1]) for own in places.values()}
        summed = (column for part in (self._columns, self._weights) for column in part)
        self._call_sums = CallSums(summed, linear_residuals, layout)

    def _place(self, design: Design) -> _Place:
        columns = np.array([self._columns.index(design, vector) for vector in design.vectors])
        return _Place(design, columns, self._weights.index(design, design.weigh(np.ones(self._n))))

    def _crossed_place(self, crossing: Crossing) -> _CrossedPlace:
        (design, factors, pairs), index = crossing, self._weights.index
        kinds, own = np.transpose(pairs)
        columns = [[self._columns.index(design, v * f) for v in design.vectors] for f in factors]
        weights = [[index(design, design.weigh(f * g)) for g in factors] for f in factors]
        return _CrossedPlace(design, kinds, np.array(columns)[own], np.array(weights)[own][:, own])

    def __call__(self, genotypes: Values, tally: Tally) -> BatchSums:
        flips = tally.a1_is_major
        if isinstance(genotypes, Carriers):
            products, flips = self._of_carriers(genotypes), genotypes.is_flipped
        elif tally.counts is None:
            products = self._of_dosages(genotypes, tally)
        else:
            products = self._of_calls(genotypes, tally.counts, flips)
        return BatchSums(products, np.where(flips, -1.0, 1.0) * products.has_minor, self._places)

    def _of_calls(self, calls: np.ndarray, counts: Counts, a1_is_major: np.ndarray) -> _Products:
        sums, missing = self._call_sums(calls, counts, a1_is_major)
        return self._of_classes(sums, missing, (counts.het > 0) & (counts.minor_hom > 0))

    def _of_carriers(self, carriers: Carriers) -> _Products:
        sums = self._call_sums.of_carriers(carriers)
        return self._of_classes(sums, carriers.missing(), carriers.has_three_classes())

    def _of_classes(self, sums: np.ndarray, missing: Missing, can_bend: np.ndarray) -> _Products:
        weights = sums[:, :, len(self._columns) :].T.swapaxes(0, 1)
        het, both, hom = (weights[0], 0, weights[1]) if len(weights) == 2 else weights[2:]
        lines, mixed = het + 4 * (both + hom), -2 * both - 4 * hom
        squares = np.stack([lines, mixed, mixed, 4 * hom * can_bend], axis=-1)
        sums[:, 1] *= -2
        sums[:, 0] -= sums[:, 1]
        squares = squares.reshape(*het.shape, 2, 2)
        return _Products(sums[:, :2], squares, missing, lines[0] > 0, _FIXED_POINT_SHARE)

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
            cross.reshape(m, 2, -1),
            squares,
            missing,
            squares[0, :, 0, 0] > 0,
            _FLOAT_SHARE,
        )
