"""The chance of so small a least p-value among tests that depend on each other."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

_ROW_DRAWS = 2000
_TINY = -30.0  # a log p, below which a chance equals its hazard


@dataclass(frozen=True)
class LawOfBest:
    """`drawn` is each null draw's least log p among so many `tests`.

    Below their median, the effective number of tests is taken to grow as a power of -log p, as it
    does for the maximum of a Gaussian process. A hazard is -log(1 - P), and is kept as its log.
    """

    drawn: np.ndarray
    tests: int

    def log_p(self, best: ArrayLike, copies: float = 1.0) -> np.ndarray:
        """The chance of so small a log p, in this many independent `copies` of the tests."""
        best = np.asarray(best, float)
        alone, rank = _hazard(best), np.searchsorted(self._ordered[:-1], best)
        is_drawn = rank >= len(self.drawn) // 2
        hazard = np.where(
            is_drawn, _order_hazards(len(self.drawn))[rank], alone + self._tests(best)
        )
        hazard = np.clip(hazard, alone, alone + np.log(self.tests)) + np.log(copies)
        chance = -np.expm1(-np.exp(np.maximum(hazard, _TINY)))
        return np.log(chance) + np.minimum(hazard - _TINY, 0)

    def level(self, chance: float) -> float:
        """The p-value that the least reaches with this chance."""
        grid = np.log(chance) + np.linspace(-np.log(self.tests) - 0.1, 0, 4000)
        return float(np.exp(np.interp(np.log(chance), self.log_p(grid), grid)))

    def _tests(self, best: np.ndarray) -> np.ndarray:
        """The log of their effective number."""
        smallest = self._ordered[: len(self.drawn) // 2]
        tests = _order_hazards(len(self.drawn))[: len(smallest)] - _hazard(smallest)
        depths = np.log(smallest / smallest[-1])
        power = (tests.mean() - tests[-1]) / max(depths.mean(), 1e-9)
        # Rare variants drop out of the tail, but beyond the draws no more are counted on to.
        deepest = np.inf if power > 0 else depths[0]
        return tests[-1] + power * np.minimum(np.log(np.maximum(best / smallest[-1], 1)), deepest)

    @functools.cached_property
    def _ordered(self) -> np.ndarray:
        return np.minimum(np.sort(self.drawn), -1e-9).astype(float)


def _hazard(log_p: np.ndarray) -> np.ndarray:
    return np.log(-np.log1p(-np.exp(np.clip(log_p, _TINY, -1e-12)))) + np.minimum(log_p - _TINY, 0)


@functools.lru_cache(maxsize=2)
def _order_hazards(count: int) -> np.ndarray:
    """Those of the mean log of each order statistic of so many uniform values."""
    return _hazard(special.digamma(np.arange(1, count + 1)) - special.digamma(count + 1))


def independent_copies(scores: np.ndarray, log_p: float) -> float:
    """How many independent traits these correlated ones are worth, at so small a p-value.

    Each draw makes one trait pass it, and counts the others that pass too (Owen, Maximov and
    Chertkov's estimator of a union).
    """
    if len(scores) == 1 or np.isnan(log_p):
        return 1.0
    units = scores / np.linalg.norm(scores, axis=1, keepdims=True)
    values, axes = np.linalg.eigh(correlation := units @ units.T)
    rng, forced = np.random.default_rng(0), np.arange(_ROW_DRAWS) * len(units) // _ROW_DRAWS
    free = rng.standard_normal((_ROW_DRAWS, len(units))) * np.sqrt(np.abs(values)) @ axes.T
    bound, *beyond = -special.ndtri_exp(log_p - np.log(2) - np.r_[0, rng.exponential(1, len(free))])
    shifts = beyond - free[np.arange(len(free)), forced]
    passing = np.sum(np.abs(free + shifts[:, None] * correlation[forced]) >= bound, axis=1)
    return float(len(units) * np.mean(1 / np.maximum(passing, 1)))
