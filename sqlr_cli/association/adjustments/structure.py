"""What the genotypes say of a set of people, whatever their traits."""

from dataclasses import dataclass

import numpy as np

from sqlr_cli.algebra.panel import Panel
from sqlr_cli.algebra.terms import Covariate
from sqlr_cli.cohort.background import Groups
from sqlr_cli.messages.errors import InputError
from sqlr_cli.models.description import GenomeSummary
from sqlr_cli.models.relatives.close import CloseRelatives, Markers
from sqlr_cli.readers.chromosomes import Genome

ELSEWHERE = "other contigs"  # the name of the model that leaves nothing out


@dataclass(frozen=True)
class Structure:
    """`ancestry` has the leading components, as rows. An exact fit keeps each group's `calls`."""

    groups: Groups
    variants: int
    close: CloseRelatives
    ancestry: np.ndarray
    calls: list[np.ndarray]

    @classmethod
    def of(cls, panel: Panel, groups: Groups, is_exact: bool) -> Structure:
        if len({block.group for block in panel.blocks}) < 2:
            raise InputError(
                "The whole-genome model needs common variants on at least two autosomes. Give "
                "every chromosome's file, and choose what to test with --chr; or fit the model on "
                "array genotypes with sqlr fit; or pass a matrix with --kinship FILE."
            )
        markers = Markers(panel)
        close, ancestry = markers.close_relatives(), markers.ancestry.astype(np.float32)
        if not is_exact:
            return cls(groups, len(panel), close, ancestry, [])
        every, group_of = panel.calls(np.arange(len(panel))), panel.groups
        calls = [every[group_of == group] for group in range(len(groups.names))]
        return cls(groups, len(panel), close, ancestry[markers.are_populations], calls)

    def model_name(self, chromosome: str, genome: Genome) -> str:
        if genome.is_sex_linked(chromosome):
            return chromosome
        group = self.groups.of_contig.get(chromosome)
        return ELSEWHERE if group is None else self.groups.names[group]

    def ancestry_of(self, people: np.ndarray) -> list[Covariate]:
        rows = enumerate(self.ancestry[:, people].astype(float), 1)
        return [Covariate(f"ancestry {number}", row) for number, row in rows]

    def left_out(self, name: str) -> int | None:
        return self.groups.names.index(name) if name in self.groups.names else None

    def summary(self) -> GenomeSummary:
        return GenomeSummary(
            variants=self.variants,
            groups=len(self.groups.names),
            close_pairs=len(self.close),
            components=len(self.ancestry),
        )
