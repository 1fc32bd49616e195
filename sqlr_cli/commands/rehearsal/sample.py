"""Reading blocks for a limited time, with an account of how much of the whole that was."""

import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sqlr_cli.cohort.study import Study
from sqlr_cli.commands.rehearsal.costs import spread
from sqlr_cli.execution import memory
from sqlr_cli.readers.source import Batch, Readable


class Sample:
    """Its `parts` stand in for the blocks, and hand on at most `piece` features at a time.

    `starts` are the seconds that each block's first feature took. It goes alone, since it pays for
    any model that has to be fitted.
    """

    def __init__(
        self, study: Study, blocks: Sequence[Readable], budget: float, piece: int = 1 << 30
    ) -> None:
        self._study, self._blocks, self._budget, self._piece = study, blocks, budget, piece
        self._sizes = np.array([block.size for block in blocks], float)
        self._covered = 0.0  # in the blocks' own sizes, which are guesses for some formats
        self._begun, self._seconds = time.perf_counter(), 0.0
        self.starts: list[float] = []

    @property
    def shares(self) -> np.ndarray:
        """Each block as a multiple of what was read."""
        return self._sizes / max(self._covered, 1e-9)

    @property
    def task_seconds(self) -> np.ndarray:
        return self.shares * (self._seconds - sum(self.starts))

    def parts(self) -> Iterator[tuple[int, Part]]:
        for number in spread(len(self._blocks)):
            yield number, Part(self, self._blocks[number])
            if self._is_over():
                return

    def read(self, block: Readable, lost: Counter[str]) -> Iterator[Batch]:
        done, read, before = 0, 0, _bytes_read()
        for batch in block.read(lost):
            read, start = read + len(batch), int(not done and len(batch) > 1)
            if start:
                begun = time.perf_counter()
                yield _rows(batch, 0, 1)
                self.starts.append(time.perf_counter() - begun)
                done = 1
            for at in range(start, len(batch), self._piece):
                yield (piece := _rows(batch, at, at + self._piece))
                done += len(piece)
                if self._is_over():
                    extent = min(self._extent(read, _bytes_read() - before), block.size)
                    self._covered += extent * done / read
                    return
        self._covered += block.size

    def _is_over(self) -> bool:
        self._seconds = time.perf_counter() - self._begun
        return self._seconds > self._budget

    def _extent(self, features: int, bytes_read: int) -> float:
        """Where the number of features is a guess, the bytes tell how far the reader has come."""
        catalogue, paths = self._study.catalogue, self._study.source.paths
        is_listed = not any(block is self._blocks[0] for block in catalogue.blocks)
        if catalogue.exact or is_listed or not bytes_read:
            return features
        return catalogue.size * bytes_read / sum(map(os.path.getsize, paths))


@dataclass(frozen=True)
class Part:
    sample: Sample
    block: Readable

    @property
    def size(self) -> int:
        return self.block.size

    def read(self, lost: Counter[str]) -> Iterator[Batch]:
        return self.sample.read(self.block, lost)


def _rows(batch: Batch, start: int, stop: int) -> Batch:
    return Batch(batch.labels[start:stop], batch.values[start:stop], batch.encoding)


def _bytes_read() -> int:
    return memory.accounts("io").get("rchar", 0)
