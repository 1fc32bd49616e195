"""A scan as tasks: each reads a block, tests it for every trait, and stores sorted runs."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from sqlr_cli.jobs.trait_scan import Tallies, TraitScan
from sqlr_cli.readers.source import ROW, Block
from sqlr_cli.results.store import write_run

_RUN_ROWS = 1 << 16  # a block of unknown length, such as a whole VCF, stores several runs


@dataclass
class BlockReport:
    """What a finished task leaves: for each trait, the names of its runs and its tallies."""

    number: int
    runs: list[list[str]]
    tallies: list[Tallies]
    lost: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class ScanPlan:
    traits: list[TraitScan]
    folder: Path

    def __call__(self, task: tuple[int, Block]) -> BlockReport:
        number, block = task
        report = BlockReport(number, [[] for _ in self.traits], [Tallies() for _ in self.traits])
        waiting: list[list[pa.Table]] = [[] for _ in self.traits]
        rows, last_row = 0, -1
        for batch in block.read(report.lost):
            first, last = pc.min_max(batch.labels[ROW]).as_py().values()
            if rows >= _RUN_ROWS and first > last_row:  # runs must follow each other in input order
                self._store(waiting, report)
                rows = 0
            rows, last_row = rows + len(batch), max(last, last_row)
            for trait, tables, tallies in zip(self.traits, waiting, report.tallies):
                tables += trait.tables(batch, tallies)
        self._store(waiting, report)
        return report

    def _store(self, waiting: list[list[pa.Table]], report: BlockReport) -> None:
        for trait, (tables, runs) in enumerate(zip(waiting, report.runs)):
            if tables:
                table = pa.concat_tables(tables)
                runs.append(f"trait{trait}-block{report.number}-{len(runs)}.arrow")
                write_run(self.folder / runs[-1], table.drop_columns(ROW), table[ROW].to_numpy())
                tables.clear()
