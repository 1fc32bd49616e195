"""The cohort that serves each chromosome.

Males are coded 0 or 2 on X and are rarely heterozygous, so without sex in the null model the
curved level would find any difference between the sexes.
"""

import re
from dataclasses import dataclass

import numpy as np

from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.readers.chromosomes import Genome
from sqlr_cli.stats.terms import Covariate

_SEX_NAME = re.compile(
    r"(?i)(is|pt|genetic|biological|reported|inferred)?[ _.]?(sex|gender|male|female)"
    r"[ _.]?(m|f|male|female|code|\d)?"
)


@dataclass(frozen=True)
class Context:
    """`haploid` marks the samples that have one copy, where others have two."""

    cohort: Cohort
    note: str = ""
    line_only: bool = False
    haploid: np.ndarray | None = None


def context_for(cohort: Cohort, chromosome: str, genome: Genome) -> Context:
    if not genome.is_sex_linked(chromosome):
        return Context(cohort)
    unknown = cohort.sex == 0
    if 2 * np.count_nonzero(unknown) > len(cohort):
        if any(
            _SEX_NAME.fullmatch(c.name) and len(np.unique(c.values)) == 2 for c in cohort.covariates
        ):
            return Context(cohort, "sex is among the covariates")
        note = "sex is unknown, so only the line is tested; add a covariate named sex"
        return Context(cohort, note, line_only=True)
    if chromosome == "Y":
        males = cohort.without(cohort.sex != 1, "not male")
        return Context(males.adjusted_for() if len(males) > 1 else males, "males only")
    known = cohort.without(unknown, "sex unknown")
    with_sex = known.adjusted_for(Covariate("sex of the sample file", known.sex.astype(float)))
    if with_sex.covariates and with_sex.covariates[-1].name == "sex of the sample file":
        return Context(with_sex, "sex was added as a covariate", haploid=known.sex == 1)
    return Context(cohort, "sex needs no further covariate", haploid=cohort.sex == 1)
