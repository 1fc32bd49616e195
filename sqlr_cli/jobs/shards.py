"""`--shard` and `sqlr merge`. A shard is one sorted run, with its record and scan's identity."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sqlr_cli.errors import InputError
from sqlr_cli.execution.resources import allotted_cpus, limited_to
from sqlr_cli.jobs.delivery import Result, deliver_ranked, ranking_of
from sqlr_cli.options import Output, parse_shard
from sqlr_cli.readers.opened import require_file, watching
from sqlr_cli.results import files, store
from sqlr_cli.results.record import FORMAT_VERSION, Stopwatch, input_paths
from sqlr_cli.wording import listing

_OF_ONE_RUN = ("shard", "out", "resume", "threads", "quiet", "scheduler")


def shard_blocks(sizes: list[int], shard: str | None) -> range:
    """A shard's blocks: consecutive ones, with about its share of the features."""
    index, count = parse_shard(shard)
    middles = np.cumsum(sizes) - np.array(sizes) / 2
    return range(*np.searchsorted(middles, np.array([index - 1, index]) * sum(sizes) / count))


def deliver_shard(
    runs: Sequence[Path],
    record: dict[str, Any],
    fingerprint: str,
    output: Output,
    space: files.Workspace,
    stopwatch: Stopwatch,
) -> Result:
    assert output.out is not None
    ranking = store.Ranking(runs) if runs else None
    record |= {"rows": len(ranking or ()), **stopwatch.describe()}
    notes = {"format_version": FORMAT_VERSION, "scan": fingerprint, "record": record}
    chunks = map(ranking.stored_rows, ranking.chunks()) if ranking else iter(())
    with open(space.stage(output.out), "wb") as file:
        store.write_sorted(file, chunks, notes)
    return Result(record, None)


@watching()
def run_merge(paths: Sequence[str], out: str, threads: int | None) -> Result:
    stopwatch = Stopwatch()
    shards = _in_order({path: _read_notes(path) for path in paths}, paths)
    record = _joined([notes["record"] for notes in shards.values()])
    output = Output(out, record["arguments"].get("pfilter"))
    runs = [Path(path) for path, notes in shards.items() if notes["record"]["rows"]]
    writing = files.writing([out], input_paths(record), with_records=True)
    with limited_to(threads or allotted_cpus()), writing as space:
        return deliver_ranked(ranking_of(runs, record), record, output, space, stopwatch, {})


def _read_notes(path: str) -> dict[str, Any]:
    require_file(path)
    if not store.is_intact(Path(path)) or "scan" not in (notes := store.read_notes(Path(path))):
        raise InputError(
            f"{path} is damaged, or is not a shard of sqlr scan. Run that shard again."
        )
    if notes["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer sqlr. Merge it with that version.")
    return notes


def _in_order(shards: dict[str, dict[str, Any]], given: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The shards from first to last, once it is sure that they are one whole scan."""
    places = {
        path: parse_shard(notes["record"]["arguments"]["shard"]) for path, notes in shards.items()
    }
    scans = {p: (n["scan"], n["record"]["trait"]["name"], places[p][1]) for p, n in shards.items()}
    usual = Counter(scans.values()).most_common(1)[0][0]
    if foreign := [path for path, scan in scans.items() if scan != usual]:
        other = next(path for path, scan in scans.items() if scan == usual)
        raise InputError(
            f"{foreign[0]} is not of the same scan as {other}: their inputs, options, trait, "
            "number of shards or version of sqlr differ."
        )
    by_index: dict[int, str] = {}
    for path in given:
        if (index := places[path][0]) in by_index:
            raise InputError(
                f"Shard {index}/{usual[2]} is given twice: {by_index[index]} and {path}."
            )
        by_index[index] = path
    if absent := [f"{i}/{usual[2]}" for i in range(1, usual[2] + 1) if i not in by_index]:
        raise InputError(f"Missing shard: {listing(absent)}. Run it, then merge again.")
    return {by_index[index]: shards[by_index[index]] for index in sorted(by_index)}


def _joined(records: list[dict[str, Any]]) -> dict[str, Any]:
    record = {name: value for name, value in records[0].items() if name != "rows"}
    record["arguments"] = {k: v for k, v in record["arguments"].items() if k not in _OF_ONE_RUN}
    lost = sum((Counter(part["features"]["lost"]) for part in records), Counter[str]())
    models: dict[str, dict[str, Any]] = {}
    for name, model in (item for part in records for item in part["chromosome_models"].items()):
        models[name] = model | {
            "features": model["features"] + models.get(name, {}).get("features", 0)
        }
    shards = {"count": len(records), "seconds": round(sum(part["seconds"] for part in records), 2)}
    return record | {
        "features": {"lost": dict(lost)},
        "chromosome_models": models,
        "shards": shards,
    }
