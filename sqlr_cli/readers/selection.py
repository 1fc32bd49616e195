"""Filters on features that need only their labels, so that no other feature is decoded."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sqlr_cli.algebra.filtering import passing_rows
from sqlr_cli.readers.chromosomes import Genome, Region


@dataclass(frozen=True)
class Selection:
    """An empty list of chromosomes or regions selects all."""

    genome: Genome
    extract: frozenset[str] | None = None
    exclude: frozenset[str] | None = None
    chromosomes: tuple[Region, ...] = ()
    regions: tuple[Region, ...] = ()

    def rows(self, labels: pa.Table, lost: Counter[str]) -> np.ndarray:
        return passing_rows(len(labels), self._tests(labels), lost)

    def may_hold(self, contig: str, start: int, end: int) -> bool:
        name = self.genome.canonical(contig)
        return all(
            any(r.chromosome == name and r.start <= end and start <= r.end for r in regions)
            for regions in (self.chromosomes, self.regions)
            if regions
        )

    def _tests(self, labels: pa.Table) -> Iterator[tuple[str, np.ndarray]]:
        if name_column(labels) == "SNP":  # as PLINK marks the variants to leave out
            yield "negative position", labels["BP"].to_numpy() >= 0
        for cause, regions in (("--chr", self.chromosomes), ("--region", self.regions)):
            if regions:
                yield cause, self._inside(labels, regions)
        if self.extract is not None:
            yield "--extract", _listed(labels, self.extract)
        if self.exclude is not None:
            yield "--exclude", ~_listed(labels, self.exclude)

    def _inside(self, labels: pa.Table, regions: tuple[Region, ...]) -> np.ndarray:
        names, codes = self.genome.canonical_column(labels["CHR"])
        positions = labels["BP"].to_numpy()
        inside = np.zeros(len(labels), bool)
        for region in regions:
            if (here := names == region.chromosome).any():
                inside |= here[codes] & (positions >= region.start) & (positions <= region.end)
        return inside


def name_column(labels: pa.Table) -> str:
    return "FEATURE" if "FEATURE" in labels.column_names else "SNP"


def _listed(labels: pa.Table, names: frozenset[str]) -> np.ndarray:
    found = map(names.__contains__, labels[name_column(labels)].to_pylist())
    return np.fromiter(found, bool, len(labels))
