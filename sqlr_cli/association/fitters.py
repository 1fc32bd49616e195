"""One trait's null models: the main one, and one for each chromosome that needs its own."""

import dataclasses
import functools
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from sqlr_cli.algebra.growth import GrowingBasis
from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.algebra.view import SampleView
from sqlr_cli.association.adjustments import Adjustment
from sqlr_cli.association.curves import Shape, describe_shape
from sqlr_cli.association.scanner import Scanner
from sqlr_cli.cohort.cohort import MIN_GROUP, Cohort
from sqlr_cli.cohort.contexts import Context, context_for
from sqlr_cli.messages.errors import InputError
from sqlr_cli.models.description import ModelSummary
from sqlr_cli.models.null_model import CaseControl, Outcome, Quantity
from sqlr_cli.readers.chromosomes import Genome

MAIN = ""  # the name of the model that serves every chromosome without one of its own


@dataclass(frozen=True)
class TraitModel:
    """A trait's model on one chromosome. `scanner` is None where too few samples remain.

    Where some samples have one copy of the chromosome, `diploid` is the model of the others.
    """

    cohort: Cohort
    view: SampleView
    scanner: Scanner | None
    summary: ModelSummary
    diploid: "TraitModel | None" = None

    @functools.cached_property
    def counted(self) -> dict[str, SampleView]:
        """The samples that each of the null model's own result columns counts."""
        marks = self.scanner.model.counted if self.scanner else {}
        return {n: SampleView(self.view.samples[m], self.view.width) for n, m in marks.items()}

    def shape(self, values: np.ndarray, df: int, is_genotype: bool) -> Shape:
        return describe_shape(*self.cohort.adjusted, values, df, is_genotype, MIN_GROUP)


@dataclass(frozen=True)
class Fitter:
    """`width` is the source's number of samples, and `heterozygosity` has a value for each.

    That joins SQLR's covariates alone.
    """

    cohort: Cohort
    width: int
    genome: Genome
    adjustment: Adjustment
    raw_residuals: bool = False
    heterozygosity: np.ndarray | None = None

    def context(self, name: str) -> Context:
        return context_for(self.adjustment.adjusted(self.cohort, name), name, self.genome)

    def view(self, context: Context) -> SampleView:
        return SampleView(context.cohort.positions, self.width, context.haploid)

    def outcome(self, cohort: Cohort, name: str) -> Outcome:
        if cohort.trait.is_binary:
            return CaseControl(cohort.trait.values, cohort.covariates)
        return Quantity(
            cohort.trait.values, self.raw_residuals, self.adjustment.kinship(cohort, name)
        )

    def hidden_covariates(self, cohort: Cohort) -> list[Covariate]:
        if self.heterozygosity is None:
            return []
        return [Covariate("heterozygosity", self.heterozygosity[cohort.positions])]

    def start(self, cohort: Cohort) -> GrowingBasis:
        return GrowingBasis.of([*cohort.covariates, *self.hidden_covariates(cohort)], len(cohort))

    def fit(self, name: str, start: GrowingBasis | None = None) -> TraitModel:
        """`start` is that of another trait with the same samples and covariates."""
        context = self.context(name)
        model = self._fit_in(context, name, start)
        if context.haploid is None or context.line_only or not context.haploid.any():
            return model
        others = context.cohort.without(context.haploid, "one copy")
        diploid = Context(others.adjusted_for() if len(others) > 1 else others)
        return dataclasses.replace(model, diploid=self._fit_in(diploid, name, None))

    def _fit_in(self, context: Context, name: str, start: GrowingBasis | None) -> TraitModel:
        cohort, view, note = context.cohort, self.view(context), context.note
        if not cohort.is_testable:
            return TraitModel(cohort, view, None, ModelSummary(samples=len(cohort), note=note))
        try:
            model = self.outcome(cohort, name).fit(cohort.adjusted[0], start or self.start(cohort))
        except InputError as error:
            raise InputError(f"{cohort.trait.name}: {error}") from error
        terms = [c.name for c in self.hidden_covariates(cohort)] + model.summary.mean_terms
        summary = replace(model.summary, samples=len(cohort), note=note, mean_terms=terms)
        return TraitModel(cohort, view, Scanner(model, view, context.line_only), summary)
