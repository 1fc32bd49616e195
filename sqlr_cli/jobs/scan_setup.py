"""The blocks and the testers of a scan, for the kind of test that was asked for."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.errors import InputError
from sqlr_cli.jobs.heterozygosity import Heterozygosity
from sqlr_cli.jobs.joint_scan import JointScan, hold_features
from sqlr_cli.jobs.models import MAIN, TraitModels
from sqlr_cli.jobs.observed import Observer, thresholds_of
from sqlr_cli.jobs.relatives import LOCO, allow_for_relatives
from sqlr_cli.jobs.set_scan import SetScan, set_blocks
from sqlr_cli.jobs.study import Study, no_features_error
from sqlr_cli.jobs.trait_scan import TraitScan
from sqlr_cli.keywords import as_arguments
from sqlr_cli.option_checks import flag
from sqlr_cli.options import ScanRequest
from sqlr_cli.readers.lookup import Lookup
from sqlr_cli.readers.source import Readable
from sqlr_cli.stats.growth import Growth
from sqlr_cli.stats.scanner import Scanner
from sqlr_cli.threads import map_in_order

_SHAPES_UNDER_NULL = 50  # features that get a shape by chance, so that the top hits have one
_QUANTITATIVE_ONLY = ("given_others", "sets", "train", "kinship", "raw_residuals")


@dataclass(frozen=True)
class ScanSetup:
    """A tester for each trait. `other_files` are inputs that no option names."""

    blocks: list[Any]
    testers: list[Any]
    cohorts: list[Cohort]
    other_files: list[str]


def check_traits(study: Study, request: ScanRequest) -> None:
    given = as_arguments(request)
    for trait in (cohort.trait for cohort in study.cohorts if cohort.trait.is_binary):
        for name in filter(given.__contains__, _QUANTITATIVE_ONLY):
            instead = "use --loco-predictions, or " * (name == "kinship")
            raise InputError(
                f"{flag(name)} cannot be combined with a case/control trait, and {trait.name} is "
                f"one. You may {instead}test it as a number with --trait-type quantitative."
            )


def set_up(study: Study, request: ScanRequest) -> ScanSetup:
    method, catalogue = request.method, study.catalogue
    thresholds, width = thresholds_of(request.inputs.filters), len(study.source.samples)
    allowed = allow_for_relatives(study, method)
    chromosomes = catalogue.chromosomes
    blocks: list[Any] = _by_chromosome(study) if method.kinship == LOCO else catalogue.blocks
    measured = None if study.source.is_matrix else Heterozygosity(study)
    traits = [
        TraitModels(
            cohort, width, method, study.genome, chromosomes, relatives,
            measured.if_it_varies(cohort.positions) if measured else None,
        )
        for cohort, relatives in allowed
    ]  # fmt: skip
    _fit_main_models(traits)
    if not study.source.is_matrix and study.sets is None and not method.given_others:
        _share_sums(traits)
    testers: list[Any]
    if study.sets is not None:
        blocks = set_blocks(study.sets, _lookup(study), study.genome, width)
        testers = [SetScan(models, thresholds) for models in traits]
    elif method.given_others:
        blocks = hold_features(catalogue)
        testers = [JointScan(models, thresholds, blocks) for models in traits]
    else:
        shape_below = math.log(_SHAPES_UNDER_NULL / catalogue.size)
        keys = [models.fitted().view.key for models in traits]
        observers = {key: Observer(thresholds, count > 1) for key, count in Counter(keys).items()}
        testers = [TraitScan(m, observers[key], shape_below) for m, key in zip(traits, keys)]
    files = [path for _, relatives in allowed for path in relatives.files]
    return ScanSetup(blocks, testers, [cohort for cohort, _ in allowed], files)


def _fit_main_models(traits: list[TraitModels]) -> None:
    """They are fitted before the workers start, so that those share them."""
    cohorts = [models.cohort for models in traits]
    starts: dict[tuple[int, ...], Growth] = {}
    for usual, count in Counter(map(_covariates_key, cohorts)).most_common(1):
        if count > 1:
            cohort = next(cohort for cohort in cohorts if _covariates_key(cohort) == usual)
            starts[usual] = Growth.of(cohort.covariates, len(cohort))

    def fit(models: TraitModels) -> None:
        models.fitted(MAIN, starts.get(_covariates_key(models.cohort)))

    list(map_in_order(fit, traits))


def _covariates_key(cohort: Cohort) -> tuple[int, ...]:
    return len(cohort), *map(id, cohort.covariates)


def _share_sums(traits: list[TraitModels]) -> None:
    """Traits with the same samples share their sums over the genotypes."""
    groups: dict[bytes, list[Scanner]] = {}
    for fitted in (models.fitted() for models in traits):
        if fitted.scanner and fitted.scanner.sums_genotypes:
            groups.setdefault(fitted.view.key, []).append(fitted.scanner)
    list(map_in_order(Scanner.sum_together, groups.values()))


def _lookup(study: Study) -> Lookup:
    if not len(lookup := Lookup(study.catalogue)):
        raise no_features_error(study.catalogue.lost)
    return lookup


def _by_chromosome(study: Study) -> list[Readable]:
    """A block for each stretch of one chromosome, so that its costly model is fitted once."""
    lookup = _lookup(study)
    names, codes = study.genome.canonical_column(lookup.labels["CHR"])
    names, codes = np.unique(names[codes], return_inverse=True)
    changes = np.flatnonzero(np.diff(codes)) + 1
    if len(changes) >= 2 * len(names):  # unsorted, so a model must serve scattered variants
        return [*lookup.pick([np.flatnonzero(codes == i) for i in range(len(names))])]
    return [*lookup.pick(np.split(np.arange(len(codes)), changes))]
