"""Covariates, and the curves and products of them that a null model may grow by."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sqlr_cli.algebra.basis import intercept, new_directions, standardise
from sqlr_cli.algebra.hidden_layer import DIRECTIONS, fill_directions
from sqlr_cli.algebra.ripples import Ripples

_POWERS = (2, 3, 4)
_MAX_PRODUCT_LEVELS = 32  # a factor with more levels enters no product
_PRODUCT_COLUMNS = 128  # this many covariate columns enter products, and more if they are cheap
_PRODUCT_BUDGET = 2e10  # samples x columns^3


@dataclass(frozen=True)
class Covariate:
    """Numbers, or for a factor the index of each sample's level.

    One that `is_plain` was made with the trait, so its curves or products could rebuild that.
    One that `is_straight` is also no part of the fitted mean along which a model bends.
    A feature's effect may change with the one that `is_modifier`.
    """

    name: str
    values: np.ndarray
    levels: tuple[str, ...] = ()
    is_plain: bool = False
    is_straight: bool = False
    is_modifier: bool = False

    def take(self, samples: np.ndarray) -> Covariate:
        if not self.levels:
            return replace(self, values=self.values[samples])
        present, codes = np.unique(self.values[samples], return_inverse=True)
        levels = tuple(self.levels[int(code)] for code in present[~np.isnan(present)])
        return replace(self, values=np.where(codes < len(levels), codes, np.nan), levels=levels)

    @property
    def width(self) -> int:
        return len(self.levels) if len(self.levels) > 2 else 1

    def columns(self) -> np.ndarray:
        """One standardised row, or an indicator for every level, so that none is the reference."""
        if self.width == 1:
            return standardise(self.values)[None]
        return (self.values == np.arange(self.width)[:, None]).astype(float)


def linear_basis(covariates: Sequence[Covariate], n: int) -> tuple[np.ndarray, list[int]]:
    """An orthonormal basis of the intercept and the covariates, and the df that each adds."""
    basis = intercept(n)
    if not covariates:
        return basis, []
    added, kept = new_directions(basis, np.vstack([c.columns() for c in covariates]))
    starts = np.cumsum([0] + [c.width for c in covariates[:-1]])
    return np.vstack([basis, added]), np.add.reduceat(kept.astype(int), starts).tolist()


@dataclass(frozen=True)
class Term:
    """Candidate columns that enter a model together. They never overlap in their samples."""

    name: str
    columns: np.ndarray
    covariates: tuple[int, ...]  # those that it is made from


class Candidates:
    """Every covariate, its curves, and the products of two covariates.

    The products are too many to hold, so columns are known by their cross-products. Those only
    shortlist a term, which is why float32 is enough.
    """

    def __init__(self, covariates: Sequence[Covariate], n: int, rippled: int | None = None) -> None:
        """The first `rippled` covariates, or all, may have fine structure."""
        self.terms: list[Term] = []
        self._given = covariates
        self.covariates = len(covariates)  # they are the first terms
        curved = [not (c.levels or c.is_plain) and _has_three_values(c.values) for c in covariates]
        rows = sum(c.width for c in covariates) + sum(curved) * (DIRECTIONS + len(_POWERS))
        self._single = np.empty((rows, n), np.float32)
        self._filled = 0
        mains = [self._add_single(c.name, c.columns(), i) for i, c in enumerate(covariates)]
        self._pairs = np.empty((0, 2), int)
        self._factors = self._single[:0]
        mains = [term for term, covariate in zip(mains, covariates) if not covariate.is_plain]
        self._add_products(mains, max(_PRODUCT_COLUMNS, (_PRODUCT_BUDGET / n) ** (1 / 3)))
        for index in itertools.compress(range(len(covariates)), curved):
            self._add_curves(covariates[index], index)
        self.ripples = {
            i: Ripples(c.name, c.values) for i, c in enumerate(covariates[:rippled]) if curved[i]
        }
        self.first_columns = np.array([term.columns[0] for term in self.terms], int)
        self.groups = [i for i, term in enumerate(self.terms) if len(term.columns) > 1]
        self._sources = np.array([(term.covariates * 2)[:2] for term in self.terms]).reshape(-1, 2)
        self.norms = self.weighted_norms(np.ones(n))

    @property
    def first_curves(self) -> list[Term]:
        """Of a single covariate: the hidden layer's first direction, the square, and the rest."""
        powers, curves = self.terms[1 : 1 + len(_POWERS)], self.terms[1 + len(_POWERS) :]
        return [*curves[:1], *powers[:1], *curves[1:]]

    @functools.cached_property
    def centred_norms(self) -> np.ndarray:
        return self.norms - self.cross(intercept(self._single.shape[1]))[0] ** 2

    def weighted_norms(self, weight: np.ndarray) -> np.ndarray:
        """The sum of squares of each column times `weight`."""
        variance, squares = (weight**2).astype(np.float32), self._factors**2
        singles = [(column * variance) @ column for column in self._single]
        return np.r_[singles, ((squares * variance) @ squares.T)[tuple(self._pairs.T)]].astype(
            float
        )

    def free_of(self, covariate: int) -> np.ndarray:
        """Marks the terms that do not involve this covariate."""
        return (self._sources != covariate).all(axis=1)

    def of_modifier(self, with_products: bool) -> np.ndarray:
        """Marks its line, its powers, and perhaps its products."""
        marks = np.zeros(len(self.terms), bool)
        for index in (i for i, covariate in enumerate(self._given) if covariate.is_modifier):
            alone = np.flatnonzero((self._sources == index).all(axis=1))
            marks = ~self.free_of(index) & with_products
            marks[alone] = np.arange(len(alone)) <= len(_POWERS)
        return marks

    def _add_single(self, name: str, columns: np.ndarray, source: int) -> Term:
        rows = np.arange(self._filled, self._filled + len(columns))
        self._single[self._filled : self._filled + len(columns)] = columns
        self._filled += len(columns)
        self.terms.append(Term(name, rows, (source,)))
        return self.terms[-1]

    def _add_curves(self, covariate: Covariate, source: int) -> None:
        power = line = covariate.columns()
        for exponent in _POWERS:
            power = power * line
            self._add_single(f"{covariate.name}^{exponent}", power, source)
        curves = np.empty((1, DIRECTIONS, line.shape[1]))
        fill_directions(covariate.values[None], curves, 0)
        for number, curve in enumerate(curves[0], 1):
            self._add_single(f"curve{number}({covariate.name})", curve[None], source)

    def _add_products(self, mains: list[Term], most_columns: float) -> None:
        narrow_first = sorted(mains, key=lambda term: len(term.columns))
        ends = np.cumsum([len(term.columns) for term in narrow_first])
        factors = [
            (term, range(end - len(term.columns), end))
            for term, end in zip(narrow_first, ends)
            if len(term.columns) <= _MAX_PRODUCT_LEVELS and end <= most_columns
        ]
        pairs: list[tuple[int, int]] = []
        for (first, rows), (second, others) in itertools.combinations(factors, 2):
            start = len(self._single) + len(pairs)
            pairs += itertools.product(rows, others)
            columns = np.arange(start, len(self._single) + len(pairs))
            sources = first.covariates + second.covariates
            self.terms.append(Term(f"{first.name} x {second.name}", columns, sources))
        if pairs:
            self._pairs = np.array(pairs)
            self._factors = self._single[np.concatenate([term.columns for term, _ in factors])]

    def cross(self, vectors: np.ndarray) -> np.ndarray:
        """The product of each vector with every column."""
        vectors = vectors.astype(np.float32)
        pairs = self._pairs[:, 0] * len(self._factors) + self._pairs[:, 1]
        products = [((self._factors * vector) @ self._factors.T).take(pairs) for vector in vectors]
        return np.hstack([vectors @ self._single.T, products], dtype=np.float32)

    def values(self, term: Term) -> np.ndarray:
        if term.columns[0] < len(self._single):
            return self._single[term.columns].astype(float)
        # In full, or which level of a factor is redundant would show in the last digits.
        first, second = (self._given[index].columns() for index in term.covariates)
        return (first[:, None] * second).reshape(len(term.columns), -1)


def _has_three_values(values: np.ndarray) -> bool:
    return bool(((values > values.min()) & (values < values.max())).any())
