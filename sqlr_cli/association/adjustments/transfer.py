"""A whole-genome model on its way from one study's genotypes to another's, of the same people."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

import sqlr_cli
from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.association.adjustments.base import places_of
from sqlr_cli.association.adjustments.stored import StoredModel, StoredTrait, read_model
from sqlr_cli.association.adjustments.whole_genome import SharedFit
from sqlr_cli.association.heterozygosity import HETEROZYGOSITY
from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.cohort.study import Study
from sqlr_cli.messages.errors import InputError
from sqlr_cli.messages.wording import counted, listing
from sqlr_cli.options.inputs import Phenotypes
from sqlr_cli.readers.samples import Samples


@dataclass(frozen=True)
class Transferred:
    """`hidden` is as in `Fitter`, for each trait."""

    study: Study
    fits: Sequence[SharedFit]
    hidden: Sequence[Covariate | None]


def as_stored(given: Transferred) -> StoredModel:
    study, traits = given.study, {}
    for number, fit in enumerate(given.fits):
        places = places_of(fit.positions, len(study.source.samples))
        for trait, polygenic in fit.traits.items():
            cohort, measured = study.cohorts[trait], given.hidden[trait]
            firsts = cohort.samples[0]
            positions, people = cohort.positions[firsts], cohort.people.take(firsts)
            traits[trait] = StoredTrait(
                name=cohort.trait.name,
                ids=people.ids.to_pylist(),
                families=people.families and people.families.to_pylist(),
                digests=_digests(study.as_tabled[trait], np.arange(len(firsts))),
                structure=number,
                places=places[positions],
                polygenic=polygenic,
                components=study.components[:, positions],
                heterozygosity=None if measured is None else measured.values[positions],
            )
    structures = [fit.structure for fit in given.fits]
    return StoredModel(sqlr_cli.__version__, structures, [traits[t] for t in sorted(traits)])


def restored(path: str, study: Study, options: Phenotypes) -> Transferred:
    """The model must be of this study's traits, covariates and samples."""
    model, width = read_model(path), len(study.source.samples)
    by_name = {trait.name: trait for trait in model.traits}
    count = len(model.traits[0].components)
    if options.pcs is not None and options.pcs != count:
        raise InputError(f"{path} was fitted with --pcs {count}. The scan takes those from it.")
    components, fits, measured = np.zeros((count, width), np.float32), dict[int, SharedFit](), []
    for number, cohort in enumerate(study.as_tabled):
        if (stored := by_name.get(cohort.trait.name)) is None:
            raise InputError(
                f"{path} has no model of {cohort.trait.name}, but of {listing([*by_name])}."
            )
        positions = _positions(path, stored, cohort)
        structure = model.structures[stored.structure]
        fit = fits.setdefault(
            stored.structure, SharedFit(structure, np.full(structure.close.size, -1), {})
        )
        fit.positions[stored.places], fit.traits[number] = positions, stored.polygenic
        components[:, positions] = stored.components
        measured.append(_heterozygosity(stored, positions, width))
    return Transferred(study.with_components(components, options), list(fits.values()), measured)


def _heterozygosity(stored: StoredTrait, positions: np.ndarray, width: int) -> Covariate | None:
    if stored.heterozygosity is None:
        return None
    return Covariate(HETEROZYGOSITY, np.bincount(positions, stored.heterozygosity, width))


def _positions(path: str, stored: StoredTrait, cohort: Cohort) -> np.ndarray:
    """Of the stored people, among the source's samples."""
    firsts, name = cohort.samples[0], stored.name
    fitted = Samples(path, pa.array(stored.ids), stored.families and pa.array(stored.families))
    rows = (people := cohort.people.take(firsts)).rows_in(fitted)
    same = "Give sqlr fit and the scan the same tables, --random and samples (see --keep)."
    if (rows < 0).any() or len(rows) < len(fitted):
        told = _only_in(people, fitted, "this scan"), _only_in(fitted, people, "the model")
        raise InputError(
            f"{path} is of other samples for {name}: {'; '.join(filter(None, told))}. {same}"
        )
    digests = _digests(cohort, rows)
    if digests.keys() != stored.digests.keys():
        theirs, ours = (listing([*filter(None, d)]) or "none" for d in (stored.digests, digests))
        raise InputError(f"{path} has the covariates {theirs}, and this scan has {ours}. {same}")
    for column in (column for column in digests if digests[column] != stored.digests[column]):
        raise InputError(f"{path} was fitted to other values of {column or name}. {same}")
    return cohort.positions[firsts][np.argsort(rows)]


def _only_in(own: Samples, other: Samples, where: str) -> str:
    lone = own.take(np.flatnonzero(~own.contained_in(other)))
    return (
        f"{counted(len(lone), 'sample')} only in {where}, such as '{lone.ids[0]}'" if lone else ""
    )


def _digests(cohort: Cohort, numbers: np.ndarray) -> dict[str, int]:
    """Of each column's values, in the order of the samples' `numbers`."""

    def digest(column: Covariate) -> int:
        order = np.lexsort((column.values, numbers[cohort.samples[1]]))
        return zlib.crc32(np.ascontiguousarray(column.values[order] + 0.0, "<f4").data)

    columns = (Covariate("", cohort.trait.values), *cohort.covariates)
    if cohort.trait.follow_up is not None:
        columns += tuple(map(Covariate, ("--entry", "--time"), cohort.trait.follow_up))
    return {column.name: digest(column) for column in columns}
