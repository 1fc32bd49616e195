"""The cohort that serves each chromosome.

The sex with one copy is coded 0 or 2 and is rarely heterozygous, so without sex in the null model
the curved level would find any difference between the sexes.
"""

from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.cohort.sexes import SEX_NAME
from sqlr_cli.readers.chromosomes import FEMALE, MALE, Copies, Genome

_ADDED = "known sex"


@dataclass(frozen=True)
class Context:
    """`haploid` marks the samples that have one copy, which is coded 0 or 2."""

    cohort: Cohort
    note: str = ""
    line_only: bool = False
    haploid: np.ndarray | None = None


def context_for(cohort: Cohort, chromosome: str, genome: Genome) -> Context:
    if (copies := genome.copies(chromosome)) is None:
        return Context(cohort)
    if 2 * np.count_nonzero(cohort.sex) < len(cohort):
        return _without_sexes(cohort)
    if min(copies) == 0:
        return _of_carriers(cohort, MALE if copies.male else FEMALE, chromosome)
    known = cohort.without(cohort.sex == 0, "sex unknown")
    with_sex = known.adjusted_for(Covariate(_ADDED, known.sex.astype(float)))
    if with_sex.covariates and with_sex.covariates[-1].name == _ADDED:
        return Context(with_sex, "sex was added as a covariate", haploid=haploid(known, copies))
    return Context(cohort, "sex needs no further covariate", haploid=haploid(cohort, copies))


def haploid(cohort: Cohort, copies: Copies) -> np.ndarray | None:
    return np.array([0, *copies])[cohort.sex] == 1 if 1 in copies else None


def _without_sexes(cohort: Cohort) -> Context:
    if any(SEX_NAME.fullmatch(c.name) and len(np.unique(c.values)) == 2 for c in cohort.covariates):
        return Context(cohort, "sex is among the covariates")
    note = "sex is unknown, so only the line is tested; add a covariate named sex"
    return Context(cohort, note, line_only=True)


def _of_carriers(cohort: Cohort, sex: int, chromosome: str) -> Context:
    word = "male" if sex == MALE or chromosome == "Y" else "female"
    carriers = cohort.without(cohort.sex != sex, f"not {word}")
    carriers = carriers.adjusted_for() if len(carriers) > 1 else carriers
    return Context(carriers, f"{word}s only", haploid=np.ones(len(carriers), bool))
