"""What all the p-values of one test say together: their false discovery rates, and their lambda."""

import numpy as np

from sqlr_cli.algebra.laws import inflation
from sqlr_cli.results.remainder import EDGES, LogPs

_SMALL = np.log(0.05)


class PValues:
    """Log p-values in rising order, each with the number that are no larger."""

    def __init__(self, stored: np.ndarray, dropped: LogPs) -> None:
        """`stored` must rise, with NaN last."""
        exact = stored[: np.count_nonzero(~np.isnan(stored))]
        if dropped.parts:
            exact = np.sort(np.concatenate([exact, *dropped.parts]))
        self.count = len(exact) + len(dropped) - sum(map(len, dropped.parts))
        self._values, self._ranks = exact, np.arange(1.0, len(exact) + 1)
        if dropped.counts is not None:
            values = np.sort(np.r_[exact, EDGES])
            ranks = np.searchsorted(exact, values, "right") + dropped.binned_below(values)
            self._values, self._ranks = values[ranks > 0], ranks[ranks > 0]

    @property
    def inflation(self) -> float | None:
        if not self.count:
            return None
        at = np.searchsorted(self._ranks, middle := (self.count + 1) / 2)
        near = slice(max(at - 1, 0), at + 1)
        return round(inflation(np.interp([middle], self._ranks[near], self._values[near])), 6)

    @property
    def small(self) -> int:
        """How many are below 0.05."""
        return int(self._ranks[: np.searchsorted(self._values, _SMALL)].max(initial=0))

    def discovery_rates(self) -> DiscoveryRates:
        """Benjamini and Hochberg's."""
        log_q = self._ranks / max(self.count, 1)
        np.subtract(self._values, np.log(log_q, out=log_q), out=log_q)
        np.minimum.accumulate(log_q[::-1], out=log_q[::-1])
        # Most repeat their neighbour's, so only the last of each step is kept.
        last = np.flatnonzero(np.diff(log_q, append=np.inf))
        return DiscoveryRates(self._values[last], np.r_[log_q[last], np.nan])


class DiscoveryRates:
    def __init__(self, ends: np.ndarray, steps: np.ndarray) -> None:
        self._ends, self._steps = ends, steps

    def log_q(self, log_p: np.ndarray) -> np.ndarray:
        return self._steps[np.searchsorted(self._ends, log_p)]
