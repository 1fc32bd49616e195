"""The variants that stand for the whole genome, and products with them in standardised form.

They are passed over many times and may exceed the memory, so they wait in a scratch file. Sums go
span by span in a fixed order, which makes them the same on any number of threads.
"""

import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from sqlr_cli.execution.threads import map_in_order, thread_count
from sqlr_cli.kernels.calls import packed_width
from sqlr_cli.kernels.quads import (
    BLOCK,
    LANES,
    TABLE_SIZE,
    add_multiples,
    fill_products,
    standardise_calls,
    weave,
)
from sqlr_cli.kernels.vectors import aligned_zeros

_TILE = 2048  # samples whose Gram matrix is made at once
_SPAN = 6000  # at most; their columns stay in cache, and they repay the tables
_DOSAGE_OF_CODE = np.array([2, np.nan, 1, 0])
BYTES_IN_MEMORY = 1 << 28


@dataclass(frozen=True)
class Block:
    """Variants of one group of chromosomes. `values` are [variant, code]; a missing call is 0."""

    number: int
    variants: slice
    group: int
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.values)


Respond = Callable[[Block, np.ndarray], np.ndarray]


class Panel:
    """The scratch file has no name, so nothing is left of it however the run ends."""

    def __init__(self, samples: int, folder: str | None = None) -> None:
        self.samples, self.blocks = samples, list[Block]()
        self._frequencies: list[np.ndarray] = []
        self._file = tempfile.SpooledTemporaryFile(BYTES_IN_MEMORY, dir=folder)  # noqa: SIM115

    def __len__(self) -> int:
        return self.blocks[-1].variants.stop if self.blocks else 0

    def close(self) -> None:
        self._file.close()

    def append(self, calls: np.ndarray, frequency: np.ndarray, group: int) -> None:
        """Packed calls of variants that vary."""
        p = frequency[:, None]
        values = np.nan_to_num((_DOSAGE_OF_CODE - 2 * p) / np.sqrt(2 * p * (1 - p)))
        values *= np.where(p > 0.5, -1, 1)  # or random sums would depend on the counted allele
        self._frequencies.append(frequency)
        for at in range(0, len(calls), BLOCK):
            own = values[at : at + BLOCK].astype(np.float32)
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
        return np.concatenate(self._frequencies)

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
            (block, calls), size = part, len(part[0]) + len(basis)
            space, total = np.empty((size, _TILE), np.float32), np.zeros((size, size))
            for start in range(0, self.samples, _TILE):
                standardise_calls(calls, start, block.values, space)
                tile = space[:, : self.samples - start]
                tile[len(block) :] = basis[:, start : start + _TILE]
                total += tile @ tile.T
            return total

        return map_in_order(gram, self.read())

    def sweep(
        self,
        inputs: np.ndarray,
        respond: Respond,
        basis: np.ndarray | None = None,
        used: np.ndarray | None = None,
        in_place: bool = False,
    ) -> np.ndarray:
        """The sum over the blocks X of X' respond(X inputs), as float32 [sample, column].

        The rows of `basis` follow each block's own, and `used` is 0 for inputs that do not count.
        `in_place`, each term is added to the inputs before the next block sees them.
        """
        n, width = inputs.shape
        basis = np.empty((0, n)) if basis is None else basis
        size = 4 * -(-n // (8 * -(-n // (2 * _SPAN))))  # an even number of spans, in whole bytes
        spans = [_Span(at, inputs, basis, used, size, in_place) for at in range(0, n, size)]
        turns = min(thread_count(), len(spans)) if n > _TILE else 1

        def work(turn: int, done: _Done | None, part: _Part | None) -> None:
            for span in spans[turn::turns]:
                span.advance(done, part)

        with ThreadPoolExecutor(turns) as pool:

            def advance(done: _Done | None, part: _Part | None) -> None:
                others = [pool.submit(work, turn, done, part) for turn in range(1, turns)]
                work(0, done, part)
                for other in others:
                    other.result()

            done = None
            for block, calls in self.read():
                advance(done, (block, calls))
                products = np.sum([span.products for span in spans], axis=0)
                rows = _from_lanes(products, width)[: len(block) + len(basis)]
                done = block, _in_lanes(respond(block, rows))
            advance(done, None)
        return np.vstack([_from_lanes(span.outputs, width) for span in spans])


_Part = tuple[Block, np.ndarray]  # with its calls
_Done = tuple[Block, np.ndarray]  # with the response to it


class _Span:
    """The part of a sweep that concerns `size` samples, from `start` on."""

    def __init__(
        self,
        start: int,
        inputs: np.ndarray,
        basis: np.ndarray,
        used: np.ndarray | None,
        size: int,
        in_place: bool,
    ) -> None:
        self._start, own = start, slice(start, start + size)
        self._basis = np.ascontiguousarray(basis[:, own], np.float32)
        self._inputs = _in_lanes(inputs[own])
        self._used = _in_lanes(inputs[own, :0] if used is None else used[own])
        self.outputs = self._inputs if in_place else aligned_zeros(self._inputs.shape, np.float32)
        self.products = aligned_zeros((len(self._inputs), BLOCK + len(basis), LANES), np.float32)
        self._quads = np.zeros((BLOCK // 4, size), np.uint8)
        self._tables = aligned_zeros((TABLE_SIZE,), np.float32)
        self._counted = aligned_zeros(self._inputs.shape[1:], np.float32)

    def advance(self, done: _Done | None, part: _Part | None) -> None:
        """Finish one block, and begin the next."""
        shared = self._quads, self._basis, self._tables
        if done:
            add_multiples(done[0].values, *shared, done[1], self.outputs)
        if part:
            weave(part[1], self._start, self._quads)
            fill_products(
                part[0].values, *shared, self._inputs, self._used, self._counted, self.products
            )


def _in_lanes(columns: np.ndarray) -> np.ndarray:
    """[group of columns, row, lane]."""
    lanes = aligned_zeros((-(-columns.shape[1] // LANES), len(columns), LANES), np.float32)
    for group, at in zip(lanes, range(0, columns.shape[1], LANES)):
        group[:, : columns.shape[1] - at] = columns[:, at : at + LANES]
    return lanes


def _from_lanes(lanes: np.ndarray, width: int) -> np.ndarray:
    return lanes.swapaxes(0, 1).reshape(lanes.shape[1], -1)[:, :width]
