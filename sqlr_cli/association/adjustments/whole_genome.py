"""Fitting the whole-genome model of every trait: exact where the samples are few."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.basis import project_off, standardise
from sqlr_cli.association.adjustments.base import Adjustment, places_of
from sqlr_cli.association.adjustments.dense import LeaveOneOut
from sqlr_cli.association.adjustments.predicted import OwnPredictions
from sqlr_cli.association.adjustments.structure import Structure
from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.cohort.study import Study
from sqlr_cli.execution.threads import map_in_order
from sqlr_cli.messages.wording import counted
from sqlr_cli.models.continuous.residuals import tamed
from sqlr_cli.models.continuous.scales import Scale, choose_scale
from sqlr_cli.models.null_model import TimeToEvent
from sqlr_cli.models.relatives.polygenic import Polygenic, WholeGenome
from sqlr_cli.models.ties import Ties
from sqlr_cli.readers.chromosomes import Genome

log = logging.getLogger("sqlr")

MOST_EXACT = 3000  # rows
_MOST_EXACT_VARIANTS = 200_000
_SHARING_FROM = 0.75  # a trait with this share of the matched samples is fitted among them all
TRAITS_AT_ONCE = 10


@dataclass(frozen=True)
class SharedFit:
    """Of the traits that were fitted among the same people, who are at these `positions`.

    `traits` go by their numbers in the run, and have None in an exact fit.
    """

    structure: Structure
    positions: np.ndarray
    traits: dict[int, Polygenic | None]

    def adjustments(self, width: int, genome: Genome) -> dict[int, Adjustment]:
        """A position of -1 is somebody whom the source lacks."""
        places = places_of(self.positions, width + 1)[:-1]
        if self.structure.calls:
            return dict.fromkeys(self.traits, LeaveOneOut.of(self.structure, places, genome))
        fits = ((trait, fit) for trait, fit in self.traits.items() if fit)
        return {trait: OwnPredictions(self.structure, fit, places, genome) for trait, fit in fits}


def is_exact(cohort: Cohort) -> bool:
    return len(cohort) <= MOST_EXACT


def fit_whole_genome(study: Study) -> Iterator[SharedFit]:
    for exact, positions, traits in fitted_together(study):
        yield (_exact_fit if exact else _regression)(study, positions, traits)


def fitted_together(study: Study) -> Iterator[tuple[bool, np.ndarray, list[int]]]:
    """Whether a fit is exact, its people and its traits. No trait's depend on the other traits."""
    matched, together = np.unique(study.assembly.matched), dict[tuple[bool, bytes], list[int]]()
    for trait, cohort in enumerate(study.cohorts):
        own = np.unique(cohort.positions)
        is_most = len(matched) <= MOST_EXACT or len(own) >= _SHARING_FROM * len(matched)
        key = is_exact(cohort), (matched if is_most else own).tobytes()
        together.setdefault(key, []).append(trait)
    for (exact, people), traits in together.items():
        yield exact, study.background.in_id_order(np.frombuffer(people, matched.dtype)), traits


def _exact_fit(study: Study, positions: np.ndarray, traits: list[int]) -> SharedFit:
    with study.background.thinned(_MOST_EXACT_VARIANTS).panel(positions, 0) as panel:
        structure = Structure.of(panel, study.background.groups, is_exact=True)
    return SharedFit(structure, positions, dict.fromkeys(traits))


def _regression(study: Study, positions: np.ndarray, traits: list[int]) -> SharedFit:
    log.info(f"Reading the variants of the whole-genome model for {len(positions):,} samples.")
    places, fits = places_of(positions, len(study.source.samples)), list[Polygenic | None]()
    with study.background.panel(positions) as panel:
        log.info(f"Looking for ancestry and close relatives in {counted(len(panel), 'variant')}.")
        structure = Structure.of(panel, study.background.groups, is_exact=False)
        with study.background.panel_of_x(positions) as of_x:
            groups = len(structure.groups.names)
            genome = WholeGenome(panel, of_x, groups, structure.ancestry, structure.close)
        for at in range(0, len(traits), TRAITS_AT_ONCE):
            cohorts = [study.cohorts[trait] for trait in traits[at : at + TRAITS_AT_ONCE]]
            responses = map_in_order(lambda c: _by_person(c, places, structure), cohorts)
            fits += genome.fit({c.trait.name: values for c, values in zip(cohorts, responses)})
    return SharedFit(structure, positions, dict(zip(traits, fits)))


def _by_person(cohort: Cohort, places: np.ndarray, structure: Structure) -> np.ndarray:
    people, size = places[cohort.positions], structure.close.size
    scores = working_response(cohort.adjusted_for(*structure.ancestry_of(people)))
    rows, means = np.bincount(people, minlength=size), np.full(size, np.nan)
    means[rows > 0] = standardise(np.bincount(people, scores, size)[rows > 0] / rows[rows > 0])
    return means


def working_response(cohort: Cohort) -> np.ndarray:
    """The trait on a scale that suits it, less its covariates, for any kind of trait.

    Their curves stay in it. The linear test lacks those, so it would keep what they took of the
    families' means, and no prediction would remove that.
    """
    basis, trait = cohort.basis, standardise(cohort.trait.values)
    if (follow_up := cohort.trait.follow_up) is not None:
        events = TimeToEvent(cohort.trait.values, follow_up).linear_model(basis)
        return standardise(project_off(basis, events.cases - events.risk))
    if (ties := Ties(trait)).are_heavy or cohort.trait.is_binary:
        return standardise(project_off(basis, ties.scores))
    scale = choose_scale(trait, ties, basis)
    residual = project_off(basis, ties.scores if scale == Scale() else scale(trait))
    return standardise(project_off(basis, tamed(residual)))
