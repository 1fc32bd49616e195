"""Hits, grouped into loci. A locus takes in every run of hits that its signals explain."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.frequencies import Thresholds
from sqlr_cli.readers.lookup import Lookup
from sqlr_cli.readers.selection import Selection
from sqlr_cli.signals.conditioning import Conditioner
from sqlr_cli.signals.region import Region
from sqlr_cli.signals.search import Search

_REACH = 50_000_000  # bases, over which one locus may cast its shadow
_SPARSE_NEIGHBOURS = 40  # on either side; on a sparse map, LD reaches beyond any window
_LINKED, _CLEAR_LINK = 0.1, 20.0  # an r^2, and as a chi-square
_STANDING = 3  # hits that stand for a run
_EXPLAINED, _WEAKENED = 0.5, 0.85  # what is left of a log p


@dataclass(frozen=True)
class Atlas:
    """All the variants, with their `places` on one axis. Signals must pass the `selection`."""

    lookup: Lookup
    places: np.ndarray
    order: np.ndarray
    sorted_places: np.ndarray
    selection: Selection
    thresholds: Thresholds
    window: int

    def between(self, low: int, high: int, more: int = 0) -> np.ndarray:
        first, stop = np.searchsorted(self.sorted_places, [low, high + 1])
        found = self.order[max(first - more, 0) : stop + more]
        return found[np.abs(self.places[found] - np.clip(self.places[found], low, high)) < _REACH]

    def around(self, numbers: np.ndarray, more: int = 0) -> np.ndarray:
        """Within the window of any run of these variants."""
        runs = (self.places[run] for run in self.runs(numbers))
        spans = (self.between(x.min() - self.window, x.max() + self.window, more) for x in runs)
        return np.unique(np.concatenate([*spans]))

    def runs(self, numbers: np.ndarray) -> list[np.ndarray]:
        """Those whose windows touch. Each run keeps their order, and the runs go by their first."""
        order = np.argsort(self.places[numbers], kind="stable")
        cuts = np.flatnonzero(np.diff(self.places[numbers][order]) > 2 * self.window) + 1
        return [numbers[run] for run in sorted(map(np.sort, np.split(order, cuts)), key=min)]

    def region(self, numbers: np.ndarray, conditioner: Conditioner) -> Region:
        return Region.read(self.lookup, numbers, conditioner.model.view, self.thresholds)

    def search(self, region: Region, conditioner: Conditioner) -> Search:
        allowed = np.zeros(len(region), bool)
        allowed[self.selection.rows(region.labels, Counter())] = True
        return Search(conditioner, region, allowed)


@dataclass(frozen=True)
class Locus:
    """`signals` are variants of the search's region, and `hits` are numbers in the lookup."""

    search: Search
    signals: list[int]
    hits: np.ndarray

    @property
    def numbers(self) -> np.ndarray:
        return self.search.region.numbers


def find_loci(
    hits: np.ndarray, atlas: Atlas, conditioner: Conditioner, bound: float
) -> list[Locus]:
    """Of one chromosome's hits, the best first. A locus that is not significant has no signal."""
    runs, loci = atlas.runs(hits), list[Locus]()
    while runs:
        own = runs.pop(0)
        region = atlas.region(atlas.around(own), conditioner)
        while len(region):
            # Loci that share variants would each take the other's signals for their own.
            if touched := [x for x in loci if np.isin(x.numbers, region.numbers).any()]:
                loci = [x for x in loci if not any(x is other for other in touched)]
                more = [(x.hits, x.numbers) for x in touched]
            else:
                locus = _locus(own, region, atlas, conditioner, bound)
                shadows = _shadows(locus, runs, atlas, bound)
                more = [(runs[i], atlas.around(runs[i])) for i in shadows]
                more += [(own, linked) for linked in _linked_beyond(locus, atlas)]
                runs = [run for i, run in enumerate(runs) if i not in shadows]
            if not more:
                loci.append(locus)
                break
            own = hits[np.isin(hits, np.concatenate([own, *(x[0] for x in more)]))]
            numbers = np.concatenate([region.numbers, *(x[1] for x in more)])
            region = atlas.region(numbers, conditioner)
    return loci


def _locus(
    hits: np.ndarray, region: Region, atlas: Atlas, conditioner: Conditioner, bound: float
) -> Locus:
    search = atlas.search(region, conditioner)
    lead = search.best([], np.flatnonzero(region.numbers == hits[0]).tolist())
    if lead is None or search.log_p(lead) > bound * (1 - 1e-4):
        return Locus(search, [], hits)
    return Locus(search, search.stepwise([lead], bound), hits)


def _linked_beyond(locus: Locus, atlas: Atlas) -> Iterator[np.ndarray]:
    """For each signal that has any, the variants outside the locus that are in LD with it."""
    search, conditioner = locus.search, locus.search.conditioner
    for signal, place in zip(locus.signals, atlas.places[locus.numbers[locus.signals]]):
        beyond = np.setdiff1d(atlas.between(place, place, _SPARSE_NEIGHBOURS), locus.numbers)
        if len(beyond) and len(region := atlas.region(beyond, conditioner)):
            linkage = conditioner.linkage(region, search.region.dosages([signal])[0])
            is_linked = linkage > max(_LINKED, _CLEAR_LINK / len(conditioner.cohort))
            yield from [region.numbers[is_linked]] * bool(is_linked.any())


def _shadows(locus: Locus, runs: list[np.ndarray], atlas: Atlas, bound: float) -> list[int]:
    """The runs that the signals explain, or with which they are in LD."""
    search, centre = locus.search, atlas.places[locus.hits[0]]
    near = {i: run for i, run in enumerate(runs) if abs(atlas.places[run[0]] - centre) < _REACH}
    leading = [run[:_STANDING] for run in near.values()]
    if (
        not locus.signals
        or not near
        or not len(region := atlas.region(np.concatenate(leading), search.conditioner))
    ):
        return []
    columns = search.columns(locus.signals)
    before, after = (search.conditioner.rough(region, x).log_p for x in (columns[:0], columns))
    is_shadow = (after > _EXPLAINED * before) | ((after > bound) & (after > _WEAKENED * before))
    is_shadow |= np.isin(region.numbers, search.region.numbers)
    return [i for i, own in zip(near, leading) if is_shadow[np.isin(region.numbers, own)].any()]
