"""The features of a batch that pass the thresholds among one model's samples."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from sqlr_cli.options import Filters
from sqlr_cli.readers.source import Batch, Encoding
from sqlr_cli.stats.frequencies import Tally, Thresholds
from sqlr_cli.stats.packed_sieve import Counts
from sqlr_cli.stats.scanner import Scanner, Statistics
from sqlr_cli.stats.view import SampleView


def thresholds_of(filters: Filters) -> Thresholds:
    return Thresholds(filters.geno, filters.maf, filters.mac, filters.min_info)


@dataclass(frozen=True)
class Observed:
    """Hard calls stay packed and have `counts`; other values are those of the view's samples."""

    batch: Batch
    frequency: np.ndarray
    values: np.ndarray
    counts: Counts | None

    def test(self, scanner: Scanner) -> Statistics:
        if self.counts is not None:
            statistics = scanner.test_calls(self.values, self.counts)
            statistics |= {"N_HET": self.counts.het, "N_HOM": self.counts.hom}
        elif self.batch.encoding is Encoding.DOSAGES:
            statistics = scanner.test_dosages(self.values)
        else:
            statistics = scanner.test_values(self.values)
        return statistics | {"EAF": self.frequency}

    def count_among(self, some: SampleView) -> np.ndarray:
        """How many of these samples have each feature."""
        if self.counts is not None:
            return some.layout.count(self.batch.values).n
        return Tally.of_values(some.dense(self.batch.values)).n


def observe(batch: Batch, view: SampleView, thresholds: Thresholds, lost: Counter[str]) -> Observed:
    values, counts = batch.values, None
    if batch.encoding is Encoding.CALLS:
        counts = view.layout.count(values)
        tally = Tally.of_calls(counts, len(view))
    else:
        values = view.dense(values)
        is_dosage = batch.encoding is Encoding.DOSAGES
        tally = Tally.of_dosages(values) if is_dosage else Tally.of_values(values)
    rows = thresholds.rows(tally, lost)
    if len(rows) < len(batch):
        batch = batch.take(rows)
        values, counts = (
            (values[rows], None) if counts is None else (batch.values, counts.take(rows))
        )
    return Observed(batch, tally.frequency[rows], values, counts)
