"""The laws of a discrete trait's residuals, and the tails of the scores that add them up."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from sqlr_cli.kernels.saddlepoint import BINS, score_tails

_LEAST_MOMENT = 1e-8
_FACTOR_WIDTH = 0.25  # in logs
_STRATA_POOLED = 3
_PRIOR_SAMPLES = 20
_FEW = 12


@dataclass(frozen=True)
class ScoreLaws:
    """Samples of one stratum share a law: `values` [stratum, outcome], with these `chances`.

    `outcomes` are those that the samples had.
    """

    strata: np.ndarray
    values: np.ndarray
    chances: np.ndarray
    outcomes: np.ndarray

    @classmethod
    def of(
        cls,
        outcomes: np.ndarray,
        means: np.ndarray,
        width: float,
        laws_at: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    ) -> ScoreLaws:
        """Strata of the fitted means, each with the law at its centre."""
        steps = np.rint((means - means.mean()) / width).astype(np.int64)
        steps -= steps.min()
        strata = (np.cumsum(np.bincount(steps) > 0) - 1)[steps]
        values, chances = laws_at(np.bincount(strata, means) / np.bincount(strata))
        return cls(strata, np.ascontiguousarray(values), np.maximum(chances, 1e-300), outcomes)

    def as_observed(self, factors: np.ndarray) -> ScoreLaws:
        """The laws of the residuals times `factors`, with the chances that the outcomes show.

        A model can rule out what is common in one batch, and its tail would then be far too thin.
        """
        steps = np.rint(np.log(factors / factors.min()) / _FACTOR_WIDTH).astype(np.int64)
        keys = steps * len(self.values) + self.strata // _STRATA_POOLED
        _, strata, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        shape = len(sizes), len(self.values)
        members = np.bincount(strata * shape[1] + self.strata, None, shape[0] * shape[1])
        shares = members.reshape(shape) / sizes[:, None]
        counts = _PRIOR_SAMPLES * shares @ self.chances
        np.add.at(counts, (strata, self.outcomes), 1)
        chances = counts / counts.sum(axis=1, keepdims=True)
        values = shares @ self.values * (np.bincount(strata, factors) / sizes)[:, None]
        values -= np.sum(chances * values, axis=1, keepdims=True)
        return ScoreLaws(strata, values, chances, self.outcomes)

    def _moment(self, power: int) -> np.ndarray:
        moment = np.sum(self.chances * self.values**power, axis=1)
        return moment if power % 2 else np.maximum(moment, _LEAST_MOMENT)

    @functools.cached_property
    def variances(self) -> np.ndarray:
        return self._moment(2)[self.strata]

    @functools.cached_property
    def _sd(self) -> np.ndarray:
        return np.sqrt(self.variances)

    @functools.cached_property
    def _cumulants(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each stratum's size, variance, squared third over second, and fourth cumulant."""
        variance = self._moment(2)
        skew = self._moment(3) ** 2 / variance
        return np.bincount(self.strata), variance, skew, self._moment(4) - 3 * variance**2

    @functools.cached_property
    def samples_per_event(self) -> float:
        """So many samples make a score as normal as one expected case of a rare disease does."""
        sizes, variance, skew, fourth = self._cumulants
        shape = sizes @ np.maximum(skew, np.abs(fourth))
        return max(float(sizes.sum() * shape / (sizes @ variance) ** 2), 0.01)

    @functools.cached_property
    def freedom(self) -> float:
        """How far the residuals' sum of squares varies beside their sum: 1 if they are normal.

        It is 0 for two outcomes. Otherwise a score over the observed SD has a shorter tail.
        """
        sizes, variance, skew, fourth = self._cumulants
        spare = sizes @ (fourth + 2 * variance**2 - skew) / (2 * sizes @ variance**2)
        return float(np.clip(spare, 0, 1))

    def clipped_square(self, largest: float) -> tuple[np.ndarray, np.ndarray]:
        """The mean and SD of each sample's squared standardised residual, cut at `largest`."""
        squares = np.minimum(self.values**2 / self._moment(2)[:, None], largest)
        mean = np.sum(self.chances * squares, axis=1)
        variance = np.sum(self.chances * squares**2, axis=1) - mean**2
        return mean[self.strata], np.sqrt(np.maximum(variance, 1))[self.strata]

    def _within_reach(self, directions: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Scores that rest on a few samples, no larger than under these laws' own values.

        A stratum's law only nears each member's, and such a score could pass its end, where
        the tail falls to nothing.
        """
        own = directions @ (self.values[self.strata, self.outcomes] / self._sd)
        squares = directions * directions
        is_of_few = np.einsum("ij,ij->i", squares, squares) > 1 / _FEW
        most = np.where(is_of_few, np.maximum(np.abs(own), 1), np.inf)
        return np.clip(scores, -most, most)

    def corrected(
        self, directions: np.ndarray, scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Scores along unit vectors, as normal deviates of their two-sided tails.

        Also gives each saddlepoint, which is the likeliest coefficient of its vector.
        """
        scores = self._within_reach(directions, scores)
        cells, out = np.empty((len(self.values) * BINS, 3)), np.empty((3, len(scores)))
        score_tails(
            directions / self._sd, scores, self.strata, self.values, self.chances, cells, out
        )
        log_p = np.minimum(np.logaddexp(special.log_ndtr(-out[0]), special.log_ndtr(-out[1])), 0)
        signs = np.sign(scores)
        return -signs * special.ndtri_exp(log_p - np.log(2)), signs * out[2]
