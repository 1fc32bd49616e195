"""From sorted runs to a ranked table, in a file or in memory, with its finished run records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from sqlr_cli.cohort.study import no_features_error
from sqlr_cli.execution.threads import map_in_order
from sqlr_cli.messages.errors import InputError
from sqlr_cli.messages.wording import describe_losses, listing
from sqlr_cli.results import files, tsv
from sqlr_cli.results.columns import TRAIT, public_table, with_trait
from sqlr_cli.results.digest import Digest
from sqlr_cli.results.ranking import Ranking
from sqlr_cli.results.record import RunRecord, Stopwatch, TestedRecord, as_json
from sqlr_cli.results.remainder import Remainder


@dataclass(frozen=True)
class Stored:
    """The runs of one table, and for each of its traits a record and what was dropped."""

    runs: Sequence[Path]
    records: Sequence[TestedRecord]
    remainders: Sequence[Remainder]

    def ranking(self) -> Ranking:
        """A scan that could test nothing fails."""
        if not self.runs:
            raise no_features_error(self.records[0].features.lost)
        if not (ranking := Ranking(self.runs, self.remainders)).tested:
            names = listing([record.trait.name for record in self.records])
            causes = describe_losses(ranking.statuses())
            lost = describe_losses(self.records[0].features.lost)
            raise InputError(
                f"No feature could be tested for {names}: {causes}."
                + f" Lost: {lost}." * bool(lost)
            )
        return ranking


@dataclass(frozen=True)
class Delivered:
    """The records of one table, and its rows if they were asked for in memory."""

    records: Sequence[RunRecord]
    table: pa.Table | None = None


@dataclass(frozen=True)
class Delivery:
    out: str | None
    pfilter: float | None
    in_memory: bool
    space: files.Workspace
    stopwatch: Stopwatch

    def ranked(self, stored: Stored, ranking: Ranking, extra: dict[str, np.ndarray]) -> Delivered:
        """`extra` holds further columns, for the first ranks."""
        digests = list(map(Digest, stored.records, ranking.tested_by_trait(), stored.remainders))
        encode = tsv.encoder(self.out) if self.out else None
        kept: list[pa.Table] = []

        def prepare(ranks: range) -> tuple[pa.Table, pa.Table, tsv.Text]:
            rows = _with_columns(ranking.rows(ranks), extra, ranks)
            table = self._public(_with_adjusted(rows, digests), stored.records)
            return rows, table, encode(table, ranks.start == 0) if encode else b""

        def chunks() -> Iterator[tsv.Text]:
            for rows, table, encoded in map_in_order(prepare, ranking.chunks()):
                for trait, own in _by_trait(rows):
                    digests[trait].add(own)
                kept.extend([table] * self.in_memory)
                yield encoded

        files.write_chunks(self.space, self.out, chunks())
        records = self.stopwatch.stamped([digest.finished() for digest in digests])
        self.space.stage_record(self.out, lambda: as_json(records))
        return Delivered(records, pa.concat_tables(kept) if kept else None)

    def _public(self, rows: pa.Table, records: Sequence[TestedRecord]) -> pa.Table:
        if self.pfilter is not None:
            rows = rows.filter(
                public_table(rows.select(["RANK", "LOG_P"]))["P"].to_numpy() <= self.pfilter
            )
        table = public_table(rows)
        if (
            records[0].format_version == 1
        ):  # its shards merge into the table that their release made
            return table.drop_columns("Q_NONLIN")
        if len(records) > 1:
            return with_trait(table, pa.array([r.trait.name for r in records]).take(rows[TRAIT]))
        return table


def _with_columns(rows: pa.Table, extra: dict[str, np.ndarray], ranks: range) -> pa.Table:
    for name, values in extra.items():
        given = values[ranks.start : ranks.stop]
        rows = rows.append_column(name, [np.r_[given, np.full(len(ranks) - len(given), np.nan)]])
    return rows


def _with_adjusted(rows: pa.Table, digests: Sequence[Digest]) -> pa.Table:
    """Each trait's features are a family."""
    if not any(digest.law for digest in digests):
        return rows
    log_p, adjusted = rows["LOG_P"].to_numpy(), np.full(len(rows), np.nan)
    traits = rows[TRAIT].to_numpy() if len(digests) > 1 else np.zeros(len(rows), int)
    for trait in np.unique(traits).tolist():
        if law := digests[trait].law:
            adjusted[traits == trait] = law.log_p(log_p[traits == trait])
    return rows.append_column("LOG_P_ADJ", [adjusted])


def _by_trait(rows: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    if TRAIT not in rows.column_names:
        yield 0, rows
        return
    rows = rows.take(np.argsort(rows[TRAIT].to_numpy(), kind="stable"))
    for trait, start, count in zip(*np.unique(rows[TRAIT].to_numpy(), True, return_counts=True)):
        yield int(trait), rows.slice(start, count)
