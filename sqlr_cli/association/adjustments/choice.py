"""The allowance for relatives that the options ask for."""

from collections.abc import Iterable

import numpy as np

from sqlr_cli.association.adjustments.base import Allowed, places_of
from sqlr_cli.association.adjustments.dense import GivenKinship
from sqlr_cli.association.adjustments.predicted import GivenPredictions
from sqlr_cli.association.adjustments.whole_genome import (
    SharedFit,
    fit_whole_genome,
    working_response,
)
from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.cohort.groups import check_groups
from sqlr_cli.cohort.matching import check_overlap
from sqlr_cli.cohort.study import Study
from sqlr_cli.execution.threads import map_in_order
from sqlr_cli.messages.errors import InputError
from sqlr_cli.messages.wording import describe_losses
from sqlr_cli.models.relatives.close import CloseRelatives
from sqlr_cli.options.methods import LOCO, Method
from sqlr_cli.readers.tabular.kinship import KinshipReader, check_kinship_size
from sqlr_cli.readers.tabular.predictions import read_predictions


def allow_for_relatives(study: Study, method: Method) -> list[Allowed]:
    """For each trait."""
    if method.loco_predictions:
        return [_from_predictions(method.loco_predictions, c, study) for c in study.cohorts]
    if method.kinship == LOCO:
        return from_fits(fit_whole_genome(study), study)
    return _from_file(str(method.kinship), study)


def from_fits(fits: Iterable[SharedFit], study: Study) -> list[Allowed]:
    width = len(study.source.samples)
    found = {t: own for fit in fits for t, own in fit.adjustments(width, study.genome).items()}
    return _for_traits([(cohort, found[trait]) for trait, cohort in enumerate(study.cohorts)])


def _for_traits(allowed: list[Allowed]) -> list[Allowed]:
    def own(pair: Allowed) -> Allowed:
        cohort, adjustment = pair
        return cohort, adjustment.for_trait(cohort, lambda: working_response(cohort))

    return list(map_in_order(own, allowed))


def _from_file(path: str, study: Study) -> list[Allowed]:
    source = study.source
    in_one_order = source.is_genotype or study.table_samples.ids.equals(source.samples.ids)
    reader = KinshipReader(path, source.samples, in_one_order)
    named, matrix = reader.read()
    study.passed_over[path] = reader.passed_over
    check_overlap(source.samples, named, None, {})
    used = study.background.in_id_order(study.assembly.matched)
    rows = source.samples.take(used).rows_in(named)
    places, rows = places_of(used[rows >= 0], len(source.samples)), rows[rows >= 0]
    cohorts = [
        _left(c.without(places[c.positions] < 0, "not in the kinship")) for c in study.cohorts
    ]
    check_kinship_size(max(map(len, cohorts)))
    matrix = matrix[np.ix_(rows, rows)]
    close = CloseRelatives.in_kinship(matrix) if source.is_genotype else None
    return _for_traits([(cohort, GivenKinship(matrix, places, close)) for cohort in cohorts])


def _from_predictions(path: str, cohort: Cohort, study: Study) -> Allowed:
    firsts, samples = cohort.samples
    people = study.source.samples.take(positions := cohort.positions[firsts])
    people = people if people.families is not None else cohort.people.take(firsts)
    origin, values = read_predictions(path, cohort.trait.name, people, study.genome)
    absent = ~np.isfinite(list(values.values())).all(axis=0) | np.zeros(len(people), bool)
    places = places_of(positions, len(study.source.samples))
    kept = _left(cohort.without(absent[samples], "no LOCO prediction"))
    return kept, GivenPredictions(origin, values, places, study.genome)


def _left(cohort: Cohort) -> Cohort:
    if not cohort.is_testable:
        raise InputError(f"Too few samples are left. Lost: {describe_losses(cohort.lost)}.")
    check_groups(cohort)
    return cohort.adjusted_for()
