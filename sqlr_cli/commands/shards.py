"""`--shard` and `sqlr merge`. A shard is one sorted run, with its record and scan's identity."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from sqlr_cli.association.protocol import Ledger
from sqlr_cli.commands.delivery import Delivered, Delivery, Stored
from sqlr_cli.commands.qtl_delivery import deliver_qtl
from sqlr_cli.execution.resources import allotted_cpus, limited_to
from sqlr_cli.messages.errors import InputError
from sqlr_cli.messages.wording import listing
from sqlr_cli.options.running import parse_shard
from sqlr_cli.readers.opened import require_file, watching
from sqlr_cli.results import files, store
from sqlr_cli.results.ranking import Ranking
from sqlr_cli.results.record import (
    FORMAT_VERSION,
    Losses,
    Shards,
    Stopwatch,
    TestedRecord,
    joined_spans,
)
from sqlr_cli.results.remainder import Remainder

_OF_ONE_RUN = ("shard", "out", "pairs", "resume", "threads", "quiet", "scheduler")


def shard_blocks(sizes: list[int], shard: str | None) -> range:
    """A shard's blocks: consecutive ones, with about its share of the features."""
    index, count = parse_shard(shard)
    middles = np.cumsum(sizes) - np.array(sizes) / 2
    return range(*np.searchsorted(middles, np.array([index - 1, index]) * sum(sizes) / count))


@dataclass(frozen=True)
class _Notes:
    """`scan` is the scan's fingerprint. Each trait has a record and a remainder."""

    format_version: int
    scan: str
    records: list[TestedRecord]
    remainders: list[Remainder]

    @property
    def place(self) -> tuple[int, int]:
        return parse_shard(self.records[0].arguments["shard"])


def deliver_shard(stored: Stored, fingerprint: str, delivery: Delivery) -> Delivered:
    assert delivery.out is not None
    ranking = Ranking(stored.runs, []) if stored.runs else None
    records = [replace(record, rows=len(ranking or ())) for record in stored.records]
    records = delivery.stopwatch.stamped(records)
    notes = _Notes(FORMAT_VERSION, fingerprint, records, [*stored.remainders])
    chunks = map(ranking.stored_rows, ranking.chunks()) if ranking else iter(())
    with open(delivery.space.stage(delivery.out), "wb") as file:
        store.write_sorted(file, chunks, store.as_notes(notes))
    return Delivered(records)


@watching()
def run_merge(paths: Sequence[str], out: str, threads: int | None) -> Delivered:
    stopwatch = Stopwatch()
    shards = _in_order({path: _read_notes(path) for path in paths}, paths)
    stored = Stored(
        [Path(path) for path, notes in shards.items() if notes.records[0].rows],
        [_joined(parts) for parts in zip(*(notes.records for notes in shards.values()))],
        [Remainder.pooled(parts) for parts in zip(*(n.remainders for n in shards.values()))],
    )
    first = stored.records[0]
    pfilter = msgspec.convert(first.arguments.get("pfilter"), float | None)
    writing = files.writing([out], first.inputs.paths, with_records=True)
    with limited_to(threads or allotted_cpus()), writing as space:
        delivery = Delivery(out, pfilter, False, space, stopwatch)
        if first.command == "qtl":
            return deliver_qtl(stored, delivery)
        return delivery.ranked(stored, stored.ranking(), {})


def _read_notes(path: str) -> _Notes:
    require_file(path)
    if not store.is_intact(Path(path)) or "scan" not in (notes := store.read_notes(Path(path))):
        raise InputError(
            f"{path} is damaged, or is not a shard of sqlr scan. Run that shard again."
        )
    if notes["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer sqlr. Merge it with that version.")
    if notes["format_version"] == 1:  # it had one trait, and kept every row
        notes |= {"records": [notes["record"]], "remainders": [{}]}
    return store.from_notes(notes, _Notes)


def _in_order(shards: dict[str, _Notes], given: Sequence[str]) -> dict[str, _Notes]:
    """The shards from first to last, once it is sure that they are one whole scan."""
    scans = {
        path: (notes.scan, tuple(record.trait.name for record in notes.records), notes.place[1])
        for path, notes in shards.items()
    }
    usual = Counter(scans.values()).most_common(1)[0][0]
    if foreign := [path for path, scan in scans.items() if scan != usual]:
        other = next(path for path, scan in scans.items() if scan == usual)
        raise InputError(
            f"{foreign[0]} is not of the same scan as {other}: their inputs, options, trait, "
            "number of shards or version of sqlr differ."
        )
    by_index: dict[int, str] = {}
    for path in given:
        if (index := shards[path].place[0]) in by_index:
            raise InputError(
                f"Shard {index}/{usual[2]} is given twice: {by_index[index]} and {path}."
            )
        by_index[index] = path
    if absent := [f"{i}/{usual[2]}" for i in range(1, usual[2] + 1) if i not in by_index]:
        raise InputError(f"Missing shard: {listing(absent)}. Run it, then merge again.")
    return {by_index[index]: shards[by_index[index]] for index in sorted(by_index)}


def _joined(records: Sequence[TestedRecord]) -> TestedRecord:
    ledger = Ledger()
    for record in records:
        ledger.absorb(Ledger(record.features.lost, record.chromosome_models, record.genes))
    return replace(
        records[0],
        arguments={k: v for k, v in records[0].arguments.items() if k not in _OF_ONE_RUN},
        features=Losses(ledger.lost),
        chromosome_models=ledger.models,
        span=joined_spans(*(record.span for record in records)),
        genes=ledger.genes,
        rows=None,
        shards=Shards(len(records), round(sum(record.seconds or 0 for record in records), 2)),
    )
