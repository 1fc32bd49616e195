"""The blocks and the tests of a scan, for the kind of test that was asked for."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sqlr_cli.algebra.frequencies import Thresholds
from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.association.adjustments.base import Adjustment, Allowed
from sqlr_cli.association.feature_test import FeatureTest
from sqlr_cli.association.fitters import Fitter, PredictorFitter
from sqlr_cli.association.heterozygosity import hidden_covariates
from sqlr_cli.association.observed import thresholds_of
from sqlr_cli.association.protocol import Test, UnitBlock, Units
from sqlr_cli.association.trait_group import MOST_TRAITS, TraitGroup, grouped
from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.cohort.study import Study, no_features_error
from sqlr_cli.execution.threads import map_in_order, thread_count
from sqlr_cli.messages.errors import InputError
from sqlr_cli.models.description import ModelSummary
from sqlr_cli.options.kinds import AUTO
from sqlr_cli.options.requests import ScanRequest
from sqlr_cli.plans.reducers import Reducer, reducer_for
from sqlr_cli.plans.scan_plan import Outlet, ScanPlan
from sqlr_cli.readers.lookup import Lookup
from sqlr_cli.readers.source import Readable
from sqlr_cli.readers.tabular.sets import Sets
from sqlr_cli.results.columns import in_stored_order
from sqlr_cli.results.record import GeneCounts, Kind
from sqlr_cli.results.thresholds import Rule

# So many features get a shape by chance, so that the top hits have one: in a table, and in a trait.
_SHAPES_UNDER_NULL, _LEAST_SHAPES = 36, 4
_FEW_VARIANTS = 500_000


@dataclass(frozen=True)
class ScanSetup[U: Units]:
    """`cohorts` and `main_models` go by the traits' numbers. `genes` are those already lost."""

    blocks: list[UnitBlock[U]]
    tests: Sequence[Test[U]]
    outlets: list[Outlet]
    reducer: Reducer
    cohorts: list[Cohort]
    main_models: list[ModelSummary]
    groups: Sequence[TraitGroup] = ()
    genes: GeneCounts | None = None

    def plan(self, folder: Path) -> ScanPlan[U]:
        return ScanPlan(self.tests, self.outlets, self.reducer, folder, self.groups)


def kind_of(study: Study) -> Kind:
    return (
        "sets" if study.sets is not None else "genotypes" if study.source.is_genotype else "matrix"
    )


def set_up(study: Study, request: ScanRequest, tables: Sequence[range]) -> ScanSetup:
    """`tables` hold the numbers of the traits that go into each result."""
    _check_traits(study, request)
    groups = _groups(study, request)
    by_chance = max(_SHAPES_UNDER_NULL / len(tables[0]), _LEAST_SHAPES)
    units = study.catalogue.size if study.sets is None else len(study.sets.names)
    shape_below = 0.0 if request.given_others else math.log(by_chance / units)
    blocks, tests = _blocks_and_tests(study, request, groups, shape_below)
    mains = [summary for _, summary in sorted(x for g in groups for x in g.summaries.items())]
    counts = {trait: names for group in groups for trait, names in group.counted.items()}
    outlets = []
    for traits in tables:
        counted = (name for trait in traits for name in counts[trait])
        outlets.append(Outlet(traits, in_stored_order({*tests[0].columns, *counted})))
    rule = Rule(kind_of(study), request.threshold)
    reducer = reducer_for(request.pfilter, shape_below, rule, units * len(mains))
    if request.threshold == AUTO:
        tests = [*tests, *_family_draws(study, request, groups)]
    cohorts = [c for _, c in sorted((t, f.cohort) for g in groups for t, f in g.fitters.items())]
    return ScanSetup(blocks, tests, outlets, reducer, cohorts, mains, groups)


def _family_draws(study: Study, request: ScanRequest, groups: list[TraitGroup]) -> Iterator[Test]:
    from sqlr_cli.association.family_draws import FamilyDraws, affordable_draws

    for group in groups:
        fitter, thresholds = next(iter(group.fitters.values())), thresholds_of(request)
        count = affordable_draws(
            study.catalogue.size * len(fitter.cohort), study.source.is_genotype
        )
        yield FamilyDraws(fitter, [*group.fitters], thresholds, count, request.seed)


def _check_traits(study: Study, request: ScanRequest) -> None:
    for name in (cohort.trait.name for cohort in study.cohorts if cohort.trait.is_binary):
        if request.raw_residuals:
            raise InputError(
                f"--raw-residuals cannot be combined with a case/control trait, and {name} is one: "
                "it is never scored. You may test it as a number with --trait-type quantitative."
            )


def _allowances(
    study: Study, request: ScanRequest
) -> tuple[list[Allowed], Sequence[Covariate | None]]:
    """For relatives, whose models a plain scan does not load, and the hidden covariates."""
    if not (request.model or request.kinship or request.loco_predictions):
        return [(cohort, Adjustment()) for cohort in study.cohorts], hidden_covariates(study)
    from sqlr_cli.association.adjustments.choice import allow_for_relatives, from_fits
    from sqlr_cli.association.adjustments.transfer import restored

    if not request.model:
        return allow_for_relatives(study, request), hidden_covariates(study)
    stored = restored(request.model, study, request)
    return from_fits(stored.fits, stored.study), stored.hidden


def fitters_of(study: Study, request: ScanRequest) -> list[Fitter]:
    width, kind = len(study.source.samples), PredictorFitter if request.predictor else Fitter
    return [
        kind(cohort, width, study.genome, adjustment, request.raw_residuals, hidden, study.depth)
        for (cohort, adjustment), hidden in zip(*_allowances(study, request))
    ]


def _groups(study: Study, request: ScanRequest) -> list[TraitGroup]:
    fitters, is_genotype = fitters_of(study, request), study.source.is_genotype
    # Given the others, the features that pass and their models are each trait's own.
    parts = grouped(fitters, 1 if request.given_others else MOST_TRAITS)
    sums = is_genotype and study.sets is None and not request.given_others
    each = map_in_order if len(parts) >= thread_count() else map  # or else each group's traits

    def group(part: dict[int, Fitter]) -> TraitGroup:
        takes_turns = len(parts) > 1 and next(iter(part.values())).adjustment.is_bulky
        return TraitGroup(part, study.catalogue.chromosomes, sums, takes_turns)

    return list(each(group, parts))


def _blocks_and_tests(
    study: Study, request: ScanRequest, groups: list[TraitGroup], shape_below: float
) -> tuple[list[UnitBlock], Sequence[Test]]:
    """The rarer tests are imported late, which spares a plain scan their time."""
    thresholds, is_genotype = thresholds_of(request), study.source.is_genotype
    if request.predictor:
        return _of_outcomes(study, groups[0], thresholds, shape_below)
    if study.sets is not None:
        return _of_sets(study, study.sets, groups, thresholds, shape_below)
    if request.given_others:
        from sqlr_cli.association.joint_test import JointTest, hold_features

        held = hold_features(study.catalogue)
        return [*held], [JointTest(group, is_genotype, thresholds, held) for group in groups]
    blocks = (
        _by_model(study, groups[0]) if _has_costly_models(study, groups) else study.catalogue.blocks
    )
    return [*blocks], [FeatureTest(group, is_genotype, thresholds, shape_below) for group in groups]


def _of_sets(
    study: Study, sets: Sets, groups: list[TraitGroup], thresholds: Thresholds, shape_below: float
) -> tuple[list[UnitBlock], Sequence[Test]]:
    from sqlr_cli.association.set_test import SetTest, set_blocks

    kind: type[SetTest] = SetTest
    if is_rare := thresholds.max_maf is not None:
        from sqlr_cli.association.rare_test import RareSetTest

        kind = RareSetTest
    blocks = set_blocks(study, sets, listed_features(study), groups[0].by_chromosome, is_rare)
    is_genotype = study.source.is_genotype
    return [*blocks], [kind(group, is_genotype, thresholds, shape_below) for group in groups]


def _of_outcomes(
    study: Study, group: TraitGroup, thresholds: Thresholds, shape_below: float
) -> tuple[list[UnitBlock], Sequence[Test]]:
    from sqlr_cli.association.outcome_sets import OutcomeSetTest
    from sqlr_cli.association.outcome_test import OutcomeTest
    from sqlr_cli.association.set_test import set_blocks

    single = OutcomeTest(group, thresholds, shape_below)
    if study.sets is None:
        return [*study.catalogue.blocks], [single]
    return [*set_blocks(study, study.sets, listed_features(study), False)], [OutcomeSetTest(single)]


def listed_features(study: Study) -> Lookup:
    if not len(lookup := Lookup(study.catalogue)):
        raise no_features_error(study.catalogue.lost)
    return lookup


def _has_costly_models(study: Study, groups: list[TraitGroup]) -> bool:
    """Whether to fit a chromosome's model costs about as much as to test its variants."""
    adjustments = [fitter.adjustment for group in groups for fitter in group.fitters.values()]
    is_short = study.catalogue.exact and study.catalogue.size <= _FEW_VARIANTS
    return any(own.summary() and (own.is_bulky or is_short) for own in adjustments)


def _by_model(study: Study, group: TraitGroup) -> list[Readable]:
    """A block for each stretch that one model serves, so that it is fitted once."""
    lookup = listed_features(study)
    names, codes = np.unique(group.names_of(lookup.labels["CHR"]), return_inverse=True)
    changes = np.flatnonzero(np.diff(codes)) + 1
    if len(changes) >= 2 * len(names):  # unsorted, so a model must serve scattered variants
        return [*lookup.pick([np.flatnonzero(codes == i) for i in range(len(names))])]
    return [*lookup.pick(np.split(np.arange(len(codes)), changes))]
