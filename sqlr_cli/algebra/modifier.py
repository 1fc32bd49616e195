"""The column of `--interaction`, and a sieve's products with it."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.basis import standardise
from sqlr_cli.algebra.levels import Levels
from sqlr_cli.algebra.scores import doubled_ranks
from sqlr_cli.algebra.sieves import CONTINUOUS_SIEVE, wild_values
from sqlr_cli.algebra.terms import Covariate

MOST_LEVELS = 32
Pairs = tuple[tuple[int, int], ...]  # of a sieve's column, and a factor; factor 0 is all ones

# The line, the other main columns; the line's products, the first curve's, and those with a curve.
_WEIGHTS = (0.3, 0.15, 0.33, 0.11, 0.11)
_JOINT_WEIGHTS = (0.3, 0.15, 0.35, 0.15, 0.05)
_SAMPLES_PER_BIN, _MOST_BINS = 50, 8


@dataclass(frozen=True)
class Modifier:
    """Its factors are scaled so that their products count carriers, as a genotype's columns do."""

    covariate: Covariate

    @classmethod
    def among(cls, covariates: Iterable[Covariate]) -> Modifier | None:
        return next((cls(covariate) for covariate in covariates if covariate.is_modifier), None)

    @functools.cached_property
    def is_factor(self) -> bool:
        return bool(self.covariate.levels) or len(np.unique(self.covariate.values)) == 2

    @functools.cached_property
    def straight(self) -> np.ndarray:
        """A number's line, or an indicator of each level but the largest."""
        values = self.covariate.values
        if not self.is_factor:
            return standardise(values)[None] / 2
        levels, sizes = np.unique(values, return_counts=True)
        return 1.0 * (values == np.delete(levels, sizes.argmax())[:, None])

    @functools.cached_property
    def unit(self) -> float:
        """The column's change for one of `straight`. A factor of several levels has none."""
        values, line = self.covariate.values, self.straight[0]
        ends = [line.argmin(), line.argmax()]
        return (np.diff(values[ends]) / np.diff(line[ends]))[0] if self.has_slope else np.nan

    @property
    def has_slope(self) -> bool:
        return len(self.straight) == 1

    @functools.cached_property
    def factors(self) -> np.ndarray:
        """SQLR's: a number has its first curve too, and its wild values are drawn in."""
        ones = np.ones((1, len(self.covariate.values)))
        if self.is_factor:
            return np.vstack([ones, self.straight])
        line, tame = self.straight, self.straight[~wild_values(self.straight)]
        if len(tame) < line.size:
            line = standardise(np.clip(line, tame.min(), tame.max())) / 2
        return np.vstack([ones, line, standardise(CONTINUOUS_SIEVE.columns(line).values[:, 1]) / 2])

    def bins(self, most: int = _MOST_BINS) -> np.ndarray:
        """Each sample's level, or its bin of a number, from 0."""
        values = self.covariate.values
        count = int(np.clip(len(values) // _SAMPLES_PER_BIN, 1, most))
        ranks = doubled_ranks(values[None])[0]
        steps = ranks if self.is_factor else ranks * count // (2 * len(values))
        return np.unique(steps, return_inverse=True)[1]

    def pairs(self, size: int) -> Pairs:
        """A sieve of so many columns, and then its products."""
        straight = range(1, 1 + len(self.straight))
        products = [(column, factor) for column in (0, 1) for factor in straight]
        curved = [(0, factor) for factor in range(straight.stop, len(self.factors))]
        return (*((column, 0) for column in range(size)), *products, *curved)

    def levels(self, size: int) -> Levels:
        """Of those pairs. The sieve's own columns stand as the lines."""
        count = len(self.straight)
        ends = [1, size, size + count, size + 2 * count, len(self.pairs(size))]
        return Levels.merged(ends, _WEIGHTS, size, is_crossed=True)

    def joint(self, size: int) -> tuple[list[int], Levels]:
        """The order in which the joint test takes them, with the later curves last; its levels."""
        total = len(self.pairs(size))
        ends = [1, 2, 2 + len(self.straight), 2 + total - size, total]
        return [0, 1, *range(size, total), *range(2, size)], Levels.merged(ends, _JOINT_WEIGHTS, 1)

    def crossed(self, columns: np.ndarray) -> np.ndarray:
        """Sieves [feature, column, sample], with their products."""
        own, factors = np.transpose(self.pairs(columns.shape[1]))
        return columns[:, own] * self.factors[factors]
