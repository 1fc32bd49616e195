"""One trait's null models: the main one, and one for each chromosome that needs its own."""

import dataclasses
import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from sqlr_cli.algebra.basis import project_off
from sqlr_cli.algebra.design import Design
from sqlr_cli.algebra.growth import GrowingBasis
from sqlr_cli.algebra.status import Status
from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.algebra.view import SampleView
from sqlr_cli.association.adjustments.base import MAIN, SHALLOW, Adjustment
from sqlr_cli.association.curves import Shape, describe_shape
from sqlr_cli.association.interaction import InteractionScanner
from sqlr_cli.association.scanner import Scanner
from sqlr_cli.association.subgroups import effects_by_group, survival_by_group
from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.cohort.contexts import Context, context_for
from sqlr_cli.messages.errors import Determined
from sqlr_cli.models.description import OUTCOMES, ModelSummary
from sqlr_cli.models.null_model import CaseControl, NullModel, Outcome, Quantity, TimeToEvent
from sqlr_cli.models.relatives.covariance import Covariance
from sqlr_cli.readers.chromosomes import Genome

_STABLE, _NEARLY_ALL = 0.8, 0.995  # shares of a trait's variance, between groups


@dataclass(frozen=True)
class TraitModel:
    """A trait's model on one chromosome. Without a `scanner`, `untested` says why.

    Where some samples have one copy of the chromosome, `diploid` is the model of the others.
    """

    cohort: Cohort
    view: SampleView
    scanner: Scanner | None
    summary: ModelSummary
    diploid: TraitModel | None = None
    untested: Status = Status.too_few_samples

    @functools.cached_property
    def counted(self) -> dict[str, SampleView]:
        """The samples that each of the null model's own result columns counts."""
        marks = self.scanner.model.counted if self.scanner else {}
        positions = self.cohort.positions
        return {n: SampleView.of_rows(positions[m], self.view.width) for n, m in marks.items()}

    @functools.cached_property
    def _adjusted(self) -> tuple[np.ndarray, np.ndarray]:
        """As the cohort's, but that a time to an event is shown by the events beyond those due."""
        if self.cohort.trait.follow_up is None or self.scanner is None:
            return self.cohort.adjusted
        basis, design = self.cohort.basis, self.scanner.model.sqlr.design
        return basis, project_off(basis, design.unweigh(design.residual))

    def shape(self, values: np.ndarray, df: int, is_genotype: bool) -> Shape:
        trait, least = self.cohort.trait, self.cohort.least_group
        shape = describe_shape(*self._adjusted, values, df, is_genotype, least)
        if modifier := self.cohort.modifier:
            shape |= effects_by_group(self._adjusted, values, is_genotype, modifier, least)
        if trait.follow_up is not None:
            shape |= survival_by_group(trait.values, trait.follow_up, values, is_genotype, least)
            shape.pop("spread", None)
        return shape


@dataclass(frozen=True)
class Shared:
    """What a trait may take over from another with the same samples and covariates."""

    start: GrowingBasis | None = None
    covariance: Covariance | None = None

    def design(self, cohort: Cohort) -> Design:
        """What any trait's model has, with the correlation of a heritability of a half."""
        whitening = self.covariance.at(1.0)[0] if self.covariance else None
        return Design.fitted((self.start or cohort).basis, cohort.trait.values, whitening)


@dataclass(frozen=True)
class Fitter:
    """`width` is the source's number of samples, and `hidden` has a value for each.

    That joins SQLR's covariates alone, and `depth` those of the SHALLOW model.
    """

    cohort: Cohort
    width: int
    genome: Genome
    adjustment: Adjustment
    raw_residuals: bool = False
    hidden: Covariate | None = None
    depth: Covariate | None = None
    is_quick: bool = False

    def model_name(self, chromosome: str) -> str:
        if self.adjustment.by_chromosome:
            return self.adjustment.model_name(chromosome)
        return chromosome if self.genome.is_sex_linked(chromosome) else MAIN

    def common_name(self, names: Iterable[str]) -> str:
        """Of the models for features tested together: Y's, X's or SHALLOW, or else their own.

        Several autosomes get the main ones, which leave no chromosome out.
        """
        distinct = set(names)
        if special := [n for n in distinct if n == SHALLOW or self.genome.is_sex_linked(n)]:
            return max(special)
        return distinct.pop() if len(distinct) == 1 else MAIN

    def beside(self, main: ModelSummary) -> Fitter:
        """With what the chromosomes' models take from the main one."""
        return dataclasses.replace(self, adjustment=self.adjustment.beside(main))

    def context(self, name: str) -> Context:
        if name == SHALLOW and self.depth:
            deeper = self.cohort.adjusted_for(self.depth.take(self.cohort.positions))
            return Context(deeper, "the log of the library's size was added as a covariate")
        return context_for(self.adjustment.adjusted(self.cohort, name), name, self.genome)

    def view(self, context: Context) -> SampleView:
        return SampleView.of_rows(context.cohort.positions, self.width, context.haploid)

    def outcome(self, cohort: Cohort, name: str, covariance: Covariance | None = None) -> Outcome:
        covariance = covariance or self.adjustment.covariance(cohort, name)
        outcome = self._outcome(cohort, covariance)
        if cohort.groups and not self.adjustment.has_kinship:
            from sqlr_cli.models.relatives.pooling import PooledIfStable

            # A sample's features are the same in all its rows, so they have no contrasts there.
            most = _NEARLY_ALL if len(cohort.samples[0]) < len(cohort) else _STABLE
            outcome = PooledIfStable(outcome, self._outcome(cohort, None), cohort.groups, most)
        sharing = self.adjustment.sharing(cohort, name)
        return sharing.calibrated(outcome) if sharing else outcome

    def _outcome(self, cohort: Cohort, covariance: Covariance | None) -> Outcome:
        if cohort.trait.follow_up is not None:
            return TimeToEvent(cohort.trait.values, cohort.trait.follow_up, covariance)
        if cohort.trait.is_binary:
            return CaseControl(cohort.trait.values, cohort.covariates, covariance)
        return Quantity(cohort.trait.values, self.raw_residuals, covariance, self.is_quick)

    def hidden_covariates(self, cohort: Cohort) -> list[Covariate]:
        own = [self.hidden.take(cohort.positions)] if self.hidden else []
        return own + self.adjustment.hidden(cohort)

    def start(self, cohort: Cohort) -> GrowingBasis:
        return GrowingBasis.of([*cohort.covariates, *self.hidden_covariates(cohort)], len(cohort))

    def shared(self, context: Context, name: str) -> Shared:
        if not (cohort := context.cohort).is_testable:
            return Shared()
        start = None if self.adjustment.adds_covariate else self.start(cohort)
        return Shared(start, self.adjustment.covariance(cohort, name))

    def fit(
        self, name: str, shared: Shared | None = None, context: Context | None = None
    ) -> TraitModel:
        context = context or self.context(name)
        model = self._fit_in(context, name, shared or Shared())
        if context.haploid is None or context.line_only or not context.haploid.any():
            return model
        others = context.cohort.without(context.haploid, "one copy")
        diploid = Context(others.adjusted_for() if len(others) > 1 else others)
        return dataclasses.replace(model, diploid=self._fit_in(diploid, name, Shared()))

    def _fit_in(self, context: Context, name: str, shared: Shared) -> TraitModel:
        cohort, view, note = context.cohort, self.view(context), context.note
        if not cohort.is_testable:
            return TraitModel(cohort, view, None, ModelSummary(samples=len(cohort), note=note))
        outcome = self.outcome(cohort, name, shared.covariance)
        try:
            model = outcome.fit(cohort.basis, shared.start or self.start(cohort))
        except Determined as error:
            if name == MAIN or not (self.adjustment.adds_covariate or name == SHALLOW):
                raise Determined(f"{cohort.trait.name}: {error}") from error
            cause = "the libraries' sizes" if name == SHALLOW else "the other chromosomes"
            summary = ModelSummary(samples=len(cohort), note=f"{cause} determine the trait")
            return TraitModel(cohort, view, None, summary, untested=Status.constant_trait)
        terms = [c.name for c in self.hidden_covariates(cohort)] + model.summary.mean_terms
        summary = replace(
            model.summary,
            samples=len(cohort),
            note=note,
            mean_terms=terms,
            genome=self.adjustment.summary() if name == MAIN else None,
        )
        return TraitModel(cohort, view, self._scanner(model, view, context, name), summary)

    def _scanner(self, model: NullModel, view: SampleView, context: Context, name: str) -> Scanner:
        if context.cohort.modifier is None:
            return Scanner(model, view, context.line_only)
        relatives = self.adjustment.relatives(context.cohort, name)
        return InteractionScanner(model, view, context, relatives)


class PredictorFitter(Fitter):
    """A predictor has no null model: each feature gets its own."""

    def shared(self, context: Context, name: str) -> Shared:
        return Shared()

    def _fit_in(self, context: Context, name: str, shared: Shared) -> TraitModel:
        summary = ModelSummary(
            samples=len(context.cohort),
            note=context.note,
            kind=OUTCOMES,
            raw_residuals=self.raw_residuals,
        )
        return TraitModel(context.cohort, self.view(context), None, summary)
