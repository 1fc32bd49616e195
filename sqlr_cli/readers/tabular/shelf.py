"""A matrix's values, which wait in a scratch file once they would crowd the memory."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa

from sqlr_cli.readers.source import ROW, Batch, Encoding, HeldBlock, Readable

BYTES_IN_MEMORY = 1 << 29
Scratch = Callable[[], Path]  # a new file's name, which workers can see and the run removes


class Values(Protocol):
    """[feature, sample]. A slice of the features is picklable, and holds no others."""

    def __len__(self) -> int: ...

    def __getitem__(self, features: slice, /) -> Values: ...

    def __array__(self) -> np.ndarray: ...


@dataclass(frozen=True)
class _Stored:
    path: Path
    offset: int
    features: int
    samples: int

    def __len__(self) -> int:
        return self.features

    def __getitem__(self, features: slice) -> _Stored:
        rows = range(self.features)[features]
        return _Stored(
            self.path, self.offset + 8 * self.samples * rows.start, len(rows), self.samples
        )

    def __array__(self, *_: object, **__: object) -> np.ndarray:
        flat = np.fromfile(self.path, float, self.features * self.samples, offset=self.offset)
        return flat.reshape(self.features, self.samples)


@dataclass(frozen=True)
class SideBySide:
    """Parts that have the same features, each of some samples."""

    parts: Sequence[Values]

    def __len__(self) -> int:
        return len(self.parts[0])

    def __getitem__(self, features: slice) -> SideBySide:
        return SideBySide([part[features] for part in self.parts])

    def __array__(self, *_: object, **__: object) -> np.ndarray:
        return np.hstack([np.asarray(part) for part in self.parts])


class Shelf:
    """Without `scratch`, everything stays in memory."""

    def __init__(self, scratch: Scratch | None) -> None:
        self._scratch, self._held = scratch, 0
        self._path: Path | None = None

    def put(self, values: np.ndarray) -> Values:
        self._held += values.nbytes
        if self._scratch is None or self._held <= BYTES_IN_MEMORY:
            return np.ascontiguousarray(values)
        self._path = self._path or self._scratch()
        with open(self._path, "ab") as file:
            stored = _Stored(self._path, file.tell(), *values.shape)
            file.write(np.ascontiguousarray(values, float).data)
        return stored


@dataclass(frozen=True)
class MatrixBlock:
    """`named` are the labels of some of the `values`, whose first has the ROW `start`."""

    named: pa.Table
    values: Values
    start: int

    @property
    def size(self) -> int:
        return len(self.named)

    def labels(self, lost: Counter[str]) -> pa.Table:
        return self.named

    def read(self, lost: Counter[str]) -> Iterator[Batch]:
        values, rows = np.asarray(self.values), self.named[ROW].to_numpy() - self.start
        yield Batch(
            self.named, values if len(rows) == len(values) else values[rows], Encoding.VALUES
        )

    def pick(self, rows: np.ndarray) -> Readable:
        picked = dataclasses.replace(self, named=self.named.filter(np.isin(self.named[ROW], rows)))
        is_held = isinstance(self.values, np.ndarray)  # whose other rows would be pickled too
        return HeldBlock(tuple(picked.read(Counter()))) if is_held else picked
