"""Sorted runs of results at full precision, and their merge into one ranked stream.

A run is an Arrow file in rank order. Only the p-values of all the runs are ever in memory together.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

KEY = "LOG_P"  # natural log; NaN for a feature that was not tested
_MIN_CHUNK_ROWS = 1 << 16
_MAX_CHUNK_ROWS = 1 << 18


def sort_key(log_p: np.ndarray) -> np.ndarray:
    """Rounded to 36 bits, so that copies of a feature tie whatever BLAS did to their last bits."""
    fraction, exponent = np.frexp(log_p)
    return np.ldexp(np.rint(fraction * 2.0**36), exponent - 36)


def write_run(path: Path, table: pa.Table, input_order: np.ndarray) -> None:
    """Sort and write; the file appears whole or not at all."""
    order = np.argsort(input_order, kind="stable")
    order = order[np.argsort(table[KEY].to_numpy()[order], kind="stable")]
    partial = path.with_suffix(f".{os.getpid()}.partial")
    with open(partial, "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table.take(order).combine_chunks())
    partial.replace(path)


def read_run(path: Path) -> pa.Table:
    """Mapped, so only the rows and columns that are touched get read."""
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()


class Ranking:
    """The rows of runs, which are given in input order, by rising p-value and then that order."""

    def __init__(self, runs: Sequence[Path]) -> None:
        self._runs = runs
        keys = [read_run(run)[KEY].to_numpy().copy() for run in runs]
        self._starts = np.cumsum([0] + [len(key) for key in keys])
        log_p = np.concatenate(keys)
        del keys
        self._order = np.argsort(log_p, kind="stable")
        self.tested = int(np.count_nonzero(~np.isnan(log_p)))
        self._log_q = _benjamini_hochberg(log_p[self._order[: self.tested]])

    def __len__(self) -> int:
        return len(self._order)

    def column(self, name: str) -> np.ndarray:
        """A column of floats, in no particular order."""
        values = np.empty(len(self))
        for run, start, stop in zip(self._runs, self._starts, self._starts[1:]):
            values[start:stop] = read_run(run)[name].to_numpy()
        return values

    def chunks(self) -> Iterator[range]:
        size = int(np.clip(len(self) // 64, _MIN_CHUNK_ROWS, _MAX_CHUNK_ROWS))
        return (range(start, min(start + size, len(self))) for start in range(0, len(self), size))

    def rows(self, ranks: range) -> pa.Table:
        """These ranks, from 0, with the columns RANK and LOG_Q."""
        order = self._order[ranks.start : ranks.stop]
        by_position = np.argsort(order, kind="stable")
        positions = order[by_position]
        bounds = np.searchsorted(positions, self._starts)
        # Each run is sorted, so its share of a range of ranks is one slice.
        pieces = [
            read_run(run).slice(positions[low] - start, high - low)
            for run, start, low, high in zip(self._runs, self._starts, bounds, bounds[1:])
            if high > low
        ]
        place = np.empty(len(order), np.int64)
        place[by_position] = np.arange(len(order))
        table = pa.concat_tables(pieces).combine_chunks().take(place)
        rank = np.arange(ranks.start, ranks.stop) + 1
        log_q = np.full(len(rank), np.nan)
        log_q[rank <= self.tested] = self._log_q[ranks.start : ranks.stop]
        table = table.append_column("RANK", pa.array(rank, mask=rank > self.tested))
        return table.append_column("LOG_Q", pa.array(log_q))


def _benjamini_hochberg(log_p: np.ndarray) -> np.ndarray:
    """Turns sorted log p-values into log q-values, in place."""
    shares = np.arange(1.0, len(log_p) + 1)
    shares /= len(log_p)
    log_p -= np.log(shares, out=shares)
    np.minimum.accumulate(log_p[::-1], out=log_p[::-1])
    return log_p
