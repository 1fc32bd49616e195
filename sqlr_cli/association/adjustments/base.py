"""What every allowance for relatives does to the null models, and the one that does least."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.models.description import GenomeSummary, ModelSummary
from sqlr_cli.models.relatives.covariance import Covariance
from sqlr_cli.models.relatives.slopes import Relatives

if TYPE_CHECKING:
    from sqlr_cli.models.relatives.sharing import Sharing

MAIN = ""  # the name of the model that serves every chromosome without one of its own
SHALLOW = "few reads"  # the name of the model of the counts whose logs follow the depth


class Adjustment:
    """Here, the random intercepts alone, if there are any. `name` is a model's.

    Traits of the same samples have the same covariance, if it `is_shared`. One that `is_bulky`
    takes the square of the samples in memory, anew for each chromosome.
    """

    by_chromosome = False
    adds_covariate = False
    has_kinship = False
    is_bulky = False

    @property
    def is_shared(self) -> bool:
        return True

    def model_name(self, chromosome: str) -> str:
        """Where the models go `by_chromosome`."""
        return chromosome

    def adjusted(self, cohort: Cohort, name: str) -> Cohort:
        return cohort

    def hidden(self, cohort: Cohort) -> list[Covariate]:
        """Covariates for SQLR alone."""
        return []

    def covariance(self, cohort: Cohort, name: str) -> Covariance | None:
        if not cohort.groups:
            return None
        from sqlr_cli.models.relatives.intercepts import Intercepts  # loads a kernel of its own

        return Intercepts(cohort.groups)

    def sharing(self, cohort: Cohort, name: str) -> Sharing | None:
        return None

    def relatives(self, cohort: Cohort, name: str) -> Relatives | None:
        sharing = self.sharing(cohort, name)
        return Relatives(sharing.people, sharing.correlations[0]) if sharing else None

    def for_trait(self, cohort: Cohort, response: Callable[[], np.ndarray]) -> Adjustment:
        """With what it must learn from a trait's working response."""
        return self

    def beside(self, main: ModelSummary) -> Adjustment:
        """With what the chromosomes' models take from the main one."""
        return self

    def summary(self) -> GenomeSummary | None:
        return None


Allowed = tuple[Cohort, Adjustment]  # the cohort lacks the samples that the relatives' file does


def places_of(positions: np.ndarray, width: int) -> np.ndarray:
    """For each of a source's samples, its place among the `positions`, or -1."""
    places = np.full(width, -1)
    places[positions] = np.arange(len(positions))
    return places
