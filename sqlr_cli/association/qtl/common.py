"""What the tests of cis and of trans pairs share."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from sqlr_cli.algebra.frequencies import Thresholds
from sqlr_cli.algebra.genotype_sieve import Statistics
from sqlr_cli.algebra.status import Status
from sqlr_cli.algebra.variant_frames import VariantFrames, piece_size
from sqlr_cli.association.fitters import Fitter, TraitModel
from sqlr_cli.association.observed import observe
from sqlr_cli.association.protocol import Ledger, Tested
from sqlr_cli.association.qtl.gene_models import GeneModels, kinds_of
from sqlr_cli.association.qtl.units import (
    GeneBlock,
    Variants,
    are_on_one_contig,
    distances,
)
from sqlr_cli.readers.chromosomes import Contigs
from sqlr_cli.readers.source import ROW, Batch
from sqlr_cli.results.genes import PAIR_COLUMNS
from sqlr_cli.results.record import GeneCounts

_PROBES = 24


@dataclass
class Setting:
    """`columns` are as in `GeneModels`. The pairs up to `log_pfilter` are kept."""

    fitter: Fitter
    columns: np.ndarray
    contigs: Contigs
    thresholds: Thresholds
    window: int
    log_pfilter: float
    _models: dict[str, GeneModels] = field(default_factory=dict)

    def models(self, name: str) -> GeneModels:
        if name not in self._models:
            self._models = {name: GeneModels(self.fitter, name, self.columns)}
        return self._models[name]

    def passing(self, block: GeneBlock, ledger: Ledger) -> Iterator[Batch]:
        """The block's variants that pass the thresholds among all the samples used."""
        view = self.models(block.model).view
        for batch in block.variants.read(Counter()):
            places = self.contigs.places(batch.labels["CHR"], batch.labels["BP"])
            for is_counted in (False, True):
                if len(rows := np.flatnonzero((places >= block.counts_from) == is_counted)):
                    kept = observe(batch.take(rows), view, self.thresholds, lost := Counter[str]())
                    ledger.lose(lost if is_counted else {})
                    yield from filter(len, [kept.batch])


def frames_of(variants: Variants, models: GeneModels) -> Iterator[tuple[slice, VariantFrames]]:
    size = piece_size(len(models.view))
    for rows in (slice(at, min(at + size, len(variants))) for at in range(0, len(variants), size)):
        yield rows, VariantFrames(variants.dosages(rows), models.design, models.context.line_only)


def probes_of(variants: Variants, models: GeneModels) -> VariantFrames | None:
    """Some variants that stand for all, where the samples are correlated."""
    if models.design.whitening is None:
        return None
    rows = np.linspace(0, len(variants) - 1, _PROBES).astype(int)
    return VariantFrames(variants.dosages(rows), models.design)


def count_model(model: TraitModel | Status, models: GeneModels) -> GeneCounts:
    if isinstance(model, Status):
        return GeneCounts(untested={model.name: 1})
    return GeneCounts(1, models=dict.fromkeys(kinds_of(model, len(models.view)), 1))


class Pairs:
    """Rows of pairs, gathered gene by gene. `names` are the block's rows' own."""

    def __init__(self, block: GeneBlock, names: pa.Array, setting: Setting, outlet: int) -> None:
        self._block, self._names, self._setting, self._outlet = block, names, setting, outlet
        self._gene_of = np.repeat(np.arange(len(block.rows)), list(map(len, block.rows)))
        self._parts: list[tuple[np.ndarray, np.ndarray, Statistics]] = []
        self.waiting = self._given = 0

    def add(self, row: int, variants: np.ndarray, statistics: Statistics) -> None:
        """Without a filter, the pairs that could not be tested stay too."""
        kept = statistics["LOG_P"] <= self._setting.log_pfilter
        if (kept := kept | np.isinf(self._setting.log_pfilter)).any():
            own = {name: statistics[name][kept] for name in PAIR_COLUMNS}
            self._parts.append((np.full(np.count_nonzero(kept), row), variants[kept], own))
            self.waiting += len(self._parts[-1][0])

    def taken(self, labels: pa.Table, places: np.ndarray) -> Iterator[Tested]:
        """What has gathered. The `labels` and `places` are those of the variants."""
        if not self._parts:
            return
        *numbers, statistics = zip(*self._parts)
        rows, variants = map(np.concatenate, numbers)
        starts, ends = (end[self._gene_of[rows]] for end in self._block.ends())
        distance = distances(places[variants], starts, ends)
        table = labels.take(variants).add_column(0, "FEATURE", self._names.take(rows))
        table = table.append_column(
            "DISTANCE", pa.array(distance, mask=~are_on_one_contig(distance))
        )
        table = table.append_column(ROW, [np.arange(self._given, self._given + len(rows))])
        self._parts, self.waiting, self._given = [], 0, self._given + len(rows)
        yield Tested(self._outlet, table, joined(statistics), {})


def joined(parts: Sequence[Statistics]) -> Statistics:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
