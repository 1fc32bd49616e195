"""Scores for a trait with tied values.

A tied sample is taken to hide a normal score somewhere in its tie's interval. It draws that score
from the normal law given its covariates, so the draw is independent of every null feature.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from sqlr_cli.stats.basis import project_off
from sqlr_cli.stats.scores import score_of_doubled_rank

_MAX_ROUNDS = 60
_SETTLED = 0.1  # the change of the fitted means, in standard errors
_SPIKE_SHARE = 0.05
_SPIKE_RATIO = 5


class Ties:
    """The ties of a trait. `uniforms` gives a fixed number in (0, 1) for each sample asked for."""

    def __init__(self, trait: np.ndarray, uniforms: Callable[[np.ndarray], np.ndarray]) -> None:
        self._trait = trait
        self._values, group, self._counts = np.unique(
            trait, return_inverse=True, return_counts=True
        )
        below = np.cumsum(self._counts) - self._counts
        self.midscores = score_of_doubled_rank(len(trait))[(2 * below + self._counts - 1)[group]]
        self.samples = np.flatnonzero(self._counts[group] > 1)
        self._group = group[self.samples]
        self._start = below[self._group] / len(trait)
        self._share = self._counts[self._group] / len(trait)
        self._low = special.ndtri(self._start)
        self._high = special.ndtri((below + self._counts)[self._group] / len(trait))
        self._uniforms = uniforms(self.samples)

    def draw(self, basis: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Redraw the tied scores until they agree with their own regression on `basis`."""
        scores, previous = scores.copy(), np.full(len(scores), np.inf)
        for _ in range(_MAX_ROUNDS if len(self.samples) else 0):
            residual = project_off(basis, scores)
            mean = scores - residual
            sd = max(np.sqrt(residual @ residual / (len(scores) - len(basis))), 1e-6)
            if np.linalg.norm(mean - previous) < _SETTLED * sd:
                break
            scores[self.samples], previous = self._truncated(mean[self.samples], sd), mean
        return scores

    def _truncated(self, mean: np.ndarray, sd: float) -> np.ndarray:
        # Work in the lower tail, where probabilities keep their precision.
        scale = np.where(self._low > mean, -sd, sd)
        start = special.ndtr((self._low - mean) / scale)
        stop = special.ndtr((self._high - mean) / scale)
        quantile = np.clip(start + self._uniforms * (stop - start), 1e-300, 1 - 1e-16)
        return np.clip(mean + scale * special.ndtri(quantile), self._low, self._high)

    def untied_trait(self, scores: np.ndarray) -> np.ndarray:
        """The trait on the scale on which an effect counts as straight, without its ties.

        Rounded values spread over their rounding interval. A spike, such as a floor at zero, has
        no such interval, and no shift keeps it in place: the scale is then that of the scores.
        """
        neighbours = np.maximum(np.r_[0, self._counts[:-1]], np.r_[self._counts[1:], 0])
        tall = np.maximum(_SPIKE_SHARE * len(scores), _SPIKE_RATIO * neighbours)
        if (self._counts > tall).any():
            return scores
        gaps = np.diff(self._values)
        down, up = np.r_[gaps[0], gaps][self._group], np.r_[gaps, gaps[-1]][self._group]
        position = (special.ndtr(scores[self.samples]) - self._start) / self._share
        untied = self._trait.copy()
        untied[self.samples] += (position * (down + up) - down) / 2
        return untied
