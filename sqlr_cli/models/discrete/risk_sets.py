"""Who is at risk at each event. Tied events leave the risk set in turns, as in Efron's method."""

import functools

import numpy as np


class RiskSets:
    """`follow_up` is [entry or exit, sample]. One is at risk after the entry, up to the exit."""

    def __init__(self, follow_up: np.ndarray, cases: np.ndarray) -> None:
        self.follow_up, self._cases = follow_up, np.flatnonzero(cases)
        times, self._time_of_case, ties = np.unique(follow_up[1, self._cases], False, True, True)
        self._first, self._stop = np.searchsorted(times, follow_up, "right")
        self._times, self._time_of_turn = len(times), np.repeat(np.arange(len(times)), ties)
        turns = np.arange(len(self._cases)) - np.repeat(np.cumsum(ties) - ties, ties)
        self._gone = turns / np.repeat(ties, ties)

    @functools.cached_property
    def eras(self) -> np.ndarray:
        """Each sample's, from 0. Nobody is at risk in two, so each has a baseline of its own."""
        is_seen, size = self._first < self._stop, self._times + 1
        entered, left = (np.bincount(x[is_seen], None, size) for x in (self._first, self._stop))
        goes_on = (np.cumsum(entered)[:-2] - np.cumsum(left)[1:-1]) > 0
        return np.r_[0, np.cumsum(~goes_on)][np.minimum(self._first, self._times - 1)]

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Over the samples at risk, for each event."""
        steps = np.bincount(self._stop, values, self._times + 1)
        if self._first.any():
            steps -= np.bincount(self._first, values, self._times + 1)
        tied = np.bincount(self._time_of_case, values[self._cases], self._times)
        whole = np.cumsum(steps[:0:-1])[::-1]
        return whole[self._time_of_turn] - self._gone * tied[self._time_of_turn]

    def spread(self, values: np.ndarray) -> np.ndarray:
        """The transpose: over the events at which it is at risk, for each sample."""
        whole, gone = (
            np.bincount(self._time_of_turn, x, self._times) for x in (values, values * self._gone)
        )
        running = np.r_[0, np.cumsum(whole)]
        own = running[self._stop] - running[self._first]
        own[self._cases] -= gone[self._time_of_case]
        return own


def stratified(follow_up: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Each stratum in an era of its own, so that it has its own baseline hazard."""
    times, places = np.unique(follow_up, return_inverse=True)
    return places + 1.0 * len(times) * strata
