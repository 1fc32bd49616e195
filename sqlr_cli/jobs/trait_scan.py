"""One trait's null models, and the rows that they give a batch of features."""

import dataclasses
import functools
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sqlr_cli.cohort.cohort import MIN_GROUP, Cohort
from sqlr_cli.cohort.contexts import Context, context_for
from sqlr_cli.errors import InputError
from sqlr_cli.options import Method
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.readers.source import ROW, Batch, Encoding
from sqlr_cli.results.columns import SHAPE, stored_statistics, stored_table
from sqlr_cli.results.peaks import distinct_peaks
from sqlr_cli.results.store import KEY, sort_key
from sqlr_cli.stats.curves import describe_shape
from sqlr_cli.stats.frequencies import Tally, Thresholds
from sqlr_cli.stats.null_model import NullModel, fit_null_model
from sqlr_cli.stats.scanner import Scanner, Statistics
from sqlr_cli.stats.status import Status

_ANY_CHROMOSOME = ""


@dataclass
class Tallies:
    """The features that a trait lost to the filters, and those that each special model served."""

    lost: Counter[str] = dataclasses.field(default_factory=Counter)
    by_model: Counter[str] = dataclasses.field(default_factory=Counter)


@dataclass(frozen=True)
class TraitScan:
    """`scanners` has one for each chromosome that needs its own; None if too few samples do.

    Only rows whose log p is below `shape_below` can be top hits, so only they get a shape.
    """

    scanners: dict[str, Scanner | None]
    genome: Genome
    thresholds: Thresholds
    shape_below: float

    def tables(self, batch: Batch, tallies: Tallies) -> Iterator[pa.Table]:
        """Stored rows, with their ROW."""
        for name, part in self._by_scanner(batch):
            scanner = self.scanners[name]
            if scanner is None:
                status = np.full(len(part), Status.too_few_samples, np.int8)
                statistics, shapes = {"STATUS": status}, pa.nulls(len(part), pa.string())
            else:
                part, statistics = self._test(scanner, part, tallies.lost)
                if not len(part):
                    continue
                statistics[KEY] = sort_key(statistics[KEY])
                shapes = self._shapes(scanner, part, statistics)
            tallies.by_model[name] += len(part)
            names = stored_statistics(part.encoding is not Encoding.VALUES)
            table = stored_table(part.labels, statistics, names)
            yield table.append_column(SHAPE, shapes).append_column(ROW, part.labels[ROW])

    def _by_scanner(self, batch: Batch) -> Iterator[tuple[str, Batch]]:
        if len(self.scanners) == 1:
            yield _ANY_CHROMOSOME, batch
            return
        names, codes = self.genome.canonical_column(batch.labels["CHR"])
        names = np.where(np.isin(names, list(self.scanners)), names, _ANY_CHROMOSOME)
        for name in np.unique(names).tolist():
            yield name, batch.take(np.flatnonzero((names == name)[codes]))

    def _test(self, scanner: Scanner, batch: Batch, lost: Counter[str]) -> tuple[Batch, Statistics]:
        """The features that pass the thresholds, and their statistics."""
        if batch.encoding is Encoding.CALLS:
            counts = scanner.layout.count(batch.values)
            tally = Tally.of_calls(counts, len(scanner.samples))
        else:
            dense = scanner.among_used(batch.values)
            is_dosage = batch.encoding is Encoding.DOSAGES
            tally = Tally.of_dosages(dense) if is_dosage else Tally.of_values(dense)
        rows = self.thresholds.rows(tally, lost)
        batch = batch.take(rows)
        if not len(rows):
            return batch, {}
        if batch.encoding is Encoding.CALLS:
            counts = counts.take(rows)
            statistics = scanner.test_calls(batch.values, counts)
            statistics |= {"N_HET": counts.het, "N_HOM": counts.hom}
        else:
            test = scanner.test_dosages if is_dosage else scanner.test_values
            statistics = test(dense if len(rows) == len(dense) else dense[rows])
        return batch, statistics | {"EAF": tally.frequency[rows]}

    def _shapes(self, scanner: Scanner, batch: Batch, statistics: Statistics) -> pa.Array:
        log_p, model = statistics[KEY], scanner.model
        candidates = np.flatnonzero(log_p <= self.shape_below)
        peaks = distinct_peaks(
            batch.labels, candidates[np.argsort(log_p[candidates], kind="stable")]
        )
        shapes = []
        for row in peaks:
            values = batch.take(np.array([row])).dense(scanner.samples)[0]
            df, is_genotype = int(statistics["DF"][row]), batch.encoding is not Encoding.VALUES
            shape = describe_shape(model.linear, model.trait_sd, values, df, is_genotype, MIN_GROUP)
            shapes.append(json.dumps(shape))
        index = np.full(len(batch), len(shapes))
        index[peaks] = np.arange(len(shapes))
        return pa.array([*shapes, None], pa.string()).take(index)


def fit_scanners(
    cohort: Cohort, chromosomes: set[str], width: int, method: Method
) -> tuple[dict[str, Scanner | None], dict[str, dict[str, Any]]]:
    """The scanners of a trait, and what the run record says of each one's null model."""
    main = _fit(cohort, method)
    contexts = {_ANY_CHROMOSOME: Context(cohort)}
    contexts |= {name: context_for(cohort, name) for name in sorted(chromosomes & {"X", "Y"})}
    scanners: dict[str, Scanner | None] = {}
    described: dict[str, dict[str, Any]] = {}
    for name, context in contexts.items():
        own = context.cohort
        described[name] = {"samples": len(own), "note": context.note}
        if not own.is_testable:
            scanners[name] = None
            continue
        model = main if own is cohort else _fit(own, method)
        scanners[name] = Scanner(model, own.positions, width, context.line_only)
        described[name] |= dataclasses.asdict(model.steps)
    return scanners, described


def _fit(cohort: Cohort, method: Method) -> NullModel:
    trait = cohort.trait
    if trait.is_binary:
        raise InputError(
            f"{trait.name} is coded as {trait.coding}. Case/control traits are not supported yet. "
            "To test it as a number all the same, pass --trait-type quantitative."
        )
    uniforms = functools.partial(cohort.uniforms, method.seed)
    return fit_null_model(trait.values, cohort.covariates, uniforms, method.raw_residuals)
