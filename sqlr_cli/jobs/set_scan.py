"""`--sets`: one test for each set of features."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sqlr_cli.errors import InputError
from sqlr_cli.jobs.models import MAIN, Fitted, TraitModels
from sqlr_cli.jobs.observed import observe
from sqlr_cli.jobs.trait_scan import Tallies
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.readers.lookup import Lookup
from sqlr_cli.readers.selection import name_column
from sqlr_cli.readers.sets import Sets
from sqlr_cli.readers.source import ROW, Batch, Encoding, Readable
from sqlr_cli.results.columns import SHAPE, stored_statistics, stored_table
from sqlr_cli.results.store import KEY, sort_key
from sqlr_cli.stats.frequencies import Thresholds
from sqlr_cli.stats.scanner import QuantitativeScanner
from sqlr_cli.stats.sets import feature_columns, test_set
from sqlr_cli.stats.status import Status
from sqlr_cli.wording import listing

MAX_SET_VALUES = 200_000_000  # features x samples
MAX_SET_SIZE = 10_000
_VALUES_PER_TASK = 1 << 25
_MIN_TASKS = 16


@dataclass(frozen=True)
class SetBatch:
    """Sets, and the features in them. `members` holds each set's ROWs among `features`."""

    labels: pa.Table
    members: list[np.ndarray]
    features: list[Batch]

    def __len__(self) -> int:
        return len(self.members)


@dataclass(frozen=True)
class SetBlock:
    labels: pa.Table
    members: list[np.ndarray]
    features: Readable

    @property
    def size(self) -> int:
        return len(self.members)

    def read(self, lost: Counter[str]) -> Iterator[SetBatch]:
        yield SetBatch(self.labels, self.members, list(self.features.read(lost)))


def set_blocks(sets: Sets, lookup: Lookup, genome: Genome, samples: int) -> list[SetBlock]:
    members = sets.members(lookup.labels, genome)
    sizes = np.array([len(rows) for rows in members])
    _check_sizes(sets, sizes, lookup, samples)
    per_task = max(1, min(_VALUES_PER_TASK // samples, sizes.sum() // _MIN_TASKS))
    tasks = np.split(
        np.arange(len(sizes)), np.flatnonzero(np.diff(np.cumsum(sizes) // per_task)) + 1
    )
    blocks = []
    for task in tasks:
        chosen = [members[index] for index in task]
        labels = pa.table({"SET": sets.names.take(task), ROW: task})
        blocks.append(SetBlock(labels, chosen, lookup.pick(np.unique(np.concatenate(chosen)))))
    return blocks


def _check_sizes(sets: Sets, sizes: np.ndarray, lookup: Lookup, samples: int) -> None:
    if not sizes.any():
        names = lookup.labels[name_column(lookup.labels)][:3].to_pylist()
        raise InputError(
            f"No set of {sets.origin} holds any of the features, which are named like "
            f"{listing(names)}. Give SET FEATURE on each line, or intervals of the same build."
        )
    if sizes.max() > (most := min(MAX_SET_SIZE, MAX_SET_VALUES // samples)):
        raise InputError(
            f"The set '{sets.names[np.argmax(sizes)]}' has {sizes.max():,} features; with "
            f"{samples:,} samples the limit is {most:,}. Split it, or thin it with --maf."
        )


@dataclass
class SetScan:
    models: TraitModels
    thresholds: Thresholds

    def tables(self, sets: SetBatch, tallies: Tallies) -> Iterator[pa.Table]:
        places: dict[int, tuple[int, int]] = {}
        model_of: dict[int, str] = {}
        for number, batch in enumerate(sets.features):
            for name, part in self.models.parts(batch):
                passing = observe(
                    part, self.models.fitted(name).view, self.thresholds, tallies.lost
                )
                model_of |= dict.fromkeys(passing.batch.labels[ROW].to_pylist(), name)
            places |= {row: (number, at) for at, row in enumerate(batch.labels[ROW].to_pylist())}
        results = []
        for members in sets.members:
            rows = [row for row in members.tolist() if row in model_of]
            name = max((model_of[row] for row in rows), default=MAIN)  # Y before X before the rest
            tallies.count(name, fitted := self.models.fitted(name), 1)
            found = self._test(fitted, sets.features, [places[row] for row in rows])
            results.append({"SIZE": len(rows), **found})
        yield _table(sets.labels, results)

    def _test(
        self, fitted: Fitted, features: list[Batch], places: list[tuple[int, int]]
    ) -> dict[str, float]:
        scanner = fitted.scanner
        if not places or not isinstance(scanner, QuantitativeScanner):
            return {"STATUS": Status.too_few_samples if places else Status.empty}
        numbers, rows = np.array(places).T
        parts = (features[i].values[rows[numbers == i]] for i in np.unique(numbers))
        values = np.concatenate([fitted.view.dense(part) for part in parts])
        lines, curves = feature_columns(values, features[0].encoding is not Encoding.VALUES)
        return test_set(scanner.model, lines, None if scanner.line_only else curves)


def _table(labels: pa.Table, results: list[dict[str, float]]) -> pa.Table:
    names = stored_statistics("sets")
    statistics = {name: np.array([r.get(name, np.nan) for r in results], float) for name in names}
    statistics |= {KEY: sort_key(statistics[KEY]), "STATUS": statistics["STATUS"].astype(np.int8)}
    table = stored_table(labels, statistics, names)
    shapes = pa.array(
        ["null"] * len(table), pa.string(), mask=np.isnan(statistics[KEY])
    )  # a set has no shape
    return table.append_column(SHAPE, shapes).append_column(ROW, labels[ROW])
