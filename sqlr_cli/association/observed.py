"""The features of a batch that pass the thresholds among one model's samples."""

import functools
from collections import Counter
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.carriers import Values
from sqlr_cli.algebra.frequencies import Quality, Tally, Thresholds
from sqlr_cli.algebra.view import SampleView
from sqlr_cli.options.inputs import Filters
from sqlr_cli.readers.source import PLOIDY, Batch, Encoding


def thresholds_of(filters: Filters) -> Thresholds:
    return Thresholds(filters.geno, filters.maf, filters.mac, filters.min_info, filters.max_maf)


@dataclass(frozen=True)
class Observed:
    """`values` are the batch's, as the view has narrowed them."""

    batch: Batch
    values: Values
    tally: Tally

    def count_among(self, some: SampleView) -> np.ndarray:
        """How many of these samples have each feature."""
        if self.tally.n.min() == self.tally.samples:
            return np.full(len(self.batch), len(some))
        return _tally(self.batch, some.narrow(self.batch.values), some).n


def observe(batch: Batch, view: SampleView, thresholds: Thresholds, lost: Counter[str]) -> Observed:
    values = view.narrow(batch.values)
    tally = _tally(batch, values, view)
    rows = thresholds.rows(tally, functools.partial(_quality, batch, view, tally), lost)
    if len(rows) == len(batch):
        return Observed(batch, values, tally)
    kept = batch.take(rows)
    return Observed(kept, kept.values if values is batch.values else values[rows], tally.take(rows))


def _quality(batch: Batch, view: SampleView, tally: Tally) -> Quality:
    single = view.of_haploid
    haploid = None if single is None else _tally(batch, single.narrow(batch.values), single)
    ploidy = batch.labels[PLOIDY].to_numpy() if PLOIDY in batch.labels.column_names else 2
    return Quality.of(tally, haploid, ploidy)


def _tally(batch: Batch, values: Values, view: SampleView) -> Tally:
    if batch.encoding is Encoding.VALUES:
        return Tally.of_values(np.asarray(values))
    return Tally.of_genotypes(values, view)
