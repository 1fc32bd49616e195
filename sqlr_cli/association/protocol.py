"""What every kind of test looks like to a plan."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from sqlr_cli.algebra.genotype_sieve import Statistics
from sqlr_cli.association.adjustments.base import MAIN
from sqlr_cli.models.description import ModelSummary
from sqlr_cli.results.record import GeneCounts
from sqlr_cli.results.remainder import least_of

OF_EVERY_TEST = ("N", "LR", "DF", "LOG_P", "LOG_P_NONLIN", "F_LIN", "LOG_P_LIN", "STATUS")


class Units(Protocol):
    """Features or sets in memory. Their labels have a ROW."""

    @property
    def labels(self) -> pa.Table: ...


class UnitBlock[U: Units](Protocol):
    """Picklable units."""

    @property
    def size(self) -> int: ...

    def read(self, lost: Counter[str]) -> Iterator[U]: ...


@dataclass(frozen=True)
class Tested:
    """One trait's statistics. The rows that may be top hits have `shapes`, as JSON."""

    trait: int
    labels: pa.Table
    statistics: Statistics
    shapes: Mapping[int, str]


@dataclass
class Ledger:
    """A trait's features that were lost, by cause, and the chromosomes' models that it met."""

    lost: dict[str, int] = field(default_factory=dict)
    models: dict[str, ModelSummary] = field(default_factory=dict)
    genes: GeneCounts | None = None
    drawn: np.ndarray | None = None  # as in `Remainder`

    def lower(self, drawn: np.ndarray) -> None:
        self.drawn = least_of(self.drawn, drawn)

    def count(self, genes: GeneCounts | None) -> None:
        self.genes = self.genes + genes if self.genes and genes else self.genes or genes

    def lose(self, lost: Mapping[str, int]) -> None:
        self.lost |= {cause: self.lost.get(cause, 0) + n for cause, n in lost.items() if n}

    def serve(self, name: str, summary: ModelSummary, features: int) -> None:
        if name != MAIN:
            before = self.models[name].features if name in self.models else None
            self.models[name] = replace(summary, features=features + (before or 0))

    def absorb(self, other: Ledger) -> None:
        self.lose(other.lost)
        self.count(other.genes)
        for name, summary in other.models.items():
            self.serve(name, summary, summary.features or 0)


class Test[U: Units](Protocol):
    @property
    def columns(self) -> Sequence[str]:
        """The statistics that it gives, under their stored names."""

    def run(self, units: U, ledgers: Sequence[Ledger]) -> Iterator[Tested]:
        """`ledgers` go by the traits' numbers."""
