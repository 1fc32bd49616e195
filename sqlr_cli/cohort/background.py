"""The panel of a study's autosomal variants.

Its algebra is imported when it is needed, since it loads kernels of its own.
"""

import contextlib
import copy
import functools
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sqlr_cli.messages.errors import InputError
from sqlr_cli.messages.wording import counted
from sqlr_cli.readers.lookup import Lookup
from sqlr_cli.readers.selection import Selection
from sqlr_cli.readers.source import Batch, Source

if TYPE_CHECKING:
    from sqlr_cli.algebra.panel import Panel

log = logging.getLogger("sqlr")

COMMON = 0.01  # a minor allele frequency
MOST_VARIANTS = 1_000_000  # evenly spaced; more would add nothing but time
_MOST_APART = 40  # autosomes that are left out one by one; a dog has 38
_GROUPS = 30
_MOST_OF_X = 2000

OpenPanel = contextlib.AbstractContextManager["Panel"]


@dataclass(frozen=True)
class Groups:
    """The autosomes that are left out together. `of_contig` gives places among the `names`."""

    names: list[str]
    of_contig: dict[str, int]


class Background:
    """Scratch files go into `folder`. `passing` may drop variants from each batch."""

    def __init__(
        self,
        source: Source,
        selection: Selection,
        folder: str | None,
        passing: Callable[[Batch], Batch] | None = None,
    ) -> None:
        self._source, self._selection, self._genome = source, selection, selection.genome
        self._folder, self._passing, self._most = folder, passing, MOST_VARIANTS

    def thinned(self, most: int) -> Background:
        """With at most so many variants, evenly spaced."""
        other = copy.copy(self)
        other._most, other._listed = min(most, self._most), self._listed
        return other

    @functools.cached_property
    def _listed(self) -> tuple[Lookup, int]:
        catalogue = self._source.catalogue(self._selection)
        if not len(lookup := Lookup(catalogue)):
            raise InputError("The genotypes have no variant left. Check the files and the filters.")
        return lookup, len(catalogue.blocks)

    @functools.cached_property
    def _grouped(self) -> tuple[Groups, np.ndarray]:
        """Also each variant's group, or -1. Unplaced variants serve where there are no others."""
        names, codes = self._genome.canonical_column(self._listed[0].labels["CHR"])
        sizes = Counter[str]()
        for name, size in zip(names.tolist(), np.bincount(codes).tolist()):
            sizes[name] += size
        autosomes = {name: n for name, n in sizes.items() if self._genome.is_autosome(name)}
        groups = _in_groups(autosomes or {"0": 1})
        return groups, np.array([groups.of_contig.get(name, -1) for name in names.tolist()])[codes]

    @property
    def groups(self) -> Groups:
        return self._grouped[0]

    @property
    def variants(self) -> int:
        return int(np.count_nonzero(self._grouped[1] >= 0))

    def in_id_order(self, positions: np.ndarray) -> np.ndarray:
        """The distinct samples, in an order that no file's order affects."""
        distinct = np.unique(positions)
        return distinct[self._source.samples.take(distinct).id_order]

    def components(self, positions: np.ndarray, count: int) -> np.ndarray:
        """Of these samples, as rows that have a place for each of the source's."""
        from sqlr_cli.algebra.components import principal_components

        with self.panel(people := self.in_id_order(positions)) as panel:
            log.info(f"Finding principal components in {counted(len(panel), 'variant')}.")
            found = principal_components(panel, count).vectors if len(panel) else ()
        if len(found) < count:
            raise InputError(
                f"--pcs {count}: the {len(people):,} samples and the {len(panel):,} common "
                f"autosomal variants have only {len(found):,} components."
            )
        rows = np.zeros((count, len(self._source.samples)), np.float32)
        rows[:, people] = found
        return rows

    def panel(self, positions: np.ndarray, least_frequency: float = COMMON) -> OpenPanel:
        """Of the samples at these positions, in this order. Dosages become the nearest calls."""
        return self._panel(positions, least_frequency, self._grouped[1], self._most)

    def panel_of_x(self, positions: np.ndarray) -> OpenPanel:
        """A few variants of the contigs that are like X, if there are any."""
        names, codes = self._genome.canonical_column(self._listed[0].labels["CHR"])
        groups = np.array([self._genome.is_like_x(name) - 1 for name in names.tolist()])
        return self._panel(positions, COMMON, groups[codes], _MOST_OF_X)

    @contextlib.contextmanager
    def _panel(
        self, positions: np.ndarray, least_frequency: float, group_of: np.ndarray, most: int
    ) -> Iterator[Panel]:
        from sqlr_cli.algebra.panel import Panel
        from sqlr_cli.cohort.panels import Wanted, fill_panel

        (lookup, count), numbers = self._listed, np.flatnonzero(group_of >= 0)
        blocks = lookup.pick(np.array_split(numbers[:: max(1, -(-len(numbers) // most))], count))
        with contextlib.closing(Panel(len(positions), self._folder)) as panel:
            fill_panel(panel, blocks, group_of, Wanted(positions, least_frequency, self._passing))
            yield panel


def _in_groups(sizes: dict[str, int]) -> Groups:
    """Many contigs are joined with their neighbours in the file, which may well be linked."""
    contigs, counts = list(sizes), np.array(list(sizes.values()))
    middles = (np.cumsum(counts) - counts / 2) * _GROUPS // counts.sum()
    keys = np.arange(len(contigs)) if len(contigs) <= _MOST_APART else middles
    _, firsts, places, members = np.unique(keys, True, True, True)
    names = [
        contigs[first] + f" to {contigs[first + count - 1]}" * (count > 1)
        for first, count in zip(firsts.tolist(), members.tolist())
    ]
    return Groups(names, dict(zip(contigs, places.tolist())))
