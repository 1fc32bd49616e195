"""A scan as tasks: each reads a block, tests it for every trait, and stores sorted runs."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.association.protocol import Ledger, Test, Tested, UnitBlock, Units
from sqlr_cli.association.trait_group import TraitGroup
from sqlr_cli.plans.reducers import Reducer
from sqlr_cli.readers.source import ROW
from sqlr_cli.results import store
from sqlr_cli.results.columns import ORIGIN, SHAPE, TRAIT, stored_table
from sqlr_cli.results.record import Span, joined_spans
from sqlr_cli.results.remainder import Remainder

ROW_BITS = 36  # an ORIGIN is a block's number, and a ROW in this many bits
_RUN_ROWS = 1 << 16  # a block of unknown length, such as a whole VCF, stores several runs
_MANY_WAITING = 1 << 19  # rows, of all traits together


@dataclass(frozen=True)
class Outlet:
    """One table of results: the numbers of its traits, and its stored statistics."""

    traits: range
    columns: Sequence[str]


@dataclass
class BlockReport:
    """What a task leaves: each outlet's runs, and for each trait a ledger and what was dropped."""

    number: int
    runs: list[list[str]]
    ledgers: list[Ledger]
    remainders: list[Remainder]
    lost: dict[str, int] = field(default_factory=dict)
    span: Span | None = None

    def save(self, folder: Path) -> None:
        with store.write_atomically(folder / f"block{self.number}.json") as file:
            file.write(json.dumps(store.as_notes(self)).encode())

    @classmethod
    def saved(cls, folder: Path, number: int) -> BlockReport | None:
        """What an earlier attempt left of this block, if all of it is there."""
        try:
            report = store.from_notes(
                json.loads((folder / f"block{number}.json").read_bytes()), cls
            )
        except OSError, ValueError, msgspec.ValidationError:
            return None
        is_whole = all(store.is_intact(folder / name) for runs in report.runs for name in runs)
        return report if is_whole else None


@dataclass(frozen=True)
class ScanPlan[U: Units]:
    """`groups` are the tests' own, where those have any."""

    tests: Sequence[Test[U]]
    outlets: Sequence[Outlet]
    reducer: Reducer
    folder: Path
    groups: Sequence[TraitGroup] = ()

    def __call__(self, task: tuple[int, UnitBlock[U]]) -> BlockReport:
        number, block = task
        writer, lost = _RunWriter(number, self.outlets, self.folder), Counter[str]()
        traits = range(self.outlets[-1].traits.stop)
        ledgers, remainders = [Ledger() for _ in traits], [Remainder() for _ in traits]
        spans = []
        for tests in self._turns():
            lost.clear()
            for units in block.read(lost):
                writer.begin(units.labels)
                spans.append(_span(units.labels))
                for tested in (tested for test in tests for tested in test.run(units, ledgers)):
                    remainder, needs_one = remainders[tested.trait], writer.is_empty(tested.trait)
                    writer.add(tested, self.reducer.kept(tested, remainder, needs_one))
        writer.flush()
        for ledger, remainder in zip(ledgers, remainders):
            remainder.drawn, ledger.drawn = ledger.drawn, None
        return BlockReport(
            number, writer.runs, ledgers, remainders, dict(+lost), joined_spans(*spans)
        )

    def _turns(self) -> Iterator[Sequence[Test[U]]]:
        """The tests that share a pass over the block."""
        alone = {number: group for number, group in enumerate(self.groups) if group.takes_turns}
        if together := [test for number, test in enumerate(self.tests) if number not in alone]:
            yield together
        for number, group in alone.items():
            yield [self.tests[number]]
            group.end_turn()


def _span(labels: pa.Table) -> Span | None:
    if labels.column_names[0] != "CHR":
        return None
    first, last = pc.min_max(labels["BP"]).as_py().values()
    return Span(labels["CHR"].unique().to_pylist(), first, last)


class _RunWriter:
    """Gathers each outlet's rows of one block."""

    def __init__(self, number: int, outlets: Sequence[Outlet], folder: Path) -> None:
        self._number, self._outlets, self._folder = number, outlets, folder
        self._outlet_of = [index for index, outlet in enumerate(outlets) for _ in outlet.traits]
        self.runs: list[list[str]] = [[] for _ in outlets]
        self._waiting: list[list[pa.Table]] = [[] for _ in outlets]
        self._units, self._rows, self._last_row = 0, 0, -1

    def begin(self, labels: pa.Table) -> None:
        """Ties go by the order of the runs, so one ends between batches that are in input order."""
        first, last = pc.min_max(labels[ROW]).as_py().values()
        if first > self._last_row and (self._units >= _RUN_ROWS or self._rows >= _MANY_WAITING):
            self.flush()
        self._units, self._last_row = self._units + len(labels), max(last, self._last_row)

    def is_empty(self, trait: int) -> bool:
        index = self._outlet_of[trait]
        return not (self._waiting[index] or self.runs[index])

    def add(self, tested: Tested, rows: np.ndarray | None) -> None:
        """`rows` are those to keep, if not all."""
        if rows is not None and not len(rows):
            return
        outlet = self._outlets[index := self._outlet_of[tested.trait]]
        labels, statistics = tested.labels, tested.statistics
        places = np.full(len(labels), len(tested.shapes))
        places[list(tested.shapes)] = np.arange(len(tested.shapes))
        if rows is not None:
            labels, places = labels.take(rows), places[rows]
            statistics = {name: values[rows] for name, values in statistics.items()}
        hidden = {
            SHAPE: pa.array([*tested.shapes.values(), None], pa.string()).take(places),
            ORIGIN: labels[ROW].to_numpy() + (self._number << ROW_BITS),
        }
        if len(outlet.traits) > 1:
            hidden[TRAIT] = np.full(len(labels), tested.trait - outlet.traits.start, np.int32)
        self._waiting[index].append(stored_table(labels, statistics, outlet.columns, hidden))
        self._rows += len(labels)
        if self._rows >= 2 * _MANY_WAITING:  # one batch of very many traits
            self.flush()

    def flush(self) -> None:
        for index, (tables, runs) in enumerate(zip(self._waiting, self.runs)):
            if tables:
                table = pa.concat_tables(tables)
                runs.append(f"table{index}-block{self._number}-{len(runs)}.run")
                store.write_run(self._folder / runs[-1], table, table[ORIGIN].to_numpy())
                tables.clear()
        self._units = self._rows = 0
