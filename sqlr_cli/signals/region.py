"""Some variants in memory, and their fits against any design of a model's samples."""

import functools
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from sqlr_cli.algebra.carriers import Values
from sqlr_cli.algebra.design import Design, Fit, fit_columns
from sqlr_cli.algebra.frequencies import Tally, Thresholds
from sqlr_cli.algebra.genotype_sieve import Crossing, GenotypeSieve, Summands
from sqlr_cli.algebra.modifier import Modifier
from sqlr_cli.algebra.sieves import DOSAGE_SIEVE
from sqlr_cli.algebra.view import SampleView
from sqlr_cli.association.observed import observe
from sqlr_cli.readers.lookup import Lookup
from sqlr_cli.readers.source import ROW, VARIANT_LABELS, Batch

_DENSE_CELLS, _LEAST_DENSE = 1 << 19, 128


class Region:
    """Its variants are counted from 0, and `numbers` are theirs in the lookup."""

    def __init__(self, batches: Sequence[Batch], view: SampleView) -> None:
        self._batches, self._view = list(filter(len, batches)), view
        self._starts = np.cumsum([0, *map(len, self._batches)])
        tables = [batch.labels.select([*VARIANT_LABELS, ROW]) for batch in self._batches]
        self.labels = pa.concat_tables(tables) if tables else pa.table({ROW: np.empty(0, int)})
        self.numbers: np.ndarray = self.labels[ROW].to_numpy()

    @classmethod
    def read(
        cls, lookup: Lookup, numbers: np.ndarray, view: SampleView, thresholds: Thresholds
    ) -> Region:
        batches = lookup.pick([np.unique(numbers)])[0].read(Counter())
        return cls([observe(batch, view, thresholds, Counter()).batch for batch in batches], view)

    def __len__(self) -> int:
        return len(self.numbers)

    def batch(self, variant: int) -> Batch:
        index = int(np.searchsorted(self._starts, variant, "right")) - 1
        return self._batches[index].take(np.array([variant - self._starts[index]]))

    def dosages(self, variants: Sequence[int]) -> np.ndarray:
        """[variant, row of the cohort]."""
        wanted, found = np.array(variants, int), np.empty((len(variants), self._rows))
        for batch, start in zip(self._batches, self._starts):
            if (is_own := (wanted >= start) & (wanted < start + len(batch))).any():
                found[is_own] = self._view.dense(batch.values[wanted[is_own] - start])
        return found

    @property
    def _rows(self) -> int:
        return len(self._view if self._view.rows is None else self._view.rows)

    def minor_frequencies(self) -> np.ndarray:
        return 0.5 - np.abs(np.concatenate([tally.frequency for _, tally in self._tallies]) - 0.5)

    def carriers(self) -> np.ndarray:
        """Nearly the number of those who have the minor allele."""
        tallies = (tally for _, tally in self._tallies)
        return np.concatenate([np.minimum(t.alleles - t.hom, t.n - t.hom) for t in tallies])

    @property
    def has_dosages(self) -> bool:
        return any(tally.squares is not None for _, tally in self._tallies)

    @functools.cached_property
    def has_gaps(self) -> np.ndarray:
        return np.concatenate([tally.n < tally.samples for _, tally in self._tallies])

    @functools.cached_property
    def _tallies(self) -> list[tuple[Values, Tally]]:
        return list(map(self._tally, self._batches))

    def _tally(self, batch: Batch) -> tuple[Values, Tally]:
        values = self._view.narrow(batch.values)
        return values, Tally.of_genotypes(values, self._view)

    def fits(self, design: Design, absent: np.ndarray, modifier: Modifier | None = None) -> Fit:
        """The cohort's rows that are `absent` count as missing for every variant."""
        view, batches = self._view, self._batches
        dense = functools.partial(self._dense_fit, design, modifier)
        if design.whitening is not None or view.rows is not None:
            return Fit(np.hstack([dense(b.values).table for b in batches]))
        tallies = self._tallies
        if absent.any():
            samples = np.arange(view.width)
            samples[view.samples[absent]] = -1
            tallies = [self._tally(batch.rearranged(samples)) for batch in batches]
        crossings = [Crossing(design, modifier.factors, modifier.pairs(2))] if modifier else []
        sieve, tables = GenotypeSieve({0: Summands([design], [], crossings)}, view.layout), []
        for values, tally in tallies:
            summed = sieve(values, tally).of(0)
            tables.append([*summed.fits, *summed.crossed][-1].table)
            if len(rows := np.flatnonzero(summed.imprecise & (summed.unit != 0))):
                tables[-1][:, rows] = dense(values[rows]).table
        return Fit(np.hstack(tables))

    def _dense_fit(self, design: Design, modifier: Modifier | None, values: Values) -> Fit:
        size = max(_DENSE_CELLS // self._rows, _LEAST_DENSE * bool(design.whitening), 1)
        parts = (self._view.dense(values[at : at + size]) for at in range(0, len(values), size))
        return Fit(np.hstack([dense_fit(design, x, modifier).table for x in parts]))


def dense_fit(design: Design, dosages: np.ndarray, modifier: Modifier | None) -> Fit:
    columns = DOSAGE_SIEVE.imputing(design.whitening is not None).columns(dosages)
    values = modifier.crossed(columns.values) if modifier else columns.values
    return fit_columns(design, values, columns.missing)
