"""The laws of a discrete trait's residuals, and the tails of the scores that add them up."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
from scipy import special

from sqlr_cli.kernels.saddlepoint import BINS, score_moments, score_tails

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_LEAST_MOMENT = 1e-8
_FACTOR_WIDTH = 0.25  # in logs
_STRATA_POOLED = 3
_PRIOR_SAMPLES = 20
_FEW = 12


class Laws(Protocol):
    """Of a model's residuals. A score's tail is taken to rest on `most_events` at most."""

    @property
    def variances(self) -> np.ndarray: ...

    @property
    def samples_per_event(self) -> float:
        """So many samples make a score as normal as one expected case of a rare disease does."""

    @property
    def most_events(self) -> float: ...

    @property
    def freedom(self) -> float:
        """How far the residuals' sum of squares varies beside their sum: 1 if they are normal.

        It is 0 for two outcomes. Otherwise a score over the observed SD has a shorter tail.
        """

    def corrected(
        self, directions: np.ndarray, scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Scores along unit vectors, as normal deviates of their two-sided tails.

        Also gives each saddlepoint, which is the likeliest coefficient of its vector.
        """

    def of_carriers(self, columns: csr_array, scores: np.ndarray) -> np.ndarray | None:
        """The same deviates at the cost of the columns' entries, if these laws allow that."""


def dense_entries(rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """As the kernels take them: where each row starts, its samples if it lacks some, its values."""
    return np.arange(len(rows) + 1) * rows.shape[1], np.empty(0, np.int64), rows.ravel()


def sparse_entries(rows: csr_array) -> tuple[np.ndarray, ...]:
    rows = rows.tocsr()
    return (
        np.asarray(rows.indptr, np.int64),
        np.asarray(rows.indices, np.int64),
        np.asarray(rows.data, float),
    )


@dataclass(frozen=True)
class ScoreLaws:
    """Samples of one stratum share a law: `values` [stratum, outcome], with these `chances`.

    `outcomes` are those that the samples had.
    """

    strata: np.ndarray
    values: np.ndarray
    chances: np.ndarray
    outcomes: np.ndarray
    most_events = np.inf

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
        sizes, variance, skew, fourth = self._cumulants
        shape = sizes @ np.maximum(skew, np.abs(fourth))
        return max(float(sizes.sum() * shape / (sizes @ variance) ** 2), 0.01)

    @functools.cached_property
    def freedom(self) -> float:
        sizes, variance, skew, fourth = self._cumulants
        spare = sizes @ (fourth + 2 * variance**2 - skew) / (2 * sizes @ variance**2)
        return float(np.clip(spare, 0, 1))

    def clipped_square(self, largest: float) -> tuple[np.ndarray, np.ndarray]:
        """The mean and SD of each sample's squared standardised residual, cut at `largest`."""
        squares = np.minimum(self.values**2 / self._moment(2)[:, None], largest)
        mean = np.sum(self.chances * squares, axis=1)
        variance = np.sum(self.chances * squares**2, axis=1) - mean**2
        return mean[self.strata], np.sqrt(np.maximum(variance, 1))[self.strata]

    @functools.cached_property
    def _residuals(self) -> np.ndarray:
        return self.values[self.strata, self.outcomes]

    def corrected(
        self, directions: np.ndarray, scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        squares, rows = directions * directions, directions / self._sd
        bearing = 1 / np.einsum("ij,ij->i", squares, squares)
        return self._tails(
            dense_entries(rows), _within_reach(scores, rows @ self._residuals, bearing)
        )

    def of_carriers(self, columns: csr_array, scores: np.ndarray) -> np.ndarray:
        entries = sparse_entries(columns)
        score_moments(*entries, self.variances, self._residuals, sums := np.empty((3, len(scores))))
        own, second, fourth = sums
        return self._tails(entries, _within_reach(scores, own / second**0.5, second**2 / fourth))[0]

    def _tails(
        self, entries: tuple[np.ndarray, ...], scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        cells, out = np.empty((len(self.values) * BINS, 3)), np.empty((3, len(scores)))
        laws = self.strata, self._cumulants[0], self.values, self.chances
        score_tails(*entries, scores, *laws, cells, out)
        log_p = np.minimum(np.logaddexp(special.log_ndtr(-out[0]), special.log_ndtr(-out[1])), 0)
        signs = np.sign(scores)
        return -signs * special.ndtri_exp(log_p - np.log(2)), signs * out[2]


def _within_reach(scores: np.ndarray, own: np.ndarray, bearing: np.ndarray) -> np.ndarray:
    """Scores that rest on a few samples, no larger than their `own` under the laws' values.

    A stratum's law only nears each member's, and such a score could pass its end, where the tail
    falls to nothing.
    """
    most = np.where(bearing < _FEW, np.maximum(np.abs(own), 1), np.inf)
    return np.clip(scores, -most, most)
