"""The exact mixed model, with a given kinship or with one that leaves each chromosome out."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.association.adjustments.base import Adjustment
from sqlr_cli.association.adjustments.structure import Structure
from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.execution.threads import map_in_order
from sqlr_cli.kernels.calls import unpack
from sqlr_cli.messages.errors import InputError
from sqlr_cli.models.description import GenomeSummary, ModelSummary
from sqlr_cli.models.relatives.close import CloseRelatives
from sqlr_cli.models.relatives.covariance import Shares
from sqlr_cli.models.relatives.kinship import Kinship, OtherParts, likeliest_mix, relationship_sum
from sqlr_cli.models.relatives.sharing import Sharing
from sqlr_cli.readers.chromosomes import Genome

_VARIANTS_AT_ONCE = 1024


@dataclass
class GivenKinship(Adjustment):
    """`places` are the source's samples' rows of the `matrix`, and numbers among the `close`.

    Those are None for features that are not inherited. `mix` is as in `Kinship`, and `most` as in
    `Sharing`.
    """

    matrix: np.ndarray
    places: np.ndarray
    close: CloseRelatives | None
    mix: Shares | None = dataclasses.field(default=None, kw_only=True)
    most: float = dataclasses.field(default=np.inf, kw_only=True)
    has_kinship = True

    @property
    def is_shared(self) -> bool:
        return self.mix is None

    def for_trait(self, cohort: Cohort, response: Callable[[], np.ndarray]) -> Adjustment:
        """With any other parts of the variance, in the shares that all its models then keep."""
        if not (others := _other_parts(cohort)).names:
            return self
        for group in cohort.groups:
            _check_varies_within(group, cohort)
        matrix, basis = self._among(cohort, self.matrix), cohort.basis
        return dataclasses.replace(self, mix=likeliest_mix(matrix, others, basis, response()))

    def covariance(self, cohort: Cohort, name: str) -> Kinship:
        return Kinship(self._among(cohort, self._without(name)), _other_parts(cohort), self.mix)

    def sharing(self, cohort: Cohort, name: str) -> Sharing | None:
        if not self.close:
            return None
        people = self.places[cohort.positions]
        return Sharing(self.close, people, most=self.most, keeps_linear=not cohort.trait.is_binary)

    def _among(self, cohort: Cohort, matrix: np.ndarray) -> np.ndarray:
        rows = self.places[cohort.positions]
        return matrix[np.ix_(rows, rows)]

    def _without(self, name: str) -> np.ndarray:
        return self.matrix


@dataclass
class LeaveOneOut(GivenKinship):
    """`matrix` is the sum over all groups; one's own part is made again when it is left out."""

    structure: Structure
    genome: Genome
    by_chromosome = is_bulky = True

    @classmethod
    def of(cls, structure: Structure, places: np.ndarray, genome: Genome) -> LeaveOneOut:
        total = _relationships(structure.calls, structure.close.size)
        return cls(total, places, structure.close, structure, genome)

    def model_name(self, chromosome: str) -> str:
        return self.structure.model_name(chromosome, self.genome)

    def hidden(self, cohort: Cohort) -> list[Covariate]:
        """Populations may differ in more than their means, which is all that a kinship takes in."""
        return self.structure.ancestry_of(self.places[cohort.positions])

    def beside(self, main: ModelSummary) -> Adjustment:
        return dataclasses.replace(self, most=main.line_factor or np.inf)

    def summary(self) -> GenomeSummary:
        return self.structure.summary()

    def _without(self, name: str) -> np.ndarray:
        if (group := self.structure.left_out(name)) is None:
            return self.matrix
        return self.matrix - _relationships([self.structure.calls[group]], len(self.matrix))


def _other_parts(cohort: Cohort) -> OtherParts:
    return OtherParts(cohort.groups, cohort.modifier)


def _check_varies_within(group: Covariate, cohort: Cohort) -> None:
    _, first, codes = np.unique(group.values, return_index=True, return_inverse=True)
    values = cohort.trait.values if cohort.trait.follow_up is None else cohort.trait.follow_up[1]
    if (values == values[first][codes]).all():
        raise InputError(
            f"--random {group.name}: {cohort.trait.name} never varies within a level, which a "
            "kinship's exact fit cannot take. Keep one row for each level."
        )


def _relationships(groups: list[np.ndarray], n: int) -> np.ndarray:
    size, total = _VARIANTS_AT_ONCE, np.zeros((n, n))
    parts = (calls[at : at + size] for calls in groups for at in range(0, len(calls), size))
    for part in map_in_order(lambda calls: relationship_sum(unpack(calls)[:, :n]), parts):
        total += part
    return total
