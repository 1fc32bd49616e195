"""`--sets`: one test for each set of features."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sqlr_cli.algebra.frequencies import Thresholds
from sqlr_cli.algebra.genotype_sieve import Statistics
from sqlr_cli.algebra.status import Status
from sqlr_cli.algebra.view import SampleView
from sqlr_cli.association.fitters import TraitModel
from sqlr_cli.association.observed import observe
from sqlr_cli.association.protocol import OF_EVERY_TEST, Ledger, Tested
from sqlr_cli.association.set_sieve import Members, SetFit, feature_columns, fit_set, test_sets
from sqlr_cli.association.trait_group import TraitGroup
from sqlr_cli.cohort.study import Study
from sqlr_cli.messages.errors import InputError
from sqlr_cli.messages.wording import listing
from sqlr_cli.readers.lookup import Lookup
from sqlr_cli.readers.selection import name_column
from sqlr_cli.readers.source import ROW, Batch, Readable
from sqlr_cli.readers.tabular.sets import Sets
from sqlr_cli.results.store import KEY, sort_key

MAX_SET_VALUES = 200_000_000  # features x samples
MAX_SET_SIZE = 10_000
_VALUES_PER_TASK = 1 << 25
_MIN_TASKS, _MOST_PER_TASK = 16, 1 << 16
_CALLS_PER_VALUE = 16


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


def set_blocks(
    study: Study, sets: Sets, lookup: Lookup, by_chromosome: bool, is_rare: bool = False
) -> list[SetBlock]:
    """Where each chromosome has its model, its sets come together, so that it is fitted seldom."""
    members, samples = sets.members(lookup.labels, study.genome), len(study.source.samples)
    sizes, order = np.array([len(rows) for rows in members]), np.arange(len(members))
    cells = samples // _CALLS_PER_VALUE + 1 if is_rare else samples  # they are never unpacked
    _check_sizes(sets, sizes, lookup, samples, MAX_SET_VALUES // cells)
    if by_chromosome:
        codes = study.genome.canonical_column(lookup.labels["CHR"])[1]
        order = np.argsort([codes[rows[0]] if len(rows) else -1 for rows in members], kind="stable")
    per_task = max(1, min(_VALUES_PER_TASK // cells, _MOST_PER_TASK, sizes.sum() // _MIN_TASKS))
    tasks = np.split(order, np.flatnonzero(np.diff(np.cumsum(sizes[order]) // per_task)) + 1)
    chosen = [[members[index] for index in task] for task in tasks]
    features = lookup.pick([np.unique(np.concatenate(rows)) for rows in chosen])
    labels = (sets.labels.take(task).append_column(ROW, [task]) for task in tasks)
    return list(map(SetBlock, labels, chosen, features))


def _check_sizes(sets: Sets, sizes: np.ndarray, lookup: Lookup, samples: int, most: int) -> None:
    if not sizes.any():
        names = lookup.labels[name_column(lookup.labels)][:3].to_pylist()
        raise InputError(
            f"No set of {sets.origin} holds any of the features, which are named like "
            f"{listing(names)}. Give SET FEATURE on each line, or intervals of the same build."
        )
    if sizes.max() > (most := min(MAX_SET_SIZE, most)):
        raise InputError(
            f"The set '{sets.names[np.argmax(sizes)]}' has {sizes.max():,} features; with "
            f"{samples:,} samples the limit is {most:,}. Split it, or name the features to keep "
            "with --extract: the limit applies before the filters on frequency and missingness."
        )


class Place(NamedTuple):
    """A feature's null model, and where it stands among a block's batches."""

    model: str
    batch: int
    row: int


@dataclass(frozen=True)
class SetTest:
    """Only sets whose log p is below `shape_below` can be top hits."""

    group: TraitGroup
    is_genotype: bool
    thresholds: Thresholds
    shape_below: float
    columns: Sequence[str] = ("SIZE", *OF_EVERY_TEST)

    def run(self, units: SetBatch, ledgers: Sequence[Ledger]) -> Iterator[Tested]:
        present, names = self.present(units, lost := Counter[str]())
        fitted = {trait: _SetFits(list(map(len, present))) for trait in self.group.fitters}
        for index in np.argsort(names, kind="stable").tolist():
            models = self.group.models(names[index])
            columns = self._columns(units.features, present[index], models.view)
            for trait, model in models.by_trait.items():
                ledgers[trait].serve(names[index], model.summary, 1)
                fitted[trait].add(index, model, columns)
                if model.diploid:
                    own = self._columns(units.features, present[index], model.diploid.view)
                    fitted[trait].diploid[index] = _fit(model.diploid, own)
        for trait, fits in fitted.items():
            ledgers[trait].lose(lost)
            yield self.tested(trait, units, fits.statistics())

    def present(self, units: SetBatch, lost: Counter[str]) -> tuple[list[list[Place]], list[str]]:
        """Each set's features that pass the thresholds, and the name of its models."""
        places = self._places(units.features, lost)
        present = [
            [places[row] for row in rows.tolist() if row in places] for rows in units.members
        ]
        return present, [self.group.common_name({p.model for p in own}) for own in present]

    def tested(self, trait: int, units: SetBatch, statistics: Statistics) -> Tested:
        candidates = np.flatnonzero(statistics[KEY] <= self.shape_below).tolist()
        return Tested(trait, units.labels, statistics, dict.fromkeys(candidates, "null"))

    def _places(self, features: list[Batch], lost: Counter[str]) -> dict[int, Place]:
        """By ROW, for the features that pass the thresholds."""
        places: dict[int, Place] = {}
        for number, batch in enumerate(features):
            at = {row: at for at, row in enumerate(batch.labels[ROW].to_pylist())}
            for name, part in self.group.parts(batch):
                passing = observe(part, self.group.view(name), self.thresholds, lost).batch
                rows = passing.labels[ROW].to_pylist()
                places |= {row: Place(name, number, at[row]) for row in rows}
        return places

    def _columns(
        self, features: list[Batch], places: list[Place], view: SampleView
    ) -> Members | None:
        if not places or not len(view):
            return None
        rows: dict[int, list[int]] = {}
        for place in places:
            rows.setdefault(place.batch, []).append(place.row)
        values = np.concatenate(
            [view.dense(features[i].values[np.array(rows[i])]) for i in sorted(rows)]
        )
        return feature_columns(values, self.is_genotype)


class _SetFits:
    """One trait's. `diploid` has the fits for P_NONLIN where some samples have one copy."""

    def __init__(self, sizes: list[int]) -> None:
        self._fits: list[SetFit | None] = [None] * len(sizes)
        self._counts = {"SIZE": np.array(sizes), "N": np.full(len(sizes), np.nan)}
        self._untested = np.zeros(len(sizes), np.int8)
        self.diploid: dict[int, SetFit | None] = {}

    def add(self, index: int, model: TraitModel, columns: Members | None) -> None:
        self._untested[index] = model.untested
        if columns and model.scanner:
            self._fits[index] = _fit(model, columns)
            for name, view in {"N": model.view, **model.counted}.items():
                self._counts.setdefault(name, np.full(len(self._fits), np.nan))[index] = len(view)

    def statistics(self) -> Statistics:
        statistics = test_sets(self._fits) | self._counts
        curves = test_sets(self.diploid.values())["LOG_P_NONLIN"]
        statistics["LOG_P_NONLIN"][list(self.diploid)] = curves
        np.copyto(statistics["STATUS"], self._untested, where=np.isnan(statistics["N"]))
        statistics["STATUS"][statistics["SIZE"] == 0] = Status.empty
        return statistics | {KEY: sort_key(statistics[KEY])}


def _fit(model: TraitModel, columns: Members | None) -> SetFit | None:
    if columns is None or model.scanner is None:
        return None
    members = columns._replace(curves=None) if model.scanner.line_only else columns
    return fit_set(model.scanner.model, members)
