"""The stored rows that one trait gets from a batch of features."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from sqlr_cli.jobs.models import Fitted, TraitModels
from sqlr_cli.jobs.observed import Observed, Observer
from sqlr_cli.readers.source import ROW, Batch, Encoding
from sqlr_cli.results.columns import SHAPE, stored_statistics, stored_table
from sqlr_cli.results.peaks import distinct_peaks
from sqlr_cli.results.store import KEY, sort_key
from sqlr_cli.stats.scanner import Statistics
from sqlr_cli.stats.status import Status

_OF_CURVES = ("LOG_P_NONLIN", "BETA_DOM", "SE_DOM")


@dataclass
class Tallies:
    """A trait's features: those lost by cause, those of each model, and the models."""

    lost: Counter[str] = field(default_factory=Counter)
    by_model: Counter[str] = field(default_factory=Counter)
    models: dict[str, dict[str, Any]] = field(default_factory=dict)

    def count(self, name: str, fitted: Fitted, features: int) -> None:
        self.by_model[name] += features
        self.models[name] = fitted.description


@dataclass
class TraitScan:
    """Only rows whose log p is below `shape_below` can be top hits, so only they get a shape."""

    models: TraitModels
    observe: Observer
    shape_below: float

    def tables(self, batch: Batch, tallies: Tallies) -> Iterator[pa.Table]:
        """Stored rows, with their ROW."""
        for name, fitted, part in self._parts(batch):
            observed = self.observe(part, fitted.view, tallies.lost)
            if not len(part := observed.batch):
                continue
            tallies.count(name, fitted, len(part))
            statistics = self._test(fitted, observed)
            kind = "matrix" if part.encoding is Encoding.VALUES else "genotypes"
            names = stored_statistics(kind, fitted.cohort.trait.is_binary)
            table = stored_table(part.labels, statistics, names)
            table = table.append_column(SHAPE, self._shapes(fitted, part, statistics))
            yield table.append_column(ROW, part.labels[ROW])

    def _parts(self, batch: Batch) -> Iterator[tuple[str, Fitted, Batch]]:
        return ((name, self.models.fitted(name), part) for name, part in self.models.parts(batch))

    def _test(self, fitted: Fitted, observed: Observed) -> Statistics:
        if fitted.scanner is None:
            untested = np.full(len(observed.batch), Status.too_few_samples, np.int8)
            return {"STATUS": untested, KEY: np.full(len(untested), np.nan)}
        statistics = observed.test(fitted.scanner)
        if fitted.diploid:
            statistics |= _curves_among(fitted.diploid, observed.batch, statistics[KEY])
        if fitted.cohort.trait.is_binary:
            statistics["N_CASES"] = observed.count_among(fitted.cases)
        return statistics | {KEY: sort_key(statistics[KEY])}

    def _shapes(self, fitted: Fitted, batch: Batch, statistics: Statistics) -> pa.Array:
        log_p, is_genotype = statistics[KEY], batch.encoding is not Encoding.VALUES
        if not len(candidates := np.flatnonzero(log_p <= self.shape_below)):
            return pa.nulls(len(batch), pa.string())
        peaks = distinct_peaks(
            batch.labels, candidates[np.argsort(log_p[candidates], kind="stable")]
        )
        dense, dfs = fitted.view.dense(batch.values[peaks]), statistics.get("DF", log_p)[peaks]
        shapes = [json.dumps(fitted.shape(x, int(df), is_genotype)) for x, df in zip(dense, dfs)]
        index = np.full(len(batch), len(shapes))
        index[peaks] = np.arange(len(shapes))
        return pa.array([*shapes, None], pa.string()).take(index)


def _curves_among(diploid: Fitted, batch: Batch, log_p: np.ndarray) -> Statistics:
    """One copy may act as one or as two, so only samples with two can tell a line from a curve."""
    tested = np.where(np.isnan(log_p), np.nan, 1.0)
    if diploid.scanner is None:
        return dict.fromkeys(_OF_CURVES, tested * np.nan)
    statistics = diploid.scanner.test_genotypes(batch.values)
    return {name: statistics[name] * tested for name in _OF_CURVES}
