"""Traits that have the same samples and covariates, and so share the work on each batch."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sqlr_cli.algebra.genotype_sieve import GenotypeSieve
from sqlr_cli.algebra.view import SampleView
from sqlr_cli.association.adjustments.base import MAIN, SHALLOW
from sqlr_cli.association.fitters import Fitter, TraitModel
from sqlr_cli.execution.threads import map_in_order
from sqlr_cli.readers.source import IS_SHALLOW, Batch

MOST_TRAITS = 48  # in a group; a batch's sums for all of them are in memory at once
_MOST_BULKY = 6


@dataclass(frozen=True)
class GroupModels:
    """Each trait's model on one chromosome. `sieve` sums genotypes for them all, if they can be."""

    view: SampleView
    by_trait: dict[int, TraitModel]
    sieve: GenotypeSieve | None = None


class TraitGroup:
    """`fitters` go by the traits' numbers in the run. `chromosomes` may occur among the features.

    The main models are fitted at once, so that workers share them. Any others are fitted by the
    worker that meets their chromosome. A group that `takes_turns` has models too large to be held
    beside those of other groups.
    """

    def __init__(
        self, fitters: dict[int, Fitter], chromosomes: set[str], sums: bool, takes_turns: bool
    ) -> None:
        self.fitters, self._sums = fitters, sums
        self._has_sex_linked = any(map(self._first.genome.is_sex_linked, chromosomes))
        self.by_chromosome, self.takes_turns = self._first.adjustment.by_chromosome, takes_turns
        self._models = {MAIN: (main := self._fit(MAIN))}
        self.summaries = {trait: model.summary for trait, model in main.by_trait.items()}
        self.counted = {trait: list(model.counted) for trait, model in main.by_trait.items()}
        if self.by_chromosome:
            self._models = {}  # few features need them
            self.fitters = {trait: f.beside(self.summaries[trait]) for trait, f in fitters.items()}

    @property
    def _first(self) -> Fitter:
        return next(iter(self.fitters.values()))

    @property
    def has_modifier(self) -> bool:
        return self._first.cohort.modifier is not None

    def models(self, name: str = MAIN) -> GroupModels:
        if name not in self._models:
            # Features come chromosome by chromosome, so one beside the main one is enough.
            self._models = {MAIN: self._models[MAIN]} if MAIN in self._models else {}
            self._models[name] = self._fit(name)
        return self._models[name]

    def end_turn(self) -> None:
        self._models = {}

    def view(self, name: str) -> SampleView:
        """The samples of these models, which need not be fitted for that."""
        models = self._models.get(name)
        return models.view if models else self._first.view(self._first.context(name))

    def _fit(self, name: str) -> GroupModels:
        context = self._first.context(name)
        shared = self._first.shared(context, name)
        fitted = map_in_order(
            lambda fitter: fitter.fit(name, shared, context if fitter is self._first else None),
            self.fitters.values(),
        )
        by_trait, view = dict(zip(self.fitters, fitted)), self._first.view(context)
        summed = {
            trait: model.scanner.summands
            for trait, model in by_trait.items()
            if self._sums and model.scanner and model.scanner.sums_genotypes
        }
        return GroupModels(view, by_trait, GenotypeSieve(summed, view.layout) if summed else None)

    def names(self, batch: Batch) -> np.ndarray:
        """The name of each feature's models."""
        if IS_SHALLOW in batch.labels.column_names:
            return np.where(batch.labels[IS_SHALLOW].to_numpy(), SHALLOW, MAIN)
        if not self._has_sex_linked and not self.by_chromosome:
            return np.full(len(batch), MAIN)
        return self.names_of(batch.labels["CHR"])

    def names_of(self, chromosomes: pa.ChunkedArray) -> np.ndarray:
        names, codes = self._first.genome.canonical_column(chromosomes)
        return np.array([*map(self._first.model_name, names.tolist())], str)[codes]

    def parts(self, batch: Batch) -> Iterator[tuple[str, Batch]]:
        """A batch, divided by the name of its models."""
        names = self.names(batch)
        for name in dict.fromkeys(names[np.r_[True, names[1:] != names[:-1]]].tolist()):
            yield name, batch.take(np.flatnonzero(names == name))

    def common_name(self, names: Iterable[str]) -> str:
        return self._first.common_name(names)


def grouped(fitters: Sequence[Fitter], most: int) -> list[dict[int, Fitter]]:
    alike: dict[tuple[object, ...], list[int]] = {}
    for trait, fitter in enumerate(fitters):
        cohort, own = fitter.cohort, None if fitter.adjustment.is_shared else trait
        # Of a sample's several rows, two traits may lack different ones.
        columns = (*cohort.groups, *cohort.covariates) if cohort.groups else ()
        rows = (values.tobytes() for values in (cohort.positions, *(c.values for c in columns)))
        key = own, *rows, *(covariate.name for covariate in cohort.covariates)
        alike.setdefault(key, []).append(trait)
    groups: list[dict[int, Fitter]] = []
    for traits in alike.values():
        size = min(most, _MOST_BULKY) if fitters[traits[0]].adjustment.is_bulky else most
        groups += [
            {t: fitters[t] for t in traits[i : i + size]} for i in range(0, len(traits), size)
        ]
    return groups
