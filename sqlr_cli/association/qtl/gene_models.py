"""Each row of a matrix as a trait, under the models of one name."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sqlr_cli.algebra.design import Design
from sqlr_cli.algebra.frequencies import Thresholds
from sqlr_cli.algebra.genotype_sieve import Statistics
from sqlr_cli.algebra.status import Status
from sqlr_cli.algebra.view import SampleView
from sqlr_cli.association.feature_test import test_observed
from sqlr_cli.association.fitters import Fitter, TraitModel
from sqlr_cli.association.observed import observe
from sqlr_cli.association.scanner import Scanner
from sqlr_cli.messages.errors import Determined, InputError
from sqlr_cli.readers.source import Batch, Encoding

HELD_BYTES = 1 << 29
_BY_COLUMNS = 96  # fewer variants do not repay the tables of sums
_AT_ONCE = 1 << 22  # genotypes
_NO_LABELS = pa.table({})


class GeneModels:
    """`columns` give each of the source's samples' place in the matrix."""

    def __init__(self, fitter: Fitter, name: str, columns: np.ndarray) -> None:
        self._fitter, self.name, self.context = fitter, name, fitter.context(name)
        self.view, cohort = fitter.view(self.context), self.context.cohort
        self._columns, self._shared = columns[cohort.positions], fitter.shared(self.context, name)

    @functools.cached_property
    def design(self) -> Design:
        return self._shared.design(self.context.cohort)

    def can_hold(self, count: int) -> bool:
        """Whether so many models fit the memory."""
        n = len(self.view)
        rows = 3 * self.design.rank + 8 + n * self._fitter.adjustment.has_kinship
        return 8 * count * n * rows < HELD_BYTES

    def fit(self, row: np.ndarray, is_quick: bool = False) -> TraitModel | Status:
        """Its views are of the samples of `view` alone. A status says why there is no model."""
        values, context = row[self._columns].astype(float), self.context
        if np.isinf(values).any():
            return Status.not_finite
        absent, shared = np.isnan(values), self._shared
        cohort = context.cohort.with_values(values).without(absent, "missing")
        if len(cohort) > 1 and np.ptp(cohort.trait.values) == 0:
            return Status.constant_trait
        if absent.any() and len(cohort) > 1:
            cohort = cohort.adjusted_for()
        if not cohort.is_testable:
            return Status.too_few_samples
        haploid = None if context.haploid is None else context.haploid[~absent]
        context = dataclasses.replace(context, cohort=cohort, haploid=haploid)
        fitter = dataclasses.replace(self._fitter, is_quick=is_quick)
        try:
            return self._narrowed(fitter.fit(self.name, None if absent.any() else shared, context))
        except Determined:
            return Status.collinear
        except InputError:  # its samples have no kinship to speak of
            return Status.too_few_samples

    def _narrowed(self, model: TraitModel) -> TraitModel:
        places = np.searchsorted(self.view.samples, model.view.samples)
        view, old = SampleView(places, len(self.view), model.view.haploid), model.scanner
        scanner = old and Scanner(old.model, view, old.line_only, _BY_COLUMNS)
        diploid = model.diploid and self._narrowed(model.diploid)
        return dataclasses.replace(model, view=view, scanner=scanner, diploid=diploid)


@dataclass
class Gene:
    """One row's model, which is fitted again if it could not be held."""

    models: GeneModels
    values: np.ndarray
    held: TraitModel | None
    is_quick: bool = False

    def model(self) -> TraitModel:
        model = self.held or self.models.fit(self.values, self.is_quick)
        assert isinstance(model, TraitModel)
        return model


def test_pairs(model: TraitModel, dosages: np.ndarray) -> Statistics:
    """As a scan of this gene would."""
    batch = Batch(_NO_LABELS, dosages, Encoding.DOSAGES)
    return test_observed(model, observe(batch, model.view, Thresholds(), Counter()), None)


def in_parts(rows: np.ndarray, samples: int) -> Iterator[np.ndarray]:
    size = max(_AT_ONCE // samples, _BY_COLUMNS)
    return (rows[at : at + size] for at in range(0, len(rows), size))


def kinds_of(model: TraitModel, samples: int) -> list[str]:
    """What the summary counts of a gene's model."""
    summary = model.summary
    kinds = {
        "with missing values": summary.samples < samples,
        "tied": summary.is_ordered,
        "with further terms of the mean": bool(summary.mean_terms),
        "of unequal variance": bool(summary.variance_terms),
    }
    return [kind for kind, holds in kinds.items() if holds]
