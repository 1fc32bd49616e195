"""Every gene against the variants outside its window. Only the pairs under a threshold are kept.

Most genes need no more than normal scores, and take that short cut. A pair that could be a finding
gets its gene's full model all the same.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sqlr_cli.algebra.status import Status
from sqlr_cli.algebra.variant_frames import VariantFrames, in_tiles, no_maxima
from sqlr_cli.association.protocol import Ledger, Tested
from sqlr_cli.association.qtl.common import (
    Pairs,
    Setting,
    count_model,
    frames_of,
    probes_of,
)
from sqlr_cli.association.qtl.gene_models import Gene, GeneModels, in_parts, test_pairs
from sqlr_cli.association.qtl.rough import Residuals, depth_of
from sqlr_cli.association.qtl.units import GeneBlock, Variants
from sqlr_cli.results.genes import PAIR_COLUMNS
from sqlr_cli.results.record import GeneCounts

NOTABLE = 1e-7
_SEGMENT = 64  # variants
_MOST_PAIRS, _MOST_GENOTYPES = 1 << 20, 1 << 25  # that wait for their exact tests


@dataclass(frozen=True)
class TransTest:
    setting: Setting
    columns: Sequence[str] = PAIR_COLUMNS

    def run(self, units: GeneBlock, ledgers: Sequence[Ledger]) -> Iterator[Tested]:
        setting, models, sweep = self.setting, self.setting.models(units.model), None
        if not models.context.cohort.is_testable:
            ledgers[0].lose({"too few samples": units.variants.size * (units.counts_from < 0)})
            return
        for batch in setting.passing(units, ledgers[0]):
            variants = Variants([batch], models.view, setting.contigs)
            sweep = sweep or _Sweep(units, setting, models, probes_of(variants, models))
            yield from sweep.add(variants)
        if sweep:
            yield from sweep.confirmed()
            ledgers[0].count(sweep.counts)


class _Sweep:
    """It holds the candidates, as (gene, variant, whether notable), with their variants."""

    def __init__(
        self, block: GeneBlock, setting: Setting, models: GeneModels, probes: VariantFrames | None
    ) -> None:
        (names, values), self._models, self.counts = block.outcomes(), models, GeneCounts()
        self._pairs, self._genes = Pairs(block, names, setting, 0), dict[int, Gene]()
        if residuals := list(self._fit(values, probes, block.counts_genes)):
            self._residuals = Residuals.joined(residuals)
            self._tiles = in_tiles(self._residuals.scores)
            self._least = self._residuals.within_reach(depth_of(setting.log_pfilter))
            self._notable = self._residuals.within_reach(depth_of(np.log(NOTABLE)))
        self._rows = np.array([*self._genes], int)
        starts, ends = (np.repeat(x, list(map(len, block.rows)))[self._rows] for x in block.ends())
        self._lows, self._highs = starts - setting.window, ends + setting.window
        self._candidates: list[np.ndarray] = []
        self._held: list[tuple[pa.Table, np.ndarray, np.ndarray]] = []
        self._variants = self._waiting = 0

    def _fit(
        self, values: np.ndarray, probes: VariantFrames | None, counts: bool
    ) -> Iterator[Residuals]:
        models, holds = self._models, self._models.can_hold(len(values))
        for row, own in enumerate(values):
            model = models.fit(own, is_quick=True)
            self.counts += count_model(model, models) if counts else GeneCounts()
            if not isinstance(model, Status) and model.scanner:
                self._genes[row] = Gene(models, own, model if holds else None, is_quick=True)
                yield Residuals.of(model, model.scanner.model.sqlr.design, probes)

    def add(self, variants: Variants) -> Iterator[Tested]:
        for rows, frames in frames_of(variants, self._models) if self._genes else ():
            places = variants.places[rows]
            self._count_pairs(places[frames.varies])
            if found := list(self._within_reach(frames, places)):
                self._hold(np.hstack(found), variants, rows.start)
            genotypes = self._variants * len(self._models.view)
            if self._waiting > _MOST_PAIRS or genotypes > _MOST_GENOTYPES:
                yield from self.confirmed()

    def _count_pairs(self, places: np.ndarray) -> None:
        inside = np.searchsorted(places, self._highs, "right") - np.searchsorted(places, self._lows)
        self.counts += GeneCounts(pairs=len(places) * len(inside) - int(inside.sum()))

    def _within_reach(self, frames: VariantFrames, places: np.ndarray) -> Iterator[np.ndarray]:
        segments = np.arange(len(frames)) // _SEGMENT
        frames.raise_maxima(
            self._tiles, segments, maxima := no_maxima(segments[-1] + 1, self._tiles)
        )
        for segment, bounds in enumerate(self._residuals.bounds(maxima)):
            if len(genes := np.flatnonzero(bounds >= self._least)):
                rows = slice(segment * _SEGMENT, (segment + 1) * _SEGMENT)
                depths, own = self._residuals.take(genes).depths(frames, rows)[0], places[rows]
                is_outside = (own < self._lows[genes, None]) | (own > self._highs[genes, None])
                i, j = np.nonzero(is_outside & (depths >= np.maximum(self._least[genes, None], 0)))
                yield np.array([genes[i], rows.start + j, depths[i, j] >= self._notable[genes[i]]])

    def _hold(self, candidates: np.ndarray, variants: Variants, first: int) -> None:
        rows, numbers = np.unique(first + candidates[1], return_inverse=True)
        candidates[1] = self._variants + numbers
        self._candidates.append(candidates)
        self._held.append(
            (variants.labels.take(rows), variants.places[rows], variants.dosages(rows))
        )
        self._variants, self._waiting = self._variants + len(rows), self._waiting + len(numbers)

    def confirmed(self) -> Iterator[Tested]:
        if not self._waiting:
            return
        (genes, variants, is_notable), (labels, *held) = (
            np.hstack(self._candidates),
            zip(*self._held),
        )
        places, dosages = map(np.concatenate, held)
        self._candidates, self._held, self._variants, self._waiting = [], [], 0, 0
        order = np.argsort(keys := 2 * genes + is_notable, kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            gene = self._genes[row := int(self._rows[genes[own[0]]])]
            model = (Gene(gene.models, gene.values, None) if is_notable[own[0]] else gene).model()
            for part in in_parts(variants[own], dosages.shape[1]):
                self._pairs.add(row, part, test_pairs(model, dosages[part]))
        yield from self._pairs.taken(pa.concat_tables(labels), places)
