"""The variants that stand for the whole genome, and products with them in standardised form.

They are passed over many times and may exceed the memory, so they wait in a scratch file. Sums go
tile by tile in a fixed order, which makes them the same on any number of threads.
"""

import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from sqlr_cli.execution.threads import map_in_order, thread_count
from sqlr_cli.kernels.calls import packed_width
from sqlr_cli.kernels.panel import standardise_calls

BLOCK = 128  # variants
_TILE = 2048  # samples
_BYTES_IN_MEMORY = 1 << 28


@dataclass(frozen=True)
class Block:
    """Variants of one group of chromosomes. `moments` has each one's mean and inverse SD."""

    number: int
    variants: slice
    group: int
    moments: np.ndarray

    def __len__(self) -> int:
        return len(self.moments)


Respond = Callable[[Block, np.ndarray], np.ndarray]


class Panel:
    """The scratch file has no name, so nothing is left of it however the run ends."""

    def __init__(self, samples: int, folder: str | None = None) -> None:
        self.samples, self.blocks = samples, list[Block]()
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY, dir=folder)  # noqa: SIM115

    def __len__(self) -> int:
        return self.blocks[-1].variants.stop if self.blocks else 0

    def close(self) -> None:
        self._file.close()

    def append(self, calls: np.ndarray, frequency: np.ndarray, group: int) -> None:
        """Packed calls of variants that vary."""
        moments = np.c_[2 * frequency, (2 * frequency * (1 - frequency)) ** -0.5].astype(np.float32)
        for at in range(0, len(calls), BLOCK):
            own = moments[at : at + BLOCK]
            variants = slice(len(self), len(self) + len(own))
            self.blocks.append(Block(len(self.blocks), variants, group, own))
        self._file.write(np.ascontiguousarray(calls).data)

    def read(self) -> Iterator[tuple[Block, np.ndarray]]:
        self._file.seek(0)
        for block in self.blocks:
            calls = np.empty((len(block), packed_width(self.samples)), np.uint8)
            self._file.readinto(calls.data)
            yield block, calls

    @property
    def frequency(self) -> np.ndarray:
        return np.concatenate([block.moments[:, 0] for block in self.blocks]) / 2

    @property
    def groups(self) -> np.ndarray:
        return np.repeat([block.group for block in self.blocks], list(map(len, self.blocks)))

    def calls(self, variants: np.ndarray) -> np.ndarray:
        """Of the variants with these rising numbers."""
        wanted = np.isin(np.arange(len(self)), variants)
        return np.concatenate([calls[wanted[block.variants]] for block, calls in self.read()])

    def grams(self, basis: np.ndarray) -> Iterator[np.ndarray]:
        """Each block's products among its variants and the rows of `basis`, which come last."""

        def gram(part: tuple[Block, np.ndarray]) -> np.ndarray:
            tiles = _Tiles(basis)
            rows = (tiles.fill(*part, span) for span in self._spans)
            return np.sum([tile @ tile.T for tile in rows], axis=0, dtype=float)

        return map_in_order(gram, self.read())

    @property
    def _spans(self) -> list[slice]:
        return [slice(at, min(at + _TILE, self.samples)) for at in range(0, self.samples, _TILE)]

    def sweep(
        self,
        inputs: np.ndarray,
        outputs: np.ndarray,
        respond: Respond,
        basis: np.ndarray | None = None,
        used: np.ndarray | None = None,
    ) -> None:
        """For each block X in turn: outputs += X' respond(X inputs). They may be one array.

        Both are float32 [sample, column]. The rows of `basis` follow each block's own, and `used`
        is 0 for the inputs that do not count.
        """
        spans, rows = self._spans, np.empty((0, self.samples)) if basis is None else basis
        shares = np.array_split(np.arange(len(spans)), min(thread_count(), len(spans)))
        spaces = [_Tiles(rows) for _ in shares]
        products = np.empty((len(spans), BLOCK + len(rows), inputs.shape[1]), np.float32)

        def work(thread: int, done: _Done | None, part: tuple[Block, np.ndarray] | None) -> None:
            for index in shares[thread]:
                span = spans[index]
                if done:
                    outputs[span] += spaces[thread].fill(*done[0], span).T @ done[1]
                if part:
                    tile = spaces[thread].fill(*part, span)
                    counted = inputs[span] if used is None else inputs[span] * used[span]
                    np.matmul(tile, counted, out=products[index, : len(tile)])

        with ThreadPoolExecutor(len(shares)) as pool:

            def step(done: _Done | None, part: tuple[Block, np.ndarray] | None) -> None:
                others = [pool.submit(work, t, done, part) for t in range(1, len(shares))]
                work(0, done, part)
                for other in others:
                    other.result()

            done = None
            for part in self.read():
                step(done, part)
                done = part, respond(part[0], products[:, : len(part[0]) + len(rows)].sum(axis=0))
            step(done, None)


_Done = tuple[tuple[Block, np.ndarray], np.ndarray]  # a block with its calls, and the response


class _Tiles:
    """One thread's work space."""

    def __init__(self, basis: np.ndarray) -> None:
        self._basis = basis.astype(np.float32, copy=False)
        self._space = np.zeros((BLOCK + len(basis), _TILE), np.float32)

    def fill(self, block: Block, calls: np.ndarray, span: slice) -> np.ndarray:
        standardise_calls(calls, span.start // 4, block.moments, self._space)
        tile = self._space[: len(block) + len(self._basis), : span.stop - span.start]
        tile[len(block) :] = self._basis[:, span]
        return tile
