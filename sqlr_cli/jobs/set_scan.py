"""`--sets`: one test for each set of features."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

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
from sqlr_cli.stats.sets import SetFit, feature_columns, fit_set, test_sets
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
    starts = np.flatnonzero(np.diff(np.cumsum(sizes) // per_task)) + 1
    tasks = np.split(np.arange(len(sizes)), starts)
    chosen = [[members[index] for index in task] for task in tasks]
    features = lookup.pick([np.unique(np.concatenate(rows)) for rows in chosen])
    labels = (pa.table({"SET": sets.names.take(task), ROW: task}) for task in tasks)
    return list(map(SetBlock, labels, chosen, features))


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
            f"{samples:,} samples the limit is {most:,}. Split it, or name the features to keep "
            "with --extract: the limit applies before the filters on frequency and missingness."
        )


class _Place(NamedTuple):
    """A feature's null model, and where it stands among a block's batches."""

    model: str
    batch: int
    row: int


@dataclass
class SetScan:
    models: TraitModels
    thresholds: Thresholds

    def tables(self, sets: SetBatch, tallies: Tallies) -> Iterator[pa.Table]:
        places = self._places(sets.features, tallies)
        fits: list[SetFit | None] = []
        diploid: dict[int, SetFit | None] = {}
        sizes, samples = np.zeros(len(sets), int), np.full(len(sets), np.nan)
        for index, members in enumerate(sets.members):
            present = [places[row] for row in members.tolist() if row in places]
            name = max((place.model for place in present), default=MAIN)  # Y, then X, then the rest
            tallies.count(name, fitted := self.models.fitted(name), 1)
            sizes[index] = len(present)
            samples[index] = len(fitted.view) if present and fitted.scanner else np.nan
            fits.append(_fit(fitted, sets.features, present))
            if fitted.diploid:
                diploid[index] = _fit(fitted.diploid, sets.features, present)
        statistics = test_sets(fits) | {"SIZE": sizes, "N": samples}
        statistics["LOG_P_NONLIN"][list(diploid)] = test_sets(diploid.values())["LOG_P_NONLIN"]
        statistics["STATUS"][np.isnan(samples)] = Status.too_few_samples
        statistics["STATUS"][sizes == 0] = Status.empty
        yield _table(sets.labels, statistics)

    def _places(self, features: list[Batch], tallies: Tallies) -> dict[int, _Place]:
        """By ROW, for the features that pass the thresholds."""
        places: dict[int, _Place] = {}
        for number, batch in enumerate(features):
            at = {row: at for at, row in enumerate(batch.labels[ROW].to_pylist())}
            for name, part in self.models.parts(batch):
                view = self.models.fitted(name).view
                passing = observe(part, view, self.thresholds, tallies.lost).batch.labels[ROW]
                places |= {row: _Place(name, number, at[row]) for row in passing.to_pylist()}
        return places


def _fit(fitted: Fitted, features: list[Batch], places: list[_Place]) -> SetFit | None:
    if not places or (scanner := fitted.scanner) is None:
        return None
    rows: dict[int, list[int]] = {}
    for place in places:
        rows.setdefault(place.batch, []).append(place.row)
    values = np.concatenate([scanner.view.dense(features[i].values[rows[i]]) for i in sorted(rows)])
    lines, curves = feature_columns(values, features[0].encoding is not Encoding.VALUES)
    return fit_set(scanner, lines, None if scanner.line_only else curves)


def _table(labels: pa.Table, statistics: dict[str, np.ndarray]) -> pa.Table:
    statistics[KEY] = sort_key(statistics[KEY])
    table = stored_table(labels, statistics, stored_statistics("sets"))
    no_shapes = pa.array(["null"] * len(table), pa.string(), mask=np.isnan(statistics[KEY]))
    return table.append_column(SHAPE, no_shapes).append_column(ROW, labels[ROW])
