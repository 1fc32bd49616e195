"""Predictions from the other chromosomes: those of our own whole-genome model, or REGENIE's.

As a covariate they need no common scale with the trait, which an offset would.
"""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.association.adjustments.base import MAIN, Adjustment
from sqlr_cli.association.adjustments.structure import Structure
from sqlr_cli.cohort.cohort import Cohort
from sqlr_cli.messages.errors import InputError
from sqlr_cli.models.description import GenomeSummary
from sqlr_cli.models.relatives.polygenic import Polygenic
from sqlr_cli.models.relatives.sharing import Sharing
from sqlr_cli.readers.chromosomes import Genome

_PREDICTION = "LOCO prediction"


@dataclass
class OwnPredictions(Adjustment):
    """`places` are the source's samples' numbers in the structure.

    The main model serves features from several groups. Any prediction would hold their own effects,
    so it has none, and takes a line's score to vary as much as the genome's do.
    """

    structure: Structure
    fit: Polygenic
    places: np.ndarray
    genome: Genome
    by_chromosome = True
    adds_covariate = True

    def model_name(self, chromosome: str) -> str:
        return self.structure.model_name(chromosome, self.genome)

    def adjusted(self, cohort: Cohort, name: str) -> Cohort:
        people = self.places[cohort.positions]
        values = self.fit.predictions[self._row(name), people].astype(float)
        prediction = [Covariate(_PREDICTION, values)] * (name != MAIN)
        return cohort.adjusted_for(*self.structure.ancestry_of(people), *prediction)

    def sharing(self, cohort: Cohort, name: str) -> Sharing:
        close, people, fit = self.structure.close, self.places[cohort.positions], self.fit
        if name == MAIN:
            return Sharing(close, people, least=max(fit.inflation, 1))
        on_x = self.genome.is_like_x(name)
        distant, attenuation = fit.on_x if on_x else (fit.distant[self._row(name)], fit.attenuation)
        return Sharing(close, people, float(distant), attenuation)

    def _row(self, name: str) -> int:
        return -1 if (group := self.structure.left_out(name)) is None else group

    def summary(self) -> GenomeSummary:
        return replace(self.structure.summary(), **vars(self.fit.prior))


@dataclass
class GivenPredictions(Adjustment):
    """`values` are by chromosome, and `places` are the source's samples' among them."""

    origin: str
    values: dict[str, np.ndarray]
    places: np.ndarray
    genome: Genome
    by_chromosome = True
    adds_covariate = True

    def adjusted(self, cohort: Cohort, name: str) -> Cohort:
        values = self._of(name)[self.places[cohort.positions]]
        return cohort.adjusted_for(Covariate(_PREDICTION, values))

    def _of(self, chromosome: str) -> np.ndarray:
        if chromosome == MAIN:  # each chromosome is in all predictions but one
            return np.mean(list(self.values.values()), axis=0)
        # REGENIE files every chromosome past the autosomes under X.
        is_filed = chromosome in self.values or self.genome.is_autosome(chromosome)
        if (values := self.values.get(chromosome if is_filed else "X")) is None:
            raise InputError(f"{self.origin} has no predictions for chromosome {chromosome}.")
        return values
