"""Which of a task's rows are stored."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sqlr_cli.association.protocol import Tested
from sqlr_cli.messages.wording import SMALLEST_P
from sqlr_cli.results.remainder import EXACT_UP_TO, Remainder, next_edge
from sqlr_cli.results.store import KEY
from sqlr_cli.results.thresholds import Rule

_ROUNDING = 1e-9


class Reducer(Protocol):
    def kept(self, tested: Tested, remainder: Remainder, needs_one: bool) -> np.ndarray | None:
        """The rows to store, or None for all. The others go to the `remainder`.

        A table `needs_one` row to know its columns.
        """


class KeepAll:
    def kept(self, tested: Tested, remainder: Remainder, needs_one: bool) -> None:
        return None


@dataclass(frozen=True)
class KeepBelow:
    """Also keeps what the run record may name. With `bins`, the rest are only counted."""

    log_p: float
    rule: Rule
    bins: bool

    def kept(self, tested: Tested, remainder: Remainder, needs_one: bool) -> np.ndarray:
        log_p = tested.statistics[KEY]
        # More tests than this batch's could only lower the threshold.
        significant = math.log(self.rule.threshold(int(np.count_nonzero(log_p == log_p))))
        is_kept = log_p <= max(self.log_p, significant)
        is_kept |= tested.statistics.get("LOG_P_LIN", log_p) <= significant
        is_kept[0] |= needs_one
        remainder.add(tested.statistics, ~is_kept, self.bins)
        return np.flatnonzero(is_kept)


def reducer_for(pfilter: float | None, shape_below: float, rule: Rule, tests: int) -> Reducer:
    if pfilter is None:
        return KeepAll()
    log_p = max(math.log(max(pfilter, SMALLEST_P)) + _ROUNDING, shape_below)
    bins = tests > EXACT_UP_TO
    return KeepBelow(next_edge(log_p) if bins else log_p, rule, bins)
