"""What every format of features looks like to the rest of the program."""

import enum
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import pyarrow as pa

from sqlr_cli.algebra.carriers import Carriers, Values
from sqlr_cli.kernels.calls import take_samples
from sqlr_cli.readers.excerpts import ReadExcerpts
from sqlr_cli.readers.samples import Samples
from sqlr_cli.readers.selection import Selection
from sqlr_cli.readers.tabular.tables import Table

VARIANT_LABELS = ("CHR", "BP", "SNP", "A1", "A2")
ROW = "_ROW"  # a label that rises in file order within a block
PLOIDY = "_PLOIDY"  # a label of some formats: a variant's highest, and at least 2
IS_SHALLOW = "_IS_SHALLOW"  # a label of counts: they are so few that their log follows the depth


class Encoding(enum.Enum):
    CALLS = "packed hard calls"
    DOSAGES = "dosages of A1"
    CARRIERS = "lists of carriers"
    VALUES = "continuous values"


@dataclass(frozen=True)
class Batch:
    """Features in memory: a row of labels and a row of values each. NaN is a missing value."""

    labels: pa.Table
    values: Values
    encoding: Encoding

    def __len__(self) -> int:
        return len(self.values)

    @property
    def array(self) -> np.ndarray:
        """Floats or packed calls, also where the values are listed."""
        return self.values.array() if isinstance(self.values, Carriers) else self.values

    def unlisted(self) -> Batch:
        if not isinstance(self.values, Carriers):
            return self
        encoding = Encoding.CALLS if self.values.are_calls else Encoding.DOSAGES
        return Batch(self.labels, self.array, encoding)

    def take(self, rows: np.ndarray) -> Batch:
        """`rows` must rise."""
        if len(rows) == len(self):
            return self
        return Batch(self.labels.take(rows), self.values[rows], self.encoding)

    def rearranged(self, samples: np.ndarray) -> Batch:
        """The same features for these samples. Sample -1 is missing."""
        if isinstance(self.values, Carriers) and (samples >= 0).all():
            places = np.full(self.values.width, -1, np.int32)
            places[samples] = np.arange(len(samples))
            return Batch(self.labels, self.values.among(places, len(samples)), self.encoding)
        batch = self.unlisted()
        move = take_samples if batch.encoding is Encoding.CALLS else _take_columns
        return Batch(self.labels, move(batch.array, samples), batch.encoding)


def _take_columns(values: np.ndarray, samples: np.ndarray) -> np.ndarray:
    values = values.take(samples, axis=1)
    values[:, samples < 0] = np.nan
    return values


class Readable(Protocol):
    """Picklable features."""

    @property
    def size(self) -> int:
        """Their number, or an estimate where the catalogue is not exact."""

    def read(self, lost: Counter[str]) -> Iterator[Batch]:
        """A block that applies the selection only now counts the losses."""


class Block(Readable, Protocol):
    """A piece of a source. Its bounds never depend on the number of workers."""

    def labels(self, lost: Counter[str]) -> pa.Table:
        """Those of `read`, with the same losses."""

    def pick(self, rows: np.ndarray) -> Readable:
        """Only the features with these rising ROWs. Reading them counts no losses."""


@dataclass(frozen=True)
class HeldBlock:
    """A block whose features are in memory."""

    batches: tuple[Batch, ...]

    @property
    def size(self) -> int:
        return sum(map(len, self.batches))

    def read(self, lost: Counter[str]) -> Iterator[Batch]:
        return iter(self.batches)

    def labels(self, lost: Counter[str]) -> pa.Table:
        return pa.concat_tables(batch.labels for batch in self.batches)

    def pick(self, rows: np.ndarray) -> Readable:
        wanted = (np.flatnonzero(np.isin(b.labels[ROW].to_numpy(), rows)) for b in self.batches)
        return HeldBlock(tuple(b.take(at) for b, at in zip(self.batches, wanted) if len(at)))


@dataclass(frozen=True)
class _Changed:
    block: Readable
    change: Callable[[Batch], Batch]

    @property
    def size(self) -> int:
        return self.block.size

    def read(self, lost: Counter[str]) -> Iterator[Batch]:
        return map(self.change, self.block.read(lost))


@dataclass(frozen=True)
class ChangedBlock(_Changed):
    """A block whose values pass through a picklable function as they are read."""

    block: Block

    def labels(self, lost: Counter[str]) -> pa.Table:
        return self.block.labels(lost)

    def pick(self, rows: np.ndarray) -> Readable:
        return _Changed(self.block.pick(rows), self.change)


@dataclass
class Catalogue:
    """The selected features of a source. `chromosomes` are those that may occur, canonical.

    `excerpts` read variants from every contig of the source, selected or not.
    """

    blocks: list[Block] = field(default_factory=list)
    lost: Counter[str] = field(default_factory=Counter)
    chromosomes: set[str] = field(default_factory=set)
    exact: bool = True
    excerpts: list[ReadExcerpts] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(block.size for block in self.blocks)

    def batches(self) -> Iterator[Batch]:
        return (batch for block in self.blocks for batch in block.read(Counter()))


@dataclass(frozen=True)
class Source:
    """An opened input.

    `sample_table` holds the sex and the traits that came with the genotypes. `unmatched` are a
    matrix's samples that were not read because the trait table lacks them. `autosomes` is their
    number, if the file states it.
    """

    format: str
    paths: tuple[str, ...]
    samples: Samples
    catalogue: Callable[[Selection], Catalogue]
    is_genotype: bool = True
    sample_table: Table | None = None
    unmatched: Samples | None = None
    may_join_ids: bool = False
    autosomes: int | None = None
    passed_over: Counter[str] = field(default_factory=Counter)
    seconds_per_value: float = 1e-10  # the cost of reading, for forecasts
