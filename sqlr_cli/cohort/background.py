"""The panel of a study's autosomal variants."""

import contextlib
import copy
import functools
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.call_layout import CallLayout
from sqlr_cli.algebra.components import principal_components
from sqlr_cli.algebra.panel import Panel
from sqlr_cli.execution.threads import map_in_order
from sqlr_cli.kernels.calls import pack, take_samples
from sqlr_cli.kernels.quads import BLOCK
from sqlr_cli.messages.errors import InputError
from sqlr_cli.messages.wording import counted
from sqlr_cli.readers.lookup import Lookup
from sqlr_cli.readers.selection import Selection
from sqlr_cli.readers.source import ROW, Batch, Encoding, Readable, Source

log = logging.getLogger("sqlr")

COMMON = 0.01  # a minor allele frequency
MOST_VARIANTS = 1_000_000  # evenly spaced; more would add nothing but time
_MOST_APART = 40  # autosomes that are left out one by one; a dog has 38
_GROUPS = 30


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

    def thinned(self, most: int) -> "Background":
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

    @contextlib.contextmanager
    def panel(self, positions: np.ndarray, least_frequency: float = COMMON) -> Iterator[Panel]:
        """Of the samples at these positions, in this order. Dosages become the nearest calls."""
        (lookup, blocks), group_of = self._listed, self._grouped[1]
        numbers = np.flatnonzero(group_of >= 0)[:: max(1, -(-self.variants // self._most))]
        read = functools.partial(_common_calls, positions, least_frequency, self._passing)
        parts = map_in_order(read, lookup.pick(np.array_split(numbers, blocks)))
        with contextlib.closing(Panel(len(positions), self._folder)) as panel:
            waiting: dict[int, _Calls] = {}
            for part in (part for parts in parts for part in parts):
                for group in np.unique(group_of[part.numbers]).tolist():
                    own = part.take(group_of[part.numbers] == group).after(waiting.get(group))
                    whole = len(own.numbers) // BLOCK * BLOCK
                    panel.append(own.calls[:whole], own.frequency[:whole], group)
                    waiting[group] = own.take(np.arange(whole, len(own.numbers)))
            for group, rest in waiting.items():
                panel.append(rest.calls, rest.frequency, group)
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


@dataclass(frozen=True)
class _Calls:
    numbers: np.ndarray
    calls: np.ndarray
    frequency: np.ndarray

    def take(self, rows: np.ndarray) -> "_Calls":
        return _Calls(self.numbers[rows], self.calls[rows], self.frequency[rows])

    def after(self, other: "_Calls | None") -> "_Calls":
        if other is None:
            return self
        return _Calls(*map(np.concatenate, zip(vars(other).values(), vars(self).values())))


def _common_calls(
    positions: np.ndarray, least: float, passing: Callable[[Batch], Batch] | None, block: Readable
) -> list[_Calls]:
    layout, parts = CallLayout(np.arange(len(positions)), len(positions)), []
    for batch in block.read(Counter()):
        batch = passing(batch) if passing else batch
        counts = layout.count(calls := take_samples(_hard_calls(batch), positions))
        frequency = counts.alleles / np.maximum(2 * counts.n, 1)
        varies = np.max([counts.het, counts.hom, counts.n - counts.het - counts.hom], 0) < counts.n
        kept = varies & (np.minimum(frequency, 1 - frequency) >= least)
        parts.append(_Calls(batch.labels[ROW].to_numpy(), calls, frequency).take(kept))
    return parts


def _hard_calls(batch: Batch) -> np.ndarray:
    if batch.encoding is Encoding.CALLS:
        return batch.values
    return pack(np.rint(np.nan_to_num(batch.values, nan=-1)))
