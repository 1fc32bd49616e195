"""What stays of the rows that `--pfilter` drops: enough for ranks, Q, lambda and the counts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from sqlr_cli.algebra.status import Status

TESTS = {
    "sqlr": "LOG_P",
    "linear": "LOG_P_LIN",
    "nonlinear": "LOG_P_NONLIN",
    "interaction": "LOG_P_INT",
}
EXACT_UP_TO = 1 << 20  # tests in a run; beyond that, the larger p-values are counted in bins
_BINS = 1024
_LEAST_BINNED = math.log(1e-4)
EDGES = np.linspace(_LEAST_BINNED, 0, _BINS + 1)


def next_edge(log_p: float) -> float:
    """Rows are kept up to an edge, so that no bin holds a p-value below one that was kept."""
    return log_p if log_p < EDGES[0] else float(EDGES[np.searchsorted(EDGES, min(log_p, 0))])


@dataclass
class LogPs:
    """Some log p-values as they are, and the `counts` of the others between `EDGES`."""

    parts: list[np.ndarray] = field(default_factory=list)
    counts: np.ndarray | None = None

    def add(self, log_p: np.ndarray, binned: bool) -> None:
        log_p = log_p[~np.isnan(log_p)]
        if binned:
            bins = ((1 - log_p[log_p > _LEAST_BINNED] / _LEAST_BINNED) * _BINS).astype(np.intp)
            self._count(np.bincount(np.minimum(bins, _BINS - 1), minlength=_BINS).astype(np.int32))
            log_p = log_p[log_p <= _LEAST_BINNED]
        self.parts += [log_p] * bool(len(log_p))

    def add_ones(self, count: int) -> None:
        self._count(np.r_[np.zeros(_BINS - 1, np.int64), count])

    def absorb(self, other: LogPs) -> None:
        self.parts += other.parts
        if other.counts is not None:
            self._count(other.counts)

    def _count(self, counts: np.ndarray) -> None:
        self.counts = counts if self.counts is None else self.counts + counts

    def __len__(self) -> int:
        return sum(map(len, self.parts)) + (0 if self.counts is None else int(self.counts.sum()))

    def sorted_values(self) -> np.ndarray:
        return np.sort(np.concatenate(self.parts or [np.empty(0)]))

    def binned_below(self, log_p: np.ndarray) -> np.ndarray | int:
        return 0 if self.counts is None else np.interp(log_p, EDGES, np.r_[0, self.counts.cumsum()])


@dataclass
class Remainder:
    """Of one trait. `statuses` counts the rows by their `Status`.

    With `--threshold auto`, `drawn` is the least log p of all the features in each null draw.
    """

    tests: dict[str, LogPs] = field(default_factory=lambda: {test: LogPs() for test in TESTS})
    statuses: np.ndarray = field(default_factory=lambda: np.zeros(len(Status), int))
    drawn: np.ndarray | None = None

    def add(self, statistics: Mapping[str, np.ndarray], rows: np.ndarray, binned: bool) -> None:
        for test, column in TESTS.items():
            if column in statistics:
                self.tests[test].add(statistics[column][rows], binned)
        self.statuses += np.bincount(statistics["STATUS"][rows], minlength=len(Status))

    def absorb(self, other: Remainder) -> None:
        for test, values in other.tests.items():
            self.tests[test].absorb(values)
        self.statuses = self.statuses + other.statuses
        self.drawn = least_of(self.drawn, other.drawn)

    @classmethod
    def pooled(cls, parts: Sequence[Remainder]) -> Remainder:
        whole = cls()
        for part in parts:
            whole.absorb(part)
        return whole


def least_of(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    if first is None or second is None:
        return second if first is None else first
    return np.minimum(first, second)
