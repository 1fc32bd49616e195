"""A scan as tasks: each reads a block, tests it for every trait, and stores sorted runs."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.jobs.trait_scan import Tallies
from sqlr_cli.readers.source import ROW
from sqlr_cli.results.columns import ORIGIN
from sqlr_cli.results.store import is_intact, write_atomically, write_run

ROW_BITS = 36  # an ORIGIN is a block's number, and a ROW in this many bits
_RUN_ROWS = 1 << 16  # a block of unknown length, such as a whole VCF, stores several runs


class Tester(Protocol):
    def tables(self, batch: Any, tallies: Tallies) -> Iterator[pa.Table]:
        """One trait's stored rows for what a block has read, with their ROW."""


@dataclass
class BlockReport:
    """What a finished task leaves: for each trait, the names of its runs and its tallies."""

    number: int
    runs: list[list[str]]
    tallies: list[Tallies]
    lost: Counter[str] = field(default_factory=Counter)

    def save(self, folder: Path) -> None:
        text = json.dumps({**vars(self), "tallies": [vars(tallies) for tallies in self.tallies]})
        with write_atomically(folder / f"block{self.number}.json") as file:
            file.write(text.encode())

    @classmethod
    def saved(cls, folder: Path, number: int) -> "BlockReport | None":
        """What an earlier attempt left of this block, if all of it is there."""
        try:
            fields = json.loads((folder / f"block{number}.json").read_bytes())
            tallies = [
                Tallies(Counter(t["lost"]), Counter(t["by_model"]), t["models"])
                for t in fields["tallies"]
            ]
            report = cls(number, fields["runs"], tallies, Counter(fields["lost"]))
        except (OSError, ValueError, KeyError, TypeError):
            return None
        return report if all(is_intact(folder / n) for runs in report.runs for n in runs) else None


@dataclass(frozen=True)
class ScanPlan:
    testers: Sequence[Tester]
    folder: Path

    def __call__(self, task: tuple[int, Any]) -> BlockReport:
        number, block = task
        report = BlockReport(number, [[] for _ in self.testers], [Tallies() for _ in self.testers])
        waiting: list[list[pa.Table]] = [[] for _ in self.testers]
        rows, last_row = 0, -1
        for batch in block.read(report.lost):
            first, last = pc.min_max(batch.labels[ROW]).as_py().values()
            if rows >= _RUN_ROWS and first > last_row:  # runs must follow each other in input order
                self._store(waiting, report)
                rows = 0
            rows, last_row = rows + len(batch), max(last, last_row)
            for tester, tables, tallies in zip(self.testers, waiting, report.tallies):
                tables += tester.tables(batch, tallies)
        self._store(waiting, report)
        return report

    def _store(self, waiting: list[list[pa.Table]], report: BlockReport) -> None:
        for trait, (tables, runs) in enumerate(zip(waiting, report.runs)):
            if tables:
                table = pa.concat_tables(tables)
                origins = table[ROW].to_numpy() + (report.number << ROW_BITS)
                runs.append(f"trait{trait}-block{report.number}-{len(runs)}.run")
                write_run(
                    self.folder / runs[-1],
                    table.drop_columns(ROW).append_column(ORIGIN, [origins]),
                    origins,
                )
                tables.clear()
