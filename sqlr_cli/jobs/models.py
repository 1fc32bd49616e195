"""One trait's null models: the main one, and one for each chromosome that needs its own.

Only the main one is fitted ahead. The others are fitted by the worker that meets their chromosome.
"""

import dataclasses
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sqlr_cli.cohort.cohort import MIN_GROUP, Cohort
from sqlr_cli.cohort.contexts import Context, context_for
from sqlr_cli.jobs.relatives import Relatives
from sqlr_cli.options import Method
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.readers.source import Batch
from sqlr_cli.stats.case_control import CaseControlScanner
from sqlr_cli.stats.curves import describe_shape
from sqlr_cli.stats.growth import Growth
from sqlr_cli.stats.logistic import fit_case_control
from sqlr_cli.stats.null_model import Steps, fit_null_model
from sqlr_cli.stats.quantitative import QuantitativeScanner
from sqlr_cli.stats.scanner import Scanner
from sqlr_cli.stats.view import SampleView

MAIN = ""


@dataclass(frozen=True)
class Fitted:
    """`scanner` is None where too few samples remain. `description` is for the run record."""

    cohort: Cohort
    view: SampleView
    scanner: Scanner | None
    description: dict[str, Any]

    @functools.cached_property
    def cases(self) -> SampleView:
        return SampleView(self.view.samples[self.cohort.trait.values == 1], self.view.width)

    def shape(self, values: np.ndarray, df: int, is_genotype: bool) -> dict[str, Any]:
        return describe_shape(*self.cohort.adjusted, values, df, is_genotype, MIN_GROUP)


@dataclass
class TraitModels:
    """`chromosomes` may occur among the features; `width` is the source's number of samples."""

    cohort: Cohort
    width: int
    method: Method
    genome: Genome
    chromosomes: set[str]
    relatives: Relatives
    _fitted: dict[str, Fitted] = field(default_factory=dict)

    def fitted(self, name: str = MAIN, start: Growth | None = None) -> Fitted:
        """`start` is the growth of this model's covariates, if another trait has it too."""
        if name not in self._fitted:
            # Features come chromosome by chromosome, so one model beside the main one is enough.
            self._fitted = {MAIN: self._fitted[MAIN]} if MAIN in self._fitted else {}
            self._fitted[name] = self._fit(name, start)
        return self._fitted[name]

    def names(self, batch: Batch) -> np.ndarray:
        """The name of each feature's model."""
        own = set(filter(self.genome.is_sex_linked, self.chromosomes))
        if not own and not self.relatives.by_chromosome:
            return np.full(len(batch), MAIN)
        names, codes = self.genome.canonical_column(batch.labels["CHR"])
        has_own = self.relatives.by_chromosome | np.isin(names, list(own))
        return np.where(has_own, names, MAIN)[codes]

    def parts(self, batch: Batch) -> Iterator[tuple[str, Batch]]:
        """A batch, divided by model."""
        names = self.names(batch)
        for name in dict.fromkeys(names[np.r_[True, names[1:] != names[:-1]]].tolist()):
            yield name, batch.take(np.flatnonzero(names == name))

    def context(self, name: str) -> Context:
        cohort = self.relatives.adjusted(self.cohort, name)
        return context_for(cohort, name, self.genome)

    def uniforms(self, cohort: Cohort) -> functools.partial[np.ndarray]:
        return functools.partial(cohort.uniforms, self.method.seed)

    def _fit(self, name: str, start: Growth | None) -> Fitted:
        context = self.context(name)
        cohort, line_only = context.cohort, context.line_only
        view = SampleView(cohort.positions, self.width, context.haploid)
        description: dict[str, Any] = {"samples": len(cohort), "note": context.note}
        if not cohort.is_testable:
            return Fitted(cohort, view, None, description)
        scanner: Scanner
        if cohort.trait.is_binary:
            linear, grown, terms = fit_case_control(cohort.trait.values, cohort.covariates)
            scanner = CaseControlScanner(linear, grown, view, line_only)
            kind, steps = "logistic", Steps(True, 0, terms, [], 1.0)
        else:
            kinship = self.relatives.kinship(cohort, name)
            mean = start.copy() if start else Growth.of(cohort.covariates, len(cohort))
            model = fit_null_model(
                cohort.trait.values, mean, self.uniforms(cohort), self.method.raw_residuals, kinship
            )
            scanner = QuantitativeScanner(model, view, line_only)
            kind, steps = "linear" if kinship is None else "mixed", model.steps
        return Fitted(
            cohort, view, scanner, description | {"kind": kind, **dataclasses.asdict(steps)}
        )
