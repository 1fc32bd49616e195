"""From sorted runs to a ranked table, in a file or in memory, with its finished run record."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from sqlr_cli.errors import InputError
from sqlr_cli.jobs.study import no_features_error
from sqlr_cli.options import Output
from sqlr_cli.results import files, tsv
from sqlr_cli.results.columns import public_table
from sqlr_cli.results.digest import Digest
from sqlr_cli.results.privacy import shareable_hit, without_telling_slopes
from sqlr_cli.results.record import Stopwatch
from sqlr_cli.results.store import Ranking
from sqlr_cli.stats.status import Status
from sqlr_cli.threads import map_in_order
from sqlr_cli.wording import describe_losses


@dataclass(frozen=True)
class Result:
    """One trait's run record, and its rows if they were asked for in memory."""

    record: dict[str, Any]
    table: pa.Table | None


def ranking_of(runs: Sequence[Path], record: dict[str, Any]) -> Ranking:
    """A scan that could test nothing fails."""
    if not runs:
        raise no_features_error(record["features"]["lost"])
    ranking = Ranking(runs)
    if not ranking.tested:
        raise _nothing_tested(ranking, record["trait"]["name"])
    return ranking


def deliver_ranked(
    ranking: Ranking,
    record: dict[str, Any],
    output: Output,
    space: files.Workspace,
    stopwatch: Stopwatch,
    extra: dict[str, np.ndarray],
) -> Result:
    """`extra` holds further columns, for the first ranks."""
    digest = Digest(ranking, record["inputs"]["kind"] == "genotypes")
    encode = tsv.encoder(output.out) if output.out else None
    kept: list[pa.Table] = []

    def prepare(ranks: range) -> tuple[pa.Table, pa.Table, Any]:
        stored = ranking.rows(ranks)
        for name, values in extra.items():
            given = values[ranks.start : ranks.stop]
            filled = np.r_[given, np.full(len(ranks) - len(given), np.nan)]
            stored = stored.append_column(name, [filled])
        table = public_table(stored)
        if record["format_version"] == 1:  # its shards merge into the table that their release made
            table = table.drop_columns("Q_NONLIN")
        if output.pfilter is not None:
            table = table.filter(table["P"].to_numpy() <= output.pfilter)
        return stored, table, encode(table, ranks.start == 0) if encode else b""

    def chunks() -> Iterator[Any]:
        for stored, table, encoded in map_in_order(prepare, ranking.chunks()):
            digest.add(without_telling_slopes(stored))
            if output.in_memory:
                kept.append(table)
            yield encoded

    files.write_chunks(space, output.out, chunks())
    found = digest.describe()
    found["top_hits"] = list(map(shareable_hit, found["top_hits"]))
    record["features"] |= {name: found.pop(name) for name in ("tested", "untested")}
    record |= found | stopwatch.describe()
    space.stage_record(output.out, record)
    return Result(record, pa.concat_tables(kept) if kept else None)


def _nothing_tested(ranking: Ranking, trait: str) -> InputError:
    statuses = Counter(
        Status(int(status)).name for status in ranking.in_rank_order("STATUS", len(ranking))
    )
    return InputError(f"No feature could be tested for {trait}: {describe_losses(statuses)}.")
