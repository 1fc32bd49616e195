"""All cohorts' rows, divided by their keys into parts that fit the memory, and combined."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from sqlr_cli.combining.matching import NOTES, Matched, match_names, match_variants
from sqlr_cli.combining.pooling import IN_UNITS, Pool
from sqlr_cli.combining.reading import CohortFile, ratio_of_units
from sqlr_cli.execution.threads import map_in_order
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.results import store
from sqlr_cli.results.columns import SHAPE, in_stored_order, stored_table
from sqlr_cli.results.peaks import distinct_peaks

PART_BYTES = 1 << 27  # of results, which are about 700,000 rows
_MOST_PARTS = 500  # that are open at once
_PACKING = 3
_ROWS_AT_ONCE = 1 << 17
_MIXER = 0x9E3779B1  # positions may all be multiples of the number of parts


@dataclass
class Combined:
    """By cohort, the rows that were `used`, and those `shared` with another. `notes` count rows."""

    runs: list[Path] = field(default_factory=list)
    used: Counter[int] = field(default_factory=Counter)
    shared: Counter[int] = field(default_factory=Counter)
    notes: Counter[tuple[int, str]] = field(default_factory=Counter)


def combine(cohorts: Sequence[CohortFile], genome: Genome, folder: Path) -> Combined:
    combined = Combined()
    for path in _divided(cohorts, genome, folder):
        with pa.OSFile(str(path)) as file:
            rows = pa.ipc.open_stream(file).read_all()
        path.unlink()
        labels = cohorts[0].labels
        matched = match_variants(rows, genome) if "CHR" in labels else match_names(rows, labels)
        _count(combined, rows["COHORT"].to_numpy(), matched)
        if matched.signs.any():
            table = _pooled(rows, matched, cohorts)
            combined.runs.append(path.with_suffix(".run"))
            store.write_run(combined.runs[-1], table, np.arange(len(table)))
    return combined


def _divided(cohorts: Sequence[CohortFile], genome: Genome, folder: Path) -> list[Path]:
    size = sum(
        os.path.getsize(c.path) * (_PACKING if c.path.endswith(".gz") else 1) for c in cohorts
    )
    count = int(np.clip(-(-size // PART_BYTES), 1, _MOST_PARTS))
    writers: dict[Path, pa.ipc.RecordBatchStreamWriter] = {}
    with contextlib.ExitStack() as stack:
        for parts in map_in_order(lambda rows: _split(rows, count), _gathered(cohorts, genome)):
            for number, rows in parts.items():
                if (path := folder / f"part{number:03}.arrow") not in writers:
                    writers[path] = stack.enter_context(pa.ipc.new_stream(str(path), rows.schema))
                writers[path].write_table(rows)
    return sorted(writers)


def _gathered(cohorts: Sequence[CohortFile], genome: Genome) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    for number, cohort in enumerate(cohorts):
        for chunk in cohort.chunks(genome):
            waiting.append(chunk.append_column("COHORT", [np.full(len(chunk), number, np.int32)]))
            if sum(map(len, waiting)) > _ROWS_AT_ONCE:
                yield pa.concat_tables(waiting)
                waiting = []
    yield from [pa.concat_tables(waiting)] if waiting else ()


def _split(rows: pa.Table, count: int) -> dict[int, pa.Table]:
    parts = ((rows["KEY"].to_numpy() & 0x7FFFFFFF) * _MIXER >> 20) % count
    rows = rows.drop_columns("KEY").combine_chunks().take(np.argsort(parts, kind="stable"))
    sizes = np.bincount(parts)
    starts = np.cumsum(sizes) - sizes
    return {i: rows.slice(starts[i], sizes[i]) for i in np.flatnonzero(sizes).tolist()}


def _count(combined: Combined, cohort: np.ndarray, matched: Matched) -> None:
    is_used = matched.signs != 0
    is_shared = np.bincount(matched.feature)[matched.feature] > 1
    combined.used.update(dict(enumerate(np.bincount(cohort[is_used]).tolist())))
    combined.shared.update(dict(enumerate(np.bincount(cohort[is_shared]).tolist())))
    for key, count in zip(*np.unique(cohort * len(NOTES) + matched.notes, return_counts=True)):
        if note := NOTES[key % len(NOTES)]:
            combined.notes[int(key) // len(NOTES), note] += int(count)


def _pooled(rows: pa.Table, matched: Matched, cohorts: Sequence[CohortFile]) -> pa.Table:
    used, first, names = np.flatnonzero(matched.signs), cohorts[0], list(cohorts[0].labels)
    features, numbers = np.unique(matched.feature[used], return_inverse=True)
    labels, own = (
        rows.select(names).take(matched.first[features]),
        rows.drop_columns(names).take(used),
    )
    statistics = Pool(own, numbers, matched.signs[used]).statistics(first.kind)
    statistics["DIRECTIONS"] = _directions(own, numbers, matched.signs[used], len(cohorts))
    if first.kind == "genotypes":
        np.maximum.at(notes := np.zeros(len(matched.first), int), matched.feature, matched.notes)
        statistics["ALLELE_NOTE"] = pa.array(NOTES).take(notes[features])
    for name in statistics.keys() & IN_UNITS if ratio_of_units(cohorts) else ():
        statistics[name] = np.full(len(labels), np.nan)
    statistics |= {first.counted or "": statistics.pop("CASES")}
    statistics |= dict(zip(first.slopes, [statistics.pop("BETA_LIN"), statistics.pop("SE_LIN")]))
    is_peak = np.zeros(len(labels), bool)
    is_peak[distinct_peaks(labels, np.argsort(statistics[store.KEY], kind="stable"))] = True
    shapes = pa.array([None, "null"]).take(1 * is_peak)
    return stored_table(labels, statistics, in_stored_order(statistics), {SHAPE: shapes})


def _directions(rows: pa.Table, features: np.ndarray, signs: np.ndarray, count: int) -> pa.Array:
    """A sign for each cohort, or ?. The brackets keep a spreadsheet from seeing a formula."""
    marks = np.tile(np.frombuffer(f"[{'?' * count}]".encode(), np.uint8), (features.max() + 1, 1))
    slopes = signs * rows["BETA_LIN"].to_numpy()
    marks[features, 1 + rows["COHORT"].to_numpy()] = np.where(slopes < 0, ord("-"), ord("+"))
    return pa.array(marks.view(f"S{count + 2}").ravel()).cast(pa.string())
