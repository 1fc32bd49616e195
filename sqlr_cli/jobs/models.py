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
from sqlr_cli.stats.curves import describe_shape
from sqlr_cli.stats.fitting import fit_case_control, fit_quantitative
from sqlr_cli.stats.growth import Growth
from sqlr_cli.stats.scanner import Scanner
from sqlr_cli.stats.terms import Covariate
from sqlr_cli.stats.view import SampleView

MAIN = ""


@dataclass(frozen=True)
class Fitted:
    """`scanner` is None where too few samples remain. `description` is for the run record.

    Where some samples have one copy of the chromosome, `diploid` is the fit of the others.
    """

    cohort: Cohort
    view: SampleView
    scanner: Scanner | None
    description: dict[str, Any]
    diploid: "Fitted | None" = None

    @functools.cached_property
    def cases(self) -> SampleView:
        return SampleView(self.view.samples[self.cohort.trait.values == 1], self.view.width)

    def shape(self, values: np.ndarray, df: int, is_genotype: bool) -> dict[str, Any]:
        return describe_shape(*self.cohort.adjusted, values, df, is_genotype, MIN_GROUP)


@dataclass
class TraitModels:
    """`chromosomes` may occur among the features; `width` is the source's number of samples.

    `heterozygosity` is by position in the source. It joins SQLR's covariates alone.
    """

    cohort: Cohort
    width: int
    method: Method
    genome: Genome
    chromosomes: set[str]
    relatives: Relatives
    heterozygosity: np.ndarray | None = None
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

    def hidden_covariates(self, cohort: Cohort) -> list[Covariate]:
        if self.heterozygosity is None:
            return []
        return [Covariate("heterozygosity", self.heterozygosity[cohort.positions])]

    def _fit(self, name: str, start: Growth | None) -> Fitted:
        context = self.context(name)
        fitted = self._fit_in(context, name, start)
        if context.haploid is None or context.line_only or not context.haploid.any():
            return fitted
        others = context.cohort.without(context.haploid, "one copy")
        diploid = Context(others.adjusted_for() if len(others) > 1 else others)
        return dataclasses.replace(fitted, diploid=self._fit_in(diploid, name, None))

    def _fit_in(self, context: Context, name: str, start: Growth | None) -> Fitted:
        cohort = context.cohort
        view = SampleView(cohort.positions, self.width, context.haploid)
        description: dict[str, Any] = {"samples": len(cohort), "note": context.note}
        if not cohort.is_testable:
            return Fitted(cohort, view, None, description)
        hidden, basis, trait = self.hidden_covariates(cohort), cohort.adjusted[0], cohort.trait
        if hidden or start is None:
            start = Growth.of([*cohort.covariates, *hidden], len(cohort))
        if trait.is_binary:
            tests = fit_case_control(trait.values, basis, start, cohort.covariates)
        else:
            kinship, raw = self.relatives.kinship(cohort, name), self.method.raw_residuals
            tests = fit_quantitative(trait.values, basis, start, raw, kinship)
        description |= {"kind": tests.kind, "heritability": tests.heritability}
        description |= dataclasses.asdict(tests.steps)
        description["mean_terms"][:0] = [covariate.name for covariate in hidden]
        return Fitted(cohort, view, tests.scanner(view, context.line_only), description)
