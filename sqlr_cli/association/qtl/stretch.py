"""One pass over the windows of neighbouring genes: rough depths, and the null draws' maxima."""

from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.null_draws import Laws, NullDraws
from sqlr_cli.algebra.status import Status
from sqlr_cli.algebra.variant_frames import VariantFrames, no_maxima
from sqlr_cli.association.qtl.common import count_model, frames_of, probes_of
from sqlr_cli.association.qtl.gene_models import Gene, GeneModels
from sqlr_cli.association.qtl.leads import is_nearly_normal
from sqlr_cli.association.qtl.rough import Residuals
from sqlr_cli.association.qtl.units import GeneBlock, Variants
from sqlr_cli.results.record import FAR_FROM_NORMAL, GeneCounts


@dataclass(frozen=True)
class Outcome:
    """A `row` of the block, of the gene `owner`. `depths` are [test, variant].

    The tests are SQLR, the F-test, and SQLR's line, which confirms that unless it `is_normal`.
    """

    row: int
    owner: int
    gene: Gene
    is_normal: bool
    sqlr: Residuals
    linear: Residuals
    depths: np.ndarray


class Stretch:
    """For each gene: its window among the variants, its testable rows, and why it may have none.

    The windows' ends divide the variants into segments, and a window's maximum is that of those.
    """

    def __init__(
        self,
        block: GeneBlock,
        values: np.ndarray,
        variants: Variants,
        models: GeneModels,
        draws: NullDraws,
        window: int,
    ) -> None:
        self.variants, self._models, self._draws = variants, models, draws
        starts, ends = block.ends()
        self._firsts = np.searchsorted(variants.places, starts - window)
        self._stops = np.searchsorted(variants.places, ends + window, "right")
        self.windows = list(map(slice, self._firsts.tolist(), self._stops.tolist()))
        self.counts, self.statuses = GeneCounts(), [Status.empty] * len(starts)
        self.outcomes: list[list[Outcome]] = [[] for _ in starts]
        self._fit(values, np.repeat(np.arange(len(starts)), list(map(len, block.rows))))
        self._cuts = np.unique([0, *self._firsts, *self._stops])
        self._maxima = no_maxima(len(self._cuts), draws.tiles)
        self._varies = np.zeros(len(variants), bool)
        self._sweep([own for outcomes in self.outcomes for own in outcomes])

    def tests(self, gene: int) -> int:
        return int(np.count_nonzero(self._varies[self.windows[gene]]))

    def laws(self, gene: int) -> Laws:
        first, stop = np.searchsorted(self._cuts, [self._firsts[gene], self._stops[gene]])
        return self._draws.laws(self._maxima[first:stop].max(axis=0), self.tests(gene))

    def _fit(self, values: np.ndarray, owners: np.ndarray) -> None:
        models, probes = self._models, probes_of(self.variants, self._models)
        holds, sizes = models.can_hold(len(values)), self._stops - self._firsts
        for row, owner in enumerate(owners.tolist()):
            model = models.fit(values[row]) if sizes[owner] else Status.empty
            self.counts += count_model(model, models)
            if isinstance(model, Status):
                self.statuses[owner] = model
                continue
            assert model.scanner is not None
            null, is_normal = model.scanner.model, is_nearly_normal(model)
            self.counts += GeneCounts(models={FAR_FROM_NORMAL: not is_normal})
            sqlr = Residuals.of(model, null.sqlr.design, probes)
            linear = Residuals.of(model, null.linear.design, probes)
            gene, depths = Gene(models, values[row], model if holds else None), (3, sizes[owner])
            own = Outcome(row, owner, gene, is_normal, sqlr, linear, np.empty(depths, np.float32))
            self.outcomes[owner].append(own)

    def _sweep(self, outcomes: list[Outcome]) -> None:
        owners = np.array([own.owner for own in outcomes], int)
        parts = [[own.sqlr for own in outcomes], [own.linear for own in outcomes]]
        tests = list(map(Residuals.joined, filter(None, parts)))
        for rows, frames in frames_of(self.variants, self._models):
            self._varies[rows] = frames.varies
            near = (self._firsts[owners] < rows.stop) & (self._stops[owners] > rows.start)
            if len(active := np.flatnonzero(near)):
                segments = np.searchsorted(self._cuts, np.arange(rows.start, rows.stop), "right")
                frames.raise_maxima(self._draws.tiles, segments - 1, self._maxima)
                self._fill(
                    [outcomes[i] for i in active], [t.take(active) for t in tests], rows, frames
                )
        self.counts += GeneCounts(pairs=sum(map(self.tests, owners)))

    def _fill(
        self, outcomes: list[Outcome], tests: list[Residuals], rows: slice, frames: VariantFrames
    ) -> None:
        (sqlr, line), linear = (test.depths(frames, slice(None)) for test in tests)
        found = [sqlr, linear[1], line]
        for outcome, depths in zip(outcomes, np.stack(found, axis=1)):
            window = self.windows[outcome.owner]
            first, stop = max(window.start, rows.start), min(window.stop, rows.stop)
            part = depths[:, first - rows.start : stop - rows.start]
            outcome.depths[:, first - window.start : stop - window.start] = part
