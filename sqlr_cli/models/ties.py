"""The tied values of a trait."""

import functools

import numpy as np

from sqlr_cli.algebra.scores import score_of_doubled_rank

_HEAVY_SHARE = 0.15
_SPIKE_SHARE = 0.05
_SPIKE_RATIO = 5
_LEAST_HEAVY = 5  # samples
_NOTABLE_SHARE = 0.002
_CATEGORY_WIDTH = 0.3  # in normal scores; it costs under 1% of the information


class Ties:
    def __init__(self, trait: np.ndarray) -> None:
        self._n = len(trait)
        _, self._first, self._group, self._counts = np.unique(trait, True, True, True)

    @property
    def samples(self) -> int:
        """How many share their value with another."""
        return int(self._counts[self._counts > 1].sum())

    @property
    def are_heavy(self) -> bool:
        """Whether one value is common, or is a spike among its neighbours, as a floor is."""
        counts = self._counts
        neighbours = np.maximum(np.r_[0, counts[:-1]], np.r_[counts[1:], 0])
        spike = np.maximum(_SPIKE_SHARE * self._n, _SPIKE_RATIO * neighbours)
        least = np.maximum(np.minimum(spike, _HEAVY_SHARE * self._n), _LEAST_HEAVY)
        return bool((counts >= least).any())

    @functools.cached_property
    def _midscores(self) -> np.ndarray:
        return score_of_doubled_rank(self._n)[2 * np.cumsum(self._counts) - self._counts - 1]

    @property
    def scores(self) -> np.ndarray:
        return self._midscores[self._group]

    def categories(self) -> np.ndarray:
        """From 0, in the trait's order. Values whose normal scores are close share one."""
        steps = np.rint(self._midscores / _CATEGORY_WIDTH)
        return np.unique(steps, return_inverse=True)[1][self._group]

    def rounding_step(self, scaled: np.ndarray) -> float:
        """The wider gaps around tied values, on a scale of the trait. 0 where ties are trifling."""
        notable = self._counts >= max(3, _NOTABLE_SHARE * self._n)
        if not notable.any():
            return 0.0
        gaps = np.gradient(scaled[self._first])
        return float(np.quantile(np.repeat(gaps[notable], self._counts[notable]), 0.9))
