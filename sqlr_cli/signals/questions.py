"""The tasks of `sqlr loci`: a chromosome's hits, a gene's window, or variants tested together."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sqlr_cli.association.fitters import Fitter
from sqlr_cli.signals.conditioning import Conditioner
from sqlr_cli.signals.findings import Finding, Unit, describe
from sqlr_cli.signals.grouping import Atlas, Locus, find_loci
from sqlr_cli.signals.search import Search


@dataclass(frozen=True)
class Question:
    """About one trait, under its models of one name. Variants are numbers in the lookup.

    The `hits` come best first, and further signals need a log p within the `bound`. A gene has its
    `values` for the cohort's rows.
    """

    owner: dict[str, str]
    trait: int
    model: str
    bound: float
    hits: np.ndarray
    values: np.ndarray | None = None

    def answer(self, atlas: Atlas, conditioner: Conditioner) -> list[Finding | None]:
        """None stands for a locus that is not significant now."""
        loci = find_loci(self.hits, atlas, conditioner, self.bound)
        return [describe(locus, self.owner) if locus.signals else None for locus in loci]


@dataclass(frozen=True, kw_only=True)
class OfWindow(Question):
    """A gene that is known to have a signal in its window."""

    window: np.ndarray

    def answer(self, atlas: Atlas, conditioner: Conditioner) -> list[Finding | None]:
        search = atlas.search(atlas.region(self.window, conditioner), conditioner)
        if not len(search.region) or (lead := search.best([], _places(search, self.hits))) is None:
            return [None]
        return [describe(Locus(search, search.stepwise([lead], self.bound), self.hits), self.owner)]


@dataclass(frozen=True, kw_only=True)
class OfSet(Question):
    """Its hits are the members. The best of them is a signal, whatever its own p-value."""

    max_maf: float | None = None

    def answer(self, atlas: Atlas, conditioner: Conditioner) -> list[Finding | None]:
        search = _around(self.hits, atlas, conditioner)
        members = _places(search, self.hits)
        if members and (most := self.max_maf) is not None:
            frequencies = search.region.minor_frequencies()
            members = [member for member in members if 0 < frequencies[member] <= most + 1e-9]
        if not members:
            return [None]
        lead = min(members, key=lambda member: search.rough().log_p[member])
        best = search.best([], [lead])
        bound = self.bound - math.log(len(search.region))  # a variant is one of many
        lead = best if best is not None and search.log_p(best) <= bound else lead
        signals = search.stepwise([lead], bound)
        unit = Unit(members, signals[:1], self.max_maf is not None)
        return [describe(Locus(search, signals, self.hits), self.owner, unit)]


@dataclass(frozen=True, kw_only=True)
class GivenOthers(Question):
    """Its hits are the signals already. Those that were `bent` may interact with the rest."""

    bent: np.ndarray

    def answer(self, atlas: Atlas, conditioner: Conditioner) -> list[Finding | None]:
        search = _around(self.hits, atlas, conditioner)
        if not (signals := _places(search, self.hits)):
            return [None]
        unit = Unit(signals, _places(search, self.bent)) if len(signals) > 1 else None
        return [describe(Locus(search, signals, self.hits), self.owner, unit)]


def _around(hits: np.ndarray, atlas: Atlas, conditioner: Conditioner) -> Search:
    return atlas.search(atlas.region(atlas.around(hits, 20), conditioner), conditioner)


def _places(search: Search, numbers: np.ndarray) -> list[int]:
    """In the region, of those that it has."""
    known = {number: place for place, number in enumerate(search.region.numbers.tolist())}
    return [known[number] for number in numbers.tolist() if number in known]


@dataclass
class Answerer:
    """`fitters` go by the traits' numbers."""

    atlas: Atlas
    fitters: Sequence[Fitter]
    _last: dict[tuple[int, str], Conditioner] = field(default_factory=dict)

    def __call__(self, task: tuple[int, Question]) -> tuple[int, list[Finding | None]]:
        number, question = task
        conditioner = self._conditioner(question)
        is_fitted = conditioner.model.scanner is not None
        return number, question.answer(self.atlas, conditioner) if is_fitted else [None]

    def _conditioner(self, question: Question) -> Conditioner:
        fitter, key = self.fitters[question.trait], (question.trait, question.model)
        if (values := question.values) is not None:
            cohort = fitter.cohort.with_values(values).without(np.isnan(values), "missing")
            return Conditioner(dataclasses.replace(fitter, cohort=cohort.adjusted_for()), key[1])
        if key not in self._last:
            self._last = {key: Conditioner(fitter, question.model)}
        return self._last[key]
