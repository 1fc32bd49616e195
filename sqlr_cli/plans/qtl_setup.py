"""The blocks and the test of `sqlr qtl`."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from sqlr_cli.association.adjustments.base import MAIN
from sqlr_cli.association.fitters import Fitter
from sqlr_cli.association.observed import thresholds_of
from sqlr_cli.association.qtl.cis import CisTest
from sqlr_cli.association.qtl.common import Setting
from sqlr_cli.association.qtl.trans import TransTest
from sqlr_cli.association.qtl.units import GeneBlock
from sqlr_cli.cohort.genes import Genes, find_genes
from sqlr_cli.cohort.study import Study
from sqlr_cli.messages.errors import InputError
from sqlr_cli.messages.wording import SMALLEST_P, listing
from sqlr_cli.models.description import GENES, ModelSummary
from sqlr_cli.options.methods import LOCO
from sqlr_cli.options.requests import QtlRequest
from sqlr_cli.plans.reducers import KeepAll
from sqlr_cli.plans.scan_plan import Outlet
from sqlr_cli.plans.scan_setup import ScanSetup, fitters_of, listed_features
from sqlr_cli.readers.chromosomes import Contigs
from sqlr_cli.readers.lookup import Lookup
from sqlr_cli.readers.source import ROW, Readable
from sqlr_cli.results.genes import PAIR_COLUMNS
from sqlr_cli.results.record import GeneCounts

_MOST_CIS_ROWS, _MOST_TRANS_ROWS = 512, 5000  # in a block
_MOST_GENOTYPES, _MOST_PAIRS = 1 << 25, 1 << 24  # in a block, unless one window has more
_WINDOWS_IN_A_BLOCK, _ENOUGH_BLOCKS = 4, 32  # the windows at a block's ends are read twice
_VARIANTS_FOR_A_GENE, _LEAST_VARIANTS = 400, 20_000  # in a block, to repay the genes' models


def set_up_qtl(study: Study, request: QtlRequest) -> ScanSetup[GeneBlock]:
    assert study.matrix is not None
    genes = find_genes(study.matrix, request, study.selection, study.passed_over)
    layout = _Layout(study, genes, fitter := _fitter(study, request), request.window)
    columns = study.source.samples.rows_in(study.matrix.samples)
    below = math.inf if request.pfilter is None else math.log(max(request.pfilter, SMALLEST_P))
    setting = Setting(
        fitter, columns, layout.contigs, thresholds_of(request), request.window, below
    )
    cis = CisTest(setting, request.draws, request.seed, request.pairs is not None)
    blocks = list(layout.trans_blocks() if request.trans else layout.cis_blocks())
    outlets = [Outlet(range(i, i + 1), PAIR_COLUMNS) for i in range(1 + cis.wants_pairs)]
    summary = ModelSummary(
        samples=len(fitter.cohort), kind=GENES, genome=fitter.adjustment.summary()
    )
    return ScanSetup(
        [*blocks], [TransTest(setting) if request.trans else cis], outlets, KeepAll(),
        [fitter.cohort] * len(outlets), [summary] * len(outlets),
        genes=GeneCounts(lost=dict(genes.lost)),
    )  # fmt: skip


def _fitter(study: Study, request: QtlRequest) -> Fitter:
    if request.kinship == LOCO:
        from sqlr_cli.association.adjustments.whole_genome import MOST_EXACT, is_exact

        if not is_exact(study.cohorts[0]):
            raise InputError(
                f"In sqlr qtl, --kinship loco takes up to {MOST_EXACT:,} samples. Give --kinship "
                "FILE, or leave out close relatives with --remove and add --pcs."
            )
    return fitters_of(study, request)[0]


class _Layout:
    """The genes, in the order of their places, and the variants."""

    def __init__(self, study: Study, genes: Genes, fitter: Fitter, window: int) -> None:
        self._study, self._genes, self._fitter, self._window = study, genes, fitter, window
        self._variants: Lookup = listed_features(study)
        labels = self._variants.labels
        self.contigs = Contigs.of(study.genome, labels["CHR"])
        self._places = self.contigs.places(labels["CHR"], labels["BP"])
        table = genes.table
        self._starts, self._ends = (
            self.contigs.places(table["CHR"], table[end]) for end in ("START", "END")
        )
        self._sizes = np.array(list(map(len, genes.rows)))

    def cis_blocks(self) -> Iterator[GeneBlock]:
        order = np.argsort(self._places, kind="stable")
        places, by_place = self._places[order], np.argsort(self._starts, kind="stable")
        firsts = np.searchsorted(places, self._starts - self._window)
        stops = np.searchsorted(places, self._ends + self._window, "right")
        self._check_windows(is_filled := stops > firsts)
        chromosomes = self._genes.table["CHR"].to_pylist()
        groups = list(self._neighbours(by_place[is_filled[by_place]], firsts, stops, chromosomes))
        spans = [_covered(firsts[genes], stops[genes]) for genes in groups]
        outside = len(places) - len(_covered(firsts[is_filled], stops[is_filled]))
        self._study.catalogue.lost += Counter({"outside every window": outside})
        reached = np.maximum.accumulate([-np.inf, *(places[span[-1]] + 1 for span in spans)])
        picked = self._variants.pick([np.sort(order[span]) for span in spans] + [order[:0]])
        for genes, variants, first in zip(groups, picked, reached):
            name, pairs = (
                self._fitter.model_name(chromosomes[genes[0]]),
                self._sizes[genes] @ (stops - firsts)[genes],
            )
            yield GeneBlock(*self._rows_of(genes), variants, name, int(pairs), counts_from=first)
        if not is_filled.all():
            labels, rows, _ = self._rows_of(np.flatnonzero(~is_filled))
            yield GeneBlock(labels, rows, picked[-1], picked[-1], MAIN, 0)

    def _check_windows(self, is_filled: np.ndarray) -> None:
        if not is_filled.any():
            raise InputError(
                f"No variant lies within {self._window:,} bases of a gene. The genes are on "
                f"{listing(self._genes.table['CHR'].unique().to_pylist(), 4)}, and the variants on "
                f"{listing([*self.contigs.numbers], 4)}. Check those names, the build and --window."
            )

    def _neighbours(
        self, genes: np.ndarray, firsts: np.ndarray, stops: np.ndarray, chromosomes: list[str]
    ) -> Iterator[np.ndarray]:
        """Runs of genes on one chromosome, of about equal size."""
        widths, n = (stops - firsts)[genes], len(self._fitter.cohort)
        new = np.maximum(np.diff(np.maximum.accumulate(stops[genes]), prepend=0), 0)
        new = np.minimum(new, widths)
        wanted = max(_WINDOWS_IN_A_BLOCK * np.median(widths), new.sum() / _ENOUGH_BLOCKS)
        sizes = self._sizes[genes]
        loads = np.max([
            new / max(min(wanted, _MOST_GENOTYPES / n), np.median(widths)),
            sizes / _MOST_CIS_ROWS,
            sizes * widths / _MOST_PAIRS,
        ], axis=0)  # fmt: skip
        contigs = np.array([self.contigs.numbers[chromosomes[gene]] for gene in genes.tolist()])
        for own in np.split(np.arange(len(genes)), np.flatnonzero(np.diff(contigs)) + 1):
            yield from _divided(genes[own], loads[own])

    def trans_blocks(self) -> Iterator[GeneBlock]:
        most = np.clip(self._sizes.sum() / 2, _MOST_CIS_ROWS, _MOST_TRANS_ROWS)
        groups = _divided(np.arange(len(self._sizes)), self._sizes / most)
        size = max(_VARIANTS_FOR_A_GENE * self._sizes.sum() // len(groups), _LEAST_VARIANTS)
        names = np.array(list(map(self._fitter.model_name, self.contigs.numbers)))
        of_variant = names[self.contigs.numbers_of(self._places)]
        parts = [
            (name, part)
            for name in dict.fromkeys(names.tolist())
            for own in [np.flatnonzero(of_variant == name)]
            for part in np.array_split(own, -(-len(own) // size))
        ]
        picked = self._variants.pick([part for _, part in parts])
        for index, genes in enumerate(groups):
            own, first = self._rows_of(genes), np.inf if index else -np.inf
            for number, ((name, _), variants) in enumerate(zip(parts, picked)):
                pairs = int(self._sizes[genes].sum()) * variants.size
                yield GeneBlock(*own, variants, name, pairs, not number, first)

    def _rows_of(self, genes: np.ndarray) -> tuple[pa.Table, list[np.ndarray], Readable]:
        rows = [self._genes.rows[gene] for gene in genes.tolist()]
        labels = pa.table({
            "FEATURE": self._genes.table["FEATURE"].take(genes),
            "START": self._starts[genes],
            "END": self._ends[genes],
            ROW: np.arange(len(genes)),
        })  # fmt: skip
        return labels, rows, self._genes.lookup.pick([np.sort(np.concatenate(rows))])[0]


def _divided(items: np.ndarray, loads: np.ndarray) -> list[np.ndarray]:
    """Into runs of equal loads, of at most about 1 each."""
    middles = (np.cumsum(loads) - loads / 2) / loads.sum() * math.ceil(loads.sum() - 1e-9)
    return np.split(items, np.flatnonzero(np.diff(middles.astype(int))) + 1)


def _covered(firsts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """The numbers that lie in any of these ranges."""
    low, size = firsts.min(), stops.max() - firsts.min() + 1
    depth = np.bincount(firsts - low, None, size) - np.bincount(stops - low, None, size)
    return low + np.flatnonzero(np.cumsum(depth))
