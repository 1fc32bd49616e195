"""Sorted runs, merged into one ranked stream. Only their p-values are ever in memory together."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from sqlr_cli.algebra.status import Status
from sqlr_cli.execution.threads import map_in_order
from sqlr_cli.results.columns import TRAIT
from sqlr_cli.results.discoveries import PValues
from sqlr_cli.results.remainder import TESTS, Remainder
from sqlr_cli.results.store import KEY, read_column, read_rows

_MIN_CHUNK_ROWS = 1 << 16
_MAX_CHUNK_ROWS = 1 << 18
_SLICES_AT_ONCE = 64
_OF_CURVES = TESTS["nonlinear"]


def chunk_rows(rows: int) -> int:
    return min(max(1 << (rows // 64).bit_length(), _MIN_CHUNK_ROWS), _MAX_CHUNK_ROWS)


class Ranking:
    """The rows of runs, which are given in input order, by rising p-value and then that order.

    Ranks and Q count the rows that were dropped too: each trait has a remainder of those.
    """

    def __init__(self, runs: Sequence[Path], remainders: Sequence[Remainder]) -> None:
        self._runs, self._remainders = runs, remainders
        self._dropped = Remainder.pooled(remainders)
        dropped = self._dropped.tests
        of_curves = np.sort(np.concatenate(self._columns(_OF_CURVES)))
        self._q_nonlin = PValues(of_curves, dropped["nonlinear"]).discovery_rates()
        del of_curves
        keys = self._columns(KEY)
        self._starts = np.cumsum([0] + [len(key) for key in keys])
        log_p = np.concatenate(keys)
        del keys
        self._order = np.argsort(log_p, kind="stable")
        log_p = log_p[self._order]
        self.stored_tests = int(np.count_nonzero(~np.isnan(log_p)))
        self.tested = self.stored_tests + len(dropped["sqlr"])
        self._q = PValues(log_p, dropped["sqlr"]).discovery_rates()
        self._dropped_values = dropped["sqlr"].sorted_values()

    def tested_by_trait(self) -> list[int]:
        if len(self._remainders) == 1:
            return [self.tested]
        stored = np.bincount(
            self.in_rank_order(TRAIT, self.stored_tests), None, len(self._remainders)
        )
        return [int(n) + len(own.tests["sqlr"]) for n, own in zip(stored, self._remainders)]

    def statuses(self) -> dict[str, int]:
        stored = np.bincount(np.concatenate(self._columns("STATUS")), None, len(Status))
        return {status.name: int(n) for status, n in zip(Status, stored + self._dropped.statuses)}

    def _columns(self, name: str) -> list[np.ndarray]:
        return list(map_in_order(lambda run: read_column(run, name), self._runs))

    def __len__(self) -> int:
        return len(self._order)

    def in_rank_order(self, name: str, count: int) -> np.ndarray:
        """A column, for the first ranks."""
        return np.concatenate(self._columns(name))[self._order[:count]]

    def chunks(self) -> Iterator[range]:
        size = chunk_rows(len(self))
        return (range(start, min(start + size, len(self))) for start in range(0, len(self), size))

    def stored_rows(self, ranks: range) -> pa.Table:
        """These ranks, from 0."""
        order = self._order[ranks.start : ranks.stop]
        by_position = np.argsort(order)
        positions = order[by_position]
        bounds = np.searchsorted(positions, self._starts)
        place = np.empty(len(order), np.int64)
        place[by_position] = np.arange(len(order))
        # Each run is sorted, so its share of a range of ranks is one slice.
        slices = (
            read_rows(run, positions[low] - start, high - low)
            for run, start, low, high in zip(self._runs, self._starts, bounds, bounds[1:])
            if high > low
        )
        # A slice keeps its whole batches alive until it is copied.
        groups = itertools.batched(slices, _SLICES_AT_ONCE)
        copies = [pa.concat_tables(group).combine_chunks() for group in groups]
        return pa.concat_tables(copies).combine_chunks().take(place)

    def rows(self, ranks: range) -> pa.Table:
        """The same, with the columns RANK, LOG_Q and LOG_Q_NONLIN."""
        table = self.stored_rows(ranks)
        log_p, rank = table[KEY].to_numpy(), np.arange(ranks.start, ranks.stop) + 1
        rank += np.searchsorted(self._dropped_values, log_p)
        rank += np.int64(self._dropped.tests["sqlr"].binned_below(np.nan_to_num(log_p)))
        for name, column in {
            "RANK": pa.array(rank, mask=np.isnan(log_p)),
            "LOG_Q": self._q.log_q(log_p),
            "LOG_Q_NONLIN": self._q_nonlin.log_q(table[_OF_CURVES].to_numpy()),
        }.items():
            table = table.append_column(name, [column])
        return table
